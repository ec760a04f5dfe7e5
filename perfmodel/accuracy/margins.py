"""The margins around a predicted time, from the errors on rows that a fit has not seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import ceil

import numpy as np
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
    """All six of a spec's margins, by quantile regression. Each family counts the same."""
    exposure, excess = _relative(rows)
    sizes = Counter(row.family for row in rows)
    weights = np.array([1 / sizes[row.family] for row in rows])
    beyond, unit = (1 - INSIDE) / 2, np.eye(len(rows))
    # The unknowns are a side's values, then how far each row lies outside, and inside, its margin.
    costs = np.concatenate((np.zeros(len(_PARTS)), (1 - beyond) * weights, beyond * weights))
    values: dict[str, str] = {}
    for side, sign in _SIDES.items():
        found = linprog(
            costs,
            A_eq=np.hstack((exposure, unit, -unit)),
            b_eq=sign * excess,
            bounds=[*_limits(hw, side), *[(0, None)] * (2 * len(rows))],
        )
        values |= _written(side, found.x[: len(_PARTS)])
    return values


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
