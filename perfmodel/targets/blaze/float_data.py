"""The TilingData and tiling keys of MatMulV3, BatchMatMulV3 and FusedMatMul."""

from __future__ import annotations

from perfmodel.arithmetic import round_up
from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze import structs
from perfmodel.targets.blaze.conditions import WINDOW
from perfmodel.targets.blaze.operators import FUSED, KeyParts, operator_of
from perfmodel.targets.blaze.structs import Struct, Values
from perfmodel.targets.blaze.values import cube_tiling, edges, shape_and_tile

BYPASSES = ("none", "a", "b", "both")  # in the order of L2CacheMode
_SEGMENTED_SLICE = 2048  # from this K up, a slice of an fp32 StreamK is summed in segments
_PADDED_COLUMNS, _WORKSPACE_TILE = 32, 256 * 256  # of StreamK's workspace, in elements
_BATCH_AXES = 4


def _common(plan: Plan) -> Values:
    problem, t = plan.problem, plan.tiling
    return shape_and_tile(plan) | {
        "mmadParam": problem.a_dtype == "hf32",
        "l2CacheDisable": BYPASSES.index(t.l2_bypass),
        "innerBatch": 0,
        "batchX3": problem.batch if problem.function.operand else 1,
    }


def _pipeline(plan: Plan) -> Values:
    problem, t = plan.problem, plan.tiling
    return {
        "usedCoreNum": t.cores_used,
        "mL1": t.l1_m,
        "nL1": t.l1_n,
        "kL1": t.l1_k_a if plan.held_b else t.l1_k_b,
        "skSingleCoreK": plan.slice_k if plan.split_tiles else problem.k,
        "mTailCnt": t.tail_m,
        "nTailCnt": t.tail_n,
        **edges(plan),
        "l1BufferNum": t.l1_buffers,
        "l0cDB": t.l0c_buffers,
        "ubDB": t.ub_buffers,
        # These three say that A is contiguous.
        "sliceM": t.base_m,
        "srcNdStride": 1,
        "rowStride": 1 if problem.trans_a else problem.k,
    }


def _pads_workspace(plan: Plan) -> bool:
    """As the library does, where every tile is sliced and FixPipe would write ragged rows."""
    m, n, t = plan.problem.m, plan.problem.n, plan.tiling
    ragged = n > 64 and n % 16 != 0 and m > 2 and m * n >= 256
    fits = t.base_m * round_up(t.base_n, _PADDED_COLUMNS) <= _WORKSPACE_TILE
    return ragged and fits and plan.depth == plan.slice_k


def _kernel(plan: Plan) -> KeyParts:
    problem, t = plan.problem, plan.tiling
    unbatched = problem.batch == 1  # BatchMatMulV3 has no keys for segments
    if plan.split_tiles:
        long_sum = problem.a_dtype == "fp32" and plan.slice_k >= _SEGMENTED_SLICE
        model = "streamk_segments" if long_sum and unbatched else "streamk"
        return {"model": model, "vector_cores": 2 if _pads_workspace(plan) else 0}
    key: KeyParts = {"full_load": t.full_load}
    if t.segment_k and unbatched:
        key["model"] = "segments"
    if plan.passes_through:
        key["vector_cores"] = 1 if problem.c_type.bits == 16 else 2
    return key


def _export(plan: Plan, struct: Struct, key: KeyParts, values: Values) -> str:
    problem, operator = plan.problem, operator_of(plan.problem)
    if operator is FUSED:  # only add and mul have a form that keeps a 16-bit sum in fp32
        keeps = problem.function.operand and problem.c_type.bits == 16 and not problem.round_first
        key = key | {"epilogue": problem.epilogue, "rounds_first": not keeps}
    return operator.export(plan, struct, key, _common(plan) | values)


def _tiled(plan: Plan, key: KeyParts) -> str:
    batch = plan.problem.batch
    struct = structs.BATCH if batch > 1 else structs.MATMUL
    return _export(plan, struct, _kernel(plan) | key, _pipeline(plan) | {"batchDimAll": batch})


def blaze(plan: Plan) -> str:
    return _tiled(plan, {"level": "tensor"})


def older(plan: Plan) -> str:
    """For the kernels on the library's own blocks, which came before Blaze."""
    fused_batches = plan.problem.batch > 1 and plan.problem.epilogue != "none"
    return _tiled(plan, {"level": "basic", "batches": "fused" if fused_batches else "plain"})


def _runs(plan: Plan) -> Values:
    return {"iterBatchL1": plan.tiling.iter_batch_l1, "iterBatchL0": plan.tiling.iter_batch_l0}


def iterbatch(plan: Plan) -> str:
    key = {"level": "basic", "batches": "iterbatch", "vector_cores": 2 * plan.hands_over}
    values = _runs(plan) | {"b": plan.problem.batch, "needNdDma": 0}
    return _export(plan, structs.ITERBATCH, key, values)


def batch_values(plan: Plan) -> Values:
    """The batch is the last of four axes. An operand's broadcast axis is 4 if it has none."""
    problem, last = plan.problem, _BATCH_AXES - 1
    values = _common(plan) | cube_tiling(plan) | _pipeline(plan) | _runs(plan)
    values |= {"kTailCnt": 1, "aswWindowLen": WINDOW, "biasBatchDimAll": 1}
    for operand, count in zip("abc", problem.planes, strict=True):
        values |= {f"{operand}BatchDim{axis}": 1 for axis in range(last)}
        values |= {f"{operand}BatchDim{last}": count, f"{operand}BatchDimAll": count}
    for operand, count in (("A", problem.batch_a), ("B", problem.batch_b)):
        values[f"broadcastAxis{operand}"] = last if plan.iterbatch and count == 1 else _BATCH_AXES
    return values


def broadcast(plan: Plan) -> str:
    shared = "a" if plan.problem.batch_a == 1 else "b"
    batches = f"iterbatch_shared_{shared}" if plan.iterbatch else "broadcast"
    key = {"level": "tensor", "batches": batches}
    return _export(plan, structs.BROADCAST, key, batch_values(plan))


def broadcast_by_api(plan: Plan) -> str:
    return _export(plan, structs.BROADCAST, {"level": "high"}, batch_values(plan))
