"""A dispatch table's time, beside the default's and each size's own best."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from perfmodel.dispatcher.table import Dispatch
from perfmodel.errors import expect
from perfmodel.terminal.dispatch import describe_range
from perfmodel.views import style


@style.lettered()
def plot_dispatch(table: Dispatch, ax: Axes | None = None) -> Axes:
    """Times and the table's range on a card, with the gains over the default in a strip beneath."""
    expect("table", table, Dispatch, "the result of dispatch")
    ax = style.axes(ax, (8, 6))
    gains = style.strip_beneath(ax, 1 / 3)
    series = (
        ("default_us", "default", {"color": style.GREY, "linewidth": 1.2}),
        ("time_us", "table", {"color": style.PALETTE[0], "linewidth": 1.5}),
        ("best_us", "each size's best", {"color": style.PALETTE[5], "ls": "", "marker": "."}),
    )
    for key, label, look in series:
        points = [size for size in table.sizes if size[key]]
        ax.plot([p.size for p in points], [p[key] for p in points], label=label, **look)
        points = [point for point in points if point.default_us]
        gains.plot([p.size for p in points], [p.default_us / p[key] - 1 for p in points], **look)
    _draw_range(ax, gains, [size for size in table.sizes if size.time_us])
    ax.set(xscale="log", yscale="log", ylabel="time (us)")
    for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
        style.plain_log_ticks(axis, high / low)
    gains.set(xlabel=table.over, ylabel="gain over the default")
    gains.yaxis.set_major_formatter(PercentFormatter(1))
    count = len({r.entry for r in table.ranges})
    tilings = f"{count} tiling{'s' * (count > 1)}"
    style.title(ax, f"{describe_range(table)}: {tilings}")
    handles = [handle for each in (ax, gains) for handle in each.get_legend_handles_labels()[0]]
    style.legend_below(gains, handles)
    return ax


def _draw_range(ax: Axes, gains: Axes, sizes: list[Any]) -> None:
    """A gain is within the model's error if the default's time lies in the table's range."""
    x = [size.size for size in sizes]
    low, high = ([size[name] for size in sizes] for name in ("time_low_us", "time_high_us"))
    band: dict[str, Any] = {"alpha": style.BAND, "linewidth": 4 * (len(sizes) == 1)}
    ax.fill_between(x, low, high, color=style.PALETTE[0], label=f"table, {style.RANGE}", **band)
    error = [size.time_high_us / size.time_us - 1 for size in sizes]
    gains.fill_between(x, 0, error, color=style.GREY, label="gain within the model's error", **band)
