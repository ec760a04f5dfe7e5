"""The candidates in play, with their bounds, and estimates that learn from the trials so far."""

from __future__ import annotations

import numpy as np

from perfmodel.problem.tiling import Machine
from perfmodel.tuner.columns import Columns, concatenate, select
from perfmodel.tuner.estimate import Estimates
from perfmodel.tuner.space import Space

_PAIRS_AT_ONCE = 100_000
_RIDGE = 0.3


class Pool:
    def __init__(self, space: Space, machine: Machine) -> None:
        self.space, self.machine = space, machine
        model = Estimates(space, machine, space.shapes)
        self.shape_bounds = model.lower_bound()
        self.by_estimate = np.argsort(model.estimate(), kind="stable")
        # Whether a shape is in the pool with its usual pipelines, and with the others.
        self.entered = np.zeros((2, len(self.shape_bounds)), bool)
        self.rows: Columns = self._rate(np.empty(0, np.int64), usual=True)
        self.pipelines_seen = 0  # of the shapes that have entered in full

    def __len__(self) -> int:
        return len(self.rows["shape"])

    def _rate(self, shapes: np.ndarray, usual: bool) -> Columns:
        rows = self.space.with_pipelines(shapes, usual)
        model = Estimates(self.space, self.machine, rows)
        rows["bound"], rows["estimate"] = model.lower_bound(), model.estimate()
        rows["ticks"] = np.zeros(len(rows["shape"]))  # once tried; infinite if it was refused
        return rows

    def open_shapes(self, limit: float, usual: bool) -> np.ndarray:
        """The shapes, likeliest first, that have yet to enter and might beat `limit`."""
        shapes = self.by_estimate
        return shapes[~self.entered[int(not usual), shapes] & (self.shape_bounds[shapes] < limit)]

    def add(self, shapes: np.ndarray, limit: float, usual: bool) -> None:
        shapes = shapes[~self.entered[int(not usual), shapes]]
        self.entered[int(not usual), shapes] = True
        parts, at_once = [self.rows], max(_PAIRS_AT_ONCE // self.space.pipeline_count(usual), 1)
        for start in range(0, len(shapes), at_once):
            rows = self._rate(shapes[start : start + at_once], usual)
            self.pipelines_seen += len(rows["shape"]) * (not usual)
            parts.append(select(rows, rows["bound"] < limit))
        if len(parts) > 1:
            self.rows = concatenate(parts)

    def least_bound(self) -> float:
        unseen = self.shape_bounds[~self.entered.all(axis=0)]
        return float(min(self.rows["bound"].min(initial=np.inf), unseen.min(initial=np.inf)))

    def ranked(self, limit: float) -> np.ndarray:
        """The untried rows that might beat `limit`, by their corrected estimates.

        The correction is a ridge regression of the trials' errors on the tilings' traits, and
        then each shape's own remaining error.
        """
        rows = self.rows
        untried = np.flatnonzero((rows["ticks"] == 0) & (rows["bound"] < limit))
        tried = np.flatnonzero((rows["ticks"] > 0) & np.isfinite(rows["ticks"]))
        scores = np.log(rows["estimate"][untried])
        if len(tried):
            traits, errors = (
                self._traits(tried),
                np.log(
                    rows["ticks"] / rows["estimate"],
                    where=rows["ticks"] > 0,
                    out=np.zeros(len(self)),
                )[tried],
            )
            centre, errors = traits.mean(axis=0), errors - errors.mean()
            traits -= centre
            weights = np.linalg.solve(
                traits.T @ traits + _RIDGE * np.eye(len(centre)), traits.T @ errors
            )
            shapes, count = rows["shape"][tried], len(self.shape_bounds)
            left = np.bincount(shapes, errors - traits @ weights, count) / (
                np.bincount(shapes, minlength=count) + 0.5
            )
            scores += self._traits(untried) @ weights + left[rows["shape"][untried]]
        return untried[np.argsort(scores, kind="stable")]

    def _traits(self, at: np.ndarray) -> np.ndarray:
        return self.space.traits(select(self.rows, at))
