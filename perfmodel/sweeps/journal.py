"""The rows of an unfinished sweep, kept beside its output so that it can resume."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from perfmodel.errors import InputError


class Journal:
    """One JSON line a row: a key that covers all that decided the row, then its result."""

    def __init__(self, output: Path) -> None:
        self.path = output.with_name(output.name + ".partial")

    def keep_matching(self, keys: Iterable[str]) -> int:
        """Drop all from the first row that is cut short or has another key. Returns the rest."""
        kept = size = 0
        try:
            with open(self.path, "ab+") as file:
                file.seek(0)
                for line, key in zip(file, keys, strict=False):
                    if not line.startswith(f'["{key}"'.encode()) or not line.endswith(b"\n"):
                        break
                    kept, size = kept + 1, size + len(line)
                file.truncate(size)
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None
        return kept

    def append(self, rows: Iterable[tuple[str, dict[str, Any]]]) -> None:
        with open(self.path, "a", encoding="utf-8") as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows))

    def results(self, count: int) -> Iterator[dict[str, Any]]:
        with open(self.path, encoding="utf-8") as file:
            for _, line in zip(range(count), file, strict=False):
                yield json.loads(line)[1]
