"""Measured kernel times: a table of fields with `duration_us`, or the profiler's own CSV."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perfmodel.errors import InputError
from perfmodel.files import PathLike, bundled
from perfmodel.formats import profiler
from perfmodel.formats.columns import FieldColumns, has_shape
from perfmodel.formats.tables import Row, Table, fold

_DURATION = ("duration_us", "Task Duration(us)", "measured_us", "time_us")
_PIPE_COLUMNS = {
    "cube": ("mac_us", "cube_us", "aic_mac_time(us)", "mac_time(us)"),
    "mte1": ("mte1_us", "aic_mte1_time(us)", "mte1_time(us)"),
    "mte2": ("mte2_us", "aic_mte2_time(us)", "mte2_time(us)"),
    "fixpipe": ("fixpipe_us", "aic_fixpipe_time(us)", "fixpipe_time(us)"),
    "vector": ("vec_us", "vector_us", "aiv_vec_time(us)"),
    "mte3": ("mte3_us", "aiv_mte3_time(us)"),
    "scalar": ("scalar_us", "aic_scalar_time(us)", "scalar_time(us)"),
}


@dataclass
class Measurement:
    id: str
    family: str  # rows of one family come from one machine and harness
    ladder: str = ""  # rows of one ladder run one problem in different ways
    fields: dict[str, Any] = field(default_factory=dict)
    duration_us: float = 0.0
    pipes_us: dict[str, float] = field(default_factory=dict)
    from_host: bool = False  # timed around a queue of launches, not by the profiler
    error: str = ""


def published_files() -> list[Path]:
    return sorted(bundled("benchmarks/silicon").glob("*.csv"), reverse=True)


def read_measurements(path: PathLike) -> tuple[list[Measurement], dict[str, int]]:
    """A file's rows, and how many were skipped for each reason."""

    def is_header(names: set[str]) -> bool:
        timed = not names.isdisjoint(map(fold, _DURATION))
        return timed and (has_shape(names) or profiler.is_header(names))

    table = Table(
        path, is_header, "m, n, k and duration_us, or the profiler's Type and Duration(us)"
    )
    name, skipped = Path(path).stem, dict[str, int]()
    if has_shape(set(table.by_fold)):
        columns = FieldColumns(table)
        measurements = [_measurement(table, row, name, columns) for row in table]
    else:
        kernels, skipped = profiler.read_kernels(table)
        measurements = [_measurement(table, row, name, fields) for row, fields in kernels]
    if not measurements:
        raise InputError(f"{path} has no rows")
    if skipped:
        reasons = ", ".join(f"{count} {reason}" for reason, count in skipped.items())
        logging.getLogger("perfmodel").warning(f"{Path(path).name}: skipped {reasons}")
    return measurements, skipped


def _measurement(
    table: Table, row: Row, file_name: str, fields: FieldColumns | dict[str, Any]
) -> Measurement:
    label = table.cell(row, "id")
    if not label:
        label = f"{table.cell(row, 'name', 'op name', 'casename') or file_name}:{row.line}"
    result = Measurement(label, table.cell(row, "family") or file_name, table.cell(row, "ladder"))
    result.from_host = table.cell(row, "timer").lower() in ("event", "host")
    try:
        result.fields = fields if isinstance(fields, dict) else fields.values(row)
        duration = table.number(row, *_DURATION)
        if duration is None or duration <= 0:
            raise InputError(f"duration_us = {table.cell(row, *_DURATION)!r}: must be above 0")
        result.duration_us = duration
        # The profiler writes 0 for a pipe time that it did not collect.
        times = {pipe: table.number(row, *names) for pipe, names in _PIPE_COLUMNS.items()}
        result.pipes_us = {pipe: time for pipe, time in times.items() if time and time > 0}
    except InputError as error:
        result.error = f"line {row.line}: {error}"
    return result
