"""Conflicts in L1, whose banks each do one read or one write at a time.

While one slot is read, a pipeline fills the others. So a read is slowed by the share of their
bytes that lie in its own bank, which the addresses give before anything runs.
"""

import numpy as np

from perfmodel.compiled import inlined, record
from perfmodel.program import isa

_CONFLICT = record(f8="share", i4="plane known")
_KEPT = 4  # for each storage, since a program reads the same few planes again and again


def no_conflicts(storage_count: int) -> np.ndarray:
    return np.zeros((storage_count, _KEPT), _CONFLICT)


@inlined
def _slot_start(buffer: np.ndarray, slot: int) -> int:
    gap = buffer[isa.GAP] if 2 * slot >= buffer[isa.SLOTS] else 0
    return buffer[isa.ADDRESS] + slot * buffer[isa.SIZE] // buffer[isa.SLOTS] + gap


@inlined
def _in_bank(buffer: np.ndarray, slot: int, first: int, bank: int) -> int:
    """A slot's bytes in the bank that begins at `first`."""
    start = _slot_start(buffer, slot)
    stop = start + buffer[isa.SIZE] // buffer[isa.SLOTS]
    return max(min(stop, first + bank) - max(start, first), 0)


@inlined
def conflicting_share(
    storages: np.ndarray, read: np.ndarray, bank: int, found: np.ndarray
) -> float:
    """Of the bytes that may be written while an operand in L1 is read, those in its bank."""
    own, plane = storages[read[isa.STORAGE]], read[isa.PLANE]
    conflict = found[read[isa.STORAGE], plane & (_KEPT - 1)]
    if not conflict.known or conflict.plane != plane:
        conflict.share = _share(storages, own, plane * own[isa.SLOTS] // own[isa.SHAPE], bank)
        conflict.known, conflict.plane = True, plane
    return conflict.share


@inlined
def _share(storages: np.ndarray, own: np.ndarray, slot: int, bank: int) -> float:
    slots, size = own[isa.SLOTS], own[isa.SIZE] // own[isa.SLOTS]
    start, shared, written = _slot_start(own, slot), 0.0, 0
    for index, other in enumerate(storages):
        if other[isa.LEVEL] != isa.L1 or other[isa.SLOTS] == 1 or other[isa.BASE] != index:
            continue
        for filled in range(other[isa.SLOTS]):
            if slots == 1 or filled != slot * other[isa.SLOTS] // slots:
                written += other[isa.SIZE] // other[isa.SLOTS]
                for first in range(start - start % bank, start + size, bank):
                    shared += _in_bank(own, slot, first, bank) * _in_bank(
                        other, filled, first, bank
                    )
    return shared / max(written * size, 1)
