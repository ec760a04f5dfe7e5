"""A body: one stream of instructions in program order, as a core's scalar unit issues them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from perfmodel.errors import InputError
from perfmodel.machine.topology import OWNERS, ROUTES, Route
from perfmodel.program import isa
from perfmodel.program.flagging import Flagging
from perfmodel.program.scalars import Value, encode
from perfmodel.program.storage import Storage, View
from perfmodel.program.tally import COLUMNS, ROWS, Operand
from perfmodel.program.vector import VectorFunction, vector_function

_RECENT = 8  # vector functions, among which a repeat is looked for


class Body(Flagging):
    """Instructions that run once for each of its calls, on that call's core."""

    def copy(
        self, destination: View, source: View, atomic: Value = False, transpose: bool = False
    ) -> None:
        """Move a box along one of the chip's paths. Its extents are the GM side's, else the
        source's. A copy of rows into L1 converts them to fractals and zero-fills the inner axis."""
        to, origin = destination.storage, source.storage
        route = self._route("copy", to, origin, atomic, transpose)
        if to.dtype is not origin.dtype:
            _check_same_bits(route, to, origin)
        if to.index != to.base or origin.index != origin.base:
            _check_whole_runs(to, origin)
        extent = destination.extent if to.level == isa.GM else source.extent
        written = read = extent
        if transpose:
            turned = _turned(extent)
            written, read = (extent, turned) if to.level == isa.GM else (turned, extent)
        operands = destination.at + written + source.at + read
        value = 0 if atomic is False else encode(atomic)
        self._work(isa.COPY, route.pipe, value, isa.TRANSPOSE * transpose, 1, operands)

    def fill(self, destination: View) -> None:
        """Write zeros to a box of L1."""
        _expect("fill", destination, isa.L1)
        if self.on_vector:
            raise InputError(f"only a cube core can fill {destination.storage}")
        self._work(isa.FILL, isa.MTE2, 0, 0, 1, destination.at + destination.extent)

    def mmad(
        self,
        c: View,
        a: View,
        b: View,
        init: Value = False,
        bias: View | None = None,
        scales: tuple[View, View] | None = None,
    ) -> None:
        """c += a · b, with m from `a` and n from `b`. With `init` the sum starts afresh, from
        `bias` if there is one. `scales` are the MX scales of a and b."""
        for view, level in ((c, isa.L0C), (a, isa.L0A), (b, isa.L0B)):
            _expect("mmad", view, level)
        inputs = a.storage.dtype
        if inputs.family != b.storage.dtype.family:
            raise InputError(f"an mmad cannot multiply {a.storage} by {b.storage}")
        self.kernel.hw.mac_rate(inputs.family or inputs.name)
        for sums in (c, bias) if bias else (c,):
            if sums.storage.dtype.name != inputs.accumulator:
                raise InputError(
                    f"an mmad of {inputs.name} sums in {inputs.accumulator}, not in {sums.storage}"
                )
        (_, m, k), (_, depth, n) = a.extent, b.extent
        operands = (*c.at, 1, m, n, *a.at, 1, m, k, *b.at, 1, depth, n)
        if scales:
            _expect("mmad", scales[0], isa.L0A_SCALE)
            _expect("mmad", scales[1], isa.L0B_SCALE)
            operands += scales[0].at + scales[0].extent + scales[1].at + scales[1].extent
        if bias:
            _expect("mmad", bias, isa.BIAS_TABLE)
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
        transpose: bool = False,
    ) -> None:
        """Move a box of the destination's extents out of L0C, to GM or to a vector core's UB,
        scaling it, applying ReLU and casting on the way. With `second`, the rest of the source,
        below or to the right, goes to the second vector core, and nothing is converted."""
        to = destination.storage
        route = self._route("fixpipe", to, source.storage, atomic, transpose)
        _check_whole_runs(to)
        operands = destination.at + destination.extent
        if second:
            casts = not to.dtype == second.storage.dtype == source.storage.dtype
            if scale or relu or transpose or casts:
                raise InputError(
                    "a fixpipe to both vector cores cannot scale, ReLU, transpose or cast"
                )
            _expect("fixpipe", destination, isa.UB)
            _expect("fixpipe", second, isa.UB)
            operands += second.at + second.extent + source.at + source.extent
        else:
            extent = destination.extent
            operands += source.at + (_turned(extent) if transpose else extent)
        if scale:
            if not _is_scalar(scale):
                _expect("fixpipe's scale", scale, isa.FIXPIPE_BUFFER)
            operands += scale.at + scale.extent
        detail = isa.RELU * relu + isa.TRANSPOSE * transpose
        if to.level == isa.UB:
            self._peers(1 if second else vector_core)
            detail += isa.SECOND_CORE * (vector_core and not second)
        self._work(isa.FIX, route.pipe, encode(atomic), detail, 2 if second else 1, operands)

    def vector(
        self,
        function: VectorFunction | Callable[..., Any],
        destination: View | Sequence[View],
        *sources: View,
    ) -> None:
        """destination = function(*sources), a numpy expression in float32 that broadcasts as numpy
        does. It may return a tuple, for as many destinations. A source in GM is one number, which
        the scalar unit reads."""
        targets = destination if isinstance(destination, tuple | list) else (destination,)
        operands: tuple[int, ...] = ()
        for place, view in enumerate((*targets, *sources)):
            if type(view) not in (View, Storage):
                raise InputError(f"vector takes boxes of UB; put {view!r} in its function")
            if place < len(targets) or not _is_scalar(view):
                _expect("vector", view, isa.UB)
            operands += view.at + view.extent
        if not isinstance(function, VectorFunction):
            outputs = [view.storage.dtype for view in targets]
            function = vector_function(function, [_operand(view) for view in sources], "", outputs)
        functions = self.kernel.functions
        if function not in functions[-_RECENT:]:
            functions.append(function)
        index = functions.index(function, max(len(functions) - _RECENT, 0))
        self._work(isa.COMPUTE, self._pipe("vector"), 0, index, len(targets), operands)

    def _work(
        self, op: int, pipe: int, value: int, detail: int, writes: int, operands: tuple[int, ...]
    ) -> None:
        table = self.kernel.operands
        first, count = len(table) // isa.OPERAND_WIDTH, len(operands) // isa.OPERAND_WIDTH
        table += operands
        self._emit((op, pipe, value, detail, first, count, writes))

    def _route(
        self, op: str, to: Storage, source: Storage, atomic: Value, transpose: bool
    ) -> Route:
        route, hw = ROUTES.get((source.level, to.level)), self.kernel.hw
        ours = route and route.instruction == op and route.issuer == self.owner
        if not route or not ours or not route.figures(hw):
            lacking = op
        elif transpose and not route.transposes:
            lacking = f"transposing {op}"
        elif to.level != isa.GM and (type(atomic) not in (bool, int) or atomic):
            lacking = f"atomic {op}"
        else:
            return route
        between = " to ".join(isa.LEVELS[storage.level].upper() for storage in (source, to))
        raise InputError(f"a {OWNERS[self.owner]} of {hw.name} has no {lacking} from {between}")


def _expect(op: str, view: View, level: int) -> None:
    if view.storage.level != level:
        raise InputError(f"{op} needs {isa.LEVELS[level].upper()}, not {view.storage}")


def _is_scalar(view: View) -> bool:
    return view.storage.level == isa.GM and view.extent[1:] == (1, 1)


def _turned(extent: tuple[int, ...]) -> tuple[int, ...]:
    return extent[0], extent[2], extent[1]


def _operand(view: View) -> Operand:
    _, rows, columns = view.extent
    return Operand(view.storage.dtype, ROWS * (rows != 1) | COLUMNS * (columns != 1))


def _check_same_bits(route: Route, to: Storage, source: Storage) -> None:
    """Types such as fp32 and hf32 differ only in how the cube takes them."""
    if (to.dtype.element, to.dtype.bits) == (source.dtype.element, source.dtype.bits):
        return
    if not (route.widens and to.dtype.name == "fp32" and source.dtype.name in ("fp16", "bf16")):
        raise InputError(f"a copy cannot convert {source} to {to}")


def _check_whole_runs(*storages: Storage) -> None:
    for storage in storages:
        if storage.inner_step > 1:
            raise InputError(
                f"only a vector function takes a step along the contiguous axis of {storage}"
            )
