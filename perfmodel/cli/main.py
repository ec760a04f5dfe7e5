"""The `perfmodel` command: its exit statuses and its messages."""

import logging
import os
import sys
from collections.abc import Sequence

import click

from perfmodel import __version__
from perfmodel.cli import (
    accuracy,
    dispatching,
    files,
    interrupts,
    plots,
    single,
    specs,
    streams,
    sweeping,
)
from perfmodel.errors import InputError, RunError
from perfmodel.files import protecting_inputs

FAILED, REFUSED = 1, 2


@click.group(
    commands=[
        *(single.simulate, single.tune, single.compare, specs.hardware, files.cases, files.ir),
        *(sweeping.sweep, plots.roofline, plots.heatmap, plots.utilization),
        *(accuracy.validate, accuracy.calibrate, dispatching.dispatch),
    ],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        # So that a field's name in Python or a file, or M for m, is its flag too.
        "token_normalize_func": lambda word: word.lower().replace("_", "-"),
    },
)
@click.version_option(__version__, prog_name="perfmodel")
def perfmodel() -> None:
    """Time, verify and tune Ascend matmul kernels without a card.

    Start with: perfmodel simulate -m 4096 -n 4096 -k 4096 --explain
    """


def run(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 1 if a check, some rows or the run failed, and 2 for refused input."""
    notes = logging.StreamHandler()
    logging.getLogger("perfmodel").addHandler(notes)
    try:
        with protecting_inputs():
            status = perfmodel.main(arguments, "perfmodel", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except InputError as error:
        click.echo(f"perfmodel: {error}", err=True)
        return REFUSED
    except RunError as error:
        click.echo(f"perfmodel: {error}", err=True)
        return FAILED
    except MemoryError:
        click.echo("perfmodel: out of memory; use a smaller problem", err=True)
        return REFUSED
    except (click.Abort, KeyboardInterrupt):
        return interrupts.INTERRUPTED
    finally:
        logging.getLogger("perfmodel").removeHandler(notes)


def main() -> None:
    interrupts.watch()
    streams.prepare()
    status = run()
    # Everything is written, and unloading numba takes longer than most commands.
    os._exit(status)
