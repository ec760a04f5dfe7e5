"""Vector clocks over a program's steps: finds races, and flags that are set while still set.

Each pipe of a cluster is a lane. A lane's clock holds how many steps of each of its cluster's lanes
are known to have finished. Of other clusters it knows only through barriers, so it also holds the
last barrier of each kind of core that it knows of, and the last round; `barriers` has what was
known at each.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from perfmodel.compiled import compiled, inlined, int64, record, uint64
from perfmodel.hazards.accesses import (
    ACCESS,
    ADD,
    READ,
    WRITE,
    Accesses,
    add,
    covers,
    drop,
    may_conflict,
)
from perfmodel.machine.topology import CUBE_CORE, IN_CLUSTER, PIPES_OF, VECTOR_CORE
from perfmodel.program import isa
from perfmodel.program.expand import is_empty
from perfmodel.program.flags import owning_core
from perfmodel.program.order import STEP, Order
from perfmodel.program.program import Program
from perfmodel.program.walk import offset

_CLUSTER = (CUBE_CORE, VECTOR_CORE, VECTOR_CORE)
_LANES = [(member, pipe) for member, owner in enumerate(_CLUSTER) for pipe in PIPES_OF[owner]]
LANE_COUNT = len(_LANES)
CUBE_BARRIER, VECTOR_BARRIER, LAST_ROUND, CLOCK_WIDTH = range(LANE_COUNT, LANE_COUNT + 4)

# A set, with its clock; and once a wait has taken it, that wait's lane and time.
SET = record(("clock", "i4", (CLOCK_WIDTH,)), ("step", STEP), i4="lane time")
RACE, SET_TWICE, OUTSIDE = range(3)
FINDING = record(("first", ACCESS), ("second", ACCESS), i4="kind")
MOST_FOUND = 1 << 12
OUT_OF_ROOM = -1


class Tables(NamedTuple):
    instructions: np.ndarray
    operands: np.ndarray
    shifts: np.ndarray
    origins: np.ndarray
    lanes: np.ndarray  # by core and pipe
    cube_cores: int
    first_signal: int  # among the flags
    signal_count: int  # the most sets of one signal that may be pending


class Clocks(NamedTuple):
    lanes: np.ndarray  # by cluster and lane
    barriers: np.ndarray  # by barrier, from 1, and by cluster
    sets: np.ndarray  # one for each flag, and a ring of them for each signal
    set_counts: np.ndarray  # by flag
    wait_counts: np.ndarray
    findings: np.ndarray
    found: np.ndarray  # how many, as its one element


def start(program: Program, order: Order) -> tuple[Tables, Clocks]:
    lanes = np.zeros((len(_CLUSTER), isa.PIPE_COUNT), np.int64)
    lanes[tuple(zip(*_LANES, strict=True))] = range(LANE_COUNT)
    clusters, flags = program.cube_cores, len(order.state.pending)
    tables = Tables(
        program.instructions, program.operands, program.shifts, program.call_origins,
        lanes.repeat(clusters, axis=0), clusters, order.first_signal,
        IN_CLUSTER.pending(program.hw),
    )  # fmt: skip
    sets = order.first_signal + (flags - order.first_signal) * tables.signal_count
    clusters += bool(program.rounds)  # the link's
    return tables, Clocks(
        np.zeros((clusters, LANE_COUNT, CLOCK_WIDTH), np.int32),
        np.zeros((1, clusters, LANE_COUNT), np.int32),
        np.empty(sets, SET),
        np.zeros(flags, np.int64),
        np.zeros(flags, np.int64),
        np.empty(MOST_FOUND, FINDING),
        np.zeros(1, np.int64),
    )


def new_barrier(clocks: Clocks) -> tuple[Clocks, int]:
    """The clocks with room for one more, and its number."""
    number = int(clocks.lanes[..., CUBE_BARRIER:].max()) + 1
    if number == len(clocks.barriers):
        clocks = clocks._replace(barriers=np.concatenate([clocks.barriers] * 2))
    return clocks, number


def lanes_of(tables: Tables, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's cluster, and its lane there."""
    cores, pipes = steps["core"], tables.instructions[steps["row"], isa.PIPE]
    return cores % tables.cube_cores, tables.lanes[cores, pipes]


def pass_barrier(tables: Tables, clocks: Clocks, steps: np.ndarray) -> Clocks:
    """Every lane that meets in a barrier learns what any of them knew."""
    clocks, number = new_barrier(clocks)
    kind = CUBE_BARRIER if steps["core"][0] < tables.cube_cores else VECTOR_BARRIER
    clusters, lanes = lanes_of(tables, steps)
    own = clocks.lanes[clusters, lanes]
    earlier = [clocks.lanes[..., kind].max(), *own[:, CUBE_BARRIER:].max(axis=0)]
    known = clocks.barriers[earlier].max(axis=0)
    np.maximum.at(known, clusters, own[:, :LANE_COUNT])
    clocks.barriers[number], clocks.lanes[clusters, lanes, kind] = known, number
    clocks.lanes[clusters, lanes, :LANE_COUNT] = known[clusters]
    return clocks


def _place(tables: Tables, flag: int, number: int) -> int:
    """Where in `sets` a flag's set of this number lies."""
    if flag < tables.first_signal:
        return flag
    ring = (flag - tables.first_signal) * tables.signal_count
    return tables.first_signal + ring + number % tables.signal_count


_place_of_set = inlined(_place)


def last_set(tables: Tables, clocks: Clocks, flag: int) -> np.void | None:
    count = clocks.set_counts[flag]
    return clocks.sets[_place(tables, flag, count - 1)]["step"] if count else None


@inlined
def _finding(clocks: Clocks, kind: int) -> Any:
    """The next finding, to be filled in. The last takes any that there is no room for."""
    finding = clocks.findings[min(clocks.found[0], MOST_FOUND - 1)]
    finding.kind, clocks.found[0] = kind, min(clocks.found[0] + 1, MOST_FOUND)
    return finding


@inlined
def _set(tables: Tables, clocks: Clocks, clock: np.ndarray, step: Any) -> None:
    """The wait for the set whose place this one takes must be known to have passed."""
    flag = uint64(step.flag)
    number, room = (
        clocks.set_counts[flag],
        1 if step.flag < tables.first_signal else tables.signal_count,
    )
    slot = clocks.sets[uint64(_place_of_set(tables, step.flag, number))]
    if number >= room and (
        number - clocks.wait_counts[flag] >= room or clock[slot.lane] < slot.time
    ):
        finding = _finding(clocks, SET_TWICE)
        finding.first.step, finding.second.step = slot.step, step
    for lane in range(CLOCK_WIDTH):
        slot.clock[lane] = clock[lane]
    slot.step, clocks.set_counts[flag] = step, number + 1


@inlined
def _wait(tables: Tables, clocks: Clocks, clock: np.ndarray, step: Any, own: int) -> None:
    flag = uint64(step.flag)
    slot = clocks.sets[uint64(_place_of_set(tables, step.flag, clocks.wait_counts[flag]))]
    for lane in range(CLOCK_WIDTH):
        clock[lane] = max(clock[lane], slot.clock[lane])
    slot.lane, slot.time = own, clock[own]
    clocks.wait_counts[flag] += 1


@inlined
def _has_finished(old: Any, cluster: int, clock: np.ndarray, barriers: np.ndarray) -> bool:
    if old.cluster == cluster:
        return clock[uint64(old.lane)] >= old.time
    known = 0
    for kind in range(CUBE_BARRIER, CLOCK_WIDTH):
        known = max(known, barriers[clock[kind], old.cluster, old.lane])
    return known >= old.time


@inlined
def _visit(accesses: Accesses, clocks: Clocks, clock: np.ndarray, cell: int, stepped: bool) -> bool:
    """Check the access in hand against a cell's, drop those that it makes moot, and add it."""
    new, previous, at = accesses.records[0], 0, int64(accesses.cells[uint64(cell)])
    while at:
        old = accesses.records[uint64(at)]
        following, finished = (
            int64(old.next),
            _has_finished(old, new.cluster, clock, clocks.barriers),
        )
        if not finished and may_conflict(old, new, accesses):
            finding = _finding(clocks, RACE)
            finding.first, finding.second = old, new
        stronger = new.mode == WRITE or (finished and new.mode == old.mode)
        if stronger and covers(new, old, stepped):
            drop(accesses, cell, previous, at)
        else:
            previous = at
        at = following
    return add(accesses, cell)


@inlined
def _locate(tables: Tables, track: Any, new: Any) -> bool:
    """Give the access in hand its box. False if that lies outside its storage."""
    operands, origins, at = (
        tables.operands,
        tables.origins[uint64(new.step.call)],
        uint64(new.operand),
    )
    plane = offset(operands, tables.shifts, origins, at, 0, new.step.turn)
    row = offset(operands, tables.shifts, origins, at, 1, new.step.turn)
    column = offset(operands, tables.shifts, origins, at, 2, new.step.turn)
    plane_end = plane + (operands[at, isa.PLANES] - 1) * track.steps[0] + 1
    row_end = row + (operands[at, isa.ROWS] - 1) * track.steps[1] + 1
    column_end = column + (operands[at, isa.COLUMNS] - 1) * track.steps[2] + 1
    new.p0, new.p1, new.r0, new.r1 = plane, plane_end, row, row_end
    new.c0, new.c1 = column, column_end
    inside = (min(plane, row, column) >= 0) & (plane_end <= track.shape[0])
    return inside & (row_end <= track.shape[1]) & (column_end <= track.shape[2])


@inlined
def _block_after(block: int, first: int, size: int, step: int) -> int:
    """The next block of `size` places that `first::step` touches."""
    if step <= size:
        return block + 1
    return (first + (block * size + size - first + step - 1) // step * step) // size


@inlined
def _touch(accesses: Accesses, clocks: Clocks, clock: np.ndarray, track: Any, copy: int) -> bool:
    """Visit each cell under the access in hand, in one core's copy of its storage."""
    new, size, steps = accesses.records[0], track.block, track.steps
    stepped = steps[0] * steps[1] * steps[2] > 1
    p = new.p0 if size[0] == 1 else new.p0 // size[0]
    while p * size[0] < new.p1:
        r = 0 if new.r0 < size[1] else new.r0 // size[1]
        while r * size[1] < new.r1:
            c = 0 if new.c0 < size[2] else new.c0 // size[2]
            while c * size[2] < new.c1:
                cell = ((copy * track.grid[0] + p) * track.grid[1] + r) * track.grid[2] + c
                if not _visit(accesses, clocks, clock, track.first_cell + cell, stepped):
                    return False
                c = _block_after(c, new.c0, size[2], steps[2])
            r = _block_after(r, new.r0, size[1], steps[1])
        p = _block_after(p, new.p0, size[0], steps[0])
    return True


@inlined
def _work(tables: Tables, clocks: Clocks, accesses: Accesses, clock: np.ndarray) -> bool:
    """Go through the operands of the step in hand. False if there is no room for them."""
    new = accesses.records[0]
    instruction = tables.instructions[uint64(new.step.row)]
    op = instruction[isa.OP]
    written = ADD if op != isa.MMAD and instruction[isa.VALUE] else WRITE
    for index in range(instruction[isa.COUNT]):
        at = new.operand = instruction[isa.FIRST] + index
        if is_empty(tables.operands, uint64(at)):
            continue
        new.storage = tables.operands[uint64(at), isa.STORAGE]
        new.mode = written if index < instruction[isa.WRITES] else READ
        track = accesses.tracks[uint64(new.storage)]
        if not _locate(tables, track, new):
            finding = _finding(clocks, OUTSIDE)
            finding.first, finding.second = new, new
        elif track.kept:
            peer = isa.vector_core_of(instruction[isa.DETAIL], index)
            copy = owning_core(track.owner, new.cluster, new.step.core, peer, tables.cube_cores)
            if not _touch(accesses, clocks, clock, track, copy):
                return False
    return True


@compiled
def follow(
    tables: Tables, clocks: Clocks, accesses: Accesses, cluster: int, steps: np.ndarray
) -> int:
    """Follow a cluster's steps until half the findings are taken. Returns how many it did."""
    new, lanes = accesses.records[0], clocks.lanes[cluster]
    for position in range(len(steps)):
        step = steps[position]
        instruction = tables.instructions[uint64(step.row)]
        lane = uint64(tables.lanes[uint64(step.core), uint64(instruction[isa.PIPE])])
        clock = lanes[lane]
        if isa.is_set(instruction[isa.OP]):
            _set(tables, clocks, clock, step)
        elif isa.is_wait(instruction[isa.OP]):
            clock[lane] += 1
            _wait(tables, clocks, clock, step, lane)
        else:
            clock[lane] += 1
            new.step, new.cluster, new.lane, new.time = step, cluster, lane, clock[lane]
            if not _work(tables, clocks, accesses, clock):
                return OUT_OF_ROOM
        if 2 * clocks.found[0] >= MOST_FOUND:
            return position + 1
    return len(steps)
