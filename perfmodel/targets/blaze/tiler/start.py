"""The tile from which the vendor's tilers set out, and how they shrink it to fill the cores."""

from __future__ import annotations

from collections.abc import Sequence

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


def tile_for_each_core(
    lengths: Sequence[int], start: Sequence[int], units: Sequence[int], cores: int, first: int
) -> tuple[int, int]:
    """The axis `first` keeps its count of tiles and the other takes the remaining cores. Then a
    side that is twice the other is halved, while that leaves the other two cores or more."""

    def side(axis: int, count: int) -> int:
        return round_up(ceil_div(lengths[axis], max(count, 1)), units[axis])

    sides, counts = [0, 0], [0, 0]
    sides[first] = side(first, ceil_div(lengths[first], start[first]))
    counts[first] = ceil_div(lengths[first], sides[first])
    counts[1 - first] = max(cores // counts[first], 1)
    sides[1 - first] = side(1 - first, counts[1 - first])
    for long, short in ((1, 0), (0, 1)):
        while (
            sides[long] >= 2 * sides[short]
            and counts[long] < cores // 2
            and sides[long] != units[long]
        ):
            before = list(sides)
            sides[short] = side(short, cores // (2 * counts[long]))
            sides[long] = side(long, 2 * counts[long])
            counts = [ceil_div(lengths[axis], sides[axis]) for axis in (0, 1)]
            if sides == before:
                break
    return sides[0], sides[1]
