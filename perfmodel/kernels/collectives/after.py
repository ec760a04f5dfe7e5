"""Collectives after the matmul. When a block is in GM, the cores that wrote it meet at a barrier,
release its round, and go straight on."""

from __future__ import annotations

from abc import abstractmethod

from perfmodel.kernels.collectives.fused import RELEASING, Block, Fused, Rounds
from perfmodel.kernels.collectives.sums import RankSums
from perfmodel.problem.collectives import cut_rows
from perfmodel.program.scalars import Span
from perfmodel.program.storage import Storage

RESULT = "result"  # the output, where that is not C itself


class Departures(Rounds):
    def prepare(self) -> None:
        """Declare what the rounds write."""

    @abstractmethod
    def queue(self, rows: Span) -> int:
        """Queue the rounds for a block. Returns the first, which the block releases."""

    def after_tiles(self) -> None:
        self.c = self.gm["c"]
        self.sums: RankSums | None = None
        self.prepare()
        rounds = [self.queue(rows) for rows in self.cuts]
        by_vector = self.schedule.hands_over
        body, round = self.on_every_core(RELEASING, rounds, by_vector)
        if by_vector:
            body.barrier("mte3")
            body.commit("mte3", round)
        else:  # on the chip the scalar unit waits, so the next block's loads do
            stored = self.context.ring("fixpipe", "mte2", 1)
            stored.acquire(body)
            stored.publish(body)
            body.barrier("mte2")
            body.commit("mte2", round)
            stored.release(body)
        if self.sums:
            self.sums.write()

    def result(self, rows: int, columns: int) -> Storage:
        """Declare the output. C is then only what this rank sends."""
        self.c.role = "workspace"
        return self.kernel.tensor(RESULT, (rows, columns), self.c.dtype, role="output")


class Scatters(Departures):
    def prepare(self) -> None:
        self.shard = cut_rows(self.problem)
        self.total = self.result(self.shard, self.problem.n)
        if RankSums.are_used(self):
            self.sums = RankSums(self, self.total)

    def queue(self, rows: Span) -> int:
        if self.sums:
            return self.sums.receive(rows, self.c[rows, :], self.shard)
        return self.links.reduce_scatter(self.total[rows, :], self.c[rows, :], self.shard)


class Reduces(Departures):
    """In place. Where the vector cores sum, each rank sums its share of the columns, and the ranks
    then gather those."""

    def prepare(self) -> None:
        self.width, uneven = divmod(self.problem.n, self.problem.ranks)
        if RankSums.are_used(self) and not uneven:
            shape = (self.problem.m, self.width)
            own = self.kernel.tensor("own_sums", shape, self.c.dtype, role="workspace")
            self.sums = RankSums(self, own)

    def queue(self, rows: Span) -> int:
        if not self.sums:
            return self.links.all_reduce(self.c[rows, :], self.c[rows, :])
        first, stride = self.c[rows, : self.width], (0, 0, self.width)
        exchange = self.sums.receive(rows, first, stride)
        self.sums.release(self.links.all_gather(first, self.sums.total[rows, :], stride))
        return exchange


class Exchanges(Departures):
    def prepare(self) -> None:
        self.width = self.problem.c_columns // self.problem.ranks
        self.stacked = self.result(self.problem.ranks * self.problem.m, self.width)

    def queue(self, rows: Span) -> int:
        to, source = self.stacked[rows, :], self.c[rows, : self.width]
        return self.links.all_to_all(to, source, self.problem.m, source_stride=(0, 0, self.width))


class ReduceScatter(Fused):
    """A block is the same slice of every rank's shard."""

    rounds_part = Scatters

    def blocks(self) -> list[Block]:
        shard, ranks = cut_rows(self.problem), self.problem.ranks
        return [Block(rows.offset, rows.size, ranks, shard) for rows in self.cuts]

    def round_rows(self, rows: int) -> int:
        return rows * self.problem.ranks


class AllReduce(Fused):
    rounds_part = Reduces


class AllToAllOut(Fused):
    rounds_part = Exchanges
