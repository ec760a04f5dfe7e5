"""MX A8W4: the vector cores widen fp4 weights to fp8, and the cube runs MX fp8.

The vendor's kernel only moves the bits, which gives each value over 64, and FixPipe multiplies the
sum by 64. Both steps are exact, so here the weights keep their values.
"""

from __future__ import annotations

import numpy as np

from perfmodel.kernels.converting import Converting
from perfmodel.kernels.family import Work
from perfmodel.kernels.mx import ElementsA, Mx, ScalesA, ScalesB
from perfmodel.kernels.parts.conversion import Conversion
from perfmodel.kernels.parts.converted import ConvertedB
from perfmodel.kernels.parts.functions import least_cycles
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DTYPES, MX_PAIR
from perfmodel.problem.matmul import Matmul
from perfmodel.program.vector import VectorFunction


def _widen_to_pairs(weights: np.ndarray) -> np.ndarray:
    """An MMAD reads K up to a whole pair of blocks, so zeros follow the last weights."""
    missing = -weights.shape[1] % MX_PAIR
    return np.pad(weights, ((0, 0), (0, missing), (0, 0))) if missing else weights


# Three shifts, a select and a mask, on bytes, of which a register holds four times as many.
_TO_FP8 = VectorFunction("fp4_to_fp8", _widen_to_pairs, {"simple": 5 / 4}, counts_casts=True)


class MxA8W4(Converting, Mx):
    conversion = Conversion(_TO_FP8, {})
    drops_empty_pieces = True
    operand_feeds = (ScalesA, ScalesB, ElementsA, ConvertedB)

    def __init__(self, problem: Matmul, hw: Hardware) -> None:
        super().__init__(problem, hw)
        self.b_type = DTYPES["mxfp8"]

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return super().takes(problem) and problem.a_type.is_mx

    def least_work(self) -> Work:
        cycles = least_cycles(_TO_FP8, (self.problem.b_type, self.b_type), self.hw)
        return super().least_work()._replace(b_bytes_to_l1=0, per_weight=cycles)
