"""`tl.dot_scaled`, as a `dot` of operands that the vector cores have unpacked and scaled."""

from __future__ import annotations

from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic


class ScaledDotSemantic(TritonSemantic):
    def dot_scaled(
        self,
        lhs: Any,
        lhs_scale: Any,
        lhs_format: Any,
        rhs: Any,
        rhs_scale: Any,
        rhs_format: Any,
        acc: Any,
        fast_math: Any,
        lhs_k_pack: Any,
        rhs_k_pack: Any,
        out_dtype: Any,
    ) -> Any:
        lhs_scale, lhs_format, lhs_k_pack, rhs_scale, rhs_format, rhs_k_pack = map(
            tl.core._unwrap_if_constexpr, (lhs_scale, lhs_format, lhs_k_pack, rhs_scale, rhs_format, rhs_k_pack)
        )
        if not len(lhs.shape) == len(rhs.shape) in (2, 3):
            raise ValueError(f"Both inputs must be either 2D or 3D; (lhs: {lhs.shape} vs rhs: {rhs.shape})")
        # The type that Triton multiplies in, on a GPU without scaled products.
        dtype = tl.float16 if "fp16" in (lhs_format, rhs_format) else tl.bfloat16
        left = self._decoded(lhs, lhs_format, lhs_k_pack, k_axis=-1)
        right = self._decoded(rhs, rhs_format, rhs_k_pack, k_axis=-2)
        if lhs_scale is not None:
            left = self.mul(self.cast(left, tl.float32), self._factors("lhs_scale", lhs_scale, left, -1), False)
        if rhs_scale is not None:
            right = self.mul(self.cast(right, tl.float32), self._factors("rhs_scale", rhs_scale, right, -2), False)
        acc = tl.core._unwrap_if_constexpr(acc)
        return self.dot(self.cast(left, dtype), self.cast(right, dtype), acc, None, None, out_dtype)

    def _swapped(self, x: Any) -> Any:
        rank = len(x.shape)
        return self.permute(x, (*range(rank - 2), rank - 1, rank - 2))

    def _decoded(self, x: Any, format: str, k_pack: bool, k_axis: int) -> Any:
        self._str_to_fp_type(format)
        if format not in ("e2m1", "e4m3", "e5m2", "bf16", "fp16"):
            raise self.builder.unsupported(f"the format {format}")
        if format.startswith("e"):
            self.builder.require_a5(f"{format} format")
        x = self._bitcast_to_fp_type(x, format)
        if format != "e2m1":
            if not k_pack:
                raise ValueError("only mxfp4 inputs can be packed along a dimension different than K")
            return x
        is_packed_in_rows = (k_axis == -1) == bool(k_pack)
        return self._swapped(self._unpacked(self._swapped(x))) if is_packed_in_rows else self._unpacked(x)

    def _unpacked(self, packed: Any) -> Any:
        """Each row of bytes holds two rows of e2m1, the first in the low bits."""
        *batch, rows, cols = _sizes(packed)
        pairs = self.reshape(self.cast(packed, tl.int16), [*batch, rows, 1, cols], False)
        is_first = self.equal(self.reshape(self.arange(0, 2), [*[1] * len(batch), 1, 2, 1], False), 0)
        nibbles = self.where(is_first, pairs, self.ashr(pairs, self._like(pairs, 4)))
        nibbles = self.reshape(nibbles, [*batch, rows * 2, cols], False)
        # With their bits at the top of an fp16's, they differ from it only in the exponent's bias.
        magnitude, sign = (self.mul(self.and_(nibbles, mask), place, False) for mask, place in ((7, 512), (8, 4096)))
        return self.mul(self.bitcast(self.or_(magnitude, sign), tl.float16), 2.0**14, False)

    def _like(self, x: Any, number: int) -> Any:
        return self.full(_sizes(x), number, x.dtype)

    def _factors(self, name: str, scale: Any, operand: Any, k_axis: int) -> Any:
        """One for each lane of `operand`. A scale has a row for each of its lines, and a column for each group."""
        factors = self._as_factors(name, scale)
        if scale.numel == 1:
            return self.reshape(factors, [1] * len(operand.shape), False)
        k, lines = _sizes(operand)[k_axis], _sizes(operand)[-3 - k_axis]
        if len(scale.shape) < 2 or scale.shape[-2] != lines or k % _sizes(scale)[-1]:
            raise ValueError(
                f"{name} must have {lines} rows, and a number of columns that divides {k}; got {scale.shape}"
            )
        *batch, _, groups = _sizes(scale)
        if k_axis == -1:
            narrow, wide, shape = [lines, groups, 1], [lines, groups, k // groups], [lines, k]
        else:
            factors = self._swapped(factors)
            narrow, wide, shape = [groups, 1, lines], [groups, k // groups, lines], [k, lines]
        spread = self.broadcast_impl_shape(self.reshape(factors, [*batch, *narrow], False), [*batch, *wide])
        return self.reshape(spread, [*batch, *shape], False)

    def _as_factors(self, name: str, scale: Any) -> Any:
        """uint8 is e8m0, as on a GPU. The vendor's int8 is the exponent itself."""
        if scale.dtype.is_floating():
            return self.cast(scale, tl.float32)
        if scale.dtype not in (tl.int8, tl.uint8):
            raise TypeError(f"{name} must be uint8, int8 or a float, not {scale.dtype}")
        biased = self.add(self.cast(scale, tl.int32), 127 if scale.dtype == tl.int8 else 0, False)
        # The least of them is subnormal in fp32, and the greatest stands for NaN.
        bits = self.where(self.greater_than(biased, 0), self.mul(biased, 1 << 23, False), self._like(biased, 1 << 22))
        return self.bitcast(self.where(self.equal(biased, 255), self._like(bits, -1), bits), tl.float32)


def _sizes(x: Any) -> list[int]:
    return [int(tl.core._unwrap_if_constexpr(size)) for size in x.shape]
