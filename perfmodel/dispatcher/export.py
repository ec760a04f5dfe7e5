"""A dispatch table as text to paste."""

from __future__ import annotations

import json
from typing import Any

from perfmodel.dispatcher.timetable import Timetable
from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.problem.fields import as_flag
from perfmodel.problem.tiling import Tiling


def export_table(table: Any, timetable: Timetable, form: str) -> str:
    name = str(form).strip().lower()
    if name == "json":
        return json.dumps(table.to_dict(), indent=2)
    if name == "cpp":
        return "\n".join(
            (*_header(table, timetable), *_fields(table, timetable), "", *_picker(table))
        )
    if name == "flags":
        return "\n".join(
            f"{table.over} {r.first}:{r.last}  {' '.join(as_flag(*f) for f in r.tiling.items())}"
            for r in table.ranges
        )
    if name != timetable.target.form:
        forms = dict.fromkeys(("cpp", "json", "flags", timetable.target.form))
        raise InputError(f"export = {form!r}: a table for {table.target} takes {', '.join(forms)}")
    return "\n".join((*_header(table, timetable), *_kernels(table, timetable), *_picker(table)))


def _entries(table: Any) -> list[Any]:
    """The last range of each entry, in the order of the entries' numbers."""
    return list({r.entry: r for r in table.ranges}.values())


def _header(table: Any, timetable: Timetable) -> list[str]:
    first, last = table.ranges[0].first, table.ranges[-1].last
    problem = timetable.problem(last).describe().replace("→", "to")
    return [
        f"// Tilings of {table.target} for {table.over} from {first} to {last}. The largest is",
        f"// {problem}",
        "#include <cstdint>",
        "",
    ]


def _plan(entry: Any, timetable: Timetable) -> Plan:
    problem = timetable.problem(entry.last)
    return timetable.target.complete(problem, dict(entry.tiling), timetable.hw).plan


def _fields(table: Any, timetable: Timetable) -> list[str]:
    tilings = [entry.tiling for entry in _entries(table)]
    values = {name: value for tiling in tilings for name, value in tiling.items()}
    names = [name for name in Tiling.model_fields if name in values]
    types = {bool: "bool", int: "int32_t", str: "const char *"}

    def literal(tiling: Any, name: str) -> str:
        return json.dumps(tiling.get(name, type(values[name])()))

    def row(entry: Any) -> str:
        """The fields alone do not say which of the library's kernels they are for."""
        kernel = timetable.target.kernel_of(_plan(entry, timetable)).name
        listed = ", ".join(literal(entry.tiling, name) for name in names)
        return f"    // {entry.entry}: {kernel}\n    {{{listed}}},"

    return [
        "// A field that is missing, or a count that is 0, is worked out for each size, as",
        f"// `perfmodel simulate --target {table.target}` does.",
        "struct TilingEntry {",
        *(f"    {types[type(values[name])]} {name};".replace("* ", "*") for name in names),
        "};",
        "",
        "constexpr TilingEntry TILINGS[] = {",
        *map(row, _entries(table)),
        "};",
    ]


def _kernels(table: Any, timetable: Timetable) -> list[str]:
    lines = []
    for entry in _entries(table):
        plan = _plan(entry, timetable)
        lines.append(f"// Entry {entry.entry}, as it is completed at {table.over} = {entry.last}")
        text = timetable.target.kernel_of(plan).write(plan)
        if timetable.target.form == "catlass":  # each entry declares the same names
            text = f"namespace entry{entry.entry} {{\n{text}\n}}"
        lines += [text, ""]
    return lines


def _picker(table: Any) -> list[str]:
    name, first = table.over, table.ranges[0].first
    between = f" || ({name} - {first}) % {table.step} != 0" if table.step > 1 else ""
    return [
        "// The number of the entry for a size, or -1 for a size that the table does not serve.",
        f"constexpr int PickTiling(int64_t {name})",
        "{",
        f"    if ({name} < {first}{between}) return -1;",
        *(f"    if ({name} <= {r.last}) return {r.entry};" for r in table.ranges),
        "    return -1;",
        "}",
    ]
