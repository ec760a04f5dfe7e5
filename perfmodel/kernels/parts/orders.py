"""Tile orders: each maps task numbers to rows and columns in a grid of tiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div

Tiles = tuple[np.ndarray, np.ndarray]


def bands(task: np.ndarray, rows: Any, columns: Any, width: int, absorb: bool) -> Tiles:
    """Bands of `width` rows, each walked column by column and every other one backwards.

    With `absorb` the leftover rows join the last band (Blaze); otherwise they form a short band
    of their own (CATLASS and HIVM).
    """
    last = np.maximum(rows // width, 1) - 1 if absorb else (rows - 1) // width
    band = np.minimum(task // (width * columns), last)
    top = band * width
    column, row = np.divmod(task - top * columns, np.where(band == last, rows - top, width))
    return top + row, np.where(band & 1, columns - 1 - column, column)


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
