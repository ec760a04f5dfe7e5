"""The link pipe in the checker: a cluster of its own, which meets the others only in rounds.

A round is like a barrier that only tells: it learns what its commits knew, and whoever waits for it
learns that, and that the round is done.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from perfmodel.hazards.clocks import (
    CUBE_BARRIER,
    LANE_COUNT,
    LAST_ROUND,
    Clocks,
    Tables,
    lanes_of,
    new_barrier,
)
from perfmodel.program import isa
from perfmodel.program.order import STEP
from perfmodel.program.program import Program

_NO_CALL = np.zeros((1, 1), np.int32)  # a round's step names call 0, whose argument 0 is zero


def with_round_instructions(program: Program) -> Program:
    """The program with each round as a row of its tables, after those of the routines."""
    if not program.rounds:
        return program
    operands: list[tuple[int, ...]] = []
    rows, lines = [], dict(program.lines)
    for number, round in enumerate(program.rounds):
        to, source = round.destination, round.source
        boxes = [(to, place) for place in range(round.first_written, to.count)]
        writes, first = len(boxes), len(program.operands) + len(operands)
        boxes += [(source, place) for place in range(source.count)]
        operands += [(parts.tensor.index, 0, 0, 0, *parts.box(place)) for parts, place in boxes]
        rows.append((isa.ROUND, 0, 0, number, first, len(boxes), writes, ~number, 1, 0))
        lines |= {~number: round.line} if round.line else {}
    return replace(
        program,
        instructions=np.vstack((program.instructions, np.array(rows, np.int32))),
        operands=np.vstack((program.operands, np.array(operands, np.int32))),
        shifts=np.vstack((program.shifts, np.zeros((len(operands), 3), np.int32))),
        call_origins=program.call_origins if len(program.call_origins) else _NO_CALL,
        lines=lines,
    )


class RoundClocks:
    """What each round knows: before it runs, by cluster and lane; afterwards, as a barrier."""

    def __init__(self, program: Program, tables: Tables) -> None:
        self.tables, self.link = tables, program.cube_cores
        self.first_row = len(program.instructions) - len(program.rounds)
        self.committed = np.zeros((len(program.rounds), self.link + 1, LANE_COUNT), np.int32)
        self.barriers: list[int] = []

    def commit(self, clocks: Clocks, steps: np.ndarray) -> None:
        for number, cluster, lane in self._each(steps):
            clock, known = clocks.lanes[cluster, lane], self.committed[number]
            np.maximum(known, clocks.barriers[clock[CUBE_BARRIER:]].max(axis=0), out=known)
            np.maximum(known[cluster], clock[:LANE_COUNT], out=known[cluster])

    def begin(self, clocks: Clocks) -> tuple[Clocks, np.ndarray]:
        """Returns the next round's step, for the link's cluster to follow."""
        number = len(self.barriers)
        clocks, barrier = new_barrier(clocks)
        clock = clocks.lanes[self.link, 0]
        known = np.maximum(self.committed[number], clocks.barriers[clock[LAST_ROUND]])
        known[self.link, 0] = number + 1  # the link's time, once it has followed this step
        clocks.barriers[barrier], clock[LAST_ROUND] = known, barrier
        self.barriers.append(barrier)
        return clocks, np.array([(0, 0, self.first_row + number, 0, 0)], STEP)

    def wait(self, clocks: Clocks, steps: np.ndarray) -> None:
        for number, cluster, lane in self._each(steps):
            clock, barrier = clocks.lanes[cluster, lane], self.barriers[number]
            clock[LAST_ROUND] = max(clock[LAST_ROUND], barrier)
            clock[:LANE_COUNT] = np.maximum(clock[:LANE_COUNT], clocks.barriers[barrier, cluster])

    def _each(self, steps: np.ndarray) -> zip[tuple[int, int, int]]:
        numbers = self.tables.instructions[steps["row"], isa.VALUE]
        return zip(numbers, *lanes_of(self.tables, steps), strict=True)
