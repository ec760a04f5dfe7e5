"""Running a sweep: a result for each row, in order, whatever runs it."""

from __future__ import annotations

import hashlib
import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from perfmodel.errors import InputError, RunError
from perfmodel.files import PathLike, check_table, protecting_inputs
from perfmodel.formats.tables import fold, write_table
from perfmodel.host import collecting_rarely, usable_cores
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.run.results import Record, Viewable, plain
from perfmodel.run.simulate import simulate
from perfmodel.sweeps import executors
from perfmodel.sweeps.journal import Journal, Result
from perfmodel.sweeps.rows import Job, Rows
from perfmodel.sweeps.worker import (
    RESOLVED,
    RESULTS,
    TUNED_RESULTS,
    Work,
    code_digest,
    result_columns,
    run_batch,
)
from perfmodel.targets.registry import target_named

_log = logging.getLogger("perfmodel")
_BATCH = 64
_WORTH_WORKERS = 200  # rows
_OVERRIDDEN = {"cores.cube": "cube_cores", "cores.clock": "freq_mhz"}


class SweepResult(Viewable, list[Record]):
    """A dict for each row."""

    view = "sweep.sweep_view"

    def __init__(self, rows: Iterable[Record] = (), inputs: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.inputs = list(inputs)  # the columns that its source and its grid gave

    def to_dict(self) -> dict[str, Any]:
        return {"rows": plain(list(self))}

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self)


class Sweep:
    """A sweep made ready. `run` gives its rows one at a time, so that memory stays flat."""

    def __init__(
        self,
        source: Any = None,
        grid: Mapping[str, Iterable[Any]] | None = None,
        hw: Hardware | str | None = None,
        values: Mapping[str, Any] | None = None,
        tuning: dict[str, Any] | None = None,
        out: PathLike | None = None,
        **fields: Any,
    ) -> None:
        self.values, self.tuning, self.out = dict(values or {}), tuning, out
        soc = hw if hw is not None else fields.pop("soc", None)
        self.hw = load_hardware(soc, self.values) if soc is not None else None
        self.chip = lru_cache(256)(self._chip)
        fixed = fields | self.values | {"soc": self.hw and self.hw.origin}
        self.rows = Rows(source, grid or {}, fixed)
        if self.rows.are_results:
            _log.warning("the rows are a sweep's results, so their tiling columns stay fixed")
        first = self.hw or load_hardware(None, self.values)
        for key in self.rows.grid.keys() - RESOLVED:  # a misspelt key fails now, not in each row
            first.with_values({key: self.rows.grid[key][0]})
        if tuning:
            target_named(tuning.get("target"), first)
        self.journal = Journal(Path(out)) if out else None
        if out and self.journal:
            for written in (out, self.journal.path):
                check_table(written, *first.files, *getattr(source, "files", ()))

        added = (*RESULTS, *(TUNED_RESULTS if tuning is not None else ()), "error")
        self._stale = {*RESULTS, *TUNED_RESULTS, "error"} if self.rows.are_results else set()
        known = {*self._stale, "name"}  # the plots label a row by its name
        if unread := [name for name in self.rows.unread if name not in known]:
            _log.warning(f"passed through unread: {', '.join(unread)}")
        # A user's own column keeps its values, under another name if a result has its name.
        taken = set(map(fold, added))
        self._renamed = {
            name: f"input_{name}" if fold(str(name)) in taken else name
            for name in self.rows.columns
            if name not in self._stale
        }
        self.inputs = list(self._renamed.values())
        self.columns = list(dict.fromkeys((*self.inputs, *RESOLVED, *added)))
        self._blank = dict.fromkeys(self.columns)
        self._results_in = result_columns(tuning is not None)

    def _chip(self, soc: Any, changes: tuple[tuple[str, Any], ...]) -> Hardware:
        return (self.hw or load_hardware(soc, self.values)).with_values(dict(changes))

    def _work(self, job: Job) -> Work:
        try:
            hw = self.chip(job.fields.get("soc"), tuple(job.spec.items()))
        except InputError as error:
            return Work({}, None, str(error))
        beaten = {"soc", *(field for key, field in _OVERRIDDEN.items() if key in job.spec)}
        fields = {k: v for k, v in job.fields.items() if k not in beaten}
        return Work(fields, hw, job.error, job.members)

    def _key(self, work: Work) -> str:
        decided = (
            work.fields,
            work.hw and (work.hw.digest, work.hw.origin),
            work.error,
            work.members,
            self.tuning,
            code_digest(),
        )
        return hashlib.blake2b(repr(decided).encode(), digest_size=12).hexdigest()

    def _merge(self, job: Job, result: Result) -> Record:
        row = Record(self._blank)
        for name, value in job.cells.items():
            if name not in self._stale:
                row[self._renamed.get(name, name)] = value
        if isinstance(result, str):
            row["error"] = result
        else:
            row.update(zip(self._results_in, result, strict=True), error="")
        return row

    @collecting_rarely()
    def run(
        self,
        each: Callable[[Record], Any],
        jobs: int | None = None,
        cluster: str | None = None,
    ) -> None:
        """Call `each` with every row in turn. With `out`, resume it and then write it whole."""
        if jobs is not None and not 1 <= jobs <= 1024:
            raise InputError(f"jobs = {jobs}: must be from 1 to 1024")
        journal, done = self.journal, 0
        if journal:
            done = journal.recover(self.rows.count, (self._key(self._work(j)) for j in self.rows))
        if done:
            _log.warning(f"resuming after {done} of {self.rows.count} rows")
        left = self.rows.count - done
        try:
            with self._executor(left, jobs, cluster) as executor:
                results = self._results(executor, left)
                if done:
                    results = heapq.merge(self._recovered(), results, key=itemgetter(0))
                rows = (_seen(each, self._merge(job, result)) for _, job, result in results)
                if self.out and journal:
                    write_table(self.out, self.columns, rows)
                    journal.path.unlink()
                else:
                    for _ in rows:
                        pass
        except RunError as error:
            advice = "; the same command resumes the sweep" if journal else ""
            raise RunError(f"{error}{advice}") from None

    def _executor(
        self, rows: int, jobs: int | None, cluster: str | None
    ) -> AbstractContextManager[executors.Executor]:
        if cluster:
            return executors.cluster(cluster)
        if jobs is None:
            many = rows >= (2 if self.tuning is not None else _WORTH_WORKERS)
            jobs = usable_cores() if many else 1
        simulate(Matmul(m=1, n=1, k=1)).pipe_times()  # compile once, before any worker would
        return executors.local(max(min(jobs, rows), 1))

    def _recovered(self) -> Iterator[tuple[int, Job, Result]]:
        assert self.journal
        kept = ((number, job) for number, job in enumerate(self.rows) if self.journal.has(number))
        for result, (number, job) in zip(self.journal.results(), kept, strict=False):
            yield number, job, result

    def _results(
        self, executor: executors.Executor, count: int
    ) -> Iterator[tuple[int, Job, Result]]:
        """Of the `count` rows that the journal does not have: each one's number, job and result."""
        journal = self.journal
        jobs = (item for item in enumerate(self.rows) if not (journal and journal.has(item[0])))
        size = max(min(_BATCH, count // (8 * executor.workers)), 1) if self.tuning is None else 1

        def calls() -> Iterator[tuple[Any, tuple[Any, ...]]]:
            while batch := dict(islice(jobs, size)):
                work = list(map(self._work, batch.values()))
                yield (batch, work), (work, self.tuning, code_digest())

        for (batch, work), results in executor.map(run_batch, calls()):
            if journal:
                journal.append(zip(map(self._key, work), results, batch, strict=True))
            yield from zip(batch, batch.values(), results, strict=True)


def _seen(each: Callable[[Record], Any], row: Record) -> Record:
    each(row)
    return row


def tuning_options(tune: bool, target: str | None, objective: str | None) -> dict[str, Any] | None:
    """A target or an objective implies tuning."""
    if not (tune or target or objective):
        return None
    from perfmodel.tuner.tune import objective_named

    return {"target": target, "objective": objective_named(objective)}


@protecting_inputs()
def sweep(
    source: Any = None,
    hw: Hardware | str | None = None,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    tune: bool = False,
    target: str | None = None,
    objective: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    out: PathLike | None = None,
    values: Mapping[str, Any] | None = None,
    **fields: Any,
) -> SweepResult:
    """Time, or tune, many problems. A row that cannot run gets an `error`, and the rest run.

    `source` is a CSV's path, dicts or `Matmul`s, a pandas table, or `model_rows(...)`. Each row is
    crossed with `grid`, which maps fields or spec keys to lists. `fields` are set in every row.
    """
    tuning = tuning_options(tune, target, objective)
    job = Sweep(source, grid, hw, values, tuning, out, **fields)
    result = SweepResult((), job.inputs)
    job.run(result.append, jobs, cluster)
    return result
