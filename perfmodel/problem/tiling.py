"""How a problem is cut up and pipelined, and the machine on which it runs."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from perfmodel.problem.fields import AnyCase, Fields, Integer, Real, Size, Switch, field
from perfmodel.problem.matmul import list_text

Scheduler = Literal[
    "row_major",
    "column_major",
    "swizzle",
    "serpentine",
    "per_batch",
    "block",
    "streamk",
    "halved",
    "spread",
]


# Fields that usually equal another, and so change with it.
FOLLOWS = {
    "l1_m": "base_m",
    "l1_n": "base_n",
    "l1_k_a": "l1_k",
    "l1_k_b": "l1_k",
    "scale_l1_k": "l1_k",
}


def with_changes(fields: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Changed fields, with those that followed them."""
    following = {
        name: changes[leader]
        for name, leader in FOLLOWS.items()
        if leader in changes and name in fields and fields[name] == fields.get(leader)
    }
    return fields | following | changes


def _blocks(value: Any) -> str:
    return list_text(value) or "none"


class Tiling(Fields):
    """A field that is not given is chosen by the default tiler to suit those that are."""

    base_m: Size | None = field("rows of the L0 tile")
    base_n: Size | None = field("columns of the L0 tile")
    base_k: Size | None = field("K of one MMAD")
    l1_m: Size | None = field("rows of A in one L1 buffer")
    l1_n: Size | None = field("columns of B in one L1 buffer")
    l1_k: Size | None = field("K depth of one L1 buffer")
    l1_k_a: Size | None = field("K depth of A's L1 buffers, where it is not l1_k")
    l1_k_b: Size | None = field("K depth of B's L1 buffers, where it is not l1_k")
    scale_l1_k: Size | None = field("K depth of the MX scales' L1 buffers")
    l1_buffers: Integer | None = field("L1 buffers, 1 to 4", ge=1, le=4)
    l1_layout: Annotated[Literal["banked", "packed"], AnyCase] | None = field(
        "half of the L1 buffers at each end of L1, or all of one operand's after another's"
    )
    l0_buffers: Integer | None = field("L0A and L0B buffers, 1 or 2", ge=1, le=2)
    l0c_buffers: Integer | None = field("L0C buffers, 1 or 2", ge=1, le=2)
    ub_buffers: Integer | None = field("buffers of the hand-over to the vector cores", ge=1, le=2)
    unit_flag: Switch | None = field("FixPipe follows the Cube block by block")
    preload: Annotated[Literal["none", "step", "tile", "serial"], AnyCase] | None = field(
        "issue the next L1 step's loads before this one's MMADs: within a tile, or across tiles; "
        "serial: they wait for those MMADs"
    )
    k_shuffle: Switch | None = field("each core starts a tile at another L1 step")
    scheduler: Annotated[Scheduler, AnyCase] | None = field("the order of the tiles")
    swizzle_offset: Size | None = field("band width in tiles, for swizzle, serpentine and streamk")
    swizzle_direction: Integer | None = field("0: bands of rows; 1: of columns", ge=0, le=1)
    grid_m: Size | None = field("rows of the block scheduler's grid of cores")
    dealing: Annotated[Literal["round_robin", "contiguous", "launched"], AnyCase] | None = field(
        "cores take the tiles in turn, or each takes one run of them, or each tile is a block"
    )
    tail_split: Switch | None = field("cut up the last wave's tiles so that idle cores share them")
    tail_m: Size | None = field("pieces along M of each tile of the last wave")
    tail_n: Size | None = field("pieces along N of each tile of the last wave")
    even_m: Size | None = field("so many of the last rows of tiles are made equally high")
    even_n: Size | None = field("so many of the last columns of tiles are made equally wide")
    full_load: Annotated[Literal["none", "a", "b"], AnyCase] | None = field(
        "the operand of which a stripe stays in L1"
    )
    split_k: Size | None = field("K slices of each tile; with streamk, of the last wave's")
    slicing: Annotated[Literal["equal", "steps", "runs"], AnyCase] | None = field(
        "K is split into equal slices, whole L1 steps, or with streamk one run for each core"
    )
    segment_k: Integer | None = field(
        "write a tile out after each so much of K, adding atomically; 0 for once", ge=0, le=2**30
    )
    fold_batch: Switch | None = field("treat batches that share B as more rows of one matrix")
    iter_batch_l1: Size | None = field("whole batches in one L1 buffer (iterbatch)")
    iter_batch_l0: Size | None = field("whole batches in one L0 buffer (iterbatch)")
    output: Annotated[Literal["direct", "ub", "gm"], AnyCase] | None = field(
        "direct: FixPipe writes C; ub, gm: the way to the vector cores, which write C"
    )
    epilogue_p_tiles: Size | None = field("finished tiles in each hand-over to the vector cores")
    l2_bypass: Annotated[Literal["none", "a", "b", "both"], AnyCase] | None = field(
        "operands read past L2"
    )
    cores_used: Size | None = field("cube cores launched")
    comm_blocks: Annotated[str | None, BeforeValidator(_blocks)] = field(
        "rows of each round of a collective, such as 512,896,896 or 4x256"
    )


class Machine(Fields):
    """The chip and the state in which a kernel finds it."""

    soc: Any = field("a bundled spec or the path of a YAML file [default: 950PR]")
    cube_cores: Size | None = field("cube cores on the chip, in place of the spec's")
    freq_mhz: Real | None = field("clock, in place of the spec's", gt=0)
    l2_state: Annotated[Literal["cold", "warm", "a_warm"], AnyCase] = field(
        "cold: operands in HBM; warm: after the same kernel; a_warm: A in L2", "cold"
    )
    launch: Annotated[Literal["lean", "library", "first", "queued"], AnyCase] = field(
        "lean: direct, after a warm-up; library: with its set-up; first: a process's first launch; "
        "queued: behind other launches",
        "lean",
    )
