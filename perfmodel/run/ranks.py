"""The arrays of a problem with a collective: one set for each rank, along a leading axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from perfmodel.functional.memory import Plain, blank
from perfmodel.kernels.collectives.before import SENT, moved_names
from perfmodel.kernels.tensors import Arrays
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import keep_mantissa
from perfmodel.program.program import Program
from perfmodel.run.arrays import expected_arrays


def before_arrival(
    problem: Matmul, program: Program, held: Arrays, rank: int
) -> dict[str, np.ndarray]:
    """The tensors that the rounds fill or send, as a rank starts with them. What has yet to arrive
    holds no number, so that reading it too early shows."""
    tensors, stated, inputs = {s.name: s for s in program.storages}, expected_arrays(problem), {}
    for name in (name for name in moved_names(problem) if name in held):
        own, memory = (
            held[name].repeat(stated[name].rows_each, axis=1),
            blank(tensors[name], program.hw),
        )
        if stated[name].dtype.name == "hf32":
            own = keep_mantissa(own, program.hw.cube.hf32_mantissa_bits, nearest=True)
        assert isinstance(memory, Plain)
        inputs[name], (_, rows, columns) = memory.array, own.shape
        if problem.collective == "all_gather":
            inputs[name][:, rank * rows : (rank + 1) * rows, :columns] = own
        else:
            inputs[name + SENT], columns = own, columns * problem.ranks
        inputs[name][..., columns:] = 1  # MX scales are stored in pairs
    return inputs


def after_arrival(problem: Matmul, held: Sequence[Arrays], rank: int) -> dict[str, np.ndarray]:
    """What a rank multiplies, in plain numpy."""
    whole = dict(held[rank])
    for name in (name for name in moved_names(problem) if name in whole):
        if problem.collective == "all_gather":
            whole[name] = np.concatenate([arrays[name] for arrays in held], axis=1)
        else:
            parts = [np.split(arrays[name], problem.ranks, axis=1)[rank] for arrays in held]
            whole[name] = np.concatenate(parts, axis=2)
    return whole


def after_departure(problem: Matmul, products: np.ndarray) -> np.ndarray:
    """Each rank's result from each rank's C, in plain numpy. Both are ranks × rows × columns."""
    ranks = problem.ranks
    if problem.collective == "all_to_all_out":
        return np.stack(np.split(products.reshape(ranks * problem.m, -1), ranks, axis=1))
    total = products.sum(axis=0)
    if problem.collective == "reduce_scatter":
        return total.reshape(ranks, -1, problem.n)
    return np.broadcast_to(total, products.shape)
