"""Modules' names in a checkpoint, and the patterns by which quantisation configs pick them."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import product
from typing import Any

from perfmodel.errors import InputError
from perfmodel.formats.models.config import Config
from perfmodel.formats.models.mlps import EXPERT

_PREFIXES = ("model.", "model.language_model.", "language_model.model.", "language_model.", "")
_PREFIX = re.compile(r"^((model|language_model|transformer(\.encoder)?)(\.|$))*")
EXPERT_NUMBER = re.compile(r"(?<=\.experts\.)\d+(?=\.|$)")
# A server's names for the modules that it fuses, which a config may use for theirs.
FUSED = {
    **dict.fromkeys(("q_proj", "k_proj", "v_proj"), "qkv_proj"),
    **dict.fromkeys(("gate_proj", "up_proj"), "gate_up_proj"),
    **dict.fromkeys(("q_a_proj", "kv_a_proj_with_mqa"), "fused_qkv_a_proj"),
    **dict.fromkeys(("in_proj_qkv", "in_proj_z"), "in_proj_qkvz"),
    **dict.fromkeys(("in_proj_b", "in_proj_a"), "in_proj_ba"),
}


def bare(name: str) -> str:
    """A module's name without what differs between a model and its multimodal wrappers."""
    return _PREFIX.sub("", name.strip().lower()).removesuffix(".weight").strip(".")


class Module:
    """One weight matrix of a checkpoint."""

    def __init__(self, config: Config, name: str, block: int | None, sensitive: bool) -> None:
        self.config, self.sensitive = config, sensitive
        self.name = name if block is None else f"layers.{block}.{name}"
        self.is_expert = EXPERT in name

    @cached_property
    def spellings(self) -> list[str]:
        """Its bare names: the checkpoint's own first, and Llama's words for it last."""
        own = self.config.architecture.modules
        choices = [(own[part], part) if part in own else (part,) for part in self.name.split(".")]
        return [".".join(parts) for parts in product(*choices)]

    @cached_property
    def fused_spellings(self) -> list[str]:
        """The names of the matrix that holds it, and of the tensor that holds all experts' too."""
        names = []
        if fused := FUSED.get(self.name.rpartition(".")[2]):
            names = [f"{name.rpartition('.')[0]}.{fused}" for name in self.spellings]
        if self.is_expert:
            names += [name.replace(f".{EXPERT}", "") for name in (*self.spellings, *names)]
        return names

    @property
    def full_name(self) -> str:
        config, name = self.config, self.spellings[0]
        prefix = config.architecture.prefix if config.is_wrapped else "model"
        if name == "lm_head":
            prefix = "language_model" if prefix == "language_model.model" else ""
        return f"{prefix}.{name}".lstrip(".")


class Patterns:
    """Names of modules or of their parents, shell wildcards, and regular expressions."""

    def __init__(self, key: str, patterns: Any) -> None:
        patterns = [patterns] if isinstance(patterns, str) else patterns or []
        if not isinstance(patterns, list) or not all(isinstance(p, str) for p in patterns):
            raise InputError(f"{key} must be a list of modules' names")
        self.key = key
        self.names: set[str] = set()
        wildcards: list[str] = []
        negations: list[str] = []
        for pattern in filter(None, map(str.strip, patterns)):
            if expression := _expression(pattern):
                (negations if re.search(r"\(\?<?!", pattern) else wildcards).append(expression)
            else:
                self.names.add(bare(pattern))
        self._wildcards, self._negations = self._compile(wildcards), self._compile(negations)
        text = " ".join(patterns).lower()
        self._words = set(re.findall(r"\w+", text))
        self._knows_fused = any(name in text for name in (*FUSED.values(), "experts.down_proj"))
        # The first and last stand for all experts, unless the patterns single out others.
        self._experts = sorted(set(re.findall(r"experts\\?\.(\d+)", text)))[:2]

    def _compile(self, expressions: list[str]) -> re.Pattern[str] | None:
        try:
            joined = "|".join(f"(?:{text})" for text in dict.fromkeys(expressions))
            return re.compile(joined, re.IGNORECASE) if expressions else None
        except re.error as error:
            raise InputError(f"{self.key} has an invalid pattern: {error.msg}") from None

    def match(self, module: Module) -> bool:
        if not module.is_expert:
            return self._match(module, "")
        last = module.config.number("num_experts") - 1
        numbers = {"0", str(last), *(n for n in self._experts if int(n) < last)}
        found = {self._match(module, number) for number in numbers}
        if len(found) > 1:
            raise InputError(
                f"{self.key} picks only some experts of {module.full_name}, "
                "and a grouped matmul has one type"
            )
        return found.pop()

    def names_itself(self, module: Module) -> bool:
        """Whether a pattern picks it by its own last word, and not along with its neighbours."""
        last_words = {name.rpartition(".")[2] for name in module.spellings}
        return not self._words.isdisjoint(last_words) and self.match(module)

    def _match(self, module: Module, expert: str) -> bool:
        spellings = module.spellings + (module.fused_spellings if self._knows_fused else [])
        names = [name.replace(EXPERT, expert) for name in spellings]
        if self.names and any(not self.names.isdisjoint(_runs(name)) for name in names):
            return True
        # "All but these" is true of any name that the checkpoint does not use.
        if self._negations and self._negations.match(module.full_name.replace(EXPERT, expert)):
            return True
        wildcards = self._wildcards
        return bool(wildcards and any(wildcards.match(p + n) for n in names for p in _PREFIXES))


def _expression(pattern: str) -> str | None:
    if pattern.startswith("re:"):
        return pattern.removeprefix("re:")
    if pattern.startswith(".*") or re.search(r"[\\()|^$+]", pattern):
        return rf"(?:{pattern})(?:(?<=\.)|\.|$)"  # transformers' own rule
    if re.search(r"[*?\[]", pattern):
        return f"{fnmatch.translate(pattern)}|{fnmatch.translate(pattern + '.*')}"
    return None


def _runs(name: str) -> Iterable[str]:
    """Each run of whole parts, so that `mlp.gate` is not found in `mlp.gate_proj`."""
    parts = name.split(".")
    yield ""  # the whole model
    for end in range(1, len(parts) + 1):
        for start in range(end):
            yield ".".join(parts[start:end])
