"""Profiles and the CATLASS tuner's results are read for what they say."""

import csv
import io
from pathlib import Path

import pytest

from perfmodel import InputError, Matmul, Tiling, simulate, sweep, validate
from perfmodel.errors import NotModelled
from perfmodel.formats.calls import Tensor
from perfmodel.formats.catlass_tuner import KINDS
from perfmodel.formats.measurements import read_measurements
from perfmodel.formats.operators import describe

INPUTS = Path(__file__).parent / "inputs"
TUNER = INPUTS / "catlass_tuner.csv"
FP16 = "fp16xRowMajor_fp16xRowMajor_fp16xRowMajor"


def by_name(result):
    return {row.id.partition(":")[0]: row for row in result.rows}


def tuner_file(folder, *rows):
    """Each row is a kind, its operands, the cells A, B and C, and a time."""
    lines = ["case_id,task_duration(us),device_id,operation,description,m,n,k,A,B,C,group_count"]
    for case, (kind, operands, cells, time) in enumerate(rows, 1):
        description = f"catlass_gemm_{kind}_{operands}_128x128x128_128x128x32_swizzle3x0"
        groups = 8 if "grouped" in kind else ""
        lines.append(f"{case},{time},0,Gemm,{description},512,256,1024,{cells},{groups}")
    (folder / "results.csv").write_text("\n".join(lines))
    return folder / "results.csv"


def test_the_tuner_s_types_layouts_and_tiles_are_read():
    result = validate(TUNER, hw="910B3")
    small, large = result.rows
    problem = Matmul(m=512, n=1024, k=2048, dtype="bf16", trans_b=True)
    tiles = {"l1_m": 32, "l1_n": 128, "l1_k": 128, "base_m": 32, "base_n": 128, "base_k": 32}
    order = {"scheduler": "swizzle", "swizzle_offset": 3, "swizzle_direction": 1}
    assert dict(problem).items() | tiles.items() | order.items() <= small.items()
    assert (large.base_m, large.base_n, large.base_k, large.l1_k) == (128, 256, 64, 256)
    tiling = Tiling(**{name: small[name] for name in Tiling.model_fields if name in small})
    assert small.predicted_us == simulate(problem, tiling, "910B3", launch=small.launch).time_us
    (ladder,) = result.ladders
    assert (ladder.count, ladder.pick, ladder.rank, small.tiling_known) == (2, large.id, 1, True)
    assert [row.time_us for row in sweep(TUNER, "910B3")] == [r.predicted_us for r in result.rows]


def test_every_kind_of_the_tuner_s_kernels(tmp_path):
    """The cells A, B and C are as the tuner writes them: C is before any epilogue."""
    plain, int8 = "fp16:row,fp16:row,fp16:row", "int8xColumnMajor_int8xColumnMajor_fp16xRowMajor"
    rows = {kind: (kind, FP16, plain, 20) for kind in KINDS}
    rows["12_quant_matmul"] = ("12_quant_matmul", int8, "int8:column,int8:column,int32:row", 20)
    rows["27_matmul_gelu"] = ("27_matmul_gelu", FP16, "fp16:row,fp16:row,fp32:row", 20)
    rows["43_ascend950_basic_matmul"] = ("43_ascend950_basic_matmul", FP16, ":,:,:", 20)
    packed = ("00_basic_matmul", "fp16xRowMajor_fp16xnZ_fp16xRowMajor", ",,", 20)
    result = validate(tuner_file(tmp_path, *rows.values(), packed))
    assert (result.failed, result.skipped) == ([], {})
    read = dict(zip((*rows, "packed"), result.rows, strict=True))
    quant, gelu = read["12_quant_matmul"], read["27_matmul_gelu"]
    assert (quant.descale, quant.c_dtype, quant.trans_a) == ("per_token", "fp16", True)
    assert (quant.preload, quant.k_shuffle, "k_shuffle" in gelu) == ("tile", True, False)
    assert (gelu.epilogue, gelu.c_dtype, gelu.output) == ("gelu", "fp16", "gm")
    assert (read["packed"].b_format, read["packed"].trans_b) == ("NZ", True)
    assert {kind for kind in read if read[kind].soc == "950PR"} == {"43_ascend950_basic_matmul"}
    for kind, axis, k in (
        ("02_grouped_matmul_slice_m", "m", 1024),
        ("08_grouped_matmul", "k", 512),
    ):
        sizes = Matmul(m=512, n=1, k=k, groups=read[kind].groups, group_axis=axis).group_sizes
        assert (read[kind].group_axis, read[kind].k, len(sizes), sizes[0]) == (axis, k, 8, 0)
    assert [ladder.count for ladder in result.ladders] == [2]  # the two plain kernels of the 910B


def test_what_the_tuner_did_not_time_or_we_cannot_model_is_counted(tmp_path):
    file = tuner_file(
        tmp_path,
        ("00_basic_matmul", FP16, ",,", 20),
        ("00_basic_matmul", FP16, ",,", "0.000"),
        ("06_optimized_matmul_padding_ab", FP16, ",,", 20),
        ("00_basic_matmul", "fp16xzZ_fp16xRowMajor_fp16xRowMajor", ",,", 20),
        ("00_basic_matmul", FP16, "bf16:row,,", 20),
    )
    result = validate(file)
    assert (result.count, sum(result.skipped.values()), len(result.skipped)) == (1, 3, 3)
    assert all(reason.startswith("matmuls") for reason in result.skipped)
    assert "A = 'bf16:row': the description says fp16" in result.failed[0].error


def resaved(text, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + resaved(text, delimiter=";").replace(";60;", ";60,000;"),
        lambda text: resaved(text, delimiter="\t", quoting=csv.QUOTE_ALL),
        lambda text: "Tuning run\n\n" + text.replace("\n", "\n,,,\n"),
        lambda text: text.upper().replace(",", " , "),
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
        lambda text: text.replace(",512,", ",512.0,").replace("\n1,", "\n1.0,"),
    ],
)
def test_the_tuner_s_file_reads_alike_however_it_was_saved(save, tmp_path):
    (tmp_path / TUNER.name).write_text(save(TUNER.read_text()), encoding="utf-8")
    assert read_measurements(tmp_path / TUNER.name) == read_measurements(TUNER)


def test_each_operator_s_inputs_are_read_in_its_own_order():
    result = validate(INPUTS / "quant_inputs.csv")
    rows = by_name(result)
    assert {name: (row.descale, row.bias) for name, row in rows.items() if name[0] == "v"} == {
        "v4_block_bias": ("per_block", True),
        "v4_block": ("per_block", False),
        "v3_block": ("per_block", False),
        "v3_block128": ("per_block", False),
        "v3_tt": ("per_tensor", False),
        "v3_offset": ("per_channel", False),
        "v3_mx": ("none", False),
    }
    assert (rows["v3_block"].scale_block_m, rows["v3_block128"].scale_block_m) == (1, 128)
    assert (rows["gmm_k"].groups, rows["gmm_k"].group_axis, rows["gmm_k"].m) == ("8x512", "k", 512)
    assert (rows["gmm_zero"].bias, rows["gmm_zero"].descale) == (False, "none")
    assert (rows["v3_mx"].dtype, rows["nz"].b_format, rows["nz"].n) == ("mxfp4", "NZ", 2048)
    assert (result.count + sum(result.skipped.values()), result.failed) == (12, [])


def test_inputs_that_are_left_out_and_matmuls_that_are_not_modelled(caplog):
    result = validate(INPUTS / "quant_ops.csv")
    rows = by_name(result)
    assert (rows["nz_int8_out"].descale, rows["nz_int8_out"].bias) == ("per_channel", True)
    for name in ("m_eq_n_token", "m_ne_n_token"):
        assert (rows[name].descale, rows[name].bias) == ("per_token", False)
    assert "1 row: absent inputs are left out and the rest are ambiguous" in caplog.text
    assert all(reason.startswith("matmuls") for reason in result.skipped)
    assert result.count + sum(result.skipped.values()) == 7


def tensors(text):
    """`INT8:4,8;;FLOAT:8`"""
    parts = [part.partition(":") for part in text.split(";")]
    return [Tensor(tuple(map(int, filter(None, s.split(",")))), t, "ND") for t, _, s in parts]


@pytest.mark.parametrize(
    ("operator", "inputs", "output", "reason"),
    [
        ("QuantBatchMatmulV4", "INT8:64,256;INT8:256,96;;FLOAT:64;FLOAT:8,96", "BF16:64,96", "K"),
        ("QuantBatchMatmulV3", "INT4:64,256;INT4:256,96;FLOAT:96", "BF16:64,96", "types"),
        ("GroupedMatmul", "BF16:64,256;BF16:256,96;;;;;;INT64:4", "BF16:64,96", "separate"),
        ("GroupedMatmul", "BF16:64,256;BF16:256,96;BF16:256,96;;;;;;INT64:2", "BF16:64,96", "sep"),
        ("MatMulV3", "BF16:64,256;BF16:128,96", "BF16:64,96", "shapes"),
        ("MatMulV3", "BF16:-1,256;BF16:256,96", "BF16:-1,96", "dynamic"),
        ("MatmulAllReduce", "BF16:64,256;BF16:256,96", "BF16:64,96", "operator"),
    ],
)
def test_a_matmul_is_never_taken_for_a_simpler_one(operator, inputs, output, reason):
    with pytest.raises(NotModelled, match=reason):
        describe(operator, tensors(inputs), tensors(output))


def test_experts_with_integer_weights_are_read_as_such():
    inputs = tensors("BF16:64,256;INT8:4,256,96;;;;BF16:4,96;;INT64:4")
    fields, _ = describe("GroupedMatmul", inputs, tensors("BF16:64,96"))
    assert (fields["b_dtype"], fields["antiquant"]) == ("int8", "per_channel")


def test_a_chip_is_never_assumed_in_silence(cli, tmp_path):
    (tmp_path / "m.csv").write_text("m,n,k,soc,duration_us\n64,64,64,,3\n64,64,64,910B3,9\n")
    for command in ("validate m.csv", "calibrate m.csv -o card.yaml --rounds 1"):
        assert "1 row: no chip is named, so 950PR is assumed" in cli(command).err
    assert "910B2 is assumed" in cli("validate", TUNER).err
    assert "910B2 is assumed, from the clock" in cli("validate", INPUTS / "quant_ops.csv").err
    assert "assumed" not in cli("validate m.csv --hw 950DT").err
    assert {row.soc for row in validate(tmp_path / "m.csv", soc="950DT").rows} == {"950DT"}


def test_rows_show_their_shape_and_their_own_chip(cli, tmp_path):
    shown = cli("validate --hw 910B3 -o rows.csv", TUNER).out
    assert ("m=512 n=1024 k=2048, bf16" in shown, "910B3" in shown) == (True, True)
    assert "910B1" not in shown
    again, first = validate(tmp_path / "rows.csv"), validate(TUNER, hw="910B3")
    assert again.rows == first.rows


def test_a_profile_without_a_matmul_that_is_modelled_says_why(tmp_path):
    lines = (INPUTS / "quant_ops.csv").read_text().splitlines()
    (tmp_path / "p.csv").write_text(f"{lines[0]}\n{lines[-1].replace('WeightQuant', 'Sparse')}")
    with pytest.raises(InputError, match=r"1 matmul \(not modelled: the operator Sparse\w+\)\)$"):
        validate(tmp_path / "p.csv")
