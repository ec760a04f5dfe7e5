"""Which flag, and whose memory, an instruction means: one numbering for every reader."""

from numba.extending import register_jitable

from perfmodel.compiled import inlined
from perfmodel.machine.topology import CHIP, CUBE_CORE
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


@register_jitable(forceinline=True, _nrt=False)
def owning_core(owner: int, cluster: int, core: int, vector_core: int, cube_cores: int) -> int:
    """Whose copy of a memory an instruction on `core` means. A cube core's names a vector core."""
    if owner == CHIP:
        return 0
    if owner == CUBE_CORE:
        return cluster
    return core if core >= cube_cores else core + (vector_core + 1) * cube_cores


@inlined
def signal_number(op: int, core: int, peer: int, id: int, cube_cores: int, ids: int) -> int:
    """A cross-core flag's number on the chip: each vector core has `ids` in each direction."""
    on_vector = peer == isa.OWN_CUBE
    vector_core = (core if on_vector else signal_peer(core, peer, cube_cores)) - cube_cores
    return (2 * vector_core + (on_vector == (op == isa.SIGNAL))) * ids + id
