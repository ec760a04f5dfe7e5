"""An explanation's three tables."""

from __future__ import annotations

from typing import Any

from rich.console import Group
from rich.text import Text

from perfmodel.terminal.console import bar, table, time


def explanation_view(explain: Any) -> Group:
    path = table("critical path", " ", "share", "time")
    for cause, share in sorted(explain.critical_path.items(), key=lambda item: -item[1]):
        if share >= 0.0005:
            length = time(share * explain.time_us)
            path.add_row(cause, Text(bar(share), "magenta"), f"{share:.1%}", length)
    idle = f"Idle and underloaded cores lose {explain.idle_core_loss:.1%} of the chip."
    faster = table("if twice as fast", "time", "gain")
    for name, time_us in sorted(explain.if_twice_as_fast.items(), key=lambda item: item[1]):
        faster.add_row(name, time(time_us), f"{explain.time_us / time_us - 1:+.1%}")
    return Group(path, idle, "", faster, *_suggestions(explain))


def _suggestions(explain: Any) -> tuple[Any, ...]:
    if not explain.suggestions:
        return ("", "No single change to the tiling gains 0.5% safely.") * explain.has_tiling
    changes = table("add to the command", "time", "gain", "built by ")
    for change in explain.suggestions:
        builders = ", ".join(change.targets) or "a kernel of your own"
        changes.add_row(change.flags, time(change.time_us), f"{change.speedup - 1:+.1%}", builders)
    doubtful = [change.flags for change in explain.suggestions if change.within_error]
    note = f"Within the model's error, so measure both: {'; '.join(doubtful)}"
    return ("", changes, note) if doubtful else ("", changes)
