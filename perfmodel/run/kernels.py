"""Users' own kernels get the same three readers as the bundled schedules."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.functional.executor import check_memory, run_program
from perfmodel.hazards.check import Hazard, find_hazards, raise_hazards
from perfmodel.problem.tiling import Machine
from perfmodel.program import isa
from perfmodel.program.kernel import Kernel
from perfmodel.program.program import Program
from perfmodel.program.walk import runs
from perfmodel.run.arrays import Expected, conform
from perfmodel.run.report import Report
from perfmodel.timing.clock import time_program


def check_kernel(kernel: Kernel) -> list[Hazard]:
    """A kernel's races, deadlocks, misused flags and overflows; empty if it is safe."""
    return find_hazards(kernel.program())


def simulate_kernel(kernel: Kernel, l2_state: Any = "cold", launch: Any = "lean") -> Report:
    """Time a kernel. One that has a hazard has no meaningful time, and raises HazardError."""
    machine, program = Machine(l2_state=l2_state, launch=launch), kernel.program()
    raise_hazards(find_hazards(program))
    timing = time_program(program, machine.l2_state, machine.launch)
    inputs = (s.dtype.family for s in program.storages if s.level == isa.L0A)
    family = next(inputs, next(iter(kernel.hw.cube.rate)))
    return Report(timing, _flops(program), family, machine.l2_state, machine.launch)


def execute_kernel(kernel: Kernel, check: bool = True, **arrays: Any) -> dict[str, np.ndarray]:
    """A kernel's outputs by name, from its inputs by name, all in their stored orientation.

    With `check=False` a kernel that races runs all the same, and shows the damage.
    """
    program = kernel.program()
    hazards = find_hazards(program)
    raise_hazards([h for h in hazards if check or h.kind in ("overflow", "deadlock")])
    check_memory(program)
    tensors = {
        s.name: Expected(s.shape, s.dtype, transposed=s.layout in (isa.DN, isa.ZN))
        for s in program.storages
        if s.level == isa.GM
    }
    inputs = {s.name: tensors[s.name] for s in program.storages if s.role == "input"}
    for name, want in inputs.items():
        if np.ndim(arrays.get(name, 0)) == 1 and 1 in want.shape[1:]:
            inputs[name] = want._replace(vector=True)
    results = run_program(program, conform(inputs, arrays, "the kernel"))
    return {name: tensors[name].as_stored(values) for name, values in results.items()}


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
