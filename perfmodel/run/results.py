"""What all results share: keys that are attributes, JSON, a table to show, and their machine."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from perfmodel.machine.spec import Hardware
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


def machine_fields(hw: Hardware, l2_state: str, launch: str) -> Record:
    cores, state = hw.cores, {"l2_state": l2_state, "launch": launch}
    return Record(soc=hw.origin, cube_cores=cores.cube, freq_mhz=cores.clock, **state)


def spec_values(hw: Hardware) -> Record:
    """The values that replace the spec's, as `--set` takes them."""
    return Record((key, e.value) for key, e in hw.entries.items() if e.source == "set")
