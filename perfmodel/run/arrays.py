"""Users' arrays: checked against a problem, and turned to logical planes × rows × columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from perfmodel.errors import InputError, suggestion
from perfmodel.kernels.catalogue import family_type
from perfmodel.kernels.collectives.before import held_inputs
from perfmodel.kernels.tensors import E8M0, FP32, Tensor
from perfmodel.problem.dtypes import DType
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import from_codes, host_type, integer_range, largest, narrow, widen

NAMES = (
    *("a", "b", "bias", "descale", "token_scale", "a_scale", "b_scale", "operand", "c"),
    *("antiquant_scale", "antiquant_offset"),
)
Expected = Tensor


def expected_arrays(problem: Matmul) -> dict[str, Tensor]:
    """With a collective, those of one rank."""
    return held_inputs(problem, family_type(problem).inputs(problem))


def as_arrays(given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Those that are not None."""
    arrays = {}
    for name, values in given.items():
        try:
            if values is not None:
                arrays[name] = np.asarray(values)
        except ValueError:
            raise InputError(f"{name} is not an array: its parts differ in shape") from None
    return arrays


def logical_arrays(problem: Matmul, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    expected = expected_arrays(problem)
    if problem.bias and problem.bias_dtype != "int32" and "bias_dtype" not in problem.given():
        # The bias table holds float32, so a bias keeps the precision in which it comes.
        expected["bias"] = expected["bias"]._replace(dtype=FP32)
    if problem.descale == "per_token" and np.size(given.get("descale", ())) == 1:
        given = {**given, "descale": _for_every_column(given.get("descale"), problem.n)}
    return conform(expected, given, f"the problem ({problem.describe()})", problem.ranks)


def _for_every_column(factor: Any, n: int) -> Any:
    return None if factor is None else np.full(n, np.asarray(factor).ravel()[0])


def conform(
    expected: Mapping[str, Tensor], given: Mapping[str, Any], user: str, ranks: int = 1
) -> dict[str, np.ndarray]:
    """One rank's arrays. Messages give shapes as users do, with the axis of ranks."""
    lead = (ranks,) * (ranks > 1)
    for name in (name for name in given if name not in expected and given[name] is not None):
        hint = "" if name in NAMES else suggestion(name, expected)
        raise InputError(f"{name} is given, but {user} takes only {', '.join(expected)}{hint}")
    arrays = {}
    for name, want in expected.items():
        if given.get(name) is None:
            shape = lead + want.stored
            raise InputError(f"{name} is missing: {user} needs it with the shape {shape}")
        arrays[name] = _shaped(name, _typed(name, np.asarray(given[name]), want.dtype), want, lead)
    return arrays


def _shaped(name: str, array: np.ndarray, want: Tensor, lead: tuple[int, ...]) -> np.ndarray:
    planes, rows, columns = want.shape
    if want.vector:
        sizes = tuple(size for size in array.shape if size != 1)
        for count in (planes, 1):
            if sizes == tuple(size for size in (count, rows * columns) if size != 1):
                return np.broadcast_to(array.reshape(count, rows, columns), want.shape)
    elif array.shape in (want.stored, in_order := tuple(want.shape[axis] for axis in want.axes)):
        return array.reshape(in_order).transpose(np.argsort(want.axes))
    raise InputError(f"{name} has the shape {lead + array.shape}; it must be {lead + want.stored}")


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
        values = array.astype(np.float64 if dtype.is_integer else np.float32, copy=False)
        typed = narrow(values, dtype)
        if dtype.is_integer or dtype is E8M0:
            ruined = widen(typed) != values
        elif dtype.bits < 16:
            ruined = np.abs(values) > largest(dtype)
        else:
            ruined = np.isinf(typed) & ~np.isinf(array)
    if ruined.any():
        value = f"{name} holds {array[ruined].flat[0]}, which {dtype.name} cannot hold"
        limit = ": it has the whole numbers from {} to {}".format(*integer_range(dtype))
        raise InputError(value + limit * dtype.is_integer)
    return typed
