"""A case file's row as fields. One table says what each of the vendor's columns means."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from perfmodel.cases.case import Case, Fields, Operator, Reader
from perfmodel.errors import InputError
from perfmodel.formats.columns import TableFields, is_yes
from perfmodel.formats.tables import Row, Table, at_line, is_blank
from perfmodel.problem.dtypes import MX_BLOCK, dtype_named, with_mx_scales


def as_field(name: str) -> Reader:
    return lambda column, text: {name: text}


def switch(name: str, yes: Any = True, no: Any = False) -> Reader:
    return lambda column, text: {name: yes if is_yes(column, text) else no}


def one_of(**meanings: Fields) -> Reader:
    """Keywords stand for the words in a cell; `_0` is the number 0, and `_minus_1` is -1."""

    def read(column: str, text: str) -> Fields:
        word = re.sub(r"^(?=-?\d)", "_", text.lower().removesuffix(".0")).replace("-", "minus_")
        if word not in meanings:
            words = (key.lstrip("_").replace("minus_", "-") for key in meanings)
            raise InputError(f"{column} = {text!r}: must be one of {', '.join(words)}")
        return meanings[word]

    return read


def _bias_type(column: str, text: str) -> Fields:
    word = text.lower()
    return {"bias": word != "none", "bias_dtype": None if word in ("none", "same") else text}


def ignored(column: str, text: str) -> Fields:
    return {}


_STREAMK = {"scheduler": "streamk"}
_TENSOR, _CHANNEL = {"descale": "per_tensor"}, {"descale": "per_channel"}
# Keys that start with an underscore say how the data lie in files; they are not fields.
COLUMNS: dict[str, Reader] = {
    "layoutA": one_of(nd={}, dn={"trans_a": True}),
    "layoutB": one_of(
        nd={}, dn={"trans_b": True}, nz={"b_format": "NZ"}, zn={"b_format": "NZ", "trans_b": True}
    ),
    "mode": one_of(
        _0={"output": "direct"},
        _2={"output": "ub"},
        basic={"scheduler": "serpentine"},
        streamk=_STREAMK,
    ),
    "bias_dtype": _bias_type,
    "op_type": one_of(add={"epilogue": "add"}, mul={"epilogue": "mul"}),
    "inner_precise": switch("round_first"),
    "activation": as_field("epilogue"),
    "beta": as_field("swish_beta"),
    "scale_alg": one_of(
        _0={},
        _1={"mx_scale_rule": "blas"},
        _2={"_note": "scale algorithm 2 is not published; ran as 0"},
    ),
    "a_full_load": switch("full_load", "a", "none"),
    "scale_k_l1": as_field("scale_l1_k"),
    "scaleKAL1": as_field("scale_l1_k"),
    "scaleKBL1": as_field("_scale_l1_k_b"),
    "kernel_variant": one_of(
        batch={}, without_batch={}, l0c_pingpong={}, streamk=_STREAMK, pertensor_streamk=_STREAMK
    ),
    "x1quantmode": one_of(
        default={}, _0={}, pertensor={"_two_scales": True}, _1={"_two_scales": True}
    ),
    "x2quantmode": one_of(
        default={}, _0={}, pertensor=_TENSOR, _1=_TENSOR, perchannel=_CHANNEL, _2=_CHANNEL
    ),
    "x2ScaleType": as_field("_scale_type"),
    "biasType": as_field("_bias_type"),
    "groupNum": as_field("_group_count"),
    "groupType": one_of(_0={}, _2={"group_axis": "k"}, _minus_1={}),
    "groupListType": one_of(
        _0={"group_list": "ends"}, _1={"group_list": "sizes"}, _2={"group_list": "pairs"}
    ),
    "groupList": as_field("groups"),
    "xMs": as_field("_a_rows"),
    "singleX": switch("_single_a"),
    "singleWeight": switch("_single_b"),
    "singleW": switch("_single_b"),
    **dict.fromkeys(("casename", "variant", "singleY", "hasGroupList", "dstTypeMax"), ignored),
}


def read_cases(table: Table, operator: Operator) -> Iterator[Case]:
    columns = TableFields(table, others={**COLUMNS, **operator.columns})
    for row in table:
        case = Case(table.cell(row, "casename", "name") or f"line_{row.line}", row.line, operator)
        try:
            _fill(case, table, row, columns)
        except InputError as error:
            case.error = at_line(row, error)
        yield case


def _fill(case: Case, table: Table, row: Row, columns: TableFields) -> None:
    operator = case.operator
    values: Fields = dict(operator.fields) | columns.values(row)
    for column, read in {**COLUMNS, **operator.columns}.items():
        if not is_blank(text := table.cell(row, column)):
            values |= read(column, table.decimal(text) if column in ("alpha", "beta") else text)
    case.storage = storage = {name[1:]: values.pop(name) for name in list(values) if name[0] == "_"}
    case.fields = values
    if str(values.get("bias", "0")).isdigit() and int(values.get("bias", 0)) > 1:
        raise InputError(f"bias = {values['bias']}: must be 0 or n, {values.get('n')}")
    if is_yes("bias", str(values.get("bias", 0))) and "bias_type" in storage:
        values["bias_dtype"] = storage["bias_type"]
    if storage.get("two_scales"):
        values.setdefault("descale", "per_tensor")
    if operator.mx:
        for name in {"dtype", "a_dtype", "b_dtype"} & values.keys():
            values[name] = with_mx_scales(dtype_named(values[name]).name)
    if operator.requantises:
        values["c_dtype"] = values.get("a_dtype", values.get("dtype"))
    if "scale_l1_k" in values:
        steps = (values["scale_l1_k"], storage.get("scale_l1_k_b") or values["scale_l1_k"])
        step = min(whole("the scales' K step", text) for text in steps)
        values["scale_l1_k"] = step * (MX_BLOCK if operator.counts_scales else 1)
    if "group_count" in storage and values.get("group_axis") != "k":
        if not storage.get("single_a", True) and "a_rows" in storage:
            values |= {"groups": storage["a_rows"], "group_list": "sizes"}
        if operator.rows_per_group:
            count = whole("groupNum", storage["group_count"])
            values["m"] = whole("m", values.get("m", "")) * count
    operator.settle(case)


def whole(name: str, text: str) -> int:
    if not re.fullmatch(r"\d{1,12}(\.0+)?", text):
        raise InputError(f"{name} = {text!r}: must be a whole number")
    return int(float(text))
