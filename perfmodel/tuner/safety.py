"""Whether a gain survives what the model cannot know.

A search favours the model's errors. So a kernel counts as safe only if it is not much slower than
the one that it replaces in other states of L2, and on chips that the measurements allow as well.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from perfmodel.host import in_background, usable_cores
from perfmodel.machine import units
from perfmodel.machine.spec import Entry, Hardware
from perfmodel.problem.tiling import Machine
from perfmodel.program.program import Program
from perfmodel.timing.clock import time_program

ALLOWED_LOSS = 1.03
_RATE_DOUBT, _DELAY_DOUBT = 0.1, 0.25  # how far a rate and a delay are moved, inside their ranges
_WORTH_A_THREAD = 200_000  # instructions


class Scenario(NamedTuple):
    hw: Hardware
    l2_state: str


def scenarios(hw: Hardware, machine: Machine) -> list[Scenario]:
    """The other states of L2, unless the user stated one; then the other chips."""
    states = () if "l2_state" in machine.given() else ("warm", "a_warm")
    others = [Scenario(chip, machine.l2_state) for chip in _other_chips(hw)]
    return [*(Scenario(hw, state) for state in states), *others]


@lru_cache(maxsize=16)
def _other_chips(hw: Hardware) -> list[Hardware]:
    """HBM faster and slower; then every other uncertain value worse, and better."""
    bandwidth, unit = units.split(hw.entries["hbm.bandwidth"].value)
    changes = [{"hbm.bandwidth": f"{bandwidth * (1 + s * _RATE_DOUBT)} {unit}"} for s in (1, -1)]
    uncertain = {k: e for k, e in hw.entries.items() if e.range and k != "hbm.efficiency"}
    for sign in (-1, 1):
        changes.append({key: _moved(key, entry, sign) for key, entry in uncertain.items()})
    return [hw.with_values(values) for values in changes]


def _moved(key: str, entry: Entry, sign: int) -> str:
    """A value that makes the chip faster for a `sign` of 1, and slower for -1."""
    value, unit = units.split(entry.value)
    low, high = (units.in_unit(end, unit) for end in entry.range or ())
    if key == "launch.core_fetch":  # a saving on fewer cores, which few timings show
        return f"{value if sign > 0 else min(low, value)} {unit}"
    is_rate = "/" in unit or key.endswith(("efficiency", "usable", "in_flight"))
    factor = 1 + sign * (_RATE_DOUBT if is_rate else -_DELAY_DOUBT)
    moved = min(max(value * factor, min(low, value)), max(high, value))
    if unit in units.UNITS["size"]:
        return f"{round(units.parse('size', f'{moved} {unit}'))} B"
    return f"{moved} {unit}"


class Runs:
    """One program's ticks in each scenario, each simulated when it is first wanted."""

    def __init__(self, program: Program, launch: str, ran: Callable[[Program, int], None]) -> None:
        self.program, self.launch, self.ran = program, launch, ran
        self.ticks: dict[Scenario, int] = {}
        self.started: dict[Scenario, Future[int]] = {}

    def _time(self, scenario: Scenario) -> int:
        return time_program(self.program, scenario.l2_state, self.launch, hw=scenario.hw).end

    def start(self, scenario: Scenario) -> None:
        """Run a scenario that will be wanted soon on another core, if that is worth a thread. It
        is counted only once it is wanted, so a search goes the same way on any machine."""
        known = scenario in self.ticks or scenario in self.started
        if not known and self.program.instruction_count > _WORTH_A_THREAD and usable_cores() > 1:
            self.started[scenario] = in_background(partial(self._time, scenario))

    def __getitem__(self, scenario: Scenario) -> int:
        if scenario not in self.ticks:
            started = self.started.pop(scenario, None)
            self.ticks[scenario] = started.result() if started else self._time(scenario)
            self.ran(self.program, 2 if scenario.l2_state == "warm" else 1)
        return self.ticks[scenario]


class Guard:
    """Holds programs against a baseline in some scenarios."""

    def __init__(self, baseline: Program, launch: str, cases: list[Scenario]) -> None:
        self.hw, self.launch, self.cases = baseline.hw, launch, list(cases)
        self.warm = Scenario(self.hw, "warm")
        self.instructions = self.simulations = 0  # run so far
        self.baseline = self.runs(baseline)

    def runs(self, program: Program) -> Runs:
        return Runs(program, self.launch, self._count)

    def _count(self, program: Program, times: int) -> None:
        self.simulations += 1
        self.instructions += times * program.instruction_count

    @property
    def warm_limit(self) -> float | None:
        """The most ticks that are safe with a warm L2, if that is one of the scenarios."""
        return ALLOWED_LOSS * self.baseline[self.warm] if self.warm in self.cases else None

    def excess(self, runs: Runs) -> float:
        """1 for a safe program; otherwise how far it is past the allowed loss in a scenario."""
        both = ((each, case) for case in self.cases for each in (runs, self.baseline))
        missing = deque((each, case) for each, case in both if case not in each.ticks)
        for case in self.cases:
            while missing and missing[0][1] == case:
                for each, soon in islice(missing, 2):
                    each.start(soon)
                each, _ = missing.popleft()
                each[case]
            excess = runs[case] / (ALLOWED_LOSS * self.baseline[case])
            if excess > 1:  # the next program is likely to fail in the same way
                self.cases.remove(case)
                self.cases.insert(0, case)
                wait([*runs.started.values(), *self.baseline.started.values()])
                return excess
        return 1.0
