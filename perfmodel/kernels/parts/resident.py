"""Dealing for operands that stay in L1: a stripe (full load), or whole batches (iterbatch)."""

from __future__ import annotations

import numpy as np

from perfmodel.kernels.parts.tasks import Tasks
from perfmodel.kernels.schedule import Schedule


def _stripe_key(tasks: Tasks, s: Schedule) -> np.ndarray:
    """Equal for tasks that need the same stripe of the held operand."""
    stripe = (tasks.a_plane, tasks.row) if s.held_a else (tasks.b_plane, tasks.column)
    columns = (*stripe, tasks.k_start, tasks.k)
    return np.stack([np.broadcast_to(column, len(tasks)) for column in columns])


def keep_stripes(tasks: Tasks, s: Schedule) -> Tasks:
    """Round-robin keeps a core on one stripe only if the stripes divide the cores. Otherwise
    each core takes consecutive tiles, stripe after stripe, and the last wave stays as it is."""
    key, by_core = _stripe_key(tasks, s), np.argsort(tasks.core, kind="stable")
    changes = np.count_nonzero(np.diff(key[:, by_core]), axis=0)
    if not changes[np.diff(tasks.core[by_core]) == 0].any():
        return tasks
    index = np.empty(len(tasks), int)
    index[by_core] = np.lexsort(key[::-1])
    kept = tasks.take(index)
    kept.core = tasks.core
    return kept


def hold(tasks: Tasks, s: Schedule) -> Tasks:
    """Cut each L1 tile into accumulator tiles, and mark where the held operand comes and goes."""
    tasks = tasks.take(np.argsort(tasks.core, kind="stable"))
    tasks.loads = np.ones(len(tasks), bool)
    if not s.iterbatch:
        key = np.vstack((_stripe_key(tasks, s), tasks.core))
        tasks.loads[1:] = (key[:, 1:] != key[:, :-1]).any(axis=0)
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
    tasks.unloads = np.append(tasks.loads[1:], True)
    return tasks
