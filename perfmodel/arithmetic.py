"""Integer rounding, for ints, integer arrays and a kernel's scalars alike."""

from typing import Any, TypeVar

T = TypeVar("T", bound=Any)


def ceil_div(value: T, divisor: Any) -> T:
    return (value + (divisor - 1)) // divisor


def round_up(value: T, unit: Any) -> T:
    return (value + (unit - 1)) // unit * unit


def round_down(value: T, unit: Any) -> T:
    return value // unit * unit


def last_extent(extent: Any, side: Any) -> Any:
    """What is left for the last of the tiles, or waves, that cover an extent."""
    return (extent - 1) % side + 1


def split_evenly(total: int, parts: int) -> list[int]:
    share, extra = divmod(total, parts)
    return [share + 1] * extra + [share] * (parts - extra)
