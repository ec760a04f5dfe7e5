"""A transfer to or from GM. It ends when the core's own port, L2 and HBM have all passed it."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined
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
def start_transfer(
    flow: Any,
    number: int,
    copy: Any,
    call: int,
    start: int,
    port: Any,
    operands: np.ndarray,
    origins: np.ndarray,
    storages: np.ndarray,
    paths: np.ndarray,
    blocks: np.ndarray,
    ends: np.ndarray,
    chip: Any,
) -> bool:
    """Fill in `flow`. Returns whether it is complete; if not, it ends when HBM says."""
    at, path = copy.operand, paths[copy.path]
    tensor = storages[np.uint64(operands[at, isa.STORAGE])]
    shift = origins[np.uint64(call)]
    plane = np.int64(operands[at, isa.PLANE] + shift[np.uint64(operands[at, isa.ORIGIN_PLANE])])
    row = np.int64(operands[at, isa.ROW] + shift[np.uint64(operands[at, isa.ORIGIN_ROW])])
    column = np.int64(operands[at, isa.COLUMN] + shift[np.uint64(operands[at, isa.ORIGIN_COLUMN])])
    extent = (
        np.int64(operands[at, isa.PLANES]),
        np.int64(operands[at, isa.ROWS]),
        np.int64(operands[at, isa.COLUMNS]),
    )
    layout = tensor[isa.LAYOUT]
    offset = 0 if layout >= isa.NZ else (column if layout == isa.ND else row) * tensor[isa.BITS] >> 3
    moved = float(copy.runs * _span(offset, copy.run_bytes, copy.pitch, chip.sector))
    lines = _span(offset, copy.run_bytes, copy.pitch, chip.line)
    streaming = moved * path.per_byte

    if chip.hbm_sharers:
        hbm.serve_until(start, chip)
    fetched, ready = l2.touch(tensor, (plane, row, column), extent, copy.writes != 0, blocks, chip)
    evicted = l2.evict(blocks, chip)
    in_hbm = evicted * chip.hbm_write / 8
    if fetched:
        # DRAM is opened a line at a time, however little of the line is wanted.
        opened = lines / (copy.run_bytes * tensor[isa.READS_TO_A_FILL])
        waste = (1 + chip.partial_line * opened) / (1 + chip.partial_line)
        in_hbm += fetched / 8 * waste * chip.hbm_read * copy.aliasing
        # A core keeps only so many bytes in flight, and those from HBM are long on their way.
        hit = max(1 - fetched / copy.bits, 0.0)
        streaming = max(streaming, hit * streaming + fetched / 8 * chip.hbm_core)
    pieces = copy.rows if layout >= isa.NZ else max(copy.rows, copy.runs * lines // chip.line)
    own = (streaming + pieces * path.per_row) * copy.aliasing
    if (offset | copy.pitch) & (copy.alignment - 1) and copy.rows > 1:
        own *= path.unaligned

    scale = chip.atomic if copy.atomic else 1.0
    flow.work = max(ticks(own * scale), copy.floor)
    if copy.writes:
        in_l2 = ticks(moved * chip.l2_write * scale)
        chip.l2_write_free = passed = max(chip.l2_write_free, start) + in_l2
        port.write_port = left_port = max(port.write_port, start) + flow.work
        chip.l2_write_busy += in_l2
        chip.written_bits += copy.bits
    else:
        in_l2 = ticks(moved * chip.l2_read)
        chip.l2_read_free = passed = max(chip.l2_read_free, start) + in_l2
        port.read_port = left_port = max(port.read_port, start) + flow.work
        chip.l2_read_busy += in_l2
        chip.read_bits += copy.bits
    flow.passed = flow.end = max(passed, left_port)
    flow.hbm_bits, flow.latency = fetched + evicted, 0
    if not flow.hbm_bits and ready <= chip.hbm_served:
        return True
    if fetched or ready > chip.hbm_served:
        flow.latency = chip.hbm_latency
    chip.missed_bits += fetched
    chip.evicted_bits += evicted
    hbm.serve_until(start, chip)
    hbm.join(flow, number, ticks(in_hbm), ready, ends, chip)
    return False
