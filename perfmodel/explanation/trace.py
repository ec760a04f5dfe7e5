"""A trace for Perfetto and MindStudio Insight, in the form of the vendor's simulator."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.explanation.recording import Recording, busy_spans, record
from perfmodel.explanation.rounds import last_commit, rounds_within
from perfmodel.files import PathLike, check_output, whole_file
from perfmodel.program import isa
from perfmodel.program.listing import describe_instruction
from perfmodel.run.arguments import check_report
from perfmodel.run.report import Report

Event = dict[str, Any]
_LANES = ("MTE2", "MTE1", "CUBE", "FIXP", "VECTOR", "MTE3")
_DISPLAY_ORDER = ("SCALAR", "FLOWCTRL", "MTE1", "CUBE", "FIXP", "MTE2", "VECTOR", "MTE3")
_COLOURS = (
    "thread_state_iowait",
    "thread_state_runnable",
    "thread_state_running",
    "rail_response",
    "rail_animation",
    "rail_load",
)
_NS_IN_US = 1000
_FIRST_ROUND = -2  # rounds are setters too, numbered down from here
_DEFAULT_INSTRUCTIONS, MAX_TRACED = 40_000, 10**6


def write_trace(
    report: Report,
    path: PathLike,
    cores: Iterable[int] | str | None = None,
    window: tuple[float, float] | None = None,
) -> None:
    """`cores` lists cube cores, or is "all"; `window` is in microseconds. Without them a large
    kernel is cut down to a few cores and its beginning."""
    check_report(report)
    check_output(path, *report.hw.files)
    recording = record(report, cores, window, _DEFAULT_INSTRUCTIONS, few=4)
    count = np.count_nonzero(np.isin(recording.timing.events["core"], recording.cores))
    if count > MAX_TRACED:
        raise InputError(f"the trace would hold {count} operations; the limit is {MAX_TRACED}")
    tracer = _Tracer(recording)
    parts = (tracer.core(position, core) for position, core in enumerate(recording.cores))
    with whole_file(path) as draft, open(draft, "w", encoding="utf-8") as file:
        # Insight looks for profilingType before the first bracket.
        file.write('{"displayTimeUnit": "ns", "profilingType": "op", "schemaVersion": 2, ')
        separator = '"traceEvents": [\n'
        for part in chain(parts, [tracer.link(), tracer.arrows()]):
            if events := list(part):
                file.write(separator + json.dumps(events)[1:-1])
                separator = ",\n"
        file.write("\n]}\n")


def _complete(where: Event, name: str, start: int, end: int) -> Event:
    """Insight drops begin and end pairs of names that it does not know, so all are complete."""
    times = {"ts": start / _NS_IN_US, "dur": (end - start) / _NS_IN_US}
    return where | {"ph": "X", "name": name} | times


class _Tracer:
    """Times are whole nanoseconds. Perfetto rounds a start and a length apart, so slices that
    meet at any other time would overlap there."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.timing = recording, recording.timing
        self.program = recording.timing.program
        self.ns_a_tick = self.timing.microseconds(1) * _NS_IN_US
        self.sets: dict[int, tuple[Event, int]] = {}  # by event: its lane, and a time inside it
        self.waits: list[tuple[int, Event, int]] = []  # the event that set it, and the same
        self.texts: dict[int, str] = {}

    def _ns(self, ticks: np.ndarray) -> list[int]:
        return np.rint(ticks * self.ns_a_tick).astype(np.int64).tolist()

    def core(self, position: int, core: int) -> Iterator[Event]:
        pid = self.program.core_name(core)
        process: Event = {"ph": "M", "pid": pid}
        yield process | {"name": "process_name", "args": {"name": pid}}
        yield process | {"name": "process_sort_index", "args": {"sort_index": position}}
        own = self.timing.events[self.recording.lane(core)]
        operations = self.timing.operations[own["operation"]]
        for tid in ("SCALAR", *(_LANES[pipe] for pipe in np.unique(operations["pipe"]))):
            thread, order = process | {"tid": tid}, _DISPLAY_ORDER.index(tid)
            yield thread | {"name": "thread_name", "args": {"name": tid}}
            yield thread | {"name": "thread_sort_index", "args": {"sort_index": order}}
        scalar = {"pid": pid, "tid": "SCALAR", "cname": "startup"}
        scalar_args = {"args": {"pc_addr": "", "code": "", "detail": ""}}
        starts, ends = self._ns(own["issued"] - operations["issue"]), self._ns(own["issued"])
        for start, end in sorted(zip(starts, ends, strict=True)):
            if start < end:
                yield _complete(scalar, "issue", start, end) | scalar_args
        for pipe in range(isa.PIPE_COUNT):
            yield from self._lane(pid, pipe, self.recording.lane(core, pipe))

    def link(self) -> Iterator[Event]:
        """The rounds, each with arrows from its last commit and to the waits for it."""
        rounds, where = self.timing.rounds, {"pid": "link", "tid": "LINK"}
        if not len(rounds):
            return
        process, last = {"ph": "M", "pid": "link"}, len(self.recording.cores)
        yield process | {"name": "process_name", "args": {"name": "link"}}
        yield process | {"name": "process_sort_index", "args": {"sort_index": last}}
        yield process | where | {"name": "thread_name", "args": {"name": "LINK"}}
        starts, ends = self._ns(rounds["start"]), self._ns(rounds["end"])
        for number in rounds_within(self.timing, self.recording.window):
            round, key = self.program.rounds[number], _FIRST_ROUND - number
            wire_us = self.timing.microseconds(int(rounds["wire"][number]))
            args = {"pc_addr": "", "code": round.line, "detail": f"round {number}: {round}"}
            details = {"cname": "good", "args": args | {"work_us": float(np.round(wire_us, 6))}}
            yield _complete(where, round.kind.upper(), starts[number], ends[number]) | details
            self.sets[key] = where, ends[number] - 2
            self.waits.append((last_commit(self.timing, number), where, starts[number] + 1))

    def _lane(self, pid: str, pipe: int, numbers: np.ndarray) -> Iterator[Event]:
        """Work takes the spans that the report counts, and flags the gaps between them.

        An arrow joins whatever slices hold its ends, so a flag needs a nanosecond of its own.
        Where there is no gap, it takes that from the work that follows.
        """
        events, where = self.timing.events[numbers], {"pid": pid, "tid": _LANES[pipe]}
        begins, dones = (self._ns(ticks) for ticks in busy_spans(events))
        reached, started = self._ns(events["reached"]), self._ns(events["start"])
        of_work = np.where(events["busy"] > 0, begins, np.iinfo(np.int64).max)
        next_work = np.minimum.accumulate(of_work[::-1])[::-1].tolist()
        cursor = 0
        for index, (number, event) in enumerate(zip(numbers.tolist(), events, strict=True)):
            operation = self.timing.operations[event["operation"]]
            rows = operation["rows"][: operation["entries"]].tolist()
            if operation["unit"]:  # it waits for block after block, until it ends
                rows[:2] = rows[1], rows[0]
            for row in rows:
                op = int(self.program.instructions[row, isa.OP])
                is_set = isa.is_set(op) or op == isa.COMMIT
                if isa.is_work(op):
                    start, end = begins[index], dones[index]
                elif is_set or operation["unit"]:
                    start = end = dones[index]
                else:
                    end = min(started[index], next_work[index])
                    start = min(reached[index], end - 1)
                start = max(start, cursor)
                cursor = max(end, start + 1)
                name = isa.MNEMONICS[op].upper()
                details = self._work(pipe, row, event) if isa.is_work(op) else self._flag(row)
                if is_set:
                    self.sets[number] = where, start
                elif isa.is_wait(op) or op == isa.WAIT_ROUND:
                    # Perfetto points an arrow at the slice that began last, so the stall, which
                    # began before the set, is a slice apart.
                    if start < cursor - 1:
                        yield _complete(where, name, start, cursor - 1) | details
                    start = cursor - 1
                    setter = (
                        _FIRST_ROUND - int(operation["detail"])
                        if op == isa.WAIT_ROUND
                        else int(event["setter"])
                    )
                    self.waits.append((setter, where, start))
                yield _complete(where, name, start, cursor) | details

    def _text(self, row: int) -> str:
        if row not in self.texts:
            self.texts[row] = describe_instruction(self.program, row)
        return self.texts[row]

    def _args(self, row: int, detail: str) -> dict[str, Any]:
        code = self.program.lines.get(self.program.instructions[row, isa.SOURCE], "")
        return {"pc_addr": hex(row), "code": code, "detail": detail}

    def _work(self, pipe: int, row: int, event: np.void) -> Event:
        if pipe in (isa.MTE2, isa.FIXPIPE, isa.MTE3):  # its place in GM depends on the call
            text = describe_instruction(self.program, row, event["call"], event["turn"])
        else:
            text = self._text(row)
        work_us = round(self.timing.microseconds(int(event["work"])), 6)
        return {"cname": _COLOURS[pipe], "args": self._args(row, text) | {"work_us": work_us}}

    def _flag(self, row: int) -> Event:
        op, pipe, id, other = self.program.instructions[row, : isa.FIRST].tolist()
        detail = self._text(row)
        if op in (isa.SET_FLAG, isa.WAIT_FLAG):
            source, destination = (pipe, other) if op == isa.SET_FLAG else (other, pipe)
            detail = f"PIPE:{_LANES[source]},TRIGGERPIPE:{_LANES[destination]},FLAGID:{id},"
        return {"args": self._args(row, detail)}

    def arrows(self) -> Iterator[Event]:
        """None runs backwards, as it would where a unit flag passes during a store's latency."""
        for id, (setter, to, end) in enumerate(self.waits, 1):
            origin, start = self.sets.get(setter, (None, 0))
            if origin and start < end:
                arrow = {"name": "flow", "id": id, "cat": f"{origin['tid']}To{to['tid']}"}
                yield origin | arrow | {"ph": "s", "ts": start / _NS_IN_US}
                yield to | arrow | {"ph": "t", "ts": end / _NS_IN_US}
