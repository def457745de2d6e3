"""Statements, and whole kernels."""

import copy
import re

from random_kernels.accesses import Access, access, private_output
from random_kernels.draft import COUNTER_LIMIT, Cursor, Draft, Variable, fits
from random_kernels.expressions import condition, expression, load_arguments, product
from random_kernels.model import FLOATS, Undefined

_CURSOR_ROOM = 200


def generate(seed):
    """The same program for the same seed. It has exactly one right result."""
    draft = Draft(seed)
    for _ in range(draft.random.randint(1, 3)):
        draft = _extended(draft, definition)
    for _ in range(draft.random.randint(draft.theme.statements // 2, draft.theme.statements)):
        draft = _extended(draft, statement)
    for variable in draft.variables:
        # A value that is stored can't be overwritten by its last reader, so some aren't.
        if len(re.findall(rf"\b{variable.name}\b", "\n".join(draft.lines))) == 1 or draft.chance(0.6):
            draft = _extended(draft, lambda draft, variable=variable: store(draft, variable))
    return _extended(draft, store).program()


def _extended(draft, write):
    """Tries until the kernel's result is still defined. The copies share one stream of random numbers."""
    while True:
        longer = copy.deepcopy(draft, {id(draft.random): draft.random})
        write(longer)
        try:
            longer.program().evaluate()
        except Undefined:
            continue
        return longer


def statement(draft):
    products = (matmul_loop, matmul_loop, matmul_loop, large_product) if draft.theme.uses_cube else ()
    simple = (definition, definition, assignment, assignment, swap, store, call, round_trip, advance, update)
    nested = (for_loop, for_loop, for_loop, while_loop, branch, branch, *products)
    draft.pick(*simple, *(nested if draft.depth == 0 or (draft.depth < 3 and draft.chance(0.4)) else ()))(draft)


def definition(draft):
    dtype, shape = draft.dtype(), draft.shape()
    draft.define(dtype, shape, expression(draft, dtype, shape, draft.nesting()))


def assignment(draft):
    name, dtype, shape = draft.pick(*draft.variables)
    if draft.theme.uses_cube and len(shape) == 2 and dtype in ("float32", "int32") and draft.chance(0.6):
        draft.write(f"{name} = {product(draft, dtype, shape, 0, name)}")
    elif draft.chance(0.5):
        operator = "^" if dtype == "int1" else draft.pick("+", "+", "-")
        draft.write(f"{name} {operator}= {expression(draft, dtype, shape, draft.pick(0, 1))}")
    else:
        draft.write(f"{name} = {expression(draft, dtype, shape, draft.nesting())}")


def swap(draft):
    model = draft.pick(*draft.variables)
    names = [v.name for v in draft.variables if v[1:] == model[1:]][-3:]
    if len(names) == 1:
        draft.define(model.dtype, model.shape, model.name)
    else:
        draft.write(f"{', '.join(names)} = {', '.join(names[1:] + names[:1])}")


def store(draft, variable=None):
    name, dtype, shape = variable or draft.pick(*draft.variables)
    place = access(draft, shape, stores=True)
    if draft.irregular(0.15):
        place.masks.append(expression(draft, "int1", shape, 1))
    draft.write(f"tl.store({place.address(draft, private_output(draft, dtype, place.size))}, {name}{place.mask})")


def round_trip(draft):
    """A store, and a load of some of the same memory."""
    name, dtype, shape = draft.pick(*draft.variables)
    written, read = access(draft, shape, stores=True), access(draft, shape)
    base = private_output(draft, dtype, max(written.size, read.size))
    draft.write(f"tl.store({written.address(draft, base)}, {name}{written.mask})")
    draft.write("tl.debug_barrier()")
    draft.define(dtype, shape, f"tl.load({read.address(draft, base)}{load_arguments(draft, dtype, shape, read)})")
    draft.write("tl.debug_barrier()")


def update(draft):
    """A change to memory in place, by an atomic or by a load and a store."""
    name, dtype, shape = draft.pick(*draft.variables)
    place = access(draft, shape, stores=True)
    pointer = draft.name("p")
    draft.write(f"{pointer} = {place.address(draft, private_output(draft, dtype, place.size))}")
    if dtype == "int1" or draft.chance(0.4):
        old = draft.define(dtype, shape, f"tl.load({pointer}{load_arguments(draft, dtype, shape, place)})")
        draft.write(f"tl.store({pointer}, {old.name} {'^' if dtype == 'int1' else '-'} {name}{place.mask})")
        return
    kind = draft.pick("add", "add", "max", "min", "xchg", *(() if dtype in FLOATS else ("and", "or", "xor")))
    text = f"tl.atomic_{kind}({pointer}, {name}{place.mask})"
    if place.masks or draft.chance(0.5):
        draft.write(text)
    else:
        draft.define(dtype, shape, text)


def _cursor(draft, dtype, shape):
    name, place = draft.name("p"), access(draft, shape)
    base, rest = draft.input(dtype, place.size + _CURSOR_ROOM), load_arguments(draft, dtype, shape, place)
    is_scalar = draft.chance(0.3)
    draft.write(f"{name} = {base if is_scalar else place.address(draft, base)}")
    load = f"tl.load({place.address(draft, name) if is_scalar else name}{rest})"
    draft.cursors.append(cursor := Cursor(name, dtype, shape, load))
    return cursor


def advance(draft):
    if not draft.cursors:
        _cursor(draft, *draft.pick(*draft.variables)[1:])
    draft.write(f"{draft.pick(*draft.cursors).name} += {draft.pick(1, 16, draft.counter())}")


def _body(draft):
    for _ in range(draft.pick(0, 1, 1, 2)):
        statement(draft)
    assignment(draft)
    if draft.cursors and draft.chance(0.7):
        advance(draft)


def _prepare_loop(draft):
    _, dtype, shape = draft.pick(*draft.variables)
    if draft.chance(0.3):
        _cursor(draft, dtype, shape)
    if draft.chance(0.4):
        draft.define(dtype, shape, expression(draft, dtype, shape, 0))


def _loop(draft):
    counter, stop = draft.name("i"), draft.pick(0, 1, 2, 3, 3, draft.counter(), draft.counter())
    bounds = draft.pick(*[stop] * 4, f"1, {stop}", f"{stop}, {COUNTER_LIMIT}, 2", f"{stop}, -1, -1")
    return draft.block(f"for {counter} in range({bounds}):", counter)


def for_loop(draft):
    _prepare_loop(draft)
    with _loop(draft):
        _body(draft)


def while_loop(draft):
    _prepare_loop(draft)
    counter = draft.name("i")
    draft.write(f"{counter} = tl.full([], 0, tl.int32)")
    also = f" & ({condition(draft)})" if draft.chance(0.3) else ""
    with draft.block(f"while ({counter} < {draft.pick(2, 3, draft.counter())}){also}:", counter):
        _body(draft)
        draft.write(f"{counter} += 1")


def branch(draft):
    with draft.block(f"if {condition(draft)}:"):
        _body(draft)
    if draft.chance(0.6):
        with draft.block("else:"):
            _body(draft)


def matmul_loop(draft):
    while not fits(shape := (draft.size(), draft.size())):
        pass
    dtype = draft.pick("float32", "float32", "int32")
    start = f"tl.full({list(shape)}, 0, tl.{dtype})" if draft.chance(0.7) else expression(draft, dtype, shape, 1)
    total = draft.define(dtype, shape, start).name

    def accumulate():
        if draft.chance(0.5):
            draft.write(f"{total} += {product(draft, dtype, shape, draft.pick(0, 1))}")
        else:
            draft.write(f"{total} = {product(draft, dtype, shape, draft.pick(0, 1), total)}")

    with _loop(draft):
        if draft.chance(0.3):
            statement(draft)
        if draft.chance(0.3):
            with draft.block(f"if {condition(draft)}:"):
                accumulate()
        else:
            accumulate()
    if draft.chance(0.3):
        accumulate()


def large_product(draft):
    """Too big for the cube's buffers: either the result or the inner axis."""
    dtype, is_deep = draft.pick("int8", *FLOATS), draft.chance(0.5)
    if is_deep:
        rows, inner, cols = min(draft.size(), 64), draft.pick(1000, 2048, 4100), min(draft.size(), 64)
    else:
        rows, inner, cols = draft.pick(190, 272, 300), draft.pick(draft.size(), 200), draft.pick(200, 256, 257)

    def corner(height, width):
        lanes = f"tl.arange(0, {height})[:, None]", f"tl.arange(0, {width})[None, :]"
        live = [size - draft.pick(0, size // 3) for size in (height, width)]
        masks = [f"({index} < {draft.number(size)})" for index, size in zip(lanes, live, strict=True)]
        return Access([f"{lanes[0]} * {width}", lanes[1]], masks, height * width)

    operands = []
    for shape in ((rows, inner), (inner, cols)):
        transposes = draft.chance(0.25)
        place = corner(*(shape[::-1] if transposes else shape))
        text = (
            f"tl.load({place.address(draft, draft.input(dtype, place.size))}{place.mask}, other={draft.pick(0, 0, 1)})"
        )
        operands.append(f"tl.trans({text})" if transposes else text)
    text, result = f"tl.dot({', '.join(operands)})", "int32" if dtype == "int8" else "float32"
    if is_deep:
        draft.define(result, (rows, cols), text)
    else:
        place = corner(rows, cols)
        draft.write(f"tl.store({place.address(draft, private_output(draft, result, place.size))}, {text}{place.mask})")


def call(draft):
    """Of a new function that may return early."""
    passed = draft.random.sample(draft.variables, min(len(draft.variables), 3))
    name, (_, dtype, shape) = draft.name("function"), passed[0]
    caller = draft.lines, draft.variables, draft.counters, draft.depth
    draft.lines, draft.depth, draft.counters, draft.in_kernel = [], 0, ["count"], False
    draft.variables = [Variable(draft.name("a"), v.dtype, v.shape) for v in passed]
    header = f"def {name}({', '.join(v.name for v in draft.variables)}, count):"
    for _ in range(draft.pick(0, 1, 1, 2)):
        with draft.block(f"if {condition(draft)}:"):
            draft.write(f"return {expression(draft, dtype, shape, 1)}")
        if draft.chance(0.5):
            assignment(draft)
    draft.write(f"return {expression(draft, dtype, shape, 1)}")
    draft.functions[name] = "\n".join([header, *draft.lines])
    draft.lines, draft.variables, draft.counters, draft.depth = caller
    draft.in_kernel = True
    draft.define(dtype, shape, f"{name}({', '.join(v.name for v in passed)}, {draft.counter()})")
