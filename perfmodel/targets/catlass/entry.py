"""What is stated about each of CATLASS's kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perfmodel.kernels.family import Family
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.catlass.policies import Policy
from perfmodel.targets.catlass.schedulers import SWIZZLE, Scheduler
from perfmodel.targets.target import Choices

A2, ASCEND950 = "AtlasA2", "Ascend950"
WIDE = ("fp16", "bf16", "fp32")
FP8 = ("fp8_e4m3", "fp8_e5m2")
MX = ("mxfp8", "mxfp8_e5m2", "mxfp4", "mxfp4_e1m2")
ELEMENTS = {
    "fp16": "half",
    "bf16": "bfloat16_t",
    "fp32": "float",
    "hf32": "float",
    "int8": "int8_t",
    "int32": "int32_t",
    **dict.fromkeys(("fp8_e4m3", "mxfp8"), "float8_e4m3_t"),
    **dict.fromkeys(("fp8_e5m2", "mxfp8_e5m2"), "float8_e5m2_t"),
    "mxfp4": "float4_e2m1x2_t",
    "mxfp4_e1m2": "float4_e1m2x2_t",
}
GROUPED = "BlockMmad, BlockEpilogue, BlockScheduler, int64_t"  # a grouped kernel's arguments
ENDS = "The group list holds cumulative ends."

Limits = Mapping[str, Callable[[Any, Family], Any]]
Aliases = dict[str, str | int]  # types, and constants


def arch_of(hw: Hardware) -> str:
    """CATLASS has two sets of headers: for cores with a path from L0C to UB, and without."""
    return A2 if hw.paths.l0c_to_ub is None else ASCEND950


class Stock(NamedTuple):
    """An example's tiling. Depths are in bytes, so that they carry over to other types."""

    example: str
    m: int = 128
    n: int = 256
    l1_bytes: int = 512
    l0_bytes: int = 128
    k_shuffle: bool = False
    offset: int = 3
    direction: int | None = None  # None: bands of rows if M > N


@dataclass(frozen=True)
class Output:
    """The way from L0C to C, with the epilogue that goes with it."""

    way: str = "direct"
    descales: tuple[str, ...] = ("none",)
    epilogues: tuple[str, ...] = ("none",)
    c_dtypes: tuple[str, ...] = (*WIDE, "int32")
    ub_buffers: tuple[int, ...] = (1,)
    keeps_sums: bool = False  # the block writes the accumulator's type, and the epilogue writes D
    aliases: Callable[[Any, Matmul], Aliases] = lambda t, problem: {"BlockEpilogue": "void"}
    limits: Limits = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True)
class Entry:
    """A kernel with one policy and one scheduler."""

    kernel: str
    source: str  # in include/catlass/gemm/kernel, less .hpp
    arch: str
    policy: Policy
    stocks: tuple[Stock, ...]
    inputs: tuple[str, ...]
    output: Output
    scheduler: Scheduler = SWIZZLE
    takes: str = "matrix"  # or batches, or groups on m or on k
    bias: tuple[bool, ...] = (False,)
    bypasses: str = ""  # the operands that it reads past L2 where each tile of them is read once
    arguments: str = "BlockMmad, BlockEpilogue, BlockScheduler"
    reducer: str = ""  # the type ReduceAdd, for a kernel that takes one
    needs: Mapping[str, Callable[[Family], bool]] = field(default_factory=dict)
    limits: Limits = field(default_factory=dict)
    choices: Choices = field(default_factory=dict)
    alike: tuple[str, ...] = ()  # other kernels that run the same schedule
    note: str = ""

    @property
    def name(self) -> str:
        return f"{self.kernel} with {self.policy.name}"
