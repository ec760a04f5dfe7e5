"""QuantBatchMatmulV3's choice of the L0 tile, and of the last wave's pieces."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, last_extent, round_up
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.targets.blaze.tiler.quant_l1 import widest_doubled
from perfmodel.targets.blaze.tiler.start import START, tile_for_each_core
from perfmodel.tiler.shape import QuantShape, Tile
from perfmodel.tiler.usual import raise_in_turn


def start_tile(shape: QuantShape) -> Tile:
    m, n = (round_up(min(shape.lengths[axis], START), shape.fine[axis]) for axis in (0, 1))
    return Tile(m, n, round_up(min(shape.k, shape.elements(128)), shape.units.k))


def choose_tile(shape: QuantShape) -> Tile:
    if shape.block:
        return _block_tile(shape)
    tile = start_tile(shape)
    if shape.tiles(tile.m, tile.n) < shape.cores:
        tile = _fill_cores(shape, tile)
    if shape.mx and 2 <= ceil_div(shape.tiles(tile.m, tile.n), shape.cores) <= 3:
        tile = _fill_last_wave(shape, tile)
    return tile


def _fill_cores(shape: QuantShape, tile: Tile) -> Tile:
    quota, most = shape.quota, [shape.count(axis, shape.coarse[axis]) for axis in (0, 1)]
    if most[0] * most[1] < quota and not shape.nt:
        return tile
    first = 0 if most[0] < most[1] or (most[0] == most[1] and shape.trans_b) else 1
    a, b = tile_for_each_core(shape.lengths, tile[:2], shape.coarse, quota, first)
    if shape.mx and shape.nt and b % 128 and _better_exchanged(shape, a, b):
        a, b = b, a
    plain = 32 if shape.tn else 128
    unit = max(shape.elements(64 if shape.mx and not shape.nt else plain), shape.units.k)
    deepest = shape.deepest_k(a, b, unit)
    if deepest == 0:
        return tile
    base_k = min(round_up(shape.k, unit), deepest)
    return Tile(a, b, round_up(base_k // 2, unit) if base_k > 4095 else base_k, filled=True)


def _better_exchanged(shape: QuantShape, a: int, b: int) -> bool:
    def grid(height: int, width: int) -> tuple[int, float]:
        rows, columns = shape.count(0, height), shape.count(1, width)
        return rows * columns, max(rows, columns) / min(rows, columns)

    (tiles, ratio), (new_tiles, new_ratio) = grid(a, b), grid(b, a)
    squarer = new_ratio < ratio or (new_ratio == ratio and a % 128 == 0)
    return tiles <= new_tiles <= shape.quota and squarer


def _fill_last_wave(shape: QuantShape, tile: Tile) -> Tile:
    cores, (unit_m, unit_n) = shape.cores, shape.coarse

    def waves(a: int, b: int) -> tuple[int, int]:
        full, rest = divmod(shape.tiles(a, b) - 1, cores)
        return full + 1, rest + 1

    most, last = waves(tile.m, tile.n)
    occupied, load = last * (cores // last), 1 / tile.m + 1 / tile.n
    options = []
    for a in range(unit_m, round_up(tile.m, unit_m) + 1, unit_m):
        for b in range(round_up(tile.n, unit_n), 0, -unit_n):
            count, last = waves(a, b)
            if count > most:
                break
            fuller = last > occupied or (last == occupied and 1 / a + 1 / b <= load)
            if fuller and (a, b) != tile[:2]:
                options.append((count * a * b, 1 / a + 1 / b, -a, b))
    if not options:
        return tile
    _, _, minus_a, b = min(options)
    if b % 128 and shape.k < shape.elements(2560):
        return tile
    a = -minus_a if -minus_a <= shape.m else round_up(shape.m, shape.fine[0])
    return tile._replace(m=a, n=b if b <= shape.n else round_up(shape.n, shape.fine[1]))


def balanced_tile(shape: QuantShape, tile: Tile) -> Tile:
    """For per-token scales and NZ weights: a more even tile, where cores or an edge are short."""
    counts = [shape.count(axis, tile[axis]) for axis in (0, 1)]
    tiles = counts[0] * counts[1]
    if tiles >= shape.quota and not any(
        0 < shape.lengths[x] % tile[x] < tile[x] / 2 for x in (0, 1)
    ):
        return tile
    grids = [counts]
    if tiles < shape.quota:
        rows, columns = (shape.count(axis, shape.coarse[axis]) for axis in (0, 1))
        grids += [[i, min(columns, shape.quota // i)] for i in range(1, min(rows, shape.quota) + 1)]

    def cost(a: int, b: int) -> int:
        lopsided = max(a, b) >= 2 * min(a, b)
        return a * b * (max(shape.count(0, a) * shape.count(1, b), tiles, shape.quota) + lopsided)

    def possible(a: int, b: int) -> bool:
        fits = a * b <= shape.units.l0c_elements and shape.deepest_k(a, b, 128) > 0
        return fits and a <= shape.m and b <= min(shape.n, 2 * widest_doubled(shape))

    sides = [(shape.side(0, i), shape.side(1, j)) for i, j in grids]
    a, b = min([tile[:2], *(s for s in sides if possible(*s))], key=lambda s: cost(*s))
    deepest = shape.deepest_k(a, b, 128)
    if (a, b) == tile[:2] or (tile.k % 128 == 0 and tile.k <= deepest):
        return tile._replace(m=a, n=b)
    return tile._replace(m=a, n=b, k=min(round_up(shape.k, 128), deepest))


def _block_tile(shape: QuantShape) -> Tile:
    m, n, quota, side = shape.m, shape.n, shape.quota, SCALE_BLOCK
    by_row = shape.problem.scale_block_m == 1
    if m > side and m % side == 0:
        a, b = 2 * side, side
    else:
        a = round_up(m, shape.fine[0]) if m < side and by_row else side
        b = side if n % side else 2 * side
    if shape.tiles(a, b) >= shape.cores:
        return Tile(a, b, side)
    if not by_row:
        halved = shape.count(0, side) * shape.count(1, side) <= quota
        return Tile(side, side, side) if halved else Tile(a, b, side)
    a = shape.side(0, quota // shape.count(1, b))
    while b // 2 >= shape.coarse[1] and shape.count(0, a) * shape.count(1, b // 2) <= quota:
        b //= 2
    while b > 2 * a and b // 2 >= shape.coarse[1] and shape.count(1, b // 2) <= quota:
        b //= 2
        a = shape.side(0, quota // shape.count(1, b))
    return Tile(a, b, side)


def tail_counts(shape: QuantShape, tile: Tile, full_load: bool, height: int) -> tuple[int, int]:
    """`height` is that of the last rows of tiles, once they are evened out."""
    tiles, cores = shape.tiles(tile.m, tile.n), shape.cores
    last_wave, one_wave = tiles % cores, tiles < cores
    if not last_wave or tile.filled:
        return 1, 1

    def usable(axis: int, count: int) -> bool:
        packed = axis == 1 and shape.nz and not shape.block
        return count == 1 or not packed or tile.n // count % shape.elements(32) == 0

    if full_load:
        counts = range(1, max(min(cores // last_wave, tile.n // 16), 1) + 1)
        return 1, max(count for count in counts if usable(1, count))
    extents = (min(shape.m, height), min(shape.n, tile.n))
    units = list(shape.coarse if shape.block else shape.fine)
    if shape.nz and one_wave:
        units[0] = shape.coarse[0]
    edges = [last_extent(shape.lengths[axis], tile[axis]) for axis in (0, 1)]
    reached = raise_in_turn(
        last_wave,
        cores,
        lambda axis, pieces: pieces < ceil_div(extents[axis], units[axis]),
        first=int(edges[0] < edges[1]),
        stubborn=True,
    )
    kept = []
    for axis in (0, 1):
        counts_reached = [count for count in reached[axis] if usable(axis, count)]
        whole = [
            count
            for count in counts_reached[1:]
            if ceil_div(extents[axis], count) % shape.elements(32) == 0
        ]
        prefers = one_wave and shape.contiguous[axis] and whole
        kept.append((whole if prefers else counts_reached)[-1])
    return kept[0], kept[1]


def pieces_as_tile(shape: QuantShape, tile: Tile, counts: tuple[int, int]) -> Tile:
    m, n = (
        round_up(ceil_div(min(shape.lengths[axis], tile[axis]), count), shape.fine[axis])
        if count > 1
        else tile[axis]
        for axis, count in enumerate(counts)
    )
    return tile._replace(m=m, n=n)
