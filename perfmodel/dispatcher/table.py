"""`dispatch`: a few tilings for a range of sizes, and how far they are from each size's best."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import groupby
from math import isfinite
from statistics import fmean
from typing import Any

from perfmodel.dispatcher.axis import parse_axis
from perfmodel.dispatcher.export import export_table
from perfmodel.dispatcher.planner import MENDING_TUNES, SPREAD_TUNES, Planner
from perfmodel.dispatcher.timetable import Entry, Timetable
from perfmodel.errors import InputError
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.run.results import Record, Viewable, machine_fields, spec_values
from perfmodel.run.simulate import resolve_machine, take_tiling_fields
from perfmodel.timing.records import TICKS
from perfmodel.tuner.tune import objective_named

FORMAT = 1
MAX_TILINGS = 64
_CHECKS = 16
MOST_TUNES = SPREAD_TUNES + 2 + MENDING_TUNES + _CHECKS


class Dispatch(Viewable, Record):
    """A dispatch table. Each of its `ranges` has a `first` and a `last` size, and a `tiling`."""

    view = "dispatch.dispatch_view"
    hw: Hardware
    timetable: Timetable

    def export(self, form: str) -> str:
        """The table as `cpp`, `json` or `flags`, or in its target's own form."""
        return export_table(self, self.timetable, form)


def dispatch(
    over: str | Mapping[str, Any],
    hw: Hardware | str | None = None,
    *,
    tilings: int = 8,
    target: str | None = None,
    objective: str | None = "safe",
    progress: Callable[[], None] = lambda: None,
    **fields: Any,
) -> Dispatch:
    """At most `tilings` tilings that serve every size of `over`, such as "m=1:4096".

    `fields` are the rest of the problem, the machine's, and those of a tiling that stay fixed.
    `progress` is called after each size that is tuned.
    """
    axis = parse_axis(over)
    if isinstance(tilings, bool) or tilings not in range(1, MAX_TILINGS + 1):
        raise InputError(f"tilings = {tilings!r}: must be from 1 to {MAX_TILINGS}")
    fields = {name: value for name, value in fields.items() if value is not None}
    if axis.name in fields:
        raise InputError(f"{axis.name} = {fields[axis.name]}: is also the range; leave it out")
    if "groups" in fields and axis.name == str(fields.get("group_axis", "m")).lower():
        raise InputError(f"over = {over!r}: groups fix {axis.name}, which is their sum")
    given = take_tiling_fields(fields)
    problem = {name: fields.pop(name) for name in list(fields) if name in Matmul.model_fields}
    chip, machine = resolve_machine(hw, fields)
    timetable = Timetable(axis, problem, given, chip, machine, target, objective_named(objective))
    planner = Planner(timetable, int(tilings), progress)
    ranges = _ranges(planner.cells, planner.plan())

    unseen = axis.ragged(_CHECKS, planner.probes)
    own_best = dict(planner.own_best)
    for size in unseen:
        own_best[size] = timetable.tune(size)[0]
        progress()
    sizes = [
        _at_size(timetable, ranges, size, own_best.get(size), size in unseen)
        for size in sorted({*planner.probes, *unseen})
    ]
    # In a short range the search has used every size.
    losses = [size.loss for size in sizes if (size.unseen if unseen else size.loss is not None)]
    table = Dispatch(
        format=FORMAT,
        over=axis.name,
        step=axis.sizes.step,
        problem=Record(timetable.fixed_fields()),
        machine=machine_fields(chip, machine.l2_state, machine.launch),
        spec_values=spec_values(chip),
        target=timetable.target.name,
        objective=timetable.objective,
        ranges=ranges,
        mean_loss=fmean(losses),
        worst_loss=max(losses),
        sizes=sizes,
    )
    table.hw, table.timetable = chip, timetable
    return table


def _ranges(cells: list[range], entries: list[Entry]) -> list[Record]:
    numbers = list(dict.fromkeys(entries))
    ranges = []
    for entry, run in groupby(zip(entries, cells, strict=True), key=lambda pair: pair[0]):
        own = [cell for _, cell in run]
        number = numbers.index(entry)
        ranges.append(Record(first=own[0][0], last=own[-1][-1], entry=number, tiling=Record(entry)))
    return ranges


def _at_size(
    timetable: Timetable, ranges: list[Record], size: int, best: int | None, unseen: bool
) -> Record:
    def microseconds(ticks: float | None) -> float | None:
        return ticks / (TICKS * timetable.hw.cores.clock) if ticks and isfinite(ticks) else None

    serving = next(entry for entry in ranges if size <= entry.last)
    entry = tuple(serving.tiling.items())
    ticks, report = timetable.ticks(entry, size), timetable.report(entry, size)
    return Record(
        size=size,
        time_us=microseconds(ticks),
        time_low_us=report and report.time_low_us,
        time_high_us=report and report.time_high_us,
        default_us=microseconds(timetable.ticks(timetable.default, size)),
        best_us=microseconds(best),
        loss=best and max(ticks / best - 1, 0.0),
        unseen=unseen,
    )
