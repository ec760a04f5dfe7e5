"""What `Matmul`, `Tiling` and `Machine` share: one definition serves Python, flags and CSV."""

from __future__ import annotations

import re
from collections.abc import KeysView
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from perfmodel.errors import InputError, describe_invalid, suggestion

MAX_EXTENT = 2**30


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if isinstance(value, str) and value.isdecimal():
        return value
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,3}([.,'\s]\d{3})+\s*", value):
        raise ValueError("is ambiguous; write a whole number without separators")
    if isinstance(value, str) and re.fullmatch(r"\s*\d+(\.\d+)?[eE]\+?\d{1,2}\s*", value):
        return float(value)
    return value


def _yes_or_no(value: Any) -> Any:
    return re.sub(r"\.0+$", "", value.strip()) if isinstance(value, str) else value


def _word(value: Any) -> str:
    return re.sub(r"[- ]", "_", str(value).strip().lower())


Size = Annotated[int, Field(gt=0, le=MAX_EXTENT), BeforeValidator(_number)]
Integer = Annotated[int, BeforeValidator(_number)]
Switch = Annotated[bool, BeforeValidator(_yes_or_no)]
Real = Annotated[float, Field(allow_inf_nan=False)]
AnyCase = BeforeValidator(_word)


def field(description: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Fields(BaseModel):
    """Named values that are checked once and never change. None means "not given"."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**{k: v for k, v in values.items() if v is not None})
        except ValidationError as error:
            raise InputError(describe_invalid(error, type(self).model_fields)) from None

    @classmethod
    def trusted(cls, values: dict[str, Any]) -> Self:
        """From a value for every field, already checked. Far faster than validating them."""
        model = cls.__new__(cls)
        object.__setattr__(model, "__dict__", values)
        object.__setattr__(model, "__pydantic_fields_set__", set(values))
        object.__setattr__(model, "__pydantic_extra__", None)
        object.__setattr__(model, "__pydantic_private__", None)
        return model

    def given(self) -> dict[str, Any]:
        """The fields that were stated."""
        values, stated = self.__dict__, self.__pydantic_fields_set__
        return {name: value for name, value in values.items() if name in stated}

    def replace(self, **changes: Any) -> Self:
        """The stated fields with some changed; None takes one back."""
        return type(self)(**{**self.given(), **changes})

    def keys(self) -> KeysView[str]:
        return self.__dict__.keys()

    def __getitem__(self, name: str) -> Any:
        if name not in self.__dict__:
            raise KeyError(name + suggestion(name, self.__dict__))
        return self.__dict__[name]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

    def __repr__(self) -> str:
        stated = ", ".join(f"{name}={value!r}" for name, value in self.given().items())
        return f"{type(self).__name__}({stated})"


def as_flag(name: str, value: Any) -> str:
    """A field as it is typed on the command line."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag} {value}"
