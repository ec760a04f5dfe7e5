"""Completing a tiling. A field that is given is obeyed or refused; the rest are chosen to suit."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import InputError
from perfmodel.kernels.legality import GROUP_CUTS, check_fields
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.restrictions import check_restrictions
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.tiler.fit import FIELDS, fit
from perfmodel.tiler.iterbatch import iterbatch
from perfmodel.tiler.shape import Choice, Shape, shape_of

TILE = ("base_m", "base_n", "l1_m", "l1_n")
DEPTHS = ("base_k", "l1_k", "l1_k_a", "l1_k_b", "scale_l1_k")
TAIL = ("tail_m", "tail_n")
_RESIZINGS = (1, 2, 0.75, 4, 0.5, 8, 0.25)


class Tiler(NamedTuple):
    """A library's own way of choosing. Each function takes the shape and the given fields."""

    choose: Callable[[Shape, Choice], Choice]  # a tile at least, and whatever goes with it
    order: Callable[[Shape, Choice], Choice]  # how it deals a tile that the user chose
    published: Callable[[Plan], bool]  # whether its choice is the one that the library makes


class Tiled(NamedTuple):
    plan: Plan
    source: str  # vendor, ours, completed (some fields were given) or given


def complete(problem: Matmul, given: Choice, hw: Hardware, tiler: Tiler) -> Tiled:
    shape = shape_of(problem, hw, given.get("cores_used"))
    check_fields(given, shape.units)
    check_restrictions(shape.units, given)
    folds = given.get("fold_batch")
    if folds is None and problem.foldable:
        by_row = problem.descale == "per_token" or problem.scale_block_m > 1
        folds = not by_row and given.keys().isdisjoint((*TILE, "iter_batch_l1", "iter_batch_l0"))
    stated = len(given)
    if folds:
        shape, given = shape_of(problem.folded(), hw, shape.cores), given | {"fold_batch": True}
    proposal, adapted = _propose(shape, given, tiler)
    plan, shrunk = _fit_or_retile(shape, proposal, given)
    if stated:
        return Tiled(plan, "given" if stated == len(FIELDS) else "completed")
    return Tiled(plan, "ours" if adapted or shrunk or not tiler.published(plan) else "vendor")


def _propose(shape: Shape, given: Choice, tiler: Tiler) -> tuple[Choice, bool]:
    """The tiler's choice, less whatever the given fields outdate; and whether it was adapted."""
    units = shape.units
    in_l1 = given.get("iter_batch_l1") or given.get("iter_batch_l0", 1)
    if in_l1 > 1 and (choice := iterbatch(shape, in_l1)):
        if not given.keys().isdisjoint(("base_m", "base_n")):
            choice = {name: choice[name] for name in ("iter_batch_l1", "l1_m", "l1_n", "l1_k")}
            choice |= {"base_m": min(choice["l1_m"], 128), "base_n": min(choice["l1_n"], 256)}
        return choice, False

    m, n = given.get("base_m") or given.get("l1_m"), given.get("base_n") or given.get("l1_n")
    if m and n:
        return {"base_m": m, "base_n": n} | tiler.order(shape, given), False
    choice = tiler.choose(shape, given)
    if "iter_batch_l1" in choice:
        return choice, False
    own_m, own_n = choice["base_m"], choice["base_n"]
    adapted = bool(own_m % units.m or own_n % units.n or choice.get("l1_n", 0) % units.n)
    if adapted or m or n:
        layout = {name: choice[name] for name in ("scheduler",) if name in choice}
        if layout.get("scheduler") == "block" and _cuts_itself(given):
            layout = {}
        tile = {"base_m": m or round_up(own_m, units.m), "base_n": n or round_up(own_n, units.n)}
        return layout | tile, adapted
    stale = _cannot_run(shape, choice) | (_outdated(choice, given) if given else set())
    return {k: v for k, v in choice.items() if k not in stale} if stale else choice, False


def _fit_or_retile(shape: Shape, proposal: Choice, given: Choice) -> tuple[Plan, bool]:
    """Pieces of the last wave that are given may need another count of tiles than was proposed."""
    try:
        return fit(shape, proposal, given)
    except InputError:
        units = {"base_m": shape.units.m, "base_n": shape.units.n}
        sides = [name for name in units if name not in given]
        if not sides or given.keys().isdisjoint((*TAIL, "split_k")):
            raise
        layout = {name: proposal[name] for name in ("scheduler", *units) if name in proposal}
        for factors in product(_RESIZINGS, repeat=len(sides)):
            resized = {
                name: round_up(int(proposal[name] * factor), units[name])
                for name, factor in zip(sides, factors, strict=True)
            }
            with suppress(InputError):
                return fit(shape, layout | resized, given)[0], True
        raise


def _cuts_itself(given: Choice) -> bool:
    """Whether the given way of dealing leaves a tiler no cuts of its own."""
    return given.get("scheduler") in GROUP_CUTS or given.get("slicing", "equal") != "equal"


def _outdated(choice: Choice, given: Choice) -> set[str]:
    """The choices that were made for other values than the given ones."""
    stale = set[str]()
    differs = {name for name, value in given.items() if choice.get(name) != value}
    if "cores_used" not in choice:  # the tiler saw the given cores, and planned for them
        differs.discard("cores_used")
    if not differs.isdisjoint(DEPTHS):
        stale.update(DEPTHS)
    if "full_load" in differs and given["full_load"] != choice.get("full_load", "none"):
        stale.update((*DEPTHS, *TAIL, "l1_buffers", "l1_m", "l1_n"))
    if not differs.isdisjoint((*TAIL, "tail_split", "split_k", "grid_m", "cores_used")):
        stale.update((*TAIL, "cores_used"))
    if not differs.isdisjoint(("scheduler", "split_k")):
        stale.update(("even_m", "even_n"))
    if given.get("grid_m", 1) > 1:
        stale.add("scheduler")
    if given.get("scheduler") in ("block", "streamk"):
        stale.update((*TAIL, "cores_used"))
    if given.get("dealing", "round_robin") != "round_robin":
        if any(choice.get(name, 1) > 1 for name in (*TAIL, "split_k")):
            stale.update((*TAIL, "split_k", "cores_used"))
        if choice.get("scheduler") in ("block", "streamk"):
            stale.update(("scheduler", "grid_m"))
    launched = given.get("dealing") == "launched"
    if launched:
        stale.update(("output", "segment_k"))
    if cuts_itself := _cuts_itself(given):
        stale.update((*TAIL, "tail_split", "split_k", "segment_k", "cores_used"))
        if choice.get("scheduler") == "block":
            stale.update(("scheduler", "grid_m"))
    streams = cuts_itself or launched or given.get("preload") == "tile"
    if streams and choice.get("full_load", "none") != "none":
        stale.update((*DEPTHS, "full_load", "l1_buffers", "l1_m", "l1_n"))
    direct = (choice | given).get("output", "direct") == "direct"
    whole = given.get("split_k", 1) == given.get("epilogue_p_tiles", 1) == 1
    if not (direct and whole and given.get("full_load", "none") == "none"):
        stale.add("segment_k")
    if given.get("segment_k"):
        stale.update(("output", "split_k", "full_load", "l1_m", "l1_n"))
    return stale


def _cannot_run(shape: Shape, choice: Choice) -> set[str]:
    """The choices of a tiler that was written for a plainer problem, or for other counts."""
    units, problem, stale = shape.units, shape.problem, set[str]()
    if units.per_block and SCALE_BLOCK % choice.get("base_k", 1):
        stale.update(DEPTHS)
    if "segment_k" in choice:
        way = (problem.epilogue, problem.descale, problem.c_dtype, choice.get("output", "direct"))
        if way != ("none", "none", "fp32", "direct"):
            stale.add("segment_k")
    pieces = choice.get("tail_m", 1) * choice.get("tail_n", 1) * choice.get("split_k", 1)
    if pieces == 1 and "split_k" not in choice:
        return stale
    tiles = units.tile_count(
        choice.get("l1_m") or choice["base_m"], choice.get("l1_n") or choice["base_n"]
    )
    if "cores_used" in choice:  # planned for one batch
        tiles //= problem.batch
    cores = choice.get("cores_used", shape.cores)
    if tiles % cores * pieces > cores and not units.drops_empty_pieces:
        stale.update((*TAIL, "split_k", "cores_used"))
    if not tiles % cores or choice.get("split_k", 1) > ceil_div(units.k_max, units.k):
        stale.add("split_k")
    return stale
