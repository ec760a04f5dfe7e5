"""What runs in a worker. It is sent all that it needs, and reads no file."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.machine.spec import Hardware
from perfmodel.problem.vocabulary import FIELDS, split_fields
from perfmodel.run.report import OF_A_COLLECTIVE, PIPES, SCALARS, Report
from perfmodel.run.simulate import resolve_machine, simulate
from perfmodel.sweeps.tiling_data import kernel_of

RESULTS = (*SCALARS, *(f"{pipe}_ratio" for pipe in PIPES), "unvalidated", *OF_A_COLLECTIVE)
_OF_DEFAULT = ("time_us", "tflops", "hbm_bytes", "l2_bytes")
TUNED_RESULTS = (*(f"default_{name}" for name in _OF_DEFAULT), "speedup")
RESOLVED = tuple(FIELDS)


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
    return [_run(work, tuning) for work in batch]


def _run(work: Work, tuning: dict[str, Any] | None) -> dict[str, Any]:
    if work.error:
        return {"error": work.error}
    try:
        problem, tiling, machine = split_fields(work.fields)
        target = None
        if work.members:
            chip, _ = resolve_machine(work.hw, machine)
            problem, tiling, target = kernel_of(work.members, work.fields, tiling, chip)
        if tuning is None:
            return _flat(simulate(problem, tiling, work.hw, target=target, **machine))
        from perfmodel.tuner.tune import tune

        tuned = tune(problem, work.hw, tiling=tiling, top=1, **tuning, **machine)
    except InputError as error:
        return {"error": " ".join(str(error).split())}
    if tuned.interrupted:
        raise KeyboardInterrupt
    default = {f"default_{name}": getattr(tuned.default, name) for name in _OF_DEFAULT}
    return _flat(tuned.best) | default | {"speedup": tuned.speedup}


def _flat(report: Report) -> dict[str, Any]:
    row = vars(report.problem) | vars(report.tiling) | report.machine
    row |= {name: getattr(report, name) for name in (*SCALARS, *OF_A_COLLECTIVE)}
    return (
        row
        | {f"{name}_ratio": pipe["ratio"] for name, pipe in report.pipes.items()}
        | {"unvalidated": " ".join(report.unvalidated), "error": ""}
    )
