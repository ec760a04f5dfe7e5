"""A model's structure: right, or refused."""

import json
from pathlib import Path

import numpy as np
import pytest

from perfmodel import InputError, model_rows, sweep
from perfmodel.formats.models.architectures import architectures
from perfmodel.formats.models.routing import expert_rows

INPUTS = Path(__file__).parent / "inputs" / "models"
# What transformers builds, as recorded by benchmarks/architectures.py.
BUILT = json.loads((Path(__file__).parent / "stored" / "architectures.json").read_text())
SMALL = {
    "hidden_size": 1024,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 2048,
    "vocab_size": 4096,
}
MOE = SMALL | {"num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 512}


@pytest.fixture
def rows(tmp_path):
    def read(config, *arguments, **options):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return model_rows(tmp_path / "config.json", *arguments, **options)

    return read


def shapes(rows):
    return {row["layer"]: (row["count"], row["n"], row["k"]) for row in rows}


def weights(row):
    return row["count"] * len(row.get("groups", [1])) * row.get("batch", 1) * row["n"] * row["k"]


@pytest.mark.parametrize("name", BUILT)
def test_the_weights_are_those_that_transformers_builds(name, rows):
    found = {}
    for row in rows(BUILT[name]["config"]):
        found[str(row["k"])] = found.get(str(row["k"]), 0) + weights(row)
    assert found == BUILT[name]["weights_by_k"]


def test_only_what_transformers_lacks_goes_unchecked():
    types = {case["config"]["model_type"] for case in BUILT.values()}
    checked = {each.name for name, each in architectures().items() if name in types}
    unchecked = {each.name for each in architectures().values()} - checked
    assert unchecked == {"generic", "chatglm", "PanguEmbedded", "PanguProMoE", "pangu_ultra_moe"}


def test_a_pattern_of_mamba_layers_is_refused_with_or_without_its_type(rows):
    with pytest.raises(InputError, match=r"'nemotron_h' is not a known.*--model-type"):
        model_rows(INPUTS / "mamba_pattern.json")
    config = json.loads((INPUTS / "mamba_pattern.json").read_text())
    del config["model_type"]
    with pytest.raises(InputError, match=r"not read: hybrid_override_pattern.*mamba_num_heads"):
        rows(config)


def test_interleaved_experts():
    found = shapes(model_rows(INPUTS / "interleaved_moe.json"))
    assert found["gate_up"] == (2, 4096, 1024)
    assert found["expert_gate_up"] == found["shared_gate_up"] == (2, 1024, 1024)


def test_linear_attention_and_an_output_gate():
    found = shapes(model_rows(INPUTS / "hybrid_linear.json"))
    assert found["qkv"] == (1, 2560, 1024)
    assert (found["linear_qkvz"], found["linear_ba"]) == ((3, 4096, 1024), (3, 24, 1024))
    assert found["linear_output"] == (3, 1024, 1536)


def test_ernie_s_and_pangu_s_names_for_experts(rows):
    ernie = shapes(model_rows(INPUTS / "moe_num_experts.json"))
    assert (ernie["down"][0], ernie["expert_down"][0]) == (1, 3)
    assert ernie["shared_down"] == (3, 1024, 1024)
    pangu = model_rows(INPUTS / "routed_experts.json", 64)
    assert (shapes(pangu)["down"][0], shapes(pangu)["expert_down"][0]) == (3, 58)
    as_deepseek = {"model_type": "deepseek_v3", "hidden_size": 7680, "vocab_size": 153600}
    assert pangu == rows(as_deepseek, 64)


def test_deepseek_v4_s_attention():
    found = model_rows(INPUTS / "low_rank_attention.json", quant_dtype="mxfp8")
    assert [(row["n"], row["k"], row.get("batch", 1)) for row in found[:5]] == [
        (256, 1024, 1),
        (4096, 256, 1),
        (512, 1024, 1),
        (256, 2048, 2),
        (1024, 512, 1),
    ]


def test_the_types_that_transformers_lacks(rows):
    chatglm = {"model_type": "chatglm", "hidden_size": 4096, "num_layers": 40, "kv_channels": 128}
    chatglm |= {"num_attention_heads": 32, "ffn_hidden_size": 13696, "padded_vocab_size": 151552}
    chatglm |= {"multi_query_attention": True, "multi_query_group_num": 2}
    assert rows(chatglm) == rows({"model_type": "glm4"})
    assert shapes(rows(chatglm | {"multi_query_attention": False}))["qkv"][1] == 3 * 4096
    assert rows(SMALL | {"model_type": "PanguEmbedded"}) == rows(SMALL | {"model_type": "llama"})
    pro = MOE | {"model_type": "PanguProMoE", "mlp_only_layers": [0], "v_channels": 128}
    pro |= {"qk_nope_dim": 128, "qk_rope_dim": 64, "shared_expert_intermediate_size": 768}
    found = shapes(rows(pro))
    assert (found["qkv"][1], found["attention_output"][2]) == (10 * 192 + 2 * 128, 1024)
    assert (found["down"][0], found["shared_down"]) == (1, (3, 1024, 768))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (SMALL | {"model_type": "gemma2"}, "'gemma2' is not a known architecture"),
        ({"model_type": "llama4", "text_config": {"model_type": "x"}}, "'x' is not a known"),
        (MOE | {"model_type": "llama"}, "not read: num_experts"),
        ({"model_type": "llama", "draft_vocab_size": 32000}, "not read: draft_vocab_size"),
        ({"model_type": "gpt2", "add_cross_attention": True}, "not read: add_cross_attention"),
        (SMALL | {"moe_expert_count": 8}, "not read: moe_expert_count"),
        (SMALL | {"num_kv_heads": 1}, "not read: num_kv_heads"),
        (SMALL | {"is_encoder_decoder": True}, "not read: is_encoder_decoder"),
        (SMALL | {"layer_types": ["linear_attention"] * 4}, "layer_types has 'linear_attention'"),
        ({"model_type": "qwen3_next", "layer_types": ["full_attention"]}, "each of the 48 layers"),
        (MOE | {"n_routed_experts": 8}, "num_experts = 16 and n_routed_experts = 8"),
        (MOE | {"num_experts_per_tok": 17}, "num_experts_per_tok = 17: the limit is the experts"),
        (SMALL | {"model_type": "pangu_ultra_moe"}, "q_lora_rank is missing"),
        (SMALL | {"num_hidden_layers": 10**8}, "the limit is 4096"),
        (MOE | {"mlp_only_layers": 3}, "must be a list"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(config, message, rows):
    with pytest.raises(InputError, match=message):
        rows(config)


def test_model_type_reads_another_as_a_known_one_and_says_what_it_ignored(rows, caplog):
    assert rows(MOE | {"model_type": "mine"}, model_type="LLaMA") == rows(SMALL)
    assert "mine is read as llama" in caplog.text
    assert "change nothing, although they seem to: num_experts" in caplog.text


def test_a_wrapper_lends_its_type_but_not_its_sizes(rows, caplog):
    wrapper = {"model_type": "llava", "hidden_size": 64, "torch_dtype": "float16"}
    found = rows(wrapper | {"text_config": {"model_type": "llama", "dtype": None}})
    assert (found[0]["k"], found[0]["dtype"]) == (4096, "fp16")
    assert "transformers' defaults: " in caplog.text and "hidden_size = 4096" in caplog.text


def test_layers_for_further_tokens_and_a_classifier_s_head_are_left_out(rows, caplog):
    assert rows(MOE | {"num_nextn_predict_layers": 1}) == rows(MOE)
    assert "(MTP)" in caplog.text
    assert "lm_head" not in shapes(rows(SMALL | {"architectures": ["XForSequenceClassification"]}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tp": 16}, "tp = 16: must divide num_attention_heads, 24"),
        ({"tp": 4}, "tp = 4: must divide num_key_value_heads, 6"),
        ({"ep": 3}, "ep = 3: must divide the experts, 16"),
        ({"tp": 6, "ep": 4}, "ep = 4: must divide the devices, tp × dp = 6"),
        ({"tp": 3}, "must divide an expert's size, 512"),
        ({"dp": 0}, "dp = '0': must be a positive"),
        ({"tokens": []}, "tokens has no values"),
        ({"routing": "skewed"}, "must be random or even"),
        ({"n": 8}, "the model sets the shapes"),
    ],
)
def test_degrees_that_do_not_divide(options, message, rows):
    with pytest.raises(InputError, match=message):
        rows(MOE | {"num_attention_heads": 24, "num_key_value_heads": 6}, **options)


def test_few_kv_heads_are_copied(rows):
    assert shapes(rows(SMALL, tp=8))["qkv"][1] == 3 * 128


@pytest.mark.parametrize(("tp", "ep", "dp"), [(1, 8, None), (2, 8, None), (8, 2, None), (2, 1, 4)])
def test_the_devices_together_do_the_experts_work_once(tp, ep, dp, rows):
    (down,) = (row for row in rows(MOE, 48, tp, ep, dp) if row["layer"] == "expert_down")
    assert down["tp"] * down["dp"] == 8
    assert 8 * down["m"] * down["k"] == 48 * down["dp"] * 2 * 512
    assert 8 * len(down["groups"]) * down["k"] == 16 * 512


def test_idle_experts_are_not_charged_and_other_replicas_tokens_are():
    def experts(*arguments, **options):
        found = model_rows(INPUTS / "many_experts.json", *arguments, **options)
        return next(row for row in found if "groups" in row)

    random, even = experts(32), experts(32, routing="even")
    assert np.count_nonzero(random["groups"]) == pytest.approx(163, abs=3)
    assert even["groups"] == [1] * 256 and random == experts(32)
    assert (experts(12, ep=8)["m"], experts(12, ep=8, dp=2)["m"]) == (96, 24)
    sparse, full = sweep([random, even])
    assert sparse.hbm_bytes / full.hbm_bytes == pytest.approx(163 / 256, abs=0.02)


@pytest.mark.parametrize("tokens", [1, 2, 7, 64, 1000, 10**7])
def test_random_routing_follows_the_closed_form(tokens):
    groups = expert_rows(tokens, 8, 1, 128, "random")
    assert sum(groups) == 8 * tokens and max(groups) <= tokens
    awake = 128 * (1 - (120 / 128) ** tokens)
    assert np.count_nonzero(groups) == pytest.approx(awake, abs=1.5)
