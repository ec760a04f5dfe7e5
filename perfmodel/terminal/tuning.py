"""A tuner's result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.console import Group

from perfmodel.problem.fields import as_flag
from perfmodel.problem.tiling import FOLLOWS
from perfmodel.terminal.console import table, time, word
from perfmodel.terminal.summary import describe_tiling, describe_verdict


def tuned_view(tuned: Any) -> Group:
    best, default = tuned.best, tuned.default
    states = list(dict.fromkeys((best.l2_state, "cold", "warm")))
    grid = table("", "time", *(f"gain {state}" for state in states), "cores", "bound ", "tiling ")

    def add(label: str, r: Any, speedups: dict[str, float]) -> None:
        gains = (f"{speedups[state] - 1:+z.1%}" if state in speedups else "" for state in states)
        cells = (time(r.time_us), *gains, str(r.tiling.cores_used), r.bound)
        grid.add_row(label, *cells, describe_tiling(r.tiling), style="bold" if r is best else "")

    for rank, r in enumerate(tuned.top):
        speedups = tuned.speedups[rank] if tuned.speedups else {}
        add(str(rank + 1), r, speedups | {best.l2_state: default.time_us / r.time_us})
    add("default", default, {})
    head = f"{best.problem.describe()} on {best.hw.name}, for {tuned.target}: {tuned.objective}"
    return Group(f"{head} tilings", grid, "", _changes(tuned), *_notes(tuned))


def _changes(tuned: Any) -> str:
    own = {
        name: value
        for name, value in tuned.changed.items()
        if name not in FOLLOWS or value != tuned.best.tiling[FOLLOWS[name]]
    }
    changes = ", ".join(
        f"{name} {word(tuned.default.tiling[name])} → {word(value)}"
        for name, value in (own or tuned.changed).items()
    )
    if not changes:
        return "The default is the best tiling found."
    return f"Changed from the default: {changes}"


def _notes(tuned: Any) -> Iterator[str]:
    best = tuned.best
    if tuned.speedup < 1:
        yield f"The default is faster, but {tuned.target} cannot build it."
    span = f"On a card the winner should take {time(best.time_low_us)} to {time(best.time_high_us)}"
    if tuned.within_error:
        gain = f"{tuned.speedup - 1:.1%}"
        yield f"{span}, so its gain of {gain} is within the model's error: measure both."
    else:
        yield f"{span}."
    if tuned.target == "any":
        yield "This is for a kernel of your own: no library is known to build it."
    yield (
        f"Simulated {tuned.simulated:,} of about {tuned.candidates:,} candidates. "
        f"No untried one can be more than {tuned.gap:.1%} ahead."
    )
    if tuned.unsafe:
        yield (
            f"Left out {tuned.unsafe} that lose over 3% to the default if L2's state or the chip "
            "is not as assumed; --objective fastest keeps them."
        )
    if tuned.partial:
        cause = "interrupted" if tuned.interrupted else "the time budget ended"
        yield f"PARTIAL: {cause}; this is the best so far."
    if best.verify:
        yield f"Verify: {describe_verdict(best.verify)}"
    if best.unvalidated:
        yield f"No measurement on this chip has validated: {', '.join(best.unvalidated)}"
    yield from (f"Note: {note}" for note in best.notes)
    if tuned.flags:
        yield f"Flags: {' '.join(as_flag(*item) for item in tuned.flags.items())}"
