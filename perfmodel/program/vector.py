"""Vector functions: one numpy expression gives both the values and the operations to time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from perfmodel.errors import InputError

_SIMPLE = "add subtract multiply maximum minimum negative absolute square"
# What each ufunc costs, in the classes of the spec's `vector.rate`. tanh and erf are library
# routines: a few simple operations around an exp and a division, and a rational function.
_OPERATIONS: dict[str, dict[str, int]] = {
    **{name: {"simple": 1} for name in _SIMPLE.split()},
    **{name: {"transcendental": 1} for name in ("exp", "log", "sqrt", "divide", "reciprocal")},
    "tanh": {"simple": 5, "transcendental": 2},
    "erf": {"simple": 24, "transcendental": 1},
}


class VectorFunction(NamedTuple):
    name: str
    apply: Callable[..., Any]  # from arrays of planes × rows × columns to one such array
    operations: Mapping[str, float]  # of each class, for each element of the largest operand


class _Tally(NDArrayOperatorsMixin):
    """Stands in for an array and counts what is done to it."""

    def __init__(self, counts: Counter[str]) -> None:
        self.counts = counts

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *_: Any, **__: Any) -> _Tally:
        if method != "__call__" or ufunc.__name__ not in _OPERATIONS:
            raise InputError(
                f"{ufunc.__name__}: the vector unit has only elementwise {' '.join(_OPERATIONS)}"
            )
        self.counts.update(_OPERATIONS[ufunc.__name__])
        return self

    def clip(self, low: Any, high: Any) -> _Tally:
        self.counts["simple"] += (low is not None) + (high is not None)
        return self


def vector_function(apply: Callable[..., Any], inputs: int, name: str = "") -> VectorFunction:
    """Count the operations of an elementwise numpy function of `inputs` arrays."""
    counts: Counter[str] = Counter()
    apply(*[_Tally(counts)] * inputs)
    return VectorFunction(name or getattr(apply, "__name__", "function"), apply, counts)
