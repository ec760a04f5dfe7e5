"""The vendor's operators, each known by the columns of its case file."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.formats.tables import Table, fold


class Operator(NamedTuple):
    name: str
    marks: str  # the columns that tell its file from those further down the table
    inputs: str  # its entry in `data.DISTRIBUTIONS`
    rule: str  # its entry in `rules.RULES`
    fields: tuple[tuple[str, Any], ...] = ()  # true of all its rows
    mx: bool = False  # its 8- and 4-bit types are MX
    rows_per_group: bool = False  # m counts one group's rows, not all
    counts_scales: bool = False  # its scale steps count scales, not elements of K
    requantises: bool = False
    plain_files: bool = False  # B stays ND in its .bin file, and the reference is cpu_output.bin


_BROADCAST = (("fold_batch", False), ("iter_batch_l1", 1))
_MIX = (("dtype", "int8"), ("descale", "per_token"))
_SWIGLU = (("dtype", "mxfp8"), ("epilogue", "swiglu_clamped"), ("group_list", "ends"))
OPERATORS = (
    Operator(
        "quant_grouped_matmul_swiglu_quant_mx",
        "groupNum clampLimit",
        "edges",
        "swiglu_quant",
        _SWIGLU,
        mx=True,
        requantises=True,
    ),
    Operator(
        "quant_grouped_matmul_activation_quant_mx",
        "groupNum scaleAlg",
        "zeros",
        "bytes",
        (("epilogue", "gelu"),),
        mx=True,
        rows_per_group=True,
        requantises=True,
    ),
    Operator(
        "quant_grouped_matmul_cubeonly",
        "groupNum x2QuantMode",
        "grouped_cube",
        "R2",
        rows_per_group=True,
    ),
    Operator(
        "quant_grouped_matmul_mx",
        "groupNum scaleKAL1",
        "grouped_mx",
        "R2",
        mx=True,
        rows_per_group=True,
        counts_scales=True,
    ),
    Operator("grouped_matmul_no_quant", "groupNum groupList", "grouped", "R2"),
    Operator(
        "quant_matmul_activation_quant",
        "activation scale_alg",
        "mx",
        "activation_quant",
        mx=True,
        requantises=True,
    ),
    Operator("quant_batch_matmul_mx", "scale_k_l1", "mx", "R2", mx=True),
    Operator("quant_batch_matmul_cube", "x2quantmode", "cube", "R4"),
    Operator("quant_batch_matmul_mix", "variant output_dtype", "mix", "R2", _MIX),
    Operator("fused_mat_mul_elemwise", "op_type", "fused", "R3", plain_files=True),
    Operator(
        "fused_mat_mul_sigmoid",
        "bias_dtype",
        "fused",
        "R3",
        (("epilogue", "sigmoid"),),
        plain_files=True,
    ),
    Operator("mat_mul_iterbatch_broadcast", "iterBatchL1", "uniform", "R1", plain_files=True),
    Operator("mat_mul_iterbatch", "batch mode", "uniform", "R1", plain_files=True),
    Operator("mat_mul_bmm_broadcast", "batch", "uniform", "R1", _BROADCAST, plain_files=True),
    Operator("mat_mul", "", "uniform", "R1", plain_files=True),
)

# Operators that are not modelled: the columns that give each away, whatever its file is called.
_NOT_MODELLED = {
    "gemm_syrk": ("alpha",),
    "transpose_batch": ("trans_batch_a",),
    "tqbmm": ("tile_k_al1", "batch scale_k_l1"),
    "weight_quant": ("x_dtype", "k_bub"),
    "inplace_add": ("groupLengths",),
}


def open_case_file(path: Any) -> tuple[Table, Operator]:
    table = Table(path, lambda names: {"m", "k"} <= names, "casename, m, k and n")

    def has(marks: str) -> bool:
        return all(fold(mark) in table.by_fold for mark in marks.split())

    for name, marks in _NOT_MODELLED.items():
        if any(map(has, marks)) or fold(name) in fold(Path(path).stem):
            raise InputError(f"{path} holds the operator {name}, which is not modelled")
    if not has("n"):
        raise InputError(f"{path}: the column n is missing")
    return table, next(operator for operator in OPERATORS if has(operator.marks))
