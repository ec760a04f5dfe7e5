"""Checking the arguments that the public functions share."""

from __future__ import annotations

from typing import Any

from perfmodel.errors import expect
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.run.report import Report


def check_arguments(problem: Any, tiling: Any) -> None:
    if not isinstance(problem, Matmul) or not (tiling is None or isinstance(tiling, Tiling)):
        expect("problem", problem, Matmul, "a Matmul")
        expect("tiling", tiling, Tiling, "a Tiling or None; a chip goes in hw=, an array in a=")


def check_report(report: Any) -> None:
    expect("report", report, Report, "the result of simulate, or a tune's `best`")
