"""The kinds of MLP. Each gives its projections on one device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from perfmodel.errors import InputError
from perfmodel.formats.models.config import Config, whole_number
from perfmodel.formats.models.layers import Degrees, Layer
from perfmodel.problem.matmul import MAX_GROUPS

Blocks = Sequence[int]
EXPERT = "#"  # stands for an expert's number in a module's name
_UNGATED_WIDTH = 4  # times hidden_size, where GPT-2's n_inner is null


def gated(config: Config, degrees: Degrees) -> Iterator[Layer]:
    return _dense(config, degrees, config.blocks, "intermediate_size")


def ungated(config: Config, degrees: Degrees) -> Iterator[Layer]:
    width = config.number("intermediate_size", _UNGATED_WIDTH * config.hidden)
    width = degrees.share("intermediate_size", width)
    yield Layer("up", config.blocks, {"mlp.up_proj": width}, config.hidden, "n")
    yield Layer("down", config.blocks, {"mlp.down_proj": config.hidden}, width, "k")


def experts(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """Routed experts, perhaps with shared ones, and perhaps with dense MLPs in some blocks."""
    dense, sparse = _dense_and_sparse(config)
    yield from _dense(config, degrees, dense, "intermediate_size")
    if sparse:
        width = config.number("moe_intermediate_size", 0) or config.number("intermediate_size")
        by_count = config.number("n_shared_experts", 0) * width
        shared = config.number("shared_expert_intermediate_size", 0) or by_count
        yield from _sparse(config, degrees, sparse, width, shared)


def experts_with_shared_gate(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """Qwen's: one more projection weighs the shared expert."""
    for layer in experts(config, degrees):
        yield layer
        if layer.name == "shared_down":
            gate = {"mlp.shared_expert_gate": 1}
            yield Layer("shared_gate", layer.blocks, gate, config.hidden, sensitive=True)


def llama4_experts(config: Config, degrees: Degrees) -> Iterator[Layer]:
    """`intermediate_size` is that of each expert, and of the one that is shared."""
    dense, sparse = _dense_and_sparse(config)
    yield from _dense(config, degrees, dense, "intermediate_size_mlp")
    if sparse:
        width = config.number("intermediate_size")
        yield from _sparse(config, degrees, sparse, width, shared=width)


def experts_or_gated(config: Config, degrees: Degrees) -> Iterator[Layer]:
    config.get("intermediate_size")  # many state it even if every block has experts
    kind = experts if config.number("num_experts", 0) else gated
    return kind(config, degrees)


KINDS: dict[str, Callable[[Config, Degrees], Iterator[Layer]]] = {
    "gated": gated,
    "ungated": ungated,
    "experts": experts,
    "experts_with_shared_gate": experts_with_shared_gate,
    "llama4_experts": llama4_experts,
    "experts_or_gated": experts_or_gated,
}


def _pair(prefix: str, blocks: Blocks, module: str, hidden: int, width: int) -> list[Layer]:
    inputs = {f"{module}.gate_proj": width, f"{module}.up_proj": width}
    return [
        Layer(f"{prefix}gate_up", blocks, inputs, hidden, "n"),
        Layer(f"{prefix}down", blocks, {f"{module}.down_proj": hidden}, width, "k"),
    ]


def _dense(config: Config, degrees: Degrees, blocks: Blocks, key: str) -> Iterator[Layer]:
    if blocks:
        yield from _pair("", blocks, "mlp", config.hidden, degrees.share(key, config.number(key)))


def _sparse(
    config: Config, degrees: Degrees, blocks: Blocks, width: int, shared: int
) -> Iterator[Layer]:
    hidden, count = config.hidden, config.number("num_experts")
    if (chosen := config.number("num_experts_per_tok")) > count:
        raise InputError(f"num_experts_per_tok = {chosen}: the limit is the experts, {count}")
    if count % degrees.ep:
        raise InputError(f"ep = {degrees.ep}: must divide the experts, {count}")
    local, parts = count // degrees.ep, degrees.expert_tp
    if local > MAX_GROUPS:
        raise InputError(f"{local} experts on a device; the limit is {MAX_GROUPS}")
    if width % parts:
        raise InputError(f"tp × dp / ep = {parts}: must divide an expert's size, {width}")
    yield Layer("router", blocks, {"mlp.gate": count}, hidden, sensitive=True)
    for layer in _pair("expert_", blocks, f"mlp.experts.{EXPERT}", hidden, width // parts):
        yield layer._replace(experts=local, tp_axis=layer.tp_axis if parts > 1 else "none")
    if shared:
        own = degrees.share("the shared experts' size", shared)
        yield from _pair("shared_", blocks, "mlp.shared_experts", hidden, own)


def _dense_and_sparse(config: Config) -> tuple[Blocks, Blocks]:
    sparse = _sparse_blocks(config) if config.number("num_experts", 0) else set()
    blocks = config.blocks
    return [i for i in blocks if i not in sparse], [i for i in blocks if i in sparse]


def _sparse_blocks(config: Config) -> set[int]:
    """Each family says in its own way which blocks have experts. A list decides alone."""
    if kinds := config.kinds("mlp_layer_types", ("dense", "sparse", "moe", "hash_moe")):
        return {i for i in config.blocks if kinds[i] != "dense"}
    if (listed := config.block_numbers("moe_layers")) is not None:
        return listed
    if isinstance(config.get("moe_layer_freq"), list):
        flags = config.kinds("moe_layer_freq", ("0", "1")) or []
        return {i for i, flag in enumerate(flags) if flag == "1"}

    sparse = set(config.blocks[config.number("first_k_dense_replace", 0) :])
    last = config.get("moe_layer_end_index")
    if last is not None and (last := whole_number("moe_layer_end_index", last, lowest=-1)) >= 0:
        sparse = {i for i in sparse if i <= last}
    # DeepSeek's period starts with experts, and the others' ends with them.
    frequency, step = config.number("moe_layer_freq", 1), config.number("decoder_sparse_step", 1)
    sparse = {i for i in sparse if i % frequency == 0 and (i + 1) % step == 0}
    return sparse - (config.block_numbers("mlp_only_layers") or set())
