"""Which views of global memory each chip can move to and from which tiles."""

from __future__ import annotations

from typing import NamedTuple

from tilewright.isa.declaration import Rule, Use
from tilewright.isa.tiles import BOX_LINES, MX_BOX, Layout, Tile, View
from tilewright.isa.type_sets import WIDE
from tilewright.isa.view_layouts import ViewLayout
from tilewright.targets import BLOCK_BYTES, Arch, Space

_SCALES = {Layout.ZZ: "MX_A_ZZ MX_A_ND MX_A_DN ND", Layout.NN: "MX_B_NN MX_B_ND MX_B_DN"}


class Route(NamedTuple):
    space: Space
    layout: Layout
    views: str
    """The names of the layouts that the view may have."""
    only_on: Arch | None = None


def _unchanged(space: Space, only_on: Arch | None = None) -> list[Route]:
    return [Route(space, layout, layout.name, only_on) for layout in (Layout.ND, Layout.DN, Layout.NZ)]


LOADS = (
    *_unchanged(Space.UB),
    *_unchanged(Space.L1),
    Route(Space.L1, Layout.NZ, "ND NC1HWC0"),
    Route(Space.L1, Layout.ZN, "DN"),
    Route(Space.L1, Layout.NZ, "DN NHWC NCHW NCDHW", Arch.A5),
    *(Route(Space.L1, layout, views, Arch.A5) for layout, views in _SCALES.items()),
)
STORES = (
    *_unchanged(Space.UB),
    *_unchanged(Space.L1, Arch.A2A3),
    Route(Space.L0C, Layout.NZ, "ND NZ"),
    Route(Space.L0C, Layout.NZ, "NC1HWC0", Arch.A2A3),
    Route(Space.L0C, Layout.NZ, "NHWC NCHW NCDHW", Arch.A5),
)


def routed(routes: tuple[Route, ...], tile_name: str, view_name: str) -> Rule:
    """The chip can move the tile's valid region to or from the view. An accumulator's types are left to the caller."""

    def rule(use: Use) -> str | None:
        tile, view = use.tile(tile_name), use.view(view_name)
        here = (route for route in routes if (route.space, route.layout) == (tile.space, tile.layout))
        layouts = {name for route in here if route.only_on in (None, use.arch) for name in route.views.split()}
        # PTOAS lets a row-major view without a layout fill any tile of boxes.
        is_tolerated = layouts and routes is LOADS and not view.is_labelled and view.layout is ViewLayout.ND
        if view.layout.name not in layouts and not (is_tolerated and tile.layout in (Layout.NZ, Layout.ZN)):
            return (
                f"it has no route between a {view.layout.name} view and a {tile.layout.name} tile in {tile.space.name}"
            )
        return type_problem(tile, view) or box_problem(tile, view) or _size_problem(use, tile, view)

    return rule


def type_problem(tile: Tile, view: View) -> str | None:
    if tile.space is Space.L0C:
        return None
    if tile.dtype.size != view.dtype.size or (tile.layout.is_boxed and tile.dtype in WIDE):
        return f"it can't move {view.dtype} as {tile.layout.name} {tile.dtype}"
    if tile.layout in _SCALES and (tile.dtype.size != 1 or tile.format.fractal != MX_BOX):
        return f"a {tile.layout.name} tile in L1 holds scales: elements of one byte, with fractal={MX_BOX}"
    if tile.layout in (Layout.NZ, Layout.ZN) and tile.format.fractal == MX_BOX:
        return f"a {tile.layout.name} tile can't have fractal={MX_BOX}"
    return None


def box_problem(tile: Tile, view: View) -> str | None:
    """Whether the view's innermost axes are those that its layout calls for."""
    *leading, lines, run = view.sizes
    if view.layout.name.startswith("MX"):
        runs, has_lines = {2}, view.layout in (ViewLayout.MX_A_ZZ, ViewLayout.MX_B_NN)
    elif view.layout in (ViewLayout.NZ, ViewLayout.NC1HWC0):
        runs, has_lines = view.runs_from(tile), view.layout is ViewLayout.NZ
    else:
        if tile.layout.is_boxed and not view.layout.is_boxed and any(size not in (1, None) for size in leading):
            return f"to turn {view.layout.name} into or out of boxes, all but the view's last two axes must have size 1"
        return None
    if run not in (*runs, None) or (has_lines and lines not in (BOX_LINES, None)):
        ending = f"{BOX_LINES} x " * has_lines + " or ".join(map(str, sorted(runs)))
        return f"the sizes of a {view.layout.name} view of {view.dtype} must end in {ending}"
    return None


def _stride_problem(tile: Tile, view: View, stride: int) -> str:
    line, other, order = ("row", "DN", "column") if view.layout.runs_along_rows else ("column", "ND", "row")
    problem = f"the elements in a {line} of the view must be adjacent, but are {stride} apart"
    if view.layout in (ViewLayout.ND, ViewLayout.DN) and 1 in view.strides[-2:]:
        return f"{problem}: it is {order}-major ({other}), and the tile is {tile.layout.name}"
    return problem


def _size_problem(use: Use, tile: Tile, view: View) -> str | None:
    axis = 1 if view.layout.runs_along_rows else 0
    run = tile.valid[axis] or view.sizes[view.layout.contiguous]
    if (stride := view.stride(view.layout.contiguous)) not in (1, None) and run not in (1, None):
        return _stride_problem(tile, view, stride)
    is_plain_l1 = tile.space is Space.L1 and not tile.layout.is_boxed and (tile.rows, tile.cols)[1 - axis] > 1
    if use.arch is Arch.A2A3 and is_plain_l1 and (run or 0) * tile.dtype.size % BLOCK_BYTES:
        return f"it moves {('columns', 'rows')[axis]} of L1 only in multiples of {BLOCK_BYTES} bytes"
    (rows, cols), (height, width) = tile.valid, view.extents
    # PTOAS lets the two differ in shape if they agree in size. It leaves loads and open sizes unchecked.
    if not (rows and cols and height and width) or rows * cols == height * width:
        return None
    is_store = use.instruction.operands[0].kind is Tile
    if rows > height or cols > width:
        is_legal = not is_store
    else:
        must_agree = is_store or (use.arch is Arch.A5 and tile.space is Space.UB)
        is_legal = view.layout.is_boxed or not must_agree or use.instruction.name == "tstore_fp"
    return None if is_legal else f"the view is {height} x {width}, but the tile's valid region is {rows} x {cols}"
