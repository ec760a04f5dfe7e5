"""A transfer to or from GM. It ends when the core's own port, L2 and HBM have all passed it."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, int64, uint64
from perfmodel.program import isa
from perfmodel.timing import hbm, l2
from perfmodel.timing.hints import likely, unlikely
from perfmodel.timing.memory import Memory
from perfmodel.timing.places import SEVERAL
from perfmodel.timing.records import NONE, ticks

# A copy's pace: its time on the port, its time in the window, and how long before the end of that
# it may leave the port; its time in L2; and the most that a miss before it can hold it up.
WORK, IN_WINDOW, AHEAD, IN_L2, SHADED = range(5)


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
    pieces, per_window, l2_request = copy.stored_rows, path.per_window, chip.sector
    if not isa.is_fractal(tensor[isa.LAYOUT]):
        if path.to_fractals:  # rows are converted one by one, even if they adjoin
            requested = max(requested, pieces * path.request)
            per_window = path.per_plain_window
            l2_request = chip.l2_request if copy.run_bytes > chip.fractal_row else chip.sector
        pieces = max(pieces, copy.runs * spanned // chip.line)
    atomic = chip.atomic if copy.atomic else 1.0
    unaligned = (phase | copy.pitch) & (copy.alignment - 1) and copy.stored_rows > 1
    copy.phase, copy.streaming, copy.per_rows = phase, moved * path.per_byte, pieces * path.per_row
    copy.slowdown = copy.aliasing * atomic * (path.unaligned if unaligned else 1.0)
    copy.windows, copy.last_fetched = requested * per_window, NONE
    copy.delay = int(chip.hbm_latency * max(copy.windows, 1.0))  # a latency for each windowful
    shaded = int(chip.hbm_latency * copy.windows) * path.in_order
    copy.on_hit[SHADED] = copy.on_miss[SHADED] = shaded
    _pace(copy.on_hit, copy, copy.streaming, path.latency)
    served = copy.runs * _span(phase, copy.run_bytes, copy.pitch, l2_request)
    copy.on_hit[IN_L2] = ticks(moved * atomic * chip.l2_write if writes else served * chip.l2_read)
    copy.waste = _waste(copy, phase, unaligned, tensor, chip)
    in_hbm = copy.bits / 8 * copy.waste * chip.hbm_read
    copy.backlog = ticks(in_hbm / copy.windows * path.overlap) if copy.windows else 0


@inlined
def _move(memory: Memory, copy: Any, phase: int, writes: int) -> None:
    """Make a copy's costs those at another phase. A run that stays within one `cell` costs the same
    in every cell of a line."""
    if (phase & copy.cell - 1) + copy.run_bytes <= copy.cell:
        phase &= copy.cell - 1
    if phase != copy.phase:
        tensor, path = memory.storages[copy.tensor], memory.paths[copy.path]
        _weigh(copy, phase, writes, tensor, path, memory.figures[0])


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
    copy.on_miss[IN_L2] = copy.on_hit[IN_L2] + int(fetched / 8 * chip.l2_fill)


@inlined
def _held_up(port: Any, flow: Any, pace: np.ndarray, begin: int) -> int:
    """In a window that empties in order, a miss casts a shadow: the windowful of hits behind it
    keep their places for as long as it does. Returns what that adds to a copy's time there."""
    if flow.latency or port.window_free <= begin:
        port.shadow = flow.latency
        return 0
    held = min(port.shadow, pace[SHADED])
    port.shadow -= held
    return held


@inlined
def _pass_port(port: Any, flow: Any, pace: np.ndarray) -> int:
    """When a copy's last request has left."""
    begin = max(port.free, flow.start)
    held = _held_up(port, flow, pace, begin) if unlikely(pace[SHADED]) else 0
    window_free = max(port.window_free, begin) + pace[IN_WINDOW] + held
    left = max(begin + pace[WORK], window_free - pace[AHEAD])
    port.window_free, port.free, flow.left_port, flow.work = window_free, left, left, left - begin
    return left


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
def _pass(memory: Memory, flow: Any, copy: Any, pace: np.ndarray, writes: int) -> None:
    """Through the core's port and L2."""
    start = flow.start
    left_port = _pass_port(memory.ports[flow.port], flow, pace)
    flow.passed = flow.end = max(pass_l2(memory, start, pace[IN_L2], copy.bits, writes), left_port)


@inlined
def _touch(memory: Memory, flow: Any, copy: Any, writes: int) -> l2.Passage:
    """`l2.touch` for a copy, whose misses queue behind its flow's earlier ones."""
    fetch = (max(memory.hbm[0].served, flow.due), flow.start + copy.delay)
    access = (l2.ADD if copy.atomic else l2.WRITE) if writes else l2.READ
    if likely(flow.block != SEVERAL):
        return l2.touch_block(memory, flow, copy, access, fetch)
    corner = (int64(flow.corner[0]), int64(flow.corner[1]), int64(flow.corner[2]))
    extent = (int64(copy.extent[0]), int64(copy.extent[1]), int64(copy.extent[2]))
    steps = (int64(copy.steps[0]), int64(copy.steps[1]), int64(copy.steps[2]))
    return l2.touch(memory, memory.storages[copy.tensor], corner, extent, steps, access, fetch)


@inlined
def start_transfer(memory: Memory, number: int, flow: Any) -> bool:
    """Pass a flow's copy, and fill in the flow. Returns whether it has ended; if not,
    `hbm.end_next` returns the flow when it does."""
    copy, writes = memory.copies[flow.copy], number & 1
    if unlikely(copy.phase != flow.phase):
        _move(memory, copy, flow.phase, writes)
    flow.latency = flow.queued = flow.hbm_bits = 0
    block = memory.blocks[uint64(flow.block)]
    if unlikely(writes) or unlikely(not l2.is_whole(block)):
        hbm.serve_until(flow.start, memory.hbm[0])
        passage = _touch(memory, flow, copy, writes)
    else:
        l2.make_newest(memory, uint64(flow.block))
        if likely(block.ready <= memory.hbm[0].served) and likely(block.arrives <= flow.start):
            _pass(memory, flow, copy, copy.on_hit, 0)
            return True
        hbm.serve_until(flow.start, memory.hbm[0])
        passage = (0, 0, block.ready, block.arrives)
    return _pass_with_hbm(memory, number, flow, copy, passage)


@inlined
def _pass_with_hbm(memory: Memory, number: int, flow: Any, copy: Any, passage: l2.Passage) -> bool:
    """For a copy that may have to wait for HBM. Returns whether it has ended."""
    chip, (fetched, evicted, ready, arrives) = memory.figures[0], passage
    pace, on_its_way = copy.on_hit, ready > memory.hbm[0].served
    if fetched or on_its_way or arrives > flow.start:
        wait = min(max(arrives - flow.start, 0), max(copy.delay, 1))
        if fetched != copy.last_fetched or wait != copy.last_wait:
            _weigh_miss(copy, fetched, wait, memory.paths[copy.path], chip)
        pace, flow.latency = copy.on_miss, copy.miss_latency
    _pass(memory, flow, copy, pace, number & 1)
    flow.hbm_bits = fetched + evicted
    if not (flow.hbm_bits or on_its_way):
        return True
    memory.counters[0].missed_bits += fetched
    memory.counters[0].evicted_bits += evicted
    in_hbm = (fetched * copy.waste * chip.hbm_read + evicted * chip.hbm_write) / 8
    work = max(ticks(in_hbm), 1) if flow.hbm_bits else 0
    return hbm.join(memory, number, work, ready, copy.backlog)
