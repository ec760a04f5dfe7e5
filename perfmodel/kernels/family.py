"""What a family of kernels states. Everything else about its kernels follows from that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from perfmodel.kernels.parts.accumulator import Accumulator, Sink
from perfmodel.kernels.parts.feeds import Feed
from perfmodel.kernels.parts.tasks import Tasks, share_out
from perfmodel.kernels.schedule import Extents, Schedule
from perfmodel.kernels.tensors import Arrays, Tensor
from perfmodel.kernels.units import Units
from perfmodel.lazy import lazy
from perfmodel.problem.matmul import Matmul

FAMILIES: list[type[Family]] = []


class Product(NamedTuple):
    """One of a problem's independent products: a batch or a group."""

    a_plane: int
    b_plane: int
    c_plane: int
    weight: int  # which bias and descale
    rows: slice
    k: slice
    first_scale: int


class Work(NamedTuple):
    """What a problem's kernels must do, whatever the tiling."""

    # Bytes for each element.
    a_bytes: float
    b_bytes: float
    b_bytes_to_l1: float  # that the cube core loads itself
    a_scale_bytes: float = 0
    b_scale_bytes: float = 0
    # Cycles of one vector core.
    per_result: float = 0  # for each element of C
    per_product: float = 0  # for each multiplication of the cube's
    k_before_summing: int = 0  # the start of K that is free of that
    per_weight: float = 0  # for each element of B that it converts, on its busiest pipe
    converts_once: bool = False  # or else for each row of tiles
    shrinks_tiles: bool = False  # on a grid, to the part of C that a core has
    share: float = 1  # of C that the cube computes


class Family(Units, ABC):
    """The kernels for one problem on one chip. Its footprint is that of the parts that it names."""

    accumulator_part = Accumulator
    equal_fields: tuple[tuple[str, ...], ...] = ()  # sets of a tiling's fields that have one value
    set_up: tuple[str, ...] = ()  # the keys of `launch` that a library's launch adds for it

    def __init_subclass__(cls) -> None:
        FAMILIES.append(cls)

    @classmethod
    @abstractmethod
    def takes(cls, problem: Matmul) -> bool:
        """Whether the problem is one of this family's."""

    @classmethod
    @abstractmethod
    def inputs(cls, problem: Matmul) -> dict[str, Tensor]:
        """The arrays that `execute` takes and the kernel reads. A comes first."""

    @classmethod
    @abstractmethod
    def outputs(cls, problem: Matmul) -> dict[str, Tensor]:
        """The arrays that it writes. One that is an input too is changed in place."""

    @abstractmethod
    def reference(self, arrays: Arrays, product: Product) -> tuple[np.ndarray, np.ndarray]:
        """The numbers that a product's A and B stand for, in plain numpy."""

    @abstractmethod
    def least_work(self) -> Work:
        """What the tuner's bound prices."""

    def choices(self) -> dict[str, tuple[Any, ...]]:
        """The values that a tiling's fields may have, the usual one first. The rest are free."""
        return {}

    @lazy
    def allowed(self) -> dict[str, tuple[Any, ...]]:
        """Its `choices`, which every tiling asks for several times."""
        return self.choices()

    @abstractmethod
    def check(self, schedule: Schedule) -> None:
        """Refuse a tiling that is legal in general, but that these kernels cannot run."""

    @abstractmethod
    def deal(self, schedule: Schedule) -> Tasks:
        """Every task, in the order in which each core runs its own."""

    def share_out(self, tasks: Tasks, schedule: Schedule, every_task: bool) -> Tasks:
        """The vector cores' tasks."""
        return share_out(tasks, schedule, every_task)

    @abstractmethod
    def feeds(self, extents: Extents) -> list[type[Feed]]:
        """What brings the operands to the cube, in the order in which a step loads them."""

    @abstractmethod
    def sinks(self, schedule: Schedule) -> list[type[Sink]]:
        """What takes the sums from L0C to C."""
