"""Start-up, compile time, launch time and memory, each in a fresh process beside a peer."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
ROUNDS = 5

COMPILE = """
import time, numpy as np, tilewright
tilewright.activate()
from flash_attention import attention
q, k, v, out = (np.ones((1, 16, 64), np.float16) for _ in range(4))
started = time.perf_counter()
attention(q, k, v, out)
print(time.perf_counter() - started)
"""
LAUNCH = """
import timeit, torch, tilewright
tilewright.activate()
from vector_add import add
x, y, out = torch.ones(1024), torch.ones(1024), torch.ones(1024)
print(min(timeit.repeat(lambda: {}, number=1000, repeat=5)) / 1000)
"""
MEMORY = """
import resource, numpy as np
x, y, out = (np.ones(1 << 24, np.float32) for _ in range(3))
q, k, v, attended = (np.ones((4, 1024, 64), np.float16) for _ in range(4))
{}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - 3 * x.nbytes - 4 * q.nbytes)
"""
KERNELS = """
import tilewright
tilewright.activate()
import flash_attention, vector_add
vector_add.add(x, y, out)
flash_attention.attention(q, k, v, attended)
"""


def run(cache, *arguments):
    environment = {**os.environ, "TILEWRIGHT_CACHE_DIR": str(cache), "PYTHONPATH": str(EXAMPLES)}
    return subprocess.run([sys.executable, *arguments], env=environment, stdout=subprocess.PIPE, check=True).stdout


def printed(cache, source):
    return float(run(cache, "-c", source))


def whole_process(cache, *arguments):
    started = time.perf_counter()
    run(cache, *arguments)
    return time.perf_counter() - started


def compile_with_warm_helpers(cache):
    """Only the kernel's own entry holds its name."""
    for entry in Path(cache).iterdir():
        if b"attention_kernel" in entry.read_bytes():
            entry.unlink()
    return printed(cache, COMPILE)


def best(measure, *arguments):
    return min(measure(*arguments) for _ in range(ROUNDS))


def main():
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as empty:
        script = ("-m", "tilewright", "run", str(EXAMPLES / "vector_add.py"))
        imports = best(whole_process, cache, "-c", "import numpy, triton")
        rows = [
            ("flash attention compiles, empty cache", f"{printed(cache, COMPILE):.2f} s", ""),
            ("flash attention compiles, warm helpers", f"{best(compile_with_warm_helpers, cache):.2f} s", ""),
            (
                "vector-add script, warm cache",
                f"{best(whole_process, cache, *script):.2f} s",
                f"importing NumPy and Triton: {imports:.2f} s",
            ),
            (
                "a warm launch of one block",
                f"{printed(cache, LAUNCH.format('add(x, y, out)')) * 1e6:.0f} us",
                f"torch.add: {printed(cache, LAUNCH.format('torch.add(x, y, out=out)')) * 1e6:.0f} us",
            ),
            (
                "peak memory beyond the tensors, empty cache",
                f"{printed(empty, MEMORY.format(KERNELS)) / 1e6:.0f} MB",
                f"NumPy alone: {printed(empty, MEMORY.format('np.add(x, y, out=out)')) / 1e6:.0f} MB",
            ),
        ]
    print("| What | Tilewright | Peer |\n|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
