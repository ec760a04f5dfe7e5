"""The sweep, and the plots of its results."""

from __future__ import annotations

import json
import time
from collections import Counter
from typing import Any

import click

from perfmodel.cli import options
from perfmodel.errors import InputError
from perfmodel.files import check_output

_SHOWN_ROWS, _SHOWN_ERRORS, _QUIET_SECONDS = 60, 5, 10
_RESULTS = ("time_us", "tflops", "mac_utilization", "bound", "speedup", "error")
_picture = options.several(
    options.destination("F.png", ".png, .svg or .pdf", required=True), options.as_json
)


class _Tally:
    """What is printed of a sweep: progress, the first rows and errors, and a model's totals."""

    def __init__(self, total: int, as_json: bool) -> None:
        self.total, self.as_json, self.count, self.failed = total, as_json, 0, 0
        self.rows: list[Any] = []
        self.by_tokens = Counter[Any]()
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
        elif isinstance(row.get("count"), int):
            self.by_tokens[row.tokens] += row["count"] * row.time_us
        if self.as_json:
            click.echo(("[" if self.count == 1 else ",") + json.dumps(row))
        elif self.count <= _SHOWN_ROWS:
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
@click.option("--model", metavar="config.json", help="sweep a Hugging Face model's matmuls")
@click.option("--tokens", default="1", metavar="LIST", help="token counts for --model")
@click.option("--tp", default=1, help="tensor-parallel degree for --model")
@click.option("--ep", default=1, help="expert-parallel degree for --model")
@click.option("--tune", is_flag=True, help="tune each row")
@options.target
@click.option("--jobs", type=int, help="processes [default: one for each core]")
@click.option("--cluster", metavar="ADDRESS", help="run on this Dask scheduler")
@options.as_json
@options.everything
def sweep(
    file: str | None,
    out: str | None,
    grid: tuple[str, ...],
    model: str | None,
    tokens: str,
    tp: int,
    ep: int,
    tune: bool,
    target: str | None,
    jobs: int | None,
    cluster: str | None,
    as_json: bool,
    settings: tuple[str, ...],
    **fields: Any,
) -> int:
    """Time the rows of a CSV, a grid, or a model's matmuls. Flags hold for every row."""
    from perfmodel.sweeps.rows import parse_axis
    from perfmodel.sweeps.sweep import Sweep, model_rows

    source: Any = file
    if file and file.lower().endswith(".json") and not model:
        model, file = file, None
    if model:
        counts = parse_axis(f"tokens={tokens}")[1]
        if file or not all(count.isdecimal() for count in counts):
            raise InputError(f"--model takes no FILE, and whole numbers as --tokens, not {tokens}")
        if out:
            check_output(out, model)
        source = model_rows(model, [int(count) for count in counts], tp, ep)
    axes = [parse_axis(text) for text in grid]
    if len(dict(axes)) < len(axes):
        raise InputError("--grid names one field twice; list all its values in one")
    tuning = {"target": target} if tune or target else None
    job = Sweep(
        source,
        dict(axes),
        None,
        options.assignments(settings),
        tuning,
        out,
        **options.given(fields),
    )
    tally = _Tally(job.rows.count, as_json)
    if not out and not as_json and tally.total > _SHOWN_ROWS:
        raise InputError(f"the sweep has {tally.total} rows; write them to a file with -o")
    with options.progress(tally.total) as tally.bar:
        job.run(tally.add, jobs, cluster)
    if as_json:
        click.echo("]")
    elif not out:
        _print_rows([name for name in job.rows.columns if name != "groups"], tally.rows)
    for count, total in tally.by_tokens.items() if model and not grid and not tally.failed else ():
        click.echo(f"tokens = {count}: {total / 1e3:.3f} ms of matmuls in one pass", err=True)
    click.echo(
        f"{tally.count} rows, {tally.failed} with errors" + f", in {out}" * bool(out),
        err=True,
    )
    return int(tally.failed > 0)


def _print_rows(inputs: list[str], rows: list[Any]) -> None:
    from perfmodel.views.console import table, word

    varied = [name for name in inputs if len({str(row.get(name)) for row in rows}) > 1]
    names = list(
        dict.fromkeys(
            (*(varied or "mnk"), *(n for n in _RESULTS if any(row.get(n) for row in rows)))
        )
    )
    grid = table(*names)
    for row in rows:
        grid.add_row(
            *(
                word(round(v, 3) if isinstance(v, float) else "" if v is None else v)
                for v in map(row.get, names)
            )
        )
    options.show(grid, as_json=False)


def _save(axes: Any, out: str, as_json: bool) -> None:
    from perfmodel.views.style import save

    save(axes, out)
    if as_json:
        options.show({"out": out}, as_json)


def _results(file: str, out: str) -> list[dict[str, Any]]:
    from perfmodel.formats.tables import Table, fold
    from perfmodel.run.report import SCALARS
    from perfmodel.views.style import check_picture

    check_picture(out, file)
    table = Table(
        file, lambda names: "tflops" in names, "tflops and the other results of `perfmodel sweep`"
    )
    usual = {fold(name): name for name in (*SCALARS, "soc", "a_dtype", "name", *"mnk")}
    return [
        {usual.get(fold(name), name): table.decimal(text) for name, text in row.cells.items()}
        for row in table
    ]


@click.command()
@click.argument("file")
@_picture
@click.option(
    "--level", type=click.Choice(["hbm", "l2"]), default="hbm", help="whose bytes the x axis counts"
)
@click.option("--title")
def roofline(file: str, out: str, as_json: bool, level: str, title: str | None) -> None:
    """Plot a sweep's results on the chip's roofline."""
    from perfmodel.views.roofline import plot_roofline

    _save(plot_roofline(_results(file, out), level=level, title=title), out, as_json)


@click.command()
@click.argument("file")
@_picture
@click.option("-x", "field", required=True, metavar="FIELD", help="the column along the x axis")
@click.option("--by", metavar="FIELD", help="draw a line for each value of this column")
def utilization(file: str, out: str, as_json: bool, field: str, by: str | None) -> None:
    """Plot a sweep's utilization against one field."""
    from perfmodel.views.sweep_plots import plot_utilization

    _save(plot_utilization(_results(file, out), field, by=by), out, as_json)


@click.command(cls=options.Command)
@_picture
@options.everything
def heatmap(out: str, as_json: bool, settings: tuple[str, ...], **fields: Any) -> None:
    """Plot one problem's time over base_m and base_n."""
    from perfmodel.views.style import check_picture
    from perfmodel.views.sweep_plots import plot_heat_map

    problem, tiling, hw, state = options.problem_tiling_chip(fields, settings)
    check_picture(out)
    _save(plot_heat_map(problem, tiling, hw, **state), out, as_json)
