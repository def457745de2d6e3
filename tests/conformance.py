"""Every legal use of every instruction, found from the table, and a check of one against its NumPy meaning."""

import itertools
import os
from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np
from pto_programs import Bench, numpy_type, positions, signless

from tilewright.dtypes import F32, I32, INDEX, U8, U32, DType
from tilewright.isa import INSTRUCTIONS
from tilewright.isa.declaration import EVERY_TYPE, FP8, Lanes, Use
from tilewright.isa.tiles import Layout, Pointer, Tile, View, round_up
from tilewright.native.abi import BUFFER_OFFSETS
from tilewright.native.helpers import Helper
from tilewright.targets import Arch, Pipe, Space

IS_EXHAUSTIVE = bool(os.environ.get("TILEWRIGHT_TEST_EVERYTHING"))
"""Run every case, and not just a sample. It takes minutes."""


class Size(NamedTuple):
    """`k` is the inner extent of a matrix product."""

    m: int
    n: int
    k: int


LARGEST = Size(64, 160, 96)
"""Several boxes each way, and more than two of the widest unrolled vectors."""
_UNBOXED_ROWS = 32
_WINDOW_MARGIN = 64
_TABLE_ELEMENTS = 300
_OFFSETS = ("row", "col", "offset")
_HOMES = [
    *((Space.UB, layout) for layout in (Layout.ND, Layout.DN, Layout.NZ)),
    *((Space.L1, layout) for layout in (Layout.NZ, Layout.ZN)),
    *((Space.L0A, layout) for layout in (Layout.ZZ, Layout.NZ)),
    (Space.L0B, Layout.ZN),
    (Space.L0C, Layout.NZ),
]


def _is_comparison(instruction):
    return any(mode.name == "cmpMode" for mode in instruction.modes)


def _is_reduction(instruction):
    return instruction.lanes in (Lanes.ROW, Lanes.COLUMN) and "expand" not in instruction.name


def _data(instruction):
    return [operand for operand in instruction.operands if not operand.scratch]


def _extents(instruction, name, size):
    m, n, k = size
    if name == "mask" or (name == "dst" and _is_comparison(instruction)):
        return m, -(-n // 8)
    if instruction.lanes in (Lanes.ROW, Lanes.COLUMN):
        if name in (("dst",) if _is_reduction(instruction) else ("src", "src1")):
            return (m, 1) if instruction.lanes is Lanes.ROW else (1, n)
        return m, n
    match instruction.name, name:
        case ("textract", "src") | ("tinsert", "dst"):
            return LARGEST.m + _WINDOW_MARGIN, LARGEST.n + _WINDOW_MARGIN
        case "ttrans", "dst":
            return n, m
        case "tsort32", _:
            return m, n // 32 * (64 if name == "dst" else 32)
        case "tmrgsort", _:
            return 1, n // 32 * 512
        case "tci", _:
            return 1, n
    return {"lhs": (m, k), "rhs": (k, n), "mem": (1, _TABLE_ELEMENTS), "ptr": (1, _TABLE_ELEMENTS)}.get(name, (m, n))


def _largest(homes):
    is_boxed = any(layout.is_boxed for _, layout in homes)
    return LARGEST if is_boxed else LARGEST._replace(m=_UNBOXED_ROWS)


def _use(instruction, arch, homes, dtypes, modes):
    """Valid extents are left open. Unboxed tiles differ in pitch, so that a mix-up of strides shows."""
    types, size = {}, _largest(homes.values())
    for number, operand in enumerate(_data(instruction)):
        name, dtype = operand.name, dtypes[operand.name]
        if operand.kind is Tile:
            rows, cols = _extents(instruction, name, size)
            tile = Tile.holding(rows, cols + 32 * number * (homes[name][1] is Layout.ND), dtype, *homes[name])
            types[name] = Tile(tile.space, dtype, tile.rows, tile.cols, None, None, tile.layout)
        elif operand.kind is DType:
            types[name] = INDEX if name in _OFFSETS else I32 if name == "length" else signless(dtype)
        else:
            types[name] = View(dtype, homes[name][1]) if operand.kind is View else Pointer(dtype)
    for operand in instruction.operands:
        if operand.scratch:
            needed = operand.scratch(Use(instruction, arch, types))
            types[operand.name] = Tile.holding(needed.rows, needed.cols, needed.dtype)
    return Use(instruction, arch, {operand.name: types[operand.name] for operand in instruction.operands}, modes)


def _typings(instruction, pairs):
    """The operands that may differ from the rest get the second type of each pair."""
    names = [operand.name for operand in _data(instruction)]
    apart = {"mask", "idx"} & set(names) or {"dst", "acc"} - {instruction.typed_by}
    return [{name: second if name in apart else first for name in names} for first, second in pairs]


@cache
def cases(name, arch):
    """Whatever the verifier accepts, out of all places, layouts, types and modes."""
    instruction = INSTRUCTIONS[name]
    tile_homes = _HOMES[:3] if instruction.pipe is Pipe.V else _HOMES
    choices = {Tile: tile_homes, View: [(None, Layout.ND), (None, Layout.DN)]}
    placed = {operand.name: choices[operand.kind] for operand in _data(instruction) if operand.kind in choices}
    all_modes = list(_products({mode.name: mode.choices for mode in instruction.modes}))
    legal = sorted(instruction.types[arch], key=str)
    usual = F32 if F32 in legal else I32
    probes = _typings(
        instruction, [(usual, usual)] + [(usual, U8), (usual, U32)] * (len(tile_homes) == 3 or "idx" in placed)
    )
    placements = [
        homes
        for homes in _products(placed)
        if any(not _use(instruction, arch, homes, dtypes, all_modes[0]).problem() for dtypes in probes)
    ]
    typings = _typings(instruction, itertools.product(legal, sorted(EVERY_TYPE | FP8, key=str)))
    uses = (_use(instruction, arch, *choice) for choice in itertools.product(placements, typings, all_modes))
    return list({label(use): use for use in uses if not use.problem()}.values())


def _products(choices):
    return (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))


def label(use):
    return Helper.for_use(use).name


def case(start, arch):
    """The first whose label starts so."""
    name = max((name for name in INSTRUCTIONS if start.startswith(f"{name}.")), key=len)
    return next(use for use in cases(name, arch) if label(use).startswith(start))


def _traits(use):
    kinds = {name: kind for name, kind in use.types.items() if isinstance(kind, Tile | View)}
    route = tuple((getattr(kind, "space", None), kind.layout) for kind in kinds.values())
    sizes = tuple(kind.dtype.size for kind in kinds.values())
    is_boxed = any(layout.is_boxed for _, layout in route)
    return {("route", route, is_boxed and sizes), *use.modes.items(), use.dtype()} | (
        {(use.dtype("src"), use.dtype("dst"))} if use.instruction.name == "tcvt" else set()
    )


@cache
def sample(name):
    """Cases that between them have each chip, route, mode and element type."""
    pool = [use for arch in Arch for use in cases(name, arch)]
    if IS_EXHAUSTIVE:
        return pool
    np.random.default_rng(list(name.encode())).shuffle(pool)
    traits, chosen = [_traits(use) | {use.arch} for use in pool], []
    missing = set().union(*traits)
    while missing:
        best = max(range(len(pool)), key=lambda number: len(traits[number] & missing))
        chosen.append(pool[best])
        missing -= traits[best]
    return chosen


def special_values(dtype):
    if not dtype.is_float:
        numbers = [0, 1, 2, -1, dtype.lowest, dtype.lowest + 1, dtype.highest - 1, dtype.highest, dtype.bits]
        return np.array([dtype.wrap(number) for number in numbers], numpy_type(dtype))
    limits = ml_dtypes.finfo(numpy_type(dtype))
    edges = [limits.max, limits.tiny, limits.smallest_subnormal, *(2.0**bits for bits in (7, 8, 15, 16, 31, 63))]
    numbers = np.array([0, 0.5, 1, 1.5, 2.5, np.inf, np.nan, *map(float, edges)])
    with np.errstate(over="ignore"):
        return np.concatenate([numbers, -numbers]).astype(numpy_type(dtype))


def any_values(dtype, shape, rng):
    """Random bits, small numbers and special values in equal parts. NaNs are quiet."""
    kind, count = numpy_type(dtype), int(np.prod(shape))
    bits = np.frombuffer(rng.bytes(count * dtype.size), kind).copy()
    if dtype.is_float:
        with np.errstate(invalid="ignore"):
            bits[np.isnan(bits)] = np.nan
    small = (rng.integers(-40, 40, count) / 4 if dtype.is_float else rng.integers(-3, 20, count)).astype(kind)
    pool = np.stack([bits, small, rng.choice(special_values(dtype), count)])
    return pool[rng.integers(3, size=count), np.arange(count)].reshape(shape)


def _exact_values(instruction, dtype, shape, rng):
    """Floats whose sum or product is the same in any order."""
    if instruction.name.endswith("prod"):
        values = rng.choice([1, -1, 2, 0.5], shape, p=[0.48, 0.48, 0.02, 0.02])
    else:
        values = rng.integers(-4, 5, shape).astype(float)
    return np.where(rng.random(shape) < 0.001, rng.choice([np.nan, np.inf, -np.inf], shape), values).astype(
        numpy_type(dtype)
    )


def _values(use, name, shape, rng):
    instruction = use.instruction
    dtype = use.dtype() if isinstance(use.types[name], DType) else use.dtype(name)
    if name == "length":
        return rng.choice([64, 128], shape).astype(np.int32)
    if (instruction.name, name) == ("tmrgsort", "src"):
        runs = np.sort(rng.integers(-40, 40, shape).reshape(-1, 64, 2), 1)[:, ::-1]
        return runs.reshape(shape).astype(np.float32)
    if name == "idx":
        table = use.tile("src").rows * use.tile("src").cols if instruction.name == "tgather" else _TABLE_ELEMENTS
        indices = rng.integers(-20, table + 20, shape)
        return indices.astype(numpy_type(dtype))
    if dtype.is_float and _accumulates(instruction):
        return _exact_values(instruction, dtype, shape, rng)
    values = any_values(dtype, shape, rng)
    if name in ("src1", "scalar") and not dtype.is_float and instruction.name.startswith(("tdiv", "tfmod")):
        # An integer quotient by zero is unspecified.
        values[values == 0] = 3
    return values


def _accumulates(instruction):
    return instruction.name.endswith(("sum", "prod")) or instruction.lanes is Lanes.ROW_AND_COLUMN


class Place(NamedTuple):
    """Where a matrix lies in the bench's memory."""

    start: int
    dtype: DType
    positions: np.ndarray

    def elements(self, memory):
        return memory[self.start :][: (self.positions.max(initial=0) + 1) * self.dtype.size].view(
            numpy_type(self.dtype)
        )

    def read(self, memory):
        return self.elements(memory)[self.positions]

    def write(self, memory, values):
        self.elements(memory)[self.positions] = values

    def clipped(self, rows, cols):
        return self._replace(positions=self.positions[:rows, :cols])


@cache
def _noise():
    return np.frombuffer(np.random.default_rng(0).bytes(Bench.BYTES), np.uint8)


class Trial:
    """A compiled case. Its tiles lie end to end, so a write past one lands in the next."""

    def __init__(self, use, cpu, *, same_tile=None):
        """With `same_tile`, that source is the destination too."""
        if same_tile:
            use = Use(use.instruction, use.arch, {**use.types, same_tile: use.types["dst"]}, use.modes)
        self.use, self.addresses, ends = use, {}, dict.fromkeys(Space, 512)
        tiles = {name: kind for name, kind in use.types.items() if isinstance(kind, Tile)}
        for name, tile in reversed(tiles.items()):
            self.addresses[name] = self.addresses["dst"] if name == same_tile else ends[tile.space]
            ends[tile.space] = max(ends[tile.space], round_up(self.addresses[name] + tile.bytes, tile.space.alignment))
        self.places = {
            name: Place(BUFFER_OFFSETS[tile.space][0] + self.addresses[name], tile.dtype, positions(tile))
            for name, tile in tiles.items()
        }
        self.largest = _largest((tile.space, tile.layout) for tile in tiles.values())
        self.bench = Bench.of(use, self.addresses, cpu)

    def check(self, size, seed=0):
        use, instruction, rng = self.use, self.use.instruction, np.random.default_rng(seed)
        memory, size = _noise().copy(), self._legal(size)
        places, scalars, arguments = {}, {}, []
        for name, kind in use.types.items():
            if isinstance(kind, DType):
                scalars[name] = self._offset(name, rng) if name in _OFFSETS else _values(use, name, (1,), rng)[0]
                arguments.append(int.from_bytes(scalars[name].tobytes(), "little"))
            elif name != "tmp":
                places[name], words = self._locate(name, size)
                places[name].write(memory, _values(use, name, places[name].positions.shape, rng))
                arguments += words
        values = scalars | {name: place.read(memory) for name, place in places.items()}
        inputs = [values[operand.name] for operand in _data(instruction) if not operand.is_out]
        out = next((operand.name for operand in instruction.operands if operand.is_out), None)
        result = places[out] if out else Place(BUFFER_OFFSETS[Space.UB][0], use.dtype(), np.zeros((1, 1), int))
        with np.errstate(all="ignore"):
            expected = np.asarray(instruction.meaning(*inputs, **use.modes, out=result.read(memory)))
        assert expected.dtype == numpy_type(result.dtype), f"the meaning of {label(use)} gives {expected.dtype}"
        before = memory.copy()
        self.bench.run(memory, arguments)
        context = f"{label(use)} on {use.arch.name}, {size}, seed {seed}"
        for place, wanted in self._destinations(result, np.broadcast_to(expected, result.positions.shape)):
            _assert_agree(instruction, place.read(memory), wanted, size, context)
            free = self._may_change(place, size)
            free.write(memory, free.read(before))
        assert np.array_equal(memory, before), f"{context} changed bytes {np.flatnonzero(memory != before)[:8]}"

    def _legal(self, size):
        m, n, k = map(min, size, self.largest)
        if _is_reduction(self.use.instruction):
            m, n = max(m, 1), max(n, 1)
        return Size(m - m % 2 * ("dual_mode_split_m" in self.use.modes.values()), n, k)

    def _offset(self, name, rng):
        if name == "offset":
            tile = next((kind for kind in self.use.types.values() if isinstance(kind, Tile)), None)
            return rng.integers(tile.rows * tile.cols if tile else _TABLE_ELEMENTS)
        return rng.choice([0, 32, _WINDOW_MARGIN, rng.integers(_WINDOW_MARGIN)])

    def _locate(self, name, size):
        """An operand's valid region, and the kernel's arguments for it."""
        instruction, kind = self.use.instruction, self.use.types[name]
        rows, cols = _extents(instruction, name, size)
        if isinstance(kind, Tile):
            is_whole = "offset" in self.use.types or (instruction.name == "texpands" and kind.space is Space.L1)
            is_whole |= (instruction.name, name) == ("tgather", "src")
            return self.places[name] if is_whole else self.places[name].clipped(rows, cols), [rows, cols]
        strides = (cols + 3, 1) if getattr(kind, "layout", Layout.ND) is Layout.ND or name == "mem" else (1, rows + 3)
        place = Place(
            Bench.GLOBAL_MEMORY + 8, kind.dtype, np.add.outer(np.r_[:rows] * strides[0], np.r_[:cols] * strides[1])
        )
        storage = range(place.start, place.start + (place.positions.max(initial=-1) + 1) * kind.dtype.size)
        return place, [storage, *([rows, cols, *strides] if isinstance(kind, View) else [])]

    def _destinations(self, result, expected):
        """An accumulator may go to either vector core, or half to each."""
        first, second = BUFFER_OFFSETS[Space.UB]
        remote = result._replace(start=result.start + second - first)
        match self.use.modes.get("accToVecMode"):
            case "single_mode_vec1":
                return [(remote, expected)]
            case "dual_mode_split_m":
                halves = np.split(expected, 2)
                return [
                    (place.clipped(*half.shape), half) for place, half in zip((result, remote), halves, strict=True)
                ]
        return [(result, expected)]

    def _may_change(self, place, size):
        """The padding of a mask's rows and of an accumulator is unspecified."""
        if _is_comparison(self.use.instruction):
            return self.places["dst"].clipped(size.m, None)
        return self.places["dst"] if self.use.instruction.pipe is Pipe.M else place


def _assert_agree(instruction, found, expected, size, context):
    if _is_comparison(instruction):
        found, expected = (np.unpackbits(mask.view(np.uint8), 1, size.n, "little") for mask in (found, expected))
    name = instruction.name
    signs_zero = not (_accumulates(instruction) or "max" in name or "min" in name)
    # NumPy's own exp and log are a few ulps out.
    assert_same(found, expected, context, ulps=5 * (name in ("texp", "tlog")), signs_zero=signs_zero)


def assert_same(found, expected, context="", *, ulps=0, signs_zero=True):
    """Bit for bit, except that one NaN is as good as another."""
    found_bits, expected_bits = (array.view(f"i{array.itemsize}") for array in (found, np.array(expected)))
    agree = found_bits == expected_bits
    if found.dtype.kind not in "iub":
        with np.errstate(invalid="ignore"):
            agree |= np.isnan(found) & np.isnan(expected)
            agree |= np.isfinite(expected) & (abs(found_bits.astype(np.int64) - expected_bits) <= ulps)
            agree |= (found == expected) & (not signs_zero)
    wrong = ~agree
    assert agree.all(), (
        f"{context}: at {np.argwhere(wrong)[:4].tolist()} found {found[wrong][:4]}, expected {expected[wrong][:4]}"
    )
