"""A trace for Perfetto and MindStudio Insight, in the form of the vendor's simulator."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.explanation.recording import Recording, record
from perfmodel.files import PathLike, whole_file
from perfmodel.program import isa
from perfmodel.program.listing import describe_instruction
from perfmodel.run.report import Report
from perfmodel.timing.records import TICKS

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
_DEFAULT_INSTRUCTIONS, MAX_TRACED = 40_000, 10**6


def write_trace(
    report: Report,
    path: PathLike,
    cores: Iterable[int] | str | None = None,
    window: tuple[float, float] | None = None,
) -> None:
    """`cores` lists cube cores, or is "all"; `window` is in microseconds. Without them a large
    kernel is cut down to a few cores and its beginning."""
    recording = record(report, cores, window, _DEFAULT_INSTRUCTIONS, few=4)
    count = np.count_nonzero(np.isin(recording.timing.events["core"], recording.cores))
    if count > MAX_TRACED:
        raise InputError(f"the trace would hold {count} operations; the limit is {MAX_TRACED}")
    with whole_file(path) as draft, open(draft, "w", encoding="utf-8") as file:
        # Insight looks for profilingType before the first bracket.
        file.write(
            '{"displayTimeUnit": "ns", "profilingType": "op", "schemaVersion": 2, "traceEvents": '
            "[\n"
        )
        tracer = _Tracer(recording)
        for position, core in enumerate(recording.cores):
            file.write(
                json.dumps(list(tracer.core(position, core)))[1:-1]
                + ",\n" * (core != recording.cores[-1])
            )
        file.write("".join(",\n" + json.dumps(arrow) for arrow in tracer.arrows()) + "\n]}\n")


class _Tracer:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.timing, self.program = (
            recording,
            recording.timing,
            recording.timing.program,
        )
        self.us = self.timing.microseconds(1)
        self.sets: dict[int, Event] = {}  # by event: where its arrow starts
        self.waits: list[tuple[int, Event]] = []
        self.flag_count = 0
        self.texts: dict[int, str] = {}

    def core(self, position: int, core: int) -> Iterator[Event]:
        pid = self.program.core_name(core)
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": pid}}
        yield {
            "ph": "M",
            "name": "process_sort_index",
            "pid": pid,
            "args": {"sort_index": position},
        }
        own = self.timing.events[self.recording.lane(core)]
        operations = self.timing.operations[own["operation"]]
        for tid in ("SCALAR", *(_LANES[pipe] for pipe in np.unique(operations["pipe"]))):
            where = {"ph": "M", "pid": pid, "tid": tid}
            yield where | {"name": "thread_name", "args": {"name": tid}}
            yield where | {
                "name": "thread_sort_index",
                "args": {"sort_index": _DISPLAY_ORDER.index(tid)},
            }
        for issued, length in sorted(
            zip(own["issued"].tolist(), operations["issue"].tolist(), strict=True)
        ):
            yield {
                "ph": "X",
                "name": "issue",
                "pid": pid,
                "tid": "SCALAR",
                "cname": "startup",
                "ts": (issued - length) * self.us,
                "dur": length * self.us,
                "args": {"pc_addr": "", "code": "", "detail": ""},
            }
        for pipe in range(isa.PIPE_COUNT):
            yield from self._lane(pid, pipe, self.recording.lane(core, pipe))

    def _lane(self, pid: str, pipe: int, numbers: np.ndarray) -> Iterator[Event]:
        """Work is drawn from when the work before it was done, so a lane never overlaps itself and
        adds up to the pipe's time. Flags take the gaps."""
        events, where = self.timing.events[numbers], {"pid": pid, "tid": _LANES[pipe]}
        never = np.iinfo(np.int64).max
        begins = np.where(events["busy"] > 0, events["done"] - events["busy"], never)
        next_begins = np.append(np.minimum.accumulate(begins[::-1])[::-1], never)
        table, cursor = self.program.instructions, 0
        for index, (number, event) in enumerate(zip(numbers.tolist(), events, strict=True)):
            operation = self.timing.operations[event["operation"]]
            for row in operation["rows"][: operation["entries"]].tolist():
                op, done = int(table[row, isa.OP]), int(event["done"])
                if isa.is_work(op):
                    args = self._args(
                        row,
                        describe_instruction(self.program, row, event["call"], event["turn"])
                        if pipe in (isa.MTE2, isa.FIXPIPE, isa.MTE3)
                        else self._text(row),
                    )
                    begin, cursor = done - int(event["busy"]), done
                    yield where | {
                        "ph": "X",
                        "name": isa.MNEMONICS[op].upper(),
                        "cname": _COLOURS[pipe],
                        "ts": begin * self.us,
                        "dur": (done - begin) * self.us,
                        "args": args,
                    }
                    continue
                is_set = isa.is_set(op)
                limit = int(next_begins[index + is_set])
                start, end = (
                    (done, max(done, cursor) + TICKS)
                    if is_set
                    else (int(event["reached"]), int(event["start"]))
                )
                start = min(max(start, cursor), limit)
                cursor = min(max(end, start), limit)
                yield from self._flag(where, row, start, cursor)
                if is_set:
                    self.sets[number] = where | {"ts": cursor * self.us}
                elif event["setter"] >= 0:
                    self.waits.append((int(event["setter"]), where | {"ts": cursor * self.us}))

    def _text(self, row: int) -> str:
        if row not in self.texts:
            self.texts[row] = describe_instruction(self.program, row)
        return self.texts[row]

    def _args(self, row: int, detail: str) -> dict[str, str]:
        code = self.program.lines.get(self.program.instructions[row, isa.SOURCE], "")
        return {"pc_addr": hex(row), "code": code, "detail": detail}

    def _flag(self, where: Event, row: int, start: int, end: int) -> Iterator[Event]:
        op, pipe, id, other = self.program.instructions[row, : isa.FIRST].tolist()
        name, detail = isa.MNEMONICS[op].upper(), self._text(row)
        if op in (isa.SET_FLAG, isa.WAIT_FLAG):
            source, destination = (pipe, other) if op == isa.SET_FLAG else (other, pipe)
            detail = f"PIPE:{_LANES[source]},TRIGGERPIPE:{_LANES[destination]},FLAGID:{id},"
        self.flag_count += 1
        common = where | {"name": name, "id": self.flag_count}
        yield common | {"ph": "B", "ts": start * self.us, "args": self._args(row, detail)}
        yield common | {"ph": "E", "ts": end * self.us}

    def arrows(self) -> Iterator[Event]:
        for id, (setter, wait) in enumerate(self.waits, self.flag_count + 1):
            if start := self.sets.get(setter):
                arrow = {"name": "flow", "id": id, "cat": f"{start['tid']}To{wait['tid']}"}
                yield start | arrow | {"ph": "s", "ts": min(start["ts"], wait["ts"])}
                yield wait | arrow | {"ph": "t"}
