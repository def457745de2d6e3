"""The instructions that can be a step of a chain, and where each takes its lanes from."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.isa.declaration import Operand, Reach, Use
from tilewright.isa.tiles import Layout, Tile
from tilewright.native.fusing.areas import Areas, Window, window_of
from tilewright.native.fusing.regions import Extent, Region, region_of
from tilewright.native.helpers import EXPRESSIONS, Helper
from tilewright.native.helpers.lanewise import inputs_of

_LANEWISE = (Reach.SAME, Reach.VALID, Reach.BIT)


class Access(NamedTuple):
    value: SSAValue
    window: Window | None = None
    """A scalar has none."""
    reach: Reach = Reach.SAME
    """Or `ROW_START`, or `COLUMN_START`."""
    rows: int = 0
    cols: int = 0

    def area(self, *, only_whole_units: bool = False) -> Areas:
        return self.window.area(self.rows, self.cols, only_whole_units=only_whole_units) if self.window else {}

    @property
    def takes_any_shape(self) -> bool:
        return self.window is None or (self.reach is Reach.SAME and self.window.pitch is None)


class Step(NamedTuple):
    op: pto.InstructionOp
    helper: Helper
    inputs: dict[str, Access]
    output: Access
    region: Region
    """If it is ragged, the accesses are the most that they can be."""

    @property
    def shape(self) -> tuple[int, int] | None:
        """Unless any with as many lanes will do."""
        is_free = all(access.takes_any_shape for access in (*self.inputs.values(), self.output))
        return None if is_free else (self.output.rows, self.output.cols)

    @property
    def lanes(self) -> int:
        return self.output.rows * self.output.cols


def _reach(use: Use, operand: Operand, rows: Extent) -> Reach | None:
    """Of the two operands of an expanding instruction, the helper spreads the same one."""
    reach = use.reach(operand)
    if reach is Reach.SAME_OR_ROW_START:
        column = next((name for name in ("src1", "src0") if use.tile(name).layout is Layout.DN), None)
        return None if column is None else Reach.ROW_START if operand.name == column else Reach.SAME
    if reach is Reach.SAME_OR_COLUMN_START:
        first, second = (use.tile(name).valid_rows for name in ("src0", "src1"))
        row = "src0" if first != rows == second else "src1"
        is_known = isinstance(rows, int) and None not in (first, second)
        return None if not is_known else Reach.COLUMN_START if operand.name == row else Reach.SAME
    return reach


def _access(use: Use, operand: Operand, value: SSAValue, region: Region) -> Access | None:
    if operand.kind is not Tile:
        return Access(value)
    reach, (rows, cols) = _reach(use, operand, region.rows.extent), region.most
    if reach is Reach.ROW_START:
        cols = 1
    elif reach is Reach.COLUMN_START:
        rows = 1
    elif reach not in _LANEWISE or use.tile(operand.name).layout is not Layout.ND:
        return None
    window = window_of(value, rows, cols, is_mask=reach is Reach.BIT)
    return window and Access(value, window, Reach.SAME if reach in _LANEWISE else reach, rows, cols)


def step_of(op: pto.InstructionOp, use: Use) -> Step | None:
    if op.instruction.name not in EXPRESSIONS or not (region := region_of(op, use)):
        return None
    names = inputs_of(op.instruction)
    found = {
        operand.name: _access(use, operand, value, region) for operand, value in op.declared if not operand.scratch
    }
    accesses = {name: access for name, access in found.items() if access}
    if len(accesses) < len(found):
        return None
    return Step(op, Helper.for_use(use), {name: accesses[name] for name in names}, accesses["dst"], region)
