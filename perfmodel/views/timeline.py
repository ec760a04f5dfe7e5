"""The pipes of a few cores over time, with the chip's HBM and L2 traffic beneath."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from perfmodel.explanation.recording import Recording, record
from perfmodel.program import isa
from perfmodel.run.report import Report
from perfmodel.views import style

_DEFAULT_INSTRUCTIONS, _BINS, _TRAFFIC_ROWS = 2400, 240, 3.2


def plot_timeline(
    report: Report,
    ax: Axes | None = None,
    cores: Iterable[int] | str | None = None,
    window: tuple[float, float] | None = None,
) -> Axes:
    """Each instruction is coloured by its buffer slot; its latency, and stalls on the shared
    memory, are pale. `cores` lists cube cores, or is "all"; `window` is in microseconds."""
    recording = record(report, cores, window, _DEFAULT_INSTRUCTIONS, few=2)
    timing, program = recording.timing, report.program
    lanes = [
        (core, pipe)
        for core in recording.cores
        for pipe in range(isa.PIPE_COUNT)
        if timing.cores["work"][core, pipe]
    ]
    ax = style.axes(ax, (11, min(2.4 + 0.27 * len(lanes), 60)))
    ax.grid(False, axis="y")
    us, slots = timing.microseconds(1), set()
    for height, (core, pipe) in enumerate(lanes):
        events = timing.events[recording.lane(core, pipe)]
        events = events[events["work"] > 0]
        slot = _slots(recording, events)
        slots |= set(slot.tolist())
        colours = np.array(style.PALETTE)[slot].tolist()
        for length, alpha in ((events["done"] - events["start"], 0.25), (events["work"], 1)):
            spans = np.stack((events["start"], length), axis=1) * us
            ax.broken_barh(
                spans.tolist(), (-height - 0.38, 0.76), facecolors=colours, alpha=alpha, linewidth=0
            )
    floor = -len(lanes) - _TRAFFIC_ROWS
    handles = [Patch(color=style.PALETTE[slot], label=f"slot {slot}") for slot in sorted(slots)]
    handles.append(
        Patch(color=style.PALETTE[0], alpha=0.25, linewidth=0, label="latency, contention")
    )
    for name, colour, peak in (
        ("l2", style.GREY, report.l2_peak_gbps),
        ("hbm", style.PALETTE[5], report.hbm_peak_gbps),
    ):
        edges, rates = _traffic(recording, f"{name}_bits")
        label = f"{name.upper()}, of {peak / 1e3:.3g} TB/s"
        share = np.minimum(rates / peak, 1.15) * (_TRAFFIC_ROWS - 0.4)
        handles.append(
            ax.stairs(
                floor + share,
                edges,
                baseline=floor,
                color=colour,
                fill=name == "l2",
                alpha=0.4 if name == "l2" else 1,
                label=label,
            )
        )
    names = [
        f"{program.core_name(core)} {isa.PIPES[pipe].upper()}".replace("cubecore0", "cube").replace(
            "veccore", "vec"
        )
        for core, pipe in lanes
    ]
    ticks = [*range(0, -len(lanes), -1), floor + _TRAFFIC_ROWS - 0.4, floor]
    ax.set_yticks(ticks, [*names, "chip traffic 100%", "0%"], fontsize=8)
    ax.set(xlim=recording.window, ylim=(floor, 0.7), xlabel="time from the start of the task (us)")
    subject = report.problem.describe() if report.problem else "kernel"
    title = f"{subject} on {report.hw.name}: {report.time_us:.2f} us"
    ax.set_title(style.literal(title), loc="left", fontsize=10)
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    return ax


def _slots(recording: Recording, events: np.ndarray) -> np.ndarray:
    """The slot that each event fills; for the cube and for stores, the one that it reads."""
    program, operations = recording.timing.program, recording.timing.operations[events["operation"]]
    instructions = program.instructions[operations["row"]]
    reads = np.isin(operations["pipe"], (isa.CUBE, isa.FIXPIPE, isa.MTE3))
    operands = program.operands[instructions[:, isa.FIRST] + reads * instructions[:, isa.WRITES]]
    return operands[:, isa.PLANE] // np.maximum(operands[:, isa.PLANES], 1) % 4


def _traffic(recording: Recording, name: str) -> tuple[np.ndarray, np.ndarray]:
    """GB/s in each bin, with every transfer spread evenly over its time."""
    timing, edges = recording.timing, np.linspace(*recording.window, _BINS + 1)
    events = timing.events[timing.events[name] > 0]
    if not len(events):
        return edges, np.zeros(_BINS)
    start, end = events["start"] * timing.microseconds(1), events["end"] * timing.microseconds(1)
    rates, times = events[name] / 8 / (end - start), np.concatenate((start, end))
    order = np.argsort(times)
    flowing = np.concatenate((rates, -rates))[order].cumsum()
    moved = np.concatenate(([0], (flowing[:-1] * np.diff(times[order])).cumsum()))
    return edges, np.diff(np.interp(edges, times[order], moved)) / np.diff(edges) / 1e3
