"""A body's synchronisation: flags between pipes, signals between cores, barriers and rounds."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from perfmodel.errors import InputError
from perfmodel.machine.topology import CUBE_CORE, OWNERS, PIPES_OF, VECTOR_CORE
from perfmodel.program import isa
from perfmodel.program.control import Control
from perfmodel.program.scalars import Value, encode

if TYPE_CHECKING:
    from perfmodel.program.kernel import Kernel

_PIPES = {owner: {isa.PIPES[pipe]: pipe for pipe in pipes} for owner, pipes in PIPES_OF.items()}
_HERE = str(Path(__file__).parent)


def calling_line() -> str:
    """Where in the user's source the builder was called."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_HERE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Flagging(Control):
    """The part of a body that orders its pipes against one another, and against other cores."""

    def __init__(self, kernel: Kernel, cores: np.ndarray, on_vector: bool) -> None:
        super().__init__(cores, checks_arguments=kernel.track_lines)
        self.kernel, self.on_vector = kernel, on_vector
        self.owner = VECTOR_CORE if on_vector else CUBE_CORE
        self.pipes = _PIPES[self.owner]
        self.lines: dict[int, str] = {}  # where in the user's source each row was written

    def set_flag(self, source: str, destination: str, id: Value = 0, unit: bool = False) -> None:
        """Once the source pipe's earlier work is done, let one wait of the destination pass.
        With `unit`, between cube and fixpipe, the two follow each other block by block."""
        op = self._unit(isa.SET_UNIT, source, destination) if unit else isa.SET_FLAG
        self._emit((op, self._pipe(source), encode(id), self._pipe(destination), 0, 0, 0))

    def wait_flag(self, source: str, destination: str, id: Value = 0, unit: bool = False) -> None:
        """Hold the destination pipe until the flag is set, then clear it."""
        op = self._unit(isa.WAIT_UNIT, source, destination) if unit else isa.WAIT_FLAG
        self._emit((op, self._pipe(destination), encode(id), self._pipe(source), 0, 0, 0))

    def signal(self, pipe: str, id: Value = 0, vector_core: int | None = None) -> None:
        """Add one to a cross-core flag once the pipe's earlier work is done. A cube core signals
        its vector cores, or the one named; a vector core signals its cube core."""
        for peer in self._peers(vector_core):
            self._emit((isa.SIGNAL, self._pipe(pipe), encode(id), peer, 0, 0, 0))

    def wait_signal(self, pipe: str, id: Value = 0, vector_core: int | None = None) -> None:
        """Hold a pipe until the other side's signal has come, then subtract it."""
        for peer in self._peers(vector_core):
            self._emit((isa.WAIT_SIGNAL, self._pipe(pipe), encode(id), peer, 0, 0, 0))

    def barrier(self, pipe: str) -> None:
        """Hold a pipe until every launched core of this kind has reached its barrier."""
        self._emit((isa.BARRIER, self._pipe(pipe), 0, 0, 0, 0, 0))

    def commit(self, pipe: str, round: Value) -> None:
        """Once the pipe's earlier work is done, stop holding a round back. The pipe goes on."""
        self._emit((isa.COMMIT, self._pipe(pipe), encode(round), 0, 0, 0, 0))

    def wait_round(self, pipe: str, round: Value) -> None:
        """Hold a pipe until a round has ended. Any number of cores may wait for one."""
        self._emit((isa.WAIT_ROUND, self._pipe(pipe), encode(round), 0, 0, 0, 0))

    def _emit(self, row: tuple[int, ...]) -> None:
        if self.kernel.track_lines:
            self.lines[len(self.code) // isa.CODE_WIDTH] = calling_line()
        self.code += row

    def _pipe(self, name: str) -> int:
        pipe = self.pipes.get(name)
        if pipe is None and (pipe := self.pipes.get(str(name).lower())) is None:
            raise InputError(f"pipe {name!r}: a {OWNERS[self.owner]} has {', '.join(self.pipes)}")
        return pipe

    def _unit(self, op: int, source: str, destination: str) -> int:
        if {source.lower(), destination.lower()} != {"cube", "fixpipe"}:
            raise InputError(f"{source} to {destination}: the unit flag joins cube and fixpipe")
        return op

    def _peers(self, vector_core: int | None) -> range | tuple[int]:
        if self.on_vector:
            return (isa.OWN_CUBE,)
        self.kernel.uses_vector_cores = True
        peers = range(self.kernel.hw.cores.vector_per_cube)
        if vector_core is not None and vector_core not in peers:
            raise InputError(f"vector_core = {vector_core}: must be below {len(peers)}")
        return peers if vector_core is None else (vector_core,)
