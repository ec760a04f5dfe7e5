"""QuantBatchMatmulV3's choice of how many of the last tiles share a thin edge's shortfall."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div
from perfmodel.targets.blaze.conditions import WINDOW
from perfmodel.targets.blaze.edges import by_bands, even_side, most_evened
from perfmodel.tiler.shape import QuantShape, Tile

_LONG_AXIS = 1792  # from this extent up, an axis is evened even if K's rows are not whole lines


def counts(shape: QuantShape, tile: Tile) -> tuple[int, int]:
    """even_m and even_n."""
    one_line = min(shape.count(0, tile.m), shape.count(1, tile.n)) == 1
    if one_line or shape.tn or (shape.block and shape.problem.scale_block_m > 1):
        return 1, 1
    return _rows(shape, tile), _columns(shape, tile)


def side(shape: QuantShape, axis: int, whole: int, count: int) -> int:
    """Of the last `count` tiles."""
    return even_side(whole, shape.lengths[axis] % whole, count) if count > 1 else whole


def _rows(shape: QuantShape, tile: Tile) -> int:
    aligned = shape.bytes(shape.k) % 128 == 0 or (shape.m >= _LONG_AXIS and shape.bits == 8)
    return by_bands(shape.m, tile.m) if aligned and not shape.trans_a else 1


def _columns(shape: QuantShape, tile: Tile) -> int:
    """The count at which the widths of the waves' widest tiles add up to the least."""
    rows, columns, cores = shape.count(0, tile.m), shape.count(1, tile.n), shape.cores
    deep = shape.k > 1024 or (shape.k == 1024 and columns < 8)
    aligned = shape.k % 128 == 0 or shape.n >= _LONG_AXIS
    if not (shape.trans_b and deep and aligned) or shape.block or shape.bits == 4:
        return 1
    waves, edge = ceil_div(rows * columns, cores), shape.n % tile.n

    def full_waves(count: int) -> int:
        full_tiles = (columns - count) * rows + count * rows % cores
        return ceil_div(full_tiles, cores) if count < columns else 0

    def cost(count: int) -> int:
        full = full_waves(count)
        if count == 1:
            in_step = rows % cores == 0 and (columns % WINDOW == 0 or WINDOW % columns == 0)
            full = waves if in_step else full
            return full * tile.n + (waves - full) * edge
        width = even_side(tile.n, edge, count)
        evened = min(ceil_div((count - 1) * rows + rows % cores, cores), waves - full)
        last = (count - 1) * (tile.n - width) + edge
        return full * tile.n + evened * width + (waves - full - evened) * last

    return min(range(1, most_evened(shape.n, tile.n) + 1), key=cost, default=1)
