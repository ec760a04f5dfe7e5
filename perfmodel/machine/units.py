"""Quantities with units, as the spec writes them."""

import math
import re
from typing import Any

_BYTES = {"B": 1, "bytes": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_BYTES |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}

# Each kind of quantity, with the factor from each of its units to the first.
UNITS: dict[str, dict[str, float]] = {
    "size": _BYTES,
    "bandwidth": {f"{unit}/s": factor for unit, factor in _BYTES.items()},
    "rate": {"B/cycle": 1, "B/cy": 1},
    "cycles": {"cycles": 1, "cycle": 1, "cy": 1},
    "time": {"us": 1, "µs": 1, "μs": 1, "ns": 1e-3, "ms": 1e3},
    "clock": {"MHz": 1, "GHz": 1e3, "Hz": 1e-6},
    "macs": {"MAC/cycle": 1, "MAC/cy": 1},
    "elements": {"elements/cycle": 1},
}
_FOLDED = {kind: {u.lower(): f for u, f in units.items()} for kind, units in UNITS.items()}
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\d.,]*)")


def split(text: Any) -> tuple[float, str]:
    """The number and the unit of `512 KiB`."""
    match = _QUANTITY.fullmatch(str(text).strip())
    if not match or not math.isfinite(float(match[1])):
        raise ValueError("must be a number and its unit, with a point for decimals")
    return float(match[1]), match[2].replace(" ", "")


def parse(kind: str, text: Any) -> float:
    """A quantity in the first unit of its kind."""
    number, unit = split(text)
    if number == 0 and not unit:
        return 0.0
    if unit.lower() == "kb" and unit != "kB":
        raise ValueError(f"{unit} is ambiguous; write KiB (1024 bytes) or kB (1000)")
    if unit.lower() not in _FOLDED[kind]:
        raise ValueError(f"needs one of the units {', '.join(UNITS[kind])}")
    return number * _FOLDED[kind][unit.lower()]


def in_unit(text: Any, unit: str) -> float:
    """A quantity of any kind as a number of `unit`, which is empty for a plain number."""
    for kind, units in _FOLDED.items():
        if unit.lower() in units:
            return parse(kind, text) / units[unit.lower()]
    return split(text)[0]
