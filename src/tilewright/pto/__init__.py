"""Kernels written in tiles, in the spelling of the vendor's `ptodsl`. Only the names in `__all__` are public."""

from typing import NoReturn

from tilewright.pto import comm, pipe, tile
from tilewright.pto.compiling import jit
from tilewright.pto.cores import (
    Pipe,
    get_arch,
    get_block_idx,
    get_block_num,
    get_subblock_idx,
    get_subblock_num,
    pipe_barrier,
    set_flag,
    wait_flag,
)
from tilewright.pto.cube import set_img2col_padding, set_img2col_rpt, set_quant_scalar, set_quant_vector, setfmatrix
from tilewright.pto.debugging import print_scalar as print
from tilewright.pto.debugging import trap
from tilewright.pto.elements import load, store
from tilewright.pto.handles import Tile, alloc_tile
from tilewright.pto.launching.kernel import Kernel
from tilewright.pto.memory import PartitionTensorView, Pointer, TensorView, addptr, make_tensor_view, partition_view
from tilewright.pto.modes import (
    CmpMode,
    DivPrecision,
    ExpPrecision,
    LogPrecision,
    Precision,
    RecipPrecision,
    RoundMode,
    RsqrtPrecision,
    SqrtPrecision,
)
from tilewright.pto.prefetching import prefetch_async
from tilewright.pto.reserving import import_reserved_buffer, reserve_buffer
from tilewright.pto.rewriting.functions import func
from tilewright.pto.rewriting.loops import static_range
from tilewright.pto.rewriting.merging import select
from tilewright.pto.rewriting.sections import section
from tilewright.pto.scalars import Scalar, abs, ceildiv, exp, log, max, min, sqrt
from tilewright.pto.signals import (
    dcci,
    fence,
    get_buf,
    rls_buf,
    set_cross_flag,
    set_intra_flag,
    syncall,
    wait_cross_flag,
    wait_intra_flag,
)
from tilewright.pto.types import (
    MemorySpace,
    bf16,
    bitcast,
    bytewidth,
    cast,
    const,
    const_expr,
    f4e1m2x2,
    f4e2m1x2,
    f8e4m3,
    f8e5m2,
    f8e8m0,
    f16,
    f32,
    hif4x2,
    hif8,
    i1,
    i4x2,
    i8,
    i16,
    i32,
    i64,
    index,
    ptr,
    si8,
    si16,
    si32,
    si64,
    ui8,
    ui16,
    ui32,
    ui64,
)

__all__ = [
    "CmpMode",
    "DivPrecision",
    "ExpPrecision",
    "Kernel",
    "LogPrecision",
    "MemorySpace",
    "PartitionTensorView",
    "Pipe",
    "Pointer",
    "Precision",
    "RecipPrecision",
    "RoundMode",
    "RsqrtPrecision",
    "Scalar",
    "SqrtPrecision",
    "TensorView",
    "Tile",
    "abs",
    "addptr",
    "alloc_tile",
    "bf16",
    "bitcast",
    "bytewidth",
    "cast",
    "ceildiv",
    "comm",
    "const",
    "const_expr",
    "dcci",
    "exp",
    "f4e1m2x2",
    "f4e2m1x2",
    "f8e4m3",
    "f8e5m2",
    "f8e8m0",
    "f16",
    "f32",
    "fence",
    "func",
    "get_arch",
    "get_block_idx",
    "get_block_num",
    "get_buf",
    "get_subblock_idx",
    "get_subblock_num",
    "hif4x2",
    "hif8",
    "i1",
    "i4x2",
    "i8",
    "i16",
    "i32",
    "i64",
    "import_reserved_buffer",
    "index",
    "jit",
    "load",
    "log",
    "make_tensor_view",
    "max",
    "min",
    "partition_view",
    "pipe",
    "pipe_barrier",
    "prefetch_async",
    "print",
    "ptr",
    "reserve_buffer",
    "rls_buf",
    "section",
    "select",
    "set_cross_flag",
    "set_flag",
    "set_img2col_padding",
    "set_img2col_rpt",
    "set_intra_flag",
    "set_quant_scalar",
    "set_quant_vector",
    "setfmatrix",
    "si8",
    "si16",
    "si32",
    "si64",
    "sqrt",
    "static_range",
    "store",
    "syncall",
    "tile",
    "trap",
    "ui8",
    "ui16",
    "ui32",
    "ui64",
    "wait_cross_flag",
    "wait_flag",
    "wait_intra_flag",
]


_INSTEAD = {"for_": "write a plain `for`", "if_": "write a plain `if`", "scalar": "write pto.min, pto.load and so on"}


def __getattr__(name: str) -> NoReturn:
    from tilewright.pto.signatures import did_you_mean

    for call in (name, name.removeprefix("t")):
        if call in dir(tile):
            raise AttributeError(f"pto has no {name!r}: write pto.tile.{call}")
    close = did_you_mean(name, [*__all__, *(f"tile.{call}" for call in dir(tile))])
    hint = _INSTEAD.get(name) or f"Tilewright has only the tile level of ptodsl{close}"
    raise AttributeError(f"pto has no {name!r}: {hint}")
