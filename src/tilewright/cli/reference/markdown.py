"""The reference page, `docs/instructions.md`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from types import ModuleType

from tilewright.cli.reference.entries import (
    WIDTH,
    Entry,
    call_names,
    entries_of,
    listed_choices,
    listed_types,
    op_names,
    pipe_name,
)
from tilewright.isa import FAMILIES
from tilewright.isa.declaration import Directive, Instruction, NoCpp
from tilewright.isa.spelling import cpp_calls
from tilewright.targets import Arch

_INTRODUCTION = """\
# Instructions

Every PTO instruction, with the types that each chip takes. `tilewright info isa NAME` adds one's text form and
the effect on each operand. `make reference` writes this page from the table in `isa/`.

- **Op** is the name in `.pto` text, after `pto.`. Operands come in the order of the text, with the `outs` after `->`.
  Brackets mark an optional one.
- **Python** is the call in a `@pto.jit` kernel, after `pto.`. It takes `tmp` and the modes by keyword,
  in snake case: `cmpMode` is `cmp_mode=`, and `precisionType` is `precision=`.
- **C++** is the usual call in `--emit cpp`; `info isa` lists the others. A capital marks an operand's type, and `tw::`
  a helper in the emitted file.
- **Types** are those of the operand that the others follow, usually the first. `+` means A2/A3's and these.
- `tmp` is scratch. Unless a note says otherwise, A2/A3 overwrites it and A5 leaves it alone.
  The simulator never writes it, so a kernel that keeps data there works here and fails on a card.
- A mode's first choice is its default. Both choices of `precisionType` give the same results here.
- In arithmetic and comparisons a scalar may have another type than the tile, and is converted to it. A float is refused
  with a tile of integers.
"""


def _usual_cpp(form: Instruction) -> str:
    calls = [call.call for call in reversed(cpp_calls(form)) if not isinstance(call, NoCpp)]
    return _code(call.replace("$", "") for call in calls[:1]) or "-"


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def _row(entry: Entry) -> tuple[str, ...]:
    if isinstance(entry, Directive):
        has = ("yes" if arch in entry.archs else "-" for arch in Arch)
        return _code(entry.ops), _code(entry.python), "", f"{entry.page}: {entry.summary}", *has, ""
    ins, outs = (
        [f"[{each.name}]" if each.is_optional else each.name for each in entry.operands if each.is_out is side]
        for side in (False, True)
    )
    a2a3, a5 = (set(entry.types[arch]) for arch in Arch)
    on_a5 = "same" if a5 == a2a3 else f"+ {listed_types(a5 - a2a3)}" if a2a3 and a5 > a2a3 else listed_types(a5)
    op = f"`{entry.mnemonic}` {', '.join(ins)}{' -> ' * bool(outs)}{', '.join(outs)}"
    return op, _code(call_names(entry)), _usual_cpp(entry), entry.summary, listed_types(a2a3), on_a5, pipe_name(entry)


def _section(family: ModuleType) -> Iterable[str]:
    title, entries = family.__name__.rpartition(".")[2].capitalize(), entries_of(family)
    yield from (f"\n## {title}\n", (family.__doc__ or "").partition("\n")[0], "")
    for cells in [
        ("Op", "Python", "C++", "Meaning", *(arch.title for arch in Arch), "Pipe"),
        ("---",) * 7,
        *map(_row, entries),
    ]:
        yield f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"
    remarks: dict[str, list[str]] = {}
    for entry in entries:
        modes = [f"`{mode.name}` is {listed_choices(mode)}." for mode in getattr(entry, "modes", ())]
        calls = cpp_calls(entry) if isinstance(entry, Instruction) else ()
        lacks = [
            f"No C++{' in some cases' * (len(calls) > 1)}: {call.reason}." for call in calls if isinstance(call, NoCpp)
        ]
        for remark in filter(None, (*modes, entry.notes, *lacks)):
            remarks.setdefault(remark, []).extend(op_names(entry)[:1] or [entry.page])
    yield from [""] * bool(remarks)
    for remark, ops in remarks.items():
        yield textwrap.fill(f"- {_code(ops)}: {remark}", WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def page() -> str:
    """The text of `docs/instructions.md`."""
    return _INTRODUCTION + "\n".join(line for family in FAMILIES for line in _section(family))
