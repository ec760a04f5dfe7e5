"""From a problem to its report."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.kernels.plan import Plan
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling
from perfmodel.run.report import Report
from perfmodel.tiler.default import tile
from perfmodel.timing.clock import time_program

# Once glibc has freed a block this large, it keeps as much for reuse. Otherwise it may hand a
# simulation's tables back to the system each time, and faulting them in doubles a small one's cost.
np.empty(1 << 23, np.uint8)


def check_arguments(problem: Any, tiling: Any) -> None:
    if not isinstance(problem, Matmul):
        raise InputError(f"problem = {problem!r}: must be a Matmul")
    if tiling is not None and not isinstance(tiling, Tiling):
        raise InputError(f"tiling = {tiling!r}: must be a Tiling or None; a chip goes in hw=")


def resolve_machine(hw: Hardware | str | None, fields: dict[str, Any]) -> tuple[Hardware, Machine]:
    """The chip with the machine fields' overrides, and those fields checked."""
    machine = Machine(**fields)
    chip = load_hardware(hw if hw is not None else machine.soc)
    changes: dict[str, Any] = {}
    if machine.cube_cores not in (None, chip.cores.cube):
        changes["cores.cube"] = machine.cube_cores
    if machine.freq_mhz not in (None, chip.cores.clock):
        changes["cores.clock"] = f"{machine.freq_mhz} MHz"
    try:
        return chip.with_values(changes), machine
    except InputError as error:
        stated = f"cube_cores = {machine.cube_cores}, freq_mhz = {machine.freq_mhz}"
        raise InputError(f"{stated}: {error}") from None


def simulate(
    problem: Matmul,
    tiling: Tiling | None = None,
    hw: Hardware | str | None = None,
    *,
    verify: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    **machine: Any,
) -> Report:
    """Time one problem with one tiling, whose open fields the default tiler fills.

    `machine` takes `l2_state`, `launch`, `soc`, `cube_cores` and `freq_mhz`. With `verify`, the
    same program is also run on random data and checked for hazards.
    """
    check_arguments(problem, tiling)
    chip, state = resolve_machine(hw, machine)
    plan, source = tile(problem, tiling, chip)
    report = time_plan(problem, plan, state, source)
    report.given = tiling
    if verify:
        from perfmodel.run import verify as verifier

        report.verify = verifier.verify(problem, report.program, rtol, atol, seed)
    return report


def time_plan(problem: Matmul, plan: Plan, machine: Machine, source: str) -> Report:
    l2_state, launch = machine.l2_state, machine.launch
    timing = time_program(build_program(plan), l2_state, launch)
    family = problem.a_type.family
    return Report(timing, problem.flops, family, l2_state, launch, problem, plan.tiling, source)
