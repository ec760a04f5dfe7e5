"""How the chip is put together: its cores' pipes, its memories, the routes between them, and the
scopes of synchronisation. The spec gives each its figures, and a chip lacks what its spec omits.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from perfmodel.machine.spec import Hardware

# Who owns a memory or issues an instruction. A cluster is a cube core with its vector cores.
OWNERS = ("chip", "cube core", "vector core")
CHIP, CUBE_CORE, VECTOR_CORE = range(3)

PIPES = ("mte2", "mte1", "cube", "fixpipe", "vector", "mte3")
MTE2, MTE1, CUBE, FIXPIPE, VECTOR, MTE3 = range(6)
PIPES_OF = {CUBE_CORE: (MTE2, MTE1, CUBE, FIXPIPE), VECTOR_CORE: (MTE2, VECTOR, MTE3)}


class Memory(NamedTuple):
    name: str  # as in the spec's `buffers`
    owner: int  # each owner has a copy of its own
    layout: str = "ND"  # the usual one
    whole_fractals: bool = False  # a box in it starts at a fractal

    def capacity(self, hw: Hardware) -> int:
        return getattr(hw.buffers, self.name) or 0


GM, L1, L0A, L0B, L0C, UB, BIAS_TABLE, FIXPIPE_BUFFER, L0A_SCALE, L0B_SCALE = range(10)
MEMORIES = (
    Memory("gm", CHIP),
    Memory("l1", CUBE_CORE, "NZ"),
    Memory("l0a", CUBE_CORE, "NZ", whole_fractals=True),
    Memory("l0b", CUBE_CORE, "ZN", whole_fractals=True),
    Memory("l0c", CUBE_CORE, "NZ", whole_fractals=True),
    Memory("ub", VECTOR_CORE),
    Memory("bias_table", CUBE_CORE),
    Memory("fixpipe", CUBE_CORE),
    Memory("l0a_scale", CUBE_CORE),
    Memory("l0b_scale", CUBE_CORE),
)


class Route(NamedTuple):
    path: str  # as in the spec's `paths`
    instruction: str
    issuer: int
    pipe: int
    transposes: bool = False
    widens: bool = False  # a copy may turn 16-bit floats into fp32; no other copy converts

    def figures(self, hw: Hardware) -> Any:
        """Its section of the spec, or None if the chip has no such path."""
        return getattr(hw.paths, self.path)


ROUTES = {  # by source and destination
    (GM, L1): Route("gm_to_l1", "copy", CUBE_CORE, MTE2, transposes=True),
    (L1, L0A): Route("l1_to_l0a", "copy", CUBE_CORE, MTE1, transposes=True),
    (L1, L0B): Route("l1_to_l0b", "copy", CUBE_CORE, MTE1, transposes=True),
    (L1, BIAS_TABLE): Route("l1_to_bias_table", "copy", CUBE_CORE, MTE1, widens=True),
    (L1, L0A_SCALE): Route("l1_to_scale", "copy", CUBE_CORE, MTE1, transposes=True),
    (L1, L0B_SCALE): Route("l1_to_scale", "copy", CUBE_CORE, MTE1, transposes=True),
    (L1, FIXPIPE_BUFFER): Route("l1_to_fixpipe", "copy", CUBE_CORE, FIXPIPE),
    (L0C, GM): Route("l0c_to_gm", "fixpipe", CUBE_CORE, FIXPIPE, transposes=True),
    (L0C, UB): Route("l0c_to_ub", "fixpipe", CUBE_CORE, FIXPIPE, transposes=True),
    (GM, UB): Route("gm_to_ub", "copy", VECTOR_CORE, MTE2),
    (UB, GM): Route("ub_to_gm", "copy", VECTOR_CORE, MTE3),
    (UB, L1): Route("ub_to_l1", "copy", VECTOR_CORE, MTE3),
}


class Scope(NamedTuple):
    """What one kind of flag orders, and its keys in the spec's `flags`. Without a key for them,
    it has one id, and one set may be pending."""

    latency_key: str
    ids_key: str = ""
    pending_key: str = ""

    def latency(self, hw: Hardware) -> float:
        return getattr(hw.flags, self.latency_key)

    def ids(self, hw: Hardware) -> int:
        return getattr(hw.flags, self.ids_key, 1)

    def pending(self, hw: Hardware) -> int:
        return getattr(hw.flags, self.pending_key, 1)


IN_CORE = Scope("latency", "ids")  # flags, between two pipes
IN_CLUSTER = Scope("cross_core_latency", "cross_core_ids", "cross_core_count")  # signals
ON_CHIP = Scope("barrier_latency")  # barriers, among the cores of one kind
