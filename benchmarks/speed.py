"""Time every feature through Python and the command line, with TileSim beside it if installed.

    python benchmarks/speed.py [--seed N] [--tilesim PYTHON] [SECTION ...]

Times are medians. Nothing is cached from one call to the next but compiled code and the spec.
"""

import argparse
import csv
import logging
import os
import random
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from stopwatch import command, once, peak_mib, python, row, seconds

import perfmodel
from perfmodel import Matmul, Tiling, simulate
from perfmodel.files import bundled

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "docs" / "examples"
# Projections of Llama 3, Qwen3 and DeepSeek-V3, as (n, k).
WEIGHTS = [
    *((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (10240, 5120), (5120, 8192)),
    *((2112, 7168), (24576, 1536), (7168, 2048), (4096, 7168)),
]
TYPES = [
    {"dtype": "bf16", "trans_b": True},
    {"dtype": "int8", "descale": "per_token", "c_dtype": "bf16", "b_format": "NZ"},
    {"dtype": "mxfp8", "trans_b": True},
]
CUBE = {"m": 4096, "n": 4096, "k": 4096}


def peers(rng: random.Random, tilesim: str) -> None:
    tiling = Tiling(base_m=128, base_n=256, base_k=64, l1_k=256)
    for side in (1024, 4096):
        problem = Matmul(m=side, n=side, k=side)
        ours = seconds(lambda problem=problem: simulate(problem, tiling), 3)
        row(f"fp16 {side}³, 128×256×64 tiles", ours)
        for mode in ("event", "classic"):
            run = subprocess.run(
                [tilesim, HERE / "tilesim.py", mode, *[str(side)] * 3],
                capture_output=True,
                text=True,
            )
            if run.returncode:
                print(f'  TileSim {mode}: not run; install the extra "benchmarks"')
                continue
            first, *later = map(float, run.stdout.split())
            row(f"  TileSim {mode}, first call", first, f"{first / ours:,.0f}× ours")
            if later:
                row("    called again", median(later), f"{median(later) / ours:,.0f}× ours")
    tunes(rng)


def tunes(rng: random.Random) -> None:
    """Safe ones, each of a shape not seen before. They stand beside the peers' times."""

    def timed(shapes: list[dict]) -> list[float]:
        return [once(lambda fields=fields: perfmodel.tune(Matmul(**fields))) for fields in shapes]

    def layer() -> dict:
        n, k = rng.choice(WEIGHTS)
        return {"m": round(2 ** rng.uniform(0, 12)), "n": n, "k": k} | rng.choice(TYPES)

    def shape(most: int) -> dict:
        return {side: rng.randint(1, most) for side in "mnk"}

    row("the first tune in a process", timed([layer()])[0])
    usual = median(timed([layer() for _ in range(40)]))
    row("tune of an LLM's layer, median", usual)
    largest = dict.fromkeys("mnk", 8192)
    for name, shapes in {
        "sides up to 700": [shape(rng.choice([64, 256, 700])) for _ in range(12)],
        "sides up to 8192": [*(shape(8192) for _ in range(12)), largest],
        "8192³ in fp32": [largest | {"dtype": "fp32"}],
        "8192³ in per-block fp8": [largest | {"dtype": "fp8", "descale": "per_block"}],
    }.items():
        slowest = max(timed(shapes))
        row(f"  slowest tune, {name}", slowest, f"{slowest / usual:.1f}× that median")


def operators(rng: random.Random, _: str) -> None:
    small = [Matmul(**{side: rng.randint(1, 1024) for side in "mnk"}) for _ in range(200)]
    row(
        "a small problem, default tiler included",
        median(seconds(lambda p=p: simulate(p), 0.01) for p in small),
    )
    shape = {side: rng.randint(6000, 8192) for side in "mnk"}
    weights = [rng.expovariate(1) for _ in range(256)]
    experts = np.diff(np.round(np.cumsum([0, *weights]) / sum(weights) * 32768)).astype(int)
    batches = {"m": 1024, "n": 1024, "k": 2048, "batch": 64}
    integers = shape | {"a_dtype": "fp16", "antiquant": "per_channel", "b_dtype": "int8"}
    whole = shape | {"n": shape["n"] // 64 * 64, "k": shape["k"] // 128 * 128, "trans_b": True}
    gradient = {"m": shape["m"], "n": shape["n"], "groups": "8x1024", "group_axis": "k"}
    gradient |= {"trans_a": True, "accumulate": True}
    cases = {
        "fp16": (shape, {}),
        "fp32, atomic K segments": (shape | {"dtype": "fp32"}, {}),
        "split-K": (shape, {"split_k": 2}),
        "StreamK": (shape, {"scheduler": "streamk"}),
        "B full load": ({"m": 2**20, "n": 128, "k": 512}, {}),
        "int8 per-channel": (shape | {"dtype": "int8", "descale": "per_channel"}, {}),
        "int8 per-token": (shape | {"dtype": "int8", "descale": "per_token"}, {}),
        "fp8 per-block": (shape | {"dtype": "fp8", "descale": "per_block"}, {}),
        "mxfp8": (shape | {"dtype": "mxfp8"}, {}),
        "mxfp4, GELU, requantised": (
            shape | {"dtype": "mxfp4", "epilogue": "gelu", "c_dtype": "mxfp4"},
            {},
        ),
        "SwiGLU": (shape | {"n": 8192, "epilogue": "swiglu"}, {}),
        "batch of 64": (batches, {}),
        "transposed batches": (batches | {"trans_batch_a": True, "trans_batch_c": True}, {}),
        "syrk": ({"m": shape["m"], "k": shape["k"], "syrk": True}, {}),
        "in-place add, mxfp8": (gradient | {"dtype": "mxfp8"}, {}),
        "in-place add, hif8 per channel": (
            gradient | {"dtype": "hif8", "descale": "per_channel"},
            {},
        ),
        "W8A16": (integers, {}),
        "W8A16 on the 910B": (integers, {"hw": "910B2"}),
        "W4A16 in groups": (integers | whole | {"b_dtype": "int4", "antiquant": "per_group"}, {}),
        "weight-only mxfp4": (whole | {"a_dtype": "bf16", "b_dtype": "mxfp4"}, {}),
        "MX A8W4": (whole | {"a_dtype": "mxfp8", "b_dtype": "mxfp4"}, {}),
        "CATLASS": (shape, {"target": "catlass"}),
        "iterbatch of 50,000": ({"m": 32, "n": 32, "k": 64, "batch": 50000}, {}),
        "256 uneven experts, mxfp8": (
            {"groups": experts, "n": 4096, "k": 7168, "dtype": "mxfp8"},
            {},
        ),
    }
    costs = {}
    for name, (fields, options) in cases.items():
        problem = Matmul(**fields)
        taken = seconds(lambda p=problem, options=options: simulate(p, **options), 0.4)
        cost = costs[name] = taken / simulate(problem, **options).instructions
        row(name, taken, f"{cost * 1e9:.1f} ns an instruction, {cost / costs['fp16']:.1f}× fp16")
    attention = runpy.run_path(str(EXAMPLES / "attention.py"))["attention_kernel"]
    for length in (1024, 4096, 131072):
        taken = once(lambda length=length: perfmodel.simulate_kernel(attention(length, 4)))
        row(f"the attention example at length {length}, with its check", taken)


def collectives(rng: random.Random, _: str) -> None:
    for most in (1024, 8192):
        shape = {side: rng.randint(most // 128, most // 64) * 64 for side in "mnk"}
        alone = seconds(lambda shape=shape: simulate(Matmul(**shape)), 0.2)
        row(f"{Matmul(**shape).describe()}", alone)
        for name in ("all_gather", "reduce_scatter", "all_reduce", "all_to_all_in"):
            problem = Matmul(**shape, collective=name, ranks=4)
            taken = seconds(lambda problem=problem: simulate(problem), 0.2)
            tuning = once(lambda problem=problem: perfmodel.tune(problem))
            row(f"  {name}", taken, f"{taken / alone:.1f}× the matmul's; a tune {tuning:.2f} s")


def scaling(rng: random.Random, _: str) -> None:
    def groups(count: int) -> Matmul:
        return Matmul(groups=[rng.randint(1, 256) for _ in range(count)], n=2048, k=2048)

    tiling, deep = Tiling(base_m=256, base_n=256), Matmul(**CUBE | {"k": 40960})
    wide, many_cores = (
        Matmul(**CUBE | {"m": 40960}),
        perfmodel.load_hardware("950PR", {"cores.cube": 320}),
    )
    pairs = {
        "instructions": ((Matmul(**CUBE), tiling), (deep, tiling)),
        "cores, and work for them": ((Matmul(**CUBE), tiling), (wide, tiling, many_cores)),
        "groups": ((groups(100), tiling), (groups(1000), tiling)),
    }
    for name, pair in pairs.items():
        few, many = (seconds(lambda a=arguments: simulate(*a), 0.5) for arguments in pair)
        row(f"ten times the {name}", many, f"{many / few:.1f}× the time")
    least = peak_mib("simulate(Matmul(m=1024, n=1024, k=1024))")
    for side in (32768, 65536):
        problem = f"Matmul(m={side}, n={side}, k={side})"
        taken = once(lambda side=side: simulate(Matmul(m=side, n=side, k=side)))
        row(
            f"fp16 {side}³",
            taken,
            f"{peak_mib(f'simulate({problem})') - least:.0f} MiB more than 1024³",
        )
    most = peak_mib(
        "simulate(Matmul(m=16384, n=16384, k=64), Tiling(base_m=16, base_n=16, output='ub'))"
    )
    print(f"the most tiles that are accepted: {most:.0f} MiB")


def values(rng: random.Random, _: str) -> None:
    for side in (2048, rng.randint(2049, 3000), 4096):
        a, b = np.random.default_rng(0).random((2, side, side), np.float32).astype(np.float16)
        problem = Matmul(m=side, n=side, k=side)
        ours = seconds(lambda p=problem, a=a, b=b: perfmodel.execute(p, a=a, b=b), 5)
        numpy = seconds(
            lambda a=a, b=b: (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16), 5
        )
        warm = "execute(Matmul(m=64, n=64, k=64), a=np.eye(64), b=np.eye(64))"
        setup = f"{warm}; a = np.ones(({side}, {side}), np.float16); b = a.copy()"
        base = peak_mib(setup)
        own = peak_mib(f"{setup}; execute(Matmul(m={side}, n={side}, k={side}), a=a, b=b)") - base
        plain = (
            peak_mib(f"{setup}; (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)")
            - base
        )
        row(
            f"execute fp16 {side}³",
            ours,
            f"{ours / numpy:.2f}× numpy's time, {own / plain:.2f}× its memory",
        )


def analyses(rng: random.Random, _: str) -> None:
    from perfmodel.views.style import save

    report = simulate(Matmul(**CUBE))
    row("explain fp16 4096³", seconds(lambda: perfmodel.explain(report)))
    row("trace", seconds(lambda: perfmodel.write_trace(report, "trace.json")))
    row("timeline", seconds(lambda: save(perfmodel.plot_timeline(report), "timeline.png")))
    problem = Matmul(**{side: rng.randint(1000, 4096) for side in "mnk"})
    for target, form in (("blaze", "vendor"), ("catlass", "catlass"), ("hivm", "hivm")):
        report = simulate(problem, target=target)
        Path(form).write_text(perfmodel.export(report, form))
        writing = seconds(lambda r=report, form=form: perfmodel.export(r, form), 0.1)
        reading = seconds(lambda form=form: simulate(problem, form), 0.1)
        row(f"export as {form}", writing, f"simulate from that file: {reading * 1e3:.1f} ms")
    config, grid = EXAMPLES / "config.json", {"tp": [1, 2, 4]}
    passes = once(lambda: perfmodel.sweep_model(config, grid=grid, tokens=[1, 64, 4096]))
    row("sweep_model, nine passes", passes)
    row("validate on the published timings", once(perfmodel.validate))
    with (
        open(bundled("benchmarks/silicon") / "ascend910.csv") as source,
        open("some.csv", "w") as target,
    ):
        header, *lines = source
        target.writelines([header, *rng.sample(lines, 100)])
    row("calibrate on 100 of the 910's rows", once(lambda: perfmodel.calibrate("some.csv")))


def dispatch(rng: random.Random, _: str) -> None:
    n, k = rng.choice(WEIGHTS)
    for last, target in ((64, "blaze"), (4096, "blaze"), (4096, "catlass")):
        tables, fields = [], {"n": n, "k": k, "target": target} | TYPES[0]
        taken = once(lambda: tables.append(perfmodel.dispatch(f"m=1:{last}", **fields)))  # noqa: B023
        losses = f"loses {tables[0].mean_loss:.1%}, and {tables[0].worst_loss:.1%} at worst"
        row(f"dispatch m=1:{last} n={n} k={k} for {target}", taken, losses)


def sweeps(rng: random.Random, _: str) -> None:
    for name, count, largest in (
        ("mixed.csv", 10_000, 8192),
        ("few.csv", 10_000, 512),
        ("many.csv", 100_000, 512),
    ):
        with open(name, "w", newline="") as file:
            sides = (largest // 2, largest, largest)
            rows = (
                [*(rng.randint(1, s) for s in sides), rng.choice(["fp16", "bf16", "int8", "mxfp8"])]
                for _ in range(count)
            )
            csv.writer(file).writerows([["m", "n", "k", "dtype"], *rows])
    one, two = (
        once(lambda jobs=jobs: command(f"sweep mixed.csv -o out.csv --jobs {jobs}"))
        for jobs in (1, 2)
    )
    row("perfmodel sweep, 10,000 mixed shapes, one job", one)
    row("  two jobs", two, f"{one / two:.2f}× as fast")
    row("  from Python", once(lambda: perfmodel.sweep("mixed.csv")))
    run = "from perfmodel.cli.main import run; run(['sweep', '{}', '-o', 'out.csv'])"
    few, many = (peak_mib(run.format(name)) for name in ("few.csv", "many.csv"))
    print(f"memory: {few:.0f} MiB at 10,000 rows, {many:.0f} MiB at 100,000")


def commands(rng: random.Random, _: str) -> None:
    numba = seconds(lambda: python("-c", "import numba"), 3)
    row('python -c "import numba"', numba)
    shape = " ".join(f"-{side} {rng.randint(1000, 4096)}" for side in "mnk")
    for line in ("--help", f"simulate {shape}"):
        taken = seconds(lambda line=line: command(line), 3)
        row(f"perfmodel {line}", taken, f"{taken / numba:.2f}× that import")
    command(f"sweep {HERE / 'suites' / 'squares.csv'} -o squares.csv")
    weights = "--a-dtype fp16 --b-dtype int8 --antiquant per_channel"
    lines = {
        "simulate --verify": f"simulate {shape} --verify",
        "simulate --explain": f"simulate {shape} --explain",
        "simulate --trace": f"simulate {shape} --trace trace.json",
        "simulate --timeline": f"simulate {shape} --timeline timeline.png",
        "simulate, W8A16": f"simulate {shape} {weights}",
        "simulate --syrk": "simulate -m 2048 -k 2048 --syrk",
        "simulate --collective": f"simulate {shape} --collective all_reduce --ranks 4",
        "simulate --tiling": f"simulate {shape} --hw 910B2 --tiling {EXAMPLES / 'kernel.cpp'}",
        "tune": f"tune {shape}",
        "tune --export catlass": f"tune {shape} --target catlass --export catlass",
        "dispatch": "dispatch --over m=1:64 -n 4096 -k 4096",
        "compare": f"compare {shape} default hw=950DT",
        "cases": f"cases {EXAMPLES / 'mat_mul_cases.csv'}",
        "ir": f"ir {EXAMPLES / 'projection.mlir'}",
        "sweep --model": f"sweep --model {EXAMPLES / 'config.json'} --tokens 1,64,4096",
        "roofline": "roofline squares.csv -o roofline.png",
        "heatmap": f"heatmap {shape} -o heat_map.png",
        "validate": "validate",
    }
    for name, line in lines.items():
        row(f"perfmodel {name}", min(once(lambda line=line: command(line)) for _ in range(2)))
    for name, line in (
        ("", "simulate -m 64 -n 64 -k 64"),
        (" with --verify", "simulate -m 64 -n 64 -k 64 --verify"),
    ):
        with tempfile.TemporaryDirectory() as empty:
            row(
                f"the first run{name}, which compiles",
                once(lambda line=line: command(line, NUMBA_CACHE_DIR=empty)),
            )


SECTIONS = {
    section.__name__: section
    for section in (
        *(peers, operators, collectives, scaling, values),
        *(analyses, dispatch, sweeps, commands),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=" ".join(SECTIONS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tilesim", default=sys.executable, help="a Python that has msopmodeling")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for section in options.sections or SECTIONS:
            print(f"\n{section}")
            SECTIONS[section](random.Random(options.seed), options.tilesim)
        os.chdir(HERE)
