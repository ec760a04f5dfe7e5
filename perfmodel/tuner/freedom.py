"""What a search may vary: whatever some kernel of the target has, and the user left open."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from perfmodel.kernels.family import Family
from perfmodel.targets.target import Choices, LibraryKernel, describe_choice
from perfmodel.tiler.shape import Choice
from perfmodel.tuner.columns import AsTiling, Columns, select


def _in_both(of_kernel: Choices, of_family: Choices) -> Choices:
    return of_kernel | {
        name: tuple(value for value in of_kernel.get(name, values) if value in values)
        for name, values in of_family.items()
    }


class Freedom:
    def __init__(self, units: Family, given: Choice, kernels: list[LibraryKernel]) -> None:
        self.units, self.given, self.kernels = units, given, kernels
        self.choices = [_in_both(kernel.choices(units), units.choices()) for kernel in kernels]
        self.cores: int = given.get("cores_used", units.hw.cores.cube)
        # So small that starting a core, or setting a flag, is much of its time.
        self.tiny = units.problem.flops <= 1 << 24
        self.removed = Counter[str]()  # candidates, by the constraint that removed them

    def has(self, kernel: int, name: str, value: Any) -> bool:
        return value in self.choices[kernel].get(name, (value,))

    def allows(self, among: list[int] | None = None, /, **fields: Any) -> bool:
        """Whether some kernel, of all or `among` those, has all these values."""
        return any(
            all(self.has(kernel, name, value) for name, value in fields.items())
            for kernel in (range(len(self.kernels)) if among is None else among)
        )

    def may_set(self, name: str) -> bool:
        return name not in self.given and any(name not in k.left_to_library for k in self.kernels)

    def keep(self, rows: Columns, constraints: dict[str, Any]) -> Columns:
        kept = np.ones(len(rows["base_m"]), bool)
        for name, holds in constraints.items():
            self.removed[name] += int(np.count_nonzero(kept & ~np.asarray(holds)))
            kept &= holds
        return select(rows, kept)

    def admit(self, rows: Columns) -> Columns:
        """The rows that some kernel can run, as far as their columns tell. The column `kernels`
        has a bit for each kernel that can."""
        kernels = self.able_kernels(rows, self.removed)
        return select(rows | {"kernels": kernels}, kernels != 0)

    def able_kernels(self, rows: Columns, removed: Counter[str]) -> np.ndarray:
        t, count = AsTiling(rows), len(rows["base_m"])
        before = rows.get("kernels", np.full(count, -1))
        kernels = np.zeros(count, np.int64)
        for index, kernel in enumerate(self.kernels):
            runs = before >> index & 1 == 1
            for name, holds in self._conditions(index, t):
                left = runs & holds
                removed[f"{kernel.name} {name}"] += int(runs.sum() - left.sum())
                runs = left
            kernels |= runs << index
        return kernels

    def _conditions(self, index: int, t: AsTiling) -> list[tuple[str, Any]]:
        conditions: list[tuple[str, Any]] = []
        holds: Any
        for name, values in self.choices[index].items():
            if name in self.given:
                holds = self.given[name] in values
            elif name == "scheduler":
                holds = np.where(t.streamk, "streamk" in values, values != ("streamk",))
            elif name in t.columns or name == "tail_split":
                holds = np.logical_or.reduce([getattr(t, name) == value for value in values])
            else:
                continue
            conditions.append((describe_choice(name, values), holds))
        for group in self.units.equal_fields:
            for first, name in pairwise(name for name in group if name in t.columns):
                conditions.append((f"has {name} = {first}", t.columns[name] == t.columns[first]))
        for name, limit in self.kernels[index].limits.items():
            with suppress(KeyError):  # it needs a field that is chosen later
                conditions.append((name, limit(t, self.units)))
        return conditions
