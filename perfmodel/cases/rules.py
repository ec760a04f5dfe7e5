"""The vendor's pass rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import widen
from perfmodel.run.reference import Arrays

# From the differences, the result and the reference: the good elements, the share that may be
# bad, and whether anything else that the rule asks for holds.
Rule = Callable[[Matmul, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, float, bool]]


class Verdict(NamedTuple):
    passed: bool
    max_abs_diff: float
    bad_fraction: float
    allowed_fraction: float
    message: str


def _r1(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> tuple[np.ndarray, float, bool]:
    if p.c_type.bits < 32:
        return d <= 5e-3, 5e-3, True
    tolerance = 1e-3 if p.a_dtype == "hf32" else 1e-4
    return d <= tolerance * np.maximum(np.abs(x), np.abs(ref)), tolerance, True


def _r2(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> tuple[np.ndarray, float, bool]:
    tolerance = 1e-4 if p.c_type.bits == 32 else 1e-3
    return d <= tolerance, tolerance, True


def _r4(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> tuple[np.ndarray, float, bool]:
    if p.c_dtype == "int32":
        return d == 0, 0.0, True
    return d <= 1e-3, 1e-3, bool((d <= 0.1 * np.abs(ref)).all())


RULES: dict[str, Rule] = {
    "R1": _r1,
    "R2": _r2,
    "R3": lambda p, d, x, ref: (
        d <= (8e-3 if p.c_dtype == "bf16" else 1e-3) * (1 + abs(ref)),
        0.0,
        True,
    ),
    "R4": _r4,
    "activation_quant": lambda p, d, x, ref: (d <= 1 + 1e-3 * abs(ref), 0.0, True),
    "swiglu_quant": lambda p, d, x, ref: (d <= 1e-3 * np.maximum(abs(x), abs(ref)), 1e-3, True),
    "bytes": lambda p, d, x, ref: (d == 0, 0.0, True),
}


def judge(rule: str, problem: Matmul, result: Arrays, reference: Arrays) -> Verdict:
    wide: Any = np.float64 if problem.c_dtype == "int32" else np.float32
    x, ref = (widen(arrays["c"]).astype(wide, copy=False) for arrays in (result, reference))
    with np.errstate(invalid="ignore"):
        difference = np.abs(x - ref)
    good, allowed, holds = RULES[rule](problem, difference, x, ref)
    bad = int(np.count_nonzero(~(good & np.isfinite(difference)))) / good.size
    faults = [f"{bad:.3%} of the elements differ; {allowed:.3%} may"] * (bad > allowed)
    faults += ["an element is more than 10% off"] * (not holds)
    if "c_scale" in result:
        differing = int(np.count_nonzero(widen(result["c_scale"]) != widen(reference["c_scale"])))
        faults += [f"{differing} scales differ"] * (differing > 0)
    return Verdict(not faults, float(difference.max()), bad, allowed, "; ".join(faults))
