"""A body's scalar side: its arguments, loops, conditions and slot counters."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from perfmodel.errors import InputError
from perfmodel.program import isa
from perfmodel.program.scalars import LARGEST, Scalar, Span, Value, encode
from perfmodel.replay import replayed


class Counter(NamedTuple):
    """Counts through `slots` values on each core, and runs on from one call to the next."""

    register: int
    slots: int


@replayed
def _column(values: Any, cores: np.ndarray) -> Any:
    """An integer for each call, or one int for all."""
    values = np.asarray(values)
    if values.dtype.kind not in "iub" or (values.shape != cores.shape and values.ndim):
        raise InputError(f"an argument needs {len(cores)} integers, one for each call")
    return values if values.ndim else int(values)


@replayed
def _stages(values: Any, cores: np.ndarray) -> np.ndarray:
    stages = _column(values, cores) + np.zeros(len(cores), np.int64)
    if stages.min(initial=0) < 0:
        raise InputError(f"a stage is {stages.min()}; they are counted from 0")
    return stages


class Control:
    """The part of a body that decides which instructions run, and on what."""

    def __init__(self, cores: np.ndarray, checks_arguments: bool) -> None:
        self.cores, self.checks_arguments = cores, checks_arguments
        self.code: list[int] = []  # rows of isa.CODE_WIDTH, end to end
        self.arguments: list[np.ndarray] = []
        self.keyed = 0  # a bit for each argument that does more than shift a GM address
        self.registers = isa.MAX_COUNTERS + isa.MAX_ARGUMENTS
        self.open_blocks: list[int] = []
        self.stage = 0  # the argument that has its calls' stages, if any

    def argument(self, values: Any) -> Value:
        """A number that differs from call to call: give one for each call, or one for all."""
        if isinstance(values, int) and type(values) is not bool:
            return values
        values = _column(values, self.cores)
        if not isinstance(values, np.ndarray):
            return values
        if self.checks_arguments and values.size:
            for value in (int(values.min()), int(values.max())):
                if abs(value) > LARGEST:
                    raise InputError(f"an argument is {value}; the limit is ±{LARGEST}")
        self.arguments.append(values)
        column = len(self.arguments)
        if column >= isa.MAX_ARGUMENTS:
            raise InputError(f"a body takes at most {isa.MAX_ARGUMENTS - 1} arguments")
        return Scalar(self, isa.MAX_COUNTERS + column, column)

    def in_stages(self, stages: Any) -> None:
        """Give each call a stage. A core runs its calls stage by stage, whatever their bodies. A
        body without stages still runs after all that were opened before it."""
        self.argument(_stages(stages, self.cores))
        self.stage = len(self.arguments)

    def compute(self, op: int, left: int, right: int, origin: int = 0) -> Scalar:
        register = self.registers
        self.registers += 1
        self.code += (op, register, left, right, 0, 0, 0)
        return Scalar(self, register, origin)

    def repeat(self, total: Value, size: int) -> Iterator[Span]:
        """Walk `total` in steps of `size`. The last is short. The `for` block is written once
        and runs many times."""
        if type(size) is Scalar or size < 1:
            raise InputError("the step of a repeat is a positive int")
        if type(total) is int and 0 < total <= size:
            yield Span(0, total)
            return
        register = self.registers
        self.registers += 2
        start = self._open(isa.REPEAT, register, encode(total), encode(size))
        whole = type(total) is int and total % size == 0
        yield Span(Scalar(self, register), size if whole else Scalar(self, register + 1))
        self.code += (isa.AGAIN, (len(self.code) - start) // isa.CODE_WIDTH, 0, 0, 0, 0, 0)
        self._close()

    def when(self, condition: Value) -> Control:
        """`with body.when(x == 0):` runs its block only where the condition is not zero."""
        known = type(condition) is not Scalar
        if known and condition:
            self.open_blocks.append(-1)
        else:
            self._open(isa.WHEN, 0, 0 if known else encode(condition), 0)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._close()

    def _open(self, op: int, register: int, left: int, right: int) -> int:
        start = len(self.code)
        self.code += (op, register, left, right, 0, 0, 0)
        self.open_blocks.append(start)
        return start

    def _close(self) -> None:
        start = self.open_blocks.pop()
        if start >= 0:
            self.code[start + 4] = (len(self.code) - start) // isa.CODE_WIDTH

    def advance(self, counter: Counter) -> Value:
        """Move a counter on to its next slot, starting with slot 0, and return that slot."""
        if counter.slots == 1:
            return 0
        return self.compute(isa.ADVANCE, counter.register, counter.slots)

    def current(self, counter: Counter) -> Value:
        """The slot that a counter is at, whenever the value is used."""
        return Scalar(self, counter.register) if counter.slots > 1 else 0
