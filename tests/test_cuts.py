"""The cut of a collective's rows: the vendor's default, the tuner's, and what users get of it."""

import csv
import json
import random
import re
from pathlib import Path

import pytest

import perfmodel
from perfmodel import InputError, Matmul, export, load_hardware, simulate, tune
from perfmodel.files import bundled
from perfmodel.problem.collectives import cut_rows
from perfmodel.problem.matmul import group_numbers
from perfmodel.targets.blaze.cuts.choose import vendor_cut
from perfmodel.targets.fused import cut_family
from perfmodel.targets.registry import TARGETS

PUBLISHED = bundled("benchmarks/silicon") / "collectives.csv"
EXAMPLES = Path(__file__).parents[1] / "docs/examples"
SCATTER = Matmul(m=4096, n=2048, k=1024, collective="reduce_scatter", ranks=4)


@pytest.mark.parametrize(
    ("collective", "ranks", "shape", "blocks"),
    [
        ("all_gather", 4, (4096, 1024, 4096), [512, 512]),
        ("all_gather", 4, (8192, 8192, 4096), [1792, 256]),
        ("all_gather", 2, (4096, 15744, 4096), [1280, 768]),
        ("reduce_scatter", 4, (8192, 8192, 1024), [512] * 4),
        ("reduce_scatter", 8, (16384, 8192, 4096), [1280, 768]),
        ("all_reduce", 4, (4096, 8192, 1024), [1536, 2560]),
        ("all_reduce", 4, (8192, 4096, 8192), [3072, 3072, 2048]),
    ],
)
def test_the_default_is_the_vendors_cut(collective, ranks, shape, blocks):
    problem = Matmul(**dict(zip("mnk", shape, strict=True)), collective=collective, ranks=ranks)
    assert group_numbers(simulate(problem).tiling.comm_blocks) == blocks


def test_the_910b_has_the_cuts_that_the_published_rows_note():
    rows = [
        row
        for row in csv.DictReader(PUBLISHED.open(encoding="utf-8"))
        if "would cut" in row["notes"]
    ]
    assert len(rows) == 30
    for row in rows:
        problem = Matmul(**{name: row[name] for name in ("m", "n", "k", "collective", "ranks")})
        noted = group_numbers(row["notes"].rpartition(" as ")[2].replace("+", ","))
        assert vendor_cut(problem, load_hardware(row["soc"])) == noted, row["id"]


def test_every_default_cut_adds_up_and_suits_the_vendors_struct():
    rng, blaze = random.Random(0), TARGETS["blaze"]
    for _ in range(3000):
        hw = load_hardware(rng.choice(["950PR", "950DT", "910B4", "910_93"]))
        ranks = rng.choice([2, 3, 4, 8] + [16] * bool(hw.links.switch))
        shape = {name: ranks * max(int(2 ** rng.uniform(0, 14)), 1) for name in "mnk"}
        collective = rng.choice(
            ["all_gather", "reduce_scatter", "all_reduce", "all_to_all_in", "all_to_all_out"]
        )
        types = rng.choice([{}, {"dtype": "int8", "descale": "per_tensor"}])
        problem = Matmul(**shape, **types, collective=collective, ranks=ranks)
        family = cut_family(problem, {}, hw, blaze.cutter)
        assert sum(rows.size for rows in family.cuts) == cut_rows(problem)
        assert blaze.can_cut(family), (problem, hw)


def test_a_tune_finds_a_better_cut_and_keeps_what_is_given():
    tuned = tune(SCATTER, top=2)
    assert tuned.target == "blaze" and tuned.speedup > 1.03 and "comm_blocks" in tuned.changed
    assert simulate(SCATTER, **tuned.flags).cycles == tuned.best.cycles
    assert 0 < tuned.gap < 0.5
    kept = tune(SCATTER, comm_blocks="128,896", base_n=128, top=3, objective="fastest")
    assert {(r.tiling.comm_blocks, r.tiling.base_n) for r in kept.top} == {("128,896", 128)}


def test_explain_suggests_a_cut():
    found = perfmodel.explain(simulate(SCATTER))
    suggestion = next(s for s in found.suggestions if "comm_blocks" in s.change)
    assert simulate(SCATTER, **suggestion.change).time_us == suggestion.time_us


@pytest.mark.parametrize("form", ["vendor", "flags"])
@pytest.mark.parametrize("blocks", ["256,384,384", "384,384,256", "1024"])
def test_an_export_holds_the_cut(tmp_path, form, blocks):
    report = simulate(SCATTER, comm_blocks=blocks, target="blaze")
    (tmp_path / "tiling.txt").write_text(export(report, form))
    assert simulate(SCATTER, tmp_path / "tiling.txt").tiling == report.tiling
    with pytest.raises(InputError, match=r"rankDim = 4|needs a collective"):
        simulate(SCATTER.alone(), tmp_path / "tiling.txt")


def test_no_export_drops_the_collective():
    for form in ("catlass", "hivm"):
        with pytest.raises(InputError, match="no form for a matmul fused with reduce_scatter"):
            export(simulate(SCATTER), form)
    with pytest.raises(InputError, match="takes equal comm_blocks"):
        export(simulate(SCATTER, comm_blocks="128,384,512"), "vendor")
    assert (
        tune(Matmul(m=64, n=64, k=256, collective="all_reduce", ranks=2), "910B1", top=1).target
        == "any"
    )


def test_the_trace_and_the_timeline_have_a_row_for_the_link(tmp_path):
    report = simulate(SCATTER, comm_blocks="4x256")
    perfmodel.write_trace(report, tmp_path / "trace.json", cores=[0])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    rounds = [e for e in events if e["ph"] == "X" and e["tid"] == "LINK"]
    assert [e["name"] for e in rounds] == ["ALL_TO_ALL"] * 4
    assert sum(e["dur"] for e in rounds) == pytest.approx(
        report.pressure.link * report.time_us, rel=0.01
    )
    assert any(e["ph"] == "s" and e["tid"] == "LINK" for e in events)
    labels = perfmodel.plot_timeline(report, cores=[0]).get_yticklabels()
    assert "LINK" in [label.get_text() for label in labels]


def test_a_models_sums_go_with_their_matmuls():
    table = perfmodel.sweep_model(
        EXAMPLES / "config.json", tokens=64, tp=[1, 4], collectives=[False, True], jobs=1
    )
    times = {(each.tp, each.collectives): each.time_ms for each in table}
    fused = [row for row in table.rows if row.collective != "none"]
    assert [row.layer for row in fused] == ["attention_output", "down", "expert_sum"]
    assert {(row.collective, row.ranks) for row in fused} == {("all_reduce", 4)}
    assert times[1, True] == times[1, False]
    added = sum(
        row["count"] * (row.time_us if row.layer == "expert_sum" else row.exposed_us)
        for row in fused
    )
    assert times[4, True] - times[4, False] == pytest.approx(added / 1e3)


def test_ir_takes_the_collective_from_its_caller(tmp_path):
    text = """func.func @f(%a: tensor<512x256xf16>, %b: tensor<256x512xf16>,
                           %c: tensor<512x512xf16>, %p: tensor<8xi64>) {
      %y = hivm.hir.mix_matmul ins(%a, %b : tensor<512x256xf16>, tensor<256x512xf16>)
        outs(%c : tensor<512x512xf16>) comm_params = %p : tensor<8xi64> -> tensor<512x512xf16>
      return
    }"""
    (tmp_path / "f.mlir").write_text(text)
    (report,) = perfmodel.simulate_ir(
        tmp_path / "f.mlir", collective="all_reduce", ranks=4, comm_blocks="2x256"
    )
    same = simulate(
        Matmul(m=512, n=512, k=256, collective="all_reduce", ranks=4), comm_blocks="2x256"
    )
    assert report.cycles == same.cycles and not report.operation.not_modelled
    assert "--collective" in perfmodel.simulate_ir(tmp_path / "f.mlir")[0].operation.not_modelled[0]
    (tmp_path / "f.mlir").write_text(re.sub(r"comm_params = \S+ : \S+", "", text))
    with pytest.raises(InputError, match="no operation has comm_params"):
        perfmodel.simulate_ir(tmp_path / "f.mlir", collective="all_reduce", ranks=4)


def test_a_harness_gets_its_constant_back(tmp_path):
    lines = ["m,n,k,collective,ranks,timer,duration_us"]
    for m in (256, 512, 1024):
        time = simulate(Matmul(m=m, n=512, k=512, collective="all_reduce", ranks=2)).time_us
        lines += [
            f"{m},512,512,all_reduce,2,host,{time + 200}",
            f"{m},512,512,all_reduce,2,msprof,{time}",
        ]
    (tmp_path / "mine.csv").write_text("\n".join(lines))
    result = perfmodel.validate(tmp_path / "mine.csv", hw="950PR")
    assert [(h.count, round(h.added_us, 6)) for h in result.harnesses] == [(3, 200)]
    assert result.mean_error < 1e-9


def test_too_few_rows_for_a_constant_say_so_and_move_no_value(tmp_path):
    lines = ["m,n,k,collective,ranks,timer,duration_us", "256,512,512,all_reduce,2,host,250"]
    (tmp_path / "mine.csv").write_text("\n".join(lines))
    result = perfmodel.validate(tmp_path / "mine.csv", hw="950PR")
    assert [h.fitted for h in result.harnesses] == [False]
    assert "too few" in str(result)
    with pytest.raises(InputError, match="timed by a host"):
        perfmodel.calibrate(tmp_path / "mine.csv", hw="950PR")


def test_validates_rows_keep_their_timer(tmp_path, cli):
    lines = ["m,n,k,collective,ranks,timer,duration_us", "64,64,64,none,1,event,5"]
    lines += [f"{m},512,512,all_reduce,2,host,250" for m in (256, 512, 1024)]
    (tmp_path / "mine.csv").write_text("\n".join(lines))
    cli("validate mine.csv --hw 910B2 -o rows.csv")
    first, again = (
        perfmodel.validate(tmp_path / name, hw="910B2").rows for name in ("mine.csv", "rows.csv")
    )
    assert [row.predicted_us for row in again] == [row.predicted_us for row in first]


def test_the_published_collectives():
    result = perfmodel.validate(PUBLISHED)
    limits = {"ain950": 0.10, "guide910": 0.10, "bench950": 0.07, "bench910": 0.09}
    assert len(result.rows) == 81 and not result.failed
    for harness, limit in limits.items():
        errors = [f.mean_error for f in result.families if f.family.startswith(harness)]
        assert sum(errors) / len(errors) < limit, harness
