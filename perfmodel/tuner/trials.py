"""Trying tilings: each is completed, held to the target's rules, simulated once, and remembered."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.kernels.plan import Plan
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling
from perfmodel.program import isa
from perfmodel.targets.rules import HIVM_CLAUSES, broken_rule
from perfmodel.tiler.default import shape_of, tile
from perfmodel.tiler.fit import fit
from perfmodel.timing.clock import time_program
from perfmodel.tuner.space import Space

# What a simulation costs, in seconds on a typical laptop. Counting effort this way and not by the
# clock makes a search give the same result on every machine.
_PER_TRIAL, _PER_SIMULATION, _PER_INSTRUCTION = 6e-5, 3e-4, 7e-9


class OutOfTime(Exception):
    pass


class Trial(NamedTuple):
    ticks: int
    tiling: Any
    fields: dict[str, Any]  # those that were chosen; the rest follow from them
    shape: int = -1


class Trials:
    def __init__(self, problem: Matmul, space: Space, machine: Machine, deadline: float) -> None:
        self.problem, self.space, self.machine, self.deadline = problem, space, machine, deadline
        self.shape = shape_of(space.problem, space.hw, space.cores)
        self.by_tiling: dict[Tiling, Trial] = {}
        self.asked: dict[frozenset[Any], Trial | None] = {}
        self.best: Trial | None = None
        self.effort = 0.0

    def attempt(self, fields: dict[str, Any], shape: int = -1) -> Trial | None:
        """The result for these fields; None if they are illegal or not for the target."""
        key = frozenset(fields.items())
        if key not in self.asked:
            if time.monotonic() > self.deadline and self.best:
                raise OutOfTime
            self.effort += _PER_TRIAL
            try:
                self.asked[key] = self.run(self._complete(fields), fields, shape)
            except InputError as error:
                self.space.removed[_constraint(error)] += 1
                self.asked[key] = None
        return self.asked[key]

    def _complete(self, fields: dict[str, Any]) -> Plan:
        if self.space.target == "hivm":
            fields = {name: fields[name] for name in (*HIVM_CLAUSES, "scheduler") if name in fields}
        stated = fields | self.space.given
        if "base_m" not in stated or "base_n" not in stated:
            return tile(self.problem, Tiling(**stated), self.space.hw).plan
        return fit(self.shape, {}, stated)[0]

    def run(self, plan: Plan, fields: dict[str, Any], shape: int = -1) -> Trial | None:
        if plan.tiling not in self.by_tiling:
            if rule := broken_rule(self.space.target, plan):
                self.space.removed[rule] += 1
                return None
            program = build_program(plan)
            timing = time_program(program, self.machine.l2_state, self.machine.launch)
            runs = 2 if self.machine.l2_state == "warm" else 1
            self.effort += _PER_SIMULATION * (1 + (program.core_count > program.cube_cores))
            self.effort += _PER_INSTRUCTION * (
                runs * program.instruction_count + 8 * len(program.instructions)
            )
            trial = self.by_tiling[plan.tiling] = Trial(timing.end, plan.tiling, fields, shape)
            if not self.best or trial.ticks < self.best.ticks:
                self.best = trial
        return self.by_tiling[plan.tiling]

    def ranked(self) -> list[Trial]:
        return sorted(self.by_tiling.values(), key=lambda trial: trial.ticks)


def _constraint(error: InputError) -> str:
    word = str(error).split()[0]
    return (
        f"the buffers fit {word}" if word.lower() in isa.LEVELS else f"{word.rstrip(',')} is legal"
    )
