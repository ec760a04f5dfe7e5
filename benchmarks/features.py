"""Every feature, as a Python call and as the command that does the same, on one workload."""

import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from stopwatch import command, duration, once, settled
from workloads import TYPES, WEIGHTS, Workload

import perfmodel
from perfmodel import Matmul, simulate
from perfmodel.problem.fields import as_flag
from perfmodel.views.style import save

EXAMPLES = Path(__file__).resolve().parents[1] / "docs" / "examples"


class Job(NamedTuple):
    call: Callable[[], object]
    line: str = ""  # none for what only Python can do
    note: Callable[[], str] = str  # on the call's last result


def flags(fields: dict) -> str:
    return " ".join(as_flag(name, value) for name, value in fields.items() if value is not None)


def simulating(fields: dict, **options: Any) -> Job:
    line = f"simulate {flags(fields | options)}"
    return Job(lambda: simulate(Matmul(**fields), **options), line)


def after_simulating(w: Workload, step: Callable[[Any], object], flag: str) -> Job:
    fields = w.shape()
    return Job(lambda: step(simulate(Matmul(**fields))), f"simulate {flags(fields)} {flag}")


def reading(w: Workload, form: str) -> Job:
    fields, file = w.shape(), f"{form}.txt"
    report = simulate(Matmul(**fields), target=form)
    Path(file).write_text(perfmodel.export(report, form), "utf-8")
    line = f"simulate {flags(fields)} --tiling {file}"
    return Job(lambda: simulate(Matmul(**fields), file), line)


def comparing(w: Workload) -> Job:
    fields, variants = w.shape(), [{}, {"hw": "950DT"}, {"target": "catlass"}]
    line = f"compare {flags(fields)} default hw=950DT target=catlass"
    return Job(lambda: perfmodel.compare(Matmul(**fields), variants), line)


def tuning(fields: dict, form: str, **options: Any) -> Job:
    options["target"] = form
    return Job(
        lambda: perfmodel.export(perfmodel.tune(Matmul(**fields), **options).best, form),
        f"tune {flags(fields | options)} --export {form}",
    )


def dispatching(w: Workload, target: str, large: int) -> Job:
    n, k = w.rng.choice(WEIGHTS)
    over, tables = f"m=1:{w.pick(32, large)}", []
    fields = {"n": n, "k": k, "target": target} | TYPES[0]

    def call() -> None:
        tables.append(perfmodel.dispatch(over, **fields))
        save(perfmodel.plot_dispatch(tables[-1]), "dispatch.png")

    def losses() -> str:
        return f"{over} loses {tables[-1].mean_loss:.1%}, and {tables[-1].worst_loss:.1%} at worst"

    return Job(call, f"dispatch --over {over} {flags(fields)} --plot dispatch.png", losses)


def sweeping(file: str, **options: Any) -> Job:
    line = f"sweep {file} -o out.csv {flags(options)}"
    return Job(lambda: perfmodel.sweep(file, out="out.csv", **options), line)


def passes(w: Workload, **options: Any) -> Job:
    config, tokens, tp = w.model(), w.pick([1], [1, 64, 4096]), w.pick([2], [2, 4, 8])
    lists = {"tokens": ",".join(map(str, tokens)), "tp": ",".join(map(str, tp))}

    def call() -> None:
        table = perfmodel.sweep_model(config, tokens=tokens, tp=tp, **options)
        save(perfmodel.plot_passes(table), "passes.png")

    return Job(call, f"sweep --model {config} {flags(lists | options)} --plot passes.png")


def plotting(w: Workload, plot: Callable[[Any], Any], line: str) -> Job:
    rows, file = w.results
    return Job(lambda: save(plot(rows), "plot.png"), f"{line} {file} -o plot.png")


def heat_map(w: Workload) -> Job:
    fields = w.shape(4096)
    return Job(
        lambda: save(perfmodel.plot_heat_map(Matmul(**fields)), "plot.png"),
        f"heatmap {flags(fields)} -o plot.png",
    )


def on_file(file: str, call: Callable[[str], object], line: str) -> Job:
    return Job(partial(call, file), f"{line} {file}")


def attention(w: Workload) -> Job:
    kernel = runpy.run_path(str(EXAMPLES / "attention.py"))["attention_kernel"]
    length = w.pick(1024, 131072)
    return Job(
        lambda: perfmodel.simulate_kernel(kernel(length, 4)), note=lambda: f"length {length}"
    )


def timeline(report: Any) -> None:
    save(perfmodel.plot_timeline(report), "timeline.png")


def validation(file: str) -> None:
    save(perfmodel.plot_validation(perfmodel.validate(file)), "errors.png")


_W4A16 = {"a_dtype": "fp16", "b_dtype": "int4", "antiquant": "per_group", "trans_b": True}
_A8W4 = {"a_dtype": "mxfp8", "b_dtype": "mxfp4", "trans_b": True}
_BATCHES = {"batch": 16, "trans_batch_a": True, "trans_batch_c": True}
_ADDING = {"dtype": "mxfp8", "trans_a": True, "accumulate": True}
_SUMMED = {"collective": "all_reduce", "ranks": 4}
FEATURES: dict[str, Callable[[Workload], Job]] = {
    "simulate": lambda w: simulating(w.shape()),
    "simulate, experts in mxfp8": lambda w: simulating(w.experts() | {"dtype": "mxfp8"}),
    "simulate, W4A16": lambda w: simulating(w.shape(unit=128) | _W4A16),
    "simulate, MX A8W4": lambda w: simulating(w.shape(unit=128) | _A8W4),
    "simulate, syrk": lambda w: simulating(w.shape() | {"n": None, "syrk": True}),
    "simulate, transposed batches": lambda w: simulating(w.shape(2048) | _BATCHES),
    "simulate, in-place add": lambda w: simulating(w.shape(unit=64) | _ADDING),
    "simulate, all-reduce": lambda w: simulating(w.shape(unit=64) | _SUMMED),
    "simulate --verify": lambda w: simulating(w.shape(3072), verify=True),
    "simulate --explain": lambda w: after_simulating(w, perfmodel.explain, "--explain"),
    "simulate --trace": lambda w: after_simulating(
        w, partial(perfmodel.write_trace, path="trace.json"), "--trace trace.json"
    ),
    "simulate --timeline": lambda w: after_simulating(w, timeline, "--timeline timeline.png"),
    "simulate --tiling, TilingData": lambda w: reading(w, "vendor"),
    "simulate --tiling, CATLASS": lambda w: reading(w, "catlass"),
    "simulate --tiling, HIVM": lambda w: reading(w, "hivm"),
    "compare": comparing,
    "tune --export vendor": lambda w: tuning(w.shape(), "vendor"),
    "tune --export catlass": lambda w: tuning(w.shape(), "catlass"),
    "tune --export hivm": lambda w: tuning(w.shape(), "hivm"),
    "tune --objective fastest": lambda w: tuning(w.shape(), "flags", objective="fastest"),
    "tune, W4A16": lambda w: tuning(w.shape(unit=128) | _W4A16, "flags"),
    "tune, all-reduce": lambda w: tuning(w.shape(unit=64) | _SUMMED, "vendor"),
    "dispatch --plot": lambda w: dispatching(w, "blaze", 4096),
    "dispatch --plot, CATLASS": lambda w: dispatching(w, "catlass", 256),
    "sweep": lambda w: sweeping(w.shapes(20, 1000)),
    "sweep --tune": lambda w: sweeping(w.shapes(2, 10), tune=True),
    "sweep --model --plot": passes,
    "sweep --model --collectives --plot": lambda w: passes(w, collectives=True),
    "roofline": lambda w: plotting(w, perfmodel.plot_roofline, "roofline"),
    "utilization": lambda w: plotting(
        w, partial(perfmodel.plot_utilization, field="m"), "utilization -x m"
    ),
    "heatmap": heat_map,
    "cases": lambda w: on_file(w.cases(), lambda file: list(perfmodel.CaseFile(file)), "cases"),
    "ir": lambda w: on_file(w.hivm(), perfmodel.simulate_ir, "ir"),
    "validate --plot": lambda w: on_file(w.timings(12, 200), validation, "validate --plot e.png"),
    "validate, a profile": lambda w: on_file(w.profile(), perfmodel.validate, "validate"),
    "validate, tuner results": lambda w: on_file(w.tuner_results(), perfmodel.validate, "validate"),
    "calibrate": lambda w: on_file(
        w.timings(6, 30), partial(perfmodel.calibrate, out="card.yaml"), "calibrate -o card.yaml"
    ),
    "your own kernel: attention": attention,
}


def time_features(seed: int, words: str = "") -> None:
    """Those whose name holds `words`. A command runs once, after Python has compiled for it."""
    print(f"{'':36}{'from Python':>22}{'as a command':>22}")
    print(f"{'':36}{('small'.rjust(11) + 'large'.rjust(11)) * 2}")
    for name, feature in FEATURES.items():
        if words not in name:
            continue
        calls, commands = [], []
        for large in (False, True):
            job = feature(Workload(seed, large))
            if not large:
                job.call()  # imports, and compiles
            calls.append(duration(settled(job.call)))
            commands.append(duration(once(partial(command, job.line))) if job.line else "")
        cells = "".join(f"{cell:>11}" for cell in (*calls, *commands))
        print(f"{name:36}{cells}  {job.note()}".rstrip(), flush=True)
