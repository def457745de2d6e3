"""Run with `lit tests/lit`, or through `tests/test_lit.py`."""

import atexit
import os
import shutil
import sys
import tempfile

import lit.formats

config, lit_config = globals()["config"], globals()["lit_config"]
config.name = "tilewright"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".pto"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = lit_config.params.get("output")
if not config.test_exec_root:
    config.test_exec_root = tempfile.mkdtemp(prefix="tilewright-lit-")
    atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)

config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
if search_path := os.environ.get("PYTHONPATH"):
    # Each test runs in a folder of its own.
    config.environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
