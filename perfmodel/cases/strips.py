"""Work on a large C goes several times faster in strips that stay in the host's cache."""

from __future__ import annotations

from collections.abc import Iterator

_ELEMENTS = 1 << 17


def strips(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
    """Indices that take a few rows of every plane at a time."""
    planes, rows, columns = shape
    height = max(_ELEMENTS // (planes * columns), 1)
    return ((slice(None), slice(top, top + height)) for top in range(0, rows, height))
