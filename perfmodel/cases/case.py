"""A case, and what one of the vendor's operators states about its cases."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from perfmodel.cases.binary import Binary
from perfmodel.cases.data import Distribution
from perfmodel.cases.rules import Rule, Verdict
from perfmodel.kernels.tensors import Arrays
from perfmodel.problem.matmul import Matmul

Fields = dict[str, Any]
Reader = Callable[[str, str], Fields]  # from a column's name and text


@dataclass(frozen=True)
class Files:
    """How an operator's `.bin` files differ from the usual ones."""

    names: Mapping[str, str] = field(default_factory=dict)  # by array, without `.bin`
    golden: str = "golden_c"
    input_folder: str = "input"
    packs_b: bool = True  # an NZ B is in fractals already; if not, the host program packs it
    # An input's file, where its type or order is not the usual one.
    changed: Callable[[Binary, Case, Matmul], Binary] = lambda binary, case, problem: binary
    # Inputs that the vendor's program reads and the result does not depend on.
    others: Callable[[Matmul], dict[str, bytes]] = lambda problem: {}


@dataclass(frozen=True)
class Operator:
    name: str
    marks: str  # the columns that tell its file from those further down the table
    inputs: Distribution
    rule: Rule
    fields: Mapping[str, Any] = field(default_factory=dict)  # true of all its rows
    columns: Mapping[str, Reader] = field(default_factory=dict)  # besides or for `rows.COLUMNS`
    settle: Callable[[Case], None] = lambda case: None  # what depends on several columns
    tiling: Callable[[Matmul], Fields] | None = None  # its example program's
    files: Files = field(default_factory=Files)
    # Its other metrics, of the result alone.
    checks: Callable[[Matmul, Arrays], list[Verdict]] = lambda problem, result: []
    launches: int = 1  # each starts from the C that the last one left
    mx: bool = False  # its 8- and 4-bit types are MX
    rows_per_group: bool = False  # m counts one group's rows, not all
    counts_scales: bool = False  # its scale steps count scales, not elements of K
    requantises: bool = False


@dataclass
class Case:
    name: str
    line: int
    operator: Operator
    fields: Fields = field(default_factory=dict)
    # What a row says besides fields: how its data lie in files, and a `note` for its result.
    storage: Fields = field(default_factory=dict)
    error: str = ""
