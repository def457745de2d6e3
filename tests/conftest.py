import os

import pytest

import tilewright


def pytest_configure(config):
    # Helpers are shared between tests and between runs, but never with the user's own cache.
    os.environ["TILEWRIGHT_CACHE_DIR"] = str(config.cache.mkdir("tilewright"))
    for name in ("TRITON_ASCEND_ARCH", "TRITON_INTERPRET", "TRITON_ALL_BLOCKS_PARALLEL"):
        os.environ.pop(name, None)
    # Test modules import what the vendor adds to Triton.
    tilewright.activate()


@pytest.fixture(params=["a2", "a5"])
def chip(request):
    """Runs the test on both architectures. Any warning, such as an access out of bounds, fails it."""
    tilewright.activate(request.param, strict=True)
    return request.param


@pytest.fixture
def forgiving():
    """The default chip, with warnings printed as `tilewright run` prints them."""
    tilewright.activate()
