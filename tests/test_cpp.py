"""Exported C++: its text, and what the parts that need none of the vendor's instructions compute."""

import itertools
import re
import runpy
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from commands import tilewright as command
from mock_cpp import run_cpp

import tilewright
from tilewright import pto
from tilewright.cli.optimize import final_kernels
from tilewright.diagnostics import TilewrightError
from tilewright.dialects.pto import PTO, transfer_parts
from tilewright.export.cpp import Role, helpers, to_cpp, unit
from tilewright.export.cpp.names import comment, entry_name, identifier
from tilewright.variants import Variant

EXAMPLES = Path(__file__).parents[1] / "examples"
VECTOR = "attributes {pto.kernel_kind = #pto.kernel_kind<vector>}"
NUMPY = {
    **{f"i{bits}": np.dtype(f"i{bits // 8}") for bits in (8, 16, 32, 64)},
    "f32": np.dtype("f4"),
    "f16": np.dtype("f2"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
}
INTEGERS, FLOATS = list(NUMPY)[:4], list(NUMPY)[4:]


def tile(rows, cols, valid=None):
    valid_rows, valid_cols = valid or (rows, cols)
    return f"!pto.tile_buf<vec, {rows}x{cols}xf32, v_row={valid_rows}, v_col={valid_cols}>"


def written(folder, arguments, body, attributes=VECTOR, chip="a2a3"):
    numbers = sorted(set(re.findall(r"%c(\d+)\b", body)))
    constants = "".join(f"%c{n} = arith.constant {n} : index " for n in numbers)
    text = f"func.func @k({arguments}) {attributes} {{ {constants}\n{textwrap.dedent(body).strip()}\nreturn }}"
    (path := folder / "k.pto").write_text(f'module attributes {{pto.target_arch = "{chip}"}} {{ {text} }}', "utf-8")
    return path


def exported(path):
    ((kernel, compilation, _),) = final_kernels(str(path), None, insert_sync=False)
    return to_cpp(kernel, compilation)


def code(kernel):
    """Without helpers, comments and indentation."""
    text = kernel.text[kernel.text.index(" A block is ") :].partition("// The rest stands in")[0]
    return [line for line in (line.partition("//")[0].strip() for line in text.splitlines()[1:]) if line]


def has_in_order(kernel, *lines):
    remaining = iter(code(kernel))
    for line in lines:
        assert any(line in found for found in remaining), f"{line}\nis not where it should be in\n{kernel.text}"
    return True


def both_ways(path, blocks, *arguments):
    """The arrays as the C++ leaves them, and as the simulator does."""
    ours, simulated = ([x.copy() if isinstance(x, np.ndarray) else x for x in arguments] for _ in range(2))
    assert run_cpp(exported(path), blocks, ours, path.parent).returncode == 0
    tilewright.load(path)[blocks](*simulated)
    return ours, simulated


def test_every_op_that_a_final_program_can_have_has_a_rule():
    prepared_away = ["section.cube", "section.vector", "partition_view", "get_tensor_view_dim", "get_subblock_num"]
    prepared_away += ["reserve_buffer", "import_reserved_buffer"]
    never_final = ["pto.sub_tile", *(op.name for op in transfer_parts.OPS)]
    without = {op.name for op in PTO.operations if not any(kind in unit.RULES for kind in op.__mro__)}
    assert without == {*never_final, *(f"pto.{name}" for name in prepared_away)}


def test_every_helper_that_the_exporter_names_exists():
    sources = "\n".join(path.read_text("utf-8") for path in Path(unit.__file__).parent.glob("*.py"))
    defined = {name for section in helpers._sections() for name in section.names}
    assert set(re.findall(r"tw::(?:cpu::)?([a-z]\w+)(?![\w{:])", sources)) - defined == set()


def edge_values(name):
    kind = NUMPY[name]
    if name in INTEGERS:
        limits, bits = np.iinfo(kind), 8 * kind.itemsize
        return np.array(
            [0, 1, -1, 2, -7, 100, bits - 1, bits, limits.min, limits.min + 1, limits.max, 3 << bits - 3], kind
        )
    numbers = [0, -0.0, 1.5, -3.3, 0.0137, 1e-40, 250, 3e9, -1e19, np.inf, -np.inf, np.nan]
    with np.errstate(over="ignore"):
        return np.array(numbers, "f4").astype(kind)


def scalar_cases():
    """The text of an op on `%a_TYPE` and `%b_TYPE`, and its result's type."""
    binary = "addi subi muli andi ori xori shli shrsi shrui divsi divui remsi remui minsi maxsi minui maxui"
    for name in ["i1", *INTEGERS]:
        for op in binary.split():
            yield f"arith.{op} %a_{name}, %b_{name} : {name}", name
            if name != "i1":
                yield f"arith.{op} %a_{name}, %five_{name} : {name}", name
                yield f"arith.{op} %lowest_{name}, %b_{name} : {name}", name
        for predicate in ("eq", "slt", "sge", "ult", "uge"):
            yield f"arith.cmpi {predicate}, %a_{name}, %b_{name} : {name}", "i1"
    for name in FLOATS:
        for op in ["addf", "subf", "mulf", "divf", "remf", "minimumf", "maximumf"]:
            yield f"arith.{op} %a_{name}, %b_{name} : {name}", name
        for op in ("arith.negf", "math.absf", "math.sqrt", "math.exp", "math.log"):
            yield f"{op} %a_{name} : {name}", name
        for predicate in ("oeq", "olt", "une", "uge"):
            yield f"arith.cmpf {predicate}, %a_{name}, %b_{name} : {name}", "i1"
        if name != "f32":
            yield from (
                (f"arith.extf %a_{name} : {name} to f32", "f32"),
                (f"arith.truncf %a_f32 : f32 to {name}", name),
            )
    for narrow, wide in itertools.combinations(["i1", *INTEGERS], 2):
        yield from ((f"arith.ext{sign}i %a_{narrow} : {narrow} to {wide}", wide) for sign in "su")
        yield f"arith.trunci %a_{wide} : {wide} to {narrow}", narrow
    for name, sign in itertools.product(INTEGERS, "su"):
        yield f"arith.{sign}itofp %a_{name} : {name} to f32", "f32"
        yield f"arith.fpto{sign}i %a_f32 : f32 to {name}", name


def test_scalars_have_the_simulators_results_and_nothing_is_undefined(tmp_path):
    cases, count = list(scalar_cases()), len(edge_values("i8"))
    lines = [f"scf.for %i = %c0 to %c{count} step %c1 {{ scf.for %j = %c0 to %c{count} step %c1 {{"]
    lines += [f"%row = arith.muli %i, %c{count} : index", "%pair = arith.addi %row, %j : index"]
    lines += [f"%first = arith.muli %pair, %c{len(cases)} : index"]
    for name, (side, index) in itertools.product(NUMPY, ("ai", "bj")):
        lines.append(f"%{side}_{name} = pto.load_scalar %in_{name}[%{index}] : !pto.ptr<{name}> -> {name}")
    lines += [f"%{side}_i1 = arith.trunci %{side}_i8 : i8 to i1" for side in "ab"]
    for name in INTEGERS:
        lines.append(f"%five_{name} = arith.constant 5 : {name}")
        lines.append(f"%lowest_{name} = arith.constant {np.iinfo(NUMPY[name]).min} : {name}")
    for n, (op, result) in enumerate(cases):
        lines += [f"%r{n} = {op}", f"%at{n} = arith.addi %first, %c{n} : index"]
        if result == "i1":
            lines.append(f"%s{n} = arith.extui %r{n} : i1 to i8")
        stored, kind = (f"%s{n}", "i8") if result == "i1" else (f"%r{n}", result)
        lines.append(f"pto.store_scalar {stored}, %out_{kind}[%at{n}] : !pto.ptr<{kind}>, {kind}")
    arguments = ", ".join(f"%{side}_{name}: !pto.ptr<{name}>" for side in ("in", "out") for name in NUMPY)
    results = [np.zeros((count * count, len(cases)), kind) for kind in NUMPY.values()]
    path = written(tmp_path, arguments, "\n".join([*lines, "} }"]), chip="a5")
    ours, simulated = both_ways(path, 1, *map(edge_values, NUMPY), *results)
    for n, (op, result) in enumerate(cases):
        at = len(NUMPY) + list(NUMPY).index("i8" if result == "i1" else result)
        found, wanted = ours[at][:, n], simulated[at][:, n]
        if result in FLOATS:
            tolerance = 2 * float(ml_dtypes.finfo(NUMPY[result]).eps) * op.startswith(("math.exp", "math.log"))
            np.testing.assert_allclose(found.astype("f8"), wanted.astype("f8"), rtol=tolerance, err_msg=op)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=op)


@pto.jit(kernel_kind="vector")
def control_flow(out: pto.ptr(pto.i32), last: pto.i32):
    a, b, c = pto.i32(1), pto.i32(2), pto.i32(3)
    for _ in range(5):
        a, b, c = b, a, a + b * c
        for step in range(2):
            c = c * 1103515245 + 12345 + pto.i32(step)
    turns, n = pto.i32(0), last % 1000
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        turns += 1
    trips = pto.i32(0)
    for _ in range(last - 10, last, 7):
        trips += 1
    for at, result in enumerate((a, b, c, turns, trips)):
        pto.store(result, out, at)


def test_loops_pass_on_their_values_all_at_once_and_stop_at_the_largest_integer(tmp_path):
    ours, simulated = np.zeros(5, "i4"), np.zeros(5, "i4")
    kernel = control_flow.compile()
    kernel[1](simulated, 2**31 - 1)
    assert run_cpp(kernel._variants.cpp(Variant()), 1, [ours, 2**31 - 1], tmp_path).returncode == 0
    assert ours.tolist() == simulated.tolist()
    assert (*ours[:2], *ours[3:]) == (2, 1, 38, 2)


@pto.jit(kernel_kind="vector")
def rounds_down(x: pto.ptr(pto.i64), out: pto.ptr(pto.i64), count: pto.i32):
    for i in range(count):
        n = pto.load(x, i)
        for at, result in enumerate(((n ^ 1) // 6, n % 7, min(max(n, -2), 5), min(max(n, 5), -2))):
            pto.store(result, out, 4 * i + at)


def test_pythons_division_and_clamps_are_calls_with_pythons_results(tmp_path):
    x = edge_values("i64")
    kernel, out = rounds_down.compile()._variants.cpp(Variant()), np.zeros((x.size, 4), "i8")
    assert has_in_order(kernel, "tw::floor_div(", "tw::floor_mod(n, 7)", "tw::clamp(n, -2, 5)", "tw::min(tw::max(n, 5)")
    assert run_cpp(kernel, 1, [x, out, x.size], tmp_path).returncode == 0
    assert out.tolist() == [[(n ^ 1) // 6, n % 7, min(max(n, -2), 5), -2] for n in x.tolist()]


def test_a_tile_that_a_loop_passes_on_stays_one_handle(tmp_path):
    kind = tile(8, 8, "??")
    body = f"""
        %a = pto.alloc_tile valid_row = %c1 valid_col = %c1 : {kind}
        %b = pto.alloc_tile valid_row = %c2 valid_col = %c2 : {kind}
        %last:2 = scf.for %i = %c3 to %c6 step %c1 iter_args(%x = %a, %y = %b) -> ({kind}, {kind}) {{
          pto.set_validshape %x, %i, %i : {kind}
          scf.yield %y, %x : {kind}, {kind}
        }}
        %of_a:2 = pto.get_validshape %a : {kind}
        %of_b:2 = pto.get_validshape %b : {kind}
        %rows = arith.index_cast %of_a#0 : index to i64
        %cols = arith.index_cast %of_b#1 : index to i64
        pto.store_scalar %rows, %out[%c0] : !pto.ptr<i64>, i64
        pto.store_scalar %cols, %out[%c1] : !pto.ptr<i64>, i64
    """
    ours, simulated = both_ways(written(tmp_path, "%out: !pto.ptr<i64>", body), 1, np.zeros(2, "i8"))
    assert ours[0].tolist() == simulated[0].tolist() == [5, 4]


@pytest.mark.parametrize("arch", ["a2a3", "a5"])
def test_cpu_mode_has_events_barriers_and_atomics(tmp_path, arch):
    second = "pto.sync.set <PIPE_FIX>, 19" if arch == "a5" else ""
    body = f"""
        %one = arith.constant 1 : i16
        %block = pto.get_block_idx
        %at = arith.index_cast %block : i64 to index
        %counter = pto.addptr %counts, %c1 : !pto.ptr<i16> -> !pto.ptr<i16>
        pto.section.cube {{
          scf.for %i = %c0 to %c500 step %c1 {{
            %old = pto.ext.atomic %counter, %one {{kind = "add"}} : (!pto.ptr<i16>, i16) -> i16
          }}
          pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<aic_only>
          pto.sync.set <PIPE_FIX>, 3
          {second}
        }}
        pto.section.vector {{
          pto.sync.wait <PIPE_V>, 3
          %total = pto.load_scalar %counts[%c1] : !pto.ptr<i16> -> i16
          %core = pto.get_subblock_idx
          %which = arith.index_cast %core : i64 to index
          %row = pto.addptr %seen, %at : !pto.ptr<i16> -> !pto.ptr<i16>
          %place = arith.addi %at, %which : index
          pto.store_scalar %total, %row[%place] : !pto.ptr<i16>, i16
        }}
    """
    kernel = exported(written(tmp_path, "%counts: !pto.ptr<i16>, %seen: !pto.ptr<i16>", body, "", arch))
    counts, seen = np.array([-1, 0, -1], "i2"), np.zeros(8, "i2")
    assert run_cpp(kernel, 4, [counts, seen], tmp_path).returncode == 0
    assert (counts.tolist(), seen.tolist()) == ([-1, 2000, -1], [2000] * 8)
    assert kernel.needs_all_blocks
    assert [x.role for x in kernel.parameters[2:]] == ([Role.WORKSPACE, Role.FFTS] if arch == "a2a3" else [])


def test_odd_names_and_lines_give_valid_code(tmp_path):
    (script := tmp_path / "a*\\b.py").write_text(
        textwrap.dedent(r"""
            from tilewright import pto

            @pto.jit(kernel_kind="vector")
            def 求和(new: pto.ptr(pto.i32), 长度: pto.i32, EOF: pto.i32, half: pto.f16, tw: pto.i32, int32_t: pto.i32):
                errno = 长度 * EOF  # */ "\
                __LINE__ = errno + errno * tw  # ??/
                pto.store(__LINE__ * __LINE__ + int32_t + pto.i32(half), new, 0)
                assert errno < 100, '100% "sure" ??/ \\ 是'
        """),
        encoding="utf-8",
    )
    exec(compile(script.read_text("utf-8"), script, "exec"), scope := {})
    kernel, out = scope["求和"].compile()._variants.cpp(Variant()), np.zeros(1, "i4")
    assert run_cpp(kernel, 1, [out, 2, 3, 2.5, 4, 5], tmp_path).returncode == 0
    assert out[0] == 30 * 30 + 5 + 2
    assert [x.source_name for x in kernel.parameters][:3] == ["new", "长度", "EOF"]
    assert "// arg1: the argument 长度." in kernel.text
    failed = run_cpp(kernel, 1, [out, 20, 30, 2.5, 4, 5], tmp_path)
    assert failed.returncode != 0
    assert '100% "sure" ??/ \\ 是' in failed.stdout.decode()


@pytest.mark.parametrize(
    "name", ["main", "exp", "class", "si_ptr", "_Z3foo", "__x__", "3d", "a.b", "加", "", "_", "x" * 500]
)
def test_any_name_gives_an_identifier_that_nothing_else_has(name):
    assert re.fullmatch(r"_?[A-Za-z]\w{0,80}", entry := entry_name(name), re.ASCII)
    assert "kernel" in entry and "__" not in entry and not re.match("_[A-Z]", entry)
    assert (plain := identifier(name)) is None or (
        re.fullmatch(r"[a-z]\w*[a-z]|x", plain) and plain not in ("class", "si_ptr")
    )
    assert "\n" not in comment(f"{name}\n\\ ") and not comment(f"{name}\n\\ ").endswith("\\")


@triton.jit
def scaled_rows(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    values = tl.load(x_ptr + row * n_cols + cols)
    tl.store(out_ptr + row * n_cols + cols, values * 2)


def test_a_triton_kernel_keeps_its_names_and_lines():
    tilewright.activate("a2")
    x = np.zeros((2, 64), "f4")
    kernel = scaled_rows[(2,)](x, x.copy(), 64, BLOCK=64)._variants.cpp(Variant())
    assert [(x.name, x.role) for x in kernel.parameters[2:4]] == [("n_cols", Role.ARGUMENT), ("grid_x", Role.GRID)]
    line = scaled_rows.fn.__code__.co_firstlineno + 4
    assert f"// test_cpp.py:{line}: values = tl.load(x_ptr + row * n_cols + cols)\n" in kernel.text
    assert has_in_order(
        kernel,
        'extern "C" __global__ AICORE void scaled_rows_kernel(',
        "using UbF32_1x64 = Tile<TileType::Vec, float, 1, 64>;",
        "const int32_t row = int32_t(get_block_idx()) % grid_x;",
        "int32_t(uint32_t(row) * n_cols)",
        "TASSIGN(values, 0x0);",
        "TLOAD(values, x_gm);",
        "wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);",
        "TMULS(values, values, 2.0f);",
        "TSTORE(out_gm, values);",
    )


def test_the_command_writes_a_hand_written_kernel_with_its_names(tmp_path):
    (script := tmp_path / "script.py").write_text(
        f"import runpy\nrunpy.run_path({str(EXAMPLES / 'pto' / 'add.py')!r})['add_kernel'].compile()"
    )
    assert command("export", "--emit", "cpp", "-o", tmp_path, script).returncode == 0
    text = (tmp_path / "add_kernel.cpp").read_text()
    assert text.startswith("// Written by Tilewright")
    assert "const int64_t count = tw::min(4096, int64_t(n) - start);" in text
    assert "TADD(total, a, b);" in text


@pytest.mark.parametrize(
    ("chip", "lines"),
    [
        ("a2", ["set_l3d_rpt(tw::repeat_word(0, 1, 0, 0, 0));"]),
        ("a5", ["repeat_ = tw::repeat_word(0, 1, 0, 0, 0);", "set_l3d_rpt(tw::with_dst_stride(repeat_, 128));"]),
    ],
)
def test_a_convolution_does_not_count_on_what_a_cards_registers_hold(chip, lines):
    tilewright.activate(chip)
    kernel = runpy.run_path(str(EXAMPLES / "pto" / "conv2d.py"))["conv2d_kernel"].compile()._variants.cpp(Variant())
    assert has_in_order(kernel, "set_padding(0);", *lines, "tw::img2col<")


VIEW = "!pto.tensor_view<?x?xf32>"
PART = "!pto.partition_tensor_view<?x?xf32>"


def test_a_window_is_as_wide_as_its_parent_and_a_transfer_moves_the_valid_region(tmp_path):
    body = f"""
        %whole = pto.alloc_tile : {tile(16, 64)}
        %left = pto.subview %whole[%c8, %c16] sizes [8, 32] : {tile(16, 64)} -> {tile(8, 32)}
        %all = pto.make_tensor_view %x, shape = [%c100, %n], strides = [%n, %c1] : {VIEW}
        %first = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c8, %n] : {VIEW} -> {PART}
        %last = scf.for %i = %c0 to %n step %c1 iter_args(%part = %first) -> ({PART}) {{
          pto.tload ins(%part : {PART}) outs(%left : {tile(8, 32)})
          %next = pto.partition_view %all, offsets = [%i, %c0], sizes = [%c8, %n] : {VIEW} -> {PART}
          scf.yield %next : {PART}
        }}
    """
    assert has_in_order(
        exported(written(tmp_path, "%x: !pto.ptr<f32>, %n: index", body)),
        "pto::Shape<1, 1, 1, 8, DYNAMIC>, pto::Stride<DYNAMIC, DYNAMIC, DYNAMIC, DYNAMIC, 1>>;",
        "= Tile<TileType::Vec, float, 8, 64, BLayout::RowMajor, 8, 32>;",
        "TASSIGN(left, tw::address_of(whole, 8, 16));",
        "__gm__ float *pointer = x;",
        "(pointer, {8, tw::min(n, 32)}, {n, 1});",
        "pointer = x + i * n;",
    )


def test_what_cpp_cannot_say_is_refused_at_its_line(tmp_path):
    narrow = tile(8, 32)
    body = f"""
        %whole = pto.alloc_tile : {tile(16, 64)}
        %own = pto.alloc_tile : {narrow}
        %left = pto.subview %whole[%c0, %c0] sizes [8, 32] : {tile(16, 64)} -> {narrow}
        %chosen = scf.if %which -> ({narrow}) {{ scf.yield %left : {narrow} }} else {{ scf.yield %own : {narrow} }}
        pto.tabs ins(%chosen : {narrow}) outs(%own : {narrow})
    """
    with pytest.raises(TilewrightError, match=r"(?s)unsupported.*windows of tiles that differ in width.*k\.pto:5"):
        exported(written(tmp_path, "%which: i1", body))


@pytest.mark.parametrize(
    ("chip", "core", "mode", "meta", "is_built_mixed"),
    [
        ("a2a3", "vector", "hard", "PTO_SYNCALL_AIV_KERNEL_META(k_kernel_mix_aiv);", False),
        ("a2a3", "vector", "soft", None, False),
        ("a2a3", "cube", "hard", None, True),
        ("a2a3", "cube", "soft", "PTO_SYNCALL_AIC_KERNEL_META(k_kernel);", False),
        ("a5", "vector", "hard", None, False),
        ("a5", "cube", "hard", None, False),
    ],
)
def test_a_barrier_among_one_kind_of_core_is_launched_as_the_runtime_needs(
    tmp_path, chip, core, mode, meta, is_built_mixed
):
    counter, cores = "%counter : !pto.ptr<i32>" * (mode == "soft"), "aic_only" if core == "cube" else "aiv_only"
    body = f"pto.syncall({counter}) mode = #pto.sync_all_mode<{mode}>, core_type = #pto.sync_core_type<{cores}>"
    attributes = VECTOR.replace("vector", core)
    kernel = exported(written(tmp_path, "%counter: !pto.ptr<i32>", body, attributes, chip))
    assert re.findall(r".*_META.*", kernel.text) == [meta] * bool(meta) and kernel.is_built_mixed == is_built_mixed
    assert f"void {kernel.name}(" in kernel.text and (not meta or f"({kernel.name})" in meta)
