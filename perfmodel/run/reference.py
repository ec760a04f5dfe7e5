"""A problem's result in plain numpy. It knows nothing of tilings or programs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import MX_BLOCK, MX_PAIR, SCALE_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import keep_mantissa, widen

Arrays = Mapping[str, np.ndarray]
Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _pieces(problem: Matmul) -> Iterator[tuple[int, int, int, int, slice, slice, int]]:
    """Each independent product: planes of A, B and C, weight, rows, K, and its first scale."""
    everything, start = slice(None), 0
    for size, weight in zip(problem.group_sizes, problem.group_weights, strict=True):
        part = slice(start, start + size)
        if problem.group_axis == "m":
            yield 0, weight, 0, weight, part, everything, 0
        else:
            mx = problem.a_type.is_mx
            first = 2 * (start // MX_PAIR + weight) if mx else start // SCALE_BLOCK + weight
            yield 0, 0, weight, weight, everything, part, first
        start += size
    for batch in range(0 if problem.groups else problem.batch):
        yield batch % problem.batch_a, batch % problem.batch_b, batch, 0, everything, everything, 0


def scaled_sums(
    problem: Matmul, arrays: Arrays, hw: Hardware, dtype: Any, product: Product = np.matmul
) -> np.ndarray:
    """descale · (A·B + bias) in `dtype`, as planes × m × n."""
    sums = np.empty((problem.planes[2], problem.m, problem.n), dtype)
    for a_plane, b_plane, c_plane, weight, rows, k, first in _pieces(problem):
        a, b = widen(arrays["a"][a_plane, rows, k]), widen(arrays["b"][b_plane, k])
        if problem.a_dtype == "hf32":
            a, b = (keep_mantissa(x, hw.cube.hf32_mantissa_bits, nearest=True) for x in (a, b))
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        if "a_scale" in arrays:
            mx = problem.a_type.is_mx
            blocks = first + np.arange(len(b)) // (MX_BLOCK if mx else SCALE_BLOCK)
            a_rows = np.arange(problem.m)[rows] // (1 if mx else problem.scale_block_m)
            b_scale = widen(arrays["b_scale"][b_plane])
            b_scale = b_scale if mx else b_scale[:, np.arange(problem.n) // SCALE_BLOCK]
            a, b = a * widen(arrays["a_scale"][a_plane])[a_rows][:, blocks], b * b_scale[blocks]
        total = product(a, b)
        if problem.bias:
            total += widen(arrays["bias"][weight]) if product is np.matmul else 0
        if problem.descale == "per_token":
            total *= arrays["token_scale"][c_plane, rows]
            total *= arrays["descale"][weight]
        elif "descale" in arrays:
            total *= keep_mantissa(arrays["descale"][weight], hw.fixpipe.scale_mantissa_bits)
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
