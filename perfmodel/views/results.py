"""A sweep's results, as the plots take them."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from perfmodel.errors import InputError, expect
from perfmodel.files import PathLike
from perfmodel.formats.tables import Table, fold
from perfmodel.problem.vocabulary import FIELDS
from perfmodel.run.report import SCALARS

_OTHER_COLUMNS = (
    *("name", "layer", "casename", "tokens", "tp", "ep", "dp", "error"),
    *("default_tflops", "default_hbm_bytes", "default_l2_bytes"),
)


def records(rows: Any) -> list[dict[str, Any]]:
    """From a sweep's result, its file, or a pandas table of it."""
    if isinstance(rows, str | os.PathLike):
        return _read(rows)
    listed = rows.to_dict("records") if hasattr(rows, "columns") else rows
    words = "a sweep's result, its file or a pandas table of it"
    expect("rows", listed, Iterable, words)
    listed = list(listed)
    for row in listed:
        expect("a row", row, Mapping, f"one of {words}")
    return listed


def _read(file: PathLike) -> list[dict[str, Any]]:
    needs = "tflops and the other results of `perfmodel sweep`"
    table = Table(file, lambda names: "tflops" in names, needs)
    usual = {fold(name): name for name in (*SCALARS, *FIELDS, *_OTHER_COLUMNS)}
    names = {name: usual.get(fold(name), name) for name in table.columns}
    return [{names[name]: table.decimal(text) for name, text in row.cells.items()} for row in table]


def usable_rows(rows: Any, *names: str) -> tuple[list[dict[str, Any]], str]:
    """The rows of a sweep that ran; and a note on the others, which is logged too."""

    def has(value: Any) -> bool:
        return value not in (None, "") and (not isinstance(value, float) or isfinite(value))

    given = [{name: value for name, value in row.items() if has(value)} for row in records(rows)]
    usable = [row for row in given if row.keys() >= set(names)]
    if not usable:
        raise InputError(f"nothing to plot: no row has {', '.join(names)}; give a sweep's result")
    if len(usable) == len(given):
        return usable, ""
    number, first = next((n, row) for n, row in enumerate(given, 1) if not row.keys() >= set(names))
    reason = first.get("error") or f"it has no {next(name for name in names if name not in first)}"
    note = f"{len(given) - len(usable)} of {len(given)} rows failed or lack a value: not drawn"
    logging.getLogger("perfmodel").warning(f"{note}; row {number}: {reason}")
    return usable, note


def column(rows: Sequence[Mapping[str, Any]], name: str) -> np.ndarray:
    """NaN where a row lacks it."""
    values = np.empty(len(rows))
    for index, row in enumerate(rows):
        try:
            values[index] = float(row.get(name, "nan"))
        except ValueError:
            limit = "must be a plain number, with no unit or thousands separator"
            raise InputError(f"{name} = {row[name]!r}: {limit}") from None
    return values


def speed_range(rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Each row's least and most speed on a card, over the predicted one; NaN if it has no range."""
    names = ("time_us", "time_high_us", "time_low_us")
    times = np.array([column(rows, name) for name in names])
    return times[0] / times[1:]
