"""MatMulV3's choice of baseM and baseN: load intensity traded against the balance of cores."""

from __future__ import annotations

import math
from typing import NamedTuple

from perfmodel.arithmetic import round_down, round_up
from perfmodel.compiled import compiled, inlined
from perfmodel.targets.blaze.tiler.start import START
from perfmodel.tiler.shape import Shape

_Work = tuple[int, int, int, int, bool]  # m, n, batch, cores, and whether the last wave is cut up


class Tile(NamedTuple):
    m: int
    n: int
    load_bound: bool  # its loads outlast its MMADs


def takes_batches(shape: Shape) -> bool:
    """The operators that may have batches choose as if they had, even for a single one."""
    return shape.batch > 1 or shape.problem.epilogue != "none"


def search_tile(shape: Shape, batched: bool = False) -> Tile:
    batched = batched or takes_batches(shape)
    m, n, k, library = shape.m, shape.n, shape.k, shape.hw.library
    ratio = library.l2_rate / library.hbm_rate
    cube = library.l2_rate / (2 * shape.hw.mac_rate("fp32" if shape.strict else "fp16"))
    spill = max(1, shape.batch * (m + n) * k * shape.size / shape.hw.l2.capacity)
    threshold = cube + spill * (1 - ratio) * (m + n) / (m * n) - (1 + ratio) / k

    area = shape.l0c // 4
    height = min(round_up(m, 16), START)
    width = max(16, min(round_up(n, 16), round_down(area // height, 16)))
    memory_bound = 1 / height + 1 / width > threshold
    contiguous = max(shape.elements(128 if memory_bound else 64), 16)
    step_m = contiguous if shape.trans_a else 16
    step_n = 16 if shape.trans_b else contiguous
    if k < m * n / ((m + n) * ratio):
        step_n = shape.elements(256)

    k16 = round_up(k, 16)
    l0_k = 16 if memory_bound else shape.elements(128)
    l1_k = shape.elements(256 if memory_bound and not batched else 512) if shape.k_inner else 16
    raw = min(
        shape.elements(shape.l0_half) // min(l0_k, k16),
        4096,
        shape.elements(shape.l1) // (4 * min(l1_k, k16)),
    )
    raw_n = min(raw, shape.hw.buffers.bias_table // 8) if shape.bias_size else raw
    cap_m, cap_n = _cap(m, step_m, raw), _cap(n, step_n, raw_n)
    a, b, load_bound = _search(
        (m, n, shape.batch, shape.cores, not batched), area, (cap_m, cap_n), (step_m, step_n),
        0.85 * threshold, shape.strict,
    )  # fmt: skip
    return Tile(min(a, round_up(m, 16)), min(b, round_up(n, 16)), load_bound)


def _cap(length: int, step: int, raw: int) -> int:
    cap = min(round_up(length, step), round_down(raw, step))
    return min(cap, round_up(length, 16)) if length < step else cap


@inlined
def _balance(work: _Work, a: int, b: int) -> tuple[float, int]:
    """Useful work over the work of all waves."""
    m, n, batch, cores, cuts_last_wave = work
    tiles = ((m + a - 1) // a) * ((n + b - 1) // b) * batch
    full_waves = (tiles - 1) // cores
    pieces = cores // (tiles - full_waves * cores)
    area = (m if m <= 16 else a) * (n if n <= 16 else b)
    last = 1.0
    if cuts_last_wave and full_waves and area // pieces >= 4096:
        side = int(math.sqrt(pieces))
        last = 1 / (side * (pieces // side))
    return float(m) * n * batch / (cores * (full_waves + last) * area), tiles


@compiled
def _search(
    work: _Work,
    area: int,
    caps: tuple[int, int],
    steps: tuple[int, int],
    threshold: float,
    strict: bool,
) -> tuple[int, int, bool]:
    (cap_m, cap_n), (step_m, step_n) = caps, steps
    best_a = max(16, min(cap_m, START))
    best_b = max(16, min(cap_n, area // best_a // step_n * step_n))
    best_load, best_balance = (
        1 / best_a + 1 / best_b,
        _balance(work, best_a, best_b)[0],
    )
    a = cap_m
    while a > 0:
        b = min(cap_n, area // a // step_n * step_n)
        while b > 0:
            load = 1 / a + 1 / b
            if best_balance >= 0.9 and threshold > 0 and load > threshold and load > best_load:
                break
            balance, tiles = _balance(work, a, b)
            if not (strict and load < threshold and min(a, b) < 64 and tiles > work[3]):
                gain = best_load / best_balance - load / balance
                wins = gain > 1e-9 or (gain > -1e-9 and balance > best_balance)
                if load <= threshold and balance > best_balance:
                    wins, threshold = True, load
                if wins:
                    best_a, best_b, best_load, best_balance = a, b, load, balance
            b -= step_n
        a -= step_m
    return best_a, best_b, best_load > threshold
