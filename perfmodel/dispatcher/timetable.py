"""One problem at every size of an axis: tuning it there, and timing a table's entries there."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import Any

from perfmodel.dispatcher.axis import Axis
from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine
from perfmodel.run.report import Report
from perfmodel.run.simulate import time_plan
from perfmodel.targets.registry import target_for
from perfmodel.tiler.shape import Choice
from perfmodel.timing.clock import time_program
from perfmodel.tuner.choice import runners_up
from perfmodel.tuner.safety import Guard, scenarios
from perfmodel.tuner.tune import Tuning

Entry = tuple[tuple[str, Any], ...]  # the fields that a table states
# These follow from the count of tiles, so a host works them out for each size.
_BY_SIZE = ("cores_used", "tail_split", "tail_m", "tail_n", "grid_m", "l2_bypass", "comm_blocks")
_RIVALS = 2  # runners-up of each tune, which may suit the sizes around it better


class Timetable:
    """Times are in ticks, and infinite where the target cannot build an entry."""

    def __init__(
        self,
        axis: Axis,
        fields: dict[str, Any],
        given: Choice,
        hw: Hardware,
        machine: Machine,
        target: str | None,
        objective: str,
    ) -> None:
        self.axis, self.fields, self.given = axis, fields, given
        self.hw, self.machine, self.objective = hw, machine, objective
        for size in axis.sizes[:2]:  # a step that the problem cannot take is refused at once
            self.problem(size)
        self.family = family_of(self.problem(axis.sizes[-1]), hw)
        self.target = target_for(target, self.family)
        self.default: Entry = tuple(given.items())
        self._ticks: dict[tuple[Entry, int], float] = {}
        self._guards: dict[int, Guard | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        stated = (self.axis, self.fields, self.given, self.hw, self.machine)
        return Timetable, (*stated, self.target.name, self.objective)

    def problem(self, size: int) -> Matmul:
        fields: dict[str, Any] = self.fields | {self.axis.name: size}
        return Matmul(**fields)

    def fixed_fields(self) -> dict[str, Any]:
        """The problem, with None for each field that changes with the size."""
        first, last = (self.problem(self.axis.sizes[end]) for end in (0, -1))
        same = {name: value if first[name] == value else None for name, value in last}
        return same | {self.axis.name: None}

    def plan(self, entry: Entry, size: int) -> Plan | None:
        problem = self.problem(size)
        try:
            return self.target.complete(problem, dict(entry), self.hw).plan
        except InputError:
            return None

    def serves(self, entry: Entry, sizes: Iterable[int]) -> bool:
        return all(self.plan(entry, size) for size in sizes)

    def ticks(self, entry: Entry, size: int) -> float:
        if (entry, size) not in self._ticks:
            plan, state = self.plan(entry, size), self.machine
            timing = plan and time_program(build_program(plan), state.l2_state, state.launch)
            self._ticks[entry, size] = timing.end if timing else inf
        return self._ticks[entry, size]

    def report(self, entry: Entry, size: int) -> Report | None:
        plan = self.plan(entry, size)
        return time_plan(self.problem(size), plan, self.machine, "completed") if plan else None

    def cost(self, entry: Entry, size: int) -> float:
        """The time. One that is unsafe counts as no gain on the default, and as its worst loss."""
        ticks, plan, guard = self.ticks(entry, size), self.plan(entry, size), self._guard(size)
        excess = guard.excess(guard.runs(build_program(plan))) if guard and plan else 1
        return ticks if excess == 1 else max(ticks, self.ticks(self.default, size)) * excess

    def _guard(self, size: int) -> Guard | None:
        if size not in self._guards:
            plan = self.plan(self.default, size) if self.objective == "safe" else None
            launch, cases = self.machine.launch, scenarios(self.hw, self.machine)
            self._guards[size] = Guard(build_program(plan), launch, cases) if plan else None
        return self._guards[size]

    def tune(self, size: int) -> tuple[int, list[Entry]]:
        """A size's own best time, and entries like its best tilings and its default."""
        settings = (self.hw, self.machine, self.target.name, self.objective)
        tuning = Tuning(self.problem(size), self.given, *settings)
        best = tuning.run()
        if tuning.interrupted:
            raise KeyboardInterrupt
        plans = [trial.plan for trial in (best, *runners_up(tuning.trials, best, _RIVALS))]
        plans += [tuning.start.plan] if tuning.start else []
        return best.ticks, [self._entry(plan) for plan in plans]

    def _entry(self, plan: Plan) -> Entry:
        """A tiling less the fields that change with the size, or that its kernel's user cannot
        set."""
        t, name = plan.tiling, self.axis.name
        open_fields = {*_BY_SIZE, *self.target.kernel_of(plan).left_to_library}
        if t.scheduler == "streamk":
            open_fields.add("split_k")
        if name in ("m", "n") and t[f"l1_{name}"] != t[f"base_{name}"]:  # all of it is held
            open_fields.add(f"l1_{name}")
        return tuple((f, value) for f, value in t if f not in open_fields or f in self.given)
