"""Fitting a spec's uncertain values to measurements, inside their ranges."""

from __future__ import annotations

from collections import Counter

import numpy as np
from scipy.linalg import qr
from scipy.optimize import least_squares

from perfmodel.accuracy.parameters import in_order
from perfmodel.accuracy.predictor import PIPES, Predictor

_PIPE_WEIGHT = 0.35  # of a pipe's time, beside its kernel's
_GUESSED_PIPE_WEIGHT = 0.1  # the same, where the tiling, which decides a pipe's time, is a guess
_PIPE_LIMIT = 0.5  # a pipe that is further off than this ran something other than the fields say
_LADDER_WEIGHT = 1.0  # of a row's difference from the other rows of its ladder
_LEAST_FAMILIES = 4  # a user's one family counts as much as this many
_NOISE = 0.02  # errors beyond this count linearly, so that one odd row cannot steer the fit
_PULL = 0.03  # what moving a value across its whole range costs, in one family's mean error
_CONSTRAINS = 0.02  # the least change in some row's time, across a range, that can be fitted
_LONGEST_STEP, _SHORTEST_STEP = 0.3, 0.04  # of a range


class Fit:
    """A robust fit to some of a predictor's rows, with a weak pull towards the start.

    Each round, scipy finds the best point nearby if the slopes held, and the simulator says
    whether it is better. The residuals are relative errors: of the kernel's time, of its pipes'
    times, and of how it stands to the rest of its ladder, which is what ranks tilings.
    """

    def __init__(self, predictor: Predictor, rows: np.ndarray) -> None:
        self.predictor, self.rows = predictor, rows
        fitted = [predictor.rows[row] for row in rows]
        self.measured = np.array(
            [
                [m.duration_us, *(m.pipes_us.get(pipe, np.nan) for pipe in PIPES)]
                for m in (row.measurement for row in fitted)
            ]
        )
        names = [(row.generation, row.measurement.ladder or i) for i, row in enumerate(fitted)]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self.ladders = np.array([numbers[name] for name in names])
        sizes = Counter(row.family for row in fitted)
        by_row = np.array([1 / sizes[row.family] for row in fitted])
        by_row *= max(_LEAST_FAMILIES / len(sizes), 1)
        of_pipes = (_PIPE_WEIGHT if row.tiling_known else _GUESSED_PIPE_WEIGHT for row in fitted)
        by_column = [[1, *[weight] * len(PIPES), _LADDER_WEIGHT] for weight in of_pipes]
        self.weights = (by_row[:, None] * by_column).ravel()
        self.free = self._constrained()

    def solve(self, rounds: int, explore: bool = True) -> np.ndarray:
        """The position that best fits the rows. Values that they do not constrain stay put.

        Unless it may `explore`, it makes do with the slopes that the predictor has.
        """
        predictor, reach = self.predictor, _LONGEST_STEP
        position = predictor.start
        ratios = self._ratios(position)
        for turn in range(rounds if self.free.any() else 0):
            if explore and turn:
                predictor.anchor(position)
                predictor.measure_slopes(position)
                ratios = self._ratios(position)
            loss = self._loss(position, ratios)
            while reach >= _SHORTEST_STEP:
                trial = self._best_nearby(position, ratios, reach)
                trial_ratios = self._ratios(trial)
                if self._loss(trial, trial_ratios) < loss:
                    position, ratios, reach = trial, trial_ratios, min(2 * reach, _LONGEST_STEP)
                    break
                reach = min(reach, np.abs(trial - position).max()) / 2
            else:
                if not explore:
                    break
                reach = 2 * _SHORTEST_STEP  # the next round's fresh slopes may find a way on
        return position

    def _constrained(self) -> np.ndarray:
        """Which values make a difference to the rows: no more than there are measured times."""
        slopes = self.predictor.slopes(self.predictor.start)[self.rows][~np.isnan(self.measured)]
        telling = np.abs(slopes).max(axis=0, initial=0) > _CONSTRAINS
        if telling.sum() > len(slopes):  # pivoting ranks them by what each adds to those before
            telling[qr(slopes * telling, mode="r", pivoting=True)[1][len(slopes) :]] = False
        return telling

    def _ratios(self, position: np.ndarray) -> np.ndarray:
        """Predicted over measured time, or NaN where there is no measurement."""
        return self.predictor.times(position, self.rows)[self.rows] / self.measured

    def _with_contrasts(self, values: np.ndarray) -> np.ndarray:
        """Add a column: the first, less its mean over the row's ladder."""
        sums = np.zeros((self.ladders.max() + 1, *values.shape[2:]))
        np.add.at(sums, self.ladders, values[:, 0])
        means = (sums.T / np.bincount(self.ladders)).T
        return np.concatenate((values, (values[:, 0] - means[self.ladders])[:, None]), axis=1)

    def _residuals(self, ratios: np.ndarray) -> np.ndarray:
        errors = np.nan_to_num(ratios - 1)
        errors[:, 1:] = _PIPE_LIMIT * np.tanh(errors[:, 1:] / _PIPE_LIMIT)
        return self._with_contrasts(errors).ravel()

    def _jacobian(self, position: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        """The slopes of the residuals along the free values."""
        gains = np.nan_to_num(ratios)
        gains[:, 1:] *= 1 - np.tanh((gains[:, 1:] - 1) / _PIPE_LIMIT) ** 2
        slopes = self.predictor.slopes(position)[self.rows][..., self.free] * gains[..., None]
        return self._with_contrasts(slopes).reshape(len(self.weights), -1)

    def _loss(self, position: np.ndarray, ratios: np.ndarray) -> float:
        pull = _PULL * np.sum((position - self.predictor.start) ** 2)
        return float(self.weights @ np.hypot(self._residuals(ratios), _NOISE) + pull)

    def _best_nearby(self, position: np.ndarray, ratios: np.ndarray, reach: float) -> np.ndarray:
        """The least of `_loss` within `reach` of the position, if the slopes held."""
        jacobian = self._jacobian(position, ratios)
        moving = jacobian.any(axis=1)
        weights, here = self.weights[moving], position[self.free].clip(0, 1)
        matrix = np.vstack((jacobian[moving], np.eye(len(here))))
        moved_so_far = here - self.predictor.start[self.free]
        offset = np.concatenate((self._residuals(ratios)[moving], moved_so_far))

        def loss(squares: np.ndarray) -> np.ndarray:
            """Each residual's cost, and its first and second derivative by its square."""
            errors, moves = np.split(squares, [len(weights)])
            size = np.sqrt(errors + _NOISE**2)
            of_errors = weights * np.array([size, 0.5 / size, -0.25 / size**3])
            of_moves = _PULL * np.array([moves, np.ones_like(moves), np.zeros_like(moves)])
            return np.hstack((of_errors, of_moves))

        found = least_squares(
            lambda x: offset + matrix @ (x - here),
            here,
            jac=lambda x: matrix.copy(),  # scipy scales it in place
            bounds=(np.maximum(here - reach, 0), np.minimum(here + reach, 1)),
            loss=loss,
        )
        best = position.copy()
        best[self.free] = found.x.round(4)  # the solver stops just short of a bound
        return in_order(self.predictor.parameters, best)
