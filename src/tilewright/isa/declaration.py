"""The vocabulary in which an instruction is declared."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, Flag, IntEnum, auto
from typing import Any, NamedTuple

from tilewright.dtypes import DType
from tilewright.isa.tiles import Layout, OperandType, Pointer, Tile, View
from tilewright.targets import Arch, Pipe, Space


class Effect(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()


class Lanes(Enum):
    """Which input lanes an output lane depends on."""

    SAME = "the lane at its own position"
    ROW = "its row"
    COLUMN = "its column"
    ROW_AND_COLUMN = "its row of the left operand and its column of the right"
    GROUP = "the lanes that share its scale"
    MOVED = "one lane elsewhere"
    INDEXED = "the lane that an index names"
    NONE = "no lane"


class Reach(IntEnum):
    """The lanes of one operand that stand for a lane of the instruction's region: what it is made from, or goes to."""

    SAME = auto()
    WINDOW = auto()
    """The same, counted from the operands `row` and `col`."""
    VALID = auto()
    """The same, as far as the operand's own valid region goes."""
    WHOLE = auto()
    """The same, as far as the tile goes."""
    BIT = auto()
    """One bit of a mask."""
    TRANSPOSED = auto()
    ROW = auto()
    COLUMN = auto()
    ALL = auto()
    """These three stay within the operand's valid region."""
    FIRST = auto()
    ROW_START = auto()
    COLUMN_START = auto()
    WINDOW_COLUMN = auto()
    """`COLUMN_START`, counted from the operand `col`."""
    SAME_OR_ROW_START = auto()
    SAME_OR_COLUMN_START = auto()
    """Of the first two operands, one is shaped like the region and the other is spread."""
    BLOCK = auto()
    """One for each 32 bytes of a row."""
    TABLE = auto()
    """The place in the tile's storage that the next operand names."""
    SOME = auto()
    """Any of the valid region, depending on the values."""


_REACH_OF_SOURCES = {Lanes.SAME: Reach.SAME, Lanes.ROW: Reach.ROW, Lanes.COLUMN: Reach.COLUMN}


class Cost(Enum):
    """What an instruction's time grows with."""

    REPEATS = "256-byte vector repeats"
    REDUCTION = "vector repeats, plus a tree for each row"
    TRANSFER = "bytes and bursts"
    FRACTALS = "16 x 16 fractal products"
    ELEMENTS = "single elements"


def always(use: Use) -> bool:
    return True


class Operand(NamedTuple):
    name: str
    kind: type
    effect: Effect
    is_out: bool = False
    scratch: Callable[[Use], Tile] | None = None
    """For a scratch operand, the smallest tile that serves."""
    is_optional: bool = False
    is_used: Callable[[Use], bool] = always
    """An operand that the chip doesn't use has no effect."""
    dtype: DType | None = None
    """For a scalar, the type that a Python call converts it to. By default the instruction's."""
    spoiled_on: tuple[Arch, ...] = ()
    """The chips that use this source as working space, and leave its lanes undefined."""
    is_flat: Callable[[Use], bool] = lambda use: False
    """Whether it is addressed as one run of bytes, so that a window with gaps won't do."""
    apart_on: tuple[Arch, ...] = ()
    """The chips that would overwrite this source before reading it, if it were a destination too."""
    reach: Reach | None = None
    """By default it follows from the instruction's `lanes`."""


def src(name: str = "src", kind: type = Tile, reach: Reach | None = None) -> Operand:
    return Operand(name, kind, Effect.READ, reach=reach)


def dst(name: str = "dst", kind: type = Tile, reach: Reach | None = None) -> Operand:
    return Operand(name, kind, Effect.WRITE, is_out=True, reach=reach)


def updated(name: str = "dst") -> Operand:
    """A destination whose old lanes take part in the result."""
    return Operand(name, Tile, Effect.READ | Effect.WRITE, is_out=True)


def flat(operand: Operand, when: Callable[[Use], bool] = always) -> Operand:
    return operand._replace(is_flat=when)


def apart(operand: Operand, on: tuple[Arch, ...] = tuple(Arch)) -> Operand:
    return operand._replace(apart_on=on)


def scalar(name: str = "scalar", dtype: DType | None = None) -> Operand:
    return Operand(name, DType, Effect.NONE, dtype=dtype)


def scratch(
    needed: Callable[[Use], Tile],
    *,
    optional: bool = False,
    is_out: bool = False,
    is_used: Callable[[Use], bool] = lambda use: use.arch is Arch.A2A3,
) -> Operand:
    """A tile that is overwritten: usually by A2/A3, while A5 leaves it alone. The text may omit an optional one."""
    return Operand("tmp", Tile, Effect.WRITE, is_out, needed, optional, is_used=is_used)


class Mode(NamedTuple):
    """A compile-time choice, written `{name = #pto<mnemonic choice>}`, or as a plain `bool` or `i32`."""

    name: str
    mnemonic: str
    choices: Sequence[Any]
    """The first is the default. `None` stands for leaving the attribute out."""
    is_bracketed: bool = False
    """Whether it is written `#pto.mnemonic<choice>`."""
    is_required: bool = False

    @property
    def is_keyword(self) -> bool:
        return self.mnemonic not in ("bool", "i32")

    @property
    def described_choices(self) -> str:
        if isinstance(self.choices, range):
            return f"from {self.choices[0]} to {self.choices[-1]}"
        return f"one of {', '.join(str(choice) for choice in self.choices if choice is not None)}"


def switch(name: str, *, default: bool = False) -> Mode:
    return Mode(name, "bool", (default, not default))


def number(name: str, choices: Sequence[int]) -> Mode:
    return Mode(name, "i32", choices)


Rule = Callable[["Use"], str | None]
"""Returns what is wrong with a use, if anything."""


class Cpp(NamedTuple):
    """A call of the vendor's C++ library. `$src` is an operand, `$Src` its type, and `$name` the choice of a mode.

    An argument that is an absent operand or mode is left out.
    """

    call: str
    when: Callable[[Use], bool] = always


class NoCpp(NamedTuple):
    """Why the vendor's C++ library can't express a use."""

    reason: str
    when: Callable[[Use], bool] = always


def chooses(*modes: str) -> Callable[[Use], bool]:
    """Whether any of these modes is not at its default."""
    return lambda use: any(
        use.modes[mode.name] != mode.choices[0] for mode in use.instruction.modes if mode.name in modes
    )


class Directive(NamedTuple):
    """An instruction of the ISA that computes no lanes: it names memory, sets state or synchronises."""

    page: str
    summary: str
    ops: tuple[str, ...]
    """The ops that spell it in `.pto` text."""
    python: tuple[str, ...] = ()
    """The calls that spell it in a `@pto.jit` kernel."""
    archs: tuple[Arch, ...] = tuple(Arch)
    notes: str = ""


@dataclass(frozen=True, eq=False)
class Instruction:
    name: str
    """The op's name. Further forms of one op, which differ in their operands, are called `op:form`."""
    summary: str
    operands: tuple[Operand, ...]
    """In the order of the text form: `ins`, then `outs`."""
    types: Mapping[Arch, Collection[DType]]
    """The legal element types of the operand `typed_by`."""
    meaning: Callable[..., Any]
    """In NumPy: from the inputs' valid regions, the modes and `out` (the destination as it was) to its new value.

    With several destinations, `out` and the result are tuples.
    """
    lanes: Lanes
    cost: Cost
    pipe: Pipe | Callable[[Use], Pipe] = Pipe.V
    rules: tuple[Rule, ...] = ()
    modes: tuple[Mode, ...] = ()
    in_place: bool = False
    """Whether the destination may be one of the sources."""
    takes_columns: bool = False
    """Whether DN tiles will do in place of ND ones, if each is one column or wholly valid, and so has no gaps."""
    returns_element: bool = False
    typed_by: str | None = None
    """By default, the first operand."""
    modes_inside: bool = False
    """Whether the text has the modes inside `ins(...)`, and not at the end."""
    page: str = ""
    """Its page in the specification. By default the op's name in capitals."""
    notes: str = ""
    """For the reference page: formats, choices made where the specification is open, spellings of our own."""

    faults: tuple[str, ...] = ()
    """What values given at run time can get wrong. Each but a transfer beyond its view stops the launch."""
    implied: Callable[[Use], Mapping[str, Any]] = lambda use: {}
    """Further modes, which follow from the chip."""
    region: str | Callable[[Use], str] = ""
    """The rows and columns that it works on, and in a product its depth: each `1`, or a valid extent as `src.rows`.

    By default, the valid region of the first destination.
    """
    cpp: str | tuple[Cpp | NoCpp, ...] = ()
    """Its C++ call: the first that applies. By default the page's name, with destinations, sources, then scratch."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "page", self.page or self.mnemonic.upper().replace(".", "_"))

    @property
    def mnemonic(self) -> str:
        return self.name.partition(":")[0]

    def given(self, count: int) -> tuple[Operand, ...]:
        """The operands of an op that has `count` of them."""
        if count == len(self.operands):
            return self.operands
        return tuple(operand for operand in self.operands if not operand.is_optional)

    def supports(self, arch: Arch, dtype: DType) -> bool:
        return dtype in self.types[arch]


@dataclass(frozen=True)
class Use:
    """An instruction applied to operands of known types, on one architecture."""

    instruction: Instruction
    arch: Arch
    types: Mapping[str, OperandType]
    modes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def operands(self) -> list[Operand]:
        return [operand for operand in self.instruction.operands if operand.name in self.types]

    def tile(self, name: str) -> Tile:
        operand = self.types[name]
        assert isinstance(operand, Tile)
        return operand

    def view(self, name: str) -> View:
        operand = self.types[name]
        assert isinstance(operand, View)
        return operand

    def dtype(self, name: str | None = None) -> DType:
        """The element type of an operand; by default the one that types the instruction."""
        operand = self.types[name or self.instruction.typed_by or self.instruction.operands[0].name]
        return operand if isinstance(operand, DType) else operand.dtype

    @property
    def pipe(self) -> Pipe:
        pipe = self.instruction.pipe
        return pipe if isinstance(pipe, Pipe) else pipe(self)

    def effect(self, operand: Operand) -> Effect:
        if self.arch in operand.spoiled_on:
            return operand.effect | Effect.WRITE
        return operand.effect if operand.is_used(self) else Effect.NONE

    def reach(self, operand: Operand) -> Reach:
        if operand.reach:
            return operand.reach
        if not operand.is_out:
            return _REACH_OF_SOURCES.get(self.instruction.lanes, Reach.ALL)
        if operand.is_flat(self):
            return Reach.WHOLE
        return Reach.SAME if self.instruction.region else Reach.VALID

    @property
    def region(self) -> list[str]:
        region = self.instruction.region
        first = next((operand.name for operand in self.operands if operand.is_out and not operand.scratch), None)
        default = f"{first}.rows {first}.cols" if first else "1 1"
        return (region(self) if callable(region) else region or default).split()

    def transposed(self) -> Use | None:
        """Where DN tiles stand in for ND ones, the use of the same bytes as ND tiles."""
        if not self.instruction.takes_columns:
            return None
        data = ((operand.name, self.types[operand.name]) for operand in self.operands if not operand.scratch)
        tiles = {name: kind for name, kind in data if isinstance(kind, Tile)}
        if not tiles or not all(map(_is_run_of_columns, tiles.values())):
            return None
        return replace(self, types={**self.types, **{name: tile.transposed for name, tile in tiles.items()}})

    def problem(self) -> str | None:
        """Why the chip refuses this use."""
        if transposed := self.transposed():
            return transposed.problem()
        if not self.instruction.types[self.arch]:
            return "only A5 has it" if self.arch is Arch.A2A3 else "only A2 and A3 have it"
        for operand in self.operands:
            if not isinstance(self.types[operand.name], operand.kind):
                return f"{operand.name} must be {_KIND_NAMES[operand.kind]}"
        if not self.instruction.supports(self.arch, self.dtype()):
            legal = ", ".join(sorted(dtype.name for dtype in self.instruction.types[self.arch]))
            return f"it takes {legal}, not {self.dtype()}"
        for mode in self.instruction.modes:
            if self.modes[mode.name] not in mode.choices:
                return f"{mode.name} must be {mode.described_choices}"
        for rule in self.instruction.rules:
            if problem := rule(self):
                return problem
        for operand in self.operands:
            if not operand.scratch:
                continue
            given = self.tile(operand.name)
            if given.space is not Space.UB:
                return f"tmp must be in UB, not {given.space.name}"
            if self.effect(operand) and given.bytes < (needed := operand.scratch(self).bytes):
                return f"tmp needs {needed} bytes"
        return None


def _is_run_of_columns(tile: Tile) -> bool:
    is_gapless = tile.cols == 1 or tile.valid == (tile.rows, tile.cols)
    return tile.layout is Layout.DN and tile.space is Space.UB and tile.dtype.numbers == 1 and is_gapless


_KIND_NAMES = {Tile: "a tile", View: "a partition view", Pointer: "a pointer", DType: "a scalar"}


def scalar_unit_on_a2a3(use: Use) -> Pipe:
    """V, but S on A2/A3."""
    return Pipe.S if use.arch is Arch.A2A3 else Pipe.V


def fill_pipe(use: Use) -> Pipe:
    """V, but MTE2 in L1."""
    return Pipe.MTE2 if use.tile("dst").space is Space.L1 else Pipe.V
