"""Predicted against measured time."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from perfmodel.accuracy.validate import Validation, group_of
from perfmodel.errors import expect
from perfmodel.terminal.accuracy import chips_of
from perfmodel.views import style


@style.lettered()
def plot_validation(validation: Validation, ax: Axes | None = None) -> Axes:
    """Every row of `validate`'s result, in a band of 10% around the diagonal. A strip beneath has
    each row's error, and its range: that holds the measurement if it crosses zero."""
    expect("validation", validation, Validation, "the result of validate")
    ax, rows = style.axes(ax, (7.6, 8.6)), validation.rows
    errors = style.strip_beneath(ax, 0.3)
    times = [time for row in rows for time in (row.measured_us, row.predicted_us)]
    ends = np.array([min(times) / 1.5, max(times) * 1.5])
    ax.fill_between(ends, ends * 0.9, ends * 1.1, color="#dddddd", linewidth=0, label="within 10%")
    ax.plot(ends, ends, color=style.GREY, linewidth=0.6)
    for index, group in enumerate(validation.groups):
        _draw_group(ax, errors, validation, group, style.PALETTE[index % len(style.PALETTE)])
    ax.set(xscale="log", yscale="log", xlim=ends, ylim=ends, ylabel="predicted (us)")
    for axis in (ax.xaxis, ax.yaxis):
        style.plain_log_ticks(axis, ends[1] / ends[0])
    errors.axhline(0, color=style.GREY, linewidth=0.6)
    # A very short kernel's range can be several times its length, and would flatten the rest.
    reach = 1.25 * max(0.2, *(abs(row.predicted_us / row.measured_us - 1) for row in rows))
    low, high = errors.get_ylim()
    errors.set_ylim(max(low, -reach), min(high, reach))
    errors.set(xlabel="measured (us)", ylabel="error, with the range")
    errors.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.title(ax, "Predicted against measured time, with the mean error")
    style.legend_below(errors, ax.get_legend_handles_labels()[0])
    return ax


def _draw_group(ax: Axes, errors: Axes, validation: Any, group: Any, colour: str) -> None:
    names = ("measured_us", "predicted_us", "time_low_us", "time_high_us")
    own = [row for row in validation.rows if group_of(row) == group_of(group)]
    measured, predicted, low, high = np.array([[row[name] for row in own] for name in names])
    marker = "s" if group.kind != "matmul" else "o" if group.tiling_known else "^"
    look = style.marker_style(2 * len(validation.rows), alpha=0.8, color=colour, marker=marker)
    kind = "tiling known" if group.tiling_known else "library kernels"
    label = style.literal(f"{chips_of(group)}, {kind}: {group.mean_error:.1%}")
    ax.scatter(measured, predicted, label=label, **look)
    errors.scatter(measured, predicted / measured - 1, zorder=3, **look)
    errors.vlines(measured, low / measured - 1, high / measured - 1, colour, lw=0.7, alpha=0.3)
