"""The search of the 950's tiler for groups of scales, from `*_basic_block_tiling.cpp`.

It first looks for a tile that memory can feed at the cube's rate, on all of 32 cores. Failing that,
it ranks every grid, tile and pair of L1 depths. Of equals it keeps the first. The constants are
the vendor's.
"""

from __future__ import annotations

from typing import NamedTuple

from perfmodel import arithmetic
from perfmodel.compiled import compiled, inlined
from perfmodel.kernels.parts import group_ub
from perfmodel.kernels.parts.group_ub import Groups

ceil_div, round_up = inlined(arithmetic.ceil_div), inlined(arithmetic.round_up)
_last = inlined(arithmetic.last_extent)
_ub_bytes, _is_paired = inlined(group_ub.ub_bytes), inlined(group_ub.is_paired)
_has_whole_rows = inlined(group_ub.has_whole_rows)

LONGEST_SIDE = 512
_CORES, _ENOUGH_CORES, _FEWEST_SHARE = 32, 28, 0.8
_CUBE, _HBM, _L2 = 4096 * 1.6e-3, 1.6, 5.4  # a core's MACs and the chip's bytes, in 10¹² a second
_LINE_BITS, _HALF_LINE_BITS = 256 * 8, 128 * 8
_LINE_OF_A = _LINE_BITS // 16
_GOOD_LOAD_OF_A, _LARGEST_LOAD_OF_B = 16 * 1024, 32 * 1024  # elements
_SHORT_K, _FEW_STEPS, _DEEP_STEP = 1024, 6, 512

Rank = tuple[float, float, float, float, float, float, float]  # the greater is the better
_WORST = (-1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


class Question(NamedTuple):
    m: int
    n: int
    k: int
    groups: Groups
    bias_size: int
    cores: int
    l1: int  # bytes
    ub: int
    l0_elements: int  # in half of L0A or L0B
    l0c_elements: int


class Tile(NamedTuple):
    grid_m: int
    grid_n: int
    core_m: int  # the rows of C that one core has
    core_n: int
    m: int
    n: int
    k: int


class Answer(NamedTuple):
    rank: Rank
    tile: Tile
    a_steps: int  # of the tile's k, in an L1 slot; 0 if nothing fits
    b_steps: int
    a_slots: int
    b_slots: int  # in UB. L1 has at most two


@inlined
def _nothing() -> Answer:
    return Answer(_WORST, Tile(0, 0, 0, 0, 0, 0, 0), 0, 0, 0, 0)


@inlined
def _share(extent: int, parts: int) -> int:
    """What each core has, or 0 if that leaves one idle."""
    each = round_up(ceil_div(extent, parts), 16)
    return each if ceil_div(extent, each) == parts else 0


@inlined
def _widest(q: Question, m: int) -> int:
    return min(LONGEST_SIDE, q.l0c_elements // m // 16 * 16)


@inlined
def _supply(q: Question, grid_m: int, grid_n: int, m: int, n: int) -> float:
    """What memory can bring for tiles of m × n, over what the cube would take."""
    a, b, cores = 2 * m, n * q.groups.bits // 8, grid_m * grid_n
    time = (grid_m * a + grid_n * b) / _HBM + ((cores - grid_m) * a + (cores - grid_n) * b) / _L2
    return cores * m * n / (time * q.cores * _CUBE)


@inlined
def _base_k(q: Question, m: int, n: int) -> int:
    """The deepest that fits L0, and divides a group or is whole groups."""
    group, k = q.groups.size, max(q.l0_elements // max(m, n) // 32 * 32, 32)
    if group > k:
        while group % k:
            k -= 32
        return k
    k -= k % group
    while _LARGEST_LOAD_OF_B % group == 0 and _LARGEST_LOAD_OF_B % k:
        k -= group
    return min(k, round_up(q.k, 16) // group * group)


@inlined
def _can_align(q: Question, bits: int, line_bits: int) -> bool:
    """Whether some steps along K are both whole lines and in keeping with the groups."""
    group_bits = q.groups.size * bits
    return q.k * bits > line_bits and (group_bits % line_bits == 0 or line_bits % group_bits == 0)


@inlined
def _suits_b(q: Question, depth: int, fed: bool) -> bool:
    """Whether the kernel can convert so much K at a time, and load it well."""
    groups, size = q.groups, q.groups.size
    if size % depth and depth % (size if groups.turned else 2 * size):
        return False
    if not groups.turned:
        return True
    aligns = _can_align(q, groups.bits, _HALF_LINE_BITS)
    if aligns and depth < q.k and depth * groups.bits % _HALF_LINE_BITS:
        return False
    if fed and size > 64 and size % 64 and depth < min(_DEEP_STEP, q.k):
        return False
    return not groups.odd or _is_paired(size, q.k, depth)


@inlined
def _rank(q: Question, t: Tile, supply: float, a_depth: int, b_depth: int) -> Rank:
    """An `a_depth` of 0 stands for the best that any could be."""
    groups, cores = q.groups, t.grid_m * t.grid_n
    b_is_larger = q.n * groups.bits > q.m * 16
    if groups.bits == 8:
        a_last, b_last = float(_last(q.k, a_depth or q.k)), float(_last(q.k, b_depth))
        first, second = (b_last, a_last) if b_is_larger else (a_last, b_last)
        return float(cores), supply, first, second, 0.0, 0.0, 0.0

    a_in_lines = 1.0 * (min(a_depth, q.k) % _LINE_OF_A == 0)
    a_load = float(t.m * (a_depth or 2 * q.k))
    row, whole_row = (min(b_depth, q.k), q.k) if groups.turned else (t.n, q.n)
    b_in_lines = row * groups.bits % _LINE_BITS == 0
    # Where a row's scales are less than a line, they are best loaded all at once.
    all_scales = 1.0 * (groups.turned and ceil_div(q.k, groups.size) < _LINE_OF_A and row == q.k)
    busy = 1.0 * (cores >= _ENOUGH_CORES)
    if b_is_larger:
        b_loads_well = 1.0 * (b_in_lines or row == whole_row)
        last_load = float(_last(t.core_n, t.n) * b_depth)
        return busy, b_loads_well, all_scales, last_load, a_in_lines, supply, a_load
    ample, b_load = 1.0 * (a_load >= _GOOD_LOAD_OF_A), float(t.n * b_depth)
    return busy, a_in_lines, all_scales, ample, 1.0 * b_in_lines, supply, b_load


@inlined
def _strides(q: Question, t: Tile, fed: bool) -> tuple[int, int]:
    """The steps between the depths that are tried, for A and for B: a line where it can be."""
    steps, a, b = ceil_div(q.k, t.k), 1, 1
    if _can_align(q, 16, _LINE_BITS):
        a = min(ceil_div(_LINE_OF_A, t.k), ceil_div(steps, 2))
    if q.groups.turned and _can_align(q, q.groups.bits, _LINE_BITS):
        b = min(ceil_div(_HALF_LINE_BITS if fed else _LINE_BITS, t.k * q.groups.bits), steps)
        while steps % b:
            b -= 1
    return a, b


@inlined
def _with_a(q: Question, b: Answer, supply: float, stride: int) -> Answer:
    """The best depth of A beside that of B."""
    t, best = b.tile, _nothing()
    steps, bias_slots = ceil_div(q.k, t.k), min(ceil_div(t.core_n, t.n), 2)
    room = q.l1 - t.n * (2 * t.k * b.b_steps * min(b.b_slots, 2) + bias_slots * q.bias_size)
    for tried in range(stride, min(ceil_div(steps, 2), room // (2 * t.m * t.k)) + 1, stride):
        held = t.m == t.core_m and 2 * tried >= steps
        a_steps, slots = (steps, 1) if held else (tried, 2)
        shorter, longer = min(a_steps, b.b_steps), max(a_steps, b.b_steps)
        if 2 * t.m * t.k * a_steps * slots <= room and (longer == steps or longer % shorter == 0):
            rank = _rank(q, t, supply, a_steps * t.k, b.b_steps * t.k)
            if rank > best.rank:
                best = Answer(rank, t, a_steps, b.b_steps, slots, b.b_slots)
    return best


@inlined
def _depths(q: Question, t: Tile, fed: bool, bar: Rank) -> Answer:
    """A tile's best depths, if they rank above `bar`."""
    steps, (a_stride, b_stride), best = ceil_div(q.k, t.k), _strides(q, t, fed), _nothing()
    supply, across = _supply(q, t.grid_m, t.grid_n, t.m, t.n), ceil_div(t.core_n, t.n)
    most = steps if q.groups.turned and steps <= _FEW_STEPS else ceil_div(steps, 2)
    for tried in range(b_stride, min(most, q.l1 // (2 * t.n * t.k)) + 1, b_stride):
        b_steps = steps if fed and q.groups.turned and q.k < _SHORT_K else tried
        loads, depth = ceil_div(steps, b_steps) * across, b_steps * t.k
        slots = 4 if loads >= 4 else min(loads, 2)
        if _ub_bytes(q.groups, t.n, depth, slots, min(slots, 2)) > q.ub:
            continue
        if _suits_b(q, depth, fed) and _rank(q, t, supply, 0, depth) > bar:
            found = _with_a(q, Answer(bar, t, 0, b_steps, 0, slots), supply, a_stride)
            tied = found.rank == best.rank and found.a_steps < best.a_steps
            if found.rank > bar and (found.rank > best.rank or tied):
                best = found
    return best


@inlined
def _halved(extent: int, most: int) -> int:
    while extent > most:
        extent = ceil_div(extent, 32) * 16
    return extent


@inlined
def _fed_extremes(q: Question, grid_m: int, grid_n: int, lowest: int) -> tuple[int, int]:
    """The greatest height and width of tiles that memory can feed, or zeros."""
    highest = widest = 0
    for m in range(lowest, LONGEST_SIDE + 1, 16):
        if _supply(q, grid_m, grid_n, m, _widest(q, m)) > 1:
            highest, widest = m, max(widest, _widest(q, m))
    return highest, widest


@inlined
def _edge(t: Tile, half_m: int, half_n: int) -> tuple[int, int]:
    """The tile by which one that memory can feed is judged: itself if it divides a core's part,
    or else the short one along an edge. One side must divide that part, or its halved extent."""
    rest_m, rest_n = t.core_m % t.m, t.core_n % t.n
    if rest_m == 0 or rest_n == 0:
        return rest_m or t.m, rest_n or t.n
    if half_m % t.m == 0:
        return t.m, rest_n
    return (rest_m, t.n) if half_n % t.n == 0 else (0, 0)


@inlined
def _cube_bound(q: Question) -> Answer:
    best, bar, lowest = _nothing(), (False, 0.0), 12 * q.groups.bits
    for power in range(6):
        grid_m, grid_n = 1 << power, _CORES >> power
        core_m, core_n = _share(q.m, grid_m), _share(q.n, grid_n)
        if core_m < lowest or core_n == 0:
            continue
        highest, widest = _fed_extremes(q, grid_m, grid_n, lowest)
        for m in range(lowest, min(highest, core_m) + 1, 16):
            for n in range(min(_widest(q, m), core_n), 0, -16):
                if _supply(q, grid_m, grid_n, m, n) <= 1:
                    break
                t = Tile(grid_m, grid_n, core_m, core_n, m, n, _base_k(q, m, n))
                edge_m, edge_n = _edge(t, _halved(core_m, highest), _halved(core_n, widest))
                if edge_m == 0 or not _has_whole_rows(q.groups, core_n, n):
                    continue
                merit = (edge_m, edge_n) == (m, n), _supply(q, grid_m, grid_n, edge_m, edge_n)
                if merit > bar:
                    found = _depths(q, t, True, _WORST)
                    if found.a_steps:
                        best, bar = found, merit
    return best


@inlined
def _best_on(q: Question, grid_m: int, grid_n: int, best: Answer) -> Answer:
    core_m, core_n = _share(q.m, grid_m), _share(q.n, grid_n)
    for m in range(16, min(core_m, LONGEST_SIDE) + 1, 16):
        for n in range(min(_widest(q, m), core_n), 0, -16):
            if _has_whole_rows(q.groups, core_n, n):
                t = Tile(grid_m, grid_n, core_m, core_n, m, n, _base_k(q, m, n))
                found = _depths(q, t, False, best.rank)
                best = found if found.a_steps else best
    return best


@compiled
def search(q: Question) -> Answer:
    best = _cube_bound(q) if q.cores == _CORES else _nothing()
    if best.a_steps:
        return best
    for grid_m in range(min(ceil_div(q.m, 16), q.cores), 0, -1):
        for grid_n in range(min(ceil_div(q.n, 16), q.cores // grid_m), 0, -1):
            if best.a_steps == 0 or grid_m * grid_n >= _FEWEST_SHARE * q.cores:
                best = _best_on(q, grid_m, grid_n, best)
    return best
