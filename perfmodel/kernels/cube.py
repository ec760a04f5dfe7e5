"""The block pipeline: what a cube core does for one tile."""

from __future__ import annotations

from perfmodel.arithmetic import round_up
from perfmodel.kernels.context import PARTIALS_WRITTEN, Context, Task
from perfmodel.kernels.handover import Handover
from perfmodel.kernels.streams import Streams
from perfmodel.problem.dtypes import MX_BLOCK, MX_PAIR, SCALE_BLOCK
from perfmodel.program.control import Step
from perfmodel.program.scalars import Value, maximum, minimum


class BlockPipeline:
    """MTE2 fills L1, MTE1 fills L0A and L0B, the cube sums into L0C, and FixPipe empties it."""

    def __init__(self, context: Context, task: Task, handover: Handover | None) -> None:
        self.context, self.task, self.body, self.handover = context, task, task.body, handover
        self.plan, self.chip = plan, chip = context.plan, context.chip
        t = plan.tiling
        self.streams = Streams(context, task)
        self.l0 = context.ring("mte1", "cube", t.l0_buffers)
        self.l0c = context.ring("cube", "fixpipe", t.l0c_buffers, t.unit_flag)
        self.bias = self.descale = None
        if "bias_table" in chip:
            self.bias = context.ring("mte1", "cube", chip["bias_table"].shape[0])
        if "l1_descale" in chip:
            self.descale = context.ring("mte2", "fixpipe", chip["l1_descale"].shape[0])
        self.width = plan.widen(task.n)

    def write(self) -> None:
        body, task, plan, streams = self.body, self.task, self.plan, self.streams
        # A group with no K still takes one step, whose empty MMAD clears the accumulator.
        k = maximum(task.k, 1) if plan.problem.split_on == "k" else task.k
        self._load_descale()
        streams.begin_tile()
        for step in body.repeat(k, plan.step):
            streams.begin_step(step)
            if self.bias:
                with body.when(step.offset == 0):
                    self._load_bias_table()
            places = {name: streams.locate(name, step) for name in streams.of if name != "bias"}
            for part in body.repeat(step.size, plan.tiling.base_k):
                position = step.offset + part.offset
                fresh = (position % SCALE_BLOCK if plan.units.per_block else position) == 0
                self._multiply(places, part, fresh)
                if self.bias:
                    with body.when(fresh):
                        self.bias.release(body)
                if plan.units.per_block:
                    end = position + part.size
                    with body.when((end % SCALE_BLOCK == 0) | (end == k)):
                        self._write_out()
            streams.end_step(step)
        streams.end_tile()
        if not plan.units.per_block:
            self._write_out()

    def _load_descale(self) -> None:
        if self.descale:
            body, task = self.body, self.task
            with body.when(task.partial_flag == 0):
                slot = self.descale.acquire(body)
                source = self.context.gm["descale"].view(1, task.n, 0, task.column, task.weight)
                body.copy(self.chip["l1_descale"].at(0, 0, slot), source)
                self.descale.publish(body)
                source = self.chip["l1_descale"].view(1, task.n, 0, 0, slot)
                body.copy(self.chip["fixpipe_descale"].at(), source)
                self.descale.release(body)

    def _load_bias_table(self) -> None:
        assert self.bias
        body, slot = self.body, self.bias.acquire(self.body)
        in_l1 = body.current(self.streams.of["bias"].counter)
        source = self.chip["l1_bias"].view(self.task.adds_bias, self.width, 0, 0, in_l1)
        body.copy(self.chip["bias_table"].at(0, 0, slot), source)
        self.bias.publish(body)

    def _multiply(self, places: dict[str, tuple[Value, Value]], part: Step, fresh: Value) -> None:
        """One K step of the whole tile: an MMAD for each L0 tile in it."""
        body, task, plan, t = self.body, self.task, self.plan, self.plan.tiling
        k = minimum(part.size, task.k) if plan.problem.split_on == "k" else part.size
        if plan.units.mx:
            k = round_up(k, MX_PAIR)
        all_rows, all_columns = [Step(0, task.m)], [Step(0, self.width)]
        for rows in body.repeat(task.m, t.base_m) if plan.rows > t.base_m else all_rows:
            wide = plan.width > t.base_n
            for columns in body.repeat(self.width, t.base_n) if wide else all_columns:
                slot = self.l0.acquire(body)
                self._load_l0(places, slot, rows, columns, Step(part.offset, k))
                self.l0.publish(body)
                with body.when(fresh & (rows.offset + columns.offset == 0)):
                    self.l0c.acquire(body)
                self._mmad(slot, rows, columns, k, fresh)
                self.l0.release(body)

    def _load_l0(
        self, places: dict[str, tuple[Value, Value]], slot: Value, m: Step, n: Step, k: Step
    ) -> None:
        task, plan, chip = self.task, self.plan, self.chip
        for side, batched in (("a", plan.problem.batch_a > 1), ("b", plan.problem.batch_b > 1)):
            batch, batches = (task.batch_offset, task.batches) if batched else (0, 1)
            to = slot * plan.l0_batches if batched else slot
            for name, unit in (("", 1), ("_scale", MX_BLOCK))[: 1 + plan.units.mx]:
                plane, offset = places[side + name]
                first, count = (offset + k.offset) // unit, k.size // unit
                if side == "a":
                    box = (m.size, count, task.row_offset + m.offset, first)
                else:
                    box = (count, n.size, first, task.column_offset * plan.units.windows + n.offset)
                source = chip[f"l1_{side}{name}"].view(*box, plane + batch, batches)
                self.body.copy(chip[f"l0{side}{name}"].at(0, 0, to), source)

    def _mmad(self, slot: Value, m: Step, n: Step, k: Value, fresh: Value) -> None:
        body, task, plan, chip = self.body, self.task, self.plan, self.chip
        batches = plan.l0_batches
        for batch in body.repeat(task.batches, 1) if batches > 1 else [Step(0, 1)]:
            own = slot * batches + batch.offset
            a_slot = own if plan.problem.batch_a > 1 else slot
            b_slot = own if plan.problem.batch_b > 1 else slot
            bias = scales = None
            if self.bias:
                table, adds = self.bias.slot(body), fresh & task.adds_bias
                bias = chip["bias_table"].view(1, n.size, 0, n.offset, table, adds)
            if plan.units.mx:
                blocks = k // MX_BLOCK
                scales = (
                    chip["l0a_scale"].view(m.size, blocks, 0, 0, a_slot),
                    chip["l0b_scale"].view(blocks, n.size, 0, 0, b_slot),
                )
            c = chip["l0c"].at(m.offset, n.offset, self.l0c.slot(body) * batches + batch.offset)
            a = chip["l0a"].view(m.size, k, 0, 0, a_slot)
            b = chip["l0b"].view(k, n.size, 0, 0, b_slot)
            body.mmad(c, a, b, fresh, bias, scales)

    def _write_out(self) -> None:
        body, task, plan, gm = self.body, self.task, self.plan, self.context.gm
        plane = self.l0c.slot(body) * plan.l0_batches
        tile = self.chip["l0c"].at(0, 0, plane)
        partial = task.partial_flag if plan.split_tiles and not plan.units.per_block else 0
        if plan.split_tiles and not plan.units.per_block:
            with body.when(partial):
                self.l0c.publish(body)
                body.fixpipe(
                    gm["workspace"].view(task.m, self.width, 0, 0, task.partial_plane), tile
                )
                self.l0c.release(body)
        if plan.hands_over or plan.fixpipe_finishes:
            with body.when(partial == 0):
                scale = self.chip["fixpipe_descale"].view(1, task.n) if self.descale else None
                if plan.fixpipe_finishes and plan.problem.descale == "per_tensor":
                    scale = gm["descale"].view(1, 1, 0, 0, task.weight)
                relu = plan.fixpipe_finishes and plan.problem.epilogue == "relu"
                if self.handover:
                    self.handover.send(task, self.l0c, plane, scale, relu)
                else:
                    self.l0c.publish(body)
                    c = gm["c"].view(
                        task.m, task.n, task.row, task.column, task.c_plane, task.batches
                    )
                    body.fixpipe(c, tile, scale, relu, task.atomic)
                    self.l0c.release(body)
        if plan.split_tiles and not plan.units.per_block:
            with body.when(task.ends_partials):
                body.signal("fixpipe", PARTIALS_WRITTEN)
