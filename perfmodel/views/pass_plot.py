"""A model's passes as stacked bars."""

from __future__ import annotations

from matplotlib.axes import Axes

from perfmodel.errors import InputError
from perfmodel.sweeps.passes import PassTable
from perfmodel.views import style

MAX_BARS = 100
_COLOURS = (*style.PALETTE[:7], "#332288", "#882255", "#999933")
_ROOM_FOR_TOTALS = 1.3


def plot_passes(passes: PassTable, *, title: str | None = None, ax: Axes | None = None) -> Axes:
    """A bar for each pass of `sweep_model`, cut into its layers' times."""
    timed = [each for each in passes if not each.error]
    if not timed:
        raise InputError("nothing to plot: no pass has a time")
    check_bars(len(timed))
    ax = style.axes(ax, (9.5, max(1.4 + 0.36 * len(timed), 3.4)))
    places, ends = range(len(timed)), [0.0] * len(timed)
    for label, layers, colour in _segments(passes):
        widths = [e.time_ms * sum(e.shares.get(layer, 0.0) for layer in layers) for e in timed]
        ax.barh(places, widths, 0.68, left=ends, color=colour, label=label, linewidth=0)
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    for place, each in zip(places, timed, strict=True):
        note = " (does not fit)" if each.fits is False else ""
        ax.text(each.time_ms, place, f" {each.time_ms:,.2f}{note}", va="center", fontsize=9)
    varied = passes.varied
    ax.set_yticks(places, [style.literal(passes.label(each, varied)) for each in timed], fontsize=9)
    ax.set(xlim=(0, max(ends) * _ROOM_FOR_TOTALS), ylim=(len(timed) - 0.4, -0.6))
    ax.set_xlabel("matmul time of one pass on one device (ms)")
    ax.grid(False, axis="y")
    fixed = [name for name in passes.settings if name not in varied]
    ax.set_title(style.literal(title or (passes.label(timed[0], fixed) if fixed else "")))
    style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def check_bars(count: int) -> None:
    if count > MAX_BARS:
        raise InputError(f"the plot would have {count} bars; the limit is {MAX_BARS}")


def _segments(passes: PassTable) -> list[tuple[str, list[str], str]]:
    """The largest layers have a colour each, in the model's order. The rest share grey."""
    layers = passes.layers
    by_share = sorted(layers, key=lambda name: -max(e.shares.get(name, 0.0) for e in passes))
    large, small = by_share[: len(_COLOURS)], by_share[len(_COLOURS) :]
    named = [name for name in layers if name in large]
    segments = [(name, [name], colour) for name, colour in zip(named, _COLOURS, strict=False)]
    if small:
        segments.append((small[0] if len(small) == 1 else "others", small, style.GREY))
    return segments
