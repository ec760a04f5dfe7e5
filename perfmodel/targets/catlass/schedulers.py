"""Block schedulers: how each deals tiles, and what it works out from the cores that it is given.

Those that cut up work take the tile's sides as numbers or, for the tuner, as arrays.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, last_extent
from perfmodel.kernels.family import Family
from perfmodel.targets.cutting import Cutter
from perfmodel.targets.target import Choices
from perfmodel.tiler.shape import Choice

_ASWT_WINDOW = 4
# SplitkMatmul's most slices for a K up to each bound, and its fewest for a K beyond each.
_A2_MOST_SLICES = ((1024, 2), (2048, 4), (4096, 8), (np.inf, 16))
_A2_FEWEST_SLICES = ((32768, 4), (8192, 2), (0, 1))


@dataclass(frozen=True)
class Scheduler:
    name: str
    deals: str  # in words
    fields: Choice
    cut: Cutter | None = None
    cuts: tuple[str, ...] = ()  # the fields that `cut` decides

    def choices(self) -> Choices:
        fixed = {"dealing": "round_robin", "slicing": "equal", "split_k": 1, "tail_split": False}
        open_fields = (*self.cuts, "tail_split") if "tail_m" in self.cuts else self.cuts
        return {
            name: (value,)
            for name, value in (fixed | self.fields).items()
            if name not in open_fields
        }


def _sharers(tiles: Any, cores: int) -> Any:
    """The cores that each tile of a partial last wave can have."""
    return cores // last_extent(tiles, cores)


def _fill_cores(units: Family, m: Any, n: Any, tiles: Any, cores: int) -> Choice:
    return {"split_k": cores // tiles + 2 * (tiles > cores)}


def _a2_slices(units: Family, m: Any, n: Any, tiles: Any, cores: int) -> Choice:
    most = next(slices for bound, slices in _A2_MOST_SLICES if units.k_max <= bound)
    fewest = next(slices for bound, slices in _A2_FEWEST_SLICES if units.k_max > bound)
    slices = np.minimum(np.maximum(cores // tiles, 1), most)
    # It adds slices for as long as each takes a wave of its own.
    while np.any(
        more := (tiles < cores) & (slices < most) & (ceil_div(tiles * slices, cores) >= slices)
    ):
        slices = slices + more
    return {"split_k": np.maximum(slices, fewest)}


def _slice_last_wave(units: Family, m: Any, n: Any, tiles: Any, cores: int) -> Choice:
    return {"split_k": _sharers(tiles, cores)}


def _share_last_wave(units: Family, m: Any, n: Any, tiles: Any, cores: int) -> Choice:
    return {"split_k": ceil_div(cores, last_extent(tiles, cores))}


@lru_cache(maxsize=4096)
def _pieces(rows: int, columns: int, sharers: int) -> tuple[int, int]:
    """BlockSchedulerAswt::UpdateTailTile, for the corner tile's sides."""
    high, wide = min(rows, sharers), min(columns, sharers)
    while high * wide > sharers:
        high, wide = (high - 1, wide) if high >= wide else (high, wide - 1)
    return ceil_div(rows, ceil_div(rows, high)), ceil_div(columns, ceil_div(columns, wide))


def _cut_last_wave(units: Family, m: Any, n: Any, tiles: Any, cores: int) -> Choice:
    rows, columns = last_extent(units.rows[-1], m), last_extent(units.problem.n, n)
    sharers = _sharers(tiles, cores)
    problem = units.problem
    uncut_mx = units.mx and (problem.a_type.bits < 8 or problem.a_dtype != problem.b_dtype)
    if uncut_mx or not units.rows[-1]:
        sharers = 0 * sharers + 1
    if np.ndim(tiles) == 0:
        return dict(zip(("tail_m", "tail_n"), _pieces(rows, columns, sharers), strict=True))
    pieces = np.array(list(map(_pieces, rows.tolist(), columns.tolist(), sharers.tolist())))
    return dict(zip(("tail_m", "tail_n"), pieces.reshape(-1, 2).T, strict=True))


_SLICES = {"scheduler": "swizzle", "slicing": "steps"}
_SPLIT_K = ("split_k",)

SWIZZLE = Scheduler("GemmIdentityBlockSwizzle", "round-robin", {"scheduler": "swizzle"})
ROW_BY_ROW = Scheduler(SWIZZLE.name, "one tile to a core", {"scheduler": "row_major"})
CONTIGUOUS = Scheduler(
    "GemmIdentityBlockSwizzleL1FullLoad",
    "a contiguous run to each core",
    {"scheduler": "swizzle", "dealing": "contiguous"},
)
SPLIT_K = Scheduler(
    "SplitkGemmIdentityBlockSwizzle",
    "as many K slices of each tile as fill the cores, or 2",
    _SLICES,
    _fill_cores,
    _SPLIT_K,
)
A2_SPLIT_K = Scheduler(
    SPLIT_K.name, "2 to 16 K slices of each tile, by K and the cores", _SLICES, _a2_slices, _SPLIT_K
)
TAIL_SPLIT_K = Scheduler(
    "TailSplitkGemmIdentityBlockSwizzle",
    "as many K slices of the last wave's tiles as fit the cores",
    {"scheduler": "streamk", "slicing": "steps"},
    _slice_last_wave,
    _SPLIT_K,
)
STREAMK = Scheduler(
    "StreamkGemmIdentityBlockSwizzle",
    "an equal run of the last wave's L1 steps to each core",
    {"scheduler": "streamk", "slicing": "runs"},
    _share_last_wave,
    _SPLIT_K,
)
ASWT = Scheduler(
    "BlockSchedulerAswt",
    "round-robin, with the last wave cut up for the idle cores",
    {"scheduler": "serpentine", "swizzle_offset": _ASWT_WINDOW, "swizzle_direction": 0},
    _cut_last_wave,
    ("tail_m", "tail_n"),
)
