"""What the kinds of attention and MLP describe: one device's share of each weight matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from perfmodel.errors import InputError

Axis = Literal["none", "n", "k"]


class Degrees(NamedTuple):
    """`dp` replicas of `tp` devices each run attention. They feed `ep` sets of experts."""

    tp: int = 1
    ep: int = 1
    dp: int = 1

    def share(self, name: str, size: int) -> int:
        if size % self.tp:
            raise InputError(f"tp = {self.tp}: must divide {name}, {size}")
        return size // self.tp

    @property
    def expert_tp(self) -> int:
        """The devices that divide each expert between them."""
        devices = self.tp * self.dp
        if devices > self.ep and devices % self.ep:
            raise InputError(f"ep = {self.ep}: must divide the devices, tp × dp = {devices}")
        return max(devices // self.ep, 1)


class Layer(NamedTuple):
    """One matmul. A server fuses the modules that read one input, so there may be several."""

    name: str
    blocks: Sequence[int] | None  # the decoder layers that have it; None if it is outside them
    modules: Mapping[str, int]  # each one's name within a block, with its part of n
    k: int
    tp_axis: Axis = "none"  # that tp divides; after k, the devices sum their results
    experts: int = 0  # on this device
    batch: int = 1
    sensitive: bool = False  # quantised only by a scheme that names it
    dtype: str | None = None  # where it is not the model's
