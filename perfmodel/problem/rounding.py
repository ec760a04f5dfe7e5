"""The chip's number formats on the host. On chip, floats are carried as float32."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from perfmodel.problem.dtypes import DType

_AT_ONCE = 1 << 14


def _hifloat8(code: int) -> float:
    """A sign, a prefix that gives the widths, a sign-and-magnitude exponent, and a mantissa."""
    sign, bits = (-1 if code & 0x80 else 1), f"{code & 0x7F:07b}"
    if code & 0x7F == 0:
        return np.nan if code else 0.0
    if code & 0x7F == 0x6F:
        return sign * np.inf
    if bits.startswith("0000"):
        return sign * 2.0 ** (int(bits, 2) - 23)
    widths = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
    prefix = next(p for p in widths if bits.startswith(p))
    split = len(prefix) + widths[prefix]
    exponent, mantissa = bits[len(prefix) : split], bits[split:]
    power = int("1" + exponent[1:], 2) * (-1 if exponent[0] == "1" else 1) if exponent else 0
    return sign * 2.0**power * (1 + int(mantissa, 2) / 2 ** len(mantissa))


# The types that ml_dtypes lacks, as the value of each code. Their arrays are float32.
_TABLES = {
    "hifloat8": lambda: [_hifloat8(code) for code in range(256)],
    "float4_e1m2": lambda: [sign * code / 4 for sign in (1.0, -1.0) for code in range(8)],
}


@cache
def host_type(dtype: DType) -> np.dtype[Any]:
    """The numpy type in which arrays of this type are given and returned."""
    if dtype.element in _TABLES:
        return np.dtype(np.float32)
    if dtype.element in ("float16", "float32", "int8", "uint8", "int16", "uint16", "int32"):
        return np.dtype(dtype.element)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, dtype.element))


def chip_type(dtype: DType) -> type:
    """The numpy type that carries this type's values through the executor."""
    return np.int32 if dtype.name == "int32" else np.float32


def lane_type(dtype: DType) -> np.dtype[Any]:
    """The numpy type of one lane of a vector register. A load unpacks int4 to int8."""
    return np.dtype(np.int8) if dtype.name == "int4" else host_type(dtype)


@cache
def code_values(dtype: DType) -> np.ndarray:
    """The value of each code of a type of 8 bits or fewer."""
    if dtype.element in _TABLES:
        return np.array(_TABLES[dtype.element](), np.float32)
    return np.arange(1 << dtype.bits, dtype=np.uint8).view(host_type(dtype)).astype(np.float32)


@cache
def _ladder(dtype: DType) -> tuple[np.ndarray, np.ndarray]:
    """The finite magnitudes in rising order, and their codes."""
    values = code_values(dtype)[: 1 << (dtype.bits - 1)]
    codes = np.argsort(values)[: np.isfinite(values).sum()]
    return values[codes], codes.astype(np.uint8)


def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    least = 0 if dtype.name.startswith("u") else -(1 << (dtype.bits - 1))
    return least, least + (1 << dtype.bits) - 1


@cache
def largest(dtype: DType) -> float:
    if dtype.is_integer:
        return float(integer_range(dtype)[1])
    if dtype.element in _TABLES:
        return float(_ladder(dtype)[0][-1])
    import ml_dtypes

    return float(ml_dtypes.finfo(host_type(dtype)).max)


def _nearest_rung(values: np.ndarray, dtype: DType) -> np.ndarray:
    rungs = _ladder(dtype)[0]
    midpoints, size = (rungs[1:] + rungs[:-1]) / 2, np.abs(values)
    above = np.searchsorted(midpoints, size, side="right")
    if dtype.name == "hif8":  # its ties go away from zero, the others' to even
        return above
    return np.where(above % 2, np.searchsorted(midpoints, size, side="left"), above)


def narrow(values: np.ndarray, dtype: DType, saturate: bool = False) -> np.ndarray:
    """Round once to `dtype`, ties to even. Integers and floats under 16 bits always saturate."""
    target = host_type(dtype)
    if values.dtype == target and dtype.element not in _TABLES:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype.is_integer:
            return np.rint(values.astype(np.float64)).clip(*integer_range(dtype)).astype(target)
        values = values.astype(np.float32, copy=False)
        if dtype.element in _TABLES:
            rounded = np.copysign(_ladder(dtype)[0][_nearest_rung(values, dtype)], values)
            return np.where(np.isnan(values), values, rounded)
        if saturate:
            values = np.nan_to_num(values)
        if saturate or dtype.bits < 16:
            values = values.clip(-largest(dtype), largest(dtype))
        return values.astype(target, copy=False)


def widen(values: np.ndarray) -> np.ndarray:
    """Any array as float32; int32 stays as it is."""
    dtype = values.dtype
    slow = dtype == np.float16 or (dtype.itemsize == 1 and dtype.kind not in "iub")
    if not slow or values.size < _AT_ONCE:
        return values if dtype == np.int32 else values.astype(np.float32, copy=False)
    # A table is several times faster than these types' own casts.
    table, codes = _every_value(dtype), values.view(f"u{dtype.itemsize}")
    chunks = np.nditer(
        [codes, None],
        flags=["external_loop", "buffered"],
        op_dtypes=[np.intp, np.float32],
        buffersize=_AT_ONCE,
    )
    with chunks:
        for indices, out in chunks:
            table.take(indices, out=out, mode="wrap")
        return chunks.operands[1]


@cache
def _every_value(dtype: np.dtype[Any]) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (
            np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
            .view(dtype)
            .astype(np.float32)
        )


def to_codes(values: np.ndarray, dtype: DType) -> np.ndarray:
    """The code of each element of a host array, for types of 8 bits or fewer."""
    if dtype.element not in _TABLES:
        return values.view(np.uint8)
    codes = _ladder(dtype)[1][_nearest_rung(values, dtype)]
    return codes | ((values < 0).astype(np.uint8) << (dtype.bits - 1))


def from_codes(codes: np.ndarray, dtype: DType) -> np.ndarray:
    return code_values(dtype)[codes] if dtype.element in _TABLES else codes.view(host_type(dtype))


def keep_mantissa(values: np.ndarray, bits: int, nearest: bool = False) -> np.ndarray:
    """float32 with only `bits` of mantissa: truncated, or rounded with ties away from zero."""
    dropped = 23 - bits
    words = np.array(values, np.float32).view(np.uint32)
    if nearest:
        np.add(words, np.uint32(1 << (dropped - 1)), out=words, where=np.isfinite(values))
    words &= np.uint32(0xFFFFFFFF << dropped & 0xFFFFFFFF)
    return words.view(np.float32)
