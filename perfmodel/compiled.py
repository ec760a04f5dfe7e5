"""The one way in which functions are compiled with numba."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from perfmodel.compile_cache import Cache
from perfmodel.compilers import EntryCompiler, PartCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# The packages and files that hold compiled code or the constants that it freezes.
_COMPILED_PACKAGES = ("program", "timing", "hazards")
_COMPILED_FILES = (
    *("arithmetic.py", "compiled.py", "compilers.py", "machine/schema.py", "machine/topology.py"),
    *("targets/blaze/tiler/tile_search.py", "targets/blaze/tiler/start.py"),
    *("targets/blaze/weights/group_search.py", "kernels/parts/group_ub.py"),
    *("functional/deferred.py", "kernels/parts/orders.py", "kernels/parts/tasks.py"),
)
# Compiled code allocates nothing, so it can do without reference counts (`_nrt`), which would
# cost more than the simulation itself.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_entry_points: list[Any] = []

# Casts that pick a width in compiled code. To a type checker their results are plain integers.
int64, uint32, uint64 = cast(list[Callable[[Any], int]], [np.int64, np.uint32, np.uint64])


@cache
def record(*arrays: tuple[Any, ...], **fields: str) -> np.dtype:
    """A structured type, from each numpy type to the names of its fields: `i8="start end"`."""
    columns = [(name, kind) for kind, names in fields.items() for name in names.split()]
    return np.dtype([*columns, *arrays], align=True)


def zero_records(count: int, kind: np.dtype) -> np.ndarray:
    """`np.zeros`, which for a structured type would first go through all its fields."""
    return np.ndarray(count, kind, np.zeros(count * kind.itemsize, np.uint8))


def compiled_sources() -> list[Path]:
    root = Path(__file__).parent
    paths = [path for name in _COMPILED_PACKAGES for path in sorted((root / name).glob("*.py"))]
    return [*paths, *(root / name for name in _COMPILED_FILES)]


@cache
def _source_digest() -> str:
    return hashlib.sha256(b"".join(p.read_bytes() for p in compiled_sources())).hexdigest()[:12]


def compiled(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk."""
    # numba notices edits to the function's own file only. Its cache files are named after the
    # function, so a digest in that name makes it notice edits to callees and constants too.
    function.__qualname__ += f"_{_source_digest()}"
    dispatcher = numba.njit(pipeline_class=EntryCompiler, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = Cache(function)
    _entry_points.append(dispatcher)
    return cast(Function, dispatcher)


def direct(function: Function) -> Function:
    """A compiled function, to be called with the types of its first call only. They are not looked
    at again, which for tuples of arrays would take longer than a small problem's work."""
    dispatcher: Any = function
    entry = function if numba.config.DISABLE_JIT else None

    @wraps(function, updated=())
    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(Function, call)


def inlined(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(pipeline_class=PartCompiler, **options, **_OPTIONS)(function))


class _FirstRunNotice(event.Listener):
    """Says why the first run is slow, on the `perfmodel` logger."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"] in _entry_points:
            self.said = True
            message = "compiling the simulator for this machine; later runs start at once"
            logging.getLogger("perfmodel").warning(message)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())
