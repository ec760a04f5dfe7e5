"""A heat map over tile sizes, and utilization against one swept field."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.machine import units
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.run.simulate import simulate
from perfmodel.views import style

_LARGEST_SIDE = 512
_SERIES = ("soc", "dtype", "m", "n", "k", "batch", "layer", "name")


def plot_heat_map(
    problem: Matmul,
    tiling: Tiling | None = None,
    hw: Hardware | str | None = None,
    ax: Axes | None = None,
    **machine: Any,
) -> Axes:
    """Time over `base_m` and `base_n`. The default tiler completes each tile, within `tiling`."""
    tiling = (tiling or Tiling()).replace(base_m=None, base_n=None)
    default = simulate(problem, tiling, hw, **machine)
    sizes, t = family_of(problem, default.hw), default.tiling
    coarse = 1 + int(default.instructions > 10**5) + 2 * int(default.instructions > 2 * 10**6)
    heights, widths = (
        np.unique(
            [
                *range(
                    unit * coarse, min(round_up(extent, unit), _LARGEST_SIDE) + 1, unit * coarse
                ),
                own,
            ]
        )
        for unit, extent, own in ((sizes.m, sizes.m_max, t.base_m), (sizes.n, problem.n, t.base_n))
    )
    times = np.full((len(heights), len(widths)), np.nan)
    for i, j in np.ndindex(times.shape):
        with suppress(InputError):
            tile = tiling.replace(base_m=heights[i], base_n=widths[j])
            times[i, j] = simulate(problem, tile, hw, **machine).time_us

    ax, least = style.axes(ax, (7.5, 5.8)), np.nanmin(times)
    ax.grid(False)
    ax.set_facecolor("#dddddd")
    most = max(min(np.nanmax(times), 4 * least), 1.01 * least)
    norm = LogNorm(least, most)
    mesh = ax.pcolormesh(_edges(widths), _edges(heights), times, norm=norm, cmap="viridis_r")
    figure: Any = ax.figure
    scale = figure.colorbar(
        mesh, ax=ax, label="time (us)", extend="max" if np.nanmax(times) > 4 * least else "neither"
    )
    scale.minorticks_off()
    ticks = np.geomspace(least, most, 6)
    scale.set_ticks(ticks, labels=[f"{tick:.4g}" for tick in ticks])
    i, j = np.unravel_index(np.nanargmin(times), times.shape)
    ax.scatter(
        t.base_n,
        t.base_m,
        s=130,
        facecolors="none",
        edgecolors="black",
        linewidths=1.5,
        label=f"default {t.base_m}×{t.base_n}: {default.time_us:.2f} us",
        clip_on=False,
    )
    ax.scatter(
        widths[j],
        heights[i],
        s=90,
        color=style.PALETTE[5],
        marker="*",
        label=f"best {heights[i]}×{widths[j]}: {least:.2f} us",
        clip_on=False,
    )
    handles = [*ax.get_legend_handles_labels()[0], Patch(color="#dddddd", label="illegal")]
    ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.1),
        ncols=3,
        frameon=False,
        fontsize=9,
    )
    ax.set(xlabel="base_n", ylabel="base_m")
    ax.set_title(
        style.literal(f"{problem.describe()} on {default.hw.name}"), loc="left", fontsize=10
    )
    return ax


def _edges(centres: np.ndarray) -> np.ndarray:
    gaps = np.diff(centres) / 2 if len(centres) > 1 else np.array([8.0])
    return np.concatenate(
        ([centres[0] - gaps[0]], centres[:-1] + gaps[: len(centres) - 1], [centres[-1] + gaps[-1]])
    )


def plot_utilization(rows: Any, field: str, ax: Axes | None = None, by: str | None = None) -> Axes:
    """MAC and core utilization against `field`, with a line for each value of `by`.

    Without `by`, rows are told apart by whichever of the chip, type and shape differ.
    """
    rows, ax = style.usable_rows(rows, field, "mac_utilization", "core_utilization"), style.axes(ax)
    keys = (
        [by]
        if by
        else [k for k in _SERIES if k != field and len({str(row.get(k)) for row in rows}) > 1]
    )
    series, unit = defaultdict(list), ""
    try:
        unit = units.split(rows[0][field])[1]
        positions: list[Any] = [units.in_unit(row[field], unit) for row in rows]
    except ValueError:
        positions = [style.literal(row[field]) for row in rows]
    for row, x in zip(rows, positions, strict=True):
        label = style.literal(", ".join(f"{key} {row.get(key)}" for key in keys))
        series[label].append((x, float(row["mac_utilization"]), float(row["core_utilization"])))
    if len(series) > len(style.PALETTE):
        x, mac, _ = zip(*(point for points in series.values() for point in points), strict=True)
        ax.scatter(
            x, mac, color=style.PALETTE[0], label="MAC utilization", **style.marker_style(len(x))
        )
    else:
        for colour, (label, points) in zip(style.PALETTE, series.items(), strict=False):
            x, mac, core = zip(*sorted(points), strict=True)
            marker = "o" if len(x) <= 40 else None
            ax.plot(
                x,
                mac,
                color=colour,
                marker=marker,
                markersize=4,
                linewidth=1.4,
                label=f"MAC utilization {label}",
            )
            ax.plot(
                x,
                core,
                ":",
                color=colour,
                linewidth=1,
                label=f"core utilization {label}" if len(series) < 3 else None,
            )
    if (
        not isinstance(positions[0], str)
        and min(positions) > 0
        and max(positions) > 20 * np.median(positions)
    ):
        ax.set_xscale("log")
        style.plain_log_ticks(ax.xaxis, max(positions) / min(positions))
    ax.set(
        xlabel=style.literal(f"{field} ({unit})" if unit else field),
        ylabel="share of the chip",
        ylim=(0, 1.03),
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    fixed = [
        f"{k} {rows[0][k]}" for k in _SERIES[:5] if k != field and k not in keys and k in rows[0]
    ]
    ax.set_title(
        style.literal(f"Utilization (predicted): {', '.join(fixed)}"), loc="left", fontsize=10
    )
    style.legend(ax, loc="lower right")
    return ax
