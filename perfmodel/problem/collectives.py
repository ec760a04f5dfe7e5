"""What a collective asks of a problem's other fields, and which rows its rounds cut."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from perfmodel.problem.dtypes import MX_BLOCK, SCALE_BLOCK

if TYPE_CHECKING:
    from perfmodel.problem.matmul import Matmul

Collective = Literal[
    "none", "all_gather", "reduce_scatter", "all_reduce", "all_to_all_in", "all_to_all_out"
]
BEFORE = ("all_gather", "all_to_all_in")  # these move A; the others move C
SUMMING = ("reduce_scatter", "all_reduce")
SHARDED = ("all_gather", "reduce_scatter")  # each rank owns m / ranks rows
_SUMMED_TYPES = ("fp16", "bf16", "fp32", "int32")
_NEVER_FUSED = ("trans_a", "trans_batch_a", "trans_batch_c", "syrk", "accumulate")


def cut_rows(problem: Matmul) -> int:
    """The rows that `comm_blocks` add up to."""
    return problem.m // problem.ranks if problem.collective in SHARDED else problem.m


def check_collective(problem: Matmul) -> None:
    """Once the shape and the types are resolved."""
    name, ranks = problem.collective, problem.ranks
    if name == "none":
        if ranks > 1:
            raise ValueError(f"ranks = {ranks}: must be 1 without a collective")
        return
    if ranks < 2:
        raise ValueError(f"ranks = {ranks}: must be 2 or more for {name}")
    if problem.groups:
        raise ValueError(f"groups = {problem.groups}: a grouped matmul with {name} is not modelled")
    if problem.batch > 1:
        raise ValueError(f"batch = {problem.batch}: must be 1 with {name}; count its rows in m")
    for switch in _NEVER_FUSED:
        if problem[switch]:
            raise ValueError(f"{switch} = true: must be false with {name}")
    _check_shares(problem)
    if name in SUMMING and problem.c_dtype not in _SUMMED_TYPES:
        raise ValueError(f"c_dtype = {problem.c_dtype}: {name} sums {', '.join(_SUMMED_TYPES)}")
    if name in SUMMING and problem.epilogue not in ("none", "add"):
        limit = f"must be none or add, since {name} sums what each rank has finished"
        raise ValueError(f"epilogue = {problem.epilogue}: {limit}")
    if name == "all_to_all_out" and problem.c_type.is_mx:
        raise ValueError(f"c_dtype = {problem.c_dtype}: {name} does not send MX scales")
    if (
        name == "all_to_all_in"
        and problem.descale == "per_block"
        and problem.m % problem.scale_block_m
    ):
        raise ValueError(f"m = {problem.m}: must be a multiple of scale_block_m, 128, for {name}")


def _check_shares(problem: Matmul) -> None:
    """Each rank has an equal share of one axis, which holds whole blocks of scales."""
    per_block, unit = problem.descale == "per_block", 1
    if problem.collective == "all_to_all_in":
        axis, unit = "k", SCALE_BLOCK if per_block else MX_BLOCK if problem.a_type.is_mx else 1
    elif problem.collective == "all_to_all_out":
        axis, unit = "n", 1 + problem.function.gated
    elif problem.collective in SHARDED:
        axis = "m"
        if per_block and problem.collective == "all_gather":
            unit = problem.scale_block_m
    else:
        return
    if problem[axis] % (problem.ranks * unit):
        multiple = f"ranks, {problem.ranks},"
        if unit > 1:
            multiple = f"{unit} × ranks, {unit * problem.ranks},"
        raise ValueError(
            f"{axis} = {problem[axis]}: must be a multiple of {multiple} for {problem.collective}"
        )
