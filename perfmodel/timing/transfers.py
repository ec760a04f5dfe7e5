"""A transfer to or from GM. It ends when the core's own port, L2 and HBM have all passed it."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, int64, uint32
from perfmodel.program import isa
from perfmodel.timing import hbm, l2
from perfmodel.timing.costs import ticks


@inlined
def _span(offset: int, run_bytes: int, pitch: int, granule: int) -> int:
    """The bytes in the whole granules that a run touches, on average over the runs."""
    step = pitch | granule
    step &= -step
    return (((offset & (step - 1)) + run_bytes + step - 1) & -step) + granule - step


@inlined
def _weigh(copy: Any, phase: int, writes: int, tensor: np.ndarray, path: Any, chip: Any) -> None:
    """What a copy costs that starts `phase` bytes into a line. Whole sectors are moved."""
    moved = float(copy.runs * _span(phase, copy.run_bytes, copy.pitch, chip.sector))
    spanned = _span(phase, copy.run_bytes, copy.pitch, chip.line)
    packed = tensor[isa.LAYOUT] >= isa.NZ
    pieces = copy.stored_rows if packed else max(copy.stored_rows, copy.runs * spanned // chip.line)
    atomic = chip.atomic if copy.atomic else 1.0
    unaligned = (phase | copy.pitch) & (copy.alignment - 1) and copy.stored_rows > 1
    copy.phase, copy.streaming, copy.per_rows = phase, moved * path.per_byte, pieces * path.per_row
    copy.slowdown = copy.aliasing * atomic * (path.unaligned if unaligned else 1.0)
    copy.on_hit = max(ticks((copy.streaming + copy.per_rows) * copy.slowdown), copy.floor)
    copy.in_l2 = ticks(moved * atomic * (chip.l2_write if writes else chip.l2_read))
    # DRAM is opened a line at a time, however little of the line is wanted.
    opened = spanned / (copy.run_bytes * tensor[isa.READS_TO_A_FILL])
    copy.waste = (1 + chip.partial_line * opened) / (1 + chip.partial_line) * copy.aliasing


@inlined
def start_transfer(
    flow: Any,
    number: int,
    copy: Any,
    port: Any,
    origins: np.ndarray,
    storages: np.ndarray,
    paths: np.ndarray,
    blocks: np.ndarray,
    ends: np.ndarray,
    chip: Any,
) -> bool:
    """Fill in `flow`. Returns whether it is complete; if not, it ends when HBM says."""
    tensor, shift, start, writes = storages[copy.tensor], origins[flow.call], flow.start, number & 1
    plane = uint32(copy.plane + shift[copy.origin_plane])
    row = uint32(copy.row + shift[copy.origin_row])
    column = uint32(copy.column + shift[copy.origin_column])
    offset = (int64(row) * copy.bits_a_row + int64(column) * copy.bits_a_column) >> 3
    if copy.phase != offset & (max(chip.line, chip.alignment) - 1):
        phase = offset & (max(chip.line, chip.alignment) - 1)
        _weigh(copy, phase, writes, tensor, paths[copy.path], chip)

    fetched = evicted = ready = 0
    flow.work = copy.on_hit
    if writes or not l2.hits(tensor, (plane, row, column), copy, blocks, chip):
        hbm.serve_until(start, chip)
        corner = (int64(plane), int64(row), int64(column))
        extent = (int64(copy.planes), int64(copy.rows), int64(copy.columns))
        fetched, ready = l2.touch(tensor, corner, extent, writes != 0, blocks, chip)
        evicted = l2.evict(blocks, chip)
    if fetched:
        # A core keeps only so many bytes in flight, and those from HBM are long on their way.
        mixed = max(1 - fetched / copy.bits, 0.0) * copy.streaming + fetched / 8 * chip.hbm_core
        flow.work = max(ticks((mixed + copy.per_rows) * copy.slowdown), copy.on_hit)
    if writes:
        chip.l2_write_free = passed = max(chip.l2_write_free, start) + copy.in_l2
        port.write_port = left_port = max(port.write_port, start) + flow.work
        chip.l2_write_busy += copy.in_l2
        chip.written_bits += copy.bits
    else:
        chip.l2_read_free = passed = max(chip.l2_read_free, start) + copy.in_l2
        port.read_port = left_port = max(port.read_port, start) + flow.work
        chip.l2_read_busy += copy.in_l2
        chip.read_bits += copy.bits
    flow.left_port = left_port
    flow.passed = flow.end = max(passed, left_port)
    flow.hbm_bits, flow.latency = fetched + evicted, 0
    if not flow.hbm_bits and ready <= chip.hbm_served:
        return True
    if fetched or ready > chip.hbm_served:
        flow.latency = chip.hbm_latency
    chip.missed_bits += fetched
    chip.evicted_bits += evicted
    in_hbm = (fetched * copy.waste * chip.hbm_read + evicted * chip.hbm_write) / 8
    hbm.join(flow, number, ticks(in_hbm), ready, ends, chip)
    return False
