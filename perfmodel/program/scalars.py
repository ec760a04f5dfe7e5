"""Integers that are known only when a body runs: arguments, loop positions and slot counters."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from perfmodel.errors import InputError
from perfmodel.program import isa
from perfmodel.replay import StandIn, replayed

if TYPE_CHECKING:
    from perfmodel.program.control import Control

Value = Any  # an int or a Scalar; code that builds bodies treats them alike
LARGEST = 2**31 - 1  # that an instruction or an argument holds


class Scalar:
    """A register of the scalar unit. Arithmetic on it adds instructions to its body.

    A scalar that is an argument plus something remembers that argument as its `origin`. While
    an argument only ever shifts GM addresses, calls that differ in it share their instructions.
    """

    __slots__ = ("body", "code", "origin")

    def __init__(self, body: Control, register: int, origin: int = 0) -> None:
        self.body, self.code, self.origin = body, ~register, origin

    def _apply(self, op: int, left: Value, right: Value) -> Scalar:
        if type(right) is int and right < 0:  # negative codes name registers
            right = self.body.compute(isa.SUBTRACT, 0, -right)
        if type(left) is int and left < 0:
            left = self.body.compute(isa.SUBTRACT, 0, -left)
        return self.body.compute(op, encode(left), encode(right))

    def __add__(self, other: Value) -> Scalar:
        if type(other) is not Scalar:
            if other == 0:
                return self
            if other < 0:
                return self - -other
        elif other.origin and not self.origin:
            return other + self
        return self.body.compute(isa.ADD, self.code, encode(other), self.origin)

    def __sub__(self, other: Value) -> Scalar:
        if type(other) is not Scalar and other <= 0:
            return self + -other
        return self.body.compute(isa.SUBTRACT, self.code, encode(other), self.origin)

    def __mul__(self, other: Value) -> Value:
        if type(other) is not Scalar and other in (1, 0):
            return self if other else 0
        return self._apply(isa.MULTIPLY, self, other)

    def __floordiv__(self, other: Value) -> Scalar:
        if type(other) is int and other == 1:
            return self
        return self._apply(isa.DIVIDE, self, other)

    def __mod__(self, other: Value) -> Scalar:
        return self._apply(isa.MODULO, self, other)

    def __rsub__(self, other: Value) -> Scalar:
        return self._apply(isa.SUBTRACT, other, self)

    def __eq__(self, other: Value) -> Scalar:  # type: ignore[override]
        return self._apply(isa.EQUAL, self, other)

    def __ne__(self, other: Value) -> Scalar:  # type: ignore[override]
        return 1 - (self == other)

    def __lt__(self, other: Value) -> Scalar:
        return self._apply(isa.LESS, self, other)

    def __gt__(self, other: Value) -> Scalar:
        return self._apply(isa.LESS, other, self)

    def __le__(self, other: Value) -> Scalar:
        return 1 - (self > other)

    def __ge__(self, other: Value) -> Scalar:
        return 1 - (self < other)

    def __or__(self, other: Value) -> Value:
        return maximum(self, other)

    __radd__, __rmul__, __and__, __rand__, __ror__ = __add__, __mul__, __mul__, __mul__, __or__
    __array_ufunc__ = None  # so that numpy's integers leave the arithmetic to us

    def __bool__(self) -> bool:
        raise InputError("a scalar is not known until the kernel runs; use `with body.when(...)`")


class Span:
    """`size` places from `offset`. As an index it is not clipped and costs no arithmetic, so
    calls that differ only in where they start in GM still share their instructions."""

    __slots__ = ("offset", "size")

    def __init__(self, offset: Value, size: Value) -> None:
        self.offset, self.size = offset, size

    def __add__(self, shift: Value) -> Span:
        return Span(self.offset + shift, self.size)

    def __iter__(self) -> Iterator[Value]:
        return iter((self.offset, self.size))

    @property
    def end(self) -> Value:
        return self.offset + self.size


def encode(value: Value) -> int:
    """A value as an instruction holds it: itself, or ~register."""
    if type(value) is Scalar:
        if value.origin:
            value.body.keyed |= 1 << value.origin
        return value.code
    if type(value) is StandIn and _fits(value):
        return cast(int, value)
    if type(value) is not int:
        try:
            value = operator.index(value)
        except TypeError:
            raise InputError(f"{value!r}: offsets, extents and ids are integers") from None
    if not 0 <= value <= LARGEST:
        raise InputError(f"{value}: offsets, extents and ids are from 0 to {LARGEST}")
    return value


@replayed
def _fits(number: Value) -> bool:
    return 0 <= operator.index(number) <= LARGEST


_least, _most = replayed(min), replayed(max)


def minimum(left: Value, right: Value) -> Value:
    if type(left) is Scalar:
        return left._apply(isa.MINIMUM, left, right)
    return minimum(right, left) if type(right) is Scalar else _least(left, right)


def maximum(left: Value, right: Value) -> Value:
    if type(left) is Scalar:
        return left._apply(isa.MAXIMUM, left, right)
    return maximum(right, left) if type(right) is Scalar else _most(left, right)
