"""The errors that the product raises, and their wording."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Refused input. The message names the field or line, the value and the limit."""


class HazardError(InputError):
    """A kernel that races, deadlocks, misuses a flag or overflows a buffer."""


class NotModelled(InputError):
    """Input that is valid, but describes something that the model leaves out."""

    def __str__(self) -> str:
        return f"not modelled: {super().__str__()}"


class RunError(RuntimeError):
    """Work that was cut short from outside: by a lost worker, or an output that went away."""


def expect(name: str, value: Any, kind: Any, words: str) -> None:
    """Refuse an argument of another kind than `words` describe."""
    if not isinstance(value, kind):
        shown = repr(value)
        shown = f"<{type(value).__name__}>" if len(shown) > 80 or "\n" in shown else shown
        raise InputError(f"{name} = {shown}: must be {words}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause that names the closest known word, or nothing."""
    by_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_case, n=1, cutoff=0.7)
    return f"; did you mean {by_case[close[0]]}?" if close else ""


def contrast(names: list[str], theirs: Any, ours: Any) -> str:
    """The fields in which the problem that a file is for differs from the one at hand."""
    stated, own = (
        ", ".join(f"{name} = {str(side[name]).lower()}" for name in names)
        for side in (theirs, ours)
    )
    return f"for {stated}, and the problem has {own}"


def describe_invalid(error: ValidationError, known: Iterable[str]) -> str:
    """Pydantic's findings as `field = value: limit`."""
    findings = []
    for item in error.errors():
        field = ".".join(str(part) for part in item["loc"])
        reason = item["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
        value = repr(item["input"])[:80]
        if item["type"] == "missing":
            findings.append(f"{field} is missing")
        elif item["type"] == "extra_forbidden":
            findings.append(f"{field} = {value}: unknown key{suggestion(field, known)}")
        else:
            findings.append(f"{field} = {value}: {reason}" if field else reason)
    return "; ".join(findings[:6])
