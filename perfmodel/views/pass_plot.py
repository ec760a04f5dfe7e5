"""A model's passes as stacked bars."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from perfmodel.errors import InputError, expect
from perfmodel.sweeps.passes import PassTable
from perfmodel.views import style

MAX_BARS = 100
_COLOURS = (*style.PALETTE[:7], "#332288", "#882255", "#999933")
_ROOM_FOR_TOTALS, _CHARACTERS_AN_INCH = 1.3, 15


@style.lettered()
def plot_passes(passes: PassTable, *, title: str | None = None, ax: Axes | None = None) -> Axes:
    """A bar for each pass of `sweep_model`, cut into its layers' times, with its range beneath."""
    expect("passes", passes, PassTable, "the result of sweep_model")
    timed = [each for each in passes if not each.error]
    if not timed:
        raise InputError("nothing to plot: no pass has a time")
    check_bars(len(timed))
    varied = passes.varied
    names = [passes.label(each, varied) for each in timed]
    width = 8.5 + min(max(map(len, names)), 150) / _CHARACTERS_AN_INCH
    ax = style.axes(ax, (width, max(1.4 + 0.36 * len(timed), 3.4)))
    places, ends = range(len(timed)), [0.0] * len(timed)
    handles: list[Any] = []
    for label, layers, colour in _segments(passes):
        widths = [e.time_ms * sum(e.shares.get(layer, 0.0) for layer in layers) for e in timed]
        handles.append(ax.barh(places, widths, 0.68, left=ends, color=colour, label=label, lw=0))
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    lows, highs = ([each[name] for each in timed] for name in ("time_low_ms", "time_high_ms"))
    beneath = [place + 0.42 for place in places]
    handles.append(ax.hlines(beneath, lows, highs, color="black", linewidth=1.2, label=style.RANGE))
    for place, each in zip(places, timed, strict=True):
        note = " (does not fit)" if each.fits is False else ""
        ax.text(each.time_ms, place, f" {each.time_ms:,.2f}{note}", va="center", fontsize=9)
    ax.set_yticks(places, [style.literal(name) for name in names], fontsize=9)
    ax.set(xlim=(0, max(max(ends) * _ROOM_FOR_TOTALS, *highs)), ylim=(len(timed) - 0.4, -0.6))
    ax.set_xlabel("matmul time of one pass on one device (ms)")
    ax.grid(False, axis="y")
    fixed = [name for name in passes.settings if name not in varied]
    style.title(ax, title or (passes.label(timed[0], fixed) if fixed else ""))
    style.legend_beside(ax, handles)
    if failed := len(passes) - len(timed):
        ax.set_xlabel(f"{ax.get_xlabel()}\n{failed} of {len(passes)} passes failed: not drawn")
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
