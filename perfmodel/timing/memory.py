"""Global memory: one write-back L2 with LRU replacement, and one HBM behind it.

L2's read port, its write port and HBM each serve transfers in the order of their requests. A
transfer ends when they and the core's own port have all passed its bytes. Residency is kept for
blocks, not lines: a block counts how much of it is present, and a read fetches the rest first.
"""

from typing import Any

import numpy as np

from perfmodel.compiled import compiled, inlined
from perfmodel.program import isa
from perfmodel.timing.costs import ticks


@inlined
def _unlink(blocks: np.ndarray, block: Any) -> None:
    blocks[block.older].newer, blocks[block.newer].older = block.newer, block.older


@inlined
def _make_newest(blocks: np.ndarray, index: int) -> None:
    """Block 0 closes the ring: newer than the newest, and older than the oldest."""
    block, head = blocks[index], blocks[0]
    if block.resident:
        _unlink(blocks, block)
    block.older, block.newer = head.older, 0
    blocks[head.older].newer = index
    head.older = index


@inlined
def _evict(blocks: np.ndarray, chip: Any) -> int:
    """Drop the oldest bytes until the rest fit. Returns the dirty bits among them."""
    dirty = 0
    while chip.resident > chip.l2_bits:
        block = blocks[blocks[0].newer]
        dropped = min(block.resident, chip.resident - chip.l2_bits)
        written_back = min(block.dirty, dropped)
        block.resident -= dropped
        block.dirty -= written_back
        chip.resident -= dropped
        dirty += written_back
        if block.resident == 0:
            _unlink(blocks, block)
    return dirty


@inlined
def _block_of(position: int, size: int) -> int:
    return np.int64(np.uint32(position) // np.uint32(size))


@inlined
def _touch(
    tensor: np.ndarray,
    corner: tuple[int, int, int],
    extent: tuple[int, int, int],
    writes: bool,
    blocks: np.ndarray,
    chip: Any,
    arrival: int,
) -> tuple[int, int]:
    """Pass a box through L2. Returns the bits that it missed, and when the rest will be there."""
    missed, ready = 0, 0
    deep, high, wide = tensor[isa.BLOCK], tensor[isa.BLOCK + 1], tensor[isa.BLOCK + 2]
    plane_end, row_end = corner[0] + extent[0], corner[1] + extent[1]
    column_end = corner[2] + extent[2]
    p = _block_of(corner[0], deep)
    while p * deep < plane_end:
        planes = min(plane_end, p * deep + deep) - max(corner[0], p * deep)
        all_planes = min(deep, tensor[isa.SHAPE] - p * deep) * tensor[isa.BITS]
        r = _block_of(corner[1], high)
        while r * high < row_end:
            rows = min(row_end, r * high + high) - max(corner[1], r * high)
            all_rows = min(high, tensor[isa.SHAPE + 1] - r * high)
            c = _block_of(corner[2], wide)
            while c * wide < column_end:
                columns = min(column_end, c * wide + wide) - max(corner[2], c * wide)
                part = planes * rows * columns * tensor[isa.BITS]
                whole = all_planes * all_rows * min(wide, tensor[isa.SHAPE + 2] - c * wide)
                index = (p * tensor[isa.GRID + 1] + r) * tensor[isa.GRID + 2] + c
                index += tensor[isa.FIRST_BLOCK]
                block = blocks[index]
                if writes:
                    block.written = min(block.written + part, whole)
                    block.dirty = min(block.dirty + part, whole)
                    entering = min(part, whole - block.resident)
                else:
                    existing = whole if tensor[isa.IS_INPUT] else block.written
                    entering = max(min(part, existing - block.resident), 0)
                    missed += entering
                    if entering < part:
                        ready = max(ready, block.ready)
                    if tensor[isa.BYPASS]:
                        entering = 0
                    elif entering:
                        block.ready = arrival + int(missed * chip.hbm_read / 8)
                if entering or block.resident:
                    _make_newest(blocks, index)
                    block.resident += entering
                    chip.resident += entering
                c += 1
            r += 1
        p += 1
    return missed, ready


@inlined
def _span(offset: int, run_bytes: int, pitch: int, granule: int) -> int:
    """The bytes in the whole granules that a run touches, on average over the runs."""
    step = pitch | granule
    step &= -step
    return (((offset & (step - 1)) + run_bytes + step - 1) & -step) + granule - step


@inlined
def transfer(
    copy: Any,
    call: int,
    start: int,
    port_free: int,
    operands: np.ndarray,
    origins: np.ndarray,
    storages: np.ndarray,
    paths: np.ndarray,
    blocks: np.ndarray,
    chip: Any,
) -> tuple[int, int, int, int, int]:
    """Resolve a transfer. Returns its time on the core's port, when L2 and when everything has
    passed it, its extra latency, and the bits that it moved over HBM."""
    at, path = copy.operand, paths[copy.path]
    tensor = storages[operands[at, isa.STORAGE]]
    plane = np.int64(operands[at, isa.PLANE] + origins[call, operands[at, isa.ORIGIN_PLANE]])
    row = np.int64(operands[at, isa.ROW] + origins[call, operands[at, isa.ORIGIN_ROW]])
    column = np.int64(operands[at, isa.COLUMN] + origins[call, operands[at, isa.ORIGIN_COLUMN]])
    extent = (
        np.int64(operands[at, isa.PLANES]),
        np.int64(operands[at, isa.ROWS]),
        np.int64(operands[at, isa.COLUMNS]),
    )
    layout = tensor[isa.LAYOUT]
    offset = (column if layout == isa.ND else row) * tensor[isa.BITS] >> 3
    if layout >= isa.NZ:
        offset = 0
    sectors = _span(offset, copy.run_bytes, copy.pitch, chip.sector)
    moved = float(copy.runs * sectors)
    port = moved * path.per_byte + copy.rows * path.per_row
    if (offset | copy.pitch) & (chip.sector - 1) and copy.rows > 1:
        port *= path.unaligned

    hbm_start = max(chip.hbm_free, start)
    corner = (plane, row, column)
    missed, ready = _touch(tensor, corner, extent, copy.writes != 0, blocks, chip, hbm_start)
    evicted = _evict(blocks, chip)
    latency, hbm = 0, evicted * chip.hbm_write / 8
    if missed:
        share = missed / copy.bits
        # DRAM is opened a line at a time, however little of the line is wanted.
        lines = _span(offset, copy.run_bytes, copy.pitch, chip.line) / copy.run_bytes
        waste = (1 + chip.partial_line * lines) / (1 + chip.partial_line)
        hbm += missed / 8 * waste * chip.hbm_read
        port += share * max(moved * chip.hbm_core - port, 0.0)
        latency = chip.hbm_latency
    if copy.writes:
        scale = chip.atomic if copy.atomic else 1.0
        port, l2 = port * scale, ticks(moved * chip.l2_write * scale)
        chip.l2_write_free = passed = max(chip.l2_write_free, start) + l2
        chip.l2_write_busy += l2
        chip.written_bits += copy.bits
    else:
        l2 = ticks(moved * chip.l2_read)
        chip.l2_read_free = passed = max(chip.l2_read_free, start) + l2
        chip.l2_read_busy += l2
        chip.read_bits += copy.bits
    port_time = max(ticks(port), copy.floor)
    passed = end = max(passed, max(start, port_free) + port_time)
    if missed or evicted:
        chip.hbm_free = hbm_start + ticks(hbm)
        chip.hbm_busy += ticks(hbm)
        chip.missed_bits += missed
        chip.evicted_bits += evicted
        end = max(end, chip.hbm_free)
    if ready:  # another core's fetch of the same bytes may still be on its way
        end = max(end, ready)
        latency = max(latency, ready + chip.hbm_latency - end)
    return port_time, passed, end, latency, missed + evicted


@compiled
def preload(storages: np.ndarray, tensor: int, blocks: np.ndarray, chips: np.ndarray) -> None:
    """Leave a whole tensor in L2, as the kernel that produced it would."""
    row = storages[tensor]
    extent = (row[isa.SHAPE], row[isa.SHAPE + 1], row[isa.SHAPE + 2])
    bypass, row[isa.BYPASS] = row[isa.BYPASS], 0
    _touch(row, (0, 0, 0), extent, False, blocks, chips[0], 0)
    _evict(blocks, chips[0])
    row[isa.BYPASS] = bypass
