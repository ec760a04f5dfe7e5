"""Timing a program: sets the engine up, runs it, and gathers what it measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from perfmodel.errors import HazardError, InputError
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.program.listing import describe_instruction
from perfmodel.program.program import Program
from perfmodel.program.vector import VectorCycles, vector_cycles
from perfmodel.timing import engine, records
from perfmodel.timing.cross_core import empty_signals
from perfmodel.timing.figures import figures, launch_us
from perfmodel.timing.l2 import empty_blocks, preload
from perfmodel.timing.operations import price_routines
from perfmodel.timing.records import NEVER, TICKS
from perfmodel.timing.tournament import empty_tournament

MAX_EVENTS = 6_000_000
_TRANSFERS_BETWEEN_INTERRUPTS = 1 << 16
_NO_EVENTS = np.empty(0, records.EVENT)
_ORIGIN = 1  # the engine's first tick, since 0 marks a flag that is clear


@dataclass(slots=True)
class Timing:
    """One run. Times are ticks from the start of the task."""

    program: Program
    hw: Hardware
    launch: int
    end: int
    chip: np.void
    cores: np.ndarray  # `busy`, `work` and `done` are by core and pipe
    operations: np.ndarray
    events: np.ndarray

    @property
    def time_us(self) -> float:
        return self.microseconds(self.end)

    def microseconds(self, ticks: float) -> float:
        return ticks / (TICKS * self.hw.cores.clock)


def time_program(
    program: Program,
    l2_state: str = "cold",
    launch: str = "lean",
    record: tuple[int, int] | None = None,
    hw: Hardware | None = None,
) -> Timing:
    """Time a program, on another `hw` if that differs from the program's only in its speeds.

    `record` keeps the events between two ticks. With `a_warm`, the first tensor starts in L2.
    """
    hw = hw or program.hw
    fresh_chip, paths = figures(hw)
    chip, storages = fresh_chip.copy(), program.storage_table
    per_mac = [
        TICKS / hw.mac_rate(s.dtype.family) if s.level == isa.L0A else 0.0 for s in program.storages
    ]
    cycles = [vector_cycles(function, hw) for function in program.functions]
    functions = np.array(cycles).reshape(-1, len(VectorCycles._fields)) * TICKS
    operations = np.empty(len(program.instructions), records.OPERATION)
    copies = np.empty(len(program.operands) // 2 + 1, records.COPY)
    starts = np.empty(len(program.routines), np.int64)
    totals = np.zeros((len(starts), isa.PIPE_COUNT + 1), np.int64)
    block_count = price_routines(
        program.instructions, program.operands, program.routines, storages, np.array(per_mac),
        functions, paths, chip, operations, copies, starts, totals,
        np.empty(len(operations) + 1, np.uint32),
    )  # fmt: skip
    blocks = empty_blocks(block_count)
    tables = (
        operations, starts, totals, copies, program.instructions,
        program.call_routines, program.call_origins, storages, paths, chip, blocks,
    )  # fmt: skip
    uses_vector_cores = program.core_count > program.cube_cores
    head = launch_us(hw, launch, program.cube_cores, uses_vector_cores) * hw.cores.clock * TICKS
    first_tick = max(round(head), _ORIGIN)

    if l2_state != "cold":
        if l2_state == "warm":
            _run(program, hw, tables, first_tick, _NO_EVENTS)
        elif tensors := [s.index for s in program.storages if s.level == isa.GM]:
            preload(storages, tensors[0], blocks, chip)
        room = chip["l2_room"].copy()
        chip[:], blocks["ready"] = fresh_chip, 0
        chip["l2_room"] = room
    events = _NO_EVENTS
    if record:
        chip["record_from"], chip["record_to"] = record
        events = np.empty(min(program.instruction_count, MAX_EVENTS) + 1, records.EVENT)
    cores = _run(program, hw, tables, first_tick, events)
    end = max(int(cores["done"].max()), first_tick)
    state = chip[0]
    return Timing(
        program, hw, first_tick, end, state, cores, operations[: starts[-1]],
        events[: state["recorded"]] if record else events,
    )  # fmt: skip


def _run(
    program: Program,
    hw: Hardware,
    tables: tuple[np.ndarray, ...],
    first_tick: int,
    events: np.ndarray,
) -> np.ndarray:
    count, chip = program.core_count, tables[-2]
    chip["cube_cores"], chip["awake"] = program.cube_cores, count
    cores, backlogs = np.zeros(count, records.CORE), np.empty(count, records.BACKLOG)
    cores["scalar"], cores["read"], cores["write"] = first_tick, NEVER, NEVER
    cores["call"], cores["last_call"] = program.core_calls[:-1] - 1, program.core_calls[1:]
    signal_count = 2 * (count - program.cube_cores) * hw.flags.cross_core_ids
    state: tuple[np.ndarray, ...] = (
        cores, backlogs, empty_signals(signal_count, hw.flags.cross_core_count),
        np.zeros((2, 2), np.int64), np.empty(2 * count, records.FLOW),
        empty_tournament(count), empty_tournament(2 * count), np.arange(count - 1, -1, -1),
    )  # fmt: skip
    arguments: tuple[Any, ...] = (*tables, *state, events, _TRANSFERS_BETWEEN_INTERRUPTS)
    status = engine.PAUSED
    while status == engine.PAUSED:
        status = engine.advance(*arguments)
        if len(events) and chip["recorded"] >= len(events):
            raise InputError(
                f"the kernel has more than the limit of {MAX_EVENTS} events to record; "
                "use a smaller problem or window"
            )
    if status == engine.TOO_LONG:
        limit = records.LAST_TICK // TICKS
        raise InputError(f"the kernel runs for more than the limit of {limit:.1e} cycles")
    if cores["blocked"].any():
        core, pipe = np.argwhere(cores["queued"])[0].tolist()
        entry = pipe * records.RING + (cores["heads"][core] >> 8 * pipe) % records.RING
        row = tables[0]["row"][backlogs["operation"][core, entry]]
        line = program.lines.get(program.instructions[row, isa.SOURCE], "")
        raise HazardError(
            f"deadlock on {program.core_name(core)}: {isa.PIPES[pipe].upper()} waits at "
            f"`{describe_instruction(program, row)}` {line} for a flag that is never set, or whose "
            f"set cannot be issued past a full queue of {hw.scalar.queue_depth}"
        )
    return cores
