"""MatMulV3: the tiler of 16- and 32-bit floats."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.targets.blaze.float_conditions import SEGMENT_K
from perfmodel.targets.blaze.tiler.start import START, streamk_tile
from perfmodel.targets.blaze.tiler.tile_search import Tile, search_tile, takes_batches
from perfmodel.tiler.shape import Choice, Shape
from perfmodel.tiler.usual import l0_step

_SMALL_LOAD = 48 * 1024


def wants_streamk(shape: Shape) -> bool:
    m, n, k, cores = shape.m, shape.n, shape.k, shape.cores
    if not shape.paired or shape.problem.groups or shape.problem.batch_a != shape.problem.batch_b:
        return False
    side = 32 if shape.strict else START
    deep = round_up(k, 256) >= shape.elements(max(8192, 256 * cores))
    if deep and shape.tiles(side, side) <= cores // 2:
        return True
    tiles = shape.tiles(START, START)
    return (
        shape.batch == 1
        and m % START == n % START == 0
        and k >= shape.elements(max(8192, 128 * cores))
        and tiles >= cores
        and 0 < tiles % cores <= cores // 2
    )


def streamk(shape: Shape) -> Choice:
    base_m = base_n = START
    tiles = shape.tiles(START, START)
    if pure := tiles < shape.cores:
        base_m, base_n, tiles = streamk_tile(shape, (START, START), (16, 16))
    choice = {"scheduler": "streamk", "base_m": base_m, "base_n": base_n, "l0c_buffers": 1}
    slices = max(shape.cores // (tiles * shape.batch if pure else tiles % shape.cores or 1), 1)
    slice_k = round_up(shape.units.slice_k(slices, streamk=True), max(shape.units.k, 16))
    unit = shape.elements(128) if shape.k_inner else 16
    base_k = max(min(slice_k, shape.deepest_k(base_m, base_n, unit)), shape.units.k)
    l1_k = 3 * base_k if shape.bias_size and not pure else l1_step(shape, base_m, base_n, base_k)
    return choice | {"split_k": slices, "base_k": base_k, "l1_k": l1_k, "ub_buffers": 1}


def l1_step(shape: Shape, base_m: int, base_n: int, base_k: int) -> int:
    """The least depth that makes aligned loads of a good size."""
    longest, room = max(base_m, base_n), shape.l1 - (8 * base_n if shape.bias_size else 0)
    unit = shape.elements(512) if shape.k_inner else 16
    choice = base_k
    for depth in range(2 * base_k, min(8, ceil_div(shape.k, base_k)) * base_k + 1, base_k):
        size = shape.bytes(depth)
        if 2 * (base_m + base_n) * size > room or 4 * longest * size > shape.l1:
            break
        small = longest * shape.bytes(choice) < _SMALL_LOAD
        if (small or size % 256 == 0) if choice % unit else (small and depth % unit == 0):
            choice = depth
    return min(choice, 4 * base_k)


def through_ub(shape: Shape, tiles: int) -> bool:
    """Short sums whose rows of C FixPipe would write slowly."""
    row = shape.n * shape.problem.c_type.bits // 8
    possible = shape.paired and shape.hw.paths.l0c_to_ub is not None
    slow = row > 256 and row % 128 != 0
    return possible and slow and shape.k <= 256 and shape.m >= 256 and tiles > shape.cores


def data_parallel(shape: Shape, full_load: str | None) -> Choice:
    """The basic kernel or a full load; `full_load` forces the choice."""
    tile = search_tile(shape)
    base_k = l0_step(shape, tile.m, tile.n)
    choice: Choice = {"base_m": tile.m, "base_n": tile.n, "base_k": base_k}
    if through_ub(shape, shape.tiles(tile.m, tile.n)):
        choice |= {"output": "ub", "l1_k": l1_step(shape, tile.m, tile.n, base_k)}
    side = full_load or _full_load_side(shape, tile, direct="output" not in choice)
    if side != "none" and _room_beside(shape, tile, side) >= shape.l1 // 4:
        return choice | retune_for_full_load(shape, tile, base_k, side)
    if shape.strict and not shape.nz and shape.k >= 2 * SEGMENT_K:
        choice["segment_k"] = SEGMENT_K
    return choice


def _room_beside(shape: Shape, tile: Tile, side: str) -> int:
    """What is left of L1 once all of one operand, and the bias, are in it."""
    length = round_up(shape.m if side == "a" else shape.n, 16)
    return shape.l1 - length * shape.bytes(round_up(shape.k, 16)) - _bias_room(shape, tile, side)


def _bias_room(shape: Shape, tile: Tile, side: str) -> int:
    return shape.bias_size * (2 * tile.n if side == "a" else round_up(shape.n, 16))


def _full_load_side(shape: Shape, tile: Tile, direct: bool) -> str:
    rows, columns = ceil_div(shape.m, tile.m), ceil_div(shape.n, tile.n)
    if not tile.load_bound or shape.batch > 1 or shape.problem.groups:
        return "none"
    fits = _room_beside(shape, tile, "a") >= shape.l1 // 4
    if direct and columns > shape.cores and (shape.k > 128 or rows == 1) and fits:
        return "a"
    return "b" if rows > shape.cores else "none"


def retune_for_full_load(shape: Shape, tile: Tile, base_k: int, side: str) -> Choice:
    """Written for A: `width` is the streamed operand's side of the tile."""
    held, streamed = ("m", "n") if side == "a" else ("n", "m")
    height, width = getattr(tile, held), getattr(tile, streamed)
    k_contiguous = shape.trans_b if side == "a" else not shape.trans_a
    room = _room_beside(shape, tile, side)
    widest = round_down(min(room // (2 * shape.bytes(base_k)), shape.l0c // (8 * height)), 16)
    width = min(width, max(widest, 16))
    if not takes_batches(shape):
        width = min(width, round_up(ceil_div(getattr(shape, streamed), shape.cores), 16))
    if not k_contiguous and width > shape.elements(128):
        width = round_down(width, shape.elements(128))

    fitting = room // (2 * width * shape.bytes(base_k))
    most = min(ceil_div(shape.k, base_k), fitting, 4)
    deepen = 4 * height * shape.bytes(base_k) <= 2 * shape.l0_half
    if k_contiguous and most == fitting and most * base_k % 256 and deepen:
        base_k *= 2
        width = min(width, max(round_down(shape.l0_half // shape.bytes(base_k), 16), 16))

    def good(steps: int) -> bool:
        size = shape.bytes(steps * base_k)
        return width * size >= _SMALL_LOAD and (not k_contiguous or size % 256 == 0)

    depth = next((steps for steps in range(1, most) if good(steps)), max(most, 1))
    four = 4 * width * shape.bytes(depth * base_k) + _bias_room(shape, tile, side) <= room
    return {
        "full_load": side,
        f"l1_{held}": round_up(getattr(shape, held), 16),
        f"base_{streamed}": width,
        "base_k": base_k,
        "l1_k": base_k * min(depth, ceil_div(round_up(shape.k, 16), base_k)),
        "l1_buffers": 4 if four else 2,
    }
