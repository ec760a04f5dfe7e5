"""A problem's result in plain numpy. It knows nothing of tilings or programs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family, Product
from perfmodel.kernels.tensors import Arrays as Arrays
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import keep_mantissa, widen

Multiply = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _products(family: Family) -> Iterator[Product]:
    problem, everything, start = family.problem, slice(None), 0
    for size, weight in zip(problem.group_sizes, problem.group_weights, strict=True):
        part = slice(start, start + size)
        if problem.group_axis == "m":
            yield Product(0, weight, 0, weight, part, everything, 0)
        else:
            yield Product(0, 0, weight, weight, everything, part, family.first_scale(start, weight))
        start += size
    for batch in range(0 if problem.groups else problem.batch):
        a_plane, b_plane = batch % problem.batch_a, batch % problem.batch_b
        yield Product(a_plane, b_plane, batch, 0, everything, everything, 0)


def scaled_sums(
    problem: Matmul, arrays: Arrays, hw: Hardware, dtype: Any, multiply: Multiply = np.matmul
) -> np.ndarray:
    """descale · (A·B + bias) in `dtype`, as planes × m × n."""
    family = family_of(problem, hw)
    sums = np.empty((problem.planes[2], problem.m, problem.n), dtype)
    for product in _products(family):
        c_plane, weight, rows = product.c_plane, product.weight, product.rows
        total = multiply(*(x.astype(dtype, copy=False) for x in family.reference(arrays, product)))
        if problem.bias:
            total += widen(arrays["bias"][weight]) if multiply is np.matmul else 0
        if problem.descale == "per_token":
            total *= arrays["token_scale"][c_plane, rows]
        if problem.fixpipe_descale:
            total *= keep_mantissa(arrays["descale"][weight], hw.fixpipe.scale_mantissa_bits)
        elif "descale" in arrays:
            total *= arrays["descale"][weight]
        sums[c_plane, rows] = total
    return sums


def apply_epilogue(
    problem: Matmul, sums: np.ndarray, arrays: Arrays, gate: np.ndarray | None = None
) -> np.ndarray:
    """The epilogue of the sums. Its gate is the right half of `gate`, or of the sums."""
    epilogue, half = problem.function, problem.c_columns
    inputs = [sums[..., :half]]
    if epilogue.gated:
        inputs.append((sums if gate is None else gate)[..., half:])
    if epilogue.operand:
        inputs.append(widen(arrays["operand"]))
    with np.errstate(over="ignore"):
        return epilogue.apply(*inputs, *(problem[name] for name in epilogue.parameters))


def update_terms(problem: Matmul, values: np.ndarray, arrays: Arrays) -> tuple[Any, Any]:
    """The two terms whose sum is C: what the kernel computes, and what it keeps of the old C."""
    alpha, beta = np.float32(problem.syrk_alpha), np.float32(problem.syrk_beta)
    old = beta * widen(arrays["c"]).astype(values.dtype) if problem.reads_c else 0
    return alpha * values, old
