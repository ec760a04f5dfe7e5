"""The commands that run the vendor's files."""

from __future__ import annotations

from typing import Any

import click

from perfmodel.cli import options
from perfmodel.files import check_distinct, check_table
from perfmodel.problem.tiling import Tiling


@click.command(cls=options.Command)
@click.argument("file")
@options.destination("RESULT.csv", "write a result for each case")
@click.option(
    "--schedule",
    metavar="NAME",
    help=(
        "default, basic, streamk, a_fullload, b_fullload or fixpipe [default: "
        "from the file's or the case's name]"
    ),
)
@click.option("--save-data", metavar="DIR", help="write each case's .bin files")
@click.option("--check-data", metavar="DIR", help="compare each case's npu_out.bin with our result")
@options.as_json
@options.fields_of(Tiling)
@options.machine
def cases(
    file: str,
    out: str | None,
    schedule: str | None,
    save_data: str | None,
    check_data: str | None,
    as_json: bool,
    settings: tuple[str, ...],
    **fields: Any,
) -> int:
    """Run, verify and time each row of a vendor case file."""
    from perfmodel.cases.runner import COLUMNS, CaseFile
    from perfmodel.formats.tables import write_table
    from perfmodel.terminal.console import between, table

    check_distinct(out, save_data)
    if out:
        check_table(out, file)
    case_file = CaseFile(
        file,
        schedule,
        save_data,
        check_data,
        options.assignments(settings),
        **options.given(fields),
    )
    with options.progress(len(case_file)) as bar:
        results = [result for result in case_file if not bar.update(1)]
    if out:
        write_table(out, COLUMNS, results)
    passed = sum(result.status == "PASS" for result in results)
    if as_json:
        options.show(results, as_json)
    else:
        figures = ("time (us)", "on a card", "accuracy")
        rows = table("case", "status", "schedule", *figures, "message ", text_columns=3)
        for r in results:
            time = "" if r.time_us is None else f"{r.time_us:.2f}"
            cells = (time, between(r.get("time_low_us"), r.get("time_high_us")), r.get("accuracy"))
            rows.add_row(r.casename, r.status, r.get("schedule"), *cells, r.message)
        options.show(rows, as_json, total=f"{passed} of {len(results)} cases pass")
    return int(passed < len(results))


@click.command(cls=options.Command)
@click.argument("file")
@click.option("-m", "--m", metavar="N", help="m, where it is dynamic")
@click.option("-n", "--n", metavar="N", help="n, where it is dynamic")
@click.option("-k", "--k", metavar="N", help="k, where it is dynamic")
@click.option("--groups", metavar="LIST", help="the tokens of each expert [default: even]")
@click.option("--collective", metavar="NAME", help="what a mix_matmul's comm_params stands for")
@click.option("--ranks", metavar="N", help="the chips in that collective")
@click.option("--comm-blocks", metavar="LIST", help="its rounds' rows [default: the vendor's]")
@options.verification
@options.as_json
@options.machine
def ir(file: str, as_json: bool, settings: tuple[str, ...], soc: str | None, **fields: Any) -> int:
    """Time each matmul operation in a file of HIVM text."""
    import perfmodel

    hw = perfmodel.load_hardware(soc, options.assignments(settings))
    reports = perfmodel.simulate_ir(file, hw, **options.given(fields))
    options.show(reports, as_json)
    return int(any(report.verify and not report.verify.passed for report in reports))
