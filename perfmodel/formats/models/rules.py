"""A rule gives each module its scheme. These are the parts that all toolkits' rules share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from perfmodel.errors import InputError
from perfmodel.formats.models.config import whole_number, word
from perfmodel.formats.models.modules import Module, Patterns
from perfmodel.formats.models.schemes import Scheme, scheme_named

Section = Mapping[str, Any]
Rule = Callable[[Module], Scheme | None]


def section_of(parent: Section, *keys: str) -> Section:
    for key in keys:
        if value := parent.get(key):
            if not isinstance(value, dict):
                raise InputError(f"{key} = {str(value)[:80]!r}: must be a JSON object")
            return value
    return {}


def everywhere(scheme: Scheme | None) -> Rule:
    return lambda module: None if module.sensitive else scheme


def for_experts(scheme: Scheme | None, otherwise: Rule | None) -> Rule:
    def rule(module: Module) -> Scheme | None:
        if module.is_expert:
            return scheme
        return otherwise(module) if otherwise else None

    return rule


def first_match(choices: list[tuple[Patterns, Scheme | None]], otherwise: Rule) -> Rule:
    def rule(module: Module) -> Scheme | None:
        for patterns, scheme in choices:
            if patterns.names_itself(module) if module.sensitive else patterns.match(module):
                return scheme
        return otherwise(module)

    return rule


def scheme_under(section: Section, key: str) -> Scheme | None:
    return scheme_named(word(section.get(key)), group_size_of(section))


def group_size_of(section: Section) -> int:
    size = section.get("group_size") or section.get("q_group_size") or 0
    return max(whole_number("group_size", size, lowest=-1), 0)


def block_size(key: str, value: Any) -> tuple[int, ...]:
    listed = value if isinstance(value, list) else str(value).split("x")
    return tuple(whole_number(key, size) for size in listed)
