"""The matmuls in msprof's `kernel_details.csv` and `op_summary*.csv`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from statistics import median
from typing import Any

from perfmodel.errors import InputError
from perfmodel.formats import operators
from perfmodel.formats.calls import Tensor
from perfmodel.formats.tables import Row, Table, is_blank
from perfmodel.machine.loader import chip_names, load_hardware

RECORD_SHAPES = (
    "profile again with shapes: in torch_npu.profiler, "
    "profiler_level=ProfilerLevel.Level1 and record_shapes=True; in msprof, --task-time=l1"
)
WITHOUT_SHAPES = "without a type or shapes"
_BLOCKS = ("Block Dim", "Block Num")


def is_header(names: set[str]) -> bool:
    return not names.isdisjoint(("type", "optype"))


def reason_to_skip(table: Table, row: Row) -> str:
    """Why a row is not a matmul with shapes, or nothing if it is one."""
    kind = table.cell(row, "OP Type", "Type")
    if is_blank(kind):
        return WITHOUT_SHAPES
    if not operators.is_matmul(kind):
        return "other operators"
    return f"matmuls {WITHOUT_SHAPES}" if is_blank(_parts(table, row, "Input Shapes")[0]) else ""


def read_kernel(table: Table, row: Row) -> tuple[dict[str, Any], list[str]]:
    """A matmul's fields, and what had to be assumed."""
    if row.fault:
        raise InputError(row.fault)
    inputs, outputs = _tensors(table, row, "Input"), _tensors(table, row, "Output")
    fields, assumed = operators.describe(table.cell(row, "OP Type", "Type"), inputs, outputs)
    if fields["a_dtype"] == "fp32" and table.cell(row, "HF32 Eligible").upper() in ("YES", "TRUE"):
        fields |= {"a_dtype": "hf32", "b_dtype": "hf32"}
    if blocks := table.number(row, *_BLOCKS):
        fields["blocks"] = int(blocks)
    return fields | {"launch": "library"}, assumed


def _parts(table: Table, row: Row, column: str) -> list[str]:
    """A cell has a part for each tensor. Shapes come in quotes of their own."""
    return [part.strip() for part in table.cell(row, column).strip('"').upper().split(";")]


def _tensors(table: Table, row: Row, side: str) -> list[Tensor]:
    shapes, dtypes, formats = (
        _parts(table, row, f"{side} {name}") for name in ("Shapes", "Data Types", "Formats")
    )
    if is_blank(shapes[0]) or is_blank(dtypes[0]):
        raise InputError(f"{side} Shapes or {side} Data Types is empty; both are needed")
    blanks = [""] * len(shapes)
    return [
        Tensor(tuple(map(int, re.findall(r"-?\d{1,18}", shape))), dtype.removeprefix("DT_"), layout)
        for shape, dtype, layout in zip(shapes, dtypes + blanks, formats + blanks, strict=False)
    ]


def _count(table: Table, row: Row, *names: str) -> float | None:
    """A count has no decimals, so a point between groups of three digits marks thousands."""
    text = table.cell(row, *names)
    if re.fullmatch(r"\d{1,3}([.,'\s]\d{3})+", text):
        return int(re.sub(r"\D", "", text))
    return table.number(row, *names)


def chip_from_counters(table: Table, rows: Iterable[Row]) -> str | None:
    """The bundled chip whose clock and cores the cycle counters show, if there is one."""
    clocks, cores = [], 0
    for row in rows:
        try:
            cycles = _count(table, row, "aic_total_cycles", "total_cycles")
            time, blocks = table.number(row, "aicore_time(us)"), table.number(row, *_BLOCKS)
        except InputError:
            continue  # the other rows can tell
        if cycles and time and blocks:
            clocks.append(cycles / time / blocks)
            cores = max(cores, int(blocks))
    chips = [load_hardware(name) for name in chip_names()] if clocks else []
    matches = [hw for hw in chips if abs(hw.cores.clock / median(clocks) - 1) < 0.01]
    matches = [hw for hw in matches if hw.cores.cube >= cores]
    if not matches:
        return None
    return min(matches, key=lambda hw: (hw.cores.cube, "PR" not in hw.name)).name
