"""Epilogues, each written once as numpy operations on float32.

Called on arrays a function gives the values; called on a tally it gives the vector unit's
operations (`program/vector.py`). numpy is imported inside so that `--help` does not load it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from perfmodel.errors import InputError, suggestion


class Epilogue(NamedTuple):
    apply: Callable[..., Any]  # takes x, then the gate or the operand, then the parameters
    parameters: tuple[str, ...] = ()  # fields of the problem
    gated: bool = False  # x is the left half of the columns and the gate is the right half
    operand: bool = False  # takes a second matrix shaped like C
    exact: bool = False  # FixPipe can apply it, and it keeps integers whole


EPILOGUES: dict[str, Epilogue] = {"none": Epilogue(lambda x: x, exact=True)}
_SPELLINGS = {
    "gelu_tanh": "gelu",
    "": "none",
    "identity": "none",
    "clamped_swiglu": "swiglu_clamped",
}


def epilogue(*parameters: str, **traits: bool) -> Callable[[Any], Any]:
    """Register a function as the epilogue of its name."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        EPILOGUES[function.__name__] = Epilogue(function, parameters, **traits)
        return function

    return register


def epilogue_name(spelling: Any) -> str:
    word = str(spelling).strip().lower().replace("-", "_")
    name = _SPELLINGS.get(word, word)
    if name not in EPILOGUES:
        raise InputError(f"must be one of {' '.join(EPILOGUES)}{suggestion(name, EPILOGUES)}")
    return name


def _exp(x: Any) -> Any:
    import numpy as np

    return np.exp(x)


@epilogue(exact=True)
def relu(x: Any) -> Any:
    return x.clip(0, None)


@epilogue()
def gelu(x: Any) -> Any:
    return x / (1 + _exp((x * x * x * 0.044715 + x) * -1.5957691))


@epilogue()
def gelu_erf(x: Any) -> Any:
    from scipy.special import erf

    return 0.5 * x * (1 + erf(x * 0.70710678))


@epilogue()
def sigmoid(x: Any) -> Any:
    return 1 / (1 + _exp(-x))


@epilogue()
def silu(x: Any) -> Any:
    return x / (1 + _exp(-x))


@epilogue("swish_beta")
def swish(x: Any, beta: float) -> Any:
    return x / (1 + _exp(x * -beta))


@epilogue(gated=True)
def swiglu(x: Any, gate: Any) -> Any:
    return silu(x) * gate


@epilogue("clamp_limit", "glu_alpha", "glu_bias", gated=True)
def swiglu_clamped(x: Any, gate: Any, limit: float, alpha: float, bias: float) -> Any:
    return swish(x.clip(None, limit), alpha) * (gate.clip(-limit, limit) + bias)


@epilogue(operand=True)
def add(x: Any, operand: Any) -> Any:
    return x + operand


@epilogue(operand=True)
def mul(x: Any, operand: Any) -> Any:
    return x * operand
