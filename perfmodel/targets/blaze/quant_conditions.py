"""The conditions of the kernels for 8- and 4-bit types."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK, MX_PAIR, SCALE_BLOCK
from perfmodel.targets.blaze import conditions as common
from perfmodel.targets.blaze.conditions import ACCUMULATOR_BYTES, Limits, Needs, Rules, size
from perfmodel.targets.blaze.values import MOST_SCALE_STEPS
from perfmodel.targets.target import Choices, Purpose

_LINE = 128  # bytes. B is read past L2 only in whole lines
_STORES = 4  # a vector core stores its rows in so many passes, from two buffers


def _result_types(units: Family) -> tuple[str, ...]:
    problem = units.problem
    if problem.a_dtype != "int8":
        return "fp16", "bf16", "fp32"
    if problem.descale == "none":
        return "fp16", "bf16", "int8", "int32"
    return ("fp16", "bf16", "int8") if units.fixpipe_finishes else ("fp16", "bf16")


def _packs_in_pairs(units: Family) -> bool:
    problem = units.problem
    a, b = problem.m if problem.trans_a else problem.k, problem.k if problem.trans_b else problem.n
    return units.a_type.bits > 4 or a % 2 == b % 2 == 0


_BIAS: Needs = {
    "takes a bias in int32 for int8, and otherwise in fp32": lambda u: (
        not u.problem.bias or u.problem.bias_dtype in ("int32", "fp32")
    )
}
_RESULT: Needs = {
    "writes fp16 or bf16; or fp32 from floats; or from int8, int8 or an unscaled int32": lambda u: (
        u.problem.c_dtype in _result_types(u)
    )
}
MX_INPUTS: Needs = common.ON_950 | _BIAS
MX_INPUTS |= {
    Purpose("is for MX types"): lambda u: u.mx,
    "takes fp4 only in e2m1": lambda u: "mxfp4_e1m2" not in (u.problem.a_dtype, u.problem.b_dtype),
    "takes no descale beside the MX scales": lambda u: u.problem.descale == "none",
    "needs fp4 rows of an even length": _packs_in_pairs,
}
MX = MX_INPUTS | common.NO_EPILOGUE | _RESULT


def descaled(*descales: str) -> Needs:
    own: Needs = {
        Purpose("is for int8, fp8 or hif8"): lambda u: u.a_type.bits == 8 and not u.mx,
        Purpose(f"is for descale = {' or '.join(descales)}"): lambda u: (
            u.problem.descale in descales
        ),
    }
    return common.ON_950 | own | common.NO_EPILOGUE | _RESULT | _BIAS


BYPASS_B: Choices = {"l2_bypass": ("none", "b")}
PER_BLOCK: Choices = common.PLAIN | {
    "base_k": (SCALE_BLOCK,),
    "l0c_buffers": (2,),
    "unit_flag": (False,),
    "output": ("ub",),
    "ub_buffers": (2,),
}


def usual(units: Family) -> Choices:
    """A core loads its stripe of A once, so only one batch can have a full load."""
    full_loads = ("none", "a") if units.problem.batch == 1 else ("none",)
    return common.PLAIN | BYPASS_B | {"full_load": full_loads, "l1_buffers": (2, 4)}


def scale_bytes(units: Family, k: Any) -> Any:
    """The MX scales of one row."""
    return round_up(k, MX_PAIR) // MX_BLOCK * units.mx


def _l1_use(t: Any, units: Family, scale_k: Any) -> tuple[Any, Any, Any]:
    """Bytes: of a slot; of the scales and bias, of which there are two; and of a held stripe."""
    problem, held = units.problem, t.full_load == "a"
    rows, whole = t.l1_m * (1 - held), common.whole_k(units)
    slot = size(units, rows * t.l1_k_a + t.l1_n * t.l1_k_b)
    beside = (rows + t.l1_n) * scale_bytes(units, scale_k)
    if not units.per_block:
        beside = beside + common.bias_bytes(units, t.l1_n)
    if problem.descale == "per_channel" and units.fixpipe_finishes:
        beside = beside + t.l1_n * DTYPES["descale64"].bits // 8
    return slot, beside, held * t.l1_m * (size(units, whole) + scale_bytes(units, whole))


def _spare(t: Any, units: Family, scale_k: Any) -> Any:
    """The bytes by which both buffers of scales could grow. Even slots and a held stripe lie from
    the start of L1, and odd slots from its middle, or from where those end."""
    slot, beside, stripe = _l1_use(t, units, scale_k)
    l1 = units.hw.buffers.l1
    in_all = (l1 - t.l1_buffers * slot - 2 * beside - stripe) // 2
    in_upper_half = l1 // 2 - t.l1_buffers // 2 * slot - beside
    return (in_all + in_upper_half - abs(in_all - in_upper_half)) // 2  # the lesser


def deepest_scales(t: Any, units: Family) -> int:
    """The scale_l1_k that fits: whole L1 steps, and no more than cover K."""
    step, lines = max(t.l1_k_a, t.l1_k_b), t.l1_n + t.l1_m * (t.full_load != "a")
    fitting = round_down(_spare(t, units, 0) // lines * MX_BLOCK, step)
    return max(min(fitting, round_up(units.k_max, step)), step)


def _stripes_stay(t: Any, units: Family) -> Any:
    """Core c holds stripe c mod stripes, and the cores that share a stripe lie in one band."""
    stripes = ceil_div(units.m_max, t.l1_m)
    tasks = stripes * ceil_div(units.problem.n, t.l1_n) * t.tail_n
    dealt = (t.cores_used % stripes == 0) | (tasks <= t.cores_used)
    return (t.full_load != "a") | dealt & (stripes < 2 * common.WINDOW)


def bypasses_b(fields: Mapping[str, Any], units: Family) -> bool:
    """Whether a kernel that may read B past L2 does: for tiles that span M, in whole lines."""
    spans = fields["base_m"] >= units.m_max
    if fields.get("tail_m", 1) > 1:
        tiles = units.tile_count(fields["base_m"], fields["base_n"])
        spans = spans and tiles > fields.get("cores_used", units.hw.cores.cube)
    width = min(fields["base_n"], units.problem.n)
    return spans and (units.problem.trans_b or size(units, width) % _LINE == 0)


def weights_in_lines(units: Family) -> bool:
    problem = units.problem
    return size(units, problem.k if problem.trans_b else problem.n) % _LINE == 0


def _nested_depths(t: Any, plan: Plan) -> bool:
    shallow, deep = sorted((t.l1_k_a, t.l1_k_b))
    covers_k = bool(plan.problem.groups) and deep >= plan.problem.k
    nested = deep % shallow == 0 or plan.units.per_block or covers_k
    return plan.held_a or deep == shallow or (t.l1_buffers < 4 and nested)


def _fits_ub(t: Any, units: Family) -> Any:
    """Half the tile, its scales and bias, and two buffers of results."""
    rows, problem = common.rows_on_a_vector_core(t, units), units.problem
    tile = (rows * t.base_n + rows + t.base_n * (1 + problem.bias)) * ACCUMULATOR_BYTES
    results = 2 * ceil_div(rows, _STORES) * t.base_n * problem.c_type.bits // 8
    return tile + results <= units.hw.buffers.ub


def _under_whole_scales(side: Any, extent: int) -> Any:
    """Whether no tile straddles two blocks of scales, unless it starts with one."""
    one_block = (extent <= SCALE_BLOCK) & (side <= SCALE_BLOCK)
    return (SCALE_BLOCK % side == 0) | (side == 2 * SCALE_BLOCK) | one_block


def _block_tile(t: Any, units: Family) -> Any:
    problem, block = units.problem, SCALE_BLOCK
    tall = (t.base_m <= 2 * block) & (t.base_n <= block)
    wide = (t.base_m <= block) & (t.base_n == 2 * block)
    rows = (problem.scale_block_m == 1) | _under_whole_scales(t.base_m, problem.m)
    return (tall | wide) & rows & _under_whole_scales(t.base_n, problem.n)


_ONE_STRIPE: Limits = {
    "holds one stripe of A: l1_m = base_m": lambda t, u: t.l1_m == t.base_m,
    "holds up to 7 stripes of A, whose count divides the cores": _stripes_stay,
}
_L1 = "lays L1 out in two halves for the tile and depths as given, which do not fit"
IN_HALVES: Limits = common.TILE | _ONE_STRIPE | {_L1: lambda t, u: _spare(t, u, t.l1_k) >= 0}
FITS_UB: Limits = {"needs half the tile and its results to fit UB": _fits_ub}
BLOCK_TILES: Limits = IN_HALVES | {
    "takes tiles up to 256×128, or 128×256, whose sides keep to the blocks of scales": _block_tile
}


def _fits_packed(t: Any, units: Family) -> Any:
    slot, beside, stripe = _l1_use(t, units, 0)
    return t.l1_buffers * slot + beside + stripe <= units.hw.buffers.l1


PACKED: Limits = common.TILE | _ONE_STRIPE
PACKED |= {"lays L1 out for the tile and depths as given, which do not fit": _fits_packed}

NESTED: Rules = {
    "needs one L1 depth to divide the other, and one depth with 4 buffers": _nested_depths
}
EDGES: Rules = {
    "evens out rows only of an untransposed A that it streams, and columns only with trans_b": (
        lambda t, p: (
            (t.even_m == 1 or not (p.problem.trans_a or p.held_a or p.problem.scale_block_m > 1))
            and (t.even_n == 1 or (p.problem.trans_b and not p.units.per_block))
        )
    )
}
STREAMS: Rules = (
    NESTED
    | EDGES
    | {
        "reads B past L2 only for tiles that span M, in lines of 128 bytes": lambda t, p: (
            t.l2_bypass == "none" or bypasses_b(vars(t), p.units)
        ),
        "cuts up only the last wave of all its batches": lambda t, p: (
            common.last_wave(p) * t.tail_m * t.tail_n <= t.cores_used
        ),
    }
)
MX_SCALES: Rules = {
    "loads scales every whole number of L1 steps": lambda t, p: (
        t.scale_l1_k % max(t.l1_k_a, t.l1_k_b) == 0 or t.scale_l1_k >= p.depth
    ),
    "has no room in its halves of L1 for scale_l1_k": lambda t, p: (
        _spare(t, p.units, t.scale_l1_k) >= 0
    ),
}
SCALES_IN_STEPS: Rules = {
    f"loads scales every 1 to {MOST_SCALE_STEPS} whole L1 steps": lambda t, p: all(
        (t.scale_l1_k % depth == 0 or t.scale_l1_k >= p.problem.k)
        and t.scale_l1_k <= MOST_SCALE_STEPS * depth
        for depth in (t.l1_k_a, t.l1_k_b)
    )
}
