"""The arrays that a kernel reads: as users give them, and as they lie in global memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from perfmodel.problem.dtypes import DTYPES, DType
from perfmodel.problem.matmul import Matmul

Arrays = Mapping[str, np.ndarray]  # by name, each as planes × rows × columns
FP32, E8M0 = DTYPES["fp32"], DTYPES["e8m0"]


class Tensor(NamedTuple):
    shape: tuple[int, int, int]  # planes, rows and columns, whatever the layout
    dtype: DType
    transposed: bool = False
    vector: bool = False  # has one axis besides its planes, and may be shared by the planes
    fractal: bool = False
    in_memory: tuple[int, int, int] | None = None  # the kernel's shape, where that is larger
    rows_each: int = 1  # of the kernel's rows, for each one that users give
    interleaved: bool = False  # its planes are its middle axis, as in [m, batch, k]
    turned: bool = False  # the kernel's copy is transposed, though users give it as it is

    @property
    def layout(self) -> str:
        return (("ND", "DN"), ("NZ", "ZN"))[self.fractal][self.transposed or self.turned]

    @property
    def stored(self) -> tuple[int, ...]:
        """The shape in which users give it."""
        planes, rows, columns = self.shape
        matrix = (columns, rows) if self.transposed else (rows, columns)
        if self.interleaved and planes > 1:
            return matrix[0], planes, matrix[1]
        return (planes,) * (planes > 1) + ((rows * columns,) if self.vector else matrix)

    @property
    def axes(self) -> tuple[int, int, int]:
        """Planes (0), rows (1) and columns (2) in their order in memory, the outermost first."""
        outer, inner = (2, 1) if self.transposed else (1, 2)
        return (outer, 0, inner) if self.interleaved else (0, outer, inner)

    @property
    def strides(self) -> tuple[int, int, int] | None:
        """The elements from one plane, row and column to the next, unless the planes are dense."""
        if not self.interleaved:
            return None
        planes, rows, columns = self.in_memory or self.shape
        return (rows, 1, planes * rows) if self.transposed else (columns, planes * columns, 1)


def operand_type(problem: Matmul) -> DType:
    """The type of the matrix that `add` and `mul` take: C's, unless C is quantised."""
    return problem.c_type if problem.c_dtype in ("fp16", "bf16", "fp32") else DTYPES["bf16"]
