"""Fonts for the names in users' files, which are often Chinese. matplotlib's own has none."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.font_manager import fontManager

_CHINESE = re.compile(r"CJK|Source Han|WenQuanYi|YaHei|SimHei|PingFang|Heiti|Hiragino Sans GB")
_MISSING_GLYPH = r"Glyph \d+ .* missing from"


@contextmanager
def lettered(say_missing: bool = False) -> Iterator[None]:
    """Text that is made in this block, or in a function that it decorates, falls back on an
    installed Chinese font. Letters that no font has give one line if any, not a warning each."""
    fallback = sorted(filter(_CHINESE.search, fontManager.get_font_names()))[:1]
    show, missing = warnings.showwarning, []

    def note(message: Any, *arguments: Any, **keywords: Any) -> None:
        if re.match(_MISSING_GLYPH, str(message)):
            missing.append(message)
        else:
            show(message, *arguments, **keywords)

    families: Any = {"font.family": [*rcParams["font.family"], *fallback]}
    with rc_context(families), warnings.catch_warnings():
        warnings.filterwarnings("always", _MISSING_GLYPH)
        warnings.showwarning = note
        yield
    if missing and say_missing:
        logging.getLogger("perfmodel").warning(
            "no installed font has some letters of the plot; for Chinese, install Noto Sans CJK "
            "and empty matplotlib's cache folder"
        )
