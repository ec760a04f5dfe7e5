"""The commands that take measurements."""

from __future__ import annotations

from typing import Any

import click

from perfmodel.cli import options
from perfmodel.files import check_distinct, check_picture, check_table, is_picture
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling

_ROW_COLUMNS = (
    "id",
    "soc",
    "family",
    "ladder",
    "timer",
    "harness",
    "tiling_known",
    "measured_us",
    "predicted_us",
    "time_low_us",
    "time_high_us",
    "error",
    "roofline_error",
    *Matmul.model_fields,
    *("cube_cores", "freq_mhz", "l2_state", "launch"),
)


@click.command(cls=options.Command)
@click.argument("files", nargs=-1)
@click.option("--plot", metavar="F.png", help="draw predicted against measured")
@options.destination("ROWS.csv", "write each row's prediction and error")
@options.as_json
@options.machine
def validate(
    files: tuple[str, ...],
    plot: str | None,
    out: str | None,
    as_json: bool,
    settings: tuple[str, ...],
    soc: str | None,
    **fields: Any,
) -> int:
    """Compare predicted with measured times: those in FILES, or the published ones."""
    import perfmodel
    from perfmodel.formats.tables import write_table

    if out and is_picture(out) and not plot:
        plot, out = out, None
    perfmodel.load_hardware(soc)  # its files are inputs too
    check_distinct(out, plot)
    if out:
        check_table(out, *files)
    if plot:
        check_picture(plot, *files)
    result = perfmodel.validate(
        *files, hw=soc, values=options.assignments(settings), **options.given(fields)
    )
    if out:
        stated = [name for name in Tiling.model_fields if any(name in row for row in result.rows)]
        write_table(out, (*_ROW_COLUMNS, *stated), result.rows)
    if plot:
        options.save(perfmodel.plot_validation(result), plot)
    options.show(result, as_json)
    return int(bool(result.failed))


@click.command(cls=options.Command)
@click.argument("files", nargs=-1, required=True)
@options.destination("SPEC.yaml", "the fitted spec, for --hw", required=True)
@click.option("--rounds", type=click.IntRange(1, 100), help="of the fit [default: 6]")
@click.option(
    "--from-start", is_flag=True, help="begin at the documented figures, not the fitted ones"
)
@options.as_json
@options.machine
def calibrate(
    files: tuple[str, ...],
    out: str,
    as_json: bool,
    settings: tuple[str, ...],
    soc: str | None,
    **fields: Any,
) -> int:
    """Fit a spec's uncertain values to measurements."""
    import perfmodel

    result = perfmodel.calibrate(
        *files, out=out, hw=soc, values=options.assignments(settings), **options.given(fields)
    )
    options.show(result, as_json)
    return int(bool(result.failed))
