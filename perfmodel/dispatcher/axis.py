"""The sizes that a table must serve, and the cells into which they are cut."""

from __future__ import annotations

import random
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.problem.fields import MAX_EXTENT

EXTENTS = ("m", "n", "k", "batch")
_CELLS_AN_OCTAVE = 32
_SEED = 0


class Axis(NamedTuple):
    name: str
    sizes: range

    def cells(self, unit: int) -> list[range]:
        """Runs of sizes that end where a tile may end, and are a few percent wide at most."""
        cells, left = [], self.sizes
        while left:
            width = unit << max((left[0] // (unit * _CELLS_AN_OCTAVE)).bit_length() - 1, 0)
            count = (round_up(left[0], width) - left[0]) // left.step + 1
            cells.append(left[:count])
            left = left[count:]
        return cells

    def ragged(self, count: int, used: Collection[int]) -> list[int]:
        """Sizes other than the `used`, drawn evenly and by logarithm in turn."""
        rng, total = random.Random(_SEED), len(self.sizes)
        drawn: set[int] = set()
        for turn in range(20 * count):
            place = rng.random() * total if turn % 2 else (total + 1) ** rng.random() - 1
            if (size := self.sizes[int(place)]) not in used and len(drawn) < count:
                drawn.add(size)
        return sorted(drawn)


def probe(cell: range) -> int:
    """The size that stands for a cell: near its slow end, and no rounder than most."""
    return cell[-min(2, len(cell))]


def weights(cells: list[range]) -> np.ndarray:
    """Each cell's share of the sizes, which may be met evenly or evenly by logarithm."""
    even = np.array([len(cell) for cell in cells], float)
    by_logarithm = even / [cell[-1] for cell in cells]
    return (even / even.sum() + by_logarithm / by_logarithm.sum()) / 2


def parse_axis(over: Any) -> Axis:
    """From `m=1:4096`, `m=16:4096:16`, or a mapping of the name to those numbers or a range."""
    text = over
    if isinstance(over, Mapping) and len(over) == 1:
        ((name, ends),) = over.items()
        if isinstance(ends, range) and ends:
            ends = (ends[0], ends[-1], ends.step)
        text = f"{name}={':'.join(map(str, ends)) if isinstance(ends, tuple | list) else ends}"
    match = re.fullmatch(r"(\w+)=(\d{1,12}):(\d{1,12})(?::(\d{1,12}))?", "".join(str(text).split()))
    if not match:
        raise InputError(f"over = {over!r}: must look like m=1:4096, or m=16:4096:16 with a step")
    name, first, last, step = match[1].lower(), int(match[2]), int(match[3]), int(match[4] or 1)
    if name not in EXTENTS:
        raise InputError(f"over = {over!r}: {name} must be one of {', '.join(EXTENTS)}")
    if not 0 < first <= last <= MAX_EXTENT or step < 1:
        limit = f"from a first of 1 or more to a last of at most {MAX_EXTENT}, by 1 or more"
        raise InputError(f"over = {over!r}: must rise {limit}")
    return Axis(name, range(first, last + 1, step))
