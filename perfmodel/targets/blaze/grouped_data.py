"""The TilingData and tiling keys of GroupedMatmul, with A, B and C each in one tensor."""

from __future__ import annotations

from perfmodel.kernels.plan import Plan
from perfmodel.problem.matmul import Matmul, group_numbers
from perfmodel.targets.blaze import structs
from perfmodel.targets.blaze.operators import KeyParts, operator_of
from perfmodel.targets.blaze.quant_data import quant_modes, scale_notes
from perfmodel.targets.blaze.structs import Struct, Values
from perfmodel.targets.blaze.values import cube_tiling, shape_and_tile

GROUP_TYPES = {"m": 0, "k": 2}
_LIST_TYPES = ("ends", "sizes", "pairs")
_FROM_GROUP_LIST = -1


def group_values(problem: Matmul) -> Values:
    return {
        "groupNum": len(problem.group_sizes),
        "groupType": GROUP_TYPES[problem.group_axis],
        "groupListType": _LIST_TYPES.index(problem.group_list),
        "singleX": 1,
        "singleW": 1,
        "singleWeight": 1,
        "singleY": 1,
        "hasBias": problem.bias,
        "isBias": problem.bias,
        "activeType": 0,
    }


def group_shapes(problem: Matmul) -> Values:
    values = {f"{axis}List[0]": problem[axis] for axis in "mkn"}
    return values | {f"{problem.group_axis}List[0]": _FROM_GROUP_LIST}


def group_list_note(problem: Matmul) -> str:
    listed = ", ".join(map(str, group_numbers(problem.groups or "")))
    return f"the input groupList is {{{listed}}}"


def _export(plan: Plan, struct: Struct, key: KeyParts, values: Values) -> str:
    problem = plan.problem
    notes = [group_list_note(problem)]
    notes += scale_notes(problem) if plan.units.a_type.bits <= 8 else []
    return operator_of(problem).export(plan, struct, key, group_values(problem) | values, *notes)


def floats(plan: Plan) -> str:
    t = plan.tiling
    values = cube_tiling(plan)
    values |= {"coreNum": t.cores_used, "mTailCnt": t.tail_m, "nTailCnt": t.tail_n}
    values |= {"weightNoL2Cache": t.l2_bypass == "b"}
    return _export(plan, structs.GROUPED, {}, values)


def _quantised(plan: Plan) -> Values:
    modes = zip(("aQuantMode", "bQuantMode"), quant_modes(plan.problem), strict=True)
    return group_shapes(plan.problem) | dict(modes)


def mx(plan: Plan) -> str:
    t = plan.tiling
    values = _quantised(plan) | shape_and_tile(plan) | {"kAL1": t.l1_k_a, "kBL1": t.l1_k_b}
    values |= dict.fromkeys(("scaleKAL1", "scaleKBL1"), t.scale_l1_k)
    values |= {"dbL0C": t.l0c_buffers, "l1BufferStage": t.l1_buffers}
    return _export(plan, structs.GROUPED_MX, {"kernel": "cube"}, values)


def quantised(plan: Plan) -> str:
    """For the kernels that take a TCubeTiling."""
    kernel = {"per_token": "mix", "per_block": "per_block"}.get(plan.problem.descale, "cube")
    values = _quantised(plan) | cube_tiling(plan)
    return _export(plan, structs.GROUPED_QUANT, {"kernel": kernel}, values)
