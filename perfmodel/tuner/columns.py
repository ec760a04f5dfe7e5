"""Many tilings at once: an array for each field."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Family

Columns = dict[str, np.ndarray]
FULL_LOADS = ("none", "a", "b")  # the column `full_load` holds places in this


def select(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def concatenate(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def tile_rows(units: Family, tile_m: np.ndarray) -> np.ndarray:
    """For each height, the rows of tiles in all groups together."""
    if len(units.rows) == 1:
        return ceil_div(units.rows[0] + 0 * tile_m, tile_m)
    heights, place = np.unique(tile_m, return_inverse=True)
    return ceil_div(np.array(units.rows)[:, None], heights).sum(axis=0)[place]


def tile_counts(units: Family, tile_m: np.ndarray, tile_n: np.ndarray) -> np.ndarray:
    """`Family.tile_count` for arrays."""
    rows = tile_rows(units, tile_m) * units.matrices
    return units.tiles_in_grid(rows, ceil_div(units.columns, tile_n // units.windows))


def occurring(units: Family, m: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A tile's sides, less what lies beyond the problem."""
    most_m, most_n = round_up(units.m_max, units.m), round_up(units.problem.n, units.m)
    return np.minimum(m, most_m), np.minimum(n, most_n)


class AsTiling:
    """Columns under a tiling's names and values. One that is not there raises KeyError."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def __getattr__(self, name: str) -> np.ndarray:
        if name == "full_load":
            values = np.array(FULL_LOADS)[self.columns[name]]
        elif name == "tail_split":
            values = self.columns["tail_m"] * self.columns["tail_n"] > 1
        elif name in ("l1_k_a", "l1_k_b"):  # they differ only in an option
            values = self.columns["l1_k"]
        elif name == "iter_batch_l1":  # runs of batches are not among the rows
            values = np.ones_like(self.columns["base_m"])
        else:
            values = self.columns[name]
        setattr(self, name, values)
        return values
