"""The kinds of attention. Each gives its projections on one device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from perfmodel.errors import InputError
from perfmodel.formats.models.config import Config, is_on, whole_number
from perfmodel.formats.models.layers import Degrees, Layer

Blocks = Sequence[int]
# These differ in what a token attends to, and not in their projections.
_SOFTMAX = ("full_attention", "sliding_attention", "chunked_attention")
_INDEXED = (*_SOFTMAX, "indexed_attention", "deepseek_sparse_attention")
_LINEAR = "linear_attention"
_SPARSE, _HEAVY = "compressed_sparse_attention", "heavily_compressed_attention"
_BY_COMPRESS_RATIO = {"0": "sliding_attention", "4": _SPARSE, "128": _HEAVY}


def grouped_query(config: Config, degrees: Degrees) -> Iterator[Layer]:
    config.kinds("layer_types", _SOFTMAX)
    return _grouped_query(config, degrees, config.blocks)


def latent(config: Config, degrees: Degrees) -> Iterator[Layer]:
    config.kinds("layer_types", _SOFTMAX)
    return _latent(config, degrees, config.blocks)


def latent_or_grouped_query(config: Config, degrees: Degrees) -> Iterator[Layer]:
    kind = latent if config.number("kv_lora_rank", 0) else grouped_query
    return kind(config, degrees)


def indexed_latent(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """DeepSeek V3.2's: an indexer chooses the tokens to attend to."""
    config.kinds("layer_types", _INDEXED)
    yield from _latent(config, degrees, config.blocks)
    yield from _keyed_indexer(config, _with_own_indexer(config, config.blocks))


def shared_latent(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """Mistral Large 4's: a block may reuse another's latent keys, and some have no rotary part."""
    config.kinds("layer_types", _INDEXED)
    blocks, hidden = config.blocks, config.hidden
    heads, rank = _own(config, degrees, "num_attention_heads"), config.number("kv_lora_rank")
    rope, value = config.number("qk_rope_head_dim"), config.number("v_head_dim")
    key = config.number("qk_nope_head_dim") + rope
    if flags := config.kinds("no_rope_layers", ("0", "1")):  # 1 marks a block with a rotary part
        unrotated = {i for i in blocks if flags[i] == "0"}
    else:
        period = config.number("no_rope_layer_interval")
        unrotated = set(blocks[period - 1 :: period])
    sources = config.block_numbers("kv_source_layers") or set(blocks)
    yield Layer("q", blocks, _attn({"q_proj": heads * key}), hidden, "n")
    for where, rotary in ((set(blocks) - unrotated, rope), (unrotated, 0)):
        down = _attn({"kv_a_proj_with_mqa": rank + rotary})
        up = _attn({"kv_b_proj": heads * (key - rotary + value)})
        yield Layer("kv_a", sorted(where & sources), down, hidden)
        yield Layer("kv_b", sorted(where), up, rank, "n")
    yield Layer("attention_output", blocks, _attn({"o_proj": hidden}), heads * value, "k")
    yield from _keyed_indexer(config, _with_own_indexer(config, blocks), "hidden_size")


def gated_delta(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """Qwen3-Next's: gated DeltaNet in most blocks, and gated attention in the rest."""
    full, linear = _full_and_linear(config, _SOFTMAX)
    yield from _grouped_query(config, degrees, full)
    value_heads = _own(config, degrees, "linear_num_value_heads")
    keys = _own(config, degrees, "linear_num_key_heads") * config.number("linear_key_head_dim")
    values = value_heads * config.number("linear_value_head_dim")
    inputs = {"linear_attn.in_proj_qkv": 2 * keys + values, "linear_attn.in_proj_z": values}
    gates = {"linear_attn.in_proj_b": value_heads, "linear_attn.in_proj_a": value_heads}
    yield Layer("linear_qkvz", linear, inputs, config.hidden, "n")
    yield Layer("linear_ba", linear, gates, config.hidden, "n")
    yield Layer("linear_output", linear, {"linear_attn.out_proj": config.hidden}, values, "k")


def channel_gated_delta(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """GLM-5-Next's: DeltaNet with low-rank gates in most blocks, and indexed latent attention."""
    full, linear = _full_and_linear(config, _INDEXED)
    hidden, indexed = config.hidden, _with_own_indexer(config, full)
    yield from _latent(config, degrees, full)
    yield from _keyed_indexer(config, indexed)
    pool = _attn({"indexer.index_kpool_compress_gate": config.number("index_head_dim")})
    yield Layer("indexer_pool", indexed, pool, hidden, sensitive=True)

    nested = config.get("linear_attn_config")
    nested = nested if isinstance(nested, dict) else {}
    heads, size = (
        whole_number(f"linear_{key}", nested.get(key) or config.get(f"linear_{key}"))
        for key in ("num_heads", "head_dim")
    )
    heads = degrees.share("linear_num_heads", heads)
    width = heads * size
    inputs = _attn({"q_proj": width, "k_proj": width, "v_proj": width})
    yield Layer("linear_qkv", linear, inputs, hidden, "n")
    yield Layer("linear_b", linear, _attn({"b_proj": heads}), hidden, "n")
    yield Layer("linear_f_a_g_a", linear, _attn({"f_a_proj": size, "g_a_proj": size}), hidden)
    yield Layer("linear_f_b", linear, _attn({"f_b_proj": width}), size, "n")
    yield Layer("linear_g_b", linear, _attn({"g_b_proj": width}), size, "n")
    yield Layer("linear_output", linear, _attn({"o_proj": hidden}), width, "k")
    yield from _hyper_connections(config)


def compressed(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """DeepSeek V4's: one head of keys that are also the values, and a low-rank output."""
    blocks, hidden, size = config.blocks, config.hidden, config.number("head_dim")
    queries = _own(config, degrees, "num_attention_heads") * size
    groups = _own(config, degrees, "o_groups")
    q_rank, o_rank = config.number("q_lora_rank"), config.number("o_lora_rank")
    yield Layer("q_a", blocks, _attn({"q_a_proj": q_rank}), hidden)
    yield Layer("q_b", blocks, _attn({"q_b_proj": queries}), q_rank, "n")
    yield Layer("kv", blocks, _attn({"kv_proj": size}), hidden)
    yield Layer("o_a", blocks, _attn({"o_a_proj": o_rank}), queries // groups, "n", batch=groups)
    yield Layer("o_b", blocks, _attn({"o_b_proj": hidden}), groups * o_rank, "k")

    def compressor(name: str, where: Blocks, module: str, width: int) -> Layer:
        modules = _attn({f"{module}.wkv": width, f"{module}.wgate": width})
        return Layer(name, where, modules, hidden, sensitive=True)

    kinds = _compressions(config)
    sparse, heavy = ([i for i in blocks if kinds[i] == kind] for kind in (_SPARSE, _HEAVY))
    # The sparse kind's windows overlap, so each token is projected for two of them.
    yield compressor("compressor", sparse, "compressor", 2 * size)
    yield compressor("compressor", heavy, "compressor", size)
    index_size = config.number("index_head_dim")
    yield compressor("indexer_compressor", sparse, "indexer.compressor", 2 * index_size)
    yield from _indexer(config, sparse)
    yield from _hyper_connections(config)
    streams = config.number("hc_mult")
    head = Layer("hc_head", None, {"hc_head_fn": streams}, streams * hidden)
    yield head._replace(sensitive=True, dtype="fp32")


KINDS: dict[str, Callable[[Config, Degrees], Iterator[Layer]]] = {
    "grouped_query": grouped_query,
    "latent": latent,
    "latent_or_grouped_query": latent_or_grouped_query,
    "indexed_latent": indexed_latent,
    "shared_latent": shared_latent,
    "gated_delta": gated_delta,
    "channel_gated_delta": channel_gated_delta,
    "compressed": compressed,
}


def _attn(modules: dict[str, int]) -> dict[str, int]:
    return {f"self_attn.{name}": width for name, width in modules.items()}


def _own(config: Config, degrees: Degrees, name: str) -> int:
    return degrees.share(name, config.number(name))


def _grouped_query(config: Config, degrees: Degrees, blocks: Blocks) -> Iterator[Layer]:
    hidden, all_heads = config.hidden, config.number("num_attention_heads")
    heads = degrees.share("num_attention_heads", all_heads)
    if config.get("v_channels") is None:
        key_size = value_size = config.number("head_dim", max(hidden // all_heads, 1))
    else:  # Pangu's, whose keys are wider than its values
        key_size = config.number("qk_nope_dim") + config.number("qk_rope_dim")
        value_size = config.number("v_channels")
    kv_heads = config.number("num_key_value_heads", all_heads)
    grouping = config.get("multi_query_attention")
    if grouping is not None:
        kv_heads = config.number("num_key_value_heads") if is_on(grouping) else all_heads
    # With fewer heads than devices, each device holds a copy of one.
    is_copied = degrees.tp % kv_heads == 0
    kv_heads = 1 if is_copied else degrees.share("num_key_value_heads", kv_heads)
    queries = heads * key_size * (2 if is_on(config.get("attn_output_gate")) else 1)
    inputs = {"q_proj": queries, "k_proj": kv_heads * key_size, "v_proj": kv_heads * value_size}
    yield Layer("qkv", blocks, _attn(inputs), hidden, "n")
    yield Layer("attention_output", blocks, _attn({"o_proj": hidden}), heads * value_size, "k")


def _latent(config: Config, degrees: Degrees, blocks: Blocks) -> Iterator[Layer]:
    hidden, heads = config.hidden, _own(config, degrees, "num_attention_heads")
    q_rank, kv_rank = config.number("q_lora_rank", 0), config.number("kv_lora_rank")
    nope, value = config.number("qk_nope_head_dim"), config.number("v_head_dim")
    rope = whole_number("qk_rope_head_dim", config.get("qk_rope_head_dim"), lowest=0)
    down, queries = {"kv_a_proj_with_mqa": kv_rank + rope}, heads * (nope + rope)
    if q_rank:
        yield Layer("q_a_kv_a", blocks, _attn({"q_a_proj": q_rank} | down), hidden)
        yield Layer("q_b", blocks, _attn({"q_b_proj": queries}), q_rank, "n")
    else:
        yield Layer("kv_a", blocks, _attn(down), hidden)
        yield Layer("q", blocks, _attn({"q_proj": queries}), hidden, "n")
    yield Layer("kv_b", blocks, _attn({"kv_b_proj": heads * (nope + value)}), kv_rank, "n")
    yield Layer("attention_output", blocks, _attn({"o_proj": hidden}), heads * value, "k")


def _indexer(config: Config, blocks: Blocks, source: str = "q_lora_rank") -> Iterator[Layer]:
    """Every device has the whole of it. `source` is the size that its queries come from."""
    heads = config.number("index_n_heads")
    queries = _attn({"indexer.wq_b": heads * config.number("index_head_dim")})
    weights = _attn({"indexer.weights_proj": heads})
    yield Layer("indexer_q", blocks, queries, config.number(source))
    yield Layer("indexer_weights", blocks, weights, config.hidden, sensitive=True)


def _keyed_indexer(config: Config, blocks: Blocks, source: str = "q_lora_rank") -> Iterator[Layer]:
    keys = _attn({"indexer.wk": config.number("index_head_dim")})
    yield Layer("indexer_k", blocks, keys, config.hidden)
    yield from _indexer(config, blocks, source)


def _with_own_indexer(config: Config, blocks: Blocks) -> Blocks:
    """The other blocks reuse an earlier one's choice of tokens."""
    kinds = config.kinds("indexer_types", ("full", "shared"))
    kinds = kinds or config.kinds("index_topk_pattern", ("f", "s", "full", "shared"))
    if kinds:
        return [i for i in blocks if kinds[i] in ("f", "full")]
    period, offset = config.number("index_topk_freq", 1), config.get("index_skip_topk_offset")
    first = 2 if offset is None else whole_number("index_skip_topk_offset", offset, lowest=0)
    return [i for i in blocks if max(i - first + 1, 0) % period == 0]


def _full_and_linear(config: Config, full_kinds: Sequence[str]) -> tuple[Blocks, Blocks]:
    if kinds := config.kinds("layer_types", (*full_kinds, _LINEAR)):
        full = {i for i in config.blocks if kinds[i] != _LINEAR}
    else:
        period = config.number("full_attention_interval")
        full = set(config.blocks[period - 1 :: period])
    return sorted(full), [i for i in config.blocks if i not in full]


def _compressions(config: Config) -> list[str]:
    if config.number("num_attention_heads") % config.number("o_groups"):
        raise InputError(f"o_groups = {config.number('o_groups')}: must divide the heads")
    if kinds := config.kinds("layer_types", tuple(_BY_COMPRESS_RATIO.values())):
        return kinds
    if ratios := config.kinds("compress_ratios", _BY_COMPRESS_RATIO):
        return [_BY_COMPRESS_RATIO[ratio] for ratio in ratios]
    config.defaulted["compress_ratios"] = "128,128,128,4,128,4,…"
    return [_SPARSE if i > 2 and i % 2 else _HEAVY for i in config.blocks]


def _hyper_connections(config: Config) -> Iterator[Layer]:
    """Before attention and before the MLP, these weigh the residual's streams."""
    streams = config.number("hc_mult")
    for name in ("hc_attn", "hc_ffn"):
        modules, k = {f"{name}_fn": (2 + streams) * streams}, streams * config.hidden
        yield Layer(name, config.blocks, modules, k, sensitive=True, dtype="fp32")
