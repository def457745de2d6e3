"""Split every kernel's blocks, whether or not it fits, so that small kernels can test the splitting."""

from contextlib import contextmanager
from functools import partial
from unittest import mock

from tilewright.passes import lowering
from tilewright.runtime import cache


@contextmanager
def split_at(lanes):
    with (
        mock.patch.object(lowering, "lower", partial(lowering.attempt, limit=lanes)),
        mock.patch.object(cache, "remember", lambda key, build, **options: build()),
    ):
        yield
