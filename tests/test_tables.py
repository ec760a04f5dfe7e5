"""A sweep reads a column, or says that it did not: from a file and from dicts alike."""

import csv
from pathlib import Path

import pytest

from perfmodel import Matmul, load_hardware, simulate, simulate_ir, sweep, validate
from perfmodel.host import usable_cores

SHAPE = {"m": 256, "n": 256, "k": 512}


@pytest.fixture(params=["file", "dicts"])
def swept(request, tmp_path):
    def run(*rows):
        if request.param == "dicts":
            return sweep(rows)
        with open(tmp_path / "in.csv", "w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return sweep(tmp_path / "in.csv")

    return run


def test_a_batch_under_cutlass_s_name():
    (row,) = sweep(Path(__file__).parent / "inputs" / "batch_count.csv")
    assert row.flops == 4_294_967_296


@pytest.mark.parametrize(
    ("cells", "fields"),
    [
        ({"batchCount": 4, "precision": "bf16_r"}, {"batch": 4, "dtype": "bf16"}),
        ({"B": 4, "Type": "int8"}, {"batch": 4, "dtype": "int8"}),
        ({"num_batches": 2, "in_dtype": "f32"}, {"batch": 2, "dtype": "fp32"}),
        (
            {"A": "bf16:row", "B": "bf16:column", "C": "bf16:row", "D": "f32:row"},
            {"dtype": "bf16", "trans_b": True, "c_dtype": "fp32"},
        ),
        (
            {"a_type": "f16_r", "b_type": "f16_r", "c_type": "f16_r", "d_type": "f32_r"},
            {"c_dtype": "fp32"},
        ),
        ({"a_dtype": "fp32", "b_dtype": "fp32", "hf32": True}, {"dtype": "hf32"}),
    ],
)
def test_other_tools_names(swept, cells, fields):
    (row,) = swept(SHAPE | cells)
    assert dict(Matmul(**SHAPE, **fields)).items() <= row.items()


def test_unread_columns_are_named_in_one_line(swept, caplog):
    (row,) = swept(SHAPE | {"type": "decode", "owner": "me", "batch": 2, "batch_count": 9})
    assert [line for line in caplog.messages if "unread" in line] == [
        "passed through unread: type, owner, batch_count"
    ]
    assert (row.type, row.batch) == ("decode", 2)


def test_a_dtype_that_would_have_no_effect_is_that_row_s_error(swept):
    typed = SHAPE | {"a_dtype": "fp8", "b_dtype": "e5m2"}
    rows = swept(*(typed | {"dtype": dtype} for dtype in ("int8", "float8_e4m3", "fp8_e5m2")))
    assert "dtype = int8: is neither a_dtype, fp8_e4m3, nor b_dtype, fp8_e5m2" in rows[0].error
    assert [row.error for row in rows[1:]] == ["", ""]


def test_a_result_is_swept_again_without_its_own_columns_being_named(tmp_path, caplog):
    sweep([SHAPE], out=tmp_path / "out.csv")
    (tmp_path / "edited.csv").write_text(
        (tmp_path / "out.csv").read_text().replace("fp16", "int8", 1)
    )
    assert "dtype = int8" in sweep(tmp_path / "edited.csv")[0].error
    assert "unread" not in caplog.text


def test_measurements_read_the_same_names(tmp_path, caplog):
    (tmp_path / "m.csv").write_text("m,n,k,batch_count,who,duration_us\n64,64,64,8,me,3")
    assert validate(tmp_path / "m.csv").rows[0].batch == 8
    assert "m.csv: not read: who" in caplog.text


def test_a_target_implies_tuning_and_a_tolerance_verifying(cli, examples):
    assert sweep([SHAPE], target="any")[0].speedup >= 1
    assert simulate(Matmul(**SHAPE), atol=1.0).verify.passed
    assert not simulate(Matmul(**SHAPE), rtol=0.0).verify.passed
    assert cli("ir --atol 1 --json", examples / "projection.mlir").json[0]["verify"]["passed"]


@pytest.mark.parametrize("length", ["1280", "512"])
def test_a_bias_has_the_length_of_n_or_the_one_that_the_compiler_wants(length, examples, tmp_path):
    text = (examples / "projection.mlir").read_text().replace("?xf32", f"{length}xf32")
    (tmp_path / "p.mlir").write_text(text)
    (report,) = simulate_ir(tmp_path / "p.mlir")
    assert (report.problem.n, report.problem.bias) == (1280, True)


@pytest.mark.parametrize("name", ["Ascend950DT_9581x", "Ascend950DT_9582x", "Ascend910B2C"])
def test_a_product_with_a_suffix_has_its_sibling_s_figures(name):
    own, sibling = (load_hardware(each).entries for each in (name, name[:-1]))
    assert {key: own[key].value for key in own} == {key: sibling[key].value for key in sibling}


def test_usable_cores_are_counted_in_one_place(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {3, 5, 7}, raising=False)
    sources = (Path(__file__).parents[1] / "perfmodel").rglob("*.py")
    counting = [path.name for path in sources if "cpu_count" in path.read_text("utf-8")]
    assert (usable_cores(), counting) == (3, ["host.py"])
