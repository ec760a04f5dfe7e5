"""QuantBatchMatmulV3's L1 steps and buffer counts."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.tiler.shape import Choice, QuantShape, Tile
from perfmodel.tiler.usual import free_l1, mx_scale_step, mx_streaming_depth


def stripe_bytes(shape: QuantShape, height: int) -> int:
    return height * shape.bytes(round_up(shape.k, 64 if shape.mx else 16 if shape.trans_a else 32))


def widest_doubled(shape: QuantShape) -> int:
    """The widest tile of which the bias table and FixPipe's buffer serve two."""
    problem = shape.problem
    if problem.c_dtype != "bf16" and problem.descale != "per_token":
        return 256
    return 512 if problem.bias and problem.bias_dtype != "bf16" else shape.hw.cube.max_extent


def l0c_buffers(shape: QuantShape, tile: Tile) -> int:
    return 1 if tile.n > widest_doubled(shape) else shape.l0c_buffers(tile.m, tile.n)


def _beside_stripe(shape: QuantShape, tile: Tile) -> tuple[int, int]:
    """With A resident: the room that is left, and B's depth in L0 steps."""
    room = free_l1(shape, tile) - stripe_bytes(shape, tile.m)
    room -= min(shape.m, tile.m) * shape.scale_bytes(shape.k)
    unit = ceil_div(128, shape.bytes(tile.k)) if shape.trans_b else 1
    load = unit * tile.n * shape.bytes(tile.k + shape.scale_bytes(tile.k))
    depth = unit * max(ceil_div(min(32768, room // 2), load), 1)
    return room, 2 if depth == 1 and shape.k > tile.k and room > 2 * load else depth


def plain_steps(shape: QuantShape, tile: Tile, full_load: bool) -> Choice:
    steps, room = ceil_div(shape.k, tile.k), free_l1(shape, tile)
    if full_load:
        room, b = _beside_stripe(shape, tile)
        a, b = steps, min(b, steps)
        four = 4 * b * tile.n * tile.k <= room
    else:
        a, b = (max(min(room // (4 * side * tile.k), steps), 1) for side in tile[:2])
        a, b = (round_down(a, b), b) if a > b else (a, round_down(b, a))
        if shape.block:
            a, b = min(a, 4), min(b, 4)
        four = 4 * min(a, b) * (tile.m + tile.n) * tile.k <= room and (a == b or not shape.block)
    four = four and not shape.mix
    if four:
        a = b = min(a, b)
    depths = {"l1_k_a": a * tile.k, "l1_k_b": b * tile.k}
    return depths | {"l1_k": (b if full_load else min(a, b)) * tile.k, "l1_buffers": 2 + 2 * four}


def mx_use(shape: QuantShape, tile: Tile, full_load: bool, slots: int, k: int, scale_k: int) -> int:
    streamed = tile.n if full_load else tile.m + tile.n
    use = streamed * (slots * shape.bytes(k) + 2 * ceil_div(scale_k, 32))
    if full_load:
        use += stripe_bytes(shape, tile.m) + tile.m * shape.scale_bytes(shape.k)
    return use + (8 * tile.n if shape.bias_size else 0)


def _aligned(shape: QuantShape, size: int) -> bool:
    """Whether the contiguous extents of both operands are multiples of `size` bytes."""
    extents = (shape.m if shape.trans_a else shape.k, shape.k if shape.trans_b else shape.n)
    return all(extent * shape.bits % (8 * size) == 0 for extent in extents)


def load_bound(shape: QuantShape, tile: Tile) -> bool:
    """The tiler's own estimate, with its own bandwidths in bytes a nanosecond."""
    if not _aligned(shape, 128):
        return True
    m, n, k = shape.m, shape.n, round_up(shape.k, 64)
    line = shape.bytes(k) + shape.scale_bytes(k)
    a, b = m * line, n * (line + shape.bias_size)
    again = a * (ceil_div(n, tile.n) - 1) + b * (ceil_div(m, tile.m) - 1)
    cores = min(shape.tiles(tile.m, tile.n), shape.cores)
    macs_per_ns = shape.elements(8192) * cores * 1.65
    return (a + b) / 3600 + again / 4680 > round_up(m, 16) * round_up(n, 16) * k / macs_per_ns


def _ping_pong(shape: QuantShape) -> bool:
    """Whether the kernel for cube-bound problems runs, and limits its scale loads."""
    m, n, k = shape.m, shape.n, shape.k
    if shape.problem.c_type.bits != 16 or not _aligned(shape, 256 if shape.bits == 4 else 128):
        return False
    line, out = k * (shape.size + 1 / 32), 2 * m * n
    first, again = (m + n) * line, line * (m * (ceil_div(n, 256) - 1) + n * (ceil_div(m, 256) - 1))
    out_rate = 5.2 if first + out < 0.8 * shape.hw.l2.capacity else 1.4
    cube_bound = 2 * m * n * k / shape.elements(864) > first / 1.4 + again / 5.2 + out / out_rate
    return cube_bound and out <= 128 << 20


def mx_steps(shape: QuantShape, tile: Tile, full_load: bool) -> Choice:
    steps, whole = ceil_div(shape.k, tile.k), shape.k
    if full_load:
        room, b = _beside_stripe(shape, tile)
        depth, per_step = min(steps, b), shape.scale_bytes(tile.k)
        fitting = min(65536, room - 2 * b * tile.n * shape.bytes(tile.k)) // (
            2 * b * tile.n * per_step
        )
        wanted, unit = min(max(whole // (b * tile.k), 1), 127), ceil_div(128, per_step)
        if shape.trans_b and unit <= min(fitting, wanted):
            fitting = round_down(fitting, unit)
        scale_k = tile.k * min(steps, max(1, min(fitting, wanted)) * b)
    else:
        depth = b = mx_streaming_depth(shape, tile)
        scale_k = mx_scale_step(shape, tile, depth * tile.k)
    k = depth * tile.k
    if _ping_pong(shape):
        scale_k = min(scale_k, max(b * tile.k, round_down(2048, b * tile.k)))

    aligned = shape.tn or (shape.bytes(whole) % 128 == 0 and shape.bytes(2 * tile.k) % 256 == 0)
    depths = [k, 2 * tile.k] if depth in (3, 4) and whole > 2 * k and aligned else [k]
    three = full_load or (whole > 2 * k and load_bound(shape, tile))
    options = [(slots, step) for slots in (4, 3)[: 1 + three] for step in depths]
    for slots, step in [*options, (2, k)]:
        scales = scale_k
        if ceil_div(whole, 2) < scales < whole and scales % 4096:
            scales = min(scales, round_up(ceil_div(whole, 2), step))
        if slots == 2 or mx_use(shape, tile, full_load, slots, step, scales) <= shape.l1:
            break
    if slots > 2 and mx_use(shape, tile, full_load, slots, step, round_up(whole, step)) <= shape.l1:
        scales = round_up(whole, step)
    return {"l1_k": step, "scale_l1_k": scales, "l1_buffers": slots}
