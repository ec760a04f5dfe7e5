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
from perfmodel.accuracy.measured import predict_files
from perfmodel.accuracy.predictor import Predictor
from perfmodel.accuracy.validate import summarise
from perfmodel.errors import InputError
from perfmodel.files import PathLike, check_output, protecting_inputs, whole_file
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware, dump
from perfmodel.run.report import Record, Viewable

ROUNDS = 6
_FOLDS = 5  # one row in so many is left out, to measure the error on rows not fitted
_LEAST_LEFT_OUT = 5  # rows; the mean error of fewer is chance
_LEAST_MOVE = 0.005  # of a range


class Calibration(Viewable, Record):
    """The values that `moved`, those left `unconstrained`, and the errors before and after."""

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
    measured, failed, skipped = predict_files(files, hw, values, **machine)
    origin = Counter(row.report.hw.origin for row in measured).most_common(1)[0][0]
    base = load_hardware(hw or origin, values)
    if out:
        check_output(out)
    predictor = Predictor(measured, from_start)
    shuffled = np.random.default_rng(0).permutation(len(measured))
    share = len(measured) // _FOLDS
    left_out, kept = np.split(shuffled, [share if share >= _LEAST_LEFT_OUT else 0])
    position = Fit(predictor, predictor.everything).solve(rounds)
    trial = Fit(predictor, kept).solve(2 * rounds, explore=False) if len(left_out) else position
    position = np.where(abs(position - predictor.start) < _LEAST_MOVE, predictor.start, position)

    def error(at: np.ndarray, rows: np.ndarray) -> float | None:
        reports = [predictor.report(at, row) for row in rows]
        return summarise([measured[row] for row in rows], reports).mean_error if reports else None

    fitted = [
        Record(
            spec=p.owner,
            key=p.key,
            before=p.text(p.start),
            after=p.text(x),
            moved=bool(x != p.start),
            at_limit=not 0 < x < 1,
        )
        for p, x in zip(predictor.parameters, position.tolist(), strict=True)
    ]
    own = [v for v in fitted if v.key in base.entries and base.entries[v.key].owner == v.spec]
    result = Calibration(
        base=base.name,
        rows=len(measured),
        rows_left_out=len(left_out),
        error_before=error(predictor.start, predictor.everything),
        error_after=error(position, predictor.everything),
        left_out_error_before=error(predictor.start, left_out),
        left_out_error=error(trial, left_out),
        moved=[value for value in own if value.moved],
        unconstrained=[value.key for value in own if not value.moved],
        parameters=fitted,
        failed=[Record(id=row.id, error=row.error) for row in failed],
        skipped=skipped,
    )
    if out:
        _write(Path(out), base, [v for v in own if v.moved or from_start], len(measured))
    return result


def _write(out: Path, base: Hardware, fitted: list[Record], rows: int) -> None:
    entries = {key: entry for key, entry in base.entries.items() if entry.source == "set"}
    for value in fitted:
        source = f"fitted to {rows} measurements"
        entries[value.key] = replace(base.entries[value.key], value=value.after, source=source)
    extends = base.origin
    if os.path.isabs(extends):
        extends = os.path.join(".", os.path.relpath(extends, out.resolve().parent))
    with whole_file(out) as draft:
        draft.write_text(dump({"extends": extends}, entries), encoding="utf-8")
