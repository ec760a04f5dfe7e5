"""What the families have in common whose B the vector cores must convert for the cube."""

from __future__ import annotations

from typing import Any

from perfmodel.kernels.parts.conversion import Conversion
from perfmodel.kernels.plain import Plain
from perfmodel.problem.matmul import Matmul


class Converting(Plain):
    conversion: Conversion
    set_up = ("conversion",)

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return problem.converts_weights

    def choices(self) -> dict[str, tuple[Any, ...]]:
        """A vector core that waited for a group of tiles could not convert the second's weights."""
        return {"epilogue_p_tiles": (1,)}

    @property
    def slice_unit(self) -> int:
        return self.k

    @property
    def piece(self) -> tuple[int, int]:
        return self.m, max(super().piece[1], self.m)
