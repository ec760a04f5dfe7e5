"""A grid of cores, which is how WeightQuantBatchMatmulV2 deals its tiles."""

from __future__ import annotations

from perfmodel.tiler.shape import Choice, Shape


def on_grid(shape: Shape, tile: tuple[int, int], grid: tuple[int, int]) -> Choice:
    """Each row of the grid takes rows of C of its own, and its cores take the columns in turn."""
    cores = min(grid[0] * grid[1] * shape.batch, shape.cores, shape.units.tile_count(*tile))
    return {
        "base_m": tile[0],
        "base_n": tile[1],
        "scheduler": "serpentine",
        "swizzle_offset": grid[0],
        "tail_m": 1,
        "tail_n": 1,
        "cores_used": cores,
        "l1_buffers": 2,
        "l2_bypass": "none",
    }
