"""Sums over the ranks on the vector cores: an all-to-all brings each rank the parts of its share,
and they are added in fp32, in the order of the ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_down
from perfmodel.kernels.collectives.fused import STAGES, SUMMING, Rounds
from perfmodel.kernels.parts.split_k import ADD_PLANES
from perfmodel.kernels.parts.tasks import Task, Tasks
from perfmodel.kernels.schedule import Schedule
from perfmodel.program import isa
from perfmodel.program.rounds import Stride
from perfmodel.program.scalars import Span
from perfmodel.program.storage import Storage, View
from perfmodel.replay import replayed

_LEAST_PASS = 512  # bytes of one rank's part, for which UB must have room


@replayed
def _pass_bytes(s: Schedule, used: int) -> int:
    """Of each part in one pass: UB has two slots for all the parts, and two for their sum."""
    return round_down((s.hw.buffers.ub - used) // (2 * s.problem.ranks + 2), _LEAST_PASS)


@replayed
def _pass_shape(elements: int, rows: int, columns: int) -> tuple[int, int]:
    width = ceil_div(columns, ceil_div(columns, elements))
    return min(elements // width, rows), width


@replayed
def _shares(s: Any, columns: int, width: int, first_stage: int) -> Tasks:
    """Each block is cut into strips of columns, and those into bands, for all cores to share."""
    cores, strips = s.tiling.cores_used * s.lanes, ceil_div(columns, width)
    bands, tasks = max(cores // strips, 1), Tasks()
    block, number = np.divmod(np.arange(len(s.units.cuts) * bands * strips), bands * strips)
    first, size = np.array([(rows.offset, rows.size) for rows in s.units.cuts])[block].T
    band = ceil_div(size, bands)
    top, tasks.column = number // strips * band, number % strips * width
    tasks.core, tasks.row = number % cores, first + top
    if s.units.in_stages:
        tasks.stage = first_stage + STAGES * block
    tasks.m, tasks.n = np.minimum(size - top, band), np.minimum(columns - tasks.column, width)
    return tasks.take(np.flatnonzero(tasks.m > 0))


class RankSums:
    @staticmethod
    def are_used(part: Rounds) -> bool:
        """Otherwise the links' engine sums, to the same values."""
        has_room = _pass_bytes(part.schedule, part.kernel.used[isa.UB]) > 0
        return part.links.ranks in part.kernel.hw.links.vector_sums and has_room

    def __init__(self, part: Rounds, total: Storage) -> None:
        self.part, self.total, kernel, ranks = part, total, part.kernel, part.links.ranks
        _, rows, columns = total.shape
        elements = _pass_bytes(part.schedule, kernel.used[isa.UB]) * 8 // total.dtype.bits
        self.height, self.width = _pass_shape(elements, rows, columns)
        shape = (self.height, self.width)
        self.received = kernel.tensor(
            "received", (ranks, rows, columns), total.dtype, role="workspace"
        )
        self.parts = kernel.buffer("rank_parts", "ub", shape, total.dtype, slots=2 * ranks)
        self.sums = kernel.buffer("rank_sums", "ub", shape, total.dtype, slots=2)
        self.awaited: list[int] = []  # by block, the round that brings its parts
        self.released: list[int] = []  # and any that sends its sums on
        # Cores that also work on tiles sum a block after the next, so that the cube need not wait.
        self.lag = int(kernel.uses_vector_cores)
        part.context.launch_vector_cores()

    def receive(self, rows: Span, first_part: View, stride: Stride) -> int:
        """Queue the next block's all-to-all."""
        to = self.received[0, rows, :]
        self.awaited.append(self.part.links.all_to_all(to, first_part, (1, 0, 0), stride))
        return self.awaited[-1]

    def release(self, round: int) -> None:
        """That block's sums release this round."""
        self.released.append(round)

    def write(self) -> None:
        """The bodies, once every round is queued."""
        part, first = self.part, STAGES * self.lag + SUMMING
        body, round = part.on_every_core(first, self.awaited, on_vector=True)
        body.wait_round("mte2", round)
        shares = _shares(part.schedule, self.total.shape[2], self.width, first)
        self._add(Task(part.kernel.vector(shares.core), shares))
        if self.released:
            body, round = part.on_every_core(first, self.released, on_vector=True)
            body.commit("mte3", round)

    def _add(self, task: Task) -> None:
        part, body, ranks = self.part, task.body, self.part.links.ranks
        inbox, outbox = (
            part.context.ring("mte2", "vector", 2),
            part.context.ring("vector", "mte3", 2),
        )
        for rows in body.repeat(task.m, self.height):
            in_ub = Span(0, rows.size), Span(0, task.n)
            parts = self.parts[Span(inbox.acquire(body) * ranks, ranks), *in_ub]
            body.copy(parts, self.received[:, rows + task.row, task.columns])
            inbox.publish(body)
            total = self.sums[outbox.acquire(body), *in_ub]
            body.vector(ADD_PLANES, total, parts)
            inbox.release(body)
            outbox.publish(body)
            body.copy(self.total[rows + task.row, task.columns], total)
            outbox.release(body)
