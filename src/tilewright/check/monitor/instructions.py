"""The hooks of instructions that work on whole regions."""

from __future__ import annotations

from tilewright.check.monitor import footprints, lanes
from tilewright.check.monitor.ports import Port, open_ports
from tilewright.check.monitor.shadows import UNWRITTEN
from tilewright.check.monitor.sites import Kind, Site
from tilewright.check.monitor.state import UB, Core, Problem, Touch, enter
from tilewright.isa.declaration import Reach
from tilewright.native.abi import Task
from tilewright.native.plain import Array
from tilewright.targets import BLOCK_BYTES


def extent(ports: Array[Port], code: int) -> int:
    """Of the region, from one of the codes in its `Site`."""
    if code < 0:
        return 1
    return ports[code >> 1].valid_cols if code & 1 else ports[code >> 1].valid_rows


def begin_instruction(task: Task, site: Site, words: Array[int]) -> Core:
    core = enter(task, site)
    open_ports(core, words)
    if site.is_slow:
        core.report(Problem.SCALAR_LOOP, site.number)
    return core


def instruction(task: Task, site: Site, words: Array[int]) -> None:
    work_on_region(begin_instruction(task, site, words))


def tile_instruction(task: Task, site: Site, words: Array[int]) -> None:
    """One whose bytes follow from the shapes of its tiles, and that reports nothing on its own account."""
    core = enter(task, site)
    if footprints.retrace(core, words):
        return
    ports = open_ports(core, words)
    work_on_region(core)
    for number in range(site.argument_count):
        if ports[number].is_tainted:
            return
    footprints.remember(core, words)


def work_on_region(core: Core) -> None:
    site, ports = core.site, core.monitor.ports
    rows, cols = extent(ports, site.rows) // site.row_parts, extent(ports, site.cols) // site.col_parts
    for part in range(site.row_parts * site.col_parts):
        for number in range(site.argument_count):
            frame(core, ports[number], rows, cols)
        for number in range(site.argument_count if rows > 0 and cols > 0 else 0):
            if ports[number].argument.kind == Kind.VIEW and ports[number].value < 0:
                core.report(Problem.NEGATIVE_SIZE, site.number, value=ports[number].value)
        if part:
            source, result = ports[0], ports[site.argument_count - 1]
            result.memory = core.buffer(result.argument.space, part)
            top, left = source.top + rows * (site.row_parts - 1), source.left + cols * (site.col_parts - 1)
            source.frame(core, top, left, rows, cols)
        _perform(core, cols)
    if site.pads:
        _pad_to_blocks(core, ports[1])


def frame(core: Core, port: Port, rows: int, cols: int) -> None:
    """Gives an operand its window, in a region of this size."""
    argument, site, ports, top, left = port.argument, core.site, core.monitor.ports, 0, 0
    if argument.kind == Kind.SCALAR or not (argument.reads or argument.writes or argument.spoiled_bytes):
        return
    if port.reach in (Reach.SAME_OR_ROW_START, Reach.SAME_OR_COLUMN_START):
        port.reach = _spreading(ports, port, rows, cols)
    reach = port.reach
    if reach in (Reach.WINDOW, Reach.WINDOW_COLUMN):
        top = ports[site.corner].value if reach == Reach.WINDOW else 0
        left = ports[site.corner + 1].value
    if rows <= 0 or cols <= 0:
        rows = cols = 0
    elif not argument.reads and not argument.writes:
        port.flatten(1, argument.spoiled_bytes)
        rows, cols = 1, argument.spoiled_bytes
    elif reach == Reach.SAME:
        port.is_refolded = argument.kind == Kind.VIEW and port.all_rows * port.all_cols == rows * cols
        if port.is_refolded:
            rows, cols = port.all_rows, port.all_cols
    elif reach == Reach.BIT:
        port.as_bytes()
        cols = (cols + 7) >> 3
    elif reach == Reach.TRANSPOSED:
        rows, cols = cols, rows
    elif reach == Reach.FIRST:
        rows = cols = 1
    elif reach == Reach.ROW_START:
        cols = min(cols, BLOCK_BYTES // port.size) if argument.reach != reach and not argument.runs_down else 1
    elif reach in (Reach.COLUMN_START, Reach.WINDOW_COLUMN):
        rows, port.reach = 1, Reach.COLUMN_START
    elif reach == Reach.BLOCK:
        cols = (cols * site.bits // 8 + BLOCK_BYTES - 1) // BLOCK_BYTES
    elif reach == Reach.TABLE:
        port.flatten(site.bits // 8, port.all_rows * port.all_cols * port.size // (site.bits // 8))
        rows, cols = 1, port.all_cols
    elif reach == Reach.WHOLE:
        rows, cols = port.all_rows, port.all_cols
    elif argument.is_strict and reach in (Reach.ROW, Reach.COLUMN):
        depth = extent(ports, site.depth)
        if reach == Reach.ROW:
            cols = depth
        else:
            rows = depth
    elif reach != Reach.WINDOW:
        rows, cols = port.valid_rows, port.valid_cols
    port.frame(core, top, left, rows, cols)


def _spreading(ports: Array[Port], port: Port, rows: int, cols: int) -> int:
    first, second, by_rows = ports[0], ports[1], port.reach == Reach.SAME_OR_ROW_START
    if not by_rows:
        is_first = first.valid_rows != rows and second.valid_rows == rows
    elif first.argument.runs_down or second.argument.runs_down:
        is_first = not second.argument.runs_down
    else:
        is_first = first.valid_cols != cols and second.valid_cols == cols
    if is_first != (port is first):
        return Reach.SAME
    return Reach.ROW_START if by_rows else Reach.COLUMN_START


def _perform(core: Core, cols: int) -> None:
    site, ports, is_tainted = core.site, core.monitor.ports, False
    order_all(core)
    for number in range(site.argument_count):
        port = ports[number]
        if port.argument.kind == Kind.VIEW and port.rows:
            port.check_address(core, port.taint)
        if port.argument.reads and port.argument.kind != Kind.SCALAR:
            port.is_tainted = not port.is_clean() or _exceeds_valid_region(port)
        is_tainted = is_tainted or port.is_tainted
    has_indices = ports[0].reach == Reach.TABLE and site.checks_indices
    follows_lanes = is_tainted or has_indices or (site.is_offset and lanes.may_overflow(core))
    if follows_lanes:
        _follow_lanes(core, cols)
    spoil_all(core)
    for number in range(site.argument_count):
        if ports[number].argument.writes:
            ports[number].fill(0)
            if follows_lanes:
                lanes.write(core, ports[number])


def _follow_lanes(core: Core, cols: int) -> None:
    ports = core.monitor.ports
    for number in range(core.site.argument_count):
        if ports[number].is_tainted and ports[number].argument.kind != Kind.SCALAR:
            lanes.fold(core, ports[number])
    for number in range(core.site.argument_count):
        if ports[number].argument.writes:
            lanes.compute(core, ports[number], cols)


def _exceeds_valid_region(port: Port) -> bool:
    return port.argument.is_strict and (port.rows > port.valid_rows or port.cols > port.valid_cols)


def order_all(core: Core) -> None:
    """Writes come first, so that an instruction's own read doesn't hide an earlier one from its write."""
    site, ports = core.site, core.monitor.ports
    for number in range(site.argument_count):
        port = ports[number]
        if port.argument.writes or port.argument.spoiled_bytes:
            port.order(core, Touch.ATOMIC if site.is_atomic else Touch.WRITE)
    for number in range(site.argument_count):
        port = ports[number]
        if not port.argument.writes and not port.argument.spoiled_bytes:
            port.order(core, Touch.READ)
            if site.watches and port.argument.kind == Kind.VIEW:
                core.note(core.watched, port.base, 0)


def spoil_all(core: Core) -> None:
    for number in range(core.site.argument_count):
        if core.monitor.ports[number].argument.spoiled_bytes:
            core.monitor.ports[number].fill(UNWRITTEN)


def _write_constant(core: Core, port: Port, top: int, left: int, rows: int, cols: int) -> None:
    port.frame(core, top, left, rows, cols)
    port.order(core, Touch.WRITE)
    port.fill(0)


def _pad_to_blocks(core: Core, tile: Port) -> None:
    block, rows, cols = BLOCK_BYTES // tile.size, tile.valid_rows, tile.valid_cols
    if tile.argument.runs_down:
        _write_constant(core, tile, rows, 0, -rows & (block - 1), cols)
    else:
        _write_constant(core, tile, 0, cols, rows, -cols & (block - 1))


def pad(task: Task, site: Site, words: Array[int]) -> None:
    core = begin_instruction(task, site, words)
    source, result = core.monitor.ports[0], core.monitor.ports[1]
    rows, cols = source.valid_rows, source.valid_cols
    if site.copies and source.base != result.base:
        source.frame(core, 0, 0, rows, cols)
        result.frame(core, 0, 0, rows, cols)
        _perform(core, cols)
    last_row = result.valid_rows if result.argument.space == UB and not result.argument.runs_down else result.all_rows
    _write_constant(core, result, 0, cols, rows, result.all_cols - cols)
    _write_constant(core, result, rows, 0, last_row - rows, result.all_cols)


HOOKS = (instruction, tile_instruction, pad)
