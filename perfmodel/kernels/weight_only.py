"""Weight-only: A has 16 bits, and the vector cores turn 4- or 8-bit weights into its type."""

from __future__ import annotations

from functools import lru_cache, partial
from math import ceil
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError
from perfmodel.kernels.converting import Converting
from perfmodel.kernels.family import Product, Work
from perfmodel.kernels.parts import grid
from perfmodel.kernels.parts.conversion import Conversion, factors_turned
from perfmodel.kernels.parts.converted import ConvertedB
from perfmodel.kernels.parts.feeds import Feed, FeedA
from perfmodel.kernels.parts.functions import least_cycles
from perfmodel.kernels.parts.prefetch import PrefetchedA, prefetch_size
from perfmodel.kernels.parts.strips import StripsB, in_strips
from perfmodel.kernels.parts.tasks import Tasks
from perfmodel.kernels.schedule import Extents, Schedule
from perfmodel.kernels.tensors import E8M0, Arrays, Tensor
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import MX_BLOCK, DType
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import narrow, widen
from perfmodel.program.vector import VectorFunction


def dequantise(
    weights: np.ndarray,
    scale: np.ndarray,
    offset: np.ndarray | None = None,
    *,
    group: int,
    sum_type: DType | None,
) -> np.ndarray:
    """(weights + offset) · scale, before it is rounded. Axis -2 is K, in groups of `group`."""

    def spread(factors: np.ndarray) -> np.ndarray:
        if factors.shape[-2] == 1:
            return factors
        return factors.repeat(group, axis=-2)[..., : weights.shape[-2], :]

    if offset is not None:
        weights = weights + spread(offset)
        weights = widen(narrow(weights, sum_type)) if sum_type else weights
    return weights * spread(scale)


def _group(problem: Matmul) -> int:
    """The K under one scale, or 0 for all of it."""
    if problem.b_type.is_mx:
        return MX_BLOCK
    return problem.group_size if problem.antiquant == "per_group" else 0


Pairs = tuple[tuple[str, Any], ...]  # a dict's items, which can be a key


@lru_cache(256)
def _conversion(
    factors: Pairs, group: int, by_column: bool, sum_type: DType | None, **counts: Pairs
) -> Conversion:
    apply = partial(dequantise, group=group, sum_type=sum_type)
    operations: dict[str, Any] = {kind: dict(pairs) for kind, pairs in counts.items()}
    function = VectorFunction("dequantise", apply, **operations, counts_casts=True)
    return Conversion(function, dict(factors), group, by_column)


class WeightOnly(Converting):
    def __init__(self, problem: Matmul, hw: Hardware) -> None:
        super().__init__(problem, hw)
        if problem.b_type.is_mx and problem.b_type.family not in hw.cube.rate:
            raise InputError(f"b_dtype = {problem.b_dtype}: {hw.name} converts only int8 and int4")
        self.b_type, self.through_gm = self.a_type, hw.paths.ub_to_l1 is None
        self.operand_feeds = (FeedA, StripsB if self.through_gm else ConvertedB)
        # The kernel that goes through GM works out bf16 in fp32, and so rounds it only once.
        self.in_fp32 = self.through_gm and problem.a_dtype == "bf16"
        operations = self._in_ub() if self.through_gm else self._in_registers()
        self.conversion = _conversion(
            tuple((name, tensor.dtype) for name, tensor in self.scales(problem).items()),
            _group(problem),
            by_column=problem.antiquant != "per_tensor",
            sum_type=None if self.in_fp32 else self.a_type,
            **{kind: tuple(counts.items()) for kind, counts in operations.items()},
        )

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return super().takes(problem) and not problem.a_type.is_mx

    @classmethod
    def scales(cls, problem: Matmul) -> dict[str, Tensor]:
        planes, n, group = problem.planes[1], problem.n, _group(problem)
        if not group:
            factors = n if problem.antiquant == "per_channel" else 1
            scale = Tensor((planes, 1, factors), problem.a_type, vector=True)
        else:
            shape = (planes, ceil_div(problem.k, group), n)
            if problem.b_type.is_mx:
                return {"b_scale": Tensor(shape, E8M0, problem.trans_b)}
            scale = Tensor(shape, problem.a_type, turned=factors_turned(problem))
        names = ("antiquant_scale", "antiquant_offset")[: 1 + problem.antiquant_offset]
        return dict.fromkeys(names, scale)

    def _in_registers(self) -> dict[str, Any]:
        """The vendor's loop. A register holds twice as many 16-bit numbers as the rates count."""
        problem, factors = self.problem, 1 + self.problem.antiquant_offset
        # int8 has a cast only to fp16, and fp4 only to bf16.
        detour = (problem.b_dtype, problem.a_dtype) in (("int8", "bf16"), ("mxfp4", "fp16"))
        operations = {"cast": 1.0 + detour, "simple": factors / 2}
        if problem.trans_b and problem.antiquant != "per_tensor":
            passes, spreads = self._along_rows()
            operations = {name: count * passes for name, count in operations.items()}
            operations["broadcast"] = factors * spreads
        return {"operations": operations}

    def _along_rows(self) -> tuple[float, float]:
        """For [n,k] weights: the registers that it takes to convert a registerful, and for each
        weight the instructions that spread one factor over them."""
        problem, register = self.problem, 2 * self.hw.vector.rate.simple
        if problem.b_type.is_mx:
            return 1, 1 / register
        if not grid.has_groups(problem):  # a pass of the loop takes two registers
            return 1, 1 / (2 * register)
        group = problem.group_size
        if problem.b_dtype == "int4" and 4 * group <= register:
            return 1, 1 / register  # a load and an interleave serve two registers
        if problem.b_dtype == "int4" and 2 * group == register:
            return 1, 3 / register  # two loads and a select
        return ceil(group / register) * register / group, 1 / group  # each group starts afresh

    def _in_ub(self) -> dict[str, Any]:
        """Each operation is a pass over UB: casts to fp16 and perhaps fp32, a sum, a product,
        and a cast or a copy to the output."""
        problem, unit = self.problem, self.hw.vector
        factors, width = 1 + problem.antiquant_offset, 1 if self.in_fp32 else 0.5
        operations = {"cast": 3 if self.in_fp32 else 1.5, "simple": factors * width}
        if problem.antiquant == "per_tensor":
            return {"operations": operations}
        # An instruction applies its factors to one register's width of each row.
        starts = {"broadcast": factors * width / unit.rate.simple * unit.operation_overhead}
        along = "row_operations" if problem.trans_b else "column_operations"
        return {"operations": operations, along: starts}

    def reference(self, arrays: Arrays, product: Product) -> tuple[np.ndarray, np.ndarray]:
        a, b = super().reference(arrays, product)
        function, factors = self.conversion.function, self.conversion.factors
        weights = function.apply(b, *(widen(arrays[name][product.b_plane]) for name in factors))
        return a, widen(narrow(weights, self.a_type, self.hw.fixpipe.saturate))

    def least_work(self) -> Work:
        factors, group = self.conversion.factors, self.conversion.group
        cycles = least_cycles(self.conversion.function, (self.problem.b_type, self.b_type), self.hw)
        if path := self.hw.paths.ub_to_l1:
            cycles = max(cycles, self.b_type.bits / 8 / path.rate)
        scale_bytes = sum(dtype.bits for dtype in factors.values()) / 8 / group if group else 0
        return (
            super()
            .least_work()
            ._replace(
                b_bytes_to_l1=self.through_gm * self.b_type.bits / 8,
                b_scale_bytes=scale_bytes,
                per_weight=cycles,
                converts_once=self.through_gm,
                shrinks_tiles=not self.through_gm and grid.suits_grid(self.problem),
            )
        )

    def choices(self) -> dict[str, tuple[Any, ...]]:
        held = {"full_load": ("none",), "iter_batch_l1": (1,), "segment_k": (0,)}
        return super().choices() | (held if self.through_gm else {})

    def feeds(self, extents: Extents) -> list[type[Feed]]:
        feeds = super().feeds(extents)
        if isinstance(extents, Schedule) and prefetch_size(extents):
            feeds[feeds.index(FeedA)] = PrefetchedA
        return feeds

    def tiles(self, schedule: Schedule) -> Tasks:
        if grid.is_on_grid(schedule):
            return grid.grid_tiles(schedule)
        return super().tiles(schedule)

    def deal(self, schedule: Schedule) -> Tasks:
        tasks = super().deal(schedule)
        if self.through_gm:
            return in_strips(tasks, schedule)
        if grid.is_on_grid(schedule) and grid.reloads(schedule):
            tasks.loads = tasks.unloads = 1
        return tasks
