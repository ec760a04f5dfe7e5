"""Fitting a spec to a user's measurements."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.accuracy.fitting import Fit
from perfmodel.accuracy.harness import FEWEST_ROWS, lacking_a_constant
from perfmodel.accuracy.margins import scale_margins
from perfmodel.accuracy.measured import NOT_MODELLED, Measured, predict_files
from perfmodel.accuracy.parameters import Parameter
from perfmodel.accuracy.predictor import Predictor
from perfmodel.accuracy.validate import summarise
from perfmodel.errors import InputError
from perfmodel.files import PathLike, check_output, protecting_inputs, whole_file
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware, dump
from perfmodel.run.results import Record, Viewable

ROUNDS = 6
_FOLDS = 5  # one row in so many is left out at a time, to measure the error on rows not fitted
_LEAST_ROWS = 12  # the errors of fewer, each left out, are chance
_LEAST_MOVE = 0.005  # of a range
_NO_CONSTANT = f"collectives timed by a host, whose constant needs {FEWEST_ROWS} rows"


class Calibration(Viewable, Record):
    """The values that `moved`, those left `unconstrained`, the errors before and after, and the
    `margins` that give the card's ranges."""

    view = "accuracy.calibration_view"


@protecting_inputs()
def calibrate(
    *files: PathLike,
    out: PathLike | None = None,
    hw: Hardware | str | None = None,
    values: Mapping[str, Any] | None = None,
    rounds: int = ROUNDS,
    from_start: bool = False,
    **machine: Any,
) -> Calibration:
    """Fit the spec's uncertain values, and write a spec that extends it to `out`.

    That spec is the chip that most rows ran on. Rows of other chips count for the values that
    they share with it. With `from_start` the fit begins at the values from before any fit,
    and leaves those that are documented, measured or assumed and have no `start`.
    """
    if not files:
        raise InputError("calibrate needs a file of measurements")
    predicted, failed, skipped = predict_files(files, hw, values, **machine)
    measured, unfit = _fit_to_be_fitted(predicted)
    skipped |= unfit
    origin = Counter(row.report.hw.origin for row in measured).most_common(1)[0][0]
    base = load_hardware(hw or origin, values)
    if out:
        check_output(out)
    predictor = Predictor(measured, from_start)
    position = Fit(predictor, predictor.everything).solve(rounds)
    position = np.where(abs(position - predictor.start) < _LEAST_MOVE, predictor.start, position)
    before, after = (
        [predictor.predicted(at, row) for row in predictor.everything.tolist()]
        for at in (predictor.start, position)
    )
    unseen = _cross_validated(predictor, rounds)
    margins = scale_margins(unseen, base) if unseen else {}

    fitted = list(map(_change, predictor.parameters, position.tolist()))
    own = [v for v in fitted if v.key in base.entries and base.entries[v.key].owner == v.spec]
    error_before = summarise(before).mean_error
    result = Calibration(
        base=base.name,
        rows=len(measured),
        rows_left_out=len(unseen),
        error_before=error_before,
        error_after=summarise(after).mean_error,
        left_out_error_before=error_before if unseen else None,
        left_out_error=summarise(unseen).mean_error if unseen else None,
        margins=margins,
        range_width_before=_median_width(before),
        range_width_after=_median_width([row.retimed(margins) for row in after]),
        moved=[value for value in own if value.moved],
        unconstrained=[value.key for value in own if not value.moved],
        parameters=fitted,
        failed=[Record(id=row.id, error=row.error) for row in failed],
        skipped=skipped,
    )
    if out:
        changes = {value.key: value.after for value in own if value.moved or from_start}
        _write(Path(out), base, changes | margins, len(measured))
    return result


def _fit_to_be_fitted(rows: list[Measured]) -> tuple[list[Measured], dict[str, int]]:
    """The rows whose errors are the spec's to mend, and how many are not, for each reason."""
    reasons = {id(row): _NO_CONSTANT for row in lacking_a_constant(rows)}
    reasons |= {id(row): NOT_MODELLED for row in rows if row.kind == NOT_MODELLED}
    counts = Counter(reasons.values())
    if len(reasons) == len(rows):
        why = (f"{r}, which is not modelled" if r == NOT_MODELLED else r for r in counts)
        raise InputError(f"no row can be fitted: all are {' or '.join(why)}")
    return [row for row in rows if id(row) not in reasons], dict(counts)


def _change(parameter: Parameter, position: float) -> Record:
    return Record(
        spec=parameter.owner,
        key=parameter.key,
        before=parameter.text(parameter.start),
        after=parameter.text(position),
        moved=position != parameter.start,
        at_limit=not 0 < position < 1,
    )


def _cross_validated(predictor: Predictor, rounds: int) -> list[Measured]:
    """Every row, as a fit without it predicts it; or none, if there are too few."""
    if len(predictor.rows) < _LEAST_ROWS:
        return []
    unseen = []
    for fold in np.array_split(np.random.default_rng(0).permutation(predictor.everything), _FOLDS):
        others = np.setdiff1d(predictor.everything, fold)
        position = Fit(predictor, others).solve(2 * rounds, explore=False)
        unseen += [predictor.predicted(position, row) for row in fold]
    return unseen


def _median_width(rows: list[Measured]) -> float:
    reports = [row.report for row in rows]
    return float(np.median([(r.time_high_us - r.time_low_us) / r.time_us for r in reports]))


def _write(out: Path, base: Hardware, fitted: Mapping[str, str], rows: int) -> None:
    entries = {key: entry for key, entry in base.entries.items() if entry.source == "set"}
    for key, value in fitted.items():
        source = f"fitted to {rows} measurements"
        entries[key] = replace(base.entries[key], value=value, source=source)
    extends = base.origin
    if os.path.isabs(extends):
        extends = os.path.join(".", os.path.relpath(extends, out.resolve().parent))
    with whole_file(out) as draft:
        draft.write_text(dump({"extends": extends}, entries), encoding="utf-8")
