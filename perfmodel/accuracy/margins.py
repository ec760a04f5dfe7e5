"""The margins around a predicted time, from the errors on rows that a fit has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import linprog

from perfmodel.accuracy.measured import Measured
from perfmodel.machine import units
from perfmodel.machine.spec import Hardware

INSIDE = 0.8  # the share of measurements that a range should hold
_SIDES = {"faster": -1, "slower": 1}
_PARTS = {"cube": "", "rest": "", "fixed": "us"}  # with their units, as in `Report.exposure`


def _keys(side: str) -> list[str]:
    return [f"error.{side}.{part}" for part in _PARTS]


def _limits(hw: Hardware, side: str) -> np.ndarray:
    """The lowest and highest of each of a side's values."""
    ranges = [hw.entries[key].range for key in _keys(side)]
    return np.array(
        [
            [units.in_unit(end, unit) for end in ends] if ends else [0, np.inf]
            for ends, unit in zip(ranges, _PARTS.values(), strict=True)
        ]
    )


def _written(side: str, values: np.ndarray) -> dict[str, str]:
    parts = zip(_keys(side), values, _PARTS.values(), strict=True)
    return {key: f"{value:.3g} {unit}".strip() for key, value, unit in parts}


def _relative(rows: Sequence[Measured]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's exposure, and how much longer it took than predicted, over the predicted time."""
    predicted = np.array([row.predicted_us for row in rows])
    exposure = np.array([row.report.exposure for row in rows]) / predicted[:, None]
    return exposure, np.array([row.measurement.duration_us for row in rows]) / predicted - 1


def fit_margins(rows: Sequence[Measured], hw: Hardware) -> dict[str, str]:
    """All of a spec's margins, by quantile regression.

    A rate of memory errs either way, so both sides get one share of the `rest`. Fitted apart, it
    trades against the fixed time, and leaves long kernels with hardly any range.
    """
    exposure, excess = _relative(rows)
    beyond, unit = (1 - INSIDE) / 2, np.eye(2 * len(rows))
    # The unknowns are each side's values, then how far each row lies outside, and inside, a margin.
    sides = block_diag(*[exposure] * len(_SIDES))
    equations = np.hstack((sides, unit, -unit))
    same_rest = np.zeros(equations.shape[1])
    same_rest[: sides.shape[1]] = np.kron(list(_SIDES.values()), [p == "rest" for p in _PARTS])
    limits = [ends for side in _SIDES for ends in _limits(hw, side)]
    found = linprog(
        np.repeat([0, 1 - beyond, beyond], [len(limits), len(unit), len(unit)]),
        A_eq=np.vstack((equations, same_rest)),
        b_eq=np.append(np.kron(list(_SIDES.values()), excess), 0),
        bounds=[*limits, *[(0, None)] * (2 * len(unit))],
    )
    faster, slower = map(_written, _SIDES, np.split(found.x[: len(limits)], len(_SIDES)))
    return faster | slower


def scale_margins(rows: Sequence[Measured], hw: Hardware) -> dict[str, str]:
    """A spec's margins, scaled to hold the rows of one card. Those are too few to show more than
    one factor, and a fit has taken out their bias, so both sides get the same."""
    exposure, excess = _relative(rows)
    sides = [getattr(hw.error, side) for side in _SIDES]
    shape = np.mean([[getattr(side, part) for part in _PARTS] for side in sides], axis=0)
    if not (exposure @ shape).all():
        return {}
    needed = np.sort(np.abs(excess) / (exposure @ shape))
    # The next row is as likely to fall in any of the gaps between these, or at either end.
    factor = needed[min(ceil(INSIDE * (len(rows) + 1)), len(rows)) - 1]
    values: dict[str, str] = {}
    for side in _SIDES:
        values |= _written(side, np.clip(factor * shape, *_limits(hw, side).T))
    return values
