"""What `sweep --model` adds to a sweep: its flags, its rows and its table of passes."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from perfmodel.cli import options
from perfmodel.errors import InputError
from perfmodel.files import check_distinct, check_picture, check_table

if TYPE_CHECKING:
    from perfmodel.sweeps.models import ModelRows
    from perfmodel.sweeps.sweep import Sweep

_LISTS = ("tokens", "tp", "ep", "dp", "head_tokens")
_OTHERS = ("model_type", "routing", "quant_dtype", "collectives", "passes", "plot")
flags = options.several(
    click.option("--model", metavar="config.json", help="sweep a Hugging Face model's matmuls"),
    click.option("--model-type", metavar="NAME", help="read the model as this architecture"),
    click.option("--tokens", metavar="LIST", help="a pass's tokens on each replica [default: 1]"),
    click.option(
        "--head-tokens", metavar="LIST", help="the most that the head runs on [default: all]"
    ),
    click.option("--tp", metavar="LIST", help="the model's tensor-parallel degree [default: 1]"),
    click.option("--ep", metavar="LIST", help="the model's expert-parallel degree [default: 1]"),
    click.option(
        "--dp", metavar="LIST", help="attention replicas that feed the experts [default: ep/tp]"
    ),
    click.option(
        "--routing", metavar="random|even", help="how tokens fall on experts [default: random]"
    ),
    click.option("--quant-dtype", metavar="TYPE", help="the type of the model's quantised layers"),
    click.option(
        "--collectives",
        is_flag=True,
        default=None,
        help="fuse each tensor-parallel sum with its matmul",
    ),
    click.option("--passes", metavar="F.csv", help="write the model's table of pass times"),
    click.option("--plot", metavar="F.png", help="draw the model's passes as stacked bars"),
)


class ModelRun:
    """A model's rows, and what is made of their results."""

    def __init__(self, rows: ModelRows, passes: str | None, plot: str | None) -> None:
        self.rows, self.passes, self.plot = rows, passes, plot

    def watching(self, sweep: Sweep, each: Callable[[Any], None]) -> Callable[[Any], None]:
        """`each`, with every row also added to its pass."""
        from perfmodel.sweeps.passes import PassTally

        self.tally = PassTally(self.rows, sweep)
        self._check_outputs(sweep)

        def add(row: Any) -> None:
            self.tally.add(row)
            each(row)

        return add

    def _check_outputs(self, sweep: Sweep) -> None:
        check_distinct(sweep.out, self.passes, self.plot)
        if self.passes:
            check_table(self.passes)
        if self.plot:
            from perfmodel.views.pass_plot import check_bars

            check_picture(self.plot)
            check_bars(len(self.rows.passes) * len(self.tally.points))

    def finish(self, as_json: bool, after_rows: bool) -> None:
        table = self.tally.table()
        if not as_json:
            click.echo("\n" * after_rows, nl=False)
            options.show([table], as_json=False)
        for each in table if as_json else ():
            if not each.error:
                total = f"{each.time_ms:.3f} ms of matmuls in one pass"
                on_a_card = f"{each.time_low_ms:.3f} to {each.time_high_ms:.3f} on a card"
                click.echo(f"{table.label(each)}: {total}, {on_a_card}", err=True)
        if self.passes:
            table.write(self.passes)
        if self.plot and not all(each.error for each in table):
            from perfmodel.views.pass_plot import plot_passes

            options.save(plot_passes(table), self.plot)


def take_model(file: str | None, axes: dict[str, Any], fields: dict[str, Any]) -> ModelRun | None:
    """The model asked for, if any. What it settles itself is taken out of `axes` and `fields`."""
    model = fields.pop("model")
    own = options.given({name: fields.pop(name) for name in (*_LISTS, *_OTHERS)})
    if file and not model and (file.lower().endswith(".json") or _holds_a_model(file)):
        model, file = file, None
    if not model:
        if own:
            raise InputError(f"--{next(iter(own)).replace('_', '-')} needs --model")
        return None
    if file:
        raise InputError(f"--model takes no FILE, and {file} was given")

    from perfmodel.sweeps.models import rows_over, take_axes
    from perfmodel.sweeps.rows import parse_axis

    model_type, passes, plot = (own.pop(name, None) for name in ("model_type", "passes", "plot"))
    fields |= own | dict(parse_axis(f"{name}={own[name]}") for name in _LISTS if name in own)
    return ModelRun(rows_over(model, model_type, take_axes(axes, fields)), passes, plot)


def _holds_a_model(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "config.json"))
