"""What the vendor's kernel for groups needs of a step of weights. The default tiler compiles these
functions, so they use only arithmetic."""

from __future__ import annotations

from typing import Any, NamedTuple

STRADDLE = 96  # weights that one pass converts across the end of an odd group


class Groups(NamedTuple):
    """How weights and their scales are stored."""

    size: int
    bits: int
    turned: bool  # [n,k]
    factors: int  # a scale, and perhaps an offset
    odd: bool  # [n,k] int4 whose groups end in the middle of 32 bytes, and so go in pairs


def groups_of(problem: Any) -> Groups:
    size, bits, turned = problem.group_size, problem.b_type.bits, problem.trans_b
    odd = bits == 4 and turned and size > 64 and size % 64 > 0
    return Groups(size, bits, turned, 1 + problem.antiquant_offset, odd)


def has_whole_rows(groups: Groups, core_n: int, n: int) -> bool:
    """Tiles of [k,n] weights are whole lines of 128 bytes wide, unless one has all of a core's
    columns. A core with no more than a line of int4 may cut them anywhere."""
    line = 128 * 8 // groups.bits
    return groups.turned or n >= core_n or n % line == 0 or (groups.bits == 4 and core_n <= line)


def is_paired(size: int, k: int, depth: int) -> bool:
    """Whether each step along K has one odd group, or pairs. The very last group may be short."""
    step = min(depth, k)
    rest = k % step
    return (step <= size or step % (2 * size) == 0) and (
        rest <= size or not 0 < rest % (2 * size) <= size
    )


def ub_bytes(groups: Groups, n: Any, k: Any, loads: Any, results: Any) -> Any:
    """Each slot holds half of a step of n × k weights, by rows of memory. Takes arrays too."""
    rows, row = ((n + 1) // 2, k) if groups.turned else ((k + 1) // 2, n)
    row = row + -row % (32 * 8 // groups.bits)
    if groups.odd:
        least = groups.size + STRADDLE
        row = row + (least - row) * ((row > groups.size) & (row < least))
    if groups.turned:  # a row's scales take whole blocks of 32 bytes
        scales = rows * -(-k // (16 * groups.size)) * 16
    else:
        scales = -(-rows // groups.size) * n
    load = rows * row * groups.bits // 8 + 2 * groups.factors * scales
    return loads * load + results * 2 * (rows + -rows % 16 + 1) * row
