"""The memory that all cores share, as records: its state, its counters and what passes through."""

from typing import NamedTuple

import numpy as np

from perfmodel.compiled import inlined, zero_records
from perfmodel.timing.figures import L2_SETS, Figures
from perfmodel.timing.records import NEVER, record
from perfmodel.timing.tournament import clear, empty_tournament

# A copy to or from GM. A run is a stretch of contiguous bytes, and runs are `pitch` apart.
# The costs hold for a copy that starts `phase` bytes into a line; `strides` say how many bits a
# step along each axis moves that start, and `phases` masks the bits of it that matter.
# A `cell` is the least power of two that holds a sector, and a run or a line.
# `on_miss` and `miss_latency` hold for a miss like the last, which takes `delay` to arrive.
# `backlog` is HBM's time for as many such misses as may be in flight when the next copy begins.
# On each axis it starts at its `corner`, plus one of the call's `origins`, plus one of its `shifts`
# for each pass, and takes every `steps` of its `extent`. A `block` of L2 is longer by its `slack`.
COPY = record(
    *[(name, "i8", (5,)) for name in ("on_hit", "on_miss")],
    ("slack", "i8", (3,)),
    *[(name, "u4", (3,)) for name in ("corner", "origins", "steps", "extent", "strides", "block")],
    ("shifts", "i4", (3,)),
    i8="""bits runs run_bytes pitch alignment stored_rows floor phase phases cell backlog
          delay last_fetched last_wait miss_latency first_block blocks_a_plane blocks_a_row""",
    f8="aliasing streaming per_rows windows slowdown waste",
    u4="tensor",
    u1="path atomic",
)

# A flow's current transfer. A core gives its `start`, `operation` and `copy`, whose box begins at
# `corner`, and lies in one `block` of L2 or SEVERAL. It goes through a `port`. The core reads back
# `end`, when the pipe is free; `latency`, the further time until the data can be used; and `work`.
# `queued` is the part of that latency that is spent waiting for HBM. Its bytes are `ready` at a
# point of HBM's service, and it is `held` on its pipe until the point `release`. The flow `shares`
# HBM until all its requests, earlier transfers' too, are `due`.
FLOW = record(
    ("corner", "u4", (3,)),
    i8="""start work left_port passed end latency queued hbm_bits ready release held due shares
          phase block""",
    u4="operation copy port",
)
PORT = record(i8="free window_free shadow")

L2 = record(("room", "i8", (1 + L2_SETS,)), i8="read_free write_free blocks_seen is_open")
# A block's last fetch is `ready` at a point of HBM's service, and `arrives` at a time if HBM is
# idle. The blocks in a set form a ring by age, through its `head`; 0 is no set's.
BLOCK = record(i8="resident dirty existing ready arrives", u4="head")
AGE = record(u4="older newer")
FIRST_BLOCK = 1 + L2_SETS
# HBM has `drained` when it has served all that it has been given. `held` counts the sharers that
# still have requests to make, and `releases` is the sum of their points of release.
HBM = record(i8="clock served sharers drained held releases next_mark next_end")

# Only reports read these: nothing in a run depends on them.
COUNTERS = record(
    i8="read_bits missed_bits written_bits evicted_bits l2_read_busy l2_write_busy hbm_busy"
)


class Memory(NamedTuple):
    """A single record is an array of one, which numba takes from Python ten times as fast."""

    figures: np.ndarray
    paths: np.ndarray
    storages: np.ndarray
    copies: np.ndarray
    flows: np.ndarray
    ports: np.ndarray  # numbered like the flows
    l2: np.ndarray
    blocks: np.ndarray
    ages: np.ndarray  # numbered like the blocks
    hbm: np.ndarray
    marks: np.ndarray  # a tournament of the flows that wait for a point of HBM's service
    leaving: np.ndarray  # and one of those that wait for their last request to leave the port
    counters: np.ndarray


def empty_memory(
    figures: Figures, storages: np.ndarray, copies: np.ndarray, block_count: int, cores: int
) -> Memory:
    """It must be opened before its first use."""
    return Memory(
        *figures, storages, copies, zero_records(2 * cores, FLOW), np.zeros(2 * cores, PORT),
        np.zeros(1, L2), np.zeros(block_count, BLOCK), np.empty(block_count, AGE),
        np.zeros(1, HBM),
        empty_tournament(2 * cores), empty_tournament(2 * cores), np.zeros(1, COUNTERS),
    )  # fmt: skip


@inlined
def open_memory(memory: Memory) -> None:
    """Nothing waits for HBM. The first time, L2 is empty too."""
    clear(memory.marks)
    clear(memory.leaving)
    memory.hbm[0].next_end, l2 = NEVER, memory.l2[0]
    for head in range(1, 1 if l2.is_open else FIRST_BLOCK):
        l2.room[head] = memory.figures[0].l2_room[head - 1]
        memory.ages[head].older = memory.ages[head].newer = head
    l2.is_open = 1


def restart(memory: Memory) -> None:
    """Set the clocks and counters back for another run, leaving what L2 holds."""
    for cleared in (memory.flows, memory.ports, memory.counters, memory.hbm):
        cleared.view(np.uint8).fill(0)
    memory.blocks["ready"] = memory.blocks["arrives"] = 0
    for name in ("read_free", "write_free", "blocks_seen"):
        memory.l2[name] = 0
