"""What an instruction costs its pipe.

Occupancy is the time before the pipe can start the next instruction. Latency is the further time
until the result can be used, which a full pipeline hides and a single buffer shows.
"""

from typing import Any, NamedTuple

import numpy as np

from perfmodel.compiled import inlined, int64, uint64
from perfmodel.program import isa
from perfmodel.program.vector import CASTS, FIXED, PER_COLUMN, PER_ELEMENT, PER_ROW
from perfmodel.timing import records
from perfmodel.timing.banks import conflicting_share
from perfmodel.timing.figures import LEVEL_COUNT
from perfmodel.timing.places import fix_grid, fix_place
from perfmodel.timing.records import TICKS, ticks


class Tables(NamedTuple):
    """A program's tables, in a form that compiled code takes."""

    instructions: np.ndarray
    operands: np.ndarray
    shifts: np.ndarray
    storages: np.ndarray
    routines: np.ndarray
    numbers: np.ndarray  # of its flags and its signals; they start as zeros
    conflicts: np.ndarray  # those found so far, of `banks.py`


class Prices(NamedTuple):
    """In ticks."""

    chip: np.ndarray
    paths: np.ndarray
    per_mac: np.ndarray  # by the storage of an MMAD's A
    functions: np.ndarray  # by vector function: its `VectorCycles`


@inlined
def _up(value: int, unit: int) -> int:
    return int64(uint64(value + unit - 1) // uint64(unit)) * unit


@inlined
def _elements(operands: np.ndarray, at: int) -> int:
    return int64(operands[at, isa.PLANES]) * operands[at, isa.ROWS] * operands[at, isa.COLUMNS]


@inlined
def _stored(operands: np.ndarray, at: int, storages: np.ndarray, chip: Any) -> tuple[int, int]:
    """An operand's outer and inner extents as it is stored, padded to whole fractals if it is."""
    storage = uint64(operands[at, isa.STORAGE])
    outer, inner = int64(operands[at, isa.ROWS]), int64(operands[at, isa.COLUMNS])
    layout = storages[storage, isa.LAYOUT]
    if isa.is_transposed(layout):
        outer, inner = inner, outer
    if isa.is_fractal(layout):
        c0 = max(int64(uint64(chip.fractal_row * 8) // uint64(storages[storage, isa.BITS])), 1)
        return _up(outer, chip.fractal_rows), _up(inner, c0)
    return outer, inner


@inlined
def _describe_copy(
    copy: Any, at: int, operands: np.ndarray, storages: np.ndarray, chip: Any
) -> None:
    """How the GM side of a transfer lies in memory."""
    view = storages[uint64(operands[at, isa.STORAGE])]
    bits, layout = view[isa.BITS], view[isa.LAYOUT]
    outer, inner = _stored(operands, at, storages, chip)
    outer_axis = 2 if isa.is_transposed(layout) else 1
    pitch_bits = view[isa.STRIDE + outer_axis] * view[isa.STEP + outer_axis] * bits
    runs, run_bytes, pitch = outer, (inner * bits + 7) // 8, (pitch_bits + 7) // 8
    if isa.is_fractal(layout):
        runs, run_bytes = max(run_bytes // chip.fractal_row, 1), outer * chip.fractal_row
        pitch = _up(view[isa.SHAPE + outer_axis], chip.fractal_rows) * chip.fractal_row
        pitch_bits = 1
    copy.stored_rows = runs * operands[at, isa.PLANES]
    if run_bytes == pitch:
        runs, run_bytes = 1, runs * run_bytes
    copy.runs, copy.run_bytes, copy.pitch = runs * operands[at, isa.PLANES], run_bytes, pitch
    # Short runs whose addresses differ only in their high bits crowd into the same banks.
    crowded = runs > 1 and run_bytes <= 2 * chip.line and pitch % chip.aliasing_pitch == 0
    copy.aliasing = chip.aliasing if crowded else 1.0
    copy.alignment = chip.alignment if run_bytes >= chip.alignment else chip.sector
    copy.tensor, copy.bits, copy.phase = view[isa.BASE], _elements(operands, at) * bits, -1
    # Whole pitches move no start: a copy's costs are averaged over its runs.
    copy.phases = chip.phases & (pitch & -pitch) - 1
    copy.cell = chip.sector
    while copy.cell < min(run_bytes, chip.phases):
        copy.cell *= 2
    for axis in range(3):
        copy.strides[axis] = view[isa.STRIDE + axis] * bits % pitch_bits


@inlined
def _vector_time(
    row: int,
    instructions: np.ndarray,
    operands: np.ndarray,
    storages: np.ndarray,
    functions: np.ndarray,
    chip: Any,
) -> float:
    """The longer of the arithmetic, casts included, and the traffic through UB's ports."""
    first, cost = instructions[row, isa.FIRST], functions[instructions[row, isa.DETAIL]]
    largest, casts, traffic = first, 0.0, 0
    for at in range(first, first + instructions[row, isa.COUNT]):
        view = storages[uint64(operands[at, isa.STORAGE])]
        elements, bits = _elements(operands, at), view[isa.BITS]
        largest = at if elements > _elements(operands, largest) else largest
        spread = view[isa.STEP + (1 if isa.is_transposed(view[isa.LAYOUT]) else 2)]
        traffic += elements * spread * bits // 8  # a port moves what a step skips, too
        if bits < 32:
            casts += elements * (chip.per_cast if bits == 16 else chip.per_narrow_cast)
    edges = operands[largest, isa.ROWS] * cost[PER_ROW]
    edges += operands[largest, isa.COLUMNS] * cost[PER_COLUMN]
    arithmetic = _elements(operands, largest) * cost[PER_ELEMENT] + casts * cost[CASTS] / TICKS
    arithmetic += operands[largest, isa.PLANES] * edges
    return chip.vector_call + cost[FIXED] + max(arithmetic, traffic * chip.per_ub_byte)


@inlined
def price(tables: Tables, prices: Prices, row: int, operation: Any, copy: Any) -> None:
    """Give an operation the cost of an instruction. That of a transfer is left to its `copy`."""
    instructions, operands, storages = tables.instructions, tables.operands, tables.storages
    chip, paths, per_mac, functions = prices.chip[0], prices.paths, prices.per_mac, prices.functions
    instruction = instructions[uint64(row)]
    op, to = instruction[isa.OP], uint64(instruction[isa.FIRST])
    source = to + uint64(instruction[isa.WRITES])
    written = storages[uint64(operands[to, isa.STORAGE])]
    level, bits = written[isa.LEVEL], written[isa.BITS]
    outer, inner = _stored(operands, source if op == isa.MMAD else to, storages, chip)
    stored_bytes = operands[to, isa.PLANES] * outer * inner * bits / 8
    operation.kind = records.WORK
    if op == isa.MMAD:
        n = _up(operands[to, isa.COLUMNS], chip.fractal_rows)
        time = outer * inner * n * per_mac[operands[source, isa.STORAGE]] + chip.cube_overhead
        latency = chip.cube_latency
    elif op == isa.COMPUTE:
        time, latency = _vector_time(row, instructions, operands, storages, functions, chip), 0.0
    elif op == isa.FILL:  # written at the rate of MTE2's own port, with no trip to memory
        time, latency = _elements(operands, to) * bits / 8 * paths[isa.L1].per_byte, 0.0
    else:
        read = storages[uint64(operands[source, isa.STORAGE])]
        origin = read[isa.LEVEL]
        path = paths[uint64(origin * LEVEL_COUNT + level)]
        least = _elements(operands, to) * chip.per_fixpipe_element if op == isa.FIX else 0.0
        plain = not isa.is_fractal(read[isa.LAYOUT])
        per_byte = path.per_plain_byte if plain else path.per_byte
        time, latency = max(stored_bytes * per_byte, least), path.latency
        if origin == isa.L1 and chip.bank_conflict and time:
            share = conflicting_share(storages, operands[source], chip.l1_bank, tables.conflicts)
            time *= 1 + chip.bank_conflict * share
        if level == isa.GM or origin == isa.GM:
            in_gm = to if level == isa.GM else source
            _describe_copy(copy, in_gm, operands, storages, chip)
            view = written if level == isa.GM else read
            fix_place(copy, operands[in_gm], tables.shifts[in_gm], view)
            fix_grid(copy, storages[copy.tensor])
            copy.path, copy.floor = origin * LEVEL_COUNT + level, ticks(max(path.floor, least))
            copy.atomic = instruction[isa.VALUE] != 0
            operation.kind, time = records.WRITE if level == isa.GM else records.READ, 0.0
    operation.occupancy, operation.latency = ticks(time), ticks(latency)
