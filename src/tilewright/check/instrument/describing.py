"""From an instruction's entry in the table to the monitor's record of it."""

from __future__ import annotations

from collections.abc import Sequence

from tilewright.check.monitor.sites import AXIS_BITS, Boxes, Kind, Missing, Rule
from tilewright.dtypes import I32, DType
from tilewright.isa.declaration import Effect, Lanes, Operand, Reach, Use
from tilewright.isa.tiles import Layout, OperandType, Pad, Pointer, Tile, View
from tilewright.isa.view_layouts import MOST_AXES
from tilewright.targets import PIPE_NUMBERS, VECTORS_PER_CUBE, Arch, Pipe, Space

Fields = dict[str, int]

_HOOKS = {
    **dict.fromkeys(("tfillpad", "tfillpad_expand", "tfillpad_inplace"), "pad"),
    **dict.fromkeys(("mgather", "mgather:cube", "mscatter"), "by_index"),
    **dict.fromkeys(("tgetval", "load_scalar"), "read_element"),
    **dict.fromkeys(("tsetval", "store_scalar"), "write_element"),
    "tscatter": "scatter_in_tile",
}
ARITHMETIC_RULES = {"add": Rule.ADD, "sub": Rule.SUBTRACT, "mul": Rule.MULTIPLY, "shl": Rule.SHIFT_LEFT}
BIT_RULES = {"and": Rule.AND, "or": Rule.OR, "xor": Rule.BITWISE, "sel": Rule.SELECT}
_INTEGER_RULES = {
    form.format(stem): rule
    for stem, rule in ARITHMETIC_RULES.items()
    for form in ("t{}", "t{}s", "trowexpand{}", "tcolexpand{}")
}
_MOVES = "tload tstore tmov textract tinsert ttrans tnot texpands trowexpand tcolexpand tfillpad tfillpad_expand"
_RULES = {
    **{f"t{stem}{form}": rule for stem, rule in BIT_RULES.items() for form in ("", "s")},
    **dict.fromkeys(_MOVES.split(), Rule.BITWISE),
}
_MISSING = {"undefined": Missing.USED, "clamp": Missing.CLAMPED, "wrap": Missing.WRAPPED}
_UNUSUAL = ("is_slow", "is_offset", "is_atomic")
_STEERED_BY_VALUES = (Reach.WINDOW, Reach.WINDOW_COLUMN, Reach.TABLE)
_BOXES = {Layout.ND: Boxes.NONE, Layout.NZ: Boxes.DOWN, Layout.ZZ: Boxes.ACROSS}


def hook_for(use: Use, site: Fields, arguments: Sequence[Fields]) -> str:
    is_plain = not any(site[field] for field in _UNUSUAL) and site["row_parts"] == site["col_parts"] == 1
    is_plain &= all(x["kind"] != Kind.VIEW and x["reach"] not in _STEERED_BY_VALUES for x in arguments)
    return _HOOKS.get(use.instruction.name, "tile_instruction" if is_plain else "instruction")


def is_in_order(pipe: Pipe, arch: Arch) -> bool:
    return pipe in (Pipe.S, Pipe.M) or (pipe is Pipe.V and arch is Arch.A5)


def wraps_like_an_offset(use: Use) -> bool:
    return use.instruction.name in _INTEGER_RULES and use.dtype() is I32


def describe(given: Use) -> tuple[Fields, list[Fields]]:
    """The fields of the site, and of each operand."""
    use = given.transposed() or given
    name, names, modes = use.instruction.name, [operand.name for operand in use.operands], use.modes
    extents = [_extent_code(extent, names) for extent in use.region]
    result = use.types.get("dst")
    has_pad_value = isinstance(result, Tile) and result.pad is not Pad.NULL and not result.layout.is_boxed
    site = {
        **dict(zip(("rows", "cols", "depth"), extents, strict=False)),
        "pipe": PIPE_NUMBERS[use.pipe],
        "is_in_order": is_in_order(use.pipe, use.arch),
        "corner": names.index("row") if "row" in names else 0,
        "row_parts": VECTORS_PER_CUBE if modes.get("accToVecMode") == "dual_mode_split_m" else 1,
        "col_parts": VECTORS_PER_CUBE if modes.get("accToVecMode") == "dual_mode_split_n" else 1,
        "rule": _RULES.get(name, Rule.MIX) if use.dtype().is_float else (_RULES | _INTEGER_RULES).get(name, Rule.MIX),
        "bits": 8 * result.dtype.size if isinstance(result, Tile) else 0,
        "source_bits": 8 * use.dtype().size,
        "is_atomic": _is_atomic(use),
        "is_cached": name in ("load_scalar", "store_scalar") or (name == "mscatter" and use.pipe is Pipe.S),
        "copies": name != "tfillpad_inplace",
        "pads": name == "tload" and has_pad_value,
        "by_rows": modes.get("coalesce") == "row",
        "missing": _MISSING.get(modes.get("gatherOob") or modes.get("scatterOob", ""), Missing.SKIPPED),
        "is_slow": use.pipe is Pipe.S and use.instruction.pipe is not Pipe.S,
    }
    arguments = [_argument(use, operand) | {"is_turned": use is not given} for operand in use.operands]
    return site, with_words(arguments)


def _extent_code(extent: str, operands: list[str]) -> int:
    """As `Site.rows` has it."""
    operand, _, axis = extent.partition(".")
    return 2 * operands.index(operand) + (axis == "cols") if axis else -1


def _is_atomic(use: Use) -> bool:
    return str(use.modes.get("atomicType") or use.modes.get("scatterAtomicOp")).lower() not in ("atomic_none", "none")


def _argument(use: Use, operand: Operand) -> Fields:
    kind, effect, reach = use.types[operand.name], use.effect(operand), use.reach(operand)
    is_hint = isinstance(kind, View) and (use.instruction.name == "tprefetch" or operand.name == "scratch")
    is_data = bool(effect) and not operand.scratch and not is_hint
    is_read = is_data and (Effect.READ in effect or (operand.is_out and _is_atomic(use)))
    fields = layout_of(kind) | {"reads": isinstance(kind, DType) or is_read, "writes": is_data and operand.is_out}
    if not isinstance(kind, Tile):
        return fields | {"reach": reach}
    result = use.types.get("dst")
    if reach is Reach.SAME and isinstance(result, Tile) and kind.dtype.numbers != result.dtype.numbers:
        reach = Reach.ROW
    if operand.scratch and effect:
        fields["spoiled_bytes"] = min(operand.scratch(use).bytes, kind.bytes)
    elif use.arch in operand.spoiled_on:
        fields["spoiled_bytes"] = kind.bytes
    is_elementwise = use.instruction.in_place and use.instruction.lanes is Lanes.SAME and reach is Reach.SAME
    is_factor = use.instruction.lanes is Lanes.ROW_AND_COLUMN and operand.name in ("lhs", "rhs")
    is_from_cube = kind.space is Space.UB and use.pipe is Pipe.FIX
    return fields | {
        "reach": reach,
        "is_strict": is_factor or (is_elementwise and kind.pad is Pad.NULL),
        "vector_core": use.modes.get("accToVecMode", "").endswith("vec1") if is_from_cube else -1,
    }


def layout_of(kind: OperandType) -> Fields:
    """How an operand's lanes lie."""
    if isinstance(kind, DType):
        return {"kind": Kind.SCALAR, "size": kind.size}
    if isinstance(kind, Pointer):
        return {"kind": Kind.VIEW, "size": kind.dtype.size}
    fields = {"size": kind.dtype.size, "runs_down": not kind.layout.runs_along_rows}
    if isinstance(kind, View):
        rank = len(kind.shape)
        axes = {"row_axes": _packed(kind.layout.rows, rank), "col_axes": _packed(kind.layout.cols, rank)}
        return {"kind": Kind.VIEW, "rank": rank, **axes, **fields}
    return fields | {
        "kind": Kind.TILE,
        "space": list(Space).index(kind.space),
        "vector_core": -1,
        "boxes": _BOXES[kind.layout if kind.layout.runs_along_rows else kind.layout.transposed],
        "run": kind.format.run,
    }


def _packed(axes: Sequence[int], rank: int) -> int:
    present = [axis - (MOST_AXES - rank) + 1 for axis in axes if axis >= MOST_AXES - rank]
    return sum(axis << (AXIS_BITS * place) for place, axis in enumerate(reversed(present)))


def with_words(arguments: list[Fields]) -> list[Fields]:
    """Tells each where its words start among those that the hook is given."""
    word = 0
    for argument in arguments:
        argument["word"] = word
        word += {Kind.TILE: 1, Kind.SCALAR: 2, Kind.VIEW: 3 + 2 * argument.get("rank", 0)}[Kind(argument["kind"])]
    return arguments
