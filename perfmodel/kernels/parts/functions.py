"""The vector functions that finish a tile."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from perfmodel.kernels.tensors import operand_type
from perfmodel.kernels.units import Units
from perfmodel.machine.spec import Hardware
from perfmodel.problem import mx
from perfmodel.problem.dtypes import DTYPES, DType
from perfmodel.problem.epilogues import EPILOGUES
from perfmodel.problem.rounding import keep_mantissa, narrow, widen
from perfmodel.program.vector import VectorFunction, vector_cycles, vector_function

UNQUANTISED = DTYPES["bf16"]  # C's values, before they are requantised


def as_float(x: Any) -> Any:
    """int32 sums are converted as they are read, which costs nothing apart."""
    return x.astype(np.float32, copy=False) if isinstance(x, np.ndarray) else x


class Finish(NamedTuple):
    """From the sums to C's values. Each window's inputs come in turn, then the shared ones:
    (sum, descale?, bias?) for x and for the gate, then token scale?, then the operand?."""

    epilogue: str
    parameters: tuple[float, ...]
    descale: bool
    scale_bits: int | None  # FixPipe's truncation, kept so that C does not depend on the tiling
    bias: bool
    token_scale: bool
    round_to: DType | None

    def __call__(self, *inputs: Any) -> Any:
        epilogue, each = EPILOGUES[self.epilogue], 1 + self.descale + self.bias
        windows = 1 + epilogue.gated
        shared = list(inputs[each * windows :])
        token_scale = shared.pop(0) if self.token_scale else None
        values = []
        for window in range(windows):
            x, *factors = inputs[each * window : each * (window + 1)]
            if factors or not epilogue.exact:
                x = as_float(x)
            if self.token_scale:
                x = x * token_scale
            if self.descale:
                truncate = self.scale_bits and isinstance(x, np.ndarray)
                x = x * (
                    keep_mantissa(factors[0], self.scale_bits or 0) if truncate else factors[0]
                )
            if self.bias:
                x = x + factors[-1]
            if self.round_to and isinstance(x, np.ndarray):
                x = widen(narrow(x, self.round_to))
            values.append(x)
        return epilogue.apply(*values, *shared, *self.parameters)


def finishing_function(units: Units) -> VectorFunction:
    problem = units.problem
    finish = Finish(
        problem.epilogue,
        tuple(problem[name] for name in problem.function.parameters),
        descale=problem.descale in ("per_tensor", "per_channel", "per_token"),
        scale_bits=units.hw.fixpipe.scale_mantissa_bits if problem.fixpipe_descale else None,
        bias=problem.bias and units.sums_on_vector,
        token_scale=problem.descale == "per_token",
        round_to=operand_type(problem) if problem.round_first else None,
    )
    return _tallied(finish)


@lru_cache(maxsize=64)
def _tallied(finish: Finish) -> VectorFunction:
    epilogue = EPILOGUES[finish.epilogue]
    inputs = (1 + finish.descale + finish.bias) * (1 + epilogue.gated)
    inputs += finish.token_scale + epilogue.operand
    name = finish.epilogue if finish.epilogue != "none" else "descale" if finish.descale else "cast"
    return vector_function(finish.__call__, inputs, name)


@lru_cache(maxsize=16)
def requantising_functions(dtype: DType, rule: str) -> tuple[VectorFunction, VectorFunction]:
    """A magnitude and a running maximum find the scales; a multiply and a clamp apply them."""
    return (
        VectorFunction(
            "mx_scales", partial(mx.block_scales, dtype=dtype, rule=rule), {"simple": 3}
        ),
        VectorFunction("mx_elements", partial(mx.scale_down, rule=rule), {"simple": 3}),
    )


def least_cycles(function: VectorFunction, types: Sequence[DType], hw: Hardware) -> float:
    """A function's cycles for each element, with matrices of these types as its operands."""
    cost, unit = vector_cycles(function, hw), hw.vector
    rates = [
        unit.rate.cast if t.bits == 16 else unit.rate.narrow_cast for t in types if t.bits < 32
    ]
    casts = cost.casts * sum(1 / rate for rate in rates) / unit.issue_width
    return max(cost.per_element + casts, sum(t.bits for t in types) / 8 / unit.ub_rate)


def finishing_cycles(units: Units) -> float:
    """A vector core's cycles for each element of C."""
    problem, hw = units.problem, units.hw
    types = [units.accumulator] * units.windows + [operand_type(problem)] * problem.function.operand
    if not units.mx_out:
        return least_cycles(finishing_function(units), [*types, problem.c_type], hw)
    find, apply = requantising_functions(problem.c_type, problem.mx_scale_rule)
    return (
        least_cycles(finishing_function(units), [*types, UNQUANTISED], hw)
        + least_cycles(find, [UNQUANTISED], hw)
        + least_cycles(apply, [UNQUANTISED, problem.c_type], hw)
    )
