"""Each instruction's native code against its meaning, and what the verifier refuses."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conformance import directives
from conformance.cases import IS_EXHAUSTIVE, case, cases, sample
from conformance.families import RECIPES, REFUSALS
from conformance.recipe import A2, A5, LARGEST, Size
from conformance.trial import Trial
from conformance.values import assert_same, special_values
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pto_programs import (
    TARGETS,
    Bench,
    lanewise_function,
    numpy_type,
    one_instruction,
    positions,
    scalar_functions,
    signless,
)

from tilewright.diagnostics import TilewrightError, finding_of
from tilewright.dtypes import BF16, F16, F32, I8, I16, I32, I64, INDEX, U8, U16, U32, U64, DType
from tilewright.isa import DIRECTIVES, INSTRUCTIONS
from tilewright.isa.declaration import Use
from tilewright.isa.tiles import Layout, Tile, View
from tilewright.isa.type_sets import EVERY_TYPE
from tilewright.native.abi import BUFFER_OFFSETS
from tilewright.native.cpu import host_cpu
from tilewright.passes.compilation import Compilation
from tilewright.passes.verify import verify
from tilewright.targets import Arch, Space

every_instruction = pytest.mark.parametrize("name", INSTRUCTIONS)


def test_every_entry_of_the_table_has_its_tests():
    """A recipe gives an instruction the property test and the refusals below. A directive has tests of its own."""
    assert RECIPES.keys() == INSTRUCTIONS.keys()
    for path in Path(__file__).parent.glob("test_*.py"):
        if "\nfrom conformance.directives import" in path.read_text():
            importlib.import_module(path.stem)
    assert {page: {"proves", "refuses"} for page in DIRECTIVES} == directives.MARKED


@every_instruction
def test_the_cases_cover_the_table(name):
    instruction = INSTRUCTIONS[name]
    assert sample(name)
    for arch in Arch:
        assert {use.dtype() for use in cases(name, arch)} == set(instruction.types[arch])
    for use in sample(name):
        scalars = (operand for operand in use.operands if operand.kind is DType)
        from_python = {operand.name: signless(operand.dtype or use.dtype()) for operand in scalars}
        assert not replace(use, types={**use.types, **from_python}).problem()
    for mode in instruction.modes:
        reached = {use.modes[mode.name] for use in sample(name)}
        assert reached == set(mode.choices) if isinstance(mode.choices, tuple) else len(reached) > 1


@every_instruction
def test_native_code_has_the_declared_meaning(name):
    trials = [Trial(use, host_cpu()) for use in sample(name)]

    @settings(max_examples=20 if IS_EXHAUSTIVE else 4, derandomize=True, deadline=None, database=None)
    @given(st.builds(Size, *(st.integers(0, most) for most in LARGEST)), st.integers(0, 1000))
    @example(LARGEST, 0)
    @example(Size(31, 149, 45), 1)
    @example(Size(1, 1, 1), 2)
    def check(size, seed):
        for trial in trials:
            trial.check(size, seed)

    check()


@pytest.mark.parametrize("name", [name for name, entry in INSTRUCTIONS.items() if entry.in_place] + ["tmatmul.acc"])
def test_the_destination_may_be_a_source(name):
    source = next(operand for operand in ("acc", "src0", "src") if operand in sample(name)[0].types)
    use = next(use for use in sample(name) if use.tile(source).layout is use.tile("dst").layout)
    Trial(use, host_cpu(), same_tile=source).check(Size(5, 77, 20))


def _unboxed_in_ub(use):
    tiles = [operand for operand in use.operands if operand.kind is Tile and not operand.scratch]
    return [x for x in tiles if use.tile(x.name).space is Space.UB and not use.tile(x.name).layout.is_boxed]


@pytest.mark.parametrize("name", sorted(INSTRUCTIONS.keys() - {"tgetval", "tsetval"}))
def test_an_operand_may_be_a_window_unless_the_table_calls_it_flat(name):
    """The offsets of the two that are left out count in the larger tile."""
    by_layouts = {}
    for use in sample(name):
        windows = tuple(operand.name for operand in _unboxed_in_ub(use) if not operand.is_flat(use))
        switches = tuple(choice for choice in use.modes.values() if isinstance(choice, bool) or choice == "col")
        by_layouts.setdefault(
            (windows, switches, *(use.tile(each).layout for each in windows), IS_EXHAUSTIVE and id(use)), use
        )
    for (windows, *_), use in by_layouts.items():
        if windows:
            trial = Trial(use, host_cpu(), windows=windows)
            trial.check(LARGEST)
            trial.check(Size(13, 149, 45))


@pytest.mark.parametrize("name", ["tgather", "tgather:mask", "tgatherb", "tscatter", "tscatter:mask", "tquant.mx"])
def test_a_window_with_gaps_stops_what_takes_one_run_of_bytes(name):
    use = sample(name)[0]
    trial = Trial(use, host_cpu(), windows=[next(x.name for x in use.operands if x.is_flat(use))])
    with pytest.raises(AssertionError, match="ASSERTION"):
        trial.check(LARGEST)
    assert any("must have no gaps" in site.description for site in trial.bench.executable.sites)


def test_a_fractal_layout_is_where_the_chip_expects_it():
    """Pins the description of layouts that all other cases are checked against."""

    def offsets(space, dtype, layout):
        where = positions(Tile.holding(32, 64, dtype, space, layout))
        return [where[1, 0], where[0, 1], where[16, 0], where[0, 16]]

    assert offsets(Space.L1, F16, Layout.NZ) == [16, 1, 256, 512]
    assert offsets(Space.L0A, F16, Layout.ZZ) == [16, 1, 1024, 256]
    assert offsets(Space.L0B, F16, Layout.ZN) == [1, 16, 1024, 256]
    assert offsets(Space.L1, F32, Layout.NZ) == [8, 1, 128, 512]
    assert offsets(Space.L0B, I8, Layout.ZN) == [1, 32, 16, 512]
    assert offsets(Space.L0C, F32, Layout.NZ) == [16, 1, 256, 512]


@pytest.mark.parametrize("name", ["tadd", "tcmp", "tsel", "trowsum", "trowexpand", "trowexpandmul", "tgather"])
@pytest.mark.parametrize("tall", ["source", "destination"])
def test_valid_rows_that_disagree_at_run_time_stay_inside_the_tiles(name, tall):
    """Taking one tile's rows at another's pitch would reach far outside the buffer."""
    use = next(use for use in cases(name, A5) if use.dtype() is F32)
    tiles, addresses, arguments = {}, {}, []
    for operand, kind in use.types.items():
        is_tall = (operand == "dst") == (tall == "destination")
        rows, cols = (1024, 8) if is_tall or kind.layout is Layout.DN else (1, 8192)
        tile = Tile.holding(rows, 1 if kind.layout is Layout.DN else cols, kind.dtype, layout=kind.layout)
        open_extents = {"valid_rows": None, "valid_cols": 1}
        tiles[operand], addresses[operand] = replace(tile, **open_extents), len(tiles) * (32 << 10)
        arguments.append(rows)
    bench = Bench.of(Use(use.instruction, A5, use.types | tiles, use.modes), addresses, host_cpu())
    before = np.random.default_rng(0).integers(0, 256, Bench.BYTES, np.uint8)
    bench.run(memory := before.copy(), arguments)
    changed = np.flatnonzero(memory != before) - BUFFER_OFFSETS[Space.UB][0] - addresses["dst"]
    assert ((changed >= 0) & (changed < tiles["dst"].bytes)).all()


def _every_f32(step):
    """In pieces. An odd step meets every pattern of low bits."""
    piece = step << 22
    for start in range(0, 1 << 32, piece):
        yield np.arange(start, min(start + piece, 1 << 32), step, np.uint64).astype(np.uint32).view(np.float32)
    yield special_values(F32)


def _every_pattern(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(numpy_type(dtype))


def worst_ulps(name, cpu, step):
    function, worst = lanewise_function(name, F32, F32, cpu), 0.0
    for x in _every_f32(step):
        with np.errstate(all="ignore"):
            found, exact = function(x), INSTRUCTIONS[name].meaning(x.astype(np.float64), out=None)
            rounded = exact.astype(np.float32)
            is_ordinary = np.isfinite(rounded) & (exact != 0)
            ulp = np.maximum(np.ldexp(1.0, np.frexp(exact)[1] - 24), 2.0**-149)
            worst = max(worst, np.max(abs(found - exact) / ulp, where=is_ordinary, initial=0))
        assert not np.isnan(found[is_ordinary]).any()
        assert_same(found[~is_ordinary], rounded[~is_ordinary], name)
    return worst


@pytest.mark.parametrize(("name", "ulps"), [("texp", 1.5), ("tlog", 1.5), ("tsqrt", 0.5)])
def test_accuracy_over_the_whole_f32_range(name, ulps):
    assert worst_ulps(name, host_cpu(), step=1021) <= ulps


@pytest.mark.parametrize("name", ["texp", "tlog", "tsqrt"])
def test_accuracy_for_every_f16(name):
    x = _every_pattern(F16)
    with np.errstate(all="ignore"):
        expected = INSTRUCTIONS[name].meaning(x.astype(np.float64), out=None).astype(np.float16)
    assert_same(lanewise_function(name, F16, F16, host_cpu())(x), expected, ulps=1)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
@pytest.mark.parametrize("in_software", [False, True])
def test_every_16_bit_float_widens_and_narrows_exactly(dtype, in_software):
    cpu = replace(host_cpu(), converts_half=False) if in_software else host_cpu()
    halves = _every_pattern(dtype)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        assert_same(lanewise_function("tcvt", dtype, F32, cpu)(halves), wide)
        # Rounding changes its mind only at the midpoints between neighbours, the last of which leads to infinity.
        steps = np.diff(wide, append=wide[:1])
        ties = wide + np.where(np.isinf(steps), np.roll(steps, 1), steps) / 2
        near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
        x = np.concatenate([wide, ties, *near, *_every_f32(step=4099)])
        assert_same(lanewise_function("tcvt", F32, dtype, cpu, sat_mode="OFF")(x), x.astype(halves.dtype))


@pytest.mark.parametrize("name", ["tadd", "tsub", "tmul", "tdiv", "tfmod", "tmax", "tmin", "tshl", "tshr"])
def test_every_pair_of_special_values(name):
    for dtype in sorted(INSTRUCTIONS[name].types[A5], key=str):
        a, b = (side.ravel() for side in np.meshgrid(special_values(dtype), special_values(dtype)))
        found = lanewise_function(name, dtype, dtype, host_cpu())(a, b)
        with np.errstate(all="ignore"):
            expected = INSTRUCTIONS[name].meaning(a, b, out=None)
        # An integer quotient by zero is unspecified. That it doesn't trap is all that is asked.
        is_defined = (b != 0) | dtype.is_float | (name not in ("tdiv", "tfmod"))
        assert_same(found[is_defined], expected[is_defined], dtype, signs_zero=name not in ("tmax", "tmin"))


def _unsigned(function):
    return lambda *values: function(*(x.view(f"u{x.itemsize}") for x in values))


def _meaning(name):
    return lambda *values: INSTRUCTIONS[name].meaning(*values, out=None)


_ORDERINGS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_ON_INTEGERS = {
    **{f"{stem}i": _meaning(f"t{stem}") for stem in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"{stem}si": _meaning(f"t{stem}") for stem in ("min", "max", "div", "shr")},
    **{f"{stem}ui": _unsigned(_meaning(f"t{stem}")) for stem in ("min", "max", "div", "shr")},
    **{f"cmpi.s{mode}": function for mode, function in _ORDERINGS.items()},
    **{f"cmpi.u{mode}": _unsigned(function) for mode, function in _ORDERINGS.items()},
    "remsi": np.fmod,
    "remui": _unsigned(np.fmod),
    "cmpi.eq": np.equal,
    "cmpi.ne": np.not_equal,
}
_ON_FLOATS = {
    **{f"{stem}f": _meaning(f"t{stem}") for stem in ("add", "sub", "mul", "div")},
    **{f"cmpf.o{mode}": function for mode, function in _ORDERINGS.items()},
    "remf": np.fmod,
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
    "cmpf.oeq": np.equal,
    "cmpf.une": np.not_equal,
}


@pytest.mark.parametrize("dtype", [I8, I16, I32, I64, F16, BF16, F32], ids=str)
def test_the_scalar_unit_on_every_pair_of_special_values(dtype):
    meanings = _ON_FLOATS if dtype.is_float else _ON_INTEGERS
    a, b = (side.ravel() for side in np.meshgrid(special_values(dtype), special_values(dtype)))
    results = scalar_functions([(name, None) for name in meanings], dtype, host_cpu(), a, b)
    for (name, meaning), found in zip(meanings.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = meaning(a, b).view(found.dtype)
        is_defined = (b != 0) | dtype.is_float | (not name.startswith(("div", "rem")))
        assert_same(found[is_defined], expected[is_defined], name, signs_zero="numf" not in name)


@pytest.mark.parametrize("source", [I8, I16, I32, I64, F16, BF16, F32], ids=str)
def test_the_scalar_unit_casts_special_values(source):
    x, integers, floats = special_values(source), {I8: U8, I16: U16, I32: U32, I64: U64}, (F16, BF16, F32)

    def convert(values, result, sat_mode="OFF"):
        out = np.empty(0, numpy_type(result))
        with np.errstate(all="ignore"):
            return INSTRUCTIONS["tcvt"].meaning(values, rmode="NONE", sat_mode=sat_mode, out=out)

    if source.is_float:
        casts = {("fptosi", result): convert(x, result, "ON") for result in integers}
        casts |= {("fptoui", result): convert(x, integers[result], "ON") for result in integers}
        others = [result for result in floats if result.bits != source.bits]
        casts |= {("extf" if result is F32 else "truncf", result): convert(x, result) for result in others}
    else:
        readings = {"si": x, "ui": x.view(numpy_type(integers[source]))}
        casts = {("trunci", result): convert(x, result) for result in integers if result.bits < source.bits}
        for sign, values in readings.items():
            casts |= {(f"ext{sign}", wide): convert(values, wide) for wide in integers if wide.bits > source.bits}
            casts |= {(f"{sign}tofp", result): convert(values, result) for result in floats}
    for (cast, expected), found in zip(casts.items(), scalar_functions(casts, source, host_cpu(), x), strict=True):
        assert_same(found, expected.view(found.dtype), cast)


def _refusal(use):
    with pytest.raises(TilewrightError) as failure:
        verify(one_instruction(use, dict.fromkeys(use.types, 0)), Compilation(TARGETS[use.arch], multibuffer=False))
    finding = finding_of(failure.value)
    assert finding.kind == "illegal"
    assert finding.message.startswith(f"pto.{use.instruction.mnemonic} on {TARGETS[use.arch].name}: ")
    return finding.message


def _changed(use, **changes):
    types, modes = dict(use.types), dict(use.modes)
    for name, change in changes.items():
        if name in modes:
            modes[name] = change
        else:
            types[name] = replace(types[name], **change) if isinstance(change, dict) else change
    return Use(use.instruction, use.arch, types, modes)


@every_instruction
def test_a_type_that_the_chip_lacks_is_refused(name):
    instruction = INSTRUCTIONS[name]
    typed_by = instruction.typed_by or instruction.operands[0].name
    for arch in Arch:
        use = replace(sample(name)[0], arch=arch)
        kind = use.types[typed_by]
        if not instruction.types[arch]:
            assert use.problem().startswith("only A")
            continue
        for dtype in sorted({*EVERY_TYPE, INDEX} - set(instruction.types[arch]), key=str):
            if isinstance(kind, Tile):
                operand = Tile.holding(1, 1, dtype, kind.space, kind.layout)
            else:
                operand = kind._replace(dtype=dtype)
            assert _refusal(_changed(use, **{typed_by: operand})).endswith(f"not {dtype}")


@every_instruction
def test_an_operand_of_the_wrong_kind_or_in_the_wrong_place_is_refused(name):
    use = sample(name)[0]
    for operand, kind in use.types.items():
        wrong_kind = View(F32) if not isinstance(kind, View) else F32
        assert f"{operand} must be a" in _changed(use, **{operand: wrong_kind}).problem()
        if isinstance(kind, Tile):
            assert _changed(use, **{operand: {"space": Space.L0A, "layout": Layout.NN}}).problem(), operand


@pytest.mark.parametrize("name", ["tcmp", "tcmps"])
@pytest.mark.parametrize("mode", ["ne", "lt", "le", "gt", "ge"])
def test_only_a5_orders_int32(name, mode):
    use = next(use for use in cases(name, A5) if use.dtype() is I32 and use.modes["cmpMode"] == mode)
    assert "tests i32 for equality in every mode" in _refusal(replace(use, arch=A2))


@pytest.mark.parametrize(("arch", "legal", "changes", "message"), REFUSALS, ids=[row[-1] for row in REFUSALS])
def test_a_broken_rule_is_refused(arch, legal, changes, message):
    assert message in _refusal(_changed(case(legal, arch), **changes))


@pytest.mark.parametrize("name", ["tmov", "tinsert"])
def test_only_a5_connects_the_cube_and_vector_buffers(name):
    crossings = [use for use in cases(name, A5) if use.tile("src").space.core is not use.tile("dst").space.core]
    assert crossings
    for use in (use for use in crossings if use.instruction.supports(A2, use.dtype())):
        assert "only A5 can move from" in _refusal(replace(use, arch=A2))
