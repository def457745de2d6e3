"""The C++ calls of instructions. The texts pinned here were compiled against the vendor's headers."""

import re
from dataclasses import replace

import pytest

from tilewright.cli.reference.terminal import report
from tilewright.dtypes import BF16, E8M0, F4E2M1X2, F16, F32, I4X2, I8, I16, I32, I64, INDEX, U8, U16, U32
from tilewright.export.cpp.instructions import NoSpelling, statements
from tilewright.export.cpp.types import tile_type
from tilewright.isa import INSTRUCTIONS
from tilewright.isa.declaration import Cpp, Use
from tilewright.isa.spelling import cpp_calls
from tilewright.isa.tiles import Layout, Pad, Pointer, Tile, View
from tilewright.targets import Arch, Space

A2, A5 = Arch.A2A3, Arch.A5
WITHOUT_CPP = {
    *("taddc", "tsubc", "taddsc", "tsubsc", "tpack", "tquant.mx:boxed", "tgather:compare", "ttrans:images"),
    *("tquant.hif4", "tmatmul.hif4", "tmatmul.hif4.acc", "tmatmul.hif4.bias"),
}


def tile(dtype=F32, rows=16, cols=64, *home):
    return Tile.holding(rows, cols, dtype, *home)


ACC, L1 = tile(F32, 16, 64, Space.L0C, Layout.NZ), tile(F16, 16, 64, Space.L1, Layout.NZ)


def spelt(name, arch=A5, **given):
    """Operands are called by their own names. Optional ones are absent unless they are given."""
    entry = INSTRUCTIONS[name]
    usual = {Tile: tile(), View: View(F32), Pointer: Pointer(F32)}
    types = {
        operand.name: given.get(operand.name) or usual.get(operand.kind) or operand.dtype or F32
        for operand in entry.operands
        if operand.name in given or not operand.is_optional
    }
    modes = {mode.name: given.get(mode.name, mode.choices[0]) for mode in entry.modes}
    return " ".join(line.strip() for line in statements(Use(entry, arch, types, modes), {name: name for name in types}))


def calls_of(entry):
    return [call.call for call in cpp_calls(entry) if isinstance(call, Cpp)]


def test_every_entry_has_a_call_but_those_that_the_vendor_lacks():
    assert {name for name, entry in INSTRUCTIONS.items() if not calls_of(entry)} == WITHOUT_CPP


@pytest.mark.parametrize("name", sorted(INSTRUCTIONS.keys() - WITHOUT_CPP))
def test_no_operand_or_mode_is_lost(name):
    entry = INSTRUCTIONS[name]
    named = {word.lower() for call in calls_of(entry) for word in re.findall(r"\$(\w+)", call)}
    declared = {each.name.lower() for each in (*entry.operands, *entry.modes)}
    folded = {"tquant.mx": {"quant_type", "quantscalealg", "mx_algorithm"}, "thistogram": {"ismsb"}}
    assert named ^ declared == folded.get(name, {"stphase"} if name == "tstore_fp" else set())
    for mode in (mode for mode in entry.modes if mode.is_keyword and mode.name.lower() in named):
        needs = {"src": ACC} if "reluPreMode" in {mode.name for mode in entry.modes} else {"channelSize": 16}
        choices = [choice for choice in mode.choices if choice not in (None, "CAST_RINT")]
        assert len({spelt(name, **needs, **{mode.name: choice}) for choice in choices}) == len(choices)


@pytest.mark.parametrize(
    ("name", "given", "text"),
    [
        ("tadd", {}, "TADD(dst, src0, src1);"),
        ("trems", {}, "TREMS(dst, src, scalar, tmp);"),
        ("tdivs:reversed", {}, "TDIVS(dst, scalar, src);"),
        ("tfmods", {"precisionType": "high_precision"}, "TFMODS<FmodSAlgorithm::HIGH_PRECISION>(dst, src, scalar);"),
        ("tadds", {"src": tile(F16), "scalar": I32}, "TADDS(dst, src, half(float(scalar)));"),
        ("tmuls", {"src": tile(U32), "scalar": I32}, "TMULS(dst, src, uint32_t(scalar));"),
        ("tpow", {}, "TPOW(dst, base, exp, dst);"),
        ("tsels", {}, "TSELS(dst, mask, src, tmp, scalar);"),
        ("tsel", {"tmp": tile(U32)}, "TSEL(dst, mask, src0, src1, tmp);"),
        ("tsel", {"tmp": tile(U32), "src1": tile(F32, 16, 128)}, "tw::select_lanes(dst, mask, src0, src1, tmp);"),
        ("tcvt", {"dst": tile(I16)}, "TCVT(dst, src, RoundMode::CAST_RINT, SaturationMode::OFF);"),
        ("tcvt", {"dst": tile(I32), "rmode": "TRUNC"}, "TCVT(dst, src, RoundMode::CAST_TRUNC, SaturationMode::ON);"),
        ("tpartargmax", {}, "TPARTARGMAX(dst, src0, src1, dst_idx, src0_idx, src1_idx);"),
        ("tinterleave", {}, "TINTERLEAVE(dst1, dst0, src1, src0);"),
        ("tci", {"arch": A2, "dst": tile(F32, 1), "tmp": tile(F32, 1, 192)}, "tw::count_singly<false>(dst, start);"),
        (
            "tci",
            {"arch": A2, "start": I32, "dst": tile(I32, 1), "tmp": tile(F32, 1, 192), "descending": True},
            "tw::count_singly<true>(dst, start);",
        ),
        ("tcolsum", {}, "TCOLSUM(dst, src);"),
        ("thistogram", {"src": tile(U16), "isMSB": False}, "THISTOGRAM<HistByte::BYTE_0>(dst, src, idx);"),
        ("tquant:asymmetric", {}, "TQUANT<QuantType::INT8_ASYM>(dst, src, fp, &offset);"),
        ("tstore", {"stPhase": "final"}, "TSTORE(dst, src);"),
        (
            "tstore",
            {"atomicType": "atomic_add"},
            "TSTORE<decltype(src), decltype(dst), AtomicType::AtomicAdd>(dst, src);",
        ),
        ("tmov:fp", {"src": ACC, "dst": L1}, "TMOV_FP(dst, src, fp);"),
        (
            "textract:scalar",
            {"src": ACC, "dst": L1, "preQuantScalar": I64, "row": INDEX},
            "TEXTRACT(dst, src, uint64_t(preQuantScalar), uint16_t(row), uint16_t(col));",
        ),
        (
            "mscatter",
            {"scatterAtomicOp": "add"},
            "MSCATTER<Coalesce::Elem, ScatterAtomicOp::Add, ScatterOOB::Undefined>(mem, src, idx);",
        ),
        ("tadd", {"src1": tile(F32, 16, 128)}, "TADD(dst, src0, tw::like(dst, src1));"),
        ("tmov", {"arch": A2, "src": replace(tile(), cols=128)}, "tw::copy_lanes(dst, src);"),
        (
            "mscatter",
            {"arch": A2, "scatterOob": "wrap"},
            "MSCATTER<Coalesce::Elem, ScatterAtomicOp::None, ScatterOOB::Wrap>(mem, src, idx);",
        ),
    ],
)
def test_the_call(name, given, text):
    assert spelt(name, **given) == text


def test_a_column_is_worked_on_as_a_row():
    column = replace(tile(F32, 16, 1, Space.UB, Layout.DN), valid_rows=None)
    text = spelt("tmuls", src=column, dst=column)
    assert "Tile<TileType::Vec, float, 1, 16, BLayout::RowMajor, 1, DYNAMIC> dst_(dst.GetValidRow());" in text
    assert text.endswith("TMULS(dst_, src_, scalar); }")


def test_scratch_that_is_worked_on_takes_the_valid_region_of_the_result():
    ragged = replace(tile(I16), valid_cols=None)
    operands = {"src0": ragged, "src1": ragged, "dst": ragged, "tmp": tile(I16)}
    assert "tmp_(dst.GetValidCol()); TASSIGN(tmp_, tw::address_of(tmp));" in spelt("txor", A2, **operands)
    assert spelt("txor", A5, **operands) == "TXOR(dst, src0, src1, tmp);"


def test_scratch_takes_the_type_and_pitch_that_the_chip_assumes():
    assert "Tile<TileType::Vec, float, 16, 128> tmp_;" in spelt(
        "trowsum", A2, src=tile(F32, 16, 256), tmp=tile(U8, 1, 8192)
    )


def test_pairs_move_as_bytes_and_are_counted_singly_where_they_are_read():
    assert spelt("tload", src=View(F4E2M1X2), dst=tile(F4E2M1X2)) == "TLOAD(dst, src);"
    left, right = tile(F4E2M1X2, 16, 32, Space.L0A, Layout.NZ), tile(F4E2M1X2, 32, 16, Space.L0B, Layout.ZN)
    text = spelt("tmatmul.mx", lhs=left, rhs=right, lhs_scale=tile(E8M0), rhs_scale=tile(E8M0))
    assert "Left, float4_e2m1x2_t, 16, 64," in text and "lhs_(lhs.GetValidRow(), 2 * lhs.GetValidCol());" in text
    assert "Right, float4_e2m1x2_t, 64, 16," in text and "rhs_(2 * rhs.GetValidRow(), rhs.GetValidCol());" in text
    assert "float4_e2m1x2_t, 16, 64," in spelt("tcvt", src=tile(BF16), dst=tile(F4E2M1X2, 16, 32))
    assert "pto::int4b_t, 16, 32," in spelt("tcvt", A2, src=tile(F16), dst=tile(I4X2, 16, 32))


@pytest.mark.parametrize(
    ("name", "given", "declaration"),
    [
        ("tmov", {"src": L1, "dst": tile(F16, 16, 64, Space.L0A, Layout.ZZ)}, "Left, half, 16, 64, BLayout::ColMajor"),
        ("textract", {"src": tile(I64), "dst": tile(I64)}, "Vec, float, 16, 128> dst_;"),
        ("tload", {"src": View(I32), "dst": tile(U32)}, "Vec, int32_t, 16, 64> dst_;"),
        ("tmov", {"dst": replace(tile(), valid_rows=5)}, "BLayout::RowMajor, 5> src_;"),
        ("thistogram", {"src": tile(U32), "idx": tile(U8), "byte": 1}, "Vec, uint8_t, 2, 64> idx_;"),
        ("tgather", {"arch": A2, "indices": replace(tile(I32), valid_rows=5), "tmp": tile(I32)}, "RowMajor, 5> tmp_;"),
        ("tci", {"dst": tile(U32)}, "Vec, int32_t, 1, 64> dst_;"),
    ],
)
def test_an_operand_is_recast_to_the_type_that_the_library_takes(name, given, declaration):
    assert declaration in spelt(name, **given)


def test_pairs_are_padded_with_zero_and_not_with_the_limits_of_a_byte():
    assert tile_type(replace(tile(F4E2M1X2), pad=Pad.MAX)).endswith("PadValue::Zero>")
    assert tile_type(replace(tile(I8), pad=Pad.MAX)).endswith("PadValue::Max>")


def test_a_tile_in_l1_is_padded_only_in_place():
    use = Use(INSTRUCTIONS["tfillpad"], A2, {"src": L1, "dst": L1}, {})
    assert statements(use, {"src": "a", "dst": "a"}) == ["TFILLPAD(a, a);"]
    with pytest.raises(NoSpelling, match="src must be dst"):
        statements(use, {"src": "a", "dst": "b"})


@pytest.mark.parametrize(
    ("name", "given", "reason"),
    [
        ("tpack", {}, "no TPACK"),
        ("tquant", {"arch": A2, "dst": tile(I8)}, "needs tmp"),
        ("tstore_fp", {"src": ACC, "stPhase": "final"}, "takes no stPhase"),
        ("timg2col", {}, "needs channelSize"),
        ("taxpy", {"src": tile(BF16), "dst": tile(BF16)}, "takes no bf16"),
        ("tinterleave", {"dst1": tile(F32, 16, 128)}, "dst0 and dst1 must have one shape"),
        ("tgather", {"src": tile(I64), "indices": tile(I16)}, "need 32-bit indices"),
        ("textract", {"arch": A2, "src": tile(I8), "dst": replace(tile(I8), valid_cols=3)}, "constant, even length"),
    ],
)
def test_what_the_library_lacks_is_refused(name, given, reason):
    with pytest.raises(NoSpelling, match=reason):
        spelt(name, **given)


@pytest.mark.parametrize(("name", "data"), [("mgather", "dst"), ("mscatter", "src")])
def test_a5_moves_only_whole_rows_of_a_table_without_gaps(name, data):
    def call(stride, valid_cols=64, arch=A5):
        table = View(F32, shape=(None, 64), strides=(stride, 1))
        return spelt(name, arch, mem=table, coalesce="row", **{data: replace(tile(), valid_cols=valid_cols)})

    assert "TW_FAIL" not in call(64) + call(80, arch=A2)
    assert "TW_FAIL" in call(None) and "TW_FAIL" in call(64, None)
    with pytest.raises(NoSpelling, match="no gaps"):
        call(80)


def test_the_reference_shows_the_call():
    assert "C++       TROWSUM(dst, src, tmp)\n" in report(["trowsum"], None)
    assert "C++       none: the vendor's headers have no TPACK\n" in report(["tpack"], None)
