"""Which flag an instruction means: one numbering for every reader."""

from perfmodel.compiled import inlined
from perfmodel.program import isa


def flags_per_core(ids: int) -> int:
    return 1 + (isa.PIPE_COUNT**2 + 2) * ids


@inlined
def flag_number(op: int, pipe: int, other: int, id: int, ids: int) -> int:
    """A flag's number within its core, from 1."""
    source, destination = (pipe, other) if isa.is_set(op) else (other, pipe)
    if isa.is_unit(op):
        return 1 + (isa.PIPE_COUNT**2 + (source == isa.CUBE)) * ids + id
    return 1 + (source * isa.PIPE_COUNT + destination) * ids + id


@inlined
def signal_peer(core: int, peer: int, cube_cores: int) -> int:
    """The core at the other end of a signal."""
    return core % cube_cores + (peer + 1) * cube_cores


@inlined
def signal_number(op: int, core: int, peer: int, id: int, cube_cores: int, ids: int) -> int:
    """A cross-core flag's number on the chip: each vector core has `ids` in each direction."""
    on_vector = peer == isa.OWN_CUBE
    vector_core = (core if on_vector else signal_peer(core, peer, cube_cores)) - cube_cores
    return (2 * vector_core + (on_vector == (op == isa.SIGNAL))) * ids + id
