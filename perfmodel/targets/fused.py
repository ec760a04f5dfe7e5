"""Tiling a matmul with a collective: the cut first, then a tile for its longest block."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.collectives.fused import Fused
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.restrictions import check_restrictions, implied
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul, group_numbers, runs_text
from perfmodel.problem.tiling import Tiling
from perfmodel.tiler.complete import TILE, Tiled
from perfmodel.tiler.shape import Choice

Complete = Callable[[Matmul, Choice, Hardware], Tiled]  # a tiler of plain matmuls


class Cutter(NamedTuple):
    """A library's own way of cutting."""

    blocks: Callable[[Matmul, Hardware], list[int]]  # the rows of each round
    tile: Callable[[Fused], Choice]  # its fixed tile for those, where it has one


def cut_family(problem: Matmul, given: Choice, hw: Hardware, cutter: Cutter) -> Fused:
    """With the blocks that are given, or else the library's."""
    family, stated = family_of(problem, hw), given.get("comm_blocks", "none")
    assert isinstance(family, Fused)
    return family.cut(cutter.blocks(problem, hw) if stated == "none" else group_numbers(stated))


def block_problem(family: Any) -> Matmul:
    """The matmul of a fused family's longest block."""
    return Matmul.trusted(
        vars(family.problem) | {"m": family.m_max, "collective": "none", "ranks": 1}
    )


def block_plan(plan: Plan) -> Plan:
    tiling = Tiling.trusted(vars(plan.tiling) | {"comm_blocks": "none"})
    return Plan(family_of(block_problem(plan.units), plan.hw), tiling)


def complete_fused(
    problem: Matmul, given: Choice, hw: Hardware, cutter: Cutter, complete: Complete
) -> Tiled:
    family = cut_family(problem, given, hw, cutter)
    check_restrictions(family, given)
    block, own = block_problem(family), {k: v for k, v in given.items() if k != "comm_blocks"}
    plan, source = complete(block, own, hw)
    strays = _strays(plan, family, own)
    tile: Choice = {}
    if own.keys().isdisjoint(TILE):
        tile = cutter.tile(family) or _tile_for_slices(plan, family)
    if strays or tile:
        try:
            plan = complete(block, implied(family, own | strays | tile), hw).plan
        except InputError:  # the given depths or buffers need a smaller tile
            if not tile:
                raise
            plan = complete(block, implied(family, own | strays), hw).plan
        source = source if own else "ours"
    fused = _fuse(family, plan.tiling, own)
    if len(given) == len(Tiling.model_fields):
        return Tiled(fused, "given")
    return Tiled(fused, "completed" if given else source)


def _strays(plan: Plan, family: Fused, given: Choice) -> Choice:
    """Other values for those open fields in which the block's tiler chose what suits it alone."""
    t = plan.tiling
    usual = {name: values[0] for name, values in family.choices().items() if t[name] not in values}
    if t.scheduler == "streamk":
        usual["scheduler"] = "serpentine"
    if family.fixpipe_finishes and given.keys().isdisjoint(("epilogue_p_tiles", "ub_buffers")):
        usual["output"] = "direct"
    return {name: value for name, value in usual.items() if t[name] != value and name not in given}


def _tile_for_slices(plan: Plan, family: Fused) -> Choice:
    """The block's tiler saw one tall matrix, whose tiles may not suit its slices."""
    t: Any = plan.tiling
    _, height, count, pitch = max(family.blocks(), key=lambda block: (block.slices, block.height))
    if count == 1 or pitch == height or height % t.l1_m == 0:
        return {}
    tallest = max(family.l0c_elements // t.l1_n, t.l1_m)
    tiles = max(round(height / t.l1_m), ceil_div(height, round_down(tallest, family.m)))
    return {"base_m": round_up(ceil_div(height, tiles), family.m), "base_n": t.base_n}


def _fuse(family: Fused, block: Any, given: Choice) -> Plan:
    """The plan that runs every block with one block's tiling."""
    fields: Choice = vars(block) | {"comm_blocks": runs_text([rows.size for rows in family.cuts])}
    if family.passes_over_b > 1:
        if "l2_bypass" not in given:  # every block reads B again
            fields["l2_bypass"] = "none"
        has_one_wave = family.tile_count(block.l1_m, block.l1_n) <= fields["cores_used"]
        if "cores_used" not in given and has_one_wave and block.scheduler != "block":
            fields["cores_used"] = family.hw.cores.cube
    return Plan(family, Tiling.trusted(fields))
