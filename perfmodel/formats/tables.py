"""The one reader and writer of CSV."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.files import MIB, PathLike, read_text, whole_file

MAX_TABLE_BYTES = 256 * MIB
MAX_ROWS = 10**6
_TOTALS = ("total", "totals", "grand total", "合计", "总计")
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 100
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?%?")
_FORMULA_STARTS, _AS_THEY_ARE = frozenset("=+-@\t\r"), frozenset((int, float, type(None)))
csv.field_size_limit(MIB)


def fold(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Trans A` and `trans_a` are one."""
    return re.sub(r"[\W_]", "", name.casefold())


def half_width(text: str) -> str:
    """Chinese input methods type digits and letters at full width."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by the header's own spelling
    fault: str = ""


class Table:
    """A CSV file as people save it. Its header is the first row that `is_header` accepts."""

    def __init__(self, path: PathLike, is_header: Callable[[set[str]], bool], needs: str) -> None:
        self.path, self.text = path, read_text(path, MAX_TABLE_BYTES, "CSV UTF-8")
        for self.separator in _SEPARATORS:
            for line, cells in islice(self._records(lenient=True), _ROWS_ABOVE_HEADER):
                if is_header({fold(cell) for cell in cells}):
                    self.header_line = line
                    self._take_header(cells)
                    return
        raise InputError(f"{path}: no row names the columns that are needed: {needs}")

    def _take_header(self, cells: list[str]) -> None:
        self.header = cells
        self.columns = [name for name in cells if name]
        self.by_fold: dict[str, str] = {}
        for name in self.columns:
            if (key := fold(name) or name) in self.by_fold:
                where = f"{self.path}, line {self.header_line}"
                raise InputError(
                    f"{where}: the columns {self.by_fold[key]} and {name} are the same"
                )
            self.by_fold[key] = name
        if self.text.count("\n") > MAX_ROWS + _ROWS_ABOVE_HEADER:
            raise InputError(f"{self.path} has more than the limit of {MAX_ROWS} rows")

    def _records(self, lenient: bool = False) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self.text, newline="")
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.separator != "\t"
        )
        try:
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            if not lenient:
                raise InputError(f"{self.path}, line {reader.line_num}: {error}") from None

    def __iter__(self) -> Iterator[Row]:
        width = len(self.header)
        for line, cells in self._records():
            if line <= self.header_line or not any(cells) or cells == self.header:
                continue
            if cells[0].startswith(("#", "```")) and not any(cells[1:]):
                continue
            padded = [*cells, *[""] * (width - len(cells))]
            named = {name: cell for name, cell in zip(self.header, padded, strict=False) if name}
            fault = ""
            if any(cells[width:]):
                fault = (
                    f"line {line} has {len(cells)} cells and the header has {width}; "
                    f'put quotes around a value that holds "{self.separator}"'
                )
            elif len(cells) < len(self.columns) and any("\n" in cell for cell in cells):
                fault = f"a quote that opens before line {line} is not closed"
            elif next(filter(None, cells)).rstrip(":").lower() in _TOTALS:
                fault = f"line {line} looks like a spreadsheet's totals; delete it or rename it"
            yield Row(line, named, fault)

    def cell(self, row: Row, *names: str) -> str:
        """The first of these columns that the table has; empty if it has none."""
        column = next((self.by_fold[key] for n in names if (key := fold(n)) in self.by_fold), None)
        return row.cells[column] if column else ""

    def decimal(self, text: str) -> str:
        """A number with a point for decimals. Semicolons mark a locale that writes a comma."""
        text = half_width(text)
        if self.separator != "," and re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text):
            grouped = self.separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)
            return text if grouped else text.replace(",", ".")
        return text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+", text) else text

    def number(self, row: Row, *names: str) -> float | None:
        text = self.cell(row, *names)
        if is_blank(text):
            return None
        try:
            value = float(self.decimal(text))
        except ValueError:
            value = float("nan")
        if not abs(value) < float("inf"):
            limit = "must be a number, with a point for decimals and no thousands separator"
            raise InputError(f"{names[0]} = {text!r}: {limit}")
        return value


def at_line(row: Row, error: Exception) -> str:
    """A fault of the row itself has named its line."""
    return str(error) if str(error) == row.fault else f"line {row.line}: {error}"


def is_blank(text: str) -> bool:
    return text.lower() in ("", "n/a", "na", "#n/a", "nan", "null", "-")


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula is marked as text."""
    if type(value) is bool:
        return "true" if value else "false"
    formula = isinstance(value, str) and value[:1] in _FORMULA_STARTS
    return f"'{value}" if formula and value != "-" and not _NUMBER.fullmatch(value) else value


def write_table(path: PathLike, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with whole_file(path) as draft, open(draft, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_cell, columns))
        for row in rows:
            values = map(row.get, columns)
            writer.writerow([v if type(v) in _AS_THEY_ARE else as_cell(v) for v in values])
