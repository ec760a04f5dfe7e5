"""The instruction set, and the columns of the integer tables that hold a program."""

from collections.abc import Sequence
from typing import Any

from numba.extending import register_jitable

from perfmodel.machine import topology

PIPES, PIPE_COUNT = topology.PIPES, len(topology.PIPES)
MTE2, MTE1, MTE3 = topology.MTE2, topology.MTE1, topology.MTE3
CUBE, FIXPIPE, VECTOR = topology.CUBE, topology.FIXPIPE, topology.VECTOR
LEVELS = tuple(memory.name for memory in topology.MEMORIES)
GM, L1, UB = topology.GM, topology.L1, topology.UB
L0A, L0B, L0C = topology.L0A, topology.L0B, topology.L0C
BIAS_TABLE, FIXPIPE_BUFFER = topology.BIAS_TABLE, topology.FIXPIPE_BUFFER
L0A_SCALE, L0B_SCALE = topology.L0A_SCALE, topology.L0B_SCALE

LAYOUTS = ("ND", "DN", "NZ", "ZN")
ND, DN, NZ, ZN = range(4)

# Work, then synchronisation: these reach the pipes.
COPY, FILL, MMAD, FIX, COMPUTE = range(5)
SET_FLAG, SET_UNIT, SIGNAL, WAIT_FLAG, WAIT_UNIT, WAIT_SIGNAL, BARRIER = range(5, 12)
COMMIT, WAIT_ROUND, ROUND = range(12, 15)  # a ROUND is the link pipe's, and no core issues it
MNEMONICS = (
    *("copy", "fill", "mmad", "fixpipe", "vector"),
    *("set_flag", "set_unit", "signal", "wait_flag", "wait_unit", "wait_signal", "barrier"),
    *("commit", "wait_round", "round"),
)
# Control and arithmetic: the scalar unit keeps these to itself.
REPEAT, AGAIN, WHEN, ADVANCE = range(15, 19)
ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO, MINIMUM, MAXIMUM, EQUAL, LESS = range(19, 28)

# An instruction.
#   work:    VALUE is "start afresh" for an MMAD and "add atomically" for a move. DETAIL is a
#            vector function's index, or a move's RELU, SECOND_CORE and TRANSPOSE bits. Of its
#            COUNT operands, which start at FIRST, the first WRITES are destinations.
#   flags:   VALUE is the id and DETAIL the other pipe.
#   signals: VALUE is the id and DETAIL the vector core, 0 or 1, or OWN_CUBE on a vector core.
#   rounds:  VALUE is the round that is committed or awaited. A ROUND's own number is its DETAIL.
# In a body VALUE may name a register, as ~index. SOURCE is the row in the body that it came from.
# It runs in each of its loop's PASSES, and a loop's last instruction gives its length, LOOP_ROWS.
OP, PIPE, VALUE, DETAIL, FIRST, COUNT, WRITES, SOURCE, PASSES, LOOP_ROWS = range(10)
CODE_WIDTH, INSTRUCTION_WIDTH = 7, 10
RELU, SECOND_CORE, TRANSPOSE = 1, 2, 4
OWN_CUBE = -1

# An operand: a box in a storage. The plane is a batch in GM and a slot on chip. To each offset in
# GM a call adds the argument that its ORIGIN column names; argument 0 is always zero.
STORAGE, ORIGIN_PLANE, ORIGIN_ROW, ORIGIN_COLUMN, PLANE, ROW, COLUMN = range(7)
PLANES, ROWS, COLUMNS = range(7, 10)
OPERAND_WIDTH = 10

# A storage. Its SHAPE, the shape of its blocks and their count on each axis take three columns
# each. Blocks are the grid on which L2 and the race checker keep their books. Where rows are
# read in pieces shorter than what L2 fetches on a miss, one block holds READS_TO_A_FILL of them.
# STRIDE is the elements from one plane, row and column to the next. A slice with steps has a
# storage of its own, whose boxes take every STEP-th place of its BASE, from a corner in that.
LEVEL, BITS, LAYOUT, IS_INPUT, BYPASS, IS_WRITTEN, FIRST_BLOCK, READS_TO_A_FILL, BASE = range(9)
SHAPE, STRIDE, STEP, BLOCK, GRID = range(9, 24, 3)
# A buffer's SIZE bytes begin at its ADDRESS, with a GAP before the later half of its SLOTS.
ADDRESS, SIZE, SLOTS, GAP = range(24, 28)
STORAGE_WIDTH = 28

# Registers: the slot counters, which run on across calls; a call's arguments; then the rest.
MAX_COUNTERS, MAX_ARGUMENTS = 32, 48


def _set_of(*members: int) -> int:
    return sum(1 << member for member in members)


# The predicates take a number or an array, in Python and in compiled code.
_predicate = register_jitable(forceinline=True, _nrt=False)
_WORK = _set_of(COPY, FILL, MMAD, FIX, COMPUTE)
_SETS, _WAITS = _set_of(SET_FLAG, SET_UNIT, SIGNAL), _set_of(WAIT_FLAG, WAIT_UNIT, WAIT_SIGNAL)
_CHIP_WIDE = _set_of(BARRIER, COMMIT, WAIT_ROUND)
_ISSUED = _WORK | _SETS | _WAITS | _CHIP_WIDE
SET_OF_WAIT = {WAIT_FLAG: SET_FLAG, WAIT_UNIT: SET_UNIT, WAIT_SIGNAL: SIGNAL}


@_predicate
def is_work(op: Any) -> Any:
    return _WORK >> op & 1 == 1


@_predicate
def is_set(op: Any) -> Any:
    """Sets a flag or a unit flag, or sends a signal."""
    return _SETS >> op & 1 == 1


@_predicate
def is_wait(op: Any) -> Any:
    """Waits for one of those. A barrier is neither a set nor a wait."""
    return _WAITS >> op & 1 == 1


@_predicate
def is_unit(op: Any) -> Any:
    return (op == SET_UNIT) | (op == WAIT_UNIT)


@_predicate
def is_signal(op: Any) -> Any:
    """Either end of a flag between two cores."""
    return (op == SIGNAL) | (op == WAIT_SIGNAL)


@_predicate
def is_chip_wide(op: Any) -> Any:
    """Orders a core against more than its own cluster."""
    return _CHIP_WIDE >> op & 1 == 1


@_predicate
def is_control(op: Any) -> Any:
    """Stays in the scalar unit."""
    return _ISSUED >> op & 1 == 0


@_predicate
def is_fractal(layout: Any) -> Any:
    return (layout == NZ) | (layout == ZN)


@_predicate
def is_transposed(layout: Any) -> Any:
    return (layout == DN) | (layout == ZN)


@_predicate
def vector_core_of(detail: int, operand: int) -> int:
    """The vector core in whose UB a fixpipe's first or second operand lies."""
    return (1 if detail & SECOND_CORE else 0) + operand


def share_out(planes: Any, first_extents: Sequence[int]) -> tuple[Any, Any]:
    """What a fixpipe to both vector cores gives each. The second has the rest of the source."""
    _, rows, columns = first_extents
    rest = planes[:, rows:] if columns == planes.shape[2] else planes[:, :, columns:]
    return planes[:, :rows, :columns], rest
