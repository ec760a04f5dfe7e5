"""Filling in the fields that neither the user nor a library's tiler has chosen."""

from __future__ import annotations

from math import gcd, lcm

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.kernels.legality import may_preload, runs_in_a_tile
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.tiler import usual
from perfmodel.tiler.shape import Choice, QuantShape, Shape, Tile

BLAZE_WINDOW, HIVM_BAND = 4, 3
_DEPTHS = ("l1_k", "l1_k_a", "l1_k_b", "scale_l1_k")
_PLAIN = {
    "l1_buffers": 2,
    "l0_buffers": 2,
    "full_load": "none",
    "k_shuffle": False,
    "slicing": "equal",
    "even_m": 1,
    "even_n": 1,
    "segment_k": 0,
    "fold_batch": False,
    "iter_batch_l1": 1,
    "iter_batch_l0": 1,
    "epilogue_p_tiles": 1,
    "comm_blocks": "none",
}


def derive(shape: Shape, chosen: Choice) -> Choice:
    """A value for every field. `chosen` has base_m and base_n at least."""
    t = _PLAIN | {"l1_m": chosen["base_m"], "l1_n": chosen["base_n"]} | chosen
    _depths(shape, t)
    _output(shape, t)
    _order(shape, t)
    _cores(shape, t)
    if "l2_bypass" not in t:
        t["l2_bypass"] = usual.l2_bypass(shape, t)
    return t


def _depths(shape: Shape, t: Choice) -> None:
    units = shape.units
    stated = [t[name] for name in _DEPTHS[: 3 + units.mx] if name in t]
    if "base_k" not in t:
        k = usual.l0_step(shape, *_occurring(shape, t["base_m"], t["base_n"]))
        k = min(k, round_down(shape.hw.cube.max_extent, units.k), *stated)
        short = [depth for depth in stated if depth < units.k_max]
        if units.per_block:
            k = gcd(1 << k.bit_length() - 1, SCALE_BLOCK, *short)
        t["base_k"] = k if len(set(short)) < 2 else gcd(k, *short)
    if "l1_k_a" in t and t["l1_k_a"] == t.get("l1_k_b"):
        t.setdefault("l1_k", t["l1_k_a"])
    if "l1_k" not in t:
        tile = _l1_tile(shape, t)
        if isinstance(shape, QuantShape) and shape.mx:
            k = tile.k * usual.mx_streaming_depth(shape, tile, t["l1_buffers"])
        else:
            streamed = (tile.m * (t["full_load"] != "a"), tile.n * (t["full_load"] != "b"))
            k = usual.basic_l1_step(shape, *streamed, tile.k, t["l1_buffers"])
        common = gcd(k, *(depth for depth in stated if depth < units.k_max))
        t["l1_k"] = common if common >= tile.k else min(stated)
    t.setdefault("l1_k_a", t["l1_k"])
    t.setdefault("l1_k_b", t["l1_k"])
    if "scale_l1_k" not in t:
        t["scale_l1_k"] = t["l1_k"]
        if isinstance(shape, QuantShape) and shape.mx:
            step = lcm(t["l1_k_a"], t["l1_k_b"])
            t["scale_l1_k"] = usual.mx_scale_step(shape, _l1_tile(shape, t), step, t["l1_buffers"])


def _occurring(shape: Shape, m: int, n: int) -> tuple[int, int]:
    """A tile's sides, less what lies beyond the problem."""
    return round_up(min(m, shape.m), shape.units.m), round_up(min(n, shape.n), shape.units.m)


def _l1_tile(shape: Shape, t: Choice) -> Tile:
    return Tile(*_occurring(shape, t["l1_m"], t["l1_n"]), t["base_k"])


def _output(shape: Shape, t: Choice) -> None:
    units, area = shape.units, t["base_m"] * t["base_n"]
    if "output" not in t:
        via = "ub" if shape.hw.paths.l0c_to_ub else "gm"
        t["output"] = "direct" if units.fixpipe_finishes and t["epilogue_p_tiles"] == 1 else via
    fused = t["output"] == "ub" and not units.fixpipe_finishes
    t.setdefault("l0c_buffers", shape.l0c_buffers(t["base_m"], t["base_n"]))
    t.setdefault("unit_flag", not fused and t["iter_batch_l1"] == 1)
    doubled = t["output"] == "gm" or units.per_block or (4 * area <= shape.ub and not fused)
    t.setdefault("ub_buffers", 2 if doubled else 1)


def _order(shape: Shape, t: Choice) -> None:
    if "scheduler" not in t:
        swizzled = "swizzle_offset" in t or "swizzle_direction" in t
        t["scheduler"] = (
            "block" if t.get("grid_m", 1) > 1 else "swizzle" if swizzled else "serpentine"
        )
    swizzle = t["scheduler"] == "swizzle"
    banded = t["scheduler"] in ("serpentine", "per_batch", "streamk")
    if swizzle and t["full_load"] != "none":  # as in CATLASS, a core's tiles run along a stripe
        t.setdefault("swizzle_offset", 1)
        t.setdefault("swizzle_direction", int(t["full_load"] == "b"))
        if t.get("split_k", 1) == t.get("tail_m", 1) == t.get("tail_n", 1) == 1:
            t.setdefault("dealing", "round_robin" if t.get("tail_split") else "contiguous")
    t.setdefault("dealing", "round_robin")
    # Kernels that swizzle are built on CATLASS's ping-pong block, which loads a step ahead
    # and packs L1.
    by_steps = t["iter_batch_l1"] == 1 and may_preload(shape.units)
    t.setdefault("preload", "step" if swizzle and by_steps else "none")
    banked = shape.hw.library.vendor_rules and not swizzle
    t.setdefault("l1_layout", "banked" if banked else "packed")
    t.setdefault("swizzle_offset", HIVM_BAND if swizzle else BLAZE_WINDOW if banded else 1)
    t.setdefault("swizzle_direction", int(swizzle and shape.n > shape.m))


def _cores(shape: Shape, t: Choice) -> None:
    units, cores, scheduler = shape.units, t.get("cores_used", shape.cores), t["scheduler"]
    tiles = ceil_div(units.tile_count(t["l1_m"], t["l1_n"]), t["iter_batch_l1"])
    if scheduler == "per_batch":
        tiles = ceil_div(tiles, shape.problem.batch)
    last_wave = tiles % cores
    if t["slicing"] == "runs":
        t.setdefault("split_k", runs_in_a_tile(units, tiles, cores, t["l1_k"]))
    if "split_k" not in t:
        splits = scheduler == "streamk" and last_wave and t["iter_batch_l1"] == 1
        least = max(units.slice_unit, units.k) if t["slicing"] == "equal" else t["l1_k"]
        slices = ceil_div(units.k_max, least)
        t["split_k"] = min(cores // last_wave, slices) if splits and not t["segment_k"] else 1
    if "tail_m" not in t and "tail_n" not in t:
        wanted = scheduler == "serpentine" and tiles > cores and shape.problem.batch == 1
        possible = scheduler not in ("block", "streamk") and t["split_k"] == t["iter_batch_l1"] == 1
        possible = possible and (t["dealing"], t["slicing"]) == ("round_robin", "equal")
        if last_wave and possible and t.get("tail_split", wanted):
            tile = (min(t["l1_m"], units.m_max), min(t["l1_n"], shape.n))
            t |= usual.tail_counts(shape, tile, last_wave, t["full_load"])
    pieces = t.setdefault("tail_m", 1) * t.setdefault("tail_n", 1)
    t.setdefault("tail_split", pieces > 1)
    if scheduler == "block" and "grid_m" not in t:
        t["grid_m"] = _squarest_grid(shape, t, cores)
    t.setdefault("grid_m", 1)
    spread_out = scheduler == "block" or (scheduler == "streamk" and t["split_k"] > 1)
    spread_out = spread_out or t["slicing"] == "runs"
    t.setdefault("cores_used", cores if spread_out else min(tiles * pieces * t["split_k"], cores))


def _squarest_grid(shape: Shape, t: Choice, cores: int) -> int:
    """The grid whose busiest core has the fewest tiles, and then the least to load."""
    rows, columns = ceil_div(shape.units.m_max, t["l1_m"]), ceil_div(shape.n, t["l1_n"])

    def cost(grid_m: int) -> tuple[int, int]:
        high, wide = ceil_div(rows, grid_m), ceil_div(columns, cores // grid_m)
        return high * wide, high * t["l1_m"] + wide * t["l1_n"]

    return min(range(1, cores + 1), key=cost)
