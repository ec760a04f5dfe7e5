"""The default tiling: that of the chip's own library, whether or not a library can build it."""

from __future__ import annotations

from functools import partial

from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.targets.blaze.cuts.choose import CUTTER
from perfmodel.targets.blaze.tiler.choose import TILER as VENDOR
from perfmodel.targets.blaze.tiler.groups import with_groups
from perfmodel.targets.blaze.weights import msd
from perfmodel.targets.blaze.weights.tiler import with_weights
from perfmodel.targets.catlass.square import TILER as SQUARE
from perfmodel.targets.fused import complete_fused
from perfmodel.tiler.complete import Tiled, Tiler, complete
from perfmodel.tiler.shape import Choice, Shape


def _square_or_streamk(shape: Shape, given: Choice) -> Choice:
    """The square tile is for whole sums. For StreamK only the vendor has a rule."""
    return (VENDOR if given.get("scheduler") == "streamk" else SQUARE).choose(shape, given)


_PUBLISHED = with_groups(with_weights(VENDOR))
_UNPUBLISHED = with_weights(SQUARE._replace(choose=_square_or_streamk))


def tiler_of(hw: Hardware) -> Tiler:
    return _PUBLISHED if hw.library.vendor_rules else _UNPUBLISHED


def library_notes(problem: Matmul, hw: Hardware) -> list[str]:
    """Sentences on where the vendor's library would run a kind of kernel that is not modelled."""
    return msd.notes(problem, hw)


def tile(problem: Matmul, tiling: Tiling | None, hw: Hardware) -> Tiled:
    given = tiling.given() if tiling else {}
    if problem.ranks > 1:
        return complete_fused(problem, given, hw, CUTTER, partial(complete, tiler=tiler_of(hw)))
    return complete(problem, given, hw, tiler_of(hw))
