"""A search for a space that is too loose to bound: its likeliest candidates, then their options."""

from __future__ import annotations

from collections.abc import Iterator

from perfmodel.tuner.cuts import CutSpace
from perfmodel.tuner.trials import Trials

_EFFORT, _ON_SEEDS = 0.45, 0.6  # in `Trials.effort`; and the share of it that seeds may take
_LEAST_SIMULATIONS, _MOST_SEEDS = 8, 96


class Climb:
    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.space: CutSpace = trials.space
        self.seeds = self.space.seeds()

    @property
    def candidates(self) -> int:
        return max(self.space.size, len(self.trials.by_tiling))

    @property
    def least_possible(self) -> float:
        """No candidate, tried or not, is faster."""
        return self.space.least_ticks

    def run(self, patient: bool) -> None:
        """Search with an effort that suits the problem; or, if `patient`, until time runs out."""
        trials = self.trials
        effort = max(_EFFORT, _LEAST_SIMULATIONS * trials.effort)
        while True:
            before, start = len(trials.asked), trials.effort
            for share, attempts in ((_ON_SEEDS, self._try_seeds()), (1.0, self._vary_options())):
                for _ in attempts:
                    if trials.effort - start > share * effort:
                        break
                trials.settle()
            if len(trials.asked) == before or (trials.best and not patient):
                return

    def run_exhaustive(self) -> None:
        self.run(patient=True)

    def _try_seeds(self) -> Iterator[object]:
        enough = len(self.trials.by_tiling) + _MOST_SEEDS
        for seed in self.seeds:
            yield self.trials.attempt(seed)
            if len(self.trials.by_tiling) >= enough:
                return

    def _vary_options(self) -> Iterator[object]:
        """Climb from the best trial, one option at a time."""
        trials, start = self.trials, None
        while (trial := trials.best) and trial is not start:
            start = trial
            for group in self.space.options(trial.plan):
                base = self.space.candidate_of(trials.best or trial)
                yield from (trials.attempt(base.changed(option)) for option in group)
                trials.settle()
