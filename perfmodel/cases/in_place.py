"""The cases that change C in place: syrk, and the grouped add."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from perfmodel.arithmetic import round_up
from perfmodel.cases import data, rules
from perfmodel.cases.case import Case, Fields, Files, Operator
from perfmodel.cases.rows import as_field, one_of, switch, whole
from perfmodel.errors import InputError
from perfmodel.kernels.tensors import Arrays, Tensor
from perfmodel.problem.matmul import Matmul, group_numbers


def _symmetric(rng: data.Rng, want: Tensor, problem: Matmul) -> np.ndarray:
    values = data.uniform(-1, 1)(rng, want, problem)
    return (values + values.swapaxes(1, 2)) / 2


def _tolerance(problem: Matmul) -> float:
    return 2e-2 if problem.c_dtype == "bf16" else 4e-3


def _syrk_rule(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> rules.Outcome:
    return d <= _tolerance(p) * (1 + abs(ref)), 1e-3, True


def _symmetry_rule(p: Matmul, d: np.ndarray, x: np.ndarray, ref: np.ndarray) -> rules.Outcome:
    return d <= _tolerance(p), 0.0, True


def _symmetry(problem: Matmul, result: Arrays) -> list[rules.Verdict]:
    mirrored = {"c": result["c"].swapaxes(1, 2)}
    return [rules.judge(_symmetry_rule, problem, result, mirrored, "symmetry")]


def _syrk_tiling(problem: Matmul) -> Fields:
    side = min(128, round_up(problem.m, 16))
    depths = {"base_k": 64, "l1_k": 128, "l1_buffers": 2}
    return {"base_m": side, "base_n": side, "l0c_buffers": 1, "unit_flag": True} | depths


def _group_descales(_: data.Rng, want: Tensor, problem: Matmul) -> np.ndarray:
    """The product of A's factor and B's."""
    group, _, column = np.indices(want.shape, np.float32)
    by_column = problem.descale == "per_channel"
    return (group + 1) / 4 * (((group + column) % 7 + 1) / 8 if by_column else 2 ** (group % 3 - 1))


def _settle_add(case: Case) -> None:
    """`groupLengths` holds sizes, however the kernel's list is written."""
    if "dtype" not in case.fields:
        raise InputError("scenario is missing: it must be hif8_tc, hif8_tt, mxfp8 or mxfp4")
    text = case.storage.get("lengths", "")
    try:
        sizes = group_numbers(text)
    except ValueError as error:
        raise InputError(f"groupLengths = {text!r}: {error}") from None
    count = whole("groupNum", case.storage.get("group_count", str(len(sizes))))
    if count != len(sizes):
        raise InputError(f"groupNum = {count}: groupLengths has {len(sizes)} entries")
    ends = case.fields.get("group_list") == "ends"
    case.fields["groups"] = list(accumulate(sizes)) if ends else sizes


def _add_tiling(problem: Matmul) -> Fields:
    tile = {"base_m": 32, "base_n": 32, "base_k": 64, "l1_k": 64, "scale_l1_k": 64, "l1_buffers": 2}
    return tile | {"l0c_buffers": 1 if problem.descale == "per_channel" else 2}


_HIF8 = {"dtype": "hif8", "_two_scales": True}
OPERATORS = (
    Operator(
        "gemm_syrk",
        "alpha",
        data.Distribution(42, {"a": data.uniform(-1, 1), "c": _symmetric}),
        _syrk_rule,
        {"syrk": True},
        columns={
            "alpha": as_field("syrk_alpha"),
            "beta": as_field("syrk_beta"),
            "trans": switch("trans_a"),
        },
        tiling=_syrk_tiling,
        checks=_symmetry,
    ),
    Operator(
        "quant_grouped_matmul_inplace_add",
        "groupLengths",
        data.Distribution(
            2026,
            {
                "a": data.choice(1, 0.5, -1, -0.5),
                "a_scale": data.codes(126, 128),
                "descale": _group_descales,
                "c": data.choice(-3, -1.5, 2, 4),
            },
        ),
        rules.exact,
        {"accumulate": True, "group_axis": "k", "trans_a": True},
        columns={
            "scenario": one_of(
                hif8_tc=_HIF8 | {"descale": "per_channel"},
                hif8_tt=_HIF8 | {"descale": "per_tensor"},
                mxfp8={"dtype": "mxfp8"},
                mxfp4={"dtype": "mxfp4"},
            ),
            "groupLengths": as_field("_lengths"),
        },
        settle=_settle_add,
        tiling=_add_tiling,
        files=Files(
            {"a": "a", "b": "b", "c": "y_ref"}
            | dict.fromkeys(("a_scale", "a_factor"), "scale1")
            | dict.fromkeys(("b_scale", "descale"), "scale2"),
            golden="golden",
            input_folder="output",
            others=lambda p: {"group_lengths.bin": np.array(p.group_sizes, "<i8").tobytes()},
        ),
        launches=2,
    ),
)
