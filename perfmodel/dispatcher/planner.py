"""Finding a table: tune at some sizes, time the winners across the axis, and keep a few."""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable
from itertools import product

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.dispatcher.axis import probe, weights
from perfmodel.dispatcher.selection import assign_cells, choose_rows
from perfmodel.dispatcher.timetable import Entry, Timetable
from perfmodel.errors import InputError

SPREAD_TUNES, MENDING_TUNES = 24, 8
_HOPELESS, _PATIENCE = 1.3, 4  # an entry this far behind in so many cells in a row is let go
_SAMPLED = 48
_SIZES_CHECKED = 64  # of each cell, for whether the target builds its entry


class Planner:
    def __init__(self, timetable: Timetable, count: int, progress: Callable[[], None]) -> None:
        self.timetable, self.count, self.progress = timetable, count, progress
        family, axis = timetable.family, timetable.axis
        self.cells = axis.cells({"m": family.m, "n": family.n, "k": family.k}.get(axis.name, 1))
        self.probes, self.weights = [probe(cell) for cell in self.cells], weights(self.cells)
        self.defaults = np.array([timetable.ticks(timetable.default, size) for size in self.probes])
        self.own_best: dict[int, int] = {}  # by the size that was tuned
        self.sample = self._spread(_SAMPLED)  # the cells in which all entries are compared
        # One or two tilings must serve even where they are far behind.
        self.patience = _PATIENCE if count > 2 else 0
        self.entries: list[Entry] = []
        self.costs = np.empty((0, len(self.cells)))
        self._checked: set[tuple[int, int]] = set()

    def plan(self) -> list[Entry]:
        """An entry for each cell."""
        for cell in self._spread(SPREAD_TUNES):
            self._tune(cell)
        for _ in range(MENDING_TUNES):  # where the table does worst against the default
            rows = self._assign()
            behind = self.costs[rows, range(len(rows))] / np.minimum(self.defaults, 1e300)
            behind[[size in self.own_best for size in self.probes]] = 0
            if behind.any():
                self._tune(int(behind.argmax()))
        rows = self._assign_checked()
        if np.isinf(self.costs[rows, range(len(rows))]).any():
            rows = self._assign_with_default()
        return [self.entries[row] for row in rows]

    def _spread(self, count: int) -> list[int]:
        """About so many cells, as dense as sizes are likely, and both ends."""
        inner = self.weights.cumsum().searchsorted((np.arange(count) + 0.5) / count)
        return sorted({0, *inner.tolist(), len(self.cells) - 1})

    def _tune(self, cell: int) -> None:
        size = self.probes[cell]
        self.own_best[size], entries = self.timetable.tune(size)
        if cell not in self.sample:
            insort(self.sample, cell)
            for row in np.flatnonzero(self._rivals(cell)).tolist():
                self._time(row, cell)
        for entry in entries:
            self._time_around(self._row(entry), self.sample.index(cell))
        self.progress()

    def _rivals(self, cell: int) -> np.ndarray:
        """The entries that keep up with the default in a sampled cell beside this one."""
        place = self.sample.index(cell)
        beside = self.sample[max(place - 1, 0) : place + 2]
        return (self.costs[:, beside] < _HOPELESS * self.defaults[beside]).any(axis=1)

    def _row(self, entry: Entry) -> int:
        if entry not in self.entries:
            self.entries.append(entry)
            self.costs = np.vstack((self.costs, np.full(len(self.cells), np.inf)))
        return self.entries.index(entry)

    def _time_around(self, row: int, place: int) -> None:
        """Through the sample from one place outwards, while the entry keeps up with the default."""
        for cells in (self.sample[place:], self.sample[:place][::-1]):
            misses = 0
            for cell in cells:
                ticks = self._time(row, cell)
                misses = misses + 1 if ticks >= _HOPELESS * self.defaults[cell] else 0
                if misses == self.patience > 0:
                    break

    def _time(self, row: int, cell: int) -> float:
        ticks = self.timetable.ticks(self.entries[row], self.probes[cell])
        if (row, cell) not in self._checked:
            self.costs[row, cell] = ticks
        return ticks

    def _choose(self, count: int) -> list[int]:
        """Each sampled cell weighs as much as the cells that are nearest to it."""
        nearest = np.abs(np.arange(len(self.cells))[:, None] - self.sample).argmin(axis=1)
        return choose_rows(self.costs[:, self.sample], np.bincount(nearest, self.weights), count)

    def _assign(self, forced: list[int] | None = None) -> list[int]:
        chosen = forced or self._choose(self.count)
        for row, cell in product(chosen, range(len(self.cells))):
            self._time(row, cell)
        return assign_cells(self.costs, chosen)

    def _assign_checked(self, forced: list[int] | None = None) -> list[int]:
        """Safety takes several runs to check, so only what is chosen is checked, until the choice
        stands."""
        while True:
            rows = self._assign(forced)
            unchecked = {(row, cell) for cell, row in enumerate(rows)} - self._checked
            if not unchecked:
                return rows
            for row, cell in unchecked:
                entry, sizes = self.entries[row], self.cells[cell]
                some = sizes[:: ceil_div(len(sizes), _SIZES_CHECKED)]
                served = self.timetable.serves(entry, (*some, sizes[-1]))
                cost = self.timetable.cost(entry, self.probes[cell]) if served else np.inf
                self.costs[row, cell] = cost
            self._checked |= unchecked

    def _assign_with_default(self) -> list[int]:
        """Where no few tilings build at every size, one entry leaves the choice to the library."""
        others = self._choose(self.count - 1)
        row = self._row(self.timetable.default)
        self.costs[row] = self.defaults
        rows = self._assign_checked([*others, row])
        for cell, row in enumerate(rows):
            if np.isinf(self.costs[row, cell]):
                name, sizes = self.timetable.axis.name, self.cells[cell]
                raise InputError(
                    f"{self.timetable.target.name} builds no one tiling for {name} from "
                    f"{sizes[0]} to {sizes[-1]}; allow more tilings, fix fewer fields, or give "
                    "the range a step"
                )
        return rows
