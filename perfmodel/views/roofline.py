"""The roofline of a sweep's results."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from perfmodel.errors import InputError
from perfmodel.views import style

_NEEDS = (
    "tflops",
    "flops",
    "hbm_bytes",
    "l2_bytes",
    "peak_tflops",
    "hbm_peak_gbps",
    "l2_peak_gbps",
    "bound",
)
_MOST_LABELS, _MOST_ROOFS = 12, 6


def plot_roofline(
    rows: Any, ax: Axes | None = None, level: str = "hbm", title: str | None = None
) -> Axes:
    """Each row against its FLOPs for each byte of `level`, `hbm` or `l2`, coloured by its bound.

    A tuned row is joined to its default. A row that moves nothing over HBM is drawn at the edge.
    """
    if level not in ("hbm", "l2"):
        raise InputError(f"level = {level!r}: must be hbm or l2")
    rows, ax = style.usable_rows(rows, *_NEEDS), style.axes(ax, (8.5, 5.4))

    def column(name: str) -> np.ndarray:
        try:
            return np.array([float(row.get(name, "nan")) for row in rows])
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None

    with np.errstate(divide="ignore"):
        x, x_default = (
            column("flops") / column(f"{prefix}{level}_bytes") for prefix in ("", "default_")
        )
    y, y_default, peaks = column("tflops"), column("default_tflops"), column("peak_tflops")
    ridge = peaks.max() * 1e3 / column("hbm_peak_gbps").min()
    finite = np.concatenate([v[np.isfinite(v)] for v in (x, x_default)] + [[ridge / 8, ridge * 2]])
    left, right = finite.min() / 2, finite.max() * 8
    x, x_default = np.minimum(x, right / 1.1), np.minimum(x_default, right / 1.1)
    bottom, top = np.nanmin([*y, *y_default]) / 2, peaks.max() * 1.8
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top))
    _roofs(ax, rows, peaks, column, (left, right), bottom)

    marker, tuned = style.marker_style(len(rows)), np.isfinite(y_default)
    if tuned.any():
        joins = np.stack((np.stack((x_default, y_default), 1), np.stack((x, y), 1)), 1)[tuned]
        ax.add_collection(
            LineCollection(list(joins), colors=style.GREY, linewidths=0.7, alpha=marker["alpha"])
        )
        hollow = style.marker_style(
            len(rows), linewidths=0.7, facecolors="white", edgecolors=style.GREY
        )
        ax.scatter(x_default[tuned], y_default[tuned], label="default tiling", zorder=2.5, **hollow)
    bounds = np.array([str(row["bound"]) for row in rows])
    for bound in sorted(set(bounds), key=lambda name: -np.sum(bounds == name)):
        colour = style.BOUND_COLOURS.get(bound, style.GREY)
        ax.scatter(
            x[bounds == bound],
            y[bounds == bound],
            color=colour,
            label=f"bound: {style.literal(bound)}",
            zorder=3,
            **marker,
        )
    if len(rows) <= _MOST_LABELS:
        _label_points(ax, rows, x, y)

    chips = ", ".join(sorted({str(row.get("soc", "")).split("/")[-1] for row in rows})[:4])
    ax.set_title(style.literal(title or f"Roofline of {chips} (predicted)"), loc="left")
    ax.set(xlabel=f"FLOPs per byte of {level.upper()} traffic", ylabel="TFLOPS")
    style.plain_log_ticks(ax.xaxis, right / left)
    style.plain_log_ticks(ax.yaxis, top / bottom)
    style.legend(ax, loc="lower right")
    return ax


def _roofs(
    ax: Axes,
    rows: list[dict[str, Any]],
    peaks: np.ndarray,
    column: Any,
    span: tuple[float, float],
    bottom: float,
) -> None:
    types = defaultdict(set)
    for row, peak in zip(rows, peaks, strict=True):
        types[round(peak)].add(str(row.get("a_dtype", "")))
    lift = (peaks.max() / bottom) ** 0.022  # the same distance on paper, whatever the range
    fastest = column("l2_peak_gbps").max() / 1e3
    for peak in sorted(types)[-_MOST_ROOFS:]:
        ax.plot([peak / fastest, span[1]], [peak, peak], color="black", linewidth=1)
        text = style.literal(f"{', '.join(sorted(types[peak]))}: {peak:,} TFLOPS")
        ax.annotate(
            text, (span[1], peak), (-2, 3), textcoords="offset points", ha="right", fontsize=8.5
        )
    for name, dashes in (("hbm", "-"), ("l2", "--")):
        for rate in np.unique(column(f"{name}_peak_gbps"))[-_MOST_ROOFS:] / 1e3:
            ends = np.array([max(span[0], bottom / rate), peaks.max() / rate])
            ax.plot(ends, ends * rate, dashes, color="black", linewidth=1)
            at = ends[0] ** 0.8 * ends[1] ** 0.2
            angle = float(np.degrees(np.arctan(rate * lift)))
            options: dict[str, Any] = {
                "fontsize": 8.5,
                "rotation": angle,
                "transform_rotates_text": True,
                "rotation_mode": "anchor",
            }
            label = f"{name.upper()} {rate:.3g} TB/s"
            ax.text(at, at * rate * lift, label, **options)


def _label_points(ax: Axes, rows: list[dict[str, Any]], x: np.ndarray, y: np.ndarray) -> None:
    """Below each point, and further down where it would lie on another label."""
    taken: list[np.ndarray] = []
    for index in np.argsort(-y):
        row = rows[index]
        name = row.get("name") or row.get("layer") or row.get("casename")
        place = (ax.transScale + ax.transLimits).transform((x[index], y[index]))
        place[1] -= 0.04
        while any(abs(place - other)[0] < 0.16 and abs(place - other)[1] < 0.03 for other in taken):
            place[1] -= 0.032
        taken.append(place)
        text = style.literal(name or "×".join(str(row.get(side, "")) for side in "mnk"))
        line = {"arrowstyle": "-", "color": "#bbbbbb", "linewidth": 0.5}
        ax.annotate(
            text[:40],
            (x[index], y[index]),
            tuple(place),
            textcoords="axes fraction",
            fontsize=7.5,
            color="#444444",
            va="center",
            arrowprops=line,
        )
