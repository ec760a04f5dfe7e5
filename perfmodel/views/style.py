"""One style for all plots. Each plot function takes axes to draw on, and returns them."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator
from matplotlib.transforms import ScaledTranslation

from perfmodel.files import PathLike, check_picture, whole_file
from perfmodel.terminal.console import between
from perfmodel.views.fonts import lettered

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
GREY = "#777777"
BOUND_COLOURS = {
    "cube": PALETTE[0],
    "hbm": PALETTE[5],
    "l2": PALETTE[1],
    "mte2": PALETTE[2],
    "fixpipe": PALETTE[3],
    "vector": "#882255",
    "mte1": PALETTE[4],
    "mte3": "#999933",
    "scalar": "#332288",
    "cores": "#AA4499",
    "latency": "#000000",
    "link": "#7F4F24",
    "launch": GREY,
}
RANGE = "range on a card"  # in a legend
BAND = 0.18  # the opacity of a range along a line
MOST_WHISKERS = 300  # more would hide their points
_AXIS_INCHES = 0.48  # the height of the x axis's ticks and label
_TITLE_CHARACTERS_AN_INCH, _LEGEND_CHARACTERS_AN_INCH = 13, 14.5


def axes(ax: Axes | None, size: tuple[float, float] = (8, 5)) -> Axes:
    """Styled axes. New ones belong to no window, and a notebook shows their `figure`."""
    if ax is None:
        ax = Figure(figsize=size, dpi=130, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(True, color="#e8e8e8", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def strip_beneath(ax: Axes, share: float) -> Axes:
    """Give a share of the axes' height to new ones, with the same x axis."""
    place: Any = ax.get_subplotspec()
    above, beneath = place.subgridspec(2, 1, height_ratios=(1 - share, share))
    ax.set_subplotspec(above)
    ax.tick_params(labelbottom=False)
    return axes(ax.figure.add_subplot(beneath, sharex=ax))


def literal(text: Any) -> str:
    """Users' text, which matplotlib would otherwise read as mathematics or hide from a legend."""
    return str(text).replace("$", r"\$").replace("_", " _", str(text).startswith("_"))


def title(ax: Axes, text: str) -> None:
    """On as many lines as it needs."""
    figure: Any = ax.figure
    width = int(figure.get_figwidth() * ax.get_position().width * _TITLE_CHARACTERS_AN_INCH)
    ax.set_title(literal(fill(text, max(width, 20))), loc="left", fontsize=10)


def plain_log_ticks(axis: Any, span: float) -> None:
    """Numbers, not powers, on a logarithmic axis whose ends are `span` times apart."""
    if span < 10:
        axis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10), integer=True))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(LogLocator(subs=(1,) if span > 300 else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))
    axis.set_minor_formatter(NullFormatter())


def marker_style(count: int, **changes: Any) -> dict[str, Any]:
    """Large and solid for a few points, small and faint for thousands."""
    return {
        "s": min(max(900 / count**0.6, 4), 38),
        "alpha": 0.9 if count < 300 else 0.45,
        "linewidths": 0,
        **changes,
        "rasterized": count > 2000,
    }


def legend_beside(ax: Axes, handles: Sequence[Artist]) -> None:
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8.5)


def legend_below(ax: Axes, handles: Sequence[Artist], note: str = "") -> None:
    """Under the axes, where it hides no point. `note` says what the plot leaves out."""
    longest = max(len(str(handle.get_label())) for handle in handles)
    figure: Any = ax.figure
    width = int(figure.get_figwidth() * _LEGEND_CHARACTERS_AN_INCH)
    below = ScaledTranslation(0, -_AXIS_INCHES, ax.figure.dpi_scale_trans)
    made = ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + below,
        ncols=min(max(width // (longest + 8), 1), len(handles)),
        frameon=False,
        fontsize=8.5,
        title=literal(fill(note, width)) or None,
        title_fontsize=8.5,
    )
    for handle in made.legend_handles:
        if isinstance(handle, PathCollection) and len(handle.get_facecolor()):
            handle.set(alpha=1, sizes=[40])  # many points are drawn small and faint


def whiskers(ax: Axes, x: Any, low: Any, high: Any, colours: Any) -> list[Artist]:
    """A range through each point, unless they are too many. Returns the legend's entry, if any."""
    if len(x) > MOST_WHISKERS or not np.isfinite(low).any():
        return []
    ax.vlines(x, low, high, colors=colours, linewidth=1, zorder=2.8)
    return [Line2D([], [], marker="|", markersize=10, color=GREY, linestyle="", label=RANGE)]


def band_entry() -> Artist:
    return Patch(color=GREY, alpha=2 * BAND, linewidth=0, label=RANGE)


def time_and_range(report: Any) -> str:
    return f"{report.time_us:.2f} us ({between(report.time_low_us, report.time_high_us)} on a card)"


@lettered(say_missing=True)
def save(ax: Axes, path: PathLike) -> None:
    check_picture(path)
    with whole_file(path) as draft:
        figure: Any = ax.figure
        figure.savefig(draft, format=draft.suffix[1:].lower())
