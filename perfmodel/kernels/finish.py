"""The last stage on a vector core: descale, epilogue, cast or requantise, and store."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.context import Context, Task
from perfmodel.kernels.functions import Finish, finishing_function, requantising_functions
from perfmodel.kernels.handover import Rows
from perfmodel.kernels.plan import operand_type
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.program.scalars import Value
from perfmodel.program.storage import View

_SIDE_INPUTS = ("ub_descale", "ub_bias", "ub_token_scale", "ub_operand")


class Finisher:
    """Turns rows of sums into rows of C, double-buffered on both sides."""

    def __init__(self, context: Context) -> None:
        self.context, self.plan = context, context.plan
        problem, chip = self.plan.problem, context.chip
        has_side_inputs = any(name in chip for name in _SIDE_INPUTS)
        self.side = context.ring("mte2", "vector", 2) if has_side_inputs else None
        self.out = context.ring("vector", "mte3", 2)
        truncates = problem.descale in ("per_tensor", "per_channel")
        self.finish = Finish(
            problem.epilogue,
            tuple(problem[name] for name in problem.function.parameters),
            descale=truncates or problem.descale == "per_token",
            scale_bits=self.plan.hw.fixpipe.scale_mantissa_bits if truncates else None,
            bias="ub_bias" in chip,
            token_scale=problem.descale == "per_token",
            round_to=operand_type(problem) if problem.round_first else None,
        )

    def write(self, task: Task, sums: Rows) -> None:
        body, chip, gm = task.body, self.context.chip, self.context.gm
        m, n, row = sums.rows.size, task.n, task.row + sums.rows.offset
        plane = task.c_plane + sums.batch
        inputs = self._gather(task, sums, row, plane)
        function = finishing_function(self.finish, len(inputs))
        if self.plan.units.mx_out:
            values = chip["unquantised"].view(m, n)
            body.vector(function, values, *inputs)
            slot, blocks = self.out.acquire(body), ceil_div(n, MX_BLOCK)
            problem = self.plan.problem
            find_scales, apply_scales = requantising_functions(
                problem.c_type, problem.mx_scale_rule
            )
            scales = chip["ub_c_scale"].view(m, blocks, 0, 0, slot)
            body.vector(find_scales, scales, values)
            body.vector(apply_scales, chip["ub_c"].view(m, n, 0, 0, slot), values, scales)
            self.out.publish(body)
            body.copy(gm["c_scale"].view(m, blocks, row, task.scale_column, plane), scales)
        else:
            slot = self.out.acquire(body)
            body.vector(function, chip["ub_c"].view(m, n, 0, 0, slot), *inputs)
            self.out.publish(body)
        if self.side:
            self.side.release(body)
        body.copy(gm["c"].view(m, n, row, task.column, plane), chip["ub_c"].at(0, 0, slot))
        self.out.release(body)

    def _gather(self, task: Task, sums: Rows, row: Value, plane: Value) -> list[View]:
        """Load what the function needs besides the sums, and list its inputs."""
        body, chip, gm = task.body, self.context.chip, self.context.gm
        slot = self.side.acquire(body) if self.side else 0
        inputs: list[View] = []

        def load(buffer: str, source: View, rows: Value, columns: Value, at: Value = 0) -> None:
            inputs.append(chip[buffer].view(rows, columns, 0, at, slot))
            body.copy(inputs[-1], source)

        m, n = sums.rows.size, task.n
        for column, local in self.context.windows(task.column, n):
            inputs.append(sums.view(local, n))
            if self.plan.problem.descale == "per_tensor":
                inputs.append(gm["vector_descale"].view(1, 1, 0, 0, task.weight))
            for buffer, tensor in (("ub_descale", "vector_descale"), ("ub_bias", "bias")):
                if buffer in chip:
                    load(buffer, gm[tensor].view(1, n, 0, column, task.weight), 1, n, local)
        if "ub_token_scale" in chip:
            load("ub_token_scale", gm["token_scale"].view(m, 1, row, 0, plane), m, 1)
        if "ub_operand" in chip:
            load("ub_operand", gm["operand"].view(m, n, row, task.column, plane), m, n)
        if self.side:
            self.side.publish(body)
        return inputs
