"""Stand-ins for a function's inputs, which note what is done with them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import signature
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Step = tuple[Any, int, int, Any]  # a function; its left and right steps; the right if that is 0

_LONGEST_PATH = 1 << 12  # steps


class Exactly(tuple[Any, ...]):
    """Holds a value on which a path depends, whatever its type."""


def _exactly(value: Any, _: None) -> Exactly:
    return Exactly((value,))


def _keys(mapping: dict[Any, Any], _: None) -> Exactly:
    return Exactly(mapping)


def call_on(value: Any, function: Callable[[Any], Any]) -> Any:
    return function(value)


def _call_on_all(values: tuple[Any, ...], function: Callable[..., Any]) -> Any:
    return function(*values)


def _call_with(function: Callable[..., Any], values: tuple[Any, ...]) -> Any:
    return function(*values)


def _appended(values: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
    return (*values, value)


def _constant(_: Any, value: Any) -> Any:
    return value


class Gap(NamedTuple):
    """Stands in what was written for the value of one step."""

    step: int


class Path:
    """The steps of one run. Each applies a function to an earlier step's value, and to another's
    or a constant. The value of step 0 is the tuple of inputs."""

    def __init__(self, inputs: tuple[Any, ...], settled: frozenset[type]) -> None:
        self.settled, self.values = settled, [inputs]
        self.steps: list[Step] = []
        self.results: list[Any] = [StandIn(self, 0)]  # the values, as the function gets them
        self.numbers: dict[Any, int] = {}  # of the steps, so that none is taken twice
        self.broken = False

    def take(self, function: Any, left: int, right: int = 0, constant: Any = None) -> Any:
        key = (function, left, right, constant, type(constant))
        if key not in self.numbers:
            broken, self.broken = self.broken, True  # in case the function catches an error
            value = function(self.values[left], self.values[right] if right else constant)
            if len(self.steps) == _LONGEST_PATH:
                raise TypeError("too many steps")
            self.broken = broken
            self.steps.append(key[:4])
            self.values.append(value)
            self.numbers[key] = number = len(self.steps)
            self.results.append(value if type(value) in self.settled else StandIn(self, number))
        return _current(self.results[self.numbers[key]])

    def apply(self, function: Any, left: Any, right: Any) -> Any:
        if type(right) is StandIn or type(right) is tuple:
            return self.take(function, self.step_of(left), self.step_of(right))
        return self.take(function, self.step_of(left), 0, self._checked(right))

    def _checked(self, constant: Any) -> Any:
        if type(constant) is not int and type(constant) not in self.settled:
            raise self.refusal("an object that may change")
        return constant

    def step_of(self, value: Any) -> int:
        """Constants and tuples are given steps of their own."""
        if type(value) is tuple:
            packed = self.take(_constant, 0, 0, ())
            for item in value:
                packed = self.apply(_appended, packed, _current(item))
            value = packed
        elif type(value) is not StandIn:
            self.take(_constant, 0, 0, self._checked(value))
            return self.numbers[_constant, 0, 0, value, type(value)]
        if value._path is not self:
            raise self.refusal("a stand-in of another run")
        return int(value._step)

    def refusal(self, what: str) -> TypeError:
        self.broken = True
        return TypeError(f"{what} cannot be replayed")


class StandIn:
    """A number, an array or an object, as a function that is being recorded sees it."""

    __slots__ = ("_fixed", "_path", "_step")
    __array_ufunc__ = None  # so that numpy leaves its operators to us
    _fixed: int | None
    _path: Path
    _step: int

    def __init__(self, path: Path, step: int) -> None:
        _set(self, "_path", path)
        _set(self, "_step", step)
        _set(self, "_fixed", None)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance` and `super`. Every path depends on the types of its values."""
        return int if self._fixed is not None else type(self._path.values[self._step])

    def __getattr__(self, name: str) -> Any:
        path = self._path
        if name.startswith("__array"):
            raise path.refusal("numpy's use of a stand-in")
        owner, method = path.values[self._step], getattr(self.__class__, name, None)
        if type(method) is MethodType:  # of the class
            return method
        if type(method) is FunctionType and type(getattr(owner, name)) is MethodType:
            return MethodType(method, self)
        return _opened(path.take(getattr, self._step, 0, name))

    def __setattr__(self, name: str, value: Any) -> None:
        raise self._path.refusal("a change to an input")

    def __getitem__(self, key: Any) -> Any:
        return _opened(self._path.apply(operator.getitem, self, _current(key)))

    def __contains__(self, item: Any) -> bool:
        return bool(self._path.apply(operator.contains, self, _current(item)))

    def __call__(self, *arguments: Any) -> Any:
        if self._path.values[self._step] not in (min, max):
            raise self._path.refusal("a call of an object")
        return _binary(_call_with, self, arguments)

    def __len__(self) -> int:
        return int(self._path.take(_length, self._step)[0])

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self, tuple | list):
            raise self._path.refusal("a loop over an object")
        return (self[place] for place in range(len(self)))

    def __bool__(self) -> bool:
        return bool(_unary(operator.truth, self))

    def __index__(self) -> int:
        """Python needs the number itself, so from here on the path holds only for that."""
        if self._fixed is None:
            number = self._path.values[self._step]
            if not hasattr(number, "__index__") or hasattr(number, "__len__"):
                raise self._path.refusal("an object as a key or a number")
            _set(self, "_fixed", operator.index(self._path.take(_exactly, self._step)[0]))
        return cast(int, self._fixed)

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return str(self.__index__())

    def __format__(self, spec: str) -> str:
        return format(self.__index__(), spec)


_set = object.__setattr__


def _length(value: Any, _: None) -> Exactly:
    return Exactly((len(value),))


def _current(value: Any) -> Any:
    """A number on which the path already depends needs no stand-in."""
    return value._fixed if type(value) is StandIn and value._fixed is not None else value


def _opened(value: Any) -> Any:
    """A dict comes as a real one, with a stand-in for each value."""
    if type(value) is not StandIn or value.__class__ is not dict:
        return value
    return {key: value[key] for key in value._path.take(_keys, value._step)}


def _unary(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value := _current(value)) is not StandIn:
        return function(value)
    return value._path.take(call_on, value._step, 0, function)


def _binary(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    left, right = _current(left), _current(right)
    if type(left) is not StandIn and type(right) is not StandIn:
        return function(left, right)
    return (left if type(left) is StandIn else right)._path.apply(function, left, right)


def _operator(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: StandIn, other: Any) -> Any:
        if type(other) not in (StandIn, int, tuple) and type(other) not in self._path.settled:
            if function in (operator.eq, operator.ne) and not hasattr(other, "__radd__"):
                raise self._path.refusal("a comparison with an object")
            return NotImplemented  # such as a kernel's scalar, which has its own arithmetic
        if function is operator.add and type(other) is self.__class__ is int and other == 0:
            return _current(self)
        result = _binary(function, *((other, self) if reflected else (self, other)))
        if function is operator.eq and result is True and type(other) is self.__class__ is int:
            _set(self, "_fixed", other)
        return result

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "lshift", "rshift", "and", "or"):
    setattr(StandIn, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(StandIn, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(StandIn, f"__{_name}__", _operator(getattr(operator, _name)))
setattr(StandIn, "__divmod__", _operator(divmod))  # noqa: B010
setattr(StandIn, "__neg__", lambda self: _unary(operator.neg, self))  # noqa: B010


def _path_of(values: tuple[Any, ...]) -> Path | None:
    """That of any stand-in among some values that is still open."""
    for value in values:
        if type(value) is StandIn and value._fixed is None:
            return value._path
        if type(value) is tuple and (path := _path_of(value)):
            return path
    return None


def replayed(function: Function) -> Function:
    """Make a function one step: it gets real values, and is called again for each new input.

    For work on arrays, and for choices among numbers that should not part the paths. It must
    leave its arguments unchanged.
    """

    @wraps(function)
    def step(*arguments: Any, **named: Any) -> Any:
        if named:
            bound = signature(function).bind(*arguments, **named)
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        if (path := _path_of(arguments)) is None:
            return function(*map(_current, arguments))
        if len(arguments) == 2:
            return _opened(path.apply(function, *map(_current, arguments)))
        call, packed = (call_on, *arguments) if len(arguments) == 1 else (_call_on_all, arguments)
        return _opened(path.take(call, path.step_of(packed), 0, function))

    return cast(Function, step)


def settled(value: Any) -> Any:
    """A hashable value itself. From here on the path holds only for that one."""
    if type(value := _current(value)) is not StandIn:
        return value
    return value._path.take(_exactly, value._step)[0]


def kept(value: Any) -> Any:
    """A value as it may outlive a run: itself, or the gap that it leaves."""
    if type(value := _current(value)) is not StandIn:
        return value
    if not value._path.values:
        raise TypeError("a stand-in of another run cannot be replayed")
    return Gap(value._step)
