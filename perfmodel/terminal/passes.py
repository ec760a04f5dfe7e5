"""A model's passes as tables: their times, and each layer's share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from perfmodel.terminal.console import between, table, word

if TYPE_CHECKING:
    from perfmodel.sweeps.passes import PassTable

_PASSES_ACROSS, _ERRORS = 10, 5


def passes_view(passes: PassTable) -> Group:
    results = ("matmul_ms", "on a card", "weights_gib", "fits ")
    times = table("pass", *passes.settings, *results, text_columns=2)
    for number, each in enumerate(passes, 1):
        fits = {True: "yes", False: "NO", None: "unknown"}[each.fits]
        times.add_row(
            str(number),
            *(word(each[name]) for name in passes.settings),
            "error" if each.error else f"{each.time_ms:.3f}",
            between(each.time_low_ms, each.time_high_ms, 3),
            f"{each.weights_gib:.1f}",
            fits,
        )
    parts: list[RenderableType] = [times]
    parts += [f"pass {n}: {each.error}" for n, each in enumerate(passes, 1) if each.error][:_ERRORS]
    timed = [(number, each) for number, each in enumerate(passes, 1) if not each.error]
    for first in range(0, len(timed), _PASSES_ACROSS):
        some = timed[first : first + _PASSES_ACROSS]
        shares = table("share of pass", *(str(number) for number, _ in some))
        for layer in passes.layers:
            cells = (f"{e.shares[layer]:.1%}" if layer in e.shares else "" for _, e in some)
            shares.add_row(layer, *cells)
        parts += ["", shares]
    return Group(*parts)
