"""Expanding calls of bodies into routines, whose instructions hold numbers and no registers.

Calls that agree in their body, their slot counters and every argument but the GM origins share
one routine, and the passes of a loop that differ only in their GM offsets are stored once. So a
kernel of a billion instructions expands to a few hundred.
"""

from typing import NamedTuple

import numpy as np

from perfmodel.compiled import compiled, inlined, uint64
from perfmodel.program import isa
from perfmodel.program.blocks import lay_blocks
from perfmodel.program.calls import FIRST_ROW, KEYED, STOP_ROW, Calls
from perfmodel.program.scalar_unit import ScalarUnit, begin, control, give_up, read

MAX_STEPS = 1 << 27  # of the scalar unit, against loops that issue nothing
OUT_OF_ROOM = -1
_MOST_COUNTED = 1 << 61
_LARGEST = 2**31 - 1
# The totals of an expansion.
ROUTINES, ROWS, OPERANDS, STEPS, RUN = range(5)
# A row of keys ends with its routine's length, and the routine that last followed it.
_LENGTH, _FOLLOWER = -2, -1
_NO_ROUTINE = -1


class Source(NamedTuple):
    templates: np.ndarray  # the operands of the bodies' code
    bodies: np.ndarray
    storages: np.ndarray
    fill: int  # the bytes that L2 fetches on a miss


class Expansion(NamedTuple):
    instructions: np.ndarray
    operands: np.ndarray
    shifts: np.ndarray
    routines: np.ndarray
    keys: np.ndarray  # a routine's body, counters and arguments; then its counters after
    table: np.ndarray  # a hash table of those
    totals: np.ndarray


def empty_expansion(calls: Calls, counters: int, room: int) -> Expansion:
    most = min(len(calls.bodies), room) + 1
    return Expansion(
        np.empty((room, isa.INSTRUCTION_WIDTH), np.int32),
        np.empty((2 * room, isa.OPERAND_WIDTH), np.int32),
        np.empty((2 * room, 3), np.int32),
        np.empty(most + 1, np.int64),
        np.empty((most, 3 + 2 * counters + calls.arguments.shape[1]), np.int64),
        np.zeros(2 << most.bit_length(), np.int32),
        np.zeros(RUN + 1, np.int64),
    )


@inlined
def _field(unit: ScalarUnit, code: int) -> tuple[int, int]:
    """A value and its slope. What a field cannot hold saturates, for the checker to find."""
    if code >= 0:
        return code, 0
    value, slope = read(unit, code)
    return max(min(value, _LARGEST), -_LARGEST), max(min(slope, _LARGEST), -_LARGEST)


@inlined
def _issue(source: Source, unit: ScalarUnit, out: Expansion, at: int) -> None:
    """Write out one instruction with its registers read. One clipped to nothing is dropped."""
    code, row, first = unit.code[uint64(at)], out.totals[ROWS], out.totals[OPERANDS]
    instruction, count = out.instructions[uint64(row)], code[isa.COUNT]
    for column in range(isa.CODE_WIDTH):
        instruction[column] = code[column]
    instruction[isa.VALUE], varies = _field(unit, code[isa.VALUE])
    instruction[isa.FIRST], instruction[isa.SOURCE] = first, at
    instruction[isa.PASSES], instruction[isa.LOOP_ROWS] = 1, 0
    for index in range(count):
        template = source.templates[uint64(code[isa.FIRST] + index)]
        operand, shifts = out.operands[uint64(first + index)], out.shifts[uint64(first + index)]
        in_gm = source.storages[uint64(template[isa.STORAGE]), isa.LEVEL] == isa.GM
        for column in range(isa.PLANE):
            operand[column] = template[column]
        for axis in range(3):
            operand[isa.PLANE + axis], shift = _field(unit, template[isa.PLANE + axis])
            operand[isa.PLANES + axis], growth = _field(unit, template[isa.PLANES + axis])
            shifts[axis] = shift
            varies |= growth | (0 if in_gm else shift)
    if varies:
        give_up(unit)
    if count == 0 or not is_empty(out.operands, uint64(first)):
        out.totals[ROWS], out.totals[OPERANDS] = row + 1, first + count


@inlined
def _close_loop(out: Expansion, first: int, passes: int) -> int:
    """Make a loop of the instructions from `first`. Returns how many more are run for it."""
    stop = out.totals[ROWS]
    for row in range(first, stop):
        out.instructions[row, isa.PASSES] = passes
        out.instructions[row, isa.LOOP_ROWS] = stop - first if row == stop - 1 else 0
    return (passes - 1) * (stop - first)


@inlined
def _has_room(out: Expansion, operands: int) -> bool:
    has_row = out.totals[ROWS] < len(out.instructions)
    return has_row and out.totals[OPERANDS] + operands <= len(out.operands)


@inlined
def _run_body(source: Source, unit: ScalarUnit, out: Expansion, body: int) -> int:
    """Write out a routine. Returns how many instructions it runs, or OUT_OF_ROOM."""
    at, stop, totals = source.bodies[body, FIRST_ROW], source.bodies[body, STOP_ROW], out.totals
    length, steps = -totals[ROWS], totals[STEPS]
    while at < stop:
        code, steps = unit.code[uint64(at)], steps + 1
        if isa.is_control(code[isa.OP]):
            at, first, passes = control(unit, at, totals[ROWS])
            if passes > 1:
                length = min(length + _close_loop(out, first, passes), _MOST_COUNTED)
            if steps > MAX_STEPS:
                return OUT_OF_ROOM
        elif _has_room(out, code[isa.COUNT]):
            _issue(source, unit, out, at)
            at += 1
        else:
            return OUT_OF_ROOM
    totals[STEPS] = steps
    return length + totals[ROWS]


@inlined
def is_empty(operands: np.ndarray, at: int) -> bool:
    return min(operands[at, isa.PLANES], operands[at, isa.ROWS], operands[at, isa.COLUMNS]) <= 0


@inlined
def _find(keys: np.ndarray, table: np.ndarray, candidate: int, width: int) -> int:
    """The routine whose key equals the candidate's, which is entered if there is none."""
    code = 0
    for column in range(width):
        code = code * 8191 + keys[candidate, column]
    place = code * 0x2545F4914F6CDD1D >> 32
    while True:
        place = (place + 1) & (len(table) - 1)
        if table[place] == 0:
            table[place] = candidate + 1
        found, same = table[place] - 1, True
        for column in range(width):
            same &= keys[found, column] == keys[candidate, column]
        if same:
            return found


@inlined
def _clear_shifts(out: Expansion) -> None:
    """Passes that were tried and left unrolled have no use for theirs."""
    for row in range(out.totals[ROWS]):
        instruction = out.instructions[uint64(row)]
        for index in range(instruction[isa.COUNT] if instruction[isa.PASSES] == 1 else 0):
            for axis in range(3):
                out.shifts[uint64(instruction[isa.FIRST] + index), axis] = 0


@inlined
def _has_keyed(arguments: np.ndarray, keyed: int, key: np.ndarray) -> bool:
    """Whether a call's keyed arguments are those of a key."""
    differs, column = 0, uint64(0)
    while keyed:
        differs |= (arguments[column] ^ key[column]) & -(keyed & 1)
        keyed, column = keyed >> 1, column + uint64(1)
    return differs == 0


@inlined
def _keep_origins(arguments: np.ndarray, keyed: int) -> None:
    """The keyed arguments are now in the routine."""
    column = uint64(0)
    while keyed:
        arguments[column] &= (keyed & 1) - 1
        keyed, column = keyed >> 1, column + uint64(1)


@inlined
def _add_routine(
    source: Source, unit: ScalarUnit, out: Expansion, key: np.ndarray, width: int
) -> bool:
    """Write out the routine of a new key, which is `width` long. False if it does not fit."""
    held, registers, totals = len(unit.slots), unit.registers, out.totals
    for counter in range(held):
        registers[counter].value = key[1 + counter]
    for column in range(width - 1 - held):
        registers[isa.MAX_COUNTERS + column].value = key[1 + held + column]
    key[_LENGTH] = length = _run_body(source, unit, out, key[0])
    for counter in range(held):
        key[width + counter] = registers[counter].value
    totals[ROUTINES] += 1
    out.routines[totals[ROUTINES]] = totals[ROWS]
    return length != OUT_OF_ROOM and totals[ROUTINES] < len(out.keys)


@inlined
def _look_up(
    source: Source, unit: ScalarUnit, out: Expansion, body: int, arguments: np.ndarray, before: int
) -> int:
    """The routine of a call that follows another routine, or none. It may be new, or not fit."""
    held, keys, new = len(unit.slots), out.keys, out.totals[ROUTINES]
    width, key, keyed = 1 + held + len(arguments), keys[new], source.bodies[body, KEYED]
    key[0] = body
    for counter in range(held):
        key[1 + counter] = unit.slots[counter] - 1 if before < 0 else keys[before, width + counter]
    for column in range(len(arguments)):
        key[1 + held + column] = arguments[column] * (keyed >> column & 1)
    routine = _find(keys, out.table, new, width)
    if routine == new:
        key[_FOLLOWER] = _NO_ROUTINE
        if not _add_routine(source, unit, out, key, width):
            return OUT_OF_ROOM
    return routine


@compiled
def expand(source: Source, unit: ScalarUnit, calls: Calls, out: Expansion) -> bool:
    """Give each call its routine, writing out those that are new. False if they do not fit."""
    held, keys, totals, run = len(unit.slots), out.keys, out.totals, 0
    begin(unit)
    out.routines[0] = 0
    for core in range(len(calls.starts) - 1):
        before = _NO_ROUTINE
        for call in range(calls.starts[core], calls.starts[core + 1]):
            body, arguments = calls.bodies[uint64(call)], calls.arguments[uint64(call)]
            keyed = source.bodies[uint64(body), KEYED]
            # What followed last time has the right counters, and is mostly right again.
            routine = keys[uint64(before), _FOLLOWER] if before >= 0 else _NO_ROUTINE
            key = keys[uint64(max(routine, 0))]
            if routine < 0 or key[0] != body or not _has_keyed(arguments, keyed, key[1 + held :]):
                routine = _look_up(source, unit, out, body, arguments, before)
                if routine == OUT_OF_ROOM:
                    return False
                if before >= 0:
                    keys[before, _FOLLOWER] = routine
            _keep_origins(arguments, keyed)
            before = calls.bodies[uint64(call)] = routine
            run = min(run + keys[uint64(routine), _LENGTH], _MOST_COUNTED)
    totals[RUN] = run
    _clear_shifts(out)
    lay_blocks(source.storages, out.instructions, totals[ROWS], out.operands, source.fill)
    return True
