"""Compiled kernels order every pair of conflicting accesses, as an independent oracle sees it."""

from functools import cache
from pathlib import Path

import pytest
import sync_kernels
from example_kernels import EXAMPLES, exported
from ordering_oracle import describe, examine
from triton.compiler import ASTSource, make_backend
from triton.runtime.driver import driver

import tilewright
from tilewright.dialects import pto
from tilewright.dialects.common import to_attribute
from tilewright.dialects.control import functions, walk
from tilewright.dialects.text import parse
from tilewright.passes import pipeline
from tilewright.passes.analysis.provenance import STORAGE
from tilewright.passes.compilation import Compilation
from tilewright.targets import Pipe, find_target
from tilewright.triton_backend.stages import Stages

ARCH = {"a2": "a2a3", "a5": "a5"}
both_bufferings = pytest.mark.parametrize("multibuffer", [True, False], ids=["double", "single"])


def descriptor_sizes(m, n, k):
    fields = {"b": (k, n), "c": (m, n)}
    names = ("shape.0", "shape.1", "stride.0", "stride.1")
    return {"M": m, "K": k} | {
        f"{name}.{field}": value
        for name, shape in fields.items()
        for field, value in zip(names, (*shape, n, 1), strict=True)
    }


# The arguments and the block: no trips, one, an even and an odd number; whole, ragged and empty tiles.
EXAMPLE_RUNS = {
    "vector_add": [({"n": n}, 0) for n in (0, 100, 1024)],
    "softmax": [({"n_cols": n}, 1) for n in (0, 100, 1024)],
    "layer_norm": [({"n_cols": n}, 1) for n in (0, 100, 1024)],
    "matmul": [({"M": m, "N": 256, "K": k}, 0) for m in (100, 128) for k in (0, 128, 256, 300, 512)],
    "descriptor_matmul": [(descriptor_sizes(m, 128, k), 0) for m in (100, 128) for k in (0, 64, 128, 168, 256)],
    "flash_attention": [({"length": n}, block) for n, block in ((0, 0), (40, 0), (256, 1), (333, 2), (512, 3))],
}


@cache
def example(name, chip, multibuffer=None):
    return functions(parse(exported(name, "pto", chip, multibuffer), f"{name}.pto"))[0]


def example_reports(name, chip, multibuffer=None, without=()):
    kernel = example(name, chip, multibuffer)
    return (examine(kernel, ARCH[chip], sizes, block=block, without=without) for sizes, block in EXAMPLE_RUNS[name])


def assert_clean_and_covered(kernel, reports):
    assert sorted({problem for report in reports for problem in report.problems}) == []
    ran = set().union(*(report.ran for report in reports))
    reached = [op in ran for op in walk(kernel) if isinstance(op, pto.InstructionOp)]
    # Not all: a kernel has code for partial tiles that its sizes may rule out.
    assert sum(reached) >= 0.5 * len(reached)


def test_every_example_is_examined():
    scripts = (Path(__file__).parents[1] / "examples").glob("*.py")
    # That one runs another project's kernels.
    assert {script.stem for script in scripts} - {"liger_llama"} == set(EXAMPLES) == set(EXAMPLE_RUNS)


@both_bufferings
@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_are_ordered(name, chip, multibuffer):
    assert_clean_and_covered(example(name, chip, multibuffer), list(example_reports(name, chip, multibuffer)))


KERNELS = [name for name, kernel in vars(sync_kernels).items() if "n" in getattr(kernel, "arg_names", ())]
TYPES = {"x": "*fp32", "y": "*fp32", "a": "*fp16", "b": "*fp16", "ids": "*i32", "n": "i32", "m": "i32"}
SIZES = [(0, 0), (1, 1), (2, 0), (3, 2), (4, 1), (5, 0), (2, 3)]


@cache
def ttir(name):
    tilewright.activate()
    kernel, backend = getattr(sync_kernels, name), make_backend(driver.active.get_current_target())
    source = ASTSource(kernel, {argument: TYPES[argument] for argument in kernel.arg_names})
    return parse(Stages(source, backend.parse_options({}), backend, (), False).text("ttir"), f"{name}.mlir")


def lowered(name, chip, multibuffer, storage=None):
    """Without machine code, which would take most of the time."""
    module = ttir(name).clone()
    kernel = functions(module)[0]
    if storage:
        kernel.attributes[STORAGE] = to_attribute(storage)
    pipeline.run(module, pipeline.TO_PTO, Compilation(find_target(chip), multibuffer))
    return kernel


def reports_at_all_sizes(kernel, chip, **options):
    return [examine(kernel, ARCH[chip], {"n": n, "m": m}, seed=seed, **options) for seed, (n, m) in enumerate(SIZES)]


@both_bufferings
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_are_ordered(name, chip, multibuffer):
    kernel = lowered(name, chip, multibuffer)
    assert_clean_and_covered(kernel, reports_at_all_sizes(kernel, chip))


def test_arguments_that_share_storage_are_ordered(chip):
    def problems(storage):
        kernel = lowered("shifted_copy", chip, True, storage)
        return [found for run in reports_at_all_sizes(kernel, chip, same_storage={"y": "x"}) for found in run.problems]

    assert problems(storage=(0, 0, 2, 3)) == []
    assert any(problem.startswith("unordered in x") for problem in problems(storage=None))


def test_many_flags_use_every_id():
    flags = [op for op in walk(lowered("many_flags", "a2", False)) if isinstance(op, pto.FlagOp)]
    assert {op.event for op in flags if op.pipes == (Pipe.MTE2, Pipe.V)} == set(range(8))


def flag_groups(name, chip):
    """Each set with its wait. Across a loop's back-edge, the sets before the loop and the waits after it belong too."""
    groups = {}
    for report in example_reports(name, chip):
        for pair in report.pairs:
            group = frozenset(pair).union(*(groups.get(op, ()) for op in pair))
            groups.update(dict.fromkeys(group, group))
    return set(groups.values())


def is_needed(group, name, chip):
    reports = example_reports(name, chip, without=group)
    return any(problem.startswith("unordered") for report in reports for problem in report.problems)


@pytest.mark.parametrize("name", EXAMPLES)
def test_deleting_a_pair_is_caught(name, chip):
    groups = flag_groups(name, chip)
    spare = [sorted(map(describe, group)) for group in groups if not is_needed(group, name, chip)]
    assert groups
    # A loop is ordered as a whole, by all that it might do, which costs the kernels that have one some flags.
    has_loop = any(op.name == "scf.for" for op in walk(example(name, chip)))
    assert len(spare) <= (0.6 * len(groups) if has_loop else 0), spare


VECTOR_KERNEL = """
!tile = !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=8,
                      blayout=row_major, slayout=none_box, fractal=512, pad=0>
!part = !pto.partition_tensor_view<1x8xf32>
func.func @kernel(%x: !pto.ptr<f32>) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %address = arith.constant 0 : i64
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %8 = arith.constant 8 : index
  %tile = pto.alloc_tile addr = %address : !tile
  %view = pto.make_tensor_view %x, shape = [%1, %8], strides = [%8, %1] : !pto.tensor_view<?x?xf32>
  %part = pto.partition_view %view, offsets = [%0, %0], sizes = [%1, %8] : !pto.tensor_view<?x?xf32> -> !part
  BODY
  func.return
}
"""
SPELLINGS = {
    "load": "pto.tload ins(%part : !part) outs(%tile : !tile)",
    "store": "pto.tstore ins(%tile : !tile) outs(%part : !part)",
    "exp": "pto.texp ins(%tile : !tile) outs(%tile : !tile)",
    "get": "pto.tgetval ins(%tile, %0 : !tile, index) outs : f32",
    "barrier": "pto.barrier <PIPE_{}>",
    "set": "pto.set_flag[<PIPE_{}>, <PIPE_{}>, <EVENT_ID0>]",
    "wait": "pto.wait_flag[<PIPE_{}>, <PIPE_{}>, <EVENT_ID0>]",
}


@pytest.mark.parametrize(
    ("arch", "program", "expected"),
    [
        ("a2a3", "load, exp", "unordered"),
        ("a2a3", "load, set MTE2 V, wait MTE2 V, exp", None),
        ("a2a3", "set MTE2 V, load, wait MTE2 V, exp", "unordered"),
        ("a2a3", "load, set MTE2 V, wait MTE2 V, store", "unordered"),
        ("a2a3", "load, set MTE2 V, wait MTE2 V, set V MTE3, wait V MTE3, store", None),
        ("a2a3", "load, set MTE2 S, wait MTE2 S, store", None),
        ("a2a3", "get, load", "unordered"),
        ("a2a3", "get, store", None),
        ("a2a3", "exp, exp", "unordered"),
        ("a5", "exp, exp", None),
        ("a5", "store, store", "unordered"),
        ("a2a3", "exp, barrier V, exp", None),
        ("a2a3", "exp, barrier V, store", "unordered"),
        ("a2a3", "exp, barrier ALL, store", None),
        ("a2a3", "exp, set V MTE2, wait V MTE2, set MTE2 V, wait MTE2 V, exp", None),
        ("a2a3", "set V S", "left set"),
        ("a2a3", "wait V S", "never set"),
        ("a2a3", "set V S, set V S, wait V S, wait V S", "set twice"),
    ],
)
def test_the_oracle_follows_its_rules(arch, program, expected):
    lines = (SPELLINGS[word].format(*pipes) for word, *pipes in map(str.split, program.split(",")))
    kernel = functions(parse(VECTOR_KERNEL.replace("BODY", "\n".join(lines)), "rule.pto"))[0]
    problems = examine(kernel, arch, {}).problems
    assert {problem.partition(":")[0].partition(" in ")[0] for problem in problems} == {expected} - {None}
