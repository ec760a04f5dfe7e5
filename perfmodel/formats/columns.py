"""Reading the fields of the vocabulary from a table's columns."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic import TypeAdapter, ValidationError

from perfmodel.errors import InputError, describe_invalid
from perfmodel.formats.tables import Row, Table, fold, half_width, is_blank
from perfmodel.problem.dtypes import dtype_named
from perfmodel.problem.vocabulary import FIELDS

SAMPLED_ROWS = 50
_TYPES = {name for name in FIELDS if name.endswith("dtype")}
_OPERAND = re.compile(r"(?P<type>[a-zA-Z]\w*) *: *(?P<layout>[a-zA-Z]\w*)")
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
# Other tools' names. They may mean something else, so they are read only if their values fit.
_LIKELY = {
    "batch": "b batches batch_count batch_num batch_dim num_batch num_batches n_batch",
    "dtype": "type precision in_dtype in_type input_dtype input_type gemm_dtype ab_dtype ab_type",
    "a_dtype": "dtype_a type_a element_a x_dtype x1_dtype act_dtype activation_dtype",
    "b_dtype": "dtype_b type_b element_b w_dtype x2_dtype weight_dtype weight_type",
    "c_dtype": "dtype_c type_c element_c y_dtype d_dtype out_type output_type",
}
_LIKELY_BY_FOLD = {fold(word): name for name, words in _LIKELY.items() for word in words.split()}


def has_shape(names: set[str]) -> bool:
    """Groups give m or k, and syrk's n is its m."""
    if "syrk" in names and "k" in names:
        return not names.isdisjoint(("m", "n"))
    return "n" in names and len(names & {"m", "k", "groups"}) >= 2


class FieldColumns:
    """Which columns are fields. One that looks misspelt is not ignored.

    `samples` gives some of a column's values, and `others` are columns that the caller reads.
    """

    def __init__(
        self,
        source: str,
        names: Iterable[str],
        samples: Callable[[str], list[str]],
        others: Iterable[str] = (),
    ) -> None:
        self.source, self.samples = source, samples
        self.columns: dict[str, str] = {}  # by field
        self.operands: dict[str, str] = {}  # columns of `type:layout`, by a, b or c
        known = {fold(name) for name in others}
        names = [name for name in names if fold(name) not in known]
        # In BLAS benchmarks the result is D, and C is only added to it.
        blas = {"a_type", "c_type", "d_type"} <= {name.lower() for name in names}
        meanings = BY_FOLD | {"ctype": "", "dtype": "c_dtype"} if blas else BY_FOLD
        for column in names:
            if name := meanings.get(fold(column)):
                if name in self.columns:
                    same = f"the columns {self.columns[name]} and {column}"
                    raise InputError(f"{source}: {same} both give {name}")
                self.columns[name] = column
        rest = [column for column in names if column not in self.columns.values()]
        for column in sorted(rest, key=lambda column: fold(column) != "d"):
            if not self._take_by_content(column):
                self._check_spelling(column)
        taken = {*self.columns.values(), *self.operands.values()}
        self.unread = [column for column in rest if column not in taken]

    def _take_by_content(self, column: str) -> bool:
        key = fold(column)
        if key in ("a", "b", "c", "d") and any(map(_OPERAND.fullmatch, self.samples(column))):
            self.operands.setdefault(key.replace("d", "c"), column)
            return True
        name = _LIKELY_BY_FOLD.get(key)
        if not name or name in self.columns or not self._could_hold(column, name):
            return False
        self.columns[name] = column
        return True

    def _could_hold(self, column: str, name: str) -> bool:
        return any(_is_valid(name, _respelt(name, cell)) for cell in self.samples(column))

    def _check_spelling(self, column: str) -> None:
        key = fold(column)
        names = [name for name in FIELDS if len(name) > 3 and _one_slip_apart(key, fold(name))]
        if not names or key in BY_FOLD or key in _LIKELY_BY_FOLD:
            return
        message = f"{self.source}: the column {column} looks like a misspelt {' or '.join(names)}"
        if any(self._could_hold(column, name) for name in names):
            raise InputError(f"{message}; correct it, or rename it if it is something else")
        logging.getLogger("perfmodel").warning(f"{message}; it is not read")

    def fields_of(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that a row gives. `cells` has no blank ones."""
        values = {name: cells[column] for name, column in self.columns.items() if column in cells}
        for name in _TYPES & values.keys():
            values[name] = _respelt(name, values[name])
        for operand, column in self.operands.items():
            if column in cells:
                values = _operand_fields(operand, str(cells[column])) | values
        values = from_vendor_forms(values)
        _check_types_agree(values)
        return values


class TableFields(FieldColumns):
    """The fields in a CSV file's rows."""

    def __init__(self, table: Table, others: Iterable[str] = ()) -> None:
        def samples(column: str) -> list[str]:
            return [row.cells[column] for row in islice(table, SAMPLED_ROWS) if row.cells[column]]

        super().__init__(str(table.path), table.columns, samples, others)
        self.table = table
        self._read = [*self.columns.values(), *self.operands.values()]
        self._real = [column for name, column in self.columns.items() if name in _REAL]

    def values(self, row: Row) -> dict[str, Any]:
        if row.fault:
            raise InputError(row.fault)
        cells = {c: half_width(text) for c in self._read if not is_blank(text := row.cells[c])}
        for column in self._real:
            if column in cells:
                cells[column] = self.table.decimal(cells[column])
        return self.fields_of(cells)


def _respelt(name: str, value: Any) -> Any:
    """BLAS libraries mark a real type, as in `f16_r`."""
    return re.sub("_[rR]$", "", value) if name in _TYPES and isinstance(value, str) else value


def _operand_fields(operand: str, text: str) -> dict[str, Any]:
    """`f16:column`, as the profilers of CUTLASS and CATLASS describe an operand."""
    match = _OPERAND.fullmatch(text)
    layout = match["layout"].lower() if match else ""
    if not match or layout not in ("row", "column") or (operand, layout) == ("c", "column"):
        layouts = "row" if operand == "c" else "row or column"
        raise InputError(f"{operand.upper()} = {text!r}: must be TYPE:LAYOUT, the layout {layouts}")
    transposed = {} if operand == "c" else {f"trans_{operand}": layout == "column"}
    return {f"{operand}_dtype": match["type"]} | transposed


def _check_types_agree(values: Mapping[str, Any]) -> None:
    """A sweep's result has all three, so a `dtype` that was edited alone would have no effect."""
    stated = [values.get(name) for name in ("dtype", "a_dtype", "b_dtype")]
    if None in stated:
        return
    both, a, b = (dtype_named(spelling).name for spelling in stated)
    if both not in (a, b):
        raise InputError(
            f"dtype = {both}: is neither a_dtype, {a}, nor b_dtype, {b}; change or empty those too"
        )


def from_vendor_forms(values: dict[str, Any]) -> dict[str, Any]:
    """The vendor gives a bias as its length, HF32 as a switch, and formats as a pair."""
    if values.get("bias", "0") == values.get("n"):
        values["bias"] = "true"
    if "," in str(values.get("b_format", "")):
        a_format, _, values["b_format"] = str(values["b_format"]).strip("() ").partition(",")
        if a_format.strip().upper() != "ND":
            raise InputError(f"format = {a_format}: A must be ND")
    if "hf32" in values and is_yes("hf32", str(values.pop("hf32"))):
        for name in values.keys() & {"dtype", "a_dtype", "b_dtype"}:
            if dtype_named(values[name]).bits != 32:
                raise InputError(f"hf32 = true: needs the {name} float32, not {values[name]}")
            values[name] = "hf32"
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


def check_value(name: str, value: Any) -> None:
    """Refuse what a field can never hold, whatever the others are."""
    try:
        TypeAdapter(FIELDS[name].rebuild_annotation()).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name} = {value!r}: {describe_invalid(error, ())}") from None


def _is_valid(name: str, text: str) -> bool:
    try:
        check_value(name, text)
    except InputError:
        return False
    return name != "groups" or not text.isdigit()
