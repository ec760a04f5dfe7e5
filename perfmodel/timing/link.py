"""The link pipe: runs a program's rounds beside the cores, through the same L2 and HBM.

The other ranks mirror this one, so a round starts when this rank is ready for it. After its fixed
cost it moves its boxes a few rows at a time. Each such step ends when the wire has carried it and
the memory has too. The engine runs the cores up to a horizon, which is the link's next step.
"""

from __future__ import annotations

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from perfmodel.compiled import compiled, inlined, record
from perfmodel.machine.links import wiring
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.program.program import Program
from perfmodel.program.rounds import (
    CORNER,
    COUNT,
    DESTINATION,
    EXTENT,
    FIRST,
    KIND,
    KINDS,
    SOURCE,
    STRIDE,
    TENSOR,
)
from perfmodel.program.walk import commit_counts
from perfmodel.timing import engine, hbm, l2
from perfmodel.timing.cores import ROUND, Chip, Code, wake
from perfmodel.timing.memory import Memory
from perfmodel.timing.recorder import Recorder
from perfmodel.timing.records import LAST_TICK, TICKS, ticks
from perfmodel.timing.transfers import pass_l2

# The grain of the simulation: a step is short enough not to hold L2 for long.
_STEP_BYTES, _MOST_STEPS, _MOST_CHANNELS = 1 << 21, 64, 8
_TURNS_BETWEEN_INTERRUPTS = 1 << 10
# `step` is -1 until the round begins. Its next step may start once the wire is free, and the
# memory; `waiting` of its flows are still in HBM.
_STATE = record(i8="round step wire_free memory_free waiting channels")


class Link(NamedTuple):
    state: np.ndarray
    table: np.ndarray  # the program's rounds


def channels(program: Program, hw: Hardware) -> int:
    """The link's flows, each of which has a share of HBM as a core's has."""
    return min(wiring(hw, program.ranks).channels, _MOST_CHANNELS) if program.ranks > 1 else 0


def start_link(program: Program, hw: Hardware, first_tick: int) -> tuple[Link, np.ndarray]:
    """The link before its first round, and the rounds with their costs."""
    table, links = program.tables.rounds, wiring(hw, program.ranks)
    rounds, per_us = [], hw.cores.clock * TICKS
    for row, commits in zip(table.tolist(), commit_counts(program).tolist(), strict=True):
        planes, rows, columns = row[SOURCE + EXTENT : SOURCE + EXTENT + 3]
        share = (
            planes * rows * columns * program.storage_table.item(row[SOURCE + TENSOR], isa.BITS) / 8
        )
        phases = 1
        if KINDS[row[KIND]] == "all_reduce":  # a reduce-scatter, and then an all-gather
            phases, share = 2, share / links.ranks
        fixed, wire = (
            min(ceil(phases * us * per_us), LAST_TICK)
            for us in (links.engine.round, share / links.rate)
        )
        steps = min(1 + int(links.ranks * share) // _STEP_BYTES, rows, _MOST_STEPS)
        rounds.append((commits, 0, 0, 0, fixed, wire, steps, 0, 0))
    state = np.array([(0, -1, first_tick, 0, 0, channels(program, hw))], _STATE)
    return Link(state, table), np.array(rounds, ROUND)


@compiled
def advance(
    code: Code, chip: Chip, memory: Memory, recorder: Recorder, first_tick: int, link: Link
) -> int:
    """`engine.advance`, with the link's turns between the cores'."""
    state, sync = link.state[0], chip.sync[0]
    for _ in range(_TURNS_BETWEEN_INTERRUPTS):
        status = engine.advance(code, chip, memory, recorder, first_tick)
        if status == engine.LINK_SERVED:
            state.waiting -= 1
            state.memory_free = max(state.memory_free, memory.hbm[0].clock)
            sync.horizon = min(sync.horizon, state.memory_free)
        elif status == engine.AT_HORIZON:
            sync.horizon = _go_on(chip, memory, link, sync.horizon)
        elif status != engine.PAUSED and state.wire_free >= LAST_TICK:
            return engine.TOO_LONG
        else:
            return status
    return engine.PAUSED


@inlined
def _go_on(chip: Chip, memory: Memory, link: Link, now: int) -> int:
    """Do all that is due. Returns when more will be, unless that depends on the cores or HBM."""
    state = link.state[0]
    while state.round < len(chip.rounds) and not state.waiting:
        round, due = chip.rounds[state.round], max(state.wire_free, state.memory_free)
        if round.commits:
            break
        if state.step < 0:
            round.start = max(due, round.released)
            state.step, state.wire_free = 0, round.start + round.fixed
        elif due > now:
            return min(due, LAST_TICK)
        elif state.step < round.steps:
            step, steps = state.step, round.steps
            state.wire_free = due + round.wire * (step + 1) // steps - round.wire * step // steps
            _pass_memory(chip, memory, link, round, now)
            state.step += 1
        else:
            round.end = chip.sync[0].end = due
            state.round, state.step = state.round + 1, -1
            for c in range(len(chip.cores)):
                wake(chip, c)
    return LAST_TICK


@inlined
def _pass_memory(chip: Chip, memory: Memory, link: Link, round: Any, now: int) -> None:
    """Read what a step sends and write what it receives. Its channels share HBM's part of that."""
    state, figures, counters = link.state[0], memory.figures[0], memory.counters[0]
    hbm.serve_until(now, memory.hbm[0])
    fetched = evicted = ready = 0
    for side in (SOURCE, DESTINATION):
        box = link.table[state.round, side:]
        bits, missed, dirty, awaited = _touch(memory, box, state.step, round.steps, side, now)
        fetched, evicted, ready = fetched + missed, evicted + dirty, max(ready, awaited)
        writes = side == DESTINATION
        busy = ticks(bits / 8 * (figures.l2_write if writes else figures.l2_read))
        state.memory_free = max(state.memory_free, pass_l2(memory, now, busy, bits, writes))
        round.l2_bits += bits
    round.hbm_bits += fetched + evicted
    counters.missed_bits += fetched
    counters.evicted_bits += evicted
    work = ticks((fetched * figures.hbm_read + evicted * figures.hbm_write) / 8 / state.channels)
    for channel in range(state.channels if work or ready > memory.hbm[0].served else 0):
        number = 2 * (len(chip.cores) + channel) + 1
        flow = memory.flows[number]
        flow.start = flow.left_port = flow.passed = now
        flow.hbm_bits = fetched + evicted
        state.waiting += not hbm.join(memory, number, work, ready, 0)


@inlined
def _touch(
    memory: Memory, box: np.ndarray, step: int, steps: int, side: int, now: int
) -> tuple[int, int, int, int]:
    """Pass a step's rows of each part through L2. Returns their bits, those fetched, those evicted,
    and the point of HBM's service at which what the cores have asked for is there."""
    tensor, rows = memory.storages[box[TENSOR]], box[EXTENT + 1]
    top = rows * step // steps
    planes, first, count = box[EXTENT], box[FIRST], box[COUNT]
    if first == 0 and box[STRIDE] == planes and box[STRIDE + 1] == box[STRIDE + 2] == 0:
        planes, count = planes * count, 1  # parts in successive planes are one box
    extent = (planes, rows * (step + 1) // steps - top, box[EXTENT + 2])
    fetch = (memory.hbm[0].served, now + memory.figures[0].hbm_latency)
    access = l2.WRITE if side == DESTINATION else l2.READ
    fetched = evicted = ready = 0
    for part in range(first, count):
        corner = (
            box[CORNER] + part * box[STRIDE],
            box[CORNER + 1] + part * box[STRIDE + 1] + top,
            box[CORNER + 2] + part * box[STRIDE + 2],
        )
        found = l2.touch(memory, tensor, corner, extent, (1, 1, 1), access, fetch)
        fetched, evicted, ready = fetched + found[0], evicted + found[1], max(ready, found[2])
    elements = (count - first) * extent[0] * extent[1] * extent[2]
    return elements * tensor[isa.BITS], fetched, evicted, ready
