"""Dealing the work: a task is one accumulator tile, over one range of K, on one core."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.legality import cuts_each_batch
from perfmodel.kernels.orders import block_owners, locate
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import MX_PAIR, SCALE_BLOCK

# A column for each of these, or one int where all tasks agree:
#   core; row, column, m, n (a box of C); k_start, k; scale_start (in MX pairs or blocks);
#   a_plane, b_plane, c_plane, batches; weight (which bias and descale); adds_bias; atomic;
#   partial (its workspace plane plus one, or 0), slices;
#   for a held operand: loads, unloads, and held_* (the L1 tile) and *_offset (the task within it).
Tasks = dict[str, Any]


def take(tasks: Tasks, index: np.ndarray) -> Tasks:
    return {name: value if type(value) is int else value[index] for name, value in tasks.items()}


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `counts[i]` items of each owner i: every item's owner, and its number there."""
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) - (counts.cumsum() - counts)[owner]


def cut(
    tasks: Tasks, extent: str, size: Any, *origins: str, counts: Any = None
) -> tuple[Tasks, np.ndarray]:
    """Cut each task along one axis into pieces of `size`. Returns them and their numbers."""
    if counts is None:
        counts = np.maximum(ceil_div(tasks[extent], size), 1)
    counts = np.broadcast_to(counts, len(tasks["core"]))
    owner, piece = spread(counts)
    pieces = take(tasks, owner)
    size = size if type(size) is int else size[owner]
    offset = piece * size
    pieces[extent] = np.where(piece == counts[owner] - 1, pieces[extent] - offset, size)
    for origin in origins:
        pieces[origin] = pieces[origin] + offset
    return pieces, piece


def deal(plan: Plan) -> Tasks:
    """Every task, in the order in which each core runs its own."""
    t = plan.tiling
    tasks = _tiles(plan)
    if t.tail_m * t.tail_n > 1:
        tasks = _split_last_wave(tasks, plan)
    if plan.split_tiles:
        tasks = _split_k(tasks, plan)
    if t.segment_k:
        counts = np.maximum(tasks["k"] // t.segment_k, 1)
        tasks, segment = cut(tasks, "k", t.segment_k, "k_start", counts=counts)
        tasks["atomic"], tasks["adds_bias"] = segment > 0, segment == 0
        tasks["scale_start"] = tasks["scale_start"] + segment * (t.segment_k // MX_PAIR)
    if plan.held_a or plan.held_b:
        tasks = _hold(tasks, plan)
    return tasks


def _matrices(plan: Plan) -> tuple[Tasks, int]:
    """One task for each matrix, group or run of batches, and how many there are."""
    problem, units = plan.problem, plan.units
    whole: Tasks = {"row": 0, "m": problem.m, "k_start": 0, "k": problem.k, "scale_start": 0}
    whole |= {"a_plane": 0, "b_plane": 0, "c_plane": 0, "batches": 1, "weight": 0}
    whole |= {"adds_bias": 1, "atomic": 0, "partial": 0}
    if problem.groups:
        sizes, weights = np.array(problem.group_sizes), np.array(problem.group_weights)
        starts = sizes.cumsum() - sizes
        if problem.group_axis == "m":
            whole |= {"row": starts, "m": sizes, "b_plane": weights, "weight": weights}
        else:
            whole |= {"k_start": starts, "k": sizes, "c_plane": weights, "weight": weights}
            whole["scale_start"] = starts // (MX_PAIR if units.mx else SCALE_BLOCK) + weights
        return whole, len(sizes)
    if problem.batch == 1:
        return whole, 1
    whole["c_plane"] = first = np.arange(0, problem.batch, plan.l1_batches)
    whole["a_plane"] = first if problem.batch_a > 1 else 0
    whole["b_plane"] = first if problem.batch_b > 1 else 0
    if plan.iterbatch:
        whole["batches"] = np.minimum(problem.batch - first, plan.l1_batches)
    return whole, len(first)


def _tiles(plan: Plan) -> Tasks:
    """The L1 tiles of every matrix in the scheduler's order, dealt round-robin."""
    t, (tasks, count) = plan.tiling, _matrices(plan)
    height, width, n = plan.l1_rows, plan.l1_columns, plan.units.columns
    rows, columns = ceil_div(tasks["m"], height), ceil_div(n, width)
    if count == 1 and not plan.problem.groups and plan.problem.batch == 1:
        number = position = np.arange(rows * columns)
    else:
        matrix, number = spread(np.broadcast_to(rows * columns, count))
        tasks, position = take(tasks, matrix), np.arange(len(number))
        rows = ceil_div(tasks["m"], height)
    tiles = locate(number, rows, columns, t)
    top, left, m = tiles[0] * height, tiles[1] * width, tasks["m"]
    tasks["m"] = height if type(m) is int and m % height == 0 else np.minimum(m - top, height)
    tasks["n"] = width if n % width == 0 else np.minimum(n - left, width)
    tasks["row"], tasks["column"] = tasks["row"] + top, left
    if t.scheduler == "block":
        tasks["core"] = block_owners(tiles, rows, columns, t.grid_m, t.cores_used)
        return tasks
    tasks["core"] = position % t.cores_used
    return _keep_stripes(tasks, plan) if t.full_load != "none" and t.split_k == 1 else tasks


def _stripe_key(tasks: Tasks, plan: Plan) -> np.ndarray:
    """Equal for tasks that need the same stripe of the held operand."""
    names = ("a_plane", "row") if plan.held_a else ("b_plane", "column")
    count = len(tasks["core"])
    return np.stack([np.broadcast_to(tasks[name], count) for name in (*names, "k_start", "k")])


def _keep_stripes(tasks: Tasks, plan: Plan) -> Tasks:
    """Round-robin keeps a core on one stripe only if the stripes divide the cores. Otherwise
    each core takes consecutive tiles, stripe after stripe, and the last wave stays as it is."""
    cores, key = plan.tiling.cores_used, _stripe_key(tasks, plan)
    if (key[:, cores:] == key[:, :-cores]).all():
        return tasks
    order = np.lexsort(key[::-1])
    dealt = np.argsort(tasks["core"], kind="stable")  # the places of core 0, then of core 1
    index = np.empty_like(order)
    index[dealt] = order
    return take(tasks, index) | {"core": tasks["core"]}


def _split_last_wave(tasks: Tasks, plan: Plan) -> Tasks:
    t, count = plan.tiling, len(tasks["core"])
    run = count // plan.problem.batch if cuts_each_batch(t, plan.units) else count
    tasks["last"] = np.arange(count) % run >= run - run % t.cores_used
    axes = (("n", "column", t.tail_n, 1), ("m", "row", t.tail_m, 0))
    for extent, origin, pieces, axis in axes:
        if pieces > 1:
            piece = round_up(ceil_div(tasks[extent], pieces), plan.units.piece[axis])
            tasks, _ = cut(tasks, extent, np.where(tasks["last"], piece, tasks[extent]), origin)
    tasks["core"] = np.arange(len(tasks.pop("last"))) % t.cores_used
    return tasks


def _split_k(tasks: Tasks, plan: Plan) -> Tasks:
    """Cut the last `split_tiles` tiles along K. Their slices go through the workspace."""
    t, units, count = plan.tiling, plan.units, len(tasks["core"])
    whole = count - plan.split_tiles
    tasks["tile"] = np.arange(count) - whole
    size = np.where(tasks["tile"] < 0, units.k_max, plan.slice_k)
    tasks["slices"] = np.maximum(ceil_div(tasks["k"], size), 1)
    tasks, number = cut(tasks, "k", size, "k_start", counts=tasks["slices"])
    scales = plan.slice_k // (MX_PAIR if units.mx else SCALE_BLOCK)
    tasks["scale_start"] = tasks["scale_start"] + number * scales
    tasks["adds_bias"] = number == 0
    # A tile that is later cut into accumulator tiles has a run of planes for each of them.
    stride = t.split_k * ceil_div(plan.l1_rows, plan.rows) * ceil_div(plan.l1_columns, plan.columns)
    tile = tasks.pop("tile")
    tasks["partial"] = np.where(tile < 0, 0, 1 + tile * stride + number)
    position = np.arange(len(number))
    if t.scheduler != "block":
        tasks["core"] = position % t.cores_used
    if whole:  # a slice runs before its core's last whole tile, which then hides the reduction
        last_wave = position[whole - t.cores_used : whole]
        return take(tasks, np.concatenate((position[: last_wave[0]], position[whole:], last_wave)))
    return tasks


def _hold(tasks: Tasks, plan: Plan) -> Tasks:
    """Cut each L1 tile into accumulator tiles, and mark where the held operand comes and goes."""
    tasks = take(tasks, np.argsort(tasks["core"], kind="stable"))
    count = len(tasks["core"])
    changes = np.ones(count, bool)
    if not plan.iterbatch:
        key = np.vstack((_stripe_key(tasks, plan), tasks["core"]))
        changes[1:] = (key[:, 1:] != key[:, :-1]).any(axis=0)
    tasks["stay"] = changes.cumsum()
    tasks |= {f"held_{name}": tasks[name] for name in ("m", "n", "batches")}
    tasks |= {"batch_offset": 0, "row_offset": 0, "column_offset": 0}
    if plan.iterbatch:
        tasks, _ = cut(tasks, "batches", plan.l0_batches, "c_plane", "batch_offset")
    axes = (
        (plan.columns, plan.l1_columns, "n", "column", "column_offset"),
        (plan.rows, plan.l1_rows, "m", "row", "row_offset"),
    )
    for size, l1_size, extent, *origins in axes:
        if size < l1_size:
            tasks, number = cut(tasks, extent, size, *origins)
            if plan.split_tiles:
                moved = tasks["partial"] + number * plan.tiling.split_k
                tasks["partial"] = np.where(tasks["partial"] > 0, moved, 0)
    stay = tasks.pop("stay")
    tasks["loads"] = np.diff(stay, prepend=0)
    tasks["unloads"] = np.diff(stay, append=stay[-1] + 1)
    return tasks


def rank_on_core(cores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many tasks come before each on its core, and how many after."""
    counts = np.bincount(cores)
    rank = np.empty_like(cores)
    rank[np.argsort(cores, kind="stable")] = spread(counts)[1]
    return rank, counts[cores] - 1 - rank
