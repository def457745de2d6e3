"""An operand of the step at hand: where its lanes lie, which of them take part, and their taints."""

from __future__ import annotations

from ctypes import sizeof

from tilewright.check.monitor import shadows, taints
from tilewright.check.monitor.ordering import order
from tilewright.check.monitor.sites import AXIS_BITS, Argument, Boxes, Kind
from tilewright.check.monitor.spans import Digit, Span
from tilewright.check.monitor.state import WORKSPACE, Core, Memory, Problem, Spot
from tilewright.isa.tiles import BOX_LINES
from tilewright.native.abi import Record, Slot, TileRecord, record
from tilewright.native.places import Place
from tilewright.native.plain import U8, Array, Heap, address_of, at, memmove

_ENDLESS = 1 << 31
_MOST_DIGITS = 4


@record
class List(Record):
    items: Array[int]
    count: int
    room: int

    def resize(self, heap: Heap, count: int) -> None:
        if count > self.room:
            items: Array[int] = heap.take(16 * count)
            memmove(items, self.items, 8 * self.count)
            self.items, self.room = items, 2 * count
        self.count = count


@record
class Port(Record):
    argument: Argument
    memory: Memory | None
    place: Place
    region: int
    base: int
    size: int
    down: Span
    across: Span
    valid_rows: int
    valid_cols: int
    all_rows: int
    all_cols: int
    value: int
    """A scalar's, or the lowest size of a view if that is negative."""
    taint: int
    """Of a scalar, or of a view's address."""
    reach: int
    top: int
    left: int
    rows: int
    cols: int
    """The window that takes part."""
    runs: List
    """Its bytes, as starts and ends."""
    is_refolded: bool
    """Whether it has as many lanes as the region, in another shape."""
    is_tainted: bool
    lanes: List
    """Taints: those of a source's rows or columns, or a destination's new ones."""

    def equip(self, heap: Heap) -> None:
        self.place = heap.take(sizeof(Place))
        self.down, self.across = heap.take(sizeof(Span)), heap.take(sizeof(Span))
        self.down.digits = heap.take(_MOST_DIGITS * sizeof(Digit))
        self.across.digits = heap.take(_MOST_DIGITS * sizeof(Digit))
        self.runs, self.lanes = heap.take(sizeof(List)), heap.take(sizeof(List))

    def open(self, core: Core, argument: Argument, words: Array[int]) -> None:
        self.argument, self.size, self.reach, self.region = argument, argument.size, argument.reach, 0
        self.memory, self.taint, self.is_tainted, self.is_refolded, self.runs.count = None, 0, False, False, 0
        if argument.kind == Kind.TILE:
            self._open_tile(core, at(words[argument.word]))
        elif argument.kind == Kind.VIEW:
            self._open_view(core, words)
        else:
            self.value, self.taint = words[argument.word], words[argument.word + 1]
            self.is_tainted = self.taint != 0

    def _open_tile(self, core: Core, tile: TileRecord) -> None:
        argument, size, run = self.argument, self.size, self.argument.run
        self.memory, self.base = core.memory_of(argument), tile.address
        if argument.is_turned:
            self.valid_rows, self.valid_cols = tile.valid_cols, tile.valid_rows
            self.all_rows, self.all_cols = tile.cols, tile.rows
        else:
            self.valid_rows, self.valid_cols = tile.valid_rows, tile.valid_cols
            self.all_rows, self.all_cols = tile.rows, tile.cols
        lines = self.across if argument.runs_down else self.down
        lanes = self.down if argument.runs_down else self.across
        lanes.start(run if argument.boxes else _ENDLESS, size)
        if argument.boxes == Boxes.NONE:
            lines.start(_ENDLESS, tile.pitch * size)
        elif argument.boxes == Boxes.DOWN:
            lines.start(_ENDLESS, run * size)
            lanes.add(_ENDLESS, tile.pitch * run * size)
        else:
            is_one_line = (self.all_cols if argument.runs_down else self.all_rows) == 1
            lines.start(BOX_LINES, run * size)
            lines.add(_ENDLESS, tile.pitch * BOX_LINES * size)
            lanes.add(_ENDLESS, (1 if is_one_line else BOX_LINES) * run * size)

    def _open_view(self, core: Core, words: Array[int]) -> None:
        argument = self.argument
        self.value = 0
        self.valid_rows = self.all_rows = self._read_axes(self.down, argument.row_axes, words)
        self.valid_cols = self.all_cols = self._read_axes(self.across, argument.col_axes, words)
        self.taint = words[argument.word + 2 + 2 * argument.rank]
        self.point(core, words[argument.word], words[argument.word + 1])

    def _read_axes(self, span: Span, axes: int, words: Array[int]) -> int:
        """Gives their length."""
        length, span.count = 1, 0
        if not axes:
            span.start(1, self.size)
        while axes:
            word = self.argument.word + 1 + (axes & ((1 << AXIS_BITS) - 1))
            self.value = min(self.value, words[word])
            span.add(words[word], words[word + self.argument.rank] * self.size)
            length, axes = min(length * max(min(words[word], 2 * _ENDLESS - 1), 0), _ENDLESS), axes >> AXIS_BITS
        return length

    def point(self, core: Core, region_address: int, offset: int) -> None:
        """At a byte of an allocation. If there is none, the port has no memory."""
        self.place.resolve(core.task, region_address, offset)
        region, offset = self.place.region, self.place.offset
        slot: Slot = at(core.task.slot)
        if not region.tool and region.base == slot.workspace_base and region.size:
            workspace = core.own_memory(WORKSPACE)
            workspace.base, region.tool = region.base, address_of(workspace)
        memory: Memory | None = at(region.tool)
        self.memory, self.region = memory, address_of(region)
        self.base = offset if memory is None else region.base - memory.base + offset

    def flatten(self, size: int, count: int) -> None:
        """Takes it as one row of storage."""
        self.size, self.all_rows, self.all_cols = size, 1, count
        self.down.start(1, 0)
        self.across.start(_ENDLESS, size)

    def as_bytes(self) -> None:
        self.all_cols, self.size = self.all_cols * self.size, 1
        self.across.start(_ENDLESS, 1)

    def frame(self, core: Core, top: int, left: int, rows: int, cols: int) -> None:
        """Sets the window, as far as the operand has it."""
        self.top, self.left, self.runs.count = top, left, 0
        self.rows = min(rows, self.all_rows - top) if top >= 0 and left >= 0 else 0
        self.cols = min(cols, self.all_cols - left)
        if self.rows <= 0 or self.cols <= 0:
            self.rows = self.cols = 0
        elif self.memory is not None and (self.memory.is_writable or self.memory.stored is not None):
            if self.argument.runs_down and self.all_rows > 1:
                self._find_runs(core, self.across, left, self.cols, self.down, top, self.rows)
            else:
                self._find_runs(core, self.down, top, self.rows, self.across, left, self.cols)

    def _find_runs(self, core: Core, lines: Span, first: int, count: int, lanes: Span, lane: int, length: int) -> None:
        stop = lane + length
        if count == 1 and first == 0 and lanes.count == 1 and lanes.digits[0].stride == self.size:
            self._add_run(core, self.base + lane * self.size, length * self.size)
            return
        while lane < stop:
            width, line = lanes.stretch(lane, stop, self.size), first
            start = self.base + lanes.offset(lane)
            while line < first + count:
                height = lines.stretch(line, first + count, width * self.size)
                self._add_run(core, start + lines.offset(line), height * width * self.size)
                line += height
            lane += width

    def _add_run(self, core: Core, start: int, length: int) -> None:
        assert self.memory is not None
        runs, count = self.runs, self.runs.count
        if start >= self.memory.size or start <= -length:
            return
        start, end = max(start, 0), min(start + length, self.memory.size)
        if count and runs.items[count - 1] == start:
            runs.items[count - 1] = end
        else:
            runs.resize(core.monitor.scratch, count + 2)
            runs.items[count], runs.items[count + 1] = start, end

    def focus(self, core: Core) -> None:
        """Makes its memory the one that reports name."""
        core.memory, core.region = self.memory, self.region

    def order(self, core: Core, touch: int) -> None:
        self.focus(core)
        if self.memory is not None and self.memory.is_writable:
            for number in range(0, self.runs.count, 2):
                order(core, self.memory, self.runs.items[number], self.runs.items[number + 1], touch)

    def is_clean(self) -> bool:
        memory, runs = self.memory, self.runs.items
        for number in range(0, self.runs.count, 2):
            assert memory is not None
            start, end = runs[number], runs[number + 1]
            if memory.shadow is not None and not memory.shadow.is_clean(start, end):
                return False
            if memory.stored is not None and not shadows.are_marked(memory.stored, start, end):
                unit = memory.poison_bytes
                first, stop = start & -unit, min((end + unit - 1) & -unit, memory.size)
                if shadows.may_hold_poison(memory.base + first, stop - first, max(self.size, unit), memory.poison):
                    return False
                shadows.mark(memory.stored, start, end)
        return True

    def fill(self, taint: int) -> None:
        """Gives each byte of the window this taint, if the memory keeps any."""
        memory, runs = self.memory, self.runs.items
        for number in range(0, self.runs.count, 2):
            assert memory is not None
            if memory.shadow is not None:
                memory.shadow.fill(runs[number], runs[number + 1], taint)
            elif memory.stored is not None:
                shadows.mark(memory.stored, runs[number], runs[number + 1])

    def offset(self, row: int, col: int) -> int:
        """Of a lane of the window, or -1 if it is outside the memory."""
        offset = self.base + self.down.offset(self.top + row) + self.across.offset(self.left + col)
        return offset if self.memory is not None and 0 <= offset <= self.memory.size - self.size else -1

    def number_at(self, offset: int) -> int:
        if offset < 0:
            return 0
        assert self.memory is not None
        data: Array[U8] = at(self.memory.base + offset)
        number = 0
        for byte in range(self.size):
            number |= data[byte] << (8 * byte)
        spare = 64 - 8 * self.size
        return (number << spare) >> spare

    def taint_at(self, core: Core, offset: int) -> int:
        memory, taint = self.memory, 0
        if offset < 0 or not self.is_tainted:
            return 0
        assert memory is not None
        if memory.shadow is not None:
            for byte in range(self.size):
                own = memory.shadow.of_byte(offset + byte)
                taint = taints.joined(taint, ((own >> 8) << taints.ORIGIN_SHIFT) | ((own & 0xFF) << (byte % 4 * 8)))
        elif memory.stored is not None:
            # The host writes without a trace, but leaves no poison.
            data: Array[U8] = at(memory.base)
            unit = memory.poison_bytes
            for byte in range(offset & -unit, min((offset + self.size + unit - 1) & -unit, memory.size)):
                if shadows.is_marked(memory.stored, byte) or data[byte] != memory.poison:
                    return 0
            taint = (taints.UNREAD << taints.ORIGIN_SHIFT) | taints.ALL_BITS
        if taint >> taints.ORIGIN_SHIFT == taints.UNREAD:
            taint = taints.with_bits(self.undefined_at(core, offset, False), taint)
        return taints.smeared(taint) if self.size > 4 else taint

    def undefined_at(self, core: Core, offset: int, is_outside_valid_region: bool) -> int:
        self.focus(core)
        return begin_taint(core, taints.UNDEFINED, offset, is_outside_valid_region)

    def stain(self, core: Core, offset: int, taint: int) -> None:
        """Of a lane that `fill` has cleaned. A tensor is a result, and keeps no taint."""
        if offset < 0 or not taint:
            return
        assert self.memory is not None
        if self.memory.shadow is not None:
            for byte in range(self.size):
                bits = (taint >> (byte % 4 * 8)) & 0xFF
                if bits:
                    of_byte = ((taint >> taints.ORIGIN_SHIFT) << 8) | bits
                    self.memory.shadow.fill(offset + byte, offset + byte + 1, of_byte)
        elif taints.is_undefined(taint):
            self.focus(core)
            blame(core, Problem.UNDEFINED_RESULT, taint, offset)

    def check_address(self, core: Core, taint: int) -> None:
        if taint:
            self.focus(core)
            blame(core, Problem.UNDEFINED_ADDRESS if taints.is_undefined(taint) else Problem.OVERFLOW, taint, self.base)


def begin_taint(core: Core, kind: int, offset: int, value: int) -> int:
    """`value` is the offset that overflowed, or whether an undefined lane is so for lying outside a valid region."""
    origin = core.monitor.origins[core.site.number]
    if origin.step != core.monitor.step:
        core.note(origin, offset, value)
    return ((kind | core.site.number) << taints.ORIGIN_SHIFT) | taints.ALL_BITS


def blame(core: Core, problem: int, taint: int, offset: int) -> None:
    sighting = core.report(problem, taints.site_of(taint), offset)
    if sighting is not None:
        memmove(sighting.there, core.monitor.origins[taints.site_of(taint)], sizeof(Spot))


def open_ports(core: Core, words: Array[int]) -> Array[Port]:
    site, ports = core.site, core.monitor.ports
    for number in range(site.argument_count):
        ports[number].open(core, site.arguments[number], words)
    if not site.is_in_order:
        core.tick()
    return ports
