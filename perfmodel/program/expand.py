"""The scalar unit: runs each body's loops and conditions, leaving straight-line routines.

Calls that agree in their body, their slot counters and every argument but the GM origins share
one routine. So a kernel of a billion instructions expands to a few thousand.
"""

import numpy as np

from perfmodel.compiled import compiled, inlined, int64
from perfmodel.program import isa

MAX_BLOCKS = 1 << 19  # of one tensor
MAX_STEPS = 1 << 27  # of the scalar unit, against loops that issue nothing
OUT_OF_ROOM = -1


@inlined
def _value(code: int, registers: np.ndarray) -> int:
    return code if code >= 0 else registers[~code]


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
def _control(code: np.ndarray, at: int, registers: np.ndarray) -> int:
    """Run one scalar instruction, and return the next row. Jumps are relative."""
    op, register = code[at, 0], code[at, 1]
    if op == isa.AGAIN:
        start = at - register
        register, size = code[start, 1], code[start, 3]
        registers[register] += size
        left = _value(code[start, 2], registers) - registers[register]
        registers[register + 1] = min(size, left)
        return start + 1 if left > 0 else at + 1
    left, right = _value(code[at, 2], registers), _value(code[at, 3], registers)
    if op == isa.REPEAT:
        registers[register], registers[register + 1] = 0, min(left, right)
        return at + 1 if left > 0 else at + code[at, 4]
    if op == isa.WHEN:
        return at + 1 if left != 0 else at + code[at, 4]
    if op == isa.ADVANCE:
        registers[left] = registers[left] + 1 if registers[left] + 1 < right else 0
        registers[register] = registers[left]
    else:
        registers[register] = _arithmetic(op, left, right)
    return at + 1


@inlined
def _issue(
    code: np.ndarray,
    at: int,
    templates: np.ndarray,
    registers: np.ndarray,
    instructions: np.ndarray,
    row: int,
    operands: np.ndarray,
    first: int,
) -> bool:
    """Write out one instruction with its registers read. One clipped to nothing is dropped."""
    for column in range(isa.CODE_WIDTH):
        instructions[row, column] = code[at, column]
    instructions[row, isa.VALUE] = _value(code[at, isa.VALUE], registers)
    instructions[row, isa.FIRST], instructions[row, isa.SOURCE] = first, at
    for index in range(code[at, isa.COUNT]):
        template = code[at, isa.FIRST] + index
        for column in range(isa.PLANE):
            operands[first + index, column] = templates[template, column]
        for column in range(isa.PLANE, isa.OPERAND_WIDTH):
            operands[first + index, column] = _value(templates[template, column], registers)
    return code[at, isa.COUNT] == 0 or not is_empty(operands, first)


@inlined
def is_empty(operands: np.ndarray, at: int) -> bool:
    return min(operands[at, isa.PLANES], operands[at, isa.ROWS], operands[at, isa.COLUMNS]) <= 0


@inlined
def _find(keys: np.ndarray, table: np.ndarray, candidate: int, width: int) -> int:
    """The routine whose key equals the candidate's, which is entered if there is none."""
    code = 0
    for column in range(width):
        code = (code + keys[candidate, column]) * 0x2545F4914F6CDD1D
    place = code >> 32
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
def _lay_blocks(
    storages: np.ndarray, instructions: np.ndarray, rows: int, operands: np.ndarray, fill: int
) -> None:
    """Give each tensor a grid of blocks as large as its largest write, or else read."""
    for row in range(rows):
        for index in range(instructions[row, isa.COUNT]):
            at = instructions[row, isa.FIRST] + index
            tensor = storages[operands[at, isa.STORAGE], isa.BASE]
            written = index < instructions[row, isa.WRITES]
            if written and not storages[tensor, isa.IS_WRITTEN]:
                storages[tensor, isa.IS_WRITTEN] = 1
                for axis in range(3):
                    storages[tensor, isa.BLOCK + axis] = 0
            if written or not storages[tensor, isa.IS_WRITTEN]:
                for axis in range(3):
                    extent = int64(operands[at, isa.PLANES + axis])
                    storages[tensor, isa.BLOCK + axis] = max(
                        storages[tensor, isa.BLOCK + axis], extent
                    )
    for view in range(len(storages)):  # what a step skips must lie in other blocks
        for axis in range(3):
            if storages[view, isa.STEP + axis] > 1:
                storages[storages[view, isa.BASE], isa.BLOCK + axis] = 1
    for tensor in range(len(storages)):
        layout, cached = storages[tensor, isa.LAYOUT], not storages[tensor, isa.BYPASS]
        if not isa.is_fractal(layout) and cached and not storages[tensor, isa.IS_WRITTEN]:
            inner = isa.BLOCK + (2 if layout == isa.ND else 1)
            bits = max(storages[tensor, inner] * storages[tensor, isa.BITS], 1)
            storages[tensor, isa.READS_TO_A_FILL] = max(8 * fill // bits, 1)
            storages[tensor, inner] *= storages[tensor, isa.READS_TO_A_FILL]
        while True:
            blocks, widest = 1.0, 0
            for axis in range(3):
                size, block = storages[tensor, isa.SHAPE + axis], storages[tensor, isa.BLOCK + axis]
                if block == 0 or storages[tensor, isa.LEVEL] != isa.GM:
                    block = size if axis else 1
                storages[tensor, isa.BLOCK + axis] = block
                storages[tensor, isa.GRID + axis] = (size + block - 1) // block
                blocks *= storages[tensor, isa.GRID + axis]
                if storages[tensor, isa.GRID + axis] > storages[tensor, isa.GRID + widest]:
                    widest = axis
            if blocks <= MAX_BLOCKS:
                break
            storages[tensor, isa.BLOCK + widest] *= 2


@compiled
def expand(
    code: np.ndarray,
    templates: np.ndarray,
    bodies: np.ndarray,
    counters: np.ndarray,
    calls: np.ndarray,
    call_cores: np.ndarray,
    call_routines: np.ndarray,
    registers: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
    routines: np.ndarray,
    instructions: np.ndarray,
    operands: np.ndarray,
    storages: np.ndarray,
    fill: int,
) -> tuple[int, int, int]:
    """Fill the routines, and return the counts of routines, operands and instructions run.

    A row of `bodies` is its first row of code, its last and its keyed arguments. `call_routines`
    comes in holding each call's body. Keyed arguments are zeroed in `calls`, leaving the origins.
    """
    held, arguments = len(counters), calls.shape[1]
    width = 1 + held + arguments
    count, rows, used, steps, total = 0, 0, 0, 0, 0
    routines[0] = 0
    for call in range(len(calls)):
        if call == 0 or call_cores[call] != call_cores[call - 1]:
            for counter in range(held):
                registers[counter] = counters[counter] - 1
        body = call_routines[call]
        keys[count, 0] = body
        for counter in range(held):
            keys[count, 1 + counter] = registers[counter]
        for column in range(arguments):
            value = calls[call, column] * (bodies[body, 2] >> column & 1)
            keys[count, 1 + held + column] = registers[isa.MAX_COUNTERS + column] = value
            calls[call, column] -= value
        routine = _find(keys, table, count, width)
        if routine == count:
            at = bodies[body, 0]
            while at < bodies[body, 1]:
                steps += 1
                if isa.is_control(code[at, isa.OP]):
                    at = _control(code, at, registers)
                    if steps > MAX_STEPS:
                        return OUT_OF_ROOM, 0, 0
                    continue
                if rows == len(instructions) or used + code[at, isa.COUNT] > len(operands):
                    return OUT_OF_ROOM, 0, 0
                if _issue(code, at, templates, registers, instructions, rows, operands, used):
                    rows, used = rows + 1, used + code[at, isa.COUNT]
                at += 1
            count += 1
            if count == len(keys):
                return OUT_OF_ROOM, 0, 0
            routines[count] = rows
            for counter in range(held):
                keys[routine, width + counter] = registers[counter]
        for counter in range(held):
            registers[counter] = keys[routine, width + counter]
        call_routines[call] = routine
        total += routines[routine + 1] - routines[routine]
    _lay_blocks(storages, instructions, rows, operands, fill)
    return count, used, total
