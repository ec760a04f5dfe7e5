"""Spec files: the bundled ones and users' own, each of which may extend another."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from perfmodel.errors import InputError, suggestion
from perfmodel.files import MIB, PathLike, bundled, note_inputs, read_text
from perfmodel.machine.schema import LATER_KEYS
from perfmodel.machine.spec import FORMAT, Entry, Hardware, check_key

DEFAULT_SOC = "950PR"
MAX_SPEC_BYTES = MIB
MAX_DEPTH = 16  # of nested sections, and of specs that extend one another
MAX_KEYS = 10_000
_NOTES = ("value", "source", "range", "start")


def load_hardware(
    soc: PathLike | Hardware | None = None, values: Mapping[str, Any] | None = None
) -> Hardware:
    """A bundled spec by name, or a YAML file. `values` replaces values, as `--set` does."""
    if soc is None:
        soc = _load_bundled(DEFAULT_SOC)
    elif not isinstance(soc, Hardware):
        if not isinstance(soc, str | os.PathLike):
            raise InputError(f"hw = {soc!r}: must be a chip's name, a spec's path or a Hardware")
        text = os.fspath(soc).strip()
        name = _bundled_name(text)
        soc = _load_bundled(name) if name else _load_file(Path(text), ())
    note_inputs(*soc.files)
    return soc.with_values(values) if values else soc


@cache
def chip_names() -> tuple[str, ...]:
    """The bundled specs that have a file of their own."""
    return tuple(sorted(p.stem for p in bundled("configs").glob("*.yaml") if p.stem != "skus"))


@cache
def skus() -> dict[str, Any]:
    """The vendor's full product names, each with a spec that extends a chip."""
    documents = _read_document(bundled("configs") / "skus.yaml")
    return {name: spec for names, spec in documents.items() for name in names.split()}


def _fold(name: str) -> str:
    return re.sub(r"^ascend|[-_ ]", "", name.lower())


def _bundled_name(text: str) -> str | None:
    if text in chip_names():
        return text
    if text.lower().endswith((".yaml", ".yml")):
        return None
    return next((n for n in (*chip_names(), *skus()) if _fold(n) == _fold(text)), None)


@cache
def _load_bundled(name: str) -> Hardware:
    path = bundled("configs") / f"{name if name in chip_names() else 'skus'}.yaml"
    document = _read_document(path) if name in chip_names() else skus()[name]
    return _build(document, name, name, path, ())


def _likely_chips(text: str) -> str:
    if _fold(text) and (kin := [n for n in chip_names() if _fold(n).startswith(_fold(text))]):
        return f"; did you mean {' or '.join(kin)}?"
    return suggestion(text, (*chip_names(), *skus()))


def _load_file(path: Path, chain: tuple[Path, ...]) -> Hardware:
    if not os.path.exists(path):
        raise InputError(
            f"soc = {str(path)!r}: neither a file nor one of {', '.join(chip_names())}"
            + _likely_chips(str(path))
        )
    real = path.resolve()
    if real in chain:
        raise InputError(f"extends = {path.name}: a spec cannot extend itself")
    if len(chain) >= MAX_DEPTH:
        raise InputError(f"extends = {path.name}: more than {MAX_DEPTH} specs extend one another")
    document = _read_document(path)
    try:
        return _build(document, path.stem, str(real), real, (*chain, real))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _build(
    document: Mapping[str, Any], name: str, origin: str, path: Path, chain: tuple[Path, ...]
) -> Hardware:
    sections = {key.lower(): value for key, value in document.items()}
    version = sections.pop("format", FORMAT)
    if str(version) != str(FORMAT):
        raise InputError(f"format = {version!r}: this release reads format {FORMAT}")
    name = str(sections.pop("name", name))
    entries: dict[str, Entry] = {}
    files: tuple[str, ...] = (str(path),)
    stands_alone = "extends" not in sections
    if not stands_alone:
        base = str(sections.pop("extends"))
        if not base.strip():
            raise InputError("extends is empty: it must name a chip or a file")
        known = _bundled_name(base)
        extended = _load_bundled(known) if known else _load_file(path.parent / base, chain)
        entries |= extended.entries
        files += extended.files
    stated = set()
    for key, entry in _flatten(sections, ""):
        if key in stated:
            raise InputError(f"{key} is given twice")
        stated.add(key)
        check_key(key, entry.value, entries)
        inherited = entries[key].range if key in entries and not entry.source else None
        entries[key] = replace(entry, range=entry.range or inherited, owner=name)
    if stands_alone and chain:
        chip = _chip_of(name, entries).entries
        entries |= {k: chip[k] for k in chip if k.startswith(LATER_KEYS) and k not in entries}
    return Hardware(name, entries, origin, files)


def _chip_of(name: str, entries: Mapping[str, Entry]) -> Hardware:
    """The bundled chip that a whole spec is named after, or else has most values in common with."""
    if known := _bundled_name(name):
        return _load_bundled(known)
    stated = {(key, str(entry.value)) for key, entry in entries.items()}
    return max(
        map(_load_bundled, chip_names()),
        key=lambda chip: sum((key, str(e.value)) in stated for key, e in chip.entries.items()),
    )


def _flatten(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Entry]]:
    for name, node in section.items():
        key = prefix + name.lower()
        if not isinstance(node, dict):
            yield key, Entry(node)
        elif "value" not in (notes := {note.lower(): text for note, text in node.items()}):
            if notes.keys() & _NOTES:
                raise InputError(f"{key}.value is missing")
            yield from _flatten(node, f"{key}.")
        else:
            yield key, _entry(key, notes)


def _entry(key: str, notes: Mapping[str, Any]) -> Entry:
    for note in notes.keys() - _NOTES:
        raise InputError(f"{key}.{note}: unknown key; a value has only {', '.join(_NOTES)}")
    limits = notes.get("range")
    if limits is not None and not (isinstance(limits, list) and len(limits) == 2):
        raise InputError(f"{key}.range = {limits!r}: must be [lowest, highest]")
    source = str(notes.get("source", ""))
    return Entry(notes["value"], source, tuple(limits) if limits else None, notes.get("start"))


def _read_document(path: Path) -> dict[str, Any]:
    """YAML with every scalar left as text, so that `1e12`, `no` and `010` mean what they say."""
    text = read_text(path, MAX_SPEC_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        depth = 0
        for event in yaml.parse(text, loader):  # before composing, which recurses
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"nested deeper than the limit of {MAX_DEPTH}")
        document = _plain(yaml.compose(text, loader), 0, iter(range(MAX_KEYS)))
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}: {_syntax_fault(text, error)}") from None
    except (yaml.YAMLError, InputError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: a spec is a mapping of sections, such as `extends: 950PR`")
    return document


def _syntax_fault(text: str, error: yaml.MarkedYAMLError) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    cause = "indent with spaces, not tabs" if re.match(" *\t", line) else error.problem
    return f"line {number + 1} is not YAML, {line[:60]!r}: {cause}"


def _plain(node: yaml.Node | None, depth: int, budget: Iterator[int]) -> Any:
    if depth > MAX_DEPTH or next(budget, None) is None:
        raise InputError(f"aliases expand past the limit of {MAX_KEYS} keys or {MAX_DEPTH} levels")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, depth + 1, budget) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        return node and node.value
    mapping: dict[str, Any] = {}
    seen = set()
    for key_node, value in node.value:
        key = str(_plain(key_node, depth + 1, budget)).strip()
        if key.lower() in seen:
            raise InputError(f"line {key_node.start_mark.line + 1}: {key} is given twice")
        seen.add(key.lower())
        mapping[key] = _plain(value, depth + 1, budget)
    return mapping
