"""The records that the compiled engine works on. Times are integer ticks."""

import numpy as np

TICKS = 256  # to a cycle
NEVER = np.iinfo(np.int64).max
# Each core has two flows of transfers: 2·core reads and 2·core + 1 writes. In a tournament, a
# flow's key is a time followed by its number.
FLOW_BITS = 12
FLOW_MASK = (1 << FLOW_BITS) - 1
LAST_TICK = 1 << (61 - FLOW_BITS)


def _record(**fields: str) -> np.dtype:
    columns = [(name, kind) for kind, names in fields.items() for name in names.split()]
    return np.dtype(columns, align=True)


# One of the spec's paths, in ticks.
PATH = _record(f8="per_byte latency floor per_row unaligned")

# The spec's other figures, in ticks, and the state that all cores share.
CHIP = _record(
    f8="""cube_latency cube_overhead per_fixpipe_element vector_call per_ub_byte per_cast
          per_narrow_cast l2_read l2_write atomic hbm_read hbm_write hbm_core partial_line
          aliasing""",
    i8="""fractal_rows fractal_row sector line alignment aliasing_pitch l2_bits hbm_latency flag_ids flag_latency
          signal_ids signal_latency barrier_latency issue call queue_depth cube_cores
          l2_read_free l2_write_free l2_read_busy l2_write_busy
          hbm_clock hbm_served hbm_sharers hbm_next_end hbm_busy
          resident read_bits missed_bits written_bits evicted_bits awake
          record_from record_to recorded""",
)

# An instruction with the wait before it and the set after it, which cost no pipe time.
WORK, IDLE, UNIT_WORK, TRANSFER, FOLLOW, SIGNAL, WAIT_SIGNAL, BARRIER = range(8)
OPERATION = _record(i8="issue occupancy latency", u4="row detail", u2="wait set",
                    u1="kind pipe entries unit wakes")  # fmt: skip

# A copy to or from GM. A run is a stretch of contiguous bytes, and runs are `pitch` apart.
# The figures from `streaming` on hold for a copy that starts `phase` bytes into a line.
COPY = _record(
    i8="bits runs run_bytes pitch alignment rows floor phase on_hit in_l2",
    f8="aliasing streaming per_rows slowdown waste",
    u4="operand",
    u1="path writes atomic",
)

CORE = _record(i8="""scalar scalar_busy next stop call last_call read write heads waiting blocked awake
                     read_port write_port arrived released""")  # fmt: skip
PIPE = _record(i8="free done start busy work queued _ __")
FLOW = _record(i8="work left_port passed end latency hbm_bits shares ready")
QUEUED = _record(i8="issued", u4="operation call")
BLOCK = _record(i8="resident dirty written ready", u4="older newer")

# What a recording keeps of each operation. `setter` is the event that let its wait pass. Of a
# transfer's time, `l2_stall` and `hbm_stall` were lost to other cores' traffic.
EVENT = _record(
    i8="issued reached start end done busy work l2_stall hbm_stall l2_bits hbm_bits",
    i4="core operation call setter",
)
