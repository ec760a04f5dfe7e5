"""The range around each time, and where its margins come from."""

import csv
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from perfmodel import Matmul, Tiling, calibrate, load_hardware, simulate, sweep, validate
from perfmodel.accuracy.margins import fit_factor, fit_margins
from perfmodel.accuracy.measured import predict_files

MARGINS = {
    "error.faster.cube": 0.01,
    "error.faster.rest": 0.05,
    "error.faster.fixed": "0.3 us",
    "error.slower.cube": 0.02,
    "error.slower.rest": 0.2,
    "error.slower.fixed": "1.5 us",
    "error.unvalidated": 2,
}
HW = load_hardware("950PR", MARGINS)


def width(report):
    return (report.time_high_us - report.time_low_us) / report.time_us


def timings(path, count, card, noise, seed):
    rng = random.Random(seed)
    shapes = [
        {"m": rng.choice([1, 16, 64, 256])} | {side: 256 * rng.randint(1, 16) for side in "nk"}
        for _ in range(count)
    ]
    lines = [
        f"{row.m},{row.n},{row.k},{row.time_us * rng.gauss(1, noise)}"
        for row in sweep(shapes, card, jobs=1)
    ]
    path.write_text("\n".join(["m,n,k,duration_us", *lines]))
    return path


def test_a_range_has_a_share_of_the_cube_a_share_of_the_rest_and_a_fixed_part():
    hw = HW.with_values({"cube.overhead": "0 cycles"})
    tiling = Tiling(base_m=256, base_n=256, cores_used=1)
    r = simulate(Matmul(m=256, n=256, k=4096), tiling, hw)
    cube = 256 * 256 * 4096 / 4096 / 1650
    rest = r.time_us - cube
    assert r.unvalidated == []
    assert r.time_high_us - r.time_us == pytest.approx(0.02 * cube + 0.2 * rest + 1.5, rel=1e-3)
    assert r.time_us - r.time_low_us == pytest.approx(0.01 * cube + 0.05 * rest + 0.3, rel=1e-3)


def test_a_feature_that_nothing_has_validated_widens_the_range():
    problem = Matmul(m=512, n=512, k=512, trans_a=True)
    doubted, trusted = (
        simulate(problem, hw=HW.with_values({"unvalidated": names}))
        for names in ("trans_a", "hif8")
    )
    assert width(doubted) == pytest.approx(2 * width(trusted))


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("weight_only", {"b_dtype": "int8", "antiquant": "per_channel"}),
        ("collective", {"collective": "all_reduce", "ranks": 2}),
    ],
)
def test_another_kind_of_kernel_has_a_factor_that_holds_four_timings_in_five(
    tmp_path, name, fields
):
    fields = {"m": 64, "n": 512, "k": 512} | fields
    plain = simulate(Matmul(**fields), hw=HW.with_values({f"error.{name}": 1}))
    times = [plain.time_us + x * (plain.time_high_us - plain.time_us) for x in range(1, 10)]
    lines = [[*fields, "duration_us"], *([*fields.values(), time] for time in times)]
    (tmp_path / "m.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    rows, _, _ = predict_files([tmp_path / "m.csv"], HW)
    wider = simulate(Matmul(**fields), hw=HW.with_values(fit_factor(rows, HW)))
    assert wider.time_high_us == pytest.approx(times[7], rel=1e-3)


def test_no_range_reaches_past_the_cube_s_peak():
    hw = HW.with_values({"error.faster.cube": 0.9, "error.faster.fixed": "20 us"})
    for side in (16, 2048):
        r = simulate(Matmul(m=side, n=side, k=side), hw=hw)
        assert r.flops / r.peak_tflops / 1e6 < r.time_low_us < r.time_us


def test_the_range_is_in_the_first_lines_the_json_and_a_sweep(cli):
    r = simulate(Matmul(m=64, n=512, k=512, trans_a=True))
    head = repr(r).split("\n\n")[0]
    assert f"{r.time_low_us:.2f}" in head and f"{r.time_high_us:.2f}" in head
    printed = cli("simulate --m 64 --n 512 --k 512 --trans-a --json").json
    (row,) = sweep([{"m": 64, "n": 512, "k": 512, "trans_a": True}], jobs=1)
    for result in (printed, row):
        ends = (result["time_low_us"], result["time_high_us"])
        assert ends == pytest.approx((r.time_low_us, r.time_high_us))
    assert row.unvalidated == "trans_a"


@pytest.mark.parametrize(
    "command", ["compare default", "sweep", "tune --top 1 --objective fastest"]
)
def test_the_range_is_in_each_command_s_table(cli, command):
    line = f"{command} -m 16 -n 16 -k 16"
    document = cli(f"{line} --json").json
    (row,) = document if command == "sweep" else document.get("reports") or [document["best"]]
    numbers = [float(number) for number in re.findall(r"\d+\.\d+", cli(line).out)]
    assert all(
        pytest.approx(row[f"time_{end}_us"], abs=0.006) in numbers for end in ("low", "high")
    )


@pytest.mark.parametrize(
    ("line", "time"),
    [("cases mat_mul_cases.csv", "time_us"), ("validate measurements.csv", "predicted_us")],
)
def test_the_range_is_in_each_file_of_results(cli, examples, line, time):
    command, file = line.split()
    cli(f"{command} -o out.csv", examples / file)
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert rows
    assert all(float(r["time_low_us"]) < float(r[time]) < float(r["time_high_us"]) for r in rows)


def test_a_stored_spec_takes_the_margins_of_its_chip():
    stored = load_hardware(Path(__file__).parent / "stored" / "spec_format_1.yaml")
    assert stored.error == load_hardware("950PR").error


def test_margins_are_the_tenth_and_ninetieth_percentiles_of_the_errors(tmp_path):
    rows, _, _ = predict_files([timings(tmp_path / "m.csv", 10, HW, 0, 0)], HW)
    faster, slower = np.array([0.02, 0.1, 0.3]), np.array([0.05, 0.1, 2.0])
    # Of 25 timings of each kernel, the third and the third from last are at its margins.
    places = [-1.5, -1.2, -1, *np.linspace(-0.9, 0.9, 19), 1, 1.2, 1.5]
    spread = [
        replace(row, measurement=replace(row.measurement, duration_us=row.predicted_us + excess))
        for row in rows
        for excess in (x * np.dot(row.report.exposure, slower if x > 0 else faster) for x in places)
    ]
    fitted = HW.with_values(fit_margins(spread, HW)).error
    for margin, values in ((fitted.slower, slower), (fitted.faster, faster)):
        assert (margin.cube, margin.rest, margin.fixed) == pytest.approx(values, rel=0.01)


def test_calibration_narrows_the_range_and_it_still_holds(tmp_path):
    card = load_hardware("950PR", {"hbm.efficiency": 0.88, "launch.lean": "1.1 us"})
    spec = tmp_path / "card.yaml"
    result = calibrate(timings(tmp_path / "a.csv", 24, card, 0.01, 1), out=spec, rounds=2)
    assert result.range_width_after < result.range_width_before / 2
    (unseen,) = validate(timings(tmp_path / "b.csv", 40, card, 0.01, 2), hw=str(spec)).ranges
    assert unseen.inside >= 0.75
    assert unseen.median_width < result.range_width_before / 2


def test_no_range_passes_the_roof_of_hbm():
    r = simulate(Matmul(m=1, n=28672, k=4096, dtype="bf16", trans_b=True))
    assert 28672 * 4096 * 2 / r.hbm_peak_gbps / 1e3 < r.time_low_us < r.time_us
