"""Completing a tiling as a user of CATLASS would: from a stock example, halving what overflows."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace

from perfmodel.arithmetic import round_up
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family
from perfmodel.targets.catlass import policies, rules
from perfmodel.targets.catlass.entry import A2, Entry, Stock
from perfmodel.tiler.shape import Choice


def settle(entry: Entry, stock: Stock, given: Choice, units: Family) -> Choice:
    """Every field that the entry has a say in. `given` includes those that it fixes."""
    problem = units.problem
    folds = given.get("fold_batch", problem.batch > 1 and "batches" not in entry.takes)
    if folds and problem.foldable:
        units = family_of(problem.folded(), units.hw)
    t = SimpleNamespace(**_stock_fields(entry, stock, given, units) | given)
    t.fold_batch = folds
    _shrink(entry, t, given, units)
    t.l1_m, t.l1_n = t.base_m, t.base_n
    t.l1_k_a = t.l1_k_b = t.l1_k
    if "scale_l1_k" not in given:
        t.scale_l1_k = t.l1_k * (_scale_factor(entry, t, units) if units.mx else 1)
    if "cores_used" not in given:
        t.cores_used = _cores(entry, t, given, units)
    return vars(t) | rules.derived(entry, t, units)


def _stock_fields(entry: Entry, stock: Stock, given: Choice, units: Family) -> Choice:
    problem, bits = units.problem, units.a_type.bits
    direction = int(problem.m <= problem.n) if stock.direction is None else stock.direction
    integers_on_a2 = entry.arch == A2 and problem.a_dtype == "int8"
    base_k = given.get("base_k", stock.l0_bytes * 8 // bits)
    l1_k = given.get("l1_k") or given.get("l1_k_a") or max(stock.l1_bytes * 8 // bits, base_k)
    return {
        "base_m": given.get("l1_m", stock.m),
        "base_n": given.get("l1_n", stock.n),
        "base_k": min(base_k, l1_k),
        "l1_k": l1_k,
        "l1_buffers": 2,
        "l0_buffers": 2,
        "l0c_buffers": 1,
        "unit_flag": given.get("l0c_buffers", 1) == 1 and not integers_on_a2,
        "k_shuffle": stock.k_shuffle,
        "swizzle_offset": stock.offset,
        "swizzle_direction": direction,
    } | ({} if entry.output.way == "direct" else {"ub_buffers": entry.output.ub_buffers[0]})


def _shrink(entry: Entry, t: SimpleNamespace, given: Choice, units: Family) -> None:
    side = max(units.m, units.c0)
    least = {"base_m": side, "base_n": side, "base_k": units.k, "l1_k": units.k}
    stated = {*given, *(f"base_{axis}" for axis in "mn" if f"l1_{axis}" in given)}
    stated |= {"l1_k"} & {name[:4] for name in given}

    def halve(names: tuple[str, ...], fits: Callable[[], bool]) -> None:
        for name in names:
            while name not in stated and getattr(t, name) > least[name] and not fits():
                setattr(t, name, round_up(getattr(t, name) // 2, least[name]))

    halve(("base_n", "base_m"), lambda: rules.fits_l0c(t, units))
    if entry.policy.holds_a:
        room = units.hw.buffers.l1 // 2
        halve(("base_m",), lambda: t.base_m * units.k_max * units.a_type.bits // 8 <= room)
    halve(("base_k",), lambda: rules.fits_l0(t, units))
    least["l1_k"] = t.base_k if "base_k" in given else units.k
    factor = given.get("scale_l1_k", t.l1_k) / t.l1_k
    halve(("l1_k",), lambda: rules.l1_bytes(entry, t, units, factor) <= units.hw.buffers.l1)
    if "base_k" not in given:
        t.base_k = min(t.base_k, t.l1_k)


def _scale_factor(entry: Entry, t: SimpleNamespace, units: Family) -> int:
    factor: int = policies.USUAL["scale_factor"]
    while factor > 1 and rules.l1_bytes(entry, t, units, factor) > units.hw.buffers.l1:
        factor //= 2
    return factor


def _cores(entry: Entry, t: SimpleNamespace, given: Choice, units: Family) -> int:
    """All of them for a kernel that cuts up work, unless the cut that is given takes fewer."""
    tiles, cores = units.tile_count(t.base_m, t.base_n), units.hw.cores.cube
    if not entry.scheduler.cut:
        return min(tiles, cores)
    wanted = {name: given[name] for name in entry.scheduler.cuts if name in given}
    if given.get("tail_split") is False and "tail_m" in entry.scheduler.cuts:
        wanted = {"tail_m": 1, "tail_n": 1}
    for count in range(cores, min(tiles, cores) - 1, -1) if wanted else ():
        trial = SimpleNamespace(**vars(t), cores_used=count)
        if wanted.items() <= rules.derived(entry, trial, units).items():
            return count
    return cores
