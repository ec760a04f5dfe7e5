"""Where batches of rows run: here, on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from perfmodel.errors import InputError

_CONNECT_SECONDS = 10


class Executor(NamedTuple):
    submit: Callable[..., Any] | None  # None runs in this process
    workers: int = 1

    def map(
        self, function: Callable[..., Any], calls: Iterable[tuple[Any, tuple[Any, ...]]]
    ) -> Iterator[tuple[Any, Any]]:
        """Each tag with its call's result, in order, with only a few calls in flight."""
        pending: deque[tuple[Any, Any]] = deque()
        for tag, arguments in calls:
            if self.submit is None:
                yield tag, function(*arguments)
                continue
            pending.append((tag, self.submit(function, *arguments)))
            if len(pending) >= 6 * self.workers:
                tag, future = pending.popleft()
                yield tag, future.result()
        yield from ((tag, future.result()) for tag, future in pending)


@contextmanager
def local(jobs: int) -> Iterator[Executor]:
    if jobs == 1:
        yield Executor(None)
        return
    # Forked workers start with the simulator already loaded.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        pool.submit(int).result()  # fork before any thread of ours is running
        yield Executor(pool.submit, jobs)
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """Dask runs a lost worker's batches again elsewhere, and each result is taken once."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('cluster needs Dask: install perfmodel with the extra "cluster"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cluster = {address}: cannot reach a Dask scheduler ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS * 3)
        except TimeoutError:
            raise InputError(
                f"cluster = {address}: it has no workers; start `dask worker`"
            ) from None
        threads = sum(client.nthreads().values())
        yield Executor(lambda *call: client.submit(*call, pure=False), threads)
