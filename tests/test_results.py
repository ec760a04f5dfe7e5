"""What every result can do, and what the public functions say to an argument of another kind."""

import json
import pickle
from runpy import run_path

import pytest

import perfmodel
from perfmodel import InputError, Matmul, Tiling, simulate, sweep

PROBLEM = Matmul(m=48, n=64, k=128, epilogue="gelu")
RESULTS = {
    "simulate": lambda _: simulate(PROBLEM, base_m=16, l2_state="warm", cube_cores=4, verify=True),
    "collective": lambda _: simulate(Matmul(m=64, n=64, k=64, collective="all_gather", ranks=4)),
    "kernel": lambda examples: perfmodel.simulate_kernel(
        run_path(str(examples / "own_kernel.py"))["matmul_kernel"](2)
    ),
    "explain": lambda _: perfmodel.explain(simulate(PROBLEM)),
    "tune": lambda _: perfmodel.tune(Matmul(m=16, n=16, k=16), top=2),
    "compare": lambda _: perfmodel.compare(PROBLEM, ["950DT", Tiling(base_m=16)]),
    "dispatch": lambda _: perfmodel.dispatch("m=1:1", n=16, k=16),
    "sweep": lambda _: sweep(grid={"m": [1, 0]}, n=16, k=16),
    "sweep_model": lambda examples: perfmodel.sweep_model(examples / "config.json"),
    "validate": lambda examples: perfmodel.validate(examples / "measurements.csv"),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_a_table_and_json_and_goes_to_another_process(name, examples):
    result = RESULTS[name](examples)
    assert "\n" in repr(result) and "{" not in repr(result) and "<pre" in result._repr_html_()
    copy = pickle.loads(pickle.dumps(result))
    assert (json.dumps(copy.to_dict()), repr(copy)) == (json.dumps(result.to_dict()), repr(result))


def test_a_long_sweep_shows_its_first_rows_and_is_plotted_from_its_file(tmp_path):
    rows = sweep(grid={"m": range(1, 63)}, n=16, k=16, out=tmp_path / "s.csv")
    assert repr(rows).endswith("and 2 more rows")
    line = perfmodel.plot_utilization(tmp_path / "s.csv", "m").lines[0]
    assert list(line.get_ydata()) == [row.mac_utilization for row in rows]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        *((name, [PROBLEM]) for name in ("explain", "plot_timeline", "plot_passes", "sweep")),
        *((name, [PROBLEM]) for name in ("plot_dispatch", "plot_validation", "plot_roofline")),
        *((name, [PROBLEM]) for name in ("simulate_kernel", "check_kernel", "execute_kernel")),
        ("write_trace", [PROBLEM, "t.json"]),
        ("plot_heat_map", [PROBLEM, "950DT"]),
        ("plot_roofline", [3]),
        ("sweep", [[(64, 64, 64)]]),
        ("sweep", [{"m": [1, 2], "n": 64, "k": 64}]),
        ("compare", [PROBLEM, Tiling()]),
        ("compare", [PROBLEM, [3]]),
        ("validate", [["a.csv"]]),
        ("read_tiling", ["kernel.cpp", "910B2"]),
    ],
)
def test_an_argument_of_another_kind_is_refused(function, arguments):
    with pytest.raises(InputError, match="must be"):
        getattr(perfmodel, function)(*arguments)


def test_a_tensor_s_extent_is_not_rounded():
    with pytest.raises(InputError, match="whole positive extents"):
        perfmodel.Kernel().tensor("x", (64.5, 64), "fp16")
