"""The pipes of a few cores over time, with the chip's HBM and L2 traffic beneath."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from perfmodel.explanation.recording import Recording, busy_spans, record
from perfmodel.explanation.rounds import rounds_within
from perfmodel.program import isa
from perfmodel.program.rounds import Round
from perfmodel.run.arguments import check_report
from perfmodel.run.report import Report
from perfmodel.views import style

_DEFAULT_INSTRUCTIONS, _BINS = 2400, 240
_TRAFFIC_ROWS, _BAND_ROWS = 3.2, 2.8  # in lanes: the room under them, and the height of 100%
_PALE = 0.25
_STORING_PIPES = (isa.FIXPIPE, isa.MTE3)


@style.lettered()
def plot_timeline(
    report: Report,
    ax: Axes | None = None,
    cores: Iterable[int] | str | None = None,
    window: tuple[float, float] | None = None,
) -> Axes:
    """Each instruction is coloured by its buffer slot: solid while it works, and pale while it
    waits. `cores` lists cube cores, or is "all"; `window` is in microseconds."""
    check_report(report)
    recording = record(report, cores, window, _DEFAULT_INSTRUCTIONS, few=2)
    lanes = [
        (core, pipe)
        for core in recording.cores
        for pipe in range(isa.PIPE_COUNT)
        if recording.timing.cores["work"][core, pipe]
    ]
    names = [_lane_name(report, core, pipe) for core, pipe in lanes]
    names += ["LINK"] * (report.program.ranks > 1)
    ax = style.axes(ax, (11, min(2.4 + 0.27 * len(names), 60)))
    ax.grid(False, axis="y")
    floor = -len(names) - _TRAFFIC_ROWS
    handles = [*_draw_lanes(ax, recording, lanes), *_draw_rounds(ax, recording, -len(lanes))]
    handles += _draw_traffic(ax, recording, floor)
    ticks = [*range(0, -len(names), -1), floor + _BAND_ROWS, floor]
    ax.set_yticks(ticks, [*names, "chip traffic 100%", "0%"], fontsize=8)
    ax.set(xlim=recording.window, ylim=(floor, 0.7), xlabel="time from the start of the task (us)")
    subject = report.problem.describe() if report.problem else "kernel"
    style.title(ax, f"{subject} on {report.hw.name}: {style.time_and_range(report)}")
    style.legend_beside(ax, handles)
    return ax


def _lane_name(report: Report, core: int, pipe: int) -> str:
    name = report.program.core_name(core).replace("cubecore0", "cube").replace("veccore", "vec")
    return f"{name} {isa.PIPES[pipe].upper()}"


def _draw_lanes(ax: Axes, recording: Recording, lanes: list[tuple[int, int]]) -> list[Artist]:
    """Returns the legend's entries."""
    timing, slots = recording.timing, set()
    for height, (core, pipe) in enumerate(lanes):
        events = timing.events[recording.lane(core, pipe)]
        events = events[events["work"] > 0]
        slot = _slots(recording, events)
        slots |= set(slot.tolist())
        look = {"facecolors": np.array(style.PALETTE)[slot].tolist(), "linewidth": 0}
        at_work = (events["start"], events["start"] + events["work"])
        for (begin, end), alpha in ((busy_spans(events), _PALE), (at_work, 1)):
            spans = np.stack((begin, end - begin), axis=1) * timing.microseconds(1)
            ax.broken_barh(spans.tolist(), (-height - 0.38, 0.76), alpha=alpha, **look)
    launch = ax.axvspan(0, timing.microseconds(timing.launch), color="#f0f0f0", label="launch")
    pale = Patch(color=style.PALETTE[0], alpha=_PALE, linewidth=0, label="waiting, latency")
    solid = [Patch(color=style.PALETTE[slot], label=f"work, slot {slot}") for slot in sorted(slots)]
    return [launch, *solid, pale]


def _draw_rounds(ax: Axes, recording: Recording, height: int) -> list[Artist]:
    """A round's fixed cost is pale. Returns the legend's entries."""
    timing = recording.timing
    rounds = timing.rounds[rounds_within(timing, recording.window)]
    if not len(rounds):
        return []
    sending = rounds["start"] + rounds["fixed"]
    bars = (
        (rounds["start"], sending, _PALE, "round, fixed cost"),
        (sending, rounds["end"], 1, "round, sending"),
    )
    handles: list[Artist] = []
    for begin, end, alpha, label in bars:
        spans = np.stack((begin, end - begin), axis=1) * timing.microseconds(1)
        look: dict[str, Any] = {"facecolor": style.PALETTE[4], "alpha": alpha, "linewidth": 0}
        ax.broken_barh(spans.tolist(), (height - 0.38, 0.76), **look)
        handles.append(Patch(label=label, **look))
    return handles


def _draw_traffic(ax: Axes, recording: Recording, floor: float) -> list[Artist]:
    """L2 has one bandwidth for reads and another for writes. Returns the legend's entries."""
    events, hw = recording.timing.events, recording.timing.hw
    writes = np.isin(recording.timing.operations["pipe"][events["operation"]], _STORING_PIPES)
    rounds = recording.timing.rounds
    read = np.array([_share_read(round) for round in recording.timing.program.rounds])
    reads = np.append(events["l2_bits"] * ~writes, rounds["l2_bits"] * read)
    written = np.append(events["l2_bits"] * writes, rounds["l2_bits"] * (1 - read))
    filled: dict[str, Any] = {"fill": True, "alpha": 0.4}
    bands: tuple[tuple[str, np.ndarray, float, str, dict[str, Any]], ...] = (
        ("L2 reads", reads, hw.l2.read_bandwidth, style.GREY, filled),
        ("L2 writes", written, hw.l2.write_bandwidth, "black", {"lw": 0.7}),
        (
            "HBM",
            np.append(events["hbm_bits"], rounds["hbm_bits"]),
            hw.hbm.bandwidth,
            style.PALETTE[5],
            {},
        ),
    )
    edges, handles = np.linspace(*recording.window, _BINS + 1), list[Artist]()
    for name, bits, peak, colour, look in bands:
        heights = floor + _BAND_ROWS * _shares(recording, bits, peak, edges)
        label = f"{name}, of {peak / 1e12:.3g} TB/s"
        handles.append(ax.stairs(heights, edges, baseline=floor, color=colour, label=label, **look))
    return handles


def _share_read(round: Round) -> float:
    return round.source.count / (round.source.count + round.destination.count - round.first_written)


def _slots(recording: Recording, events: np.ndarray) -> np.ndarray:
    """The slot that each event fills; for the cube and for stores, the one that it reads."""
    program, operations = recording.timing.program, recording.timing.operations[events["operation"]]
    instructions = program.instructions[operations["row"]]
    reads = np.isin(operations["pipe"], (isa.CUBE, isa.FIXPIPE, isa.MTE3))
    operands = program.operands[instructions[:, isa.FIRST] + reads * instructions[:, isa.WRITES]]
    return operands[:, isa.PLANE] // np.maximum(operands[:, isa.PLANES], 1) % 4


def _shares(recording: Recording, bits: np.ndarray, peak: float, edges: np.ndarray) -> np.ndarray:
    """The share of `peak` bytes a second that each bin uses. `bits` are each event's, and then
    each round's."""
    timing = recording.timing
    events, rounds, us = timing.events, timing.rounds, timing.microseconds(1)
    if not bits.any():
        return np.zeros(_BINS)
    start = np.append(events["start"], rounds["start"] + rounds["fixed"])[bits > 0] * us
    end = np.append(events["end"], rounds["end"])[bits > 0] * us
    at_peak_us = bits[bits > 0] / 8 / peak * 1e6
    shares, times = at_peak_us / (end - start), np.concatenate((start, end))
    order = np.argsort(times)
    flowing = np.concatenate((shares, -shares))[order].cumsum()
    asked = np.concatenate(([0], (flowing[:-1] * np.diff(times[order])).cumsum()))
    asked = np.interp(edges, times[order], asked)
    # Transfers that queue are not served evenly over their time: what passes the peak comes later.
    served = edges + np.minimum.accumulate(asked - edges)
    return np.diff(served) / np.diff(edges)
