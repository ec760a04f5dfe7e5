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

    @property
    def layout(self) -> str:
        return (("ND", "DN"), ("NZ", "ZN"))[self.fractal][self.transposed]

    @property
    def stored(self) -> tuple[int, ...]:
        """The shape in which users give it."""
        planes, rows, columns = self.shape
        matrix = (columns, rows) if self.transposed else (rows, columns)
        return (planes,) * (planes > 1) + ((rows * columns,) if self.vector else matrix)

    def as_stored(self, logical: np.ndarray) -> np.ndarray:
        return (logical.swapaxes(1, 2) if self.transposed else logical).reshape(self.stored)


def operand_type(problem: Matmul) -> DType:
    """The type of the matrix that `add` and `mul` take: C's, unless C is quantised."""
    return problem.c_type if problem.c_dtype in ("fp16", "bf16", "fp32") else DTYPES["bf16"]
