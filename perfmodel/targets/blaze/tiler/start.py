"""The tile from which both of the vendor's tilers set out."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.tiler.shape import Shape

START = 256  # its side


def streamk_tile(shape: Shape, start: tuple[int, int], units: tuple[int, int]) -> tuple[int, ...]:
    """For fewer tiles than cores: the even tile, and how many tiles the plan counts."""
    cores = max(shape.cores // shape.batch, 1)  # to each batch
    half = cores // 2
    counts = [ceil_div(shape.m, start[0]), ceil_div(shape.n, start[1])]
    rows, columns = (half if cores // 3 < count < half else count for count in counts)
    base_m = round_up(ceil_div(shape.m, rows), units[0])
    return base_m, round_up(ceil_div(shape.n, columns), units[1]), rows * columns
