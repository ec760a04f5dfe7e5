"""What the model predicts for measured rows as its uncertain values move, and how fast it moves.

Nothing here depends on the measured times, so fits to different rows can share one `Predictor`.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from perfmodel.accuracy.measured import Measured
from perfmodel.accuracy.parameters import uncertain_values
from perfmodel.errors import InputError
from perfmodel.host import usable_cores
from perfmodel.run.simulate import simulate

PIPES = ("cube", "mte2", "fixpipe", "mte3")
_STEP = 0.12  # of a range, for slopes: wide enough to see past the steps of a discrete model
_CHEAP = 60_000  # instructions; a row with more gets a stand-in
_LEAST_TILE_ROWS = 8  # of a stand-in: enough for B to come round again through L2
_SHORTEST_US = 1e-3  # stands for a pipe that the model leaves idle


def _cost(row: Measured) -> int:
    return row.report.instructions * (2 if row.report.l2_state == "warm" else 1)


def _stand_in(row: Measured) -> Measured:
    """The same kernel on fewer rows of A. Each wave of tiles is much like the last, so its time
    responds to the spec as the whole kernel's does."""
    report = row.report
    problem, tiling = report.problem, report.tiling
    tile_rows = problem.m // tiling.l1_m
    kept = _LEAST_TILE_ROWS * max(tile_rows * _CHEAP // _cost(row) // _LEAST_TILE_ROWS, 1)
    if 2 * kept > tile_rows or problem.groups or problem.ranks > 1:
        return row
    try:
        part = problem.replace(m=kept * tiling.l1_m)
        smaller = simulate(part, tiling, report.hw, l2_state=report.l2_state, launch=report.launch)
    except InputError:  # the tiling holds only for its own m
        return row
    return replace(row, report=smaller)


class Predictor:
    """Times by row: the kernel's, then those of `PIPES` if the row has any pipe times.

    Huge rows are timed through a stand-in, scaled to agree with the whole kernel at the position
    that was last given to `anchor`. With a `source`, only values that have it may move.
    """

    def __init__(
        self, rows: Sequence[Measured], from_start: bool = False, source: str = ""
    ) -> None:
        self.rows = rows
        self.parameters = uncertain_values((row.report.hw for row in rows), from_start, source)
        self.start = np.array([parameter.start for parameter in self.parameters])
        self.everything = np.arange(len(rows))
        self._uses = np.array(
            [[p.belongs_to(row.report.hw) for p in self.parameters] for row in rows], bool
        )
        self._stand_ins = [_stand_in(row) for row in rows]
        self._scale = np.ones((len(rows), 1 + len(PIPES)))
        self.anchor(self.start)
        self._touches = self._uses.copy()
        self._slopes: list[tuple[np.ndarray, np.ndarray]] = []
        self.measure_slopes(self.start)

    def predicted(self, position: np.ndarray, row: int) -> Measured:
        """A row with the whole kernel's report."""
        return self.rows[row].retimed(self._values(position, row))

    def times(self, position: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """By every row, with NaN for those that are not in `rows`."""
        return self._run(self._stand_ins, position, rows) * self._scale

    def anchor(self, position: np.ndarray) -> None:
        huge = np.flatnonzero([a is not b for a, b in zip(self.rows, self._stand_ins, strict=True)])
        whole = self._run(self.rows, position, huge)
        self._scale[huge] = (whole / self._run(self._stand_ins, position, huge))[huge]

    def measure_slopes(self, position: np.ndarray) -> None:
        """Find, and keep for `slopes`, each time's relative change across each value's range."""
        times = self.times(position, self.everything)
        slopes = np.zeros((*times.shape, len(self.parameters)))
        direction = (-1) ** len(self._slopes)
        for index in range(len(self.parameters)):
            moved, rows = position.copy(), np.flatnonzero(self._touches[:, index])
            step = direction * _STEP
            if not 0 <= position[index] + step <= 1:
                step = -step
            moved[index] += step
            slopes[:, :, index] = np.nan_to_num(self.times(moved, rows) / times - 1) / step
        self._slopes.append((position, slopes))
        if len(self._slopes) == 2:  # a row that felt a value in neither place does not use it
            self._touches &= slopes.any(axis=1) | self._slopes[0][1].any(axis=1)

    def slopes(self, position: np.ndarray) -> np.ndarray:
        """A blend of the slopes measured nearest, in which their noise evens out."""
        places, slopes = zip(*self._slopes, strict=True)
        distances = np.linalg.norm(np.array(places) - position, axis=1)
        return np.average(slopes, axis=0, weights=(distances + _STEP) ** -2)

    def _values(self, position: np.ndarray, row: int) -> dict[str, str]:
        values = zip(self.parameters, position.tolist(), self._uses[row], strict=True)
        return {parameter.key: parameter.text(x) for parameter, x, used in values if used}

    def _run(
        self, kernels: Sequence[Measured], position: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        times = np.full(self._scale.shape, np.nan)

        def predict(row: int) -> None:
            run = kernels[row].retimed(self._values(position, row))
            times[row, 0] = run.predicted_us
            if run.measurement.pipes_us:
                times[row, 1:] = [max(run.report.pipes[p].busy_us, _SHORTEST_US) for p in PIPES]

        with ThreadPoolExecutor(usable_cores()) as pool:
            try:
                list(pool.map(predict, sorted(rows, key=lambda row: -_cost(kernels[row]))))
            finally:
                pool.shutdown(cancel_futures=True)
        return times
