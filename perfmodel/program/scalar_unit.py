"""The scalar unit: runs a body's loops, conditions and arithmetic, and finds where loops repeat.

While a loop is on trial, every register has a slope beside its value: how much more it will hold
one period later, where a period is a few passes. Each comparison says for how many periods its
answer stays the same. If a period ends with all registers moved by their slopes, then by induction
so do the following ones, and they issue the same instructions with only GM offsets shifted.
"""

from math import gcd
from typing import Any, NamedTuple

import numpy as np

from perfmodel.compiled import inlined, record, uint64
from perfmodel.program import isa

# The columns of a row of control. Jumps are relative, and AGAIN holds its own in REGISTER.
REGISTER, LEFT, RIGHT, JUMP = range(1, 5)
NO_LOOP = -1
_FEWEST_PASSES = 8  # shorter loops are left unrolled
_LONGEST_PERIOD = 1 << 12

_REGISTER = record(i8="value slope value_before slope_before")
# `loop` is the row of code of a loop of `length` passes. The period began at the instruction
# `first`, has `left` of its `passes` to go, and so far holds `repeats` times. The next period
# should have `wanted` passes.
_TRIAL = record(i8="loop length first passes left repeats wanted")


class ScalarUnit(NamedTuple):
    code: np.ndarray
    slots: np.ndarray  # of each counter
    registers: np.ndarray
    periods: np.ndarray  # by a loop's row: the passes in its period, or 0 if it has none
    trial: np.ndarray


def scalar_unit(code: np.ndarray, slots: np.ndarray, registers: int) -> ScalarUnit:
    periods, trial = np.empty(len(code), np.int64), np.zeros(1, _TRIAL)
    return ScalarUnit(code, slots, np.zeros(registers, _REGISTER), periods, trial)


@inlined
def begin(unit: ScalarUnit) -> None:
    """No loop is on trial, and each is first taken to repeat with every pass."""
    unit.trial[0].loop = NO_LOOP
    for row in range(len(unit.periods)):
        unit.periods[row] = 1


@inlined
def read(unit: ScalarUnit, code: int) -> tuple[int, int]:
    """The value and the slope of a number, or of ~register."""
    if code >= 0:
        return code, 0
    register = unit.registers[uint64(~code)]
    return register.value, register.slope


@inlined
def give_up(unit: ScalarUnit) -> None:
    """The passes of the loop on trial differ in more than their GM offsets."""
    if unit.trial[0].repeats:  # else the period is already known to be wrong, and so are slopes
        unit.trial[0].repeats = unit.trial[0].wanted = 0


@inlined
def _keep_sign(trial: Any, value: int, slope: int) -> None:
    """Repeat the period only while a value stays on its side of zero, or at zero."""
    if slope != 0 and (value == 0 or (value > 0) != (slope > 0)):
        trial.repeats = min(trial.repeats, (abs(value) + abs(slope) - 1) // abs(slope))


@inlined
def _come_round(trial: Any, stride: int, modulus: int) -> None:
    """Lengthen the period until its strides add up to a multiple of the modulus."""
    passes = trial.passes * (abs(modulus) // gcd(stride, modulus))
    trial.wanted *= passes // gcd(passes, trial.wanted)
    if trial.wanted > _LONGEST_PERIOD:
        trial.wanted = 0
    trial.repeats = 0


@inlined
def _arithmetic(op: int, left: int, right: int) -> int:
    if op == isa.ADD:
        return left + right
    if op == isa.SUBTRACT:
        return left - right
    if op == isa.MULTIPLY:
        return left * right
    if op == isa.DIVIDE:
        return left // right
    if op == isa.MODULO:
        return left % right
    if op == isa.MINIMUM:
        return min(left, right)
    if op == isa.MAXIMUM:
        return max(left, right)
    return 1 if (left == right if op == isa.EQUAL else left < right) else 0


@inlined
def _slope(unit: ScalarUnit, op: int, left: tuple[int, int], right: tuple[int, int]) -> int:
    (x, dx), (y, dy), trial = left, right, unit.trial[0]
    if op == isa.ADD or op == isa.SUBTRACT:
        return _arithmetic(op, dx, dy)
    if op == isa.MULTIPLY:
        if dx and dy:
            give_up(unit)
        return x * dy + y * dx
    if op == isa.DIVIDE or op == isa.MODULO:
        if dy or y == 0:
            give_up(unit)
        elif dx % y:
            _come_round(trial, dx, y)
        return dx // y if op == isa.DIVIDE else 0
    _keep_sign(trial, x - y, dx - dy)
    if op == isa.MINIMUM or op == isa.MAXIMUM:
        return dx if _arithmetic(op, x, y) == x else dy
    return 0


@inlined
def _end_trial(unit: ScalarUnit) -> None:
    if unit.trial[0].loop != NO_LOOP:
        unit.trial[0].loop = NO_LOOP
        for register in unit.registers:
            register.slope = 0


@inlined
def _begin_period(unit: ScalarUnit, loop: int, passes_left: int, row: int) -> None:
    """Put a loop on trial if it is long enough. Of two nested loops, the longer is tried."""
    trial, passes = unit.trial[0], unit.periods[loop]
    fewest = 2 * passes if trial.loop == loop else max(2 * passes, _FEWEST_PASSES)
    if passes == 0 or passes_left < fewest:
        if trial.loop == loop:
            _end_trial(unit)
        return
    if trial.loop != loop:
        if trial.loop != NO_LOOP and trial.length >= passes_left:
            return
        _end_trial(unit)
        trial.loop, trial.length = loop, passes_left
    trial.first, trial.repeats = row, passes_left // passes
    trial.passes = trial.left = trial.wanted = passes
    unit.registers[unit.code[loop, REGISTER]].slope = passes * unit.code[loop, RIGHT]
    for register in unit.registers:
        register.value_before, register.slope_before = register.value, register.slope


@inlined
def _end_period(unit: ScalarUnit) -> int:
    """Returns how often the period repeats, and moves the registers on to the end of the last."""
    trial = unit.trial[0]
    # A period in which a condition changes says nothing of how the counters go round.
    for counter in range(len(unit.slots) if trial.repeats > 1 else 0):
        moved = unit.registers[counter].value - unit.registers[counter].value_before
        if moved:
            _come_round(trial, moved, unit.slots[counter])
    for register in unit.registers:
        moved = register.value - register.value_before
        if moved != register.slope or moved != register.slope_before:
            trial.repeats = 0
            if moved == 0:  # written in an earlier period only
                register.slope = 0
    unit.periods[trial.loop], repeats = trial.wanted, max(trial.repeats, 1)
    for register in unit.registers:
        register.value += (repeats - 1) * register.slope
    return repeats


@inlined
def _begin_pass(unit: ScalarUnit, loop: int, row: int) -> int:
    """Returns the next row of code: the loop's first, or the one after it if it is over."""
    register, size, trial = unit.code[loop, REGISTER], unit.code[loop, RIGHT], unit.trial[0]
    left = read(unit, unit.code[loop, LEFT])[0] - unit.registers[register].value
    unit.registers[register + 1].value = min(size, left)
    if trial.loop == loop:
        if trial.left == 0 or left < size:
            _begin_period(unit, loop, left // size, row)
    elif left >= _FEWEST_PASSES * size:
        _begin_period(unit, loop, left // size, row)
    return loop + 1 if left > 0 else loop + unit.code[loop, JUMP]


@inlined
def control(unit: ScalarUnit, at: int, row: int) -> tuple[int, int, int]:
    """Run one row of control, with the instructions before `row` issued. Returns the next row of
    code; and, as `first` and `repeats`, how often the instructions from `first` run."""
    code, registers, trial = unit.code[uint64(at)], unit.registers, unit.trial[0]
    op = code[isa.OP]
    if op == isa.AGAIN:
        loop, first, repeats = at - code[REGISTER], trial.first, 1
        registers[unit.code[loop, REGISTER]].value += unit.code[loop, RIGHT]
        if trial.loop == loop:
            trial.left -= 1
            if trial.left == 0:
                repeats = _end_period(unit)
        return _begin_pass(unit, loop, row), first, repeats
    left, right, following = read(unit, code[LEFT]), read(unit, code[RIGHT]), at + 1
    register = registers[uint64(code[REGISTER])]
    if op == isa.REPEAT:
        if left[1]:
            give_up(unit)
        register.value = 0
        following = _begin_pass(unit, at, row)
    elif op == isa.WHEN:
        _keep_sign(trial, left[0], left[1])
        following = at + 1 if left[0] else at + code[JUMP]
    elif op == isa.ADVANCE:
        counter = registers[left[0]]
        register.value = counter.value = counter.value + 1 if counter.value + 1 < right[0] else 0
    else:
        register.value = _arithmetic(op, left[0], right[0])
        register.slope = _slope(unit, op, left, right) if left[1] or right[1] else 0
    return following, row, 1
