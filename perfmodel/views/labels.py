"""Text on a plot that keeps clear of other text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from perfmodel.views import style

MOST_LABELS = 24
_LEADER = {
    "arrowstyle": "-",
    "color": "#bbbbbb",
    "linewidth": 0.5,
    "shrinkA": 0,
    "relpos": (0, 0.5),
}
_LINE_POINTS = 10.5  # from one line of small text to the next
_MOST_LINES = 16  # between a label and its point
_MARKER_PIXELS, _MOST_MARKERS = 5, 500
_BACKING = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.3}


def _renderer(ax: Axes) -> Any:
    """Lays the figure out first, so that sizes on paper are final."""
    figure: Any = ax.figure
    figure.draw_without_rendering()
    return figure._get_renderer()


def label_points(ax: Axes, points: np.ndarray, labels: dict[int, str]) -> None:
    """Name some of `points`, each in a free place near it, by preference to its right."""
    if not labels:
        return
    renderer = _renderer(ax)
    pixels, a_point = ax.transData.transform(points), renderer.points_to_pixels(1)
    taken = [Text.get_window_extent(text, renderer) for text in ax.texts]
    markers = np.unique(np.rint(pixels[np.isfinite(pixels).all(axis=1)] / _MARKER_PIXELS), axis=0)
    taken += [Bbox(np.array([at - 1, at + 1]) * _MARKER_PIXELS) for at in markers[:_MOST_MARKERS]]
    for index in sorted(labels, key=lambda index: -pixels[index, 1]):
        label = ax.annotate(
            style.literal(labels[index]),
            tuple(points[index]),
            (0, 0),
            textcoords="offset points",
            fontsize=7.5,
            color="#333333",
            va="center",
            arrowprops=_LEADER,
            bbox=_BACKING,
            in_layout=False,
        )
        label.update_positions(renderer)
        box = Text.get_window_extent(label, renderer)
        sides = (_LINE_POINTS, -_LINE_POINTS - box.width / a_point)
        lines = (*range(0, -_MOST_LINES, -1), *range(1, _MOST_LINES))
        offsets = [(side, line * _LINE_POINTS) for side in sides for line in lines]
        offsets.sort(key=_awkwardness)
        boxes = {offset: box.translated(*np.multiply(offset, a_point)) for offset in offsets}
        best = min(offsets, key=lambda offset: _collisions(boxes[offset], taken, ax))
        label.set_position(best)
        taken.append(boxes[best])


def _awkwardness(offset: tuple[float, float]) -> float:
    """A label's distance from its point, which counts more above it and to its left."""
    x, y = offset
    return (abs(y) + _LINE_POINTS) * (4 if y > 0 or x < 0 else 1)


def _collisions(box: Bbox, taken: list[Bbox], ax: Axes) -> int:
    outside = not (ax.bbox.contains(box.x0, box.y0) and ax.bbox.contains(box.x1, box.y1))
    return box.count_overlaps(taken) + outside * len(taken)


def label_levels(ax: Axes, levels: Sequence[tuple[float, str]]) -> None:
    """Name horizontal lines in the right margin, moving a name down if it would lie on another."""
    a_point = _renderer(ax).points_to_pixels(1)
    ceiling = np.inf
    for level, text in sorted(levels, reverse=True):
        own = ax.transData.transform((ax.get_xlim()[1], level))[1] / a_point
        ceiling = min(own, ceiling - _LINE_POINTS * 1.1)
        ax.annotate(
            style.literal(text),
            (1, level),
            (12, ceiling - own),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            fontsize=8,
            va="center",
            arrowprops=_LEADER,
        )
