"""Split K's second half: after a barrier, the vector cores add up the slices in the workspace."""

from __future__ import annotations

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.context import PARTIALS_WRITTEN, Context, Task
from perfmodel.kernels.finish import Finisher
from perfmodel.kernels.functions import ADD_SLICES
from perfmodel.kernels.handover import Rows
from perfmodel.kernels.tasks import Tasks, cut, rank_on_core, take
from perfmodel.program.control import Step


def mark_partials(tasks: Tasks, cores: int) -> np.ndarray:
    """Add the columns that slices need. Returns the cores that have no slice."""
    sliced = np.flatnonzero(tasks["partial"])
    tasks["partial_flag"], tasks["partial_plane"] = tasks["partial"] > 0, tasks["partial"] - 1
    tasks["ends_partials"] = np.zeros(len(tasks["core"]), bool)
    tasks["ends_partials"][sliced] = rank_on_core(tasks["core"][sliced])[1] == 0
    return np.flatnonzero(np.bincount(tasks["core"][sliced], minlength=cores) == 0)


def reduce_slices(context: Context, tasks: Tasks, finisher: Finisher) -> None:
    kernel, plan, chip = context.kernel, context.plan, context.chip
    everyone = kernel.vector()
    if plan.units.per_block:  # the vector cores wrote the slices themselves
        everyone.set_flag("mte3", "mte2")
        everyone.wait_flag("mte3", "mte2")
    else:
        everyone.wait_signal("mte2", PARTIALS_WRITTEN)
    everyone.barrier("mte2")

    tiles = take(tasks, np.flatnonzero(tasks["partial_flag"] & tasks["adds_bias"]))
    cores = len(everyone.cores)
    rows = min(plan.pass_rows, ceil_div(plan.rows, max(cores // len(tiles["core"]), 1)))
    # Each call takes several passes where there is much to do, which keeps the calls few.
    passes = ceil_div(len(tiles["core"]) * ceil_div(plan.rows, rows), 64 * cores)
    chunks, _ = cut(tiles | {"tile_row": 0}, "m", rows * passes, "row", "tile_row")
    body = kernel.vector(np.arange(len(chunks["core"])) % cores)
    task, ring = Task(body, chunks), context.ring("mte2", "vector", 2)
    width = plan.widen(task.n)
    for part in body.repeat(task.m, rows) if passes > 1 else [Step(0, task.m)]:
        total = chip["total"].view(part.size, width)
        for slices in body.repeat(task.slices, plan.slices_at_once):
            slot = ring.acquire(body) * plan.slices_at_once
            source = context.gm["workspace"].view(
                part.size, width, task.tile_row + part.offset, 0,
                task.partial_plane + slices.offset, slices.size,
            )  # fmt: skip
            partials = chip["partials"].view(part.size, width, 0, 0, slot, slices.size)
            body.copy(partials, source)
            ring.publish(body)
            with body.when(slices.offset == 0):
                body.vector(ADD_SLICES, total, partials)
            with body.when(slices.offset > 0):
                body.vector(ADD_SLICES, total, total, partials)
            ring.release(body)
        finisher.write(task, Rows(chip["total"], 0, 0, part))
