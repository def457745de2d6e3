"""Native code's way to report a fault, and its guard on global memory."""

from __future__ import annotations

import ctypes

from tilewright.native.abi import POISON, Fault, FaultKind, Launch, Region, Task
from tilewright.native.emit import BIT, LONG, POINTER, VOID, Function, Value, Variable


def report(task: Value, site: Value, kind: Value | int, region: Value | None = None, offset: Value | int = 0) -> None:
    f = task.f
    if "report" not in f.module.globals:
        _define_report(Function(f.module, "report", VOID, [POINTER, LONG, LONG, POINTER, LONG], is_private=True))
    f.call("report", VOID, task, site, kind, Value(f, POINTER(None)) if region is None else region, offset)


def _define_report(f: Function) -> None:
    task, site, kind, region, offset = f.arguments
    launch = task.follow(Task.launch)
    fault = launch.follow(Launch.faults) + site * ctypes.sizeof(Fault)
    with f.when(fault.load_shared() < kind), f.when(fault.exchange("max", kind) < kind):
        fault[Fault.block], fault[Fault.region], fault[Fault.offset] = task[Task.block], region, offset
        launch[Launch.has_faults] = 1
    with f.when(kind >= FaultKind.READ_ONLY):
        launch[Launch.stop] = 1
    f.finish()
    f.ir.attributes.add("noinline")


def holds(region: Value, start: Value, end: Value, *, writes: bool) -> Value:
    return (start >= 0) & (start < end) & (end <= region[Region.writable_size if writes else Region.size])


def locate(task: Value, site: Value, region: Value, offset: Value, size: int, *, writes: bool) -> Value:
    """The host address of an element. If it lies outside its allocation, reports that and gives one of poison."""
    f = task.f
    spare = Variable(f.constant(int.from_bytes([POISON] * 8, signed=True), LONG)).address
    if "search" not in f.module.globals:
        parameters = [POINTER, LONG, POINTER, LONG, LONG, POINTER, BIT]
        _define_search(Function(f.module, "search", POINTER, parameters, is_private=True))
    address = Variable(region.follow(Region.base) + offset)
    with f.when(~holds(region, offset, offset + size, writes=writes), likely=False):
        address.value = f.call("search", POINTER, task, site, region, offset, size, spare, f.constant(int(writes), BIT))
    return address.value


def _define_search(f: Function) -> None:
    task, site, region, offset, size, spare, writes = f.arguments
    launch = task.follow(Task.launch)
    regions = launch.follow(Launch.regions)
    is_address = region.cast("ptrtoint", LONG).eq(regions.cast("ptrtoint", LONG))
    owner, start = Variable(region), Variable(offset)
    for number in f.count(is_address.where(launch[Launch.region_count], 0)):
        candidate = regions + number * ctypes.sizeof(Region)
        within = offset - candidate[Region.base]
        with f.when(holds(candidate, within, within + size, writes=False)):
            owner.value, start.value = candidate, within
    is_inside = holds(owner.value, start.value, start.value + size, writes=False)
    with f.when(is_inside & (~writes | (owner.value[Region.writable_size] > 0))):
        f.finish(owner.value.follow(Region.base) + start.value)
    outside = writes.where(FaultKind.WRITE_OUTSIDE, FaultKind.READ_OUTSIDE)
    report(task, site, is_inside.where(FaultKind.READ_ONLY, outside), owner.value, start.value)
    f.finish(spare)
    f.ir.attributes.add("noinline")
