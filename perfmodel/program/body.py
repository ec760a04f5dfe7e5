"""A body: one stream of instructions in program order, as a core's scalar unit issues them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.machine.topology import CUBE_CORE, OWNERS, PIPES_OF, ROUTES, VECTOR_CORE, Route
from perfmodel.program import isa
from perfmodel.program.control import Control
from perfmodel.program.scalars import Value, encode
from perfmodel.program.storage import View
from perfmodel.program.vector import VectorFunction, vector_function

if TYPE_CHECKING:
    from perfmodel.program.kernel import Kernel

_PIPES = {owner: {isa.PIPES[pipe]: pipe for pipe in pipes} for owner, pipes in PIPES_OF.items()}
_HERE = str(Path(__file__).parent)


class Body(Control):
    """Instructions that run once for each of its calls, on that call's core."""

    def __init__(self, kernel: Kernel, cores: np.ndarray, on_vector: bool) -> None:
        super().__init__(cores)
        self.kernel, self.on_vector = kernel, on_vector
        self.owner = VECTOR_CORE if on_vector else CUBE_CORE
        self.pipes = _PIPES[self.owner]
        self.lines: dict[int, str] = {}  # where in the user's source each row was written

    def copy(self, destination: View, source: View) -> None:
        """Move a box along one of the chip's paths. Its extents are the GM side's, else the
        source's. A copy from GM to L1 converts to fractals and zero-fills the inner axis."""
        pipe = self._route("copy", destination, source).pipe
        if destination.storage.dtype.bits != source.storage.dtype.bits and pipe != isa.MTE1:
            raise InputError(f"a copy cannot convert {source.storage} to {destination.storage}")
        extent = destination.extent if destination.storage.level == isa.GM else source.extent
        self._work(isa.COPY, pipe, 0, 0, 1, destination.at + extent + source.at + extent)

    def fill(self, destination: View) -> None:
        """Write zeros to a box of L1."""
        self._expect("fill", destination, isa.L1)
        self._work(isa.FILL, self._pipe("mte2"), 0, 0, 1, destination.at + destination.extent)

    def mmad(
        self,
        c: View,
        a: View,
        b: View,
        init: Value = False,
        bias: View | None = None,
        scales: tuple[View, View] | None = None,
    ) -> None:
        """c += a · b, with m and k from `a` and n from `b`. With `init` the sum starts afresh,
        from `bias` if there is one. `scales` are the MX scales of a and b."""
        for view, level in ((c, isa.L0C), (a, isa.L0A), (b, isa.L0B)):
            self._expect("mmad", view, level)
        if a.storage.dtype.family != b.storage.dtype.family:
            raise InputError(f"an mmad cannot multiply {a.storage} by {b.storage}")
        self.kernel.hw.mac_rate(a.storage.dtype.family or a.storage.dtype.name)
        (_, m, k), n = a.extent, b.extent[2]
        operands = (*c.at, 1, m, n, *a.at, 1, m, k, *b.at, 1, k, n)
        if scales:
            self._expect("mmad", scales[0], isa.L0A_SCALE)
            self._expect("mmad", scales[1], isa.L0B_SCALE)
            operands += scales[0].at + scales[0].extent + scales[1].at + scales[1].extent
        if bias:
            self._expect("mmad", bias, isa.BIAS_TABLE)
            operands += (*bias.at, bias.extent[0], 1, n)
        self._work(isa.MMAD, self._pipe("cube"), encode(init), 0, 1, operands)

    def fixpipe(
        self,
        destination: View,
        source: View,
        scale: View | None = None,
        relu: bool = False,
        atomic: Value = False,
        vector_core: int = 0,
        second: View | None = None,
    ) -> None:
        """Move a box of the destination's extents out of L0C, to GM or to a vector core's UB,
        scaling it, applying ReLU and casting on the way. With `second`, the rows that follow go
        to the second vector core in the same instruction, which then converts nothing."""
        pipe = self._route("fixpipe", destination, source).pipe
        operands = destination.at + destination.extent
        if second:
            if scale or relu or destination.storage.dtype.bits != source.storage.dtype.bits:
                raise InputError("a fixpipe to both vector cores cannot scale, ReLU or cast")
            self._expect("fixpipe", destination, isa.UB)
            self._expect("fixpipe", second, isa.UB)
            operands += second.at + second.extent + source.at + source.extent
        else:
            operands += source.at + destination.extent
        if scale:
            operands += scale.at + scale.extent
        if destination.storage.level == isa.UB:
            self._peers(1 if second else vector_core)
        detail = isa.RELU * relu + isa.SECOND_CORE * vector_core
        self._work(isa.FIX, pipe, encode(atomic), detail, 2 if second else 1, operands)

    def vector(
        self, function: VectorFunction | Callable[..., Any], destination: View, *sources: View
    ) -> None:
        """destination = function(*sources), an elementwise numpy expression in float32 that
        broadcasts as numpy does. A source in GM is one number, which the scalar unit reads."""
        self._expect("vector", destination, isa.UB)
        if not isinstance(function, VectorFunction):
            function = vector_function(function, len(sources))
        operands = destination.at + destination.extent
        for source in sources:
            if source.storage.level != isa.GM or source.extent[1:] != (1, 1):
                self._expect("vector", source, isa.UB)
            operands += source.at + source.extent
        functions = self.kernel.functions
        if function not in functions[-8:]:
            functions.append(function)
        index = functions.index(function, max(len(functions) - 8, 0))
        self._work(isa.COMPUTE, self._pipe("vector"), 0, index, 1, operands)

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

    def _work(
        self, op: int, pipe: int, value: int, detail: int, writes: int, operands: tuple[int, ...]
    ) -> None:
        table = self.kernel.operands
        first, count = len(table) // isa.OPERAND_WIDTH, len(operands) // isa.OPERAND_WIDTH
        table += operands
        self._emit((op, pipe, value, detail, first, count, writes))

    def _emit(self, row: tuple[int, ...]) -> None:
        if self.kernel.track_lines:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_code.co_filename.startswith(_HERE):
                frame = frame.f_back
            position = len(self.code) // isa.CODE_WIDTH
            self.lines[position] = f"{frame.f_code.co_filename}:{frame.f_lineno}"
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

    def _route(self, op: str, to: View, source: View) -> Route:
        levels = source.storage.level, to.storage.level
        route, hw = ROUTES.get(levels), self.kernel.hw
        if (
            not route
            or route.instruction != op
            or route.issuer != self.owner
            or not route.figures(hw)
        ):
            between = " to ".join(isa.LEVELS[level].upper() for level in levels)
            raise InputError(f"a {OWNERS[self.owner]} of {hw.name} has no {op} from {between}")
        return route

    def _expect(self, op: str, view: View, level: int) -> None:
        if view.storage.level != level:
            raise InputError(f"{op} needs {isa.LEVELS[level].upper()}, not {view.storage}")
        if level == isa.L1 and self.on_vector:
            raise InputError(f"a vector core cannot reach {view.storage}")
