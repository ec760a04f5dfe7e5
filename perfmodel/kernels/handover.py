"""Handing tiles from a cube core to its vector cores: straight into UB, or through GM."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.context import FREE, READY, Context, Task
from perfmodel.kernels.tasks import Tasks, rank_on_core, take
from perfmodel.program.body import Body
from perfmodel.program.control import Step
from perfmodel.program.ring import Ring
from perfmodel.program.scalars import Value
from perfmodel.program.storage import Storage, View


class Rows(NamedTuple):
    """Some rows of one batch of a tile, as they lie in UB."""

    buffer: Storage
    plane: Value
    first: Value
    rows: Step  # within the vector core's share
    batch: Value = 0

    def view(self, column: Value, columns: Value) -> View:
        return self.buffer.view(self.rows.size, columns, self.first, column, self.plane)


class Handover:
    """Slots that FixPipe fills and the vector cores empty, `epilogue_p_tiles` at a time."""

    def __init__(self, context: Context) -> None:
        self.context, self.plan = context, context.plan
        self.lanes = self.plan.hw.cores.vector_per_cube
        self.counter = context.kernel.counter(self.plan.hand_over_slots)
        self.through_gm = self.plan.tiling.output == "gm"
        self.inbox = context.ring("mte2", "vector", 2) if self.through_gm else None
        # The pipe of a vector core that reads a slot.
        self.reader = (
            "mte2" if self.through_gm else "mte3" if self.plan.passes_through else "vector"
        )

    def share_out(self, tasks: Tasks) -> Tasks:
        """Add the cube's columns to `tasks`, and return the vector cores' tasks."""
        plan, count = self.plan, len(tasks["core"])
        handed = np.arange(count)
        if plan.split_tiles and not plan.units.per_block:
            handed = np.flatnonzero(tasks["partial"] == 0)
        tasks |= {"opens": 1, "closes": 1, "first_rows": ceil_div(tasks["m"], self.lanes)}
        group = plan.tiling.epilogue_p_tiles
        if plan.whole_tiles:
            tasks["first_rows"] = tasks["m"]
        if group > 1 or (plan.whole_tiles and plan.iterbatch):
            before, after = np.zeros((2, count), int)
            before[handed], after[handed] = rank_on_core(tasks["core"][handed])
            tasks["opens"] = before % group == 0
            tasks["closes"] = (before % group == group - 1) | (after == 0)
            if plan.whole_tiles and plan.iterbatch:  # whole groups go to each core in turn
                tasks["first_rows"] = tasks["m"] * (before % self.lanes == 0)
        places = tasks["core"] * plan.hand_over_slots if plan.relay_cycles else np.arange(count)
        tasks["relay_plane"] = places * plan.l0_batches

        shares = take(tasks, handed.repeat(self.lanes))
        lane = np.arange(len(handed) * self.lanes) % self.lanes
        shares["core"] = shares["core"] * self.lanes + lane
        shares["share_row"] = lane * shares["first_rows"]
        shares["row"] = shares["row"] + shares["share_row"]
        shares["m"] = np.where(lane, shares["m"] - shares["first_rows"], shares["first_rows"])
        return shares

    def open(self, vector_body: Body) -> None:
        for _ in range(self.plan.tiling.ub_buffers):
            vector_body.signal(self.reader, FREE)

    def drain(self, cube_body: Body) -> None:
        for _ in range(self.plan.tiling.ub_buffers):
            cube_body.wait_signal("fixpipe", FREE)

    def _next_slot(self, body: Body) -> Value:
        cycles = self.plan.relay_cycles or not self.through_gm
        return body.advance(self.counter) * self.plan.l0_batches if cycles else 0

    def send(self, task: Task, l0c: Ring, plane: Value, scale: View | None, relu: bool) -> None:
        """The cube core's side."""
        body, plan, chip = task.body, self.plan, self.context.chip
        with body.when(task.opens):
            body.wait_signal("fixpipe", FREE)
        slot = self._next_slot(body)
        width, batches = plan.widen(task.n), task.batches
        tile = chip["l0c"].view(task.m, width, 0, 0, plane, batches)
        l0c.publish(body)
        if self.through_gm:
            relay = self.context.gm["relay"]
            body.fixpipe(relay.view(task.m, width, 0, 0, task.relay_plane + slot, batches), tile)
        else:
            first = chip["landing"].view(task.first_rows, width, 0, 0, slot, batches)
            second = chip["landing"].view(task.m - task.first_rows, width, 0, 0, slot, batches)
            converts = scale or relu or chip["landing"].dtype != plan.accumulator
            if self.lanes == 2 and not converts and not plan.whole_tiles:
                body.fixpipe(first, tile, second=second)
            else:
                body.fixpipe(first, tile, scale, relu)
                if self.lanes == 2:
                    rest = chip["l0c"].at(task.first_rows, 0, plane)
                    body.fixpipe(second, rest, scale, relu, vector_core=1)
        l0c.release(body)
        with body.when(task.closes):
            body.signal("fixpipe", READY)

    def slots(self, task: Task) -> Iterator[Value]:
        """A vector core's side: the block runs with the next slot's first plane."""
        body = task.body
        with body.when(task.opens):
            body.wait_signal(self.reader, READY)
        yield self._next_slot(body)
        with body.when(task.closes):
            body.signal(self.reader, FREE)

    def receive(self, task: Task, at_once: int) -> Iterator[Rows]:
        """The block runs with each few rows of the next slot, brought into UB if need be."""
        body, context = task.body, self.context
        for slot in self.slots(task):
            for batch in body.repeat(task.batches, 1):
                for rows in body.repeat(task.m, self.plan.pass_rows if self.inbox else at_once):
                    plane = slot + batch.offset
                    if not self.inbox:
                        yield Rows(context.chip["landing"], plane, rows.offset, rows, batch.offset)
                        continue
                    place = self.inbox.acquire(body)
                    source = context.gm["relay"].view(
                        rows.size, self.plan.widen(task.n), task.share_row + rows.offset, 0,
                        task.relay_plane + plane,
                    )  # fmt: skip
                    body.copy(context.chip["inbox"].at(0, 0, place), source)
                    self.inbox.publish(body)
                    yield Rows(context.chip["inbox"], place, 0, rows, batch.offset)
                    self.inbox.release(body)
