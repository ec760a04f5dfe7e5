"""Time every feature through Python and the command line, with TileSim beside it if installed.

    python benchmarks/speed.py [--seed N] [--tilesim PYTHON] [--only WORDS] [SECTION ...]

The section `features` has each feature on a small and a large input, through both. Short times
are medians. Nothing is kept from one call to the next but compiled code, drafts and the spec.
"""

import argparse
import logging
import random
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from features import time_features
from stopwatch import command, once, peak_mib, python, row, seconds
from workloads import TYPES, WEIGHTS, mixed_shapes

import perfmodel
from perfmodel import Matmul, Tiling, simulate

HERE = Path(__file__).resolve().parent
CUBE = {"m": 4096, "n": 4096, "k": 4096}


def peers(rng: random.Random, tilesim: str) -> None:
    """Ours is timed just before and just after each run of theirs, as a machine's speed drifts."""
    tiling = Tiling(base_m=128, base_n=256, base_k=64, l1_k=256)
    for side in (1024, 4096):
        predict = partial(simulate, Matmul(m=side, n=side, k=side), tiling)
        for mode in ("event", "classic"):
            before = seconds(predict)
            run = subprocess.run(
                [tilesim, HERE / "tilesim.py", mode, *[str(side)] * 3],
                capture_output=True,
                text=True,
            )
            ours = (before + seconds(predict)) / 2
            row(f"fp16 {side}³, 128×256×64 tiles", ours)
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
    layer = {"groups": experts, "n": 4096, "k": 7168}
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
        "256 uneven experts, mxfp8": (layer | {"dtype": "mxfp8"}, {}),
        "the same, W4A16 in groups": (
            layer | {"a_dtype": "fp16", "b_dtype": "int4", "antiquant": "per_group"},
            {},
        ),
        "the same, MX A8W4": (
            layer | {"a_dtype": "mxfp8", "b_dtype": "mxfp4", "b_format": "NZ", "trans_b": True},
            {},
        ),
    }
    plain = partial(simulate, Matmul(**shape))
    for name, (fields, options) in cases.items():
        predict = partial(simulate, Matmul(**fields), **options)
        before, taken, after = seconds(plain, 0.1), seconds(predict, 0.4), seconds(plain, 0.1)
        cost, usual = taken / predict().instructions, (before + after) / 2 / plain().instructions
        row(name, taken, f"{cost * 1e9:.1f} ns an instruction, {cost / usual:.1f}× fp16 beside it")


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
        ours = seconds(lambda p=problem, a=a, b=b: perfmodel.execute(p, a=a, b=b), 2)
        numpy = seconds(
            lambda a=a, b=b: (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16), 2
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


def sweeps(rng: random.Random, _: str) -> None:
    mixed_shapes("mixed.csv", rng, 10_000, 8192)
    mixed_shapes("few.csv", rng, 5_000, 512)
    mixed_shapes("many.csv", rng, 50_000, 512)
    one, two = (
        once(lambda jobs=jobs: command(f"sweep mixed.csv -o out.csv --jobs {jobs}"))
        for jobs in (1, 2)
    )
    row("perfmodel sweep, 10,000 mixed shapes, one job", one)
    row("  two jobs", two, f"{one / two:.2f}× as fast")
    row("  from Python", once(lambda: perfmodel.sweep("mixed.csv")))
    run = "from perfmodel.cli.main import run; run(['sweep', '{}', '-o', 'out.csv'])"
    few, many = (peak_mib(run.format(name)) for name in ("few.csv", "many.csv"))
    print(f"memory: {few:.0f} MiB at 5,000 rows, {many:.0f} MiB at 50,000")


def startup(rng: random.Random, _: str) -> None:
    numba = seconds(lambda: python("-c", "import numba"), 3)
    row('python -c "import numba"', numba)
    shape = " ".join(f"-{side} {rng.randint(1000, 4096)}" for side in "mnk")
    for line in ("--help", f"simulate {shape}"):
        taken = seconds(lambda line=line: command(line), 3)
        row(f"perfmodel {line}", taken, f"{taken / numba:.2f}× that import")
    row("perfmodel hardware", once(lambda: command("hardware")))
    row("perfmodel validate, on the published timings", once(lambda: command("validate")))
    for name, line in (
        ("", "simulate -m 64 -n 64 -k 64"),
        (" with --verify", "simulate -m 64 -n 64 -k 64 --verify"),
    ):
        with tempfile.TemporaryDirectory() as empty:
            row(
                f"the first run{name}, which compiles",
                once(lambda line=line: command(line, NUMBA_CACHE_DIR=empty)),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [section.__name__ for section in SECTIONS] + ["features"]
    parser.add_argument("sections", nargs="*", help=" ".join(names))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tilesim", default=sys.executable, help="a Python that has msopmodeling")
    parser.add_argument("--only", default="", help="the features whose names hold these words")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(names):
        parser.error(f"no section {', '.join(unknown)}; there are {' '.join(names)}")
    runs = {s.__name__: partial(s, random.Random(options.seed), options.tilesim) for s in SECTIONS}
    runs["features"] = partial(time_features, options.seed, options.only)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name in options.sections or (["features"] if options.only else names):
            print(f"\n{name}")
            runs[name]()


SECTIONS = (peers, operators, collectives, scaling, values, sweeps, startup)

if __name__ == "__main__":
    main()
