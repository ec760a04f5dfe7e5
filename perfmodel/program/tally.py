"""Counting a numpy expression's operations, so that one function gives both values and time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from perfmodel.errors import InputError
from perfmodel.problem.dtypes import DTYPES, DType
from perfmodel.problem.rounding import chip_type, lane_type

_SIMPLE = """add subtract multiply maximum minimum negative absolute square less less_equal greater
    greater_equal equal not_equal logical_and logical_or logical_not logical_xor"""
_BITWISE = ("left_shift", "right_shift", "bitwise_and", "bitwise_or", "bitwise_xor", "invert")
_CLASSES = {
    **dict.fromkeys((*_SIMPLE.split(), *_BITWISE), "simple"),
    **dict.fromkeys(("exp", "log", "sqrt", "divide", "reciprocal"), "transcendental"),
    **dict.fromkeys(("rint", "floor", "ceil", "trunc"), "cast"),  # a cast's rounding modes
    "tanh": "tanh",
    "erf": "erf",
}
_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
_ABILITIES = f"{' '.join(_CLASSES)} where clip astype view, and max, min and sum along an axis"
_WHOLE = (None, ..., slice(None))  # indices that keep every element
_WORD = 4  # bytes in the elements for which the spec gives rates

# The axes along which a value varies.
ROWS, COLUMNS = 1, 2
BOTH = ROWS | COLUMNS


class Operand(NamedTuple):
    dtype: DType = DTYPES["fp32"]
    axes: int = BOTH


class _NeedsIntegers(Exception):
    """A shift or a mask has met an integer source that was made float32."""


class Books:
    """The operations of each class, by the axes along which their results vary."""

    def __init__(self, keeps_integers: bool) -> None:
        self.keeps_integers, self.reduced_axes = keeps_integers, 0
        self.counts: list[dict[str, float]] = [defaultdict(float) for _ in range(BOTH + 1)]

    def cast(self, axes: int, one: np.dtype, other: np.dtype) -> None:
        if one != other and "b" not in (one.kind, other.kind):
            halves = 2 in (one.itemsize, other.itemsize)
            self.counts[axes]["cast" if halves else "narrow_cast"] += 1


def _refuse(what: str) -> NoReturn:
    raise InputError(f"{what}: the vector unit has only {_ABILITIES}")


def _sample(value: Any) -> Any:
    if isinstance(value, _Tally):
        return value.sample
    return value.ravel()[:1] if isinstance(value, np.ndarray) else value


def _axes(value: Any) -> int:
    if isinstance(value, _Tally):
        return value.axes
    rows, columns = (1, 1, *np.shape(value))[-2:]
    return ROWS * (rows > 1) | COLUMNS * (columns > 1)


class _Tally(NDArrayOperatorsMixin):
    """Stands in for a matrix and counts what is done to it. numpy works on one `sample` element,
    and so decides the types."""

    def __init__(self, books: Books, sample: np.ndarray, axes: int) -> None:
        self.books, self.sample, self.axes, self.dtype = books, sample, axes, sample.dtype

    def _operate(self, kind: str, function: Callable[..., Any], *inputs: Any) -> _Tally:
        books, result, axes = self.books, function(*map(_sample, inputs)), 0
        for value in inputs:
            axes |= _axes(value)
        tallies = [value for value in inputs if isinstance(value, _Tally)]
        for value in tallies:
            if value.axes == ROWS and axes == BOTH:
                books.counts[ROWS]["broadcast"] += 1
            if books.keeps_integers and value.dtype.kind in "iu" and result.dtype.kind == "f":
                books.cast(value.axes, value.dtype, np.dtype(np.float32))
        # A register holds more of narrower elements.
        size = max(value.itemsize for value in (result, *(tally.sample for tally in tallies)))
        books.counts[axes][kind] += min(size / _WORD, 1) if kind == "simple" else 1
        return _Tally(books, result, axes)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> _Tally:
        name = ufunc.__name__
        if method == "reduce" and name in ("maximum", "minimum", "add"):
            return self._reduce(**{"axis": 0, **options})
        if name == "power" and isinstance(inputs[1], int | float) and inputs[1] in _POWERS:
            return self.__array_ufunc__(_POWERS[inputs[1]], method, self)
        if method != "__call__" or name not in _CLASSES:
            _refuse(name if method == "__call__" else f"{name}.{method}")
        if options:
            raise InputError(f"{name} with {', '.join(options)}: write `x = x + y`, not `x += y`")
        if name in _BITWISE and any(np.asarray(_sample(x)).dtype.kind == "f" for x in inputs):
            if not self.books.keeps_integers:
                raise _NeedsIntegers
            raise InputError(f"{name} takes integers; `view` a float as one first")
        return self._operate(_CLASSES[name], ufunc, *inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> _Tally:
        name = function.__name__
        if name == "where":
            return self._operate("simple", np.where, *args)
        if name in ("zeros_like", "ones_like", "full_like"):
            return _Tally(self.books, function(self.sample, *args[1:], **options), self.axes)
        if name not in ("max", "min", "amax", "amin", "sum", "clip") or args[0] is not self:
            _refuse(name)
        return (self.clip if name == "clip" else self._reduce)(*args[1:], **options)

    def _reduce(self, axis: int | None = None, keepdims: bool = False, **others: Any) -> _Tally:
        if others:
            raise InputError(f"a reduction takes axis and keepdims, not {', '.join(others)}")
        if axis not in (None, 0, 1, -1, -2):
            raise InputError(f"axis = {axis}: a vector function sees matrices, with axes 0 and 1")
        axes = self.axes
        self.books.reduced_axes |= BOTH if axis is None else ROWS if axis in (0, -2) else COLUMNS
        if axis not in (1, -1) and axes & ROWS:  # down the columns, register by register
            self.books.counts[axes]["simple"] += 1
            axes &= ~ROWS
        if axis not in (0, -2) and axes & COLUMNS:  # along the rows, across a register's lanes
            self.books.counts[axes]["reduction"] += 1
            axes &= ~COLUMNS
        return _Tally(self.books, self.sample, axes)

    max = min = sum = _reduce

    def clip(self, min: Any = None, max: Any = None) -> _Tally:
        raised = self if min is None else self._operate("simple", np.maximum, self, min)
        return raised if max is None else self._operate("simple", np.minimum, raised, max)

    def astype(self, dtype: Any, copy: bool = True) -> _Tally:
        sample = self.sample.astype(dtype)
        self.books.cast(self.axes, self.dtype, sample.dtype)
        return _Tally(self.books, sample, self.axes)

    def view(self, dtype: Any) -> _Tally:
        if not self.books.keeps_integers:
            raise _NeedsIntegers
        if np.dtype(dtype).itemsize != self.dtype.itemsize:
            raise InputError(f"a view of {self.dtype} as {np.dtype(dtype)} must keep its width")
        return _Tally(self.books, self.sample.view(dtype), self.axes)

    def __getitem__(self, key: Any) -> _Tally:
        """Only to give a reduction its axis back, as `x.max(axis=1)[:, None]` does."""
        parts = key if isinstance(key, tuple) else (key,)
        plain = all(part is None or part is ... or isinstance(part, slice) for part in parts)
        if not (plain and self.books.reduced_axes and all(part in _WHOLE for part in parts)):
            self._unknown("slice its buffers instead")
        return self

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # numpy probes for its protocols
            raise AttributeError(name)
        _refuse(f".{name}")

    def _unknown(self, advice: str, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"a vector function's values are not known until it runs; {advice}")

    __bool__ = partialmethod(_unknown, "choose with np.where")
    __float__ = __int__ = __array__ = partialmethod(_unknown, "use numpy's ufuncs and astype")
    __setitem__ = __len__ = partialmethod(_unknown, "slice its buffers instead")


def count_operations(
    apply: Callable[..., Any], inputs: Sequence[Operand], outputs: Sequence[DType]
) -> Books:
    """Sources are float32, unless the function turns out to work on their bits."""
    try:
        return _count(apply, inputs, outputs, Books(keeps_integers=False))
    except _NeedsIntegers:
        return _count(apply, inputs, outputs, Books(keeps_integers=True))


def _count(
    apply: Callable[..., Any], inputs: Sequence[Operand], outputs: Sequence[DType], books: Books
) -> Books:
    tallies = []
    for dtype, axes in inputs:
        own = lane_type(dtype)
        given = own if books.keeps_integers and dtype.is_integer else np.dtype(chip_type(dtype))
        tallies.append(_Tally(books, np.ones(1, given), axes))
        if books.keeps_integers:
            books.cast(axes, own, given)
    with np.errstate(all="ignore"):
        results = apply(*tallies)
    results = results if isinstance(results, tuple) else (results,)
    if len(results) != len(outputs) or any(result is None for result in results):
        count = sum(result is not None for result in results)
        raise InputError(f"it returns {count} values for {len(outputs)} destinations")
    for result, dtype in zip(results, outputs, strict=True):
        if books.keeps_integers and isinstance(result, _Tally):
            books.cast(result.axes, result.dtype, lane_type(dtype))
    return books
