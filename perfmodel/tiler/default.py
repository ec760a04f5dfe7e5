"""The default tiler. A field that is given is obeyed or refused; the rest are chosen to suit."""

from __future__ import annotations

from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import InputError
from perfmodel.kernels.legality import check_fields
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.units import Units
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.tiler.fit import FIELDS, fit
from perfmodel.tiler.square import square_tile
from perfmodel.tiler.vendor import matmul, quant
from perfmodel.tiler.vendor.iterbatch import iterbatch
from perfmodel.tiler.vendor.quant_tile import QuantShape
from perfmodel.tiler.vendor.shape import Choice, Shape

_TILE = ("base_m", "base_n", "l1_m", "l1_n")
_DEPTHS = ("base_k", "l1_k", "l1_k_a", "l1_k_b", "scale_l1_k")
_TAIL = ("tail_m", "tail_n")
_RESIZINGS = (1, 2, 0.75, 4, 0.5, 8, 0.25)
_DISTRIBUTION = (
    *("scheduler", "swizzle_offset", "swizzle_direction", "grid_m", "split_k"),
    *("tail_split", *_TAIL, "full_load", "segment_k"),
)


class Tiled(NamedTuple):
    plan: Plan
    source: str  # vendor, ours, completed (some fields were given) or given


def shape_of(problem: Matmul, hw: Hardware, cores: int | None = None) -> Shape:
    units = Units(problem, hw)
    return (QuantShape if units.a_type.bits <= 8 else Shape)(units, cores or hw.cores.cube)


def tile(problem: Matmul, tiling: Tiling | None, hw: Hardware) -> Tiled:
    given = tiling.given() if tiling else {}
    shape = shape_of(problem, hw, given.get("cores_used"))
    check_fields(given, shape.units)
    folds = given.get("fold_batch")
    if folds is None and problem.foldable:
        by_row = problem.descale == "per_token" or problem.scale_block_m > 1
        folds = not by_row and given.keys().isdisjoint((*_TILE, "iter_batch_l1", "iter_batch_l0"))
    stated = len(given)
    if folds:
        shape, given = shape_of(problem.folded(), hw, shape.cores), given | {"fold_batch": True}
    proposal, adapted = _propose(shape, given)
    plan, shrunk = _fit_or_retile(shape, proposal, given)
    if stated:
        return Tiled(plan, "given" if stated == len(FIELDS) else "completed")
    fused = not problem.function.exact or shape.units.mx_out
    batched = shape.problem.batch > 1 and not plan.iterbatch and not isinstance(shape, QuantShape)
    ours = adapted or shrunk or fused or batched or problem.groups or not hw.library.vendor_rules
    return Tiled(plan, "ours" if ours else "vendor")


def _fit_or_retile(shape: Shape, proposal: Choice, given: Choice) -> tuple[Plan, bool]:
    """Pieces of the last wave that are given may need another count of tiles than was proposed."""
    try:
        return fit(shape, proposal, given)
    except InputError:
        units = {"base_m": shape.units.m, "base_n": shape.units.n}
        sides = [name for name in units if name not in given]
        if not sides or given.keys().isdisjoint((*_TAIL, "split_k")):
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


def _propose(shape: Shape, given: Choice) -> tuple[Choice, bool]:
    """The vendor's choice, less whatever the given fields outdate; and whether it was adapted."""
    units = shape.units
    in_l1 = given.get("iter_batch_l1") or (
        given.get("iter_batch_l0", 1) > 1 and given["iter_batch_l0"]
    )
    free = given.keys().isdisjoint((*_TILE, *_DEPTHS, *_DISTRIBUTION))
    free = free and shape.hw.library.vendor_rules
    wanted = in_l1 > 1 if in_l1 else free and shape.problem.batch > 1 and shape.bits > 8
    if wanted and (choice := iterbatch(shape, in_l1)):
        if not given.keys().isdisjoint(("base_m", "base_n")):
            choice = {name: choice[name] for name in ("iter_batch_l1", "l1_m", "l1_n", "l1_k")} | {
                "base_m": min(choice["l1_m"], 128),
                "base_n": min(choice["l1_n"], 256),
            }
        return choice, False

    sides = {f"base_{a}": given.get(f"base_{a}") or given.get(f"l1_{a}") for a in "mn"}
    if all(sides.values()):
        return sides | ({} if shape.hw.library.vendor_rules else _unordered(given)), False
    choice = _vendor_choice(shape, given)
    rounded = {"base_m": choice["base_m"], "base_n": round_up(choice["base_n"], units.n)}
    rounded["base_m"] = round_up(rounded["base_m"], units.m)
    adapted = any(choice[name] != side for name, side in rounded.items())
    adapted = adapted or choice.get("l1_n", 0) % units.n != 0
    if adapted or any(sides.values()):
        layout = {name: choice[name] for name in ("scheduler",) if name in choice}
        return layout | rounded | {name: side for name, side in sides.items() if side}, adapted
    return _outdate(shape, choice, given), False


def _unordered(given: Choice) -> Choice:
    """Where CATLASS is the library, tiles go in its order unless something else is asked for."""
    return {} if given.get("grid_m", 1) > 1 else {"scheduler": "swizzle"}


def _vendor_choice(shape: Shape, given: Choice) -> Choice:
    rules: Any = quant if isinstance(shape, QuantShape) else matmul
    streamk = given.get("scheduler") == "streamk"
    unordered = given.keys().isdisjoint(
        ("scheduler", "grid_m", "swizzle_offset", "split_k", *_TAIL)
    )
    free = unordered and given.get("full_load", "none") == "none" and not given.get("segment_k")
    if not streamk and not shape.hw.library.vendor_rules:
        return square_tile(shape)
    if streamk or (free and rules.wants_streamk(shape)):
        return rules.streamk(shape)
    return rules.data_parallel(shape, given.get("full_load"))


def _outdate(shape: Shape, choice: Choice, given: Choice) -> Choice:
    """Drop the choices that were made for other values than the given ones, or cannot run."""
    units, stale = shape.units, set[str]()
    differs = {name for name, value in given.items() if choice.get(name) != value}
    if not differs.isdisjoint(_DEPTHS):
        stale.update(_DEPTHS)
    if "full_load" in differs and given["full_load"] != choice.get("full_load", "none"):
        stale.update((*_DEPTHS, *_TAIL, "l1_buffers", "l1_m", "l1_n"))
    if not differs.isdisjoint((*_TAIL, "tail_split", "split_k", "grid_m", "cores_used")):
        stale.update((*_TAIL, "cores_used"))
    if given.get("grid_m", 1) > 1:
        stale.add("scheduler")
    if given.get("scheduler") in ("block", "streamk"):
        stale.update((*_TAIL, "cores_used"))
    if units.per_block and SCALE_BLOCK % choice.get("base_k", 1):
        stale.update(_DEPTHS)
    problem = shape.problem
    plain = (problem.epilogue, problem.descale, problem.c_dtype) == ("none", "none", "fp32")
    direct = (choice | given).get("output", "direct") == "direct"
    whole = given.get("split_k", 1) == given.get("epilogue_p_tiles", 1) == 1
    if not (plain and direct and whole and given.get("full_load", "none") == "none"):
        stale.add("segment_k")
    if given.get("segment_k"):
        stale.update(("output", "split_k", "full_load", "l1_m", "l1_n"))

    tiles = units.tile_count(
        choice.get("l1_m") or choice["base_m"], choice.get("l1_n") or choice["base_n"]
    )
    if "cores_used" in choice:  # planned for one batch
        tiles //= problem.batch
    last_wave = tiles % choice.get("cores_used", shape.cores)
    pieces = choice.get("tail_m", 1) * choice.get("tail_n", 1) * choice.get("split_k", 1)
    if last_wave * pieces > choice.get("cores_used", shape.cores):
        stale.update((*_TAIL, "split_k", "cores_used"))
    if not last_wave or choice.get("split_k", 1) > ceil_div(units.k_max, units.k):
        stale.add("split_k")
    return {name: value for name, value in choice.items() if name not in stale}
