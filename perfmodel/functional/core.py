"""One cube core and its vector cores, running instructions on their buffers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from perfmodel.errors import InputError
from perfmodel.functional.memory import Box, Memory, Plain, blank
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.problem.rounding import keep_mantissa, narrow
from perfmodel.program import isa
from perfmodel.program.listing import describe_instruction
from perfmodel.program.program import Program
from perfmodel.program.storage import Storage

Operand = tuple[Storage, Box]
_EXACT_K = 1024  # float32 sums this many int8 products exactly


class Cores:
    """The on-chip state of one cube core and its vector cores."""

    def __init__(self, program: Program, tensors: dict[int, Memory]) -> None:
        self.program, self.hw, self.tensors = program, program.hw, tensors
        self.buffers: dict[tuple[int, int], Memory] = {}
        self.vector_core = 0  # the one that the current instruction runs on
        # The same few boxes recur, and finding their views takes longer than using them.
        self.loads: dict[tuple[Operand, ...], Callable[[], None]] = {}
        self.tiles: dict[tuple[Operand, ...], list[np.ndarray]] = {}
        self.product: np.ndarray = np.empty((0, 0), np.float32)

    def memory(self, storage: Storage, vector_core: int = 0, transposed: bool = False) -> Memory:
        if storage.level == isa.GM:
            return self.tensors[storage.index]
        key = storage.index, (vector_core or self.vector_core) if storage.level == isa.UB else 0
        if key not in self.buffers:
            self.buffers[key] = blank(storage, self.hw, transposed)
        return self.buffers[key]

    def read(self, operand: Operand) -> np.ndarray:
        return self.memory(operand[0]).read(operand[1])

    def _tile(self, operand: Operand) -> np.ndarray:
        """A view of a box's first plane, which is empty where a bias is absent."""
        planes = self.read(operand)
        return planes[0] if len(planes) else planes

    def _store(self, operand: Operand, values: np.ndarray, vector_core: int = 0) -> None:
        storage, box = operand
        rounded = narrow(values, storage.dtype, self.hw.fixpipe.saturate)
        self.memory(storage, vector_core).write(box, rounded)

    def _copy(self, row: int, value: int, detail: int, operands: list[Operand]) -> None:
        if known := self.loads.get(key := tuple(operands)):
            known()
            return
        (to, box), (origin, source_box) = operands
        source = self.memory(origin)
        destination = self.memory(to, transposed=to.level != isa.UB and origin.layout == isa.ZN)
        if isinstance(source, Plain) and to.level in (isa.GM, isa.UB):
            destination.write(box, source.window(source_box))
        elif isinstance(destination, Plain):
            load = source.reader(source_box, destination.window(box))
            load()
            if origin.level == isa.L1:
                self.loads[key] = load
        else:
            destination.write(box, source.read(source_box), pad=True)

    def _fill(self, row: int, value: int, detail: int, operands: list[Operand]) -> None:
        self.memory(operands[0][0]).write(operands[0][1], 0)

    def _mmad(self, row: int, init: int, detail: int, operands: list[Operand]) -> None:
        if (key := tuple(operands)) not in self.tiles:
            self.tiles[key] = [self._tile(operand) for operand in operands]
        c, a, b, *others = self.tiles[key]
        if len(others) > 1:
            a_scale, b_scale, *others = others
            a = a * a_scale.repeat(MX_BLOCK, axis=1)[:, : a.shape[1]]
            b = b * b_scale.repeat(MX_BLOCK, axis=0)[: len(b)]
        if init:
            c[...] = others[0] if others and others[0].size else 0
        if c.dtype == np.int32:
            for k in range(0, len(b), _EXACT_K):
                c += (a[:, k : k + _EXACT_K] @ b[k : k + _EXACT_K]).astype(np.int32)
            return
        if self.product.shape != c.shape:
            self.product = np.empty(c.shape, np.float32)
        c += np.matmul(a, b, out=self.product)

    def _fixpipe(self, row: int, atomic: int, detail: int, operands: list[Operand]) -> None:
        writes = self.program.instructions[row, isa.WRITES]
        values = self.read(operands[writes])
        if writes == 2:
            split = operands[0][1][4]
            self._store(operands[0], values[:, :split])
            self._store(operands[1], values[:, split:], vector_core=1)
            return
        if len(operands) > 2:
            scale = keep_mantissa(self.read(operands[2]), self.hw.fixpipe.scale_mantissa_bits)
            values = values.astype(np.float32, copy=False) * scale
        if detail & isa.RELU:
            values = values.clip(0, None)
        if atomic:
            values = self.read(operands[0]) + values
        self._store(operands[0], values, detail // isa.SECOND_CORE)

    def _compute(self, row: int, value: int, function: int, operands: list[Operand]) -> None:
        values = self.program.functions[function].apply(*map(self.read, operands[1:]))
        try:
            self._store(operands[0], np.asarray(values))
        except ValueError as error:
            raise InputError(f"`{describe_instruction(self.program, row)}`: {error}") from None

    HANDLERS = (_copy, _fill, _mmad, _fixpipe, _compute)  # by opcode
