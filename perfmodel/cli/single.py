"""The commands that take one problem."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

import click

from perfmodel.cli import interrupts, options
from perfmodel.errors import InputError
from perfmodel.files import check_distinct, check_output, check_picture


def _cores(text: str | None) -> list[int] | str | None:
    if text is None or text.lower() == "all":
        return text and "all"
    spans = [re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part) for part in text.split(",")]
    ends = [(int(span[1]), int(span[2] or span[1])) for span in spans if span]
    if not all(spans) or any(last < first for first, last in ends):
        raise InputError(f"cores = {text!r}: must be all, or look like 0,1,8-11")
    return [core for first, last in ends for core in range(first, last + 1)]


def _window(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    start, _, end = ("0::" if text.lower() == "all" else text).removesuffix(":").partition(":")
    try:
        return float(start or 0), float(end.strip(":") or "inf")
    except ValueError:
        raise InputError(f"window = {text!r}: must be all, or START:END in microseconds") from None


class _Recordings:
    """The trace and the timeline that were asked for."""

    def __init__(
        self, trace: str | None, timeline: str | None, cores: str | None, window: str | None
    ) -> None:
        self.trace, self.timeline = trace, timeline
        self.view: dict[str, Any] = {"cores": _cores(cores), "window": _window(window)}
        if (cores or window) and not (trace or timeline):
            raise InputError(
                "--cores and --window need --trace or --timeline; "
                "--cores-used sets the cores launched"
            )

    def check(self, *inputs: Path) -> None:
        check_distinct(self.trace, self.timeline)
        if self.trace:
            check_output(self.trace, *inputs)
        if self.timeline:
            check_picture(self.timeline, *inputs)

    def write(self, report: Any) -> None:
        import perfmodel

        if self.trace:
            perfmodel.write_trace(report, self.trace, **self.view)
        if self.timeline:
            options.save(perfmodel.plot_timeline(report, **self.view), self.timeline)


@click.command(cls=options.Command)
@click.option("--tiling", "file", type=Path, metavar="FILE", help=options.TILING_FILE)
@options.completing_target
@options.verification
@click.option("--explain", is_flag=True, help="show the critical path, and what would help")
@click.option("--trace", metavar="F.json", help="write a trace for Perfetto or MindStudio Insight")
@click.option("--timeline", metavar="F.png", help="draw the pipes over time")
@click.option("--cores", metavar="0,4-7|all", help="the cores of the trace and the timeline")
@click.option("--window", metavar="START:END|all", help="their window of time, in microseconds")
@click.option("--listing", is_flag=True, help="print the program")
@options.export
@options.as_json
@options.everything
def simulate(
    file: Path | None,
    explain: bool,
    listing: bool,
    form: str | None,
    as_json: bool,
    settings: tuple[str, ...],
    **fields: Any,
) -> int:
    """Time one problem with one tiling."""
    import perfmodel

    recordings = _Recordings(*map(fields.pop, ("trace", "timeline", "cores", "window")))
    keywords = {name: fields.pop(name) for name in ("target", "verify", "rtol", "atol", "seed")}
    problem, tiling, hw, state = options.problem_tiling_chip(fields, settings)
    recordings.check(*filter(None, [file]))
    report = perfmodel.simulate(problem, file, hw, **state | tiling.given() | keywords)
    exported, text = form and perfmodel.export(report, form), None
    if explain:
        perfmodel.explain(report)
    recordings.write(report)
    if listing:
        from perfmodel.program.listing import listing as lines

        text = "\n".join(lines(report.program))
    options.show(report, as_json, export=exported, listing=text)
    return int(bool(report.verify and not report.verify.passed))


@click.command(cls=options.Command)
@options.target
@options.objective
@click.option("--top", type=int, default=5, show_default=True, help="how many tilings to show")
@click.option("--exhaustive", is_flag=True, help="try all that the lower bound does not rule out")
@click.option("--budget", type=float, metavar="SECONDS", help="keep searching for this long")
@click.option("--verify", is_flag=True, help="verify the best tiling")
@options.export
@options.as_json
@options.everything
def tune(
    target: str | None,
    objective: str | None,
    top: int,
    exhaustive: bool,
    budget: float | None,
    verify: bool,
    form: str | None,
    as_json: bool,
    settings: tuple[str, ...],
    **fields: Any,
) -> int:
    """Find the best tiling. The tiling fields that are given stay fixed."""
    import perfmodel
    from perfmodel.targets.registry import target_of_form

    problem, tiling, hw, state = options.problem_tiling_chip(fields, settings)
    if form not in (None, "flags"):
        target = target or target_of_form(form).name
    perfmodel.simulate(perfmodel.Matmul(m=1, n=1, k=1))  # compiling is not part of the search
    usual, interrupts.grace = interrupts.grace, 10  # time to print the best so far
    tuned = perfmodel.tune(
        problem,
        hw,
        tiling=tiling,
        target=target,
        objective=objective,
        top=top,
        exhaustive=exhaustive,
        budget=budget,
        **state,
    )
    interrupts.grace = usual
    if verify and not tuned.interrupted:
        tuned.best.verify = perfmodel.simulate(
            problem, tuned.best.tiling, hw, verify=True, **state
        ).verify
    try:
        exported = form and perfmodel.export(tuned.best, form)
    except InputError:
        if not as_json:  # the search is not lost
            options.show(tuned, as_json)
        raise
    options.show(tuned, as_json, export=exported)
    if tuned.interrupted:
        return interrupts.INTERRUPTED
    return int(bool(tuned.best.verify and not tuned.best.verify.passed))


@click.command(cls=options.Command)
@click.argument("variants", nargs=-1)
@click.option(
    "--tiling", "files", multiple=True, type=Path, metavar="FILE", help=options.TILING_FILE
)
@options.completing_target
@click.option("--cumulative", is_flag=True, help="each variant builds on the one before")
@options.as_json
@options.everything
def compare(
    variants: tuple[str, ...],
    files: tuple[Path, ...],
    target: str | None,
    cumulative: bool,
    as_json: bool,
    settings: tuple[str, ...],
    **fields: Any,
) -> None:
    """Show tilings or chips side by side.

    Each VARIANT is a quoted list of fields or spec keys, such as "base_m=128 l1_buffers=4",
    "hw=950DT name=DT", "tiling=kernel.cpp", "target=catlass" or "l2.capacity=64MiB". "default"
    changes nothing. One --tiling holds for every variant. Several, or one without a VARIANT, are
    variants themselves.
    """
    import perfmodel

    problem, tiling, _, state = options.problem_tiling_chip(fields, settings)
    try:
        words = [shlex.split(text) for text in variants]
    except ValueError as error:
        raise InputError(f"a variant's quotes do not match: {error}") from None
    listed: list[dict[str, Any]] = [
        {"name": "default"} if each == ["default"] else options.assignments(each, "variant")
        for each in words
    ]
    common = options.given({"target": target}) | tiling.given() | state
    if len(files) == 1 and listed:
        common["tiling"] = files[0]
    else:
        others = [{"name": "default"}] if len(files) == 1 else listed
        listed = [*({"name": file.name, "tiling": file} for file in files), *others]
    comparison = perfmodel.compare(
        problem,
        listed,
        fields["soc"],
        cumulative=cumulative,
        values=options.assignments(settings),
        **common,
    )
    options.show(comparison, as_json)
