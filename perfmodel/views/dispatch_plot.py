"""A dispatch table's time, beside the default's and each size's own best."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from perfmodel.views import style


def plot_dispatch(table: Any, ax: Axes | None = None) -> Axes:
    """Times, with the gains over the default in a strip beneath."""
    ax = style.axes(ax, (8, 6))
    place: Any = ax.get_subplotspec()
    above, beneath = place.subgridspec(2, 1, height_ratios=(2, 1))
    ax.set_subplotspec(above)
    gains = style.axes(ax.figure.add_subplot(beneath, sharex=ax))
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
    ax.set(xscale="log", yscale="log", ylabel="time (us)")
    for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
        style.plain_log_ticks(axis, high / low)
    ax.tick_params(labelbottom=False)
    gains.set(xlabel=table.over, ylabel="gain over the default")
    gains.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    count = len({r.entry for r in table.ranges})
    fixed = " ".join(f"{name}={table.problem[name]}" for name in "mnk" if name != table.over)
    title = f"{count} {table.target} tiling{'s' * (count > 1)} for {fixed} {table.problem.a_dtype}"
    ax.set_title(style.literal(f"{title} on {table.hw.name}"))
    style.legend(ax, loc="upper left")
    return ax
