"""The quick searches for dependences, against one full search for each op."""

import numpy as np
import triton
import triton.language as tl

from tilewright.dialects.control import functions, walk
from tilewright.dialects.text import parse
from tilewright.passes.analysis.liveness import Liveness, deciding_ends, depending_on


@triton.jit
def tangled(x, out, n):
    position, passed_on, total = 0, 0, tl.zeros((8,), tl.int32)
    for turn in range(n):
        while tl.load(x + position) > 0:
            position += 1
            passed_on += tl.load(x + position + 1)
            total += tl.load(x + tl.arange(0, 8))
        if passed_on > turn:
            position += 1
        else:
            tl.store(out, turn)
    for _ in range(position):
        total = tl.cumsum(total) + tl.sum(total)
    tl.store(out + tl.arange(0, 8), total)


def kernel_of_tangled():
    text = tangled[(1,)](np.zeros(16, np.int32), np.zeros(8, np.int32), 2).asm["ttir"]
    return functions(parse(text, "tangled.mlir"))[0]


def test_searching_forwards_finds_what_searching_backwards_does(forgiving):
    ops = walk(kernel := kernel_of_tangled())
    needs = {op: Liveness(kernel, [op]).ops for op in ops}
    for source in (op for op in ops if op.results):
        assert depending_on([source]) == {op for op in ops if source in needs[op]}


def test_a_load_can_decide_an_end_by_way_of_an_outer_loop(forgiving):
    ((loop, deciding),) = deciding_ends(kernel_of_tangled(), ["tt.load"]).items()
    *scalars, _block = (op for op in walk(loop) if op.name == "tt.load")
    assert deciding == scalars and len(scalars) == 2
