"""What the families have in common whose B the vector cores must convert for the cube."""

from __future__ import annotations

from typing import Any

from perfmodel.kernels.parts.conversion import Conversion
from perfmodel.kernels.parts.tasks import Tasks
from perfmodel.kernels.plain import Plain
from perfmodel.kernels.schedule import Schedule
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

    def tiles(self, schedule: Schedule) -> Tasks:
        """In the vendor's grid, the cores of a row take its columns of tiles in turn."""
        tasks, t = super().tiles(schedule), schedule.tiling
        if t.scheduler == "block":
            across = tasks.column // schedule.l1_columns % (t.cores_used // t.grid_m)
            tasks.core = tasks.core % t.grid_m + across * t.grid_m
        return tasks
