"""Kernels that cut up K or the last wave by a rule of their own, which their user cannot set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from perfmodel.kernels.family import Family
from perfmodel.targets.target import LibraryKernel
from perfmodel.tiler.shape import Choice

# From the family, a tile's rows and columns, the count of tiles and the cores launched, to
# `split_k` or to `tail_m` and `tail_n`. The tuner passes arrays.
Cutter = Callable[[Family, Any, Any, Any, Any], Choice]


@dataclass(frozen=True, eq=False, kw_only=True)
class CuttingKernel(LibraryKernel):
    cut: Cutter
