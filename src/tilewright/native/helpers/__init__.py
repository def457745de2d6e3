"""One native function for each instruction, set of types and modes. Shapes are given when it is called."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tilewright.dtypes import DType
from tilewright.isa.declaration import Instruction, Use
from tilewright.isa.tiles import Tile, TileFormat, View
from tilewright.native.cpu import Cpu, object_code
from tilewright.native.emit import LONG, POINTER, VOID, Function, Type, Value, new_module
from tilewright.native.helpers import copying, lanewise, matmul, memory, reduce, sorting
from tilewright.native.helpers.operands import Call, Kind, words_of
from tilewright.native.numbers import LANE_EXPRESSIONS, storage_type

_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_BODIES: dict[str, Callable[[Call], Value | None]] = {
    **{
        pattern.format(stem): partial(lanewise.arithmetic, stem)
        for stem in LANE_EXPRESSIONS
        for pattern in ("t{}", "t{}s", "trowexpand{}", "tcolexpand{}")
    },
    **{f"trow{name}": partial(reduce.of_rows, stem) for name, stem in _REDUCTIONS.items()},
    **{f"tcol{name}": partial(reduce.of_columns, stem) for name, stem in _REDUCTIONS.items()},
    "tcmp": lanewise.comparison,
    "tcmps": lanewise.comparison,
    "tsel": lanewise.select,
    "tsels": lanewise.select,
    "tcvt": lanewise.convert,
    "tci": lanewise.count_up,
    "trowexpand": lanewise.spread,
    "tcolexpand": lanewise.spread,
    "texpands": copying.fill,
    "tmov": copying.move,
    "textract": copying.extract,
    "tinsert": copying.insert,
    "ttrans": copying.transpose,
    "tgather": copying.gather,
    "tsort32": sorting.sort_runs,
    "tmrgsort": sorting.merge_runs,
    "tload": partial(memory.transfer, writes=False),
    "tstore": partial(memory.transfer, writes=True),
    "mgather": partial(memory.by_index, writes=False),
    "mscatter": partial(memory.by_index, writes=True),
    "load_scalar": memory.load_scalar,
    "tmatmul": matmul.multiply,
    "tmatmul.acc": matmul.multiply,
}


class Helper(NamedTuple):
    """It takes the task, the site's number, then each operand but scratch."""

    instruction: Instruction
    kinds: dict[str, Kind]
    modes: dict[str, str]

    @staticmethod
    def for_use(use: Use) -> Helper:
        types = {operand.name: use.types[operand.name] for operand in use.instruction.operands if not operand.scratch}
        kinds = {name: kind.format if isinstance(kind, Tile) else kind for name, kind in types.items()}
        return Helper(use.instruction, kinds, dict(use.modes))

    @property
    def name(self) -> str:
        return ".".join((self.instruction.name, *map(_spelling, self.kinds.values()), *self.modes.values()))

    @property
    def result(self) -> Type:
        first = next(iter(self.kinds.values()))
        return storage_type(first.dtype) if self.instruction.returns_element and not isinstance(first, DType) else VOID

    def compile(self, cpu: Cpu) -> bytes:
        parameters = [word for kind in self.kinds.values() for word in words_of(kind)]
        f = Function(new_module(), self.name, self.result, [POINTER, LONG, *parameters])
        f.finish(_BODIES[self.instruction.name](Call(f, cpu, *self)))
        return object_code(str(f.module), cpu, optimize=True)


def _spelling(kind: Kind) -> str:
    if isinstance(kind, TileFormat):
        return f"{kind.space.name}_{kind.layout.name}_{kind.dtype}"
    if isinstance(kind, View):
        return f"GM_{kind.layout.name}_{kind.dtype}"
    return kind.name if isinstance(kind, DType) else f"GM_{kind.dtype}"
