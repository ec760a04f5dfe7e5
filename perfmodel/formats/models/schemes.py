"""A module's quantisation, in terms that every checkpoint format shares, and its fields."""

from __future__ import annotations

from typing import Any, NamedTuple

from perfmodel.problem.dtypes import MX_BLOCK, SCALE_BLOCK

_SQUARE_BLOCK = (SCALE_BLOCK, SCALE_BLOCK)


class Operand(NamedTuple):
    element: str  # int8, int4, fp8_e4m3, fp8_e5m2, fp4, or another's name
    scales: str = "tensor"  # one for the tensor, or each channel, token, group or block
    size: tuple[int, ...] = ()  # of a group, or of a block
    offset: bool = False

    @property
    def mx_type(self) -> str | None:
        names = {"fp8_e4m3": "mxfp8", "fp8_e5m2": "mxfp8_e5m2", "fp4": "mxfp4"}
        return names.get(self.element) if self.size in ((MX_BLOCK,), (1, MX_BLOCK)) else None

    def __str__(self) -> str:
        if self.mx_type or not self.size:
            return self.mx_type or self.element
        return f"{self.element} (a scale for each {'×'.join(map(str, self.size))})"


class Scheme(NamedTuple):
    weights: Operand
    activations: Operand | None = None  # None: they keep the model's type

    def __str__(self) -> str:
        return f"{self.weights} weights with {self.activations or 'unquantised'} activations"

    def fields(self, plain: str) -> dict[str, Any] | None:
        """A matmul's types in a model of type `plain`, or None if no fields can say them."""
        weights, activations = self
        if activations is None:
            types = _weight_only(weights, plain)
        elif weights.mx_type and activations.mx_type:
            types = _operand_types(activations.mx_type, weights.mx_type)
        else:
            types = _descaled(weights, activations)
        return types and types | {"c_dtype": plain}


def _operand_types(a: str, b: str) -> dict[str, Any]:
    return {"dtype": a} if a == b else {"a_dtype": a, "b_dtype": b}


def _weight_only(weights: Operand, plain: str) -> dict[str, Any] | None:
    if weights.mx_type == "mxfp4":
        return _operand_types(plain, "mxfp4")
    if weights.element not in ("int8", "int4") or weights.scales == "block":
        return None
    types = _operand_types(plain, weights.element)
    types |= {"antiquant": f"per_{weights.scales}", "antiquant_offset": weights.offset}
    return types | ({"group_size": weights.size[0]} if weights.size else {})


def _descaled(weights: Operand, activations: Operand) -> dict[str, Any] | None:
    elements = {weights.element, activations.element}
    if elements != {"int8"} and not elements <= {"fp8_e4m3", "fp8_e5m2"}:
        return None
    if weights.size == _SQUARE_BLOCK:
        descale = "per_block"
    elif weights.size or activations.size:
        return None
    elif activations.scales in ("token", "channel"):
        descale = "per_token"
    else:
        descale = f"per_{weights.scales}"
    return _operand_types(activations.element, weights.element) | {"descale": descale}


def unknown(name: str) -> Scheme:
    """A scheme that is known only by its name, so that it can be refused by it."""
    return Scheme(Operand(name[:80]), Operand("its own"))


def blocks_of(element: str, size: tuple[int, ...] = _SQUARE_BLOCK) -> Scheme:
    return Scheme(Operand(element, "block", size), Operand(element, "group", size[-1:]))


def integer_weights(bits: int, group_size: int, offset: bool) -> Scheme:
    """AWQ's and GPTQ's. A group of no size is a whole channel."""
    size = (group_size,) if group_size > 0 else ()
    return Scheme(Operand(f"int{bits}", "group" if size else "channel", size, offset))


MXFP8 = Operand("fp8_e4m3", "group", (MX_BLOCK,))
MXFP4 = Operand("fp4", "group", (MX_BLOCK,))
_NVFP4 = Operand("fp4", "group", (16,))
_FP8, _INT8_CHANNELS = Operand("fp8_e4m3"), Operand("int8", "channel")
_INT8_TOKENS = Operand("int8", "token")
_BY_NAMES = {
    # ModelSlim's names, then ModelOpt's
    "w8a8 w8a8s int8 w8a8_sq_per_channel": Scheme(_INT8_CHANNELS, Operand("int8")),
    "w8a8_dynamic w8a8_mix w8a8_pdmix": Scheme(_INT8_CHANNELS, _INT8_TOKENS),
    "w4a8 w4a8_dynamic": Scheme(Operand("int4", "channel"), _INT8_TOKENS),
    "w4a4 w4a4_dynamic w4a4_flatquant_dynamic": Scheme(Operand("int4"), Operand("int4")),
    "wfp8afp8_dynamic w8a8fp8_dynamic fp8_per_channel_per_token fbgemm_fp8": Scheme(
        Operand("fp8_e4m3", "channel"), Operand("fp8_e4m3", "token")
    ),
    "w8a8_mxfp8 mxfp8": Scheme(MXFP8, MXFP8),
    "w4a4_mxfp4 w4a4_mxfp4_flatquant mxfp4": Scheme(MXFP4, MXFP4),
    "w4a8_mxfp w4a8_mxfp4_fp8": Scheme(MXFP4, MXFP8),
    "w4a16_mxfp4": Scheme(MXFP4),
    "fp8": Scheme(_FP8, _FP8),
    "fp8_pb_wo fp8_pb": blocks_of("fp8_e4m3"),
    "nvfp4 nvfp4_awq": Scheme(_NVFP4, _NVFP4),
    "w4a16_nvfp4": Scheme(_NVFP4),
}
_BY_NAME = {name: scheme for names, scheme in _BY_NAMES.items() for name in names.split()}
_WEIGHT_ONLY_BITS = {"w8a16": 8, "w4a16": 4, "w4a16_awq": 4}


def scheme_named(name: str, group_size: int = 0) -> Scheme | None:
    """By a toolkit's name for it, in lower case. None is no quantisation."""
    if name in ("", "float", "none", "bf16", "fp16"):
        return None
    if name in _WEIGHT_ONLY_BITS:
        return integer_weights(_WEIGHT_ONLY_BITS[name], group_size, offset=False)
    return _BY_NAME.get(name) or unknown(name.upper())
