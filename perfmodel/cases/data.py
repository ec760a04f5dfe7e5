"""The vendor's input distributions, and its references."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from perfmodel.cases.strips import strips
from perfmodel.machine.spec import Hardware
from perfmodel.problem import mx
from perfmodel.problem.dtypes import DTYPES
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.rounding import from_codes, narrow, widen
from perfmodel.run.arrays import Expected, expected_arrays
from perfmodel.run.reference import Arrays, apply_epilogue, scaled_sums, update_terms

Rng = np.random.Generator
Draw = Callable[[Rng, Expected, Matmul], np.ndarray]


class Distribution(NamedTuple):
    seed: int
    draws: Mapping[str, Draw]  # by array. A's stand for B and its scales, unless those are listed


def uniform(low: float, high: float) -> Draw:
    return lambda rng, want, _: rng.random(want.shape, np.float32) * (high - low) + low


def choice(*values: float) -> Draw:
    def draw(rng: Rng, want: Expected, _: Matmul) -> np.ndarray:
        table = narrow(np.array(values, np.float32), want.dtype)
        return table[rng.integers(len(values), size=want.shape, dtype=np.uint8)]

    return draw


def codes(low: int, high: int) -> Draw:
    return lambda rng, want, _: from_codes(
        rng.integers(low, high + 1, want.shape, np.uint8), want.dtype
    )


def cycle(*values: float) -> Draw:
    def draw(_: Rng, want: Expected, __: Matmul) -> np.ndarray:
        cycled = np.resize(np.array(values, np.float32), want.shape[1:])
        return np.broadcast_to(cycled, want.shape)

    return draw


def by_problem(test: Callable[[Matmul], bool], then: Draw, otherwise: Draw) -> Draw:
    return lambda rng, want, problem: (then if test(problem) else otherwise)(rng, want, problem)


def _diagonal_scales(_: Rng, want: Expected, __: Matmul) -> np.ndarray:
    powers = np.add.outer(np.arange(want.shape[1]), np.arange(want.shape[2])) % 4 - 1
    return np.broadcast_to(np.exp2(powers, dtype=np.float32), want.shape)


def _ramp(_: Rng, want: Expected, __: Matmul) -> np.ndarray:
    return np.broadcast_to(np.linspace(-1.25, 1.25, want.shape[2], dtype=np.float32), want.shape)


def _ends_of_k(axis: int) -> Draw:
    def draw(rng: Rng, want: Expected, problem: Matmul) -> np.ndarray:
        values = choice(0.5, -0.5, 1, -1)(rng, want, problem)
        values.swapaxes(0, axis)[1:-1] = 0
        return values

    return draw


def _is_int8(problem: Matmul) -> bool:
    return problem.a_dtype == "int8"


_ONES = cycle(1)
_PLAIN = by_problem(lambda p: p.a_type.bits == 32, uniform(0, 1), uniform(-1, 1))
_HIF8 = by_problem(lambda p: p.a_dtype == "hif8", codes(8, 29), uniform(-2, 2))
_CUBE_SCALE = by_problem(
    lambda p: p.descale == "per_channel",
    uniform(0.01, 2),
    by_problem(_is_int8, cycle(0.5), uniform(1, 2)),
)
# The vendor leaves the first unseeded.
UNIFORM = Distribution(0, {"a": _PLAIN, "bias": _PLAIN})
FUSED = Distribution(42, {"a": uniform(-0.5, 0.5), "operand": uniform(-0.5, 0.5), "bias": _ramp})
MX = Distribution(20260727, {
    "a": by_problem(lambda p: p.a_type.bits == 4, codes(0, 15), choice(0.5, 1, -1, 2)),
    "a_scale": _diagonal_scales,
    "bias": cycle(0.5, -1),
})  # fmt: skip
CUBE = Distribution(20260803, {
    "a": by_problem(_is_int8, choice(*range(-8, 9)), _HIF8),
    "bias": by_problem(_is_int8, cycle(17, -31), cycle(0.5, -1)),
    "descale": _CUBE_SCALE,
})  # fmt: skip
MIX = Distribution(20260904, {
    "a": choice(*range(-4, 5)),
    "token_scale": cycle(0.5, 1, 2, 0.25),
    "descale": cycle(2, 0.5, 0.25, 1, 4),
})  # fmt: skip
GROUPED = Distribution(42, {"a": uniform(-0.08, 0.08), "bias": cycle(0.25)})
GROUPED_MX = Distribution(42, {
    "a": choice(0.5, -0.5, 1, -1),
    "a_scale": by_problem(lambda p: p.split_on == "k", codes(125, 127), _ONES),
    "bias": cycle(0.25),
})  # fmt: skip
GROUPED_CUBE = Distribution(20260908, {
    "a": by_problem(_is_int8, choice(*range(-4, 5)), choice(0, 0.5, -0.5, 1, -1, 2, -2)),
    "bias": cycle(3, -5),
    "descale": _ONES,
})  # fmt: skip
ZEROS = Distribution(0, {"a": cycle(0), "a_scale": _ONES})
EDGES = Distribution(0, {"a": _ends_of_k(2), "b": _ends_of_k(1), "a_scale": _diagonal_scales})


def generate(distribution: Distribution, problem: Matmul) -> dict[str, np.ndarray]:
    """Logical inputs. A column that the operator's own file lacks gets uniform values."""
    seed, draws = distribution
    rng, arrays = np.random.default_rng(seed), {}
    for name, want in expected_arrays(problem).items():
        usual = _ONES if "scale" in name else uniform(-1, 1)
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
    finished = []
    for strip in strips(sums.shape):
        like_c = {name: arrays[name][strip] for name in ("operand", "c") if name in arrays}
        finished.append(_finish(problem, sums[strip], like_c))
    return {name: np.concatenate([part[name] for part in finished], 1) for name in finished[0]}


def _finish(problem: Matmul, sums: np.ndarray, arrays: Arrays) -> dict[str, np.ndarray]:
    c_type = problem.c_type
    values = apply_epilogue(
        problem, widen(narrow(sums, c_type)) if problem.round_first else sums, arrays
    )
    if problem.syrk or problem.accumulate:
        values = np.add(*update_terms(problem, values, arrays))
    if not c_type.is_mx:
        return {"c": narrow(values, c_type)}
    elements, scales = mx.quantize_mx(
        narrow(values, DTYPES["bf16"]), c_type, rule=problem.mx_scale_rule
    )
    return {"c": elements, "c_scale": scales}
