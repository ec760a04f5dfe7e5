"""Making a tiling fit the buffers, by shrinking only what the user left open."""

from __future__ import annotations

from perfmodel.arithmetic import round_down, round_up
from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.restrictions import implied, restricted
from perfmodel.problem.tiling import Tiling
from perfmodel.program import isa
from perfmodel.program.storage import describe_overflow
from perfmodel.tiler.derive import derive
from perfmodel.tiler.shape import Choice, Shape

FIELDS = tuple(Tiling.model_fields)
_IN_ORDER = dict.fromkeys(FIELDS)
_L0 = ("iter_batch_l0", "base_k", "l0_buffers")
# For each level, the fields that decide its use, in the order in which they give way.
_GIVES_WAY = {
    isa.L0A: (*_L0, "base_m"),
    isa.L0B: (*_L0, "base_n"),
    isa.L0A_SCALE: (*_L0, "base_m"),
    isa.L0B_SCALE: (*_L0, "base_n"),
    isa.L0C: ("iter_batch_l0", "l0c_buffers", "l1_m", "l1_n", "base_m", "base_n"),
    isa.BIAS_TABLE: ("l1_n", "base_n"),
    isa.FIXPIPE_BUFFER: ("l1_n", "base_n"),
    isa.L1: (
        *("iter_batch_l1", "scale_l1_k", "l1_k_a", "l1_k_b", "l1_k", "l1_buffers", "full_load"),
        *("base_k", "l1_m", "l1_n", "base_m", "base_n"),
    ),
    isa.UB: ("iter_batch_l0", "ub_buffers", "output", "base_m", "base_n"),
}
_OWN_DEPTHS = ("l1_k_a", "l1_k_b", "scale_l1_k")


def as_plan(shape: Shape, t: Choice) -> Plan:
    fields = _IN_ORDER | t if len(t) == len(FIELDS) else {name: t[name] for name in FIELDS}
    return Plan(shape.units, Tiling.trusted(fields))


def fit(shape: Shape, proposal: Choice, given: Choice) -> tuple[Plan, bool]:
    """The plan, and whether the proposal had to change."""
    changed, proposal = False, restricted(shape.units, proposal)
    fixed = implied(shape.units, given)
    while True:
        t = derive(shape, proposal | fixed)
        plan = as_plan(shape, t)
        level = plan.overflowing
        if level is None:
            return plan, changed
        names = _GIVES_WAY[level]
        if names[-2:] == ("base_m", "base_n") and t["base_n"] > t["base_m"]:
            names = (*names[:-2], "base_n", "base_m")
        shrunk = (_shrink(shape, t, name, proposal, fixed) for name in names if name not in fixed)
        options = (restricted(shape.units, option) for option in shrunk if option is not None)
        smaller = next((option for option in options if option != proposal), None)
        if smaller is None:
            culprits = [name for name in _GIVES_WAY[level] if name in given]
            culprits = culprits or ["base_m", "base_n", "base_k"]
            stated = ", ".join(f"{name} = {t[name]}" for name in culprits)
            raise InputError(f"{describe_overflow(level, plan.used[level], shape.hw)}: {stated}")
        proposal, changed = smaller, True


def _without(choice: Choice, *names: str) -> Choice:
    return {name: value for name, value in choice.items() if name not in names}


def _shrink(shape: Shape, t: Choice, name: str, proposal: Choice, given: Choice) -> Choice | None:
    """The proposal with one field a step smaller and what follows from it open, if it can be."""
    units, value = shape.units, t[name]
    layout: Choice = {
        key: proposal[key] for key in ("base_m", "base_n", "scheduler") if key in proposal
    }
    if name in ("base_m", "base_n"):
        unit, extent = (units.m, units.m_max) if name == "base_m" else (units.n, shape.n)
        value = min(value, round_up(extent, unit))
        return layout | {name: round_up(value // 2, unit)} if value > unit else None
    if name in ("l1_m", "l1_n"):
        base = t["base" + name[2:]]
        smaller = max(round_down(value // 2, base), base)
        shrinks = value > base and t["iter_batch_l1"] == 1
        return _without(proposal, "tail_m", "tail_n") | {name: smaller} if shrinks else None
    if name == "full_load":
        return layout | {name: "none"} if value != "none" else None
    if name == "output":
        fallback = "direct" if units.fixpipe_finishes else "gm"
        return _without(proposal, "ub_buffers") | {name: fallback} if value == "ub" else None
    if name == "iter_batch_l1":
        fewer = {name: value - 1, "iter_batch_l0": min(t["iter_batch_l0"], value - 1)}
        return None if value == 1 else proposal | fewer if value > 2 else layout
    if name == "base_k":
        value = min(value, round_up(units.k_max, units.k))
        kept = proposal if t["iter_batch_l1"] > 1 else _without(proposal, "l1_k", *_OWN_DEPTHS)
        halved = max(1 << (value - 1).bit_length() - 1, units.k) if value > 1 else 1
        return kept | {name: halved} if value > units.k else None
    if name in _OWN_DEPTHS:
        halved = max(round_down(min(value, 2 * units.k_max) // 2, t["l1_k"]), t["l1_k"])
        return proposal | {name: halved} if value > t["l1_k"] else None
    if name == "l1_k":
        stated = [given[key] for key in _OWN_DEPTHS if key in given]
        step, top = t["base_k"], min(value - 1, round_up(units.k_max, t["base_k"]) - 1)
        depths = range(round_down(top, step), 0, -step)
        depth = next((d for d in depths if all(s % step == 0 or s % d == 0 for s in stated)), None)
        shrinks = depth and t["iter_batch_l1"] == 1
        return _without(proposal, *_OWN_DEPTHS) | {name: depth} if shrinks else None
    return proposal | {name: value - 1} if value > 1 else None
