"""One style for the terminal and for notebooks."""

from __future__ import annotations

import io
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

WIDTH = 100
_BAR = 24


def console(**options: Any) -> Console:
    """Users' text stays text: nothing in it is taken for markup."""
    made = Console(markup=False, emoji=False, highlight=False, **options)
    if not made.is_terminal:
        made.width = max(made.width, 2 * WIDTH)  # a pipe or a file should not see rows wrapped
    return made


def as_text(view: Any) -> str:
    out = console(file=io.StringIO(), force_jupyter=False)
    with out.capture() as captured:
        out.print(view)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def as_html(view: Any) -> str:
    out = console(
        file=io.StringIO(), record=True, force_terminal=True, force_jupyter=False, width=WIDTH + 20
    )
    out.print(view)
    return out.export_html(
        inline_styles=True, code_format='<pre style="line-height:1.25">{code}</pre>'
    )


def table(*headers: str, text_columns: int = 1) -> Table:
    """Text to the left, then numbers to the right. A header ending in a space marks more text."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        left = index < text_columns or header.endswith(" ")
        made.add_column(header.strip(), justify="left" if left else "right", overflow="fold")
    return made


def bar(share: float, pale_share: float = 0.0) -> str:
    solid, whole = (round(min(max(s, 0.0), 1.0) * _BAR) for s in (share, share + pale_share))
    return ("█" * solid).ljust(whole, "░").ljust(_BAR, "·")


def time(microseconds: float) -> str:
    return f"{microseconds:.2f} us"


def between(low: float | None, high: float | None, digits: int = 2) -> str:
    """A time's range on a card."""
    return "" if low is None else f"{low:.{digits}f} to {high:.{digits}f}"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024 or unit == "GiB":
            break
        count /= 1024
    return f"{count:.4g} {unit}"


def word(value: Any) -> str:
    return (
        str(value).lower()
        if isinstance(value, bool)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )
