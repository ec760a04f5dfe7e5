"""What a tiling must satisfy besides fitting the buffers. Each refusal says why."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError
from perfmodel.kernels.units import Units

MAX_TILES = 1 << 20
GROUP_CUTS = ("halved", "spread")  # schedulers that set the sizes of their tiles


def refuse(name: str, value: Any, limit: str) -> InputError:
    return InputError(f"{name} = {value}: {limit}")


def check_fields(given: Mapping[str, Any], units: Units) -> None:
    """The rules that fields break on their own."""
    problem, hw = units.problem, units.hw
    multiples = {"base_m": units.m, "l1_m": units.m, "base_n": units.n, "l1_n": units.n}
    along_k = ("base_k", "segment_k", *units.depth_fields)
    for name, value in given.items():
        unit = units.k if name in along_k else multiples.get(name)
        if unit and value % unit:
            raise refuse(name, value, f"must be a multiple of {unit} for {problem.describe()}")
    if given.get("cores_used", 0) > hw.cores.cube:
        raise refuse("cores_used", given["cores_used"], f"{hw.name} has {hw.cores.cube} cube cores")
    if given.get("output") == "ub" and hw.paths.l0c_to_ub is None:
        raise refuse("output", "ub", f"{hw.name} has no path from L0C to UB; use gm")
    if problem.ranks == 1 and given.get("comm_blocks", "none") != "none":
        raise refuse("comm_blocks", given["comm_blocks"], "needs a collective, and its ranks")
    if given.get("fold_batch") and not problem.foldable:
        raise refuse("fold_batch", True, "needs batches of an untransposed A that share one B")
    if problem.c_type.bits <= 8 and problem.c_dtype != "int8":
        rates: Mapping[Any, float] = hw.cube.rate
        if problem.c_type.family not in rates:
            raise refuse("c_dtype", problem.c_dtype, f"{hw.name} has only {', '.join(rates)}")


def check_tiling(t: Any, units: Units, tiles: int) -> None:
    """The rules between the fields of a complete tiling, which makes so many tiles."""
    _check_nesting(t, units)
    _check_distribution(t, units, tiles)
    _check_output(t, units)
    if t.scheduler == "per_batch":
        _check_per_batch(t, units, tiles)
    if t.scheduler in GROUP_CUTS:
        _check_group_cut(t, units)
    if t.dealing == "launched":
        _check_launched(t, units)
    if t.slicing != "equal":
        _check_slicing(t, units, tiles)
    if t.preload != "none" or t.k_shuffle:
        _check_issue_order(t, units)
    if t.iter_batch_l1 > 1 or t.iter_batch_l0 > 1:
        _check_iterbatch(t, units)


def _check_nesting(t: Any, units: Units) -> None:
    axes = (
        ("base_m", t.base_m, "l1_m", t.l1_m, units.m_max),
        ("base_n", t.base_n, "l1_n", t.l1_n, units.problem.n),
        *[("base_k", t.base_k, name, getattr(t, name), units.k_max) for name in units.depth_fields],
    )
    largest = units.hw.cube.max_extent
    for inner_name, inner, name, outer, extent in axes:
        if outer < inner and outer < extent:
            raise refuse(name, outer, f"must be at least {inner_name}, {inner}")
        if inner > largest < extent:
            raise refuse(inner_name, inner, f"one MMAD takes at most {largest}")


def _check_distribution(t: Any, units: Units, tiles: int) -> None:
    last_wave, pieces = tiles % t.cores_used, t.tail_m * t.tail_n
    calls = tiles * (1 if t.scheduler == "streamk" else t.split_k)
    calls *= (units.k_max // t.segment_k or 1) if t.segment_k else 1
    if t.full_load != "none" or t.iter_batch_l1 > 1:
        calls *= ceil_div(min(t.l1_m, units.m_max), t.base_m)
        calls *= ceil_div(min(t.l1_n, units.problem.n), t.base_n)
    if calls // t.iter_batch_l0 > MAX_TILES:
        problem = units.problem
        raise InputError(
            f"m = {problem.m}, n = {problem.n}, k = {problem.k}, batch = {problem.batch} in tiles "
            f"of {t.base_m}×{t.base_n} make {calls} tasks; the limit is {MAX_TILES}"
        )
    if t.dealing != "round_robin" and (t.scheduler == "block" or pieces > 1 or splits_k(t)):
        raise refuse("dealing", t.dealing, "block, a cut-up last wave and a split K deal their own")
    if t.split_k > 1 and t.slicing != "runs":
        most = ceil_div(units.k_max, units.slice_unit)
        if t.scheduler == "streamk" and last_wave * t.split_k > t.cores_used:
            limit = f"{last_wave} tiles of the last wave share {t.cores_used} cores"
            raise refuse("split_k", t.split_k, f"at most {t.cores_used // last_wave}, as {limit}")
        if t.split_k > most and (last_wave or t.scheduler != "streamk"):
            raise refuse("split_k", t.split_k, f"k = {units.k_max} has at most {most} slices")
    if t.scheduler == "block" and t.grid_m > t.cores_used:
        raise refuse("grid_m", t.grid_m, f"must be at most cores_used, {t.cores_used}")
    if pieces > 1:
        name, value = "tail_m × tail_n", f"{t.tail_m} × {t.tail_n}"
        if not t.tail_split:
            raise refuse(name, value, "must be 1 × 1 without tail_split")
        if t.scheduler in ("block", "streamk") or splits_k(t):
            raise refuse(name, value, "block, streamk and split_k leave no last wave to cut up")
        too_many = last_wave * pieces > t.cores_used and not units.drops_empty_pieces
        if too_many and not cuts_each_batch(t, units):
            limit = f"{last_wave} tiles of the last wave share {t.cores_used} cores"
            raise refuse(name, value, f"at most {t.cores_used // last_wave} pieces, as {limit}")
        if (t.full_load == "a" and t.tail_m > 1) or (t.full_load == "b" and t.tail_n > 1):
            raise refuse(name, value, f"full_load = {t.full_load} cannot cut its own stripe")


def _check_per_batch(t: Any, units: Units, tiles: int) -> None:
    if units.problem.groups or splits_k(t) or t.iter_batch_l1 > 1 or t.dealing != "round_robin":
        limit = "cannot go with groups, a split K, iterbatch or another dealing than round_robin"
        raise refuse("scheduler", t.scheduler, limit)
    last_wave = tiles // units.problem.batch % t.cores_used
    if last_wave * t.tail_m * t.tail_n > t.cores_used:
        limit = f"{last_wave} tiles of each batch's last wave share {t.cores_used} cores"
        pieces = f"at most {t.cores_used // last_wave} pieces, as {limit}"
        raise refuse("tail_m × tail_n", f"{t.tail_m} × {t.tail_n}", pieces)


def _check_group_cut(t: Any, units: Units) -> None:
    if units.problem.split_on != "m":
        raise refuse("scheduler", t.scheduler, "needs groups of rows")
    evened = t.even_n > 1 or (t.even_m > 1 and t.scheduler == "halved")
    cut_again = evened or splits_k(t) or t.tail_m * t.tail_n > 1
    if cut_again or t.full_load != "none" or t.dealing != "round_robin":
        others = "even tiles, a split K, a cut-up last wave, a full load or another dealing"
        raise refuse("scheduler", t.scheduler, f"sizes its own tiles, and cannot go with {others}")


def _check_launched(t: Any, units: Units) -> None:
    if t.full_load != "none" or t.preload == "tile" or t.iter_batch_l1 > 1 or t.segment_k:
        others = "a full load, preload = tile, iterbatch or segment_k"
        raise refuse("dealing", t.dealing, f"a block is one tile, so it cannot go with {others}")
    if t.output != "direct" or not may_preload(units):
        raise refuse("dealing", t.dealing, "needs a kernel that runs on the cube cores alone")


def splits_k(t: Any) -> bool:
    """A kernel that slices by L1 steps goes through its workspace even with one slice."""
    return bool(t.split_k > 1 or t.slicing != "equal")


def runs_in_a_tile(units: Units, tiles: int, cores: int, l1_k: int) -> int:
    """The `split_k` of `slicing = runs`: the cores to each tile of the last wave, rounded up."""
    return min(ceil_div(cores, tiles % cores or cores), ceil_div(units.k_max, l1_k))


def _check_slicing(t: Any, units: Units, tiles: int) -> None:
    others = (t.full_load != "none", t.segment_k, t.iter_batch_l1 > 1, t.scheduler == "block")
    if any(others) or units.problem.split_on == "k":
        limit = "cannot go with full_load, segment_k, iterbatch, block or groups on K"
        raise refuse("slicing", t.slicing, limit)
    steps = ceil_div(units.k_max, t.l1_k)
    if steps > 1 and t.l1_k % units.slice_unit:
        raise refuse("l1_k", t.l1_k, f"slices must be multiples of {units.slice_unit}")
    if t.split_k > steps:
        raise refuse("split_k", t.split_k, f"k = {units.k_max} has {steps} steps of {t.l1_k}")
    if t.slicing == "runs":
        if t.scheduler != "streamk":
            raise refuse("slicing", t.slicing, "needs scheduler = streamk")
        runs = runs_in_a_tile(units, tiles, t.cores_used, t.l1_k)
        if t.split_k != runs:
            raise refuse("split_k", t.split_k, f"slicing = runs on these cores makes it {runs}")


def may_preload(units: Units) -> bool:
    """Operands of two kinds are converted by the vector cores, in an order of their own."""
    return units.problem.a_type.family == units.problem.b_type.family


def _check_issue_order(t: Any, units: Units) -> None:
    name = "k_shuffle" if t.k_shuffle else "preload"
    if t.iter_batch_l1 > 1:
        raise refuse(name, t[name], "iterbatch loads whole matrices, not steps")
    if t.preload == "tile" and t.full_load != "none":
        raise refuse("preload", t.preload, "a full load's next tile may need another stripe first")
    if not may_preload(units):
        raise refuse(name, t[name], "needs both operands to go straight from GM to L1")
    uneven = t.l1_k_a != t.l1_k_b and t.full_load == "none"
    if t.k_shuffle and (uneven or units.mx or units.sums_on_vector):
        raise refuse(name, True, "needs one L1 depth for A and B, and no scales along K")


def cuts_each_batch(t: Any, units: Units) -> bool:
    """Pieces too many for the last wave of all batches may suit each batch's own last wave."""
    if t.scheduler == "per_batch":
        return True
    tiles, pieces = units.tile_count(t.l1_m, t.l1_n), t.tail_m * t.tail_n
    own = tiles // units.problem.batch % t.cores_used
    return tiles % t.cores_used * pieces > t.cores_used >= own * pieces


def _check_output(t: Any, units: Units) -> None:
    problem = units.problem
    if t.output == "direct" and not units.fixpipe_finishes and not all_split(t, units):
        work = f"epilogue = {problem.epilogue}, descale = {problem.descale}"
        limit = f"{work} and c_dtype = {problem.c_dtype} need the vector cores; use ub or gm"
        raise refuse("output", "direct", limit)
    if t.segment_k and not adds_atomically(t, units):
        limit = "atomic adds need an fp32 or int32 C, written directly, with no epilogue or descale"
        raise refuse("segment_k", t.segment_k, f"{limit}, and no split_k or full_load")


def all_split(t: Any, units: Units) -> bool:
    """Whether every tile goes through the workspace, so that `output` has nothing to write."""
    if not splits_k(t) or units.sums_on_vector:
        return False
    return t.scheduler != "streamk" or units.tile_count(t.l1_m, t.l1_n) < t.cores_used


def adds_atomically(t: Any, units: Units) -> bool:
    problem = units.problem
    return (
        (t.output, t.full_load, t.split_k, t.iter_batch_l1) == ("direct", "none", 1, 1)
        and (problem.epilogue, problem.descale) == ("none", "none")
        and problem.c_dtype == units.a_type.accumulator
    )


def _check_iterbatch(t: Any, units: Units) -> None:
    problem = units.problem
    if t.iter_batch_l0 > t.iter_batch_l1:
        raise refuse("iter_batch_l0", t.iter_batch_l0, f"at most iter_batch_l1, {t.iter_batch_l1}")
    name, value = "iter_batch_l1", t.iter_batch_l1
    if problem.groups:
        raise refuse(name, value, "groups are not batches of one shape")
    if t.l1_m < problem.m or t.l1_n < problem.n or min(t.l1_k_a, t.l1_k_b) < problem.k:
        raise refuse(name, value, "l1_m, l1_n and l1_k must cover a whole matrix")
    if t.split_k * t.tail_m * t.tail_n > 1 or t.full_load != "none" or t.scheduler == "block":
        raise refuse(name, value, "whole batches leave nothing for block, full_load or a split")
    if t.iter_batch_l0 > 1 and (t.base_m < problem.m or t.base_n < problem.n):
        raise refuse("iter_batch_l0", t.iter_batch_l0, "base_m and base_n must cover a matrix")
