"""Collectives before the matmul. All rounds are queued at the start, and each core waits for a
block's round before it loads that block."""

from __future__ import annotations

from abc import abstractmethod

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.collectives.fused import STAGES, WAITING, Block, Fused, Rounds
from perfmodel.kernels.tensors import Tensor
from perfmodel.problem.collectives import cut_rows
from perfmodel.problem.dtypes import MX_BLOCK, SCALE_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.program.scalars import Span

BY_ROW = ("a", "a_scale", "token_scale", "operand", "c", "c_scale")  # tensors with m rows
_MOVED = {"all_gather": ("a", "a_scale", "token_scale"), "all_to_all_in": ("a", "a_scale")}
SENT = "_sent"  # ends the name of what a rank holds before an all-to-all


def moved_names(problem: Matmul) -> tuple[str, ...]:
    """The inputs that come over the links, of those that the problem has. A is the first."""
    return _MOVED.get(problem.collective, ())


def held_inputs(problem: Matmul, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """A matmul's inputs as one rank holds them at the start."""
    held, ranks = dict(inputs), problem.ranks
    for name in (name for name in moved_names(problem) if name in inputs):
        _, rows, columns = inputs[name].shape
        gathers = problem.collective == "all_gather"
        shape = (1, rows // ranks, columns) if gathers else (1, rows * ranks, columns // ranks)
        held[name] = inputs[name]._replace(shape=shape, in_memory=None)
    return held


class Arrivals(Rounds):
    own_blocks = 0  # that come first, and wait for nothing

    @abstractmethod
    def queue(self, name: str, rows: Span) -> int:
        """The round that brings some rows of a tensor."""

    def after_tiles(self) -> None:
        everything = Span(0, cut_rows(self.problem))
        names = [name for name in moved_names(self.problem)[1:] if name in self.gm]
        scales = [self.queue(name, everything) for name in names]
        rounds = [self.queue("a", rows) for rows in self.cuts]
        first = STAGES * self.own_blocks + WAITING
        body, round = self.on_every_core(first, rounds)
        body.wait_round("mte2", round)
        if scales and self.schedule.finishes_on_vector:
            body, round = self.on_every_core(first, scales[-1:], on_vector=True)
            body.wait_round("mte2", round)


class Gathers(Arrivals):
    """In place: A has room for every shard, and starts with the rank's own."""

    own_blocks = 1

    def after_tiles(self) -> None:
        self.links.own_first(*(self.gm[name] for name in BY_ROW if name in self.gm))
        super().after_tiles()

    def queue(self, name: str, rows: Span) -> int:
        own = self.gm[name][rows, :]
        return self.links.all_gather(own, own, stride=cut_rows(self.problem))


class Exchanges(Arrivals):
    """Each rank's share of K lands in its own columns of A."""

    def queue(self, name: str, rows: Span) -> int:
        problem, tensor = self.problem, self.gm[name]
        k_each = 1 if name == "a" else MX_BLOCK if problem.a_type.is_mx else SCALE_BLOCK
        width = ceil_div(problem.k // problem.ranks, k_each)
        if name + SENT not in self.gm:
            shape = (problem.ranks * problem.m, width)
            self.gm[name + SENT] = self.kernel.tensor(name + SENT, shape, tensor.dtype)
        to, source = tensor[rows, :width], self.gm[name + SENT][rows, :]
        return self.links.all_to_all(to, source, (0, 0, width), source_stride=problem.m)


class AllGather(Fused):
    """The rank's own shard first, whole; then each round's slice of every other shard."""

    rounds_part, waits = Gathers, True

    def blocks(self) -> list[Block]:
        shard, others = cut_rows(self.problem), self.problem.ranks - 1
        slices = [Block(shard + rows.offset, rows.size, others, shard) for rows in self.cuts]
        return [Block(0, shard), *slices]

    def round_rows(self, rows: int) -> int:
        return rows * (self.problem.ranks - 1)


class AllToAllIn(Fused):
    rounds_part, waits = Exchanges, True
