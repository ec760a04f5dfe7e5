"""Members that the structs of several operators share."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.parts.dealing import evened
from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze.structs import Values

MOST_SCALE_STEPS = 127


def edges(plan: Plan) -> Values:
    """How many of the last tiles along each axis are evened out, and their side if any are."""
    problem, t, values = plan.problem, plan.tiling, {}
    for axis, unit in (("m", plan.units.m), ("n", plan.units.n)):
        extent, side = problem[axis], t[f"l1_{axis}"]
        count = min(t[f"even_{axis}"], ceil_div(extent, side))
        values[f"{axis}BaseTailSplitCnt"] = count
        values[f"{axis}TailMain"] = evened(extent, side, count, unit)[1] if count > 1 else 0
    return values


def shape_and_tile(plan: Plan) -> Values:
    problem, t = plan.problem, plan.tiling
    shape = {"m": problem.m, "n": problem.n, "k": problem.k}
    return shape | {"baseM": t.base_m, "baseN": t.base_n, "baseK": t.base_k}


def cube_tiling(plan: Plan) -> Values:
    """A TCubeTiling. It counts L1's depths in steps of baseK, over all buffers."""
    problem, t = plan.problem, plan.tiling
    a_steps = ceil_div(problem.k if plan.held_a else t.l1_k_a, t.base_k)
    b_steps = ceil_div(t.l1_k_b, t.base_k)
    return {
        "usedCoreNum": t.cores_used,
        "M": problem.m,
        "N": problem.n,
        "Ka": problem.k,
        "Kb": problem.k,
        "singleCoreK": problem.k,
        "singleCoreM": min(t.base_m, problem.m),
        "singleCoreN": min(t.base_n, problem.n),
        "baseM": t.base_m,
        "baseN": t.base_n,
        "baseK": t.base_k,
        "stepM": 1,
        "stepN": 1,
        "stepKa": a_steps,
        "stepKb": b_steps,
        "depthA1": a_steps * (1 if plan.held_a else t.l1_buffers),
        "depthB1": b_steps * t.l1_buffers,
        "dbL0A": t.l0_buffers,
        "dbL0B": t.l0_buffers,
        "dbL0C": t.l0c_buffers,
        "isBias": problem.bias,
        "iterateOrder": 0,
    }


def scale_steps(plan: Plan) -> Values:
    """A TCubeTiling has a byte each for the L1 steps in a load of A's and of B's MX scales, and
    one each for their tiles along M and N."""
    if not plan.units.mx:
        return {}
    t = plan.tiling
    steps = (ceil_div(t.scale_l1_k, depth) for depth in (t.l1_k_a, t.l1_k_b))
    return {"mxTypePara": int.from_bytes((*steps, 1, 1), "little")}
