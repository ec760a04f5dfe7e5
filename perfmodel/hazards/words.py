"""Hazards, and how they name instructions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from perfmodel.program import isa
from perfmodel.program.listing import describe_instruction
from perfmodel.program.program import Program

KINDS = ("overflow", "shape", "deadlock", "race", "unwritten", "flag")  # the gravest first


class Hazard(NamedTuple):
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def source(program: Program, row: int) -> str:
    """The line that wrote an instruction, which all the passes of a Python loop share."""
    index = int(program.instructions[row, isa.SOURCE])
    return program.lines.get(index, str(index))


def quote(program: Program, row: int, call: int | None = None, turn: int = 0) -> str:
    line = program.lines.get(program.instructions[row, isa.SOURCE])
    text = describe_instruction(program, row, call, turn)
    return f"`{text}` at {line}" if line else f"`{text}`"


def where(program: Program, step: np.void) -> str:
    core, call, row, turn, _ = step.item()
    if program.instructions[row, isa.OP] == isa.ROUND:
        return f"LINK {quote(program, row)}"
    pipe = isa.PIPES[program.instructions[row, isa.PIPE]].upper()
    return f"{program.core_name(core)} {pipe} {quote(program, row, call, turn)}"
