"""Where a sweep's features meet: results as a source, and fields that change with one another."""

import pytest

from perfmodel import Matmul, compare, model_rows, simulate, sweep, validate

SHAPE = {"m": 128, "n": 256, "k": 1024}
WEIGHTS = {"b_dtype": "int4", "antiquant": "per_group"}


def problem_of(row):
    assert not row["error"]
    return Matmul(**{name: row[name] for name in Matmul.model_fields})


@pytest.mark.parametrize(
    ("first", "changes"),
    [
        (SHAPE, {"batch": 2}),
        (SHAPE | {"batch": 4, "batch_b": 1, "fold_batch": False}, {"batch": 2}),
        (SHAPE, {"accumulate": True}),
        (SHAPE, {"a_dtype": "bf16", "b_dtype": "bf16"}),
        (SHAPE | {"c_dtype": "fp32"}, {"dtype": "bf16"}),
        (SHAPE | WEIGHTS, {"a_dtype": "bf16"}),
        (SHAPE | {"dtype": "int8", "l1_k": 128}, {"descale": "per_channel"}),
        ({"m": 128, "k": 512, "syrk": True}, {"m": 160}),
        ({"groups": "64,64", "n": 256, "k": 512}, {"groups": "100,100"}),
    ],
)
def test_a_change_of_a_result_gives_the_problem_that_it_gives_of_the_source(first, changes):
    (again,) = sweep(sweep([first]), **changes)
    assert problem_of(again) == problem_of(sweep([first], **changes)[0])


def test_a_change_of_a_result_s_tile_takes_its_followers_along(tmp_path):
    tile = {"base_m": 64, "base_n": 64, "base_k": 64, "l1_k": 512}
    sweep([SHAPE | tile], out=tmp_path / "first.csv")
    (row,) = sweep(tmp_path / "first.csv", l1_k=128, base_m=32)
    assert (row.l1_k_a, row.l1_k_b, row.l1_m) == (128, 128, 32)


@pytest.mark.parametrize("edit", [{"batch": 8}, {"l1_k": 256}])
def test_an_edit_that_other_columns_would_undo_is_an_error(edit):
    (result,) = sweep([SHAPE | {"l1_k": 512}])
    assert "change or empty those too" in sweep([result | edit])[0].error


def test_a_result_that_only_looks_edited_is_swept_again():
    depths = {"base_k": 64, "l1_k_a": 320, "l1_k_b": 320}
    first = sweep([SHAPE | {"batch": 3, "batch_a": 1, "batch_b": 1}, SHAPE | depths])
    assert [row.cycles for row in sweep(first)] == [row.cycles for row in first]


def test_syrk_needs_no_column_n(tmp_path):
    cycles = simulate(Matmul(m=128, k=512, syrk=True)).cycles
    (path := tmp_path / "syrk.csv").write_text("m,k,syrk,duration_us\n128,512,true,5\n")
    assert sweep(path)[0].cycles == sweep(grid={"m": [128]}, k=512, syrk=True)[0].cycles == cycles
    assert validate(path).rows[0].predicted_us > 0


def test_the_matmul_alone_stands_beside_its_collectives():
    alone, fused = simulate(Matmul(**SHAPE)).cycles, {"collective": "all_reduce", "ranks": 4}
    for name, none in (("collective", "none"), ("ranks", 1)):
        others = {key: value for key, value in fused.items() if key != name}
        rows = sweep([SHAPE], grid={name: [none, fused[name]]}, **others)
        assert rows[0].cycles == alone < rows[1].cycles
        assert compare(Matmul(**SHAPE | fused), [{name: none}]).reports[0].cycles == alone


def test_the_catlass_tuner_s_rows_are_swept_on_their_own_chip(examples, caplog):
    path = examples / "tuner_results.csv"
    assert {row.soc for row in sweep(path)} == {"910B2"}
    assert caplog.text.count("910B2 is assumed") == 1


def test_a_model_in_int4_has_16_bit_activations(examples):
    rows = sweep(model_rows(examples / "config.json", quant_dtype="int4"))
    kinds = {(row.a_dtype, row.b_dtype, row.antiquant, row.error) for row in rows}
    assert kinds == {("bf16", "int4", "per_group", ""), ("bf16", "bf16", "none", "")}
