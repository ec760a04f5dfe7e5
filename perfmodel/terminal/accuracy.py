"""The tables of `validate` and `calibrate`."""

from __future__ import annotations

from statistics import fmean
from typing import Any

from rich.console import Group

from perfmodel.terminal.console import between, table

_ERRORS = ("rows", "mean", "median", "90th", "roofline")


def _errors(row: Any) -> tuple[str, ...]:
    shares = (row.mean_error, row.median_error, row.p90_error, row.roofline_error)
    return (str(row.count), *(f"{share:.1%}" for share in shares))


def _kind(row: Any) -> str:
    return "known" if row.tiling_known else "library"


def chips_of(group: Any) -> str:
    chips = str(group.chip) if len(group.chips) == 1 else f"{group.generation} and kin"
    kind = group.get("kind", "matmul")
    return chips if kind == "matmul" else f"{chips}, {kind}"


def _failures(result: Any) -> list[str]:
    return [f"could not run {row.id}: {row.error}" for row in result.get("failed", ())]


def _harness_line(h: Any) -> str:
    if not h.fitted:
        return (
            f"{h.chip}, {h.harness}: too few collectives ({h.count}) to fit what the host's timer "
            "adds, so their errors include it."
        )
    return (
        f"{h.chip}, {h.harness}: {h.added_us:.0f} us of the host's are added to each of "
        f"{h.count} collectives, as fitted to them."
    )


def validation_view(v: Any) -> Group:
    errors = table("chip", "tiling", "family", *_ERRORS, text_columns=3)
    for group in v.groups:
        for family in v.families_of(group):
            errors.add_row(chips_of(family), _kind(family), family.family, *_errors(family))
        errors.add_row(
            chips_of(group),
            _kind(group),
            "all families",
            *_errors(group),
            style="bold",
            end_section=True,
        )
    times = ("measured us", "predicted us", "its range", "error")
    worst = table("worst rows", "shape", "chip", *times, text_columns=3)
    for row in v.worst:
        worst.add_row(
            row.id,
            row.shape,
            row.soc,
            f"{row.measured_us:.2f}",
            f"{row.predicted_us:.2f}",
            between(row.time_low_us, row.time_high_us),
            f"{row.error:+.1%}",
        )
    parts: list[Any] = [
        "Absolute error in time; means are within each family, then over families.",
        errors,
        *(
            f"{chips_of(r)}: {r.inside:.0%} of the timings fall inside their range, "
            f"whose median width is {r.median_width:.1%} of the time."
            for r in v.ranges
        ),
        *map(_harness_line, v.harnesses),
        "",
        worst,
    ]
    if v.pipes:
        pipes = table("chip", "pipe", "rows", "median error", text_columns=2)
        for row in v.pipes:
            pipes.add_row(chips_of(row), row.pipe, str(row.count), f"{row.median_error:.1%}")
        parts += ["", pipes]
    if decisive := [ladder for ladder in v.ladders if ladder.decisive]:
        ladders = table(
            "ladder", "the model's pick", "its rank", "of the best speed", text_columns=2
        )
        for row in decisive:
            ladders.add_row(
                row.ladder, row.pick, f"{row.rank} of {row.count}", f"{row.share_of_best:.1%}"
            )
        shares = [ladder.share_of_best for ladder in decisive]
        summary = (
            f"On {len(shares)} ladders whose times differ by over 10%, "
            f"the pick has {fmean(shares):.1%}"
        )
        parts += [
            "",
            ladders,
            f"{summary} of the best speed on average, and {min(shares):.1%} at worst.",
        ]
    return Group(*parts, *_failures(v))


def calibration_view(c: Any) -> Group:
    moved = table("fitted value", "before", "after", " ")
    for value in c.moved:
        moved.add_row(
            value.key, value.before, value.after, "at the end of its range" * value.at_limit
        )
    lines = [
        f"Mean error on all {c.rows} rows: {c.error_before:.1%} before, {c.error_after:.1%} after."
    ]
    if c.left_out_error is not None:
        before, after = c.left_out_error_before, c.left_out_error
        lines.append(
            f"On {c.rows_left_out} rows left out of a trial fit: {before:.1%} before, "
            f"{after:.1%} after."
        )
    if c.margins:
        lines.append(
            f"The median range of these rows is {c.range_width_after:.1%} of their time, "
            f"where it was {c.range_width_before:.1%}."
        )
    lines.append(
        f"Left as in {c.base}, since the data do not move them: "
        f"{', '.join(c.unconstrained) or 'none'}"
    )
    lines += [f"Rows skipped, as {reason}: {count}" for reason, count in c.skipped.items()]
    return Group(moved, "", *lines, *_failures(c))
