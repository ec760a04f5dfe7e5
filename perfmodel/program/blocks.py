"""The grid of blocks on which L2 and the race checker keep their books of each storage."""

import numpy as np

from perfmodel.compiled import inlined, int64
from perfmodel.program import isa

MAX_BLOCKS = 1 << 19  # of one tensor


@inlined
def lay_blocks(
    storages: np.ndarray, instructions: np.ndarray, rows: int, operands: np.ndarray, fill: int
) -> None:
    """Give each tensor a grid of blocks as large as its largest write, or else read."""
    for row in range(rows):
        for index in range(instructions[row, isa.COUNT]):
            at = instructions[row, isa.FIRST] + index
            tensor = storages[operands[at, isa.STORAGE], isa.BASE]
            written = index < instructions[row, isa.WRITES]
            if written and not storages[tensor, isa.IS_WRITTEN]:
                storages[tensor, isa.IS_WRITTEN] = 1
                for axis in range(3):
                    storages[tensor, isa.BLOCK + axis] = 0
            if written or not storages[tensor, isa.IS_WRITTEN]:
                for axis in range(3):
                    extent = int64(operands[at, isa.PLANES + axis])
                    storages[tensor, isa.BLOCK + axis] = max(
                        storages[tensor, isa.BLOCK + axis], extent
                    )
    for view in range(len(storages)):  # what a step skips must lie in other blocks
        for axis in range(3):
            if storages[view, isa.STEP + axis] > 1:
                storages[storages[view, isa.BASE], isa.BLOCK + axis] = 1
    for tensor in range(len(storages)):
        layout, cached = storages[tensor, isa.LAYOUT], not storages[tensor, isa.BYPASS]
        if not isa.is_fractal(layout) and cached and not storages[tensor, isa.IS_WRITTEN]:
            inner = isa.BLOCK + (2 if layout == isa.ND else 1)
            bits = max(storages[tensor, inner] * storages[tensor, isa.BITS], 1)
            storages[tensor, isa.READS_TO_A_FILL] = max(8 * fill // bits, 1)
            storages[tensor, inner] *= storages[tensor, isa.READS_TO_A_FILL]
        while True:
            blocks, widest = 1.0, 0
            for axis in range(3):
                size, block = storages[tensor, isa.SHAPE + axis], storages[tensor, isa.BLOCK + axis]
                if block == 0 or storages[tensor, isa.LEVEL] != isa.GM:
                    block = size if axis else 1
                storages[tensor, isa.BLOCK + axis] = block
                storages[tensor, isa.GRID + axis] = (size + block - 1) // block
                blocks *= storages[tensor, isa.GRID + axis]
                if storages[tensor, isa.GRID + axis] > storages[tensor, isa.GRID + widest]:
                    widest = axis
            if blocks <= MAX_BLOCKS:
                break
            storages[tensor, isa.BLOCK + widest] *= 2
