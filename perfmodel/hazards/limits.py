"""What is wrong with an instruction by itself, in whatever order it runs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.hazards.words import Hazard, quote, source
from perfmodel.machine.topology import IN_CLUSTER, IN_CORE, MEMORIES
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.program import isa
from perfmodel.program.program import Program
from perfmodel.program.storage import fractal_columns

Finding = tuple[str, np.ndarray, str]  # a kind, the instructions at fault, and the rule
_EXTENTS = slice(isa.PLANES, isa.COLUMNS + 1)
_MATRIX = slice(isa.ROWS, isa.COLUMNS + 1)


def beyond_limits(program: Program) -> list[Hazard]:
    found: dict[tuple[str, str], Hazard] = {}
    for check in (_flag_ids, _mmads, _fixpipes, _vector_functions, _fractal_corners):
        for kind, rows, rule in check(program):
            firsts = np.unique(program.instructions[rows, isa.SOURCE], return_index=True)[1]
            for row in rows[firsts].tolist():
                if (key := (source(program, row), rule)) not in found:
                    found[key] = Hazard(kind, f"{quote(program, row)}: {rule}")
    return list(found.values())


def _rows(program: Program, op: int) -> np.ndarray:
    return np.flatnonzero(program.instructions[:, isa.OP] == op)


def _operand(program: Program, rows: np.ndarray, index: int | np.ndarray) -> np.ndarray:
    return program.operands[program.instructions[rows, isa.FIRST] + index]


def _flag_ids(program: Program) -> Iterator[Finding]:
    ops, ids = program.instructions[:, isa.OP], program.instructions[:, isa.VALUE]
    signals, flags = isa.is_signal(ops), isa.is_set(ops) | isa.is_wait(ops)
    for scope, within in ((IN_CORE, flags & ~signals), (IN_CLUSTER, signals)):
        count = scope.ids(program.hw)
        wrong = np.flatnonzero(within & ((ids < 0) | (ids >= count)))
        yield "overflow", wrong, f"ids are from 0 to {count - 1}"


def _mmads(program: Program) -> Iterator[Finding]:
    rows, most = _rows(program, isa.MMAD), program.hw.cube.max_extent
    a, b = _operand(program, rows, 1)[:, _MATRIX], _operand(program, rows, 2)[:, _MATRIX]
    yield "overflow", rows[(np.maximum(a, b) > most).any(axis=1)], f"m, n and k are at most {most}"
    yield "shape", rows[a[:, 1] != b[:, 0]], "a and b differ in K"
    scaled = program.instructions[rows, isa.COUNT] >= 5  # c, a, b and two scales
    rows, (m, k), n = rows[scaled], a[scaled].T, b[scaled, 1]
    a_scale, b_scale = (
        _operand(program, rows, 3)[:, _MATRIX],
        _operand(program, rows, 4)[:, _MATRIX],
    )
    wrong = (a_scale[:, 0] != m) | (b_scale[:, 1] != n)
    wrong |= np.minimum(a_scale[:, 1], b_scale[:, 0]) < ceil_div(k, MX_BLOCK)
    yield (
        "shape",
        rows[wrong],
        f"each row of a and column of b needs a scale for each {MX_BLOCK} of K",
    )


def _fixpipes(program: Program) -> Iterator[Finding]:
    rows = _rows(program, isa.FIX)
    both = program.instructions[rows, isa.WRITES] == 2
    first, second, whole = (_operand(program, rows[both], at)[:, _EXTENTS] for at in range(3))
    wrong, second = np.ones(len(whole), bool), second.clip(0)
    for axis in np.eye(3, dtype=int)[1:]:
        rest = np.where(axis, whole - first, whole)
        wrong &= ((first != whole) & (axis == 0)).any(axis=1) | (second != rest).any(axis=1)
    yield (
        "shape",
        rows[both][wrong],
        "the two destinations must share out the source's rows or columns",
    )
    rows = rows[~both & (program.instructions[rows, isa.COUNT] == 3)]
    tile, scale = _operand(program, rows, 1)[:, _MATRIX], _operand(program, rows, 2)[:, _MATRIX]
    wrong = (scale[:, 0] != 1) | ((scale[:, 1] != 1) & (scale[:, 1] != tile[:, 1]))
    yield "shape", rows[wrong], "a scale is one number, or one for each column"


def _vector_functions(program: Program) -> Iterator[Finding]:
    """Along an axis that a counted function does not reduce, no source is longer than it writes."""
    rows = _rows(program, isa.COMPUTE)
    reduced = [-1 if f.reduced_axes is None else f.reduced_axes for f in program.functions]
    reduced_axes = np.array(reduced, int)[program.instructions[rows, isa.DETAIL]]
    rows = rows[(reduced_axes == 0) & (program.instructions[rows, isa.WRITES] == 1)]
    counts, written = program.instructions[rows, isa.COUNT], _operand(program, rows, 0)[:, _EXTENTS]
    for index in range(1, counts.max(initial=0)):
        has = counts > index
        read = _operand(program, rows[has], index)[:, _EXTENTS]
        wrong = ((read != 1) & (read != written[has])).any(axis=1)
        yield "shape", rows[has][wrong], "its sources do not broadcast to its destination"


def _fractal_corners(program: Program) -> Iterator[Finding]:
    """The cube and MTE1 address whole fractals. FixPipe may start at any row of one."""
    hw, table = program.hw, program.instructions
    owners = np.arange(len(table)).repeat(table[:, isa.COUNT])
    firsts = table[:, isa.COUNT].cumsum() - table[:, isa.COUNT]
    operands = program.operands[table[owners, isa.FIRST] + np.arange(len(owners)) - firsts[owners]]
    for storage in (s for s in program.storages if MEMORIES[s.level].whole_fractals):
        unit = [hw.cube.fractal_rows, fractal_columns(storage.dtype, hw, storage.level)]
        rows, columns = unit[::-1] if storage.transposed else unit
        own = operands[:, isa.STORAGE] == storage.index
        wrong = (operands[own, isa.ROW] % rows != 0) & (table[owners[own], isa.OP] != isa.FIX)
        wrong |= operands[own, isa.COLUMN] % columns != 0
        rule = f"a box of {storage.name} starts at a fractal, of {rows} rows and {columns} columns"
        yield "shape", owners[own][wrong], rule
