"""Users' arrays: checked against a problem, and turned to logical planes × rows × columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError, suggestion
from perfmodel.kernels.plan import E8M0, FP32, operand_type
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK, MX_PAIR, SCALE_BLOCK, DType
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import from_codes, host_type, largest, narrow, widen

NAMES = ("a", "b", "bias", "descale", "token_scale", "a_scale", "b_scale", "operand")


class Expected(NamedTuple):
    shape: tuple[int, int, int]
    dtype: DType
    transposed: bool = False
    vector: bool = False  # has one axis besides its planes, and may be shared by the planes

    @property
    def stored(self) -> tuple[int, ...]:
        """The shape in which users give it."""
        planes, rows, columns = self.shape
        matrix = (columns, rows) if self.transposed else (rows, columns)
        return (planes,) * (planes > 1) + ((rows * columns,) if self.vector else matrix)

    def as_stored(self, logical: np.ndarray) -> np.ndarray:
        return (logical.swapaxes(1, 2) if self.transposed else logical).reshape(self.stored)


def expected_arrays(problem: Matmul) -> dict[str, Expected]:
    m, n, k, weights = problem.m, problem.n, problem.k, problem.weights
    a_planes, b_planes, c_planes = problem.planes
    arrays = {
        "a": Expected((a_planes, m, k), problem.a_type, problem.trans_a),
        "b": Expected((b_planes, k, n), problem.b_type, problem.trans_b),
    }
    if problem.a_type.is_mx or problem.descale == "per_block":
        mx = problem.a_type.is_mx
        count = ceil_div(k, MX_BLOCK if mx else SCALE_BLOCK)
        if problem.split_on == "k":
            count = 2 * (k // MX_PAIR + weights) if mx else k // SCALE_BLOCK + weights
        rows, columns = (
            (m, n) if mx else (ceil_div(m, problem.scale_block_m), ceil_div(n, SCALE_BLOCK))
        )
        dtype = E8M0 if mx else FP32
        arrays["a_scale"] = Expected((a_planes, rows, count), dtype, problem.trans_a)
        arrays["b_scale"] = Expected((b_planes, count, columns), dtype, problem.trans_b)
    if problem.descale not in ("none", "per_block"):
        factors = 1 if problem.descale == "per_tensor" else n
        arrays["descale"] = Expected((weights, 1, factors), FP32, vector=True)
    if problem.descale == "per_token":
        arrays["token_scale"] = Expected((c_planes, m, 1), FP32, vector=True)
    if problem.bias:
        arrays["bias"] = Expected((weights, 1, n), DTYPES[problem.bias_dtype], vector=True)
    if problem.function.operand:
        arrays["operand"] = Expected((c_planes, m, n), operand_type(problem))
    return arrays


def logical_arrays(problem: Matmul, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    expected = expected_arrays(problem)
    if problem.bias and problem.bias_dtype != "int32" and "bias_dtype" not in problem.given():
        # The bias table holds float32, so a bias keeps the precision in which it comes.
        expected["bias"] = expected["bias"]._replace(dtype=FP32)
    if problem.descale == "per_token" and np.size(given.get("descale", ())) == 1:
        given = {**given, "descale": _for_every_column(given.get("descale"), problem.n)}
    return conform(expected, given, f"the problem ({problem.describe()})")


def _for_every_column(factor: Any, n: int) -> Any:
    return None if factor is None else np.full(n, np.asarray(factor).ravel()[0])


def conform(
    expected: Mapping[str, Expected], given: Mapping[str, Any], user: str
) -> dict[str, np.ndarray]:
    for name in (name for name in given if name not in expected and given[name] is not None):
        hint = "" if name in NAMES else suggestion(name, expected)
        raise InputError(f"{name} is given, but {user} takes only {', '.join(expected)}{hint}")
    arrays = {}
    for name, want in expected.items():
        if given.get(name) is None:
            raise InputError(f"{name} is missing: {user} needs it with the shape {want.stored}")
        arrays[name] = _shaped(name, _typed(name, np.asarray(given[name]), want.dtype), want)
    return arrays


def _shaped(name: str, array: np.ndarray, want: Expected) -> np.ndarray:
    planes, rows, columns = want.shape
    if want.vector:
        sizes = tuple(size for size in array.shape if size != 1)
        for count in (planes, 1):
            if sizes == tuple(size for size in (count, rows * columns) if size != 1):
                return np.broadcast_to(array.reshape(count, rows, columns), want.shape)
    elif array.shape in (want.stored, (planes, *want.stored[-2:])):
        array = array.reshape(planes, *want.stored[-2:])
        return array.swapaxes(1, 2) if want.transposed else array
    raise InputError(f"{name} has the shape {array.shape}; it must be {want.stored}")


def _typed(name: str, array: np.ndarray, dtype: DType) -> np.ndarray:
    """Floats are rounded to the declared type. What that would ruin is refused."""
    target = host_type(dtype)
    has_own_type = dtype.element == target.name
    if array.dtype == target and has_own_type:
        return array
    if array.dtype == np.uint8 and (dtype is E8M0 or not has_own_type):
        return from_codes(array & np.uint8((1 << dtype.bits) - 1), dtype)
    if array.dtype.kind in "cOSUMm":
        raise InputError(f"{name} has the type {array.dtype}; it must hold real numbers")
    with np.errstate(all="ignore"):
        values = array.astype(np.float64 if target.kind == "i" else np.float32, copy=False)
        typed = narrow(values, dtype)
        if target.kind == "i" or dtype is E8M0:
            ruined = widen(typed) != values
        elif dtype.bits < 16:
            ruined = np.abs(values) > largest(dtype)
        else:
            ruined = np.isinf(typed) & ~np.isinf(array)
    if ruined.any():
        raise InputError(f"{name} holds {array[ruined].flat[0]}, which {dtype.name} cannot hold")
    return typed
