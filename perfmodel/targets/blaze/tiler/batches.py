"""BatchMatMulV3's choices, in the order in which it tries them."""

from __future__ import annotations

from collections.abc import Iterator

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.targets.blaze.tiler import matmul
from perfmodel.targets.blaze.tiler.start import START
from perfmodel.targets.blaze.tiler.tile_search import Tile, search_tile
from perfmodel.tiler.iterbatch import iterbatch
from perfmodel.tiler.shape import Choice, Shape
from perfmodel.tiler.usual import l0_step

_LEAST_BALANCE = 0.8  # of the mean core's batches to the busiest's, where one does not fit L0


def runs(shape: Shape) -> Choice | None:
    """Iterbatch. With a shared operand, the run must divide the batch."""
    problem, cores = shape.problem, shape.cores
    if problem.batch_a == problem.batch_b:
        return iterbatch(shape)
    if shape.nz or shape.batch <= cores:
        return None
    m, n, k = (round_up(extent, 16) for extent in (shape.m, shape.n, shape.k))
    shared, own = (m, n) if problem.batch_a == 1 else (n, m)
    room = shape.l1 // 2 - shape.bytes(shared * k) - n * shape.bias_size
    most = min(room // shape.bytes(own * k), ceil_div(shape.batch, cores))
    run = next((count for count in range(most, 1, -1) if shape.batch % count == 0), None)
    choice = iterbatch(shape, run) if run else None
    if run and choice and "iter_batch_l0" not in choice:
        busiest = ceil_div(shape.batch // run, cores) * run
        return choice if shape.batch / cores >= _LEAST_BALANCE * busiest else None
    return choice


def tiled(shape: Shape) -> Iterator[Choice]:
    """A full load where one pays; then the basic or the broadcast kernel."""
    problem = shape.problem
    start = Tile(min(START, round_up(shape.m, 16)), min(START, round_up(shape.n, 16)), True)
    if problem.batch_a == problem.batch_b:
        tile = search_tile(shape)
        yield _streamed(shape, tile, l0_step(shape, tile.m, tile.n), buffers=4)
        return
    side = "a" if problem.batch_a == 1 else "b"
    held, streamed = (shape.m, shape.n) if side == "a" else (shape.n, shape.m)
    if not _full_load_pays(shape, held, streamed):
        yield _streamed(shape, start, shape.elements(128), buffers=2)
    # The library sizes the streamed side for a whole starting tile, however small the matrices.
    choice = matmul.retune_for_full_load(shape, Tile(START, START, True), shape.elements(128), side)
    sides = {"base_m": start.m, "base_n": start.n}
    yield choice | {name: min(most, choice.get(name, most)) for name, most in sides.items()}


def _streamed(shape: Shape, tile: Tile, base_k: int, buffers: int) -> Choice:
    """With so many L1 buffers if they fit, or else two."""
    l1_k = matmul.l1_step(shape, tile.m, tile.n, base_k)
    slot = shape.bytes((tile.m + tile.n) * l1_k) + tile.n * shape.bias_size
    choice = {"base_m": tile.m, "base_n": tile.n, "base_k": base_k, "l1_k": l1_k}
    return choice | {"l1_buffers": buffers if buffers * slot <= shape.l1 else 2}


def _full_load_pays(shape: Shape, held: int, streamed: int) -> bool:
    """The shared operand fits half of L1, and each core has much of the other to stream."""
    row = shape.bytes(round_up(shape.k, 16))
    much = shape.batch * round_up(streamed, 16) * row >= shape.l1 * shape.cores
    many = shape.batch * ceil_div(streamed, START) >= 4 * shape.cores
    return held <= START and 2 * round_up(held, 16) * row <= shape.l1 and (much or many)
