"""Streams and events. Work is finished when the call that asks for it returns, so there is never any to wait for."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

from .utils import _get_device_index

_numbers = itertools.count(1)
_chosen: ContextVar[Stream | None] = ContextVar("stream", default=None)


class Stream(torch.Stream):
    def __new__(cls, device: Any = None, priority: int = 0, stream_id: int | None = None, **unused: object) -> Stream:
        number = next(_numbers) if stream_id is None else stream_id
        kind = int(torch._C._autograd.DeviceType.PrivateUse1)
        self: Stream = super().__new__(cls, stream_id=number, device_index=_get_device_index(device), device_type=kind)
        self.npu_stream, self.priority, self._previous = number, priority, []
        return self

    def __enter__(self) -> Stream:
        self._previous.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *failure: object) -> None:
        set_stream(self._previous.pop())

    def query(self) -> bool:
        return True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def synchronize(self) -> None: ...
    def wait_event(self, event: Event) -> None: ...
    def wait_stream(self, stream: Stream) -> None: ...


class Event:
    """It reads the host's clock, so it times the simulator and not the chip."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self.enable_timing = enable_timing
        self._time: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if not (self.enable_timing and end_event.enable_timing):
            raise RuntimeError("Both events must be created with argument 'enable_timing=True'.")
        if self._time is None or end_event._time is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        return (end_event._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self) -> None: ...
    def wait(self, stream: Stream | None = None) -> None: ...


@cache
def _default() -> Stream:
    return Stream(stream_id=0)


def default_stream(device: Any = None) -> Stream:
    _get_device_index(device)
    return _default()


def current_stream(device: Any = None) -> Stream:
    return _chosen.get() or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _chosen.set(stream)


@contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield


def is_current_stream_capturing() -> bool:
    return False
