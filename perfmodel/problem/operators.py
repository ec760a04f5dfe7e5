"""What syrk, transposed batches and the in-place add ask of a problem's other fields."""

from __future__ import annotations

from typing import Any

from perfmodel.problem.dtypes import DTYPES

_FLOATS = ("fp16", "bf16", "fp32")
_LARGEST_FACTOR = 3.4e38
# The only value that each of these fields can have with syrk.
_OF_SYRK = {
    "groups": None,
    "b_format": "ND",
    "bias": False,
    "descale": "none",
    "antiquant": "none",
    "epilogue": "none",
    "round_first": False,
    "accumulate": False,
}


def _stated(values: dict[str, Any], name: str) -> str:
    value = values[name]
    return f"{name} = {str(value).lower() if isinstance(value, bool) else value}"


def resolve_syrk(values: dict[str, Any]) -> None:
    """B is A's own memory read the other way round, so its extent and layout follow from A's."""
    for name, only in _OF_SYRK.items():
        if values[name] != only:
            raise ValueError(f"{_stated(values, name)}: syrk is alpha · A · Aᵀ + beta · C alone")
    m = values["m"] = values["m"] or values["n"]
    if values["n"] not in (None, m):
        raise ValueError(f"n = {values['n']}: must be m, {m}, since syrk's C is square")
    values["n"], values["trans_b"] = m, not values["trans_a"]


def check_operator(values: dict[str, Any]) -> None:
    """Once the shape and the types are resolved."""
    if values["syrk"]:
        _check_syrk(values)
    elif values["syrk_alpha"] != 1 or values["syrk_beta"] != 1:
        name = "syrk_alpha" if values["syrk_alpha"] != 1 else "syrk_beta"
        raise ValueError(f"{_stated(values, name)}: needs syrk")
    if values["groups"] and (values["trans_batch_a"] or values["trans_batch_c"]):
        name = "trans_batch_a" if values["trans_batch_a"] else "trans_batch_c"
        raise ValueError(f"{_stated(values, name)}: needs batches, and groups are not batches")
    if values["accumulate"] and values["c_dtype"] not in ("fp32", "int32"):
        raise ValueError(f"c_dtype = {values['c_dtype']}: accumulate adds to an fp32 or int32 C")


def _check_syrk(values: dict[str, Any]) -> None:
    if DTYPES[values["a_dtype"]].bits < 16:
        raise ValueError(f"{_stated(values, 'a_dtype')}: syrk takes fp16, bf16, fp32 or hf32")
    if values["b_dtype"] != values["a_dtype"]:
        raise ValueError(f"{_stated(values, 'b_dtype')}: must be A's, since syrk's B is A")
    if values["c_dtype"] not in _FLOATS:
        raise ValueError(f"{_stated(values, 'c_dtype')}: syrk's C is fp16, bf16 or fp32")
    for name in ("syrk_alpha", "syrk_beta"):
        if abs(values[name]) > _LARGEST_FACTOR:
            raise ValueError(f"{_stated(values, name)}: must fit float32, ±{_LARGEST_FACTOR}")
    for name in ("batch_a", "batch_b"):
        if values[name] != values["batch"]:
            limit = f"must be batch, {values['batch']}, since each C of syrk has its own A"
            raise ValueError(f"{_stated(values, name)}: {limit}")
