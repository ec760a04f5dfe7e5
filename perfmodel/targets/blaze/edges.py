"""A thin tile at an edge, whose shortfall the tiles before it share."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.targets.blaze.conditions import WINDOW


def even_side(whole: int, edge: int, count: int) -> int:
    return round_up(ceil_div((count - 1) * whole + edge, count), 16)


def most_evened(extent: int, whole: int) -> int:
    """Each gives up a fractal at least."""
    edge = extent % whole
    return min((whole - edge) // 16, ceil_div(extent, whole)) if edge else 0


def by_bands(extent: int, whole: int) -> int:
    """Whole bands of tiles are evened: as many as shorten the most."""
    tiles = ceil_div(extent, whole)
    band = min(WINDOW, tiles)
    best = (0, 1)
    for bands, count in enumerate(
        range(band + tiles % band, most_evened(extent, whole) + 1, band), 1
    ):
        best = max(best, (bands * (whole - even_side(whole, extent % whole, count)), count))
    return best[1]
