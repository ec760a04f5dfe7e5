"""The chain of events that set a kernel's time, as shares of that time by cause."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfmodel.arithmetic import round_up
from perfmodel.explanation.rounds import back_through_rounds
from perfmodel.program import isa
from perfmodel.program.storage import fractal_columns
from perfmodel.run.results import Record
from perfmodel.timing import records
from perfmodel.timing.clock import Timing

CAUSES = (
    *("launch", "fill", "cube", "padding", "mte2", "mte1", "fixpipe", "vector", "mte3"),
    *("hbm", "l2", "scalar", "flags", "reduction", "drain"),
)
Segment = tuple[str, int, int]  # a cause, from one tick to a later one


def critical_path(timing: Timing, may_reduce: bool) -> Record:
    """`timing` must have recorded every event. The shares sum to 1. A barrier counts as part of a
    reduction, unless the kernel is known to have none, or has rounds."""
    events = timing.events
    ticks = dict.fromkeys(CAUSES, 0) | {"launch": timing.launch}
    if len(timing.rounds):
        ticks["link"] = 0
    operations = timing.operations[events["operation"]]
    mmads = events[(operations["pipe"] == isa.CUBE) & (operations["occupancy"] > 0)]
    first, last = (mmads["start"].min(), mmads["end"].max()) if len(mmads) else (0, timing.end)
    barriers = events["reached"][operations["kind"] == records.BARRIER]
    reduces = may_reduce and len(barriers) > 0 and not len(timing.rounds)
    after = "reduction" if reduces else "drain"
    for cause, start, end in _Walk(timing, operations).segments():
        if cause == "barrier":
            cause = "reduction" if reduces else "flags"
        # Before any MMAD and after all of them the pipeline is filling or draining, whichever
        # pipe is at work. Time lost to the shared memory or the links keeps its own name.
        early, late = max(min(end, first) - start, 0), max(end - max(start, last), 0)
        if cause in ("hbm", "l2", "link"):
            early = late = 0
        ticks["fill"] += early
        ticks[after] += late
        ticks[cause] += end - start - early - late
    return Record((cause, int(count) / timing.end) for cause, count in ticks.items())


class _Walk:
    """Goes back from the last event, always to whatever held the current one up."""

    def __init__(self, timing: Timing, operations: np.ndarray) -> None:
        self.timing, self.events, self.operations = timing, timing.events, operations
        lanes = self.events["core"] * isa.PIPE_COUNT + operations["pipe"]
        self.by_lane = np.argsort(lanes, kind="stable")
        self.lanes, self.place = lanes[self.by_lane], np.argsort(self.by_lane)

    def previous(self, at: int) -> int:
        place = self.place[at]
        return (
            int(self.by_lane[place - 1])
            if place and self.lanes[place - 1] == self.lanes[place]
            else -1
        )

    def segments(self) -> Iterator[Segment]:
        events, now = self.events, self.timing.end
        at, rounds = int(events["done"].argmax()) if len(events) else -1, self.timing.rounds
        if len(rounds) and rounds["end"][-1] == now:
            at, now = yield from back_through_rounds(self.timing, len(rounds) - 1)
        while at >= 0 and now > self.timing.launch:
            event, operation = events[at], self.operations[at]
            before, start = self.previous(at), int(event["start"])
            if now > event["end"] and before >= 0 and events["done"][before] >= now:
                at = before  # it was done only when the one before it was
                continue
            own_end = start + int(event["work"] + event["l2_stall"] + event["hbm_stall"])
            if operation["unit"] and event["end"] > own_end and now >= event["end"]:
                # It could not end before the pipe that it follows by the unit flag.
                yield isa.PIPES[operation["pipe"]], int(event["end"]), now
                at, now, lag = (
                    int(event["setter"]),
                    int(event["end"]),
                    events["reached"][event["setter"]],
                )
                yield "flags", min(int(lag), now), now
                now = min(int(lag), now)
                continue
            yield from self._work(event, operation, now)
            now = min(now, start)
            if operation["kind"] == records.WAIT_ROUND and start > event["reached"]:
                at, now = yield from back_through_rounds(self.timing, int(operation["detail"]))
                continue
            at, cause, then = self._held_by(at, event, operation, before)
            yield cause, min(then, now), now
            now = min(then, now)
        yield "scalar", self.timing.launch, max(now, self.timing.launch)

    def _work(self, event: np.void, operation: np.void, now: int) -> Iterator[Segment]:
        """The event's own time up to `now`."""
        pipe, start = isa.PIPES[operation["pipe"]], int(event["start"])
        work = int(event["work"])
        useful = round(work * self._useful_share(operation)) if pipe == "cube" and work else work
        parts = (
            (pipe, useful),
            ("padding", work - useful),
            ("l2", event["l2_stall"]),
            ("hbm", event["hbm_stall"]),
        )
        for cause, length in parts:
            if length and start < now:
                yield cause, start, min(start + int(length), now)
            start += int(length)
        if start < now:
            yield pipe, start, now

    def _useful_share(self, operation: np.void) -> float:
        program = self.timing.program
        c, a = program.operands[program.instructions[operation["row"], isa.FIRST] :][:2].tolist()
        side, dtype = program.hw.cube.fractal_rows, program.storages[a[isa.STORAGE]].dtype
        extents = zip(
            (c[isa.ROWS], c[isa.COLUMNS], a[isa.COLUMNS]),
            (side, side, fractal_columns(dtype, program.hw)),
            strict=True,
        )
        return float(
            np.prod([extent / round_up(extent, unit) for extent, unit in extents if extent])
        )

    def _held_by(
        self, at: int, event: np.void, operation: np.void, before: int
    ) -> tuple[int, str, int]:
        """The event that this one waited for, what lay between them, and when that began."""
        events = self.events
        if event["start"] > event["reached"]:
            if operation["kind"] == records.BARRIER:
                arrivals = np.flatnonzero(
                    (self.operations["kind"] == records.BARRIER)
                    & (events["start"] == event["start"])
                )
                earlier = [self.previous(arrival) for arrival in arrivals.tolist()]
                latest = max(earlier, key=lambda other: events["done"][other] if other >= 0 else 0)
                return (
                    latest,
                    "barrier",
                    int(events["done"][latest]) if latest >= 0 else self.timing.launch,
                )
            setter = int(event["setter"])
            if self.operations["kind"][setter] == records.FOLLOW:
                while setter >= 0 and not events["work"][setter]:
                    setter = self.previous(setter)
                return (
                    setter,
                    "flags",
                    int(events["start"][setter]) if setter >= 0 else self.timing.launch,
                )
            return setter, "flags", int(events["done"][setter])
        if before >= 0 and events["end"][before] >= event["issued"]:
            return before, "flags", int(events["end"][before])
        return self._stalled_by(at, event)

    def _stalled_by(self, at: int, event: np.void) -> tuple[int, str, int]:
        """Back along the scalar unit, to where a full queue last held it up."""
        events, core = self.events, int(event["core"])
        lanes = self.lanes.searchsorted([core * isa.PIPE_COUNT, (core + 1) * isa.PIPE_COUNT])
        own = self.by_lane[lanes[0] : lanes[1]]
        own = own[events["issued"][own] <= event["issued"]]
        own = own[np.argsort(events["issued"][own], kind="stable")]
        began = events["issued"][own] - self.operations["issue"][own]
        stalls = np.flatnonzero(began[1:] > events["issued"][own[:-1]])
        if not len(stalls):
            return -1, "scalar", self.timing.launch
        resumed = began[stalls[-1] + 1]
        freed = own[(events["start"][own] == resumed) & (own != at)]
        return int(freed[0]) if len(freed) else -1, "scalar", int(resumed)
