"""The kernels of the vendor's operator library. Another is an entry in one of these lists."""

from __future__ import annotations

from perfmodel.kernels.family import Family
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.floats import FUSED, UNFUSED
from perfmodel.targets.blaze.grouped import GROUPED
from perfmodel.targets.blaze.quantised import QUANTISED
from perfmodel.targets.target import Choices, LibraryKernel
from perfmodel.tiler.shape import Choice

Serving = tuple[LibraryKernel, Choices]

KERNELS = (*FUSED, *UNFUSED, *QUANTISED, *GROUPED)


def shortlist(problem: Matmul) -> tuple[LibraryKernel, ...]:
    """The list in which a problem's kernels are, if it has any."""
    if problem.groups:
        return GROUPED
    if problem.a_type.bits <= 8:
        return QUANTISED
    return UNFUSED if problem.epilogue == "none" else FUSED


def serving(units: Family) -> list[Serving]:
    """The kernels that take a problem, each with the values that its fields may have."""
    return [(k, k.choices(units)) for k in shortlist(units.problem) if not k.unmet_need(units)]


def kernel_for(kernels: list[Serving], choice: Choice, given: Choice) -> Serving | None:
    """The first that is of the kind of a partial tiling, and can have the given fields."""
    streamk, runs = choice.get("scheduler") == "streamk", choice.get("iter_batch_l1", 1) > 1
    wanted = {"full_load": choice.get("full_load", "none")} | given
    for kernel, choices in kernels:
        kind = "streamk" in choices["scheduler"], "iter_batch_l1" not in choices
        has_values = all(value in choices.get(name, (value,)) for name, value in wanted.items())
        if kind == (streamk, runs) and has_values:
            return kernel, choices
    return None
