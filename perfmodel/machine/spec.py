"""A loaded spec: its converted values, and the entries that they came from."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import yaml
from pydantic import ValidationError

from perfmodel.errors import InputError, describe_invalid, suggestion
from perfmodel.machine.schema import Chip

FORMAT = 1


@dataclass(frozen=True)
class Entry:
    """One value as written. One with a `range` is uncertain, and calibration may move it."""

    value: Any
    source: str = ""
    range: tuple[Any, Any] | None = None
    start: Any = None  # the value before any fit
    owner: str = ""  # the spec that states it

    def written(self) -> Any:
        notes = {"start": self.start, "range": self.range and list(self.range)}
        notes["source"] = self.source or None
        stated = {key: note for key, note in notes.items() if note is not None}
        return {"value": self.value, **stated} if stated else self.value


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested mappings."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, leaf = key.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
            if not isinstance(node, dict):
                raise InputError(f"{key}: unknown key; {section} is a value, not a section")
        if leaf in node:
            raise InputError(f"{key} = {value!r}: {key} is a section; set one of its keys")
        node[leaf] = value
    return tree


class _Dumper(yaml.SafeDumper):
    """Writes each entry on one line."""


def _represent_entry(dumper: _Dumper, entry: Entry) -> yaml.Node:
    written = entry.written()
    if isinstance(written, dict):
        return dumper.represent_mapping("tag:yaml.org,2002:map", written, flow_style=True)
    return dumper.represent_data(written)


_Dumper.add_representer(Entry, _represent_entry)


def dump(header: Mapping[str, Any], entries: Mapping[str, Entry]) -> str:
    """A spec file's text."""
    document = {"format": FORMAT, **header, **nest({k: replace(e) for k, e in entries.items()})}
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1000, allow_unicode=True)


class Hardware:
    """A chip. Sections are attributes: `hw.l2.capacity` is in bytes, `hw.cores.clock` in MHz."""

    def __init__(
        self, name: str, entries: Mapping[str, Entry], origin: str = "", files: tuple[str, ...] = ()
    ) -> None:
        self.name = name
        self.origin = origin or name  # what `load_hardware` takes to load it again
        self.files = files  # that it was read from: its own, and those that it extends
        self.entries = dict(entries)
        try:
            chip = Chip.model_validate(nest({k: e.value for k, e in entries.items()}))
        except ValidationError as error:
            raise InputError(f"spec {name}: {describe_invalid(error, entries)}") from None
        self.cores, self.buffers, self.paths = chip.cores, chip.buffers, chip.paths
        self.cube, self.fixpipe, self.vector = chip.cube, chip.fixpipe, chip.vector
        self.l2, self.hbm, self.flags, self.scalar = chip.l2, chip.hbm, chip.flags, chip.scalar
        self.launch, self.library, self.unvalidated = chip.launch, chip.library, chip.unvalidated
        self.error, self.links, self.l1 = chip.error, chip.links, chip.l1
        self.digest = hashlib.sha256(f"{name}{chip.model_dump_json()}".encode()).hexdigest()

    def __repr__(self) -> str:
        return f"<Hardware {self.name}: {self.cores.cube} cube cores at {self.cores.clock:g} MHz>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.name, self.entries, self.origin, self.files))

    def with_values(self, values: Mapping[str, Any]) -> Hardware:
        """This chip with some values replaced, such as `{"l2.capacity": "256 MiB"}`."""
        changes = tuple((key, str(value).strip()) for key, value in values.items())
        return _with_values(self, changes) if changes else self

    def to_yaml(self) -> str:
        """The whole spec, as `load_hardware` reads it."""
        return dump({"name": self.name}, self.entries)

    def per_cycle(self, bandwidth: float) -> float:
        """Bytes a second as bytes a cycle."""
        return bandwidth / (self.cores.clock * 1e6)

    def mac_rate(self, family: str) -> float:
        """One cube core's MACs a cycle, for a family of input types."""
        rates: Mapping[Any, float] = self.cube.rate
        if family not in rates:
            raise InputError(
                f"dtype = {family}: the cube of {self.name} has only {', '.join(rates)}"
            )
        return rates[family]

    def peak_tflops(self, family: str) -> float:
        return 2e-6 * self.mac_rate(family) * self.cores.cube * self.cores.clock


@lru_cache(maxsize=256)
def _unpickled(pickled: bytes) -> Hardware:
    """A worker gets one object however often a chip is sent, since drafts belong to that object."""
    return Hardware(*pickle.loads(pickled))


def check_key(key: str, value: Any, entries: Mapping[str, Entry]) -> None:
    """Refuse a misspelt key with the help of the keys that the base spec has."""
    if key not in entries and not _in_schema(key):
        raise InputError(f"{key} = {value!r}: unknown key{suggestion(key, entries)}")


def _in_schema(key: str) -> bool:
    try:
        Chip.model_validate(nest({key: None}))
    except ValidationError as error:
        unknown = ("extra_forbidden", "model_type", "dict_type")
        return not any(e["type"] in unknown or "[key]" in e["loc"] for e in error.errors())
    return True


@lru_cache(maxsize=256)
def _with_values(hw: Hardware, changes: tuple[tuple[str, str], ...]) -> Hardware:
    entries = dict(hw.entries)
    for written, value in changes:
        key = written.strip().lower().removesuffix(".value")
        check_key(key, value, entries)
        entries[key] = replace(entries.get(key, Entry(value)), value=value, source="set")
    return Hardware(hw.name, entries, hw.origin, hw.files)
