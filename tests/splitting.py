"""Split every kernel's blocks, whether or not it fits, so that small kernels can test the splitting."""

from contextlib import contextmanager
from unittest import mock

from tilewright.runtime import cache
from tilewright.triton_backend.stages import Stages


@contextmanager
def split_at(lanes):
    with (
        mock.patch.object(Stages, "fitted", lambda self, stage: self._lowered(stage, self.src, lanes)),
        mock.patch.object(cache, "remember", lambda key, build, **options: build()),
    ):
        yield
