"""Dispatch policies: the block pipelines of gemm/dispatch_policy.hpp, and what each lets be set."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from perfmodel.targets.target import Choices

# A policy that lacks a parameter behaves as with this value, which is also the usual default.
USUAL: dict[str, Any] = {
    "unit_flag": False,
    "hf32": False,
    "k_shuffle": False,
    "resident": False,  # skip the load of a slice that its L1 slot still holds
    "steps_ahead": 1,
    "scale_factor": 16,  # L1 steps to one load of MX scales
    "l0c": 1,
    **dict.fromkeys(("l1", "l1_a", "l1_b", "l0_a", "l0_b"), 2),
}


@dataclass(frozen=True)
class Policy:
    name: str
    parameters: tuple[str, ...]  # of its template, in order
    preload: str = "step"
    tla: bool = False  # its block is BlockMmadTla, which takes elements and a TileCopy
    bias_stages: int = 0  # the most L1 stages that leave event ids for a bias; 0 takes no bias
    holds_a: bool = False
    l0c: int = 1

    def choices(self) -> Choices:
        has = self.parameters.__contains__
        return {
            "l1_buffers": (2, 1, 3, 4) if has("l1") or has("l1_b") else (2,),
            "l1_layout": ("packed",),
            "l0_buffers": (2, 1) if has("l0_a") else (2,),
            "l0c_buffers": (1, 2) if has("l0c") else (self.l0c,),
            "k_shuffle": (False, True) if has("k_shuffle") else (False,),
            "preload": (self.preload,),
            "full_load": ("a" if self.holds_a else "none",),
        }


_STAGES = ("l0c", "resident", "l1_a", "l1_b", "l0_a", "l0_b")
_TLA = ("arch", "unit_flag", "hf32", *_STAGES)
_SHUFFLING = ("unit_flag", "k_shuffle")
_ASYNC = ("steps_ahead", "l1", "l0_a", "l0_b", "l0c", *_SHUFFLING)

A2_PINGPONG = Policy("MmadAtlasA2Pingpong", ("unit_flag",))
A2_BIAS = Policy("MmadAtlasA2PingpongBias", ("unit_flag",), bias_stages=2)
A2_FULL_LOAD = Policy("MmadAtlasA2FullLoadA", ("unit_flag",), holds_a=True)
A2_SMALL = Policy("MmadAtlasA2Small", ("l1", "unit_flag", "unused"), "none")
A2_PRELOAD = Policy("MmadAtlasA2Preload", _SHUFFLING, "tile")
A2_STREAMK = Policy("MmadAtlasA2Streamk", _SHUFFLING, "tile")
A2_ASYNC = Policy("MmadAtlasA2PreloadAsync", _ASYNC, "tile")
A2_CALLBACK = Policy("MmadAtlasA2PreloadAsyncWithCallback", _ASYNC, "tile")

PINGPONG = Policy("MmadPingpong", _TLA, tla=True, bias_stages=3)
PINGPONG_V2 = Policy("MmadPingpongTlaV2", ("arch", "unit_flag"), tla=True)
DEQUANT = Policy("MmadDequant", _TLA, tla=True, bias_stages=3)
MX = Policy("MmadMx", ("arch", "unit_flag", "scale_factor", *_STAGES), tla=True, bias_stages=3)
PER_TILE = Policy("MmadPingpongPertile", ("arch", "unit_flag"), "none", tla=True, l0c=2)
FULL_LOAD = Policy("MmadAscend950FullLoadA", _TLA, tla=True, bias_stages=4, holds_a=True)
SHUFFLED_FULL_LOAD = Policy(
    "MmadFullLoadA", ("arch", *_SHUFFLING, "hf32", *_STAGES), tla=True, bias_stages=4, holds_a=True
)
ASYNC = Policy(
    "MmadPreloadAsyncWithCallback",
    ("arch", "steps_ahead", "l1_a", "l1_b", "l0_a", "l0_b", "l0c", *_SHUFFLING, "hf32", "resident"),
    "tile",
    tla=True,
    bias_stages=2,
)

POLICIES = {policy.name: policy for policy in list(globals().values()) if type(policy) is Policy}
POLICIES["MmadPingpongMutex"] = PINGPONG  # the same pipeline, with locks in place of flags
