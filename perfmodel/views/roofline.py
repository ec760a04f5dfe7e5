"""The roofline of a sweep's results."""

from __future__ import annotations

from collections import defaultdict
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from perfmodel.errors import InputError
from perfmodel.views import labels, style
from perfmodel.views.results import column, speed_range, usable_rows

Row = dict[str, Any]
_NEEDS = (
    *("tflops", "flops", "hbm_bytes", "l2_bytes"),
    *("peak_tflops", "hbm_peak_gbps", "l2_peak_gbps", "bound"),
)
_MOST_PEAKS, _MOST_OUTLINED, _LONGEST_LABEL = 12, 300, 40
_MARKERS = "so^vDp"  # each leaves some of the one before in sight
_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))


class _Chip(NamedTuple):
    """Rows that share these have the same sloping roofs."""

    name: str
    hbm: float  # TB/s
    l2: float


@style.lettered()
def plot_roofline(
    rows: Any, ax: Axes | None = None, level: str = "hbm", title: str | None = None
) -> Axes:
    """Each row against its FLOPs for each byte of `level`, `hbm` or `l2`, coloured by its bound.

    Each chip has its own marker and roof. A tuned row is joined to its default. A row that moves
    nothing over HBM is drawn at the edge.
    """
    if level not in ("hbm", "l2"):
        raise InputError(f"level = {level!r}: must be hbm or l2")
    (rows, left_out), ax = usable_rows(rows, *_NEEDS), style.axes(ax, (9.6, 6.2))
    points, defaults = _set_limits(ax, rows, level)
    chips = _by_chip(rows)
    handles = _draw_rows(ax, rows, chips, points, defaults)
    roofed = sorted(chips, key=lambda chip: -len(chips[chip]))[: len(_DASHES)]
    roofs, peaks = _draw_roofs(ax, rows, {chip: chips[chip] for chip in roofed}, level)

    names = list(dict.fromkeys(chip.name for chip in chips))
    subject = ", ".join(names) if len(names) <= 4 else f"{len(names)} chips"
    style.title(ax, title or f"Roofline of {subject} (predicted)")
    ax.set(xlabel=f"FLOPs per byte of {level.upper()} traffic", ylabel="TFLOPS")
    unroofed = len(chips) - len(roofed)
    notes = [left_out, f"{unroofed} more chips are crosses, without roofs" * bool(unroofed)]
    style.legend_below(ax, [*handles, *roofs], "; ".join(filter(None, notes)))
    labels.label_levels(ax, peaks)
    named = _join_namesakes(ax, rows, chips, points)
    labels.label_points(ax, np.concatenate((points, defaults)), named)
    return ax


def _set_limits(ax: Axes, rows: list[Row], level: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's point and that of its default tiling, which is NaN if it is not tuned."""
    flops, peak = column(rows, "flops"), column(rows, "peak_tflops").max()
    prefixes = ("", "default_")
    with np.errstate(divide="ignore"):
        x = np.array([flops / column(rows, f"{prefix}{level}_bytes") for prefix in prefixes])
    y = np.array([column(rows, f"{prefix}tflops") for prefix in prefixes])
    ridge = peak * 1e3 / column(rows, f"{level}_peak_gbps").min()
    shown = np.append(x[np.isfinite(x)], [ridge / 8, ridge * 2])
    left, right, bottom, top = shown.min() / 2, shown.max() * 3, np.nanmin(y) / 3, peak * 1.5
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top))
    style.plain_log_ticks(ax.xaxis, right / left)
    style.plain_log_ticks(ax.yaxis, top / bottom)
    points, defaults = np.stack((np.minimum(x, right / 1.1), y), axis=-1)
    return points, defaults


def _by_chip(rows: list[Row]) -> dict[_Chip, list[int]]:
    """The numbers of each chip's rows, the chips with the most rows first."""
    chips = defaultdict(list)
    rates = zip(column(rows, "hbm_peak_gbps"), column(rows, "l2_peak_gbps"), strict=True)
    for number, (row, (hbm, l2)) in enumerate(zip(rows, rates, strict=True)):
        name = PurePath(str(row.get("soc", "the chip"))).name
        chips[_Chip(name, hbm / 1e3, l2 / 1e3)].append(number)
    return dict(sorted(chips.items(), key=lambda item: -len(item[1])))


def _draw_rows(
    ax: Axes,
    rows: list[Row],
    chips: dict[_Chip, list[int]],
    points: np.ndarray,
    defaults: np.ndarray,
) -> list[Artist]:
    """Returns the legend's entries."""

    def entry(label: str, **look: Any) -> Artist:
        return Line2D([], [], linestyle="", marker="o", label=style.literal(label), **look)

    bounds, tuned = [str(row["bound"]) for row in rows], np.isfinite(defaults[:, 1])
    colours = np.array([style.BOUND_COLOURS.get(bound, style.GREY) for bound in bounds])
    solid = style.marker_style(len(rows))
    if len(chips) > 1 and len(rows) <= _MOST_OUTLINED:
        solid = style.marker_style(1, alpha=1, linewidths=0.6, edgecolors="white")
    hollow: dict[str, Any] = solid | {
        "linewidths": 0.7,
        "facecolors": "white",
        "edgecolors": style.GREY,
    }
    for index, numbers in enumerate(chips.values()):
        marker = "o" if len(chips) == 1 else _MARKERS[index : index + 1] or "X"
        x, y = points[numbers].T
        ax.scatter(x, y, c=colours[numbers], marker=marker, zorder=3, **solid)
        if tuned[numbers].any():
            x, y = defaults[numbers].T
            ax.scatter(x, y, marker=marker, zorder=2.5, **hollow)
    colour_of = dict(zip(bounds, colours, strict=True))
    handles = [entry(f"bound: {bound}", color=colour) for bound, colour in colour_of.items()]
    slowest, fastest = points[:, 1] * speed_range(rows)
    handles += style.whiskers(ax, points[:, 0], slowest, fastest, colours)
    if tuned.any():
        joins = list(np.stack((defaults, points), axis=1)[tuned])
        ax.add_collection(LineCollection(joins, colors=style.GREY, lw=0.7, alpha=solid["alpha"]))
        handles.append(entry("default tiling", color=style.GREY, markerfacecolor="white"))
    return handles


def _draw_roofs(
    ax: Axes, rows: list[Row], chips: dict[_Chip, list[int]], level: str
) -> tuple[list[Line2D], list[tuple[float, str]]]:
    """Returns the legend's entries for the slopes, and each flat roof with its name."""
    (left, right), peaks, several = ax.get_xlim(), column(rows, "peak_tflops"), len(chips) > 1
    handles, names = [], defaultdict(list)
    for (chip, numbers), dashes, marker in zip(chips.items(), _DASHES, _MARKERS, strict=False):
        types = defaultdict(set)
        for number in numbers:
            types[peaks[number]].add(str(rows[number].get("a_dtype", "")))
        look: dict[str, Any] = {"color": "black", "linewidth": 0.9, "linestyle": dashes}
        slopes = {level: look}
        if not several:  # the other level's roof would only crowd several chips'
            other = "l2" if level == "hbm" else "hbm"
            slopes[other] = look | {"color": style.GREY, "linestyle": ":"}
        for name, line in slopes.items():
            rate, owner = getattr(chip, name), f"{chip.name}: " * several
            ax.plot([left, max(types) / rate], [left * rate, max(types)], **line)
            label = style.literal(f"{owner}{name.upper()} {rate:.3g} TB/s")
            handles.append(Line2D([], [], label=label, marker=marker * several, **line))
        for peak, dtypes in types.items():
            ax.plot([peak / getattr(chip, level), right], [peak, peak], **look)
            names[round(peak), ", ".join(sorted(dtypes))].append(chip.name)
    flat = [
        (
            float(peak),
            f"{', '.join(dict.fromkeys(owners))} " * several + f"{dtypes}: {peak:,} TFLOPS",
        )
        for (peak, dtypes), owners in names.items()
    ]
    return handles, sorted(flat)[-_MOST_PEAKS:]


def _names(rows: list[Row]) -> list[str]:
    """Each row's name or shape, with what else tells it from the others while there is room."""
    names = [
        str(row.get("name") or row.get("layer") or row.get("casename") or "")[:_LONGEST_LABEL]
        or "×".join(str(row.get(side, "")) for side in "mnk")
        for row in rows
    ]
    for key, words in (
        ("a_dtype", ""),
        ("b_dtype", "B "),
        ("collective", ""),
        ("tokens", "tokens "),
    ):
        longer = [
            name if row.get(key, "none") == "none" else f"{name}, {words}{row[key]}"
            for name, row in zip(names, rows, strict=True)
        ]
        if len(set(names)) < len(set(longer)) <= labels.MOST_LABELS:
            names = longer
    return names


def _join_namesakes(
    ax: Axes, rows: list[Row], chips: dict[_Chip, list[int]], points: np.ndarray
) -> dict[int, str]:
    """Draw a faint line through the rows of each name. Returns the name, by one of its rows."""
    names = np.array(_names(rows))
    distinct = dict.fromkeys(names.tolist())
    if len(distinct) > labels.MOST_LABELS:
        return {}
    texts = {}
    for name in distinct:
        paths = [[n for n in numbers if names[n] == name] for numbers in chips.values()]
        paths = [path for path in paths if path]
        if all(len(path) == 1 for path in paths):
            paths = [[path[0] for path in paths]]  # one problem on each chip
        paths = [sorted(path, key=lambda n: (points[n, 0], -points[n, 1])) for path in paths]
        for path in paths:
            ax.plot(*points[path].T, color="#bbbbbb", linewidth=0.5, zorder=1.8)
        texts[paths[0][-1]] = name
    return texts
