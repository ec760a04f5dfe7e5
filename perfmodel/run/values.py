"""A matmul's values: binding its arrays to the kernel's tensors, and running the kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perfmodel.functional.executor import check_memory, run_program
from perfmodel.functional.ranks import each_rank, run_ranks
from perfmodel.kernels.build import build_program
from perfmodel.kernels.catalogue import family_type
from perfmodel.kernels.collectives.after import RESULT
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import widen
from perfmodel.problem.tiling import Tiling
from perfmodel.program.program import Program
from perfmodel.run.arguments import check_arguments
from perfmodel.run.arrays import as_arrays, expected_arrays, logical_arrays
from perfmodel.run.ranks import before_arrival
from perfmodel.targets.default import tile


def execute(
    problem: Matmul, tiling: Tiling | None = None, hw: Hardware | str | None = None, **arrays: Any
) -> Any:
    """C in `c_dtype`, computed by the program that `simulate` times.

    The arrays are `a`, `b`, and as the problem needs them `bias`, `descale`, `token_scale`,
    `a_scale`, `b_scale`, `antiquant_scale`, `antiquant_offset` and `operand`. `c` is what
    `accumulate` or `syrk` adds to, and is left as it is. An MX `c_dtype` gives the elements and
    their scales. With a collective, every array and the result have a leading axis of ranks.
    """
    check_arguments(problem, tiling)
    program = build_program(tile(problem, tiling, load_hardware(hw)).plan)
    check_memory(program)
    arrays = as_arrays(arrays)
    if problem.ranks > 1:
        held = [logical_arrays(problem, own) for own in each_rank(arrays, problem.ranks)]
        outputs = list(compute_ranks(problem, program, held).values())
        return tuple(outputs) if problem.c_type.is_mx else outputs[0]
    results = compute(problem, program, logical_arrays(problem, arrays))
    batched = problem.batch > 1 or problem.split_on == "k"
    batched |= not problem.groups and 3 in (np.ndim(arrays["a"]), np.ndim(arrays.get("b", 0)))
    outputs = [
        np.ascontiguousarray(results[name].transpose(tensor.axes)) if batched else results[name][0]
        for name, tensor in family_type(problem).outputs(problem).items()
    ]
    return tuple(outputs) if problem.c_type.is_mx else outputs[0]


def compute(
    problem: Matmul, program: Program, arrays: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """`c`, and `c_scale` if it is MX, from logical arrays."""
    results = run_program(program, _bind(problem, program, arrays, {}))
    return {name: c.reshape(problem.planes[2], problem.m, -1) for name, c in results.items()}


def compute_ranks(
    problem: Matmul, program: Program, held: Sequence[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """The same from each rank's arrays, as ranks × rows × columns."""
    given = [
        _bind(problem, program, own, before_arrival(problem, program, own, rank))
        for rank, own in enumerate(held)
    ]
    results = run_ranks(program, given)
    outputs = [s.name for s in program.storages if s.role == "output"]
    return {
        "c" if name == RESULT else name: np.concatenate([own[name] for own in results])
        for name in outputs
    }


def _bind(
    problem: Matmul,
    program: Program,
    arrays: Mapping[str, np.ndarray],
    inputs: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Add to `inputs` the kernel's other tensors, as it stores them."""
    stated = expected_arrays(problem)
    for tensor in (s for s in program.storages if s.role == "input" and s.name not in inputs):
        name = tensor.name.removesuffix("_words")  # FixPipe has the factors in a form of its own
        array = arrays[name]
        if stated[name].rows_each > 1:
            array = array.repeat(stated[name].rows_each, axis=1)[:, : problem.m]
        if array.shape[0] != tensor.shape[0]:  # batches folded into rows
            array = array.reshape(1, -1, array.shape[2])
        if array.shape != tensor.shape:  # MX scales are stored in pairs
            missing = [
                (0, want - have) for have, want in zip(array.shape, tensor.shape, strict=True)
            ]
            array = np.pad(widen(array), missing, constant_values=1)
        inputs[tensor.name] = array
    return inputs
