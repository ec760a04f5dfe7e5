"""The search's runner: each candidate is completed, simulated once, and remembered."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.kernels.plan import Plan
from perfmodel.problem.tiling import Machine, Tiling
from perfmodel.program.program import Program
from perfmodel.timing.clock import Timing, time_program
from perfmodel.tuner.safety import Guard, Runs, Scenario
from perfmodel.tuner.space import Candidate, Unbuildable

# What the steps cost, in seconds on a typical laptop. Counting effort this way and not by the
# clock makes a search give the same result on every machine.
_PER_TRIAL, _PER_PROGRAM, _PER_RUN, _PER_INSTRUCTION = 6e-5, 2.3e-4, 7e-5, 7e-9
CHECKING_EFFORT = 0.1  # for the runners-up
_TIMINGS_KEPT = 64
NEAR_TIE = 1.001
SAFE_TIE = 1.005  # the model cannot vouch for a smaller gain


class OutOfTime(Exception):
    pass


@dataclass(slots=True, eq=False)
class Trial:
    ticks: int
    plan: Plan
    candidate: Candidate
    shape: int
    excess: float | None = None  # see `Guard.excess`; None until it is checked
    runs: Runs | None = None

    @property
    def cost(self) -> float:
        """Its time, or more if it is known to be unsafe."""
        return self.ticks * (self.excess or 1.0)


class Trials:
    """A check of safety costs several runs, so `best` moves only when `settle` is called.

    The space turns a candidate into a `plan`, and counts those `removed`.
    """

    def __init__(self, space: Any, machine: Machine, deadline: float, guard: Guard | None):
        self.space, self.machine, self.deadline, self.guard = space, machine, deadline, guard
        self.by_tiling: dict[Tiling, Trial] = {}
        self.asked: dict[frozenset[Any], Trial | None] = {}
        self.default: Plan | None = None
        self.best: Trial | None = None
        self._ahead: list[Trial] = []  # faster than `best`, and not yet checked
        self.to_beat = float("inf")  # a trial that is no faster would lose to the default
        self.longest = 0  # the most instructions in a trial
        self._effort = 0.0
        # A large kernel has few trials, and none of them need run again to be reported.
        self.program = lru_cache(maxsize=_TIMINGS_KEPT)(build_program)
        self.timing = lru_cache(maxsize=_TIMINGS_KEPT)(partial(_time, machine, self.program))

    @property
    def effort(self) -> float:
        guard = self.guard
        checks = (
            guard.simulations * _PER_RUN + guard.instructions * _PER_INSTRUCTION if guard else 0
        )
        return self._effort + checks

    @property
    def run_effort(self) -> float:
        """Of one simulation of the longest trial so far."""
        return _PER_RUN + self.longest * _PER_INSTRUCTION

    @property
    def check_effort(self) -> float:
        """Of finding that a trial is safe."""
        return len(self.guard.cases) * self.run_effort if self.guard else 0.0

    def start_from(self, default: Plan) -> None:
        """The first trial is the default, which is safe by definition."""
        first = self.run(default, Candidate(default.tiling.given()))
        self.default, first.excess = default, 1.0
        if self.guard:
            first.runs, self.to_beat = self.guard.baseline, first.ticks / SAFE_TIE
            self.runs(first, self.guard)
        self.settle()

    def attempt(self, candidate: Candidate, shape: int = -1) -> Trial | None:
        """None if the candidate is illegal, or not for the target."""
        key = candidate.key()
        if key not in self.asked:
            if time.monotonic() > self.deadline and self.by_tiling:
                raise OutOfTime
            self._effort += _PER_TRIAL
            try:
                self.asked[key] = self.run(self.space.plan(candidate), candidate, shape)
            except InputError as error:
                self.space.removed[_constraint(error)] += 1
                self.asked[key] = None
        return self.asked[key]

    def run(self, plan: Plan, candidate: Candidate, shape: int = -1) -> Trial:
        if plan.tiling not in self.by_tiling:
            timing = self.timing(plan)
            program = timing.program
            runs = 2 if self.machine.l2_state == "warm" else 1
            self.longest = max(self.longest, program.instruction_count)
            kinds_of_core = 1 + (program.core_count > program.cube_cores)
            self._effort += (_PER_PROGRAM + _PER_RUN) * kinds_of_core + _PER_INSTRUCTION * (
                runs * program.instruction_count + 8 * len(program.instructions)
            )
            trial = self.by_tiling[plan.tiling] = Trial(timing.end, plan, candidate, shape)
            if not self.best or trial.ticks < min(self.best.ticks, self.to_beat):
                self._ahead.append(trial)
                if not self.guard:
                    self.settle()
        return self.by_tiling[plan.tiling]

    def is_safe(self, trial: Trial) -> bool:
        if trial.excess is None:
            trial.excess = self.guard.excess(self.runs(trial, self.guard)) if self.guard else 1.0
        return trial.excess == 1

    def runs(self, trial: Trial, guard: Guard) -> Runs:
        if not trial.runs:
            built = self.program.cache_info().misses
            trial.runs = guard.runs(self.program(trial.plan))
            self._effort += _PER_PROGRAM * (self.program.cache_info().misses - built)
        trial.runs.ticks[Scenario(guard.hw, self.machine.l2_state)] = trial.ticks
        return trial.runs

    def settle(self) -> None:
        """Make the fastest safe trial `best`."""
        ahead = sorted(self._ahead, key=lambda trial: trial.ticks)
        self.best = next(filter(self.is_safe, ahead), self.best)
        self._ahead.clear()

    def may_lead(self, trial: Trial) -> bool:
        """False if a trial is unsafe. Only one that is clearly the fastest is checked now."""
        if self.best and trial.ticks >= min(self.best.ticks / NEAR_TIE, self.to_beat):
            return trial.excess in (None, 1)
        self.settle()
        return self.is_safe(trial)

    def ranked(self) -> list[Trial]:
        """The trials that are not known to be unsafe, the fastest first."""
        hopeful = (trial for trial in self.by_tiling.values() if trial.excess in (None, 1))
        return sorted(hopeful, key=lambda trial: trial.ticks)


def _time(machine: Machine, program: Callable[[Plan], Program], plan: Plan) -> Timing:
    return time_program(program(plan), machine.l2_state, machine.launch)


def _constraint(error: InputError) -> str:
    """A refusal without its figures, so that those of one kind are counted together."""
    if isinstance(error, Unbuildable):
        return str(error)
    word, _, rest = str(error).partition(" ")
    if rest.startswith("needs"):
        return f"the buffers fit {word}"
    return str(error) if rest.startswith("cannot") else f"{word.rstrip(',')} is legal"
