"""What a vector core does with quantised weights: load a block, convert it and send it on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts.context import Buffers, Context
from perfmodel.kernels.schedule import Extents
from perfmodel.problem.matmul import Matmul
from perfmodel.program import isa
from perfmodel.program.body import Body
from perfmodel.program.scalars import Span, Value, minimum
from perfmodel.program.storage import Allocation, View
from perfmodel.program.vector import VectorFunction
from perfmodel.replay import replayed, settled

_any = replayed(lambda column: bool(np.any(column)))


@dataclass(frozen=True, eq=False)
class Conversion:
    """Kernels share a draft only if they share this object."""

    function: VectorFunction  # of a block of weights, and then its factors
    factors: dict[str, Any]  # the type of each tensor of scales or offsets
    group: int = 0  # the K under one factor; 0 for all of it
    by_column: bool = True  # or else one factor serves a whole matrix


def conversion_of(extents: Extents) -> Conversion:
    """That of a family that extends `Converting`."""
    return cast(Conversion, settled(cast(Any, extents.units).conversion))


def factors_turned(problem: Matmul) -> bool:
    """Groups of scales lie as their weights do, but experts' are always [groups, n]."""
    return problem.trans_b and not (problem.groups and problem.antiquant == "per_group")


class Blocks(NamedTuple):
    """How a vector core cuts up its work."""

    columns: int
    load_k: int  # of one load from GM
    slots: int  # for those loads
    piece_k: int  # of one conversion
    results: int = 2  # slots for those


def ub_buffers(x: Extents, blocks: Blocks, fractals: bool) -> Buffers:
    """With `fractals`, the conversion stores its result in the order that L1 takes."""
    conversion, turned = conversion_of(x), x.problem.trans_b
    plain = isa.DN if turned else isa.ND
    loaded = (blocks.slots, blocks.load_k, blocks.columns)
    converted = (blocks.results, round_up(blocks.piece_k, x.units.k_padding), blocks.columns)
    order = (isa.ZN if turned else isa.NZ) if fractals else plain
    buffers = {
        "ub_b": Allocation(isa.UB, loaded, x.problem.b_type, plain),
        "ub_converted": Allocation(isa.UB, converted, x.units.b_type, order),
    }
    # A load may start within a group.
    groups = ceil_div(blocks.load_k - 1, conversion.group) + 1 if conversion.group else 1
    of_factors = isa.DN if factors_turned(x.problem) else isa.ND
    for name, dtype in conversion.factors.items() if conversion.by_column else ():
        shape = (blocks.slots, groups, blocks.columns)
        buffers[f"ub_{name}"] = Allocation(isa.UB, shape, dtype, of_factors)
    return buffers


class Loaded(NamedTuple):
    """A block of weights in UB."""

    slot: Value
    columns: Span
    phase: Value  # how far into a group of scales it starts


class Converter:
    """One vector core's pipeline. Each call of `body` works on one matrix, from one K onwards.

    `steps` are the distances along K at which its loads and pieces start.
    """

    def __init__(
        self, context: Context, body: Body, plane: Value, k_start: Any, steps: tuple[int, ...]
    ) -> None:
        self.gm, self.chip, self.body, self.plane = context.gm, context.chip, body, plane
        self.conversion = conversion_of(context.schedule)
        self.padding = context.schedule.units.k_padding
        self.inputs = context.ring("mte2", "vector", self.chip["ub_b"].shape[0])
        self.outputs = context.ring("vector", "mte3", self.chip["ub_converted"].shape[0])
        self.k_start, self.first_group, self.phase = body.argument(k_start), 0, 0
        self.aligned = True  # every piece starts where a group does
        if group := self.conversion.group:
            self.first_group = body.argument(k_start // group)
            if _any(k_start % group):
                self.phase, self.aligned = body.argument(k_start % group), False
            self.aligned = self.aligned and not any(step % group for step in steps)

    def load(self, k: Span, columns: Span, with_factors: Value = True) -> Loaded:
        body, group = self.body, self.conversion.group
        slot = self.inputs.acquire(body)
        body.copy(self.chip["ub_b"][slot], self.gm["b"][self.plane, k + self.k_start, columns])
        groups, phase = Span(0, 1), 0
        if group:
            start = k.offset + self.phase
            phase = 0 if self.aligned else start % group
            groups = Span(self.first_group + start // group, ceil_div(phase + k.size, group))
        for name in self.conversion.factors if self.conversion.by_column else ():
            with body.when(with_factors):
                body.copy(self.chip[f"ub_{name}"][slot], self.gm[name][self.plane, groups, columns])
        self.inputs.publish(body)
        return Loaded(slot, Span(0, columns.size), phase)

    def release(self) -> None:
        """After the last piece of a load."""
        self.inputs.release(self.body)

    def send(self, loaded: Loaded, k: Span, destination: View) -> None:
        """Convert some K of a load, and copy it to L1 or to GM."""
        body, group = self.body, self.conversion.group
        slot = self.outputs.acquire(body)
        if self.aligned:
            self._convert(loaded, k, slot, 0)
        else:  # first the rest of the group within which it starts
            start = loaded.phase + k.offset
            head = minimum(round_up(start, group) - start, k.size)
            with body.when(head):
                self._convert(loaded, Span(k.offset, head), slot, 0)
            with body.when(k.size > head):
                self._convert(loaded, Span(k.offset + head, k.size - head), slot, head)
        self.outputs.publish(body)
        depth = round_up(k.size, self.padding)
        converted = self.chip["ub_converted"][slot, Span(0, depth), loaded.columns]
        body.copy(destination, converted)
        self.outputs.release(body)

    def _convert(self, loaded: Loaded, k: Span, slot: Value, to: Value) -> None:
        conversion, group, columns = self.conversion, self.conversion.group, loaded.columns
        groups = Span(0, 1)
        if group:
            groups = Span((loaded.phase + k.offset) // group, ceil_div(k.size, group))
        inputs = [
            self.chip[f"ub_{name}"][loaded.slot, groups, columns]
            if conversion.by_column
            else self.gm[name][self.plane, 0, 0]
            for name in conversion.factors
        ]
        result = self.chip["ub_converted"][slot, Span(to, round_up(k.size, self.padding)), columns]
        weights = self.chip["ub_b"][loaded.slot, k, columns]
        self.body.vector(conversion.function, result, weights, *inputs)
