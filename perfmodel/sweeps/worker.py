"""What runs in a worker. It is sent all that it needs, and reads no file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.vocabulary import FIELDS, split_fields
from perfmodel.run.report import OF_A_COLLECTIVE, PIPES, SCALARS, Report
from perfmodel.run.simulate import report_of, resolve_machine, tile_for
from perfmodel.sweeps.tiling_data import kernel_of
from perfmodel.timing.clock import time_program

_RATIOS = tuple(f"{pipe}_ratio" for pipe in PIPES)
RESULTS = (*SCALARS, *_RATIOS, "unvalidated", "notes", *OF_A_COLLECTIVE)
_OF_DEFAULT = ("time_us", "tflops", "hbm_bytes", "l2_bytes")
_GAINS = ("speedup", "warm_speedup", "within_error")
TUNED_RESULTS = (*(f"default_{name}" for name in _OF_DEFAULT), *_GAINS)
RESOLVED = tuple(FIELDS)
_scalars, _of_a_collective = attrgetter(*SCALARS), attrgetter(*OF_A_COLLECTIVE)
_ABREAST = 16  # rows
_MOST_HELD = 1 << 14  # calls and instructions of a program that waits for the other rows


class Work(NamedTuple):
    fields: dict[str, Any]
    hw: Hardware | None
    error: str = ""
    members: dict[str, int] | None = None  # of the vendor's TilingData


@cache
def code_digest() -> str:
    """Tells this release, and any edit of it, from every other."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256("".join(p.read_text("utf-8") for p in paths).encode()).hexdigest()


def run_batch(
    batch: list[Work], tuning: dict[str, Any] | None, digest: str
) -> list[dict[str, Any]]:
    if digest != code_digest():
        raise InputError("a worker has another version of perfmodel; install the same one on all")
    results: list[dict[str, Any]] = [{} for _ in batch]
    for first in range(0, len(batch), _ABREAST):
        running = [_run(batch[n], tuning, results[n]) for n in range(len(batch))[first:][:_ABREAST]]
        while running:
            running = [row for row in running if next(row, False)]
    return results


def _run(work: Work, tuning: dict[str, Any] | None, result: dict[str, Any]) -> Iterator[bool]:
    """Fill in a row's result, pausing between stages. Several rows take each stage in turn, while
    its code is still in the processor's caches."""
    if work.error:
        result["error"] = work.error
        return
    try:
        problem, tiling, fields = split_fields(work.fields)
        (chip, machine), target = resolve_machine(work.hw, fields), None
        if work.members:
            problem, tiling, target = kernel_of(work.members, work.fields, tiling, chip)
        if tuning is not None:
            result |= _tuned(problem, work.hw, tiling=tiling, **tuning, **fields)
            return
        yield True
        plan, source = tile_for(target, problem, tiling, chip)
        yield True
        program = build_program(plan)
        if is_small := len(program.call_routines) + len(program.instructions) < _MOST_HELD:
            yield True
        timing = time_program(program, machine.l2_state, machine.launch)
        if is_small:
            yield True
        result |= _flat(report_of(problem, plan, timing, machine, source))
    except InputError as error:
        result["error"] = " ".join(str(error).split())


def _tuned(problem: Matmul, hw: Hardware | None, **options: Any) -> dict[str, Any]:
    from perfmodel.tuner.tune import tune

    tuned = tune(problem, hw, top=1, **options)
    if tuned.interrupted:
        raise KeyboardInterrupt
    default = {f"default_{name}": getattr(tuned.default, name) for name in _OF_DEFAULT}
    gains = (tuned.speedup, tuned.speedups[0].warm, tuned.within_error)
    return _flat(tuned.best) | default | dict(zip(_GAINS, gains, strict=True))


def _flat(report: Report) -> dict[str, Any]:
    row = {**vars(report.problem), **vars(report.tiling), **report.machine}
    notes = " ".join(report.unvalidated), "; ".join(report.notes)
    results = (*_scalars(report), *report.pipe_times()[1], *notes, *_of_a_collective(report))
    row.update(zip(RESULTS, results, strict=True), error="")
    return row
