"""What `Matmul`, `Tiling` and `Machine` share: one definition serves Python, flags and CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator, KeysView
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Self, dataclass_transform

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from perfmodel.errors import InputError, describe_invalid, suggestion

MAX_EXTENT = 2**30
_set = object.__setattr__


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


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


@dataclass_transform(kw_only_default=True)
class Fields:
    """Named values that are checked once and never change. None means "not given".

    A pydantic model checks them. They are kept in a plain object, which is quicker to read.
    """

    __slots__ = ("__dict__", "__weakref__", "_given")
    model_fields: ClassVar[dict[str, FieldInfo]]
    _model: ClassVar[type[BaseModel]] = _Checked

    def __init_subclass__(cls) -> None:
        declared = dict[str, Any]()
        for name, hint in get_annotations(cls, eval_str=True).items():
            declared[name] = hint, getattr(cls, name, ...)
            if name in vars(cls):  # Python reads an attribute faster if the class lacks it
                delattr(cls, name)
        cls._model = create_model(cls.__name__, __base__=cls._model, **declared)
        cls.model_fields = cls._model.model_fields

    def __init__(self, **values: Any) -> None:
        stated = {name: value for name, value in values.items() if value is not None}
        try:
            values = vars(self._model.model_validate(stated))
            _set(self, "__dict__", values)
            self._resolve()
        except ValidationError as error:
            raise InputError(describe_invalid(error, self.model_fields)) from None
        except ValueError as error:
            raise InputError(str(error)) from None
        _set(self, "_given", {name: values[name] for name in values if name in stated})

    def _resolve(self) -> None:
        """Fill in the fields that follow from others, and raise ValueError where they disagree."""

    @classmethod
    def trusted(cls, values: dict[str, Any], given: dict[str, Any] | None = None) -> Self:
        """From a value for every field, already checked. Far faster than validating them."""
        fields = cls.__new__(cls)
        _set(fields, "__dict__", values)
        _set(fields, "_given", values if given is None else given)
        return fields

    def given(self) -> dict[str, Any]:
        """The fields that were stated."""
        return self._given.copy()  # type: ignore[attr-defined]

    def replace(self, **changes: Any) -> Self:
        """The stated fields with some changed; None takes one back."""
        return type(self)(**{**self.given(), **changes})

    def keys(self) -> KeysView[str]:
        return self.__dict__.keys()

    def __getitem__(self, name: str) -> Any:
        if name not in self.__dict__:
            raise KeyError(name + suggestion(name, self.__dict__))
        return self.__dict__[name]

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self.__dict__.items())

    def __setattr__(self, name: str, value: Any = None) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot change; use replace({name}=...)")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return self.trusted, (dict(self.__dict__), self.given())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

    def __str__(self) -> str:
        return " ".join(f"{name}={value!r}" for name, value in self)

    def __repr__(self) -> str:
        stated = ", ".join(f"{name}={value!r}" for name, value in self.given().items())
        return f"{type(self).__name__}({stated})"


def as_flag(name: str, value: Any) -> str:
    """A field as it is typed on the command line."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag} {value}"
