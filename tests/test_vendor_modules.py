"""The modules of the vendor's fork, under its names."""

import importlib
import subprocess
import sys

import pytest
import triton
import triton.language as tl


@pytest.mark.parametrize("package", ["cann", "ascend"])
@pytest.mark.parametrize("name", ["extension", "libdevice"])
def test_a_module_is_the_same_under_every_name(package, name):
    imported = importlib.import_module(f"triton.language.extra.{package}.{name}")
    assert imported is getattr(getattr(tl.extra, package), name) is getattr(tl.extra.cann, name)


def test_what_the_fork_lacks_too_is_still_missing():
    with pytest.raises(ModuleNotFoundError, match="nothing"):
        importlib.import_module("triton.language.extra.cann.nothing")
    assert not hasattr(tl.extra.cann, "nothing")
    assert not hasattr(triton, "nothing")


def test_the_modules_come_with_activation_and_import_no_compiler():
    script = """
import importlib.util, sys, tilewright, triton
assert importlib.util.find_spec("triton.language.extra.cann") is None
tilewright.activate()
assert triton.extension.buffer.language and triton.language.extra.cann.extension
from triton.compiler.errors import MLIRCompilationError
assert "xdsl" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
