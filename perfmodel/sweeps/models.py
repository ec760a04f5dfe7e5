"""A model's matmuls as the rows of a sweep."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from perfmodel.files import PathLike
from perfmodel.formats.models import Model


def model_rows(
    config: PathLike, tokens: Sequence[int] | int = 1, tp: int = 1, ep: int = 1
) -> list[dict[str, Any]]:
    """One device's matmuls of a Hugging Face model, with tensor- and expert-parallel degrees."""
    model = Model(config, tp, ep)
    for assumption in model.assumptions:
        logging.getLogger("perfmodel").warning(f"assumed: {assumption}")
    return list(model.rows([tokens] if isinstance(tokens, int) else tokens))
