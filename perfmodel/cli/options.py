"""Flags, derived from the fields' own definitions, and what every command does with them."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args, get_origin

import click

from perfmodel.errors import InputError
from perfmodel.problem.fields import Fields
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine, Tiling

Decorator = Callable[[Any], Any]
_OTHER_NAMES = {"m": ["-m"], "n": ["-n"], "k": ["-k"], "soc": ["--hw"]}
_METAVARS = {"soc": "NAME|FILE", "groups": "LIST", "epilogue": "NAME"}
_FORM_OF_TARGET = {"blaze": "vendor", "any": "flags"}
_SECTIONS = {
    "Problem": Matmul,
    "Tiling (chosen to suit, where not given)": Tiling,
    "Machine": Machine,
}


class Command(click.Command):
    """Lists the fields in sections of their own, after the command's options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (p for p in self.get_params(ctx) if isinstance(p, click.Option))
        left = {p.name: record for p in flags if (record := p.get_help_record(ctx))}
        sections = {
            title: [left.pop(name) for name in model.model_fields if name in left]  # type: ignore[attr-defined]
            for title, model in _SECTIONS.items()
        }
        for title, records in ({"Options": list(left.values())} | sections).items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


class Form(click.Choice[str]):
    """An export's form, which may also go by its target's name."""

    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        return super().convert(_FORM_OF_TARGET.get(value.lower(), value), param, ctx)


def _leaves(annotation: Any) -> list[Any]:
    arguments = get_args(annotation)
    if get_origin(annotation) is Literal:
        return list(arguments)
    return [leaf for argument in arguments for leaf in _leaves(argument)] or [annotation]


def _option(name: str, info: Any) -> Decorator:
    flag, leaves = name.replace("_", "-"), _leaves(info.annotation)
    default = f" [default: {info.default}]" * (info.default not in (None, False))
    if any(leaf is bool for leaf in leaves):
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=info.description)
    choices = "|".join(leaf for leaf in leaves if isinstance(leaf, str))
    metavar = _METAVARS.get(name) or choices or ("TYPE" if name.endswith("dtype") else "N")
    names = (*_OTHER_NAMES.get(name, ()), f"--{flag}", name)
    return click.option(*names, metavar=metavar, help=info.description + default)


def several(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def fields_of(*models: type[Fields]) -> Decorator:
    return several(*(_option(*item) for model in models for item in model.model_fields.items()))


machine = several(
    fields_of(Machine),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="replace a value of the spec, such as l2.capacity=256MiB; repeatable",
    ),
)
everything = several(fields_of(Matmul, Tiling), machine)
as_json = click.option("--json", "as_json", is_flag=True, help="print one JSON document")
verification = several(
    click.option("--verify", is_flag=True, help="compute C on random data, and check for hazards"),
    click.option("--rtol", type=float, help="relative tolerance, in place of one rounding"),
    click.option("--atol", type=float, help="absolute tolerance, in place of one rounding"),
    click.option("--seed", type=int, default=0, help="of the random data"),
)
export = click.option(
    "--export",
    "form",
    type=Form(["vendor", "catlass", "hivm", "flags"], case_sensitive=False),
    help="also print the tiling in this form",
)
target = click.option(
    "--target",
    metavar="blaze|catlass|hivm|any",
    help="the library that must be able to build the result [default: the chip's own]",
)


objective = click.option(
    "--objective",
    metavar="safe|fastest",
    help="safe: at most 3% slower than the default with L2 warm, or on a somewhat different chip; "
    "fastest: the least predicted time [default: safe]",
)
completing_target = click.option(
    "--target",
    metavar="blaze|catlass|hivm|any",
    help="complete the tiling as this library would, and refuse what it cannot build",
)
TILING_FILE = "a tiling from an export, a kernel's source, a TilingData dump or a result's JSON"


def destination(metavar: str, help: str, required: bool = False) -> Decorator:
    """The file to write. `--output` is taken: it is a field of the tiling."""
    return click.option("-o", "--out", metavar=metavar, help=help, required=required)


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def assignments(texts: Iterable[str], flag: str = "--set") -> dict[str, str]:
    values = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            example = "l2.capacity=64MiB" if flag == "--set" else "hw=950DT or trans_b=true"
            raise InputError(f"{flag} {text}: must be KEY=VALUE without spaces, such as {example}")
        values[key.strip()] = value.strip()
    return values


def problem_tiling_chip(
    fields: dict[str, Any], settings: Iterable[str]
) -> tuple[Matmul, Tiling, Any, dict[str, Any]]:
    """Checked before anything slow is imported, so that a mistake is refused at once."""
    from perfmodel.machine.loader import load_hardware
    from perfmodel.problem.vocabulary import split_fields

    problem, tiling, state = split_fields(given(fields))
    Machine(**state)
    return problem, tiling, load_hardware(state.pop("soc", None), assignments(settings)), state


def show(result: Any, as_json: bool, **extra: Any) -> None:
    """A result on standard output. `extra` texts follow it, or join its JSON."""
    extra = given(extra)
    if as_json:
        from perfmodel.run.results import plain

        document = plain(result)
        click.echo(json.dumps(document | extra if extra else document, indent=2, allow_nan=False))
        return
    from perfmodel.terminal.console import as_text, console

    out = console()
    for index, item in enumerate(result if isinstance(result, list) else [result]):
        click.echo("\n" * bool(index), nl=False)
        out.print(item) if out.is_terminal else click.echo(as_text(item))
    for text in extra.values():
        click.echo(f"\n{text}")


def save(axes: Any, path: str) -> None:
    from perfmodel.views import style

    style.save(axes, path)


def progress(total: int) -> Any:
    """A bar on standard error, where that is a terminal. Use it as a context, with `update(1)`."""
    return click.progressbar(
        length=total,
        file=sys.stderr,
        show_pos=True,
        hidden=not sys.stderr.isatty(),
        update_min_steps=max(total // 500, 1),
    )
