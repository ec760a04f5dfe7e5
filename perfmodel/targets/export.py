"""A tiling in the forms that users paste."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perfmodel.errors import InputError
from perfmodel.targets.default import tile
from perfmodel.targets.registry import target_of_form

if TYPE_CHECKING:
    from perfmodel.run.report import Report


def export(report: Report, form: str) -> str:
    """A report's tiling as `vendor`, `catlass`, `hivm` or `flags` text, if that can express it."""
    target = target_of_form(form)
    if not getattr(report, "problem", None):
        raise InputError(f"export = {form}: takes a matmul's report, such as a tune's `best`")
    plan = tile(report.problem, report.tiling, report.hw).plan
    target.kernels_for(plan.units)
    try:
        kernel = target.kernel_of(plan)
    except InputError as error:
        raise InputError(
            f"export = {form}: cannot express it, since {error}. "
            f"Simulate or tune with --target {target.name}"
        ) from None
    return kernel.write(plan)
