"""A `config.json`: its text model's keys, under any of their spellings and with their defaults."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from perfmodel.errors import InputError
from perfmodel.files import MIB, PathLike, read_text
from perfmodel.formats.models.architectures import (
    GENERIC,
    Architecture,
    architecture_named,
    architectures,
)

MAX_BYTES = 64 * MIB  # a per-tensor table names every expert of every layer
MAX_LAYERS = 4096
SPELLINGS = {
    "hidden_size": ("n_embd", "d_model"),
    "num_hidden_layers": ("n_layer", "num_layers"),
    "num_attention_heads": ("n_head",),
    "num_key_value_heads": ("multi_query_group_num",),
    "head_dim": ("kv_channels",),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size"),
    "q_lora_rank": ("attention_q_lora_dim",),
    "kv_lora_rank": ("attention_kv_lora_dim",),
    "qk_nope_head_dim": ("attention_qk_dim",),
    "qk_rope_head_dim": ("attention_qk_rope_dim",),
    "v_head_dim": ("attention_v_dim",),
    "num_experts": (
        "n_routed_experts",
        "num_local_experts",
        "num_routed_experts",
        "moe_num_experts",
    ),
    "num_experts_per_tok": ("experts_per_token", "moe_topk", "moe_k"),
    "n_shared_experts": ("num_shared_experts", "moe_num_shared_experts"),
    "first_k_dense_replace": ("num_dense_layers", "moe_layer_start_index"),
    "decoder_sparse_step": ("interleave_moe_layer_step", "moe_layer_interval"),
}
# What a multimodal wrapper states for its text model. Its other keys describe the wrapper.
_OF_WRAPPER = re.compile(r"dtype$|quantiz|compression_config|tie_word_embeddings|architectures")
# Keys that no architecture can leave unread and still be right.
_STRUCTURE = re.compile(
    r"^(num_(local_|routed_)?|n_routed_|moe_num_)experts$|kv_lora_(rank|dim)$|^index_n_heads$"
    r"|^(add_cross_attention|cross_attention_layers|draft_vocab_size|hybrid_override_pattern"
    r"|block_configs|moe_latent_size|dsa_layers|use_mhc|hc_mult|linear_num_value_heads"
    r"|shared_intermediate_size)$"
)
# With no model_type to go by, any key that speaks of a part of the network is suspect.
_SUSPECT = re.compile(
    r"expert|moe|mamba|ssm|linear|lora|latent|hybrid|cross_att|coder|multi_query|ffn|mlp|glu"
    r"|shared|head_|_heads?$|_kv|kv_|intermediate|(layers?|blocks?)_(types?|pattern)|type_list"
    r"|dense|conv|gate|embedding_size|proj_dim|attn_config|_layer_(indices|ids)"
)
_HARMLESS = re.compile(
    r"bias|loss|norm|drop|dtype|quant|scal|cache|token_id|limit|alpha|capacity|jitter|mtp"
    r"|^qk_head_dim$|^head_dim$|^num_key_value_heads$|^is_decoder$"
)


def read_json(path: PathLike) -> dict[str, Any]:
    """A JSON object, with its keys in lower case."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            name = key if "\\" in key else key.strip().lower()  # in a pattern, \D is not \d
            first = mapping.setdefault(name, value)
            if first is not value and first != value:
                raise InputError(f"{key} is given twice")
        return mapping

    text = read_text(path, MAX_BYTES)
    try:
        document = json.loads(text, object_pairs_hook=without_repeats)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a JSON object, a model's configuration")
    return document


def word(value: object) -> str:
    """A key's text in lower case, or nothing for null."""
    return "" if value is None else str(value).strip().lower()


def is_on(value: object) -> bool:
    return bool(value) and word(value) not in ("false", "no", "0", "null", "none")


def whole_number(name: str, value: object, lowest: int = 1) -> int:
    text = str(value).strip().removesuffix(".0")
    if not re.fullmatch(r"-?[0-9]{1,9}", text) or int(text) < lowest:
        limit = "a positive whole number" if lowest == 1 else f"a whole number from {lowest}"
        raise InputError(f"{name} = {str(value)[:80]!r}: must be {limit}")
    return int(text)


class Config:
    """It notes which keys were read, so that a structure that was passed over can be refused."""

    def __init__(self, path: PathLike, model_type: str | None = None) -> None:
        self.path = Path(path, "config.json") if Path(path).is_dir() else Path(path)
        outer = read_json(self.path)
        inner = outer.get("text_config") or outer.get("llm_config")
        self.is_wrapped = isinstance(inner, dict)
        self.has_vision = "vision_config" in outer
        self.keys = outer
        self.stated_type = outer.get("model_type")
        if isinstance(inner, dict):
            self.stated_type = inner.get("model_type") or self.stated_type
            if self.stated_type:
                outer = {key: value for key, value in outer.items() if _OF_WRAPPER.search(key)}
            kept = {k: v for k, v in inner.items() if v is not None or outer.get(k) is None}
            self.keys = outer | kept
        self.architecture = self._architecture(model_type or self.stated_type or GENERIC)
        self.defaulted: dict[str, Any] = {}
        self._read: set[str] = set()

    def _architecture(self, model_type: object) -> Architecture:
        if found := architecture_named(model_type):
            return found
        raise InputError(
            f"{self.path}: model_type = {str(model_type)[:80]!r} is not a known architecture. "
            "If it has the structure of a known one, name that with --model-type: "
            + " ".join(sorted({each.name for each in architectures().values()}, key=str.lower))
        )

    def states(self, name: str) -> bool:
        return any(key in self.keys for key in (name, *SPELLINGS.get(name, ())))

    def get(self, name: str) -> Any:
        """The value, or the architecture's default if the key is absent. Null stays None."""
        spellings = (name, *SPELLINGS.get(name, ()))
        self._read.update(spellings)
        if not self.states(name):
            if name in self.architecture.requires:
                raise InputError(f"{name} is missing")
            if (default := self.architecture.defaults.get(name)) is not None:
                self.defaulted[name] = default
            return default
        stated = {key: self.keys[key] for key in spellings if self.keys.get(key) is not None}
        if len({word(value).removesuffix(".0") for value in stated.values()}) > 1:
            both = " and ".join(f"{key} = {value}" for key, value in stated.items())
            raise InputError(f"{both} name one thing, and disagree")
        value = next(iter(stated.values()), None)
        if value and isinstance(value, list) and name in self.architecture.by_modality:
            return value[0]
        return value

    def number(self, name: str, otherwise: int | None = None) -> int:
        """A size. It may be 0 only where `otherwise` is."""
        value = self.get(name)
        if value is not None:
            return whole_number(name, value, lowest=0 if otherwise == 0 else 1)
        if otherwise is None:
            raise InputError(f"{name} is missing")
        return otherwise

    @property
    def hidden(self) -> int:
        return self.number("hidden_size")

    @property
    def blocks(self) -> range:
        """The decoder's layers. Those that predict further tokens are not among them."""
        depth = self.number("num_hidden_layers")
        if depth > MAX_LAYERS:
            raise InputError(f"num_hidden_layers = {depth}: the limit is {MAX_LAYERS}")
        return range(depth)

    def block_numbers(self, name: str) -> set[int] | None:
        listed = self.get(name)
        if not isinstance(listed, list | None):
            raise InputError(f"{name} = {listed!r}: must be a list of layers' numbers")
        return None if listed is None else {whole_number(name, item, 0) for item in listed}

    def kinds(self, name: str, known: Collection[str]) -> list[str] | None:
        """A list that names each block's kind. Entries past the last block are not ours."""
        listed, depth = self.get(name), len(self.blocks)
        if listed is None:
            return None
        if not isinstance(listed, list | str) or len(listed) < depth:
            raise InputError(f"{name} must list a kind for each of the {depth} layers")
        kinds = [word(kind).removesuffix(".0") for kind in listed[:depth]]
        if unknown := [kind for kind in kinds if kind not in known]:
            raise InputError(
                f"{name} has {unknown[0]!r}; read as {self.architecture.name}, it may have only "
                + ", ".join(known)
            )
        return kinds

    def unread_structure(self) -> list[str]:
        """Keys that change the matmuls, and that this architecture did not read."""
        is_generic = self.architecture.name == GENERIC
        return [
            key
            for key, value in self.keys.items()
            if key not in self._read and is_on(value)
            if _STRUCTURE.search(key)
            or (is_generic and _SUSPECT.search(key) and not _HARMLESS.search(key))
        ]
