"""The 950's tiler for ND weights with a scale for each group."""

from __future__ import annotations

from perfmodel.kernels.parts.group_ub import groups_of
from perfmodel.targets.blaze.weights.grid import on_grid
from perfmodel.targets.blaze.weights.group_search import Question, search
from perfmodel.tiler.complete import DEPTHS
from perfmodel.tiler.shape import Choice, Shape


def depths(a: int, b: int, a_slots: int, b_slots: int) -> Choice:
    """The fields for the kernel's depths and slots. An operand with one slot has all of K in it."""
    if a_slots == b_slots == 1:
        return {"full_load": "none", "l1_k": min(a, b), "l1_buffers": 1}
    if a_slots == 1:
        return {"full_load": "a", "l1_k": b, "l1_buffers": 2}
    if b_slots == 1:
        return {"full_load": "b", "l1_k": a, "l1_buffers": 2}
    return {"full_load": "none", "l1_k": min(a, b), "l1_k_a": a, "l1_k_b": b, "l1_buffers": 2}


def choose(shape: Shape, given: Choice) -> Choice | None:
    """None where nothing fits."""
    room = shape.l1, shape.ub, shape.elements(shape.l0_half), shape.units.l0c_elements
    extents, groups = (shape.m, shape.n, shape.k), groups_of(shape.problem)
    best = search(Question(*extents, groups, shape.bias_size, shape.cores, *room))
    if not best.a_steps:
        return None
    t = best.tile
    choice = on_grid(shape, (t.m, t.n), (t.grid_m, t.grid_n)) | {"base_k": t.k}
    b_slots = best.b_slots
    if b_slots == 1 and not given.keys().isdisjoint((*DEPTHS, "full_load")):
        b_slots = 2  # one was for the tiler's own step, which spans K
    return choice | depths(best.a_steps * t.k, best.b_steps * t.k, best.a_slots, b_slots)
