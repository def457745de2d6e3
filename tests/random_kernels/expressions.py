"""Expressions of a given type and shape."""

from math import prod

from random_kernels import rearranging
from random_kernels.accesses import access
from random_kernels.draft import along, fits
from random_kernels.model import FLOATS, INTEGERS, TYPES


def expression(draft, dtype, shape, depth=2):
    makers = _LEAVES if depth <= 0 else _BRANCHES + (dot,) * 4 * draft.theme.uses_cube
    makers += (rearranged,) * draft.theme.rearranging * (depth > 0)
    while (text := draft.pick(*makers)(draft, dtype, shape, depth - 1)) is None:
        pass
    return text


def condition(draft):
    if draft.chance(0.5):
        return f"{draft.counter()} {draft.pick('<', '>=', '==', '!=')} {draft.pick(1, 2)}"
    return expression(draft, "int1", (), draft.pick(1, 2))


def literal(draft, dtype):
    if dtype == "int1":
        return draft.pick(False, True)
    if dtype in FLOATS:
        return draft.pick(0.0, 1.0, -1.0, 2.0, 3.0, -5.0, 0.5)
    top = 1 << min(TYPES[dtype].itemsize * 8, 32) - 1
    return draft.pick(0, 1, 2, 3, 7, 100, top - 1, *((top, 2 * top - 1) if dtype[0] == "u" else (-1, -3, -top)))


def converted(draft, text, source, dtype):
    if source in FLOATS and dtype in INTEGERS:
        text = f"tl.minimum(tl.maximum({text}, {0.0 if dtype[0] == 'u' else -100.0}), 100.0)"
    elif source in INTEGERS and dtype in FLOATS and draft.chance(0.6):
        text = f"({text} & 7)"
    return text if source == dtype else f"{text}.to(tl.{dtype})"


def _smaller(draft, shape):
    """A shape that broadcasts to `shape`."""
    if draft.chance(0.3):
        return ()
    return tuple(draft.pick(1, size) for size in shape)[draft.pick(0, 0, 0, 1) :]


def _operands(draft, dtype, shape, depth):
    """Two, of which one may be broadcast or a literal."""
    full = expression(draft, dtype, shape, depth)
    if draft.chance(0.2) and dtype != "int1":
        other = f"({literal(draft, dtype)})"
    else:
        other = expression(draft, dtype, _smaller(draft, shape) if draft.chance(0.4) else shape, depth)
    return (full, other) if draft.chance(0.6) else (other, full)


def variable(draft, dtype, shape, depth):
    fitting = [v for v in draft.variables if v.shape == shape]
    exact = [v for v in fitting if v.dtype == dtype]
    if not fitting:
        return None
    chosen = draft.pick(*(exact if exact and draft.chance(0.7) else fitting))
    return converted(draft, chosen.name, chosen.dtype, dtype)


def load_arguments(draft, dtype, shape, place, depth=-1):
    """What follows the address."""
    if draft.irregular(0.15) and depth >= 0:
        place = place._replace(masks=[*place.masks, expression(draft, "int1", shape, 1)])
    if not place.masks:
        return ""
    is_computed = draft.chance(0.2) and depth >= 0
    other = expression(draft, dtype, draft.pick((), shape), 0) if is_computed else literal(draft, dtype)
    return f"{place.mask}, other={other}"


def load(draft, dtype, shape, depth):
    if not draft.in_kernel:
        return None
    if (cursors := [c for c in draft.cursors if c.shape == shape]) and draft.chance(0.7):
        cursor = draft.pick(*cursors)
        return converted(draft, cursor.load, cursor.dtype, dtype)
    place, chooses = access(draft, shape), draft.irregular(0.08)
    address = place.address(draft, draft.input(dtype, place.size + chooses))
    if chooses:
        address = f"tl.where({expression(draft, 'int1', draft.pick((), shape), 0)}, {address}, {address} + 1)"
    return f"tl.load({address}{load_arguments(draft, dtype, shape, place, depth)})"


def generated(draft, dtype, shape, depth):
    """A value that comes from neither memory nor a variable."""
    if draft.chance(0.4):
        return f"tl.full({list(shape)}, {literal(draft, dtype)}, tl.{dtype})"
    text = draft.counter()
    if shape and draft.chance(0.8):
        axis, start = draft.random.randrange(len(shape)), draft.pick(0, 0, 3)
        text = f"({along(f'tl.arange({start}, {start + shape[axis]})', axis, len(shape))} + {text})"
    return converted(draft, f"tl.broadcast_to({text}, {list(shape)})" if shape else text, "int32", dtype)


def arithmetic(draft, dtype, shape, depth):
    left, right = _operands(draft, dtype, shape, depth)
    if dtype == "int1":
        return f"({left} {draft.pick(*'&|^&|^^*')} {right})"
    if draft.chance(0.2):
        return f"tl.{draft.pick('minimum', 'maximum')}({left}, {right}).to(tl.{dtype})"
    return f"({left} {draft.pick(*('+-*' if dtype in FLOATS else '++--**&|^'))} {right})"


def division_or_shift(draft, dtype, shape, depth):
    if dtype == "int1":
        return None
    left = expression(draft, dtype, shape, depth)
    right = expression(draft, dtype, draft.pick(shape, _smaller(draft, shape)), depth)
    if dtype in FLOATS:
        divisor = draft.pick("2.0", "-3.0", f"(tl.abs({right}) + 1.0)")
        return f"({left} {draft.pick('/', '%')} {divisor}).to(tl.{dtype})"
    if draft.chance(0.5):
        return f"({left} {draft.pick('//', '%')} {draft.pick(1, 3, 8, f'({right} | 2)', f'(({right} & 15) + 1)')})"
    widest = TYPES[dtype].itemsize * 8 - 1
    return f"({left} {draft.pick('<<', '>>')} {draft.pick(0, 1, widest, *[f'({right} & {widest})'] * 2)})"


def unary(draft, dtype, shape, depth):
    forms = ["(~{})"] if dtype not in FLOATS else []
    forms += ["(-{})", "tl.abs({})"] if dtype != "int1" else []
    forms += ["tl.floor({} * 0.5)", "tl.ceil({} * 0.25)"] if dtype == "float32" else []
    return draft.pick(*forms).format(expression(draft, dtype, shape, depth))


def comparison(draft, dtype, shape, depth):
    if dtype != "int1":
        return None
    left, right = _operands(draft, draft.dtype(), shape, depth)
    return f"({left} {draft.pick('<', '<=', '>', '>=', '==', '!=')} {right})"


def where(draft, dtype, shape, depth):
    mask = expression(draft, "int1", draft.pick(shape, shape, _smaller(draft, shape)), depth + draft.pick(0, 1))
    return f"tl.where({mask}, {', '.join(_operands(draft, dtype, shape, depth))})"


def cast(draft, dtype, shape, depth):
    source = draft.dtype()
    return converted(draft, expression(draft, source, shape, depth), source, dtype)


def bitcast(draft, dtype, shape, depth):
    if dtype == "int1":
        return None
    source = draft.pick(*(name for name in INTEGERS + FLOATS if TYPES[name].itemsize == TYPES[dtype].itemsize))
    text = expression(draft, source, shape, depth)
    # Adding zero turns -0 into +0.
    return f"{f'({text} + 0.0)' if source in FLOATS else text}.to(tl.{dtype}, bitcast=True)"


def broadcast(draft, dtype, shape, depth):
    if not shape:
        return None
    if 1 in shape and draft.chance(0.5):
        axis = shape.index(1)
        return f"tl.expand_dims({expression(draft, dtype, shape[:axis] + shape[axis + 1 :], depth)}, {axis})"
    source = tuple(draft.pick(1, size) for size in shape) if draft.chance(0.8) else ()
    return f"tl.broadcast_to({expression(draft, dtype, source, depth)}, {list(shape)})"


def reshape(draft, dtype, shape, depth):
    rest, source = prod(shape), []
    for _ in range(draft.pick(0, 1, 1, 2)):
        source.append(draft.pick(*(size for size in range(1, rest + 1) if rest % size == 0)))
        rest //= source[-1]
    if not shape or not fits(source := (*source, rest)):
        return None
    return f"tl.reshape({expression(draft, dtype, source, depth)}, {list(shape)})"


def permute(draft, dtype, shape, depth):
    if len(shape) < 2:
        return None
    order = draft.random.sample(range(len(shape)), len(shape)) if len(shape) > 2 else [1, 0]
    source = tuple(shape[order.index(axis)] for axis in range(len(shape)))
    return f"tl.permute({expression(draft, dtype, source, depth)}, {order})"


def reduction(draft, dtype, shape, depth):
    keeps = 1 in shape and draft.chance(0.5)
    axis = shape.index(1) if keeps else draft.random.randint(0, len(shape))
    source = (*shape[:axis], draft.size(), *shape[axis + keeps :])
    kind = draft.pick("sum", "sum", "max", "min", "argmax", "argmin", "reduce", "reduce")
    if not shape and not kind.startswith(("arg", "reduce")) and draft.chance(0.5):
        source, axis = draft.shape() or source, None
    if len(source) > 8 or not fits(source):
        return None
    arguments = [expression(draft, draft.dtype() if kind.startswith("arg") else dtype, source, depth), str(axis)]
    if kind == "reduce":
        arguments.append(draft.combiner(dtype))
    return f"tl.{kind}({', '.join(arguments)}{', keep_dims=True' * keeps}).to(tl.{dtype})"


def rearranged(draft, dtype, shape, depth):
    def inner(dtype, shape):
        return expression(draft, dtype, shape, depth)

    return draft.pick(*rearranging.MAKERS)(draft, dtype, shape, inner) if shape else None


def product(draft, dtype, shape, depth, accumulator=None):
    """A `tl.dot` whose result is int32 or float32."""
    *batch, rows, cols = shape
    inner, operands = draft.size(), []
    operand_type = "int8" if dtype == "int32" else draft.pick("float16", *FLOATS)
    while not (fits((*batch, rows, inner)) and fits((*batch, inner, cols))):
        inner //= 2
    for matrix in ((rows, inner), (inner, cols)):
        transposes = not batch and draft.chance(0.25)
        stored = (*batch, *(matrix[::-1] if transposes else matrix))
        text = load(draft, operand_type, stored, 0) if draft.chance(0.5) else None
        text = text or expression(draft, operand_type, stored, depth)
        operands.append(f"tl.trans({text})" if transposes else text)
    if accumulator:
        operands += [accumulator, f"out_dtype=tl.{dtype}"]
    return f"tl.dot({', '.join(operands)})"


def dot(draft, dtype, shape, depth):
    if len(shape) not in (2, 3) or (len(shape) == 3 and shape[0] > 4):
        return None
    result = "int32" if dtype in INTEGERS and draft.chance(0.7) else "float32"
    accumulator = expression(draft, result, shape, depth) if draft.chance(0.3) else None
    return converted(draft, product(draft, result, shape, depth, accumulator), result, dtype)


_LEAVES = (*[variable] * 8, *[load] * 3, generated)
_BRANCHES = (
    *(variable, load, load, unary, division_or_shift, where, where, cast, cast, bitcast, reshape),
    *(broadcast, broadcast, permute, permute, reduction, reduction, *[arithmetic] * 5, *[comparison] * 8),
)
