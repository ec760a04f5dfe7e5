"""Redraw everything in plots/, and print the tuner's predicted gain on each suite."""

import runpy
import time
from pathlib import Path
from statistics import geometric_mean, median

from matplotlib.figure import Figure

import perfmodel
from perfmodel import Matmul, Tiling
from perfmodel.formats.measurements import published_files
from perfmodel.views.style import save, time_and_range, title

HERE = Path(__file__).parent
PLOTS = HERE.parent / "plots"


def tune_suites() -> list[dict]:
    perfmodel.tune(Matmul(m=1, n=1, k=1))
    print("suite | shapes | mean gain | largest gain | median tune | slowest tune")
    tuned = []
    for suite in sorted((HERE / "suites").glob("*.csv")):
        rows, seconds = [], []
        for row in perfmodel.sweep(suite):
            fields = {name: row[name] for name in Matmul.model_fields}
            start = time.perf_counter()
            rows += perfmodel.sweep([fields], tune=True)
            seconds.append(time.perf_counter() - start)
        gains = [row.speedup for row in rows]
        print(
            f"{suite.stem} | {len(rows)} | {geometric_mean(gains) - 1:.1%} | {max(gains) - 1:.1%}"
            f" | {median(seconds):.2f} s | {max(seconds):.2f} s"
        )
        tuned += rows * (suite.stem != "vendor_examples")  # too small to show beside the rest
    return tuned


def attention() -> None:
    example = runpy.run_path(str(HERE.parent / "docs" / "examples" / "attention.py"))
    panels = Figure(figsize=(10, 7), dpi=130, layout="constrained").subplots(2)
    for ax, depth in zip(panels, (2, 4), strict=True):
        report = perfmodel.simulate_kernel(example["attention_kernel"](4096, depth))
        perfmodel.plot_timeline(report, ax, cores=[31], window=(2, 12))
        title(ax, f"length 4096, depth {depth}: {time_and_range(report)}")
    save(ax, PLOTS / "attention.png")


def main() -> None:
    save(perfmodel.plot_roofline(tune_suites()), PLOTS / "roofline.png")
    save(perfmodel.plot_heat_map(Matmul(m=1000, n=3000, k=2048)), PLOTS / "heat_map.png")
    waves = perfmodel.sweep(
        grid={"m": range(32, 4097, 32)}, n=4096, k=4096, base_m=256, base_n=256, tail_split=False
    )
    save(perfmodel.plot_utilization(waves, "m"), PLOTS / "utilization.png")
    tiling = Tiling(base_m=256, base_n=256, base_k=64, l1_k=256, unit_flag=False)
    report = perfmodel.simulate(Matmul(m=2048, n=2048, k=1024, epilogue="gelu"), tiling)
    save(perfmodel.plot_timeline(report, cores=[0]), PLOTS / "timeline.png")
    attention()
    table = perfmodel.dispatch("m=1:4096", n=7168, k=2048, dtype="bf16", trans_b=True)
    save(perfmodel.plot_dispatch(table), PLOTS / "dispatch.png")
    matmuls = perfmodel.validate(*(p for p in published_files() if p.match("ascend*.csv")))
    save(perfmodel.plot_validation(matmuls), PLOTS / "accuracy.png")


if __name__ == "__main__":
    main()
