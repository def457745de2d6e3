"""Whether an access can happen later than the kernel says, and a piece at a time, with the same outcome."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from xdsl.dialects import func
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.build import Builder
from tilewright.dialects.common import setting
from tilewright.dialects.control import loops_around, walk
from tilewright.dialects.digits import Digit, never_repeats
from tilewright.dialects.windows import Window
from tilewright.passes.analysis.affine import AffineAnalysis
from tilewright.passes.analysis.cuts import Cut, shape
from tilewright.passes.analysis.liveness import has_effect
from tilewright.passes.analysis.provenance import Provenance, may_alias

STORES = (tt.StoreOp, tt.WriteOp)
_LEAVE_MEMORY_ALONE = (tt.AssertOp, tt.PrintOp)


class Hazards:
    """Describes the kernel as it stands. Make another after changing it."""

    def __init__(self, kernel: func.FuncOp) -> None:
        self.position = {op: index for index, op in enumerate(walk(kernel))}
        self._effects = [op for op in self.position if has_effect(op) and not isinstance(op, _LEAVE_MEMORY_ALONE)]
        self._provenance = Provenance(kernel)

    def overlap(self, left: Operation, right: Operation) -> bool:
        return may_alias(*(self._provenance.origins(op.operands[0]) for op in (left, right)))

    def can_wait(self, read: Operation, cut: Cut, roots: Mapping[Operation, Cut]) -> bool:
        """Whether `read` can be made again in the loop that runs the pieces of `roots`, at the last of them."""
        last = max(roots, key=self.position.__getitem__)
        earliest, latest = _outermost_loop(read, without=last), _outermost_loop(last, without=read)
        start, end = self.position[earliest], self.position[[latest, *walk(latest)][-1]]
        for op in self._effects:
            if not start < self.position[op] <= end:
                continue
            is_in_step = op in roots and (earliest, latest) == (read, last)
            if self._disturbs(op, read) if not is_in_step else self._overtakes(op, roots[op], read, cut):
                return False
        return True

    def _disturbs(self, op: Operation, read: Operation) -> bool:
        if _is_plain_write(op):
            return self.overlap(op, read)
        # Anything else may be how another program or core is let at the memory, unless only this pass knows of it.
        return not all(map(_is_spill, self._provenance.origins(read.operands[0])))

    def _overtakes(self, root: Operation, root_cut: Cut, read: Operation, cut: Cut) -> bool:
        """An update in place is safe, as each piece writes only what it has just read."""
        is_in_place = root.operands[0] is read.operands[0] and root_cut == cut and _lanes_are_distinct(read)
        return self.overlap(root, read) and not is_in_place


def _is_spill(origin: Hashable) -> bool:
    return isinstance(origin, tuple) and not setting(origin[1], "buffer")


def _is_plain_write(op: Operation) -> bool:
    return isinstance(op, STORES) or (isinstance(op, tt.AtomicOp) and bool(shape(op.result)) and not op.result.uses)


def _outermost_loop(op: Operation, *, without: Operation) -> Operation:
    loops = [loop for loop in loops_around(op) if not loop.is_ancestor(without)]
    return loops[-1] if loops else op


def _lanes_are_distinct(read: Operation) -> bool:
    """A stride that only the run will tell may be 0, or make rows overlap."""
    if isinstance(read, tt.ReadOp):
        window = Window.of(read.window, Builder())
        if any(axis.wrap for axis in window.axes):
            return False
        sizes, strides = window.shape, tuple(axis.stride for axis in window.axes)
    else:
        assert isinstance(read, tt.LoadOp)
        form = AffineAnalysis(Builder(), huge_tensors=False).pointer(read.pointer)
        if form is None or form.rest is not None or any(form.wraps):
            return False
        sizes, strides = shape(read.pointer), form.strides
    return never_repeats(Digit(size, int(stride.constant or 0)) for size, stride in zip(sizes, strides, strict=True))
