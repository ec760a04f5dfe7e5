"""Standard output and error that are closed, full, or in an encoding that lacks a character."""

import io
import os
import sys
from typing import Any

from perfmodel.errors import RunError


class _Output(io.RawIOBase):
    """Fails with a `RunError`. click and rich would take an `OSError` for a reason to exit in
    silence, and whoever is writing a file at the time would take it for that file's."""

    def __init__(self, descriptor: int | None) -> None:
        self.descriptor, self.failed = descriptor, False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return super().fileno() if self.descriptor is None else self.descriptor

    def write(self, data: Any) -> int:
        if self.failed:  # it has been said; let the buffers empty
            return len(data)
        try:
            if self.descriptor is not None:
                return os.write(self.descriptor, data)
            reason = "it is closed"
        except OSError as error:
            reason = "it is closed" if isinstance(error, BrokenPipeError) else str(error.strerror)
        self.failed = True
        raise RunError(f"cannot write to standard output: {reason}")


def prepare() -> None:
    """For the process's own streams, once."""
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    else:
        sys.stderr.reconfigure(errors="replace")  # type: ignore[union-attr]
    if sys.stdout is not None and sys.stdout.isatty():
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        return
    raw = _Output(None if sys.stdout is None else sys.stdout.fileno())
    encoding = getattr(sys.stdout, "encoding", "utf-8")
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), encoding, errors="replace")
