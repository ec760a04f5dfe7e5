"""A program as text."""

from __future__ import annotations

from collections.abc import Iterator

from perfmodel.program import isa
from perfmodel.program.program import Program
from perfmodel.program.walk import offset


def describe_operand(program: Program, at: int, call: int | None = None, turn: int = 0) -> str:
    """An operand as a slice. Without a call, its origins are shown as x1, x2 and so on, and the
    pass of its loop as i."""
    operand = program.operands[at].tolist()
    storage = program.storages[operand[isa.STORAGE]]
    parts = []
    for axis in range(3):
        start, extent = operand[isa.PLANE + axis], operand[isa.PLANES + axis]
        origin, shift = operand[isa.ORIGIN_PLANE + axis], ""
        if call is not None:
            origins = program.call_origins[call]
            start = offset(program.operands, program.shifts, origins, at, axis, int(turn))
        else:
            if origin and program.call_origins[:, origin].any():
                shift = f"x{origin}+"
            if program.shifts[at, axis]:
                shift += f"{program.shifts[at, axis]}*i+"
        single = axis == 0 and extent == 1
        step = storage.steps[axis]
        stop = f"{shift}{start + (extent - 1) * step + 1}" + f":{step}" * (step > 1)
        parts.append(f"{shift}{start}" if single else f"{shift}{start}:{stop}")
    flat = storage.level == isa.GM and storage.shape[0] == 1
    return f"{storage.name}[{', '.join(parts[flat:])}]"


def describe_flag(program: Program, row: int) -> str:
    op, pipe, id, other = program.instructions[row, : isa.FIRST].tolist()
    if isa.is_signal(op):
        peer = "the cube core" if other == isa.OWN_CUBE else f"vector core {other}"
        return f"{'to' if op == isa.SIGNAL else 'from'} {peer}, id {id}"
    source, destination = (pipe, other) if isa.is_set(op) else (other, pipe)
    return f"{isa.PIPES[source].upper()}->{isa.PIPES[destination].upper()}, id {id}"


def describe_instruction(program: Program, row: int, call: int | None = None, turn: int = 0) -> str:
    op, _, value, detail, first, count, writes, *_ = program.instructions[row].tolist()
    if op == isa.ROUND:
        return f"round {detail}: {program.rounds[detail]}"
    if op in (isa.COMMIT, isa.WAIT_ROUND):
        return f"{isa.MNEMONICS[op]} {value}"
    if not isa.is_work(op):
        name = isa.MNEMONICS[op]
        return name if op == isa.BARRIER else f"{name} {describe_flag(program, row)}"
    used = [at for at in range(first, first + count) if program.operands[at, isa.PLANES] > 0]
    operands = [describe_operand(program, at, call, turn) for at in used]
    text = f"{isa.MNEMONICS[op]} {', '.join(operands[:writes])}"
    sources = ", ".join(operands[writes:])
    if op == isa.COMPUTE:
        return f"{text} <- {program.functions[detail].name}({sources})"
    notes = {
        "init": op == isa.MMAD and value,
        "atomic": op != isa.MMAD and value,
        "relu": op == isa.FIX and detail & isa.RELU,
        "transposed": detail & isa.TRANSPOSE,
        "to vector core 1": op == isa.FIX and detail & isa.SECOND_CORE,
    }
    return f"{text} <- {sources or 0}" + "".join(f" ({note})" for note in notes if notes[note])


def listing(program: Program) -> Iterator[str]:
    """The storages, each routine once, and every core's calls."""
    yield from (repr(storage) for storage in program.storages)
    for routine, (start, stop) in enumerate(
        zip(program.routines, program.routines[1:], strict=False)
    ):
        yield f"\nroutine {routine}:"
        in_loop = False
        for row in range(start, stop):
            pipe, passes, ends_loop = program.instructions[
                row, [isa.PIPE, isa.PASSES, isa.LOOP_ROWS]
            ]
            if passes > 1 and not in_loop:
                yield f"  for i in range({passes}):"
            indent = "    " if passes > 1 else "  "
            yield f"{indent}{isa.PIPES[pipe].upper():8}{describe_instruction(program, row)}"
            in_loop = passes > 1 and not ends_loop
    if program.rounds:
        yield "\nlink:"
    yield from (f"  round {number}: {round}" for number, round in enumerate(program.rounds))
    for core in range(program.core_count):
        yield f"\n{program.core_name(core)}:"
        for call in range(program.core_calls[core], program.core_calls[core + 1]):
            origins = enumerate(program.call_origins[call].tolist())
            shifts = "".join(f" x{column}={value}" for column, value in origins if value)
            yield f"  routine {program.call_routines[call]}{shifts}"
