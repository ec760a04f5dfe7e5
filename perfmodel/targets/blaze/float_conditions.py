"""The conditions of the kernels for 16- and 32-bit floats."""

from __future__ import annotations

from typing import Any

from perfmodel.arithmetic import round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze import float_data as data
from perfmodel.targets.blaze.conditions import Limits, Needs, Rules, bias_bytes, size
from perfmodel.targets.blaze.operators import FUSIONS
from perfmodel.targets.target import Choices, Purpose
from perfmodel.tiler.shape import Choice, Shape
from perfmodel.tiler.usual import kept_pieces

SEGMENT_K = 1024  # fp32 sums are written out this often, for their accuracy
API_SEGMENT_K = 8192


def _wide(units: Family) -> str:
    return "fp32" if units.a_type.bits == 32 else units.problem.a_dtype


def _one_batch_shape(units: Family) -> bool:
    return units.problem.batch_a == units.problem.batch_b


def long_fp32(units: Family) -> bool:
    problem = units.problem
    return problem.a_dtype == "fp32" and problem.b_format == "ND" and problem.k > SEGMENT_K


def in_segments(units: Family) -> bool:
    """Whether the sum goes to a kernel that writes it out in segments."""
    return long_fp32(units) and (units.problem.batch > 1 or units.k_max >= 2 * SEGMENT_K)


def segments(units: Family, length: int = SEGMENT_K) -> Choices:
    """The last segment takes the remainder too, so a sum under two segments is not cut."""
    return {"segment_k": (length if long_fp32(units) and units.k_max >= 2 * length else 0,)}


FLOATS: Needs = common.ON_950 | {
    "takes fp16, bf16 or fp32": lambda u: u.a_type.bits >= 16,
    "takes no descale": lambda u: u.problem.descale == "none",
    "writes C in A's type or fp32": lambda u: u.problem.c_dtype in (_wide(u), "fp32"),
    "takes a bias in A's type or fp32": lambda u: (
        not u.problem.bias or u.problem.bias_dtype in (_wide(u), "fp32")
    ),
}
UNFUSED = FLOATS | common.NO_GROUPS | common.NO_EPILOGUE
UNFUSED |= {
    "takes batches of NZ weights only in 16 bits": lambda u: (
        u.problem.batch == 1 or u.problem.b_format == "ND" or u.a_type.bits == 16
    )
}
OWN_OPERANDS: Needs = {"needs an A and a B for each batch": _one_batch_shape}
_FUSION = FLOATS | common.NO_GROUPS | OWN_OPERANDS
_FUSION |= {
    f"fuses only {', '.join(FUSIONS[1:])}": lambda u: u.problem.epilogue in FUSIONS,
    "takes fp32 only as hf32": lambda u: u.problem.a_dtype != "fp32",
    "takes only ND weights": lambda u: u.problem.b_format == "ND",
    "writes C in A's type": lambda u: u.problem.c_dtype == _wide(u),
}
SHARED_OPERAND: Needs = {
    Purpose("is for batches that share A or B"): lambda u: not _one_batch_shape(u)
}
BATCHES: Needs = {Purpose("is for batches"): lambda u: u.problem.batch > 1}
RUNS_OF_BATCHES = BATCHES | {"takes only ND weights": lambda u: u.problem.b_format == "ND"}
LONG_FP32: Needs = {Purpose(f"is for fp32 with K over {SEGMENT_K}"): long_fp32}


def fuses(*epilogues: str) -> Needs:
    listed = Purpose(f"is for {' or '.join(epilogues)}")
    return _FUSION | {listed: lambda u: u.problem.epilogue in epilogues}


def usual(units: Family) -> Choices:
    """The scheduler cuts up the last wave only where there is one batch."""
    own: Choices = {"l1_buffers": (2, 4, 1), "l2_bypass": data.BYPASSES}
    return common.PLAIN | own | (common.WHOLE_TILES if units.problem.batch > 1 else {})


def full_loads(units: Family) -> Choices:
    """A core loads the operand that it holds once, so batches cannot have one each."""
    return {"full_load": ("none", "a", "b") if units.problem.batch == 1 else ("none",)}


def streamk(units: Family) -> Choices:
    return common.STREAMK | {"l0c_buffers": (1,), "l2_bypass": data.BYPASSES}


def iterbatch(units: Family) -> Choices:
    plain = {name: v for name, v in common.PLAIN.items() if not name.startswith("iter_batch")}
    own: Choices = {"l0c_buffers": (2,), "unit_flag": (False,), "ub_buffers": (1,)}
    return plain | common.WHOLE_TILES | own


def iterbatch_outputs(units: Family) -> Choices:
    outputs = ("direct", "ub") if units.fixpipe_finishes else ("ub",)
    return iterbatch(units) | {"output": outputs, "l2_bypass": data.BYPASSES}


def older_block(units: Family) -> Choices:
    return {name: values for name, values in usual(units).items() if name != "unit_flag"}


def flag_if_one_l0c(fields: Choice, units: Family) -> Choice:
    if "base_m" not in fields or "base_n" not in fields:
        return {}
    buffers = Shape(units, 1).l0c_buffers(fields["base_m"], fields["base_n"])
    return {"unit_flag": fields.get("l0c_buffers", buffers) == 1}


def _fits_l1(t: Any, units: Family) -> Any:
    a_held, b_held = t.full_load == "a", t.full_load == "b"
    held = size(units, (t.l1_m * a_held + t.l1_n * b_held) * common.whole_k(units))
    slot = size(units, t.l1_m * t.l1_k_a * (1 - a_held) + t.l1_n * t.l1_k_b * (1 - b_held))
    bias = bias_bytes(units, t.l1_n) * (b_held + t.l1_buffers * (1 - b_held))
    return held + t.l1_buffers * slot + bias <= units.hw.buffers.l1


STREAMS: Limits = common.TILE | {
    "holds all of an operand, and not a stripe": lambda t, u: (
        ((t.full_load != "a") | (t.l1_m >= u.m_max))
        & ((t.full_load != "b") | (t.l1_n >= u.problem.n))
    ),
    "lays L1 out for the tile and depth as given, which do not fit": _fits_l1,
    "makes no more pieces than the last row and column of tiles can have": lambda t, u: (
        (t.tail_m == kept_pieces(u.m_max, t.l1_m, t.tail_m))
        & (t.tail_n == kept_pieces(u.problem.n, t.l1_n, t.tail_n))
    ),
}


def _tile_fits_ub(t: Any, plan: Plan) -> bool:
    """One vector core takes all of a 16-bit tile; two share an fp32 one."""
    units, bits = plan.units, plan.problem.c_type.bits
    rows = t.base_m if bits == 16 else common.rows_on_a_vector_core(t, units)
    return t.output != "ub" or t.ub_buffers * rows * t.base_n * bits // 8 <= plan.hw.buffers.ub


def _run_fits_l1(t: Any, plan: Plan) -> bool:
    problem, units = plan.problem, plan.units
    m, n, k = (round_up(extent, units.m) for extent in (problem.m, problem.n, problem.k))
    a_count, b_count = (t.iter_batch_l1 if count > 1 else 1 for count in problem.planes[:2])
    run = size(units, (a_count * m + b_count * n) * k) + bias_bytes(units, n)
    return t.l1_buffers * run <= plan.hw.buffers.l1


def _group_fits_l0(t: Any, plan: Plan) -> bool:
    """Several batches go to L0 whole, each padded to 16 on every side."""
    units, buffers = plan.units, plan.hw.buffers
    if t.iter_batch_l0 == 1:
        return True
    side = t.l0_buffers * t.iter_batch_l0 * size(units, common.whole_k(units))
    fits = side * t.base_m <= buffers.l0a and side * t.base_n <= buffers.l0b
    return fits and t.base_k >= units.k_max


THROUGH_UB: Rules = {"needs the tile to fit UB": _tile_fits_ub}
FLAG_OR_TWO_L0C: Rules = {
    "has the unit flag on with one L0C buffer, and off with two": lambda t, p: (
        t.unit_flag == (t.l0c_buffers == 1)
    )
}
SLICES = common.SLICES_LAST_WAVE | {
    "with batches, add or mul must slice every tile": lambda t, p: (
        (p.problem.batch == 1 and p.units.fixpipe_finishes) or p.depth == p.slice_k
    )
}
WHOLE_MATRICES: Limits = common.L0_TILE | {
    "takes 2 or more whole batches at a time (iter_batch_l1)": lambda t, u: t.iter_batch_l1 > 1
}
RUNS: Rules = {
    "needs a run of batches to fit half of L1": _run_fits_l1,
    "needs iter_batch_l0 whole batches to fit half of L0A and L0B": _group_fits_l0,
}
