"""The five operators by name, each mixed into a family."""

from __future__ import annotations

from functools import cache

from perfmodel.kernels.collectives.after import AllReduce, AllToAllOut, ReduceScatter
from perfmodel.kernels.collectives.before import AllGather, AllToAllIn
from perfmodel.kernels.collectives.fused import Fused
from perfmodel.kernels.family import Family

_OPERATORS: dict[str, type[Fused]] = {
    "all_gather": AllGather,
    "all_to_all_in": AllToAllIn,
    "reduce_scatter": ReduceScatter,
    "all_reduce": AllReduce,
    "all_to_all_out": AllToAllOut,
}


@cache
def fused_type(collective: str, family: type[Family]) -> type[Fused]:
    operator = _OPERATORS[collective]
    return type(operator.__name__ + family.__name__, (operator, family), {})
