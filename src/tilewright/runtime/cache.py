"""The disk cache. It is only ever a shortcut: whatever goes wrong with it, the entry is made again."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import re
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from tilewright.drafts import DRAFT_NAME, draft_of
from tilewright.garbage import collector_paused
from tilewright.native.cpu import host_cpu

T = TypeVar("T")
_MARK = b"tilewright"
_SEAL_BYTES = len(_MARK) + 32
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}")
MOST_BYTES = 1 << 30
_PRUNINGS_PER_FILL = 16
_SECONDS_TO_ABANDON = 600
"""A draft of this age has lost its writer."""


def directory() -> Path:
    if chosen := os.environ.get("TILEWRIGHT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tilewright")


_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))).digest()
"""Read at once, or a process that outlives an upgrade would file its old code under the new compiler's name."""


@cache
def _fingerprint() -> bytes:
    """Of this compiler and this CPU."""
    return hashlib.sha256(_SOURCES + str(host_cpu()).encode()).digest()


compiling = threading.RLock()
"""Ranks come to the same kernel at the same time, and only one need compile it."""
os.register_at_fork(after_in_child=compiling._at_fork_reinit)  # type: ignore[attr-defined]


def remember(key: str, make: Callable[[], T], *, afresh: bool = False) -> T:
    with compiling:
        return _remember(key, make, afresh)


def _remember(key: str, make: Callable[[], T], afresh: bool) -> T:
    name = hashlib.sha256(_fingerprint() + key.encode(errors="backslashreplace")).hexdigest()
    path = directory() / name
    with contextlib.suppress(OSError):
        stored = b"" if afresh else path.read_bytes()
        if stored[:_SEAL_BYTES] == _seal(name, stored[_SEAL_BYTES:]):
            found: T = pickle.loads(stored[_SEAL_BYTES:])
            with contextlib.suppress(OSError):
                os.utime(path)
            return found
    with collector_paused():
        value = make()
    payload = pickle.dumps(value)
    _write(path, _seal(name, payload) + payload)
    return value


def _seal(name: str, payload: bytes) -> bytes:
    return _MARK + hashlib.sha256(name.encode() + payload).digest()


_unpruned_bytes: dict[Path, int] = {}
"""For each folder, what this process has written since it last pruned it."""


def _write(path: Path, content: bytes) -> None:
    folder = path.parent
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _unpruned_bytes.get(folder, MOST_BYTES) > MOST_BYTES // _PRUNINGS_PER_FILL:
            _unpruned_bytes[folder] = 0
            _prune(folder)
        _unpruned_bytes[folder] += len(content)
        with draft_of(path) as draft:
            draft.write_bytes(content)


def _prune(folder: Path) -> None:
    """Abandoned drafts go, and the entries used longest ago. The folder may hold other files, which stay."""
    entries: list[tuple[float, int, str]] = []
    for file in list(os.scandir(folder)):
        with contextlib.suppress(OSError):
            if _ENTRY_NAME.fullmatch(file.name):
                entries.append((file.stat().st_mtime, file.stat().st_size, file.path))
            elif DRAFT_NAME.fullmatch(file.name) and time.time() - file.stat().st_mtime > _SECONDS_TO_ABANDON:
                os.unlink(file)
    excess = sum(size for _, size, _ in entries) - (MOST_BYTES - MOST_BYTES // _PRUNINGS_PER_FILL)
    for _, size, name in sorted(entries):
        if excess <= 0:
            break
        with contextlib.suppress(OSError):
            if _is_entry(Path(name)):
                os.unlink(name)
        excess -= size


def _is_entry(path: Path) -> bool:
    """Other programs name files by their hashes too."""
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK


_in_memory: dict[str, bytes] = {}


def remember_code(name: str, make: Callable[[], bytes]) -> bytes:
    """For code that many kernels share, and that a process should make only once even with no disk to keep it on."""
    if name not in _in_memory:
        _in_memory[name] = remember(name, make)
    return _in_memory[name]
