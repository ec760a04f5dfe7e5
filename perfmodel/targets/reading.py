"""A tiling from a file: any form that is exported, a user's own source, or a result's JSON."""

from __future__ import annotations

import json
import logging
import re
from typing import Any

from perfmodel.errors import InputError, contrast, expect
from perfmodel.files import MIB, PathLike, read_text
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling, with_changes
from perfmodel.targets.flags import ANY
from perfmodel.targets.registry import TARGETS, target_named
from perfmodel.targets.target import Target
from perfmodel.tiler.shape import Choice

MAX_FILE = 4 * MIB
_TABLE_EXPORT = re.compile(r"^(// Tilings of \w+ for \w+ from \d|\w+ \d+:\d+  --)", re.M)
# A command's whole output may be saved: a report or a tune's table, a blank line, and the export.
_PRINTED_RESULT = re.compile(r"(.*\n){0,3}(problem +m=|m=.* tilings\s*\n)")
_EXPORT_AFTER_IT = re.compile(r"\n\s*\n(?=//|--)")
_READ_THE_JSON = "is a dispatch table's text, with a tiling for each range; give the table's JSON"


def read_tiling(path: PathLike, problem: Matmul, hw: Hardware | str | None = None) -> Tiling:
    """The complete tiling that a file describes, for a problem on a chip."""
    expect("problem", problem, Matmul, "a Matmul")
    chip = load_hardware(hw)
    fields, target = fields_in(path, problem, chip, {}, None)
    return target.complete(problem, fields, chip).plan.tiling


def fields_in(
    path: PathLike, problem: Matmul, hw: Hardware, changes: Choice, target: str | None
) -> tuple[Choice, Target]:
    """A file's fields with some changed, and the target that completes them: by default the one
    whose form the file has."""
    text = "\n".join(read_text(path, MAX_FILE).splitlines())
    try:
        fields, own = _from_json(text, problem, hw) or _from_export(text, problem, hw)
        fields = Tiling(**fields).given()
        wanted = target_named(target, hw) if target else own
        if wanted is not own or not changes:  # what the file leaves open is its own library's
            whole = own.complete(problem, fields, hw).plan.tiling.given()
            fields = fields if wanted is own or own is ANY else whole
    except InputError as error:
        cause = _READ_THE_JSON if _TABLE_EXPORT.search(text) else error
        raise InputError(f"{path}: {cause}") from None
    return with_changes(fields, changes), wanted


def _from_export(text: str, problem: Matmul, hw: Hardware) -> tuple[Choice, Target]:
    if _PRINTED_RESULT.match(text) and (start := _EXPORT_AFTER_IT.search(text)):
        text = text[start.end() :]
    for target in TARGETS.values():
        if (fields := target.read(text, problem, hw)) is not None:
            return fields, target
    if text.lstrip().startswith(("{", "[")):
        try:
            json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"is not valid JSON: {error}") from None
    raise InputError(
        "holds no tiling. It may hold CATLASS's `using` lines, TilingData fields, HIVM clauses, "
        "flags such as --base-m 128, or the JSON of simulate, tune or dispatch"
    )


def _from_json(text: str, problem: Matmul, hw: Hardware) -> tuple[Choice, Target] | None:
    try:
        document: Any = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(document, list) and len(document) == 1:  # as `ir` gives one operation
        document = document[0]
    if not isinstance(document, dict):
        return None
    target = ANY
    if "ranges" in document:
        target = target_named(document.get("target"), hw)
        document = _range_of(document, problem)
    elif isinstance(document.get("best"), dict):
        document = document["best"]
    if isinstance(document.get("tiling"), dict):
        if other := _differences(document.get("problem"), problem):
            logging.getLogger("perfmodel").warning(f"the tiling that was read is {other}")
        return document["tiling"], target
    return (document, ANY) if document and document.keys() <= Tiling.model_fields.keys() else None


def _range_of(table: dict[str, Any], problem: Matmul) -> dict[str, Any]:
    """The entry of a dispatch table that serves a problem."""
    try:
        name, ranges = table.get("over", "m"), table["ranges"]
        size = problem[name]
        if other := _differences(table.get("problem"), problem):
            raise InputError(f"the table is {other}")
        entry = next(entry for entry in ranges if entry["first"] <= size <= entry["last"])
        if (size - entry["first"]) % table.get("step", 1):
            raise InputError(
                f"{name} = {size}: the table's sizes go from {ranges[0]['first']} in steps of "
                f"{table['step']}"
            )
        return entry
    except (KeyError, TypeError, ZeroDivisionError):
        raise InputError("its ranges are not those of a dispatch table") from None
    except StopIteration:
        raise InputError(f"no range of the table holds {name} = {size}") from None


def _differences(saved: Any, problem: Matmul) -> str:
    """How the problem that a result was made for differs, or nothing. In a table, the fields that
    change with the size are null."""
    saved = saved if isinstance(saved, dict) else {}
    names = [
        name
        for name, value in problem
        if name != "dtype"
        and saved.get(name) not in (None, value)
        and str(saved[name]).strip().lower() != str(value).lower()
    ]
    return contrast(names, saved, problem) if names else ""
