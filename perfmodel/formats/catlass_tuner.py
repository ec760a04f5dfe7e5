"""The result file of CATLASS's tuner (`mstuner_catlass --output`).

The columns and names are those of `tools/tuner` and `tools/library/scripts` in hicann/catlass.
"""

from __future__ import annotations

import random
import re
from collections.abc import Container
from itertools import pairwise
from typing import Any, NamedTuple

from perfmodel.errors import InputError, NotModelled
from perfmodel.formats.tables import Row, Table, fold
from perfmodel.problem.matmul import Matmul

READ_COLUMNS = ("description", "m", "n", "k", "A", "B", "C", "group_count")

_DESCRIPTION = re.compile(
    r"catlass_gemm_(?P<kind>\w+)"
    r"_(?P<a_type>[a-z]+\d+)x(?P<a_layout>[a-z]+)"
    r"_(?P<b_type>[a-z]+\d+)x(?P<b_layout>[a-z]+)"
    r"_(?P<c_type>[a-z]+\d+)x(?P<c_layout>[a-z]+)"
    r"_(?P<tiling>(?P<l1>\d+x\d+x\d+)_(?P<l0>\d+x\d+x\d+)"
    r"_?(?:swizzle(?P<offset>\d+)x(?P<direction>\d+))?)"
)
_A_IS_TRANSPOSED = {"rowmajor": False, "columnmajor": True}
_B_LAYOUTS = {
    "rowmajor": {"trans_b": False, "b_format": "ND"},
    "columnmajor": {"trans_b": True, "b_format": "ND"},
    "zn": {"trans_b": False, "b_format": "NZ"},
    "nz": {"trans_b": True, "b_format": "NZ"},
}

# The tuner replays each kernel alone: it clears L2, launches once and waits for the stream.
_HARNESS = {"l2_state": "cold", "launch": "first"}
_PINGPONG = {
    "l1_buffers": 2,
    "l0_buffers": 2,
    "l0c_buffers": 1,
    "unit_flag": True,
    "scheduler": "swizzle",
    "tail_split": False,
    "full_load": "none",
    "split_k": 1,
    "output": "direct",
    "l2_bypass": "none",
}
_PRELOAD: dict[str, Any] = {"preload": "tile", "k_shuffle": True}


class Kind(NamedTuple):
    """One of the tuner's kernel templates."""

    fields: dict[str, Any]  # what it changes in the ping-pong kernel
    soc: str = "910B2"  # a chip of the generation that it is compiled for


# The variants of `06_optimized_matmul` that first pad an operand are not modelled.
KINDS = {
    "00_basic_matmul": Kind({}),
    "02_grouped_matmul_slice_m": Kind(_PRELOAD | {"group_axis": "m"}),
    "06_optimized_matmul_without_padding": Kind(_PRELOAD),
    "08_grouped_matmul": Kind(_PRELOAD | {"group_axis": "k"}),
    "12_quant_matmul": Kind(
        _PRELOAD | {"descale": "per_token", "unit_flag": False, "output": "gm"}
    ),
    "27_matmul_gelu": Kind({"epilogue": "gelu", "output": "gm"}),
    "43_ascend950_basic_matmul": Kind({}, "950PR"),
}


class Kernel(NamedTuple):
    """One row of the file."""

    fields: dict[str, Any]
    soc: str
    tiling: str  # as the description spells it
    problem: str  # the same for rows that differ only in how they compute it
    assumed: list[str]


def is_result_file(table: Table) -> bool:
    """By its columns or, if some were deleted, by what the descriptions say."""
    if "description" not in table.by_fold:
        return False
    if {"caseid", "operation"} <= table.by_fold.keys():
        return True
    first = next(iter(table), None)
    return first is not None and fold(table.cell(first, "description")).startswith("catlassgemm")


def read_kernel(table: Table, row: Row) -> Kernel:
    """The description is what names the types and layouts.

    The columns A, B and C show them after padding and before an epilogue, or are left empty.
    """
    if row.fault:
        raise InputError(row.fault)
    text = table.cell(row, "description")
    name = _DESCRIPTION.fullmatch(text.lower())
    if not name:
        example = "catlass_gemm_KIND_fp16xRowMajor_..._128x256x256_128x256x64_swizzle3x0"
        raise InputError(f"description = {text!r}: must look like {example}")
    if name["kind"] not in KINDS:
        raise NotModelled(f"the kernel {name['kind']}")
    kind = KINDS[name["kind"]]
    extents: dict[str, Any] = {axis: table.cell(row, axis) for axis in "mnk"}
    fields = Matmul(**extents).given() | _operands(table, row, name)
    fields |= _HARNESS | _PINGPONG | _tiles(name) | kind.fields
    assumed = _add_groups(fields, table.cell(row, "group_count")) if "group_axis" in fields else []
    problem = Matmul(**{key: fields[key] for key in fields if key in Matmul.model_fields})
    return Kernel(fields, kind.soc, name["tiling"], problem.describe(), assumed)


def _operands(table: Table, row: Row, name: re.Match[str]) -> dict[str, Any]:
    for operand in "ab":
        cell, described = table.cell(row, operand), name[f"{operand}_type"]
        stated = cell.partition(":")[0].strip().lower()
        if stated and stated.replace("u8", "uint8") != described:
            raise InputError(f"{operand.upper()} = {cell!r}: the description says {described}")
        if described == "uint8":
            raise NotModelled("the type uint8")
    layouts: dict[str, Container[str]] = {
        "a": _A_IS_TRANSPOSED,
        "b": _B_LAYOUTS,
        "c": ("rowmajor",),
    }
    for operand, modelled in layouts.items():
        if name[f"{operand}_layout"] not in modelled:
            raise NotModelled(f"the layout of {operand.upper()}")
    fields: dict[str, Any] = {f"{operand}_dtype": name[f"{operand}_type"] for operand in "abc"}
    return fields | {"trans_a": _A_IS_TRANSPOSED[name["a_layout"]]} | _B_LAYOUTS[name["b_layout"]]


def _tiles(name: re.Match[str]) -> dict[str, int]:
    """A swizzle without arguments has the template's defaults, 1 and 0."""
    fields = {
        "swizzle_offset": int(name["offset"] or 1),
        "swizzle_direction": int(name["direction"] or 0),
    }
    for level, sizes in (("l1", name["l1"]), ("base", name["l0"])):
        for axis, size in zip("mnk", sizes.split("x"), strict=True):
            fields[f"{level}_{axis}"] = int(size)
    return fields


def _add_groups(fields: dict[str, Any], group_count: str) -> list[str]:
    """Groups drawn as the tuner draws them: random ends up to m, whichever axis they split."""
    digits = group_count.removesuffix(".0")
    if not re.fullmatch(r"\d{1,5}", digits) or not 0 < int(digits) < 2**16:
        raise InputError(f"group_count = {group_count!r}: must be from 1 to 65535")
    total, draw = fields["m"], random.Random(0)
    ends = sorted(int(draw.random() * total) for _ in range(int(digits)))
    ends[0] = 0
    ends[-1] = total
    fields["groups"] = [end - start for start, end in pairwise([0, *ends])]
    assumed = ["the tuner does not record its random groups, so they are drawn again in its way"]
    if fields["group_axis"] == "k" and fields["k"] != total:
        fields["k"] = total
        assumed.append("the tuner's groups along K sum to m, so m takes the place of k")
    return assumed
