"""Utilization against one swept field."""

from __future__ import annotations

from collections import defaultdict
from itertools import cycle
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from perfmodel.errors import InputError, suggestion
from perfmodel.formats.columns import BY_FOLD
from perfmodel.formats.tables import fold
from perfmodel.machine import units
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling
from perfmodel.views import labels, style
from perfmodel.views.results import column, records, speed_range, usable_rows

Row = dict[str, Any]
_IN_TITLE = ("soc", "dtype", "m", "n", "k")
_OF_MODEL = ("layer", "tokens", "tp", "ep", "dp")
_SHAPE = ("m", "n", "k", "batch", "batch_a", "batch_b", "groups")
# What changes with a field, and so does not make a row another problem.
_FOLLOWS = {
    "m": ("groups", "tokens"),
    "batch": ("batch_a", "batch_b"),
    "dtype": ("a_dtype", "b_dtype", "c_dtype", "bias_dtype", "descale"),
    "a_dtype": ("dtype", "b_dtype", "c_dtype", "bias_dtype", "descale"),
    "groups": ("m", "k"),
    "soc": ("cube_cores", "freq_mhz"),
    "cores.cube": ("cube_cores",),
    "cores.clock": ("freq_mhz",),
    "ep": ("dp",),
    "tp": ("dp",),
}
_MOST_MARKERS, _MOST_BANDS = 40, 4
_GAP = -1  # in place of a row's number


@style.lettered()
def plot_utilization(rows: Any, field: str, ax: Axes | None = None, by: str | None = None) -> Axes:
    """MAC and core utilization against `field`. A line joins only rows that are otherwise alike.

    Colours stand for the values of `by`, or without it for whatever tells the lines apart.
    """
    rows = records(rows)
    field, by = _column_named(field, rows), by and _column_named(by, rows)
    needed = (field, *filter(None, [by]), "mac_utilization", "core_utilization")
    (rows, left_out), ax = usable_rows(rows, *needed), style.axes(ax, (8, 5.6))
    positions, unit = _positions(rows, field)
    equal = [key for key in "mnk" if key != field and _values(rows, key) == _values(rows, field)]
    keys = _line_keys(rows, field, [by] if by else [], equal)
    lines = _split(rows, keys)
    names = {line: _describe(rows[own[0]], [by] if by else keys) for line, own in lines.items()}
    colours = dict(zip(dict.fromkeys(names.values()), style.PALETTE, strict=False))
    coloured = len(set(names.values())) <= len(colours)
    handles: list[Artist]
    if not coloured:
        palette = style.PALETTE if len(lines) <= labels.MOST_LABELS else style.PALETTE[:1]
        colours = dict(zip(names.values(), cycle(palette)))
        handles = [Line2D([], [], color=style.GREY, marker="o", ls="", label="MAC utilization")]
    else:
        handles = [
            Line2D(
                [],
                [],
                color=colour,
                marker="o",
                markersize=4,
                label=style.literal(name or "MAC utilization"),
            )
            for name, colour in colours.items()
        ]
    drawn = [(colours[names[line]], own) for line, own in lines.items()]
    handles += _draw(ax, rows, positions, drawn)

    numeric = not isinstance(positions[0], str)
    if numeric and min(positions) > 0 and max(positions) > 4 * np.median(np.unique(positions)):
        ax.set_xscale("log")
        style.plain_log_ticks(ax.xaxis, max(positions) / min(positions))
    axis = " = ".join((field, *equal)) + f" ({unit})" * bool(unit)
    ax.set(xlabel=style.literal(axis), ylabel="share of the chip", ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    common = [key for key in _IN_TITLE if key in rows[0] and len(set(_values(rows, key))) == 1]
    title = ": ".join(filter(None, ("MAC utilization (predicted)", _describe(rows[0], common))))
    style.title(ax, title)
    style.legend_below(ax, handles, left_out)
    unnamed = [key for key in keys if key != by] if by or not coloured else []
    if numeric and unnamed and len(lines) <= labels.MOST_LABELS:
        ax.margins(x=0.15)
        ends = [max(own, key=positions.__getitem__) for own in lines.values()]
        points = np.column_stack((positions, column(rows, "mac_utilization")))
        told = unnamed if coloured else keys
        labels.label_points(ax, points, {end: _describe(rows[end], told) for end in ends})
    return ax


def _column_named(name: str, rows: list[Row]) -> str:
    """In any spelling that a sweep accepts."""
    columns = {fold(str(key)): str(key) for key in set().union(*rows)}
    found = columns.get(fold(name)) or columns.get(fold(BY_FOLD.get(fold(name), "")))
    if rows and not found:
        raise InputError(f"no row has a column {name}{suggestion(name, columns.values())}")
    return found or name


def _values(rows: list[Row], key: str) -> list[str]:
    return [str(row.get(key)) for row in rows]


def _describe(row: Row, keys: list[str]) -> str:
    words = (PurePath(str(row.get(k))).name if k == "soc" else f"{k} {row.get(k)}" for k in keys)
    return ", ".join(words)


def _positions(rows: list[Row], field: str) -> tuple[list[Any], str]:
    """Numbers in the first row's unit, or else words."""
    try:
        unit = units.split(rows[0][field])[1]
        return [units.in_unit(row[field], unit) for row in rows], unit
    except ValueError:
        return [style.literal(row[field]) for row in rows], ""


def _split(rows: list[Row], keys: list[str]) -> dict[tuple[str, ...], list[int]]:
    lines = defaultdict(list)
    for number, row in enumerate(rows):
        lines[tuple(str(row.get(key)) for key in keys)].append(number)
    return lines


def _line_keys(rows: list[Row], field: str, keys: list[str], equal: list[str]) -> list[str]:
    """`keys`, and as few more columns as tell unlike rows apart."""
    ignored = {field, *equal, *_FOLLOWS.get(field, ())}
    if all("layer" in row and "tokens" in row for row in rows):
        ignored |= set(_SHAPE)  # a model's shapes follow from its own columns
    spec_keys = [name for name in rows[0] if "." in name]
    stated = ("soc", "dtype", *_OF_MODEL, *Matmul.model_fields, *Machine.model_fields, *spec_keys)
    count = len(_split(rows, keys))
    for key in stated:
        varies = key not in ignored and len(set(_values(rows, key))) > 1
        if varies and (finer := len(_split(rows, [*keys, key]))) > count:
            keys, count = [*keys, key], finer
    # The default tiler changes these along a line, so they count only where rows share a place.
    places = len(_split(rows, [*keys, field]))
    while places < len(rows):
        gains = {
            key: (len(_split(rows, [*keys, field, key])), -len(set(_values(rows, key))))
            for key in Tiling.model_fields
        }
        best = max(gains, key=gains.__getitem__)
        if gains[best][0] == places:
            break
        keys, places = [*keys, best], gains[best][0]
    return keys


def _along(positions: list[Any], own: list[int]) -> tuple[list[Any], list[int]]:
    """A line's positions in order, and its row at each. It breaks at a word that it lacks."""
    if not isinstance(positions[0], str):
        order = sorted(own, key=positions.__getitem__)
        return [positions[n] for n in order], order
    row_at, words = {positions[n]: n for n in own}, list(dict.fromkeys(positions))
    return words, [row_at.get(word, _GAP) for word in words]


def _draw(
    ax: Axes, rows: list[Row], positions: list[Any], lines: list[tuple[str, list[int]]]
) -> list[Artist]:
    """Each line is a colour and its rows' numbers. Returns more entries for the legend."""
    shares = [column(rows, f"{name}_utilization") for name in ("mac", "core")]
    figures = np.vstack((shares, speed_range(rows) * shares[0]))
    mac, core, least, most = np.pad(figures, ((0, 0), (0, 1)), constant_values=np.nan)  # for _GAP
    joined = [(colour, own) for colour, own in lines if len(own) > 1]
    if len(joined) > _MOST_MARKERS:
        joined = []
    banded = 0 < len(joined) <= _MOST_BANDS
    for colour, own in joined:
        x, order = _along(positions, own)
        marker = "o" if len(own) <= _MOST_MARKERS else None
        ax.plot(x, mac[order], color=colour, marker=marker, markersize=4, lw=1.4)
        if banded:
            ax.plot(x, core[order], ":", color=colour, linewidth=1)
            ax.fill_between(x, least[order], most[order], color=colour, alpha=style.BAND)
    colour_of = {n: colour for colour, own in lines for n in own}

    def points(numbers: list[int]) -> tuple[list[Any], list[str]]:
        return [positions[n] for n in numbers], [colour_of[n] for n in numbers]

    if alone := [n for _, own in lines if len(own) == 1 or not joined for n in own]:
        x, colours = points(alone)
        ax.scatter(x, mac[alone], c=colours, **style.marker_style(len(alone)))
    unbanded = alone if banded else list(colour_of)
    x, colours = points(unbanded)
    whiskers = style.whiskers(ax, x, least[unbanded], most[unbanded], colours)
    if not banded:
        return whiskers
    dotted = Line2D([], [], color=style.GREY, linestyle=":", label="core utilization")
    return [style.band_entry(), dotted] if np.isfinite(least).any() else [dotted]
