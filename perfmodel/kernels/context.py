"""What the parts of a matmul kernel share while it is being built."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from perfmodel.arithmetic import round_up
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.tasks import Tasks
from perfmodel.kernels.tensors import declare_tensors
from perfmodel.program.body import Body
from perfmodel.program.kernel import Kernel
from perfmodel.program.ring import Ring
from perfmodel.program.scalars import Value

READY, FREE, PARTIALS_WRITTEN = range(3)  # the cross-core flags


class Task:
    """A body's view of its tasks. A column becomes an argument when it is first used."""

    def __init__(self, body: Body, tasks: Tasks) -> None:
        self.body, self.tasks = body, tasks

    def __getattr__(self, name: str) -> Value:
        value = self.__dict__[name] = self.body.argument(self.tasks.get(name, 0))
        return value


class Context:
    """The kernel, its tensors and buffers by name, and the rings that must be opened."""

    def __init__(self, plan: Plan, task_count: int) -> None:
        self.plan = plan
        self.kernel = kernel = Kernel(plan.hw, plan.tiling.cores_used, track_lines=False)
        self.gm = declare_tensors(kernel, plan, task_count)
        self.chip = {name: kernel.allocate(name, need) for name, need in plan.buffers.items()}
        self.cube_rings: list[Ring] = []
        self.vector_rings: list[Ring] = []

    def ring(self, producer: str, consumer: str, slots: int, unit: bool = False) -> Ring:
        ring = Ring(self.kernel, producer, consumer, slots, unit)
        (self.vector_rings if "vector" in (producer, consumer) else self.cube_rings).append(ring)
        return ring

    def windows(self, column: Any, count: Value) -> Iterator[tuple[Value, Value]]:
        """Where `count` columns of C lie in B and in the accumulator. A gate is a second window."""
        yield column, 0
        units = self.plan.units
        if units.windows == 2:
            yield column + units.columns, round_up(count, units.m)
