"""A run of steps that is often taken, written out as Python: four times as fast as a walk."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from perfmodel.replay.stand_ins import Step, call_on

# It adds each step's value to a list, and stops after the first that comes out differently.
Shortcut = Callable[[list[Any]], int]

_SPELT = {
    call_on: "{right}({left})",
    operator.getitem: "{left}[{right}]",
    operator.add: "{left} + {right}",
    operator.mul: "{left} * {right}",
    operator.eq: "{left} == {right}",
    operator.ge: "{left} >= {right}",
    operator.gt: "{left} > {right}",
    operator.lt: "{left} < {right}",
}


def shortcut(steps: list[Step], values: list[Any], outcome: Callable[[Any], Any]) -> Shortcut:
    """For the steps that gave the last of these values. It returns the place among them of the
    one after which it stopped."""
    first, names = len(values) - len(steps), {"outcome": outcome}
    earlier = {number for step in steps for number in step[1:3] if number < first}
    lines = [f"v{number} = values[{number}]" for number in earlier]
    for place, step in enumerate(steps):
        number = first + place
        value, expected = f"v{number}", outcome(values[number])
        names |= {f"f{place}": step[0], f"c{place}": step[3], f"o{place}": expected}
        differs = f"type({value}) is not o{place}"
        if expected is values[number]:
            differs = f"{value} is not o{place} and outcome({value}) != o{place}"
        lines.append(f"values.append({value} := {_expression(step, place)})")
        lines.append(f"if {differs}: return {place}")
    exec("\n    ".join(["def take(values):", *lines, f"return {len(steps) - 1}"]), names)
    return names["take"]


def _expression(step: Step, place: int) -> str:
    function, left, right, constant = step
    if function is getattr and constant.isidentifier():
        return f"v{left}.{constant}"
    spelt = _SPELT.get(function, "{function}({left}, {right})")
    other = f"v{right}" if right else f"c{place}"
    return spelt.format(function=f"f{place}", left=f"v{left}", right=other)
