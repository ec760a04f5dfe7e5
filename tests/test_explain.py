"""Explanations, traces, comparisons and plots."""

import json

import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

import perfmodel
from perfmodel import Matmul, Tiling, explain, load_hardware, simulate
from perfmodel.views.style import save

LARGE = {"m": 2048, "n": 2048, "k": 4096}
BOUNDS = {
    "cube": (LARGE, {}, "950PR", {}),
    "hbm": ({"m": 16, "n": 8192, "k": 8192}, {}, "950PR", {}),
    "l2": (LARGE, {"base_m": 64, "base_n": 64}, "950PR", {"l2.read_bandwidth": "2 TB/s"}),
    "mte1": (LARGE, {"base_m": 64, "base_n": 256}, "950PR", {"paths.l1_to_l0b.rate": "32 B/cycle"}),
    "fixpipe": ({"m": 4096, "n": 4090, "k": 64}, {"output": "direct"}, "950PR", {}),
    "vector": ({"m": 4096, "n": 4096, "k": 64, "epilogue": "gelu_erf"}, {}, "950PR", {}),
    "launch": ({"m": 512, "n": 256, "k": 16}, {}, "950PR", {}),
    "cores": (LARGE, {"cores_used": 2}, "950PR", {}),
}


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_explanation_names_the_bound_and_its_suggestions_hold(cli, bound):
    problem, tiling, soc, values = BOUNDS[bound]
    hw = load_hardware(soc, values)
    report = simulate(Matmul(**problem), Tiling(**tiling), hw)
    why = explain(report)
    assert why.bound == bound
    if bound == "cores":
        assert why.idle_core_loss == pytest.approx(30 / 32)
        assert why.suggestions[0].flags == "--cores-used 32"
    else:
        assert max(why.critical_path, key=why.critical_path.get) == bound
        assert min(why.if_twice_as_fast, key=why.if_twice_as_fast.get) == bound
    flags = " ".join(
        f"--{name.replace('_', '-')} {value}" for name, value in (problem | tiling).items()
    )
    flags += "".join(f" --set {key}={value.replace(' ', '')}" for key, value in values.items())
    for suggestion in why.suggestions:
        assert (
            cli(f"simulate --json {flags} {suggestion.flags}").json["time_us"]
            == suggestion.time_us
            < report.time_us
        )
        assert simulate(report.problem, suggestion.tiling, hw).time_us == suggestion.time_us


def test_padding_has_its_share():
    path = explain(
        simulate(Matmul(m=4, n=64, k=4096, dtype="fp32"), Tiling(base_n=64, split_k=1))
    ).critical_path
    assert path.padding == pytest.approx(3 * path.cube, rel=0.05)


def test_a_large_trace_is_cut_down_and_says_so(cli, tmp_path):
    def cores_and_end(flags):
        result = cli(f"simulate -m 8192 -n 8192 -k 8192 --trace t.json {flags}")
        work = [
            e
            for e in json.loads((tmp_path / "t.json").read_text())["traceEvents"]
            if e["ph"] == "X"
        ]
        return (
            len({e["pid"] for e in work}),
            max(e["ts"] for e in work) > 2000,
            "widen with" in result.err,
        )

    assert cores_and_end("") == (4, False, True)
    assert cores_and_end("--cores 7 --window all") == (1, True, False)


def test_compare_shows_only_what_differs(cli):
    result = cli(
        "compare -m 2048 -n 2048 -k 2048 --base-m 256 --base-n 256 --l1-k 128 --json",
        "l1_buffers=1",
        "hw=950DT",
    ).json
    assert result["differences"] == [
        {"l1_buffers": 1, "soc": "950PR"},
        {"l1_buffers": 2, "soc": "950DT"},
    ]
    assert result["reports"][0]["time_us"] > result["reports"][1]["time_us"]
    assert "variant 1: bse_m is neither" in cli("compare -m 8 -n 8 -k 8 bse_m=16", status=2).err


def test_plots_take_and_return_axes(tmp_path):
    problem, rows = (
        Matmul(m=96, n=700, k=256),
        perfmodel.sweep(grid={"m": [64, 512, 4096]}, n=1024, k=1024),
    )
    plots = (
        lambda ax: perfmodel.plot_roofline(rows.to_pandas(), ax),
        lambda ax: perfmodel.plot_utilization(rows, "m", ax),
        lambda ax: perfmodel.plot_heat_map(problem, ax=ax),
        lambda ax: perfmodel.plot_timeline(simulate(problem), ax),
    )
    for plot in plots:
        ax = Figure().add_subplot()
        assert plot(ax) is ax
        assert ax.has_data()
        save(ax, tmp_path / "plot.pdf")
    points = [c for c in perfmodel.plot_roofline(rows).collections if type(c) is PathCollection]
    expected = {(row.flops / row.hbm_bytes, row.tflops) for row in rows}
    assert {
        tuple(point) for series in points for point in series.get_offsets().tolist()
    } == expected


def test_a_name_stays_text_in_a_plot(cli, tmp_path):
    (tmp_path / "in.csv").write_text("name,m,n,k,l2_state\n$x^$,64,64,64,warm\n_b,512,512,512,\n")
    cli("sweep in.csv -o out.csv")
    cli("roofline out.csv -o roofline.svg --title $y_$")
    cli("utilization out.csv -x name -o utilization.png")
    assert "x^" in (tmp_path / "roofline.svg").read_text()
    assert "perfmodel sweep" in cli("roofline in.csv -o r.png", status=2).err
