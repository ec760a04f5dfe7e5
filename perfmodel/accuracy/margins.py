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


def _enough(needed: np.ndarray) -> float:
    """The factor that holds the next row four times in five, from those that these rows need. It
    is as likely to fall in any of the gaps between them, or at either end."""
    return float(np.sort(needed)[min(ceil(INSIDE * (len(needed) + 1)), len(needed)) - 1])


def _sides(hw: Hardware) -> np.ndarray:
    return np.array([[getattr(getattr(hw.error, s), part) for part in _PARTS] for s in _SIDES])


def fit_factor(rows: Sequence[Measured], hw: Hardware) -> dict[str, str]:
    """How much wider than a plain matmul's the range must be for one other kind of kernel. A few
    families cannot show that it may be narrower."""
    name = rows[0].kind.replace("-", "_")
    exposure, excess = _relative(rows)
    faster, slower = _sides(hw) @ exposure.T / getattr(hw.error, name)
    factor = _enough(np.where(excess > 0, excess / slower, -excess / faster))
    return {f"error.{name}": f"{max(factor, 1):.3g}"}


def scale_margins(rows: Sequence[Measured], hw: Hardware) -> dict[str, str]:
    """A spec's margins, scaled to hold the rows of one card. Those are too few to show more than
    one factor, and a fit has taken out their bias, so both sides get the same."""
    exposure, excess = _relative(rows)
    shape = _sides(hw).mean(axis=0)
    if not (exposure @ shape).all():
        return {}
    factor = _enough(np.abs(excess) / (exposure @ shape))
    values: dict[str, str] = {}
    for side in _SIDES:
        values |= _written(side, np.clip(factor * shape, *_limits(hw, side).T))
    return values
