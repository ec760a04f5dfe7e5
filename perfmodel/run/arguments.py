"""Checking the arguments that the public functions share."""

from __future__ import annotations

from typing import Any

from perfmodel.errors import InputError
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling


def check_arguments(problem: Any, tiling: Any) -> None:
    if not isinstance(problem, Matmul):
        raise InputError(f"problem = {problem!r}: must be a Matmul")
    if tiling is not None and not isinstance(tiling, Tiling):
        raise InputError(f"tiling = {tiling!r}: must be a Tiling or None; a chip goes in hw=")
