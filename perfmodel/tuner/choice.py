"""From a search's trials to what a user is shown: the winner, its rivals and its flags."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError
from perfmodel.problem.tiling import Tiling
from perfmodel.run.report import Report
from perfmodel.targets.default import tile
from perfmodel.tiler.shape import Choice
from perfmodel.tuner.safety import ALLOWED_LOSS, Scenario
from perfmodel.tuner.trials import CHECKING_EFFORT, NEAR_TIE, SAFE_TIE, Trial, Trials

_WHOLE_EFFORT, _LEAST_CHECKING = 0.3, 0.03  # after a long search the runners-up get less


def winner(trials: Trials, fastest: Trial, default: Tiling | None) -> Trial:
    """Among near ties: the default, or else the safe tiling with the fewest special features."""
    slowest = fastest.ticks * (SAFE_TIE if trials.guard else NEAR_TIE)
    ties = takewhile(lambda trial: trial.ticks <= slowest, trials.ranked())

    def preference(trial: Trial) -> tuple[bool, int, int]:
        return trial.plan.tiling != default, _special_features(trial.plan.tiling), trial.ticks

    return next(filter(trials.is_safe, sorted(ties, key=preference)))


def _special_features(t: Any) -> int:
    order_of_k = (t.preload != "none", t.k_shuffle)
    dealing = (t.split_k > 1, t.tail_m * t.tail_n > 1, t.full_load != "none", t.iter_batch_l1 > 1)
    pipeline = (
        t.output != "direct",
        t.l2_bypass != "none",
        t.l1_k_a != t.l1_k_b,
        t.l1_buffers != 2,
    )
    odd_sides = (side.bit_count() > 1 for side in (t.base_m, t.base_n, t.base_k, t.l1_k))
    return sum(order_of_k) + sum(dealing) + sum(pipeline) + sum(odd_sides)


def runners_up(trials: Trials, best: Trial, count: int) -> list[Trial]:
    """The best safe trials of other tiles, rather than the winner over again in other orders.
    A very large kernel gets fewer, since each takes several runs to check."""
    ranked, leaders = trials.ranked(), dict[Any, Trial]()
    if trials.guard:
        default = trials.guard.baseline[Scenario(trials.guard.hw, trials.machine.l2_state)]
        least, most = best.ticks / NEAR_TIE, ALLOWED_LOSS * default
        ranked = [trial for trial in ranked if least <= trial.ticks <= most]
    for trial in (best, *ranked):
        t, rows = trial.plan.tiling, trial.plan.units.m_max
        height = min(t.base_m, ceil_div(rows, t.even_m)) if t.even_m > 1 else t.base_m
        leaders.setdefault((height, t.base_n, t.split_k, t.full_load, t.iter_batch_l1), trial)
    others = islice(dict.fromkeys((*leaders.values(), *ranked)), 1, None)
    allowed = min(max(_WHOLE_EFFORT - trials.effort, _LEAST_CHECKING), CHECKING_EFFORT)
    end = trials.effort + allowed - trials.check_effort
    affordable = (trial for trial in others if trial.excess or trials.effort < end)
    return sorted(islice(filter(trials.is_safe, affordable), count), key=lambda t: t.ticks)


def fewest_fields(best: Report, given: Choice) -> Choice:
    """Fields from which the default tiler makes a report's tiling, with none to spare."""
    fields = dict(best.tiling)
    for name in reversed([name for name in fields if name not in given]):
        fewer = {key: value for key, value in fields.items() if key != name}
        with suppress(InputError):
            if tile(best.problem, Tiling(**fewer), best.hw).plan.tiling == best.tiling:
                fields = fewer
    return fields
