"""Predicted against measured time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from perfmodel.accuracy.harness import FEWEST_ROWS, by_harness
from perfmodel.accuracy.measured import Measured, predict_files
from perfmodel.files import PathLike
from perfmodel.machine.spec import Hardware
from perfmodel.problem.tiling import Tiling
from perfmodel.run.report import Report
from perfmodel.run.results import Record, Viewable

T = TypeVar("T")
LADDER_SPREAD = 1.1  # a ladder tests the ranking only if its times differ by more than this


class Validation(Viewable, Record):
    """Errors in all, by `groups` and `families`, for `pipes` and `ladders`, and of all `rows`;
    how well the `ranges` hold; and what each of the `harnesses` adds to a collective."""

    view = "accuracy.validation_view"

    def families_of(self, group: Record) -> list[Record]:
        return [family for family in self.families if group_of(family) == group_of(group)]


def validate(
    *files: PathLike,
    hw: Hardware | str | None = None,
    values: Mapping[str, Any] | None = None,
    **machine: Any,
) -> Validation:
    """The model's error on measurement or profiler files, or on the published timings.

    Errors are absolute and relative, and means are taken within each family and then over them.
    """
    measured, failed, skipped = predict_files(files, hw, values, **machine)
    errors = [Record(id=row.id, error=row.error) for row in failed]
    return Validation(summarise(measured), failed=errors, skipped=skipped)


def summarise(measured: Sequence[Measured]) -> Validation:
    rows = [_row(row) for row in measured]
    groups, families = _grouped(rows, group_of), _grouped(rows, _family_of)
    kinds = _grouped(rows, lambda row: (row.generation, row.kind))
    return Validation(
        _statistics(rows),
        groups=[
            Record(**_chips(group), kind=kind, tiling_known=known, **_statistics(group))
            for (_, kind, known), group in groups.items()
        ],
        families=[
            Record(
                **_chips(group), kind=kind, tiling_known=known, family=name, **_statistics(group)
            )
            for (_, kind, known, name), group in families.items()
        ],
        ranges=[_ranges(group) for group in kinds.values()],
        harnesses=[
            Record(
                chip=chip,
                harness=name,
                count=len(group),
                fitted=len(group) >= FEWEST_ROWS,
                added_us=group[0].harness_us,
            )
            for (chip, name), group in by_harness(measured).items()
        ],
        pipes=_pipe_errors(rows),
        ladders=_ladders(rows),
        worst=sorted(rows, key=lambda row: -abs(row.error))[:5],
        rows=rows,
    )


def roofline_us(report: Report) -> float:
    """The textbook estimate: a launch, then the cube's peak or each byte once over HBM."""
    problem = report.problem
    (a, b, c), m, n, k = problem.planes, problem.m, problem.n, problem.k
    bits = (a * m * problem.a_type.bits + b * n * problem.b_type.bits * (not problem.syrk)) * k
    bits += c * m * problem.c_columns * problem.c_type.bits * (1 + problem.reads_c)
    compute, memory = report.flops / report.peak_tflops / 1e6, bits / 8e3 / report.hbm_peak_gbps
    return report.launch_us + max(compute, memory)


def _row(measured: Measured) -> Record:
    row, ran, predicted = measured.measurement, measured.report, measured.predicted_us
    return Record(
        id=row.id,
        soc=ran.hw.name,
        chip=ran.hw.name,
        generation=measured.generation,
        kind=measured.kind,
        shape=ran.problem.describe(),
        **ran.problem,
        **{name: ran.tiling[name] for name in Tiling.model_fields if name in row.fields},
        cube_cores=ran.hw.cores.cube,
        freq_mhz=ran.hw.cores.clock,
        l2_state=ran.l2_state,
        launch=ran.launch,
        family=row.family,
        ladder=row.ladder,
        timer="host" if row.harness else "event" if row.from_host else "profiler",
        harness=row.harness,
        tiling_known=measured.tiling_known,
        measured_us=row.duration_us,
        predicted_us=predicted,
        harness_us=measured.harness_us,
        time_low_us=predicted - (ran.time_us - ran.time_low_us),
        time_high_us=predicted + (ran.time_high_us - ran.time_us),
        error=predicted / row.duration_us - 1,
        roofline_error=(roofline_us(ran) + measured.harness_us) / row.duration_us - 1,
        pipe_errors={p: ran.pipes[p].busy_us / time - 1 for p, time in row.pipes_us.items()},
    )


def group_of(row: Record) -> tuple[str, str, bool]:
    """What a row, a family and their group have in common."""
    return row.generation, row.kind, row.tiling_known


def _family_of(row: Record) -> tuple[str, str, bool, str]:
    return *group_of(row), row.family


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _chips(rows: Sequence[Record]) -> Record:
    """`chip` is the rows' own or, where they have several, the one whose cores they share."""
    names, generation = sorted({row.soc for row in rows}), rows[0].generation
    return Record(
        chip=names[0] if len(names) == 1 else generation, chips=names, generation=generation
    )


def _statistics(rows: Sequence[Record]) -> Record:
    families = _grouped(rows, _family_of).values()

    def mean(name: str) -> float:
        return float(np.mean([np.mean([abs(row[name]) for row in group]) for group in families]))

    errors = [abs(row.error) for row in rows]
    return Record(
        count=len(rows),
        mean_error=mean("error"),
        median_error=float(np.median(errors)),
        p90_error=float(np.percentile(errors, 90)),
        roofline_error=mean("roofline_error"),
    )


def _ranges(rows: Sequence[Record]) -> Record:
    inside = [row.time_low_us <= row.measured_us <= row.time_high_us for row in rows]
    widths = [(row.time_high_us - row.time_low_us) / row.predicted_us for row in rows]
    return Record(
        **_chips(rows),
        kind=rows[0].kind,
        inside=float(np.mean(inside)),
        median_width=float(np.median(widths)),
    )


def _pipe_errors(rows: Sequence[Record]) -> list[Record]:
    records = []
    for same_cores in _grouped(rows, lambda row: row.generation).values():
        for pipe in dict.fromkeys(pipe for row in same_cores for pipe in row.pipe_errors):
            errors = [abs(row.pipe_errors[pipe]) for row in same_cores if pipe in row.pipe_errors]
            figures = Record(pipe=pipe, count=len(errors), median_error=float(np.median(errors)))
            records.append(Record(**_chips(same_cores), **figures))
    return records


def _ladders(rows: Sequence[Record]) -> list[Record]:
    """For each ladder, how fast the row that the model would pick really is."""
    ladders = []
    for (_, name), group in _grouped(rows, lambda row: (row.generation, row.ladder)).items():
        times = sorted(row.measured_us for row in group)
        if name and len(group) > 1:
            # Of rows that the model cannot tell apart, it is charged with the slowest.
            pick = min(group, key=lambda row: (row.predicted_us, -row.measured_us))
            ladders.append(
                Record(
                    ladder=name,
                    count=len(group),
                    decisive=times[-1] > LADDER_SPREAD * times[0],
                    pick=pick.id,
                    rank=times.index(pick.measured_us) + 1,
                    share_of_best=times[0] / pick.measured_us,
                )
            )
    return ladders
