"""The tilings of a matmul that is fused with a collective: each cut of its rows with each tile.

A rough pipeline of blocks and rounds puts them in order. It decides only what is simulated first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.collectives.fused import Fused
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.collectives import cut_rows
from perfmodel.problem.matmul import Matmul, runs_text
from perfmodel.targets.fused import block_plan, cut_family
from perfmodel.targets.registry import target_for
from perfmodel.targets.target import Target
from perfmodel.tiler.shape import Choice
from perfmodel.timing.records import TICKS
from perfmodel.tuner.freedom import Freedom
from perfmodel.tuner.options import option_groups
from perfmodel.tuner.space import Candidate

_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 16)  # of long blocks
_HEIGHTS = (32, 64, 96, 128, 160, 192, 224, 256, 320, 384, 512)
_TILE = ("base_m", "base_n", "l1_m", "l1_n")
_SAMENESS = 0.006  # added to an estimate for each seed so far that shares its cut or its tile


def _cuts(rows: int, least: int) -> Iterator[tuple[int, ...]]:
    """Equal blocks with at most one other, first or last; and blocks that double or halve."""
    granule = min(max(1 << (rows // 8).bit_length() >> 1, least), 128)
    for count, short, unit in product(_COUNTS, (0, granule, 2 * granule), (granule, 2 * granule)):
        long = min(round_up(ceil_div(max(rows - short, 1), count), unit), rows)
        blocks = (long,) * (rows // long) + (rows % long,) * (rows % long > 0)
        yield from (blocks, blocks[::-1])
    for first, steps in product((granule, 2 * granule), (2, 3)):
        ramp = tuple(first << step for step in range(steps))
        count, rest = divmod(rows - sum(ramp), first << steps)
        if 0 <= count <= _COUNTS[-1]:
            blocks = ramp + (first << steps,) * count + (rest,) * (rest > 0)
            yield from (blocks, blocks[::-1])


class CutSpace:
    def __init__(self, problem: Matmul, given: Choice, hw: Hardware, target: Target) -> None:
        self.problem, self.given, self.hw, self.target = problem, given, hw, target
        self.removed = Counter[str]()
        assert target.cutter
        self.units = units = cut_family(problem, given, hw, target.cutter)
        sizes = [tuple(rows.size for rows in units.cuts)]
        if given.get("comm_blocks", "none") == "none":
            sizes += _cuts(cut_rows(problem), units.m)
        families = (units.cut(list(blocks)) for blocks in dict.fromkeys(sizes))
        self.cuts = [family for family in families if target.can_cut(family)] or [units]
        self.heights, self.widths = np.array(sorted(self._tiles())).T
        self.size = len(self.cuts) * (len(self.heights) + 1)

    def _tiles(self) -> set[tuple[int, int]]:
        units, n, tiles = self.units, self.problem.n, set()
        tallest = round_up(self.problem.m, units.m)
        for height, share in product(_HEIGHTS, (1, 2, 4)):
            height = self.given.get("base_m") or self.given.get("l1_m") or min(height, tallest)
            most = min(
                max(round_down(units.l0c_elements // share // height, units.n), units.n), 512
            )
            even = round_up(ceil_div(n, ceil_div(n, most)), units.n)
            for width in (min(1 << most.bit_length() - 1, round_up(n, units.n)), even):
                tiles.add((height, self.given.get("base_n") or self.given.get("l1_n") or width))
        return tiles

    @property
    def least_ticks(self) -> float:
        """The longer of the cubes' work at their peak, and the links' in one round."""
        hw = self.hw
        cube = self.problem.flops / hw.peak_tflops(self.units.a_type.family) / 1e6
        return max(cube, self._round_us(cut_rows(self.problem))) * hw.cores.clock * TICKS

    def _round_us(self, rows: int) -> float:
        problem, wiring = self.problem, self.units.wiring
        a_bits, c_bits = problem.k * problem.a_type.bits, problem.c_columns * problem.c_type.bits
        share = rows * (a_bits if self.units.waits else c_bits) / 8
        share *= problem.m / cut_rows(problem) / problem.ranks
        phases = 2 if problem.collective == "all_reduce" else 1
        return phases * (wiring.engine.round + share / wiring.rate)

    def _block_us(self, height: int, count: int, alone: bool) -> np.ndarray:
        """For each tile. A block that does not run `alone` shares its last wave with the next."""
        hw, problem, cores = self.hw, self.problem, self.given.get("cores_used", self.hw.cores.cube)
        high, wide = np.minimum(self.heights, height), np.minimum(self.widths, problem.n)
        waves = count * ceil_div(height, high) * ceil_div(problem.n, wide) / cores
        if alone:
            last = waves % 1
            waves = waves - last + np.where(last > 0.5, 1, np.minimum(2 * last, 0.5))
            waves = np.maximum(waves, 1)
        multiplying = round_up(high, self.units.m) * wide / hw.mac_rate(self.units.a_type.family)
        loading = (high + wide) * problem.a_type.bits / 8 / hw.paths.gm_to_l1.rate
        cycles = problem.k * (np.maximum(multiplying, loading) + 0.1 * loading)
        return waves * cycles / hw.cores.clock + alone * hw.flags.barrier_latency / hw.cores.clock

    def _estimates(self) -> np.ndarray:
        """By cut and tile."""
        known: dict[tuple[int, int, bool], np.ndarray] = {}
        return np.array([self._pipeline(family, known) for family in self.cuts])

    def _pipeline(self, family: Fused, known: dict[tuple[int, int, bool], np.ndarray]) -> Any:
        blocks, rounds = family.blocks(), [self._round_us(rows.size) for rows in family.cuts]
        rounds = [0.0] * (len(blocks) - len(rounds)) + rounds
        cube: Any = 0.0
        link: Any = 0.0
        for block, round in zip(blocks, rounds, strict=True):
            _, height, count, pitch = block
            alone = not family.waits or block is blocks[-1]
            key = (height * count, 1, alone) if pitch == height else (height, count, alone)
            if key not in known:
                known[key] = self._block_us(*key)
            if family.waits:
                link = link + round
                cube = np.maximum(cube, link) + known[key]
            else:
                cube = cube + known[key]
                link = np.maximum(link, cube) + round
        return np.maximum(cube, link)

    def seeds(self) -> Iterator[Candidate]:
        """Every pair, the likeliest first; and each cut with the library's own tile."""
        scores, seen = np.log(self._estimates()), set()
        for _ in range(scores.size):
            cut, tile = divmod(int(scores.argmin()), scores.shape[1])
            scores[cut, tile] = np.inf
            scores[cut] += _SAMENESS
            scores[:, tile] += _SAMENESS
            fields = {"comm_blocks": runs_text([rows.size for rows in self.cuts[cut].cuts])}
            if cut not in seen:
                seen.add(cut)
                yield Candidate(fields)
            yield Candidate(
                fields | {"base_m": int(self.heights[tile]), "base_n": int(self.widths[tile])}
            )

    def candidate_of(self, trial: Any) -> Candidate:
        """A trial's own fields. The default's are all of them, which leaves none to follow."""
        fields = trial.candidate.fields
        return trial.candidate if len(fields) < len(vars(trial.plan.tiling)) else Candidate({})

    def options(self, plan: Plan) -> list[list[Candidate]]:
        """Groups of changes to the candidate that gave a plan."""
        t: Any = plan.tiling
        block = block_plan(plan)
        kernels = self.target.kernels_for(block.units)
        freedom, kernel = Freedom(block.units, self.given, kernels), self.target.kernel_of(block)
        depths = [
            (t.base_k, t.l1_k * 2),
            (t.base_k, t.l1_k // 2),
            (t.base_k * 2, t.l1_k),
            (t.base_k // 2, t.l1_k),
        ]
        groups: list[list[Choice]] = [
            [{"tail_split": not t.tail_split}],
            [{"base_k": base_k, "l1_k": l1_k} for base_k, l1_k in depths if 0 < base_k <= l1_k],
            [{"l1_buffers": count} for count in (2, 3, 4)],
            *option_groups(freedom, kernels.index(kernel), t, {*_TILE, "tail_split", "l1_buffers"}),
        ]
        return [[Candidate(fields) for fields in group] for group in groups]

    def plan(self, candidate: Candidate) -> Plan:
        """Raises InputError if the candidate is illegal, or the target cannot build it."""
        given = {k: v for k, v in self.given.items() if (k, v) != ("comm_blocks", "none")}
        return self.target.complete(self.problem, candidate.fields | given, self.hw).plan


def likeliest_cuts(problem: Matmul, hw: Hardware, count: int) -> list[str]:
    """Values of `comm_blocks` to try first, of those that the chip's library takes."""
    space = CutSpace(problem, {}, hw, target_for(None, family_of(problem, hw)))
    cuts = (seed.fields["comm_blocks"] for seed in space.seeds() if len(seed.fields) == 1)
    return list(islice(cuts, count))
