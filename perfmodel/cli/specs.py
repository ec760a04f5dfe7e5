"""The command that shows hardware specs."""

from __future__ import annotations

import json

import click

from perfmodel.cli import options


@click.command()
@click.argument("name", required=False)
@click.option("--hw", "--soc", "soc", hidden=True)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="replace a value")
@options.as_json
def hardware(name: str | None, soc: str | None, settings: tuple[str, ...], as_json: bool) -> None:
    """List the bundled specs, or print one as YAML that --hw accepts."""
    from perfmodel.machine.loader import chip_names, load_hardware, skus
    from perfmodel.machine.spec import nest
    from perfmodel.terminal.console import size, table

    if name or soc or settings:
        hw = load_hardware(name or soc, options.assignments(settings))
        document = {"name": hw.name} | nest(
            {key: entry.written() for key, entry in hw.entries.items()}
        )
        click.echo(json.dumps(document, indent=2) if as_json else hw.to_yaml().rstrip())
    elif as_json:
        click.echo(json.dumps([*chip_names(), *skus()]))
    else:
        chips = table("name", "cube cores", "MHz", "fp16 TFLOPS", "L2", "HBM TB/s")
        for hw in map(load_hardware, chip_names()):
            figures = (hw.cores.cube, f"{hw.cores.clock:g}", f"{hw.peak_tflops('fp16'):.0f}")
            chips.add_row(
                hw.name, *map(str, figures), size(hw.l2.capacity), f"{hw.hbm.bandwidth / 1e12:g}"
            )
        options.show(
            chips,
            as_json=False,
            products=click.wrap_text(f"Products: {' '.join(sorted(skus()))}", 100),
        )
