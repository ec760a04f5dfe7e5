"""The plain matmul: both operands go from GM through L1 to the cube as they are."""

from __future__ import annotations

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.family import Family, Product, Work
from perfmodel.kernels.parts import dealing, k_order, resident, split_k
from perfmodel.kernels.parts.accumulator import Sink, Store
from perfmodel.kernels.parts.feeds import Bias, Feed, FeedA, FeedB
from perfmodel.kernels.parts.functions import finishing_cycles
from perfmodel.kernels.parts.handover import Epilogue, PassThrough
from perfmodel.kernels.parts.tasks import Tasks
from perfmodel.kernels.schedule import Extents, Schedule
from perfmodel.kernels.tensors import E8M0, FP32, Arrays, Tensor, operand_type
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import keep_mantissa, widen


class Plain(Family):
    operand_feeds: tuple[type[Feed], ...] = (FeedA, FeedB)

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return True

    @classmethod
    def inputs(cls, problem: Matmul) -> dict[str, Tensor]:
        m, n, k, weights = problem.m, problem.n, problem.k, problem.weights
        a_planes, b_planes, c_planes = problem.planes
        nz, of_c = problem.b_format == "NZ", problem.trans_batch_c
        tensors = {
            "a": Tensor((a_planes, m, k), problem.a_type, problem.trans_a),
            "b": Tensor((b_planes, k, n), problem.b_type, problem.trans_b, fractal=nz),
            **cls.scales(problem),
        }
        for name in ("a", "a_scale") if problem.trans_batch_a else ():
            if name in tensors:
                tensors[name] = tensors[name]._replace(interleaved=True)
        if problem.descale in ("per_tensor", "per_channel", "per_token"):
            factors = 1 if problem.descale == "per_tensor" else n
            tensors["descale"] = Tensor((weights, 1, factors), FP32, vector=True)
        if problem.descale == "per_token":
            tensors["token_scale"] = Tensor((c_planes, m, 1), FP32, vector=True)
        if problem.bias:
            tensors["bias"] = Tensor((weights, 1, n), DTYPES[problem.bias_dtype], vector=True)
        if problem.function.operand:
            tensors["operand"] = Tensor((c_planes, m, n), operand_type(problem), interleaved=of_c)
        if problem.reads_c:
            tensors["c"] = cls.outputs(problem)["c"]
        return tensors

    @classmethod
    def outputs(cls, problem: Matmul) -> dict[str, Tensor]:
        planes, m, n = problem.planes[2], problem.m, problem.c_columns
        c = Tensor((planes, m, n), problem.c_type, interleaved=problem.trans_batch_c)
        if not problem.c_type.is_mx:
            return {"c": c}
        return {"c": c, "c_scale": c._replace(shape=(planes, m, ceil_div(n, MX_BLOCK)), dtype=E8M0)}

    @classmethod
    def scales(cls, problem: Matmul) -> dict[str, Tensor]:
        """The inputs that scale A or B before the sum."""
        return {}

    def reference(self, arrays: Arrays, product: Product) -> tuple[np.ndarray, np.ndarray]:
        a = widen(arrays["a"][product.a_plane, product.rows, product.k])
        b = widen(arrays["b"][product.b_plane, product.k])
        if self.a_type.name == "hf32":
            a, b = (keep_mantissa(x, self.hw.cube.hf32_mantissa_bits, nearest=True) for x in (a, b))
        return a, b

    def least_work(self) -> Work:
        a, b = self.a_type.bits / 8, self.problem.b_type.bits / 8
        return Work(a, b, b, per_result=0 if self.fixpipe_finishes else finishing_cycles(self))

    def check(self, schedule: Schedule) -> None:
        """The general rules are all that it has."""

    def tiles(self, schedule: Schedule) -> Tasks:
        """The whole tiles, each with its core."""
        return dealing.tiles(schedule)

    def deal(self, schedule: Schedule) -> Tasks:
        tasks, tiling = self.tiles(schedule), schedule.tiling
        in_turn = tiling.dealing == "round_robin" and tiling.scheduler not in ("block", "swizzle")
        if tiling.full_load != "none" and in_turn and tiling.split_k == 1:
            tasks = resident.keep_stripes(tasks, schedule)
        if tiling.tail_m * tiling.tail_n > 1:
            tasks = dealing.split_last_wave(tasks, schedule)
        if schedule.split_tiles:
            tasks = split_k.slice_tiles(tasks, schedule)
        if tiling.segment_k:
            tasks = dealing.segments(tasks, schedule)
        if schedule.held_a or schedule.held_b:
            tasks = resident.hold(tasks, schedule)
        if tiling.k_shuffle:
            k_order.shuffle(tasks, schedule)
        if self.problem.accumulate:
            tasks.atomic = 1
        return tasks

    def feeds(self, extents: Extents) -> list[type[Feed]]:
        if self.problem.bias and not self.sums_on_vector:
            return [*self.operand_feeds, Bias]
        return list(self.operand_feeds)

    def sinks(self, schedule: Schedule) -> list[type[Sink]]:
        sinks: list[type[Sink]] = [split_k.Workspace] if schedule.split_tiles else []
        if schedule.hands_over:
            sinks.append(PassThrough if schedule.passes_through else Epilogue)
        elif schedule.fixpipe_finishes:
            sinks.append(Store)
        return sinks
