"""What L2 holds: write-back, with LRU replacement in each of its sets.

Residency is kept for blocks, not lines. A block counts how much of it is present, and a read is
taken to want the absent part first, so that every byte is fetched once however reads overlap.
Addresses load the sets unevenly, so hits fade as data outgrow L2, rather than end at one size.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import compiled, inlined, int64, uint32, uint64
from perfmodel.program import isa
from perfmodel.timing.memory import Memory, open_memory
from perfmodel.timing.records import NONE

READ, WRITE, ADD = range(3)  # an atomic add reads what it writes
_GOLDEN = 0x9E3779B9  # 2**32 over the golden ratio, whose multiples spread most evenly


@inlined
def _unlink(blocks: np.ndarray, block: Any) -> None:
    older, newer = block.older, block.newer
    blocks[older].newer, blocks[newer].older = newer, older


@inlined
def make_newest(blocks: np.ndarray, index: int) -> None:
    """A set's head closes its ring: newer than the newest, and older than the oldest."""
    block = blocks[index]
    head = uint32(block.head - 1)
    newest = blocks[head].older
    if block.resident:
        newest = block.older if newest == index else newest
        _unlink(blocks, block)
    block.older, block.newer = newest, head
    blocks[newest].newer = blocks[head].older = index


@inlined
def _admit(memory: Memory, index: int, bits: int) -> int:
    """Take more of a block into its set, whose oldest bytes make room. Returns the dirty bits
    among those."""
    l2, blocks, sets = memory.l2[0], memory.blocks, memory.figures[0].l2_sets
    block, dirty = blocks[index], 0
    if not block.head:
        l2.blocks_seen += 1
        block.head = 1 + ((l2.blocks_seen * _GOLDEN & 0xFFFFFFFF) * sets >> 32)
    make_newest(blocks, index)
    head = uint32(block.head - 1)
    block.resident += bits
    l2.room[head] -= bits
    while l2.room[head] < 0:
        block = blocks[blocks[head].newer]
        dropped = min(block.resident, -l2.room[head])
        written_back = min(block.dirty, dropped)
        block.resident -= dropped
        block.dirty -= written_back
        l2.room[head] += dropped
        dirty += written_back
        if block.resident == 0:
            _unlink(blocks, block)
    return dirty


@inlined
def _block_of(position: int, size: int) -> int:
    return int64(uint32(position) // uint32(size)) if position >= size else 0


@inlined
def _taken(start: int, stop: int, step: int, first: int, size: int) -> int:
    """How many of `start:stop:step` lie among the `size` places from `first`."""
    low, high = max(start, first) - start, min(stop, first + size) - start
    return high - low if step == 1 else (high + step - 1) // step - (low + step - 1) // step


@inlined
def only_block(tensor: np.ndarray, corner: Any, copy: Any) -> int:
    """The block in which a copy lies, as most do; or NONE if it may take several."""
    high, wide = uint32(tensor[isa.BLOCK + 1]), uint32(tensor[isa.BLOCK + 2])
    if tensor[isa.BLOCK] != 1 or copy.planes != 1 or high == 0 or wide == 0:
        return NONE
    r, down = corner[1] // high, corner[1] % high
    c, across = corner[2] // wide, corner[2] % wide
    if down + copy.rows > high or across + copy.columns > wide:
        return NONE
    index = (int64(corner[0]) * tensor[isa.GRID + 1] + int64(r)) * tensor[isa.GRID + 2]
    return index + int64(c) + tensor[isa.FIRST_BLOCK]


@inlined
def is_whole(block: Any) -> bool:
    """Whether it is all there or on its way, so that to read it is only to `make_newest`."""
    return block.resident >= block.existing and block.resident != 0


@inlined
def touch(
    memory: Memory,
    tensor: np.ndarray,
    corner: tuple[int, int, int],
    extent: tuple[int, int, int],
    steps: tuple[int, int, int],
    access: int,
    fetch: tuple[int, int],
) -> tuple[int, int, int, int]:
    """Pass a box through L2. `fetch` is the point of HBM's service at which its misses begin, and
    when they arrive. Returns the bits that it fetches, the dirty bits that it evicts, and the
    `ready` and `arrives` of what others have fetched for it."""
    blocks, per_byte = memory.blocks, memory.figures[0].hbm_read
    fetched = evicted = ready = arrives = 0
    deep, high, wide = tensor[isa.BLOCK], tensor[isa.BLOCK + 1], tensor[isa.BLOCK + 2]
    plane_end, row_end = corner[0] + extent[0], corner[1] + extent[1]
    column_end = corner[2] + extent[2]
    p = _block_of(corner[0], deep)
    while p * deep < plane_end:
        planes = _taken(corner[0], plane_end, steps[0], p * deep, deep)
        all_planes = min(deep, tensor[isa.SHAPE] - p * deep) * tensor[isa.BITS]
        r = _block_of(corner[1], high)
        while r * high < row_end:
            rows = _taken(corner[1], row_end, steps[1], r * high, high)
            all_rows = min(high, tensor[isa.SHAPE + 1] - r * high)
            c = _block_of(corner[2], wide)
            while planes * rows and c * wide < column_end:
                columns = _taken(corner[2], column_end, steps[2], c * wide, wide)
                part = planes * rows * columns * tensor[isa.BITS]
                whole = all_planes * all_rows * min(wide, tensor[isa.SHAPE + 2] - c * wide)
                index = (p * tensor[isa.GRID + 1] + r) * tensor[isa.GRID + 2] + c
                index = uint64(index + tensor[isa.FIRST_BLOCK])
                block = blocks[index]
                if tensor[isa.IS_INPUT]:
                    block.existing = whole
                if access != READ:
                    if access == ADD:
                        fetched += max(min(part, block.existing - block.resident), 0)
                    block.existing = min(block.existing + part, whole)
                    block.dirty = min(block.dirty + part, whole)
                    entering = min(part, whole - block.resident)
                else:
                    absent = block.existing - block.resident
                    entering = max(min(part * tensor[isa.READS_TO_A_FILL], absent), 0)
                    fetched += entering
                    if entering < part:
                        ready, arrives = max(ready, block.ready), max(arrives, block.arrives)
                    if tensor[isa.BYPASS]:
                        entering = 0
                    elif entering:
                        block.ready = fetch[0] + int(fetched * per_byte / 8)
                        block.arrives = fetch[1]
                if entering or block.resident:
                    evicted += _admit(memory, index, entering)
                c += 1
            r += 1
        p += 1
    return fetched, evicted, ready, arrives


@compiled
def preload(memory: Memory, tensor: int) -> None:
    """Leave a whole tensor in L2, as the kernel that produced it would."""
    open_memory(memory)
    row = memory.storages[tensor]
    extent = (row[isa.SHAPE], row[isa.SHAPE + 1], row[isa.SHAPE + 2])
    bypass, row[isa.BYPASS] = row[isa.BYPASS], 0
    touch(memory, row, (0, 0, 0), extent, (1, 1, 1), READ, (0, 0))
    row[isa.BYPASS] = bypass
