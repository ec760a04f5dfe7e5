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


# A set of pipes is an integer with a bit for each. Two more send an operation through its
# queue: always, and in a run that is recorded.
ALWAYS, RECORDED = 1 << isa.PIPE_COUNT, 2 << isa.PIPE_COUNT
# An operation that waits for no flag reads the first, and one that sets none writes the second.
ALWAYS_SET, UNUSED = range(2)

# An instruction with the wait before it and the set after it, which cost no pipe time: `entries`
# of a queue in all, from these `rows`. `row` and `turn` are the place of the instruction itself.
# It has a `number` among its stretch's operations on that pipe.
# It can be issued once the one `reach` before it on its pipe has started, and goes through the
# queue if any of the pipes `queued_by` waits. `unit` marks a wait on the unit flag. `detail` is a
# transfer's copy, a signal's or a round's number, or how far back the work lies that a unit flag
# follows.
WORK, IDLE, READ, WRITE, FOLLOW, SIGNAL, WAIT_SIGNAL, BARRIER, COMMIT, WAIT_ROUND = range(10)
OPERATION = record(
    ("rows", "u4", (3,)),
    i8="issue occupancy latency",
    u4="row turn detail number",
    u2="wait clear set ring",
    u1="kind pipe entries reach unit queued_by wakes",
    i1="peer",
)
# Operations that run `passes` times in a row. A routine is a list of stretches, up to one that
# `ends` it. `work` is their time on each pipe, transfers aside, and `issue` on the scalar unit.
# `counts` says how many each pipe has.
STRETCH = record(
    *[(name, "i8", (isa.PIPE_COUNT,)) for name in ("work", "counts")],
    i8="first stop passes ends issue",
)


@inlined
def is_transfer(operation: Any) -> bool:
    return operation.kind == READ or operation.kind == WRITE


# A core's state is one record, so that the innermost loop needs one address for it. `waiting` are
# the pipes whose queues are held up, `blocked` those held up by a flag, and `granted` one whose
# transfer has ended. `requests` are the keys of its next read and write. `started` has a ring for
# each pipe, of when its last operations started. Operations are counted on each pipe: `before` came
# in earlier passes, and `head` is the first that is queued. An empty queue starts again from the
# front of its ring, with the operation `first`, so that short queues stay in the processor's cache.
# A pipe is `busy` until it is `done`, except while it is `idle`.
CORE = record(
    *[
        (name, "i8", (isa.PIPE_COUNT,))
        for name in ("before", "free", "done", "idle", "work", "queued", "head", "first", "busy")
    ],
    ("requests", "i8", (2,)),
    ("started", "i8", (isa.PIPE_COUNT * RING,)),
    i8="""number cube awake next_awake arrived released scalar_busy last_call blocked granted
          stretch turn call scalar next stop waiting reading""",
)
ENTRY = record(i8="issued", u4="operation call turn")  # in a queue

# What a recording keeps of each operation. `setter` is the event that let its wait pass. Of a
# transfer's time, `l2_stall` and `hbm_stall` were lost to other cores' traffic.
EVENT = record(
    i8="issued reached start end done busy work l2_stall hbm_stall l2_bits hbm_bits",
    i4="core operation call turn setter",
)
