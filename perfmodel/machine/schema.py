"""What a spec holds, after conversion to bytes, cycles, microseconds, MHz and bytes a second."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from perfmodel.machine import units

MAX_CUBE_CORES, MAX_FLAG_IDS, MAX_QUEUE_DEPTH = 512, 16, 64
# Keys and sections that the first specs of format 1 lack. Such a spec takes them from its chip.
LATER_KEYS = (
    "launch.groups",
    "paths.gm_to_l1.overlap",
    "launch.conversion",
    "error.",
    "vector.rate.reduction",
    "vector.tanh",
    "vector.erf",
    "paths.ub_to_l1",
    "links.",
)


def _in(kind: str) -> BeforeValidator:
    return BeforeValidator(partial(units.parse, kind))


def _whole_bytes(text: Any) -> int:
    return round(units.parse("size", text))


def _power_of_two(value: int) -> int:
    if value & (value - 1):
        raise ValueError("must be a power of two")
    return value


def _names(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


# The upper limits are far above any chip, and keep the engine's integer clock from overflowing.
Size = Annotated[int, Field(gt=0, le=2**50), BeforeValidator(_whole_bytes)]
Granule = Annotated[Size, Field(ge=4, le=2**16), AfterValidator(_power_of_two)]
Bandwidth = Annotated[float, Field(ge=1e6, le=1e20), _in("bandwidth")]
Rate = Annotated[float, Field(ge=1e-3, le=1e12), _in("rate")]
Cycles = Annotated[float, Field(ge=0, le=1e7), _in("cycles")]
Time = Annotated[float, Field(ge=0, le=1e6), _in("time")]
Macs = Annotated[float, Field(ge=1, le=1e12), _in("macs")]
Elements = Annotated[float, Field(ge=1e-3, le=1e12), _in("elements")]
Share = Annotated[float, Field(ge=1e-3, le=1.5)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(gt=0, le=2**16)]
Family = Literal["fp16", "bf16", "fp32", "hf32", "int8", "fp8", "hif8", "mxfp8", "mxfp4"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Cores(Section):
    cube: Annotated[int, Field(gt=0, le=MAX_CUBE_CORES)]
    vector_per_cube: Annotated[int, Field(gt=0, le=2)]
    clock: Annotated[float, Field(ge=1, le=1e6), _in("clock")]


class Buffers(Section):
    l1: Size
    l0a: Size
    l0b: Size
    l0c: Size
    ub: Size
    bias_table: Size
    fixpipe: Size
    l0a_scale: Size | None = None
    l0b_scale: Size | None = None


class Cube(Section):
    rate: dict[Family, Macs]
    latency: Cycles
    overhead: Cycles
    fractal_rows: Annotated[int, Field(gt=1, le=256), AfterValidator(_power_of_two)]
    fractal_row: Granule
    max_extent: Count
    hf32_mantissa_bits: Annotated[int, Field(gt=0, lt=23)]


class Fixpipe(Section):
    scale_mantissa_bits: Annotated[int, Field(gt=0, le=23)]
    descale_outputs: Annotated[tuple[str, ...], BeforeValidator(_names)]
    elements: Elements
    saturate: bool


class VectorRates(Section):
    simple: Elements
    transcendental: Elements
    cast: Elements
    narrow_cast: Elements
    reduction: Elements


class LibraryFunction(Section):
    """The operations of each class in one of the vendor's routines."""

    simple: Annotated[int, Field(ge=0, le=2**16)]
    transcendental: Annotated[int, Field(ge=0, le=2**16)]


class Vector(Section):
    rate: VectorRates
    tanh: LibraryFunction
    erf: LibraryFunction
    issue_width: Count
    ub_rate: Rate
    call_overhead: Cycles
    operation_overhead: Cycles


class Path(Section):
    rate: Rate
    latency: Cycles


class FractalPath(Path):
    plain_rate: Rate  # where it converts rows to fractals


class MemoryPath(Path):
    floor: Cycles
    row_cost: Cycles
    unaligned_efficiency: Share
    in_flight: Annotated[Size, Field(ge=32)] | None = None
    plain_efficiency: Share = 1.0
    request: Granule | None = None
    overlap: Fraction = 1.0
    in_order: bool = False


class Paths(Section):
    l1_to_l0a: Path
    l1_to_l0b: Path
    l1_to_bias_table: Path
    l1_to_fixpipe: Path
    l1_to_scale: Path | None = None
    l0c_to_ub: Path | None = None
    ub_to_l1: FractalPath | None = None
    gm_to_l1: MemoryPath
    l0c_to_gm: MemoryPath
    gm_to_ub: MemoryPath
    ub_to_gm: MemoryPath


class L1(Section):
    bank: Size
    conflict_cost: Fraction


class L2(Section):
    capacity: Size
    usable: Share
    spread: Fraction = 0.0
    read_bandwidth: Bandwidth
    write_bandwidth: Bandwidth
    sector: Granule
    request: Granule | None = None
    line: Granule
    fill: Granule
    fill_cost: Annotated[float, Field(ge=0, le=100)] = 0.0
    alignment: Granule
    atomic_efficiency: Share
    aliasing_pitch: Size
    aliasing_efficiency: Share


class Hbm(Section):
    capacity: Size | None = None
    bandwidth: Bandwidth
    efficiency: Share
    write_efficiency: Share
    partial_line_cost: Fraction
    burst: Granule | None = None
    partial_burst_cost: Fraction = 0.0
    unaligned_cost: Fraction = 0.0
    latency: Cycles
    core_rate: Rate
    run_cost: Annotated[float, Field(ge=0, le=2**16), _in("size")] = 0.0


class Flags(Section):
    ids: Annotated[int, Field(gt=0, le=MAX_FLAG_IDS)]
    latency: Cycles
    cross_core_ids: Annotated[int, Field(gt=0, le=64)]
    cross_core_count: Annotated[int, Field(gt=0, le=255)]
    cross_core_latency: Cycles
    barrier_latency: Cycles


class Scalar(Section):
    issue: Cycles
    call: Cycles
    queue_depth: Annotated[int, Field(ge=4, le=MAX_QUEUE_DEPTH)]


class Launch(Section):
    dispatch: Time
    lean: Time
    library: Time
    first: Time | None = None
    queued: Time | None = None
    groups: Time
    mixed: Time = 0.0
    conversion: Time
    core_start: Time
    core_fetch: Time = 0.0
    vector_cores: Time
    host_interval: Time


class LinkEngine(Section):
    round: Time
    kernel: Time


class Mesh(Section):
    ranks: Annotated[int, Field(gt=0, le=1024)]
    rate: Bandwidth
    efficiency: Share
    engine: Literal["ccu", "ai_cpu"]


class Switch(Mesh):
    ports: Count


class Links(Section):
    mesh: Mesh
    switch: Switch | None = None
    ccu: LinkEngine | None = None
    ai_cpu: LinkEngine | None = None
    vector_sums: Annotated[tuple[int, ...], BeforeValidator(_names)] = ()


class Library(Section):
    target: Literal["blaze", "catlass"]
    vendor_rules: bool
    l2_rate: Rate
    hbm_rate: Rate


class Margin(Section):
    cube: Annotated[float, Field(ge=0, le=100)]
    rest: Annotated[float, Field(ge=0, le=100)]
    fixed: Time


class Error(Section):
    faster: Margin
    slower: Margin
    weight_only: Annotated[float, Field(gt=0, le=100)]
    collective: Annotated[float, Field(gt=0, le=100)]
    unvalidated: Annotated[float, Field(ge=1, le=100)]


class Chip(Section):
    cores: Cores
    buffers: Buffers
    cube: Cube
    fixpipe: Fixpipe
    vector: Vector
    paths: Paths
    l1: L1 | None = None
    l2: L2
    hbm: Hbm
    flags: Flags
    scalar: Scalar
    launch: Launch
    links: Links
    library: Library
    error: Error
    unvalidated: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
