"""What a host adds when it times a call that several ranks make together.

It waits for every rank's launch and then for the last of them, which no kernel's time includes. So
each such harness gets one constant, fitted to its own rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

FEWEST_ROWS = 3  # a constant would fit fewer whatever the model said


def by_harness(rows: Sequence[Any]) -> dict[tuple[str, str], list[Any]]:
    """The host-timed `Measured` rows with a collective, by their chip and harness."""
    groups = defaultdict(list)
    for row in rows:
        if row.measurement.harness and row.report.problem.collective != "none":
            groups[row.report.hw.name, row.measurement.harness].append(row)
    return groups


def lacking_a_constant(rows: Sequence[Any]) -> list[Any]:
    """The rows of harnesses that have too few for one."""
    return [row for group in by_harness(rows).values() if len(group) < FEWEST_ROWS for row in group]


def fit_harnesses(rows: Sequence[Any]) -> None:
    """Give each row the constant that makes its harness's mean relative error least."""
    for group in by_harness(rows).values():
        if len(group) >= FEWEST_ROWS:
            measured = np.array([row.measurement.duration_us for row in group])
            spare = measured - [row.report.time_us for row in group]
            order = spare.argsort()
            weights = (1 / measured[order]).cumsum()
            median = spare[order][weights.searchsorted(weights[-1] / 2)]
            for row in group:
                row.harness_us = max(float(median), 0.0)
