"""A program: the one description that timing, execution and the hazard checker read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from perfmodel.errors import InputError
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.program.expand import Calls, Expansion, Source, empty_expansion, expand
from perfmodel.program.scalar_unit import scalar_unit
from perfmodel.program.storage import Storage
from perfmodel.program.vector import VectorFunction

if TYPE_CHECKING:
    from perfmodel.program.kernel import Kernel

MAX_INSTRUCTIONS = 20 * 10**9
MAX_DISTINCT_INSTRUCTIONS = 1 << 22  # in all routines together
MAX_CALLS = 1 << 22
_USUAL_ROOM = 1 << 12


@dataclass(slots=True)
class Program:
    """Each core runs a list of calls; a call is a routine and the origins that it adds in GM.

    Cores are numbered by kind: all the cube cores, then each one's first vector core, then each
    one's second. `isa` gives the columns of the tables, and `walk` the order of their rows.
    """

    hw: Hardware
    cube_cores: int
    core_count: int
    storages: list[Storage]
    storage_table: np.ndarray
    buffer_bytes: list[int]  # by level
    functions: list[VectorFunction]
    instructions: np.ndarray
    operands: np.ndarray
    shifts: np.ndarray  # by operand and axis: what each pass of its loop adds to an offset in GM
    routines: np.ndarray  # routine r is instructions[routines[r] : routines[r + 1]]
    call_routines: np.ndarray
    call_origins: np.ndarray
    core_calls: np.ndarray  # core c runs the calls from core_calls[c] up to core_calls[c + 1]
    instruction_count: int  # as run, flags included
    lines: dict[int, str]  # by an instruction's SOURCE
    grouped: bool  # its tiles come from a list of groups, which a library reads as it sets up

    def core_name(self, core: int) -> str:
        """The name that the vendor's simulator gives a core."""
        kind, cube = divmod(core, self.cube_cores)
        return f"core{cube}.veccore{kind - 1}" if kind else f"core{cube}.cubecore0"


def link(kernel: Kernel) -> Program:
    """Gather a kernel's bodies and calls, and expand them into routines."""
    code: list[int] = []
    bodies: list[int] = []
    lines: dict[int, str] = {}
    for body in kernel.bodies:
        if body.open_blocks:
            raise InputError("a `repeat` was left with `break`; use `when` to skip steps")
        start = len(code) // isa.CODE_WIDTH
        code += body.code
        bodies += (start, len(code) // isa.CODE_WIDTH, body.keyed)
        lines.update((start + row, line) for row, line in body.lines.items())
    storages: list[int] = []
    for storage in kernel.storages:
        storages += storage.row()
    source = Source(
        _table(kernel.operands, isa.OPERAND_WIDTH),
        _table(bodies, 3),
        _table(storages, isa.STORAGE_WIDTH),
        kernel.hw.l2.fill,
    )
    calls, out = _expand(kernel, source, _table(code, isa.CODE_WIDTH))
    routines, rows, operands, _, total = out.totals.tolist()
    if total > MAX_INSTRUCTIONS:
        raise InputError(
            f"the kernel has {total:.3g} instructions; the limit is {MAX_INSTRUCTIONS:.0e}. "
            "Use a smaller m, n or k, or larger tiles"
        )
    cores = kernel.cores * (1 + kernel.hw.cores.vector_per_cube * kernel.uses_vector_cores)
    return Program(
        kernel.hw, kernel.cores, cores, kernel.storages, source.storages, kernel.used,
        kernel.functions, out.instructions[:rows], out.operands[:operands], out.shifts[:operands],
        out.routines[: routines + 1], calls.bodies, calls.arguments,
        calls.cores.searchsorted(np.arange(cores + 1, dtype=np.int16)), total, lines,
        kernel.grouped,
    )  # fmt: skip


def _expand(kernel: Kernel, source: Source, code: np.ndarray) -> tuple[Calls, Expansion]:
    slots = np.array([counter.slots for counter in kernel.counters], np.int64)
    registers = max((body.registers for body in kernel.bodies), default=0)
    for room in (_USUAL_ROOM, MAX_DISTINCT_INSTRUCTIONS):  # pages never written cost nothing
        calls = _gather_calls(kernel)
        out = empty_expansion(calls, len(slots), room)
        if expand(source, scalar_unit(code, slots, registers), calls, out):
            return calls, out
    raise too_many_distinct()


def too_many_distinct() -> InputError:
    return InputError(
        f"the kernel's distinct tiles take more than the limit of {MAX_DISTINCT_INSTRUCTIONS} "
        "instructions; use larger tiles"
    )


def _table(rows: list[int], width: int) -> np.ndarray:
    return np.fromiter(rows, np.int64, len(rows)).reshape(-1, width)


def _gather_calls(kernel: Kernel) -> Calls:
    count = sum([len(body.cores) for body in kernel.bodies])
    if count > MAX_CALLS:
        raise InputError(f"the kernel has {count} calls; the limit is {MAX_CALLS}")
    width = 1 + max([len(body.arguments) for body in kernel.bodies], default=0)
    cores, bodies = np.empty(count, np.int16), np.empty(count, np.int32)
    arguments = np.zeros((count, width), np.int32)
    lanes, start = kernel.hw.cores.vector_per_cube, 0
    for index, body in enumerate(kernel.bodies):
        listed, stop = body.cores, start + len(body.cores)
        launched = kernel.cores * (lanes if body.on_vector else 1)
        if kernel.track_lines and len(listed) and not 0 <= listed.min() <= listed.max() < launched:
            raise InputError(f"a body is given core {listed.max()}; {launched} are launched")
        if body.on_vector:
            listed = (1 + listed % lanes) * kernel.cores + listed // lanes
        cores[start:stop], bodies[start:stop] = listed, index
        for column, values in enumerate(body.arguments, 1):
            arguments[start:stop, column] = values
        start = stop
    order = cores.argsort(kind="stable")
    return Calls(cores[order], bodies[order], arguments.take(order, axis=0))
