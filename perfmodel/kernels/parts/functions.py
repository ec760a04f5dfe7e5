"""The vector functions that finish a tile."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from perfmodel.kernels.tensors import operand_type
from perfmodel.kernels.units import Units
from perfmodel.problem import mx
from perfmodel.problem.dtypes import DType
from perfmodel.problem.epilogues import EPILOGUES
from perfmodel.problem.rounding import keep_mantissa, narrow, widen
from perfmodel.program.vector import VectorFunction, vector_function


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
    truncates = problem.descale in ("per_tensor", "per_channel")
    finish = Finish(
        problem.epilogue,
        tuple(problem[name] for name in problem.function.parameters),
        descale=truncates or problem.descale == "per_token",
        scale_bits=units.hw.fixpipe.scale_mantissa_bits if truncates else None,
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
