"""`@pto.jit` kernels: tiles, views, launching, and what is refused."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from hand_written import unordered

import tilewright
from tilewright import pto
from tilewright.pto import signatures

FLOATS = pto.ptr(pto.f32, "gm")
DATA = np.random.default_rng(0).standard_normal((37, 100), np.float32)


@pto.jit
def double(x: FLOATS, out: FLOATS, rows: pto.i32, cols: pto.i32, *, ROWS: pto.const_expr = 8):
    source, result = (pto.make_tensor_view(pointer, shape=[rows, cols], strides=[cols, 1]) for pointer in (x, out))
    tiles = [pto.alloc_tile(shape=[ROWS, 128], dtype=pto.f32) for _ in range(2)]
    for step in range(pto.ceildiv(rows, ROWS)):
        tile = tiles[step & 1]
        tile.valid_shape = [min(ROWS, rows - step * ROWS), cols]
        pto.tile.load(source, tile, offsets=[step * ROWS, 0])
        pto.tile.add(tile, tile, tile)
        pto.tile.store(tile, pto.partition_view(result, offsets=[step * ROWS, 0], sizes=tile.valid_shape))


def test_every_way_to_launch(chip):
    import torch

    compiled = double.compile(ROWS=16)
    assert compiled is double.compile(ROWS=16) is not double.compile()
    launches = [
        lambda out: double[1](DATA, out, 37, 100),
        lambda out: double[1,](DATA, cols=100, rows=np.int64(37), out=out, ROWS=16),
        lambda out: compiled[1](DATA, out, 37, cols=100),
        lambda out: compiled[1, None](DATA.ctypes.data, out.ctypes.data, 37, 100),
        lambda out: compiled[1](torch.from_numpy(DATA).npu(), torch.from_numpy(out), 37, 100),
    ]
    for launch in launches:
        launch(out := np.zeros_like(DATA))
        assert np.array_equal(out, 2 * DATA)
    double[1](out, out, 37, 100)
    assert np.array_equal(out, 4 * DATA)


def test_the_text_that_runs_loads_again(chip, tmp_path):
    (file := tmp_path / "double.pto").write_text(text := double.compile().mlir_text())
    assert "pto.set_flag" in text
    tilewright.load(file)[1](DATA, out := np.zeros_like(DATA), 37, 100)
    assert np.array_equal(out, 2 * DATA)


def test_a_kernel_may_name_its_chip():
    tilewright.activate("Ascend910B4")
    targets = (None, "a3", "a5", "Ascend910B2")
    chips = [pto.jit(target=target)(double.__wrapped__).compile().target for target in targets]
    assert chips == ["Ascend910B4", "Ascend910B4", "Ascend950PR_9599", "Ascend910B2"]


def test_softmax_gets_its_scratch_and_swaps_its_tiles(chip):
    @pto.jit
    def kernel(x: FLOATS, out: FLOATS, repeats: pto.i32):
        current, other = (pto.alloc_tile([40, 104], pto.f32, valid_shape=[37, 100]) for _ in range(2))
        column = pto.alloc_tile([40, 1], pto.f32, valid_shape=[37, 1])
        pto.tile.load(pto.make_tensor_view(x, [37, 100]), current)
        for _ in range(repeats):
            pto.tile.rowmax(current, column)
            pto.tile.rowexpandsub(current, column, other)
            pto.tile.exp(other, other, precision="HighPrecision")
            pto.tile.rowsum(other, column)
            pto.tile.rowexpanddiv(other, column, other)
            pto.tile.muls(other, 50, other)
            current, other = other, current
        pto.tile.store(current, pto.make_tensor_view(out, [37, 100]))

    expected = DATA
    for repeats in range(3):
        kernel[1](DATA, out := np.zeros_like(DATA), repeats)
        np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-6)
        powers = np.exp(expected - expected.max(1, keepdims=True))
        expected = 50 * powers / powers.sum(1, keepdims=True)


def test_a_tile_made_in_a_loop_does_not_overwrite_the_row_that_it_spreads(chip):
    @pto.jit
    def kernel(x: FLOATS, out: FLOATS, repeats: pto.i32):
        base, last = (pto.alloc_tile([8, 96], pto.f32) for _ in range(2))
        for tile in (base, last):
            pto.tile.load(pto.make_tensor_view(x, [37, 100]), tile)
        for _ in range(repeats):
            new = pto.alloc_tile([8, 96], pto.f32)
            pto.tile.colexpandadd(base, last, new)
            last = new
        pto.tile.store(last, pto.make_tensor_view(out, [8, 96]))

    kernel[1](DATA, out := np.zeros((8, 96), np.float32), 3)
    np.testing.assert_allclose(out, DATA[:8, :96] + 3 * DATA[0, :96], atol=1e-5)


def test_a_kernel_without_sections_that_uses_both_cores_is_ordered(chip):
    @pto.jit
    def kernel(a: pto.ptr(pto.f16), c: FLOATS):
        a_view, c_view = pto.make_tensor_view(a, [16, 16]), pto.make_tensor_view(c, [16, 16])
        mat, left, right = (pto.alloc_tile([16, 16], pto.f16, memory_space=x) for x in ("mat", "left", "right"))
        product, tile = (pto.alloc_tile([16, 16], pto.f32, memory_space=x) for x in ("acc", "vec"))
        pto.tile.load(a_view, mat)
        pto.tile.mov(mat, left)
        pto.tile.mov(mat, right)
        pto.tile.matmul(left, right, product)
        pto.tile.store(product, c_view)
        pto.tile.load(c_view, tile)
        pto.tile.adds(tile, 1, tile)
        pto.tile.store(tile, c_view)

    kernel[1](np.ones((16, 16), np.float16), c := np.zeros((16, 16), np.float32))
    assert (c == 17).all()
    assert unordered(kernel.compile()) == []


def test_a_valid_shape_is_read_as_it_is_when_the_kernel_gets_there(chip):
    @pto.jit
    def kernel(out: pto.ptr(pto.i32), n: pto.i32):
        tile, other = pto.alloc_tile([64], pto.f32), pto.alloc_tile([64], pto.f32, valid_shape=[5])
        for step in range(n):
            pto.store(tile.valid_shape[0], out, step)
            tile.valid_shape = [10 + step]
            if step == 1:
                tile, other = other, tile
        pto.store(other.valid_shape[0], out, n)

    kernel[1](out := np.zeros(5, np.int32), 4)
    assert out.tolist() == [64, 10, 5, 12, 11]


def test_aliases_and_elements(chip):
    @pto.jit(mode="explicit", insert_sync=True)
    def kernel(x: FLOATS, out: FLOATS, row: pto.i32):
        whole = pto.alloc_tile([16, 32], pto.f32, addr=4096)
        pto.tile.load(pto.make_tensor_view(x, [2, 8, 32], [800, 100, 1]), whole, sizes=[2, 8, 32])
        window = pto.tile.subview(whole, [row, 8], [4, 16])
        window.fill(-1)
        pto.store(pto.load(window[1, 2]) - pto.load(whole.as_ptr() + 33), window[2, 3])
        bits = pto.tile.reshape(whole, shape=[512], dtype=pto.i32)
        pto.tile.bit_shls(pto.tile.subview(bits, [0], [8]), 1, pto.tile.subview(bits, [0], [8]))
        moved = pto.alloc_tile([16, 32], pto.f32, addr=0)
        pto.tile.assign(moved, 4096)
        pto.tile.store(moved, pto.make_tensor_view(out, [16, 32]))

    kernel[1](DATA, out := np.zeros((16, 32), np.float32), 5)
    expected = DATA[:16, :32].copy()
    expected[5:9, 8:24] = -1
    expected[7, 11] -= expected[1, 1]
    expected.view(np.int32)[0, :8] <<= 1
    assert np.array_equal(out, expected)


def test_an_element_of_a_reshaped_window(chip):
    @pto.jit
    def kernel(x: FLOATS, out: FLOATS, row: pto.i8):
        pto.tile.load(pto.make_tensor_view(x, [8, 64], [100, 1]), whole := pto.alloc_tile([8, 64], pto.f32))
        window = pto.tile.subview(whole, [0, 8], [8, 16])
        bits = pto.tile.reshape(window, shape=[8, 16], dtype=pto.i32)
        turned = pto.tile.reshape(window, shape=[16, 8], blayout="ColMajor")
        pto.store(pto.bitcast(pto.load(bits[3, 2]), pto.f32), out, 0)
        pto.store(pto.load(turned[2, 3]), out, 1)
        pto.store(pto.load(whole[row, 10]), out, 2)
        pto.store(pto.load(pto.tile.reshape(whole, shape=[512])[0, 3 * 64 + 10]), out, 3)

    kernel[1](DATA, out := np.zeros(4, np.float32), 3)
    assert (out == DATA[3, 10]).all()


def test_auto_mode_supplies_scratch_that_only_a_card_needs():
    @pto.jit(target="a2")
    def kernel():
        pto.tile.quant(tile(), tile(cols=1), tile(dtype=pto.i8), quant_type="int8_sym")

    assert kernel.compile().mlir_text().count("pto.alloc_tile") == 4


def test_narrow_integers_are_widened_first():
    @pto.jit
    def kernel(x: pto.ptr(pto.i64), n: pto.ui32):
        pto.store(n // pto.i64(4) << 32, x + 21 - n)
        pto.store(n % pto.i64(8) << 32, x)

    kernel[1](x := np.zeros(2, np.int64), 20)
    assert x.tolist() == [4 << 32, 5 << 32]


def test_editors_and_help_see_every_instruction():
    assert Path(signatures.__file__).with_name("tile.pyi").read_text() == signatures.stub(), "run `make reference`"
    assert list(inspect.signature(pto.tile.rowsum).parameters) == ["src", "dst", "tmp"]
    assert "TROWSUM" in pto.tile.rowsum.__doc__
    for name in pto.__all__:
        assert getattr(pto, name).__doc__, name
    with pytest.raises(AttributeError, match="did you mean rowsum"):
        _ = pto.tile.trowsum
    with pytest.raises(AttributeError, match=r"write pto\.tile\.load"):
        _ = pto.tload


def tile(rows=8, cols=64, dtype=pto.f32, **options):
    return pto.alloc_tile([rows, cols], dtype, **options)  # allocates


MISUSES = {
    "pto.tadd on Ascend910B1: src1 is f16, but src0 is f32": lambda x: pto.tile.add(
        tile(), tile(dtype=pto.f16), tile()
    ),
    "pto.texp on Ascend910B1: it takes f16, f32, not i32": lambda x: pto.tile.exp(*[tile(dtype=pto.i32)] * 2),
    "src must be ND in UB, not NZ in L1": lambda x: pto.tile.exp(tile(16, memory_space="mat"), tile(16)),
    "differ in their valid columns": lambda x: pto.tile.abs(tile(), tile(cols=32)),
    "src1 must be a tile, not 1.0": lambda x: pto.tile.add(tile(), 1.0, tile()),
    "it needs 3 arguments, not 2": lambda x: pto.tile.add(tile(), tile()),
    "it has no parameter mode": lambda x: pto.tile.abs(tile(), tile(), mode=1),
    "is a place, not a number": lambda x: tile()[0, 0] == 0,
    "tile[row, col] is a place": lambda x: 1 if tile()[0, 0] else 2,
    "can't be compared with a number": lambda x: tile() != 0,
    "a pointer to f32 can't be compared": lambda x: x + 1 == x,
    "a tensor view of f32 is not indexed": lambda x: pto.make_tensor_view(x, [8])[0:4],
    "would lose its pitch": lambda x: pto.tile.assign(pto.tile.subview(tile(), [0, 8], [8, 8]), 0),
    "a dict on one path, and a different one on another": lambda x: pto.select(pto.get_block_idx() > 0, {}, {}),
    "rmode must be one of": lambda x: pto.tile.cvt(tile(), tile(), rmode="up"),
    "scalar must be an integer, not 0.5": lambda x: pto.tile.adds(tile(dtype=pto.i32), 0.5, tile(dtype=pto.i32)),
    "src must be a view, not a pointer to f32": lambda x: pto.tile.load(x, tile()),
    "offsets must have 2 entries, not 1": lambda x: pto.partition_view(pto.make_tensor_view(x, [8, 8]), [0], [8, 8]),
    "event ids run from 0 to 7": lambda x: pto.set_flag("V", "MTE3", event_id=8),
    "a pipe must be one of": lambda x: pto.pipe_barrier("MTE9"),
    "waits for a flag from MTE2 that nothing has set": lambda x: pto.wait_flag(pto.Pipe.MTE2, pto.Pipe.V),
}
BAD_TILES = {
    "on Ascend910B1: as ND, a tile of f32 needs a multiple of 1 x 8 elements, not 8 x 4; make it 8 x 8": {"cols": 4},
    "not a multiple of 32": {"addr": 4},
    "of UB": {"rows": 1024},
    "can't have 65 valid columns": {"valid_shape": [8, 65]},
    "memory_space must be one of": {"memory_space": "gm"},
    "dtype must be a type such as pto.f32": {"dtype": np.float32},
}


def _refusal(body, **options):
    @pto.jit(**options)
    def kernel(x: FLOATS):
        body(x)

    with pytest.raises(tilewright.TilewrightError) as failure:
        kernel[1](DATA)
    return str(failure.value)


@pytest.mark.parametrize("message", MISUSES)
def test_a_wrong_instruction_is_named_at_its_line(message, forgiving):
    summary, place, *_ = _refusal(MISUSES[message]).splitlines()
    assert message in summary
    assert f"test_pto_kernels.py:{MISUSES[message].__code__.co_firstlineno} " in place


@pytest.mark.parametrize("message", BAD_TILES)
def test_a_wrong_tile_is_named_at_its_line(message, forgiving):
    summary, place, *_ = _refusal(lambda x: tile(**BAD_TILES[message]).fill(0)).splitlines()
    assert message in summary
    assert "# allocates" in place


def test_a_wrong_keyword_is_answered_with_the_right_ones(forgiving):
    assert "by keyword cmp_mode" in _refusal(lambda x: pto.tile.cmp(tile(), tile(), tile(), cmpMode="lt"))


def test_explicit_mode_adds_nothing(forgiving):
    assert "every tile needs an address" in _refusal(lambda x: tile(), mode="explicit")
    reduce = lambda x: pto.tile.rowsum(tile(addr=0), tile(cols=1, addr=4096))  # noqa: E731
    assert "give it as tmp=" in _refusal(reduce, mode="explicit")

    @pto.jit(mode="explicit", target="a5")
    def kernel(x: FLOATS):
        pto.tile.load(pto.make_tensor_view(x, [8, 64]), tile(addr=0))
        reduce(x)

    assert "flag" not in kernel.compile().mlir_text()


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda: double(DATA, DATA, 1, 1), "give the number of blocks first"),
        (lambda: double[2, 3](DATA, DATA, 1, 1), "one number of blocks"),
        (lambda: double[-1](DATA, DATA, 1, 1), "must be from 0 to"),
        (lambda: double[1](DATA, DATA, 1), "missing a required argument: 'cols'"),
        (lambda: double.compile()[1](DATA, DATA, 1, 1, 1), "takes (x, out, rows, cols), but was given 5"),
        (lambda: double.compile(COLS=1), "no pto.const_expr parameter COLS"),
        (lambda: double[1](DATA.astype(float), DATA, 1, 1), "x holds float64, but the kernel points to f32"),
        (lambda: double[1]([1.0], DATA, 1, 1), "x is a list"),
        (lambda: double[1](64, DATA, 1, 1), "x is 0x40, which is in no live array"),
        (lambda: double[1](DATA, DATA, 1.5, 1), "rows is declared i32, but is 1.5"),
        (lambda: double[1](DATA, DATA, 1 << 32, 1), "rows is declared i32, but is 4294967296"),
        (lambda: double[1](DATA, np.broadcast_to(DATA, DATA.shape), 1, 1), "writes to out, which is read-only"),
        (lambda: double[1](DATA, DATA.copy(), 1, -3), "-3"),
        (lambda: pto.jit(lambda x: None), "the parameter x of <lambda> has no PTO type"),
        (lambda: pto.get_block_idx(), "only inside a @pto.jit kernel"),
    ],
)
def test_a_wrong_launch_is_refused(launch, message, forgiving):
    with pytest.raises(tilewright.TilewrightError) as failure:
        launch()
    assert message in str(failure.value)
    assert "test_pto_kernels.py:" in str(failure.value)
