"""Measured kernel times: a table of fields, a profile, or the CATLASS tuner's results."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perfmodel.errors import InputError, NotModelled
from perfmodel.files import PathLike, bundled
from perfmodel.formats import catlass_tuner, profiler
from perfmodel.formats.columns import TableFields, has_shape
from perfmodel.formats.tables import Row, Table, at_line, fold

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
_NAMES = ("name", "op name", "casename")
_OWN_COLUMNS = ("id", "family", "ladder", "timer", "harness", *_NAMES, *_DURATION)

_OF_VALIDATE = (
    *("tiling_known", "predicted_us", "time_low_us", "time_high_us", "error", "roofline_error"),
)


@dataclass
class Measurement:
    id: str
    family: str  # rows of one family come from one machine and harness
    ladder: str = ""  # rows of one ladder run one problem in different ways
    fields: dict[str, Any] = field(default_factory=dict)
    duration_us: float = 0.0
    pipes_us: dict[str, float] = field(default_factory=dict)
    from_host: bool = False  # timed around a queue of launches, not by the profiler
    harness: str = ""  # its name, if the host's own clock timed the row
    error: str = ""
    assumed: list[str] = field(default_factory=list)  # what the file does not record
    soc_guessed_from: str = ""  # where `fields` has a chip that the file does not name


def published_files() -> list[Path]:
    """The plain matmuls first, and of those the newer chip's."""
    files = sorted(bundled("benchmarks/silicon").glob("*.csv"), reverse=True)
    return sorted(files, key=lambda path: not path.match("ascend*.csv"))


def read_measurements(path: PathLike) -> tuple[list[Measurement], dict[str, int]]:
    """A file's rows, and how many were skipped for each reason."""

    def is_header(names: set[str]) -> bool:
        timed = not names.isdisjoint(map(fold, _DURATION))
        return timed and (has_shape(names) or profiler.is_header(names))

    needs = "m, n, k and duration_us, or the profiler's Type and Duration(us)"
    file = _File(Table(path, is_header, needs))
    if not has_shape(set(file.table.by_fold)):
        file.read_profile()
    elif catlass_tuner.is_result_file(file.table):
        file.read_tuner_results()
    else:
        file.read_fields()
    reasons = "; ".join(f"{count} {reason}" for reason, count in file.skipped.items())
    reasons = re.sub(r"\b1 (matmul|other operator)s", r"1 \1", reasons)
    if not file.measurements:
        if not reasons:
            raise InputError(f"{path} has no rows")
        advice = f"; {profiler.RECORD_SHAPES}" if profiler.WITHOUT_SHAPES in reasons else ""
        raise InputError(f"{path} has no matmul to predict ({reasons}){advice}")
    if reasons:
        logging.getLogger("perfmodel").warning(f"{Path(path).name}: skipped {reasons}")
    return file.measurements, dict(file.skipped)


class _File:
    """Every row becomes a measurement, which may have an error, or is counted as skipped."""

    def __init__(self, table: Table) -> None:
        self.table, self.name = table, Path(table.path).stem
        self.measurements: list[Measurement] = []
        self.skipped = Counter[str]()

    def read_fields(self) -> None:
        pipes = [name for names in _PIPE_COLUMNS.values() for name in names]
        columns = TableFields(self.table, others=(*_OWN_COLUMNS, *pipes, *_OF_VALIDATE))
        if fold("tiling_source") in self.table.by_fold:  # a sweep's result has many more columns
            if self.table.by_fold.keys().isdisjoint(map(fold, _DURATION[:-1])):
                logging.getLogger("perfmodel").warning(
                    f"{Path(self.table.path).name}: is a sweep's result, whose time_us is taken "
                    "for the measured time; put a card's times in a column duration_us"
                )
        elif columns.unread and Path(self.table.path) not in published_files():
            note = f"{Path(self.table.path).name}: not read: {', '.join(columns.unread)}"
            logging.getLogger("perfmodel").warning(note)
        for row in self.table:
            with self._reading(row) as measurement:
                measurement.fields = columns.values(row)

    def read_profile(self) -> None:
        timed = []
        for row in self.table:
            if reason := profiler.reason_to_skip(self.table, row):
                self.skipped[reason] += 1
                continue
            with self._reading(row) as measurement:
                measurement.fields, measurement.assumed = profiler.read_kernel(self.table, row)
                timed.append(row)
        if soc := profiler.chip_from_counters(self.table, timed):
            for measurement in self.measurements:
                measurement.fields["soc"] = soc
                measurement.soc_guessed_from = "the clock and cores that the cycle counters show"

    def read_tuner_results(self) -> None:
        added = TableFields(self.table, others=(*catlass_tuner.READ_COLUMNS, *_OWN_COLUMNS))
        for row in self.table:
            if not row.fault and re.fullmatch(r"0([.,]0*)?", self.table.cell(row, *_DURATION)):
                self.skipped["matmuls that the tuner failed to run"] += 1
                continue
            with self._reading(row) as measurement:
                kernel = catlass_tuner.read_kernel(self.table, row)
                measurement.fields = kernel.fields | added.values(row)
                measurement.assumed = kernel.assumed
                case = self.table.cell(row, "case_id").removesuffix(".0") or row.line
                measurement.id = f"{case}:{kernel.tiling}"
                measurement.ladder = measurement.ladder or kernel.problem
                if "soc" not in measurement.fields:
                    measurement.fields["soc"] = kernel.soc
                    measurement.soc_guessed_from = "the generation that the kernel is compiled for"

    @contextmanager
    def _reading(self, row: Row) -> Iterator[Measurement]:
        """The row's measurement, whose fields the block fills in."""
        cell = self.table.cell
        label = cell(row, "id") or f"{cell(row, *_NAMES) or self.name}:{row.line}"
        measurement = Measurement(label, cell(row, "family") or self.name, cell(row, "ladder"))
        measurement.from_host = cell(row, "timer").lower() in ("event", "host")
        if cell(row, "timer").lower() == "host":
            measurement.harness = cell(row, "harness") or self.name
        try:
            yield measurement
            self._read_times(row, measurement)
        except NotModelled as error:
            self.skipped[f"matmuls ({error})"] += 1
            return
        except InputError as error:
            measurement.error = at_line(row, error)
        self.measurements.append(measurement)

    def _read_times(self, row: Row, measurement: Measurement) -> None:
        duration = self.table.number(row, *_DURATION)
        if duration is None or duration <= 0:
            raise InputError(f"duration_us = {self.table.cell(row, *_DURATION)!r}: must be above 0")
        measurement.duration_us = duration
        # The profiler writes 0 for a pipe time that it did not collect.
        times = {pipe: self.table.number(row, *names) for pipe, names in _PIPE_COLUMNS.items()}
        measurement.pipes_us = {pipe: time for pipe, time in times.items() if time and time > 0}
