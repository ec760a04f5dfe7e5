"""Dealing tiles to cores."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.legality import GROUP_CUTS, cuts_each_batch
from perfmodel.kernels.parts.group_cuts import halved_height, spread_widths
from perfmodel.kernels.parts.orders import block_owners, locate
from perfmodel.kernels.parts.tasks import Tasks, spread
from perfmodel.kernels.schedule import Schedule


def matrices(s: Schedule) -> tuple[Tasks, int]:
    """One task for each matrix, group or run of batches, and how many there are."""
    problem, tasks = s.problem, Tasks()
    tasks.m, tasks.k = problem.m, problem.k
    if problem.groups:
        sizes, weights = np.array(problem.group_sizes), np.array(problem.group_weights)
        starts, tasks.weight = sizes.cumsum() - sizes, weights
        if problem.group_axis == "m":
            tasks.row, tasks.m, tasks.b_plane = starts, sizes, weights
        else:
            tasks.k_start, tasks.k, tasks.c_plane = starts, sizes, weights
            tasks.first_scale = s.units.first_scale(starts, weights)
        if s.units.skips_empty:
            return tasks.take(np.flatnonzero(sizes)), int(np.count_nonzero(sizes))
        return tasks, len(sizes)
    if problem.batch == 1:
        return tasks, 1
    tasks.c_plane = first = np.arange(0, problem.batch, s.l1_batches)
    tasks.a_plane = first if s.a.batched else 0
    tasks.b_plane = first if s.b.batched else 0
    if s.iterbatch:
        tasks.batches = np.minimum(problem.batch - first, s.l1_batches)
    return tasks, len(first)


def evened(extent: Any, side: int, count: Any, unit: int) -> tuple[Any, Any]:
    """Where the last `count` tiles of an axis are made alike: the tiles before them, and their
    side. The very last takes what is left."""
    whole = ceil_div(extent, side) - count
    return whole, round_up(ceil_div(extent - whole * side, count), unit)


def along(place: Any, extent: Any, side: Any, even: int, unit: int) -> tuple[Any, Any]:
    """The start and the length of tiles, from their places along one axis."""
    start = place * side
    if even > 1:
        whole, less = evened(extent, side, np.minimum(even, ceil_div(extent, side)), unit)
        start = start - np.maximum(place - whole, 0) * (side - less)
        return start, np.minimum(extent - start, np.where(place < whole, side, less))
    divides = type(extent) is int and extent % side == 0
    return start, side if divides else np.minimum(extent - start, side)


def tiles(s: Schedule) -> Tasks:
    """The L1 tiles of every matrix in the scheduler's order, each with its core."""
    t, (tasks, count) = s.tiling, matrices(s)
    if t.scheduler in GROUP_CUTS:
        return cut_groups(tasks, s)
    height, width, n = s.l1_rows, s.l1_columns, s.units.columns
    rows, columns = ceil_div(tasks.m, height), ceil_div(n, width)
    if not s.problem.groups and s.problem.batch == 1:
        number = position = np.arange(rows * columns)
    else:
        matrix, number = spread(np.broadcast_to(rows * columns, count))
        tasks, position = tasks.take(matrix), np.arange(len(number))
        rows = ceil_div(tasks.m, height)
    places = locate(number, rows, columns, t)
    top, tasks.m = along(places[0], tasks.m, height, t.even_m, s.units.m)
    tasks.column, tasks.n = along(places[1], n, width, t.even_n, s.units.n // s.units.windows)
    tasks.row = tasks.row + top if s.problem.groups else top
    if t.scheduler == "block":
        tasks.core = block_owners(places, rows, columns, t.grid_m, t.cores_used)
    else:
        turn = number if t.scheduler == "per_batch" else position
        tasks.core = turn % t.cores_used if len(turn) > t.cores_used else turn
    if t.dealing == "contiguous":  # each core has as many tiles, but they follow one another
        tasks.core = np.sort(tasks.core)
    return tasks


def cut_groups(groups: Tasks, s: Schedule) -> Tasks:
    """Row after row of tiles, for the schedulers that set the tiles' sizes too."""
    t, n = s.tiling, s.units.columns
    heights = np.broadcast_to(s.l1_rows, len(groups.m))
    if t.scheduler == "halved":
        heights = halved_height(groups.m, s.l1_rows)
        widths = np.diff(np.arange(0, n, s.l1_columns), append=n)
    else:
        widths = np.array(spread_widths(s.units, t.l1_n // s.units.windows, t.cores_used))
    group, number = spread(ceil_div(groups.m, heights) * len(widths))
    tasks, (row, column) = groups.take(group), np.divmod(number, len(widths))
    top, tasks.m = along(row, tasks.m, heights[group], t.even_m, s.units.m)
    tasks.row, tasks.core = tasks.row + top, np.arange(len(number)) % t.cores_used
    tasks.column, tasks.n = (widths.cumsum() - widths)[column], widths[column]
    return tasks


def split_last_wave(tasks: Tasks, s: Schedule) -> Tasks:
    """Cut the last wave's tiles into `tail_m` × `tail_n` pieces, for idle cores to share."""
    t, count = s.tiling, len(tasks)
    run = count // s.problem.batch if cuts_each_batch(t, s.units) else count
    tasks.core = np.arange(count)  # for now each tile's number, which its pieces inherit
    for axis, extent, origin, pieces in ((1, "n", "column", t.tail_n), (0, "m", "row", t.tail_m)):
        if pieces > 1:
            whole, place = getattr(tasks, extent), tasks.core % run if run < count else tasks.core
            last = place >= run - run % t.cores_used
            size = np.where(last, s.units.piece_side(axis, whole, pieces), whole)
            tasks, _ = tasks.cut(extent, size, origin)
    tile, position = tasks.core, np.arange(len(tasks))
    if t.scheduler == "per_batch":
        position -= np.searchsorted(tile, tile - tile % run)
    tasks.core = position % t.cores_used
    return tasks


def segments(tasks: Tasks, s: Schedule) -> Tasks:
    """Cut each tile along K into tasks of one core, each of which adds to what the last wrote."""
    size = s.tiling.segment_k
    tasks, number = tasks.cut("k", size, "k_start", counts=np.maximum(tasks.k // size, 1))
    tasks.atomic, tasks.adds_bias = number > 0, number == 0
    tasks.first_scale = tasks.first_scale + s.units.first_scale(number * size)
    return tasks
