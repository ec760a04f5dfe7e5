"""C++ types and constant expressions, as far as template arguments use them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from perfmodel.arithmetic import ceil_div

TOKEN = re.compile(
    r'"(?:[^"\\\n]|\\.)*+"|\d[\w.\']*+|\'(?:[^\'\\\n]|\\.)*+\'|\w++|::|&&|\|\||[=!<]=|<<|\S'
)
_INTEGER = re.compile(r"(0x[\da-f]{1,16}|\d{1,19})[ul]{0,3}|_(\d{1,9})", re.IGNORECASE)
_WORD_SIZE = 1 << 64
_DEEPEST = 40
_IGNORED = ("typename", "template", "const", "::")
_SIZES = {"half": 2, "bfloat16_t": 2, "fp16_t": 2, "float": 4, "int32_t": 4, "int8_t": 1}
# Binary operators, from the loosest to the tightest.
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << min(max(b, 0), 64), ">>": lambda a, b: a >> max(b, 0)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
)
_OPERATORS = {
    symbol: (level, function)
    for level, functions in enumerate(_LEVELS)
    for symbol, function in functions.items()
}


@dataclass(frozen=True)
class Type:
    """A name without its namespaces, with its template arguments. One that the source does not
    define is the library's, or unknown."""

    name: str
    arguments: tuple[Value, ...] = ()
    members: Mapping[str, Value] = field(default_factory=dict, compare=False, repr=False)

    def __getitem__(self, index: int) -> Value:
        return self.arguments[index] if index < len(self.arguments) else None


Value = int | Type | None  # None is known only at run time


class NotUnderstood(Exception):
    pass


def evaluate(tokens: Sequence[str], names: Mapping[str, Value]) -> Value:
    """The value of a whole expression or type, or None."""
    parser = Parser(tokens, names)
    try:
        value = parser.expression()
    except NotUnderstood:
        return None
    return None if parser.peek() else value


class Parser:
    def __init__(self, tokens: Sequence[str], names: Mapping[str, Value], start: int = 0) -> None:
        self.tokens, self.names, self.position, self.depth = tokens, names, start, 0

    def peek(self, ahead: int = 0) -> str:
        position = self.position + ahead
        return self.tokens[position] if position < len(self.tokens) else ""

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise NotUnderstood

    def expression(self, in_template: bool = False) -> Value:
        condition = self._binary(0, in_template)
        if not self.accept("?"):
            return condition
        self._descend()
        first = self.expression()
        self.expect(":")
        second = self.expression(in_template)
        self.depth -= 1
        return _choose(condition, first, second)

    def arguments(self, closing: str) -> tuple[Value, ...]:
        values: list[Value] = []
        while not self.accept(closing):
            if values:
                self.expect(",")
            values.append(self.expression(in_template=closing == ">"))
        return tuple(values)

    def _descend(self) -> None:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise NotUnderstood

    def _binary(self, least: int, in_template: bool) -> Value:
        left = self._operand()
        while True:
            symbol, length = self.peek(), 1
            if symbol == ">" and in_template:
                return left
            if symbol == ">" and self.peek(1) in ("=", ">"):  # apart, as they may close templates
                symbol, length = symbol + self.peek(1), 2
            if symbol not in _OPERATORS or _OPERATORS[symbol][0] < least:
                return left
            self.position += length
            left = _apply(symbol, left, self._binary(_OPERATORS[symbol][0] + 1, in_template))

    def _operand(self) -> Value:
        self._descend()
        if self.accept("!"):
            value = _apply("==", self._operand(), 0)
        elif self.accept("-"):
            value = _apply("-", 0, self._operand())
        elif self.accept("("):
            value = self.expression()
            self.expect(")")
        else:
            value = self._qualified_name()
        self.depth -= 1
        return value

    def _qualified_name(self) -> Value:
        """`a::b<c>::d(e).f()`, from left to right."""
        value = self._name(self.names)
        while True:
            if self.accept("::"):
                value = self._name(_members(value))
            elif self.accept("."):  # a run-time member, such as options.problemShape.m()
                member = self.peek()
                self.position += 1
                value = self.names.get(member)
            elif self.accept("("):
                value = _call(value, self.arguments(")"))
            elif self.accept("{"):
                self.arguments("}")
            else:
                return value

    def _name(self, scope: Mapping[str, Value]) -> Value:
        while self.peek() in _IGNORED:
            self.position += 1
        word = self.peek()
        self.position += 1
        if number := _INTEGER.fullmatch(word.replace("'", "")):
            digits = number[1] or number[2]
            return int(digits, 16 if "x" in digits.lower() else 10)
        if word in ("true", "false"):
            return word == "true"
        if not word.isidentifier():
            raise NotUnderstood
        value = scope.get(word, Type(word))
        # After a number `<` compares. After a type it opens arguments, even where an alias has
        # taken the template's name, as in `using BlockMmad = Block::BlockMmad<...>`.
        if isinstance(value, Type) and self.accept("<"):
            return _instantiate(word, self.arguments(">"))
        return value


def _members(owner: Value) -> Mapping[str, Value]:
    if not isinstance(owner, Type):
        return {}
    if owner.name == "GemmShape":
        return dict(zip("MNK", owner.arguments, strict=False))
    if owner.name == "conditional":
        return {"type": _choose(owner[0], owner[1], owner[2])}
    if owner.name == "is_same":
        return {"value": _instantiate("is_same_v", owner.arguments)}
    return owner.members


def _choose(condition: Value, first: Value, second: Value) -> Value:
    if isinstance(condition, int):
        return first if condition else second
    return first if first == second else None


def _apply(symbol: str, left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        if symbol in "/%" and not right:
            return None
        result = _OPERATORS[symbol][1](left, right)
        return result if abs(result) < _WORD_SIZE else None
    known = [bool(side) for side in (left, right) if isinstance(side, int)]
    if symbol in ("&&", "||") and known == [symbol == "||"]:
        return known[0]
    return None


def _instantiate(name: str, arguments: tuple[Value, ...]) -> Value:
    given = Type(name, arguments)
    if name == "Int":
        return given[0]
    if name == "conditional_t":
        return _choose(given[0], given[1], given[2])
    if name in ("is_same_v", "is_void_v"):
        pair = (given[0], given[1] if name == "is_same_v" else Type("void"))
        return None if None in pair else pair[0] == pair[1]
    return given


def _call(function: Value, arguments: tuple[Value, ...]) -> Value:
    if not isinstance(function, Type):
        return None if arguments else function
    first = arguments[0] if arguments else None
    if function.name == "static_cast":
        return first
    if function.name == "sizeof" and isinstance(first, Type):
        return _SIZES.get(first.name)
    if function.name == "get" and isinstance(first, Type) and isinstance(function[0], int):
        return first[abs(function[0])]
    numbers = [value for value in arguments if isinstance(value, int)]
    if function.name in ("min", "max") and len(numbers) == len(arguments) == 2:
        return min(numbers) if function.name == "min" else max(numbers)
    if function.name == "CeilDiv" and len(numbers) == len(arguments) == 2 and numbers[1]:
        return ceil_div(*numbers)
    return None
