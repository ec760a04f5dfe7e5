"""The dispatch table's command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from perfmodel.cli import options
from perfmodel.errors import InputError
from perfmodel.files import check_distinct, check_output, check_picture, is_picture, whole_file

_FORMS = ("cpp", "json", "vendor", "catlass", "hivm", "flags")
_CPP = (".h", ".hpp", ".cpp", ".cc", ".inc")


@click.command(cls=options.Command)
@click.option("--over", required=True, metavar="m=FIRST:LAST[:STEP]", help="or n, k or batch")
@click.option("--tilings", type=int, default=8, show_default=True, help="the most in the table")
@options.target
@options.objective
@click.option(
    "--export",
    "form",
    type=options.Form(_FORMS, case_sensitive=False),
    help="cpp: the entries and a function that picks one; a library's form: each entry in it",
)
@options.destination("FILE", "the export; without one, C++ for a .h or .cpp and otherwise JSON")
@click.option("--plot", metavar="F.png", help="draw its time, the default's and each size's best")
@options.as_json
@options.everything
def dispatch(
    over: str,
    form: str | None,
    out: str | None,
    plot: str | None,
    as_json: bool,
    settings: tuple[str, ...],
    **fields: Any,
) -> None:
    """Find a few tilings that serve a whole range of sizes."""
    import perfmodel
    from perfmodel.dispatcher.table import MOST_TUNES
    from perfmodel.targets.registry import FORMS, target_named

    hw = perfmodel.load_hardware(fields.pop("soc"), options.assignments(settings))
    if out and not plot and is_picture(out):
        out, plot = None, out
    if form in FORMS and form != "flags":
        fields["target"] = fields["target"] or FORMS[form].name
        if target_named(fields["target"], hw) is not FORMS[form]:
            raise InputError(f"export = {form}: needs --target {FORMS[form].name}")
    check_distinct(out, plot)
    if out:
        check_output(out)
    if plot:
        check_picture(plot)
    with options.progress(MOST_TUNES) as bar:
        table = perfmodel.dispatch(over, hw, progress=lambda: bar.update(1), **fields)
    if out:
        suffix = Path(out).suffix.lower()
        written = "json" if suffix == ".json" else form or ("cpp" if suffix in _CPP else "json")
        with whole_file(out) as draft:
            draft.write_text(table.export(written) + "\n", "utf-8")
        form = None if form == written else form
    if plot:
        options.save(perfmodel.plot_dispatch(table), plot)
    if form == "json":
        form, as_json = None, True
    options.show(table, as_json, export=form and table.export(form))
