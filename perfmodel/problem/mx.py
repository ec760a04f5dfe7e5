"""Quantising to MX: blocks of 32 elements under one power-of-two scale."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK, DType, dtype_named
from perfmodel.problem.rounding import largest, narrow, widen

SMALLEST_SCALE = np.float32(2.0**-127)


def block_scales(values: np.ndarray, dtype: DType, rule: str) -> np.ndarray:
    """The scale of each block along the last axis, as float32."""
    starts = np.arange(0, values.shape[-1], MX_BLOCK)
    peak = np.maximum.reduceat(np.abs(values), starts, axis=-1)
    fraction, exponent = np.frexp(peak)
    top_fraction, top_exponent = math.frexp(largest(dtype))
    exponent -= top_exponent
    if rule == "blas":  # one step up wherever the peak would otherwise be clamped
        exponent += fraction > top_fraction
    scales = np.ldexp(np.float32(1), np.where(peak == 0, -127, exponent).clip(-127, 127))
    return np.where(np.isfinite(peak), scales, np.float32(np.nan))


def scale_down(values: np.ndarray, scales: np.ndarray, rule: str) -> np.ndarray:
    """Each element over its block's scale, not yet rounded."""
    spread = np.repeat(scales, MX_BLOCK, axis=-1)[..., : values.shape[-1]]
    if rule == "ocp":  # the vendor flushes a block whose scale byte is 0
        spread = np.where(spread == SMALLEST_SCALE, np.float32(np.inf), spread)
    return values / spread


def scale_up(elements: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each element of a float32 matrix times its block's scale, with the blocks along its rows."""
    count = elements.shape[1]
    # numpy is several times slower on two arrays that lie in different orders.
    if elements.strides[0] < elements.strides[1]:
        spread = scales.T.repeat(MX_BLOCK, axis=0)[:count].T
    else:
        spread = scales.repeat(MX_BLOCK, axis=1)[:, :count]
    return np.multiply(elements, spread, out=spread)


def quantize_mx(
    values: Any, dtype: Any = "mxfp8", axis: int = -1, rule: str = "ocp"
) -> tuple[np.ndarray, np.ndarray]:
    """A float array as MX elements and their E8M0 scales, in blocks of 32 along `axis`.

    `axis` is K: -1 for A[m,k] or a transposed B[n,k], and -2 for B[k,n]. `rule` is `ocp`, which
    may clamp a block's largest elements, or `blas`, which never does.
    """
    kind, array = dtype_named(dtype), np.asarray(values)
    if not kind.is_mx:
        raise InputError(f"dtype = {kind.name}: must be an MX type, such as mxfp8 or mxfp4")
    if rule not in ("ocp", "blas"):
        raise InputError(f"rule = {rule!r}: must be ocp or blas")
    if not -array.ndim <= axis < array.ndim or array.size == 0:
        raise InputError(f"axis = {axis}: an array of shape {array.shape} has no such elements")
    floats = np.moveaxis(widen(array).astype(np.float32, copy=False), axis, -1)
    if not np.isfinite(floats).all():
        raise InputError("values: must all be finite in float32")
    scales = block_scales(floats, kind, rule)
    elements = narrow(scale_down(floats, scales, rule), kind)
    restored = (np.moveaxis(x, -1, axis) for x in (elements, narrow(scales, DTYPES["e8m0"])))
    elements, scales = map(np.ascontiguousarray, restored)
    return elements, scales
