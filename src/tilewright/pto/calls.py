"""From a Python call to an instruction of the table."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilewright.diagnostics import format_bytes
from tilewright.dialects import pto
from tilewright.dialects.common import IR_TYPES
from tilewright.dialects.pto.instructions import operand_type
from tilewright.dtypes import DType
from tilewright.isa import tiles
from tilewright.isa.declaration import Instruction, Mode, NoCpp, Operand, Use
from tilewright.isa.spelling import call_name, cpp_calls, parameter_name, positional
from tilewright.pto.checks import one_of
from tilewright.pto.handles import Tile, allocated
from tilewright.pto.memory import PartitionTensorView, Pointer, TensorView, partition_view
from tilewright.pto.rewriting.merging import leaves
from tilewright.pto.scalars import Scalar, convert, is_number, signless
from tilewright.pto.tracing import Value, builder, current, described, misuse
from tilewright.pto.valid_regions import opened

_KINDS: dict[type, tuple[Any, str]] = {
    tiles.Tile: (Tile, "a tile"),
    tiles.View: (PartitionTensorView | TensorView, "a view"),
    tiles.Pointer: (Pointer, "a pointer"),
}
WINDOW = ("offsets", "sizes")
"""Keywords with which a tensor view stands for a partition of it."""


def call(forms: Sequence[Instruction], arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """The first form that the arguments fit. Positional ones fill what keywords leave, and lists are spread."""
    current()
    arguments = list(leaves(arguments))
    # ptodsl has also called it `exp_precision` and so on.
    named = {re.sub(".*_precision", "precision", name): value for name, value in named.items() if value is not None}
    complaints = []
    for form in forms:
        binding = _bound(form, arguments, named)
        if not isinstance(binding, str):
            modes = {
                mode.name: _choice(mode, named[key]) for mode in form.modes if (key := parameter_name(mode)) in named
            }
            return emit(form, _partitioned(binding, named), modes)
        complaints.append(binding)
    name = call_name(forms[0])
    usage = " or ".join(f"({', '.join(map(parameter_name, positional(form)))})" for form in forms)
    reason = complaints[0] if len(set(complaints)) == 1 else "the arguments fit none of its forms"
    if keywords := dict.fromkeys(keyword for form in forms for keyword in _keywords(form)):
        usage += f", and by keyword {', '.join(keywords)}"
    raise misuse(f"pto.{name}: {reason}", f"it takes {usage}; see `tilewright info isa {forms[0].mnemonic}`")


def _keywords(form: Instruction) -> list[str]:
    takes_view = any(operand.kind is tiles.View for operand in form.operands)
    scratch = (operand for operand in form.operands if operand.scratch)
    return [*WINDOW * takes_view, *map(parameter_name, scratch), *map(parameter_name, form.modes)]


def _bound(form: Instruction, arguments: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any] | str:
    """The operands by name, or why this is not the form."""
    operands = {parameter_name(operand): operand for operand in form.operands}
    if unknown := named.keys() - {*operands, *_keywords(form)}:
        return f"it has no parameter {min(unknown)}"
    if missing := [mode for mode in form.modes if mode.is_required and parameter_name(mode) not in named]:
        return f"it needs {parameter_name(missing[0])}="
    rest = [operand for operand in positional(form) if parameter_name(operand) not in named]
    if len(rest) != len(arguments):
        return f"it needs {len(rest)}{' more' if named else ''} arguments, not {len(arguments)}"
    given = [*zip(rest, arguments, strict=True), *((operands[key], named[key]) for key in named if key in operands)]
    for operand, value in given:
        kind, noun = _KINDS.get(operand.kind, (None, "a number"))
        if not (isinstance(value, kind) if kind else is_number(value)):
            return f"{parameter_name(operand)} must be {noun}, not {described(value)}"
    return {operand.name: value for operand, value in given}


def _choice(mode: Mode, given: Any) -> Any:
    if mode.is_keyword:
        given = "default" if given == "intrinsic" else given
        return one_of(given, filter(None, mode.choices), parameter_name(mode))
    if not isinstance(given, int):
        raise misuse(f"{parameter_name(mode)} must be {mode.described_choices}, not {described(given)}")
    return given


def _partitioned(operands: dict[str, Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """A transfer's partition is by default the tile's valid region; for an indexed access, the whole view."""
    for name, view in operands.items():
        if isinstance(view, PartitionTensorView) and named.keys() & set(WINDOW):
            raise misuse("offsets and sizes go with a tensor view; this is a partition already")
        if isinstance(view, TensorView):
            rank, moved = len(view._type.shape), operands.get("dst" if name == "src" else "src")
            sizes = named.get("sizes")
            if sizes is None:
                is_transfer = name in ("src", "dst") and isinstance(moved, Tile)
                sizes = _covering(moved, rank) if is_transfer else view.shape
            operands[name] = partition_view(view, named.get("offsets", [0] * rank), sizes)
    return operands


def _covering(tile: Any, rank: int) -> list[Any]:
    rows, cols = tile._extents
    if rank == 1 and 1 not in (tile._spec.rows, tile._spec.cols):
        raise misuse(f"a view with one axis doesn't say how to fill {tile}", "give sizes=")
    return [cols if tile._spec.rows == 1 else rows] if rank == 1 else [*[1] * (rank - 2), rows, cols]


def emit(form: Instruction, given: Mapping[str, Any], modes: Mapping[str, Any]) -> Any:
    """Adds the instruction, with its scratch tiles. Whether the chip takes it is for the verifier to say."""
    values = {name: value._ssa for name, value in given.items() if isinstance(value, Value) and not is_number(value)}
    types = {name: operand_type(value) for name, value in values.items()}
    model = types.get(form.typed_by or form.operands[0].name) or next(iter(types.values()), None)
    for operand in form.operands:
        if operand.kind is DType:
            dtype = operand.dtype or getattr(model, "dtype", None)
            assert dtype is not None
            values[operand.name] = convert(given[operand.name], dtype, what=parameter_name(operand))._ssa
            types[operand.name] = signless(dtype)
    use = Use(form, current().target.arch, types, {mode.name: mode.choices[0] for mode in form.modes} | dict(modes))
    if any(isinstance(x, tiles.Tile) and x.cols == 1 for x in types.values()) and "not DN" in (use.problem() or ""):
        help = "a column's bytes are also a row: pto.tile.reshape(column, shape=[1, rows])"
        raise misuse(f"pto.{form.mnemonic} on {current().target.name}: {use.problem()}", help, "illegal")
    for operand in form.operands:
        if operand.scratch and operand.name not in given and (tile := _scratch(use, operand)) is not None:
            values[operand.name] = tile._ssa
    operands = [values[operand.name] for operand in form.operands if operand.name in values]
    results = [IR_TYPES[signless(use.dtype())]] if form.returns_element else []
    op = builder().op(pto.INSTRUCTION_OPS[form.name], operands, results, (), None, **pto.mode_attributes(form, modes))
    return Scalar(op.results[0], use.dtype()) if results else None


def _lacks_cpp(use: Use) -> bool:
    return isinstance(next(call for call in cpp_calls(use.instruction) if call.when(use)), NoCpp)


def _scratch(use: Use, operand: Operand) -> Tile | None:
    """The scratch tile for a call that gave none, or `None` if it can do without."""
    assert operand.scratch
    # Room for any valid region, which the kernel may yet change.
    largest = {name: opened(kind) if isinstance(kind, tiles.Tile) else kind for name, kind in use.types.items()}
    trace = current()
    needed = operand.scratch(replace(use, types=largest) if trace.places_tiles else use)
    if operand.is_optional and not (trace.places_tiles and (use.problem() or _lacks_cpp(use))):
        return None
    if trace.places_tiles:
        return allocated(needed, (needed.rows, needed.cols))
    if use.effect(operand):
        size = f"{needed.rows} x {needed.cols} {needed.dtype} ({format_bytes(needed.bytes)})"
        raise misuse(f"on {trace.target.name} this needs a scratch tile of {size}", "in explicit mode, give it as tmp=")
    return allocated(needed, (needed.rows, needed.cols), addr=0)
