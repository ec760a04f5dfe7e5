"""Which of the vendor's tilers takes a problem, and which of its kernels that picks."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

from perfmodel.arithmetic import round_up
from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze.entries import is_served, kernel_for
from perfmodel.targets.blaze.operators import FUSED, MATMUL, operator_of
from perfmodel.targets.blaze.quant_conditions import bypasses_b, weights_in_lines
from perfmodel.targets.blaze.tiler import batches, fused, matmul, quant, syrk, transposed
from perfmodel.targets.target import Choices, LibraryKernel
from perfmodel.tiler.complete import DEPTHS, TAIL, TILE, Tiler
from perfmodel.tiler.shape import Choice, QuantShape, Shape

_ORDER = ("scheduler", "grid_m", "swizzle_offset", "split_k", *TAIL)
DEALING = (*_ORDER, "swizzle_direction", "tail_split", "full_load", "segment_k")
# Fields that a kernel may fix, whatever its tiler writes.
_PIPELINE = (
    *("scheduler", "base_k", "l1_buffers", "l0c_buffers", "ub_buffers", "unit_flag"),
    *("output", "segment_k", "l2_bypass", *TAIL),
)


def _proposals(shape: Shape, given: Choice) -> Iterator[Choice]:
    """What the tilers would choose, best first. The last suits any problem."""
    if shape.problem.syrk:
        yield syrk.choose(shape)
        return
    if shape.problem.trans_batch_c and given.keys().isdisjoint(DEALING) and is_served(shape.units):
        yield transposed.choose(shape)
    floats = fused if operator_of(shape.problem) is FUSED and is_served(shape.units) else matmul
    rules: Any = quant if isinstance(shape, QuantShape) else floats
    may_split = given.keys().isdisjoint(_ORDER) and not given.get("segment_k")
    may_split = may_split and given.get("full_load", "none") == "none"
    if given.get("scheduler") == "streamk":
        yield rules.streamk(shape)
        return
    if may_split and rules.wants_streamk(shape):
        yield rules.streamk(shape)
    free = given.keys().isdisjoint((*TILE, *DEPTHS, *DEALING, "iter_batch_l1"))
    free = free and given.get("slicing", "equal") == "equal"
    if free and shape.problem.batch > 1 and rules is floats:
        yield from filter(None, [batches.runs(shape)])
        yield from batches.tiled(shape)
        return
    yield rules.data_parallel(shape, given.get("full_load"))
    if "full_load" not in given:
        yield rules.data_parallel(shape, "none")


def as_run(kernel: LibraryKernel, choices: Choices, choice: Choice, shape: Shape) -> Choice:
    """The tiler's choice, with what the kernel fixes or decides for itself."""
    units, own = shape.units, dict(choice)
    if own["base_n"] % units.n:  # an MX result is cut in whole blocks of its scales
        own = {name: own[name] for name in ("base_m", "full_load") if name in own}
        own |= {"base_n": round_up(choice["base_n"], units.n), "tail_m": 1, "tail_n": 1}
    for name in _PIPELINE:
        values = choices.get(name)
        if values and (len(values) == 1 or own.get(name, values[0]) not in values):
            own[name] = values[0]
    if not kernel.evens_edges:
        own["even_m"] = own["even_n"] = 1
    if choices["l2_bypass"] == ("none", "b") and not shape.problem.groups:
        own_weights = shape.problem.batch_b == shape.problem.batch and weights_in_lines(units)
        own["l2_bypass"] = "b" if own_weights and bypasses_b(own, units) else "none"
    settled = kernel.settle({"l1_m": own["base_m"], "l1_n": own["base_n"]} | own, units)
    if "scale_l1_k" in settled and "scale_l1_k" in own:
        settled["scale_l1_k"] = min(settled["scale_l1_k"], own["scale_l1_k"])
    return own | settled


def _choose(shape: Shape, given: Choice) -> Choice:
    proposals = _proposals(shape, given)
    first = next(proposals)
    if operator_of(shape.problem) is MATMUL:  # its kernels run whatever its tiler writes
        return first
    for choice in chain([first], proposals):
        if found := kernel_for(shape.units, choice, given):
            return as_run(*found, choice, shape)
        if choice is first and not is_served(shape.units):
            break
    return first


def _published(plan: Plan) -> bool:
    """Of the operators that take an epilogue, only FusedMatMul's tiler is followed."""
    problem = plan.problem
    special = problem.syrk or problem.trans_batch_a or problem.trans_batch_c or problem.accumulate
    if special or operator_of(problem) is FUSED:
        return is_served(plan.units)
    return problem.function.exact and not plan.units.mx_out


TILER = Tiler(_choose, lambda shape, given: {}, _published)
