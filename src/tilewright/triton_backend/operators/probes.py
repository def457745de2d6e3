"""A line of Triton for each operator.

`x` and `y` are blocks of the type in question, loaded from `p + at`. `rows` and `cols` count along their axes.
`n` is a scalar of that type, and `mask` and `index` are blocks of booleans and of int32.
"""

from __future__ import annotations


def _calls(names: str, arguments: str) -> dict[str, str]:
    return {name: f"tl.{name}({arguments})" for name in names.split()}


def _infix(symbols: str) -> dict[str, str]:
    return {symbol: f"x {symbol} y" for symbol in symbols.split()}


_BLOCK_POINTER = "tl.make_block_ptr(p, (99, 99), (128, 1), (0, 0), (16, 64), (1, 0))"
_DESCRIPTOR = "tl.make_tensor_descriptor(p, [99, 99], [128, 1], [16, 64])"

PROBES = {
    # Creation.
    "arange": "tl.arange(0, 64).to(x.dtype)",
    "cat": "tl.cat(x.ravel(), y.ravel(), can_reorder=True)",
    "full": "tl.full((16, 64), n, x.dtype)",
    "zeros": "tl.zeros((16, 64), x.dtype)",
    "zeros_like": "tl.zeros_like(x)",
    "cast": "x.to(tl.float32) + tl.load(floats + at).to(x.dtype).to(tl.float32)",
    # Shapes.
    "broadcast": "tl.broadcast(tl.load(p + cols), x)[0]",
    "broadcast_to": "tl.broadcast_to(tl.load(p + rows), (16, 64))",
    "expand_dims": "tl.expand_dims(x, 1)",
    **_calls("interleave join", "x, y"),
    "permute": "tl.permute(x.reshape(4, 8, 32), (2, 1, 0))",
    **_calls("ravel trans", "x"),
    **_calls("reshape view", "x, (32, 32)"),
    "split": "tl.split(x.reshape(16, 32, 2))[1]",
    # Products.
    "dot": "tl.dot(x, y.T)",
    "dot_scaled": "tl.dot_scaled(x, scales, FORMAT, y.T, scales, FORMAT)",
    # Memory.
    "load": "tl.load(p + at, cols < 50)",
    "load, any offsets": "tl.load(p + index, mask)",
    "store": "tl.store(p + at, y, cols < 50)",
    "store, any offsets": "tl.store(p + index, y, mask)",
    "make_block_ptr": f"tl.load({_BLOCK_POINTER}, boundary_check=(0, 1))",
    "advance": f"tl.store(tl.advance({_BLOCK_POINTER}, (16, 0)), x)",
    "make_tensor_descriptor": f"x; {_DESCRIPTOR}",
    "load_tensor_descriptor": f"{_DESCRIPTOR}.load([0, 0])",
    "store_tensor_descriptor": f"{_DESCRIPTOR}.store([0, 0], x)",
    # Indexing.
    "flip": "tl.flip(x, 1)",
    "where": "tl.where(mask, x, y)",
    "swizzle2d": "tl.swizzle2d(x, y, 16, 64, 4)[0]",
    "gather": "tl.gather(x, index, 1)",
    # Arithmetic.
    **_infix("+ - * / // % & | ^ << >> < <= > >= == != and or"),
    "neg": "-x",
    "~": "~x",
    "not": "not x",
    **_calls("cdiv maximum minimum umulhi div_rn fdiv", "x, y"),
    "clamp": "tl.clamp(x, -y, y)",
    "fma": "tl.fma(x, y, y)",
    **_calls("abs ceil floor cos sin erf exp exp2 log log2 sqrt sqrt_rn rsqrt sigmoid softmax", "x"),
    "round": "tl.extra.cann.libdevice.round(x)",
    # Reductions.
    **_calls("argmax argmin max min sum xor_sum", "x, 1"),
    "reduce": "tl.reduce(x, 1, first_unless_zero)",
    # Scans and sorting.
    "associative_scan": "tl.associative_scan(x, 1, first_unless_zero)",
    **_calls("cumprod cumsum sort", "x, 1"),
    "histogram": "tl.histogram(x.ravel(), 64)",
    # Atomics.
    "atomic_add, result unused": "tl.atomic_add(p + at, y); result = None",
    **_calls("atomic_add atomic_and atomic_or atomic_xor atomic_max atomic_min atomic_xchg", "p + at, y"),
    "atomic_cas": "tl.atomic_cas(p + at, x, y)",
    # Random numbers, by the type of the offsets.
    **_calls("randint rand randn", "7, x"),
    "randint4x": "tl.randint4x(7, x)[3]",
    # Others.
    "range": "x\n    for _ in tl.range(n): result = y",
    "static_range": "x\n    for _ in tl.static_range(2): result = y",
    "assume": "tl.assume(n == n)",
    "debug_barrier": "tl.debug_barrier()",
    **_calls("max_constancy max_contiguous multiple_of", "x, (1, 1)"),
    "static_print": "tl.static_print(end='')",
    "static_assert": "tl.static_assert(x.dtype == y.dtype)",
    "device_print": "tl.device_print('x', x)",
    "device_assert": "tl.device_assert(x == y)",
    "inline_asm_elementwise": "tl.inline_asm_elementwise('', '=r,r', [x], x.dtype, True, 1)",
}

KERNEL = """
import triton
import triton.language as tl

@triton.jit
def first_unless_zero(left, right):
    return tl.where(left == tl.zeros_like(left), right, left)

@triton.jit
def probe(p, flags, indices, floats, bytes, out, FORMAT: tl.constexpr):
    rows, cols = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
    at = rows * 64 + cols
    x, y, n = tl.load(p + at), tl.load(p + 1024 + at), tl.load(p)
    mask, index = tl.load(flags + at), tl.load(indices + at)
    scales = tl.load(bytes + rows * 2 + tl.arange(0, 2)[None, :])
    result = {line}
    if result is not None and result.dtype != tl.void:
        tl.store(out.to(tl.pointer_type(result.dtype)) + tl.arange(0, result.numel).reshape(result.shape), result)
"""
SIGNATURE = {"flags": "*i1", "indices": "*i32", "floats": "*fp32", "bytes": "*u8", "out": "*i8", "FORMAT": "constexpr"}

TYPES = {
    **{f"{name}{bits}": f"{name[0]}{bits}" for name in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{name: name for name in ("fp16", "bf16", "fp32")},
    "e4m3": "fp8e4nv",
    "e5m2": "fp8e5",
    "bool": "i1",
}
"""Each type's name in Triton's signatures."""
