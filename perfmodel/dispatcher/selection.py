"""Choosing from a matrix of costs, with a row for each tiling and a column for each cell."""

from __future__ import annotations

import numpy as np

_LOST = 100.0  # the loss of a cell that no chosen tiling serves
_OUTLIERS = 10.0  # so a loss of 10% in one cell weighs as much as 5% in about three
_SWITCH = 0.03  # the loss, summed over its cells, that one more range must save
_NEGLIGIBLE = 1e-3  # of the mean loss: what one more tiling must save


def _losses(costs: np.ndarray) -> np.ndarray:
    least = costs.min(axis=0)
    return np.minimum(costs / np.where(np.isfinite(least), least, 1) - 1, _LOST)


def choose_rows(costs: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """At most `count` rows whose least loss in each cell is low: greedily, then by swaps."""
    losses = _losses(costs)
    penalties = weights * (losses + _OUTLIERS * losses**2)

    def best_addition(rows: list[int]) -> tuple[int, float]:
        totals = np.minimum(penalties, penalties[rows].min(axis=0, initial=np.inf)).sum(axis=1)
        return int(totals.argmin()), float(totals.min())

    chosen: list[int] = []
    total = np.inf
    while len(chosen) < count:
        row, new_total = best_addition(chosen)
        if new_total > total - _NEGLIGIBLE:
            break
        chosen, total = [*chosen, row], new_total
        before = np.inf
        while total < before:
            before = total
            for place in range(len(chosen)):
                row, new_total = best_addition(chosen[:place] + chosen[place + 1 :])
                if new_total < total:
                    chosen[place], total = row, new_total
    return chosen


def assign_cells(costs: np.ndarray, rows: list[int]) -> list[int]:
    """One of `rows` for each cell, changing only where that pays (Viterbi's algorithm)."""
    losses = _losses(costs[rows])
    totals, origins = losses[:, 0], []
    for column in losses.T[1:]:
        switches = totals.min() + _SWITCH < totals
        origins.append(np.where(switches, totals.argmin(), np.arange(len(rows))))
        totals = np.minimum(totals, totals.min() + _SWITCH) + column
    path = [int(totals.argmin())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return [rows[place] for place in reversed(path)]
