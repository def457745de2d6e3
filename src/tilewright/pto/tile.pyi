# Generated from the instruction table by `make reference`.
from collections.abc import Sequence
from typing import Literal, overload

from tilewright.pto.cube import get_scale_addr as get_scale_addr
from tilewright.pto.debugging import print_tile as print
from tilewright.pto.memory import PartitionTensorView, TensorView
from tilewright.pto.scalars import Scalar
from tilewright.pto.handles import Tile
from tilewright.pto.handles import assign as assign
from tilewright.pto.handles import reshape as reshape
from tilewright.pto.handles import subview as subview

def add(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TADD: Sum.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8.
    """

def sub(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TSUB: Difference.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8.
    """

def mul(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TMUL: Product.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 ui16 ui32 ui64.
    """

def div(src0: Tile, src1: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TDIV: Quotient.

    A2/A3: f16 f32. A5: f16 f32 i16 i32 i64 ui16 ui32 ui64. `precision` is one of default, high_precision. Integer
    quotients round towards zero; by zero they are unspecified.
    """

def fmod(src0: Tile, src1: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TFMOD: Remainder with the dividend's sign.

    A2/A3: f32. A5: f16 f32 i16 i32 ui16 ui32. `precision` is one of default, high_precision. Exact here. The chip
    subtracts a rounded multiple, which differs once the quotient passes 2^24.
    """

def rem(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TREM: Remainder with the divisor's sign.

    A2/A3: f32 i32. A5: f16 f32 i16 i32 i64 ui16 ui32 ui64. `precision` is one of default, high_precision. Exact
    here. The chip subtracts a rounded multiple, which differs once the quotient passes 2^24. For i64 the result has
    the dividend's sign, as in A5's implementation.
    """

def pow(base: Tile, exp: Tile, dst: Tile, *, tmp: Tile | None = None, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TPOW: Power.

    A2/A3: f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. `precision` is one of default,
    high_precision. Floats follow C's `pow`. Integers wrap, and a negative exponent gives 0 unless the base is 1 or
    -1.
    """

def max(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TMAX: Maximum.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Against a NaN the other operand
    wins, as in Triton; the specification leaves it open.
    """

def min(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TMIN: Minimum.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Against a NaN the other operand
    wins, as in Triton; the specification leaves it open.
    """

def bit_and(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TAND: Bitwise and.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i8 ui16 ui32 ui8.
    """

def bit_or(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TOR: Bitwise or.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i8 ui16 ui32 ui8.
    """

def bit_xor(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TXOR: Bitwise exclusive or.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i8 ui16 ui32 ui8.
    """

def bit_shl(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TSHL: Shift left.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i64 i8 ui16 ui32 ui64 ui8. The specification leaves open a count
    that is negative, or the width or more. Here it shifts every bit out.
    """

def bit_shr(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TSHR: Shift right.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i64 i8 ui16 ui32 ui64 ui8. The specification leaves open a count
    that is negative, or the width or more. Here it shifts every bit out.
    """

def adds(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TADDS: Sum with a scalar.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8.
    """

def subs(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TSUBS: Tile minus a scalar.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8.
    """

def muls(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TMULS: Product with a scalar.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 ui16 ui32 ui64.
    """

@overload
def divs(src: Tile, scalar: Scalar | float, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TDIVS: Tile divided by a scalar.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32 i64 ui16 ui32 ui64. `precision` is one of default, high_precision.
    Integer quotients round towards zero; by zero they are unspecified.
    """

@overload
def divs(scalar: Scalar | float, src: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TDIVS: Scalar divided by a tile.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32 i64 ui16 ui32 ui64. `precision` is one of default, high_precision.
    Integer quotients round towards zero; by zero they are unspecified.
    """

def fmods(src: Tile, scalar: Scalar | float, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TFMODS: Remainder by a scalar, with the dividend's sign.

    A2/A3: f32. A5: f16 f32 i16 i32 ui16 ui32. `precision` is one of default, high_precision. Exact here. The chip
    subtracts a rounded multiple, which differs once the quotient passes 2^24.
    """

def rems(src: Tile, scalar: Scalar | float, dst: Tile, *, tmp: Tile | None = None, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TREMS: Remainder by a scalar, with its sign.

    A2/A3: f32 i32. A5: f16 f32 i16 i32 i64 ui16 ui32 ui64. `precision` is one of default, high_precision. Exact
    here. The chip subtracts a rounded multiple, which differs once the quotient passes 2^24. For i64 the result has
    the dividend's sign, as in A5's implementation.
    """

def pows(base: Tile, exp: Scalar | float, dst: Tile, *, tmp: Tile | None = None, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TPOWS: Power with a scalar exponent.

    A2/A3: f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. `precision` is one of default,
    high_precision. Floats follow C's `pow`. Integers wrap, and a negative exponent gives 0 unless the base is 1 or
    -1.
    """

def maxs(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TMAXS: Maximum with a scalar.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Against a NaN the other operand
    wins, as in Triton; the specification leaves it open.
    """

def mins(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TMINS: Minimum with a scalar.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Against a NaN the other operand
    wins, as in Triton; the specification leaves it open.
    """

def bit_ands(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TANDS: Bitwise and with a scalar.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i8 ui16 ui32 ui8.
    """

def bit_ors(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TORS: Bitwise or with a scalar.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i8 ui16 ui32 ui8.
    """

def bit_xors(src: Tile, scalar: Scalar | float, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TXORS: Bitwise exclusive or with a scalar.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i8 ui16 ui32 ui8.
    """

def bit_shls(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TSHLS: Shift left by a scalar.

    A2/A3: i16 i32 ui16 ui32. A5: i16 i32 i64 i8 ui16 ui32 ui64 ui8. The specification leaves open a count that is
    negative, or the width or more. Here it shifts every bit out.
    """

def bit_shrs(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TSHRS: Shift right by a scalar.

    A2/A3: i16 i32 ui16 ui32. A5: i16 i32 i64 i8 ui16 ui32 ui64 ui8. The specification leaves open a count that is
    negative, or the width or more. Here it shifts every bit out.
    """

def abs(src: Tile, dst: Tile) -> None:
    """TABS: Absolute value.

    A2/A3: f16 f32. A5: f16 f32 i16 i32 i8.
    """

def neg(src: Tile, dst: Tile) -> None:
    """TNEG: Negation.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 ui16 ui32.
    """

def bit_not(src: Tile, dst: Tile) -> None:
    """TNOT: Bitwise complement.

    A2/A3: i16 i32 i8 ui16 ui32 ui8. A5: i16 i32 i8 ui16 ui32 ui8.
    """

def exp(src: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TEXP: Exponential.

    A2/A3: f16 f32. A5: f16 f32. `precision` is one of default, high_precision.
    """

def log(src: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TLOG: Natural logarithm.

    A2/A3: f16 f32. A5: f16 f32. `precision` is one of default, high_precision.
    """

def sqrt(src: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TSQRT: Square root.

    A2/A3: f16 f32. A5: f16 f32. `precision` is one of default, high_precision.
    """

def rsqrt(src: Tile, dst: Tile, *, tmp: Tile | None = None, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TRSQRT: Reciprocal of the square root.

    A2/A3: f16 f32. A5: f16 f32. `precision` is one of default, high_precision. Always a root and a division here.
    Without tmp, A2/A3 uses a coarse approximation.
    """

def recip(src: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TRECIP: Reciprocal.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32. `precision` is one of default, high_precision. Integer quotients
    round towards zero; by zero they are unspecified.
    """

def addc(src0: Tile, src1: Tile, src2: Tile, dst: Tile) -> None:
    """TADDC: src0 + src1 + src2.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32. Floats are computed in f32, and rounded to 16 bits only at the end.
    """

def subc(src0: Tile, src1: Tile, src2: Tile, dst: Tile) -> None:
    """TSUBC: src0 - src1 + src2.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32. Floats are computed in f32, and rounded to 16 bits only at the end.
    """

def addsc(src0: Tile, scalar: Scalar | float, src1: Tile, dst: Tile) -> None:
    """TADDSC: src0 + scalar + src1.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32. Floats are computed in f32, and rounded to 16 bits only at the end.
    """

def subsc(src0: Tile, scalar: Scalar | float, src1: Tile, dst: Tile) -> None:
    """TSUBSC: src0 - scalar + src1.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32. Floats are computed in f32, and rounded to 16 bits only at the end.
    """

def axpy(src: Tile, scalar: Scalar | float, dst: Tile) -> None:
    """TAXPY: src * scalar + dst.

    A2/A3: f16 f32. A5: bf16 f16 f32. An f16 src may be added to an f32 dst. Floats are computed in f32, and rounded
    to 16 bits only at the end.
    """

def muladddst(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TMULADDDST: src0 * src1 + dst.

    A2/A3: f16 f32. A5: f16 f32. Floats are computed in f32, and rounded to 16 bits only at the end. The name is the
    specification's.
    """

def fusedmuladd(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TFUSEDMULADD: src0 * dst + src1.

    A2/A3: f16 f32. A5: f16 f32. Floats are computed in f32, and rounded to 16 bits only at the end. The name is the
    specification's.
    """

def fusedmuladdrelu(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TFUSEDMULADDRELU: max(src0 * dst + src1, 0).

    A2/A3: f16 f32. A5: f16 f32. Floats are computed in f32, and rounded to 16 bits only at the end. The name is the
    specification's.
    """

def relu(src: Tile, dst: Tile) -> None:
    """TRELU: max(src, 0).

    A2/A3: f16 f32 i32. A5: f16 f32 i32. A NaN gives 0.
    """

def subrelu(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TSUBRELU: max(src0 - src1, 0).

    A2/A3: f16 f32. A5: f16 f32. The name is the specification's.
    """

def lrelu(src: Tile, slope: Scalar | float, dst: Tile) -> None:
    """TLRELU: src where it is positive, else src * slope.

    A2/A3: f16 f32. A5: f16 f32. The slope is an f32, which is first rounded to the tile's type.
    """

def prelu(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TPRELU: src0 where it is positive, else src0 * src1.

    A2/A3: f16 f32. A5: f16 f32.
    """

def partadd(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TPARTADD: Sum where both sources are valid, else the one that is.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8.
    """

def partmul(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TPARTMUL: Product where both sources are valid, else the one that is.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

def partmax(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TPARTMAX: Maximum where both sources are valid, else the one that is.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Against a NaN the other operand
    wins, as in Triton; the specification leaves it open.
    """

def partmin(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TPARTMIN: Minimum where both sources are valid, else the one that is.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Against a NaN the other operand
    wins, as in Triton; the specification leaves it open.
    """

def partargmax(src0: Tile, src1: Tile, src0_idx: Tile, src1_idx: Tile, dst: Tile, dst_idx: Tile) -> None:
    """TPARTARGMAX: Maximum of two partly valid tiles, with the index that goes with it.

    A2/A3: f16 f32. A5: f16 f32. src0 wins a tie, as on both chips, though the specification says src1. With a NaN,
    src1 wins.
    """

def partargmin(src0: Tile, src1: Tile, src0_idx: Tile, src1_idx: Tile, dst: Tile, dst_idx: Tile) -> None:
    """TPARTARGMIN: Minimum of two partly valid tiles, with the index that goes with it.

    A2/A3: f16 f32. A5: f16 f32. src0 wins a tie, as on both chips, though the specification says src1. With a NaN,
    src1 wins.
    """

def cmp(src0: Tile, src1: Tile, dst: Tile, *, cmp_mode: Literal['eq', 'ne', 'lt', 'le', 'gt', 'ge'] | str = 'eq') -> None:
    """TCMP: Compare two tiles.

    A2/A3: f16 f32 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. `cmp_mode` is one of eq, ne, lt, le, gt,
    ge. Lane j of a row is bit j % 8 of byte j // 8 in the mask's row. A2/A3 tests i32 for equality in every mode,
    so only eq is accepted there.
    """

@overload
def cmps(src: Tile, scalar: Scalar | float, dst: Tile, *, cmp_mode: Literal['eq', 'ne', 'lt', 'le', 'gt', 'ge'] | str = 'eq') -> None:
    """TCMPS: Compare a tile with a scalar.

    A2/A3: f16 f32 i16 i32 ui16. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. `cmp_mode` is one of eq, ne,
    lt, le, gt, ge. Lane j of a row is bit j % 8 of byte j // 8 in the mask's row. A2/A3 tests i32 for equality in
    every mode, so only eq is accepted there. It compares the bits of 16-bit integers as f16, which agrees with the
    result here from 0 to 31744.
    """

@overload
def cmps(src0: Tile, src1: Tile, dst: Tile, *, cmp_mode: Literal['eq', 'ne', 'lt', 'le', 'gt', 'ge'] | str = 'eq') -> None:
    """TCMPS: Compare a tile with the first element of another.

    A2/A3: f16 f32 i16 i32 ui16. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. `cmp_mode` is one of eq, ne,
    lt, le, gt, ge. Lane j of a row is bit j % 8 of byte j // 8 in the mask's row. A2/A3 tests i32 for equality in
    every mode, so only eq is accepted there. It compares the bits of 16-bit integers as f16, which agrees with the
    result here from 0 to 31744.
    """

def sel(mask: Tile, src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TSEL: src0 where the mask is set, else src1.

    A2/A3: bf16 f16 f32 i16 i32 ui16 ui32. A5: bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Lane
    j of a row is bit j % 8 of byte j // 8 in the mask's row.
    """

def sels(mask: Tile, src: Tile, scalar: Scalar | float, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TSELS: src where the mask is set, else a scalar.

    A2/A3: bf16 f16 f32 i16 i32 ui16 ui32. A5: f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. Lane j of a row is bit j %
    8 of byte j // 8 in the mask's row.
    """

def cvt(src: Tile, dst: Tile, *, tmp: Tile | None = None, rmode: Literal['CAST_RINT', 'NONE', 'RINT', 'ROUND', 'FLOOR', 'CEIL', 'TRUNC', 'ODD'] | str = 'CAST_RINT', sat_mode: Literal['ON', 'OFF'] | str | None = None) -> None:
    """TCVT: Convert; from f32 to f32, round to a whole number.

    A2/A3: !pto.i4x2 bf16 f16 f32 i16 i32 i64 i8 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.hif8 bf16 f16 f32
    f8E4M3FN f8E5M2 i16 i32 i64 i8 ui32 ui8. `rmode` is one of CAST_RINT, NONE, RINT, ROUND, FLOOR, CEIL, TRUNC,
    ODD. `sat_mode` is one of ON, OFF. RINT and CAST_RINT round ties to even, and ROUND rounds them away from zero.
    ODD, from f32 to f16, cuts and then sets the last bit if anything was lost. NONE, and ODD between other types,
    cut towards zero for an integer result and are RINT otherwise. Whatever the mode, fp8 results and i32 to f16 use
    RINT, and hif8 results use ROUND. Without sat_mode, f16 to i8, ui8 or i16, f32 to i16, i32 to i16 and i64 to i32
    are OFF, and the rest ON. ON clamps to the largest finite number, but f8E5M2 and hif8 keep infinities, and f32
    is never clamped. OFF lets a float overflow and an integer wrap; a float is first clamped to i32 (i64 for an i64
    result), so infinity wraps to -1. The 4-bit types always clamp. NaN becomes 0 in a type without one. The A2 and
    A3 header describes ON only for integer results, and its test generator clamps floats too. We clamp, but such a
    card may overflow to infinity; OFF means the same everywhere. A tile of a 4-bit type counts pairs, so it has
    half the columns of the other operand. `!pto.i4x2` is our spelling of `int4b_t`.
    """

def addreluconv(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TADDReluConv: Add, clamp at zero and narrow.

    A2/A3: f16 f32 i16. A5: f16 f32 i16. f32 to f16, or f16 or i16 to i8. The sum is taken in the sources' type, so
    that of two i16 wraps. Narrowing rounds ties to even, and saturates.
    """

def adddeqrelu(src0: Tile, src1: Tile, deq_scale: Scalar | float, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TAddDeqRelu: Add integers, scale, clamp at zero and narrow to f16.

    A2/A3: i32. A5: i32. The sum wraps, and is scaled in f32. Narrowing rounds ties to even, and saturates.
    """

@overload
def quant(src: Tile, fp: Tile, dst: Tile, *, tmp: Tile | None = None, quant_type: Literal['INT8_SYM'] | str) -> None:
    """TQUANT: Scale each row and round to i8.

    A2/A3: f32. A5: f32. `quant_type` is one of INT8_SYM. It multiplies by fp, which is the reciprocal of the
    quantisation step. Of each row of parameters only the first element counts. Ties round to even, results
    saturate, and NaN becomes 0. A2 and A3 use src as working space: synchronise it as written, and don't read it
    again.
    """

@overload
def quant(src: Tile, fp: Tile, offset: Tile, dst: Tile, *, tmp: Tile | None = None, quant_type: Literal['INT8_ASYM'] | str) -> None:
    """TQUANT: Scale each row, add its offset and round to ui8.

    A2/A3: f32. A5: f32. `quant_type` is one of INT8_ASYM. The offset is added before rounding. It multiplies by fp,
    which is the reciprocal of the quantisation step. Of each row of parameters only the first element counts. Ties
    round to even, results saturate, and NaN becomes 0. A2 and A3 use src as working space: synchronise it as
    written, and don't read it again.
    """

def dequant(src: Tile, scale: Tile, offset: Tile, dst: Tile) -> None:
    """TDEQUANT: Subtract each row's offset, then multiply by its scale.

    A2/A3: i16 i8. A5: i16 i8. Of each row of parameters only the first element counts.
    """

@overload
def quant_mx(src: Tile, dst: Tile, exp: Tile, max: Tile, scaling: Tile, *, quant_type: Literal['MXFP8', 'MXFP4_E2M1'] | str, quant_scale_alg: Literal['ocp', 'nv'] | str = 'ocp', grp_axis: Literal['axis1', 'axis0'] | str = 'axis1', interleave: bool = False) -> None:
    """TQUANT_DN: Quantise to MXFP8 or MXFP4, with a power of two for each 32 numbers of a row or column.

    A5: bf16 f16 f32. `quant_type` is one of MXFP8, MXFP4_E2M1. `quant_scale_alg` is one of ocp, nv. `grp_axis` is
    one of axis1, axis0. dst gets f8E4M3FN or pairs of f4E2M1, rounded to even and saturated. For each group, exp
    gets the E8M0 scale, max the largest magnitude and scaling the scale's reciprocal. With axis1 these are M x
    N/32, or all in one row if the tile has one row; with axis0 they are M/32 x N, and interleave makes exp M/64 x
    2N by alternating the bytes of two rows. A last group that is cut short counts as filled with zeros. ocp gives
    the largest magnitude the element type's top exponent, so it may saturate; nv rounds the scale up so that
    nothing does. A group with a NaN has the scale 255, and becomes NaN in fp8 and 6 in fp4. max and scaling are the
    chip's working space: for f16, scaling holds bf16 bits, and so does max under ocp. The chip may pack them
    differently, and clears the padding of a 16-bit src.
    """

@overload
def quant_mx(src: Tile, dst: Tile, exp: Tile, max: Tile, scaling: Tile, exp_zz: Tile, *, quant_type: Literal['MXFP8'] | str, store_mode: Literal['nz'] | str) -> None:
    """TQUANT: Quantise rows to MXFP8, and also write the scales in the cube's order.

    A5: bf16 f16 f32. `quant_type` is one of MXFP8. `store_mode` is one of nz. From its first byte, exp_zz gets the
    M x N/32 scales in row-major boxes of 16 x 2, in row-major order.
    """

def quant_hif4(src: Tile, dst: Tile, exp: Tile, max: Tile, scaling: Tile) -> None:
    """TQUANT_HIF4: Quantise to HiFloat4, with three levels of scales for each 64 numbers of a row.

    A5: bf16. The spelling is our own. The vendor implements it only for the chip after A5; we offer it on A5. A
    number is its f4E1M2 code, times its group's E6M2 scale (bias 48; 255 is NaN), doubled if the bit for its 8
    numbers is set, and again if the bit for its 4 is. For G groups in row-major order, exp gets from its first
    byte: the G scales, 16 bits each; G bytes of bits for 8 numbers; G zeros; 2G bytes of bits for 4 numbers; and
    for the cube, 64 bytes for each 16 groups, of which the first 32 alternate scales and bits for 8, and the rest
    are the bits for 4. max gets the largest magnitude of each 4, then of each 8. scaling gets the factor for each
    2.
    """

def rowsum(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWSUM: Sum of each row.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32 i64 ui64. The order of the lanes is unspecified. 16-bit floats are
    accumulated in f32 here.
    """

def rowprod(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWPROD: Product of each row.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32. The order of the lanes is unspecified. 16-bit floats are
    accumulated in f32 here.
    """

def rowmax(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWMAX: Maximum of each row.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32 i64 i8 ui64 ui8. NaNs are passed over; the specification leaves them
    open.
    """

def rowmin(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWMIN: Minimum of each row.

    A2/A3: f16 f32 i16 i32. A5: f16 f32 i16 i32 i64 i8 ui64 ui8. NaNs are passed over; the specification leaves them
    open.
    """

@overload
def rowargmax(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWARGMAX: Index of the maximum of each row.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 ui16 ui32. The first of equal lanes wins. NaNs are passed over,
    and where all are NaN the index is 0.
    """

@overload
def rowargmax(src: Tile, dst: Tile, dst_idx: Tile, *, tmp: Tile | None = None) -> None:
    """TROWARGMAX: Maximum of each row, and its index.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 ui16 ui32. The first of equal lanes wins. NaNs are passed over,
    and where all are NaN the index is 0.
    """

@overload
def rowargmin(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWARGMIN: Index of the minimum of each row.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 ui16 ui32. The first of equal lanes wins. NaNs are passed over,
    and where all are NaN the index is 0.
    """

@overload
def rowargmin(src: Tile, dst: Tile, dst_idx: Tile, *, tmp: Tile | None = None) -> None:
    """TROWARGMIN: Minimum of each row, and its index.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 ui16 ui32. The first of equal lanes wins. NaNs are passed over,
    and where all are NaN the index is 0.
    """

def colsum(src: Tile, dst: Tile, *, tmp: Tile | None = None, is_binary: bool = False) -> None:
    """TCOLSUM: Sum of each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. 16-bit floats are accumulated in f32
    here. With isBinary, rows are added in pairs, level by level, through tmp on both chips. An odd row joins the
    last pair, as on A5; A2/A3 adds it to the first.
    """

def colprod(src: Tile, dst: Tile) -> None:
    """TCOLPROD: Product of each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 ui16 ui32. The order of the lanes is unspecified. 16-bit floats
    are accumulated in f32 here.
    """

def colmax(src: Tile, dst: Tile) -> None:
    """TCOLMAX: Maximum of each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. NaNs are passed over; the
    specification leaves them open.
    """

def colmin(src: Tile, dst: Tile) -> None:
    """TCOLMIN: Minimum of each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. NaNs are passed over; the
    specification leaves them open.
    """

@overload
def colargmax(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TCOLARGMAX: Index of the maximum of each column.

    A2/A3: f16 f32 ui16 ui32. A5: f16 f32 i16 i32 i8 ui16 ui32 ui8. The first of equal lanes wins. NaNs are passed
    over, and where all are NaN the index is 0.
    """

@overload
def colargmax(src: Tile, dst: Tile, dst_idx: Tile, *, tmp: Tile | None = None) -> None:
    """TCOLARGMAX: Maximum of each column, and its index.

    A2/A3: f16 f32 ui16 ui32. A5: f16 f32 i16 i32 ui16 ui32. The first of equal lanes wins. NaNs are passed over,
    and where all are NaN the index is 0.
    """

@overload
def colargmin(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TCOLARGMIN: Index of the minimum of each column.

    A2/A3: f16 f32 ui16 ui32. A5: f16 f32 i16 i32 i8 ui16 ui32 ui8. The first of equal lanes wins. NaNs are passed
    over, and where all are NaN the index is 0.
    """

@overload
def colargmin(src: Tile, dst: Tile, dst_idx: Tile, *, tmp: Tile | None = None) -> None:
    """TCOLARGMIN: Minimum of each column, and its index.

    A2/A3: f16 f32 ui16 ui32. A5: f16 f32 i16 i32 ui16 ui32. The first of equal lanes wins. NaNs are passed over,
    and where all are NaN the index is 0.
    """

def pairreducesum(src: Tile, dst: Tile) -> None:
    """TPairReduceSum: Sums of neighbouring lanes in the first half of each row, zeros in the rest.

    A2/A3: f16 f32. A5: f16 f32. As specified, an odd last lane is added to 0. The chips' implementations write
    neither that sum nor the zeros. The name is the specification's.
    """

def histogram(src: Tile, idx: Tile, dst: Tile, *, byte: int = 1, is_msb: bool = True) -> None:
    """THISTOGRAM: Cumulative histogram of one byte, for each row.

    A5: ui16 ui32. `byte` is one of 1, 0, 2, 3. Bin b counts the lanes whose byte is at most b: the specification
    omits this, but the vendor's tests and simulator agree on it. Only lanes whose higher bytes match idx count. For
    ui16, idx is a DN column with each row's high byte; for ui32, the first element of row i is byte 3 - i, for all
    rows of src. isMSB = false is the older spelling of byte = 0.
    """

def expands(scalar: Scalar | float, dst: Tile) -> None:
    """TEXPANDS: Fill with a scalar: the valid region in UB, the whole tile in L1.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8.
    """

def rowexpand(src: Tile, dst: Tile) -> None:
    """TROWEXPAND: Repeat the first column across the tile.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64
    ui8.
    """

def colexpand(src: Tile, dst: Tile) -> None:
    """TCOLEXPAND: Repeat the first row down the tile.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64
    ui8.
    """

def rowexpandadd(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWEXPANDADD: src0 + src1, where one source has a value for each row.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. That source is one DN column, or ND with 32
    valid bytes in each row, which repeat along it. As in PTOAS, src1 may be a wider ND tile, of which only the
    first 32 bytes of each row count.
    """

def colexpandadd(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TCOLEXPANDADD: src0 + src1, where one source has a value for each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

def rowexpandsub(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWEXPANDSUB: src0 - src1, where one source has a value for each row.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. That source is one DN column, or ND with 32
    valid bytes in each row, which repeat along it. As in PTOAS, src1 may be a wider ND tile, of which only the
    first 32 bytes of each row count.
    """

def colexpandsub(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TCOLEXPANDSUB: src0 - src1, where one source has a value for each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

def rowexpandmul(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWEXPANDMUL: src0 * src1, where one source has a value for each row.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. That source is one DN column, or ND with 32
    valid bytes in each row, which repeat along it. As in PTOAS, src1 may be a wider ND tile, of which only the
    first 32 bytes of each row count.
    """

def colexpandmul(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TCOLEXPANDMUL: src0 * src1, where one source has a value for each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

def rowexpanddiv(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TROWEXPANDDIV: src0 / src1, where one source has a value for each row.

    A2/A3: f16 f32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. `precision` is one of default, high_precision. That
    source is one DN column, or ND with 32 valid bytes in each row, which repeat along it. As in PTOAS, src1 may be
    a wider ND tile, of which only the first 32 bytes of each row count.
    """

def colexpanddiv(src0: Tile, src1: Tile, dst: Tile, *, precision: Literal['default', 'high_precision'] | str = 'default') -> None:
    """TCOLEXPANDDIV: src0 / src1, where one source has a value for each column.

    A2/A3: f16 f32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. `precision` is one of default, high_precision.
    """

def rowexpandmax(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWEXPANDMAX: max(src0, src1), where one source has a value for each row.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. That source is one DN column, or ND with 32
    valid bytes in each row, which repeat along it. As in PTOAS, src1 may be a wider ND tile, of which only the
    first 32 bytes of each row count.
    """

def colexpandmax(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TCOLEXPANDMAX: max(src0, src1), where one source has a value for each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

def rowexpandmin(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWEXPANDMIN: min(src0, src1), where one source has a value for each row.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. That source is one DN column, or ND with 32
    valid bytes in each row, which repeat along it. As in PTOAS, src1 may be a wider ND tile, of which only the
    first 32 bytes of each row count.
    """

def colexpandmin(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TCOLEXPANDMIN: min(src0, src1), where one source has a value for each column.

    A2/A3: f16 f32 i16 i32. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

def rowexpandexpdif(src0: Tile, src1: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TROWEXPANDEXPDIF: exp(src0 - src1), where one source has a value for each row.

    A2/A3: f16 f32. A5: f16 f32. That source is one DN column, or ND with 32 valid bytes in each row, which repeat
    along it. As in PTOAS, src1 may be a wider ND tile, of which only the first 32 bytes of each row count.
    """

def colexpandexpdif(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TCOLEXPANDEXPDIF: exp(src0 - src1), where one source has a value for each column.

    A2/A3: f16 f32. A5: f16 f32.
    """

def ci(start: Scalar | float, dst: Tile, *, tmp: Tile | None = None, descending: bool = False) -> None:
    """TCI: Count up or down from a scalar.

    A2/A3: bf16 f16 f32 i16 i32 ui16 ui32. A5: i16 i32 ui16 ui32.
    """

def tri(diagonal: Scalar | float, dst: Tile, *, upper_or_lower: int = 0) -> None:
    """TTRI: Ones in a triangle, zeros elsewhere.

    A2/A3: f16 f32 i16 i32 ui16 ui32. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. `upper_or_lower` is one of
    0, 1. Lane (i, j) is 1 where j <= i + diagonal, or with upperOrLower = 1 where j >= i + diagonal.
    """

def random(key0: Scalar | float, key1: Scalar | float, counter0: Scalar | float, counter1: Scalar | float, counter2: Scalar | float, counter3: Scalar | float, dst: Tile, *, rounds: int = 10) -> None:
    """TRANDOM: Random bits from Philox4x32.

    A5: i32 ui32. `rounds` is one of 10, 7. Each four lanes of a row are the words of one 128-bit counter, and the
    next four take the next counter. A row of n lanes advances it by 64 * ((n - 1) // 256) + (n - 1) % 64 + 1, so
    rows repeat numbers unless that reaches n / 4. This is A5's order; the vendor's CPU simulator has another.
    """

def load(src: PartitionTensorView | TensorView, dst: Tile, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None) -> None:
    """TLOAD: Copy the valid region from global memory.

    A2/A3: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2
    !pto.hif8 !pto.i4x2 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64 ui8. A view has 1 to 5 axes,
    which its layout folds into rows and columns: in `nd` all but the last are rows. A view without a layout takes
    the one that the tile calls for. A view of another shape than the valid region, but of as many elements, is
    taken row after row. Of any other valid region that exceeds the view, only what lies in both is moved, with a
    warning. An unboxed tile with a pad value gets it up to the next 32 bytes of each row, and no further. As in
    PTOAS, a row-major view without a layout may also fill a ZN tile, or an NZ one in UB; a card can't. The clauses
    from `pad_mode` to `init_condition` are read and dropped, as PTOAS makes no code for them.
    """

@overload
def store(src: Tile, dst: PartitionTensorView | TensorView, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None, atomic_type: Literal['atomic_none', 'atomic_add'] | str = 'atomic_none', st_phase: Literal['unspecified', 'partial', 'final'] | str = 'unspecified', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TSTORE: Copy the valid region to global memory, or add it atomically.

    A2/A3: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2
    !pto.hif8 !pto.i4x2 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64 ui8. `atomic_type` is one of
    atomic_none, atomic_add. `st_phase` is one of unspecified, partial, final. `relu_pre_mode` is one of no_relu,
    normal_relu. A view has 1 to 5 axes, which its layout folds into rows and columns: in `nd` all but the last are
    rows. A view without a layout takes the one that the tile calls for. A view of another shape than the valid
    region, but of as many elements, is taken row after row. Of any other valid region that exceeds the view, only
    what lies in both is moved, with a warning. `stPhase` changes no result. As PTOAS does, it lets an accumulator
    of i32 be stored as f16 without a scale, which the ISA does not list.
    """

@overload
def store(src: Tile, pre_quant_scalar: Scalar | float, dst: PartitionTensorView | TensorView, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None, atomic_type: Literal['atomic_none', 'atomic_add'] | str = 'atomic_none', st_phase: Literal['unspecified', 'partial', 'final'] | str = 'unspecified', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TSTORE: Quantise an accumulator on its way to global memory.

    A2/A3: f32 i32. A5: f32 i32. `atomic_type` is one of atomic_none, atomic_add. `st_phase` is one of unspecified,
    partial, final. `relu_pre_mode` is one of no_relu, normal_relu. See `tmov` for the parameters.
    """

def store_fp(src: Tile, fp: Tile, dst: PartitionTensorView | TensorView, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None, atomic_type: Literal['atomic_none', 'atomic_add'] | str = 'atomic_none', st_phase: Literal['unspecified', 'partial', 'final'] | str = 'unspecified', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TSTORE_FP: Quantise an accumulator, each column in its own way, on its way to global memory.

    A2/A3: f32 i32. A5: f32 i32. `atomic_type` is one of atomic_none, atomic_add. `st_phase` is one of unspecified,
    partial, final. `relu_pre_mode` is one of no_relu, normal_relu. See `tmov` for the parameters.
    """

def prefetch(src: PartitionTensorView | TensorView, dst: Tile, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None) -> None:
    """TPREFETCH: Bring a view into the cache, by way of a tile.

    A2/A3: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2
    !pto.hif8 !pto.i4x2 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64 ui8. The specification leaves
    open what dst then holds. Here it is as much of the view as fits.
    """

@overload
def mgather(mem: PartitionTensorView | TensorView, idx: Tile, dst: Tile, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None, coalesce: Literal['elem', 'row'] | str = 'elem', gather_oob: Literal['undefined', 'clamp', 'wrap', 'zero'] | str = 'undefined') -> None:
    """MGATHER: Read rows or elements of global memory by index.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32
    ui8. `coalesce` is one of elem, row. `gather_oob` is one of undefined, clamp, wrap, zero. Indices count as
    unsigned. With `coalesce = row` each names a row of the table; text without the mode means that if idx is one DN
    column. An `undefined` index past the table is followed like any other address. A card of A5 moves only whole
    rows of a table without gaps, between it and UB; for any other, the C++ is refused or traps.
    """

@overload
def mgather(mem: PartitionTensorView | TensorView, idx: PartitionTensorView | TensorView, scratch: PartitionTensorView | TensorView, dst: Tile, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None, coalesce: Literal['elem', 'row'] | str = 'elem', gather_oob: Literal['undefined', 'clamp', 'wrap', 'zero'] | str = 'undefined') -> None:
    """MGATHER: Read rows or elements of global memory into L1, by indices that lie in global memory.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32
    ui8. `coalesce` is one of elem, row. `gather_oob` is one of undefined, clamp, wrap, zero. Spelt as in later
    PTOAS. A card stages single elements in `scratch`, which has the size of dst.
    """

def mscatter(src: Tile, idx: Tile, mem: PartitionTensorView | TensorView, *, offsets: Sequence[Scalar | int] | None = None, sizes: Sequence[Scalar | int] | None = None, coalesce: Literal['elem', 'row'] | str = 'elem', scatter_oob: Literal['undefined', 'skip', 'clamp', 'wrap'] | str = 'undefined', scatter_atomic_op: Literal['none', 'add', 'max', 'min'] | str = 'none', scatter_conflict: Literal['last', 'default'] | str = 'last') -> None:
    """MSCATTER: Write rows or elements of global memory by index, or combine them with it atomically.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32
    ui8. `coalesce` is one of elem, row. `scatter_oob` is one of undefined, skip, clamp, wrap. `scatter_atomic_op`
    is one of none, add, max, min. `scatter_conflict` is one of last, default. Indices count as unsigned. With
    `coalesce = row` each names a row of the table; text without the mode means that if idx is one DN column. An
    `undefined` index past the table is followed like any other address. A card of A5 moves only whole rows of a
    table without gaps, between it and UB; for any other, the C++ is refused or traps. Of several writes to one
    place the last stays, whatever `scatterConflict` says.
    """

def fillpad(src: Tile, dst: Tile) -> None:
    """TFILLPAD: Copy the valid region, and fill the rest with dst's pad value.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2 !pto.hif8
    !pto.i4x2 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32 ui8. Every column of dst's valid rows is written.
    `max` and `min` are the infinities of a float type, the limits of an integer type, and zero in fp8 and the coded
    types. In L1, give one NZ tile as both operands: all of it outside the valid region becomes zero.
    """

def fillpad_expand(src: Tile, dst: Tile) -> None:
    """TFILLPAD_EXPAND: Copy the valid region into a larger tile, and fill the rest with its pad value.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2 !pto.hif8
    !pto.i4x2 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32 ui8. Every column of dst's valid rows is written.
    `max` and `min` are the infinities of a float type, the limits of an integer type, and zero in fp8 and the coded
    types.
    """

def fillpad_inplace(src: Tile, dst: Tile) -> None:
    """TFILLPAD_INPLACE: Fill dst outside src's valid region with dst's pad value.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2 !pto.hif8
    !pto.i4x2 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32 ui8. It copies nothing, so src and dst should share
    their bytes. Every column of dst's valid rows is written. `max` and `min` are the infinities of a float type,
    the limits of an integer type, and zero in fp8 and the coded types.
    """

@overload
def mov(src: Tile, dst: Tile, *, mode: Literal['single_mode_vec0', 'single_mode_vec1', 'dual_mode_split_m', 'dual_mode_split_n'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TMOV: Copy a tile, changing its buffer or layout.

    A2/A3: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2
    !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64 ui8. `mode` is one of single_mode_vec0,
    single_mode_vec1, dual_mode_split_m, dual_mode_split_n. `relu_pre_mode` is one of no_relu, normal_relu. It moves
    the valid region of an accumulator, and otherwise that of `dst`. A dual `accToVecMode` sends the first half of
    the rows or columns to one vector core, and the rest to the other. Pairs of fp4 move as bytes, so they must run
    along K in L1 already. A tile's `compact` mode doesn't change where its elements lie.
    """

@overload
def mov(src: Tile, pre_quant_scalar: Scalar | float, dst: Tile, *, mode: Literal['single_mode_vec0', 'single_mode_vec1'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TMOV: Copy a tile, changing its buffer or layout, quantising it.

    A2/A3: f32 i32. A5: f32 i32. `mode` is one of single_mode_vec0, single_mode_vec1. `relu_pre_mode` is one of
    no_relu, normal_relu. A quantisation parameter has 64 bits. Bits 31 to 13 are the scale, the top of an f32. For
    8-bit integers the product is rounded to even and held to 9 bits, the signed offset in bits 45 to 37 is added,
    and the sum saturates as i8 if bit 46 is set, else as ui8. i16 is instead shifted right by 1 more than bits 35
    to 32. Finite numbers saturate in f16 and the 8-bit floats. ReLU comes last. `fp` holds a parameter for each
    column of the accumulator, whatever its type says.
    """

@overload
def mov(src: Tile, fp: Tile, dst: Tile, *, mode: Literal['single_mode_vec0', 'single_mode_vec1'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TMOV: Copy a tile, changing its buffer or layout, quantising each column in its own way.

    A2/A3: f32 i32. A5: f32 i32. `mode` is one of single_mode_vec0, single_mode_vec1. `relu_pre_mode` is one of
    no_relu, normal_relu. See `tmov` for the parameters.
    """

def mov_fp(src: Tile, fp: Tile, dst: Tile, *, mode: Literal['single_mode_vec0', 'single_mode_vec1'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TMOV_FP: Copy a tile, changing its buffer or layout, quantising each column in its own way.

    A2/A3: f32 i32. A5: f32 i32. `mode` is one of single_mode_vec0, single_mode_vec1. `relu_pre_mode` is one of
    no_relu, normal_relu. See `tmov` for the parameters.
    """

@overload
def extract(src: Tile, dst: Tile, index_row: Scalar | float, index_col: Scalar | float, *, mode: Literal['single_mode_vec0', 'single_mode_vec1', 'dual_mode_split_m', 'dual_mode_split_n'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TEXTRACT: Copy a window of a tile.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2 !pto.hif8
    bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32 ui8. `mode` is one of single_mode_vec0, single_mode_vec1,
    dual_mode_split_m, dual_mode_split_n. `relu_pre_mode` is one of no_relu, normal_relu. The window has the valid
    shape of `dst`, or of `src` in a dual `accToVecMode`, and must lie inside `src`.
    """

@overload
def extract(src: Tile, dst: Tile, index_row: Scalar | float, index_col: Scalar | float, pre_quant_scalar: Scalar | float, *, mode: Literal['single_mode_vec0', 'single_mode_vec1'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TEXTRACT: Copy a window of a tile, quantising it.

    A2/A3: f32 i32. A5: f32 i32. `mode` is one of single_mode_vec0, single_mode_vec1. `relu_pre_mode` is one of
    no_relu, normal_relu.
    """

@overload
def extract(src: Tile, dst0: Tile, dst1: Tile, row0: Scalar | float, col0: Scalar | float, row1: Scalar | float, col1: Scalar | float) -> None:
    """TEXTRACT: Copy two windows of a tile into NZ tiles.

    A2/A3: bf16 f16 f32 i32 i8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2 !pto.hif8 bf16 f16 f32
    f8E4M3FN f8E5M2 i32 i8.
    """

def extract_fp(src: Tile, fp: Tile, dst: Tile, index_row: Scalar | float, index_col: Scalar | float, *, mode: Literal['single_mode_vec0', 'single_mode_vec1'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TEXTRACT_FP: Copy a window of a tile, quantising each column in its own way.

    A2/A3: f32 i32. A5: f32 i32. `mode` is one of single_mode_vec0, single_mode_vec1. `relu_pre_mode` is one of
    no_relu, normal_relu. See `tmov` for the parameters.
    """

@overload
def insert(src: Tile, dst: Tile, index_row: Scalar | float, index_col: Scalar | float, *, mode: Literal['single_mode_vec0', 'single_mode_vec1', 'dual_mode_split_m', 'dual_mode_split_n'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TINSERT: Copy a tile into a window of another.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: !pto.f4E1M2x2 !pto.f4E2M1x2 !pto.f8E8M0 !pto.hif4x2 !pto.hif8
    bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32 ui8. `mode` is one of single_mode_vec0, single_mode_vec1,
    dual_mode_split_m, dual_mode_split_n. `relu_pre_mode` is one of no_relu, normal_relu. The window has the valid
    shape of `src`, halved in a dual `accToVecMode`, and must lie inside `dst`. The ISA's split modes give the same
    result, and have no spelling.
    """

@overload
def insert(src: Tile, dst: Tile, index_row: Scalar | float, index_col: Scalar | float, pre_quant_scalar: Scalar | float, *, mode: Literal['single_mode_vec0', 'single_mode_vec1'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TINSERT: Copy a tile into a window of another, quantising it.

    A2/A3: f32 i32. A5: f32 i32. `mode` is one of single_mode_vec0, single_mode_vec1. `relu_pre_mode` is one of
    no_relu, normal_relu.
    """

def insert_fp(src: Tile, fp: Tile, dst: Tile, index_row: Scalar | float, index_col: Scalar | float, *, mode: Literal['single_mode_vec0', 'single_mode_vec1'] | str = 'single_mode_vec0', relu_pre_mode: Literal['no_relu', 'normal_relu'] | str = 'no_relu') -> None:
    """TINSERT_FP: Copy a tile into a window of another, quantising each column in its own way.

    A2/A3: f32 i32. A5: f32 i32. `mode` is one of single_mode_vec0, single_mode_vec1. `relu_pre_mode` is one of
    no_relu, normal_relu. See `tmov` for the parameters.
    """

def mov_zz(src: Tile, dst: Tile, *, tmp: Tile | None = None, grp_axis: Literal['axis1', 'axis0'] | str = 'axis1') -> None:
    """TMOV: Repack MX scales into the 16 x 2 boxes that the cube reads.

    A5: !pto.f8E8M0 !pto.hif8 ui8. `grp_axis` is one of axis1, axis0. Our spelling of the ISA's `TMOV` with a
    scratch tile. With `axis0` the groups run down the columns, and `dst` is the transpose of `src`.
    """

@overload
def transpose(src: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TTRANS: Transpose.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i8 ui16 ui32 ui8.
    """

@overload
def transpose(src: Tile, groups: Scalar | float, images: Scalar | float, channels: Scalar | float, depth: Scalar | float, pixels: Scalar | float, dst: Tile, *, tmp: Tile | None = None, conversion: Literal['nchw_to_nc1hwc0', 'nc1hwc0_to_nchw', 'nc1hwc0_to_fractal_z', 'ncdhw_to_fractal_z_3d'] | str, c0: int = 0) -> None:
    """TTRANS: Turn images or filters from one convolution format into another.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. `conversion` is one of
    nchw_to_nc1hwc0, nc1hwc0_to_nchw, nc1hwc0_to_fractal_z, ncdhw_to_fractal_z_3d. `c0` is one of 0, 4. A spelling
    of our own, as `.pto` text has no `ConvTile`: both tiles are flat storage, and the sizes are operands. `pixels`
    is H x W; `groups` and `depth` are 1 where the format lacks them. `c0 = 0` means 32 bytes of channels. Channels
    and images that pad a block are zero.
    """

def concat(src0: Tile, src1: Tile, dst: Tile) -> None:
    """TCONCAT: Put the valid columns of one tile after those of another.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

@overload
def concatidx(src0: Tile, src1: Tile, src0_idx: Tile, src1_idx: Tile, dst: Tile) -> None:
    """TCONCAT: In each row, put a counted number of one tile's lanes after a counted number of another's.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. Spelt as in later
    PTOAS. A row's count is its first element in the idx tile, in bytes of that tile's type: with ui32, 12 means 3
    lanes. Lanes beyond dst's valid columns are left out.
    """

@overload
def concatidx(src0: Tile, src1: Tile, src0_idx: Tile, src1_idx: Tile, dst: Tile, dst_idx: Tile) -> None:
    """TCONCAT: The same, and give each row's new count.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A spelling of our own.
    """

def interleave(src0: Tile, src1: Tile, dst0: Tile, dst1: Tile) -> None:
    """TINTERLEAVE: Alternate the lanes of two rows; dst0 takes the first half of the result, and dst1 the second.

    A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

@overload
def deinterleave(src0: Tile, src1: Tile, dst0: Tile, dst1: Tile) -> None:
    """TDEINTERLEAVE: Split a row of src0, followed by that of src1, into its even and its odd lanes.

    A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

@overload
def deinterleave(src: Tile, dst0: Tile, dst1: Tile) -> None:
    """TDEINTERLEAVE: Split each row into its even and its odd lanes.

    A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8.
    """

def pack(src: Tile, dst: Tile) -> None:
    """TPACK: Keep the low bytes of each lane.

    A5: bf16 f16 f32 i16 i32 ui16 ui32. PTOAS has it, and the specification only names it. Here it truncates bits,
    and converts nothing.
    """

@overload
def gather(src: Tile, indices: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TGATHER: Read elements of a tile, by their offsets in its storage.

    A2/A3: bf16 f16 f32 i16 i32 ui16 ui32. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64
    ui8. The specification leaves an index outside the tile open. Here it names the last element.
    """

@overload
def gather(src: Tile, dst: Tile, *, mask_pattern: Literal['P1111', 'P0101', 'P1010', 'P0001', 'P0010', 'P0100', 'P1000'] | str, axis: Literal['row', 'col'] | str = 'row') -> None:
    """TGATHER: Pick every second or fourth lane of each row, or every second or fourth row.

    A2/A3: bf16 f16 f32 i16 i32 ui16 ui32. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui16 ui32 ui64
    ui8. `mask_pattern` is one of P1111, P0101, P1010, P0001, P0010, P0100, P1000. `axis` is one of row, col. A
    pattern's digits are read from the right: P0101 is the even lanes, and P1000 every fourth from 3. Lanes picked
    from rows follow each other in dst's storage, as far as it reaches.
    """

@overload
def gather(src: Tile, k_value: Scalar | float, dst: Tile, cdst: Tile, *, tmp: Tile | None = None, cmp_mode: Literal['eq', 'gt'] | str = 'eq', offset: int = 0) -> None:
    """TGATHER: List and count the lanes of each row that equal or exceed a scalar.

    A2/A3: f16 f32 i32. A5: f16 f32 i16 i32 i8 ui16 ui32 ui8. `cmp_mode` is one of eq, gt. `offset` is from 0 to
    2147483647. A lane's number is `offset` plus its place in src's storage. Matches that don't fit in dst's row are
    counted but not listed. The counts fill cdst from its start: in elements on A2/A3, and in bytes on A5. Beside a
    bit for each lane, a card keeps four bytes for each in tmp; PTOAS doesn't ask for that room, so neither does the
    verifier.
    """

@overload
def gather(src: Tile, k_value: Tile, dst: Tile, cdst: Tile, *, tmp: Tile | None = None, cmp_mode: Literal['eq', 'gt'] | str = 'eq', offset: int = 0) -> None:
    """TGATHER: List and count the lanes of each row that equal or exceed that row's threshold.

    A2/A3: f16 f32 i32. A5: f16 f32 i16 i32 i8 ui16 ui32 ui8. `cmp_mode` is one of eq, gt. `offset` is from 0 to
    2147483647. A spelling of our own. The thresholds are integers from the start of k_value, converted to src's
    type.
    """

def gatherb(src: Tile, offsets: Tile, dst: Tile) -> None:
    """TGATHERB: Read blocks of 32 bytes of a tile, by their byte offsets in its storage.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. There is one offset for
    each block of a row of dst, as in the chips' headers, and not for each lane, as on the page. An offset past the
    tile names its last block.
    """

@overload
def scatter(src: Tile, indexes: Tile, dst: Tile) -> None:
    """TSCATTER: Clear a tile, then write elements by their offsets in its storage.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. An index is an
    offset, as in the chips' headers, and not a row, as on the page. One outside the tile is skipped. Of several
    writes to one place the last stays.
    """

@overload
def scatter(src: Tile, dst: Tile, *, mask_pattern: Literal['P1111', 'P0101', 'P1010', 'P0001', 'P0010', 'P0100', 'P1000'] | str, axis: Literal['row', 'col'] | str = 'row') -> None:
    """TSCATTER: Clear a tile, then write every second or fourth lane of each row, or every second or fourth row.

    A2/A3: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. A5: bf16 f16 f32 i16 i32 i64 i8 ui16 ui32 ui64 ui8. `mask_pattern`
    is one of P1111, P0101, P1010, P0001, P0010, P0100, P1000. `axis` is one of row, col. Spelt as in later PTOAS. A
    pattern's digits are read from the right: P0101 is the even lanes, and P1000 every fourth from 3. P1111 is a
    plain copy, and clears nothing.
    """

def sort32(src: Tile, idx: Tile, dst: Tile, *, tmp: Tile | None = None) -> None:
    """TSORT32: Sort each run of 32 values, with their indices.

    A2/A3: f16 f32. A5: f16 f32. A pair has 8 bytes: the value, two zero bytes after an f16, then the index. Of
    equal values the smaller index comes first. NaNs and the two zeros, whose order the specification leaves open,
    sort by their bits. One row of idx serves every row. A short last run is filled up with -inf, here with the
    largest index.
    """

@overload
def mrgsort(src: Tile, dst: Tile, block_len: Scalar | float) -> None:
    """TMRGSORT: Merge each four sorted blocks of pairs.

    A2/A3: f16 f32. A5: f16 f32. `block_len` counts elements, and not pairs. Of equal values, that of the earlier
    block comes first.
    """

@overload
def mrgsort(src0: Tile, src1: Tile, dst: Tile, executed: Tile, *, tmp: Tile | None = None, exhausted: bool = False) -> None:
    """TMRGSORT: Merge 2 sorted lists of pairs.

    A2/A3: f16 f32. A5: f16 f32. dst takes as many of the first pairs as its valid columns hold. It may lie on the
    lists, as they are merged into tmp first. With `exhausted`, the merge stops when a list runs out. PTOAS gives
    `executed` as a `vector<4xi16>` that no op can read. In a spelling of our own it is a tile, whose first four
    lanes count the pairs taken from each list.
    """

@overload
def mrgsort(src0: Tile, src1: Tile, src2: Tile, dst: Tile, executed: Tile, *, tmp: Tile | None = None, exhausted: bool = False) -> None:
    """TMRGSORT: Merge 3 sorted lists of pairs.

    A2/A3: f16 f32. A5: f16 f32. dst takes as many of the first pairs as its valid columns hold. It may lie on the
    lists, as they are merged into tmp first. With `exhausted`, the merge stops when a list runs out. PTOAS gives
    `executed` as a `vector<4xi16>` that no op can read. In a spelling of our own it is a tile, whose first four
    lanes count the pairs taken from each list.
    """

@overload
def mrgsort(src0: Tile, src1: Tile, src2: Tile, src3: Tile, dst: Tile, executed: Tile, *, tmp: Tile | None = None, exhausted: bool = False) -> None:
    """TMRGSORT: Merge 4 sorted lists of pairs.

    A2/A3: f16 f32. A5: f16 f32. dst takes as many of the first pairs as its valid columns hold. It may lie on the
    lists, as they are merged into tmp first. With `exhausted`, the merge stops when a list runs out. PTOAS gives
    `executed` as a `vector<4xi16>` that no op can read. In a spelling of our own it is a tile, whose first four
    lanes count the pairs taken from each list.
    """

def matmul(lhs: Tile, rhs: Tile, dst: Tile) -> None:
    """TMATMUL: Matrix product.

    A2/A3: bf16 f16 f32 i8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i8. M and K are the valid extents of `lhs`,
    and N the valid columns of `rhs`. i8 accumulates in i32, and all else in f32, in order of K. The two fp8 types
    may be mixed.
    """

def matmul_acc(acc_in: Tile, lhs: Tile, rhs: Tile, dst: Tile) -> None:
    """TMATMUL_ACC: Matrix product, added to an accumulator.

    A2/A3: bf16 f16 f32 i8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i8.
    """

def matmul_bias(lhs: Tile, rhs: Tile, bias: Tile, dst: Tile) -> None:
    """TMATMUL_BIAS: Matrix product, added to a row of bias.

    A2/A3: bf16 f16 f32 i8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i8.
    """

def gemv(lhs: Tile, rhs: Tile, dst: Tile) -> None:
    """TGEMV: Product of a row and a matrix.

    A2/A3: bf16 f16 f32 i8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i8. K and N are the valid extents of `rhs`.
    `lhs` and `dst` may each be a tile of a single row, or of more.
    """

def gemv_acc(acc_in: Tile, lhs: Tile, rhs: Tile, dst: Tile) -> None:
    """TGEMV_ACC: Product of a row and a matrix, added to an accumulator.

    A2/A3: bf16 f16 f32 i8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i8.
    """

def gemv_bias(lhs: Tile, rhs: Tile, bias: Tile, dst: Tile) -> None:
    """TGEMV_BIAS: Product of a row and a matrix, added to a row of bias.

    A2/A3: bf16 f16 f32 i8. A5: !pto.hif8 bf16 f16 f32 f8E4M3FN f8E5M2 i8.
    """

def matmul_mx(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile) -> None:
    """TMATMUL_MX: Matrix product with a scale for each 32 numbers along K.

    A5: !pto.f4E1M2x2 !pto.f4E2M1x2 f8E4M3FN f8E5M2. Scales are e8m0 tiles with `loc=scaling`: ZZ and M x K/32 for
    `lhs`, NN and K/32 x N for `rhs`. fp4 comes in pairs along K, and shapes count pairs. Each operand is scaled in
    f32 first. The chip finds the scales at a sixteenth of their operand's address (see `tget_scale_addr`); the
    simulator reads the tiles that are named. Older `.pto` files give float scales in their operand's shape, which
    scale element by element.
    """

def matmul_mx_acc(acc_in: Tile, lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile) -> None:
    """TMATMUL_MX: Matrix product with a scale for each 32 numbers along K, added to an accumulator.

    A5: !pto.f4E1M2x2 !pto.f4E2M1x2 f8E4M3FN f8E5M2.
    """

def matmul_mx_bias(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, bias: Tile, dst: Tile) -> None:
    """TMATMUL_MX: Matrix product with a scale for each 32 numbers along K, added to a row of bias.

    A5: !pto.f4E1M2x2 !pto.f4E2M1x2 f8E4M3FN f8E5M2.
    """

def gemv_mx(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile) -> None:
    """TGEMV_MX: Product of a row and a matrix, with MX scales.

    A5: !pto.f4E1M2x2 !pto.f4E2M1x2 f8E4M3FN f8E5M2. As `tmatmul.mx`.
    """

def gemv_mx_acc(acc_in: Tile, lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile) -> None:
    """TGEMV_MX: Product of a row and a matrix, with MX scales, added to an accumulator.

    A5: !pto.f4E1M2x2 !pto.f4E2M1x2 f8E4M3FN f8E5M2.
    """

def gemv_mx_bias(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, bias: Tile, dst: Tile) -> None:
    """TGEMV_MX: Product of a row and a matrix, with MX scales, added to a row of bias.

    A5: !pto.f4E1M2x2 !pto.f4E2M1x2 f8E4M3FN f8E5M2.
    """

def matmul_hif4(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile) -> None:
    """TMATMUL_MX_HIF4: Matrix product of HiFloat4.

    A5: !pto.hif4x2. The spelling is our own. The ISA has this product only for the chip after A5, and it is
    simulated on A5. Each 64 numbers along K have four bytes of scale: an e6m2 factor, then a bit that doubles each
    8 numbers, then one that doubles each 4, lowest bit first. Scale tiles are laid out as for `tmatmul.mx`.
    """

def matmul_hif4_acc(acc_in: Tile, lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile) -> None:
    """TMATMUL_MX_HIF4: Matrix product of HiFloat4, added to an accumulator.

    A5: !pto.hif4x2.
    """

def matmul_hif4_bias(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, bias: Tile, dst: Tile) -> None:
    """TMATMUL_MX_HIF4: Matrix product of HiFloat4, added to a row of bias.

    A5: !pto.hif4x2.
    """

def img2col(src: Tile, pos_m: Scalar | float, pos_k: Scalar | float, dst: Tile, *, filter_h: int = 1, filter_w: int = 1, stride_h: int = 1, stride_w: int = 1, dilation_h: int = 1, dilation_w: int = 1, channel_size: int = 0, fmatrix_mode: Literal['a_manual', 'b_manual'] | str = 'a_manual') -> None:
    """TIMG2COL: Unfold the patches of a feature map into the rows of a left operand.

    A2/A3: bf16 f16 f32 i8. A5: bf16 f16 f32 i16 i32 i8 ui16 ui32 ui8. `filter_h` is from 1 to 511. `filter_w` is
    from 1 to 511. `stride_h` is from 1 to 63. `stride_w` is from 1 to 63. `dilation_h` is from 1 to 255.
    `dilation_w` is from 1 to 255. `channel_size` is from 0 to 65535. `fmatrix_mode` is one of a_manual, b_manual.
    The spelling is our own. `src` is one image in C1HWC0 order: an ND tile with C1 x H x W rows of C0 channels,
    which are 32 bytes. The unfolded matrix has a row for each output pixel, and columns in the order C1, filter
    row, filter column, C0, like weights in fractal-Z order, which load from an `nz` view. `dst` gets the window at
    `posM` and `posK`, a multiple of C0. Whatever lies outside the image or the matrix is the padding value. A
    `channelSize` of 0 stands for all the planes in `src`. The image's size and margins come from `setfmatrix`,
    which must have run. The ISA's transposing and 4-channel variants are not simulated.
    """
