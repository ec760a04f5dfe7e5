"""What a part of a kernel is, and what the parts share while the kernel is written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from perfmodel.arithmetic import round_up
from perfmodel.kernels.parts.tasks import Task
from perfmodel.kernels.schedule import Schedule
from perfmodel.problem.dtypes import DType
from perfmodel.program import isa
from perfmodel.program.body import Body
from perfmodel.program.channel import Channel
from perfmodel.program.kernel import Kernel
from perfmodel.program.ring import Ring
from perfmodel.program.storage import Allocation, Storage

Buffers = dict[str, Allocation]
RowBuffers = dict[str, tuple[int, int, DType]]  # slots, columns and type; UB's room sets the rows
Shared = TypeVar("Shared")


def in_ub(slots: int, rows: int, columns: int, dtype: DType) -> Allocation:
    return Allocation(isa.UB, (slots, rows, columns), dtype)


def in_order(body: Body, first: str, then: str) -> None:
    """One pipe waits for all that another has been given so far."""
    body.set_flag(first, then)
    body.wait_flag(first, then)


class Context:
    """The kernel, its tensors and buffers by name, and the rings that must be opened."""

    def __init__(self, kernel: Kernel, schedule: Schedule, pass_rows: int) -> None:
        self.kernel, self.schedule, self.pass_rows = kernel, schedule, pass_rows
        self.gm = {s.name: s for s in kernel.storages if s.level == isa.GM}
        self.chip = {s.name: s for s in kernel.storages if s.level != isa.GM}
        # Cores run bodies in the order in which they are opened, so the first are filled in last.
        self._cube_opening = kernel.cube()
        self._vector_opening: Body | None = None
        self._cube_rings: list[Ring | Channel] = []
        self._vector_rings: list[Ring | Channel] = []
        self._shared: dict[object, Any] = {}

    def launch_vector_cores(self) -> Body:
        """The first body of every vector core."""
        self._vector_opening = self._vector_opening or self.kernel.vector()
        return self._vector_opening

    def ring(self, producer: str, consumer: str, slots: int, unit: bool = False) -> Ring:
        ring = Ring(self.kernel, producer, consumer, slots, unit)
        (self._vector_rings if "vector" in (producer, consumer) else self._cube_rings).append(ring)
        return ring

    def channel(self, producer: str, consumer: str, slots: int) -> Channel:
        channel = Channel(self.kernel, producer, consumer, slots)
        self.launch_vector_cores()
        self._cube_rings.append(channel)
        self._vector_rings.append(channel)
        return channel

    def shared(self, make: Callable[[Context], Shared]) -> Shared:
        """The kernel's one instance of something that several parts use."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return self._shared[make]

    def workspace(self, name: str, tiles: int, dtype: DType) -> Storage:
        """Accumulator tiles in GM. Rows are padded to sectors, which FixPipe writes fastest."""
        per_sector = max(self.kernel.hw.l2.sector * 8 // dtype.bits, 1)
        shape = (tiles, self.schedule.rows, round_up(self.schedule.width, per_sector))
        self.gm[name] = self.kernel.tensor(name, shape, dtype, role="workspace")
        return self.gm[name]

    def close(self, parts: Iterable[Part]) -> None:
        """Free every slot at the start, and leave no flag set at the end."""
        closing = self.kernel.cube()
        for ring in self._cube_rings:
            ring.open(self._cube_opening)
            ring.drain(closing)
        for part in parts:
            part.close(closing)
        if self._vector_opening:
            closing = self.kernel.vector()
            for ring in self._vector_rings:
                ring.open(self._vector_opening)
                ring.drain(closing)


class Part:
    """A piece of a kernel: its buffers, and the instructions that it adds at each point."""

    on_vector = False  # it has a `vector_tile`

    def __init__(self, context: Context, task: Task) -> None:
        self.context, self.schedule = context, context.schedule
        self.gm, self.chip = context.gm, context.chip
        self.task, self.body = task, task.body  # the cube core's

    @classmethod
    def buffers(cls, schedule: Any) -> Buffers:
        return {}

    def begin_tile(self) -> None:
        """On the cube core, before a task's first load."""

    def vector_tile(self, task: Task) -> None:
        """What a vector core does for its share of each task."""

    def after_tiles(self) -> None:
        """Bodies of its own, which cores run after their last task."""

    def close(self, body: Body) -> None:
        """The last that a cube core does."""
