"""The cases whose weights the vector cores convert: W8A16, and MX A8W4."""

from __future__ import annotations

import numpy as np

from perfmodel.cases import data, rules
from perfmodel.cases.binaries import zeroed_c
from perfmodel.cases.binary import Binary, pad_axis
from perfmodel.cases.case import Case, Fields, Files, Operator
from perfmodel.cases.rows import as_field, ignored, one_of, switch
from perfmodel.errors import InputError
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.problem.layouts import to_nz
from perfmodel.problem.matmul import Matmul
from perfmodel.run.arrays import Expected

_FRACTAL_ROWS = 16


def _fractions(low: int, high: int, denominator: int) -> data.Draw:
    return lambda rng, want, _: rng.integers(low, high, want.shape) / denominator


_OFFSET = _fractions(-2, 3, 4)


def _bias(rng: data.Rng, want: Expected, problem: Matmul) -> np.ndarray:
    """The vendor draws an offset before it, whether or not the case has one."""
    if not problem.antiquant_offset:
        _OFFSET(rng, want._replace(shape=(1, 1, _factors(problem))), problem)
    return _fractions(-4, 5, 8)(rng, want, problem)


def _factors(problem: Matmul) -> int:
    return 1 if problem.antiquant == "per_tensor" else problem.n


_ANTIQUANT = data.Distribution(
    20260918,
    {
        "a": _fractions(-8, 9, 8),
        "b": lambda rng, want, _: rng.integers(-8, 9, want.shape, np.int8),
        "antiquant_scale": _fractions(1, 5, 16),
        "antiquant_offset": _OFFSET,
        "bias": _bias,
    },
)


def _unused_inputs(problem: Matmul) -> dict[str, bytes]:
    """The program reads an offset and a bias in any case."""
    counts = {"offset.bin": _factors(problem) * (not problem.antiquant_offset)}
    counts["bias.bin"] = problem.n * (not problem.bias)
    return {file: bytes(2 * count) for file, count in counts.items() if count}


def _antiquant_tiling(problem: Matmul) -> Fields:
    tile = {"base_m": 32, "base_n": 64, "base_k": 64, "l1_k": 128, "l1_buffers": 2}
    return tile | {"l0c_buffers": 1, "scheduler": "block", "grid_m": 1, "cores_used": 2}


def _layout(column: str, text: str) -> Fields:
    """B's layout, and after a colon that of its scales."""
    of_b, _, of_scales = text.partition(":")
    fields = one_of(nd={}, nz={"b_format": "NZ"})(column, of_b.strip())
    if of_scales.strip().lower() not in ("", "scale_nd", "scale_nz"):
        raise InputError(f"{column} = {text!r}: after the colon comes scale_nd or scale_nz")
    return fields | {"_scale_nz": of_scales.strip().lower() == "scale_nz"}


def _packed(binary: Binary, case: Case, problem: Matmul) -> Binary:
    """The weights' fractals are those of the fp8 that they become. A scale's hold one pair."""

    def in_fractals(array: np.ndarray) -> np.ndarray:
        return to_nz(array.swapaxes(1, 2), _FRACTAL_ROWS, MX_BLOCK)

    def in_pairs(array: np.ndarray) -> np.ndarray:
        pairs = pad_axis(binary.arrange(array), 1, _FRACTAL_ROWS)
        return pairs.reshape(-1, _FRACTAL_ROWS, *pairs.shape[2:]).swapaxes(1, 2)

    if binary.array == "b" and problem.b_format == "NZ":
        return binary._replace(arrange=in_fractals)
    if binary.array == "b_scale" and case.storage.get("scale_nz"):
        return binary._replace(arrange=in_pairs)
    return binary


OPERATORS = (
    Operator(
        "weight_quant_batch_matmul_antiquant",
        "x_dtype",
        _ANTIQUANT,
        rules.r3,
        {"b_dtype": "int8", "antiquant": "per_channel"},
        columns={
            "x_dtype": as_field("a_dtype"),
            "transpose_weight": switch("trans_b"),
            "antiquant_per_tensor": switch("antiquant", "per_tensor", "per_channel"),
            "has_antiquant_offset": switch("antiquant_offset"),
        },
        tiling=_antiquant_tiling,
        files=Files(
            {"a": "a", "b": "b", "antiquant_scale": "scale", "antiquant_offset": "offset"},
            others=_unused_inputs,
        ),
    ),
    Operator(
        "weight_quant_batch_matmul_mx_swat",
        "k_bub",
        data.MX._replace(draws={**data.MX.draws, "b": data.codes(0, 15)}),
        rules.r2,
        {"a_dtype": "mxfp8", "b_dtype": "mxfp4", "trans_b": True}
        | {"c_dtype": "fp16", "bias_dtype": "fp16"},
        columns={
            "layout": _layout,
            "block_num": as_field("cores_used"),
            **dict.fromkeys(("k_bub", "n_bub"), ignored),
        },
        tiling=lambda problem: {"scheduler": "serpentine", "tail_split": False, "l0c_buffers": 1},
        files=Files(changed=_packed, others=zeroed_c),
    ),
)
