"""A matmul's tensors in global memory."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.plan import Plan, operand_type
from perfmodel.problem.dtypes import MX_BLOCK, MX_PAIR, SCALE_BLOCK
from perfmodel.program.kernel import Kernel
from perfmodel.program.storage import Storage


def declare_tensors(kernel: Kernel, plan: Plan, task_count: int) -> dict[str, Storage]:
    """The inputs, named as `execute` takes them; C; and the workspaces. A comes first."""
    problem, units, t = plan.problem, plan.units, plan.tiling
    m, n, k, weights = problem.m, problem.n, problem.k, problem.weights
    a_planes, b_planes, c_planes = problem.planes
    a_layout, b_order = "DN" if problem.trans_a else "ND", "DN" if problem.trans_b else "ND"
    b_layout = b_order if problem.b_format == "ND" else "ZN" if problem.trans_b else "NZ"
    tensor = kernel.tensor
    tensor("a", (a_planes, m, k), units.a_type, a_layout, l2_bypass=t.l2_bypass in ("a", "both"))
    tensor("b", (b_planes, k, n), problem.b_type, b_layout, l2_bypass=t.l2_bypass in ("b", "both"))
    tensor("c", (c_planes, m, units.columns), problem.c_type, role="output")
    if units.mx:
        scales = 2 * units.scale_count(MX_PAIR)
        tensor("a_scale", (a_planes, m, scales), "e8m0", a_layout)
        tensor("b_scale", (b_planes, scales, n), "e8m0", b_order)
    if units.per_block:
        scales = units.scale_count(SCALE_BLOCK)
        tensor("a_scale", (a_planes, m, scales), "fp32", a_layout)
        tensor("b_scale", (b_planes, scales, ceil_div(n, SCALE_BLOCK)), "fp32", b_order)
    elif problem.descale != "none":
        factors = 1 if problem.descale == "per_tensor" else n
        # Where both FixPipe and the vector cores read the factors, each has its own copy.
        if plan.fixpipe_finishes:
            tensor("descale", (weights, 1, factors), "descale64")
        if plan.finishes_on_vector:
            tensor("vector_descale", (weights, 1, factors), "fp32")
    if problem.descale == "per_token":
        tensor("token_scale", (c_planes, m, 1), "fp32")
    if problem.bias:
        tensor("bias", (weights, 1, n), problem.bias_dtype)
    if problem.function.operand:
        tensor("operand", (c_planes, m, n), operand_type(problem))
    if units.mx_out:
        tensor("c_scale", (c_planes, m, ceil_div(units.columns, MX_BLOCK)), "e8m0", role="output")
    if plan.split_tiles:
        parts = ceil_div(plan.l1_rows, plan.rows) * ceil_div(plan.l1_columns, plan.columns)
        shape = (plan.split_tiles * parts * t.split_k, plan.rows, _pitch(plan))
        tensor("workspace", shape, plan.partial_type, role="workspace")
    if plan.hands_over and t.output == "gm":
        places = t.cores_used * plan.hand_over_slots if plan.relay_cycles else task_count
        shape = (places * plan.l0_batches, plan.rows, _pitch(plan))
        tensor("relay", shape, plan.accumulator, role="workspace")
    return {storage.name: storage for storage in kernel.storages}


def _pitch(plan: Plan) -> int:
    """A workspace's rows are padded to whole sectors, which FixPipe writes fastest."""
    per_sector = max(plan.hw.l2.sector // 4, 1)
    return ceil_div(plan.width, per_sector) * per_sector
