"""The data types, and the ways in which people spell them."""

import re
from typing import Any, NamedTuple

from perfmodel.errors import InputError, suggestion

MX_BLOCK = 32  # elements under one E8M0 scale
MX_PAIR = 2 * MX_BLOCK  # scales are stored in pairs, so K pads to this
SCALE_BLOCK = 128  # side of a per-block descale's blocks


class DType(NamedTuple):
    name: str
    bits: int
    family: str  # the key of the cube's rate; empty if the cube does not take the type
    element: str  # the name of numpy's or ml_dtypes' type, or of one of our tables

    @property
    def is_mx(self) -> bool:
        return self.family.startswith("mx")

    @property
    def is_integer(self) -> bool:
        return self.element.startswith(("int", "uint"))

    @property
    def accumulator(self) -> str:
        return "int32" if self.name == "int8" else "fp32"


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("fp16", 16, "fp16", "float16"),
        DType("bf16", 16, "bf16", "bfloat16"),
        DType("fp32", 32, "fp32", "float32"),
        DType("hf32", 32, "hf32", "float32"),
        DType("int8", 8, "int8", "int8"),
        DType("int32", 32, "", "int32"),
        DType("fp8_e4m3", 8, "fp8", "float8_e4m3fn"),
        DType("fp8_e5m2", 8, "fp8", "float8_e5m2"),
        DType("hif8", 8, "hif8", "hifloat8"),
        DType("mxfp8", 8, "mxfp8", "float8_e4m3fn"),
        DType("mxfp8_e5m2", 8, "mxfp8", "float8_e5m2"),
        DType("mxfp4", 4, "mxfp4", "float4_e2m1fn"),
        DType("mxfp4_e1m2", 4, "mxfp4", "float4_e1m2"),
        DType("int4", 4, "", "int4"),
        DType("uint8", 8, "", "uint8"),
        DType("int16", 16, "", "int16"),
        DType("uint16", 16, "", "uint16"),
        DType("e8m0", 8, "", "float8_e8m0fnu"),
        # A FixPipe descale factor: an fp32 number in a 64-bit word.
        DType("descale64", 64, "", "float32"),
    )
}
_KERNELS_ONLY = ("uint8", "int16", "uint16", "e8m0", "descale64")
PROBLEM_DTYPES = tuple(name for name in DTYPES if name not in _KERNELS_ONLY)

_SPELLINGS = {
    "fp16": "float16 half f16",
    "bf16": "bfloat16",
    "fp32": "float32 float f32 single",
    "hf32": "hfloat32 hifloat32 tf32",
    "int8": "i8 si8 s8 w8a8 a8w8",
    "int4": "i4 si4 s4 int4b",
    "uint8": "u8 ui8",
    "int32": "i32 si32 s32",
    "fp8_e4m3": "fp8 e4m3 fp8e4m3fn float8e4m3 float8e4m3fn f8e4m3 f8e4m3fn",
    "fp8_e5m2": "e5m2 float8e5m2 f8e5m2",
    "hif8": "hifloat8 hifp8",
    "mxfp8": "mxfp8e4m3 mxfp8e4m3fn",
    "mxfp4": "mxfp4e2m1 fp4 e2m1 fp4e2m1 fp4x2e2m1 float4e2m1 float4e2m1fn float4e2m1x2 f4e2m1fn",
    "mxfp4_e1m2": "e1m2 fp4e1m2 fp4x2e1m2 float4e1m2 float4e1m2x2",
    "e8m0": "fp8e8m0 float8e8m0 float8e8m0fnu f8e8m0fnu",
}
_BY_SPELLING = {name.replace("_", ""): name for name in DTYPES} | {
    spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()
}
_DECORATION = re.compile(r"^(dt_|acl_|torch\.|np\.|numpy\.|ml_dtypes\.)|_t$|[-_ ]")


def dtype_named(spelling: Any) -> DType:
    """The type meant by any usual spelling, or by a numpy type."""
    if isinstance(spelling, DType):
        return spelling
    text = spelling.__name__ if isinstance(spelling, type) else str(spelling)
    if text in DTYPES:
        return DTYPES[text]
    name = _BY_SPELLING.get(_DECORATION.sub("", text.strip().lower()))
    if name is None:
        hint = suggestion(text, PROBLEM_DTYPES)
        raise InputError(f"unknown type {text!r}; the types are {' '.join(PROBLEM_DTYPES)}{hint}")
    return DTYPES[name]


def with_mx_scales(name: str) -> str:
    """The type that the vendor means by a plain fp8 name where MX scales come with it."""
    return {"fp8_e4m3": "mxfp8", "fp8_e5m2": "mxfp8_e5m2"}.get(name, name)
