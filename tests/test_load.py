"""`tilewright.load` runs `.pto` files in each of the assembler's spellings, and refuses the rest with one error."""

import math
import operator
import random
import re
from pathlib import Path

import commands
import numpy as np
import pytest
from click.testing import CliRunner
from example_kernels import exported

import tilewright
from tilewright import TilewrightError
from tilewright.cli import command
from tilewright.cli.optimize import optimize
from tilewright.dialects.text.source import FORMAT, FORMAT_COMMENT, MAX_FILE_BYTES

DATA = Path(__file__).parent / "data"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        file = tmp_path / "kernel.pto"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    tilewright.activate(strict=True)
    return save


def opt(file, passes=""):
    return optimize(str(file), passes, None, None, locations=False)


def assert_doubles_rows(kernel):
    x, out = np.arange(64, dtype=np.int32).reshape(4, 16), np.full((4, 16), -1, np.int32)
    kernel[1](x, out, cols=13)
    assert np.array_equal(out, np.where(np.arange(16) < 13, 2 * x, -1))


@pytest.mark.parametrize("passes", [None, "", "all"])
def test_every_spelling_runs_as_written_and_as_printed(saved, passes):
    file = DATA / "spellings.pto"
    if passes is not None:
        file = saved(printed := opt(file, passes))
        assert opt(file) == printed
    assert_doubles_rows(tilewright.load(file))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
def test_encodings_change_nothing(saved, encoding):
    # In GBK, the second byte of this character is a backslash.
    text = (DATA / "spellings.pto").read_text().replace("Doubles", "加倍").replace("a name", "誠")
    assert opt(saved(text.replace("\n", "\r\n").encode(encoding))) == opt(DATA / "spellings.pto")


@pytest.mark.parametrize("insert_sync", [pytest.param(False, marks=pytest.mark.tilewright_check(False)), True])
def test_memrefs_and_both_cores_in_one_sequence(chip, insert_sync):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 32, 32)).astype(np.float16)
    between, out = np.zeros((32, 32), np.float16), np.zeros((32, 32), np.float32)
    tilewright.load(str(DATA / "memrefs.pto"), insert_sync=insert_sync)[1](a, b, between, out)
    assert np.array_equal(out, np.maximum(a @ b, 0).astype(np.float32) @ b)


def test_a_transfer_moves_the_valid_region_of_a_memref_in_the_layout_it_names(saved):
    text = """
        !gm = memref<32x32xf16>
        !boxed = !pto.tile_buf<vec, 32x32xf16, blayout=col_major, slayout=row_major>
        !corner = !pto.tile_buf<vec, 32x32xf16, valid=3x5>
        func.func @kernel(%x: !gm, %whole: !gm, %part: !gm) {
          %boxed = pto.alloc_tile : !boxed
          pto.tload ins(%x : !gm) outs(%boxed : !boxed) {layout = #pto.layout<nz>}
          pto.tstore ins(%boxed : !boxed) outs(%whole : !gm) {layout = #pto.layout<nz>}
          %corner = pto.alloc_tile : !corner
          pto.tload ins(%x : !gm) outs(%corner : !corner)
          pto.tstore ins(%corner : !corner) outs(%part : !gm)
          return
        }"""
    x, (whole, part) = np.arange(1, 1025, dtype=np.float16).reshape(32, 32), np.zeros((2, 32, 32), np.float16)
    tilewright.load(saved(text), insert_sync=True)[1](x, whole, part)
    assert np.array_equal(whole, x) and np.array_equal(part, np.pad(x[:3, :5], [(0, 29), (0, 27)]))


def storing(arguments, body, kind, values):
    """A kernel that writes `values` to its first argument."""
    stores = "".join(
        f"%at{at} = arith.constant {at} : index\npto.store_scalar {value}, %out[%at{at}] : !pto.ptr<{kind}>, {kind}\n"
        for at, value in enumerate(values)
    )
    return f"func.func @kernel(%out: !pto.ptr<{kind}>, {arguments}) {{\n{body}\n{stores}return\n}}"


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_the_integer_ops_of_the_assemblers_manual(saved, bits):
    kind, size = f"i{bits}", 1 << bits
    body = f"""
        %0 = arith.floordivsi %a, %b : {kind}
        %1 = arith.ceildivsi %a, %b : {kind}
        %2 = arith.ceildivui %a, %b : {kind}
        %3, %4 = arith.mulsi_extended %a, %b : {kind}
        %low, %5 = arith.mului_extended %a, %b : {kind}
        %6, %carry = arith.addui_extended %a, %b : {kind}, i1
        %7 = arith.extui %carry : i1 to {kind}
        %index = arith.index_castui %a : {kind} to index
        %two = arith.constant 2 : index
        %half = arith.divui %index, %two : index
        %8 = arith.index_castui %half : index to {kind}
        %9 = scf.index_switch %index -> {kind}
        case 7 {{ scf.yield %0 : {kind} }}
        case 0 {{ scf.yield %b : {kind} }}
        case 6 {{ scf.yield %3 : {kind} }}
        default {{ scf.yield %a : {kind} }}
    """
    kernel = tilewright.load(saved(storing(f"%a: {kind}, %b: {kind}", body, kind, [f"%{n}" for n in range(10)])))
    numbers = [0, 6, 7, -7, 2, -2, size // 2 - 1, -size // 2, size // 3]
    for a, b in ((a, b) for a in numbers for b in numbers if b):
        out, ua, ub = np.zeros(10, f"u{bits // 8}"), a % size, b % size
        kernel[1](out, a, b)
        quotients, products = [a // b, -(-a // b), -(-ua // ub)], [a * b, a * b >> bits, ua * ub >> bits]
        rest = [a + b, (ua + ub) >> bits, ua // 2, {7: a // b, 0: b, 6: a * b}.get(a, a)]
        assert out.tolist() == [number % size for number in quotients + products + rest], (a, b)


def test_the_float_ops_of_the_assemblers_manual(saved):
    orders = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    predicates = {f"o{name}": (False, order) for name, order in orders.items()}
    predicates |= {f"u{name}": (True, order) for name, order in orders.items()}
    predicates |= {"ord": (False, lambda a, b: True), "uno": (True, lambda a, b: False)}
    body = "".join(
        f"%is_{name} = arith.cmpf {name}, %a, %b : f32\n%{name} = arith.uitofp %is_{name} : i1 to f32\n"
        for name in predicates
    )
    body += "".join(f"%{name} = arith.{name} %a, %b : f32\n" for name in ("minimumf", "maximumf", "remf"))
    values = [f"%{name}" for name in (*predicates, "minimumf", "maximumf", "remf")]
    kernel = tilewright.load(saved(storing("%a: f32, %b: f32", body, "f32", values)))
    for a, b in [(7.5, 2.0), (-7.5, 2.0), (2.0, 2.0), (math.nan, 1.0), (1.0, math.nan), (-0.0, 0.0), (0.0, -0.0)]:
        out, is_unordered = np.zeros(len(values), np.float32), math.isnan(a + b)
        kernel[1](out, a, b)
        truths = [float(if_nan if is_unordered else order(a, b)) for if_nan, order in predicates.values()]
        extremes = [math.nan] * 2 if is_unordered else sorted([a, b], key=lambda x: (x, math.copysign(1, x)))
        assert str(out.tolist()) == str([*truths, *extremes, math.fmod(a, b) if b else math.nan])


@pytest.mark.parametrize(("other_section", "vector_cores"), [("", 1), ("pto.section.cube { }", 2)])
@pytest.mark.tilewright_check(ignore="race")
def test_a_kernel_knows_its_blocks_and_cores(saved, other_section, vector_cores):
    text = f"""func.func @kernel(%out: !pto.ptr<i64>) {{
        {other_section}
        pto.section.vector {{
          %blocks = pto.get_block_num
          %cores = pto.get_subblock_num
          %all = arith.muli %blocks, %cores : i64
          %zero = arith.constant 0 : index
          pto.store_scalar %all, %out[%zero] : !pto.ptr<i64>, i64
        }}
        return
    }}"""
    tilewright.load(saved(text))[5](out := np.zeros(1, np.int64))
    assert out[0] == 5 * vector_cores


@pytest.mark.tilewright_check(ignore="race")
def test_a_file_exported_from_triton_takes_the_users_arguments_and_a_grid(saved):
    kernel = tilewright.load(saved(exported("vector_add", "pto", "a2")))
    x, y = np.random.default_rng(0).standard_normal((2, 3000), np.float32)
    for grid in (3, (3,), (3, 2, 1)):
        kernel[grid](x, y, out := np.zeros_like(x), len(x))
        assert np.array_equal(out, x + y)
    with pytest.raises(TilewrightError, match="one to three numbers"):
        kernel[(1, 1, 1, 1)]


def test_export_writes_the_final_program_of_a_file(tmp_path):
    arguments = ["export", "--emit", "pto", "--insert-sync", "-o", str(tmp_path), str(DATA / "spellings.pto")]
    assert CliRunner().invoke(command, arguments, catch_exceptions=False).exit_code == 0
    text = (tmp_path / "rows.pto").read_text()
    assert FORMAT_COMMENT in text and "alloc_tile addr" in text and "call" not in text
    assert_doubles_rows(tilewright.load(tmp_path / "rows.pto"))


def test_export_writes_the_pto_kernels_of_a_script(tmp_path):
    script = Path(__file__).parents[1] / "examples" / "pto" / "add_auto.py"
    assert commands.tilewright("export", "--emit", "pto", "-o", tmp_path, script).returncode == 0
    x, y = np.random.default_rng(0).standard_normal((2, 3000), np.float32)
    tilewright.load(min(tmp_path.glob("*.pto")))[2](x, y, out := np.zeros_like(x), len(x))
    assert np.array_equal(out, x + y)


def function(name, body="", signature="()"):
    return f"func.func @{name}{signature} {{\n{body}\nreturn\n}}\n"


def test_name_picks_a_function(saved):
    file = saved(function("first") + function("second"))
    assert tilewright.load(file, name="second").name == "second"
    for name, words in ((None, "has 2 kernels"), ("third", "has no function 'third'")):
        with pytest.raises(TilewrightError, match=f"{words}\n  help: name= picks one of first, second"):
            tilewright.load(file, name=name)


def test_the_chip_is_the_files_or_the_users_or_what_the_text_gives_away(saved, capsys):
    def chip_for(text):
        return tilewright.load(saved(text)).target

    too_big = function("kernel", "%t = pto.alloc_tile : !pto.tile_buf<vec, 200x256xf32>")
    with pytest.raises(TilewrightError, match=r"on Ascend910B1(.|\n)*help: A5 can run this file"):
        chip_for(too_big)
    assert chip_for(f'module attributes {{pto.target_arch = "a5"}} {{ {too_big} }}') == "Ascend950PR_9599"
    assert chip_for(hinted := f"// ptoas --pto-arch=a5\n{function('kernel')}") == "Ascend950PR_9599"
    assert "it is taken to be for Ascend950PR_9599" in capsys.readouterr().err
    tilewright.activate("Ascend910B3")
    assert chip_for(hinted) == chip_for((DATA / "spellings.pto").read_text()) == "Ascend910B3"


def chain(count, calls):
    callers = (function(f"f{n}", f"call @f{n + 1}() : () -> ()\n" * calls) for n in range(count))
    return "".join(callers) + function(f"f{count}")


REFUSED = {
    "newer than this reader": (f"// tilewright-format: {FORMAT + 1}\nnew syntax", "upgrade Tilewright"),
    "bytecode": ("PTOBC\0", "ptobc decode"),
    "too large": (" " * (MAX_FILE_BYTES + 1), "is larger than"),
    "unknown chip": ('module attributes {pto.target_arch = "a9"} { }', "pto.target_arch must be"),
    "no function": ("module { }", "defines no function"),
    "outside a function": ("%c = arith.constant 0 : i32", "stands outside any function"),
    "tile argument": (function("f", signature="(%t: !pto.tile_buf<vec, 8x8xf32>)"), "is valid, but can't be launched"),
    "result": ("func.func @f(%x: i32) -> i32 { return %x : i32 }", "can't return a value"),
    "recursion": (function("f", "call @f() : () -> ()"), "recursively"),
    "no body": ("func.func private @g()\n" + function("f", "call @g() : () -> ()"), "only declares"),
    "deep calls": (chain(100, 1), "more than 64 deep"),
    "doubling calls": (chain(40, 2), "more than 100,000 ops"),
    "branches": (function("f", "cf.br ^next\n^next:"), "write scf.if"),
    "wrong yield": (
        function("f", "%r = scf.if %c -> i32 { scf.yield %c : i1 } else { scf.yield %c : i1 }", "(%c: i1)"),
        "must end in scf.yield of (i32)",
    ),
    "wrong cast": (function("f", "%y = arith.extsi %x : f32 to i64", "(%x: f32)"), "can't turn f32 into i64"),
    "doubling aliases": (
        "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)),
        "more than 4096 characters",
    ),
    "deep aliases": ("#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(60)), "more than 24 deep"),
    "deep type": ("!t = " + "tuple<" * 9999, "more than 24 deep"),
    "huge constant": ("#a = dense<0> : tensor<99999999999xi32>", "at most 4096 elements"),
    "huge integer": ("#a = 1 : i99999999999", "from 1 to 64 bits"),
    "open string": ('#a = "' + "x" * 99, "string literal"),
    "misspelt op": (function("f", "pto.get_blok_idx"), "did you mean pto.get_block_idx?"),
    "old type": ("!t = !pto.tile_view<8x8xf32>", "!pto.partition_tensor_view replaced"),
    "old tile": ("!t = !pto.tile_buf<8x8xf32, #pto.address_space<vec>>", "the buffer now comes first"),
    "old buffer": ("!t = !pto.tile_buf<ub, 8x8xf32>", "now called vec"),
    "communication": (function("f", "pto.tput()"), "start with pto.comm."),
    "full-width comma": (function("f", signature="(%a: i32\uff0c %b: i32)"), "full-width punctuation"),
    "unknown size": (
        function(
            "f",
            "%t = memref.alloc() : !t\npto.tload ins(%x : memref<?xf32>) outs(%t : !t)",
            "(%x: memref<?xf32>)",
        ).replace("!t", "memref<8xf32, #pto.address_space<vec>>"),
        "give it with memref.reinterpret_cast",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_their_cause(saved, case):
    text, words = REFUSED[case]
    with pytest.raises(TilewrightError, match=re.escape(words)):
        tilewright.load(saved(text))


def test_a_missing_file_is_one_error(tmp_path):
    with pytest.raises(TilewrightError, match="No such file"):
        tilewright.load(tmp_path / "missing.pto")


def mutated(text, rng):
    """Most changes put a token in the place of one of its kind, as those get furthest."""
    tokens = re.findall(r"\s+|[%#!@]?[A-Za-z_][\w.]*|\d+|.", re.sub("//.*", "", text))
    at = rng.choice([at for at, token in enumerate(tokens) if token.strip()])
    first = tokens[at][0]
    alike = [token for token in tokens if token[0] == first or (token[0].isalpha() and first.isalpha())]
    choices = ["0", "-1", "3", "48", "4096", str(2**63)] if first.isdigit() else alike
    tokens[at] = rng.choice(choices) if rng.random() < 0.8 else rng.choice(["", rng.choice(tokens)])
    lines = "".join(tokens).splitlines()
    if rng.random() < 0.2:
        lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
    return "\n".join(lines)


@pytest.mark.parametrize("name", ["spellings", "memrefs", "release-0.1/add_kernel"])
def test_a_damaged_file_loads_or_gets_a_diagnostic(saved, name):
    rng, text, refusals = random.Random(0), (DATA / f"{name}.pto").read_text(), []
    for _ in range(40):
        try:
            tilewright.load(saved(mutated(text, rng)))
        except TilewrightError as failure:
            refusals.append(str(failure))
    assert 0 < len(refusals) < 40
    assert not [message for message in refusals if "can't handle" in message]
