"""A sweep's rows: from a table, a list or a model, each crossed with a grid."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

from perfmodel.errors import InputError, expect, suggestion
from perfmodel.formats import catlass_tuner
from perfmodel.formats.columns import (
    BY_FOLD,
    SAMPLED_ROWS,
    FieldColumns,
    TableFields,
    check_value,
    has_shape,
)
from perfmodel.formats.tables import MAX_ROWS, Row, Table, fold, is_blank
from perfmodel.machine.loader import load_hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine
from perfmodel.problem.vocabulary import FIELDS, overridden
from perfmodel.sweeps.results import idle_edit, ready_for
from perfmodel.sweeps.tiling_data import MemberColumns

Read = tuple[dict[str, Any], dict[str, int] | None]  # a row's fields, and its members


class Job(NamedTuple):
    fields: dict[str, Any]
    spec: dict[str, Any]  # values that replace the spec's
    cells: dict[str, Any]  # the row as it came, under the names that the result uses
    error: str = ""
    members: dict[str, int] | None = None  # of the vendor's TilingData


def is_spec_key(name: str) -> bool:
    section = name.lower().split(".")[0]
    return "." in name and any(key.startswith(f"{section}.") for key in load_hardware().entries)


def field_named(name: str) -> str:
    """The field or spec key that a user means."""
    if is_spec_key(name):
        return name.lower()
    if BY_FOLD.get(fold(name)) not in FIELDS:
        raise InputError(
            f"{name} is neither a field nor a key of the spec{suggestion(name, FIELDS)}"
        )
    return BY_FOLD[fold(name)]


def parse_axis(text: str) -> tuple[str, list[str]]:
    """`name=a,b,c`, where an item may be `first:last:step` or, to multiply, `first:last:x2`."""
    name, equals, listed = text.partition("=")
    if not equals or not listed.strip():
        raise InputError(
            f"grid = {text!r}: must look like m=128,256 or m=128:4096:128 or m=1:4096:x2"
        )
    values: list[str] = []
    for item in map(str.strip, listed.split(",")):
        span = re.fullmatch(r"(\d{1,15}):(\d{1,15})(?::([x*]?)(\d{1,15}))?", item)
        if not span:
            values.append(item)
            continue
        first, last, step = int(span[1]), int(span[2]), int(span[4] or 1)
        if last < first or step < 1 + bool(span[3]) or (span[3] and not first):
            raise InputError(
                f"grid {name} = {item}: must rise from first to last, by a step above 0, "
                "or by a factor above 1 from a first above 0"
            )
        numbers: Sequence[int] = range(first, last + 1, step)
        if span[3]:
            numbers = [first * step**i for i in range(64) if first * step**i <= last]
        if len(values) + len(numbers) > MAX_ROWS:
            raise InputError(f"grid {name} = {item}: the limit is {MAX_ROWS} rows")
        values += map(str, numbers)
    return name.strip(), values


class Rows:
    """The jobs of a sweep, which can be walked more than once without being held in memory."""

    def __init__(self, source: Any, grid: Mapping[str, Iterable[Any]], fixed: Mapping[str, Any]):
        self.fixed = {
            field_named(name): value for name, value in fixed.items() if value is not None
        }
        self.grid = {field_named(name): _listed(name, values) for name, values in grid.items()}
        if twice := self.fixed.keys() & self.grid.keys():
            raise InputError(f"{', '.join(twice)}: given both as one value and as a grid")
        for name in self.fixed.keys() & FIELDS:  # it would fail in every row
            check_value(name, self.fixed[name])
        self.columns: list[str] = []
        self.unread: list[str] = []  # the columns that only pass through
        self._overridden = getattr(source, "overridden", overridden)  # a model has its own
        self._assumed_chips: set[str] = set()
        self._base: Callable[[], Iterator[Job]]
        if isinstance(source, str | os.PathLike):
            count = self._from_table(source)
        else:
            count = self._from_mappings([{}] if source is None else source)
        self.are_results = "tiling_source" in self.columns  # of an earlier sweep
        changed = (*self.grid, *filter(is_spec_key, self.fixed))
        self.columns += [name for name in changed if name not in self.columns]
        self.count = count * prod(map(len, self.grid.values()))
        if not 0 < self.count <= MAX_ROWS:
            raise InputError(f"the sweep has {self.count} rows; it must have from 1 to {MAX_ROWS}")

    def _has_shape(self, names: Iterable[str]) -> bool:
        return has_shape({*names, *self.fixed, *self.grid})

    def _from_table(self, path: Any) -> int:
        def is_header(names: set[str]) -> bool:
            return not names.isdisjoint(BY_FOLD) and self._has_shape(names)

        table = Table(path, is_header, "m (or groups), n and k")
        keys = [name for name in table.columns if is_spec_key(name)]
        from_tuner = catlass_tuner.is_result_file(table)
        members = MemberColumns(table.columns)
        others = (*keys, *members.own, *catlass_tuner.READ_COLUMNS * from_tuner)
        columns = TableFields(table, others)
        renamed = self._name_columns(table.columns, columns)

        def fields(row: Row) -> Read:
            own = columns.values(row)
            return members.split(row.cells, self._of_tuner(table, row, own) if from_tuner else own)

        def jobs() -> Iterator[Job]:
            for row in table:
                cells = {renamed.get(name, name): text for name, text in row.cells.items()}
                spec = {key: table.decimal(cells[key]) for key in keys if not is_blank(cells[key])}
                yield _job_or_error(fields, row, spec, cells)

        self._base = jobs
        return sum(1 for _ in table)

    def _of_tuner(self, table: Table, row: Row, own: dict[str, Any]) -> dict[str, Any]:
        """A row of the CATLASS tuner runs on a chip that its kernel is compiled for."""
        kernel = catlass_tuner.read_kernel(table, row)
        if "soc" not in {*own, *self.fixed, *self.grid} and kernel.soc not in self._assumed_chips:
            self._assumed_chips.add(kernel.soc)
            logging.getLogger("perfmodel").warning(
                f"no chip is named, so {kernel.soc} is assumed for the kernels that are compiled "
                "for its generation; name yours with --hw"
            )
        return {"soc": kernel.soc} | kernel.fields | own

    def _from_mappings(self, source: Any) -> int:
        records = source.to_dict("records") if hasattr(source, "columns") else source
        if isinstance(records, Matmul | Mapping):
            raise InputError("source: must be a list of rows; lists of values go in grid=")
        rows = [
            {str(k): v for k, v in _as_dict(row).items() if not _is_missing(v)} for row in records
        ]
        names = list({name: None for row in rows for name in row})
        keys = [name for name in names if is_spec_key(name)]

        def samples(name: str) -> list[str]:
            return list(islice((str(row[name]) for row in rows if name in row), SAMPLED_ROWS))

        members = MemberColumns(names)
        others = (*keys, *members.own, *getattr(source, "own_columns", ()))
        columns = FieldColumns("the rows", names, samples, others)
        renamed = self._name_columns(names, columns)
        if rows and not self._has_shape(self.columns):
            raise InputError("the sweep needs m (or groups), n and k, in its rows or as fields")

        def fields(row: dict[str, Any]) -> Read:
            return members.split(row, columns.fields_of(row))

        def jobs() -> Iterator[Job]:
            for row in rows:
                cells = {renamed.get(name, name): value for name, value in row.items()}
                spec = {key: row[key] for key in keys if key in row}
                yield _job_or_error(fields, row, spec, cells)

        self._base = jobs
        return len(rows)

    def _name_columns(self, names: list[str], columns: FieldColumns) -> dict[str, str]:
        """The result calls a field's column by the field's name."""
        renamed = {column: name for name, column in columns.columns.items()}
        self.columns, self.unread = [renamed.get(name, name) for name in names], columns.unread
        return renamed

    def __iter__(self) -> Iterator[Job]:
        for job in self._base():
            error = job.error or (idle_edit(job.fields, job.cells) if self.are_results else "")
            for point in product(*self.grid.values()):
                changes = self.fixed | dict(zip(self.grid, point, strict=True))
                changed = {name: value for name, value in changes.items() if name in FIELDS}
                spec = {name: value for name, value in changes.items() if name not in FIELDS}
                fields = job.fields
                if "soc" in changed and "soc" in fields:
                    fields = _without_the_chip_s_own(fields)
                if self.are_results:
                    fields = ready_for(fields, changed)
                fields = self._overridden(fields, changed)
                yield Job(fields, job.spec | spec, job.cells | changes, error, job.members)


def _without_the_chip_s_own(fields: dict[str, Any]) -> dict[str, Any]:
    """Cores and a clock that only repeat a row's chip do not carry over to another."""
    try:
        cores, stated = (
            load_hardware(fields["soc"]).cores,
            Machine(cube_cores=fields.get("cube_cores"), freq_mhz=fields.get("freq_mhz")),
        )
    except InputError:
        return fields
    own = {"cube_cores": cores.cube, "freq_mhz": cores.clock}
    return {k: v for k, v in fields.items() if k not in own or stated[k] != own[k]}


def _job_or_error(
    read: Callable[[Any], Read], row: Any, spec: dict[str, Any], cells: dict[str, Any]
) -> Job:
    try:
        fields, members = read(row)
        return Job(fields, spec, cells, "", members)
    except InputError as error:
        return Job({}, {}, cells, str(error))


def _as_dict(row: Any) -> dict[Any, Any]:
    if not hasattr(row, "keys"):
        expect("a row", row, dict, "a Matmul or a dict of fields")
    return dict(row)


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        return [values]
    if hasattr(values, "__len__") and len(values) > MAX_ROWS:
        raise InputError(f"grid {name} has {len(values)} values; the limit is {MAX_ROWS}")
    return list(values)
