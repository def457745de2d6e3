"""Time the examples beside torch eager and Triton's interpreter, in one run.

Each contender has a process of its own, and writes into a tensor that already exists wherever its interface allows.
The figure is the best of several launches after the first; the interpreter, which needs minutes, gets one launch.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
ROUNDS, LAUNCHES = 3, 15


def cases():
    """For each kernel: our launch, its output, torch's equivalent, and the tolerance between the two."""
    import flash_attention
    import layer_norm
    import matmul
    import softmax
    import torch
    import vector_add
    from torch.nn import functional

    torch.manual_seed(0)
    x, y = torch.randn(2, 1 << 24)
    rows, (weight, bias) = torch.randn(4096, 1024), torch.randn(2, 1024)
    a, b = torch.randn(2, 1024, 1024).half()
    q, k, v = torch.randn(3, 4, 1024, 64).half()
    a32, b32, q32, k32, v32 = a.float(), b.float(), q.float()[None], k.float()[None], v.float()[None]
    total, normed, product, attended = map(torch.zeros_like, (x, rows, a, q))
    total32, normed32, product32 = map(torch.zeros_like, (x, rows, a32))
    return {
        "add 16M": (lambda: vector_add.add(x, y, total), total, lambda: torch.add(x, y, out=total32), 0),
        "softmax 4096x1024": (
            lambda: softmax.softmax(rows, normed),
            normed,
            lambda: torch.softmax(rows, 1, out=normed32),
            1e-6,
        ),
        "layer norm 4096x1024": (
            lambda: layer_norm.layer_norm(rows, weight, bias, normed),
            normed,
            lambda: functional.layer_norm(rows, (1024,), weight, bias),
            1e-4,
        ),
        "GEMM 1024^3": (lambda: matmul.matmul(a, b, product), product, lambda: torch.mm(a32, b32, out=product32), 0.1),
        "attention 4x1024x64": (
            lambda: flash_attention.attention(q, k, v, attended),
            attended,
            lambda: functional.scaled_dot_product_attention(q32, k32, v32, is_causal=True)[0],
            3e-3,
        ),
    }


def seconds(launch):
    started = time.perf_counter()
    launch()
    return time.perf_counter() - started


def measure(contender, threads, target):
    import torch

    torch.set_num_threads(threads if contender == "torch" else 1)
    if contender == "tilewright":
        import tilewright

        tilewright.activate(target)
    times = {}
    for name, (ours, output, theirs, tolerance) in cases().items():
        launch = theirs if contender == "torch" else ours
        first = seconds(launch)
        times[name] = first if contender == "interpreter" else min(seconds(launch) for _ in range(LAUNCHES))
        if contender != "torch":
            torch.testing.assert_close(output.float(), theirs(), rtol=0, atol=tolerance)
    return times


def in_own_process(contender, threads, target):
    environment = {
        **os.environ,
        "TILEWRIGHT_THREADS": str(threads),
        "TRITON_INTERPRET": str(int(contender == "interpreter")),
    }
    # Otherwise torch may pay for fresh pages on every call, whenever malloc has just returned its output to the system.
    environment |= {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
    command = [sys.executable, __file__, "--target", target, "--measure", contender, str(threads)]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="a2")
    parser.add_argument("--no-interpreter", action="store_true", help="leave out the slowest contender")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure[0], int(options.measure[1]), options.target)))
        return
    contenders = [("tilewright", 1), ("torch", 1), ("tilewright", 2)]
    rounds = [[in_own_process(*contender, options.target) for contender in contenders] for _ in range(ROUNDS)]
    ours, torch, two = (
        {name: min(run[name] for run in runs) for name in runs[0]} for runs in zip(*rounds, strict=True)
    )
    slow = None if options.no_interpreter else in_own_process("interpreter", 1, options.target)
    print("| Kernel | Tilewright | torch | ratio | interpreter | faster by | two threads give |\n" + "|---" * 7 + "|")
    for name in ours:
        interpreter = f"{slow[name]:.1f} s | {slow[name] / ours[name]:.0f}x" if slow else " | "
        times = f"{ours[name] * 1e3:.1f} ms | {torch[name] * 1e3:.1f} ms | {ours[name] / torch[name]:.2f}"
        print(f"| {name} | {times} | {interpreter} | {ours[name] / two[name]:.2f}x |")
    faster = f"{geometric_mean(slow[name] / ours[name] for name in ours):.0f}x" if slow else ""
    print(f"| geomean | | | {geometric_mean(ours[name] / torch[name] for name in ours):.2f} | | {faster} | |")


if __name__ == "__main__":
    main()
