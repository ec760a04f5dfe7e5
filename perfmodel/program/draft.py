"""A draft: a kernel's bodies as tables, before any call is run.

A kernel that was written with stand-ins (see `replay`) leaves gaps in its draft, where its extents
and the columns of its calls go. One draft then serves every kernel of that structure.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from operator import itemgetter
from struct import pack
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perfmodel.errors import InputError
from perfmodel.program import isa
from perfmodel.program.calls import BODY_WIDTH
from perfmodel.program.rounds import ROUND_WIDTH
from perfmodel.program.storage import Storage
from perfmodel.replay import Gap, kept, replayed

if TYPE_CHECKING:
    from perfmodel.program.kernel import Kernel

_count = replayed(len)


class Tables(NamedTuple):
    """A draft with its gaps filled."""

    code: np.ndarray
    operands: np.ndarray
    bodies: np.ndarray
    storages: np.ndarray
    sizes: np.ndarray  # the cube cores, and each level's bytes
    rounds: np.ndarray


class Draft:
    def __init__(self, kernel: Kernel) -> None:
        self.hw, self.functions, self.declared = kernel.hw, kernel.functions, kernel.storages
        self.kinds_of_core = 1 + kernel.hw.cores.vector_per_cube * kernel.uses_vector_cores
        self.cube_types = tuple([s.dtype.family * (s.level == isa.L0A) for s in kernel.storages])
        self.set_up = kernel.set_up
        self.slots = np.array([counter.slots for counter in kernel.counters], np.int64)
        self.registers = max([body.registers for body in kernel.bodies], default=0)
        self.arguments = max([len(body.arguments) for body in kernel.bodies], default=0)
        self.lines: dict[int, str] = {}
        stages = [body.stage for body in kernel.bodies]
        self.stages = np.array(stages) if any(stages) else None
        rounds = kernel.links.rounds if kernel.links else []
        self.ranks = kernel.links.ranks if kernel.links and rounds else 1
        self.round_lines = [round.line for round in rounds]
        self._columns = [kept(c) for body in kernel.bodies for c in (body.cores, *body.arguments)]

        code, bodies = self._join_bodies(kernel)
        storages = [number for storage in kernel.storages for number in storage.row()]
        numbers: list[Any] = []
        self._parts = []
        for part in (
            code,
            kernel.operands,
            bodies,
            storages,
            [kernel.cores, *kernel.used],
            [number for round in rounds for number in round.row()],
        ):
            self._parts.append(slice(len(numbers), len(numbers) + len(part)))
            numbers += part
        gaps, steps = [], []
        for place in [place for place, number in enumerate(numbers) if type(number) is not int]:
            number = numbers[place] = kept(numbers[place])
            if type(number) is Gap:
                gaps.append(place)
                steps.append(number.step)
                numbers[place] = 0
        if len(gaps) == 1:  # `itemgetter` gives a tuple only for several
            gaps, steps = 2 * gaps, 2 * steps
        self._gaps, self._numbers = np.array(gaps, np.intp), np.array(numbers, np.int64)
        self._take, self._format = itemgetter(*steps or [0]), f"{len(steps)}q"

    def _join_bodies(self, kernel: Kernel) -> tuple[list[int], list[int]]:
        code: list[int] = []
        bodies: list[int] = []
        for body in kernel.bodies:
            if body.open_blocks:
                raise InputError("a `repeat` was left with `break`; use `when` to skip steps")
            start = len(code) // isa.CODE_WIDTH
            code += body.code
            lanes = kernel.hw.cores.vector_per_cube * body.on_vector
            bodies += (start, len(code) // isa.CODE_WIDTH, body.keyed)
            bodies += (_count(body.cores), len(body.arguments), lanes)
            self.lines.update((start + row, line) for row, line in body.lines.items())
        return code, bodies

    def tables(self, values: Sequence[Any]) -> Tables:
        numbers = self._numbers.copy()
        if self._gaps.size:  # packing them is twice as fast as numpy's reading of a list
            packed = pack(self._format, *self._take(values))
            numbers[self._gaps] = np.frombuffer(packed, np.int64)
        code, operands, bodies, storages, sizes, rounds = self._parts
        return Tables(
            numbers[code].reshape(-1, isa.CODE_WIDTH),
            numbers[operands].reshape(-1, isa.OPERAND_WIDTH),
            numbers[bodies].reshape(-1, BODY_WIDTH),
            numbers[storages].reshape(-1, isa.STORAGE_WIDTH),
            numbers[sizes],
            numbers[rounds].reshape(-1, ROUND_WIDTH),
        )

    def columns(self, values: Sequence[Any]) -> list[np.ndarray]:
        """Each body's cores, and then its arguments."""
        return [values[c.step] if type(c) is Gap else c for c in self._columns]

    def storages(self, tables: Tables) -> list[Storage]:
        """The tensors and buffers that were declared, with these tables' extents."""
        storages = [copy(storage) for storage in self.declared]
        for storage, row in zip(storages, tables.storages.tolist(), strict=True):
            storage.table = storages
            storage.address, storage.size, storage.slots, storage.gap = row[isa.ADDRESS :]
            storage.shape = tuple(row[isa.SHAPE : isa.SHAPE + 3])
            storage.strides = tuple(row[isa.STRIDE : isa.STRIDE + 3])
        return storages
