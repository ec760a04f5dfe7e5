"""Where a buffer's elements lie in its memory, and which buffers share bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from perfmodel.arithmetic import round_up
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.program.storage import Storage, fractal_columns

# A placement. The stored matrix is cut into strips of STRIP columns, each of which holds its
# STRIP_ROWS rows one after another. A plain matrix is one strip. Addresses are in bits.
# A GAP follows the EARLY_PLANES.
START, PLANE_BITS, ELEMENT_BITS, TRANSPOSED, STRIP, STRIP_ROWS, EARLY_PLANES, GAP = range(8)
NIBBLE = 4  # bits, the least that an element takes


def placement(buffer: Storage, hw: Hardware) -> tuple[int, ...]:
    planes, rows, columns = buffer.shape
    strip_rows, strip = (columns, rows) if buffer.transposed else (rows, columns)
    if isa.is_fractal(buffer.layout):
        strip = fractal_columns(buffer.dtype, hw, buffer.level)
        strip_rows = round_up(strip_rows, hw.cube.fractal_rows)
    start, plane_bits = 8 * buffer.address, 8 * buffer.size // planes
    gap = buffer.early_planes, 8 * buffer.gap
    return start, plane_bits, buffer.dtype.bits, buffer.transposed, strip, strip_rows, *gap


def bit_address(place: tuple[int, ...], plane: Any, row: Any, column: Any) -> Any:
    """The address of an element. Takes arrays too."""
    outer, inner = (column, row) if place[TRANSPOSED] else (row, column)
    strip, within = inner // place[STRIP], inner % place[STRIP]
    element = (strip * place[STRIP_ROWS] + outer) * place[STRIP] + within
    start = place[START] + (plane >= place[EARLY_PLANES]) * place[GAP]
    return start + plane * place[PLANE_BITS] + element * place[ELEMENT_BITS]


def nibbles(buffer: Storage, hw: Hardware, axes: Sequence[np.ndarray]) -> np.ndarray:
    """The number in its memory of each nibble, by plane, row, column and place in the element."""
    first = bit_address(placement(buffer, hw), *np.ix_(*axes)) // NIBBLE
    return first[..., np.newaxis] + np.arange(buffer.dtype.bits // NIBBLE)


def overlap_groups(storages: Sequence[Storage]) -> np.ndarray:
    """For each storage, the first of the buffers that overlap it or one another in a chain;
    -1 if it has its bytes to itself."""
    groups = np.full(len(storages), -1)
    buffers = [s for s in storages if s.level != isa.GM and s.base == s.index]
    ranges = [(s.level, *ends, s.index) for s in buffers for ends in s.byte_ranges()]
    first, reached = -1, (isa.GM, 0)
    for level, start, stop, index in sorted(r for r in ranges if r[1] < r[2]):
        if (level, start) < reached:
            joined = np.isin(groups, [g for g in groups[[first, index]] if g >= 0])
            joined[[first, index]] = True
            groups[joined] = joined.argmax()
        else:
            first = index
        reached = max(reached, (level, stop))
    return groups[[storage.base for storage in storages]]
