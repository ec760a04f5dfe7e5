"""Vector functions, and what the vector unit spends on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from perfmodel.errors import InputError
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DTYPES, DType
from perfmodel.program.tally import BOTH, COLUMNS, ROWS, Operand, count_operations

_NONE: Mapping[str, float] = MappingProxyType({})


class VectorFunction(NamedTuple):
    """Operations are counted in the classes of the spec's `vector.rate`, or as `tanh`, `erf` and
    `broadcast`. `vector_function` counts them from a numpy expression."""

    name: str
    apply: Callable[..., Any]  # from arrays of planes × rows × columns to one, or a tuple of them
    operations: Mapping[str, float]  # for each element of the largest operand
    row_operations: Mapping[str, float] = _NONE  # for each of its rows
    column_operations: Mapping[str, float] = _NONE
    counts_casts: bool = False  # if not, each operand under 32 bits costs a cast besides
    keeps_integers: bool = False  # integer sources come in their own type, not as float32
    reduced_axes: int | None = None  # of a counted function: ROWS, COLUMNS, BOTH or 0


class VectorCycles(NamedTuple):
    per_element: float
    fixed: float
    per_row: float
    per_column: float
    casts: float  # 1 if the operands' casts are to be added


PER_ELEMENT, FIXED, PER_ROW, PER_COLUMN, CASTS = range(len(VectorCycles._fields))


def vector_function(
    apply: Callable[..., Any],
    inputs: int | Sequence[Operand],
    name: str = "",
    outputs: Sequence[DType] = (DTYPES["fp32"],),
) -> VectorFunction:
    """Count the operations of a numpy function of some matrices: so many of float32, or these."""
    name = name or getattr(getattr(apply, "func", apply), "__name__", "function")  # of a partial
    operands = [Operand()] * inputs if isinstance(inputs, int) else inputs
    try:
        books = count_operations(apply, operands, outputs)
    except (InputError, TypeError, OverflowError) as error:
        raise InputError(f"vector function {name}: {error}") from None
    return VectorFunction(
        name,
        partial(_plane_by_plane, apply) if books.reduced_axes else apply,
        dict(books.counts[BOTH]),
        dict(books.counts[ROWS]),
        dict(books.counts[COLUMNS]),
        counts_casts=books.keeps_integers,
        keeps_integers=books.keeps_integers,
        reduced_axes=books.reduced_axes,
    )


def _plane_by_plane(apply: Callable[..., Any], *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    """So that axes 0 and 1 are a matrix's."""
    results = []
    for plane in range(max(map(len, arrays))):
        result = apply(*(array[plane if len(array) > 1 else 0] for array in arrays))
        results.append(result if isinstance(result, tuple) else (result,))
    by_output = zip(*results, strict=True)
    return tuple(np.stack([np.atleast_2d(plane) for plane in planes]) for planes in by_output)


def vector_cycles(function: VectorFunction, hw: Hardware) -> VectorCycles:
    each, count = _cycles(function.operations, hw)
    per_row, row_count = _cycles(function.row_operations, hw)
    per_column, column_count = _cycles(function.column_operations, hw)
    fixed = hw.vector.operation_overhead * (count + row_count + column_count)
    return VectorCycles(each, fixed, per_row, per_column, not function.counts_casts)


def _cycles(operations: Mapping[str, float], hw: Hardware) -> tuple[float, float]:
    """The cycles that some operations take on one element, and the instructions that they are."""
    unit, slots, instructions = hw.vector, 0.0, 0.0
    for name, count in operations.items():
        if name in ("tanh", "erf"):
            routine = getattr(unit, name)
            slots += count * routine.simple / unit.rate.simple
            slots += count * routine.transcendental / unit.rate.transcendental
            count *= routine.simple + routine.transcendental
        elif name == "broadcast":  # one number fills a register
            slots += count
        elif name == "reduction":  # nothing issues beside it
            slots += count * unit.issue_width / unit.rate.reduction
        else:
            slots += count / getattr(unit.rate, name)
        instructions += count
    return slots / unit.issue_width, instructions
