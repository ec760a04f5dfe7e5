"""Dealing for operands that stay in L1: a stripe (full load), or whole batches (iterbatch)."""

from __future__ import annotations

import numpy as np

from perfmodel.kernels.parts.tasks import Tasks, by_core
from perfmodel.kernels.schedule import Schedule


def _stripe_key(tasks: Tasks, s: Schedule) -> list[np.ndarray]:
    """The columns that are equal for tasks that need the same stripe of the held operand."""
    stripe = (tasks.a_plane, tasks.row) if s.held_a else (tasks.b_plane, tasks.column)
    return [column for column in (*stripe, tasks.k_start, tasks.k) if type(column) is not int]


def _changes(columns: list[np.ndarray], count: int) -> np.ndarray:
    """Whether each task but the first differs from the one before in any of these."""
    changes = np.zeros(count - 1, bool)
    for column in columns:
        changes |= column[1:] != column[:-1]
    return changes


def keep_stripes(tasks: Tasks, s: Schedule) -> Tasks:
    """Round-robin keeps a core on one stripe only if the stripes divide the cores. Otherwise
    each core takes consecutive tiles, stripe after stripe, and the last wave stays as it is."""
    key, order, count = _stripe_key(tasks, s), by_core(tasks.core), len(tasks)
    new_stripe = _changes([column.take(order) for column in key], count)
    if not (new_stripe & ~_changes([tasks.core.take(order)], count)).any():
        return tasks
    index = np.empty(count, int)
    index[order] = np.lexsort(key[::-1])
    kept = tasks.take(index)
    kept.core = tasks.core
    return kept


def hold(tasks: Tasks, s: Schedule) -> Tasks:
    """Cut each L1 tile into accumulator tiles, and mark where the held operand comes and goes."""
    tasks = tasks.take(by_core(tasks.core))
    tasks.loads = np.ones(len(tasks), bool)
    if not s.iterbatch:
        tasks.loads[1:] = _changes([*_stripe_key(tasks, s), tasks.core], len(tasks))
    tasks.held_m, tasks.held_n, tasks.held_batches = tasks.m, tasks.n, tasks.batches
    axes = (
        (s.l0_batches, s.l1_batches, "batches", "c_plane", "batch_offset"),
        (s.columns, s.l1_columns, "n", "column", "column_offset"),
        (s.rows, s.l1_rows, "m", "row", "row_offset"),
    )
    for size, l1_size, extent, *origins in axes:
        if size < l1_size:
            tasks, number = tasks.cut(extent, size, *origins)
            tasks.loads &= number == 0
            if s.split_tiles:
                tasks.partial_plane = tasks.partial_plane + number * s.tiling.split_k
    tasks.unloads = np.concatenate((tasks.loads[1:], tasks.loads[:1]))  # the first always loads
    return tasks
