"""What all results share: keys that are attributes, JSON, and a table to show."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from perfmodel.problem.fields import Fields


class Record(dict[str, Any]):
    """A dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Viewable:
    """Shows itself as a table in a terminal and in a notebook."""

    view = ""  # the module of `perfmodel.terminal` and its function that lay it out

    def __rich__(self) -> Any:
        module, function = self.view.split(".")
        return getattr(import_module(f"perfmodel.terminal.{module}"), function)(self)

    def __repr__(self) -> str:
        return import_module("perfmodel.terminal.console").as_text(self)

    def _repr_html_(self) -> str:
        return import_module("perfmodel.terminal.console").as_html(self)

    def to_dict(self) -> dict[str, Any]:
        """Its JSON."""
        record: Any = self
        return {key: plain(value) for key, value in record.items()}


def plain(value: Any) -> Any:
    """Reports and fields as the lists and dicts of JSON."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, Fields | dict):
        return {key: plain(value[key]) for key in value.keys()}  # noqa: SIM118
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
