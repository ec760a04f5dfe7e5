"""Dispatch tables."""

import json
import random
import re
from statistics import fmean

import numpy as np
import pytest

from perfmodel import InputError, Matmul, Tiling, dispatch, plot_dispatch, simulate, tune
from perfmodel.dispatcher.axis import parse_axis
from perfmodel.dispatcher.selection import assign_cells, choose_rows

LAYER = {"n": 7168, "k": 2048, "dtype": "bf16"}


@pytest.fixture(scope="module")
def table():
    return dispatch("m=1:4096", **LAYER)


def entry_for(table, size):
    (serving,) = (r for r in table.ranges if r.first <= size <= r.last)
    return serving


def test_eight_tilings_are_near_each_unseen_size_s_own_winner(table):
    assert len({tuple(r.tiling.items()) for r in table.ranges}) <= 8
    assert table.mean_loss <= 0.05 and table.worst_loss <= 0.15
    rng, used, losses = random.Random(5), {size.size for size in table.sizes}, []
    sizes = [257, 1025, *(round(4096 ** rng.random()) for _ in range(6))]
    for m in (m for m in (*sizes, *rng.sample(range(1, 4097), 6)) if m not in used):
        problem = Matmul(m=m, **LAYER)
        served = simulate(problem, Tiling(**entry_for(table, m).tiling), target="blaze")
        losses.append(served.time_us / tune(problem, top=1).best.time_us - 1)
    assert len(losses) > 10 and fmean(losses) <= 0.05 and max(losses) <= 0.15


def test_the_ranges_leave_no_gap_and_the_reported_times_are_simulate_s(table):
    assert [r.first for r in table.ranges] == [1, *(r.last + 1 for r in table.ranges[:-1])]
    assert table.ranges[-1].last == 4096
    for size in table.sizes[::9]:
        tiling = Tiling(**entry_for(table, size.size).tiling)
        report = simulate(Matmul(m=size.size, **LAYER), tiling, target="blaze")
        assert report.time_us == pytest.approx(size.time_us, abs=1e-3)
        assert (report.time_low_us, report.time_high_us) == (size.time_low_us, size.time_high_us)
    band = plot_dispatch(table).collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == {s[f"time_{end}_us"] for s in table.sizes for end in ("low", "high")}


def test_the_cpp_function_picks_the_table_s_entry(table):
    text = table.export("cpp")
    steps = [tuple(map(int, pair)) for pair in re.findall(r"m <= (\d+)\) return (\d+);", text)]
    names = re.findall(r"^    \w.*?(\w+);$", text.partition("};")[0], re.M)
    rows = [json.loads(f"[{row}]") for row in re.findall(r"^    \{(.*)\},$", text, re.M)]
    for m in (1, 16, 17, 300, 2049, 4096):
        picked = dict(zip(names, rows[next(n for last, n in steps if m <= last)], strict=True))
        assert entry_for(table, m).tiling.items() <= picked.items()
    assert json.loads(table.export("json"))["ranges"] == table.ranges
    assert {line.get_label() for line in plot_dispatch(table).lines} >= {"table", "default"}


def test_a_table_over_another_extent_keeps_given_fields_and_reads_back(cli, tmp_path):
    fields = "-m 2048 -k 512 --hw 910B2"
    line = f"dispatch --over n=1024:1056:16 {fields} --base-m 128 --tilings 1 --export catlass"
    printed = cli(f"{line} -o t.json").out
    (only,) = json.loads((tmp_path / "t.json").read_text())["ranges"]
    assert (only["first"], only["last"], only["tiling"]["base_m"]) == (1024, 1056, 128)
    assert "GemmShape<128, " in printed and "(n - 1024) % 16 != 0" in printed
    read = cli(f"simulate -n 1040 {fields} --tiling t.json --json").json["tiling"]
    assert only["tiling"].items() <= read.items()
    assert "no range" in cli(f"simulate -n 64 {fields} --tiling t.json", status=2).err


def test_a_table_is_read_only_for_its_own_problems(cli, tmp_path):
    fields = "-m 32 -n 128 -k 128"
    line = f"dispatch --over batch=2:4:2 {fields} --cube-cores 8 --set l2.capacity=16MiB"
    printed = cli(f"{line} --tilings 1 --objective fastest --export cpp -o t.json").out
    table = json.loads((tmp_path / "t.json").read_text())
    assert (table["machine"]["cube_cores"], table["problem"]["batch_a"]) == (8, None)
    assert "l2.capacity" in table["spec_values"] and "batch 2:4" in printed
    cli(f"simulate {fields} --batch 2 --tiling t.json")
    (tmp_path / "t.h").write_text(printed[printed.index("// Tilings") :], "utf-8")
    for rest, message in (
        ("--batch 3 --tiling t.json", "steps of 2"),
        ("--batch 2 --trans-b --tiling t.json", "is for trans_b = false"),
        ("--batch 2 --tiling t.h", "give the table's JSON"),
    ):
        assert message in cli(f"simulate {fields} {rest}", status=2).err


@pytest.mark.parametrize(
    ("over", "fields", "message"),
    [
        ("m=1-64", {}, "must look like m=1:4096"),
        ("m=64:1", {}, "must rise"),
        ("q=1:64", {}, "q must be one of m, n, k, batch"),
        ("m=1:64", {"m": 5}, "m = 5: is also the range"),
        ("m=1:64", {"groups": "4x8"}, "groups fix m"),
        ("m=1:64", {"tilings": 0}, "tilings = 0: must be from 1 to 64"),
        ("m=1:64", {"objective": "best"}, "must be one of safe, fastest"),
    ],
)
def test_bad_input(over, fields, message):
    with pytest.raises(InputError, match=message):
        dispatch(over, n=64, k=64, **fields)


@pytest.mark.parametrize("over", ["m=1:4096", "m=7:100000", "m=5:5", "m=3:3000:7", {"m": (2, 40)}])
def test_cells_hold_every_size_once(over):
    axis = parse_axis(over)
    assert [size for cell in axis.cells(16) for size in cell] == list(axis.sizes)


def test_a_swap_undoes_a_greedy_compromise_and_a_small_gain_makes_no_range():
    costs = np.array([[1.2, 1.2, 1.2, 1.2], [1, 1, 2, 2], [2, 2, 1, 1], [1.01, 0.99, 2, 2]])
    weights = np.full(4, 0.25)
    assert choose_rows(costs, weights, 1) == [0]
    assert sorted(choose_rows(costs, weights, 2)) in ([1, 2], [2, 3])
    assert len(set(assign_cells(costs, [1, 2, 3])[:2])) == 1
