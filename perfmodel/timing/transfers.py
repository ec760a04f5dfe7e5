"""A transfer to or from GM. It ends when the core's own port, L2 and HBM have all passed it."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, int64, uint32, uint64
from perfmodel.program import isa
from perfmodel.timing import hbm, l2
from perfmodel.timing.memory import Memory
from perfmodel.timing.records import NONE, ticks

# A copy's pace: its time on the port, its time in the window, and how long before the end of that
# it may leave the port.
WORK, IN_WINDOW, AHEAD = range(3)


def span(offset: int, run_bytes: Any, pitch: Any, granule: int) -> Any:
    """The bytes in the whole granules that a run touches, on average over the runs. Takes arrays
    too."""
    step = pitch | granule
    step &= -step
    return (((offset & (step - 1)) + run_bytes + step - 1) & -step) + granule - step


_span = inlined(span)


@inlined
def _pace(pace: np.ndarray, copy: Any, streaming: float, latency: float) -> None:
    """A port keeps only a window of requests in flight, so by Little's law each windowful takes a
    latency. The copy may leave the port once its last request has a place there."""
    pace[WORK] = max(ticks((streaming + copy.per_rows) * copy.slowdown), copy.floor)
    pace[IN_WINDOW] = ticks(copy.windows * latency * copy.slowdown)
    pace[AHEAD] = max(int(latency - pace[WORK] / max(copy.windows, 1.0)), 0)


@inlined
def _waste(copy: Any, phase: int, unaligned: bool, tensor: np.ndarray, chip: Any) -> float:
    """HBM's time for a copy's misses, over that for as many bytes in long aligned rows."""
    # DRAM is opened a line at a time and read in bursts, however little of either is wanted.
    filled = copy.run_bytes * tensor[isa.READS_TO_A_FILL]
    opened = _span(phase, copy.run_bytes, copy.pitch, chip.line) / filled
    waste = (1 + chip.partial_line * opened) / (1 + chip.partial_line)
    in_bursts = _span(phase, copy.run_bytes, copy.pitch, chip.burst)
    in_sectors = _span(phase, copy.run_bytes, copy.pitch, chip.sector)
    waste *= 1 + chip.partial_burst * max(in_bursts / in_sectors - 1, 0.0)
    waste *= (1 + chip.hbm_run / max(filled, chip.line)) * copy.aliasing
    if unaligned:
        straddled = _span(phase, copy.run_bytes, copy.pitch, copy.alignment) / copy.run_bytes
        waste *= 1 + chip.hbm_unaligned * (straddled - 1)
    return waste


@inlined
def _weigh(copy: Any, phase: int, writes: int, tensor: np.ndarray, path: Any, chip: Any) -> None:
    """What a copy costs that starts `phase` bytes into a line. Whole sectors are moved."""
    moved = float(copy.runs * _span(phase, copy.run_bytes, copy.pitch, chip.sector))
    spanned = _span(phase, copy.run_bytes, copy.pitch, chip.line)
    requested = copy.runs * _span(phase, copy.run_bytes, copy.pitch, path.request)
    pieces = copy.stored_rows
    if not isa.is_fractal(tensor[isa.LAYOUT]):
        if path.to_fractals:  # rows are converted one by one, even if they adjoin
            requested = max(requested, pieces * path.request)
        pieces = max(pieces, copy.runs * spanned // chip.line)
    atomic = chip.atomic if copy.atomic else 1.0
    unaligned = (phase | copy.pitch) & (copy.alignment - 1) and copy.stored_rows > 1
    copy.phase, copy.streaming, copy.per_rows = phase, moved * path.per_byte, pieces * path.per_row
    copy.slowdown = copy.aliasing * atomic * (path.unaligned if unaligned else 1.0)
    copy.windows, copy.last_fetched = requested * path.per_window, NONE
    copy.delay = int(chip.hbm_latency * max(copy.windows, 1.0))  # a latency for each windowful
    _pace(copy.on_hit, copy, copy.streaming, path.latency)
    served = copy.runs * _span(phase, copy.run_bytes, copy.pitch, chip.l2_request)
    copy.in_l2 = ticks(moved * atomic * chip.l2_write if writes else served * chip.l2_read)
    copy.waste = _waste(copy, phase, unaligned, tensor, chip)
    in_hbm = copy.bits / 8 * copy.waste * chip.hbm_read
    copy.backlog = ticks(in_hbm / copy.windows * path.overlap) if copy.windows else 0


@inlined
def _weigh_miss(copy: Any, fetched: int, wait: int, path: Any, chip: Any) -> None:
    """The pace of a copy that fetches some of its bits itself. For the rest, which others fetch, it
    has to `wait` what is left of a miss's delay."""
    copy.last_fetched, copy.last_wait = fetched, wait
    missed, late = fetched / copy.bits, wait / max(copy.delay, 1)
    copy.miss_latency = chip.hbm_latency if fetched else int(chip.hbm_latency * late)
    fetching = missed * copy.bits / 8 * chip.hbm_core
    missed = min(missed, 1.0)  # a miss may fetch more than was asked for
    streaming = max((1 - missed) * copy.streaming + fetching, copy.streaming)
    latency = path.latency + chip.hbm_latency * (missed + (1 - missed) * late)
    _pace(copy.on_miss, copy, streaming, latency)


@inlined
def _pass_port(port: Any, flow: Any, pace: np.ndarray) -> None:
    begin = max(port.free, flow.start)
    port.window_free = max(port.window_free, begin) + pace[IN_WINDOW]
    port.free = flow.left_port = max(begin + pace[WORK], port.window_free - pace[AHEAD])
    flow.work = flow.left_port - begin


@inlined
def pass_l2(memory: Memory, start: int, busy: int, bits: int, writes: int) -> int:
    """When L2 is done with some bits. It serves reads in the order in which they start, and writes
    likewise."""
    state, counters = memory.l2[0], memory.counters[0]
    if writes:
        state.write_free = passed = max(state.write_free, start) + busy
        counters.l2_write_busy += busy
        counters.written_bits += bits
    else:
        state.read_free = passed = max(state.read_free, start) + busy
        counters.l2_read_busy += busy
        counters.read_bits += bits
    return passed


@inlined
def _touch(memory: Memory, number: int, copy: Any) -> tuple[int, int, int, int]:
    """`l2.touch` for a copy, whose misses queue behind its flow's earlier ones."""
    flow = memory.flows[uint64(number)]
    first = (int64(flow.plane), int64(flow.row), int64(flow.column))
    extent = (int64(copy.planes), int64(copy.rows), int64(copy.columns))
    steps = (int64(copy.steps[0]), int64(copy.steps[1]), int64(copy.steps[2]))
    fetch = (max(memory.hbm[0].served, flow.due), flow.start + copy.delay)
    tensor = memory.storages[copy.tensor]
    access = (l2.ADD if copy.atomic else l2.WRITE) if number & 1 else l2.READ
    return l2.touch(memory, tensor, first, extent, steps, access, fetch)


@inlined
def locate(memory: Memory, flow: Any, origins: np.ndarray, turn: int) -> None:
    """Note where a flow's copy lies in this call and pass. That is done when it is requested,
    because nothing then waits for the answer."""
    copy = memory.copies[flow.copy]
    plane = uint32(copy.plane + origins[copy.origin_plane] + turn * copy.shifts[0])
    row = uint32(copy.row + origins[copy.origin_row] + turn * copy.shifts[1])
    column = uint32(copy.column + origins[copy.origin_column] + turn * copy.shifts[2])
    bits = plane * copy.bits_a_plane + row * copy.bits_a_row + column * copy.bits_a_column
    flow.plane, flow.row, flow.column = plane, row, column
    flow.phase = int64(bits) >> 3 & copy.phases
    flow.block = l2.only_block(memory.storages[copy.tensor], (plane, row, column), copy)


@inlined
def start_transfer(memory: Memory, number: int, port: Any) -> bool:
    """Pass a flow's copy, and fill in the flow. Returns whether it has ended; if not,
    `hbm.end_next` returns the flow when it does."""
    chip, flow, writes = memory.figures[0], memory.flows[uint64(number)], number & 1
    copy, block = memory.copies[flow.copy], flow.block
    if copy.phase != flow.phase:
        tensor, path = memory.storages[copy.tensor], memory.paths[copy.path]
        _weigh(copy, int64(flow.phase), writes, tensor, path, chip)

    fetched = evicted = ready = arrives = flow.latency = flow.queued = 0
    pace, on_its_way = copy.on_hit, False
    found = not writes and block != NONE and l2.is_whole(memory.blocks[uint64(block)])
    if found:
        ready, arrives = memory.blocks[uint64(block)].ready, memory.blocks[uint64(block)].arrives
    if not found or ready > memory.hbm[0].served or arrives > flow.start:
        hbm.serve_until(flow.start, memory.hbm[0])
        if not found:
            fetched, evicted, ready, arrives = _touch(memory, number, copy)
        on_its_way = ready > memory.hbm[0].served
        if fetched or on_its_way or arrives > flow.start:
            wait = min(max(arrives - flow.start, 0), max(copy.delay, 1))
            if fetched != copy.last_fetched or wait != copy.last_wait:
                _weigh_miss(copy, fetched, wait, memory.paths[copy.path], chip)
            pace, flow.latency = copy.on_miss, copy.miss_latency
    _pass_port(port, flow, pace)
    passed = pass_l2(memory, flow.start, copy.in_l2, copy.bits, writes)
    flow.passed = flow.end = max(passed, flow.left_port)
    flow.hbm_bits = fetched + evicted
    if found:
        l2.make_newest(memory.blocks, uint64(block))
    if not (flow.hbm_bits or on_its_way):
        return True
    memory.counters[0].missed_bits += fetched
    memory.counters[0].evicted_bits += evicted
    in_hbm = (fetched * copy.waste * chip.hbm_read + evicted * chip.hbm_write) / 8
    work = max(ticks(in_hbm), 1) if flow.hbm_bits else 0
    return hbm.join(memory, number, work, ready, copy.backlog)
