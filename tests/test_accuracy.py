"""Agreement with silicon, profiler files, and calibration."""

import csv
import random
from statistics import fmean, median

import pytest

from perfmodel import InputError, Matmul, calibrate, load_hardware, simulate, sweep, validate
from perfmodel.accuracy.measured import predict_files
from perfmodel.formats.measurements import published_files, read_measurements

FIRST_LAUNCHES = ("devkit-", "samples-", "catlass-")
READ_FROM_THE_SOURCE = {
    "catlass-aswt-002": {"cores_used": "16"},
    "devkit-capi-001": {"preload": "serial"},
}
A_BLOCK_FOR_EACH_TILE = ("devkit-capi", "tlmlp-tiles")


@pytest.fixture(scope="module")
def published():
    return validate()


def matmul_groups(validation):
    return {(g.chip, g.tiling_known): g for g in validation.groups if g.kind == "matmul"}


def test_the_accuracy_reached(published):
    groups = matmul_groups(published)
    assert (sum(group.count for group in groups.values()), published.failed) == (356, [])
    limits = {
        ("950PR", True): 0.03,
        ("950PR", False): 0.071,
        ("910B1", True): 0.069,
        ("910B1", False): 0.14,
    }
    for key, limit in limits.items():
        assert groups[key].mean_error < min(limit, groups[key].roofline_error)
    assert groups["950PR", True].median_error < 0.03
    assert groups["950PR", True].p90_error < 0.09
    shares = [ladder.share_of_best for ladder in published.ladders if ladder.decisive]
    assert (fmean(shares) > 0.99, min(shares) > 0.93) == (True, True)
    pipes = {(pipe.chip, pipe.pipe): pipe.median_error for pipe in published.pipes}
    assert max(pipes["950PR", "cube"], pipes["950PR", "mte2"], pipes["910B1", "cube"]) < 0.1
    assert pipes["950PR", "mte1"] < 0.06
    ranges = [r for r in published.ranges if r.kind == "matmul" or r.generation == "950PR"]
    assert [0.75 <= r.inside <= 0.9 for r in ranges] == [True] * 4


@pytest.fixture(scope="module")
def first_rows():
    return validate(*(p for p in published_files() if p.stem in ("ascend950", "ascend910")))


UNMET = pytest.mark.xfail(
    strict=True,
    reason="0.2.0 met it with idle HBM and a large saving on fewer cores, which later timings and "
    "the tuner refute; on the 910B the refit trades it for the kernels' times",
)


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        (("950PR", True), 0.041),
        pytest.param(("950PR", False), 0.037, marks=UNMET),
        (("910B1", True), 0.074),
        (("910B1", False), 0.14),
        pytest.param(("910B1", "mte2"), 0.103, marks=UNMET),
    ],
)
def test_the_first_rows_are_as_close_as_in_the_last_release(first_rows, key, limit):
    errors = {key: group.mean_error for key, group in matmul_groups(first_rows).items()}
    errors |= {(pipe.chip, pipe.pipe): pipe.median_error for pipe in first_rows.pipes}
    assert errors[key] < limit


def test_the_documented_figures_alone_come_close():
    errors = {}
    rows, _, _ = predict_files(path for path in published_files() if path.name == "ascend950.csv")
    for row in rows:
        starts = {key: entry.start for key, entry in row.report.hw.entries.items() if entry.start}
        errors[row.measurement.id] = abs(
            row.retimed(starts).predicted_us / row.measurement.duration_us - 1
        )
    plain = [error for id, error in errors.items() if id.startswith(("devkit-fp16", "tileops-32c"))]
    assert (len(plain), max(plain) < 0.4, median(plain) < 0.1) == (21, True, True)
    assert (
        median(e for id, e in errors.items() if "mxfp4" in id or "gelu" in id or "sigmoid" in id)
        < 0.1
    )


def test_the_kept_figures_are_the_published_ones(shared):
    for path in published_files():
        kept, _ = read_measurements(path)
        published, _ = read_measurements(shared / "silicon" / path.name)
        for row in published:
            if row.family.startswith(FIRST_LAUNCHES) and row.fields.get("launch") == "lean":
                row.fields["launch"] = "first"
            if row.family in A_BLOCK_FOR_EACH_TILE:
                row.fields["dealing"] = "launched"
            row.fields |= READ_FROM_THE_SOURCE.get(row.id, {})
        for row in kept:
            row.fields.pop("l1_layout", None)
        assert kept == published


def test_errors_are_averaged_within_families_first(cli, tmp_path):
    (time,) = {row.time_us for row in sweep([{"m": 512, "n": 512, "k": 512}])}
    lines = [
        f"{family};L;512;512;512;{time / ratio:.9f}".replace(".", ",")
        for family, ratio in (("a", 1.1), ("a", 0.7), ("b", 1.4))
    ]
    (tmp_path / "m.csv").write_text(
        "\n".join(["Family;Ladder;M;N;K;Duration (us)", *lines, "b;;1;1;1;soon"])
    )
    result = cli("validate m.csv --plot p.png --json", status=1).json
    assert result["mean_error"] == pytest.approx((0.2 + 0.4) / 2)
    assert result["ladders"][0]["share_of_best"] == pytest.approx(0.5)
    assert "line 5: duration_us = 'soon'" in result["failed"][0]["error"]


def test_a_row_timed_in_a_queue_has_a_queued_launch(tmp_path):
    rows = [
        f"512,512,8192,{soc},{timer},50" for soc in ("910B2", "950PR") for timer in ("", "Event")
    ]
    (tmp_path / "m.csv").write_text("\n".join(["m,n,k,soc,timer,duration_us", *rows]))
    problem = Matmul(m=512, n=512, k=8192)
    lean, queued, *on_950 = (row.predicted_us for row in validate(tmp_path / "m.csv").rows)
    costs = load_hardware("910B2").launch
    assert queued == simulate(problem, hw="910B2", launch="queued").time_us
    assert lean - queued == pytest.approx(costs.lean - costs.queued, abs=1e-3)
    assert on_950 == [simulate(problem, launch="queued").time_us, simulate(problem).time_us]


def test_real_profiler_files(shared):
    folder = shared / "profiles"
    level1, older = (
        validate(folder / f"kernel_details_{name}.csv") for name in ("level1", "older_header")
    )
    assert (level1.count, level1.skipped, level1.rows[0].soc) == (
        9,
        {"other operators": 182},
        "910B2",
    )
    assert (older.count, older.rows[0].soc, older.median_error < 0.1) == (13, "910B1", True)
    with pytest.raises(InputError, match=r"no matmul to predict.*ProfilerLevel\.Level1"):
        validate(folder / "kernel_details_level0.csv")


def test_op_summary(tmp_path):
    rows = [
        (
            "Op Name",
            "OP Type",
            "Task Duration(us)",
            "Input Shapes",
            "Input Data Types",
            "Input Formats",
            "Output Shapes",
            "Output Data Types",
        ),
        (
            "q",
            "QuantBatchMatmulV3",
            "30\t",
            '"136,7168;66,448,16,32;2112;2112"',
            "INT8;INT8;FLOAT;INT32",
            "ND;FRACTAL_NZ;ND;ND",
            '"136,2112"',
            "DT_BF16",
        ),
        (
            "b",
            "BatchMatMulV2",
            "9",
            '"4,64,32;48,32"',
            "DT_BF16;DT_BF16",
            "ND;ND",
            '"4,64,48"',
            "DT_BF16",
        ),
        (
            "g",
            "GroupedMatmul",
            "9",
            '"10,64;4,64,96;;4,96;;;;4;10"',
            "INT8;INT8;DT_UNDEFINED;FLOAT;;;;INT64;FLOAT",
            "ND;ND",
            '"10,96"',
            "FLOAT16",
        ),
        ("add", "Add", "2", '"8;8"', "FLOAT;FLOAT", "ND;ND", '"8"', "FLOAT"),
    ]
    with open(tmp_path / "op_summary_1.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    measured, failed, skipped = predict_files([tmp_path / "op_summary_1.csv"])
    assert (failed, skipped) == ([], {"other operators": 1})
    quant, batch, grouped = (row.report.problem for row in measured)
    assert (quant.m, quant.n, quant.k, quant.b_format, quant.bias, quant.descale) == (
        136,
        2112,
        7168,
        "NZ",
        True,
        "per_channel",
    )
    assert (batch.batch, batch.batch_b, batch.trans_b) == (4, 1, True)
    assert (grouped.group_sizes, grouped.descale) == ((3, 3, 2, 2), "per_token")


def test_calibration_finds_a_card_s_values_and_leaves_the_rest(cli, tmp_path):
    rng = random.Random(0)
    shapes = [
        {
            "m": rng.choice([1, 16, 64, 512]),
            "n": 256 * rng.randint(1, 32),
            "k": 256 * rng.randint(1, 24),
        }
        for _ in range(30)
    ]
    card = load_hardware("950DT", {"hbm.efficiency": 0.66, "launch.lean": "1.1 us"})
    lines = [f"{row.m},{row.n},{row.k},950DT,{row.time_us}" for row in sweep(shapes, card)]
    (tmp_path / "card.csv").write_text("\n".join(["m,n,k,soc,duration_us", *lines]))
    result = cli("calibrate card.csv -o card.yaml --json").json
    assert result["left_out_error"] < 0.02 < result["left_out_error_before"]
    assert {"launch.library", "launch.host_interval"} <= set(result["unconstrained"])
    assert (tmp_path / "card.yaml").read_text().startswith("format: 1\nextends: 950DT\n")
    assert load_hardware(tmp_path / "card.yaml").hbm.efficiency == pytest.approx(0.66, abs=0.02)
    assert cli("validate card.csv --hw card.yaml --json").json["mean_error"] == pytest.approx(
        result["error_after"]
    )
    with pytest.raises(InputError, match="is the input"):
        calibrate(tmp_path / "card.csv", out=tmp_path / "card.csv")


def test_a_fit_from_the_start_leaves_only_values_that_have_a_source(tmp_path):
    (tmp_path / "m.csv").write_text("m,n,k,duration_us\n16,8192,8192,180\n16,8192,4096,92\n")
    for source, moves in (("", True), (", source: measured", False)):
        entry = f"hbm.efficiency: {{value: 0.9, range: [0.3, 1.0]{source}}}"
        (tmp_path / "mine.yaml").write_text(f"extends: 950PR\n{entry}")
        result = calibrate(tmp_path / "m.csv", hw=str(tmp_path / "mine.yaml"), from_start=True)
        assert ("hbm.efficiency" in [value.key for value in result.moved]) == moves


def test_calibration_moves_no_more_values_than_there_are_times(tmp_path):
    (tmp_path / "two.csv").write_text("m,n,k,duration_us\n64,64,64,3\n16,4096,4096,29\n")
    assert len(calibrate(tmp_path / "two.csv").moved) in (1, 2)
