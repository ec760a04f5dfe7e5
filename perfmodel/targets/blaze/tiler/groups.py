"""Which of GroupedMatmul's tilers takes a problem. They run on the host, which knows how many
groups there are and their sum, but not their sizes."""

from __future__ import annotations

from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze.entries import is_served, kernel_for
from perfmodel.targets.blaze.tiler import experts, float_groups, quant_groups
from perfmodel.targets.blaze.tiler.choose import DEALING, as_run
from perfmodel.tiler.complete import Tiler
from perfmodel.tiler.shape import Choice, QuantShape, Shape

_CUTS = (*DEALING, "even_m", "even_n", "dealing", "slicing", "iter_batch_l1")


def _choose(shape: Shape) -> Choice:
    if shape.problem.converts_weights:
        return experts.choose(shape)
    if isinstance(shape, QuantShape):
        return quant_groups.choose(shape)
    return float_groups.choose(shape)


def with_groups(tiler: Tiler) -> Tiler:
    """A tiler that is left with the groups that the library has no kernel for, and with those
    that the user cuts up in another way."""

    def choose(shape: Shape, given: Choice) -> Choice:
        grouped = shape.problem.groups and given.keys().isdisjoint(_CUTS)
        if grouped and (found := kernel_for(shape.units, {}, {})):
            return as_run(*found, {"cores_used": shape.cores} | _choose(shape), shape)
        return tiler.choose(shape, given)

    def published(plan: Plan) -> bool:
        return is_served(plan.units) if plan.problem.groups else tiler.published(plan)

    return Tiler(choose, tiler.order, published)
