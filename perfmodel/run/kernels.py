"""Users' own kernels get the same three readers as the bundled schedules."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.errors import InputError, expect
from perfmodel.functional.executor import adds_atomically, check_memory, run_program
from perfmodel.functional.ranks import each_rank, run_ranks
from perfmodel.hazards.check import Hazard, find_hazards, raise_hazards
from perfmodel.kernels.tensors import Tensor
from perfmodel.problem.tiling import Machine
from perfmodel.program import isa
from perfmodel.program.kernel import Kernel
from perfmodel.program.program import Program
from perfmodel.program.storage import Storage
from perfmodel.program.walk import runs
from perfmodel.run.arrays import as_arrays, conform
from perfmodel.run.report import Report
from perfmodel.timing.clock import time_program


def check_kernel(kernel: Kernel) -> list[Hazard]:
    """A kernel's hazards, the gravest first; empty if it is safe."""
    return find_hazards(_program(kernel))


def simulate_kernel(kernel: Kernel, l2_state: Any = "cold", launch: Any = "lean") -> Report:
    """Time a kernel. One that has a hazard has no meaningful time, and raises HazardError."""
    machine, program = Machine(l2_state=l2_state, launch=launch), _program(kernel)
    raise_hazards(find_hazards(program))
    timing = time_program(program, machine.l2_state, machine.launch)
    inputs = (s.dtype.family for s in program.storages if s.level == isa.L0A)
    family = next(inputs, next(iter(kernel.hw.cube.rate)))
    return Report(timing, _flops(program), family, machine.l2_state, machine.launch)


def execute_kernel(kernel: Kernel, check: bool = True, **arrays: Any) -> dict[str, np.ndarray]:
    """A kernel's outputs by name, from its inputs by name, all in their stored orientation. An
    output that is given starts from those values, as one that is only added to must.

    With `check=False` a kernel that races runs all the same, and shows the damage. If it has
    rounds, every array has a leading axis of ranks.
    """
    program = _program(kernel)
    hazards = find_hazards(program)
    raise_hazards([h for h in hazards if check or h.kind in ("overflow", "shape", "deadlock")])
    check_memory(program)
    arrays = as_arrays(arrays)
    if program.ranks == 1:
        return _as_stored(program, run_program(program, _logical(program, arrays)))
    given = [_logical(program, own) for own in each_rank(arrays, program.ranks)]
    results = [_as_stored(program, own) for own in run_ranks(program, given)]
    return {name: np.stack([own[name] for own in results]) for name in results[0]}


def _program(kernel: Kernel) -> Program:
    expect("kernel", kernel, Kernel, "a Kernel; for a Matmul, call simulate or execute")
    return kernel.program()


def _logical(program: Program, arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    tensors = {s.name: s for s in program.storages if s.role}
    needed = {name for name, s in tensors.items() if s.role == "input"}
    for name in _only_added_to(program) - needed:
        if arrays.get(name) is None:
            raise InputError(
                f"{name} is missing: the kernel adds to it, so it needs starting values"
            )
    expected = {
        name: _as_given(tensor, arrays.get(name))
        for name, tensor in tensors.items()
        if name in needed or arrays.get(name) is not None
    }
    given = conform(expected, arrays, "the kernel", program.ranks)
    return {
        name: array.transpose(np.argsort(_axes(tensors[name]))) for name, array in given.items()
    }


def _as_stored(program: Program, logical: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    tensors, results = {s.name: s for s in program.storages if s.role}, {}
    for name, values in logical.items():
        stored = values.transpose(_axes(tensors[name]))
        results[name] = stored if tensors[name].shape[0] > 1 else stored[0]
    return results


def _axes(tensor: Storage) -> list[int]:
    """A tensor's axes in the order in which they are stored: the planes may lie within a row."""
    outer, inner = (2, 1) if tensor.transposed else (1, 2)
    interleaved = tensor.shape[0] > 1 and tensor.strides[0] < tensor.strides[outer]
    return [outer, 0, inner] if interleaved else [0, outer, inner]


def _as_given(tensor: Storage, array: Any) -> Tensor:
    planes, rows, columns = (tensor.shape[axis] for axis in _axes(tensor))
    is_vector = np.ndim(array) == 1 and 1 in (rows, columns)
    return Tensor((planes, rows, columns), tensor.dtype, vector=is_vector)


def _only_added_to(program: Program) -> set[str]:
    table = program.instructions
    written = program.storage_table[:, isa.BASE][program.operands[:, isa.STORAGE]]
    adds, works = adds_atomically(program), isa.is_work(table[:, isa.OP])
    added = np.setdiff1d(written[table[adds, isa.FIRST]], written[table[works & ~adds, isa.FIRST]])
    return {program.storages[index].name for index in added}


def _flops(program: Program) -> int:
    table = program.instructions
    mmads = np.flatnonzero(table[:, isa.OP] == isa.MMAD)
    c = program.operands[table[mmads, isa.FIRST]].astype(np.int64)
    macs = (
        c[:, isa.ROWS]
        * c[:, isa.COLUMNS]
        * program.operands[table[mmads, isa.FIRST] + 1, isa.COLUMNS]
    )
    return 2 * int(macs @ runs(program)[mmads])
