"""Tile orders: each maps task numbers to rows and columns in a grid of tiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.compiled import compiled

Tiles = tuple[np.ndarray, np.ndarray]


def bands(task: np.ndarray, rows: Any, columns: Any, width: int, absorb: bool) -> Tiles:
    """Bands of `width` rows, each walked column by column and every other one backwards.

    With `absorb` the leftover rows join the last band (Blaze); otherwise they form a short band
    of their own (CATLASS and HIVM).
    """
    places = np.empty((2, len(task)), np.int64)
    places[0], places[1] = rows, columns
    _walk_bands(task, width, absorb, places)
    return places[0], places[1]


@compiled
def _walk_bands(task: np.ndarray, width: int, absorb: bool, places: np.ndarray) -> None:
    """Replace the rows and columns of each task's grid by its own row and column."""
    for at, number in enumerate(task):
        rows, columns = places[0, at], places[1, at]
        last = max(rows // width, 1) - 1 if absorb else (rows - 1) // width
        band = min(number // (width * columns), last)
        top = band * width
        column, row = divmod(number - top * columns, rows - top if band == last else width)
        places[0, at], places[1, at] = top + row, columns - 1 - column if band & 1 else column


def locate(task: np.ndarray, rows: Any, columns: int, tiling: Any) -> Tiles:
    """The tile of each task under the tiling's scheduler."""
    if tiling.scheduler in ("row_major", "block"):
        return np.divmod(task, columns)
    if tiling.scheduler == "column_major":
        return np.divmod(task, rows)[::-1]
    absorb = tiling.scheduler != "swizzle" and tiling.slicing == "equal"
    if tiling.swizzle_direction == 0:
        return bands(task, rows, columns, tiling.swizzle_offset, absorb)
    return bands(task, columns, rows, tiling.swizzle_offset, absorb)[::-1]


def block_owners(tiles: Tiles, rows: Any, columns: int, grid_m: int, cores: int) -> np.ndarray:
    """The core that owns each tile when every core has one rectangle of C."""
    grid_n = cores // grid_m
    return tiles[0] // ceil_div(rows, grid_m) + tiles[1] // ceil_div(columns, grid_n) * grid_m
