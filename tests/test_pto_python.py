"""Python's control flow and arithmetic in a `@pto.jit` kernel, against the same function run by Python itself."""

import itertools
import runpy
from dataclasses import dataclass

import numpy as np
import pytest

import tilewright
from tilewright import pto

PAIRS = list(itertools.product((-7, -1, 0, 1, 2, 6, 13), repeat=2))
FUNCTIONS = []


def checked(function):
    FUNCTIONS.append(function)
    return function


@checked
def arithmetic(a, b):
    divisor = b | 1
    return a // divisor, a % divisor, a // 4, a % 4, a % 3, -a, ~a, abs(a), a >> 1, 3 << (b & 3), *divmod(50, divisor)


@checked
def builtins(a, b):
    rounded_up = pto.ceildiv(a, 3), pto.ceildiv(a, b | 1)
    return min(a, b, 3), max([a, b]), sum((a, b, 1)), int(a * 0.75), bool(a), int(float(a) % 2.5 * 2), *rounded_up


@checked
def logic(a, b):
    return a and b, a or b, not a, 0 < a <= b, a in (1, 6), 1 not in (0, a), a if b > 0 else -a, b and 12 // b


@checked
def branches(a, b):
    kept = 5
    if a > b:
        larger, pair = a, (1, b)
        if a > 2:
            kept = 7
    elif a == b:
        larger, pair = 0, (2, 2)
    else:
        larger, pair = b, (3, a)
    return larger, kept, *pair


@checked
def loops(a, b):
    total = count = 0
    last, previous, current = -1, 0, 1
    for last in range(a, b):
        total += last
        for _ in range(b, a, -3):
            count += 1
        previous, current = current, previous + current
    for i in range(0, 20, abs(a) + 1):
        total += i
    return total, count, last, current


@checked
def reuses_a_name_for_another_type(a, b):
    part = total = a
    for _ in range(a):
        for j in range(b):
            part = j * 0.5
            total += int(part)
        if b > 1:
            part = 0.5
    return (total,)


@checked
def jumps(a, b):
    total = found = 0
    for i in range(20):
        if i % 3 == a % 3:
            continue
        for j in range(i):
            if j * i == b:
                found = j
                break
        else:
            total += i
        if total > 40 + a:
            break
    return total, found


@checked
def unrolled_jumps(a, b):
    total = 0
    for weight in (1, 2, 6, 13):
        if weight == a:
            break
        if weight == b:
            continue
        total += weight
    return total, weight


@checked
def while_loops(a, b):
    steps, n = 0, abs(a) + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    tries = 0
    while True:
        tries += 1
        if tries * tries >= b:
            break
    while (b := b - 5) > 0:
        tries += b
    while (third := a // 3) > 0:
        a -= third
        if a == 4:
            break
    return steps, tries, b, a, third


def sign(x):
    if x > 0:
        return 1
    if x < 0:
        return -1
    return 0


def power(x, exponent):
    return 1 if exponent == 0 else x * power(x, exponent - 1)


@dataclass
class Scale:
    factor: int

    def apply(self, x):
        for _ in range(self.factor.bit_length()):
            x = x + 1 if x < 3 else x
        return x * self.factor


@checked
def helpers(a, b):
    calls = 0

    def note(x):
        nonlocal calls
        calls += x

    for i in range(b):
        note(i)
    return sign(a), power(a, 3), Scale(5).apply(a), calls, (lambda x: x or 9)(a)


@checked
def lists(a, b):
    state = [1, 2]
    for _ in range(b):
        state = [state[1], state[0] + a]
    return *state, (10, a, 30)[b % 3], [4, 5][a > b]


@checked
def any_step(a, b):
    total = 0
    for i in range(a, 3, b | 1):
        total += 100 + i
    return total, any(x > 5 for x in (a, b)), all([a, b]), min(x for x in (a, b)), a**3


def guarded(x):
    count = 0
    for item in (1, 2, 3):
        try:
            if item == x:
                continue
        except KeyError:
            pass
        else:
            count += item
        finally:
            if item == 3:
                count += 100
            count += 10
    return count


class Private(Scale):
    def __init__(self):
        super().__init__(2)
        self.__offset = 3

    def __call__(self, x):
        return super().apply(x) if x > 0 else self.__offset


@checked
def rare_syntax(a, b):
    return guarded(a), Private()(b)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_it_computes_what_python_does(function, forgiving):
    @pto.jit
    def kernel(out: pto.ptr(pto.i64), a: pto.i32, b: pto.i32):
        for position, value in enumerate(function(a, b)):
            pto.store(value, out, position)

    pto.func(function)
    for a, b in PAIRS:
        expected = function(a, b)
        kernel[1](out := np.zeros(len(expected), np.int64), a, b)
        assert out.tolist() == list(expected), (a, b)


def test_an_early_return_leaves_loops_and_the_kernel(forgiving):
    @pto.jit
    def kernel(out: pto.ptr(pto.i32), limit: pto.i32):
        if pto.get_block_idx() == 1:
            return
        for i in range(4):
            for j in range(4):
                if 4 * i + j == limit:
                    return
                pto.store(1, out + pto.get_block_idx() * 32, 4 * i + j)
        pto.store(2, out + pto.get_block_idx() * 32 + 16)

    for limit, row in ((6, [1] * 6 + [0] * 11), (99, [1] * 16 + [2])):
        kernel[3](out := np.zeros((3, 32), np.int32), limit)
        assert out[:, :17].tolist() == [row, [0] * 17, row]


@pytest.mark.tilewright_check(ignore="race")
def test_a_return_in_a_section_ends_only_that_core(forgiving):
    @pto.jit
    def kernel(out: pto.ptr(pto.i32), n: pto.i32):
        with pto.section("cube"):
            if n == 0:
                return
            pto.store(1, out, 0)
        with pto.section("vector"):
            pto.store(2, out, 32)

    for n in (0, 1):
        kernel[1](out := np.zeros(64, np.int32), n)
        assert out[::32].tolist() == [n, 2]


def test_the_function_that_was_defined_is_the_one_that_runs(forgiving, tmp_path):
    """However long its chain of conditions, and whatever becomes of its file."""
    chain = "".join(f"    if n == {case}: return {case}\n" for case in range(40))
    text = f"from tilewright import pto\ndef helper(n):\n{chain}    return 77\n"
    text += "@pto.jit\ndef kernel(out: pto.ptr(pto.i32), n: pto.i32):\n    pto.store(helper(50) if n else 5, out)\n"
    (file := tmp_path / "edited.py").write_text(text)
    kernel = runpy.run_path(str(file))["kernel"]
    file.write_text(text.replace("77", "1000").replace("else 5", "else 1000"))
    for n, expected in ((0, 5), (1, 77)):
        kernel[1](out := np.zeros(1, np.int32), n)
        assert out == expected
    file.write_text(text.replace("helper(50)", "helper(n)"))
    runpy.run_path(str(file))["kernel"][1](out, 39)
    assert out == 39


def test_types_of_scalars(forgiving):
    @pto.jit
    def kernel(out: pto.ptr(pto.f32), u: pto.ui32, h: pto.f16, small: pto.i8, flag: pto.i1):
        values = [u >> 28, u // 3, u > 5, u + small, small + 1, small * 300, h / 4, pto.sqrt(h + small), flag + flag]
        values += [pto.bitcast(pto.f32(h), pto.ui32) >> 23, pto.f16("0xFC00"), pto.cast(h, pto.i8), pto.exp(h)]
        for position, value in enumerate(values):
            pto.store(value, out, position)

    kernel[1](out := np.zeros(13, np.float32), u := 4_000_000_000, 1.5, 127, True)
    expected = [14, u // 3, 1, u + 127, -128, 38100, 0.375, np.sqrt(np.float16(128.5)), 2, 127, -np.inf, 1]
    assert np.array_equal(out[:12], np.float32(expected))
    assert out[12] == pytest.approx(np.exp(1.5), rel=1e-3)


WRONG = {}


def refused(message):
    """The line that the error must name is marked `# here`."""
    return lambda function: WRONG.setdefault(message, function)


@refused("x has no value here: only one side of the run-time condition")
def one_sided(n):
    if n > 0:
        x = 1
    return x + 1  # here


@refused("may not run; give it a value before")
def after_a_loop(n):
    for i in range(n):
        last = i
    return last  # here


@refused("total can't be carried: in the run-time loop")
def changes_its_type(n):
    total = 0
    for _ in range(n):  # here
        total = total + 0.5


@refused("part can't be carried: in the run-time loop")
def reads_another_type_by_way_of_a_branch(n):
    part = kept = 0
    for i in range(n):  # here
        if i:
            kept = part
        part = 0.5
    return kept


@refused("kept is changed in place under a run-time loop")
def appends(n):
    kept = []
    for i in range(n):  # here
        kept.append(i)


@refused("state is changed in place under a run-time loop")
def counts_in_a_dict(n):
    state = {"count": 0}
    if n:  # here
        state["count"] += 1


SEEN = []


@refused("SEEN is changed in place")
def reaches_a_global(n):
    def note():
        SEEN.append(0)

    _ = note() if n else 0  # here


@refused("halves is changed in place")
def advances_an_iterator(n):
    halves = itertools.cycle((0, 1))
    for _ in range(n):
        next(halves)  # here


@refused("bump is changed in place")
def assigns_through_a_sibling(n):
    count = 0

    def bump():
        nonlocal count
        count += 1

    def maybe():
        if n:  # here
            bump()

    maybe()


@refused("can't carry 'a'")
def carries_text(n):
    text = "a"
    for _ in range(n):
        text = text + "b"  # here


@refused("a value can't be returned from inside a run-time loop")
def returns_from_a_loop(n):
    for i in range(n):  # here
        if i == 3:
            return i


@refused("must be known when the kernel is compiled")
def run_time_shape(n):
    pto.alloc_tile([8, n], pto.f32)  # here


@refused("is used outside the kernel, loop, branch or section that made it")
def leaves_its_section(n):
    with pto.section("vector"):
        x = n + 1
    return x * 2  # here


@refused("changes it for one kind of core only")
def leaks_from_a_section(n):
    size = 1
    with pto.section("cube"):
        size = 2
    return size  # here


@refused("a section can return only if its core has nothing more to do")
def returns_too_early(n):
    with pto.section("vector"):  # here
        if n:
            return
    pto.pipe_barrier("ALL")


@refused("there is no / on i32")
def divides_integers(n):
    return n / 2  # here


@refused("can't give a run-time i32 on one path, and 'none' on another")
def chooses_text(n):
    return n if n else "none"  # here


@refused("unrolls to more than")
def never_ends(n):
    while True:  # here
        pass


@refused("too large")
def asserts(n):
    assert n < 3, "too large"  # here


@refused("the index must be from 0 to 1")
def indexes_past_a_list(n):
    pto.set_flag("V", "MTE2", event_id=[1, 2][n])  # here


@pytest.mark.parametrize("message", WRONG, ids=[function.__name__ for function in WRONG.values()])
def test_what_can_not_be_compiled_is_named_at_its_line(message, forgiving, monkeypatch):
    monkeypatch.setattr("tilewright.pto.tracing.MOST_STEPS", 1000)

    @pto.jit
    def kernel(n: pto.i32):
        WRONG[message](n)

    with pytest.raises(tilewright.TilewrightError) as failure:
        kernel[1](5)
    assert message in str(failure.value)
    assert str(failure.value).splitlines()[1].endswith("# here")


def test_pythons_own_errors_keep_their_line(forgiving):
    @pto.jit
    def kernel(n: pto.i32):
        for _ in range(n):
            _ = {}["missing"]

    with pytest.raises(KeyError) as failure:
        kernel[1](1)
    assert '{}["missing"]' in str(failure.traceback[-1].statement)


def test_a_function_without_source_runs_as_plain_python(forgiving):
    scope = {"pto": pto}
    exec(
        "@pto.jit\ndef kernel(out: pto.ptr(pto.i32), n: pto.i32, *, LOOP: pto.const_expr):\n"
        "    for i in range(n if LOOP else 2): pto.store(n + i, out, i)",
        scope,
    )
    scope["kernel"][1](out := np.zeros(2, np.int32), 7, LOOP=False)
    assert out.tolist() == [7, 8]
    with pytest.raises(tilewright.TilewrightError, match="kernel runs as plain Python"):
        scope["kernel"][1](out, 7, LOOP=True)
