"""The vendor's operators, each known by the columns of its case file. Another is an entry here."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from perfmodel.cases import data, in_place, rules, transposed, weights
from perfmodel.cases.binaries import PLAIN_FILES
from perfmodel.cases.case import Operator
from perfmodel.errors import InputError
from perfmodel.formats.tables import Table, fold

_MAT_MUL = Operator("mat_mul", "", data.UNIFORM, rules.r1, files=PLAIN_FILES)
_FUSED = Operator("fused_mat_mul_elemwise", "op_type", data.FUSED, rules.r3, files=PLAIN_FILES)
OPERATORS = (
    *weights.OPERATORS,
    *in_place.OPERATORS,
    *transposed.OPERATORS,
    Operator(
        "quant_grouped_matmul_swiglu_quant_mx",
        "groupNum clampLimit",
        data.EDGES,
        rules.swiglu_quant,
        {"dtype": "mxfp8", "epilogue": "swiglu_clamped", "group_list": "ends"},
        mx=True,
        requantises=True,
    ),
    Operator(
        "quant_grouped_matmul_activation_quant_mx",
        "groupNum scaleAlg",
        data.ZEROS,
        rules.exact,
        {"epilogue": "gelu"},
        mx=True,
        rows_per_group=True,
        requantises=True,
    ),
    Operator(
        "quant_grouped_matmul_cubeonly",
        "groupNum x2QuantMode",
        data.GROUPED_CUBE,
        rules.r2,
        rows_per_group=True,
    ),
    Operator(
        "quant_grouped_matmul_mx",
        "groupNum scaleKAL1",
        data.GROUPED_MX,
        rules.r2,
        mx=True,
        rows_per_group=True,
        counts_scales=True,
    ),
    Operator("grouped_matmul_no_quant", "groupNum groupList", data.GROUPED, rules.r2),
    Operator(
        "quant_matmul_activation_quant",
        "activation scale_alg",
        data.MX,
        rules.activation_quant,
        mx=True,
        requantises=True,
    ),
    Operator("quant_batch_matmul_mx", "scale_k_l1", data.MX, rules.r2, mx=True),
    Operator("quant_batch_matmul_cube", "x2quantmode", data.CUBE, rules.r4),
    Operator(
        "quant_batch_matmul_mix",
        "variant output_dtype",
        data.MIX,
        rules.r2,
        {"dtype": "int8", "descale": "per_token"},
    ),
    _FUSED,
    replace(
        _FUSED, name="fused_mat_mul_sigmoid", marks="bias_dtype", fields={"epilogue": "sigmoid"}
    ),
    replace(_MAT_MUL, name="mat_mul_iterbatch_broadcast", marks="iterBatchL1"),
    replace(_MAT_MUL, name="mat_mul_iterbatch", marks="batch mode"),
    replace(
        _MAT_MUL,
        name="mat_mul_bmm_broadcast",
        marks="batch",
        fields={"fold_batch": False, "iter_batch_l1": 1},
    ),
    _MAT_MUL,
)


def open_case_file(path: Any) -> tuple[Table, Operator]:
    table = Table(path, lambda names: {"m", "k"} <= names, "casename, m, k and n")

    def has(marks: str) -> bool:
        return all(fold(mark) in table.by_fold for mark in marks.split())

    operator = next(operator for operator in OPERATORS if has(operator.marks))
    if not has("n") and "syrk" not in operator.fields:
        raise InputError(f"{path}: the column n is missing")
    return table, operator
