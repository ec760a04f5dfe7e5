"""The search's runner: each candidate is completed, simulated once, and remembered."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.kernels.plan import Plan
from perfmodel.problem.tiling import Machine, Tiling
from perfmodel.timing.clock import time_program
from perfmodel.tuner.space import Candidate, Space, Unbuildable

# What a simulation costs, in seconds on a typical laptop. Counting effort this way and not by the
# clock makes a search give the same result on every machine.
_PER_TRIAL, _PER_SIMULATION, _PER_INSTRUCTION = 6e-5, 3e-4, 7e-9


class OutOfTime(Exception):
    pass


@dataclass(slots=True, eq=False)
class Trial:
    ticks: int
    plan: Plan
    candidate: Candidate
    shape: int = -1


class Trials:
    def __init__(self, space: Space, machine: Machine, deadline: float) -> None:
        self.space, self.machine, self.deadline = space, machine, deadline
        self.by_tiling: dict[Tiling, Trial] = {}
        self.asked: dict[frozenset[Any], Trial | None] = {}
        self.best: Trial | None = None
        self.effort = 0.0

    def attempt(self, candidate: Candidate, shape: int = -1) -> Trial | None:
        """None if the candidate is illegal, or not for the target."""
        key = candidate.key()
        if key not in self.asked:
            if time.monotonic() > self.deadline and self.best:
                raise OutOfTime
            self.effort += _PER_TRIAL
            try:
                self.asked[key] = self.run(self.space.plan(candidate), candidate, shape)
            except InputError as error:
                self.space.removed[_constraint(error)] += 1
                self.asked[key] = None
        return self.asked[key]

    def run(self, plan: Plan, candidate: Candidate, shape: int = -1) -> Trial:
        if plan.tiling not in self.by_tiling:
            program = build_program(plan)
            timing = time_program(program, self.machine.l2_state, self.machine.launch)
            runs = 2 if self.machine.l2_state == "warm" else 1
            self.effort += _PER_SIMULATION * (1 + (program.core_count > program.cube_cores))
            self.effort += _PER_INSTRUCTION * (
                runs * program.instruction_count + 8 * len(program.instructions)
            )
            trial = self.by_tiling[plan.tiling] = Trial(timing.end, plan, candidate, shape)
            if not self.best or trial.ticks < self.best.ticks:
                self.best = trial
        return self.by_tiling[plan.tiling]

    def ranked(self) -> list[Trial]:
        return sorted(self.by_tiling.values(), key=lambda trial: trial.ticks)


def _constraint(error: InputError) -> str:
    """A refusal without its figures, so that those of one kind are counted together."""
    if isinstance(error, Unbuildable):
        return str(error)
    word, _, rest = str(error).partition(" ")
    if rest.startswith("needs"):
        return f"the buffers fit {word}"
    return str(error) if rest.startswith("cannot") else f"{word.rstrip(',')} is legal"
