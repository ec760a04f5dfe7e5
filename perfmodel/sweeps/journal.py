"""The rows of an unfinished sweep, kept beside its output so that it can resume."""

from __future__ import annotations

import json
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from perfmodel.errors import InputError

Result = Sequence[Any]  # a value for each column of results, or the text of an error
_MISSING = -1
_as_json = json.JSONEncoder(check_circular=False).encode


class Journal:
    """One JSON line a row: a key that covers all that decided it, its result, its number, and a
    checksum of the rest of the line. Each line stands alone, so damage to one loses no other."""

    def __init__(self, output: Path) -> None:
        self.path = Path(f"{output}.partial")
        self._offsets = array("q")  # of each row's line; results stay on disk until they are used

    def recover(self, count: int, keys: Iterable[str]) -> int:
        """Find the rows that are intact and still have these keys. Returns how many there are."""
        with self._open("ab+") as file:
            if not file.tell():
                return 0
            offsets, offset, line = array("q", [_MISSING]) * count, 0, b""
            file.seek(0)
            for line in file:
                if _is_intact(line) and (number := json.loads(line)[2]) < count:
                    offsets[number] = offset
                offset += len(line)
            if not line.endswith(b"\n"):
                file.write(b"\n")
            for number, key in enumerate(keys):
                if offsets[number] != _MISSING:
                    file.seek(offsets[number])
                    if not file.readline().startswith(f'["{key}"'.encode()):
                        offsets[number] = _MISSING
        self._offsets = offsets
        return count - offsets.count(_MISSING)

    def has(self, number: int) -> bool:
        return number < len(self._offsets) and self._offsets[number] != _MISSING

    def results(self) -> Iterator[Result]:
        """Those of the recovered rows, in order."""
        with self._open("rb") as file:
            for offset in self._offsets:
                if offset != _MISSING:
                    file.seek(offset)
                    yield json.loads(file.readline())[1]

    def append(self, rows: Iterable[tuple[str, Result, int]]) -> None:
        """Each row is its key, its result and its number."""
        heads = (_as_json(row).removesuffix("]").encode() for row in rows)
        with self._open("ab") as file:
            file.write(b"".join(head + _tail(head) + b"\n" for head in heads))

    @contextmanager
    def _open(self, mode: str) -> Iterator[IO[bytes]]:
        try:
            with open(self.path, mode) as file:
                yield file
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None


def _tail(head: bytes) -> bytes:
    return b", %d]" % zlib.crc32(head)


def _is_intact(line: bytes) -> bool:
    head = line.rpartition(b", ")[0]
    return bool(head) and line.rstrip() == head + _tail(head)
