"""What the fused operators share: rows cut into blocks, each a matmul of its own and a round."""

from __future__ import annotations

from copy import copy
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import InputError
from perfmodel.kernels.legality import MAX_TILES, refuse
from perfmodel.kernels.parts.accumulator import Accumulator, Sink
from perfmodel.kernels.parts.context import Context
from perfmodel.kernels.parts.tasks import Task, Tasks, joined
from perfmodel.kernels.plain import Plain
from perfmodel.kernels.schedule import Schedule
from perfmodel.machine.links import wiring
from perfmodel.machine.spec import Hardware
from perfmodel.problem.collectives import cut_rows
from perfmodel.problem.matmul import Matmul
from perfmodel.program.body import Body
from perfmodel.program.scalars import Span, Value
from perfmodel.replay import replayed

MAX_BLOCKS = 256
# The only values that these fields of a tiling can have: a block is done when its tiles are.
_WHOLE_TILES = {"split_k": (1,), "slicing": ("equal",), "full_load": ("none",), "even_m": (1,)}
# A core's calls run in the order of their stages, and each block has this many.
WAITING, MULTIPLYING, RELEASING, SUMMING, STAGES = range(5)


class Block(NamedTuple):
    """Rows that are multiplied together: `slices` of `height` rows, which begin `pitch` apart."""

    first: int
    height: int
    slices: int = 1
    pitch: int = 0


class Rounds(Sink):
    """The part that queues the rounds, and orders the cores' tiles against them."""

    def __init__(self, context: Context, task: Task, accumulator: Accumulator) -> None:
        super().__init__(context, task, accumulator)
        self.kernel, self.problem = context.kernel, self.schedule.problem
        self.links = self.kernel.link(self.problem.ranks)
        units: Any = self.schedule.units
        self.cuts = [Span(rows.offset, rows.size) for rows in units.cuts]
        self.in_stages: bool = units.in_stages

    def on_every_core(
        self, first_stage: int, rounds: list[int], on_vector: bool = False
    ) -> tuple[Body, Value]:
        """A body that every core calls once for each round, block after block from a stage; and
        its argument for the round."""
        open_body = self.kernel.vector if on_vector else self.kernel.cube
        if not self.in_stages:
            return open_body(), rounds[0]
        cores = self.kernel.cores * (self.schedule.lanes if on_vector else 1)
        listed, stages, numbers = _calls(cores, first_stage, tuple(rounds))
        body = open_body(listed)
        body.in_stages(stages)
        return body, body.argument(numbers)


@replayed
def _calls(cores: int, first_stage: int, rounds: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    block, core = np.divmod(np.arange(len(rounds) * cores), cores)
    return core, first_stage + STAGES * block, np.array(rounds)[block]


class Fused(Plain):
    """Its extents are those of its longest block, for which the tile is chosen."""

    rounds_part: type[Rounds]
    waits = False  # for rounds, so that cores go from block to block with no barrier
    cuts: list[Span]  # the rows of each round

    def __init_subclass__(cls) -> None:
        """An operator is no family by itself."""

    def __init__(self, problem: Matmul, hw: Hardware) -> None:
        super().__init__(problem, hw)
        self.wiring = wiring(hw, problem.ranks)

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return False

    def blocks(self) -> list[Block]:
        """In the order in which they are multiplied."""
        return [Block(rows.offset, rows.size) for rows in self.cuts]

    def round_rows(self, rows: int) -> int:
        """The rows of the matmul that go with a round of so many."""
        return rows

    def cut(self, sizes: list[int]) -> Self:
        """This family with its rounds settled."""
        rows, stated = (
            cut_rows(self.problem),
            ",".join(map(str, sizes[:8])) + ",…" * (len(sizes) > 8),
        )
        if len(sizes) > MAX_BLOCKS:
            raise refuse(
                "comm_blocks", stated, f"has {len(sizes)} blocks; the limit is {MAX_BLOCKS}"
            )
        if min(sizes) < 1:
            raise refuse("comm_blocks", stated, "each block has 1 row or more")
        if sum(sizes) != rows:
            whole = "m" if rows == self.problem.m else "one rank's shard, m / ranks"
            raise refuse("comm_blocks", stated, f"must add up to {whole}, {rows}, not {sum(sizes)}")
        family = copy(self)
        family.cuts = [
            Span(end - size, size) for end, size in zip(accumulate(sizes), sizes, strict=True)
        ]
        family.m_max = self.round_rows(max(sizes))
        family.rows, family.passes_over_b = (family.m_max,), len(family.blocks())
        return family

    def choices(self) -> dict[str, tuple[Any, ...]]:
        choices = super().choices() | _WHOLE_TILES
        if self.waits:  # the next tile may not have arrived
            choices["preload"] = tuple(
                x for x in choices.get("preload", ("step", "none")) if x != "tile"
            )
        return choices

    @property
    def in_stages(self) -> bool:
        """One block with its round after it needs none: its bodies run as they were opened."""
        return self.waits or len(self.cuts) > 1

    def check(self, schedule: Schedule) -> None:
        super().check(schedule)
        t = schedule.tiling
        high = sum(b.slices * ceil_div(b.height, schedule.l1_rows) for b in self.blocks())
        if (tiles := high * ceil_div(self.columns, schedule.l1_columns)) > MAX_TILES:
            shape = f"m = {self.problem.m}, n = {self.problem.n} in tiles of {t.l1_m}×{t.l1_n}"
            raise InputError(f"{shape} make {tiles} tasks; the limit is {MAX_TILES}")

    def sinks(self, schedule: Schedule) -> list[type[Sink]]:
        return [*super().sinks(schedule), self.rounds_part]

    def deal(self, schedule: Schedule) -> Tasks:
        """Without a barrier, tiles go on from the core at which the last block's stopped, and only
        the last block has a last wave."""
        blocks, cores = self.blocks(), schedule.tiling.cores_used
        if not self.in_stages:
            return self._deal_block(schedule, blocks[0], ends_in_a_wave=True)
        alike: dict[tuple[int, int, bool], Tasks] = {}
        dealt, turn = [], 0
        for number, block in enumerate(blocks):
            key = block.height, block.slices, not self.waits or number == len(blocks) - 1
            if key not in alike:
                alike[key] = self._deal_block(schedule, block, ends_in_a_wave=key[2])
            tasks = copy(alike[key])
            tasks.row, tasks.stage = tasks.row + block.first, STAGES * number + MULTIPLYING
            if turn:
                tasks.core = (tasks.core + turn) % cores
            turn = (turn + len(tasks)) % cores if self.waits else 0
            dealt.append(tasks)
        return joined(dealt)

    def _deal_block(self, schedule: Schedule, block: Block, ends_in_a_wave: bool) -> Tasks:
        """The slices are dealt as one matrix, in which each is padded to whole tiles."""
        _, height, count, pitch = block
        if pitch == height:
            height, count = height * count, 1
        s = copy(schedule)
        s.l1_rows = min(s.l1_rows, height)
        padded = round_up(height, s.l1_rows) if count > 1 else height
        s.problem = Matmul.trusted(vars(s.problem) | {"m": padded * count})
        tiles = ceil_div(s.problem.m, s.l1_rows) * ceil_div(self.columns, s.l1_columns)
        pieces = _pieces(s.tiling, tiles) if ends_in_a_wave else {"tail_m": 1, "tail_n": 1}
        s.tiling = type(s.tiling).trusted(vars(s.tiling) | pieces)
        tasks = super().deal(s)
        if count > 1:
            number, row = np.divmod(tasks.row, padded)
            tasks.row = number * pitch + row
            if padded > height:
                tasks.m = np.minimum(tasks.m, height - row)
                tasks = tasks.take(np.flatnonzero(tasks.m > 0))
        return tasks


def _pieces(t: Any, tiles: int) -> dict[str, int]:
    """The tiling's pieces of the last wave are for the longest block. Others may take fewer."""
    high, wide, last_wave = t.tail_m, t.tail_n, tiles % t.cores_used
    while last_wave * high * wide > t.cores_used:
        high, wide = (high - 1, wide) if high > wide else (high, wide - 1)
    return {"tail_m": high, "tail_n": wide}
