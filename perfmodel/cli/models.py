"""What `sweep --model` adds to a sweep: its flags, its rows and its totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import click

from perfmodel.cli import options
from perfmodel.errors import InputError
from perfmodel.files import check_output

flags = options.several(
    click.option("--model", metavar="config.json", help="sweep a Hugging Face model's matmuls"),
    click.option("--tokens", default="1", metavar="LIST", help="token counts for --model"),
    click.option("--tp", default=1, help="tensor-parallel degree for --model"),
    click.option("--ep", default=1, help="expert-parallel degree for --model"),
)


class ModelRun:
    """A model's rows, and the totals of their results."""

    def __init__(self, rows: list[dict[str, Any]], has_totals: bool) -> None:
        self.rows, self.has_totals = rows, has_totals
        self.by_tokens = Counter[int]()

    def watching(self, each: Callable[[Any], None]) -> Callable[[Any], None]:
        def add(row: Any) -> None:
            if row.error:
                self.has_totals = False
            else:
                self.by_tokens[row.tokens] += row["count"] * row.time_us
            each(row)

        return add

    def finish(self, as_json: bool) -> None:
        for count, total in self.by_tokens.items() if self.has_totals else ():
            click.echo(f"tokens = {count}: {total / 1e3:.3f} ms of matmuls in one pass", err=True)


def take_model(
    file: str | None,
    out: str | None,
    axes: dict[str, Any],
    fields: dict[str, Any],
    settings: Iterable[str],
) -> ModelRun | None:
    """The model asked for, if any. What it settles itself is taken out of `axes` and `fields`."""
    from perfmodel.sweeps.models import model_rows
    from perfmodel.sweeps.rows import parse_axis

    model, tokens, tp, ep = map(fields.pop, ("model", "tokens", "tp", "ep"))
    if file and file.lower().endswith(".json") and not model:
        model, file = file, None
    if not model:
        return None
    counts = parse_axis(f"tokens={tokens}")[1]
    if file or not all(count.isdecimal() for count in counts):
        raise InputError(f"--model takes no FILE, and whole numbers as --tokens, not {tokens}")
    if out:
        check_output(out, model)
    return ModelRun(model_rows(model, [int(count) for count in counts], tp, ep), not axes)
