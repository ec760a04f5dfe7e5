"""Reading users' text, writing whole files, and finding the data that ships with the package."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import combinations
from pathlib import Path

from perfmodel.errors import InputError
from perfmodel.host import has_ended

PathLike = str | os.PathLike[str]
MIB = 1 << 20
_PICTURES = (".png", ".svg", ".pdf")
_NOT_CSV = (*_PICTURES, ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet")
_drafts: set[Path] = set()
_inputs: ContextVar[set[PathLike] | None] = ContextVar("inputs", default=None)


def bundled(folder: str) -> Path:
    """A top-level data folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "data" / folder
    return installed if installed.is_dir() else package.parent / folder


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Inside this block, or a function that it decorates, no output replaces a file that was read.

    So a command need not list its inputs, some of which only other inputs name.
    """
    outer = _inputs.get()
    token = _inputs.set(set() if outer is None else outer)
    try:
        yield
    finally:
        _inputs.reset(token)


def note_inputs(*paths: PathLike) -> None:
    if (inputs := _inputs.get()) is not None:
        inputs.update(paths)


def read_text(path: PathLike, limit: int, save_as: str = "UTF-8") -> str:
    """A UTF-8 file of at most `limit` bytes, with its line endings as they are."""
    note_inputs(path)
    try:
        with open(path, "rb") as file:
            oversized = os.fstat(file.fileno()).st_size > limit
            data = b"" if oversized else file.read(limit + 1)
        if oversized or len(data) > limit:
            raise InputError(f"{path} is larger than the limit of {limit // MIB} MiB")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f'{path} is not UTF-8 text; save it as "{save_as}"')
    return text


def check_output(output: PathLike, *inputs: PathLike) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of the inputs."""
    path = Path(output)
    if path.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {path.parent}")
    if not path.is_file():
        return
    for source in (*inputs, *(_inputs.get() or ())):
        if os.path.exists(source) and path.samefile(source):
            raise InputError(f"the output {output} is the input {source}; choose another name")


def is_picture(path: PathLike) -> bool:
    return Path(path).suffix.lower() in _PICTURES


def check_picture(output: PathLike, *inputs: PathLike) -> None:
    if not is_picture(output):
        raise InputError(f"cannot write {output}: a plot's name must end in {', '.join(_PICTURES)}")
    check_output(output, *inputs)


def check_table(output: PathLike, *inputs: PathLike) -> None:
    check_output(output, *inputs)
    if Path(output).suffix.lower() in _NOT_CSV:
        raise InputError(f"cannot write {output}: the result is CSV, so end its name in .csv")


def check_distinct(*outputs: PathLike | None) -> None:
    for one, other in combinations(filter(None, outputs), 2):
        if Path(one).resolve() == Path(other).resolve():
            raise InputError(f"{one} is named for two outputs; choose another name for one")


@contextmanager
def whole_file(output: PathLike) -> Iterator[Path]:
    """A path to write to, which replaces `output` only once the block has succeeded."""
    check_output(output)
    if Path(output).exists() and not Path(output).is_file():
        yield Path(output)  # a pipe or a device cannot be replaced
        return
    path = Path(output).resolve()
    prefix = f".{path.stem}.draft-"
    _discard_orphans(path.parent, prefix, path.suffix)
    draft = path.with_name(f"{prefix}{os.getpid()}{path.suffix}")
    _drafts.add(draft)
    try:
        yield draft
        check_output(output)  # the block may have read more
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def _discard_orphans(folder: Path, prefix: str, suffix: str) -> None:
    """Remove the drafts of this output that a killed process left."""
    for draft in folder.glob(f"{glob.escape(prefix)}*{glob.escape(suffix)}"):
        pid = draft.name.removeprefix(prefix).removesuffix(suffix)
        with suppress(OSError, OverflowError):
            if pid.isdecimal() and has_ended(int(pid)):
                draft.unlink()


def discard_drafts() -> None:
    """Remove the files that are half written, before the process is ended from outside."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)
