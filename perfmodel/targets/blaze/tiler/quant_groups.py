"""The tilers of GroupedMatmul and its in-place add for 8- and 4-bit types:
`grouped_quant_matmul_tiling.cpp` and `grouped_quant_basic_api_matmul_tiling.cpp`.

They share the tile, and differ in how they divide L1. A *depth* counts an operand's L0 steps in
both of its L1 buffers, and *steps* count those in one.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import lcm
from types import SimpleNamespace

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.problem.dtypes import DTYPES, MX_PAIR, SCALE_BLOCK
from perfmodel.targets.blaze.grouped import third_slot_fits
from perfmodel.targets.blaze.tiler.start import START
from perfmodel.targets.blaze.values import MOST_SCALE_STEPS
from perfmodel.tiler.shape import Choice, QuantShape, Tile

Pair = tuple[int, int]  # of A and of B

_FULL_RATE = 64 * 1024  # the bytes of a load that the library takes to reach the full bandwidth
_LEAST_OF_THREE = 48 * 1024  # a load is made no smaller than this for the sake of a third slot
_MOST_BLOCK_STEPS = 4
_LINE = 128
_DESCALE_BYTES = DTYPES["descale64"].bits // 8


def choose(shape: QuantShape) -> Choice:
    l1, problem = _L1(shape, _tile(shape)), shape.problem
    by_load_size = problem.descale == "per_tensor" if problem.accumulate else shape.mx
    choice = _by_load_size(l1) if by_load_size else _by_capacity(l1)
    return choice | {"l0c_buffers": shape.l0c_buffers(l1.tile.m, l1.tile.n)}


def _tile(shape: QuantShape) -> Tile:
    problem = shape.problem
    m, n = (round_up(min(problem[axis], START), shape.fine[i]) for i, axis in enumerate("mn"))
    if shape.block:
        return Tile(m, START if m <= SCALE_BLOCK < problem.n else SCALE_BLOCK, SCALE_BLOCK)
    return Tile(m, n, round_up(min(problem.k, shape.elements(_LINE)), shape.units.k))


class _L1:
    """What one L0 step of each operand takes of L1, and the room that there is."""

    def __init__(self, shape: QuantShape, tile: Tile) -> None:
        self.shape, self.tile, problem = shape, tile, shape.problem
        self.k, self.all_steps = problem.k, ceil_div(problem.k, tile.k)
        self.data = (tile.m * shape.bytes(tile.k), tile.n * shape.bytes(tile.k))
        self.scales = (tile.m * shape.scale_bytes(tile.k), tile.n * shape.scale_bytes(tile.k))
        in_fixpipe = problem.descale == "per_channel" and not shape.mix
        self.room = shape.l1 - tile.n * (shape.bias_size + in_fixpipe * _DESCALE_BYTES)

    def data_bytes(self, depths: Pair) -> int:
        return depths[0] * self.data[0] + depths[1] * self.data[1]

    def fits(self, depths: Pair) -> bool:
        """With both operands' scales as deep as the deeper operand."""
        return self.data_bytes(depths) + max(depths) * sum(self.scales) <= self.room

    def steps(self, depths: Pair) -> Pair:
        """One is a multiple of the other, unless it covers K."""
        most = min(self.all_steps, _MOST_BLOCK_STEPS) if self.shape.block else self.all_steps
        a, b = (min(max(depth // 2, 1), most) for depth in depths)
        a, b = (s if s == self.all_steps else round_down(s, min(a, b)) for s in (a, b))
        return a, b

    def most_scale_loads(self, operand: int) -> int:
        """L1 steps under one load of an operand's scales."""
        return min(_FULL_RATE // self.scales[operand], MOST_SCALE_STEPS)

    def fields(self, steps: Pair) -> Choice:
        tile = self.tile
        depths = {"l1_k_a": steps[0] * tile.k, "l1_k_b": steps[1] * tile.k}
        sides = {"base_m": tile.m, "base_n": tile.n, "base_k": tile.k}
        return sides | depths | {"l1_k": min(depths.values()), "l1_buffers": 2}


def _power_under(room: int, size: int) -> int:
    """The largest power of two, or else 1, of which so many sizes are less than the room."""
    return 1 << max((max(room - 1, 0) // size).bit_length() - 1, 0)


def _by_capacity(l1: _L1) -> Choice:
    """Both operands get as much as fits, and then one may take what is left."""
    shape, tile = l1.shape, l1.tile
    padding = 2 * len(shape.problem.group_sizes) * shape.mx  # a pair of scales for each group
    sizes = [l1.data[x] + l1.scales[x] + padding * tile[x] for x in (0, 1)]
    even = _power_under(l1.room, sum(sizes))
    a, b = (even * _deepening(l1, l1.room - even * sum(sizes), even, size) for size in sizes)
    if max(a, b) * sum(sizes) <= l1.room:
        steps = l1.steps((max(a, b), max(a, b)))
    else:
        steps = l1.steps((a, even) if a >= b else (even, b))
    return l1.fields(steps) | ({"scale_l1_k": _shared_scales(l1, steps)} if shape.mx else {})


def _deepening(l1: _L1, left: int, depth: int, size: int) -> int:
    """The factor by which one operand's depth may grow into what is left."""
    if depth == 1:
        return _power_under(left, size)
    if depth * size > 2 * _FULL_RATE:
        return 1
    factor, step = left // (depth * size), l1.shape.bytes(l1.tile.k)
    while factor * step > 512 and factor * step % 512:
        factor -= 1
    return max(256 // step if 256 <= factor * step < 512 else factor, 1)


def _shared_scales(l1: _L1, steps: Pair) -> int:
    """The library gives A's and B's scales a depth each. A tiling has one, which is the lesser."""
    room = l1.room - 2 * l1.data_bytes(steps)
    sizes = [2 * steps[x] * l1.scales[x] for x in (0, 1)]
    wanted = [min(max(l1.k // (steps[x] * l1.tile.k), 1), l1.most_scale_loads(x)) for x in (0, 1)]
    loads = [min(count, room // sum(sizes)) for count in wanted]
    left = room - loads[0] * sizes[0] - loads[1] * sizes[1]
    more = [min(left // sizes[x], wanted[x] - loads[x]) for x in (0, 1)]
    loads[more[1] > more[0]] += max(more)
    both = lcm(*steps) if max(steps) < l1.all_steps else max(steps)
    return l1.tile.k * max(round_down(min(loads[0] * steps[0], loads[1] * steps[1]), both), both)


def _by_load_size(l1: _L1) -> Choice:
    """Each operand gets the depth at which its loads run at the full rate."""
    shape, problem = l1.shape, l1.shape.problem
    depths = _full_rate(l1, min(problem.m, l1.tile.m)), _full_rate(l1, min(problem.n, l1.tile.n))
    if not l1.fits(depths):
        even = _power_under(l1.room, sum(l1.data) + sum(l1.scales))
        depths = even, even
    deepest = _for_ragged_k(l1, depths)
    if not shape.mx:
        return l1.fields(l1.steps(deepest))
    return (shape.nz and _with_three_slots(l1, depths, deepest)) or _mx_fields(l1, deepest)


def _full_rate(l1: _L1, lines: int) -> int:
    depth = round_up(ceil_div(_FULL_RATE, lines), 256) // l1.shape.bytes(l1.tile.k) * 2
    return min(max(1 << (depth - 1).bit_length(), 2), 2 * l1.all_steps)


def _for_ragged_k(l1: _L1, depths: Pair) -> Pair:
    """Where rows along K are not whole lines, the shallower operand is loaded in longer rows."""
    shape, shallow = l1.shape, int(depths[0] > depths[1])
    along_k = not shape.trans_a and (shallow == 0 or (shape.trans_b and not shape.nz))
    if l1.k % _LINE == 0 or not along_k:
        return depths
    grown, deep = list(depths), depths[1 - shallow]
    room = l1.room - deep * (l1.data[1 - shallow] + sum(l1.scales))
    while 2 * grown[shallow] * l1.data[shallow] <= room:
        grown[shallow] *= 2
    return (grown[0], grown[1]) if l1.fits((grown[0], grown[1])) else (deep, deep)


def _mx_fields(l1: _L1, depths: Pair) -> Choice:
    steps = l1.steps(depths)
    fitting = (l1.room - 2 * l1.data_bytes(steps)) // (2 * max(steps) * sum(l1.scales))
    loads = [min(ceil_div(l1.all_steps, steps[x]), l1.most_scale_loads(x)) for x in (0, 1)]
    scale_steps = max(loads[0] * steps[0], loads[1] * steps[1])
    if min(loads) > fitting:
        scale_steps = max(fitting, 1) * max(steps)
    fields = l1.fields(steps)
    fields["scale_l1_k"] = min(scale_steps * l1.tile.k, round_up(l1.k, MX_PAIR))
    three = not l1.shape.trans_a and third_slot_fits(SimpleNamespace(**fields), l1.shape.units)
    return fields | {"l1_buffers": 2 + three}


def _with_three_slots(l1: _L1, depths: Pair, deepest: Pair) -> Choice | None:
    """For NZ weights: the largest loads with which a third slot fits."""

    def loads(fields: Choice) -> list[int]:
        return [fields[f"l1_k_{x}"] // l1.tile.k * l1.data[i] for i, x in enumerate("ab")]

    def merit(fields: Choice) -> Pair:
        return sum(min(size, _FULL_RATE) for size in loads(fields)), sum(loads(fields))

    if _mx_fields(l1, depths)["l1_buffers"] == 3:
        least, ranges = 0, [_doublings(depths[x], deepest[x]) for x in (0, 1)]
    else:
        least, ranges = _LEAST_OF_THREE, [_halvings(depth) for depth in depths]
    options = [_mx_fields(l1, pair) for pair in product(ranges[0], ranges[1])]
    fitting = [each for each in options if each["l1_buffers"] == 3 and min(loads(each)) >= least]
    return max(fitting, key=merit, default=None)


def _doublings(depth: int, most: int) -> Iterator[int]:
    yield depth
    while depth < most:
        yield (depth := min(2 * depth, most))


def _halvings(depth: int) -> Iterator[int]:
    yield depth
    while depth > 2:
        yield (depth := max(depth // 2, 2))
