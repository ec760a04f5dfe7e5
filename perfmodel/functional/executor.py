"""Running a program for its values, in an order that its flags allow."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod

import numpy as np
from threadpoolctl import threadpool_limits

from perfmodel.errors import HazardError, InputError
from perfmodel.functional.core import Cluster, Instruction, Memory
from perfmodel.functional.deferred import due, empty_backlog, tables_of
from perfmodel.functional.memory import Fractals, Plain, blank, holding
from perfmodel.host import usable_cores
from perfmodel.problem.rounding import keep_mantissa, narrow, widen
from perfmodel.program import isa
from perfmodel.program.addresses import overlap_groups
from perfmodel.program.order import Order
from perfmodel.program.program import Program
from perfmodel.program.storage import Storage

Phase = dict[int, list[np.ndarray]]  # each cluster's work between two barriers, in batches
MAX_STEPS = 10**8
_BYTES_PER_STEP = 20
_WORTH_THREADS = 1 << 20  # elements in a program's tensors


def check_memory(program: Program, copies: float = 2) -> None:
    """Refuse a run whose tensors, in `copies` float32 copies, would not fit this machine."""
    needed = (
        program.ranks * 4 * copies * _elements(program)
        + _BYTES_PER_STEP * program.instruction_count
    )
    if program.rounds:  # all ranks' cores are part-way through at once
        needed += program.ranks * program.cube_cores * 4 * sum(program.buffer_bytes)
    if hasattr(os, "sysconf"):
        present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if needed > present:
            raise InputError(
                f"computing the values{f' of {program.ranks} ranks' * (program.ranks > 1)} "
                f"needs {needed / 2**30:.1f} GiB of memory, and this machine "
                f"has {present / 2**30:.1f}; use a smaller m, n or k, or time it without them"
            )


def _elements(program: Program) -> int:
    return sum(prod(s.shape) for s in program.storages if s.role)


def run_program(program: Program, given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The tensors that the program writes, from its inputs and any outputs' starting values. All
    arrays are logical planes × rows × columns."""
    (phases,), run = phases_of(program), Run(program, given)
    run.all_phases(phases, are_last=True)
    return run.results()


def _starting(
    program: Program, tensor: Storage, given: Mapping[str, np.ndarray]
) -> Plain | Fractals:
    if tensor.role != "input" and tensor.name not in given:
        return blank(tensor, program.hw)
    values = given[tensor.name]
    if program.storage_table[tensor.index, isa.IS_WRITTEN]:
        return holding(tensor, values.copy(), program.hw)
    if tensor.dtype.name == "hf32":
        values = keep_mantissa(values, program.hw.cube.hf32_mantissa_bits, nearest=True)
    return holding(tensor, widen(values), program.hw)


def phases_of(program: Program) -> list[list[Phase]]:
    """Those before each round of the link pipe, and those after the last."""
    order, is_work = (
        Order(program, MAX_STEPS, "running"),
        isa.is_work(program.instructions[:, isa.OP]),
    )
    phases: list[list[Phase]] = [[{}]]
    for cluster, steps in order:
        if cluster is not None:
            phases[-1][-1].setdefault(cluster, []).append(steps[is_work[steps["row"]]])
        elif len(steps):
            phases[-1].append({})
        else:
            phases.append([{}])
    if len(order.waiting()):
        raise HazardError("deadlock: the program never ends, so it has no values")
    return phases


def adds_atomically(program: Program) -> np.ndarray:
    """Which instructions do."""
    ops = program.instructions[:, isa.OP]
    return ((ops == isa.COPY) | (ops == isa.FIX)) & (program.instructions[:, isa.VALUE] != 0)


class Run:
    """Between two barriers the clusters share nothing that they write, so threads take them. Atomic
    adds are shared, and run on one thread, so that every run rounds them alike."""

    def __init__(self, program: Program, given: Mapping[str, np.ndarray]) -> None:
        self.tensors = {s.index: _starting(program, s, given) for s in program.storages if s.role}
        tensors: dict[int, Memory] = dict(self.tensors)
        self.program, overlaps = program, overlap_groups(program.storages) >= 0
        self.tables = tables_of(program, overlaps)
        self.clusters = {
            number: (Cluster(program, number, tensors, overlaps), empty_backlog(self.tables))
            for number in range(program.cube_cores)
        }
        self.decoded: dict[int, Instruction] = {}
        self.stop = threading.Event()

    def results(self) -> dict[str, np.ndarray]:
        written, results = self.program.storage_table[:, isa.IS_WRITTEN], {}
        for storage in self.program.storages:
            if storage.role == "output" or (storage.role == "input" and written[storage.index]):
                memory, box = self.tensors[storage.index], (0, 0, 0, *storage.shape)
                whole = memory.array if isinstance(memory, Plain) else memory.read(box)
                results[storage.name] = narrow(whole, storage.dtype)
        return results

    def all_phases(self, phases: list[Phase], are_last: bool) -> None:
        threads = min(usable_cores(), self.program.cube_cores)
        small = _elements(self.program) < _WORTH_THREADS
        if threads == 1 or small or adds_atomically(self.program).any():
            self._each(map, phases, are_last)
            return
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            try:
                self._each(pool.map, phases, are_last)
            except BaseException:
                self.stop.set()
                raise

    def _each(
        self, mapper: Callable[..., Iterable[None]], phases: list[Phase], are_last: bool
    ) -> None:
        for work in phases:
            run = partial(self._run, is_last=are_last and work is phases[-1])
            list(mapper(run, work, work.values()))

    def _run(self, number: int, batches: list[np.ndarray], is_last: bool) -> None:
        storages = self.program.storages
        cluster, backlog = self.clusters.pop(number) if is_last else self.clusters[number]  # frees
        with np.errstate(all="ignore"):
            for steps in batches:
                jobs, boxes = due(self.tables, backlog, steps)
                operands = [(storages[box[0]], box[1:]) for box in boxes.tolist()]
                for cluster.core, row, first in jobs.tolist():
                    if self.stop.is_set():
                        return
                    instruction = self.decoded.get(row) or self._decode(row)
                    cluster.run(instruction, operands[first : first + instruction.operand_count])

    def _decode(self, row: int) -> Instruction:
        op, _, value, detail, _, count, writes, *_ = self.program.instructions[row].tolist()
        self.decoded[row] = Instruction(row, op, value, detail, count, writes)
        return self.decoded[row]
