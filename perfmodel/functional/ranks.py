"""Running one program on every rank. The ranks take turns, and meet in each round."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from perfmodel.errors import InputError
from perfmodel.functional.executor import Run, phases_of
from perfmodel.functional.memory import Plain
from perfmodel.problem.rounding import narrow, widen
from perfmodel.program.program import Program
from perfmodel.program.rounds import SUMMING, Parts, Round

Arrays = Mapping[str, np.ndarray]


def each_rank(arrays: Arrays, ranks: int) -> list[dict[str, np.ndarray]]:
    """Users' arrays, taken apart along their first axis."""
    for name, array in arrays.items():
        if array.shape[:1] != (ranks,):
            raise InputError(
                f"{name} has the shape {array.shape}; its first axis must be the {ranks} ranks"
            )
    return [{name: array[rank] for name, array in arrays.items()} for rank in range(ranks)]


def run_ranks(program: Program, given: Sequence[Arrays]) -> list[dict[str, np.ndarray]]:
    """`run_program` for each rank's arrays."""
    stages = phases_of(program)
    runs = [Run(program, _turned(program, arrays, -rank)) for rank, arrays in enumerate(given)]
    for number, phases in enumerate(stages):
        for run in runs:
            run.all_phases(phases, are_last=phases is stages[-1])
        if number < len(program.rounds):
            _exchange(program.rounds[number], runs)
    return [_turned(program, run.results(), rank) for rank, run in enumerate(runs)]


def _turned(program: Program, arrays: Arrays, shards: int) -> dict[str, np.ndarray]:
    """The arrays, with the rows of those that a rank addresses from its own shard moved down."""
    turned = dict(arrays)
    for tensor in program.storages:
        if tensor.own_first and tensor.name in arrays and shards:
            rows = shards * tensor.shape[1] // program.ranks
            turned[tensor.name] = np.roll(arrays[tensor.name], rows, axis=1)
    return turned


def _exchange(round: Round, runs: list[Run]) -> None:
    def part(parts: Parts, rank: int, peer: int) -> np.ndarray:
        memory = runs[rank].tensors[parts.tensor.index]
        assert isinstance(memory, Plain)
        return memory.window(parts.box(parts.place_of(peer, rank)))

    ranks, (kind, to, source, _) = range(len(runs)), round
    dtype = to.tensor.dtype
    # All is read before anything is written, since a round may work in place.
    if kind in SUMMING:
        owners = ranks[: source.count]
        sums = [add_in_order([part(source, peer, owner) for peer in ranks]) for owner in owners]
        sums = [narrow(total, dtype, runs[0].program.hw.fixpipe.saturate) for total in sums]
        for rank in ranks:
            part(to, rank, 0)[...] = sums[rank % len(sums)]
        return
    sent = [[np.array(part(source, peer, r)) for r in ranks[: source.count]] for peer in ranks]
    for rank in ranks:
        for peer in ranks:
            part(to, rank, peer)[...] = sent[peer][rank % source.count]


def add_in_order(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Rank after rank, with floats widened to float32."""
    total = np.array(widen(parts[0]))
    with np.errstate(all="ignore"):
        for part in parts[1:]:
            total += widen(part)
    return total
