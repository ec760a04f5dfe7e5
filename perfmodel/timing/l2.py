"""What L2 holds: write-back, with LRU replacement in each of its sets.

Residency is kept for blocks, not lines. A block counts how much of it is present, and a read is
taken to want the absent part first, so that every byte is fetched once however reads overlap.
Addresses load the sets unevenly, so hits fade as data outgrow L2, rather than end at one size.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import compiled, inlined, int64, uint32, uint64
from perfmodel.program import isa
from perfmodel.timing.hints import prefetch
from perfmodel.timing.memory import Memory, open_memory

READ, WRITE, ADD = range(3)  # an atomic add reads what it writes
# Of a box's way through L2: the bits that it fetches, the dirty bits that it evicts, and the
# `ready` and `arrives` of what others have fetched for it.
Passage = tuple[int, int, int, int]
_GOLDEN = 0x9E3779B9  # 2**32 over the golden ratio, whose multiples spread most evenly


@inlined
def _unlink(ages: np.ndarray, index: int) -> None:
    older, newer = ages[index].older, ages[index].newer
    ages[older].newer, ages[newer].older = newer, older


@inlined
def _link(ages: np.ndarray, index: int, head: int) -> None:
    """A set's head closes its ring: newer than the newest, and older than the oldest."""
    newest = ages[head].older
    ages[index].older, ages[index].newer = newest, head
    ages[newest].newer = ages[head].older = index


@inlined
def make_newest(memory: Memory, index: int) -> None:
    """For a block that is in its set."""
    head = memory.blocks[index].head
    _unlink(memory.ages, index)
    _link(memory.ages, index, head)


@inlined
def _admit(memory: Memory, index: int, bits: int) -> int:
    """Take more of a block into its set, whose oldest bytes make room. Returns the dirty bits
    among those."""
    l2, ages, sets = memory.l2[0], memory.ages, memory.figures[0].l2_sets
    block, dirty = memory.blocks[index], 0
    if not block.head:
        l2.blocks_seen += 1
        block.head = 1 + ((l2.blocks_seen * _GOLDEN & 0xFFFFFFFF) * sets >> 32)
    head = block.head
    if block.resident:
        _unlink(ages, index)
    _link(ages, index, head)
    block.resident += bits
    room = l2.room[head] - bits
    while room < 0:
        oldest = ages[head].newer
        block = memory.blocks[oldest]
        dropped = min(block.resident, -room)
        written_back = min(block.dirty, dropped)
        block.resident -= dropped
        block.dirty -= written_back
        room, dirty = room + dropped, dirty + written_back
        if block.resident == 0:
            _unlink(ages, oldest)
            oldest = ages[head].newer  # the next to go has not been looked at for long
            prefetch(memory.blocks[oldest])
            prefetch(ages[ages[oldest].newer])
    l2.room[head] = room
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
def is_whole(block: Any) -> bool:
    """Whether it is all there or on its way, so that to read it is only to `make_newest`."""
    return block.resident >= block.existing and block.resident != 0


@inlined
def _pass_block(
    memory: Memory,
    tensor: np.ndarray,
    index: int,
    bits: tuple[int, int],
    access: int,
    fetch: tuple[int, int],
    so_far: Passage,
) -> Passage:
    """Pass part of a block through L2. `bits` are those of the part, and of the whole block."""
    block, (part, whole) = memory.blocks[index], bits
    fetched, evicted, ready, arrives = so_far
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
            block.ready = fetch[0] + int(fetched * memory.figures[0].hbm_read / 8)
            block.arrives = fetch[1]
    if entering or block.resident:
        evicted += _admit(memory, index, entering)
    return fetched, evicted, ready, arrives


@inlined
def _side(tensor: np.ndarray, axis: int, number: int) -> int:
    """The length of a block along an axis. The last may be short."""
    size = tensor[isa.BLOCK + axis]
    return min(size, tensor[isa.SHAPE + axis] - number * size)


@inlined
def touch_block(
    memory: Memory, flow: Any, copy: Any, access: int, fetch: tuple[int, int]
) -> Passage:
    """`touch` for a copy that lies in one block."""
    tensor = memory.storages[copy.tensor]
    whole = tensor[isa.BITS]
    for axis in range(3):
        whole *= _side(tensor, axis, int64(flow.corner[axis] // copy.block[axis]))
    index, bits = uint64(flow.block), (copy.bits, whole)
    return _pass_block(memory, tensor, index, bits, access, fetch, (0, 0, 0, 0))


@inlined
def touch(
    memory: Memory,
    tensor: np.ndarray,
    corner: tuple[int, int, int],
    extent: tuple[int, int, int],
    steps: tuple[int, int, int],
    access: int,
    fetch: tuple[int, int],
) -> Passage:
    """Pass a box through L2. `fetch` is the point of HBM's service at which its misses begin, and
    when they arrive."""
    passage = (0, 0, 0, 0)
    deep, high, wide = tensor[isa.BLOCK], tensor[isa.BLOCK + 1], tensor[isa.BLOCK + 2]
    plane_end, row_end = corner[0] + extent[0], corner[1] + extent[1]
    column_end = corner[2] + extent[2]
    p = _block_of(corner[0], deep)
    while p * deep < plane_end:
        planes = _taken(corner[0], plane_end, steps[0], p * deep, deep)
        r = _block_of(corner[1], high)
        while r * high < row_end:
            rows = _taken(corner[1], row_end, steps[1], r * high, high)
            all_rows = _side(tensor, 0, p) * _side(tensor, 1, r) * tensor[isa.BITS]
            c = _block_of(corner[2], wide)
            while planes * rows and c * wide < column_end:
                columns = _taken(corner[2], column_end, steps[2], c * wide, wide)
                bits = (planes * rows * columns * tensor[isa.BITS], all_rows * _side(tensor, 2, c))
                index = (p * tensor[isa.GRID + 1] + r) * tensor[isa.GRID + 2] + c
                index = uint64(index + tensor[isa.FIRST_BLOCK])
                passage = _pass_block(memory, tensor, index, bits, access, fetch, passage)
                c += 1
            r += 1
        p += 1
    return passage


@compiled
def preload(memory: Memory, tensor: int) -> None:
    """Leave a whole tensor in L2, as the kernel that produced it would."""
    open_memory(memory)
    row = memory.storages[tensor]
    extent = (row[isa.SHAPE], row[isa.SHAPE + 1], row[isa.SHAPE + 2])
    bypass, row[isa.BYPASS] = row[isa.BYPASS], 0
    touch(memory, row, (0, 0, 0), extent, (1, 1, 1), READ, (0, 0))
    row[isa.BYPASS] = bypass
