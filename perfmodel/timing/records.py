"""The records that the compiled engine works on. Times are integer ticks."""

from typing import Any

import numpy as np

from perfmodel.machine.schema import MAX_FLAG_IDS, MAX_QUEUE_DEPTH
from perfmodel.program import isa
from perfmodel.program.flags import flags_per_core

TICKS = 256  # to a cycle
NEVER = np.iinfo(np.int64).max
# Each core has two flows of transfers: 2·core reads and 2·core + 1 writes. In a tournament, a
# flow's key is a time followed by its number.
FLOW_BITS = 12
FLOW_MASK = (1 << FLOW_BITS) - 1
LAST_TICK = 1 << (61 - FLOW_BITS)
FLAGS = flags_per_core(MAX_FLAG_IDS)
RING = MAX_QUEUE_DEPTH  # a power of two
L2_SETS = 8  # each stands for the real sets that are about as crowded as one another


def _record(*arrays: tuple[Any, ...], **fields: str) -> np.dtype:
    columns = [(name, kind) for kind, names in fields.items() for name in names.split()]
    return np.dtype([*columns, *arrays], align=True)


# One of the spec's paths, in ticks.
PATH = _record(
    f8="per_byte per_plain_byte latency floor per_row unaligned per_window",
    i8="request to_fractals",
)

# The spec's other figures, in ticks, and the state that all cores share.
CHIP = _record(
    ("l2_room", "i8", (L2_SETS,)),
    f8="""cube_latency cube_overhead per_fixpipe_element vector_call per_ub_byte per_cast
          per_narrow_cast l2_read l2_write atomic hbm_read hbm_write hbm_core partial_line
          aliasing hbm_run hbm_unaligned""",
    i8="""fractal_rows fractal_row sector line alignment phases aliasing_pitch l2_sets hbm_latency
          flag_ids flag_latency signal_ids signal_latency barrier_latency issue call queue_depth
          cube_cores l2_read_free l2_write_free l2_read_busy l2_write_busy
          hbm_clock hbm_served hbm_sharers hbm_next_end hbm_busy
          blocks_seen read_bits missed_bits written_bits evicted_bits awake
          record_from record_to recorded""",
)

# An instruction with the wait before it and the set after it, which cost no pipe time: `entries`
# of a queue in all. It can be issued once the one `reach` before it on its pipe has started.
WORK, IDLE, READ, WRITE, UNIT_WORK, FOLLOW, SIGNAL, WAIT_SIGNAL, BARRIER = range(9)
OPERATION = _record(
    i8="issue occupancy latency",
    u4="row detail",
    u2="wait set",
    u1="kind pipe entries reach unit wakes",
)

# A copy to or from GM. A run is a stretch of contiguous bytes, and runs are `pitch` apart.
# The costs hold for a copy that starts `phase` bytes into a line; `bits_a_plane` and the like
# say how far a step along each axis moves that start. `on_miss` holds for a miss like the last.
# `planes`, `rows` and `columns` reach from the first to the last, of which it takes every `steps`.
COPY = _record(
    *[(name, "i8", (3,)) for name in ("on_hit", "on_miss")],
    ("steps", "u4", (3,)),
    i8="bits runs run_bytes pitch alignment stored_rows floor phase in_l2 last_miss",
    f8="aliasing streaming per_rows windows slowdown waste",
    u4="""tensor plane row column planes rows columns
          origin_plane origin_row origin_column bits_a_plane bits_a_row bits_a_column""",
    u1="path atomic",
)

# All of a core's state is one record, so that the innermost loop needs one address for it.
# `waiting` and `blocked` have a bit for each pipe whose queue is held up, and held up by a flag.
# A flag holds the time at which it was set, or 0.
_BY_PIPE = [(name, "i8", (isa.PIPE_COUNT,)) for name in ("free", "done", "busy", "work", "queued")]
CORE = _record(
    *_BY_PIPE,
    ("started", "i8", (isa.PIPE_COUNT * RING,)),
    ("flags", "i8", (FLAGS,)),
    *[(name, "i8", (2,)) for name in ("port_free", "window_free")],  # for reads and for writes
    i8="""scalar scalar_busy next stop call last_call heads waiting blocked awake arrived released
          read write reading""",
)
# What only queued operations, the unit flag and recordings need. It starts out unwritten.
BACKLOG = _record(
    ("issued", "i8", (isa.PIPE_COUNT * RING,)),
    ("operation", "u4", (isa.PIPE_COUNT * RING,)),
    ("call", "u4", (isa.PIPE_COUNT * RING,)),
    ("trail", "i8", (FLAGS,)),
    ("setter", "i8", (FLAGS,)),
)
FLOW = _record(
    i8="start work left_port passed end latency hbm_bits shares ready", u4="operation call"
)
# The first blocks head the lists of L2's sets. `head` is that of a block's set, plus one, or 0.
BLOCK = _record(i8="resident dirty existing ready", u4="older newer head")

# What a recording keeps of each operation. `setter` is the event that let its wait pass. Of a
# transfer's time, `l2_stall` and `hbm_stall` were lost to other cores' traffic.
EVENT = _record(
    i8="issued reached start end done busy work l2_stall hbm_stall l2_bits hbm_bits",
    i4="core operation call setter",
)
