"""From a problem to its report."""

from __future__ import annotations

import copyreg
import os
from functools import cache
from os.path import isfile, splitext
from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.files import PathLike
from perfmodel.kernels.build import build_program
from perfmodel.kernels.plan import Plan
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling, with_changes
from perfmodel.run.arguments import check_arguments
from perfmodel.run.report import Report
from perfmodel.targets.default import tile
from perfmodel.tiler.complete import Tiled
from perfmodel.timing.clock import Timing, time_program

# Once glibc has freed a block this large, it keeps as much for reuse. Otherwise it may hand a
# simulation's tables back to the system each time, and faulting them in doubles a small one's cost.
np.empty(1 << 23, np.uint8)


@cache
def _usual_machine() -> Machine:
    return Machine()


def resolve_machine(hw: Hardware | str | None, fields: dict[str, Any]) -> tuple[Hardware, Machine]:
    """The chip with the machine fields' overrides, and those fields checked."""
    if not fields:
        return load_hardware(hw), _usual_machine()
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
    tiling: Tiling | PathLike | None = None,
    hw: Hardware | str | None = None,
    *,
    target: str | None = None,
    verify: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    **fields: Any,
) -> Report:
    """Time one problem with one tiling, whose open fields the default tiler fills.

    With a `target`, that library fills them, and what it cannot build is refused. `tiling` may be
    the path of an export, of a kernel's source or of a result's JSON. `fields` are those of the
    machine, and any of the tiling's to change. With `verify`, or a tolerance, the same program is
    also run on random data and checked for hazards.
    """
    given = tiling if isinstance(tiling, Tiling) else None
    from_file = tiling is not given and _is_a_path(tiling)
    check_arguments(problem, None if from_file else tiling)
    changes = fields and take_tiling_fields(fields)
    chip, state = resolve_machine(hw, fields)
    if from_file or changes or target:
        given, target = _stated(problem, tiling, chip, changes, target)
    plan, source = tile_for(target, problem, given, chip)
    report = time_plan(problem, plan, state, source)
    report.given, report.target = given, target
    if verify or rtol is not None or atol is not None:
        from perfmodel.run import verify as verifier

        report.verify = verifier.verify(problem, report.program, rtol, atol, seed)
    return report


def _is_a_path(tiling: Any) -> bool:
    """A text that is no file, and may be a chip, was meant for `hw`."""
    if isinstance(tiling, str):
        return isfile(tiling) or splitext(tiling)[1].lower() not in ("", ".yaml", ".yml")
    return isinstance(tiling, os.PathLike)


def take_tiling_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Remove a tiling's fields from keyword arguments, and return them checked."""
    own = [name for name in fields if name in Tiling.model_fields]
    return Tiling(**{name: fields.pop(name) for name in own}).given() if own else {}


def _stated(
    problem: Matmul, tiling: Any, hw: Hardware, changes: dict[str, Any], target: str | None
) -> tuple[Tiling, str | None]:
    from perfmodel.targets.reading import fields_in
    from perfmodel.targets.registry import target_named

    if tiling is None or isinstance(tiling, Tiling):
        fields = with_changes(tiling.given() if tiling else {}, changes)
        return Tiling(**fields), target and target_named(target, hw).name
    fields, library = fields_in(tiling, problem, hw, changes, target)
    return Tiling(**fields), library.name


def tile_for(target: str | None, problem: Matmul, tiling: Tiling | None, hw: Hardware) -> Tiled:
    if target is None:  # the libraries' rules take a while to import
        return tile(problem, tiling, hw)
    from perfmodel.targets.registry import target_named

    return target_named(target, hw).complete(problem, tiling.given() if tiling else {}, hw)


def time_plan(problem: Matmul, plan: Plan, machine: Machine, source: str) -> Report:
    timing = time_program(build_program(plan), machine.l2_state, machine.launch)
    return report_of(problem, plan, timing, machine, source)


def report_of(problem: Matmul, plan: Plan, timing: Timing, machine: Machine, source: str) -> Report:
    family, l2_state, launch = problem.a_type.family, machine.l2_state, machine.launch
    return Report(timing, problem.flops, family, l2_state, launch, problem, plan.tiling, source)


def _pickled(report: Report) -> Any:
    """A matmul's program holds a draft, which only its own process can use, so it is run again."""
    if report.problem is None:
        return object.__new__, (Report,), vars(report)
    machine = Machine(l2_state=report.l2_state, launch=report.launch)  # type: ignore[arg-type]
    notes = ("tiling_source", "given", "target", "operation", "verify", "explain")
    recipe = (report.problem, report.tiling, report.hw, machine)
    return _run_again, recipe, {name: getattr(report, name) for name in notes}


def _run_again(problem: Matmul, tiling: Tiling, hw: Hardware, machine: Machine) -> Report:
    return time_plan(problem, tile(problem, tiling, hw).plan, machine, "given")


copyreg.pickle(Report, _pickled)
