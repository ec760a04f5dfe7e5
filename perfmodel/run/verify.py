"""`--verify`: a program's values on seeded random data against plain numpy, and its hazards."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

import numpy as np

from perfmodel.errors import InputError
from perfmodel.functional.executor import check_memory
from perfmodel.hazards.check import find_hazards
from perfmodel.kernels.tensors import operand_type
from perfmodel.machine.spec import Hardware
from perfmodel.problem import mx
from perfmodel.problem.collectives import BEFORE, SUMMING
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK, DType
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import code_values, largest, narrow, widen
from perfmodel.program.program import Program
from perfmodel.run.arrays import expected_arrays
from perfmodel.run.ranks import after_arrival, after_departure
from perfmodel.run.reference import Arrays, apply_epilogue, scaled_sums, update_terms
from perfmodel.run.results import Record
from perfmodel.run.values import compute, compute_ranks

_EPSILON = 2.0**-24
_MANTISSA_BITS = {"fp16": 10, "bf16": 7, "fp32": 23}
_EXPONENT_BITS = np.uint64(0x7FF << 52)  # of a float64
_REFERENCE_COPIES = 12  # of the tensors, in float32: the reference and its bounds are float64


def random_arrays(problem: Matmul, seed: int = 0) -> dict[str, np.ndarray]:
    """Logical inputs with distinct scales, sized so that C neither vanishes nor overflows."""
    rng, arrays = np.random.default_rng(seed), {}
    unscaled = problem.descale == "none" and problem.c_dtype != "int32"
    peak = (
        (3 if unscaled else 127)
        if problem.a_dtype == "int8"
        else 4
        if problem.a_type.bits == 4
        else 1
    )
    for name, want in expected_arrays(problem).items():
        planes, rows, columns = want.shape
        values = rng.random((planes, columns, rows) if want.transposed else want.shape, np.float32)
        if want.dtype.name == "e8m0":
            values = np.exp2(np.floor(values * 4) - 2)
        elif "scale" in name:
            shrink = peak * problem.k**0.25 if name != "token_scale" else 1
            shrink *= largest(problem.b_type) if name == "antiquant_scale" else 1
            values = (values + 0.5) / (shrink**2 if name == "descale" else shrink)
        elif name in ("b", "antiquant_offset") and problem.converts_weights:
            values = (2 * values - 1) * (largest(problem.b_type) + 1)
        else:
            values = (2 * values - 1) * (peak**2 if name == "bias" and peak > 4 else peak)
        values = narrow(values.astype(np.float32, copy=False), want.dtype)
        arrays[name] = values.swapaxes(1, 2) if want.transposed else values
    return arrays


def verify(
    problem: Matmul,
    program: Program,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
) -> Record:
    for name, value in (("rtol", rtol), ("atol", atol), ("seed", seed)):
        if value is not None and not value >= 0:
            raise InputError(f"{name} = {value}: must be 0 or more")
    check_memory(program, _REFERENCE_COPIES)
    hazards = [str(hazard) for hazard in find_hazards(program)]
    if problem.ranks > 1:
        result, reference, allowed = _compare_ranks(problem, program, seed)
    else:
        arrays = random_arrays(problem, seed)
        results = compute(problem, program, arrays)
        result, reference, allowed = _compare(problem, arrays, results, program.hw)
    if rtol is not None or atol is not None:
        allowed = (atol or 0.0) + (rtol or 0.0) * np.abs(reference)
    with np.errstate(invalid="ignore"):
        error = np.abs(result - reference)
    if problem.c_type.bits >= 16:  # both may overflow alike
        error[np.isinf(result) & (np.abs(reference) + allowed >= largest(problem.c_type))] = 0
    bad, worst = ~(error <= allowed), float(error.max())
    return Record(
        passed=not bad.any() and not hazards,
        max_abs_error=worst if np.isfinite(worst) else None,
        error_ratio=float(bad.mean()),
        hazards=hazards,
    )


def _norms(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """At least |A|·|B|, which sets the size of a float32 sum's error."""
    return np.outer(np.einsum("mk,mk->m", a, a) ** 0.5, np.einsum("kn,kn->n", b, b) ** 0.5)


def _compare(
    problem: Matmul, arrays: Arrays, results: Mapping[str, np.ndarray], hw: Hardware
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The result, the reference, and the error that each element may have."""
    sums, c_type = scaled_sums(problem, arrays, hw, np.float64), problem.c_type
    exact = problem.a_dtype == "int8" and problem.descale != "per_block"
    is_integer = exact and c_type.name == "int32" and problem.descale == "none"
    slack = np.abs(sums) * (0 if is_integer else 4 * _EPSILON)
    if not exact:
        slack += scaled_sums(problem, arrays, hw, np.float64, _norms) * (
            _EPSILON * (4 + problem.k**0.5)
        )
    if problem.round_first:
        slack += _spacing(np.abs(sums) + slack, operand_type(problem)) / 2
    reference = apply_epilogue(problem, sums, arrays)
    if not problem.function.exact:
        ends = (sums - slack, sums + slack)
        slack = 16 * _EPSILON * (np.abs(reference) + np.abs(sums[..., : problem.c_columns]))
        moved = [
            apply_epilogue(problem, x, arrays, gate)
            for x, gate in product(ends, ends[: 1 + problem.function.gated])
        ]
        slack += np.max(np.abs(np.array(moved) - reference), axis=0)
    if problem.syrk or problem.accumulate:
        new, old = update_terms(problem, reference, arrays)
        roundings = 0 if is_integer else 2 + problem.k**0.5  # each segment of K adds to C
        slack = slack * abs(problem.syrk_alpha) + roundings * _EPSILON * (abs(new) + abs(old))
        reference = new + old

    result = widen(results["c"]).astype(np.float64)
    scales: np.ndarray | float = 1.0
    if c_type.is_mx:
        slack += _spacing(np.abs(reference) + slack, DTYPES["bf16"]) / 2
        scales = _checked_scales(problem, widen(results["c_scale"]), reference, slack)
    if c_type.bits < 16 or hw.fixpipe.saturate:
        limit = largest(c_type) * scales
        reference = reference.clip(-limit - (c_type.name == "int8"), limit)
    rounding = _spacing((np.abs(reference) + slack) / scales, c_type) / 2 * scales
    return result * scales, reference, slack + rounding


def _compare_ranks(problem: Matmul, program: Program, seed: int) -> tuple[np.ndarray, ...]:
    """`_compare` for every rank. Each C may have its own error, and a sum one more rounding."""
    ranks, alone, moves_a = range(problem.ranks), problem.alone(), problem.collective in BEFORE
    held = [random_arrays(problem, seed * problem.ranks + rank) for rank in ranks]
    results, each = compute_ranks(problem, program, held), []
    for rank in ranks:
        own = {name: c[rank : rank + 1] for name, c in results.items()}
        own = own if moves_a else {"c": np.zeros(1)}
        each.append(_compare(alone, after_arrival(problem, held, rank), own, program.hw))
    result, reference, allowed = map(np.concatenate, zip(*each, strict=True))
    if moves_a:
        return result, reference, allowed
    reference, allowed, sizes = (
        after_departure(problem, x) for x in (reference, allowed, abs(reference))
    )
    if problem.collective in SUMMING and not problem.c_type.is_integer:
        allowed = allowed + problem.ranks * _EPSILON * sizes
        allowed += _spacing(np.abs(reference) + allowed, problem.c_type) / 2
    return widen(results["c"]).astype(np.float64), reference, allowed


def _checked_scales(
    problem: Matmul, scales: np.ndarray, reference: np.ndarray, slack: np.ndarray
) -> np.ndarray:
    """Each element's scale; NaN where no values within the slack would have given that scale."""
    size = np.abs(reference)
    least, most = (
        mx.block_scales(peak.astype(np.float32), problem.c_type, problem.mx_scale_rule)
        for peak in (np.maximum(size - slack, 0), size + slack)
    )
    scales = np.where((least <= scales) & (scales <= most), scales, np.nan).astype(np.float64)
    return scales.repeat(MX_BLOCK, axis=-1)[..., : reference.shape[-1]]


def _spacing(size: np.ndarray, dtype: DType) -> np.ndarray:
    """The distance between a type's neighbouring values at each magnitude."""
    if dtype.name in ("int8", "int32"):
        return np.ones_like(size)
    if dtype.bits <= 8:
        values = code_values(dtype)
        rungs = np.unique(np.abs(values[np.isfinite(values)]))
        return np.diff(rungs)[(np.searchsorted(rungs, size, "right") - 1).clip(0, len(rungs) - 2)]
    least = 2.0**-14 if dtype.name == "fp16" else 2.0**-126
    power = np.maximum(size, least, dtype=np.float64)
    power.view(np.uint64)[...] &= _EXPONENT_BITS
    return power * 2.0 ** -_MANTISSA_BITS[dtype.name]
