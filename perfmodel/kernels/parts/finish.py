"""The last stage on a vector core: descale, epilogue, cast or requantise, and store."""

from __future__ import annotations

from typing import NamedTuple

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts.context import Buffers, Context, RowBuffers, in_ub
from perfmodel.kernels.parts.functions import (
    UNQUANTISED,
    finishing_function,
    requantising_functions,
)
from perfmodel.kernels.parts.tasks import Task
from perfmodel.kernels.schedule import Schedule
from perfmodel.kernels.tensors import E8M0, FP32, operand_type
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK, MX_PAIR
from perfmodel.program.ring import Ring
from perfmodel.program.scalars import Span, Value
from perfmodel.program.storage import Storage, View

_BY_COLUMN = ("ub_descale", "ub_bias")
_SIDE_INPUTS = (*_BY_COLUMN, "ub_token_scale", "ub_operand")


class Rows(NamedTuple):
    """Some rows of one batch of a tile, as they lie in UB."""

    buffer: Storage
    plane: Value
    in_buffer: Span
    rows: Span  # within the vector core's share
    batch: Value = 0

    def view(self, columns: Span) -> View:
        return self.buffer[self.plane, self.in_buffer, columns]


class Finisher:
    """Turns rows of sums into rows of C, double-buffered on both sides.

    As in the vendor's kernels, a task's scales and bias are loaded once for all of its rows. An
    epilogue's operand must come with each pass, and they then share its flags and come with it.
    """

    def __init__(self, context: Context) -> None:
        self.schedule, self.gm, self.chip = context.schedule, context.gm, context.chip
        has_side_inputs = any(name in self.chip for name in _SIDE_INPUTS)
        self.side = context.ring("mte2", "vector", 2) if has_side_inputs else None
        self.each_pass = "ub_operand" in self.chip
        self.out = context.ring("vector", "mte3", 2)

    @staticmethod
    def buffers(s: Schedule) -> Buffers:
        buffers = {}
        if s.problem.descale in ("per_channel", "per_token"):
            buffers["ub_descale"] = in_ub(2, 1, s.ub_width, FP32)
        if s.problem.bias and s.units.sums_on_vector:
            buffers["ub_bias"] = in_ub(2, 1, s.ub_width, DTYPES[s.problem.bias_dtype])
        if s.problem.descale == "per_token":  # a reduction may give one core all of a tile
            buffers["ub_token_scale"] = in_ub(2, s.rows if s.split_tiles else s.share, 1, FP32)
        return buffers

    @staticmethod
    def row_buffers(s: Schedule) -> RowBuffers:
        problem, columns = s.problem, round_up(s.columns, s.units.m)
        buffers = {"ub_c": (2, columns, problem.c_type)}
        if problem.function.operand:
            buffers["ub_operand"] = (2, columns, operand_type(problem))
        if s.units.mx_out:
            buffers["unquantised"] = (1, columns, UNQUANTISED)
            buffers["ub_c_scale"] = (2, ceil_div(columns, MX_PAIR) * 2, E8M0)
        return buffers

    def write(self, task: Task, sums: Rows) -> None:
        body, units, chip = task.body, self.schedule.units, self.chip
        plane, rows = task.c_plane + sums.batch, sums.rows + task.row
        inputs = self._gather(task, sums, plane, rows)
        function, m, n = finishing_function(units), Span(0, rows.size), Span(0, task.n)
        if units.mx_out:
            values, blocks = chip["unquantised"][0, m, n], ceil_div(task.n, MX_BLOCK)
            body.vector(function, values, *inputs)
            slot = self.out.acquire(body)
            scales = chip["ub_c_scale"][slot, m, Span(0, blocks)]
            find, apply = requantising_functions(units.problem.c_type, units.problem.mx_scale_rule)
            body.vector(find, scales, values)
            body.vector(apply, chip["ub_c"][slot, m, n], values, scales)
            self.out.publish(body)
            first = body.argument(task.every.column // MX_BLOCK)
            body.copy(self.gm["c_scale"][plane, rows, Span(first, blocks)], scales)
        else:
            slot = self.out.acquire(body)
            body.vector(function, chip["ub_c"][slot, m, n], *inputs)
            self.out.publish(body)
        if self.side:
            with body.when(self.each_pass or sums.rows.end == task.m):
                self.side.release(body)
        body.copy(self.gm["c"][plane, rows, task.columns], chip["ub_c"][slot], task.atomic)
        self.out.release(body)

    def _load(self, task: Task, plane: Value, rows: Span, ring: Ring) -> None:
        body, chip, gm = task.body, self.chip, self.gm
        slot = ring.acquire(body)
        for in_b, in_tile in self.schedule.windows(task.columns):
            for name in ("descale", "bias"):
                if f"ub_{name}" in chip:
                    body.copy(chip[f"ub_{name}"][slot, 0, in_tile], gm[name][task.weight, 0, in_b])
        if "ub_token_scale" in chip:
            scales = chip["ub_token_scale"][slot, Span(0, task.m), 0]
            body.copy(scales, gm["token_scale"][plane, task.rows, 0])
        if "ub_operand" in chip:
            operand = chip["ub_operand"][slot, Span(0, rows.size), Span(0, task.n)]
            body.copy(operand, gm["operand"][plane, rows, task.columns])
        ring.publish(body)

    def _gather(self, task: Task, sums: Rows, plane: Value, rows: Span) -> list[View]:
        """Load what the function needs besides the sums, and list its inputs."""
        body, chip = task.body, self.chip
        if self.side:
            with body.when(self.each_pass or sums.rows.offset == 0):
                self._load(task, plane, rows, self.side)
        slot, inputs = self.side.slot(body) if self.side else 0, list[View]()
        for _, in_tile in self.schedule.windows(task.columns):
            inputs.append(sums.view(in_tile))
            if self.schedule.problem.descale == "per_tensor":
                inputs.append(self.gm["descale"][task.weight, 0, 0])
            inputs += [chip[name][slot, 0, in_tile] for name in _BY_COLUMN if name in chip]
        if "ub_token_scale" in chip:
            inputs.append(chip["ub_token_scale"][slot, sums.rows, 0])
        if "ub_operand" in chip:
            inputs.append(chip["ub_operand"][slot, Span(0, rows.size), Span(0, task.n)])
        return inputs
