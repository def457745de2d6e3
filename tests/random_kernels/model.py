"""Enough of `triton.language`, in NumPy, to run a kernel's source text. It shares no code with the compiler.

Nothing is promoted: the operands of an op must have one type. Whatever Triton leaves open raises `Undefined`.
"""

import functools
import itertools
import operator
from types import SimpleNamespace

import ml_dtypes
import numpy as np

INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
FLOATS = ("float16", "bfloat16", "float32")
TYPES = {
    "int1": np.dtype(bool),
    **{name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name) for name in INTEGERS + FLOATS},
}


class Undefined(Exception):
    """The kernel has more than one right result."""


def require(condition, what):
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise Undefined(what)


def is_float(dtype):
    return dtype.kind not in "iub"


def _arrays(*operands):
    """A Python number takes the type of the blocks beside it."""
    dtypes = {operand.dtype for operand in operands if isinstance(operand, Block)}
    require(len(dtypes) == 1, "mixed types")
    return [x.data if isinstance(x, Block) else np.array(x, *dtypes) for x in operands]


def _lanewise(function):
    return lambda *operands: Block(function(*_arrays(*operands)))


def _wrapping(function):
    """Booleans are integers of one bit."""
    return _lanewise(lambda a, b: function(a * 1, b * 1) % 2 == 1 if a.dtype == bool else function(a, b))


def _remainder(a, b):
    if is_float(a.dtype):
        return np.fmod(a.astype(np.float32), b.astype(np.float32))
    require((b != 0) & ((b != -1) | (a != np.iinfo(a.dtype).min)), "division by zero, or overflow")
    return np.fmod(a, b)


def _shift(function):
    def shifted(a, b):
        require((b >= 0) & (b < a.itemsize * 8), "oversize shift")
        return function(a, b)

    return _lanewise(shifted)


class Block:
    """A tensor, or with no axes a scalar."""

    def __init__(self, data):
        self.data = np.asarray(data)
        self.dtype, self.shape = self.data.dtype, self.data.shape

    __add__ = __radd__ = _wrapping(np.add)
    __mul__ = __rmul__ = _wrapping(np.multiply)
    __sub__, __rsub__ = _wrapping(np.subtract), _wrapping(lambda a, b: b - a)
    __truediv__ = _lanewise(lambda a, b: a.astype(np.float32) / b.astype(np.float32))
    __floordiv__ = _lanewise(lambda a, b: (a - _remainder(a, b)) // b)
    __mod__ = _lanewise(_remainder)
    __lshift__, __rshift__ = _shift(np.left_shift), _shift(np.right_shift)
    __and__, __or__, __xor__ = map(_lanewise, (operator.and_, operator.or_, operator.xor))
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __lt__, __le__, __gt__, __ge__ = map(_lanewise, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__, __neg__, __invert__ = map(_lanewise, (operator.eq, operator.ne, operator.neg, operator.invert))

    def __bool__(self):
        require(self.shape == (), "a branch on a tensor")
        return bool(self.data)

    def __getitem__(self, index):
        return Block(self.data[index])

    def to(self, dtype, bitcast=False):
        if dtype == self.dtype:
            return self
        if bitcast:
            require(dtype.itemsize == self.dtype.itemsize and (self.data == self.data).all(), "the bits of a NaN")
            return Block(self.data.view(dtype))
        if is_float(self.dtype) and dtype.kind in "iu":
            whole, limits = np.trunc(self.data.astype(np.float64)), np.iinfo(dtype)
            require((whole >= limits.min) & (whole < float(limits.max + 1)), "a float out of range")
            return Block(whole.astype(dtype))
        # As in torch, the way to a float of 16 bits leads through fp32.
        return Block((self.data.astype(np.float32) if is_float(dtype) else self.data).astype(dtype))


class Memory:
    """One argument's elements, and which program has written each."""

    def __init__(self, array):
        self.array, self.writers = array, np.full(array.shape, -1)

    def claim(self, offsets, program):
        require((offsets >= 0) & (offsets < self.array.size), "out of bounds")
        writers = self.writers[offsets]
        require((writers == -1) | (writers == program), "a race")


class Pointer:
    def __init__(self, memory, offsets=0):
        self.memory, self.offsets = memory, np.asarray(offsets, np.int64)

    def __add__(self, step):
        step = step.data if isinstance(step, Block) else np.asarray(step)
        require(step.dtype.kind in "iu", "an offset that is no integer")
        return Pointer(self.memory, self.offsets + step.astype(np.int64))

    def lanes(self, mask):
        require(mask is None or mask.dtype == bool, "a mask that is no boolean")
        return np.full(self.offsets.shape, True if mask is None else mask.data)


class BlockPointer:
    """Every axis is checked against its bounds."""

    def __init__(self, base, shape, strides, offsets, block_shape, order):
        lanes = [lane + _number(first) for lane, first in zip(np.indices(block_shape), offsets, strict=True)]
        self.pointer = base + sum(lane * _number(stride) for lane, stride in zip(lanes, strides, strict=True))
        inside = [(lane >= 0) & (lane < _number(size)) for lane, size in zip(lanes, shape, strict=True)]
        self.mask = Block(np.all(inside, axis=0))


def _number(scalar):
    return int(scalar.data) if isinstance(scalar, Block) else scalar


def _load(program, pointer, mask=None, other=None, **boundary_check):
    if isinstance(pointer, BlockPointer):
        pointer, mask, other = pointer.pointer, pointer.mask, 0
    live, array = pointer.lanes(mask), pointer.memory.array
    require(other is not None or live.all(), "a masked-off lane without `other`")
    pointer.memory.claim(pointer.offsets[live], program)
    result = np.full(live.shape, other.data if isinstance(other, Block) else other or 0, array.dtype)
    result[live] = array[pointer.offsets[live]]
    return Block(result)


def _store(program, pointer, value, mask=None):
    live, memory = pointer.lanes(mask), pointer.memory
    offsets = pointer.offsets[live]
    memory.claim(offsets, program)
    require(offsets.size < 2 or np.unique(offsets).size == offsets.size, "two lanes with one address")
    memory.array[offsets] = np.full(live.shape, value.to(memory.array.dtype).data)[live]
    memory.writers[offsets] = program


def _atomic(function, program, pointer, value, mask=None):
    old = _load(program, pointer, mask, 0)
    require((old.data == old.data).all() and (value.data == value.data).all(), "an atomic on a NaN")
    _store(program, pointer, Block(function(old.data, value.data)), mask)
    return old


def _require_exact(magnitude, dtype, *terms):
    """Sums of whole numbers that stay small are the same in every order."""
    require(all((term == np.floor(term)).all() for term in terms), "a sum of fractions")
    require(magnitude <= 2 << ml_dtypes.finfo(dtype).nmant, "a sum that rounds")


def _sum(x, axis=None, keep_dims=False):
    if is_float(x.dtype):
        wide = x.data.astype(np.float64)
        _require_exact(abs(wide).sum(axis), x.dtype, wide)
        return Block(wide.sum(axis, keepdims=keep_dims).astype(x.dtype))
    dtype = x.dtype if x.dtype.itemsize >= 4 else np.int32 if x.dtype.kind == "i" else np.uint32
    return Block(x.data.sum(axis, dtype, keepdims=keep_dims))


def _extreme(function, result_type=None):
    def reduction(x, axis=None, keep_dims=False):
        require(x.data == x.data, "the extreme of a NaN")
        narrow = x.dtype.itemsize < 4
        data = x.data.astype(np.float32 if is_float(x.dtype) else np.int32) if narrow else x.data
        return Block(function(data, axis, keepdims=keep_dims).astype(result_type or data.dtype))

    return reduction


def _reduce(x, axis, combine, keep_dims=False):
    """`combine` must be associative."""
    total = functools.reduce(combine, map(Block, np.moveaxis(x.data, axis, 0)))
    return Block(np.expand_dims(total.data, axis)) if keep_dims else total


def _scan(x, axis, combine, reverse=False):
    step = -1 if reverse else 1
    totals = itertools.accumulate(map(Block, np.moveaxis(x.data, axis, 0)[::step]), combine)
    return Block(np.stack([total.data for total in totals][::step], axis))


def _cumsum(x, axis, reverse=False):
    return _scan(x.to(_sum(x, axis).dtype), axis, operator.add, reverse)


def _sort(x, descending):
    require(x.data == x.data, "the place of a NaN")
    order = np.argsort(x.data.astype(np.float32) if is_float(x.dtype) else x.data)
    return Block(np.take_along_axis(x.data, order, -1)[..., :: -1 if descending else 1])


def _slices(offsets, sizes, strides):
    geometry = zip(map(_number, offsets), sizes, strides, strict=True)
    return tuple(slice(first, first + (size - 1) * stride + 1, stride) for first, size, stride in geometry)


def _insert_slice(whole, part, *geometry):
    result = whole.data.copy()
    result[_slices(*geometry)] = part.data
    return Block(result)


def _dot(a, b, acc=None, out_dtype=None):
    require(a.dtype == b.dtype and len(a.shape) == len(b.shape) > 1, "operands that differ")
    dtype = out_dtype or TYPES["float32" if is_float(a.dtype) else "int32"]
    left, right = a.data.astype(np.float64), b.data.astype(np.float64)
    product = left @ right
    require(acc is None or (acc.dtype, acc.shape) == (dtype, product.shape), "an accumulator that differs")
    start = 0 if acc is None else acc.data.astype(np.float64)
    if is_float(dtype):
        _require_exact(abs(left) @ abs(right) + abs(start), dtype, left, right, np.asarray(start))
        return Block((product + start).astype(dtype))
    return Block((product + start).astype(np.int64).astype(dtype))


def _where(condition, if_true, if_false):
    require(condition.dtype == bool, "a condition that is no boolean")
    if isinstance(if_true, Pointer):
        require(if_true.memory is if_false.memory, "pointers into two arguments")
        return Pointer(if_true.memory, np.where(condition.data, if_true.offsets, if_false.offsets))
    return Block(np.where(condition.data, *_arrays(if_true, if_false)))


def _moving(function):
    return lambda x, *arguments: Block(function(x.data, *arguments))


def counting(*bounds):
    """`range`, whose counter is a scalar in Triton."""
    return (Block(np.int32(i)) for i in range(*map(_number, bounds)))


_ATOMICS = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "xchg": lambda old, new: new,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def language(position=(0, 0, 0), grid=(1, 1, 1)):
    """`tl`, as the program at this position sees it."""
    program = np.ravel_multi_index(position, grid)
    return SimpleNamespace(
        **TYPES,
        program_id=lambda axis: Block(np.int32(position[axis])),
        num_programs=lambda axis: Block(np.int32(grid[axis])),
        load=functools.partial(_load, program),
        store=functools.partial(_store, program),
        debug_barrier=lambda: None,
        arange=lambda start, stop: Block(np.arange(start, stop, dtype=np.int32)),
        full=lambda shape, value, dtype: Block(np.full(shape, value, dtype)),
        broadcast_to=_moving(np.broadcast_to),
        expand_dims=_moving(np.expand_dims),
        reshape=_moving(np.reshape),
        permute=_moving(np.transpose),
        trans=_moving(lambda x: x.swapaxes(-1, -2)),
        abs=_lanewise(np.abs),
        floor=_lanewise(np.floor),
        ceil=_lanewise(np.ceil),
        minimum=_lanewise(np.fmin),
        maximum=_lanewise(np.fmax),
        where=_where,
        sum=_sum,
        max=_extreme(np.max),
        min=_extreme(np.min),
        argmax=_extreme(np.argmax, np.int32),
        argmin=_extreme(np.argmin, np.int32),
        reduce=_reduce,
        dot=_dot,
        associative_scan=_scan,
        cumsum=_cumsum,
        sort=_sort,
        flip=_moving(np.flip),
        gather=lambda x, index, axis: Block(np.take_along_axis(x.data, index.data, axis)),
        join=_lanewise(lambda a, b: np.stack([a, b], -1)),
        interleave=_lanewise(lambda a, b: np.stack([a, b], -1).reshape(*a.shape[:-1], -1)),
        split=lambda x: (x[..., 0], x[..., 1]),
        extract_slice=lambda x, *geometry: x[_slices(*geometry)],
        insert_slice=_insert_slice,
        histogram=lambda x, bins: Block(np.bincount(x.data, minlength=bins).astype(np.int32)),
        make_block_ptr=BlockPointer,
        **{f"atomic_{kind}": functools.partial(_atomic, function, program) for kind, function in _ATOMICS.items()},
    )
