"""A grid of cores, which is how WeightQuantBatchMatmulV2 deals its tiles."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.parts.grid import share
from perfmodel.tiler.shape import Choice, Shape


def evened(extent: int, side: int) -> int:
    """The side of equal tiles that are as few as those of `side`."""
    return share(extent, ceil_div(extent, side))


def on_grid(shape: Shape, tile: tuple[int, int], grid: tuple[int, int]) -> Choice:
    """Batches and groups have no such grid, and go to all the cores in turn."""
    choice = {"base_m": tile[0], "base_n": tile[1], "l1_buffers": 2, "l2_bypass": "none"}
    if shape.problem.batch > 1 or shape.problem.groups:
        return choice | {"scheduler": "serpentine", "tail_split": False}
    dealing = {"scheduler": "block", "grid_m": grid[0], "cores_used": grid[0] * grid[1]}
    return choice | dealing | {"unit_flag": False}
