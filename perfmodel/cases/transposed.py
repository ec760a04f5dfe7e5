"""The cases whose C is stored [m, batch, n]. The quantised ones have no reference of the vendor's,
and its data hold NaN, so their data and their rule are ours."""

from __future__ import annotations

from perfmodel.cases import data, rules
from perfmodel.cases.binaries import PLAIN_FILES, zeroed_c
from perfmodel.cases.binary import Binary
from perfmodel.cases.case import Case, Fields, Files, Operator
from perfmodel.cases.rows import as_field, ignored
from perfmodel.problem.dtypes import DTYPES, dtype_named
from perfmodel.problem.matmul import Matmul

_WHOLE_TILES = {"scheduler": "serpentine", "tail_split": False, "l2_bypass": "none"}
_OUR_DATA = "the vendor has no reference and its data hold NaN, so the data are ours"
# Every sum of these is exact in float32.
_FINITE = data.Distribution(
    0,
    {
        "a": data.choice(0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, -2),
        "a_scale": data.codes(125, 128),
        "descale": data.choice(0.25, 0.375, 0.5, 0.625, 0.75, 1, 1.25, 1.5),
        "token_scale": data.cycle(0.5, 1, 2, 0.25, 0.75),
    },
)


def _plain_tiling(problem: Matmul) -> Fields:
    tile = {"base_m": 128, "base_n": 128, "base_k": 64, "l1_k": 128}
    return _WHOLE_TILES | tile | {"l1_buffers": 2, "l0c_buffers": 1}


def _choose_descale(case: Case) -> None:
    """Two examples have these columns: FixPipe scales hif8, and the vector cores scale fp8."""
    if dtype_named(case.fields.get("dtype", "hif8")).family == "fp8":
        case.fields["descale"] = "per_token"
    else:
        case.storage["note"] += "; a scale is in its word's low half, where FixPipe reads it"


def _scale_file(binary: Binary, case: Case, problem: Matmul) -> Binary:
    if binary.array == "token_scale":  # the batches share it
        return binary._replace(shape=(1, problem.m, 1), arrange=lambda scales: scales[:1])
    if binary.array == "descale" and problem.fixpipe_descale:
        return binary._replace(dtype=DTYPES["descale64"])
    return binary


OPERATORS = (
    Operator(
        "tqbmm_fixpipe_quant",
        "tile_k_al1",
        _FINITE,
        rules.r2,
        {"trans_batch_a": True, "trans_batch_c": True, "descale": "per_channel"}
        | {"_note": f"{_OUR_DATA}; B is [batch,k,n], as the kernel reads it"},
        columns={"tile_k_al1": as_field("l1_k_a"), "tile_k_bl1": as_field("l1_k_b")},
        settle=_choose_descale,
        tiling=lambda problem: _WHOLE_TILES,
        files=Files(
            {"descale": "scale", "token_scale": "pertoken_scale"},
            changed=_scale_file,
            others=zeroed_c,
        ),
    ),
    Operator(
        "tqbmm_mx",
        "batch scale_k_l1",
        _FINITE,
        rules.r2,
        {
            "trans_batch_c": True,
            "_note": f"{_OUR_DATA}; A is [batch,m,k] and B [batch,k,n], as the kernel reads them; "
            "scale_k_l1 counts scales",
        },
        columns={"transA": ignored},
        tiling=lambda problem: _WHOLE_TILES,
        files=Files(others=zeroed_c),
        mx=True,
        counts_scales=True,
    ),
    Operator(
        "transpose_batch_mat_mul",
        "trans_batch_a",
        data.UNIFORM,
        rules.r1,
        {"trans_batch_c": True},
        tiling=_plain_tiling,
        files=PLAIN_FILES,
    ),
)
