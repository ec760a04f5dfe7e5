"""The TilingData and tiling keys of GroupedMatmul's kernels that convert weights, both ways."""

from __future__ import annotations

import logging
from collections import Counter

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import InputError
from perfmodel.kernels.family import Family
from perfmodel.kernels.parts.grid import has_groups, scales_of
from perfmodel.kernels.parts.group_cuts import spread_widths
from perfmodel.kernels.plan import Plan
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze import structs
from perfmodel.targets.blaze.grouped_data import group_list_note, group_shapes, group_values
from perfmodel.targets.blaze.operators import EXPERTS, KeyParts
from perfmodel.targets.blaze.structs import Values
from perfmodel.targets.blaze.values import cube_tiling
from perfmodel.tiler.shape import Choice

SIDE, BASE_K, L1_K = 256, 64, 256
_BLOCKS = ("mainBlock", "firstTailBlock", "secondTailBlock")
_ONE_STEP_OF_SCALES = 0x01010101


def lists_columns(problem: Matmul) -> bool:
    """Whether TilingData lists the widths of the tiles. Otherwise the kernel works them out."""
    return problem.b_format == "NZ" or (problem.trans_b and not has_groups(problem))


def columns_as_fields(widths: list[int]) -> Choice:
    """For the widths that `spread` gives. Those that are alike are an ordinary tile."""
    side = round_up(widths[0], 16)
    if all(width == side for width in widths[:-1]) and widths[-1] <= side:
        return {"scheduler": "row_major", "base_n": side}
    return {"scheduler": "spread", "base_n": SIDE}


def _listed_columns(plan: Plan) -> Values:
    t, runs = plan.tiling, dict.fromkeys(_BLOCKS, (0, 0)) | {"mainBlock": (SIDE, 0)}
    widths = [t.base_n] * ceil_div(plan.problem.n, t.base_n)
    if t.scheduler == "spread":
        widths = spread_widths(plan.units, t.base_n, t.cores_used)
    if widths[0] == SIDE:
        whole = next((i for i, width in enumerate(widths) if width != SIDE), len(widths))
        runs["mainBlock"] = SIDE, whole
    runs |= zip(_BLOCKS[1:], Counter(widths[runs["mainBlock"][1] :]).items(), strict=False)
    values = {f"{name}Size": size for name, (size, _) in runs.items()}
    values |= {f"{name}Count": count for name, (_, count) in runs.items()}
    return values | {"cubeNumBlocksN": min(len(widths), t.cores_used)}


def _stated_width(plan: Plan) -> int:
    """baseN. The kernel that works out the widths halves it unless each core has a tile."""
    t = plan.tiling
    if lists_columns(plan.problem):
        return SIDE
    doubled = 2 * t.base_n
    return doubled if doubled <= SIDE and plan.problem.n < doubled * t.cores_used else t.base_n


def write(plan: Plan) -> str:
    p, t, listed = plan.problem, plan.tiling, lists_columns(plan.problem)
    width, steps = _stated_width(plan), L1_K // BASE_K
    values = cube_tiling(plan) | group_values(p) | group_shapes(p)
    # The A8W4 kernel reads no depth, and gets those that the library writes.
    values |= {"baseK": BASE_K, "stepKa": steps, "stepKb": steps}
    values |= {"depthA1": 2 * steps, "depthB1": 2 * steps}
    values |= {"baseN": width, "singleCoreM": t.base_m, "singleCoreN": width}
    values |= {"coreNum": t.cores_used, "kSize": p.k, "nSize": p.n}
    values["groupSize"] = MX_BLOCK if p.b_type.is_mx else p.group_size * has_groups(p)
    values |= _listed_columns(plan) if listed else {}
    values |= {"mxTypePara": _ONE_STEP_OF_SCALES} if plan.units.mx else {}
    key = {"nz": p.b_format == "NZ", "offset": p.antiquant_offset, "antiquant": scales_of(p)}
    loads = "by tile" if plan.units.mx else (256, 2 if has_groups(p) else 4)
    key |= {"loads": loads, "template": _template(p)}
    notes = [group_list_note(p)]
    notes += ["pass the scales as [experts, groups of k, n]"] * has_groups(p)
    notes += ["one group spans K: pass the scales as [experts, n]"] * (scales_of(p) != p.antiquant)
    return EXPERTS.export(plan, structs.EXPERTS, key, values, *notes)


def _template(problem: Matmul) -> str:
    return "resplit" if lists_columns(problem) else "basic"


def read(values: Values, key: KeyParts, fields: Choice, units: Family) -> Choice:
    """`fields` are those that every kernel's members give."""
    problem = units.problem
    if key.get("template", _template(problem)) != _template(problem):
        raise InputError(
            f"tiling key {values['key']} is not of the kernel that the library runs for "
            f"{problem.describe()} in one tensor"
        )
    own = {name: fields[name] for name in ("base_m", "base_n", "cores_used") if name in fields}
    cores = own.get("cores_used", units.hw.cores.cube)
    if lists_columns(problem):
        return own | _read_columns(values, units, cores)
    if problem.n < own.get("base_n", 0) * cores:
        own["base_n"] //= 2
    return own | {"scheduler": "halved"}


def _read_columns(values: Values, units: Family, cores: int) -> Choice:
    n, widths = units.problem.n, list[int]()
    for name in _BLOCKS:
        widths += [values.get(f"{name}Size", 0)] * min(values.get(f"{name}Count", 0), n)
    if not widths:
        return {"scheduler": "row_major"}
    if min(widths) <= 0 or sum(widths) < n:
        raise InputError(f"its blocks cover {sum(widths)} columns, and n is {n}; none may be empty")
    fields = columns_as_fields(widths)
    if fields["scheduler"] == "row_major" or widths == spread_widths(units, SIDE, cores):
        return fields
    side = round_up(ceil_div(n, len(widths)), 16)
    logging.getLogger("perfmodel").warning(
        f"blocks of these widths are not the library's own; they are timed as tiles of {side}"
    )
    return {"scheduler": "row_major", "base_n": side}
