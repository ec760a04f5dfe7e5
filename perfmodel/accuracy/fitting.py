"""Fitting a spec's uncertain values to measurements, inside their ranges."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.optimize import lsq_linear

from perfmodel.accuracy.measured import Measured
from perfmodel.errors import InputError
from perfmodel.machine import units
from perfmodel.machine.spec import Entry
from perfmodel.run.report import Report

_PIPES = ("cube", "mte2", "fixpipe", "mte3")
_PIPE_WEIGHT = 0.35  # of a pipe's time, beside its kernel's
_PIPE_LIMIT = 0.5  # a pipe that is further off than this ran something other than the fields say
_LADDER_WEIGHT = 1.0  # of its difference from the other rows of its ladder
_NOISE = 0.02  # errors beyond this count linearly, so that one odd row cannot steer the fit
_PULL = 0.03  # what moving a value across its whole range costs, in one family's mean error
_CONSTRAINS = 0.02  # the least change in some row's time, across a range, that can be fitted
_STEP = 0.06  # of a range, for slopes: wide enough to see past the steps of a discrete model
_FRESH = 0.7  # the weight of a round's slopes, beside those before
_SLOPE_BUDGET = 6e8  # instructions a round; past it the costliest rows keep their old slopes


class Parameter(NamedTuple):
    """An uncertain value. The fit sees it as a position from 0 to 1 in its range."""

    owner: str
    key: str
    unit: str
    low: float
    high: float
    start: float

    def text(self, position: float) -> str:
        return f"{self.low + position * (self.high - self.low):.4g} {self.unit}".strip()


def _has_a_source(entry: Entry) -> bool:
    """Whether a value stands on a figure from elsewhere, rather than on a fit or on nothing."""
    return entry.start is None and entry.source.startswith(("documented", "measured", "assumed"))


def _parameter(key: str, entry: Entry, from_start: bool) -> Parameter:
    assert entry.range
    try:
        unit = units.split(entry.range[1])[1]
        value = entry.start if from_start and entry.start is not None else entry.value
        low, high, number = (units.in_unit(text, unit) for text in (*entry.range, value))
    except ValueError as error:
        raise InputError(f"{key}.range = {list(entry.range)}: {error}") from None
    if not low < high:
        raise InputError(f"{key}.range = {list(entry.range)}: the lowest must come first")
    return Parameter(entry.owner, key, unit, low, high, (number - low) / (high - low))


class Fit:
    """Robust Gauss-Newton on relative errors, with a weak pull towards the start."""

    def __init__(self, rows: Sequence[Measured], from_start: bool = False) -> None:
        # A fit from the start has far to go, so every row needs fresh slopes.
        self.rows, self.slope_budget = rows, np.inf if from_start else _SLOPE_BUDGET
        found = {
            (entry.owner, key): entry
            for hw in {row.report.hw: None for row in rows}
            for key, entry in hw.entries.items()
            if entry.range and entry.source != "set" and not (from_start and _has_a_source(entry))
        }
        stated = (_parameter(key, entry, from_start) for (_, key), entry in found.items())
        # A value that a user has put outside its range is taken as known.
        self.parameters = [p for p in stated if -1e-9 <= p.start <= 1 + 1e-9]
        self.start = np.array([parameter.start for parameter in self.parameters])
        self.uses = np.array([[self._uses(row, p) for p in self.parameters] for row in rows], bool)
        self.measured = np.array(
            [
                [m.duration_us, *(m.pipes_us.get(pipe, np.nan) for pipe in _PIPES)]
                for m in (row.measurement for row in rows)
            ]
        )
        self.cost = np.array(
            [r.report.instructions * (1 + (r.report.l2_state == "warm")) for r in rows]
        )
        names = [(row.generation, row.measurement.ladder or i) for i, row in enumerate(rows)]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self.ladders = np.array([numbers[name] for name in names])
        self.everything = np.arange(len(rows))
        self.first_errors = self._errors(self.start, self.everything)
        self.first_slopes = np.zeros((*self.measured.shape, len(self.parameters)))
        self._measure_slopes(
            self.first_slopes, self.start, self.first_errors, self.everything, self.uses
        )

    @staticmethod
    def _uses(row: Measured, parameter: Parameter) -> bool:
        entry = row.report.hw.entries.get(parameter.key)
        return entry is not None and entry.owner == parameter.owner and entry.source != "set"

    def report(self, position: np.ndarray, row: int) -> Report:
        values = zip(self.parameters, position, self.uses[row], strict=True)
        return self.rows[row].retimed({p.key: p.text(x) for p, x, used in values if used})

    def _errors(self, position: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """predicted / measured - 1 by row, for the kernel and each pipe; 0 where not known."""

        def predict(row: int) -> list[float]:
            report = self.report(position, row)
            pipes = _PIPES if self.rows[row].measurement.pipes_us else ()
            times = [self.rows[row].seen_us(report)]
            times += [max(report.pipes[pipe].busy_us, 1e-3) for pipe in pipes]
            return times + [np.nan] * (1 + len(_PIPES) - len(times))

        errors, rows = np.zeros(self.measured.shape), rows[np.argsort(-self.cost[rows])]
        if len(rows):
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                try:
                    predicted = np.array(list(pool.map(predict, rows)))
                finally:
                    pool.shutdown(cancel_futures=True)
            errors[rows] = np.nan_to_num(predicted / self.measured[rows] - 1)
        errors[:, 1:] = _PIPE_LIMIT * np.tanh(errors[:, 1:] / _PIPE_LIMIT)
        return errors

    def _measure_slopes(
        self,
        slopes: np.ndarray,
        position: np.ndarray,
        errors: np.ndarray,
        rows: np.ndarray,
        wanted: np.ndarray,
        sign: int = 1,
    ) -> None:
        for index in range(len(self.parameters)):
            moved, affected = position.copy(), rows[wanted[rows, index]]
            step = sign * _STEP if 0 <= position[index] + sign * _STEP <= 1 else -sign * _STEP
            moved[index] += step
            slopes[affected, :, index] = (self._errors(moved, affected) - errors)[affected] / step

    def constrained(self, rows: np.ndarray) -> np.ndarray:
        """Which values make a difference to these rows: no more than there are measured times."""
        slopes = self.first_slopes[rows][~np.isnan(self.measured[rows])]
        telling = np.abs(slopes).max(axis=0, initial=0) > _CONSTRAINS
        if telling.sum() > len(slopes):  # pivoting ranks them by what each adds to those before
            telling[qr(slopes * telling, mode="r", pivoting=True)[1][len(slopes) :]] = False
        return telling

    def solve(self, rows: np.ndarray, rounds: int, begin: np.ndarray | None = None) -> np.ndarray:
        """The position that best fits `rows`. Values that they do not constrain stay put."""
        sizes = Counter(self.rows[row].family for row in rows)
        weights = np.zeros(self.measured.shape)
        weights[rows, 0] = [1 / sizes[self.rows[row].family] for row in rows]
        weights[:, 1:] = weights[:, :1] * _PIPE_WEIGHT
        weights *= max(4 / len(sizes), 1)  # a user's one family counts as much as a few
        weights = np.hstack((weights, weights[:, :1] * _LADDER_WEIGHT))
        free = self.constrained(rows)
        position, errors = self.start.copy(), self.first_errors
        if begin is not None:
            position, errors = begin, self._errors(begin, rows)
        slopes = self.first_slopes.copy()
        by_cost = rows[np.argsort(self.cost[rows])]
        cheap = by_cost[self.cost[by_cost].cumsum() * free.sum() <= self.slope_budget]
        costly, reach = by_cost[len(cheap) :], 0.3
        for turn in range(rounds if free.any() else 0):
            if turn:  # with the last round's, which stepped the other way, noise evens out
                fresh = slopes.copy()
                self._measure_slopes(fresh, position, errors, cheap, self.uses & free, (-1) ** turn)
                slopes += _FRESH * (fresh - slopes)
            loss = self._loss(position, errors, weights)
            for _ in range(4):
                trial = self._descend(position, errors, slopes, weights, free, reach)
                trial_errors = self._errors(trial, rows)
                if (change := trial - position).any():  # Broyden's update, for the costly rows
                    surprise = trial_errors - errors - slopes @ change
                    slopes[costly] += (surprise[..., None] * change / (change @ change))[costly]
                if self._loss(trial, trial_errors, weights) < loss:
                    position, errors, reach = trial, trial_errors, min(reach * 1.5, 0.3)
                    break
                reach /= 2
            reach = max(reach, 0.05)  # the next round's fresh slopes may find a way on
        return position

    def _with_contrasts(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Add a column for how each row stands to its ladder, which is what ranks tilings."""
        fitted = weights[:, 0] > 0
        sums = np.zeros((self.ladders.max() + 1, *values.shape[2:]))
        np.add.at(sums, self.ladders[fitted], values[fitted, 0])
        means = (sums.T / np.maximum(np.bincount(self.ladders, fitted), 1)).T
        return np.concatenate((values, (values[:, 0] - means[self.ladders])[:, None]), axis=1)

    def _loss(self, position: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> float:
        pull = _PULL * np.sum((position - self.start) ** 2)
        return float(
            np.sum(weights * np.hypot(self._with_contrasts(errors, weights), _NOISE)) + pull
        )

    def _descend(
        self,
        position: np.ndarray,
        errors: np.ndarray,
        slopes: np.ndarray,
        weights: np.ndarray,
        free: np.ndarray,
        reach: float,
    ) -> np.ndarray:
        """The best point within `reach` if the slopes held, by reweighted least squares."""
        errors, slopes = (
            self._with_contrasts(errors, weights),
            self._with_contrasts(slopes, weights),
        )
        jacobian, residuals = slopes[..., free].reshape(errors.size, -1), errors.ravel()
        here, pull = position[free].clip(0, 1), np.sqrt(2 * _PULL)
        bounds = (np.maximum(-here, -reach), np.minimum(1 - here, reach))
        step = np.zeros(len(here))
        for _ in range(8):
            scale = np.sqrt(weights.ravel() / np.hypot(residuals + jacobian @ step, _NOISE))
            matrix = np.vstack((jacobian * scale[:, None], pull * np.eye(len(here))))
            target = np.concatenate((-residuals * scale, pull * (self.start[free] - here)))
            step = lsq_linear(matrix, target, bounds, method="bvls").x
        moved = position.copy()
        moved[free] = (here + step).clip(0, 1)
        return moved
