"""Finding the best tiling that a library can build."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.legality import check_fields
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.run.report import Record, Report, Viewable
from perfmodel.run.simulate import check_arguments, resolve_machine, take_tiling_fields, time_plan
from perfmodel.targets.default import tile
from perfmodel.targets.registry import target_for
from perfmodel.tuner.search import Search
from perfmodel.tuner.space import Candidate, Space
from perfmodel.tuner.trials import OutOfTime, Trial, Trials

DEFAULT_BUDGET = 30.0  # seconds; an ordinary search ends long before
_NEAR_TIE = 1.001


class Tuned(Viewable, Record):
    """A search's result: `best` and `default` are reports, and `top` is a list of them."""

    view = "comparison.tuned_view"


def tune(
    problem: Matmul,
    hw: Hardware | str | None = None,
    *,
    tiling: Tiling | None = None,
    target: str | None = None,
    top: int = 5,
    exhaustive: bool = False,
    budget: float | None = None,
    **machine: Any,
) -> Tuned:
    """Search the tilings that `target` can build. The fields of `tiling` stay fixed.

    With a `budget` in seconds the search goes on until that is spent. If it is, or on Ctrl-C,
    the result is the best so far, and `partial` is true.
    """
    check_arguments(problem, tiling)
    for name, value in (("top", top), ("budget", budget)):
        if value is not None and not value > 0:
            raise InputError(f"{name} = {value}: must be above 0")
    deadline = time.monotonic() + (budget or (float("inf") if exhaustive else DEFAULT_BUDGET))
    tiling = (tiling or Tiling()).replace(**take_tiling_fields(machine))
    chip, state = resolve_machine(hw, machine)
    family = family_of(problem, chip)
    library, given = target_for(target, family), tiling.given()
    check_fields(given, family)
    start = refusal = None
    try:
        start = library.complete(problem, given, chip)
    except InputError as error:
        refusal = error
    folds = start.plan.tiling.fold_batch if start else given.get("fold_batch", False)
    space = Space(problem, given | {"fold_batch": folds}, chip, library)
    trials = Trials(space, state, deadline)
    default = time_plan(problem, start.plan, state, start.source) if start else None
    search, partial, interrupted = Search(trials), False, False
    try:
        if start:
            trials.run(start.plan, Candidate(start.plan.tiling.given()))
        if exhaustive:
            search.run_exhaustive()
        else:
            search.run(patient=budget is not None)
    except (OutOfTime, KeyboardInterrupt) as stop:
        partial, interrupted = True, isinstance(stop, KeyboardInterrupt)
        if not trials.best:
            raise
    if not trials.best:
        removed = "".join(
            f"\n  {n} removed by: {rule}" for rule, n in space.removed.most_common() if n
        )
        why = f"\nThe default tiler says: {refusal}" if refusal else ""
        raise InputError(f"no tiling is legal for the target {library.name}:{removed}{why}")

    ranked = trials.ranked()
    ties = [trial for trial in ranked if trial.ticks <= _NEAR_TIE * ranked[0].ticks]
    best = min(ties, key=lambda trial: _preference(trial, default))
    slow = interrupted and default and default.instructions > 10**7
    chosen = [best, *_runners_up(ranked, best, 0 if slow else top - 1)]
    reports = [time_plan(problem, trial.plan, state, "tuned") for trial in chosen]
    if default is None:
        with suppress(InputError):
            unfixed = tile(problem, None, chip)
            default = time_plan(problem, unfixed.plan, state, unfixed.source)
    default = default or reports[0]
    return Tuned(
        best=reports[0],
        default=default,
        top=reports,
        speedup=default.time_us / reports[0].time_us,
        changed={name: value for name, value in reports[0].tiling if value != default.tiling[name]},
        flags=_fewest_fields(problem, reports[0], given),
        gap=max(1 - float(search.least_possible) / best.ticks, 0.0),
        target=library.name,
        candidates=search.candidates,
        simulated=len(ranked),
        partial=partial,
        interrupted=interrupted,
    )


def _runners_up(ranked: list[Trial], best: Trial, count: int) -> list[Trial]:
    """The best of other tiles, rather than the winner over again in other orders."""
    leaders: dict[Any, Trial] = {}
    for trial in (best, *ranked):
        t = trial.plan.tiling
        leaders.setdefault((t.base_m, t.base_n, t.split_k, t.full_load, t.iter_batch_l1), trial)
    preferred = {id(trial): trial for trial in (*leaders.values(), *ranked[: count + 1])}
    return sorted(list(preferred.values())[1 : count + 1], key=lambda trial: trial.ticks)


def _fewest_fields(problem: Matmul, best: Report, given: dict[str, Any]) -> dict[str, Any]:
    """Fields from which the default tiler makes the best tiling, with none to spare."""
    fields = dict(best.tiling)
    for name in reversed(list(fields)):
        fewer = {key: value for key, value in fields.items() if key != name}
        with suppress(InputError):
            if (
                name not in given
                and tile(problem, Tiling(**fewer), best.hw).plan.tiling == best.tiling
            ):
                fields = fewer
    return fields


def _preference(trial: Trial, default: Report | None) -> tuple[bool, int, int]:
    """Among near ties: the default, then the tiling with the fewest special features."""
    t = trial.plan.tiling
    special = (
        *(t.split_k > 1, t.tail_m * t.tail_n > 1, t.full_load != "none", t.output != "direct"),
        *(t.l2_bypass != "none", t.l1_k_a != t.l1_k_b, t.l1_buffers != 2, t.iter_batch_l1 > 1),
        *(bool(side & (side - 1)) for side in (t.base_m, t.base_n, t.base_k, t.l1_k)),
    )
    return default is None or t != default.tiling, sum(special), trial.ticks
