"""QuantBatchMatmulV4's tiler for MX A8W4, from `*_weight_quant_mx_swat_tiling_solver.cpp`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, last_extent, round_down, round_up
from perfmodel.kernels.parts.dealing import along
from perfmodel.kernels.parts.orders import bands
from perfmodel.kernels.units import Units
from perfmodel.problem.dtypes import MX_BLOCK, MX_PAIR
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.conditions import WINDOW
from perfmodel.targets.blaze.edges import by_bands
from perfmodel.tiler.shape import Choice, Shape

_SIDE, _K, _MOST_STEPS = 256, 128, 4
_REGISTER = 256  # bytes


def block_in_ub(t: Any, units: Units) -> tuple[Any, Any]:
    """The columns and the K that a vector core converts at once. Takes arrays too."""
    p, least = units.problem, lambda x, y: x - (x - y) * (x > y)
    n, k = least(t.base_n, p.n), least(t.l1_k, p.k)
    if p.b_format == "NZ":
        return n, least(k, round_up(ceil_div(k, 2), MX_PAIR))
    halves = (t.l1_buffers == 4) & (n > 16)
    return n + (round_up(ceil_div(n, 2), 16) - n) * halves, k


def fits_ub(t: Any, units: Units) -> Any:
    (n, k), packed = block_in_ub(t, units), units.problem.b_format == "NZ"
    whole_n, pairs = round_up(n, 16), round_up(k, MX_PAIR)
    loaded = whole_n * round_up(k, MX_BLOCK) if packed else n * pairs
    bias = 2 * round_up(2 * t.base_n, _REGISTER) * units.problem.bias
    return (
        t.l1_buffers * (loaded // 2 + (whole_n + (not packed)) * pairs + bias)
        <= units.hw.buffers.ub
    )


def fits_l1(t: Any, units: Units, scale_k: Any) -> Any:
    """Each half of L1 has half of the slots, and one of the scales'."""
    width, bias = t.base_m + t.base_n, 2 * t.base_n * units.problem.bias
    slots = t.l1_buffers // 2 * (width * round_up(t.l1_k, MX_PAIR) + bias)
    return slots + width * round_up(scale_k, MX_PAIR) // MX_BLOCK <= units.hw.buffers.l1 // 2


def _fill_the_cores(shape: Shape, m: int, n: int) -> tuple[int, int]:
    """Smaller tiles for idle cores, with neither side much longer than the other."""
    cores, extents = max(shape.cores // shape.batch, 1), (shape.m, shape.n)

    def cut(axis: int, count: int) -> list[int]:
        counts = {axis: count, 1 - axis: max(cores // count, 1)}
        return [round_up(ceil_div(extents[i], counts[i]), 16) for i in (0, 1)]

    short = int(ceil_div(shape.m, 16) > ceil_div(shape.n, 16))
    sides = cut(short, ceil_div(extents[short], (m, n)[short]))
    for axis in (1, 0):
        while sides[axis] + (axis == 0) > 2 * sides[1 - axis] and sides[axis] > 16:
            if (count := ceil_div(extents[axis], sides[axis])) >= cores // 2:
                break
            sides = cut(axis, 2 * count)
    return sides[0], sides[1]


def _tile(shape: Shape) -> tuple[int, int, int]:
    m, n = (round_up(min(extent, _SIDE), 16) for extent in (shape.m, shape.n))
    if shape.tiles(m, n) < shape.cores:
        sides = _fill_the_cores(shape, m, n)
        deepest = round_down(shape.l0_half // max(sides), _K)
        if deepest and sides[0] * sides[1] <= shape.units.l0c_elements:
            return *sides, min(round_up(shape.k, _K), deepest)
    return m, n, round_up(min(shape.k, _K), MX_PAIR)


def scale_depth(fields: Choice, units: Units) -> int:
    """The scales of as many steps as fit, or 0."""
    t = SimpleNamespace(**fields)
    steps = range(min(_MOST_STEPS, ceil_div(units.k_max, t.l1_k)), 0, -1)
    return next((count * t.l1_k for count in steps if fits_l1(t, units, count * t.l1_k)), 0)


def _first_that_fits(shape: Shape, m: int, n: int, base_k: int, buffers: int) -> Choice | None:
    tile = {"base_m": m, "base_n": n, "base_k": base_k, "l1_buffers": buffers}
    for steps in range(min(_MOST_STEPS, ceil_div(shape.k, base_k)), 0, -1):
        fields = tile | {"l1_k": steps * base_k}
        depth = scale_depth(fields, shape.units)
        if depth and fits_ub(SimpleNamespace(**fields), shape.units):
            return fields | {"scale_l1_k": depth}
    return None


def last_wave(problem: Matmul, t: Any, cores: int) -> np.ndarray:
    """The heights and the widths of its tiles."""
    sides, extents = (t["base_m"], t["base_n"]), (problem.m, problem.n)
    rows, columns = map(ceil_div, extents, sides)
    numbers = np.arange(round_down(rows * columns, cores), rows * columns)
    places, evens = bands(numbers, rows, columns, WINDOW, True), (t["even_m"], t["even_n"])
    wave = np.empty((2, len(numbers)), int)
    for axis in (0, 1):
        _, wave[axis] = along(places[axis], extents[axis], sides[axis], evens[axis], 16)
    return wave


def piece_count(wave: np.ndarray, cuts: list[int]) -> int:
    """Pieces are whole fractals, so a tile at an edge may have fewer."""
    pieces = round_up(ceil_div(wave, np.array(cuts)[:, None]), 16)
    return int(ceil_div(wave, pieces).prod(axis=0).sum())


def _pieces(shape: Shape, t: Choice) -> Choice:
    """The last wave is cut along each axis in turn, for as long as that gives more cores work."""
    sides, wave = (t["base_m"], t["base_n"]), last_wave(shape.problem, t, shape.cores)
    first = int(last_extent(shape.m, sides[0]) < last_extent(shape.n, sides[1]))
    counts, cores, rose = [1, 1], wave.shape[1], True
    while rose and cores:
        rose = False
        for axis in (first, 1 - first):
            more = [count + (axis == place) for place, count in enumerate(counts)]
            busy = piece_count(wave, more)
            if counts[axis] < sides[axis] // 16 and cores < busy <= shape.cores:
                counts, cores, rose = more, busy, True
    one_wave = shape.tiles(*sides) < shape.cores
    return {
        "tail_m": counts[0],
        "tail_n": counts[1],
        "cores_used": cores if one_wave else shape.cores,
    }


def choose(shape: Shape) -> Choice:
    m, n, base_k = _tile(shape)
    choice = _first_that_fits(shape, m, n, base_k, 2) or _first_that_fits(shape, m, n, base_k, 4)
    choice = choice or {"base_m": m, "base_n": n, "base_k": base_k}
    choice |= {"scheduler": "serpentine", "l2_bypass": "none", "l0c_buffers": 1}
    if shape.problem.groups or shape.problem.batch > 1:
        return choice
    in_lines = shape.k % 128 == 0
    choice["even_m"] = by_bands(shape.m, m) if in_lines else 1
    choice["even_n"] = by_bands(shape.n, n) if in_lines else 1
    return choice | _pieces(shape, choice)
