"""The fractal layout. NZ cuts a matrix into column blocks; ZN is the NZ of its transpose."""

import numpy as np

from perfmodel.arithmetic import round_up


def to_nz(matrices: np.ndarray, fractal_rows: int, c0: int) -> np.ndarray:
    """[..., R, C] as [..., ⌈C/c0⌉, R rounded up, c0], padded with zeros."""
    *planes, rows, columns = matrices.shape
    padded = np.zeros(
        (*planes, round_up(rows, fractal_rows), round_up(columns, c0)), matrices.dtype
    )
    padded[..., :rows, :columns] = matrices
    return np.ascontiguousarray(padded.reshape(*padded.shape[:-1], -1, c0).swapaxes(-2, -3))


def from_nz(fractals: np.ndarray, rows: int, columns: int) -> np.ndarray:
    by_row = fractals.swapaxes(-2, -3)
    *outer, blocks, c0 = by_row.shape
    return by_row.reshape(*outer, blocks * c0)[..., :rows, :columns]
