"""Every entry."""

from perfmodel.targets.catlass import ascend950, atlas_a2

ENTRIES = (*ascend950.ENTRIES, *atlas_a2.ENTRIES)
