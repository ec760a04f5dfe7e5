"""The plots say what they show, and agree with the report and the trace."""

import json
from itertools import combinations

import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.patches import StepPatch
from matplotlib.text import Text

import perfmodel
from perfmodel import Matmul, simulate, sweep
from perfmodel.views import style

WARM_AND_WRITING = (Matmul(m=2048, n=2048, k=256, c_dtype="fp32"), {"l2_state": "warm"})
RAGGED = (Matmul(m=300, n=500, k=700), {})


def bars(ax, lane):
    """The starts and lengths of a timeline's pale bars, and of its solid ones."""
    row = [label.get_text() for label in ax.get_yticklabels()].index(lane)
    return [
        np.array([(path.vertices[:, 0].min(), np.ptp(path.vertices[:, 0])) for path in paths])
        for paths in (series.get_paths() for series in ax.collections[2 * row : 2 * row + 2])
    ]


@pytest.mark.parametrize(("problem", "state"), [RAGGED, WARM_AND_WRITING])
def test_the_timeline_the_trace_and_the_report_agree(problem, state, tmp_path):
    report = simulate(problem, **state)
    ax = perfmodel.plot_timeline(report, cores=[0])
    perfmodel.write_trace(report, tmp_path / "t.json", cores=[0])
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    for pipe, tid in {"mte2": "MTE2", "mte1": "MTE1", "cube": "CUBE", "fixpipe": "FIXP"}.items():
        whole, at_work = bars(ax, f"core0.cube {pipe.upper()}")
        traced = [e for e in events if e.get("tid") == tid and "work_us" in e.get("args", ())]
        spans = np.array([(event["ts"], event["dur"]) for event in traced])
        assert spans == pytest.approx(whole, abs=0.004)  # flags take a nanosecond each
        assert [e["args"]["work_us"] for e in traced] == pytest.approx(at_work[:, 1], abs=1e-5)
        assert whole[:, 1].sum() == pytest.approx(report.cores[0].busy_us[pipe])
        assert at_work[:, 1].sum() <= report.pressure[pipe] * report.time_us * (1 + 1e-9)


def test_a_pipe_s_work_and_waiting_are_its_time_in_msprof():
    report = simulate(Matmul(m=300, n=500, k=700), cores_used=1)
    for name in ("mte2", "mte1", "cube", "fixpipe"):
        share = report.pressure[name] + report.waiting[name]
        assert share * report.time_us == pytest.approx(report.pipes[name].busy_us, rel=1e-3)


@pytest.mark.parametrize("sides", [(300, 500, 300), (16, 7168, 2048), (4096, 4096, 4096)])
def test_the_bound_has_the_longest_solid_bar(sides):
    report = simulate(Matmul(**dict(zip("mnk", sides, strict=True))))
    bars = [line for line in repr(report).splitlines() if "·" in line or "█" in line]
    lines = {line.split()[0]: line for line in bars}
    assert {"hbm", "l2", "mte2"} <= lines.keys()
    assert lines[report.bound].endswith("← bound")
    assert lines[report.bound].count("█") == max(line.count("█") for line in lines.values())


def test_a_report_says_why_a_warm_l2_is_slower():
    problem = Matmul(m=8192, n=7168, k=256, c_dtype="fp32")
    cold, warm = (simulate(problem, l2_state=state) for state in ("cold", "warm"))
    assert warm.time_us > 1.3 * cold.time_us
    assert warm.written_back_bytes == pytest.approx(8192 * 7168 * 4, rel=0.01)
    small = simulate(RAGGED[0], l2_state="warm")
    assert ["dirty lines" in repr(report) for report in (warm, cold, small)] == [True, False, False]


def whiskers(ax):
    (ranges,) = (series for series in ax.collections if isinstance(series, LineCollection))
    return np.array(ranges.get_segments())[:, :, 1]


def test_plots_of_a_sweep_show_each_row_s_range():
    rows = sweep(grid={"m": [64, 512]}, n=1024, k=1024)
    factors = np.array([[r.time_us / r.time_high_us, r.time_us / r.time_low_us] for r in rows])
    assert whiskers(perfmodel.plot_roofline(rows)) == pytest.approx(
        factors * [[r.tflops] for r in rows]
    )
    band = perfmodel.plot_utilization(rows, "m").collections[0].get_paths()[0].vertices[:, 1]
    ends = factors * [[row.mac_utilization] for row in rows]
    assert np.unique(band) == pytest.approx(np.unique(ends))
    assert whiskers(perfmodel.plot_utilization(rows, "n")) == pytest.approx(ends)


def test_the_other_plots_show_their_times_ranges(examples):
    report = simulate(Matmul(m=16, n=32, k=64))
    ends = f"{report.time_low_us:.2f} to {report.time_high_us:.2f}"
    assert ends in perfmodel.plot_timeline(report).get_title("left")
    assert ends in perfmodel.plot_heat_map(report.problem).get_legend().get_texts()[0].get_text()
    result = perfmodel.validate(examples / "measurements.csv")
    times = np.array([(r.time_low_us, r.time_high_us, r.measured_us) for r in result.rows])
    strip = perfmodel.plot_validation(result).figure.axes[1]
    assert whiskers(strip) == pytest.approx(times[:, :2] / times[:, 2:] - 1)


def test_every_bound_has_a_colour_of_its_own():
    report = simulate(Matmul(m=64, n=64, k=64, collective="all_reduce", ranks=2))
    assert style.BOUND_COLOURS.keys() == {*report.pressure, "cores", "latency"}
    assert len(set(style.BOUND_COLOURS.values())) == len(style.BOUND_COLOURS)


@pytest.mark.parametrize("ends", [(2.1, 5.6), (8.7, 9.1), (7, 13), (0.02, 0.9), (1, 1e7)])
def test_a_logarithmic_axis_has_several_ticks_that_say_their_values(ends):
    ax = style.axes(None)
    ax.set(yscale="log", ylim=ends)
    style.plain_log_ticks(ax.yaxis, ends[1] / ends[0])
    ticks = zip(ax.get_yticks(), ax.get_yticklabels(), strict=True)
    shown = {at: text.get_text() for at, text in ticks if ends[0] <= at <= ends[1]}
    assert len(shown) > 2
    assert [float(text.replace(",", "")) for text in shown.values()] == pytest.approx(list(shown))


def test_letters_that_no_font_has_give_one_line(tmp_path, caplog, recwarn):
    rows = sweep([{"name": "\U0010fffd" * 3, "m": 16, "n": 16, "k": 16}])
    style.save(perfmodel.plot_roofline(rows), tmp_path / "r.png")
    assert (caplog.text.count("no installed font"), len(recwarn)) == (1, 0)


def test_a_line_breaks_at_a_word_that_it_has_no_row_for():
    grid = {"soc": ["950PR", "910B2"], "dtype": ["fp16", "mxfp8", "int8"]}
    lines = solid_lines(perfmodel.plot_utilization(sweep(grid=grid, m=64, n=64, k=64), "dtype"))
    assert sorted(np.isnan(line).tolist() for line in lines) == [[0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(("problem", "state"), [RAGGED, WARM_AND_WRITING])
def test_the_bands_stay_under_the_peak_and_add_up_to_the_report_s_bytes(problem, state):
    report = simulate(problem, **state)
    ax, hw = perfmodel.plot_timeline(report, cores=[0]), report.hw
    *_, full, empty = ax.get_yticks()
    peaks, moved = (hw.l2.read_bandwidth, hw.l2.write_bandwidth, hw.hbm.bandwidth), []
    bands = [patch for patch in ax.patches if isinstance(patch, StepPatch)]
    for band, peak in zip(bands, peaks, strict=True):
        heights, edges, _ = band.get_data()
        shares = (heights - empty) / (full - empty)
        assert -1e-9 <= shares.min() <= shares.max() <= 1 + 1e-9
        moved.append(shares @ np.diff(edges) * peak / 1e6)
    expected = (report.l2_bytes, report.hbm_bytes)
    assert (moved[0] + moved[1], moved[2]) == pytest.approx(expected, rel=0.01, abs=1)


def test_a_roofline_names_chips_and_layers_clear_of_one_another(examples, caplog):
    layers = perfmodel.model_rows(examples / "config.json", [1, 4096])
    rows = sweep(layers, grid={"soc": ["950PR", "950DT", "910B2"]})
    ax = perfmodel.plot_roofline([*rows, *sweep([{"m": 0, "n": 1, "k": 1}])])
    ax.figure.draw_without_rendering()
    texts, legend = " ".join(text.get_text() for text in ax.texts), ax.get_legend()
    assert all(row.layer in texts and row.soc in texts for row in rows)
    assert "950DT: HBM 4 TB/s" in [text.get_text() for text in legend.get_texts()]
    assert not any(a.overlaps(b) for a, b in combinations(map(Text.get_window_extent, ax.texts), 2))
    assert f"1 of {len(rows) + 1} rows failed" in legend.get_title().get_text()
    assert f"not drawn; row {len(rows) + 1}: m = 0" in caplog.text


def solid_lines(ax):
    return {tuple(line.get_ydata()) for line in ax.lines if line.get_linestyle() == "-"}


@pytest.mark.parametrize("by", [None, "dtype"])
@pytest.mark.parametrize(
    "other",
    [
        {"n": [256, 512]},
        {"trans_b": [0, 1]},
        {"l1_buffers": [1, 2]},
        {"hbm.efficiency": [0.2, 0.8]},
    ],
)
def test_utilization_joins_only_rows_that_are_otherwise_alike(other, by):
    grid = {"n": [1024]} | other | {"dtype": ["bf16", "int8"], "m": [64, 256, 1024]}
    rows = sweep(grid=grid, k=2048)
    ax = perfmodel.plot_utilization(rows, "m", by=by)
    expected = np.reshape([row.mac_utilization for row in rows], (4, 3))
    assert solid_lines(ax) == set(map(tuple, expected))
    title = ax.get_title("left")
    assert ("k 2048" in title, "dtype" in title, ", n " in title) == (True, False, "n" not in other)


def test_utilization_joins_squares_but_not_unrelated_shapes():
    squares = sweep([dict.fromkeys("mnk", side) for side in (128, 256, 512)])
    ax = perfmodel.plot_utilization(squares, "m")
    assert (len(solid_lines(ax)), ax.get_xlabel()) == (1, "m = n = k")
    unrelated = sweep([{"m": 16 * i, "n": 1000 - i, "k": 70 * i} for i in range(1, 12)])
    ax = perfmodel.plot_utilization(unrelated, "m")
    assert (solid_lines(ax), len(ax.collections[0].get_offsets())) == (set(), 11)
    assert ax.get_title("left").endswith("950PR, dtype fp16")


def test_the_heat_map_s_ticks_are_tiles_that_were_timed():
    ax = perfmodel.plot_heat_map(Matmul(m=70, n=500, k=64))
    assert ax.get_yticks().tolist() == [16, 32, 48, 64, 80]
    assert ax.get_xticks().tolist() == list(range(32, 513, 32))


def test_the_heat_map_rings_a_tile_that_is_given():
    ax = perfmodel.plot_heat_map(Matmul(m=48, n=32, k=64), perfmodel.Tiling(base_m=48, base_n=16))
    assert ax.get_legend().get_texts()[0].get_text().startswith("given 48×16")
    assert ax.get_yticks().tolist() == [16, 32, 48]
