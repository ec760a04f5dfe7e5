"""The matmuls of a language model, from its Hugging Face `config.json`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from perfmodel.arithmetic import ceil_div, split_evenly
from perfmodel.errors import InputError
from perfmodel.files import MIB, PathLike, read_text
from perfmodel.problem.dtypes import dtype_named
from perfmodel.problem.matmul import MAX_GROUPS

_UNGATED = ("bert", "bloom", "falcon", "gpt2", "gpt_neox", "gptj", "opt", "phi", "starcoder2")
_NAMES = {
    "hidden_size": ("n_embd", "d_model"),
    "num_hidden_layers": ("n_layer", "num_layers"),
    "num_attention_heads": ("n_head",),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size"),
    "num_experts": ("n_routed_experts", "num_local_experts"),
    "num_experts_per_tok": ("experts_per_token", "moe_topk"),
}


class Layer(NamedTuple):
    name: str
    times: int  # in one pass through the model
    n: int
    k: int
    experts: int = 0
    quantised: bool = True


class Model:
    """One device's share of a model. `assumptions` says what the config left open."""

    def __init__(self, path: PathLike, tensor_parallel: int = 1, expert_parallel: int = 1) -> None:
        self.path, self.tp, self.ep = path, tensor_parallel, expert_parallel
        if min(self.tp, self.ep) < 1:
            raise InputError(f"tp = {self.tp}, ep = {self.ep}: both must be at least 1")
        try:
            config = json.loads(read_text(path, 16 * MIB), object_pairs_hook=self._without_repeats)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
        if not isinstance(config, dict):
            raise InputError(f"{path} must hold a JSON object, a model's configuration")
        inner = config.get("text_config") or config.get("llm_config")
        self.config: dict[str, Any] = config | inner if isinstance(inner, dict) else config
        self.assumptions = [
            "weights are stored [N,K]; attention's own products and activations are not included"
        ]
        self.plain, self.quantised = self._types()
        self.layers = [layer for layer in self._layers() if layer.times > 0]

    def _without_repeats(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            first = mapping.setdefault(key.strip().lower(), value)
            if first is not value and first != value:
                raise InputError(f"{self.path}: {key} is given twice")
        return mapping

    def number(self, name: str, default: int | None = None) -> int:
        keys = (name, *_NAMES.get(name, ()))
        value = next(
            (self.config[key] for key in keys if self.config.get(key) is not None), default
        )
        if value is None:
            raise InputError(f"{self.path}: {name} is missing")
        text = str(value).strip().removesuffix(".0")
        if not (text.isascii() and text.isdigit() and len(text) < 10) or (
            int(text) == 0 and default != 0
        ):
            raise InputError(f"{self.path}: {name} = {value!r}: must be a positive whole number")
        return int(text)

    def _types(self) -> tuple[dict[str, Any], dict[str, Any]]:
        name = self.config.get("torch_dtype") or self.config.get("dtype")
        plain = {"dtype": dtype_named(name or "bf16").name}
        self.assumptions.append(
            f"the type is {plain['dtype']}" + ("" if name else ", as the config names none")
        )
        scheme = self.config.get("quantization_config") or self.config.get("quantize")
        text, out = json.dumps(scheme or "").lower(), {"c_dtype": plain["dtype"]}
        compressed = '"input_activations": {' in text and '"num_bits": 8' in text
        if "mxfp4" in text or "mxfp8" in text:
            quantised = {"dtype": "mxfp4" if "mxfp4" in text else "mxfp8"}
        elif '"fp8"' in text or "fbgemm_fp8" in text or (compressed and '"float"' in text):
            blocked = '"weight_block_size": [' in text or '"block_structure": [' in text
            by_token = '"token"' in text or "fbgemm" in text
            descale = "per_block" if blocked else "per_token" if by_token else "per_tensor"
            quantised = {"dtype": "fp8_e5m2" if "e5m2" in text else "fp8_e4m3", "descale": descale}
        elif "w8a8" in text or compressed:
            dynamic = "w8a8_dynamic" in text or '"token"' in text
            quantised = {"dtype": "int8", "descale": "per_token" if dynamic else "per_channel"}
        else:
            if scheme:
                self.assumptions.append(
                    "weight-only quantisation is not modelled: weights are timed unquantised"
                )
            return plain, plain
        kind = " ".join(quantised.values())
        self.assumptions.append(
            f"activations and weights are {kind}, except in the router and the head"
        )
        return plain, quantised | out

    def _share(self, name: str, size: int, degree: int, flag: str = "tp") -> int:
        if size % degree:
            raise InputError(f"{flag} = {degree}: must divide {name}, {size}")
        return size // degree

    def _layers(self) -> Iterator[Layer]:
        number, tp = self.number, self.tp
        hidden, depth = number("hidden_size"), number("num_hidden_layers")
        yield from self._attention(hidden, depth)
        experts, sparse = number("num_experts", 0), 0
        if experts:
            step = number("decoder_sparse_step", number("moe_layer_freq", 1))
            dense = self.config.get("mlp_only_layers") or ()
            first = number("first_k_dense_replace", 0)
            sparse = sum(
                1 for i in range(first, min(depth, 10**5)) if (i + 1) % step == 0 and i not in dense
            )
        elif self.ep > 1:
            raise InputError(f"ep = {self.ep}: {self.path} has no experts")
        if sparse < depth:
            gated = self.config.get("model_type") not in _UNGATED
            width = number("intermediate_size", None if gated else 4 * hidden)
            width = self._share("intermediate_size", width, tp)
            yield Layer("gate_up" if gated else "up", depth - sparse, (1 + gated) * width, hidden)
            yield Layer("down", depth - sparse, hidden, width)
        if experts:
            yield from self._experts(hidden, sparse, experts)
        yield Layer("lm_head", 1, ceil_div(number("vocab_size"), tp), hidden, quantised=False)
        self.assumptions.append(
            "the head runs on every token; in prefill it usually runs on the last"
        )

    def _attention(self, hidden: int, depth: int) -> Iterator[Layer]:
        number, all_heads = self.number, self.number("num_attention_heads")
        heads = self._share("num_attention_heads", all_heads, self.tp)
        if latent := number("kv_lora_rank", 0):
            rope, plain, value = (
                number("qk_rope_head_dim"),
                number("qk_nope_head_dim"),
                number("v_head_dim"),
            )
            query = number("q_lora_rank", 0)
            yield Layer("q_a_kv_a" if query else "kv_a", depth, query + latent + rope, hidden)
            yield Layer("q_b" if query else "q", depth, heads * (plain + rope), query or hidden)
            yield Layer("kv_b", depth, heads * (plain + value), latent)
        else:
            value = number("head_dim", hidden // all_heads)
            shared = ceil_div(number("num_key_value_heads", all_heads), self.tp)  # copied if few
            yield Layer("qkv", depth, (heads + 2 * shared) * value, hidden)
        yield Layer("attention_output", depth, hidden, heads * value)

    def _experts(self, hidden: int, times: int, experts: int) -> Iterator[Layer]:
        number = self.number
        width = number("moe_intermediate_size", 0) or number("intermediate_size")
        local = self._share("the experts", experts, self.ep, "ep")
        if local > MAX_GROUPS:
            raise InputError(f"{self.path}: {local} experts; the limit is {MAX_GROUPS}")
        own = width if self.ep > 1 else self._share("moe_intermediate_size", width, self.tp)
        yield Layer("router", times, experts, hidden, quantised=False)
        yield Layer("expert_gate_up", times, 2 * own, hidden, local)
        yield Layer("expert_down", times, hidden, own, local)
        if (
            shared := number("shared_expert_intermediate_size", 0)
            or number("n_shared_experts", 0) * width
        ):
            shared = self._share("the shared experts' size", shared, self.tp)
            yield Layer("shared_gate_up", times, 2 * shared, hidden)
            yield Layer("shared_down", times, hidden, shared)
        whole = "each is whole on its device" if self.ep > 1 else "each is divided by tp"
        self.assumptions.append(
            f"tokens are spread evenly over the experts, {local} to a device; {whole}"
        )

    def rows(self, tokens: Sequence[int]) -> Iterator[dict[str, Any]]:
        """Each layer's fields at each token count."""
        for count in tokens:
            if count < 1:
                raise InputError(f"tokens = {count}: must be at least 1")
            for layer in self.layers:
                row = {"layer": layer.name, "count": layer.times, "tokens": count, "m": count}
                row |= {"n": layer.n, "k": layer.k, "trans_b": True}
                if layer.experts:
                    row["m"] = m = ceil_div(count * self.number("num_experts_per_tok"), self.ep)
                    row["groups"] = split_evenly(m, layer.experts)
                yield row | (self.quantised if layer.quantised else self.plain)
