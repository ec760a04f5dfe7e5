"""What each library can build. Every rule is named, so that a refusal can say which it broke."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK
from perfmodel.problem.tiling import Tiling
from perfmodel.tiler.default import tile

Rule = Callable[[Any, Plan], bool]  # of a complete tiling and its plan
TARGETS = ("blaze", "catlass", "hivm", "any")
HIVM_CLAUSES = (
    *("l1_m", "l1_n", "l1_k", "base_m", "base_n", "base_k"),
    *("swizzle_offset", "swizzle_direction", "epilogue_p_tiles"),
)


def _nominal_l1(t: Any, plan: Plan) -> bool:
    """Both libraries lay L1 out for the tile as it is written, however small the problem."""
    if t.full_load != "none" or plan.iterbatch:
        return True
    bits, problem = plan.units.a_type.bits, plan.problem
    # A step deeper than K is never filled, so only its real depth counts.
    a, b = (min(depth, max(plan.step, plan.depth)) for depth in (t.l1_k_a, t.l1_k_b))
    slot = (t.l1_m * a + t.l1_n * b) * bits // 8
    bias = problem.bias * t.l1_n * DTYPES[problem.bias_dtype].bits // 8
    return t.l1_buffers * (slot + bias) <= plan.hw.buffers.l1


def _mx_upper_half(t: Any, plan: Plan) -> bool:
    if not plan.units.mx:
        return True
    streamed = t.l1_n + t.l1_m * (t.full_load == "none")
    slots = t.l1_buffers // 2 * streamed * min(t.l1_k, plan.step) * plan.units.a_type.bits // 8
    scales = streamed * min(t.scale_l1_k, plan.depth + MX_BLOCK) // MX_BLOCK
    return slots + scales + 4 * t.l1_n * plan.problem.bias <= plan.hw.buffers.l1 // 2


def _nominal_catlass(t: Any, plan: Plan) -> bool:
    buffers, size = plan.hw.buffers, plan.units.a_type.bits / 8
    in_l1 = size + plan.units.mx * t.scale_l1_k / t.l1_k / MX_BLOCK
    streamed = t.l1_n + t.l1_m * (t.full_load == "none")
    bias = plan.problem.bias * t.l1_n * DTYPES[plan.problem.bias_dtype].bits // 8
    held = (t.full_load == "a") * t.l1_m * plan.problem.k * in_l1
    return (
        t.l0_buffers * t.base_m * t.base_k * size <= buffers.l0a
        and t.l0_buffers * t.base_n * t.base_k * size <= buffers.l0b
        and 4 * t.l0c_buffers * t.l1_m * t.l1_n <= buffers.l0c
        and t.l1_buffers * streamed * t.l1_k * in_l1 + held + bias <= buffers.l1
        and (not plan.problem.bias or 4 * t.base_n <= buffers.bias_table)
    )


def _same_tile(t: Any, plan: Plan) -> bool:
    return (t.l1_m == t.base_m or plan.held_a) and (t.l1_n == t.base_n or plan.held_b)


def _blaze_full_load(t: Any, plan: Plan) -> bool:
    if t.full_load == "none" or t.scheduler == "streamk":
        return t.full_load == "none"
    if plan.units.a_type.bits <= 8:
        return t.full_load == "a" and t.l1_m == t.base_m
    return t.l1_m >= plan.units.m_max if t.full_load == "a" else t.l1_n >= plan.problem.n


def _blaze_unit_flag(t: Any, plan: Plan) -> bool:
    fused = t.output != "direct" and not plan.units.fixpipe_finishes
    return t.unit_flag == (not fused and not plan.iterbatch)


def _catlass_bypass(t: Any, plan: Plan) -> bool:
    a_once, b_once = t.l1_n >= plan.problem.n, t.l1_m >= plan.units.m_max
    return {"none": True, "a": a_once, "b": b_once, "both": a_once and b_once}[t.l2_bypass]


def _whole_rows(t: Any, plan: Plan) -> bool:
    c0 = plan.units.c0
    return plan.hw.paths.l0c_to_ub is not None or t.l1_m % c0 == t.l1_n % c0 == 0


def hivm_clauses(t: Any) -> dict[str, Any]:
    return {name: t[name] for name in HIVM_CLAUSES}


def _only_clauses(t: Any, plan: Plan) -> bool:
    clauses = Tiling(**hivm_clauses(t), fold_batch=False)
    try:
        return tile(plan.problem, clauses, plan.hw).plan.tiling == t.replace(fold_batch=False)
    except InputError:
        return False


RULES: dict[str, dict[str, Rule]] = {
    "any": {},
    "blaze": {
        "orders tiles as serpentine or streamk, in bands of rows": lambda t, p: (
            t.scheduler in ("serpentine", "streamk") and t.swizzle_direction == 0
        ),
        "splits K only with streamk": lambda t, p: t.split_k == 1 or t.scheduler == "streamk",
        "has one L0C buffer with streamk": lambda t, p: (
            t.scheduler != "streamk" or t.l0c_buffers == 1 or p.units.a_type.bits <= 8
        ),
        "has 1, 2 or 4 L1 buffers, and 2, 3 or 4 for MX": lambda t, p: (
            t.l1_buffers != (1 if p.units.mx else 3)
        ),
        "has two L0 buffers": lambda t, p: t.l0_buffers == 2,
        "has the unit flag on, and off for fusion and iterbatch": _blaze_unit_flag,
        "has the same tile in L1 as in L0": _same_tile,
        "has one L1 depth for A and B": lambda t, p: (
            t.l1_k_a == t.l1_k_b or (p.units.a_type.bits == 8 and not p.units.mx)
        ),
        "loads scales every whole number of L1 steps": lambda t, p: (
            not p.units.mx or t.scale_l1_k % t.l1_k == 0 or t.scale_l1_k >= p.depth
        ),
        "holds a whole operand, or for quantised types one stripe of A": _blaze_full_load,
        "hands tiles over in UB, one at a time": lambda t, p: (
            t.epilogue_p_tiles == 1 and (t.output != "gm" or p.hw.paths.l0c_to_ub is None)
        ),
        "takes base_n up to half the bias table": lambda t, p: (
            not p.problem.bias or 8 * t.base_n <= p.hw.buffers.bias_table
        ),
        "lays L1 out for the nominal tile": _nominal_l1,
        "keeps MX's odd slots in the upper half of L1": _mx_upper_half,
    },
    "catlass": {
        "orders tiles by swizzle": lambda t, p: t.scheduler == "swizzle",
        "does not cut up the last wave": lambda t, p: t.tail_m == t.tail_n == 1,
        "needs one L0C buffer for the unit flag": lambda t, p: (
            not t.unit_flag or t.l0c_buffers == 1
        ),
        "has the same tile in L1 as in L0": lambda t, p: (
            (t.l1_m, t.l1_n) == (t.base_m, t.base_n) and t.base_k <= t.l1_k
        ),
        "has one L1 depth for A and B": lambda t, p: t.l1_k_a == t.l1_k_b == t.l1_k,
        "loads scales every whole number of L1 steps": lambda t, p: (
            not p.units.mx or t.scale_l1_k % t.l1_k == 0
        ),
        "has up to 3 L1 stages with a bias": lambda t, p: t.l1_buffers + p.problem.bias <= 4,
        "has no B full load, K segments or iterbatch": lambda t, p: (
            t.full_load != "b" and not t.segment_k and not p.iterbatch
        ),
        "writes C directly where FixPipe can finish it": lambda t, p: (
            t.output == "direct" or not p.units.fixpipe_finishes
        ),
        "does not split K in a full load": lambda t, p: t.full_load == "none" or t.split_k == 1,
        "bypasses L2 only for an operand that one tile spans": _catlass_bypass,
        "needs sides of whole 32 bytes on the 910": _whole_rows,
        "needs the nominal tile to fit every buffer": _nominal_catlass,
    },
    "hivm": {"sets only block and process sizes, swizzle and epilogue tiles": _only_clauses},
}


def target_named(target: str | None, hw: Hardware) -> str:
    name = hw.library.target if target is None else str(target).lower()
    if name not in TARGETS:
        raise InputError(f"target = {target!r}: must be one of {', '.join(TARGETS)}")
    return name


def broken_rule(target: str, plan: Plan) -> str | None:
    """Why the target cannot build a plan, or None."""
    broken = (rule for rule, holds in RULES[target].items() if not holds(plan.tiling, plan))
    return next((f"{target} {rule}" for rule in broken), None)
