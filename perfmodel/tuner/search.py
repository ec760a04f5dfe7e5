"""The search: the likeliest shapes first, then the neighbours of the best, then the rest."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.tuner.bound import Bounds
from perfmodel.tuner.options import fields_of, iterbatch_candidates, option_groups
from perfmodel.tuner.space import Columns, concatenate, select
from perfmodel.tuner.trials import Trial, Trials

MAX_EXHAUSTIVE = 5_000_000
_EFFORT, _SMALL_EFFORT, _MOST_EFFORT = 0.26, 2.0, 2.5  # in `Trials.effort`
_LEAST_SIMULATIONS = 48
_SMALL = 3_000_000  # pairs of a live shape and a pipeline; a smaller space is searched harder
_PAIRS_AT_ONCE = 60_000
_PIPELINE = ("base_k", "l1_k", "l1_buffers", "l0_buffers")


class Search:
    def __init__(self, trials: Trials) -> None:
        self.trials, self.space = trials, trials.space
        bounds = Bounds(self.space.units, trials.machine, self.space.shapes)
        self.shape_bounds = bounds.lower_bound()
        self.waiting = np.argsort(bounds.estimate(), kind="stable")  # shapes not yet expanded
        self.expanded = 0
        self.pool: Columns = {}  # expanded candidates, by rising estimate
        self.bounds = self.estimates = np.empty(0)
        self.size = 0  # of the pool before any pruning
        self.complete = False
        self.refined: set[int] = set()

    @property
    def limit(self) -> float:
        return self.trials.best.ticks if self.trials.best else np.inf

    @property
    def candidates(self) -> int:
        """The size of the space: counted for the shapes expanded, and in proportion for the rest."""
        best, pipelines = self.trials.best, self.size / max(self.expanded, 1)
        options = prod(map(len, option_groups(self.space, best.tiling))) if best else 1
        return max(round(len(self.shape_bounds) * pipelines * options), len(self.trials.by_tiling))

    @property
    def least_possible(self) -> float:
        """No candidate, tried or not, is faster."""
        if self.complete:
            return self.limit
        return min(self.limit, self.bounds.min(initial=np.inf), self.shape_bounds[self.waiting].min(initial=np.inf))

    def _expand(self, pairs: int) -> None:
        """Bring the next shapes into the pool, with their pipelines."""
        self.waiting = self.waiting[self.shape_bounds[self.waiting] < self.limit]
        at_once = max(_PAIRS_AT_ONCE // max(len(self.space.pipelines["base_k"]), 1), 1)
        parts = [self.pool] if self.pool else []
        bounds, estimates = [self.bounds], [self.estimates]
        for _ in range(max(pairs // _PAIRS_AT_ONCE, 1)):
            shapes, self.waiting = self.waiting[:at_once], self.waiting[at_once:]
            if not len(shapes):
                break
            candidates = self.space.with_pipelines(shapes)
            model = Bounds(self.space.units, self.trials.machine, candidates)
            bound = model.lower_bound()
            live = bound < self.limit
            self.expanded, self.size = self.expanded + len(shapes), self.size + len(bound)
            parts.append(select(candidates, live))
            bounds.append(bound[live])
            estimates.append(model.estimate()[live])
            if sum(map(len, bounds)) > MAX_EXHAUSTIVE:
                break
        if parts:
            order = np.argsort(np.concatenate(estimates), kind="stable")
            self.pool = select(concatenate(parts), order)
            self.bounds, self.estimates = np.concatenate(bounds)[order], np.concatenate(estimates)[order]

    def _attempt(self, row: int, options: dict[str, Any] | None = None) -> Trial | None:
        if self.bounds[row] >= self.limit:
            return None
        fields = fields_of(self.space, self.pool, row) | (options or {})
        return self.trials.attempt(fields, int(self.pool["shape"][row]))

    def run(self, patient: bool) -> None:
        """Search with an effort that suits the problem; or, if `patient`, until time runs out."""
        trials = self.trials
        live = np.count_nonzero(self.shape_bounds < self.limit)
        pairs = live * len(self.space.pipelines["base_k"])
        small = pairs < _SMALL and self.space.problem.flops < 1 << 29
        effort = _SMALL_EFFORT if small else _EFFORT
        effort = min(max(effort, _LEAST_SIMULATIONS * trials.effort), _MOST_EFFORT)
        for fields in iterbatch_candidates(self.space):
            trials.attempt(fields)
        self._expand(_SMALL if small else _PAIRS_AT_ONCE)
        while not trials.best and (len(self.waiting) or len(self.bounds)):
            if not any(self._attempt(row) for row in range(0, len(self.bounds), len(self.bounds) // 200 + 1)):
                self.pool, self.bounds, self.estimates = {}, np.empty(0), np.empty(0)
                self._expand(8 * _PAIRS_AT_ONCE)
        while trials.best:
            before = trials.effort
            self._spend(effort)
            if not patient or (trials.effort == before and not len(self.waiting)):
                return
            effort *= 1.5
            self._expand(4 * _PAIRS_AT_ONCE)

    def _spend(self, effort: float) -> None:
        trials, start = self.trials, self.trials.effort
        for share, attempts in ((0.3, self._shapes()), (0.65, self._refine()), (0.85, self._rest()), (1, self._refine())):
            for _ in attempts:
                if trials.effort - start > share * effort:
                    break

    def _shapes(self) -> Iterator[object]:
        """Each shape with the pipeline that looks best for it."""
        if self.pool:
            for row in np.sort(np.unique(self.pool["shape"], return_index=True)[1]):
                others = np.flatnonzero(self.pool["shape"] == self.pool["shape"][row])[:12]
                yield any(self._attempt(other) for other in others)

    def _refine(self) -> Iterator[object]:
        """Climb from the best trial of each shape in turn, one change at a time."""
        seen = set()
        for trial in self.trials.ranked():
            if trial.shape in seen or id(trial) in self.refined:
                seen.add(trial.shape)
                continue
            seen.add(trial.shape)
            start = None
            while trial is not start:
                start = trial
                for moves in (*option_groups(self.space, trial.tiling), None):
                    for move in moves or self._pipeline_moves(trial):
                        other = self.trials.attempt(trial.fields | move, trial.shape)
                        trial = other if other and other.ticks < trial.ticks else trial
                        yield other
            self.refined.add(id(trial))

    def _pipeline_moves(self, trial: Trial) -> list[dict[str, Any]]:
        """The shape's likeliest pipelines, and those next to the trial's own."""
        rows = np.flatnonzero(self.pool["shape"] == trial.shape) if self.pool else np.empty(0, int)
        rows = rows[self.bounds[rows] < self.limit]
        if not len(rows):
            return []
        table = np.stack([self.pool[name][rows] for name in _PIPELINE], axis=1)
        own = np.array([trial.tiling[name] for name in _PIPELINE])
        distance = np.abs(np.log2(table / own)) @ np.array([1, 1, 0.3, 1])
        round_sizes = (table[:, :2] & (table[:, :2] - 1) == 0).all(axis=1)
        picks = (np.arange(len(rows))[:4], np.flatnonzero(round_sizes)[:6], np.argsort(distance, kind="stable")[:8])
        scaled = ("scale_l1_k", "l1_k_a", "l1_k_b")
        moves = [dict(zip(_PIPELINE, table[pick].tolist(), strict=True)) for pick in np.concatenate(picks)]
        return [
            move | {name: move["l1_k"] * (trial.fields[name] // trial.fields["l1_k"]) for name in scaled if name in trial.fields}
            for move in moves
        ]

    def _rest(self) -> Iterator[object]:
        """The whole pool, by its estimates as the trials so far have corrected them."""
        if not self.pool:
            return
        firsts = np.full(len(self.shape_bounds), np.inf)
        np.minimum.at(firsts, self.pool["shape"], self.estimates)
        ratios, options = np.full(len(firsts), np.nan), {}
        for trial in reversed(self.trials.ranked()):
            if trial.shape >= 0 and np.isfinite(firsts[trial.shape]):
                ratios[trial.shape] = trial.ticks / firsts[trial.shape]
                options[trial.shape] = {k: trial.fields[k] for k in ("output", "ub_buffers", "swizzle_offset", "swizzle_direction") if k in trial.fields}
        if options:
            ratios[np.isnan(ratios)] = np.nanpercentile(ratios, 20)
            for row in np.argsort(self.estimates * ratios[self.pool["shape"]], kind="stable"):
                if self.bounds[row] < self.limit:
                    yield self._attempt(row, options.get(self.pool["shape"][row]))

    def run_exhaustive(self, limited: bool) -> None:
        """Every candidate that the bound does not rule out."""
        self.run(patient=False)
        self._expand(len(self.waiting) * len(self.space.pipelines["base_k"]) + _PAIRS_AT_ONCE)
        count = np.count_nonzero(self.bounds < self.limit)
        if limited and (len(self.waiting) or count * self.trials.effort > 3600 * len(self.trials.by_tiling)):
            raise InputError(
                f"exhaustive: more than {count} tilings survive the bound, which would take over an "
                "hour; fix some fields of the tiling, or give a budget"
            )
        for row in range(len(self.bounds)):
            if trial := self._attempt(row):
                groups = option_groups(self.space, trial.tiling)
                for picks in product(*([{}, *group] for group in groups)):
                    self._attempt(row, {name: value for pick in picks for name, value in pick.items()})
        self.complete = not len(self.waiting)
