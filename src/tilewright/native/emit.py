"""A small typed builder over LLVM: values with operators, variables, loops and branches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from llvmlite import ir

Type = Any
Number = int | float
BIT, BYTE, WORD, LONG = (ir.IntType(bits) for bits in (1, 8, 32, 64))
FLOAT, HALF, DOUBLE = ir.FloatType(), ir.HalfType(), ir.DoubleType()
POINTER, VOID = ir.PointerType(), ir.VoidType()


def vector_of(element: Type, lanes: int | None) -> Type:
    return element if lanes is None else ir.VectorType(element, lanes)


_long = lru_cache(maxsize=4096)(LONG.__call__)


class _Line(ir.Value):
    def __init__(self, result: Type, reference: str, text: str) -> None:
        self.type, self._reference, self._text = result, reference, f"{reference} = {text}" if reference else text

    def get_reference(self) -> str:
        return self._reference

    def __str__(self) -> str:
        return self._text


def _typed(value: Any) -> str:
    return f"{value.type} {value.get_reference()}"


def _operator(on_ints: str, on_floats: str = "", *, swapped: bool = False) -> Callable[[Value, Value | Number], Value]:
    def method(self: Value, other: Value | Number) -> Value:
        left, right = self.unified(other)[:: -1 if swapped else 1]
        return self.new(getattr(self.f.builder, on_floats if self.is_float else on_ints)(left.ir, right.ir))

    return method


def _comparison(symbol: str, on_ints: str = "icmp_signed") -> Callable[[Value, Value | Number], Value]:
    def method(self: Value, other: Value | Number) -> Value:
        left, right = self.unified(other)
        on_floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        return self.new(getattr(self.f.builder, on_floats if self.is_float else on_ints)(symbol, left.ir, right.ir))

    return method


class Value:
    """A scalar, a vector or a pointer. Integers count as signed, and scalars spread to meet vectors."""

    __slots__ = ("f", "ir")

    def __init__(self, f: Function, value: Any) -> None:
        self.f, self.ir = f, value

    def __bool__(self) -> bool:
        raise TypeError("a value has no truth while compiling")

    def new(self, value: Any) -> Value:
        return Value(self.f, value)

    @property
    def lanes(self) -> int | None:
        return self.ir.type.count if isinstance(self.ir.type, ir.VectorType) else None

    @property
    def element(self) -> Type:
        return self.ir.type.element if self.lanes else self.ir.type

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, ir.FloatType | ir.DoubleType)

    def like(self, other: Value | Number) -> Value:
        return (
            other.spread(self.lanes) if isinstance(other, Value) else self.f.constant(other, self.element, self.lanes)
        )

    def unified(self, other: Value | Number) -> tuple[Value, Value]:
        right = self.like(other)
        return self.spread(right.lanes), right

    def spread(self, lanes: int | None) -> Value:
        if lanes is None or self.lanes:
            return self
        one = self.f.builder.insert_element(ir.VectorType(self.element, 1)(ir.Undefined), self.ir, WORD(0))
        return self.new(one).shuffle([0] * lanes)

    def __add__(self, other: Value | Number) -> Value:
        if not isinstance(other, Value) and other == 0 and not self.is_float:
            return self
        if isinstance(self.ir.type, ir.PointerType):
            return self.f.write(self.ir.type, f"getelementptr i8, {_typed(self.ir)}, {_typed(self.f.long(other).ir)}")
        return self._add(other)

    _add = __radd__ = _operator("add", "fadd")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swapped=True)
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    """For counts and offsets, which are not negative."""
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__, shifted_logically = _operator("shl"), _operator("ashr"), _operator("lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    eq, ne = map(_comparison, ("==", "!="))
    below = _comparison("<", "icmp_unsigned")

    def __neg__(self) -> Value:
        return self.new(self.f.builder.fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def where(self, if_true: Value | Number, if_false: Value | Number) -> Value:
        model = next((side for side in (if_true, if_false) if isinstance(side, Value)), self.f.long(0)).spread(
            self.lanes
        )
        return self.new(self.f.builder.select(self.ir, model.like(if_true).ir, model.like(if_false).ir))

    def intrinsic(self, name: str, *others: Value | Number) -> Value:
        """An LLVM intrinsic whose operands and result all have this value's type."""
        suffix = (f"v{self.lanes}" if self.lanes else "") + self.element.intrinsic_name
        return self.f.call(f"llvm.{name}.{suffix}", self.ir.type, self, *map(self.like, others))

    def min(self, other: Value | Number) -> Value:
        return self.intrinsic("smin", other)

    def max(self, other: Value | Number) -> Value:
        return self.intrinsic("smax", other)

    def multiply_add(self, factor: Value | Number, addend: Value | Number) -> Value:
        return self.intrinsic("fmuladd", factor, addend) if self.is_float else self * factor + addend

    def cast(self, how: str, element: Type) -> Value:
        """Lane by lane, with the LLVM instruction of this name."""
        return self.new(getattr(self.f.builder, how)(self.ir, vector_of(element, self.lanes)))

    def resized(self, element: Type, *, signed: bool = True) -> Value:
        return self.cast("trunc" if element.width < self.element.width else "sext" if signed else "zext", element)

    def bits_as(self, whole: Type) -> Value:
        return self.new(self.f.builder.bitcast(self.ir, whole))

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        mask = ir.VectorType(WORD, len(picks))(list(picks))
        return self.new(self.f.builder.shuffle_vector(self.ir, (self if other is None else other).ir, mask))

    def any(self) -> Value:
        """Whether any lane of a condition holds."""
        return self.bits_as(ir.IntType(self.lanes or 1)).ne(0)

    def lane(self, index: int) -> Value:
        return self.new(self.f.builder.extract_element(self.ir, WORD(index)))

    def load(self, element: Type = LONG, lanes: int | None = None) -> Value:
        return self.f.write(whole := vector_of(element, lanes), f"load {whole}, {_typed(self.ir)}, align 1")

    def store(self, value: Value | int) -> None:
        self.f.write(VOID, f"store {_typed(self.f.long(value).ir)}, {_typed(self.ir)}, align 1")

    def field(self, field: Any) -> Value:
        """The address of a field of the record that this points to, given as in `abi` or by its offset."""
        return self + (field if isinstance(field, int) else field.offset)

    def __getitem__(self, field: int) -> Value:
        return self.field(field).load()

    def __setitem__(self, field: int, value: Value | int) -> None:
        self.field(field).store(value)

    def follow(self, field: int) -> Value:
        """A field that holds a pointer."""
        return self.field(field).load(POINTER)

    def load_shared(self, ordering: str = "monotonic") -> Value:
        """A field that another thread may change."""
        return self.new(self.f.builder.load_atomic(self.ir, ordering, 8, typ=LONG))

    def exchange(self, operation: str, value: Value, ordering: str = "monotonic") -> Value:
        return self.new(self.f.builder.atomic_rmw(operation, self.ir, value.ir, ordering))


class Variable:
    def __init__(self, initial: Value) -> None:
        f, self._type = initial.f, initial.ir.type
        self.address = Value(f, f.prologue.alloca(self._type))
        self.address.ir.type = POINTER
        self.value = initial

    @property
    def value(self) -> Value:
        return self.address.new(self.address.f.builder.load(self.address.ir, typ=self._type))

    @value.setter
    def value(self, value: Value) -> None:
        self.address.f.builder.store(value.ir, self.address.ir)


class Function:
    def __init__(
        self, module: Any, name: str, result: Type, parameters: Sequence[Type], *, is_private: bool = False
    ) -> None:
        self.module, self.ir = module, ir.Function(module, ir.FunctionType(result, parameters), name)
        self.ir.attributes.add("nounwind")
        self.ir.linkage = "internal" if is_private else ""
        self._numbers = itertools.count()
        self.arguments = [Value(self, argument) for argument in self.ir.args]
        self.prologue, self.builder = ir.IRBuilder(self.block()), ir.IRBuilder(self.block())
        self.prologue.position_before(self.prologue.branch(self.builder.block))

    def block(self) -> Any:
        return self.ir.append_basic_block()

    def write(self, result: Type, text: str) -> Value:
        """Add an instruction as text. The commonest go this way, at a third of the cost of llvmlite's objects."""
        line = _Line(result, "" if type(result) is ir.VoidType else f"%v{next(self._numbers)}", text)
        self.builder._insert(line)
        return Value(self, line)

    def constant(self, number: Number, element: Type, lanes: int | None = None) -> Value:
        return Value(self, element(number) if lanes is None else ir.VectorType(element, lanes)([number] * lanes))

    def long(self, number: Value | Number) -> Value:
        return number if isinstance(number, Value) else Value(self, _long(int(number)))

    def lane_numbers(self, element: Type, lanes: int) -> Value:
        return Value(self, ir.VectorType(element, lanes)(list(range(lanes))))

    def declared(self, name: str, result: Type, parameters: Sequence[Type]) -> Any:
        callee = self.module.globals.get(name)
        if callee is None:
            callee = ir.Function(self.module, ir.FunctionType(result, parameters), name)
        if callee.ftype.args != tuple(parameters):
            raise TypeError(f"{name} is {callee.ftype}, and is called with other types")
        return callee

    def call(self, name: str, result: Type, *arguments: Value | int) -> Value:
        """A function of this module, or one that the linker will find."""
        values = [self.long(argument).ir for argument in arguments]
        callee = self.declared(name, result, [value.type for value in values])
        result = callee.ftype.return_type
        return self.write(result, f"call {result} {callee.get_reference()}({', '.join(map(_typed, values))})")

    def call_at(self, address: Value, result: Type, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.ir.type for argument in arguments])
        callee = self.builder.inttoptr(address.ir, ir.PointerType(signature))
        return Value(self, self.builder.call(callee, [argument.ir for argument in arguments]))

    def fill(self, pointer: Value, byte: int, count: Value | int) -> None:
        self.call("llvm.memset.p0.i64", VOID, pointer, self.constant(byte, BYTE), count, self.constant(0, BIT))

    def prefetch(self, pointer: Value) -> None:
        """To be read, into the second level of cache."""
        self.call("llvm.prefetch.p0", VOID, pointer, *(self.constant(flag, WORD) for flag in (0, 2, 1)))

    def finish(self, result: Value | int | None = None) -> None:
        self.builder.ret_void() if result is None else self.builder.ret(self.long(result).ir)

    @contextmanager
    def when(self, condition: Value, *, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.ir, likely=likely):
            yield

    def either(
        self,
        condition: Value,
        if_true: Callable[[], object],
        if_false: Callable[[], object],
        *,
        likely: bool | None = None,
    ) -> None:
        with self.builder.if_else(condition.ir, likely=likely) as sides:
            for side, build in zip(sides, (if_true, if_false), strict=True):
                with side:
                    build()

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, done = self.block(), self.block(), self.block()
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, done)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(done)

    def count(self, stop: Value | int, *, start: Value | int = 0, step: int = 1) -> Iterator[Value]:
        """`for i in f.count(n)` builds a loop, running the Python body once."""
        index = Variable(self.long(start))
        with self.repeat(lambda: index.value < stop):
            yield index.value
            index.value += step

    def chunks(self, total: Value, sizes: Sequence[int], start: Value | int = 0) -> Iterator[tuple[Value, int]]:
        """One loop for each size: whole chunks of the first, then of the next from there, and so on."""
        index = Variable(self.long(start))
        for size in sizes:
            with self.repeat(lambda size=size: index.value + size <= total):  # type: ignore[misc]
                yield index.value, size
                index.value += size


def new_module() -> Any:
    return ir.Module(context=ir.Context())
