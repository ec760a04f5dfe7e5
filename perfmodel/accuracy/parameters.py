"""The values of a spec that a fit may move."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from perfmodel.errors import InputError
from perfmodel.machine import units
from perfmodel.machine.spec import Entry, Hardware

_ROUNDING = 1e-9
# A library's launch and a first one do all that a lean one does, so neither can cost less.
_AT_LEAST = {"launch.library": "launch.lean", "launch.first": "launch.lean"}


class Parameter(NamedTuple):
    """An uncertain value. The fit sees it as a position from 0 to 1 in its range."""

    owner: str
    key: str
    unit: str
    low: float
    high: float
    start: float

    def text(self, position: float) -> str:
        return f"{self.low + position * (self.high - self.low):.4g} {self.unit}".strip()

    def position(self, text: str) -> float:
        return (units.in_unit(text, self.unit) - self.low) / (self.high - self.low)

    def belongs_to(self, hw: Hardware) -> bool:
        entry = hw.entries.get(self.key)
        return entry is not None and entry.owner == self.owner and entry.source != "set"


def uncertain_values(chips: Iterable[Hardware], from_start: bool, source: str) -> list[Parameter]:
    """The chips' values that have a range, and the `source` if one is given, each once however
    many chips share it.

    With `from_start` they begin where they were before any fit, and those that stand on a
    figure from elsewhere are left out.
    """
    found = {
        (entry.owner, key): entry
        for hw in dict.fromkeys(chips)
        for key, entry in hw.entries.items()
        if entry.range and entry.source != "set" and not key.startswith("error.")
        if source in ("", entry.source) and not (from_start and _has_a_source(entry))
    }
    stated = (_parameter(key, entry, from_start) for (_, key), entry in found.items())
    # A value that a user has put outside its range is taken as known.
    return [p for p in stated if -_ROUNDING <= p.start <= 1 + _ROUNDING]


def in_order(parameters: Sequence[Parameter], position: np.ndarray) -> np.ndarray:
    """The position with each value raised to its floor, unless the spec began with it below."""
    places = {(p.owner, p.key): index for index, p in enumerate(parameters)}
    ordered = position.copy()
    for index, parameter in enumerate(parameters):
        below = places.get((parameter.owner, _AT_LEAST.get(parameter.key, "")))
        if below is not None:
            floor = parameters[below]
            if parameter.position(floor.text(floor.start)) <= parameter.start + _ROUNDING:
                least = parameter.position(floor.text(position[below]))
                ordered[index] = min(max(position[index], least), 1)
    return ordered


def _has_a_source(entry: Entry) -> bool:
    return entry.start is None and entry.source.startswith(("documented", "measured", "assumed"))


def _parameter(key: str, entry: Entry, from_start: bool) -> Parameter:
    assert entry.range
    try:
        unit = units.split(entry.range[1])[1]
        value = entry.start if from_start and entry.start is not None else entry.value
        low, high, number = (units.in_unit(text, unit) for text in (*entry.range, value))
    except ValueError as error:
        raise InputError(f"{key}.range = {list(entry.range)}: {error}") from None
    if not low < high:
        raise InputError(f"{key}.range = {list(entry.range)}: the lowest must come first")
    return Parameter(entry.owner, key, unit, low, high, (number - low) / (high - low))
