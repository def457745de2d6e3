"""Seeded PTO programs whose few tiles overlap in every way. They compute with integers, so that any bytes will do."""

import random

from pto_programs import empty_kernel, placed_tile
from xdsl.dialects import func

from tilewright.dialects import pto
from tilewright.dialects.common import IR_TYPES, PtoPointer
from tilewright.dtypes import I16, I32, I64, INDEX, U8
from tilewright.isa.tiles import Layout, Tile
from tilewright.passes.emitting.tiles import TileBuilder
from tilewright.targets import Arch, Core, Space

SLOT_BYTES, SLOTS, ELEMENTS = 1024, 5, 4096
"""A kernel takes an input and an output of so many int32, then a number, which is 0 or 1."""
_SHAPES = [(8, 32, 32)] * 6 + [(1, 256, 256)] * 2 + [(8, 32, 24), (4, 32, 32)]


class _Writer:
    def __init__(self, seed, is_ragged):
        self.random, self.kernel = random.Random(seed), empty_kernel(Core.VECTOR)
        block = self.kernel.body.block
        self.builder = TileBuilder(block, Arch.A5, 0)
        types = [PtoPointer(IR_TYPES[I32])] * 2 + [IR_TYPES[INDEX]]
        self.source, self.result, self.flag = (self.builder(block.insert_arg(x, len(block.args))) for x in types)
        self.shape, self.last, self.moving, self.stores = _SHAPES[0], 0, [], 0
        # What run-time valid shapes are short by. Each is 0 at times.
        self.shortfalls, self.extents = [self.flag, 1 - self.flag] if is_ragged else [], {}
        self.shortfall = self.flag if is_ragged else None

    def valid(self):
        rows, _, cols = self.shape
        if self.shortfall is None:
            return rows, cols
        key = self.shape, self.shortfall.value
        if key not in self.extents:
            with self.builder.inside(self.builder.block):
                self.builder.where_defined(self.shortfall.value)
                choices = rows - self.shortfall * (rows // 2), self.builder.index(rows)
                self.extents[key] = self.random.choice(choices), cols - self.shortfall * 5
        return self.extents[key]

    def address(self):
        if self.moving and self.random.random() < 0.4:
            return self.random.choice(self.moving)
        return self.random.randrange(SLOTS - 1) * SLOT_BYTES + self.random.choice([0] * 12 + [32, 512])

    def tile(self, address, dtype=I32, spec=None):
        rows, cols, valid = self.shape
        if spec is None and self.shortfall is not None:
            start = self.builder.constant(address, I64) if isinstance(address, int) else address
            kind = pto.TileType(Tile(Space.UB, dtype, rows, cols, None, None))
            return self.builder.value(pto.AllocTileOp, [start, *self.valid()], kind)
        spec = spec or Tile(Space.UB, dtype, rows, cols, rows, valid)
        if isinstance(address, int):
            return placed_tile(self.builder, address, spec)
        return self.builder.value(pto.AllocTileOp, [address], pto.TileType(spec))

    def read(self, dtype=I32):
        return self.tile(self.last if self.random.random() < 0.6 else self.address(), dtype)

    def written(self, dtype=I32):
        self.last = self.last if self.random.random() < 0.4 else self.address()
        return self.tile(self.last, dtype)

    def view(self, pointer, first):
        stride = self.shape[1] + self.random.choice([0, 0, 0, 8])
        return self.builder.view(pointer.advance(self.builder.index(first)), *self.valid(), stride)

    def condition(self):
        return self.flag.eq(self.random.randrange(2))

    def load(self):
        pointer, tile = self.random.choice([self.source] * 3 + [self.result]), self.written()

        def load():
            self.builder.emit("tload", self.view(pointer, self.random.choice([0, 8, 256, ELEMENTS - 320])), tile)

        if self.random.random() < 0.5:
            load()
        else:
            self.builder.branch(self.condition(), load, lambda: self.builder.emit("texpands", self.number(), tile))

    def store(self):
        def store():
            self.builder.emit("tstore", self.read(), self.view(self.result, self.stores % 14 * 256))

        self.stores += 1
        if self.random.random() < 0.5:
            store()
        else:
            with self.builder.when(self.condition()):
                store()

    def number(self):
        return self.builder.constant(self.random.randrange(-99, 99), I32)

    def binary(self):
        self.builder.emit(
            self.random.choice(["tadd", "tsub", "tmul", "tmax"]), self.read(), self.read(), self.written()
        )

    def with_scalar(self):
        self.builder.emit(self.random.choice(["tadds", "tmuls"]), self.read(), self.number(), self.written())

    def convert(self):
        self.builder.emit("tcvt", self.read(), short := self.written(I16))
        self.builder.emit("tcvt", short, self.written())

    def select(self):
        rows, _, valid = self.shape
        mask = self.tile(self.address(), spec=Tile(Space.UB, U8, rows, 32, rows, valid // 8))
        self.builder.emit("tcmp", self.read(), self.read(), mask, cmpMode="lt")
        self.builder.emit("tsel", mask, self.read(), self.read(), self.written())

    def by_rows(self):
        column = self.tile(self.address(), spec=Tile(Space.UB, I32, 8, 1, self.shape[0], 1, Layout.DN))
        if self.random.random() < 0.7:
            self.builder.emit("trowsum", self.read(), column)
        self.builder.emit("trowexpandadd", self.read(), column, self.written())

    def by_columns(self):
        row = self.tile(self.address(), spec=Tile(Space.UB, I32, 1, self.shape[1], 1, self.shape[2]))
        self.builder.emit("tcolexpandsub", self.read(), row, self.written())

    def by_element(self):
        element = self.builder.element("tgetval", self.read(), self.builder.index(self.random.randrange(64)), I32)
        self.builder.emit("tadds", self.read(), element, self.written())

    def reshape(self):
        self.shape = self.random.choice(_SHAPES)

    def cut_short(self):
        """Writes some of the last tile's lanes, and stores others."""
        address = self.last
        for _ in range(2):
            self.shortfall = self.random.choice([None, *self.shortfalls * 2])
            if self.random.random() < 0.5:
                self.builder.emit("tload", self.view(self.source, self.random.choice([0, 256])), self.tile(address))
            else:
                self.builder.emit("tadds", self.tile(self.address()), self.number(), self.tile(address))
            self.builder.emit("tmuls", self.tile(address), self.number(), self.tile(self.address()))
            self.store()
        self.shortfall = self.random.choice([None, *self.shortfalls * 2])
        self.store()

    def loop(self):
        outer = self.moving, self.last, self.shortfalls, self.shortfall
        for index in self.builder.count(self.flag + 2):
            self.moving = [*self.moving, (index & 1).to(I64) * SLOT_BYTES + self.random.randrange(3) * SLOT_BYTES]
            if self.shortfalls:
                self.moving.append((((index & 1) + self.random.randrange(3)) * SLOT_BYTES).to(I64))
                self.shortfalls = [*self.shortfalls, index & 1, (index + 1) & 1]
                self.shortfall = self.random.choice([self.shortfall, *self.shortfalls[-2:]])
            self.statements(6)
        self.moving, self.last, self.shortfalls, self.shortfall = outer

    def branch(self):
        with self.builder.when(self.condition()):
            self.statements(3)

    def statements(self, count):
        simple = [self.load, self.store, self.binary, self.binary, self.with_scalar] * 2
        rare = [self.convert, self.select, self.by_rows, self.by_columns, self.by_element, self.reshape]
        rare += [self.cut_short] * 3 * bool(self.shortfalls)
        for _ in range(count):
            self.random.choice(simple + rare + [self.loop, self.branch] * (count > 3 + len(self.moving) * 2))()


def generate(seed, is_ragged=False):
    writer = _Writer(seed, is_ragged)
    writer.load()
    writer.statements(14)
    writer.store()
    writer.builder.op(func.ReturnOp)
    writer.kernel.update_function_type()
    return writer.kernel
