"""A heat map of one problem's time over tile sizes."""

from __future__ import annotations

from contextlib import suppress
from math import gcd
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.run.arguments import check_arguments
from perfmodel.run.report import Report
from perfmodel.run.simulate import simulate
from perfmodel.views import style

_LARGEST_SIDE = 512
_MOST_TICKS = 17
_COLOURED_RANGE = 4  # times the best time; slower tiles share the last colour
_ILLEGAL = "#dddddd"


@style.lettered()
def plot_heat_map(
    problem: Matmul,
    tiling: Tiling | None = None,
    hw: Hardware | str | None = None,
    ax: Axes | None = None,
    **machine: Any,
) -> Axes:
    """Time over `base_m` and `base_n`. The default tiler completes each tile, within `tiling`.
    A ring marks the tile that `tiling` gives, or else the default's."""
    check_arguments(problem, tiling)
    given = tiling or Tiling()
    default, tiling = (
        simulate(problem, given, hw, **machine),
        given.replace(base_m=None, base_n=None),
    )
    family, own = family_of(problem, default.hw), default.tiling
    coarse = 1 + int(default.instructions > 10**5) + 2 * int(default.instructions > 2 * 10**6)
    heights = _sides(family.m, coarse, family.m_max, own.base_m)
    widths = _sides(family.n, coarse, problem.n, own.base_n)
    times = np.full((len(heights), len(widths)), np.nan)
    for i, j in np.ndindex(times.shape):
        with suppress(InputError):
            tile = tiling.replace(base_m=heights[i], base_n=widths[j])
            times[i, j] = simulate(problem, tile, hw, **machine).time_us

    ax = style.axes(ax, (7.5, 5.8))
    _draw_times(ax, widths, heights, times)
    i, j = np.unravel_index(np.nanargmin(times), times.shape)
    ring: dict[str, Any] = {"s": 130, "facecolors": "none", "edgecolors": "black", "lw": 1.5}
    star: dict[str, Any] = {"s": 90, "color": style.PALETTE[5], "marker": "*"}
    best = simulate(problem, tiling.replace(base_m=heights[i], base_n=widths[j]), hw, **machine)
    ringed = "default" if given == tiling else "given"
    handles = [_mark(ax, ringed, default, ring), _mark(ax, "fastest", best, star)]
    style.legend_below(ax, [*handles, Patch(color=_ILLEGAL, label="illegal")])
    ax.set(xlabel="base_n", ylabel="base_m", xticks=_ticks(widths), yticks=_ticks(heights))
    ax.tick_params(labelsize=8.5)
    style.title(ax, f"{problem.describe()} on {default.hw.name}")
    return ax


def _mark(ax: Axes, name: str, report: Report, look: dict[str, Any]) -> Artist:
    m, n = report.tiling.base_m, report.tiling.base_n
    label = f"{name} {m}×{n}: {style.time_and_range(report)}"
    return ax.scatter(n, m, label=label, clip_on=False, **look)


def _sides(unit: int, coarse: int, extent: int, own: int) -> np.ndarray:
    """Every `coarse` units up to the extent, and the default's own."""
    step, largest = unit * coarse, min(round_up(extent, unit), _LARGEST_SIDE)
    return np.unique([*range(step, largest + 1, step), own])


def _ticks(sides: np.ndarray) -> list[int]:
    """Sides that were timed: all of them, or the roundest that have room for their labels."""
    room, ticks = (sides[-1] - sides[0]) / _MOST_TICKS, list[int]()
    for side in sorted(sides.tolist(), key=lambda side: -gcd(side, _LARGEST_SIDE)):
        if all(abs(side - tick) >= room for tick in ticks):
            ticks.append(side)
    return sorted(ticks)


def _draw_times(ax: Axes, widths: np.ndarray, heights: np.ndarray, times: np.ndarray) -> None:
    ax.grid(False)
    ax.set_facecolor(_ILLEGAL)
    least, slowest = np.nanmin(times), np.nanmax(times)
    most = max(min(slowest, _COLOURED_RANGE * least), 1.01 * least)
    norm = LogNorm(least, most)
    mesh = ax.pcolormesh(_edges(widths), _edges(heights), times, norm=norm, cmap="viridis_r")
    figure: Any = ax.figure
    extend = "max" if slowest > most else "neither"
    scale = figure.colorbar(mesh, ax=ax, label="time (us)", extend=extend)
    scale.minorticks_off()
    ticks = np.geomspace(least, most, 6)
    scale.set_ticks(ticks, labels=[f"{tick:.4g}" for tick in ticks])


def _edges(centres: np.ndarray) -> np.ndarray:
    gaps = np.diff(centres) / 2 if len(centres) > 1 else np.array([8.0])
    return np.concatenate(
        ([centres[0] - gaps[0]], centres[:-1] + gaps[: len(centres) - 1], [centres[-1] + gaps[-1]])
    )
