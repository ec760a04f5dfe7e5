"""The commands that only draw."""

from __future__ import annotations

from typing import Any

import click

from perfmodel.cli import options
from perfmodel.files import check_picture

_picture = options.several(
    options.destination("F.png", ".png, .svg or .pdf", required=True), options.as_json
)


def _save(axes: Any, out: str, as_json: bool) -> None:
    options.save(axes, out)
    if as_json:
        options.show({"out": out}, as_json)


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

    check_picture(out, file)
    _save(plot_roofline(file, level=level, title=title), out, as_json)


@click.command()
@click.argument("file")
@_picture
@click.option("-x", "field", required=True, metavar="FIELD", help="the column along the x axis")
@click.option("--by", metavar="FIELD", help="draw a line for each value of this column")
def utilization(file: str, out: str, as_json: bool, field: str, by: str | None) -> None:
    """Plot a sweep's utilization against one field."""
    from perfmodel.views.utilization import plot_utilization

    check_picture(out, file)
    _save(plot_utilization(file, field, by=by), out, as_json)


@click.command(cls=options.Command)
@_picture
@options.everything
def heatmap(out: str, as_json: bool, settings: tuple[str, ...], **fields: Any) -> None:
    """Plot one problem's time over base_m and base_n."""
    from perfmodel.views.heat_map import plot_heat_map

    problem, tiling, hw, state = options.problem_tiling_chip(fields, settings)
    check_picture(out)
    _save(plot_heat_map(problem, tiling, hw, **state), out, as_json)
