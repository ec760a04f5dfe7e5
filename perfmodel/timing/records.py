"""The engine's unit of time, and the records that its cores work on."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, record
from perfmodel.machine.schema import MAX_FLAG_IDS, MAX_QUEUE_DEPTH
from perfmodel.program import isa
from perfmodel.program.flags import flags_per_core

TICKS = 256  # to a cycle
NEVER = np.iinfo(np.int64).max
NONE = -1
# Each core has two flows of transfers: 2·core reads and 2·core + 1 writes. In a tournament, a
# flow's key is a time followed by its number.
FLOW_BITS = 12
FLOW_MASK = (1 << FLOW_BITS) - 1
LAST_TICK = 1 << (61 - FLOW_BITS)
FLAGS = flags_per_core(MAX_FLAG_IDS)
RING = MAX_QUEUE_DEPTH  # a power of two


@inlined
def ticks(time: float) -> int:
    """Rounded up, so that no pipe ever beats its rate."""
    return int(min(time, LAST_TICK) + 0.999)


# An instruction with the wait before it and the set after it, which cost no pipe time: `entries`
# of a queue in all. It can be issued once the one `reach` before it on its pipe has started.
# `unit` marks a wait on the unit flag, and `plain` an operation that `run_ahead` can time.
WORK, IDLE, READ, WRITE, FOLLOW, SIGNAL, WAIT_SIGNAL, BARRIER = range(8)
# `rows` are those of its entries; `row` and `turn` are the place of the instruction itself.
OPERATION = record(
    ("rows", "u4", (3,)),
    i8="issue occupancy latency",
    u4="row turn detail",
    u2="wait set",
    u1="kind pipe entries reach unit plain wakes",
)
# Operations that run `passes` times in a row. A routine is a list of stretches, up to one that
# `ends` it. `work` is their time on each pipe, transfers aside, and `issue` on the scalar unit.
STRETCH = record(("work", "i8", (isa.PIPE_COUNT,)), i8="first stop passes ends issue")


@inlined
def is_transfer(operation: Any) -> bool:
    return operation.kind == READ or operation.kind == WRITE


# All of a core's state is one record, so that the innermost loop needs one address for it.
# `waiting` and `blocked` have a bit for each pipe whose queue is held up, and held up by a flag.
# A flag holds the time at which it was set, or 0. `read` and `write` are the keys of its requests.
_BY_PIPE = [(name, "i8", (isa.PIPE_COUNT,)) for name in ("free", "done", "busy", "work", "queued")]
CORE = record(
    *_BY_PIPE,
    ("started", "i8", (isa.PIPE_COUNT * RING,)),
    ("flags", "i8", (FLAGS,)),
    i8="""scalar scalar_busy next stop stretch turn call last_call heads waiting blocked granted
          awake arrived released read write reading""",
)
# What only queued operations, the unit flag and recordings need. It starts out unwritten.
BACKLOG = record(
    ("issued", "i8", (isa.PIPE_COUNT * RING,)),
    ("operation", "u4", (isa.PIPE_COUNT * RING,)),
    ("call", "u4", (isa.PIPE_COUNT * RING,)),
    ("turn", "u4", (isa.PIPE_COUNT * RING,)),
    ("trail", "i8", (FLAGS,)),
    ("setter", "i8", (FLAGS,)),
)

# What a recording keeps of each operation. `setter` is the event that let its wait pass. Of a
# transfer's time, `l2_stall` and `hbm_stall` were lost to other cores' traffic.
EVENT = record(
    i8="issued reached start end done busy work l2_stall hbm_stall l2_bits hbm_bits",
    i4="core operation call turn setter",
)
