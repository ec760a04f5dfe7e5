"""An entry's conditions: on the problem, and on the tiling. Most of the latter are static_asserts
of its block, which sizes every buffer for the tile as it is written, however small the problem."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from perfmodel.arithmetic import ceil_div, last_extent, round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK
from perfmodel.targets.catlass import policies
from perfmodel.targets.catlass.entry import A2, Entry, Limits, arch_of
from perfmodel.targets.plain import has_row_groups, is_plain
from perfmodel.targets.target import Choices, Purpose, describe_choice
from perfmodel.tiler.shape import Choice

Need = Callable[[Family], bool]
_WORD = 4  # bytes of a sum
_DESCALE_BYTES = 8
_STAGES_WITH_DESCALE = 3  # its tensor takes two of the eight event ids


def needs(entry: Entry) -> dict[str, Need]:
    output = entry.output
    listed = {
        "a_dtype": entry.inputs,
        "descale": output.descales,
        "epilogue": output.epilogues,
        "c_dtype": output.c_dtypes,
        "bias": entry.bias,
    }
    found: dict[str, Need] = {
        Purpose(f"is for {entry.arch}"): lambda u: arch_of(u.hw) == entry.arch,
        "is a plain matmul": lambda u: is_plain(u.problem),
        f"takes {_TAKES[entry.takes][0]}": _TAKES[entry.takes][1],
    }
    for name, values in listed.items():
        found[describe_choice(name, values)] = partial(_is_among, name, values)
    if output.descales == ("none",):
        found["writes int32 from int8, and floats from floats"] = lambda u: (
            (u.problem.c_dtype == "int32") == (u.problem.a_dtype == "int8")
        )
    if entry.arch == A2:
        found["takes no bias in bf16"] = lambda u: (
            not u.problem.bias or u.problem.bias_dtype != "bf16"
        )
    if entry.takes != "matrix":
        found["needs each matrix of a packed B to be whole fractals"] = _whole_fractals
        found["needs each matrix of fp4 to be whole bytes"] = lambda u: (
            u.a_type.bits >= 8 or u.problem.batch == 1 or _even_rows(u)
        )
    return found | dict(entry.needs)


def _is_among(name: str, values: tuple[Any, ...], units: Family) -> bool:
    return units.problem[name] in values


def _is_one_matrix(units: Family) -> bool:
    problem = units.problem
    folds = problem.foldable and problem.m % problem.scale_block_m == 0
    return not problem.groups and (problem.batch == 1 or folds)


def _has_row_groups(units: Family) -> bool:
    return has_row_groups(units.problem) and not units.problem.trans_a


def _whole_fractals(units: Family) -> bool:
    problem = units.problem
    if problem.b_format == "ND" or (problem.batch == 1 and not problem.groups):
        return True
    inner, outer = (problem.k, problem.n) if problem.trans_b else (problem.n, problem.k)
    return problem.split_on != "k" and inner % units.c0 == outer % units.m == 0


def _even_rows(units: Family) -> bool:
    p = units.problem
    return (p.m if p.trans_a else p.k) % 2 == (p.k if p.trans_b else p.n) % 2 == 0


_TAKES: dict[str, tuple[str, Need]] = {
    "matrix": ("one matrix, or batches that fold into one", _is_one_matrix),
    "batches": (
        "batches that share neither A nor B",
        lambda u: not u.problem.groups and u.problem.batch_a == u.problem.batch_b,
    ),
    "strided batches": (
        "batches in ND",
        lambda u: u.problem.batch > 1 and u.problem.b_format == "ND",
    ),
    "groups on m": ("groups of an untransposed A's rows, one for each weight", _has_row_groups),
    "groups on k": ("groups on K", lambda u: u.problem.split_on == "k"),
    "a matrix or groups on m": (
        "one matrix, or groups of an untransposed A's rows, one for each weight",
        lambda u: _has_row_groups(u) or _is_one_matrix(u),
    ),
}


def choices(entry: Entry, units: Family) -> Choices:
    problem, policy = units.problem, entry.policy
    found = policy.choices() | entry.scheduler.choices()
    found |= dict.fromkeys(("iter_batch_l1", "iter_batch_l0", "epilogue_p_tiles", "grid_m"), (1,))
    found |= {"segment_k": (0,), "output": (entry.output.way,)}
    if entry.output.way != "direct":
        found["ub_buffers"] = entry.output.ub_buffers
    if entry.arch == A2 and problem.a_dtype == "int8":  # its manual warns of wrong values
        found["unit_flag"] = (False,)
    if not entry.bypasses:
        found["l2_bypass"] = ("none",)
    most = policy.bias_stages if problem.bias and not units.per_block else 4
    if policy is policies.DEQUANT and problem.descale == "per_channel":
        most = _STAGES_WITH_DESCALE
    found["l1_buffers"] = tuple(count for count in found["l1_buffers"] if count <= most)
    return found | entry.choices


def l1_bytes(entry: Entry, t: Any, units: Family, scale_factor: Any = 1) -> Any:
    problem, policy, size = units.problem, entry.policy, units.a_type.bits / 8
    streamed = t.base_n + t.base_m * (not policy.holds_a)
    used = t.l1_buffers * streamed * t.l1_k * (size + units.mx * scale_factor / MX_BLOCK)
    if policy.holds_a:
        used = used + t.base_m * round_up(problem.k, units.c0) * size
    if problem.bias and not units.per_block:
        slots = t.l1_buffers if policy is policies.ASYNC else 1
        used = used + slots * t.base_n * DTYPES[problem.bias_dtype].bits // 8
    if policy is policies.DEQUANT and problem.descale == "per_channel":
        used = used + t.base_n * _DESCALE_BYTES
    return used


def fits_l0(t: Any, units: Family) -> Any:
    buffers, depth = units.hw.buffers, t.l0_buffers * t.base_k * units.a_type.bits // 8
    return (t.base_m * depth <= buffers.l0a) & (t.base_n * depth <= buffers.l0b)


def fits_l0c(t: Any, units: Family) -> Any:
    return t.l0c_buffers * t.base_m * t.base_n * _WORD <= units.hw.buffers.l0c


def fits_halves(t: Any, units: Family) -> Any:
    """The 910B's full loads put B's stages in the upper half of L1."""
    half, size = units.hw.buffers.l1 // 2, units.a_type.bits / 8
    stripe = t.base_m * round_up(units.problem.k, units.c0) * size
    return (stripe <= half) & (t.l1_buffers * t.base_n * t.l1_k * size <= half)


def _b_fits_half(t: Any, units: Family) -> Any:
    problem = units.problem
    bias = problem.bias * t.base_n * DTYPES[problem.bias_dtype].bits // 8
    stages = t.l1_buffers * t.base_n * t.l1_k * units.a_type.bits // 8
    return stages + bias <= units.hw.buffers.l1 // 2


def _whole_rows(t: Any, units: Family) -> Any:
    """The 910B asserts this of both sides. On the 950, a side that is contiguous in memory is
    padded to whole fractals in L1, and would overrun its slot."""
    both, problem = arch_of(units.hw) == A2, units.problem
    m = units.c0 if both or problem.trans_a else 1
    n = units.c0 if both or not problem.trans_b else 1
    return (t.base_m % m == 0) & (t.base_n % n == 0)


def limits(entry: Entry) -> Limits:
    found: dict[str, Callable[[Any, Family], Any]] = {
        "has the same tile in L1 as in L0": lambda t, u: (
            (t.l1_m == t.base_m) & (t.l1_n == t.base_n)
        ),
        "needs base_m and base_n in whole 32 bytes": _whole_rows,
        "needs base_k to be at most l1_k": lambda t, u: t.base_k <= t.l1_k,
        "needs every stage of the whole tile to fit L0A and L0B": fits_l0,
        "needs every stage of the whole tile to fit L0C": fits_l0c,
        "needs every stage of the whole tile to fit L1": lambda t, u: (
            l1_bytes(entry, t, u) <= u.hw.buffers.l1
        ),
    }
    if True in entry.bias or entry.policy is policies.DEQUANT:
        found["needs base_n sums to fit the bias table"] = lambda t, u: (
            (u.problem.bias or entry.policy is policies.DEQUANT) * _WORD * t.base_n
            <= u.hw.buffers.bias_table
        )
    if entry.policy.holds_a:
        found["gives B's stages half of L1"] = _b_fits_half
        if entry.arch == A2:
            found["gives A's stripe half of L1"] = fits_halves
    if entry.scheduler.fields["scheduler"] == "streamk":
        found["needs a row of every slice to fit UB on each vector core"] = lambda t, u: (
            u.hw.cores.vector_per_cube * t.split_k * t.base_n * _WORD <= u.hw.buffers.ub
        )
    return {**found, **entry.output.limits, **entry.limits}


def derived(entry: Entry, t: Any, units: Family) -> Choice:
    """The fields that the kernel works out for itself from the tile and the cores."""
    fields: Choice = {}
    if entry.bypasses:
        a = "a" in entry.bypasses and t.base_n >= units.problem.n
        b = t.base_m >= units.m_max
        fields["l2_bypass"] = "both" if a and b else "a" if a else "b" if b else "none"
    if cut := entry.scheduler.cut:
        tiles = units.tile_count(t.base_m, t.base_n)
        pieces = cut(units, t.base_m, t.base_n, tiles, t.cores_used)
        fields |= {name: int(count) for name, count in pieces.items()}
        if "split_k" in fields:
            fields["split_k"] = min(fields["split_k"], ceil_div(units.k_max, t.l1_k))
    return fields


def _keeps_fractals(t: Any, plan: Plan) -> bool:
    """The scheduler cuts the last wave's tiles anywhere, but a packed B only between fractals."""
    units, n = plan.units, plan.problem.n
    widths = (min(t.base_n, n), last_extent(n, t.base_n))
    unit = units.piece[1]
    return t.tail_n == 1 or all(ceil_div(width, t.tail_n) % unit == 0 for width in widths)


def rules(entry: Entry) -> dict[str, Callable[[Any, Plan], bool]]:
    def agrees(names: tuple[str, ...], t: Any, plan: Plan) -> bool:
        own = derived(entry, t, plan.units)
        return all(t[name] == own[name] for name in names)

    found: dict[str, Callable[[Any, Plan], bool]] = {
        "needs one L0C buffer for the unit flag": lambda t, p: (
            not t.unit_flag or t.l0c_buffers == 1
        ),
        "has l1_k for the depth of both A and B": lambda t, p: t.l1_k_a == t.l1_k,
    }
    if "batches" not in entry.takes:
        found["takes batches only if they are folded"] = lambda t, p: p.problem.batch == 1
    if entry.policy is policies.MX:
        found["loads scales every whole number of L1 steps"] = lambda t, p: (
            t.scale_l1_k % t.l1_k == 0
        )
        found["needs every stage's scales to fit L1 too"] = lambda t, p: (
            l1_bytes(entry, t, p.units, t.scale_l1_k // t.l1_k) <= p.hw.buffers.l1
        )
    if entry.bypasses:
        operands = "an operand" if "a" in entry.bypasses else "B"
        found[f"reads {operands} past L2 exactly when each tile of it is read once"] = partial(
            agrees, ("l2_bypass",)
        )
    if entry.scheduler.cuts:
        found[f"deals {entry.scheduler.deals}"] = partial(agrees, entry.scheduler.cuts)
    if "tail_n" in entry.scheduler.cuts:
        found["would cut the last wave inside a fractal of B"] = _keeps_fractals
    return found
