"""Finding the matmul operations in HIVM text, and parsing their clauses.

Compiler output is full of other operations in syntax of their own, so only the matmuls are parsed.
The rest is scanned for the values that they refer to.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedInput

from perfmodel.errors import InputError

MATMULS = ("matmul", "mix_matmul", "mix_group_matmul")
# In the order that the IR demands.
CLAUSES = (
    *("ins", "post_vector_func_ins", "post_vector_func_outs", "workspace_ins", "outs"),
    *("tiling_params", "comm_params", "bias", "descale", "a_transpose", "b_transpose"),
    *("descale_mode", "block_sizes", "process_sizes", "swizzle_offset", "swizzle_direction"),
    "epilogue_p_tiles",
)
_LONGEST_OPERATION = 1 << 16


def _nested(opening: str, closing: str, other: str, depth: int = 6) -> str:
    inner = f"|{_nested(opening, closing, other, depth - 1)}" if depth else ""
    return f"{opening}(?:{other}{inner})*+{closing}"


_VALUE = r"%[\w$.\-]+(?:\#\d+)?"
_ANGLES, _BRACES = _nested("<", ">", "->|[^<>]"), _nested(r"\{", r"\}", r'"[^"\n]*+"|[^{}]')
_GRAMMAR = rf"""
start: (ATTRIBUTES | clause)* result?
clause: LIST "(" VALUE ("," VALUE)* ":" TYPE ("," TYPE)* ")"
      | SETTING "=" VALUE ":" TYPE
      | FLAG
      | MODE "=" ENUM
result: "->" (TYPE | "(" TYPE ("," TYPE)* ")")
LIST: /(ins|outs|post_vector_func_(ins|outs)|workspace_ins|(block|process)_sizes)(?![\w.])/
SETTING: /((tiling|comm)_params|bias|descale|swizzle_(offset|direction)|epilogue_p_tiles)(?![\w.])/
FLAG: /[ab]_transpose(?![\w.])/
MODE: /descale_mode(?![\w.])/
ENUM: /(\#hivm\.descale_mode)?\s*<\s*\w+\s*>/
VALUE: /{_VALUE}/
TYPE: /[!\w.]+(?:\s*{_ANGLES})?/
ATTRIBUTES: /{_BRACES}/
%ignore /\s+/
"""
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//[^\n]*')
_LANDMARK = re.compile(
    r'(?P<quoted>"hivm\.hir\.\w*(?:matmul|mmad)\w*"\s*\()|"(?:[^"\\\n]|\\.)*+"'
    r"|\bfunc\.func\s+(?:\w+\s+)?@(?P<function>[\w$.\-]+|\"[^\"\n]*\")"
    rf"|(?P<defined>{_VALUE})\s*(?:=(?:\s*arith\.constant\s+(?:{_BRACES}\s*)?(?P<constant>dense<[^<>]*>|[^\s:]+))?|:)"
    r"|(?<![\w.#])hivm\.hir\.(?P<operation>\w+)",
    re.IGNORECASE,
)
# What may follow an operation: another, which has a dot in its name or a result; a block's end; or,
# on a later line, the prose around a quoted example. Anything else is a mistyped clause.
_NEXT = re.compile(r'\s*(\Z|[%}^"]|\w+\.\w|(return|call|loc|module)\b|\n\s*[A-Z`\x80-\U0010ffff])')


@dataclass
class Clause:
    line: int
    values: list[str]
    types: list[str]


@dataclass
class Operation:
    name: str
    line: int
    function: str
    constants: dict[str, str | None]  # by value; None where it is not a constant
    clauses: dict[str, Clause] = field(default_factory=dict)
    attributes: str = ""


@dataclass
class Module:
    matmuls: list[Operation] = field(default_factory=list)
    others: list[tuple[int, str]] = field(default_factory=list)  # cube operations not modelled
    functions: dict[str, list[str]] = field(default_factory=dict)  # each one's HIVM operations


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def parse_module(text: str) -> Module:
    text = _COMMENT.sub(
        lambda match: match[1] or "", text.replace("\r\n", "\n").replace("\r", "\n")
    )
    module, function, constants = Module(), "", dict[str, Any]()
    position, line = 0, 1
    while match := _LANDMARK.search(text, position):
        line += text.count("\n", position, match.start())
        position, name = match.end(), match["operation"]
        if match["quoted"]:
            module.others.append((line, f"{match['quoted'].rstrip('( ')} in generic form"))
        elif match["function"]:
            function, constants = match["function"].strip('"'), {}
            module.functions[function] = []
        elif match["defined"] and (match[0][-1] != ":" or match["defined"] not in constants):
            constants[match["defined"]] = match["constant"]
        elif name in MATMULS:
            operation = Operation(name, line, function, {})
            position += _parse_clauses(operation, text[position : position + _LONGEST_OPERATION])
            used = {value for clause in operation.clauses.values() for value in clause.values}
            operation.constants = {value: constants[value] for value in used & constants.keys()}
            module.matmuls.append(operation)
        elif name and re.search("mmad|matmul", name, re.IGNORECASE):
            module.others.append((line, f"hivm.hir.{name}"))
        if name and function:
            module.functions[function].append(name)
        line += text.count("\n", match.start(), position)
    return module


def _parse_clauses(operation: Operation, text: str) -> int:
    """Read clauses for as long as they go on. Returns the length of the operation."""
    parser, end = _parser().parse_interactive(text), 0
    with suppress(UnexpectedInput):
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            end = token.end_pos
    try:
        tree = parser.feed_eof() if _NEXT.match(text, end) else None
    except UnexpectedInput:
        tree = None
    if tree is None:
        rest = text[end:].lstrip()
        line = operation.line + text.count("\n", 0, len(text) - len(rest))
        found = repr(rest.split("\n")[0][:40]) if rest else "the end of the file"
        raise InputError(f"line {line}: hivm.hir.{operation.name} cannot go on with {found}")
    for child in tree.children:
        if isinstance(child, Token):
            operation.attributes += child
        elif child.data == "clause":
            _add_clause(operation, child.children)
    return end


def _add_clause(operation: Operation, tokens: list[Token]) -> None:
    name, line = str(tokens[0]), operation.line + (tokens[0].line or 1) - 1

    def of_kind(*kinds: str) -> Iterator[str]:
        return (str(token) for token in tokens[1:] if token.type in kinds)

    clause = Clause(line, list(of_kind("VALUE")), list(of_kind("TYPE", "ENUM")))
    if any(CLAUSES.index(earlier) >= CLAUSES.index(name) for earlier in operation.clauses):
        order = ", ".join(CLAUSES)
        raise InputError(f"line {line}: {name} is repeated or out of place; the order is {order}")
    if clause.values and len(clause.values) != len(clause.types):
        counts = f"{len(clause.values)} values and {len(clause.types)} types"
        raise InputError(f"line {line}: {name} has {counts}")
    operation.clauses[name] = clause
