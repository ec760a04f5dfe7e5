"""Timing a program: sets the engine up, runs it, and gathers what it measured."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from perfmodel.compiled import direct, zero_records
from perfmodel.errors import HazardError, InputError
from perfmodel.machine.links import wiring
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.program.listing import describe_instruction
from perfmodel.program.program import MAX_DISTINCT_INSTRUCTIONS, Program, too_many_distinct
from perfmodel.program.vector import VectorCycles, VectorFunction, vector_cycles
from perfmodel.timing import engine, link, records
from perfmodel.timing.banks import no_conflicts
from perfmodel.timing.cores import NO_ROUNDS, Chip, Code, Sizes, empty_chip
from perfmodel.timing.costs import Prices, Tables
from perfmodel.timing.figures import figures, launch_us
from perfmodel.timing.l2 import preload
from perfmodel.timing.memory import COPY, Memory, empty_memory, restart
from perfmodel.timing.operations import price_routines, room_needed
from perfmodel.timing.recorder import NO_RECORDER, Recorder, start_recorder
from perfmodel.timing.records import TICKS

MAX_EVENTS = 6_000_000
_ORIGIN = 1  # the engine's first tick, since 0 marks a flag that is clear
_NO_FUNCTIONS = np.zeros((0, len(VectorCycles._fields)))
_price_routines, _advance = direct(price_routines), direct(engine.advance)
_advance_with_link = direct(link.advance)


@dataclass(slots=True)
class Timing:
    """One run. Times are ticks from the start of the task."""

    program: Program
    hw: Hardware
    launch: int
    end: int
    counters: np.void  # of the shared memory
    cores: np.ndarray  # `busy`, `work` and `done` are by core and pipe
    operations: np.ndarray
    events: np.ndarray
    rounds: np.ndarray  # of the link pipe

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
    code, memory, sizes = _price(program, hw)
    cubes, on_vector = program.cube_cores, program.core_count > program.cube_cores
    first_tick = _launch_ticks(hw, launch, cubes, on_vector, program.set_up, program.ranks)
    if l2_state != "cold":
        if l2_state == "warm":
            _run(program, hw, code, memory, sizes, NO_RECORDER, first_tick)
        elif tensors := [s.index for s in program.storages if s.level == isa.GM]:
            preload(memory, _as_held(program, tensors[0]))
        restart(memory)
    recorder = NO_RECORDER
    if record:
        recorder = start_recorder(*record, min(program.instruction_count, MAX_EVENTS) + 1)
    chip = _run(program, hw, code, memory, sizes, recorder, first_tick)
    end = chip.sync["end"].item()
    operations = code.operations[: code.stretches["stop"].item(code.starts.item(-1) - 1)]
    events = recorder.events[: recorder.window["recorded"][0]] if record else recorder.events
    counters = memory.counters[0]
    return Timing(
        program, hw, first_tick, end, counters, chip.cores, operations, events, chip.rounds
    )


@lru_cache(maxsize=256)
def _launch_ticks(
    hw: Hardware, launch: str, cubes: int, on_vector: bool, set_up: tuple[str, ...], ranks: int
) -> int:
    head = launch_us(hw, launch, cubes, on_vector, set_up)
    if ranks > 1:
        head += wiring(hw, ranks).engine.kernel
    return max(round(head * hw.cores.clock * TICKS), _ORIGIN)


def _as_held(program: Program, tensor: int) -> int:
    """A tensor that comes over the links is at first only what this rank sends."""
    sources = (
        r.source.tensor.index for r in program.rounds if r.destination.tensor.index == tensor
    )
    return next(sources, tensor)


@lru_cache(maxsize=256)
def _ticks_per_mac(families: tuple[str, ...], hw: Hardware) -> np.ndarray:
    return np.array([TICKS / hw.mac_rate(family) if family else 0.0 for family in families])


def _function_ticks(functions: list[VectorFunction], hw: Hardware) -> np.ndarray:
    return np.array([vector_cycles(function, hw) for function in functions], float) * TICKS


def _price(program: Program, hw: Hardware) -> tuple[Code, Memory, Sizes]:
    constants, storages = figures(hw), program.storage_table
    most, most_copies, loops = room_needed(program.instructions, hw.scalar.queue_depth)
    if most > MAX_DISTINCT_INSTRUCTIONS:
        raise too_many_distinct()
    code = Code(
        zero_records(most, records.OPERATION),
        np.zeros(len(program.routines) + 2 * loops, records.STRETCH),
        np.empty(len(program.routines), np.int64),
        program.core_calls,
        program.call_routines,
        program.call_origins,
    )
    copies = zero_records(most_copies, COPY)
    numbers = np.zeros((2, records.FLAGS + 2 * hw.flags.cross_core_ids), np.uint16)
    tables = Tables(
        *(program.instructions, program.operands, program.shifts, storages, program.routines),
        *(numbers, no_conflicts(len(storages))),
    )
    functions = _function_ticks(program.functions, hw) if program.functions else _NO_FUNCTIONS
    prices = Prices(*constants, _ticks_per_mac(program.draft.cube_types, hw), functions)
    sizes = Sizes(*_price_routines(tables, prices, code, copies, np.empty(most + 1, np.uint32)))
    users = program.core_count + link.channels(program, hw)
    return code, empty_memory(constants, storages, copies, sizes.blocks, users), sizes


def _run(
    program: Program,
    hw: Hardware,
    code: Code,
    memory: Memory,
    sizes: Sizes,
    recorder: Recorder,
    first_tick: int,
) -> Chip:
    advance: Callable[..., int] = _advance
    rounds = NO_ROUNDS
    links: tuple[link.Link, ...] = ()
    if program.ranks > 1:
        state, rounds = link.start_link(program, hw, first_tick)
        advance, links = _advance_with_link, (state,)
    chip, status = empty_chip(program, sizes, rounds), engine.PAUSED
    while status == engine.PAUSED:
        status = advance(code, chip, memory, recorder, first_tick, *links)
        if 0 < len(recorder.events) <= recorder.window["recorded"][0]:
            raise InputError(
                f"the kernel has more than the limit of {MAX_EVENTS} events to record; "
                "use a smaller problem or window"
            )
    if status == engine.TOO_LONG:
        limit = records.LAST_TICK // TICKS
        raise InputError(f"the kernel runs for more than the limit of {limit:.1e} cycles")
    if status == engine.DEADLOCKED:
        raise HazardError(_describe_deadlock(program, code, chip))
    return chip


def _describe_deadlock(program: Program, code: Code, chip: Chip) -> str:
    core, pipe = np.argwhere(chip.cores["queued"])[0].tolist()
    behind = chip.cores["head"][core, pipe] - chip.cores["first"][core, pipe]
    entry = pipe * records.RING + behind % records.RING
    row = code.operations["rows"][chip.queues["operation"][core, entry], 0]
    line = program.lines.get(program.instructions[row, isa.SOURCE], "")
    return (
        f"deadlock on {program.core_name(core)}: {isa.PIPES[pipe].upper()} waits at "
        f"`{describe_instruction(program, row)}` {line} for a flag that is never set, or whose "
        f"set cannot be issued past a full queue of {program.hw.scalar.queue_depth}"
    )
