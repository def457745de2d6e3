"""What several topics share."""

import os
import resource
import runpy
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext, redirect_stderr
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import tilewright

EXAMPLES = Path(__file__).parents[2] / "examples"
TOOLS = {"run": nullcontext, "check": tilewright.checking, "profile": tilewright.profiling}


def example(name):
    """As a script, it may import its neighbours."""
    path = EXAMPLES / f"{name}.py"
    with mock.patch.object(sys, "path", [str(path.parent), *sys.path]):
        return SimpleNamespace(**runpy.run_path(str(path)))


def errors_in(report):
    return [finding for finding in getattr(report, "findings", ()) if finding.severity == "error"]


def peak_memory():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB"


def under_each_tool(launch, *, reset=lambda: None, verify):
    """For a sound kernel. Gives the time that each tool took, which includes compiling, and the peak memory."""
    times = []
    for tool in TOOLS:
        reset()
        started = time.monotonic()
        with TOOLS[tool]() as report:
            launch()
        times.append(f"{tool} {time.monotonic() - started:.1f} s")
        assert not errors_in(report), errors_in(report)
        if tool == "profile":
            assert report.launches and all(0 < each.time_us < float("inf") for each in report.launches)
        verify()
    return f"{', '.join(times)}; peak {peak_memory()}"


@contextmanager
def warnings_printed():
    with redirect_stderr(StringIO()) as stream:
        yield stream


def start(*arguments, most_file_bytes=None, **variables):
    """The `tilewright` command. A write beyond `most_file_bytes` stops short and then fails, as on a full disk."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_file_bytes, most_file_bytes))

    return subprocess.Popen(
        [sys.executable, "-B", "-m", "tilewright", *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=None if most_file_bytes is None else limit,
    )


def finish(process):
    stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def command(*arguments, **keywords):
    return finish(start(*arguments, **keywords))
