"""What runs in a worker. It is sent all that it needs, and reads no file."""

from __future__ import annotations

import hashlib
from collections.abc import Generator, Iterator
from functools import cache
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling
from perfmodel.problem.vocabulary import FIELDS, split_fields
from perfmodel.run.report import OF_A_COLLECTIVE, PIPES, SCALARS, Report
from perfmodel.run.simulate import report_of, resolve_machine, tile_for
from perfmodel.sweeps.journal import Result
from perfmodel.sweeps.tiling_data import kernel_of
from perfmodel.timing.clock import time_program

_RATIOS = tuple(f"{pipe}_ratio" for pipe in PIPES)
RESULTS = (*SCALARS, *_RATIOS, "unvalidated", "notes", *OF_A_COLLECTIVE)
_OF_DEFAULT = ("time_us", "tflops", "hbm_bytes", "l2_bytes")
_GAINS = ("speedup", "warm_speedup", "within_error")
TUNED_RESULTS = (*(f"default_{name}" for name in _OF_DEFAULT), *_GAINS)
RESOLVED = tuple(FIELDS)
_scalars, _of_a_collective = attrgetter(*SCALARS), attrgetter(*OF_A_COLLECTIVE)
_of_problem, _of_tiling, _of_machine = (
    itemgetter(*kind.model_fields) for kind in (Matmul, Tiling, Machine)
)
_ABREAST = 16  # rows
_MOST_HELD = 1 << 14  # calls and instructions of a program that waits for the other rows


class Work(NamedTuple):
    fields: dict[str, Any]
    hw: Hardware | None
    error: str = ""
    members: dict[str, int] | None = None  # of the vendor's TilingData


def result_columns(tuned: bool) -> tuple[str, ...]:
    return (*RESOLVED, *RESULTS, *TUNED_RESULTS * tuned)


@cache
def code_digest() -> str:
    """Tells this release, and any edit of it, from every other."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256("".join(p.read_text("utf-8") for p in paths).encode()).hexdigest()


def run_batch(batch: list[Work], tuning: dict[str, Any] | None, digest: str) -> list[Result]:
    if digest != code_digest():
        raise InputError("a worker has another version of perfmodel; install the same one on all")
    results: list[Result] = []
    for first in range(0, len(batch), _ABREAST):
        rows = [_run(work, tuning) for work in batch[first : first + _ABREAST]]
        done: list[Result | None] = [None] * len(rows)
        while None in done:
            done = [result or next(row) for result, row in zip(done, rows, strict=True)]
        results += filter(None, done)
    return results


def _run(work: Work, tuning: dict[str, Any] | None) -> Iterator[Result | None]:
    """A row's result, after a None for each pause between stages. Several rows take each stage in
    turn, while its code is still in the processor's caches."""
    try:
        result: Result = work.error or (yield from _stages(work, tuning))
    except InputError as error:
        result = " ".join(str(error).split())
    yield result


def _stages(work: Work, tuning: dict[str, Any] | None) -> Generator[None, None, Result]:
    problem, tiling, fields = split_fields(work.fields)
    (chip, machine), target = resolve_machine(work.hw, fields), None
    if work.members:
        problem, tiling, target = kernel_of(work.members, work.fields, tiling, chip)
    if tuning is not None:
        return _tuned(problem, work.hw, tiling=tiling, **tuning, **fields)
    yield
    plan, source = tile_for(target, problem, tiling, chip)
    yield
    program = build_program(plan)
    if is_small := len(program.call_routines) + len(program.instructions) < _MOST_HELD:
        yield
    timing = time_program(program, machine.l2_state, machine.launch)
    if is_small:
        yield
    return _flat(report_of(problem, plan, timing, machine, source))


def _tuned(problem: Matmul, hw: Hardware | None, **options: Any) -> Result:
    from perfmodel.tuner.tune import tune

    tuned = tune(problem, hw, top=1, **options)
    if tuned.interrupted:
        raise KeyboardInterrupt
    default = (getattr(tuned.default, name) for name in _OF_DEFAULT)
    return (*_flat(tuned.best), *default, tuned.speedup, tuned.speedups[0].warm, tuned.within_error)


def _flat(report: Report) -> Result:
    return (
        *_of_problem(vars(report.problem)),
        *_of_tiling(vars(report.tiling)),
        *_of_machine(report.machine),
        *_scalars(report),
        *report.pipe_times()[1],
        " ".join(report.unvalidated),
        "; ".join(report.notes),
        *_of_a_collective(report),
    )
