"""MX: each 32 elements of K have a scale, which goes to L0 beside them for the cube to apply."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Product, Work
from perfmodel.kernels.parts.context import Buffers
from perfmodel.kernels.parts.feeds import Block, Feed, FeedA, FeedB, OperandFeed
from perfmodel.kernels.plain import Plain
from perfmodel.kernels.schedule import Extents, Side, where
from perfmodel.kernels.tensors import E8M0, Arrays, Tensor
from perfmodel.problem.dtypes import MX_BLOCK, MX_PAIR
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.mx import scale_up
from perfmodel.problem.rounding import widen
from perfmodel.program import isa
from perfmodel.program.scalars import Span, Value, maximum
from perfmodel.program.storage import Allocation
from perfmodel.replay import replayed


class Scales(OperandFeed):
    """An operand's scales. They have a depth of their own in L1, and two slots at most."""

    k_each = MX_BLOCK

    @classmethod
    def side(cls, extents: Extents) -> Side:
        side, t = super().side(extents), extents.tiling
        slots = where(side.held, side.slots, extents.least(t.l1_buffers, 2))
        depth = where(side.held, side.depth, extents.least(t.scale_l1_k, extents.whole_k))
        return Side(side.held, side.batched, slots, side.planes, depth, side.l0_planes)

    def source_k(self, k: Span) -> Span:
        first = self.task.first_scale + k.offset // MX_PAIR * 2
        return Span(first, ceil_div(k.size, MX_PAIR) * 2)

    def offer(self, operands: dict[str, Any], block: Block, batch: Value) -> None:
        operands["scales"] = (*operands.get("scales", ()), self.in_l0(block, batch))


class ScalesA(Scales, FeedA):
    name = "a_scale"

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        side, rows = cls.side(x), round_up(x.l1_rows, x.units.m)
        in_l1 = (side.slots * side.planes, rows, side.depth // MX_BLOCK)
        in_l0 = (side.l0_planes, x.l0_rows, x.l0_k // MX_BLOCK)
        return {
            "l1_a_scale": Allocation(isa.L1, in_l1, E8M0),
            "l0a_scale": Allocation(isa.L0A_SCALE, in_l0, E8M0),
        }


class ScalesB(Scales, FeedB):
    name = "b_scale"

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        side, columns = cls.side(x), round_up(x.l1_width, x.units.m)
        in_l1 = (side.slots * side.planes, side.depth // MX_BLOCK, columns)
        in_l0 = (side.l0_planes, x.l0_k // MX_BLOCK, x.l0_width)
        return {
            "l1_b_scale": Allocation(isa.L1, in_l1, E8M0),
            "l0b_scale": Allocation(isa.L0B_SCALE, in_l0, E8M0),
        }


@replayed
def _any_is_ragged(depths: tuple[int, ...]) -> bool:
    return any(depth % MX_PAIR for depth in depths)


def clear_tail(feed: OperandFeed, slot: Value, k: Span, k_is_inner: bool) -> None:
    """An MMAD reads K up to a whole pair of blocks: clear what a load of `k` leaves unwritten."""
    units = feed.schedule.units
    if _any_is_ragged(units.depths):
        written = round_up(k.size, units.c0) if k_is_inner else k.size
        tail = Span(k.offset + written, maximum(round_up(k.size, MX_PAIR) - written, 0))
        feed.body.fill(feed.loaded(slot, tail))


class ElementsA(FeedA):
    arrives_by_step = True

    def load(self, slot: Value, k: Span, to: Value) -> None:
        super().load(slot, k, to)
        clear_tail(self, slot, Span(to, k.size), not self.schedule.problem.trans_a)


class ElementsB(FeedB):
    arrives_by_step = True

    def load(self, slot: Value, k: Span, to: Value) -> None:
        super().load(slot, k, to)
        clear_tail(self, slot, Span(to, k.size), self.schedule.problem.trans_b)


class Mx(Plain):
    k_padding = MX_PAIR
    depth_fields = (*Plain.depth_fields, "scale_l1_k")
    operand_feeds: tuple[type[Feed], ...] = (ScalesA, ScalesB, ElementsA, ElementsB)

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return problem.a_type.is_mx

    @staticmethod
    def first_scale(k: Any, group: Any = 0) -> Any:
        return 2 * (k // MX_PAIR + group)

    @classmethod
    def scales(cls, problem: Matmul) -> dict[str, Tensor]:
        (a_planes, b_planes, _), m, n = problem.planes, problem.m, problem.n
        count = ceil_div(problem.k, MX_BLOCK)
        if problem.split_on == "k":
            count = cls.first_scale(problem.k, problem.weights)
        pairs = round_up(count, 2)
        a_shape, b_shape = (a_planes, m, count), (b_planes, count, n)
        return {
            "a_scale": Tensor(a_shape, E8M0, problem.trans_a, in_memory=(a_planes, m, pairs)),
            "b_scale": Tensor(b_shape, E8M0, problem.trans_b, in_memory=(b_planes, pairs, n)),
        }

    def reference(self, arrays: Arrays, product: Product) -> tuple[np.ndarray, np.ndarray]:
        a, b = super().reference(arrays, product)
        blocks = slice(product.first_scale, product.first_scale + ceil_div(len(b), MX_BLOCK))
        a_scale = widen(arrays["a_scale"][product.a_plane, product.rows, blocks])
        b_scale = widen(arrays["b_scale"][product.b_plane, blocks])
        return scale_up(a, a_scale), scale_up(b.T, b_scale.T).T

    def least_work(self) -> Work:
        return super().least_work()._replace(a_scale_bytes=1 / MX_BLOCK, b_scale_bytes=1 / MX_BLOCK)
