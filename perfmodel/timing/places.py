"""Where a copy lies in GM: its corner, how far into a line that is, and its block of L2."""

from typing import Any

import numpy as np

from perfmodel.compiled import inlined, int64, uint32
from perfmodel.program import isa
from perfmodel.timing.hints import likely, unlikely

PLANE, ROW, COLUMN = range(3)
SEVERAL = 0  # stands for the block of a copy that takes several. It is never in L2


@inlined
def fix_place(copy: Any, box: np.ndarray, shifts: np.ndarray, view: np.ndarray) -> None:
    """Note all of a copy's place that is the same in every call and pass."""
    for axis in range(3):
        copy.corner[axis] = box[isa.PLANE + axis]
        copy.origins[axis], copy.shifts[axis] = box[isa.ORIGIN_PLANE + axis], shifts[axis]
        copy.steps[axis] = view[isa.STEP + axis]
        copy.extent[axis] = (box[isa.PLANES + axis] - 1) * view[isa.STEP + axis] + 1


@inlined
def fix_grid(copy: Any, tensor: np.ndarray) -> None:
    """Keep the grid of its tensor's blocks in the copy, where it is the nearest to hand."""
    for axis in range(3):
        copy.block[axis] = max(tensor[isa.BLOCK + axis], 1)
        copy.slack[axis] = tensor[isa.BLOCK + axis] - copy.extent[axis]
    copy.first_block, copy.blocks_a_row = tensor[isa.FIRST_BLOCK], tensor[isa.GRID + COLUMN]
    copy.blocks_a_plane = tensor[isa.GRID + ROW] * tensor[isa.GRID + COLUMN]


@inlined
def _along(axis: int, copy: Any, origins: np.ndarray, turn: int) -> int:
    return uint32(copy.corner[axis] + origins[copy.origins[axis]] + turn * copy.shifts[axis])


@inlined
def _only_block(copy: Any, plane: int, row: int, column: int) -> int:
    """The block in which a copy lies, as most do; or SEVERAL."""
    p, below = int64(plane), 0
    if unlikely(copy.block[PLANE] != 1):
        p, below = int64(plane // copy.block[PLANE]), int64(plane % copy.block[PLANE])
    r, down = int64(row // copy.block[ROW]), int64(row % copy.block[ROW])
    c, across = int64(column // copy.block[COLUMN]), int64(column % copy.block[COLUMN])
    slack = (copy.slack[PLANE] - below) | (copy.slack[ROW] - down) | (copy.slack[COLUMN] - across)
    if likely(slack >= 0):
        return copy.first_block + p * copy.blocks_a_plane + r * copy.blocks_a_row + c
    return SEVERAL


@inlined
def locate(flow: Any, copy: Any, origins: np.ndarray, turn: int) -> None:
    """Note where a flow's copy lies in this call and pass. That is done when it is requested,
    because nothing then waits for the answer."""
    plane = _along(PLANE, copy, origins, turn)
    row, column = _along(ROW, copy, origins, turn), _along(COLUMN, copy, origins, turn)
    bits = plane * copy.strides[PLANE] + row * copy.strides[ROW] + column * copy.strides[COLUMN]
    phase, block = uint32(bits) >> 3 & copy.phases, _only_block(copy, plane, row, column)
    flow.corner[PLANE], flow.corner[ROW], flow.corner[COLUMN] = plane, row, column
    flow.phase, flow.block = phase, block
