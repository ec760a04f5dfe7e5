"""The hazard checker: follows a program in one order, and says in words what is wrong with it."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from perfmodel.errors import HazardError
from perfmodel.hazards import clocks
from perfmodel.hazards.accesses import READ, empty_accesses, truly_meet
from perfmodel.hazards.deadlocks import describe_deadlock
from perfmodel.hazards.limits import beyond_limits
from perfmodel.hazards.rounds import RoundClocks, with_round_instructions
from perfmodel.hazards.unwritten import Marks
from perfmodel.hazards.words import KINDS, Hazard, source, where
from perfmodel.program import isa
from perfmodel.program.listing import describe_flag, describe_operand
from perfmodel.program.order import Order
from perfmodel.program.program import Program

MAX_STEPS = 10**9
_ACCESS_ROOM = 1 << 18
_MOST_FINDINGS = 1 << 12  # repeats included; a kernel with more is not followed further
_MOST_SHOWN = 6
_BOX = ["storage", "p0", "p1", "r0", "r1", "c0", "c1"]


def find_hazards(program: Program) -> list[Hazard]:
    """Every distinct hazard, the gravest first. Repeats of one in the same lines are dropped."""
    hazards, room = beyond_limits(program) or None, _ACCESS_ROOM
    while hazards is None:
        hazards, room = _Check(program, room).run(), 8 * room
    return sorted(hazards, key=lambda hazard: KINDS.index(hazard.kind))


def raise_hazards(hazards: list[Hazard]) -> None:
    if hazards:
        more = f"\nand {len(hazards) - _MOST_SHOWN} more" * (len(hazards) > _MOST_SHOWN)
        raise HazardError("\n".join(map(str, hazards[:_MOST_SHOWN])) + more)


class _Check:
    def __init__(self, program: Program, room: int) -> None:
        self.order, self.marks = Order(program, MAX_STEPS, "checking"), Marks(program)
        self.program = program = with_round_instructions(program)
        self.tables, self.clocks = clocks.start(program, self.order)
        self.accesses, self.rounds = (
            empty_accesses(program, room),
            RoundClocks(program, self.tables),
        )
        self.hazards: dict[Hashable, Hazard] = {}
        self.unwritten: dict[str, tuple[int, Hazard]] = {}  # by line, with its storage
        self.raced: set[int] = set()
        self.meetings: dict[Hashable, bool] = {}
        self.findings, self.in_bounds = 0, True

    def run(self) -> list[Hazard] | None:
        """None if the accesses outgrow their room."""
        program = self.program
        for cluster, steps in self.order:
            if cluster is None:
                if not self._join(steps):
                    return None
            elif not self._follow(cluster, steps):
                return None
            elif self.in_bounds:
                for row, storage, hazard in self.marks.follow(cluster, steps):
                    self.unwritten.setdefault(source(program, row), (storage.base, hazard))
        self._note_ends()
        # A read that races with its write may well have come first in this order.
        unwritten = [hazard for base, hazard in self.unwritten.values() if base not in self.raced]
        return [*self.hazards.values(), *unwritten]

    def _join(self, steps: np.ndarray) -> bool:
        """Follow what joins the clusters. False if the accesses outgrow their room."""
        op = self.program.instructions[steps["row"][0], isa.OP] if len(steps) else isa.ROUND
        if op == isa.ROUND:
            self.clocks, step = self.rounds.begin(self.clocks)
            return self._follow(self.rounds.link, step)
        if op == isa.BARRIER:
            self.clocks = clocks.pass_barrier(self.tables, self.clocks, steps)
        else:
            (self.rounds.commit if op == isa.COMMIT else self.rounds.wait)(self.clocks, steps)
        return True

    def _follow(self, cluster: int, steps: np.ndarray) -> bool:
        while len(steps):
            done = clocks.follow(self.tables, self.clocks, self.accesses, cluster, steps)
            if done == clocks.OUT_OF_ROOM:
                return False
            findings = self.clocks.findings[: self.clocks.found[0]]
            if self.findings >= _MOST_FINDINGS:  # enough of races; no overflow may be missed
                findings = findings[findings["kind"] == clocks.OUTSIDE][:1]
            for finding in findings:
                self._note(finding["kind"], finding["first"], finding["second"])
            steps, self.clocks.found[0] = steps[done:], 0
        return True

    def _note(self, kind: int, first: np.void, second: np.void) -> None:
        program, steps = self.program, (first["step"], second["step"])
        if kind == clocks.RACE:
            boxes = first[_BOX].item(), second[_BOX].item()
            if boxes not in self.meetings:
                self.meetings[boxes] = truly_meet(program, first, second)
            if not self.meetings[boxes]:
                return
            self.raced |= {program.storages[access["storage"]].base for access in (first, second)}
        self.findings += 1
        self.in_bounds &= kind != clocks.OUTSIDE
        key = (kind, *sorted(source(program, step["row"]) for step in steps))
        if key not in self.hazards:
            self.hazards[key] = _describe(program, kind, first, second)

    def _note_ends(self) -> None:
        """The waits that never pass; or if all have, the sets that none took."""
        program, waiting = self.program, self.order.waiting()
        for wait in waiting:
            if (key := ("deadlock", source(program, wait["row"]))) not in self.hazards:
                last = clocks.last_set(self.tables, self.clocks, wait["flag"])
                self.hazards[key] = describe_deadlock(program, self.order, wait, last)
        for flag in () if len(waiting) else np.flatnonzero(self.order.state.pending).tolist():
            step = clocks.last_set(self.tables, self.clocks, flag)
            assert step is not None
            if (key := ("left", source(program, step["row"]))) not in self.hazards:
                message = f"{where(program, step)} is left set when the kernel ends"
                self.hazards[key] = Hazard("flag", message)


def _describe(program: Program, kind: int, first: np.void, second: np.void) -> Hazard:
    if kind == clocks.RACE and first["mode"] == READ:  # the write is named first
        first, second = second, first
    step = second["step"]
    one, other = where(program, first["step"]), where(program, step)
    if kind == clocks.SET_TWICE:
        flag = describe_flag(program, step["row"])
        return Hazard("flag", f"{flag} may be set while still set: {one}, then {other}")
    storage = program.storages[second["storage"]]
    if kind == clocks.OUTSIDE:
        box = describe_operand(program, second["operand"], step["call"], step["turn"])
        return Hazard("overflow", f"{one}: {box} lies outside {storage}")
    names = " and ".join(dict.fromkeys((program.storages[first["storage"]].name, storage.name)))
    message = f"on {names} in {isa.LEVELS[storage.level].upper()}, no flag orders"
    return Hazard("race", f"{message} {one} and {other}")
