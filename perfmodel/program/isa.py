"""The instruction set, and the columns of the integer tables that hold a program."""

PIPES = ("mte2", "mte1", "cube", "fixpipe", "vector", "mte3")
MTE2, MTE1, CUBE, FIXPIPE, VECTOR, MTE3 = range(6)
PIPE_COUNT = len(PIPES)

# Named as in the spec's `buffers`.
LEVELS = ("gm", "l1", "l0a", "l0b", "l0c", "ub", "bias_table", "fixpipe", "l0a_scale", "l0b_scale")
GM, L1, L0A, L0B, L0C, UB, BIAS_TABLE, FIXPIPE_BUFFER, L0A_SCALE, L0B_SCALE = range(10)

LAYOUTS = ("ND", "DN", "NZ", "ZN")
ND, DN, NZ, ZN = range(4)

# (source, destination) of a copy: its pipe, and its name in the spec's `paths`.
COPY_PATHS = {
    (GM, L1): (MTE2, "gm_to_l1"),
    (L1, L0A): (MTE1, "l1_to_l0a"),
    (L1, L0B): (MTE1, "l1_to_l0b"),
    (L1, BIAS_TABLE): (MTE1, "l1_to_bias_table"),
    (L1, L0A_SCALE): (MTE1, "l1_to_scale"),
    (L1, L0B_SCALE): (MTE1, "l1_to_scale"),
    (L1, FIXPIPE_BUFFER): (FIXPIPE, "l1_to_fixpipe"),
    (GM, UB): (MTE2, "gm_to_ub"),
    (UB, GM): (MTE3, "ub_to_gm"),
}
FIXPIPE_PATHS = {(L0C, GM): (FIXPIPE, "l0c_to_gm"), (L0C, UB): (FIXPIPE, "l0c_to_ub")}

# Work, then synchronisation: these reach the pipes.
COPY, FILL, MMAD, FIX, COMPUTE = range(5)
SET_FLAG, SET_UNIT, SIGNAL, WAIT_FLAG, WAIT_UNIT, WAIT_SIGNAL, BARRIER = range(5, 12)
MNEMONICS = (
    *("copy", "fill", "mmad", "fixpipe", "vector"),
    *("set_flag", "set_unit", "signal", "wait_flag", "wait_unit", "wait_signal", "barrier"),
)
# Control and arithmetic: the scalar unit keeps these to itself.
REPEAT, AGAIN, WHEN, ADVANCE = range(12, 16)
ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO, MINIMUM, MAXIMUM, EQUAL, LESS = range(16, 25)

# An instruction.
#   work:    VALUE is "start afresh" for an MMAD and "add atomically" for a fixpipe. DETAIL is a
#            vector function's index, or a fixpipe's RELU and SECOND_CORE bits. Of its COUNT
#            operands, which start at FIRST, the first WRITES are destinations.
#   flags:   VALUE is the id and DETAIL the other pipe.
#   signals: VALUE is the id and DETAIL the vector core, 0 or 1, or OWN_CUBE on a vector core.
# In a body VALUE may name a register, as ~index. SOURCE is the row in the body that it came from.
OP, PIPE, VALUE, DETAIL, FIRST, COUNT, WRITES, SOURCE = range(8)
CODE_WIDTH, INSTRUCTION_WIDTH = 7, 8
RELU, SECOND_CORE = 1, 2
OWN_CUBE = -1

# An operand: a box in a storage. The plane is a batch in GM and a slot on chip. To each offset in
# GM a call adds the argument that its ORIGIN column names; argument 0 is always zero.
STORAGE, ORIGIN_PLANE, ORIGIN_ROW, ORIGIN_COLUMN, PLANE, ROW, COLUMN = range(7)
PLANES, ROWS, COLUMNS = range(7, 10)
OPERAND_WIDTH = 10

# A storage. Its SHAPE, the shape of its blocks and their count on each axis take three columns
# each. Blocks are the grid on which L2 and the race checker keep their books. Where rows are
# read in pieces shorter than what L2 fetches on a miss, one block holds READS_TO_A_FILL of them.
LEVEL, BITS, LAYOUT, IS_INPUT, BYPASS, IS_WRITTEN, FIRST_BLOCK, READS_TO_A_FILL = range(8)
SHAPE, BLOCK, GRID = 8, 11, 14
STORAGE_WIDTH = 17

# Registers: the slot counters, which run on across calls; a call's arguments; then the rest.
MAX_COUNTERS, MAX_ARGUMENTS = 32, 48
