"""The vendor's fused operators (MC2, in ops-transformer): what they take, and their TilingData.

Each runs one of the library's matmul kernels on block after block. Its own struct, RCSTiling, holds
the cut as `tileCnt` equal blocks and then `tailCnt` of `tailM` rows.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.problem.collectives import SHARDED, cut_rows
from perfmodel.problem.matmul import Matmul, runs_text
from perfmodel.targets.blaze.structs import Values
from perfmodel.targets.target import LibraryKernel, Purpose

_OPERATORS = {
    "all_gather": "AllGatherMatmulV2",
    "reduce_scatter": "MatmulReduceScatterV2",
    "all_reduce": "MatmulAllReduce",
    "all_to_all_in": "AlltoAllMatmul",
    "all_to_all_out": "MatmulAlltoAll",
}
_MOST_ROUNDS = 16
CUT_MEMBERS = ("rankDim", "tileCnt", "tailM", "tailCnt", "rankM", "rankN", "rankK")
_CUT_MEMBER = re.compile(rf"\b({'|'.join(CUT_MEMBERS)})\b[\"' \t]*[=:][ \t]*(\d{{1,10}})\b")


def _runs(units: Any) -> list[tuple[int, int]]:
    """The rows and the count of each run of equal blocks."""
    return [(size, len(list(run))) for size, run in groupby(rows.size for rows in units.cuts)]


def _takes_types(u: Any) -> bool:
    family, name = u.a_type.family, u.problem.collective
    only_for = {"int8": ("all_reduce",), "mxfp4": _OPERATORS.keys() - {"all_gather"}}
    return family not in ("fp32", "hf32") and name in only_for.get(family, _OPERATORS)


NEEDS = {
    Purpose("is for the 950"): lambda u: u.hw.library.vendor_rules,
    "has no fp32, int8 only with all_reduce, and no mxfp4 with all_gather": _takes_types,
    "converts only integer weights, and only with all_reduce": lambda u: (
        not u.problem.converts_weights
        or (u.problem.collective == "all_reduce" and u.problem.antiquant != "none")
    ),
    "gives fp16, bf16 or fp32": lambda u: u.problem.c_dtype in ("fp16", "bf16", "fp32"),
    "has no epilogue": lambda u: u.problem.epilogue == "none",
    "takes k from 256 to 65534 with a gather or a scatter": lambda u: (
        u.problem.collective not in SHARDED or 256 <= u.problem.k < 65535
    ),
    "takes a power of two for ranks, and at most 16 in an all-to-all": lambda u: (
        u.problem.ranks.bit_count() == 1
        and (u.problem.ranks <= 16 or not u.problem.collective.startswith("all_to_all"))
    ),
}
CUTS = {
    f"takes at most {_MOST_ROUNDS} comm_blocks": lambda u: len(u.cuts) <= _MOST_ROUNDS,
    "takes equal comm_blocks, and at most one other at either end": lambda u: (
        len(runs := _runs(u)) == 1 or (len(runs) == 2 and min(count for _, count in runs) == 1)
    ),
    "takes a gather's odd block last": lambda u: (
        u.problem.collective != "all_gather" or len(runs := _runs(u)) == 1 or runs[-1][1] == 1
    ),
}


def fused_kernel(write_block: Callable[[Plan], str]) -> LibraryKernel:
    """`write_block` exports the matmul of a plan's longest block."""

    def write(plan: Plan) -> str:
        return "\n".join([write_block(plan), *_cut_lines(plan)])

    return LibraryKernel(
        name="the fused operator",
        source="ops-transformer/mc2",
        write=write,
        needs=NEEDS,
        cuts=CUTS,
        choices=lambda u: {"output": ("direct",)} if u.fixpipe_finishes else {},
        own_depths=lambda u: True,  # its matmul kernel decides on these three
        converts_weights=True,
        evens_edges=True,
    )


def _cut_lines(plan: Plan) -> list[str]:
    problem, ((_, count), *tail) = plan.problem, _runs(plan.units)
    tail_rows, tail_count = tail[0] if tail else (0, 0)
    rank_m = cut_rows(problem) if problem.collective == "all_gather" else problem.m
    members = {
        "rankDim": problem.ranks,
        "tileCnt": count,
        "tailM": tail_rows,
        "tailCnt": tail_count,
    }
    members |= {"rankM": rank_m, "rankN": problem.n, "rankK": problem.k}
    return [
        f"// in RCSTiling, for {_OPERATORS[problem.collective]}: blocks {plan.tiling.comm_blocks}",
        "// the matmul above is the longest block's; give the others its tile, with their own rows",
        *(f"{name} = {value};" for name, value in members.items()),
    ]


def read_cut(text: str, problem: Matmul) -> Values:
    """RCSTiling's members in a text."""
    named = [kind for kind, name in _OPERATORS.items() if re.search(rf"\b{name}\b", text)]
    values = {name: int(value) for name, value in _CUT_MEMBER.findall(text)}
    if problem.ranks > 1 and named and problem.collective not in named:
        raise InputError(
            f"its TilingData is for {named[0]}; the problem has collective = {problem.collective}"
        )
    return values


def without_cut(text: str) -> str:
    """The matmul's own members. RCSTiling's tailM would be taken for the field tail_m."""
    return _CUT_MEMBER.sub("", text) if "tileCnt" in text else text


def blocks_of(values: Values, problem: Matmul) -> str | None:
    """The `comm_blocks` that RCSTiling's members give, if they are there."""
    if "tileCnt" not in values:
        return None
    if (ranks := values.get("rankDim", problem.ranks)) != problem.ranks or ranks == 1:
        raise InputError(
            f"its TilingData has rankDim = {ranks}; the problem has ranks = {problem.ranks}"
        )
    count, tails, tail = values["tileCnt"], values.get("tailCnt", 0), values.get("tailM", 0)
    rest = cut_rows(problem) - tails * tail
    if not 0 < count <= rest or rest % count or count + tails > _MOST_ROUNDS:
        stated = f"tileCnt = {count}, tailCnt = {tails}, tailM = {tail}"
        raise InputError(
            f"{stated}: these do not cut {cut_rows(problem)} rows into up to {_MOST_ROUNDS} blocks"
        )
    return runs_text([rest // count] * count + [tail] * tails)
