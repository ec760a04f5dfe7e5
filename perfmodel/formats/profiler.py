"""The matmuls in msprof's `kernel_details.csv` and `op_summary*.csv`."""

from __future__ import annotations

import logging
import re
from collections import Counter
from math import prod
from statistics import median
from typing import Any, NamedTuple

from perfmodel.arithmetic import split_evenly
from perfmodel.errors import InputError
from perfmodel.formats.tables import Row, Table, is_blank
from perfmodel.machine.loader import chip_names, load_hardware
from perfmodel.problem.dtypes import MX_BLOCK, dtype_named, with_mx_scales

_MATMUL = re.compile(r"(batch)?matmul(v\d)?|quantbatchmatmulv\d|groupedmatmul(v\d)?")
_RECORD_SHAPES = (
    "profile again with shapes: in torch_npu.profiler, "
    "profiler_level=ProfilerLevel.Level1 and record_shapes=True; in msprof, --task-time=l1"
)


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    format: str

    @property
    def packed(self) -> bool:
        return "NZ" in self.format.upper()

    def matrix(self) -> tuple[int, tuple[int, int]]:
        """Its batches, and its rows and columns as stored. NZ shows them padded to fractals."""
        if self.packed and len(self.shape) >= 4:
            *batch, column_blocks, row_blocks, rows, columns = self.shape
            return prod(batch), (row_blocks * rows, column_blocks * columns)
        *batch, rows, columns = (1, *self.shape)
        return prod(batch), (rows, columns)


def is_header(names: set[str]) -> bool:
    return not names.isdisjoint(("type", "optype"))


def read_kernels(table: Table) -> tuple[list[tuple[Row, dict[str, Any]]], dict[str, int]]:
    """Each matmul's row and fields, and the count of the other rows by reason."""
    kernels, skipped, square = [], Counter[str](), 0
    for row in table:
        kind = table.cell(row, "OP Type", "Type").lower()
        if is_blank(kind) or (_MATMUL.fullmatch(kind) and not _tensors(table, row, "Input")):
            skipped["without a type or shapes"] += 1
        elif not _MATMUL.fullmatch(kind):
            skipped["other operators"] += 1
        else:
            try:
                fields, guessed = _fields(table, row, kind)
            except (InputError, IndexError, ValueError):
                skipped["matmuls whose shapes or types are not modelled"] += 1
            else:
                kernels.append((row, fields))
                square += guessed
    if not kernels:
        reasons = ", ".join(f"{count} {reason}" for reason, count in skipped.items()) or "no rows"
        raise InputError(f"{table.path} has no matmul to predict ({reasons}); {_RECORD_SHAPES}")
    if square:
        note = f"{square} matmuls have a square operand, which is taken as not transposed"
        logging.getLogger("perfmodel").warning(note)
    if soc := _chip_from_counters(table, [row for row, _ in kernels]):
        kernels = [(row, fields | {"soc": soc}) for row, fields in kernels]
    return kernels, dict(skipped)


def _tensors(table: Table, row: Row, side: str) -> list[Tensor]:
    """An absent optional input keeps its place, with an empty shape."""
    shapes, dtypes, formats = (
        table.cell(row, f"{side} {name}").strip('"').split(";")
        for name in ("Shapes", "Data Types", "Formats")
    )
    if is_blank(shapes[0]):
        return []
    blanks = [""] * len(shapes)
    return [
        Tensor(tuple(map(int, re.findall(r"-?\d+", shape))), dtype, layout)
        for shape, dtype, layout in zip(shapes, dtypes + blanks, formats + blanks, strict=False)
    ]


def _fields(table: Table, row: Row, kind: str) -> tuple[dict[str, Any], bool]:
    """The fields, and whether a transpose had to be guessed."""
    (a, b, *rest), c = _tensors(table, row, "Input"), _tensors(table, row, "Output")[0]
    (batch_a, a_sides), (batch_b, b_sides), (batch, (m, n)) = a.matrix(), b.matrix(), c.matrix()

    def holds(stored: tuple[int, int], sides: tuple[int, int], padded: bool) -> bool:
        return all(0 <= x - y < (64 if padded else 1) for x, y in zip(stored, sides, strict=True))

    fits = [
        (trans_a, trans_b, k)
        for trans_a in (False, True)
        for trans_b in (False, True)
        for rows, k in [a_sides[::-1] if trans_a else a_sides]
        if holds((rows, k), (m, k), a.packed)
        and holds(b_sides, (n, k) if trans_b else (k, n), b.packed)
    ]
    trans_a, trans_b, k = fits[0]
    a_type, b_type = dtype_named(a.dtype).name, dtype_named(b.dtype).name
    if a_type == "fp32" and table.cell(row, "HF32 Eligible").upper() == "YES":
        a_type = b_type = "hf32"
    if any("E8M0" in tensor.dtype.upper() for tensor in rest):
        a_type, b_type = with_mx_scales(a_type), with_mx_scales(b_type)
    fields = {"m": m, "n": n, "k": k, "a_dtype": a_type, "b_dtype": b_type}
    fields |= {"c_dtype": dtype_named(c.dtype).name, "trans_a": trans_a, "trans_b": trans_b}
    fields |= {"b_format": "NZ" if b.packed else "ND", "launch": "library"}
    if kind.startswith("grouped"):  # tokens per expert are not recorded; split them evenly
        fields["groups"] = split_evenly(m, batch_b)
    elif batch > 1:
        fields |= {"batch": batch, "batch_a": min(batch_a, batch), "batch_b": min(batch_b, batch)}
        fields |= {name: batch for name in ("batch_a", "batch_b") if fields[name] != 1}
    if blocks := table.number(row, "Block Dim", "Block Num"):
        fields["blocks"] = int(blocks)
    return fields | _bias_and_descale(kind, rest, a_type, m, n, k), len(fits) > 1


def _bias_and_descale(
    kind: str, rest: list[Tensor], a_type: str, m: int, n: int, k: int
) -> dict[str, Any]:
    present = {slot: tensor for slot, tensor in enumerate(rest, 2) if tensor.shape}
    if kind.startswith("grouped"):
        bias, scale, token = present.get(2), present.get(3), present.get(8)
    elif kind.startswith("quant"):  # absent inputs may be left out, so go by type and length
        scale, *others = present.values()
        token = present.get(5) or next((t for t in others[-1:] if t.shape[0] == m != n), None)
        bias = next((t for t in others if t is not token and t.shape[-1] == n), None)
    else:
        return {"bias": 2 in present}
    descale = "none"
    if scale and not a_type.startswith("mx"):
        blocked = token and len(token.shape) > 1 and token.shape[-1] > 1 and k > MX_BLOCK
        by_column = "per_channel" if scale.shape[-1] == n else "per_tensor"
        descale = "per_block" if blocked else "per_token" if token else by_column
    return {"bias": bias is not None, "descale": descale}


def _chip_from_counters(table: Table, rows: list[Row]) -> str | None:
    """The bundled chip whose clock and cores the cycle counters show, if there is one."""
    clocks, cores = [], 0
    for row in rows:
        names = (
            ("aic_total_cycles", "total_cycles"),
            ("aicore_time(us)",),
            ("Block Dim", "Block Num"),
        )
        cycles, time, blocks = (table.number(row, *name) for name in names)
        if cycles and time and blocks:
            clocks.append(cycles / time / blocks)
            cores = max(cores, int(blocks))
    chips = [load_hardware(name) for name in chip_names()] if clocks else []
    matches = [hw for hw in chips if abs(hw.cores.clock / median(clocks) - 1) < 0.01]
    matches = [hw for hw in matches if hw.cores.cube >= cores]
    return (
        min(matches, key=lambda hw: (hw.cores.cube, "PR" not in hw.name)).name if matches else None
    )
