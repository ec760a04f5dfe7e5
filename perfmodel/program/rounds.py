"""Rounds: the instructions of the link pipe, which moves boxes of GM between ranks.

Every rank runs the same program. A chip has one link pipe, which runs its rounds in order. A round
starts once every `commit` of it in the program has been made, and cores hold their pipes for it
with `wait_round`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError
from perfmodel.machine.links import wiring
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.program.flagging import calling_line
from perfmodel.program.storage import Storage, Triple, View

Stride = int | Triple | None  # rows; or planes, rows and columns; by default a part's own rows
KINDS = ("all_gather", "reduce_scatter", "all_reduce", "all_to_all")
SUMMING = ("reduce_scatter", "all_reduce")
MAX_ROUNDS = 4096
_SUMMED_TYPES = ("fp16", "bf16", "fp32", "int32")
_BLOCK_BYTES = 1 << 17  # on which L2 keeps its books of a tensor that only the links touch

# A row of a program's table of rounds: its kind, and then the parts that it reads and writes.
# Of those, the ones from FIRST to COUNT are moved.
TENSOR, FIRST, COUNT, CORNER, EXTENT, STRIDE, PARTS_WIDTH = 0, 1, 2, 3, 6, 9, 12
KIND, SOURCE, DESTINATION, ROUND_WIDTH = 0, 1, 1 + PARTS_WIDTH, 1 + 2 * PARTS_WIDTH


class Parts(NamedTuple):
    """`count` equal boxes of a tensor, `stride` apart: one, or one for each rank."""

    tensor: Storage
    corner: Triple
    extent: Triple
    count: int = 1  # type: ignore[assignment]
    stride: Triple = (0, 0, 0)

    def row(self, first: int) -> tuple[int, ...]:
        return self.tensor.index, first, self.count, *self.corner, *self.extent, *self.stride

    @classmethod
    def from_row(cls, row: list[int], storages: list[Storage]) -> Parts:
        corner, extent, stride = (
            (row[at], row[at + 1], row[at + 2]) for at in (CORNER, EXTENT, STRIDE)
        )
        return cls(storages[row[TENSOR]], corner, extent, row[COUNT], stride)

    def box(self, place: int) -> tuple[int, ...]:
        corner = (
            start + place * step for start, step in zip(self.corner, self.stride, strict=True)
        )
        return (*corner, *self.extent)

    def place_of(self, peer: int, rank: int) -> int:
        """Which of a rank's boxes is that of a peer."""
        return (peer - rank * self.tensor.own_first) % self.count

    def __str__(self) -> str:
        axes = [
            f"{start}:{start + size}" for start, size in zip(self.corner, self.extent, strict=True)
        ]
        text = f"{self.tensor.name}[{', '.join(axes[self.tensor.shape[0] == 1 :])}]"
        return text if self.count == 1 else f"{self.count} parts from {text}"


class Round(NamedTuple):
    kind: str
    destination: Parts
    source: Parts
    line: str = ""  # of the user's source

    @property
    def first_written(self) -> int:
        """1 for a gather in place, whose first part is the rank's own and is there already."""
        to = self.destination
        return int(self.kind == "all_gather" and to.tensor.own_first and to[:3] == self.source[:3])

    def row(self) -> tuple[int, ...]:
        return (
            KINDS.index(self.kind),
            *self.source.row(0),
            *self.destination.row(self.first_written),
        )

    @classmethod
    def from_row(cls, row: list[int], storages: list[Storage], line: str) -> Round:
        to, source = (Parts.from_row(row[at:], storages) for at in (DESTINATION, SOURCE))
        return cls(KINDS[row[KIND]], to, source, line)

    def __str__(self) -> str:
        return f"{self.kind} {self.destination} <- {self.source}"


class Links:
    """A kernel's rounds. Each method queues one, and returns its number.

    Where an operand has a part for each rank, the box that is given is the first, and the others
    follow it `stride` apart.
    """

    def __init__(self, hw: Hardware, ranks: int, track_lines: bool) -> None:
        if not isinstance(ranks, int | np.integer) or ranks < 2:
            raise InputError(f"ranks = {ranks!r}: must be a whole number from 2")
        wiring(hw, int(ranks))
        self.ranks, self.track_lines = int(ranks), track_lines
        self.rounds: list[Round] = []

    def own_first(self, *tensors: Storage) -> None:
        """Address these tensors from the rank's own shard of rows: on rank r, shard j is the
        caller's shard (r + j) % ranks. So one program can begin with what it already holds."""
        for tensor in tensors:
            if tensor.level != isa.GM or tensor.shape[1] % self.ranks:
                raise InputError(f"own_first: {tensor} must be a tensor of {self.ranks} shards")
            tensor.own_first = True

    def all_gather(self, destination: View, source: View, stride: Stride = None) -> int:
        """Part j of the destination becomes rank j's source."""
        return self._queue("all_gather", self._parts(destination, stride), _one(source))

    def reduce_scatter(self, destination: View, source: View, stride: Stride = None) -> int:
        """Rank r's destination becomes the sum of every rank's part r of the source."""
        return self._queue("reduce_scatter", _one(destination), self._parts(source, stride))

    def all_reduce(self, destination: View, source: View) -> int:
        """The destination, which may be the source, becomes the sum of every rank's source."""
        return self._queue("all_reduce", _one(destination), _one(source))

    def all_to_all(
        self, destination: View, source: View, stride: Stride = None, source_stride: Stride = None
    ) -> int:
        """On rank r, part j of the destination becomes rank j's part r of the source."""
        to, origin = self._parts(destination, stride), self._parts(source, source_stride)
        return self._queue("all_to_all", to, origin)

    def _parts(self, first: View, stride: Stride) -> Parts:
        tensor, corner, extent, _, _ = _one(first)
        if stride is None or isinstance(stride, int | np.integer):
            stride = (0, extent[1] if stride is None else stride, 0)
        if len(stride) != 3:
            raise InputError(f"stride = {stride}: must be rows, or planes, rows and columns")
        return Parts(tensor, corner, extent, self.ranks, (stride[0], stride[1], stride[2]))

    def _queue(self, kind: str, to: Parts, source: Parts) -> int:
        round = Round(kind, to, source, calling_line() if self.track_lines else "")
        if self.track_lines and (fault := _fault(round)):
            raise InputError(f"`{round}`: {fault}")
        if len(self.rounds) == MAX_ROUNDS:
            raise InputError(f"a kernel has up to {MAX_ROUNDS} rounds")
        self.rounds.append(round)
        return len(self.rounds) - 1


def _one(view: View) -> Parts:
    tensor, (_, *origins, plane, row, column) = view.storage, view.at
    if tensor.level != isa.GM or isa.is_fractal(tensor.layout) or tensor.base != tensor.index:
        raise InputError(f"a round moves boxes of an ND or DN tensor, with no steps; not {tensor}")
    if any(origins):
        raise InputError(f"a round's box of {tensor.name} cannot depend on a body's arguments")
    planes, rows, columns = view.extent
    return Parts(tensor, (plane, row, column), (planes, rows, columns))


def _fault(round: Round) -> str:
    kind, to, source, _ = round
    if to.extent != source.extent or to.tensor.dtype is not source.tensor.dtype:
        return "both sides must have the same extents and type"
    if kind in SUMMING and to.tensor.dtype.name not in _SUMMED_TYPES:
        return f"the links sum {', '.join(_SUMMED_TYPES)}"
    for parts in (to, source):
        if min(*parts.corner, *parts.stride) < 0 or min(parts.extent) <= 0:
            return "its boxes must be plain numbers, and not empty"
        if parts.count > 1 and np.less(parts.stride, parts.extent).all():
            return f"parts that are {parts.stride} apart would overlap"
        if (np.add(parts.box(parts.count - 1)[:3], parts.extent) > parts.tensor.shape).any():
            return f"it reaches outside {parts.tensor}"
    return ""


def note_accesses(rounds: np.ndarray, storages: np.ndarray) -> None:
    """Mark what rounds write, once the cores' transfers have set each tensor's blocks. One that no
    core touches would be a single block."""
    storages[rounds[:, DESTINATION + TENSOR], isa.IS_WRITTEN] = 1
    for tensor in {*rounds[:, (SOURCE + TENSOR, DESTINATION + TENSOR)].ravel().tolist()}:
        row = storages[tensor]
        if row[isa.GRID + 1] == row[isa.GRID + 2] == 1:
            _, rows, columns = row[isa.SHAPE : isa.SHAPE + 3]
            height = max(8 * _BLOCK_BYTES // (columns * row[isa.BITS]), rows >> 12, 1)
            row[isa.BLOCK + 1], row[isa.GRID + 1] = height, ceil_div(rows, height)
            row[isa.READS_TO_A_FILL] = 1


def check_numbers(count: int, instructions: np.ndarray) -> None:
    """Every commit and every wait must name a round."""
    ops = instructions[:, isa.OP]
    named = instructions[(ops == isa.COMMIT) | (ops == isa.WAIT_ROUND), isa.VALUE]
    unknown = named[(named < 0) | (named >= count)]
    if len(unknown):
        raise InputError(f"round = {unknown[0]}: the kernel queues {count}, numbered from 0")
