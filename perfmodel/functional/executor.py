"""Running a program for its values, in an order that its flags allow."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import prod

import numpy as np
from threadpoolctl import threadpool_limits

from perfmodel.errors import HazardError, InputError
from perfmodel.functional.core import Cores, Operand
from perfmodel.functional.memory import Memory, Plain, blank, holding
from perfmodel.host import usable_cores
from perfmodel.problem.rounding import keep_mantissa, narrow, widen
from perfmodel.program import isa
from perfmodel.program.order import Order, find_order
from perfmodel.program.program import Program
from perfmodel.program.walk import offset

_BYTES_PER_STEP = 64
_WORTH_THREADS = 1 << 20  # elements in a program's tensors


def check_memory(program: Program, copies: float = 2) -> None:
    """Refuse a run whose tensors, in `copies` float32 copies, would not fit this machine."""
    needed = 4 * copies * _elements(program) + _BYTES_PER_STEP * program.instruction_count
    if hasattr(os, "sysconf"):
        present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if needed > present:
            raise InputError(
                f"computing the values needs {needed / 2**30:.1f} GiB of memory, and this machine "
                f"has {present / 2**30:.1f}; use a smaller m, n or k, or time it without them"
            )


def _elements(program: Program) -> int:
    return sum(prod(s.shape) for s in program.storages if s.level == isa.GM)


def run_program(
    program: Program, inputs: Mapping[str, np.ndarray], order: Order | None = None
) -> dict[str, np.ndarray]:
    """The tensors that the program writes. All arrays are logical planes × rows × columns."""
    order = order or find_order(program)
    if len(order.stuck):
        raise HazardError("deadlock: the program never ends, so it has no values")
    hw, tensors = program.hw, dict[int, Memory]()
    written = program.storage_table[:, isa.IS_WRITTEN]
    for storage in (s for s in program.storages if s.level == isa.GM):
        if storage.role != "input":
            tensors[storage.index] = blank(storage, hw)
            continue
        values = inputs[storage.name]
        if written[storage.index]:
            values = values.copy()
        elif storage.dtype.name == "hf32":
            values = keep_mantissa(values, hw.cube.hf32_mantissa_bits, nearest=True)
        tensors[storage.index] = holding(
            storage, values if written[storage.index] else widen(values), hw
        )

    _Run(program, order, tensors).all_rounds()
    results = {}
    for storage in program.storages:
        if storage.role == "output" or (storage.role == "input" and written[storage.index]):
            memory = tensors[storage.index]
            whole = (
                memory.array
                if isinstance(memory, Plain)
                else memory.read((0, 0, 0, *storage.shape))
            )
            results[storage.name] = narrow(whole, storage.dtype)
    return results


class _Run:
    """Between two barriers the cube cores share nothing that they write, so threads take them."""

    def __init__(self, program: Program, order: Order, tensors: dict[int, Memory]) -> None:
        self.program, self.order = program, order
        self.cores: list[Cores | None] = [
            Cores(program, tensors) for _ in range(program.cube_cores)
        ]
        self.decoded: dict[int, tuple[int, int, int, list[Operand], list[tuple[int, int]]]] = {}
        self.stop = threading.Event()

    def all_rounds(self) -> None:
        threads = min(usable_cores(), self.program.cube_cores)
        if threads == 1 or _elements(self.program) < _WORTH_THREADS:
            for steps in self._rounds():
                list(map(self._run, steps))
            return
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            try:
                for steps in self._rounds():
                    list(pool.map(self._run, steps))
            finally:
                self.stop.set()

    def _rounds(self) -> list[list[tuple[np.ndarray, bool]]]:
        """For each round and cube core: its work, and whether that is its last."""
        order, cube_cores = self.order, self.program.cube_cores
        is_work = isa.is_work(self.program.instructions[:, isa.OP])
        rounds = []
        for start, stop in pairwise(order.rounds):
            steps = order.sequence[start:stop]
            steps = steps[is_work[order.rows[steps]]]
            changes = np.flatnonzero(np.diff(order.cores[steps] % cube_cores)) + 1
            parts = np.split(steps, changes) if len(steps) else []
            rounds.append([(part, stop == len(order.sequence)) for part in parts])
        return rounds

    def _decode(self, row: int) -> tuple[int, int, int, list[Operand], list[tuple[int, int]]]:
        op, _, value, detail, first, count, *_ = self.program.instructions[row].tolist()
        table = self.program.operands[first : first + count].tolist()
        operands = [(self.program.storages[o[isa.STORAGE]], tuple(o[isa.PLANE :])) for o in table]
        shifted = [(i, first + i) for i, o in enumerate(operands) if o[0].level == isa.GM]
        self.decoded[row] = op, value, detail, operands, shifted
        return self.decoded[row]

    def _run(self, work: tuple[np.ndarray, bool]) -> None:
        (steps, is_last), order, program = work, self.order, self.program
        kinds, cubes = np.divmod(order.cores[steps], program.cube_cores)
        cores = self.cores[cubes[0]]
        assert cores
        columns = order.rows[steps], order.turns[steps], order.calls[steps], (kinds - 1).clip(0)
        with np.errstate(all="ignore"):
            for row, turn, call, cores.vector_core in np.transpose(columns).tolist():
                if self.stop.is_set():
                    return
                op, value, detail, operands, shifted = self.decoded.get(row) or self._decode(row)
                if shifted:
                    operands, tables = (
                        operands.copy(),
                        (program.operands, program.shifts, program.call_origins[call]),
                    )
                    for index, at in shifted:
                        storage, box = operands[index]
                        plane, top, left = (offset(*tables, at, axis, turn) for axis in range(3))
                        operands[index] = storage, (plane, top, left, *box[3:])
                Cores.HANDLERS[op](cores, row, value, detail, operands)
        if is_last:
            self.cores[cubes[0]] = None  # frees its buffers
