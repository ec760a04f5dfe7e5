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
    def __init__(self, space: Space, machine: Machine, warm_limit: float | None) -> None:
        """`warm_limit` is the most ticks that are safe with a warm L2, if that is checked."""
        self.space, self.machine, self.warm_limit = space, machine, warm_limit
        model = Estimates(space, machine, space.shapes)
        self.shape_bounds = model.lower_bound()
        self.by_estimate = np.argsort(model.estimate(), kind="stable")
        # Whether a shape is in the pool with its usual pipelines, and with the others.
        self.entered = np.zeros((2, len(self.shape_bounds)), bool)
        self.rows: Columns = self._rate(space.with_pipelines(np.empty(0, np.int64), True), 0)
        self.pipelines_seen = 0  # of the shapes that have entered in full

    def __len__(self) -> int:
        return len(self.rows["shape"])

    def _rate(self, rows: Columns, limit: float) -> Columns:
        """Those that might beat `limit`, with their estimates."""
        model = Estimates(self.space, self.machine, rows)
        rows["bound"], rows["estimate"] = model.lower_bound(), model.estimate()
        if self.warm_limit:
            rows["warm_estimate"] = model.estimate(warm=True)
        rows = select(rows, rows["bound"] < limit)
        rows["traits"] = self.space.traits(rows)
        # Filled in by trials. `ticks` is infinite if the row was refused.
        rows["ticks"], rows["warm_ticks"] = np.zeros((2, len(rows["shape"])))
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
            rows = self.space.with_pipelines(shapes[start : start + at_once], usual)
            self.pipelines_seen += len(rows["shape"]) * (not usual)
            parts.append(self._rate(rows, limit))
        if len(parts) > 1:
            self.rows = concatenate(parts)

    def least_bound(self) -> float:
        unseen = self.shape_bounds[~self.entered.all(axis=0)]
        return float(min(self.rows["bound"].min(initial=np.inf), unseen.min(initial=np.inf)))

    def ranked(self, limit: float) -> np.ndarray:
        """The untried rows that might beat `limit`, by their corrected estimates. One that looks
        unsafe with a warm L2 is put back by as much."""
        rows = self.rows
        untried = np.flatnonzero((rows["ticks"] == 0) & (rows["bound"] < limit))
        scores = self._corrected(untried, rows["estimate"], rows["ticks"])
        if self.warm_limit:
            warm = self._corrected(untried, rows["warm_estimate"], rows["warm_ticks"])
            scores += np.maximum(warm - np.log(self.warm_limit), 0)
        return untried[np.argsort(scores, kind="stable")]

    def _corrected(self, at: np.ndarray, estimates: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """The logarithms of some rows' estimates, corrected by the `ticks` that are known.

        The correction is a ridge regression of the known errors on the tilings' traits, and then
        each shape's own remaining error.
        """
        traits, shapes, count = self.rows["traits"], self.rows["shape"], len(self.shape_bounds)
        known, scores = np.flatnonzero((ticks > 0) & np.isfinite(ticks)), np.log(estimates[at])
        if not len(known):
            return scores
        errors = np.log(ticks[known] / estimates[known])
        centre, mean = traits[known].mean(axis=0), errors.mean()
        centred, errors = traits[known] - centre, errors - mean
        weights = np.linalg.solve(
            centred.T @ centred + _RIDGE * np.eye(len(centre)), centred.T @ errors
        )
        sums = np.bincount(shapes[known], errors - centred @ weights, count)
        left = sums / (np.bincount(shapes[known], minlength=count) + 0.5)
        by_traits = (traits @ weights.astype(traits.dtype))[at] - centre @ weights
        return scores + mean + by_traits + left[shapes[at]]
