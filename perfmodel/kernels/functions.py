"""The vector functions of the bundled schedules."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from perfmodel.problem import mx
from perfmodel.problem.dtypes import DType
from perfmodel.problem.epilogues import EPILOGUES
from perfmodel.problem.rounding import keep_mantissa, narrow, widen
from perfmodel.program.vector import VectorFunction, vector_function


def _add_planes(*arrays: np.ndarray) -> np.ndarray:
    """In order, slice after slice, as the vendor's reduction does."""
    planes = [plane for array in arrays for plane in array]
    return sum(planes[1:], planes[0])[np.newaxis]


def _float(x: Any) -> Any:
    return x.astype(np.float32, copy=False) if isinstance(x, np.ndarray) else x


ADD_SLICES = VectorFunction("add_slices", _add_planes, {"simple": 1})
FIRST_BLOCK = vector_function(lambda x, a, b: _float(x) * (a * b), 3, "scale_block")
ADD_BLOCK = vector_function(lambda x, a, b, total: total + _float(x) * (a * b), 4, "add_block")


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
                x = _float(x)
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


@lru_cache(maxsize=64)
def finishing_function(finish: Finish, inputs: int) -> VectorFunction:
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
