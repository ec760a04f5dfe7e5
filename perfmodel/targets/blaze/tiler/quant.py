"""QuantBatchMatmulV3: the tiler of 8- and 4-bit types."""

from __future__ import annotations

from copy import copy

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.targets.blaze.quantised import takes_mix_nz
from perfmodel.targets.blaze.tiler import evening, quant_l1
from perfmodel.targets.blaze.tiler.quant_tile import (
    balanced_tile,
    choose_tile,
    pieces_as_tile,
    start_tile,
    tail_counts,
)
from perfmodel.targets.blaze.tiler.start import streamk_tile
from perfmodel.tiler.shape import Choice, QuantShape, Tile
from perfmodel.tiler.usual import free_l1


def data_parallel(shape: QuantShape, full_load: str | None) -> Choice:
    if shape.mix and not shape.problem.groups and takes_mix_nz(shape.units):
        shape = _as_cube(shape)
        tile = balanced_tile(shape, choose_tile(shape))
    else:
        tile = choose_tile(shape)
    even = evening.counts(shape, tile)
    stripe = tile._replace(m=evening.side(shape, 0, tile.m, even[0]))
    resident = _wants_full_load(shape, stripe) if full_load is None else full_load == "a"
    counts = tail_counts(shape, stripe if resident else tile, resident, stripe.m)
    if resident:
        tile, even = stripe, (1, even[1])
    if shape.mx and shape.tiles(tile.m, tile.n) < shape.cores and counts != (1, 1):
        tile, counts = pieces_as_tile(shape, tile, counts), (1, 1)
        even = evening.counts(shape, tile)
    tiles = shape.tiles(tile.m, tile.n) * counts[0] * counts[1]
    steps = (quant_l1.mx_steps if shape.mx else quant_l1.plain_steps)(shape, tile, resident)
    choice = _tile_fields(shape, tile) | steps | {"tail_m": counts[0], "tail_n": counts[1]}
    choice |= {"even_m": 1 if resident else even[0], "even_n": even[1]}
    if shape.batch < shape.all_batches:  # Mix plans one batch, and runs them all on those cores
        choice["cores_used"] = min(tiles, shape.cores)
    return choice | {"full_load": "a" if resident else "none"}


def _as_cube(shape: QuantShape) -> QuantShape:
    """The per-token kernel for NZ weights is tiled as the cube kernel is, over all batches."""
    cube = copy(shape)
    cube.mix, cube.batch = False, shape.all_batches
    cube.quota = max(shape.cores // cube.batch, 1)
    return cube


def _tile_fields(shape: QuantShape, tile: Tile) -> Choice:
    sides = {"base_m": tile.m, "base_n": tile.n, "base_k": tile.k}
    return sides | {"l0c_buffers": quant_l1.l0c_buffers(shape, tile)}


def _stripe_pays(shape: QuantShape, tile: Tile) -> bool:
    rows = shape.count(0, tile.m)
    many = shape.batch == 1 and shape.tiles(tile.m, tile.n) > shape.cores
    return many and rows <= 3 and shape.cores % rows == 0


def _wants_full_load(shape: QuantShape, tile: Tile) -> bool:
    rows, columns = shape.count(0, tile.m), shape.count(1, tile.n)
    if shape.block or shape.problem.groups or quant_l1.stripe_bytes(shape, tile.m) > shape.l1 // 2:
        return False
    if shape.mix:
        even = rows * columns <= shape.cores or (rows in (1, 2, 4) and shape.cores % rows == 0)
        return shape.problem.batch_a == 1 and rows <= columns and even
    return _stripe_pays(shape, tile) and not (shape.mx and _mx_prefers_slots(shape, tile))


def _mx_prefers_slots(shape: QuantShape, tile: Tile) -> bool:
    """A stripe that saves little traffic is not worth the L1 slots that it displaces."""
    k = 2 * tile.k
    scale_k = round_up(min(shape.k, 4096), k)

    def fits(slots: int, full_load: bool) -> bool:
        return quant_l1.mx_use(shape, tile, full_load, slots, k, scale_k) <= shape.l1

    rows, columns = shape.count(0, tile.m), shape.count(1, tile.n)
    return (
        not fits(3, True)
        and (fits(4, False) or (fits(3, False) and quant_l1.load_bound(shape, tile)))
        and shape.k > 8 * tile.k
        and (shape.tn or shape.bytes(shape.k) % 128 == 0)
        and shape.m * (columns - 1) <= 0.2 * (shape.m * columns + shape.n * rows)
    )


def _streamk_plan(shape: QuantShape) -> tuple[Tile, int, int]:
    """The tile, the tiles that the plan counts, and the K of a slice."""
    base_m, base_n, *_ = start_tile(shape)
    tiles = shape.tiles(base_m, base_n)
    if tiles <= shape.cores // 2:
        fine = (shape.fine[0], shape.fine[1])
        base_m, base_n, tiles = streamk_tile(shape, (base_m, base_n), fine)
        tiles *= shape.batch
    slices = max(shape.cores // (tiles % shape.cores or shape.cores), 1)
    slice_k, unit = round_up(ceil_div(shape.k, slices), shape.elements(256)), shape.units.k
    base_k = min(slice_k, shape.deepest_k(base_m, base_n, unit), round_up(shape.k, unit))
    return Tile(base_m, base_n, max(base_k, unit)), tiles, slice_k


def wants_streamk(shape: QuantShape) -> bool:
    problem, cores = shape.problem, shape.cores
    open_to = shape.mx or (problem.descale == "per_tensor" and problem.c_type.bits >= 16)
    if not open_to or shape.all_batches > 1 or problem.c_dtype == "int32" or not shape.paired:
        return False
    if shape.nt and not (shape.m > 32 and shape.n > 32 and shape.k > 8192):
        return False
    tile, tiles, slice_k = _streamk_plan(shape)
    last_wave, slices = tiles % cores, ceil_div(shape.k, slice_k)
    if not last_wave or slices == 1:
        return False
    default = choose_tile(shape)
    default_tiles = shape.tiles(default.m, default.n)
    if min(tiles * slices, cores) < min(default_tiles, cores):
        return False
    if shape.tiles(*shape.fine) < cores:
        return default_tiles < cores // 2 and shape.k >= 4096 and tiles * slices >= cores
    if _stripe_pays(shape, default) and default.m * shape.bytes(shape.k) <= shape.l1 // 2:
        return False
    least = _least_traffic(shape)
    saving = least - _traffic(shape, tile.m, tile.n)
    workspace = last_wave * tile.m * tile.n * (4 * slices + problem.c_type.bits // 8)
    pays = ceil_div(saving, 4000) >= 900 + 6 * ceil_div(workspace, 4000) // 5
    return saving >= 0.33 * least and pays


def _traffic(shape: QuantShape, a: int, b: int) -> int:
    lines = shape.m * shape.count(1, b) + shape.n * shape.count(0, a)
    return lines * (shape.bytes(shape.k) + shape.scale_bytes(shape.k))


def _least_traffic(shape: QuantShape) -> int:
    """Over the data-parallel grids that fill the cores."""
    start, longest = start_tile(shape), shape.elements(shape.l0_half) // shape.units.k
    heights, widths = (
        {shape.fine[axis], start[axis]}
        | {round_up(shape.count(axis, i), shape.fine[axis]) for i in range(1, shape.cores + 1)}
        for axis in (0, 1)
    )
    widest_first = sorted((b for b in widths if b <= longest), reverse=True)
    traffic = []
    for a in (a for a in heights if a <= longest):
        b = next((b for b in widest_first if shape.tiles(a, b) >= shape.cores), None)
        if b:
            traffic.append(_traffic(shape, a, b))
    return min(traffic, default=0)


def streamk(shape: QuantShape) -> Choice:
    tile, tiles, slice_k = _streamk_plan(shape)
    width, room = tile.m + tile.n, free_l1(shape, tile)

    def scale_factor(steps: int) -> int:
        """Data steps to each load of scales; under 1 if the steps do not fit."""
        left, per_step = room - 2 * width * shape.bytes(steps * tile.k), shape.scale_bytes(tile.k)
        if left < 0 or not shape.mx:
            return int(left >= 0)
        limits = (32768 // (max(tile.m, tile.n) * per_step), left // (2 * steps * width * per_step))
        return min(max(1, slice_k // (steps * tile.k)), 127, *limits)

    def rank(steps: int) -> tuple[bool, int]:
        return shape.tn or shape.bytes(min(steps * tile.k, slice_k)) % 256 == 0, steps

    most = min(ceil_div(slice_k, tile.k), room // (2 * width * shape.bytes(tile.k)))
    steps = max((d for d in range(1, most + 1) if scale_factor(d) >= 1), key=rank, default=1)
    k, scale_k = min(steps * tile.k, slice_k), max(scale_factor(steps), 1) * steps * tile.k
    four = shape.mx and quant_l1.mx_use(shape, tile, False, 4, k, scale_k) < shape.l1
    slices = max(shape.cores // (tiles % shape.cores or shape.cores), 1)
    return _tile_fields(shape, tile) | {
        "scheduler": "streamk",
        "split_k": ceil_div(shape.k, slice_k) if shape.k < slices * shape.elements(256) else slices,
        "l1_k": k,
        "scale_l1_k": scale_k,
        "l1_buffers": 4 if four else 2,
    }
