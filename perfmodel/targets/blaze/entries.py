"""The kernels of the vendor's operator library. Another is an entry in one of these lists."""

from __future__ import annotations

from perfmodel.kernels.family import Family
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze import in_place, syrk, transposed
from perfmodel.targets.blaze.experts import EXPERTS
from perfmodel.targets.blaze.floats import FUSED, UNFUSED
from perfmodel.targets.blaze.grouped import GROUPED
from perfmodel.targets.blaze.quantised import QUANTISED
from perfmodel.targets.blaze.weights.kernels import WEIGHTS
from perfmodel.targets.plain import is_plain
from perfmodel.targets.target import Choices, LibraryKernel
from perfmodel.tiler.shape import Choice

Serving = tuple[LibraryKernel, Choices]

KERNELS = (
    *(*FUSED, *UNFUSED, *QUANTISED, *GROUPED, *WEIGHTS, *EXPERTS),
    *(syrk.KERNEL, *in_place.KERNELS, *transposed.KERNELS),
)


def shortlist(problem: Matmul) -> tuple[LibraryKernel, ...]:
    """The list in which a problem's kernels are, if it has any."""
    if problem.syrk:
        return (syrk.KERNEL,)
    if problem.accumulate:
        return in_place.KERNELS
    if problem.trans_batch_a or problem.trans_batch_c:
        return transposed.KERNELS
    if problem.converts_weights:
        return EXPERTS if problem.groups else WEIGHTS
    if not is_plain(problem):  # an operator that no list above is for
        return ()
    if problem.groups:
        return GROUPED
    if problem.a_type.bits <= 8:
        return QUANTISED
    return UNFUSED if problem.epilogue == "none" else FUSED


def is_served(units: Family) -> bool:
    return any(kernel.takes(units) for kernel in shortlist(units.problem))


def kernel_for(units: Family, choice: Choice, given: Choice) -> Serving | None:
    """The first kernel for a problem that is of the kind of a partial tiling, and can have the
    given fields; and the values that its fields may have."""
    streamk, runs = choice.get("scheduler") == "streamk", choice.get("iter_batch_l1", 1) > 1
    wanted = {"full_load": choice.get("full_load", "none")} | given
    for kernel in shortlist(units.problem):
        if not kernel.takes(units):
            continue
        choices = kernel.choices(units)
        kind = "streamk" in choices["scheduler"], "iter_batch_l1" not in choices
        if kind == (streamk, runs) and all(v in choices.get(n, (v,)) for n, v in wanted.items()):
            return kernel, choices
    return None
