"""The sweep's command."""

from __future__ import annotations

import json
import time
from typing import Any

import click

from perfmodel.cli import models, options
from perfmodel.errors import InputError

_SHOWN_ERRORS, _QUIET_SECONDS = 5, 10


class _Tally:
    """What is printed of a sweep: progress, and the first rows and errors."""

    def __init__(self, total: int, as_json: bool, keeps_rows: bool) -> None:
        self.total, self.as_json, self.count, self.failed = total, as_json, 0, 0
        self.rows: list[Any] = []
        self.keeps_rows = keeps_rows
        self.bar: Any = None
        self.said = time.monotonic()

    def add(self, row: Any) -> None:
        self.count += 1
        self.bar.update(1)
        if self.bar.hidden and time.monotonic() > self.said + _QUIET_SECONDS:
            self.said = time.monotonic()
            click.echo(f"{self.count} of {self.total} rows", err=True)
        if row.error:
            self.failed += 1
            if self.failed <= _SHOWN_ERRORS:
                click.echo(f"row {self.count}: {row.error}", err=True)
        if self.as_json:
            click.echo(("[" if self.count == 1 else ",") + json.dumps(row))
        elif self.keeps_rows:
            self.rows.append(row)


@click.command(cls=options.Command)
@click.argument("file", required=False)
@options.destination("OUT.csv", "a row for each row; an interrupted sweep resumes")
@click.option(
    "--grid",
    multiple=True,
    metavar="NAME=LIST",
    help="sweep a field or a spec key: m=1,16,128:4096:128 or m=1:4096:x2; repeatable",
)
@models.flags
@click.option("--tune", is_flag=True, help="tune each row")
@options.target
@options.objective
@click.option("--jobs", type=int, help="processes [default: one for each core]")
@click.option("--cluster", metavar="ADDRESS", help="run on this Dask scheduler")
@options.as_json
@options.everything
def sweep(
    file: str | None,
    out: str | None,
    grid: tuple[str, ...],
    jobs: int | None,
    cluster: str | None,
    as_json: bool,
    settings: tuple[str, ...],
    **fields: Any,
) -> int:
    """Time the rows of a CSV, a grid, or a model's matmuls. Flags hold for every row."""
    from perfmodel.sweeps.rows import parse_axis
    from perfmodel.sweeps.sweep import Sweep, SweepResult, tuning_options
    from perfmodel.terminal.sweep import MOST_ROWS

    axes = dict(map(parse_axis, grid))
    if len(axes) < len(grid):
        raise InputError("--grid names one field twice; list all its values in one")
    tuning = tuning_options(*map(fields.pop, ("tune", "target", "objective")))
    model = models.take_model(file, axes, fields)
    job = Sweep(
        model.rows if model else file,
        axes,
        None,
        options.assignments(settings),
        tuning,
        out,
        **options.given(fields),
    )
    listed = not out and not as_json and job.rows.count <= MOST_ROWS
    tally = _Tally(job.rows.count, as_json, listed)
    if not (listed or out or as_json or model):
        raise InputError(f"the sweep has {tally.total} rows; write them to a file with -o")
    with options.progress(tally.total) as tally.bar:
        job.run(model.watching(job, tally.add) if model else tally.add, jobs, cluster)
    if as_json:
        click.echo("]")
    elif listed:
        options.show([SweepResult(tally.rows, job.inputs)], as_json=False)
    if model:
        model.finish(as_json, after_rows=listed)
    count = f"{tally.count} row{'s' * (tally.count > 1)}"
    click.echo(f"{count}, {tally.failed} with errors" + f", in {out}" * bool(out), err=True)
    return int(tally.failed > 0)
