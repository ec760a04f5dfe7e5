"""The target: the library's kernels, its tiler, and the reader of its TilingData."""

from __future__ import annotations

from perfmodel.targets.blaze.entries import KERNELS, shortlist
from perfmodel.targets.blaze.reading import read
from perfmodel.targets.blaze.tiler.choose import TILER
from perfmodel.targets.target import Target

BLAZE = Target("blaze", "vendor", KERNELS, lambda hw: TILER, read=read, shortlist=shortlist)
