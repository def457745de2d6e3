"""Kernels on several cards: ranks, their symmetric memory, and streams.

Beside `__all__`, `comm.language` for Triton and `comm.device` for `@pto.jit` are public.
"""

from tilewright.comm.launching import launch, synchronize
from tilewright.comm.world import World
from tilewright.scheduling.cards import Stream

__all__ = ["Stream", "World", "launch", "synchronize"]
