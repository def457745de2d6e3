"""The ops that make or change tiles, and the instructions that take them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import pto
from tilewright.dialects.common import DTYPES, dtype_of, setting, unsupported
from tilewright.dialects.fold import constant_of
from tilewright.dtypes import INDEX
from tilewright.export.cpp import instructions, registers, views
from tilewright.export.cpp.body import Body, Rules
from tilewright.export.cpp.expressions import Binding, Expr, binary, call, literal, reinterpreted, typed
from tilewright.export.cpp.handles import keeps_lanes, pitch_of
from tilewright.isa.declaration import Reach, Use
from tilewright.isa.tiles import View
from tilewright.targets import Core, Space

_AXES = ("Row", "Col")
_MOST_REMEMBERED = 32


def member(tile: Expr, name: str, *arguments: object) -> Expr:
    return call(f"{tile.within(Binding.ATOM)}.{name}", *arguments)


def construct(body: Body, value: SSAValue, valid: Sequence[Expr | None]) -> str:
    """`valid` counts where the type leaves an extent open. There, `None` stands for the whole."""
    tile, stored = pto.tile_of(value), body.handles.stored(value)
    extents = [
        given if fixed is None and given else literal(whole if fixed is None else fixed, INDEX)
        for fixed, given, whole in zip(tile.valid, valid, (tile.rows, tile.cols), strict=True)
    ]
    open_extents = [extent for extent, fixed in zip(extents, stored.valid, strict=True) if fixed is None]
    kind, name = body.tile_alias(stored), body.variable(value, _written_as(body, value))
    body.write(f"auto {name} = {call(kind, *open_extents)};" if open_extents else f"{kind} {name};")
    return name


def _written_as(body: Body, tile: SSAValue) -> str:
    """For a tile that the source doesn't name."""
    maker, kind = tile.owner, pto.tile_of(tile)
    uses = (use for use in tile.uses if isinstance(use.operation, pto.InstructionOp))
    roles = [declared for use in uses for declared, value in getattr(use.operation, "declared", ()) if value is tile]
    if roles and all(declared.scratch for declared in roles):
        return "scratch"
    if isinstance(maker, pto.AliasOp):
        parent: SSAValue | None = maker.source
    else:
        is_only_read = not any(declared.is_out for declared in roles)
        is_partial = None in kind.valid and isinstance(maker, Operation) and isinstance(maker.parent_op(), scf.IfOp)
        parent = _earlier_tile(body, tile) if is_only_read or is_partial else None
    if parent is None:
        return "tmp" if kind.space is Space.UB else kind.space.name.lower()
    whole, name = pto.tile_of(parent), body[parent].text.lstrip("*")
    name = re.sub(r"_(part|transposed|view)(_\d+)?$", "", name)
    if kind.layout is whole.layout.transposed and (kind.cols, kind.rows) == (whole.rows, whole.cols):
        return f"{name}_transposed"
    return f"{name}_{'part' if kind.bytes < whole.bytes or None in kind.valid else 'view'}"


def _earlier_tile(body: Body, tile: SSAValue) -> SSAValue | None:
    """The latest one in whose bytes this starts."""
    if not isinstance(maker := tile.owner, pto.AllocTileOp) or maker.address is None:
        return None
    start = constant_of(maker.address)
    for other in reversed(body.tiles[-_MOST_REMEMBERED:]):
        kind, first = pto.tile_of(other.result), constant_of(other.operands[0])
        is_within = start is not None and first is not None and 0 <= start - first < kind.bytes
        if kind.space is pto.tile_of(tile).space and (is_within or other.address is maker.address):
            return other.result
    return None


def _address(address: Expr) -> str:
    return address.text if address.number is None else hex(int(address.number))


def _allocate(body: Body, op: pto.AllocTileOp) -> None:
    if op.address is None:
        raise unsupported(op, "this tile has no address", help="run plan-memory first")
    name = construct(body, op.result, [body[extent] if extent else None for extent in op.given_extents])
    body.write(f"TASSIGN({name}, {_address(body[op.address])});")
    body.tiles.append(op)


def _declare(body: Body, op: pto.DeclareTileOp) -> None:
    construct(body, op.result, (None, None))


def _assign(body: Body, op: pto.AssignOp) -> None:
    if _has_gaps(body, op.tile):
        raise unsupported(op, "in C++, a window that is narrower than its parent can't be given another address")
    body.write(f"TASSIGN({body[op.tile]}, {_address(body[op.address])});")
    body.values[op.result] = body[op.tile]


def _has_gaps(body: Body, tile: SSAValue) -> bool:
    return pitch_of(body.handles.stored(tile)) != pitch_of(pto.tile_of(tile))


def valid_extents(body: Body, tile: SSAValue) -> list[Expr]:
    return [
        call("int64_t", member(body[tile], f"GetValid{axis}")) if fixed is None else literal(fixed, INDEX)
        for axis, fixed in zip(_AXES, pto.tile_of(tile).valid, strict=True)
    ]


def _set_valid(body: Body, op: pto.SetValidShapeOp) -> None:
    extents = zip(_AXES, op.operands[1:], pto.tile_of(op.tile).valid, strict=True)
    changed = {axis: body[extent] for axis, extent, fixed in extents if fixed is None}
    if changed:
        which = "Shape" if len(changed) == 2 else next(iter(changed))
        body.write(f"{member(body[op.tile], f'SetValid{which}', *changed.values())};")


def _get_valid(body: Body, op: pto.GetValidShapeOp) -> None:
    for result, extent, name in zip(op.results, valid_extents(body, op.tile), ("rows", "cols"), strict=True):
        if extent.number is not None:
            body.values[result] = extent
        elif result.uses:
            body.declare(result, extent, name)


def _reinterpret(body: Body, op: pto.ReinterpretOp) -> None:
    order = keeps_lanes(op)
    name = construct(body, op.result, valid_extents(body, op.source)[::order] if order else (None, None))
    body.write(f"TASSIGN({name}, tw::address_of({body[op.source]}));")


def _window(body: Body, op: pto.WindowOp) -> None:
    result, offsets = op.tiles[1], (body[op.row], body[op.col])
    valid = [body[extent] for extent in op.valid]
    for whole, first, size in zip(valid_extents(body, op.source), offsets, (result.rows, result.cols), strict=True):
        if isinstance(op, pto.SubsetOp):
            first = binary(first, "%", call("tw::max", whole, 1))
        valid.append(call("tw::clamp", whole if first.number == 0 else binary(whole, "-", first), 0, size))
    name = construct(body, op.result, valid[:2])
    body.write(f"TASSIGN({name}, tw::address_of({body[op.source]}, {offsets[0]}, {offsets[1]}));")


def _instruction(body: Body, op: pto.InstructionOp) -> None:
    use, operands = body.program.uses[op], {}
    types = dict(use.types)
    for declared, value in op.declared:
        kind = types[declared.name]
        if isinstance(kind, View):
            operands[declared.name], types[declared.name] = views.declare(body, value, kind.layout)
        elif isinstance(value.type, pto.TileType):
            operands[declared.name], types[declared.name] = body[value].within(Binding.ATOM), body.handles.stored(value)
            if _has_gaps(body, value) and use.reach(declared) is Reach.WHOLE:
                message = f"in C++, {op.name} would take the whole width of the parent of the window {declared.name}"
                raise unsupported(op, message, help="tmov the window to a tile of its own")
        else:
            dtype = DTYPES.get(value.type)
            operands[declared.name] = (typed(body[value], dtype) if dtype and dtype is not INDEX else body[value]).text
    stored = replace(use, types=types)
    has_gaps = any(isinstance(x.type, pto.TileType) and _has_gaps(body, x) for x in op.counted)
    if has_gaps and (problem := stored.problem()):
        message = f"in C++ a window is as wide as its parent, and then {op.name} is illegal: {problem}"
        raise unsupported(op, message, help="tmov the window to a tile of its own")
    try:
        statements = instructions.statements(stored, operands)
    except instructions.NoSpelling as refusal:
        raise unsupported(op, f"this {op.name} has no C++: {refusal}") from None
    registers.prepare_for(body, op)
    body.write(*_across_cores(body, stored, operands, statements))


def _across_cores(body: Body, use: Use, operands: dict[str, str], statements: list[str]) -> list[str]:
    """On A5 an instruction may write another core's buffer, which in CPU mode belongs to another thread."""
    if "dst" not in use.types or (space := getattr(use.types["dst"], "space", None)) is None or space.core is body.core:
        return statements
    mode, result = use.modes.get("accToVecMode", ""), operands["dst"]
    if not mode.startswith("dual"):
        core = "cube" if body.core is Core.VECTOR else "second_vector" if mode.endswith("1") else "first_vector"
        return [f"tw::locate({result}, tw::Core::{core});", *statements]
    corner, zero = (operands.get("row", "0"), operands.get("col", "0")), ("0", "0")
    corners = (*corner, *zero) if use.instruction.mnemonic.startswith("tinsert") else (*zero, *corner)
    choices = (mode.endswith("_m"), use.modes.get("reluPreMode", "no_relu") != "no_relu")
    stand_in = call("tw::cpu::split_move", result, operands["src"], *(str(x).lower() for x in choices), *corners)
    return ["#ifndef __CPU_SIM", *statements, "#else", f"{stand_in};", "#endif"]


def _get_element(body: Body, op: Operation) -> None:
    tile, offset = op.operands
    element = member(body[tile], "GetValue", body[offset])
    body.declare(op.results[0], reinterpreted(element, pto.tile_of(tile).dtype, dtype_of(op.results[0].type)), "lane")


def _set_element(body: Body, op: Operation) -> None:
    offset, value, tile = op.operands
    element = reinterpreted(body[value], dtype_of(value.type), pto.tile_of(tile).dtype)
    body.write(f"{member(body[tile], 'SetValue', body[offset], element)};")


def _load(body: Body, op: Operation) -> None:
    pointer, offset = op.operands
    address = call("tw::as_volatile", body[pointer]) if setting(op, "volatile") else body[pointer]
    element = Expr(f"{address.within(Binding.ATOM)}[{body[offset]}]")
    body.declare(op.results[0], reinterpreted(element, dtype_of(pointer.type), dtype_of(op.results[0].type)), "loaded")


def _store(body: Body, op: Operation) -> None:
    offset, value, pointer = op.operands
    element = reinterpreted(body[value], dtype_of(value.type), dtype_of(pointer.type))
    body.write(f"{body[pointer].within(Binding.ATOM)}[{body[offset]}] = {element};")


RULES: Rules = {
    pto.AllocTileOp: _allocate,
    pto.DeclareTileOp: _declare,
    pto.AssignOp: _assign,
    pto.ScaleAddressOp: lambda body, op: body.write(f"TGET_SCALE_ADDR({body[op.scales]}, {body[op.operand]});"),
    pto.SetValidShapeOp: _set_valid,
    pto.GetValidShapeOp: _get_valid,
    pto.ReinterpretOp: _reinterpret,
    pto.WindowOp: _window,
    pto.InstructionOp: _instruction,
    pto.INSTRUCTION_OPS["tgetval"]: _get_element,
    pto.INSTRUCTION_OPS["tsetval"]: _set_element,
    pto.INSTRUCTION_OPS["load_scalar"]: _load,
    pto.INSTRUCTION_OPS["store_scalar"]: _store,
}
