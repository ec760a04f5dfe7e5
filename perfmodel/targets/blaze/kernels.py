"""The target: the library's kernels, its tiler, and the reader of its TilingData."""

from __future__ import annotations

import re

from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.cuts.choose import CUTTER
from perfmodel.targets.blaze.entries import KERNELS, shortlist
from perfmodel.targets.blaze.mc2 import blocks_of, fused_kernel, read_cut, without_cut
from perfmodel.targets.blaze.reading import read
from perfmodel.targets.blaze.structs import Values
from perfmodel.targets.blaze.tiler.choose import TILER
from perfmodel.targets.blaze.tiler.groups import with_groups
from perfmodel.targets.blaze.weights.tiler import with_weights
from perfmodel.targets.fused import block_plan, block_problem, cut_family
from perfmodel.targets.target import Target
from perfmodel.tiler.shape import Choice

_TILER = with_groups(with_weights(TILER))


def _write_block(plan: Plan) -> str:
    block = block_plan(plan)
    return BLAZE.kernel_of(block).write(block)


def cut_and_block(members: Values, problem: Matmul, hw: Hardware) -> tuple[Choice, Matmul]:
    """The cut that RCSTiling's members give, and the problem that the matmul's TilingData is for.
    With a collective, that is the longest block."""
    blocks = blocks_of(members, problem)
    cut: Choice = {"comm_blocks": blocks} if blocks else {}
    if problem.ranks > 1:
        return cut, block_problem(cut_family(problem, cut, hw, CUTTER))
    return cut, problem


def _read(text: str, problem: Matmul, hw: Hardware) -> Choice | None:
    cut, block = cut_and_block(read_cut(text, problem), problem, hw)
    tile = read(without_cut(text), block, hw)
    if tile is None and cut and re.search("base_?m", text, re.IGNORECASE):
        raise InputError("holds RCSTiling's members, and a tile that is not TilingData")
    return (tile or {}) | cut if cut else tile


BLAZE: Target = Target(
    "blaze",
    "vendor",
    KERNELS,
    lambda hw: _TILER,
    read=_read,
    shortlist=shortlist,
    fused=(fused_kernel(_write_block),),
    cutter=CUTTER,
)
