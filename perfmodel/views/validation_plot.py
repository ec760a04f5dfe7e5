"""Predicted against measured time."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from perfmodel.accuracy.validate import group_of
from perfmodel.terminal.accuracy import chips_of
from perfmodel.views import style


def plot_validation(validation: Any, ax: Axes | None = None) -> Axes:
    """Every row of `validate`'s result, in a band of 10% around the diagonal."""
    ax, rows = style.axes(ax, (6.6, 6.2)), validation.rows
    times = [time for row in rows for time in (row.measured_us, row.predicted_us)]
    ends = np.array([min(times) / 1.5, max(times) * 1.5])
    ax.fill_between(ends, ends * 0.9, ends * 1.1, color="#dddddd", linewidth=0, label="within 10%")
    ax.plot(ends, ends, color=style.GREY, linewidth=0.6)
    for index, group in enumerate(validation.groups):
        own = [row for row in rows if group_of(row) == group_of(group)]
        kind = "tiling known" if group.tiling_known else "library kernels"
        ax.scatter(
            [row.measured_us for row in own],
            [row.predicted_us for row in own],
            color=style.PALETTE[index % len(style.PALETTE)],
            marker="s" if group.kind != "matmul" else "o" if group.tiling_known else "^",
            label=style.literal(f"{chips_of(group)}, {kind}: {group.mean_error:.1%}"),
            **style.marker_style(2 * len(rows), alpha=0.8),
        )
    ax.set(
        xscale="log",
        yscale="log",
        xlim=ends,
        ylim=ends,
        xlabel="measured (us)",
        ylabel="predicted (us)",
    )
    for axis in (ax.xaxis, ax.yaxis):
        style.plain_log_ticks(axis, ends[1] / ends[0])
    ax.set_title("Predicted against measured time, with the mean error", loc="left", fontsize=11)
    style.legend(ax, loc="upper left")
    return ax
