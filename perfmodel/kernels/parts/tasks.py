"""A task is one accumulator tile, over one range of K, on one core."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.compiled import compiled, uint64
from perfmodel.kernels.schedule import Schedule
from perfmodel.program.body import Body
from perfmodel.program.scalars import Span
from perfmodel.replay import replayed

Column = Any  # an array with an entry for each task, or one int where all agree


class Tasks:
    """Tasks as columns, in the order in which each core runs its own."""

    core: Column = 0
    stage: Column = 0  # where other bodies' calls come between the tasks
    # A box of C, and a range of K.
    row: Column = 0
    m: Column = 0
    column: Column = 0
    n: Column = 0
    k_start: Column = 0
    k: Column = 0
    first_k: Column = 0  # where in that range it starts, if K is shuffled
    first_scale: Column = 0  # along K
    a_plane: Column = 0
    b_plane: Column = 0
    c_plane: Column = 0
    batches: Column = 1
    weight: Column = 0  # which bias and descale
    adds_bias: Column = 1
    atomic: Column = 0
    mirrored: Column = 0  # its transpose is a tile of C too

    # Where K is split.
    partial: Column = 0  # it is one slice of its tile
    partial_plane: Column = 0  # its place in the workspace
    slices: Column = 1
    to_workspace: Column = 0  # FixPipe writes it there
    last_slice: Column = 0  # of its core

    # Where an operand is held in L1: the L1 tile, and the task's place in it.
    loads: Column = 1
    unloads: Column = 1
    held_m: Column = 0
    held_n: Column = 0
    held_batches: Column = 1
    row_offset: Column = 0
    column_offset: Column = 0
    batch_offset: Column = 0

    # Where the vector cores take part.
    in_group: Column = 0  # its place among the tiles that are handed over together
    closes: Column = 1  # it is the last of them
    first_rows: Column = 0  # the first vector core's
    relay_plane: Column = 0
    tile_row: Column = 0  # where in its tile a vector core's share starts

    def __len__(self) -> int:
        return len(self.core)

    @property
    def count(self) -> int:
        """Its length, for a body to use: `len` would tie the body's draft to this one number."""
        return len(self.core)

    @replayed
    def take(self, index: np.ndarray) -> Tasks:
        taken = Tasks()
        for name, column in vars(self).items():
            setattr(taken, name, column if type(column) is int else column.take(index))
        return taken

    def cut(
        self, extent: str, size: Column, *origins: str, counts: Column = None
    ) -> tuple[Tasks, np.ndarray]:
        """Cut each task along one axis into pieces of `size`. Returns them and their numbers."""
        wholes = np.empty((3, len(self)), np.int64)
        wholes[0], wholes[1], wholes[2] = (
            getattr(self, extent),
            size,
            0 if counts is None else counts,
        )
        owner, piece, offset, length = parts = np.empty((4, _count_pieces(wholes)), np.int64)
        _list_pieces(wholes, parts)
        pieces = self.take(owner)
        setattr(pieces, extent, length)
        for origin in origins:
            setattr(pieces, origin, getattr(pieces, origin) + offset)
        return pieces, piece


class Task(Tasks):
    """The task in hand, as a body sees it: each column is one of the body's arguments."""

    def __init__(self, body: Body, every: Tasks) -> None:
        self.body, self.every = body, every
        for name, column in vars(every).items():
            if name == "stage":
                body.in_stages(column)
            elif name != "core":
                setattr(self, name, body.argument(column))
        self.rows, self.columns = Span(self.row, self.m), Span(self.column, self.n)
        self.c_planes = Span(self.c_plane, self.batches)


@compiled
def _count_pieces(wholes: np.ndarray) -> int:
    """The rows are each task's extent, the size of its pieces, and their count or 0 for as many as
    cover it. Fills in those counts, and returns their sum."""
    total = 0
    for task in range(wholes.shape[1]):
        extent, size, count = wholes[0, task], wholes[1, task], wholes[2, task]
        wholes[2, task] = count = count or max((extent + size - 1) // max(size, 1), 1)
        total += count
    return total


@compiled
def _list_pieces(wholes: np.ndarray, pieces: np.ndarray) -> None:
    """Each piece's task, number, offset and length. The last of a task takes what is left."""
    at = uint64(0)
    for task in range(wholes.shape[1]):
        extent, size, count = wholes[0, task], wholes[1, task], wholes[2, task]
        for number in range(count):
            pieces[0, at], pieces[1, at], pieces[2, at] = task, number, number * size
            pieces[3, at] = size if number < count - 1 else extent - number * size
            at += uint64(1)


def joined(lists: list[Tasks]) -> Tasks:
    """One list after another. A column that a list does not set has its usual value there."""
    tasks, lengths = Tasks(), [len(each) for each in lists]
    for name in dict.fromkeys(name for each in lists for name in vars(each)):
        columns = [getattr(each, name) for each in lists]
        if any(type(column) is not int for column in columns):
            pairs = zip(columns, lengths, strict=True)
            whole: Any = np.concatenate([np.full(n, c) if type(c) is int else c for c, n in pairs])
        else:
            whole = columns[0] if len(set(columns)) == 1 else np.repeat(columns, lengths)
        setattr(tasks, name, whole)
    return tasks


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `counts[i]` items of each owner i: every item's owner, and its number there."""
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) - (counts.cumsum() - counts)[owner]


def by_core(cores: np.ndarray) -> np.ndarray:
    """The tasks' numbers, core after core. numpy sorts short integers in linear time."""
    return cores.astype(np.uint16).argsort(kind="stable")


def rank_on_core(cores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many tasks come before each on its core, and how many after."""
    counts = np.bincount(cores)
    rank = np.empty_like(cores)
    rank[by_core(cores)] = spread(counts)[1]
    return rank, counts[cores] - 1 - rank


@replayed
def share_out(tasks: Tasks, schedule: Schedule, every_task: bool) -> Tasks:
    """The vector cores' tasks: each has some rows of the tiles that its cube core hands over."""
    chosen, lanes = np.arange(len(tasks)), schedule.lanes
    if schedule.split_tiles and not every_task:
        chosen = chosen[np.broadcast_to(tasks.to_workspace == 0, len(tasks))]
    shares, lane = tasks.take(chosen.repeat(lanes)), np.arange(len(chosen) * lanes) % lanes
    shares.core = shares.core * lanes + lane
    shares.tile_row = lane * shares.first_rows
    shares.row = shares.row + shares.tile_row
    shares.m = np.where(lane, shares.m - shares.first_rows, shares.first_rows)
    return shares
