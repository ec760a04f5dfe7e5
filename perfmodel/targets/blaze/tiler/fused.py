"""Where FusedMatMul's tiler departs from MatMulV3's."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.targets.blaze.tiler import matmul
from perfmodel.targets.blaze.tiler.start import START
from perfmodel.targets.blaze.tiler.tile_search import search_tile
from perfmodel.tiler.shape import Choice, Shape
from perfmodel.tiler.usual import kept_pieces

_GELU = ("gelu", "gelu_erf")
_WITH_OPERAND = ("add", "mul")

streamk = matmul.streamk


def wants_streamk(shape: Shape) -> bool:
    """With an operand, only if every tile is split."""
    epilogue = shape.problem.epilogue
    crowded = shape.batch == 1 and shape.tiles(START, START) > shape.cores // 2
    if epilogue in _GELU or (epilogue in _WITH_OPERAND and crowded):
        return False
    return matmul.wants_streamk(shape)


def data_parallel(shape: Shape, full_load: str | None) -> Choice:
    """A narrow result gets taller tiles than the search would try."""
    epilogue, k = shape.problem.epilogue, shape.k
    if epilogue in _GELU:
        tallest = 1024 if k < 128 else 512 if k < 2048 else 256
        tile = search_tile(shape)
        return (shape.n < 16 and _tall(shape, tallest)) or {"base_m": tile.m, "base_n": tile.n}
    choice = matmul.data_parallel(shape, full_load)
    narrow = epilogue in _WITH_OPERAND and shape.n <= 32 and k <= 4096
    if narrow and choice.get("full_load") == "b" and (tall := _tall(shape, shape.elements(2048))):
        return choice | tall | _beside_b(shape, tall)
    return choice


def _tall(shape: Shape, tallest: int) -> Choice | None:
    """One column of tiles, of which only the last of several waves is cut up."""
    base_m, base_n = min(round_up(shape.m, 16), tallest), round_up(shape.n, 16)
    unit = 8 if shape.elements(32) == 8 and shape.trans_b and not shape.trans_a else 16
    deepest = round_down(shape.elements(shape.l0_half) // max(base_m, base_n), unit)
    if not deepest or 8 * tallest * base_n > shape.l0c:
        return None
    tiles = ceil_div(shape.m, base_m)
    last_wave = tiles % shape.cores if tiles > shape.cores else 0
    pieces = kept_pieces(shape.m, base_m, shape.cores // last_wave) if last_wave else 1
    tile = {"base_m": base_m, "base_n": base_n, "base_k": min(round_up(shape.k, unit), deepest)}
    return tile | {"l0c_buffers": 2, "tail_m": pieces, "tail_n": 1}


def _beside_b(shape: Shape, tile: Choice) -> Choice:
    """A's buffers share what B leaves of L1. Four are taken only if they fit at the greatest depth
    that two could have."""
    bias = tile["base_n"] * shape.bias_size
    room = shape.l1 - tile["base_n"] * shape.bytes(round_up(shape.k, 16)) - bias
    step = tile["base_m"] * shape.bytes(tile["base_k"])
    steps = max(room // (2 * step), 1)
    return {
        "l1_k": tile["base_k"] * min(steps, ceil_div(shape.k, tile["base_k"]), 4),
        "l1_buffers": 4 if 4 * steps * step + 3 * bias <= room else 2,
    }
