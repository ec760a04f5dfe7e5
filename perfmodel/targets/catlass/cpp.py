"""The aliases of a C++ source, in the scopes that can run for a problem's extents.

Only what decides a type is followed: macros, `using`, `typedef`, constants, `if`, and calls of the
file's own function templates. Includes are not opened.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from perfmodel.errors import InputError
from perfmodel.targets.catlass.cpp_expressions import (
    TOKEN,
    NotUnderstood,
    Parser,
    Type,
    Value,
    evaluate,
)

Names = ChainMap[str, Value]
_COMMENT = re.compile(
    r'("(?:[^"\\\n]|\\.)*+"|\'(?:[^\'\\\n]|\\.)\')|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.S
)
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(.*)")
_CONSTANT = {"using", "constexpr", "const"}
_CLOSING = {"(": ")", "{": "}"}
_MOST_TOKENS = 500_000  # read in all, a function template's once for each call
_DEEPEST = 60


class Alias(NamedTuple):
    name: str
    value: Value
    line: int
    scope: Names  # every name that is visible beside it


def read_aliases(text: str, extents: Mapping[str, int | None]) -> list[Alias]:
    """`extents` are the run-time variables to follow, with their values where those are known."""
    reader = _Reader(*_preprocess(text), extents)
    reader.block(0, len(reader.tokens), ChainMap(dict(extents)))
    for name in [name for name in reader.templates if name not in reader.called]:
        reader.call(name, ())
    return reader.aliases


def _preprocess(text: str) -> tuple[list[str], list[int]]:
    """The tokens that the preprocessor keeps, and the line of each."""
    text = "\n".join(text.splitlines())
    text = _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    tokens: list[str] = []
    lines: list[int] = []
    macros: dict[str, list[str]] = {}
    branches: list[tuple[bool, bool]] = []  # of each open #if: it is on; one of its parts has been
    joined = ""
    for number, line in enumerate(text.splitlines(), 1):
        if line.endswith("\\"):
            joined += line[:-1]
            continue
        line, joined = joined + line, ""
        directive = _DIRECTIVE.match(line)
        if directive and directive[1] in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
            _branch(directive[1], directive[2], branches, macros)
        elif branches and not branches[-1][0]:
            continue
        elif not directive:
            tokens += _expand(line, macros)
            lines += [number] * (len(tokens) - len(lines))
            _check_length(len(tokens))
        elif directive[1] == "define" and (macro := re.match(r"(\w++)(?!\()(.*)", directive[2])):
            macros[macro[1]] = _expand(macro[2], macros)
        elif directive[1] == "undef":
            macros.pop(directive[2].strip(), None)
    return tokens, lines


def _check_length(tokens: int) -> None:
    if tokens > _MOST_TOKENS:
        raise InputError(f"the source expands to more than the limit of {_MOST_TOKENS} tokens")


def _expand(line: str, macros: dict[str, list[str]]) -> list[str]:
    tokens: list[str] = []
    for word in TOKEN.findall(line):
        tokens += macros.get(word, [word])
        _check_length(len(tokens))
    return tokens


def _branch(
    word: str, test: str, branches: list[tuple[bool, bool]], macros: dict[str, list[str]]
) -> None:
    taken = branches.pop()[1] if branches and not word.startswith("if") else False
    if word == "endif":
        return
    test = {"ifdef": f"defined {test}", "ifndef": f"!defined {test}", "else": "1"}.get(word, test)
    test = re.sub(
        r"defined\s*(?:\(\s*(\w+)\s*\)|(\w+))",
        lambda match: str(int((match[1] or match[2]) in macros)),
        test,
    )
    words = ["0" if w.isidentifier() and w != "true" else w for w in _expand(test, macros)]
    on = bool(evaluate(words, {})) and not taken and (not branches or branches[-1][0])
    branches.append((on, on or taken))


class _Template(NamedTuple):
    parameters: list[list[str]]  # the tokens of each
    start: int
    end: int
    scope: Names


class _Reader:
    def __init__(self, tokens: list[str], lines: list[int], extents: Mapping[str, Value]) -> None:
        self.tokens, self.lines, self.extents = tokens, lines, extents
        self.aliases: list[Alias] = []
        self.templates: dict[str, _Template] = {}
        self.called: set[str] = set()
        self.read = self.depth = 0
        self.partner: dict[int, int] = {}  # of each opening bracket; an excerpt may lack some
        opened: list[int] = []
        for position, token in enumerate(tokens):
            if token in _CLOSING:
                opened.append(position)
            elif opened and token == _CLOSING[tokens[opened[-1]]]:
                self.partner[opened.pop()] = position

    def block(self, start: int, end: int, names: Names) -> None:
        while start < end:
            start = self._statement(start, end, names, runs=True)

    def call(self, name: str, arguments: tuple[Value, ...]) -> None:
        template = self.templates[name]
        self.called.add(name)
        names = template.scope.new_child()
        for index, tokens in enumerate(template.parameters):
            declared, default = _split_at(tokens, "=")
            if declared:
                given = index < len(arguments)
                names[declared[-1]] = arguments[index] if given else evaluate(default, names)
        self.block(template.start, template.end, names)

    def _statement(self, start: int, end: int, names: Names, runs: bool) -> int:
        """Read one statement, or only pass over it. Returns where the next one starts."""
        self.depth += 1
        if self.depth > _DEEPEST:
            raise InputError(
                f"line {self.lines[start]}: nested past the limit of {_DEEPEST} levels"
            )
        read = self._if if self.tokens[start] == "if" else self._plain
        after = read(start, end, names, runs)
        self.depth -= 1
        return after

    def _if(self, start: int, end: int, names: Names, runs: bool) -> int:
        opening = start + 1 + (self.tokens[start + 1 : start + 2] == ["constexpr"])
        closing = self.partner.get(opening, end)
        if closing + 1 >= end:
            return end
        holds = evaluate(self.tokens[opening + 1 : closing], names)
        decided = isinstance(holds, int)
        after = self._statement(closing + 1, end, names, runs and (not decided or bool(holds)))
        if after + 1 < end and self.tokens[after] == "else":
            return self._statement(after + 1, end, names, runs and not (decided and holds))
        return after

    def _plain(self, start: int, end: int, names: Names, runs: bool) -> int:
        """A declaration or call up to its `;`, or a heading with its block."""
        stop, declares = start, False
        while stop < end and self.tokens[stop] not in (";", "}"):
            declares |= self.tokens[stop] == "=" and self.tokens[start] != "template"
            if self.tokens[stop] == "{" and not declares:
                break
            stop = self.partner.get(stop, stop) + 1
        self.read += stop - start + 1
        _check_length(self.read)
        heading = self.tokens[start:stop]
        if stop >= end or self.tokens[stop] != "{":
            if runs and heading:
                self._declaration(heading, self.lines[start], names)
            return stop + 1
        closing = self.partner.get(stop, end)
        if runs:
            self._enter(heading, stop + 1, closing, names)
        return closing + 1

    def _enter(self, heading: list[str], start: int, end: int, names: Names) -> None:
        if heading[:2] == ["template", "<"] and "(" in heading:
            *parameters, rest = _template_parameters(heading[2:])
            calls = (name for name, after in pairwise(rest) if after == "(" and name[0] != "_")
            self.templates[next(calls, "")] = _Template(parameters, start, end, names)
            return
        inner = names if heading == ["namespace"] else names.new_child()
        self.block(start, end, inner)
        if len(heading) > 1 and heading[0] in ("struct", "class", "namespace"):
            names[heading[1]] = Type(heading[1], (), inner.maps[0])

    def _declaration(self, tokens: list[str], line: int, names: Names) -> None:
        if tokens[1:2] == [":"]:  # public: and the like
            tokens = tokens[2:] or [""]
        declared, value = _split_at(tokens, "=")
        if tokens[:2] == ["using", "namespace"] and isinstance(
            space := names.get(tokens[-1]), Type
        ):
            names.update(space.members)
        elif tokens[0] == "typedef":
            self._bind(tokens[-1], evaluate(tokens[1:-1], names), line, names)
        elif value and declared and (declared[-1] in self.extents or _CONSTANT & {*declared}):
            self._declarators(declared[-1], value, line, names)
        else:
            for position, pair in enumerate(pairwise(tokens)):
                if pair[0] in self.templates and pair[1] == "<":
                    with suppress(NotUnderstood):
                        self.call(pair[0], Parser(tokens, names, position + 2).arguments(">"))

    def _declarators(self, name: str, tokens: list[str], line: int, names: Names) -> None:
        """`name = tokens`, where more may follow: `a = 1, b = 2`."""
        start = 0
        for position in range(len(tokens) - 2):
            if tokens[position] == "," and tokens[position + 2] == "=":
                self._bind(name, evaluate(tokens[start:position], names), line, names)
                name, start = tokens[position + 1], position + 3
        self._bind(name, evaluate(tokens[start:], names), line, names)

    def _bind(self, name: str, value: Value, line: int, names: Names) -> None:
        if name not in self.extents or isinstance(value, int):
            names[name] = value
            self.aliases.append(Alias(name, value, line, names))


def _split_at(tokens: list[str], separator: str) -> tuple[list[str], list[str]]:
    position = tokens.index(separator) if separator in tokens else len(tokens)
    return tokens[:position], tokens[position + 1 :]


def _template_parameters(tokens: list[str]) -> Iterator[list[str]]:
    """Each parameter up to the closing `>`, and then all that follows it."""
    depth = start = 0
    for position, token in enumerate(tokens):
        depth += (token == "<") - (token == ">")
        if depth < 0 or (depth == 0 and token == ","):
            yield tokens[start:position]
            start = position + 1
        if depth < 0:
            break
    yield tokens[start:]
