"""The search: many shapes once each, then the best shapes' pipelines, then their options."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import product
from math import prod

import numpy as np

from perfmodel.errors import InputError
from perfmodel.tuner.pool import Pool
from perfmodel.tuner.space import Candidate
from perfmodel.tuner.trials import CHECKING_EFFORT, Trial, Trials

MAX_EXHAUSTIVE = 10**7  # pairs of a shape and a pipeline
_EFFORT, _SMALL_EFFORT, _MOST_EFFORT = 0.11, 0.3, 0.4  # in `Trials.effort`
_USUAL_SIMULATIONS, _LEAST_SIMULATIONS = 20, 4
_QUICK_RUN = 0.002  # so that a few more are not felt
_HALVED_LEADERS = 2  # so many of the best shapes are tried at half their depth too
_WIDE_GAP, _LEAST_SHARE = 0.07, 0.3  # nearer than that to the bound, a share of the effort will do
_PAIRS, _SMALL_PAIRS = 16_000, 100_000  # brought into the pool at a time
_STAGES = (0.3, 0.45, 0.85, 1.0)  # the share of the effort at which each ends


class Search:
    def __init__(self, trials: Trials) -> None:
        self.trials, self.space = trials, trials.space
        self.pool = Pool(
            self.space, trials.machine, trials.guard.warm_limit if trials.guard else None
        )
        self.tried: dict[int, Trial] = {}  # by row of the pool
        self.complete = False

    @property
    def limit(self) -> float:
        return self.trials.best.ticks if self.trials.best else np.inf

    @property
    def candidates(self) -> int:
        """The size of the space: counted for the expanded shapes, in proportion for the rest."""
        pool, best = self.pool, self.trials.best
        pipelines = pool.pipelines_seen / max(int(pool.entered[1].sum()), 1)
        groups = self.space.options(best.candidate, best.plan) if best else []
        options = prod(len(changes) + 1 for changes in groups)
        count = round(len(pool.shape_bounds) * max(pipelines, 1) * options)
        return max(count, len(self.trials.by_tiling))

    @property
    def least_possible(self) -> float:
        """No candidate, tried or not, is faster."""
        return self.limit if self.complete else min(self.limit, self.pool.least_bound())

    def run(self, patient: bool) -> None:
        """Search with an effort that suits the problem; or, if `patient`, until time runs out."""
        trials, small = self.trials, self.space.small
        effort, pairs = (_SMALL_EFFORT, _SMALL_PAIRS) if small else (self._usual_effort(), _PAIRS)
        if not patient and self._is_hopeless():
            return
        for seed in self.space.seeds(trials.default):
            if patient or not self._is_spent():
                trials.attempt(seed)
        while True:
            before, start = len(trials.asked), trials.effort
            stages = (
                *(self._explore(pairs), self._vary_options()),
                *(self._exploit(pairs), self._vary_options()),
            )
            for share, attempts in zip(_STAGES, stages, strict=True):
                end = start + share * effort * (1 if small or patient else self._left_to_gain())
                for _ in attempts if patient or not self._is_spent() else ():
                    if trials.effort > end:
                        break
                self._settle()
            self._try_beside_default(patient)
            exhausted = len(trials.asked) == before and not len(
                self.pool.open_shapes(self.limit, False)
            )
            if exhausted or (trials.best and not patient):
                break
        for _ in self._every_option() if patient or (small and trials.effort < effort) else ():
            if not patient and trials.effort > effort:
                break

    def _try_beside_default(self, patient: bool) -> None:
        trials = self.trials
        if trials.default and (patient or trials.run_effort < _QUICK_RUN):
            for candidate in self.space.beside(trials.default):
                trials.attempt(candidate)
            for leader in list(self._leaders().values())[:_HALVED_LEADERS]:
                trials.attempt(self.space.shallower(leader.plan), leader.shape)
            self._settle()

    def _is_hopeless(self) -> bool:
        """Nothing can beat the default, and its rivals would be too slow to check and list."""
        trials = self.trials
        return self.least_possible >= trials.to_beat and 2 * trials.check_effort > CHECKING_EFFORT

    def _is_spent(self) -> bool:
        """A large kernel's checks may leave nothing for the later stages."""
        trials = self.trials
        spent = trials.effort > _MOST_EFFORT and len(trials.by_tiling) >= _LEAST_SIMULATIONS - 1
        return spent and trials.best is not None and not self.space.small

    def _usual_effort(self) -> float:
        """More for a large kernel, up to a limit that leaves room to check the default and a
        winner."""
        trials = self.trials
        wanted = max(_EFFORT, _USUAL_SIMULATIONS * trials.run_effort)
        allowed = max(
            _MOST_EFFORT - 2 * trials.check_effort, _LEAST_SIMULATIONS * trials.run_effort
        )
        return min(wanted, allowed)

    def _left_to_gain(self) -> float:
        """The share of the usual effort that the gap to the bound is worth."""
        if not self.trials.best:
            return 1.0
        gap = self.limit / self.least_possible - 1
        return min(max(gap / _WIDE_GAP, _LEAST_SHARE), 1.0)

    def _settle(self) -> None:
        """Check the leaders' safety, and let the estimates learn which trials failed."""
        self.trials.settle()
        rows, guard = self.pool.rows, self.trials.guard
        for row, trial in self.tried.items():
            warm = trial.runs.ticks.get(guard.warm, 0) if guard and trial.runs else 0
            fails_warm = warm > (self.pool.warm_limit or np.inf)  # which has its own estimate
            rows["ticks"][row] = trial.ticks if fails_warm else trial.cost
            rows["warm_ticks"][row] = warm

    def _attempt(self, row: int, like: Trial | None = None) -> Trial | None:
        rows = self.pool.rows
        if rows["bound"][row] >= self.limit:
            return None
        candidate = self.space.candidate(rows, row, like.candidate if like else None)
        trial = self.trials.attempt(candidate, int(rows["shape"][row]))
        rows["ticks"][row] = trial.cost if trial else np.inf
        if trial:
            self.tried[row] = trial
        return trial

    def _explore(self, pairs: int) -> Iterator[object]:
        """Shapes not yet tried, each with the usual pipeline that looks best for it."""
        pool, batch = self.pool, 8
        count = pairs // self.space.pipeline_count(usual=True) + 1
        pool.add(pool.open_shapes(self.limit, usual=True)[:count], self.limit, usual=True)
        while True:
            rows, shapes = pool.ranked(self.limit), pool.rows["shape"]
            known = shapes[np.isfinite(pool.rows["ticks"]) & (pool.rows["ticks"] > 0)]
            rows = rows[~np.isin(shapes[rows], known)]
            firsts = rows[np.sort(np.unique(shapes[rows], return_index=True)[1])][:batch]
            if not len(firsts):
                return
            yield from map(self._attempt, firsts)
            self._settle()
            batch *= 2

    def _exploit(self, pairs: int) -> Iterator[object]:
        """Every pipeline of the best shapes, with the options that have suited each so far."""
        pool, leaders = self.pool, self._leaders()
        shapes = np.array([shape for shape in leaders if shape >= 0], np.int64)
        shapes = np.concatenate((shapes, pool.open_shapes(self.limit, usual=False)))
        shapes = shapes[np.sort(np.unique(shapes, return_index=True)[1])]
        shapes = shapes[~pool.entered[1, shapes]][: pairs // self.space.pipeline_count(False) + 1]
        for usual in (True, False):
            pool.add(shapes, self.limit, usual)
        batch = 8
        while len(rows := pool.ranked(self.limit)[:batch]):
            for row in rows:
                yield self._attempt(row, leaders.get(int(pool.rows["shape"][row])))
            self._settle()
            batch = min(2 * batch, 256)

    def _leaders(self) -> dict[int, Trial]:
        """The best trial of each shape, the best first."""
        leaders: dict[int, Trial] = {}
        for trial in self.trials.ranked():
            leaders.setdefault(trial.shape, trial)
        return leaders

    def _vary_options(self) -> Iterator[object]:
        """Climb from each shape's best trial in turn, one option at a time."""
        for trial in self._leaders().values():
            start = None
            while trial is not start and self.trials.may_lead(trial):
                start = trial
                for group in self.space.options(trial.candidate, trial.plan):
                    for option in group:
                        other = self.trials.attempt(trial.candidate.changed(option), trial.shape)
                        if other and other.ticks < trial.ticks and self.trials.may_lead(other):
                            trial = other
                        yield other

    def run_exhaustive(self) -> None:
        """Every candidate that the bound does not rule out."""
        self.run(patient=False)
        pool = self.pool
        pairs = len(pool.open_shapes(self.limit, usual=False)) * self.space.pipeline_count(False)
        if pairs > MAX_EXHAUSTIVE:
            raise InputError(
                f"exhaustive: {pairs} tilings survive the bound, "
                f"and the limit is {MAX_EXHAUSTIVE}; "
                "fix some fields of the tiling, or give a budget instead"
            )
        for usual in (True, False):
            pool.add(pool.open_shapes(self.limit, usual), self.limit, usual)
        for _ in self._every_option():
            pass
        self.complete = True

    def _every_option(self) -> Iterator[object]:
        """The pool's rows, the best so far first, each with every combination of options."""
        rows = self.pool.rows
        for row in np.lexsort((rows["estimate"], np.where(rows["ticks"], rows["ticks"], np.inf))):
            if trial := self._attempt(row):
                plain = self.space.candidate(rows, row)
                groups = self.space.options(plain, trial.plan)
                for picks in product(*([Candidate({}), *group] for group in groups)):
                    if rows["bound"][row] < self.limit:
                        candidate = reduce(Candidate.changed, picks, plain)
                        yield self.trials.attempt(candidate, trial.shape)
                self.trials.settle()
