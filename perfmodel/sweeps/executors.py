"""Where batches of rows run: here, on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, NamedTuple

from perfmodel.errors import InputError, RunError

_CONNECT_SECONDS = 10
_POLL_SECONDS = 2.0


class Executor(NamedTuple):
    submit: Callable[..., Any] | None  # None runs in this process
    workers: int = 1
    result: Callable[[Any], Any] = lambda future: future.result()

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
                yield tag, self.result(future)
        yield from ((tag, self.result(future)) for tag, future in pending)


def _start_worker() -> None:
    """Ctrl-C is the parent's to handle. If the parent is killed, nobody would stop its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


@contextmanager
def local(jobs: int) -> Iterator[Executor]:
    if jobs == 1:
        yield Executor(None)
        return
    # Forked workers start with the simulator already loaded.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, context, _start_worker)
    try:
        pool.submit(int).result()  # fork before any thread of ours is running
        yield Executor(pool.submit, jobs)
    except BrokenProcessPool:
        raise RunError("a worker process was lost: killed, or out of memory") from None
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
    with _without_dask_logs(), client:
        scheduler = _Scheduler(client, address)
        yield Executor(scheduler.submit, scheduler.first_threads(), scheduler.result)


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Its client logs a traceback for each connection that it loses."""
    loggers = map(logging.getLogger, ("distributed", "distributed.client"))
    levels = {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


class _Scheduler:
    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address, self.waiting = client, address, False

    def first_threads(self) -> int:
        with self._losses():
            try:
                if not self._threads():
                    self.client.wait_for_workers(1, timeout=_CONNECT_SECONDS * 3)
            except TimeoutError:
                advice = "it has no workers; start `dask worker`"
                raise InputError(f"cluster = {self.address}: {advice}") from None
            return max(self._threads(), 1)

    def submit(self, *call: Any) -> Any:
        with self._losses():
            return self.client.submit(*call, pure=False)

    def result(self, future: Any) -> Any:
        with self._losses():
            while True:
                try:
                    return future.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    self._threads()

    def _threads(self) -> int:
        """Says so each time that the last worker has gone."""
        threads = sum(self.client.nthreads().values())
        if not threads and not self.waiting:
            note = f"waiting for a worker: the Dask scheduler at {self.address} has none"
            logging.getLogger("perfmodel").warning(note)
        self.waiting = not threads
        return int(threads)

    @contextmanager
    def _losses(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise RunError("every Dask worker that tried one batch of rows was lost") from None
        except Exception as error:
            # Dask has many ways to fail without its scheduler, a bare Exception among them.
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise RunError(f"the Dask scheduler at {self.address} was lost") from None
            raise
