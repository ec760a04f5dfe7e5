"""The hazard checker: races, deadlocks, misused flags and overflows, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from perfmodel.errors import HazardError
from perfmodel.hazards import clocks
from perfmodel.program import isa
from perfmodel.program.listing import describe_flag, describe_instruction, describe_operand
from perfmodel.program.order import NONE, Order, find_order
from perfmodel.program.program import Program

_MOST_FOUND = 4096
_MOST_SHOWN = 6


class Hazard(NamedTuple):
    kind: str  # overflow, deadlock, race or flag
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def find_hazards(program: Program, order: Order | None = None) -> list[Hazard]:
    """Every distinct hazard, the gravest first. Repeats of one in the same lines are dropped."""
    if limits := list(_beyond_limits(program)):
        return limits[:_MOST_SHOWN]
    order = order or find_order(program)
    found: dict[Any, Hazard] = {}
    for key, hazard in (*_deadlocks(program, order), *_unordered(program, order)):
        found.setdefault(key, hazard)
    if not len(order.stuck):
        found.update(_left_set(program, order))
    rank = ("overflow", "deadlock", "race", "flag")
    return sorted(found.values(), key=lambda hazard: rank.index(hazard.kind))


def raise_hazards(hazards: list[Hazard]) -> None:
    if hazards:
        more = f"\nand {len(hazards) - _MOST_SHOWN} more" * (len(hazards) > _MOST_SHOWN)
        raise HazardError("\n".join(map(str, hazards[:_MOST_SHOWN])) + more)


def _source(program: Program, row: int) -> str:
    """The line that wrote an instruction, which all the passes of a Python loop share."""
    source = int(program.instructions[row, isa.SOURCE])
    return program.lines.get(source, str(source))


def _at_line(program: Program, row: int) -> str:
    line = program.lines.get(program.instructions[row, isa.SOURCE])
    return f" at {line}" if line else ""


def _where(program: Program, order: Order, step: int) -> str:
    row = order.rows[step]
    pipe = isa.PIPES[program.instructions[row, isa.PIPE]].upper()
    text = describe_instruction(program, row, order.calls[step], order.turns[step])
    return f"{program.core_name(order.cores[step])} {pipe} `{text}`{_at_line(program, row)}"


def _beyond_limits(program: Program) -> Iterator[Hazard]:
    table, hw = program.instructions, program.hw
    ops, ids = table[:, isa.OP], table[:, isa.VALUE]
    crosses = (ops == isa.SIGNAL) | (ops == isa.WAIT_SIGNAL)
    limits = np.where(crosses, hw.flags.cross_core_ids, hw.flags.ids)
    for row in np.flatnonzero((ops >= isa.SET_FLAG) & ((ids < 0) | (ids >= limits))).tolist():
        text = f"`{describe_instruction(program, row)}`{_at_line(program, row)}"
        yield Hazard("overflow", f"{text}: ids are from 0 to {limits[row] - 1}")
    mmads = np.flatnonzero(ops == isa.MMAD)
    c_and_a = program.operands[table[mmads, isa.FIRST, None] + [0, 1], isa.ROWS :]
    for row in mmads[(c_and_a > hw.cube.max_extent).any(axis=(1, 2))]:
        text = f"`{describe_instruction(program, row)}`{_at_line(program, row)}"
        yield Hazard("overflow", f"{text}: m, n and k are at most {hw.cube.max_extent}")


def _deadlocks(program: Program, order: Order) -> Iterator[tuple[object, Hazard]]:
    """Each stuck wait, with the set that cannot be reached, or the last that was."""
    table = program.instructions
    ran = np.zeros(len(order.rows), bool)
    ran[order.sequence] = True
    seen = set()
    for step in order.stuck.tolist():
        row = order.rows[step]
        if _source(program, row) in seen:
            continue
        seen.add(_source(program, row))
        op, pipe, id, other = table[row, : isa.FIRST]
        cause = "not every core reaches it" if op == isa.BARRIER else "no set is left for it"
        if op != isa.BARRIER:
            matches = (table[:, isa.OP] == op - isa.WAIT_FLAG + isa.SET_FLAG) & (
                table[:, isa.VALUE] == id
            )
            same = order.cores == order.cores[step]
            if op == isa.WAIT_SIGNAL:
                same = ~same & ((order.cores - order.cores[step]) % program.cube_cores == 0)
            else:
                matches &= (table[:, isa.PIPE] == other) & (table[:, isa.DETAIL] == pipe)
            sets = np.flatnonzero(same & matches[order.rows])
            if len(unreached := sets[~ran[sets]]):
                cause = f"its set, {_where(program, order, unreached[0])}, is never reached"
            elif len(sets):
                cause += f"; the last was {_where(program, order, sets[-1])}"
        hazard = Hazard("deadlock", f"{_where(program, order, step)} waits for ever: {cause}")
        yield ("deadlock", _source(program, row)), hazard


def _left_set(program: Program, order: Order) -> Iterator[tuple[object, Hazard]]:
    ops = program.instructions[:, isa.OP]
    is_set = ((ops >= isa.SET_FLAG) & (ops < isa.WAIT_FLAG))[order.rows]
    for step in np.flatnonzero(is_set & (order.partners == NONE))[:_MOST_FOUND]:
        message = f"{_where(program, order, step)} is left set when the kernel ends"
        yield ("left", _source(program, order.rows[step])), Hazard("flag", message)


def _unordered(program: Program, order: Order) -> Iterator[tuple[object, Hazard]]:
    seen = set()
    for kind, first, second, first_operand, second_operand in _follow(program, order).tolist():
        key = (kind, *sorted(_source(program, order.rows[step]) for step in (first, second)))
        if key in seen:
            continue
        seen.add(key)
        one, other = _where(program, order, first), _where(program, order, second)
        if kind == clocks.SET_TWICE:
            flag = describe_flag(program, order.rows[second])
            yield key, Hazard("flag", f"{flag} may be set while still set: {one}, then {other}")
            continue
        storage = program.storages[program.operands[second_operand, isa.STORAGE]]
        if kind == clocks.OVERFLOW:
            box = describe_operand(program, first_operand, order.calls[first], order.turns[first])
            yield key, Hazard("overflow", f"{one}: {box} lies outside {storage}")
        else:
            message = f"on {storage.name} in {isa.LEVELS[storage.level].upper()}, no flag orders"
            yield key, Hazard("race", f"{message} {one} and {other}")


def _follow(program: Program, order: Order) -> np.ndarray:
    storages = program.storage_table
    pipes = order.cores * np.int16(isa.PIPE_COUNT) + program.instructions[order.rows, isa.PIPE]
    active = np.bincount(pipes, minlength=1) > 0
    lanes, lane_count = (active.cumsum(dtype=np.int16) - np.int16(1))[pipes], int(active.sum())
    copies = np.where(storages[:, isa.LEVEL] == isa.GM, 1, program.core_count)
    cells = storages[:, isa.GRID : isa.GRID + 3].prod(axis=1) * copies * storages[:, isa.IS_WRITTEN]
    found, held = np.empty((_MOST_FOUND, 5), np.int64), np.empty(len(order.rows), np.int32)
    room = 1
    while True:
        pending = np.empty((room * (256 + 4 * lane_count), lane_count), np.int32)
        count = clocks.follow(
            order.sequence, order.rows, order.turns, order.calls, order.cores, lanes,
            order.partners, order.earlier, program.instructions, program.operands, program.shifts,
            program.call_origins, storages,
            cells.cumsum() - cells, program.cube_cores, program.hw.flags.cross_core_count,
            np.zeros((lane_count, lane_count), np.int32), pending, np.arange(len(pending)), held,
            np.zeros(cells.sum(), np.int32), np.zeros(room << 18, clocks.ACCESS),
            np.zeros(3, np.int64), found,
        )  # fmt: skip
        if count != clocks.OUT_OF_ROOM:
            return found[:count]
        room *= 8
