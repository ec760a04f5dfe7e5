"""Which of the vendor's two rules cuts a problem."""

from __future__ import annotations

from perfmodel.kernels.collectives.fused import Fused
from perfmodel.machine.spec import Hardware
from perfmodel.problem.collectives import SUMMING
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.cuts.balanced import balanced_cut
from perfmodel.targets.blaze.cuts.older import OLDER_TILE, older_cut
from perfmodel.targets.fused import Cutter
from perfmodel.tiler.shape import Choice


def vendor_cut(problem: Matmul, hw: Hardware) -> list[int]:
    """The rows of each round, in order."""
    sums = problem.collective in SUMMING and problem.ranks in (4, 8)
    is_balanced = hw.library.vendor_rules and (problem.collective == "all_gather" or sums)
    cut = (balanced_cut if is_balanced else older_cut)(problem, hw)
    return cut.blocks(long_first=cut.cube_bound or problem.collective == "all_gather")


def _fixed_tile(family: Fused) -> Choice:
    """The 910B's fused kernels keep one tile, as long as a block has a wave of them."""
    hw = family.hw
    if hw.library.vendor_rules or family.tile_count(*OLDER_TILE) < hw.cores.cube:
        return {}
    return dict(zip(("base_m", "base_n"), OLDER_TILE, strict=True))


CUTTER = Cutter(vendor_cut, _fixed_tile)
