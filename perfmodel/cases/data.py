"""The vendor's input distributions, and its references."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from perfmodel.cases.rows import Case
from perfmodel.machine.spec import Hardware
from perfmodel.problem import mx
from perfmodel.problem.dtypes import DTYPES
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import from_codes, narrow, widen
from perfmodel.run.arrays import Expected, expected_arrays
from perfmodel.run.reference import Arrays, apply_epilogue, scaled_sums

Rng = np.random.Generator
Draw = Callable[[Rng, Expected, Matmul], np.ndarray]


def _uniform(low: float, high: float) -> Draw:
    return lambda rng, want, _: rng.random(want.shape, np.float32) * (high - low) + low


def _choice(*values: float) -> Draw:
    def draw(rng: Rng, want: Expected, _: Matmul) -> np.ndarray:
        table = narrow(np.array(values, np.float32), want.dtype)
        return table[rng.integers(len(values), size=want.shape, dtype=np.uint8)]

    return draw


def _codes(low: int, high: int) -> Draw:
    return lambda rng, want, _: from_codes(
        rng.integers(low, high + 1, want.shape, np.uint8), want.dtype
    )


def _cycle(*values: float) -> Draw:
    def draw(_: Rng, want: Expected, __: Matmul) -> np.ndarray:
        cycled = np.resize(np.array(values, np.float32), want.shape[1:])
        return np.broadcast_to(cycled, want.shape)

    return draw


def _if(test: Callable[[Matmul], bool], then: Draw, otherwise: Draw) -> Draw:
    return lambda rng, want, problem: (then if test(problem) else otherwise)(rng, want, problem)


def _diagonal_scales(_: Rng, want: Expected, __: Matmul) -> np.ndarray:
    powers = np.add.outer(np.arange(want.shape[1]), np.arange(want.shape[2])) % 4 - 1
    return np.broadcast_to(np.exp2(powers, dtype=np.float32), want.shape)


def _ramp(_: Rng, want: Expected, __: Matmul) -> np.ndarray:
    return np.broadcast_to(np.linspace(-1.25, 1.25, want.shape[2], dtype=np.float32), want.shape)


def _ends_of_k(axis: int) -> Draw:
    def draw(rng: Rng, want: Expected, problem: Matmul) -> np.ndarray:
        values = _choice(0.5, -0.5, 1, -1)(rng, want, problem)
        values.swapaxes(0, axis)[1:-1] = 0
        return values

    return draw


def _is_int8(problem: Matmul) -> bool:
    return problem.a_dtype == "int8"


_ONES = _cycle(1)
_PLAIN = _if(lambda p: p.a_type.bits == 32, _uniform(0, 1), _uniform(-1, 1))
_HIF8 = _if(lambda p: p.a_dtype == "hif8", _codes(8, 29), _uniform(-2, 2))
_CUBE_SCALE = _if(
    lambda p: p.descale == "per_channel",
    _uniform(0.01, 2),
    _if(_is_int8, _cycle(0.5), _uniform(1, 2)),
)
# For each family of operators: its seed, and how each array is drawn. `a` stands for B too, and
# `a_scale` for B's scales, unless they are listed. The vendor leaves `uniform` unseeded.
DISTRIBUTIONS: dict[str, tuple[int, dict[str, Draw]]] = {
    "uniform": (0, {"a": _PLAIN, "bias": _PLAIN}),
    "fused": (42, {"a": _uniform(-0.5, 0.5), "operand": _uniform(-0.5, 0.5), "bias": _ramp}),
    "mx": (20260727, {
        "a": _if(lambda p: p.a_type.bits == 4, _codes(0, 15), _choice(0.5, 1, -1, 2)),
        "a_scale": _diagonal_scales,
        "bias": _cycle(0.5, -1),
    }),
    "cube": (20260803, {
        "a": _if(_is_int8, _choice(*range(-8, 9)), _HIF8),
        "bias": _if(_is_int8, _cycle(17, -31), _cycle(0.5, -1)),
        "descale": _CUBE_SCALE,
    }),
    "mix": (20260904, {
        "a": _choice(*range(-4, 5)),
        "token_scale": _cycle(0.5, 1, 2, 0.25),
        "descale": _cycle(2, 0.5, 0.25, 1, 4),
    }),
    "grouped": (42, {"a": _uniform(-0.08, 0.08), "bias": _cycle(0.25)}),
    "grouped_mx": (42, {
        "a": _choice(0.5, -0.5, 1, -1),
        "a_scale": _if(lambda p: p.split_on == "k", _codes(125, 127), _ONES),
        "bias": _cycle(0.25),
    }),
    "grouped_cube": (20260908, {
        "a": _if(_is_int8, _choice(*range(-4, 5)), _choice(0, 0.5, -0.5, 1, -1, 2, -2)),
        "bias": _cycle(3, -5),
        "descale": _ONES,
    }),
    "zeros": (0, {"a": _cycle(0), "a_scale": _ONES}),
    "edges": (0, {"a": _ends_of_k(2), "b": _ends_of_k(1), "a_scale": _diagonal_scales}),
}  # fmt: skip


def generate(case: Case, problem: Matmul) -> dict[str, np.ndarray]:
    """Logical inputs. A column that the operator's own file lacks gets uniform values."""
    seed, draws = DISTRIBUTIONS[case.operator.inputs]
    rng, arrays = np.random.default_rng(seed), {}
    for name, want in expected_arrays(problem).items():
        usual = _ONES if "scale" in name else _uniform(-1, 1)
        draw = draws.get(name) or draws.get({"b": "a", "b_scale": "a_scale"}.get(name, ""), usual)
        arrays[name] = narrow(draw(rng, want, problem), want.dtype)
    return arrays


def reference(problem: Matmul, arrays: Arrays, hw: Hardware) -> dict[str, np.ndarray]:
    """As the vendor's scripts compute it: in float32 with one rounding, and HF32 as fp32."""
    if problem.a_dtype == "hf32":
        problem = problem.replace(dtype="fp32", a_dtype=None, b_dtype=None)
    c_type = problem.c_type
    if problem.batch > 1 and problem.bias and problem.a_type.bits >= 16:
        # The batched scripts round the product before they add the bias.
        product = narrow(scaled_sums(problem.replace(bias=False), arrays, hw, np.float32), c_type)
        sums = widen(product) + widen(arrays["bias"])
    else:
        sums = scaled_sums(
            problem, arrays, hw, np.float64 if c_type.name == "int32" else np.float32
        )
    values = apply_epilogue(
        problem, widen(narrow(sums, c_type)) if problem.round_first else sums, arrays
    )
    if not c_type.is_mx:
        return {"c": narrow(values, c_type)}
    elements, scales = mx.quantize_mx(
        narrow(values, DTYPES["bf16"]), c_type, rule=problem.mx_scale_rule
    )
    return {"c": elements, "c_scale": scales}
