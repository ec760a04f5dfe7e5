"""The table of architectures. `architectures.yaml` says what an entry holds."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

GENERIC = "generic"
_SIZES = ("num_hidden_layers", "hidden_size", "num_attention_heads", "vocab_size")


@dataclass(frozen=True)
class Architecture:
    name: str = ""
    attention: str = "grouped_query"
    mlp: str = "gated"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    requires: Sequence[str] = ()
    modules: Mapping[str, str] = field(default_factory=dict)
    prefix: str = "language_model.model"
    by_modality: Sequence[str] = ()


@cache
def architectures() -> dict[str, Architecture]:
    """By each `model_type` that has one."""
    text = Path(__file__).with_suffix(".yaml").read_text("utf-8")
    table: dict[str, Architecture] = {}
    for name, entry in yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)).items():
        base = table[entry.pop("like")] if "like" in entry else Architecture()
        others, defaults = entry.pop("also", []), entry.pop("defaults", {})
        if "sizes" in defaults:
            defaults.update(zip(_SIZES, defaults.pop("sizes"), strict=True))
        entry["defaults"] = {**base.defaults, **defaults}
        entry["modules"] = {**base.modules, **entry.get("modules", {})}
        table |= dict.fromkeys((name, *others), replace(base, name=name, **entry))
    return table


def architecture_named(model_type: object) -> Architecture | None:
    """Whatever its letter case and its separators."""
    known = architectures()
    return next((known[name] for name in known if _fold(name) == _fold(str(model_type))), None)


def _fold(name: str) -> str:
    return re.sub(r"[-_. ]", "", name.lower())
