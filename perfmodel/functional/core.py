"""One cube core and its vector cores, running instructions on their buffers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from perfmodel.errors import InputError
from perfmodel.functional.memory import Box, Fractals, Plain, blank
from perfmodel.functional.overlap import Overlapping, blank_bytes
from perfmodel.machine.topology import MEMORIES
from perfmodel.problem.mx import scale_up
from perfmodel.problem.rounding import keep_mantissa, lane_type, narrow
from perfmodel.program import isa
from perfmodel.program.flags import owning_core
from perfmodel.program.listing import describe_instruction
from perfmodel.program.program import Program
from perfmodel.program.storage import Storage

Memory = Plain | Fractals | Overlapping
Operand = tuple[Storage, Box]
_EXACT_K = 1024  # float32 sums this many int8 products exactly


class Instruction(NamedTuple):
    row: int
    op: int
    value: int
    detail: int
    operand_count: int
    writes: int


class Cluster:
    """The on-chip state of one cube core and its vector cores."""

    def __init__(
        self, program: Program, number: int, tensors: dict[int, Memory], overlaps: np.ndarray
    ) -> None:
        self.program, self.hw, self.number = program, program.hw, number
        self.overlaps = overlaps  # by storage
        self.core = number  # the one that the current instruction runs on
        self.memories = {(index, 0): memory for index, memory in tensors.items()}
        self.bytes: dict[tuple[int, int], np.ndarray] = {}  # by level and owner
        # The same few boxes recur, and finding their views takes longer than using them.
        self.loads: dict[tuple[Operand, ...], Callable[[], None]] = {}
        self.tiles: dict[tuple[Operand, ...], list[np.ndarray]] = {}
        self.product: np.ndarray = np.empty((0, 0), np.float32)

    def run(self, instruction: Instruction, operands: list[Operand]) -> None:
        self.HANDLERS[instruction.op](self, instruction, operands)

    def memory(self, storage: Storage, vector_core: int = 0, transposed: bool = False) -> Memory:
        kind, cubes = MEMORIES[storage.level].owner, self.program.cube_cores
        owner = owning_core(kind, self.number, self.core, vector_core, cubes)
        if (key := (storage.index, owner)) in self.memories:
            return self.memories[key]
        memory: Memory
        if self.overlaps[storage.index]:
            if (storage.level, owner) not in self.bytes:
                self.bytes[storage.level, owner] = blank_bytes(storage.level, self.hw)
            memory = Overlapping(self.bytes[storage.level, owner], storage, self.hw)
        elif storage.base == storage.index:
            memory = blank(storage, self.hw, transposed)
        else:
            base = self.memory(self.program.storages[storage.base], vector_core)
            assert not isinstance(base, Overlapping)
            memory = base.every(storage.steps)
        self.memories[key] = memory
        return memory

    def read(self, operand: Operand) -> np.ndarray:
        return self.memory(operand[0]).read(operand[1])

    def _store(self, operand: Operand, values: np.ndarray, vector_core: int = 0) -> None:
        storage, box = operand
        rounded = narrow(values, storage.dtype, self.hw.fixpipe.saturate)
        self.memory(storage, vector_core).write(box, rounded)

    def _copy(self, instruction: Instruction, operands: list[Operand]) -> None:
        turns = instruction.detail & isa.TRANSPOSE
        if not turns and (known := self.loads.get(key := tuple(operands))):
            known()
            return
        (to, box), (origin, source_box) = operands
        source = self.memory(origin)
        destination = self.memory(to, transposed=to.level != isa.UB and origin.transposed)
        if instruction.value:
            self._store(operands[0], self.read(operands[0]) + source.read(source_box))
        elif turns or not isinstance(destination, Plain) or isinstance(source, Overlapping):
            values = source.read(source_box)
            destination.write(
                box, values.swapaxes(1, 2) if turns else values, pad=to.level == isa.L1
            )
        elif isinstance(source, Plain) and to.level in (isa.GM, isa.UB):
            destination.write(box, source.window(source_box))
        else:
            load = source.reader(source_box, destination.window(box))
            load()
            if origin.level == isa.L1:
                self.loads[key] = load

    def _fill(self, instruction: Instruction, operands: list[Operand]) -> None:
        self.memory(operands[0][0]).write(operands[0][1], 0)

    def _mmad(self, instruction: Instruction, operands: list[Operand]) -> None:
        tiles = self.tiles.get(key := tuple(operands))
        if tiles is None:  # a bias that is absent has no planes
            tiles = [planes[0] if len(planes) else planes for planes in map(self.read, operands)]
            if not any(s.level == isa.GM or self.overlaps[s.index] for s, _ in operands):
                self.tiles[key] = tiles
        c, a, b, *others = tiles
        if len(others) > 1:
            a_scale, b_scale, *others = others
            a, b = scale_up(a, a_scale), scale_up(b.T, b_scale.T).T
        if instruction.value:
            c[...] = others[0] if others and others[0].size else 0
        if c.dtype == np.int32:
            for k in range(0, len(b), _EXACT_K):
                c += (a[:, k : k + _EXACT_K] @ b[k : k + _EXACT_K]).astype(np.int32)
        else:
            if self.product.shape != c.shape:
                self.product = np.empty(c.shape, np.float32)
            c += np.matmul(a, b, out=self.product)
        if self.overlaps[operands[0][0].index]:
            self._store(operands[0], c)

    def _fixpipe(self, instruction: Instruction, operands: list[Operand]) -> None:
        values, detail = self.read(operands[instruction.writes]), instruction.detail
        if instruction.writes == 2:
            for vector_core, share in enumerate(isa.share_out(values, operands[0][1][3:])):
                if share.size:
                    self._store(operands[vector_core], share, vector_core)
            return
        if len(operands) > 2:
            scale = keep_mantissa(self.read(operands[2]), self.hw.fixpipe.scale_mantissa_bits)
            values = values.astype(np.float32, copy=False) * scale
        if detail & isa.RELU:
            values = values.clip(0, None)
        if detail & isa.TRANSPOSE:
            values = values.swapaxes(1, 2)
        if instruction.value:
            values = self.read(operands[0]) + values
        self._store(operands[0], values, isa.vector_core_of(detail, 0))

    def _compute(self, instruction: Instruction, operands: list[Operand]) -> None:
        function, sources = self.program.functions[instruction.detail], []
        for operand in operands[instruction.writes :]:
            dtype, values = operand[0].dtype, self.read(operand)
            keeps_type = function.keeps_integers and dtype.is_integer
            sources.append(values.astype(lane_type(dtype)) if keeps_type else values)
        try:
            results = function.apply(*sources)
            results = results if isinstance(results, tuple) else (results,)
            # One of several may be a source that another is about to overwrite.
            results = [np.array(result, copy=len(results) > 1 or None) for result in results]
            for operand, values in zip(operands[: instruction.writes], results, strict=True):
                if function.reduced_axes and values.shape[1] == operand[1][5] == 1:
                    values = values.swapaxes(1, 2)  # one for each row, without `keepdims`
                self._store(operand, values)
        except ValueError as error:
            text = describe_instruction(self.program, instruction.row)
            raise InputError(f"`{text}`: {error}") from None

    HANDLERS = (_copy, _fill, _mmad, _fixpipe, _compute)  # by opcode
