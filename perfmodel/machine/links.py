"""How some number of chips are wired to one another, and what a round costs on those links."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from perfmodel.errors import InputError
from perfmodel.machine.schema import LinkEngine
from perfmodel.machine.spec import Hardware


class Wiring(NamedTuple):
    ranks: int
    topology: str  # mesh or switch
    engine_name: str
    engine: LinkEngine
    channels: int  # links that one rank drives at once
    rate: float  # bytes a microsecond that reach each peer


@lru_cache(maxsize=256)
def wiring(hw: Hardware, ranks: int) -> Wiring:
    """A full mesh while that holds the ranks, and the switch beyond."""
    mesh, switch = hw.links.mesh, hw.links.switch
    if ranks <= mesh.ranks:
        rate = mesh.rate * mesh.efficiency / 1e6
        return Wiring(ranks, "mesh", mesh.engine, _engine(hw, mesh.engine), ranks - 1, rate)
    if switch is None or ranks > switch.ranks:
        most = max(mesh.ranks, switch.ranks if switch else 0)
        raise InputError(f"ranks = {ranks}: the links of {hw.name} join at most {most}")
    rate = switch.ports * switch.rate * switch.efficiency / (ranks - 1) / 1e6
    return Wiring(ranks, "switch", switch.engine, _engine(hw, switch.engine), switch.ports, rate)


def _engine(hw: Hardware, name: str) -> LinkEngine:
    engine: LinkEngine | None = getattr(hw.links, name)
    if engine is None:
        raise InputError(f"engine = {name}: the spec of {hw.name} has no links.{name}")
    return engine
