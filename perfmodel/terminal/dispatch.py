"""A dispatch table: its entries, the sizes that each serves, and what it loses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from statistics import geometric_mean
from textwrap import fill
from typing import Any

from rich.console import Group

from perfmodel.terminal.console import between, table
from perfmodel.terminal.summary import describe_tiling


def dispatch_view(result: Any) -> Group:
    name, timetable = result.over, result.timetable
    grid = table("entry", "tiling ", f"{name} ")
    for number in range(len({r.entry for r in result.ranges})):
        own = [r for r in result.ranges if r.entry == number]
        sizes = ", ".join(f"{r.first}–{r.last}" if r.last > r.first else str(r.last) for r in own)
        grid.add_row(str(number), fill(_describe(timetable, own[-1]), 56), fill(sizes, 36))
    completing = (
        f"The cores and the last wave's pieces follow from {name}: simulate --target "
        f"{result.target} completes an entry."
    )
    head = f"{describe_range(result)}: {result.objective} tilings"
    return Group(head, grid, "", *_losses_and_gains(result), completing)


def describe_range(result: Any) -> str:
    """The problem with the range in place of its size, the chip and the target."""
    first, last = result.ranges[0].first, result.ranges[-1].last
    problem = result.timetable.problem(last).describe()
    shown = "m" if result.over == "n" and result.problem.syrk else result.over
    problem = re.sub(rf"\b({shown}[= ]){last}\b", rf"\g<1>{first}:{last}", problem, count=1)
    return f"{problem} on {result.hw.name}, for {result.target}"


def _losses_and_gains(result: Any) -> Iterator[str]:
    unseen = sum(size.unseen for size in result.sizes)
    where = f"{unseen} sizes that the search did not use" if unseen else "the sizes that were tuned"
    yield (
        f"At {where}, the table is {result.mean_loss:.1%} slower than each size's own best on "
        f"average, and {result.worst_loss:.1%} at worst."
    )
    timed = [size for size in result.sizes if size.time_us]
    if compared := [size for size in timed if size.default_us]:
        speedups = [size.default_us / size.time_us for size in compared]
        clear = sum(size.default_us > size.time_high_us for size in compared)
        yield (
            f"Over the default it gains {geometric_mean(speedups) - 1:+.1%} on average, from "
            f"{min(speedups) - 1:+.1%} to {max(speedups) - 1:+.1%}. That is beyond the model's "
            f"error at {clear or 'none'} of the {len(compared)} sizes that were timed."
        )
    ends = {
        size.size: between(size.time_low_us, size.time_high_us) for size in (timed[0], timed[-1])
    }
    spans = (f"{span} us at {result.over} = {size}" for size, span in ends.items())
    yield f"On a card it should take {', and '.join(spans)}."


def _describe(timetable: Any, entry: Any) -> str:
    if "base_m" not in entry.tiling:
        return "the library's own choice for each size"
    whole = timetable.plan(tuple(entry.tiling.items()), entry.last).tiling
    by_size = {"tail_m": 1, "tail_n": 1, "split_k": 1, "l2_bypass": "none", "comm_blocks": "none"}
    splits = (
        whole.slicing != "equal" and whole.scheduler != "streamk" and "split_k" not in entry.tiling
    )
    return describe_tiling(whole.replace(**by_size | entry.tiling)) + ", K split by size" * splits
