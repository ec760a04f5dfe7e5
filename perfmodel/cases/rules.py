"""The vendor's pass rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from perfmodel.cases.strips import strips
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import widen
from perfmodel.run.reference import Arrays

# The good elements, the share that may be bad, and whether all else that a rule asks for holds.
Outcome = tuple[np.ndarray, float, bool]
# From the differences, the result and the reference.
Rule = Callable[[Matmul, np.ndarray, np.ndarray, np.ndarray], Outcome]


class Verdict(NamedTuple):
    name: str
    passed: bool
    max_abs_diff: float
    bad_fraction: float
    allowed_fraction: float
    message: str


def r1(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> Outcome:
    if p.c_type.bits < 32:
        return d <= 5e-3, 5e-3, True
    tolerance = 1e-3 if p.a_dtype == "hf32" else 1e-4
    return d <= tolerance * np.maximum(np.abs(x), np.abs(ref)), tolerance, True


def r2(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> Outcome:
    tolerance = 1e-4 if p.c_type.bits == 32 else 1e-3
    return d <= tolerance, tolerance, True


def r3(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> Outcome:
    return d <= (8e-3 if p.c_dtype == "bf16" else 1e-3) * (1 + abs(ref)), 0.0, True


def r4(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> Outcome:
    if p.c_dtype == "int32":
        return d == 0, 0.0, True
    return d <= 1e-3, 1e-3, bool((d <= 0.1 * np.abs(ref)).all())


def activation_quant(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> Outcome:
    return d <= 1 + 1e-3 * abs(ref), 0.0, True


def swiglu_quant(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> Outcome:
    return d <= 1e-3 * np.maximum(abs(x), abs(ref)), 1e-3, True


def exact(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> Outcome:
    return d == 0, 0.0, True


def judge(rule: Rule, problem: Matmul, result: Arrays, reference: Arrays, name: str) -> Verdict:
    wide: Any = np.float64 if problem.c_dtype == "int32" else np.float32
    good_elements, holds, worst = 0, True, np.float64(0)
    for strip in strips(result["c"].shape):
        x, ref = (widen(c["c"][strip]).astype(wide, copy=False) for c in (result, reference))
        with np.errstate(invalid="ignore"):
            difference = np.abs(x - ref)
        good, allowed, strip_holds = rule(problem, difference, x, ref)
        good_elements += int(np.count_nonzero(good & np.isfinite(difference)))
        holds, worst = holds and strip_holds, np.maximum(worst, difference.max())
    bad = (result["c"].size - good_elements) / result["c"].size
    faults = [f"{bad:.3%} of the elements differ; {allowed:.3%} may"] * (bad > allowed)
    faults += ["an element is more than 10% off"] * (not holds)
    if "c_scale" in result:
        differing = int(np.count_nonzero(widen(result["c_scale"]) != widen(reference["c_scale"])))
        faults += [f"{differing} scales differ"] * (differing > 0)
    message = "; ".join(fault if name == "output" else f"{name}: {fault}" for fault in faults)
    return Verdict(name, not faults, float(worst), bad, allowed, message)
