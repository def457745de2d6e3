"""Instructions that make a tile from scalars alone: sequences, triangles and random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import F32, I16, I32, U16, U32
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Instruction,
    Lanes,
    Use,
    dst,
    number,
    scalar,
    scalar_unit_on_a2a3,
    scratch,
    switch,
)
from tilewright.isa.rules import placed, same_type, typed
from tilewright.isa.tiles import Tile
from tilewright.isa.type_sets import BYTES, EVERY_TYPE, FLOATS, INTEGERS, UP_TO_32_BITS, per_chip
from tilewright.multiples import ceil_div
from tilewright.targets import Arch, Pipe

PHILOX_FACTORS = (0xD2511F53, 0xCD9E8D57)
PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
COUNTERS_AT_ONCE = 64
"""The 32-bit lanes of a vector register."""
_SEED = ("key0", "key1", "counter0", "counter1", "counter2", "counter3")


def _sequence(start: Any, *, descending: bool, out: Any) -> Any:
    kind = out.dtype if out.dtype.kind in "iu" else np.float32
    steps = np.arange(out.size).astype(kind)[None]
    return (start.astype(kind) - steps if descending else start.astype(kind) + steps).astype(out.dtype)


def _triangle(diagonal: Any, *, upperOrLower: int, out: Any) -> Any:
    offsets = np.arange(out.shape[1]) - np.arange(out.shape[0])[:, None]
    return (offsets >= diagonal if upperOrLower else offsets <= diagonal).astype(out.dtype)


def _philox(*seed: Any, rounds: int, out: Any) -> Any:
    (rows, cols), low = out.shape, np.uint64(0xFFFFFFFF)
    key0, key1, *counter = (np.uint64(word.astype(np.uint32)) for word in seed)
    registers, lanes = divmod(max(cols, 1) - 1, 4 * COUNTERS_AT_ONCE)
    row_step = registers * COUNTERS_AT_ONCE + lanes % COUNTERS_AT_ONCE + 1
    carry, words = (np.arange(rows)[:, None] * row_step + np.arange(ceil_div(cols, 4))).astype(np.uint64), []
    for word in counter:
        carry = carry + word
        words.append(carry & low)
        carry >>= 32
    for _ in range(rounds):
        first, second = words[0] * PHILOX_FACTORS[0], words[2] * PHILOX_FACTORS[1]
        words = [(second >> 32) ^ words[1] ^ key0, second & low, (first >> 32) ^ words[3] ^ key1, first & low]
        key0, key1 = (key0 + PHILOX_KEY_STEPS[0]) & low, (key1 + PHILOX_KEY_STEPS[1]) & low
    return np.stack(words, -1).reshape(rows, 4 * carry.shape[1])[:, :cols].astype(out.dtype)


def _sequence_pipe(use: Use) -> Pipe:
    """V, but S without tmp on A2/A3."""
    return Pipe.V if "tmp" in use.types else scalar_unit_on_a2a3(use)


def _is_miscounted_with_tmp(use: Use) -> bool:
    """That overload writes integers whatever the type, and counts down from the negative of `start`."""
    return use.arch is Arch.A2A3 and "tmp" in use.types and (use.dtype().is_float or use.modes["descending"])


def _one_row(use: Use) -> str | None:
    return None if 1 in (use.tile("dst").rows, use.tile("dst").valid_rows) else "dst must have one row"


def _whole_diagonal(use: Use) -> str | None:
    kind = use.dtype("diagonal")
    return None if kind.kind == "signed" else f"diagonal must be a signed integer, not {kind}"


INSTRUCTIONS = (
    Instruction(
        "tci",
        "Count up or down from a scalar",
        (
            scalar("start"),
            scratch(lambda use: Tile.holding(1, 192 if use.dtype().size == 4 else 448, F32), optional=True),
            dst(),
        ),
        per_chip(UP_TO_32_BITS - BYTES, {I16, U16, I32, U32}),
        _sequence,
        Lanes.NONE,
        Cost.REPEATS,
        pipe=_sequence_pipe,
        rules=(placed("dst"), same_type("dst start"), _one_row),
        modes=(switch("descending"),),
        cpp=(
            Cpp("tw::count_singly<$descending>($dst, $start)", _is_miscounted_with_tmp),
            Cpp("TCI<$Dst, $Tmp, $Start, $descending>($dst, $start, $tmp)", lambda use: "tmp" in use.types),
            Cpp("TCI<$Dst, $Start, $descending>($dst, $start)"),
        ),
        typed_by="dst",
        modes_inside=True,
    ),
    Instruction(
        "ttri",
        "Ones in a triangle, zeros elsewhere",
        (scalar("diagonal", I32), dst()),
        per_chip((INTEGERS - BYTES) | FLOATS, EVERY_TYPE),
        _triangle,
        Lanes.NONE,
        Cost.REPEATS,
        rules=(placed("dst"), _whole_diagonal),
        modes=(number("upperOrLower", (0, 1)),),
        cpp="TTRI<$Dst, $upperOrLower>($dst, $diagonal)",
        typed_by="dst",
        modes_inside=True,
        notes="Lane (i, j) is 1 where j <= i + diagonal, or with upperOrLower = 1 where j >= i + diagonal.",
    ),
    Instruction(
        "trandom",
        "Random bits from Philox4x32",
        (*(scalar(name, I32) for name in _SEED), dst()),
        per_chip((), {I32, U32}),
        _philox,
        Lanes.NONE,
        Cost.REPEATS,
        rules=(placed("dst"), typed(" ".join(_SEED), I32)),
        modes=(number("rounds", (10, 7)),),
        cpp="tw::random_bits<$rounds>($dst, $key0, $key1, $counter0, $counter1, $counter2, $counter3)",
        typed_by="dst",
        modes_inside=True,
        notes=(
            "Each four lanes of a row are the words of one 128-bit counter, and the next four take the next counter. "
            "A row of n lanes advances it by 64 * ((n - 1) // 256) + (n - 1) % 64 + 1, so rows repeat numbers unless "
            "that reaches n / 4. This is A5's order; the vendor's CPU simulator has another."
        ),
    ),
)
