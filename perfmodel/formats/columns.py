"""Reading the fields of the vocabulary from a table's columns."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from itertools import islice

from pydantic import TypeAdapter, ValidationError

from perfmodel.errors import InputError
from perfmodel.formats.tables import Row, Table, fold, is_blank
from perfmodel.problem.dtypes import dtype_named
from perfmodel.problem.vocabulary import FIELDS

_REAL = {name for name, info in FIELDS.items() if "float" in str(info.annotation)}
# The vendor's names for the same things. `hf32` and `format` are turned into fields below.
_SYNONYMS = {
    "soc": "hw chip",
    "dtype": "data_type",
    "a_dtype": "AType",
    "b_dtype": "BType",
    "c_dtype": "CType output_dtype out_dtype",
    "bias_dtype": "biasType",
    "trans_a": "transpose_a transposeX1",
    "trans_b": "transpose_b transposeX2",
    "b_format": "weightFormat layoutB format",
    "bias": "isBias has_bias",
    "batch": "batch_size",
    "l1_m": "mL1",
    "l1_n": "nL1",
    "l1_k": "kL1 tile_k_l1",
    "l1_k_a": "kAL1",
    "l1_k_b": "kBL1",
    "l1_buffers": "l1BufferNum l1BufferStage",
    "l0c_buffers": "dbL0C",
    "cores_used": "usedCoreNum coreNum",
    "hf32": "hf32",
}
BY_FOLD = {fold(name): name for name in FIELDS} | {
    fold(synonym): name for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split()
}


def has_shape(names: set[str]) -> bool:
    return ({"n", "k"} <= names and not names.isdisjoint(("m", "groups"))) or {
        "m",
        "n",
        "groups",
    } <= names


class FieldColumns:
    """Which of a table's columns are fields. One that looks misspelt is not ignored."""

    def __init__(self, table: Table, others: Iterable[str] = ()) -> None:
        self.table, self.columns = table, dict[str, str]()
        known = {fold(name) for name in others}
        for key, column in table.by_fold.items():
            if key in known:
                continue
            if key not in BY_FOLD:
                self._check_spelling(key, column)
            elif BY_FOLD[key] in self.columns:
                same = f"the columns {self.columns[BY_FOLD[key]]} and {column}"
                raise InputError(f"{table.path}: {same} both give {BY_FOLD[key]}")
            else:
                self.columns[BY_FOLD[key]] = column

    def _check_spelling(self, key: str, column: str) -> None:
        names = [name for name in FIELDS if len(name) > 3 and _one_slip_apart(key, fold(name))]
        if not names:
            return
        message = (
            f"{self.table.path}: the column {column} looks like a misspelt {' or '.join(names)}"
        )
        cells = (row.cells[column] for row in islice(self.table, 50))
        if any(_is_valid(name, cell) for cell in cells if cell for name in names):
            raise InputError(f"{message}; correct it, or rename it if it is something else")
        logging.getLogger("perfmodel").warning(f"{message}; it is not read")

    def values(self, row: Row) -> dict[str, str]:
        """The fields that a row gives."""
        if row.fault:
            raise InputError(row.fault)
        values = {
            name: self.table.decimal(text) if name in _REAL else text
            for name, column in self.columns.items()
            if not is_blank(text := row.cells[column])
        }
        return from_vendor_forms(values)


def from_vendor_forms(values: dict[str, str]) -> dict[str, str]:
    """The vendor gives a bias as its length, HF32 as a switch, and formats as a pair."""
    if values.get("bias", "0") == values.get("n"):
        values["bias"] = "true"
    if "," in values.get("b_format", ""):
        a_format, _, values["b_format"] = values["b_format"].strip("() ").partition(",")
        if a_format.strip().upper() != "ND":
            raise InputError(f"format = {a_format}: A must be ND")
    if is_yes("hf32", values.pop("hf32", "0")):
        if dtype_named(values.get("dtype", "fp32")).bits != 32:
            raise InputError(f"hf32 = true: needs the dtype float32, not {values['dtype']}")
        values["dtype"] = "hf32"
    return values


def is_yes(name: str, text: str) -> bool:
    word = text.lower().removesuffix(".0")
    if word not in ("true", "false", "1", "0", "yes", "no", "y", "n", "on", "off", "t", "f"):
        raise InputError(f"{name} = {text!r}: must be true or false")
    return word in ("true", "1", "yes", "y", "on", "t")


def _one_slip_apart(a: str, b: str) -> bool:
    """One letter added, dropped, changed, or swapped with its neighbour."""
    start = next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
    a, b = a[start:], b[start:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _is_valid(name: str, text: str) -> bool:
    try:
        TypeAdapter(FIELDS[name].rebuild_annotation()).validate_python(text)
    except ValidationError:
        return False
    return name != "groups" or not text.isdigit()
