"""Checks each architecture's rows against the weight matrices that transformers builds.

    python benchmarks/architectures.py              # renews tests/stored/architectures.json
    python benchmarks/architectures.py CONFIG...    # checks these files, and writes nothing

It needs torch and transformers. Models are built on the meta device, so they take no memory.
Matrices that read one input are fused in our rows, so both sides are summed by their K.
"""

import json
import logging
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
import transformers
from transformers import CONFIG_MAPPING, AutoModel

from perfmodel import InputError, model_rows
from perfmodel.formats.models.architectures import architectures

STORED = Path(__file__).parents[1] / "tests" / "stored" / "architectures.json"
WRAPPERS = ("mistral3", "llava")  # of other types' text models
NOT_MATMULS = re.compile(r"embed|wte|wpe|conv1d|bias|_ape$|vision_moe|moe_statics")
STORED_K_BY_N = re.compile(r"\.(c_attn|c_proj|c_fc)\.")  # GPT-2's
# Sizes that differ from each other and from every default, so that a key misread shows.
ODD = {
    "hidden_size": 768,
    "num_hidden_layers": 7,
    "num_attention_heads": 12,
    "num_key_value_heads": 3,
    "head_dim": 96,
    "vocab_size": 200_003,
    "intermediate_size": 1120,
    "intermediate_size_mlp": 1504,
    "n_inner": 1120,
    "q_lora_rank": 224,
    "kv_lora_rank": 160,
    "qk_nope_head_dim": 48,
    "v_head_dim": 40,
    "o_lora_rank": 72,
    "o_groups": 3,
    "index_n_heads": 5,
    "index_head_dim": 192,
    "hc_mult": 3,
    "linear_num_key_heads": 3,
    "linear_num_value_heads": 9,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 56,
    "linear_num_heads": 9,
    "linear_head_dim": 56,
    "num_experts": 24,
    "num_local_experts": 24,
    "n_routed_experts": 24,
    "moe_num_experts": 24,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 352,
    "shared_expert_intermediate_size": 416,
    "n_shared_experts": 3,
    "moe_num_shared_experts": 3,
    "first_k_dense_replace": 2,
    "decoder_sparse_step": 2,
    "mlp_only_layers": [3],
    "interleave_moe_layer_step": 3,
    "moe_layer_start_index": 2,
    "moe_layer_end_index": 4,
    "moe_layer_interval": 2,
}
# What one type needs beside them: a legal value, or a key that its class does not declare.
PECULIAR = {
    "gpt2": {"n_embd": 384, "n_layer": 7, "n_head": 6},
    "deepseek_v2": {"q_lora_rank": None, "num_key_value_heads": 12},
    "deepseek_v4": {"n_shared_experts": 1, "compress_ratios": [0, 4, 128, 4, 0, 128, 4, 0]},
    "mistral_large4_text": {"kv_source_layers": [0, 0, 2, 2, 4, 4, 4], "index_topk_freq": 2},
    "qwen3_next": {"full_attention_interval": 3},
    "glm_moe_dsa": {"index_topk_freq": 3, "index_skip_topk_offset": 1},
    "glm5_next_text": {"num_key_value_heads": 12},
    "ernie4_5_vl_moe_text": {"moe_intermediate_size": [352, 96], "num_attention_heads": 6},
}
# What a class cannot be built without.
NEEDED = {
    "deepseek_v2": {"num_experts_per_tok": 6},
    "ministral": {"head_dim": 128},
}


def text_class(model_type):
    config = CONFIG_MAPPING[model_type]
    return type(config().get_text_config()) if config.sub_configs else config


def cases():
    """For each type, a config with no keys, one with odd sizes, and that one as it is saved."""
    for model_type in (*architectures(), *WRAPPERS):
        if model_type not in CONFIG_MAPPING:
            continue
        text = text_class(model_type)
        is_wrapper = text.model_type != model_type
        odd = {key: value for key, value in ODD.items() if key in text.__dataclass_fields__}
        odd |= PECULIAR.get(text.model_type, {})
        if is_wrapper:
            inner = {"model_type": text.model_type, **odd}
            yield f"{model_type} odd", {"model_type": model_type, "text_config": inner}
            continue
        yield f"{model_type} absent", {"model_type": model_type, **NEEDED.get(model_type, {})}
        yield f"{model_type} odd", {"model_type": model_type, **odd}
        yield f"{model_type} saved", json.loads(text(**odd).to_json_string(use_diff=False))


def theirs(document):
    """The text model's weights by K, with a head, which AutoModel leaves out."""
    document = json.loads(json.dumps(document))
    document.pop("quantization_config", None)
    model_type = document.pop("model_type")
    config = CONFIG_MAPPING[{"kimi_k2": "deepseek_v3"}.get(model_type, model_type)](**document)
    text = config.get_text_config()
    with torch.device("meta"):
        model = build(text)
    weights = Counter({text.hidden_size: text.vocab_size * text.hidden_size})
    for name, weight in model.named_parameters():
        if weight.ndim < 2 or NOT_MATMULS.search(name):
            continue
        k = weight.shape[0 if STORED_K_BY_N.search(name) else -1]
        if weight.ndim == 3:  # experts' tensors are stored either way round
            other = weight.shape[1] * weight.shape[2] // text.hidden_size
            k = text.hidden_size if name.endswith("gate_up_proj") else other
        weights[k] += weight.numel()
    return dict(sorted(weights.items()))


def build(config):
    try:
        return AutoModel.from_config(config)
    except ValueError:  # a wrapper's text model that only its own module offers
        return getattr(transformers, type(config).__name__.replace("Config", "Model"))(config)


def ours(document):
    weights = Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.json")
        path.write_text(json.dumps(document))
        for row in model_rows(path, dtype="bf16"):
            matrices = row["count"] * len(row.get("groups", [1])) * row.get("batch", 1)
            weights[row["k"]] += matrices * row["n"] * row["k"]
    return weights


def check(name, document):
    """Prints and returns the share of the weights that differ, and transformers' weights."""
    found, expected = ours(document), theirs(document)
    total = sum(expected.values())
    apart = sum(abs(found[k] - expected.get(k, 0)) for k in {*found, *expected}) / total
    print(f"{name:60} {total / 1e9:9.3f} B weights, {apart:.4%} apart")
    return apart, expected


def main(files):
    logging.disable(logging.WARNING)
    worst, stored = 0.0, {}
    for file in files:
        try:
            worst = max(worst, check(file, json.loads(Path(file).read_text("utf-8-sig")))[0])
        except InputError as error:
            print(f"{file:60} refused: {str(error).partition(': ')[2][:70]}")
        except KeyError as error:
            print(f"{file:60} transformers lacks {error}")
    if not files:
        for name, document in cases():
            apart, weights = check(name, document)
            worst, stored[name] = max(worst, apart), {"config": document, "weights_by_k": weights}
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(stored[name])}" for name in stored)
        STORED.write_text(f"{{\n{lines}\n}}\n")
    print(f"transformers {transformers.__version__}: the worst is {worst:.4%} apart")
    return int(worst > 0.005)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
