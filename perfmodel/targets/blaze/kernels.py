"""The target: the library's kernels, its tiler, and the reader of its TilingData."""

from __future__ import annotations

from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.cuts.choose import CUTTER
from perfmodel.targets.blaze.entries import KERNELS, shortlist
from perfmodel.targets.blaze.mc2 import fused_kernel, read_cut
from perfmodel.targets.blaze.reading import read
from perfmodel.targets.blaze.tiler.choose import TILER
from perfmodel.targets.blaze.weights.tiler import with_weights
from perfmodel.targets.fused import block_plan, block_problem, cut_family
from perfmodel.targets.target import Target
from perfmodel.tiler.shape import Choice

_TILER = with_weights(TILER)


def _write_block(plan: Plan) -> str:
    block = block_plan(plan)
    return BLAZE.kernel_of(block).write(block)


def _read(text: str, problem: Matmul, hw: Hardware) -> Choice | None:
    """With a collective, the matmul's TilingData is that of the longest block."""
    cut = read_cut(text, problem)
    if problem.ranks == 1:
        return read(text, problem, hw)
    fields = {"comm_blocks": cut} if cut else {}
    tile = read(text, block_problem(cut_family(problem, fields, hw, CUTTER)), hw)
    return (tile or {}) | fields or None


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
