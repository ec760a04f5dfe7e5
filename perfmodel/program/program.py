"""A program: the one description that timing, execution and the hazard checker read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perfmodel.compiled import direct
from perfmodel.errors import InputError
from perfmodel.lazy import lazy
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.program.calls import (
    ARGUMENTS,
    CALLS,
    LANES,
    Calls,
    empty_calls,
    in_stages,
    sort_calls,
)
from perfmodel.program.draft import Draft, Tables
from perfmodel.program.expand import Expansion, Source, empty_expansion, expand
from perfmodel.program.rounds import Round, check_numbers, note_accesses
from perfmodel.program.scalar_unit import scalar_unit
from perfmodel.program.storage import Storage
from perfmodel.program.vector import VectorFunction

MAX_INSTRUCTIONS = 20 * 10**9
MAX_DISTINCT_INSTRUCTIONS = 1 << 22  # in all routines together
MAX_CALLS = 1 << 22
_USUAL_ROOM = 1 << 15
_sort_calls, _expand_calls = direct(sort_calls), direct(expand)


@dataclass
class Program:
    """Each core runs a list of calls; a call is a routine and the origins that it adds in GM.

    Cores are numbered by kind: all the cube cores, then each one's first vector core, then each
    one's second. `isa` gives the columns of the tables, and `walk` the order of their rows.
    """

    hw: Hardware
    cube_cores: int
    core_count: int
    draft: Draft
    tables: Tables
    storage_table: np.ndarray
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
    set_up: tuple[str, ...]  # the keys of `launch` that a library's launch adds for it
    ranks: int  # the chips that run it: 1 unless it has rounds

    @lazy
    def storages(self) -> list[Storage]:
        return self.draft.storages(self.tables)

    @lazy
    def rounds(self) -> list[Round]:
        """The link pipe's instructions."""
        rows = zip(self.tables.rounds.tolist(), self.draft.round_lines, strict=True)
        return [Round.from_row(row, self.storages, line) for row, line in rows]

    @property
    def buffer_bytes(self) -> list[int]:
        """By level."""
        return self.tables.sizes[1 : 1 + len(isa.LEVELS)].tolist()

    def core_name(self, core: int) -> str:
        """The name that the vendor's simulator gives a core."""
        kind, cube = divmod(core, self.cube_cores)
        return f"core{cube}.veccore{kind - 1}" if kind else f"core{cube}.cubecore0"


def link(draft: Draft, values: Sequence[Any] = ()) -> Program:
    """Fill a draft's gaps with these values, and expand its calls into routines."""
    tables, columns = draft.tables(values), draft.columns(values)
    cube_cores = tables.sizes.item(0)
    calls, out = _expand(draft, tables, columns, cube_cores)
    routines, rows, operands, _, total = out.totals.tolist()
    if total > MAX_INSTRUCTIONS:
        raise InputError(
            f"the kernel has {total:.3g} instructions; the limit is {MAX_INSTRUCTIONS:.0e}. "
            "Use a smaller m, n or k, or larger tiles"
        )
    if draft.lines:  # a user's kernel
        check_numbers(len(tables.rounds), out.instructions[:rows])
    if draft.ranks > 1:
        note_accesses(tables.rounds, tables.storages)
    instructions, boxes, shifts = (
        out.instructions[:rows],
        out.operands[:operands],
        out.shifts[:operands],
    )
    if rows <= _USUAL_ROOM:  # the next program then finds its room in the processor's caches
        instructions, boxes, shifts = instructions.copy(), boxes.copy(), shifts.copy()
    return Program(
        draft.hw, cube_cores, cube_cores * draft.kinds_of_core, draft, tables, tables.storages,
        draft.functions, instructions, boxes, shifts,
        out.routines[: routines + 1], calls.bodies, calls.arguments, calls.starts, total,
        draft.lines, draft.set_up, draft.ranks,
    )  # fmt: skip


def _expand(
    draft: Draft, tables: Tables, columns: list[np.ndarray], cube_cores: int
) -> tuple[Calls, Expansion]:
    source = Source(tables.operands, tables.bodies, tables.storages, draft.hw.l2.fill)
    for room in (_USUAL_ROOM, MAX_DISTINCT_INSTRUCTIONS):  # pages never written cost nothing
        calls = _gather_calls(draft, tables.bodies, columns, cube_cores)
        out = empty_expansion(calls, len(draft.slots), room)
        unit = scalar_unit(tables.code, draft.slots, draft.registers)
        if _expand_calls(source, unit, calls, out):
            return calls, out
    raise too_many_distinct()


def too_many_distinct() -> InputError:
    return InputError(
        f"the kernel's distinct tiles take more than the limit of {MAX_DISTINCT_INSTRUCTIONS} "
        "instructions; use larger tiles"
    )


def _gather_calls(
    draft: Draft, bodies: np.ndarray, columns: list[np.ndarray], cube_cores: int
) -> Calls:
    count = sum(bodies[:, CALLS].tolist())
    if count > MAX_CALLS:
        raise InputError(f"the kernel has {count} calls; the limit is {MAX_CALLS}")
    calls = empty_calls(count, draft.arguments, cube_cores * draft.kinds_of_core)
    joined = np.concatenate(columns or [calls.bodies], dtype=np.int32)
    if (body := _sort_calls(bodies, joined, cube_cores, calls)) >= 0:
        listed = columns[body + bodies[:body, ARGUMENTS].sum()]
        launched = cube_cores * max(bodies[body, LANES], 1)
        raise InputError(f"a body is given core {listed.max()}; {launched} are launched")
    return calls if draft.stages is None else in_stages(calls, draft.stages)
