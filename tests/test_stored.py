"""What release 0.2.0 wrote still opens whole. Its manual's examples run in test_docs.py."""

import csv
import json
from pathlib import Path

import yaml

from perfmodel import Matmul, load_hardware, simulate, sweep

STORED = Path(__file__).parent / "stored" / "release_0_2"
HALF_FRACTALS = "per token"  # a row whose tuned tiling no card can run; the changelog has the cure


def test_a_sweep_s_result_is_swept_again_with_its_tilings(cli):
    run = cli("sweep -o again.csv --jobs 1", STORED / "sweep.csv", status=1)
    old, new = (
        list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        for path in (STORED / "sweep.csv", Path("again.csv"))
    )
    columns = list(old[0])
    inputs = [*columns[: columns.index("cycles")], "flops", "error"]
    for before, after in zip(old, new, strict=True):
        if before["name"] == HALF_FRACTALS:
            assert after["error"].startswith("base_n = 144: must be a multiple of 32")
            assert all(after[name] == before[name] for name in inputs[:-2])
        else:
            assert all(after[name] == before[name] for name in inputs)
    assert "speedup" not in run.err  # a result's figures are not taken for unread columns


def test_a_sweep_s_result_is_plotted_and_moved_to_another_chip(cli):
    cli("roofline -o roofline.png", STORED / "sweep.csv")
    cli("utilization -x m -o utilization.png", STORED / "sweep.csv")
    assert all(Path(name).stat().st_size for name in ("roofline.png", "utilization.png"))
    moved = sweep(STORED / "sweep.csv", hw="950DT", jobs=1)
    assert [row.name for row in moved if row.error] == [HALF_FRACTALS]


def test_a_calibrated_spec_keeps_its_values():
    hw = load_hardware(STORED / "calibrated.yaml")
    stored = yaml.safe_load((STORED / "calibrated.yaml").read_text())
    assert hw.hbm.efficiency == float(stored["hbm"]["efficiency"]["value"])
    assert (hw.paths.gm_to_l1.latency, hw.launch.core_start) == (419, 1.8)
    report = simulate(Matmul(m=64, n=4096, k=4096), hw=hw)
    assert report.cycles > 0


def test_a_report_s_tiling_reads_back_and_its_keys_remain():
    old = json.loads((STORED / "report.json").read_text())
    new = simulate(Matmul(**old["problem"]), STORED / "report.json").to_dict()
    assert old.keys() <= new.keys()
    assert old["format"] == new["format"]
    for part in ("problem", "tiling", "machine"):
        assert old[part].items() <= new[part].items()
