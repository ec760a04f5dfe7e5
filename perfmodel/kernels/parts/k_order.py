"""The order in which a task takes its L1 steps: from the start of K, or shuffled."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts.tasks import Task, Tasks
from perfmodel.kernels.schedule import Schedule
from perfmodel.program.scalars import Span, Value, maximum, minimum


def shuffle(tasks: Tasks, s: Schedule) -> None:
    """Core c starts at step c and wraps round, so that the cores that share a stripe read different
    parts of it at any moment. The short step at the end of K then falls anywhere."""
    steps = np.maximum(ceil_div(tasks.k, s.step), 1)
    tasks.first_k = tasks.core % steps * s.step


class KOrder:
    """A step's offset counts the K that comes before it in time, in whole steps."""

    def __init__(self, task: Task, s: Schedule) -> None:
        self.task, self.step, self.shuffled = task, s.step, s.tiling.k_shuffle
        self.may_be_empty = s.problem.split_on == "k"

    @property
    def depth(self) -> Value:
        """A group with no K still takes one step, whose empty MMAD clears the accumulator."""
        return maximum(self.task.k, 1) if self.may_be_empty else self.task.k

    def __iter__(self) -> Iterator[Span]:
        body = self.task.body
        if not self.shuffled:
            return body.repeat(self.depth, self.step)
        turns = body.repeat(round_up(self.depth, self.step), self.step)
        return (self.at(turn.offset) for turn in turns)

    def at(self, offset: Value) -> Span:
        return Span(offset, minimum(self.depth - self._place(offset), self.step))

    def in_k(self, step: Span) -> Span:
        """The K of the task that a step covers."""
        size = minimum(step.size, self.task.k) if self.may_be_empty else step.size
        return Span(self._place(step.offset), size)

    def _place(self, offset: Value) -> Value:
        if not self.shuffled:
            return offset
        whole, moved = round_up(self.depth, self.step), offset + self.task.first_k
        return moved - (moved >= whole) * whole
