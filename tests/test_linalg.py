"""`--emit linalg`: what it writes, and that the vendor's compiler takes it."""

import importlib
import re

import pytest
import triton
import triton.extension.buffer.language as bl
import triton.language as tl
import triton.language.extra.cann.extension as al
from commands import VECTOR_ADD
from commands import tilewright as command
from linalg_kernels import FLOATS, HALVES, KERNELS, linalg_of
from test_examples import EXAMPLES
from vendor_tools import require_compiler

import tilewright
from tilewright import TilewrightError
from tilewright.comm import language as comm
from tilewright.export.vendor import judge
from tilewright.targets import Space, find_target
from tilewright.variants import observing


def verdict(text, chip, **options):
    require_compiler()
    return judge(text, find_target(chip), options)


def assert_accepted(text, chip, **options):
    found = verdict(text, chip, **options)
    assert found.accepted, (found, text)
    return found


def code_of(text):
    return re.sub(r"//.*| loc\(#\w+\)|#loc.*", "", text)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_vendor_accepts_each_example(name, chip):
    found = {}

    def observe(kernel, variant):
        found[kernel.text("linalg", variant)] = kernel.options.multibuffer

    with observing(observe):
        importlib.reload(importlib.import_module(name)).main()
    assert found
    for text, multibuffer in found.items():
        assert_accepted(text, chip, multibuffer=multibuffer)


@pytest.mark.parametrize("name", KERNELS)
def test_the_vendor_accepts(name, chip):
    assert_accepted(linalg_of(name), chip)


def test_an_overflow_is_left_for_the_vendor_to_find(forgiving):
    @triton.jit
    def double(x, BLOCK: tl.constexpr):
        tl.store(x + tl.arange(0, BLOCK), tl.load(x + tl.arange(0, BLOCK)) * 2)

    compiled = double.warmup(FLOATS, 1 << 16, grid=(1,))
    assert compiled.metadata.fitted
    (complaint,) = verdict(compiled.asm["linalg"], "a2").errors
    assert complaint.overflow.space is Space.UB and complaint.overflow.required >= 4 << 16
    assert complaint.location.file == __file__


def test_interleaving_needs_no_padded_transpose():
    @triton.jit
    def kernel(x, out):
        rows = tl.arange(0, 32)[:, None]
        block = tl.load(x + rows * 64 + tl.arange(0, 64))
        tl.store(out + rows * 128 + tl.arange(0, 128), tl.interleave(block, block * block))

    tilewright.activate("a2")
    halves = FLOATS.astype("f2")
    assert assert_accepted(kernel.warmup(halves, halves, grid=(1,)).asm["linalg"], "a2").ub_bytes < 96 << 10


def test_a_plain_matmul_stays_on_the_cube():
    from example_kernels import exported

    text = exported("matmul", "linalg", "a2")
    assert 'mix_mode = "mix"' in text and "arith.addf" not in text
    assert not assert_accepted(text, "a2").ub_bytes


def test_arguments_follow_the_vendors_contract(forgiving):
    header = code_of(linalg_of("atomics")).partition("attributes")[0]
    assert re.findall(r"%(\w+): ([\w<>?]+)(?: {tt.tensor_kind = (\d))?", header) == [
        ("sync_block_lock", "memref<?xi8>", ""),
        ("workspace", "memref<?xi8>", ""),
        ("x", "memref<?xf32>", "0"),
        ("counts", "memref<?xi32>", "2"),
        ("out", "memref<?xf32>", "2"),
        ("n", "i32", ""),
        *((f"{what}_{axis}", "i32", "") for what in ("num_programs", "program_id") for axis in "xyz"),
    ]


def test_masked_scalars_are_accessed_only_under_their_masks(forgiving):
    code = code_of(linalg_of("masked_scalars"))
    for access in ("memref.load", "materialize_in_destination"):
        assert code.count(access) == len(re.findall(rf"scf\.if [^}}]*{access}", code)) == 1


def test_rows_that_wrap_are_copied_and_not_gathered(forgiving):
    code = code_of(linalg_of("wrapped_matmul"))
    assert (code.count("memref.copy"), code.count("memref.load")) == (2, 1)


def test_each_op_names_its_source_line(forgiving):
    text = linalg_of("odd_blocks")
    places = dict(re.findall(r'(#loc\d+) = loc\(".*linalg_kernels.py":(\d+):\d+\)', text))
    first = KERNELS["odd_blocks"][0].fn.__code__.co_firstlineno
    for op, line in (("memref.copy", first + 4), ("linalg.reduce { arith.addf }", first + 5)):
        assert places[re.search(rf"{re.escape(op)} .* loc\((#\w+)\)", text)[1]] == str(line)
        assert f"// {line}: " in text


def test_odd_names_give_valid_text(chip):
    @triton.jit
    def func(workspace, 数据, 数量, c0):  # "*/" \
        tl.store(数据 + tl.arange(0, 8), tl.load(workspace + tl.arange(0, 8)) * 数量 + c0)  # {0} \x

    assert_accepted(func.warmup(FLOATS, FLOATS, 7, 7, grid=(1,)).asm["linalg"], chip)


@triton.jit
def refused(x, out, WHAT: tl.constexpr):
    square = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    if WHAT == "communication":
        tl.store(out, comm.rank())
    if WHAT == "sub_vec_id":
        tl.store(out + al.sub_vec_id(), 1.0)
    if WHAT == "buffer":
        kept = bl.to_buffer(tl.dot(tl.load(x + square), tl.load(x + square)))
        tl.store(out + tl.arange(0, 16)[None, :], kept.subview([3, 0], [1, 16], [1, 1]).to_tensor())
    if WHAT == "sync_block_wait":
        with al.scope(core_mode="cube"):
            al.sync_block_wait("vector", "cube", 0)
            tl.store(out + square, tl.dot(tl.load(x + square), tl.load(x + square)))
        with al.scope(core_mode="vector"):
            tl.store(x + square, 1.0)
            al.sync_block_set("vector", "cube", 0)


@pytest.mark.parametrize(
    ("what", "line"),
    [("communication", "comm.rank"), ("sub_vec_id",) * 2, ("buffer", "to_buffer"), ("sync_block_wait",) * 2],
)
def test_the_rest_is_refused_at_its_line(what, line):
    tilewright.activate("a2")
    compiled = refused.warmup(HALVES, FLOATS, what, grid=(1,))
    with pytest.raises(TilewrightError, match=rf"error\[unsupported\]: .*{what}.*\n.*test_linalg.py:\d+ .*{line}"):
        compiled.asm["linalg"]
    assert set(dict(compiled.asm)) == {"ttir", "pto"}


def test_the_command_writes_a_file_that_the_vendor_accepts(tmp_path):
    done = command("export", "--emit", "linalg", "-o", tmp_path, VECTOR_ADD)
    assert done.returncode == 0, done.stderr
    assert_accepted((tmp_path / "add_kernel.linalg.mlir").read_text(), "a2")
