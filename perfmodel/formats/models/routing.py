"""How tokens fall on one device's experts."""

from __future__ import annotations

import numpy as np

from perfmodel.arithmetic import ceil_div, split_evenly

ROUTINGS = ("random", "even")
_SEED = 0
_DRAWS = 31
_MAX_POPULATION = 10**9 - 1  # of numpy's hypergeometric draws


def expert_rows(tokens: int, chosen: int, ep: int, local: int, routing: str) -> list[int]:
    """The rows of each of `local` experts, on a device that gets its mean share.

    Each of `tokens` goes to `chosen` different experts, so no expert has more rows than tokens.
    """
    rows = ceil_div(tokens * chosen, ep)
    if routing == "even":
        return split_evenly(rows, local)
    generator = np.random.default_rng(_SEED)
    if tokens * local <= _MAX_POPULATION:
        draws = generator.multivariate_hypergeometric([tokens] * local, rows, size=_DRAWS)
    else:
        draws = generator.multinomial(rows, [1 / local] * local, size=_DRAWS)
    # One draw stands for every layer, and its time follows the experts that it wakes.
    awake = np.count_nonzero(draws, axis=1)
    return draws[np.argmin(abs(awake - awake.mean()))].tolist()
