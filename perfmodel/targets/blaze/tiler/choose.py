"""Which of the vendor's tilers takes a problem, and which of its kernels that picks."""

from __future__ import annotations

from typing import Any

from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze.tiler import matmul, quant
from perfmodel.tiler.complete import DEPTHS, TAIL, TILE, Tiler
from perfmodel.tiler.iterbatch import iterbatch
from perfmodel.tiler.shape import Choice, QuantShape, Shape

_ORDER = ("scheduler", "grid_m", "swizzle_offset", "split_k", *TAIL)
_DEALING = (*_ORDER, "swizzle_direction", "tail_split", "full_load", "segment_k")


def _choose(shape: Shape, given: Choice) -> Choice:
    free = given.keys().isdisjoint((*TILE, *DEPTHS, *_DEALING, "iter_batch_l1"))
    if free and shape.problem.batch > 1 and shape.bits > 8 and (choice := iterbatch(shape)):
        return choice
    rules: Any = quant if isinstance(shape, QuantShape) else matmul
    may_split = given.keys().isdisjoint(_ORDER) and not given.get("segment_k")
    may_split = may_split and given.get("full_load", "none") == "none"
    if given.get("scheduler") == "streamk" or (may_split and rules.wants_streamk(shape)):
        return rules.streamk(shape)
    return rules.data_parallel(shape, given.get("full_load"))


def _published(plan: Plan) -> bool:
    """Fused, grouped and large batched problems go to operators whose tilers are not followed."""
    problem, units = plan.problem, plan.units
    fused = not problem.function.exact or units.mx_out
    batched = problem.batch > 1 and not plan.iterbatch and units.a_type.bits > 8
    return not (fused or batched or problem.groups)


TILER = Tiler(_choose, lambda shape, given: {}, _published)
