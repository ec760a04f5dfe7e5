"""Finding the best tiling that a library can build."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from perfmodel.errors import InputError
from perfmodel.host import collecting_rarely
from perfmodel.kernels.build import build_program
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.legality import check_fields
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling
from perfmodel.run.arguments import check_arguments
from perfmodel.run.report import Report
from perfmodel.run.results import Record, Viewable
from perfmodel.run.simulate import report_of, resolve_machine, take_tiling_fields
from perfmodel.targets.default import tile
from perfmodel.targets.registry import target_for
from perfmodel.tiler.shape import Choice
from perfmodel.tuner import choice
from perfmodel.tuner.climb import Climb
from perfmodel.tuner.cuts import CutSpace
from perfmodel.tuner.safety import Guard, Runs, Scenario, scenarios
from perfmodel.tuner.search import Search
from perfmodel.tuner.space import Space
from perfmodel.tuner.trials import OutOfTime, Trial, Trials

OBJECTIVES = ("safe", "fastest")
DEFAULT_BUDGET = 30.0  # seconds; an ordinary search ends long before
_SLOW = 10**7  # instructions of a kernel that is not worth another run after Ctrl-C


class Tuned(Viewable, Record):
    """A search's result: `best` and `default` are reports, and `top` is a list of them."""

    view = "tuning.tuned_view"


@collecting_rarely()
def tune(
    problem: Matmul,
    hw: Hardware | str | None = None,
    *,
    tiling: Tiling | None = None,
    target: str | None = None,
    objective: str | None = "safe",
    top: int = 5,
    exhaustive: bool = False,
    budget: float | None = None,
    **machine: Any,
) -> Tuned:
    """Search the tilings that `target` can build. The fields of `tiling` stay fixed.

    The `safe` objective takes the fastest tiling that is at most 3% slower than the default in
    other states of L2 and with the spec's uncertain values moved; `fastest` takes the least time.
    With a `budget` in seconds the search goes on until that is spent. If it is, or on Ctrl-C, the
    result is the best so far, and `partial` is true.
    """
    check_arguments(problem, tiling)
    for name, value in (("top", top), ("budget", budget)):
        if value is not None and not value > 0:
            raise InputError(f"{name} = {value}: must be above 0")
    deadline = time.monotonic() + (budget or (float("inf") if exhaustive else DEFAULT_BUDGET))
    given = (tiling or Tiling()).replace(**take_tiling_fields(machine)).given()
    chip, state = resolve_machine(hw, machine)
    tuning = Tuning(problem, given, chip, state, target, objective_named(objective), deadline)
    try:
        tuning.run(exhaustive, patient=budget is not None)
        return tuning.result(top)
    except KeyboardInterrupt:  # after the search, among the checks of the winner and its rivals
        if tuning.interrupted or not tuning.trials.best:
            raise
        tuning.partial = tuning.interrupted = tuning.hurried = True
        tuning.best = tuning.trials.best
        return tuning.result(top)


def objective_named(objective: str | None) -> str:
    name = str(objective or "safe").strip().lower()
    if name not in OBJECTIVES:
        raise InputError(f"objective = {objective!r}: must be one of {', '.join(OBJECTIVES)}")
    return name


class Tuning:
    """One search. It starts from the target's default, which is also what safety is held to."""

    def __init__(
        self,
        problem: Matmul,
        given: Choice,
        hw: Hardware,
        machine: Machine,
        target: str | None,
        objective: str,
        deadline: float = float("inf"),
    ) -> None:
        self.problem, self.given, self.hw, self.machine = problem, given, hw, machine
        family = family_of(problem, hw)
        self.target, self.objective = target_for(target, family), objective
        check_fields(given, family)
        self.start = self.refusal = None
        try:
            self.start = self.target.complete(problem, given, hw)
        except InputError as error:
            self.refusal = error
        folds = self.start.plan.tiling.fold_batch if self.start else given.get("fold_batch", False)
        task = problem, given | {"fold_batch": folds}, hw, self.target
        safe = bool(self.start) and objective == "safe"
        self.space = CutSpace(*task) if problem.ranks > 1 else Space(*task, safe)
        guard = None
        if self.start and safe:
            guard = Guard(build_program(self.start.plan), machine.launch, scenarios(hw, machine))
            if guard.warm in guard.cases:  # the search needs it next
                guard.baseline.start(guard.warm)
        self.trials = Trials(self.space, machine, deadline, guard)
        if self.start:
            self.trials.start_from(self.start.plan)
        self.search = (Climb if problem.ranks > 1 else Search)(self.trials)
        self.partial = self.interrupted = self.hurried = False

    def run(self, exhaustive: bool = False, patient: bool = False) -> Trial:
        """Search, and return the winner."""
        trials, default = self.trials, self.start and self.start.plan.tiling
        try:
            if exhaustive:
                self.search.run_exhaustive()
            else:
                self.search.run(patient)
        except (OutOfTime, KeyboardInterrupt) as stop:
            self.partial, self.interrupted = True, isinstance(stop, KeyboardInterrupt)
            if not trials.best:
                raise
            self.hurried = self.interrupted and trials.longest > _SLOW
        if not self.hurried:
            trials.settle()
        if not trials.best:
            raise self._nothing_is_legal()
        self.best = trials.best if self.hurried else choice.winner(trials, trials.best, default)
        return self.best

    def _nothing_is_legal(self) -> InputError:
        counts = (item for item in self.space.removed.most_common() if item[1])
        removed = "".join(f"\n  {count} removed by: {rule}" for rule, count in counts)
        why = f"\nThe default tiler says: {self.refusal}" if self.refusal else ""
        return InputError(f"no tiling is legal for the target {self.target.name}:{removed}{why}")

    def result(self, top: int) -> Tuned:
        chosen = [
            self.best,
            *choice.runners_up(self.trials, self.best, (top - 1) * (not self.hurried)),
        ]
        reports = [self._report(trial.plan, "tuned") for trial in chosen]
        for report in reports:
            report.given, report.target = report.tiling, self.target.name
        best, default = reports[0], self._default() or reports[0]
        return Tuned(
            best=best,
            default=default,
            top=reports,
            speedup=default.time_us / best.time_us,
            within_error=best.time_us < default.time_us <= best.time_high_us,
            speedups=[] if self.hurried else self._speedups(chosen, default),
            changed={name: value for name, value in best.tiling if value != default.tiling[name]},
            flags=choice.fewest_fields(best, self.given),
            gap=max(1 - float(self.search.least_possible) / self.best.ticks, 0.0),
            target=self.target.name,
            objective=self.objective,
            candidates=self.search.candidates,
            simulated=len(self.trials.by_tiling),
            unsafe=len(self.trials.by_tiling) - len(self.trials.ranked()),
            partial=self.partial,
            interrupted=self.interrupted,
        )

    def _default(self) -> Report | None:
        with suppress(InputError):
            return self._report(*self.start or tile(self.problem, None, self.hw))
        return None

    def _report(self, plan: Plan, source: str) -> Report:
        return report_of(self.problem, plan, self.trials.timing(plan), self.machine, source)

    def _speedups(self, chosen: list[Trial], default: Report) -> list[Record]:
        """Over the default, when both start with L2 cold, and when both start with it warm."""
        guard = self.trials.guard or Guard(default.program, self.machine.launch, [])
        cases = {state: Scenario(self.hw, state) for state in ("cold", "warm")}
        every_runs = [self.trials.runs(trial, guard) for trial in chosen]

        def speedup(runs: Runs, case: Scenario) -> float:
            return 1.0 if runs is guard.baseline else guard.baseline[case] / runs[case]

        return [
            Record((state, speedup(runs, case)) for state, case in cases.items())
            for runs in every_runs
        ]
