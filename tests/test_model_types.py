"""Each layer's types, from every form of quantisation config."""

import json
from pathlib import Path

import pytest

from perfmodel import InputError, model_rows, sweep
from perfmodel.formats.models.model import Model
from perfmodel.formats.models.modules import Module
from perfmodel.formats.models.quantisation import read_quantisation

INPUTS = Path(__file__).parent / "inputs" / "models"
DENSE = {"model_type": "llama", "num_hidden_layers": 12, "torch_dtype": "bfloat16"}
MOE = DENSE | {"model_type": "deepseek_v3"}
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
INT8, FLOAT8 = {"num_bits": 8, "type": "int"}, {"num_bits": 8, "type": "float"}
FLOAT4 = {"num_bits": 4, "type": "float", "strategy": "group", "group_size": 32}
QUARK_FP4 = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"}
QUARK_FP8 = {"dtype": "fp8_e4m3", "qscheme": "per_channel"}


def groups(weights, inputs, **others):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}, **others}


def quark(weight, inputs, **others):
    usual = {"weight": weight, "input_tensors": inputs}
    return {"quant_method": "quark", "global_quant_config": usual, **others}


@pytest.fixture
def save(tmp_path):
    def write(section, base=DENSE):
        (tmp_path / "config.json").write_text(json.dumps(base | {"quantization_config": section}))
        return tmp_path / "config.json"

    return write


def types(path, **options):
    return {(row["layer"], row["dtype"]): row["count"] for row in model_rows(path, **options)}


def stored(path, module="mlp.down_proj", block=0):
    """The fields that a module's scheme asks for, whether or not a kernel takes them."""
    config = Model(path).config
    rule = read_quantisation(config).scheme_of
    scheme = rule and rule(Module(config, module, block, sensitive=False))
    return scheme and " ".join(str(v) for k, v in scheme.fields("bf16").items() if k != "c_dtype")


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        (FP8, "fp8_e4m3 per_block"),
        (FP8 | {"weight_block_size": [1, 32], "scale_fmt": "ue8m0"}, "mxfp8"),
        ({"quant_method": "FP8", "activation_scheme": "static"}, "fp8_e4m3 per_tensor"),
        ({"quant_method": "fbgemm_fp8"}, "fp8_e4m3 per_token"),
        (groups(INT8 | {"strategy": "channel"}, INT8 | {"strategy": "token"}), "int8 per_token"),
        (groups(INT8 | {"strategy": "channel"}, INT8, kv_cache_scheme=FLOAT8), "int8 per_channel"),
        (groups(FLOAT8 | {"block_structure": [128, 128]}, FLOAT8), "fp8_e4m3 per_block"),
        (groups(FLOAT4, FLOAT4), "mxfp4"),
        (groups(FLOAT4, None), "bf16 mxfp4"),
        (groups(INT8 | {"strategy": "channel"}, None), "bf16 int8 per_channel False"),
        ({"quant_method": "compressed-tensors", "kv_cache_scheme": FLOAT8}, None),
        ({"quant_method": "modelopt", "quant_algo": None, "kv_cache_quant_algo": "FP8"}, None),
        ({"quantization": {"quant_algo": "FP8"}}, "fp8_e4m3 per_tensor"),
        ({"quant_algo": "W4A8_MXFP4_FP8"}, "mxfp8 mxfp4"),
        (quark(QUARK_FP4, QUARK_FP4), "mxfp4"),
        (quark(QUARK_FP8, QUARK_FP8), "fp8_e4m3 per_token"),
        (quark(None, None, kv_cache_quant_config={"*k_proj": {"output_tensors": QUARK_FP8}}), None),
        ({"quant_method": "awq", "bits": 4, "group_size": 64}, "bf16 int4 per_group True 64"),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, "bf16 int8 per_channel False"),
        ({"quant_method": "gptq", "bits": 4, "sym": False}, "bf16 int4 per_group True 128"),
        ({"quant_method": "gptq", "bits": 4, "dynamic": {r"-:.*\.0\..*": {}}}, None),
        ({"quant_method": "gptq", "bits": 4, "modules_in_block_to_quantize": [["o_proj"]]}, None),
        ({"model_quant_type": "W8A8_MXFP8"}, "mxfp8"),
        ({"kv_quant_type": "C8", "group_size": 0}, None),
    ],
)
def test_each_form_of_config(section, expected, save):
    assert stored(save(section)) == expected


@pytest.mark.parametrize(
    ("path_or_section", "message"),
    [
        (INPUTS / "fp4_with_fp8_cache.json", r"fp4 \(a scale for each 16\) weights"),
        (INPUTS / "w4a8.json", r"int4 \(a scale for each 128\) weights with int8 activations"),
        (FP8 | {"weight_block_size": [64, 64]}, "a scale for each 64×64"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "BITSANDBYTES"),
        ({"quant_method": "gptq", "bits": 3}, "int3"),
        ({"weight_type": "int8"}, "weight_type"),
        ({"group_size": 64, "bits": 4, "mode": "nvfp4"}, "mode"),
        ({"config_groups": {"g": {"targets": ["FusedMoE"], "weights": INT8}}}, "class FusedMoE"),
        ("fp8", "must be a JSON object"),
        (FP8 | {"ignore": ["re:("]}, "invalid pattern"),
        ({"model.layers.0.mlp.down_proj.weight": "W8A8"}, "q_proj no type"),
    ],
)
def test_what_is_not_modelled_is_refused_unless_dtype_replaces_it(path_or_section, message, save):
    path = path_or_section if isinstance(path_or_section, Path) else save(path_or_section)
    with pytest.raises(InputError, match=f"{message}.*--dtype"):
        model_rows(path)
    assert {dtype for _, dtype in types(path, dtype="mxfp4")} == {"mxfp4"}


def test_only_the_experts_of_gpt_oss_and_deepseek_v4_have_four_bits():
    gpt_oss, v4 = INPUTS / "mxfp4_experts_only.json", INPUTS / "low_rank_attention.json"
    assert stored(gpt_oss, "mlp.experts.#.up_proj") == "bf16 mxfp4"
    assert stored(v4, "mlp.experts.#.up_proj") == "mxfp8 mxfp4"
    assert stored(v4, "mlp.shared_experts.up_proj") == "fp8_e4m3 per_block"
    quantised = {layer for layer, dtype in types(gpt_oss, quant_dtype="mxfp4") if dtype != "bf16"}
    assert quantised == {"expert_gate_up", "expert_down"}


@pytest.mark.parametrize(
    ("pattern", "plain"),
    [
        ("gate", {}),
        ("mlp.gate", {}),
        ("model.visual.blocks.0.mlp", {}),
        ("mtp.layers.0*", {}),
        ("re:^(?!model).*", {}),
        ("down_proj", {"down": 12}),
        ("model.layers.1.mlp", {"gate_up": 1, "down": 1}),
        ("model.layers.1*.mlp", {"gate_up": 3, "down": 3}),
        ("language_model.model.layers.2.mlp.down_proj.weight", {"down": 1}),
        ("model.layers.*.self_attn", {"qkv": 12, "attention_output": 12}),
        ("model.layers.(0|1).self_attn.o_proj", {"attention_output": 2}),
        (r"re:model\.layers\.(?!0\.).*down_proj$", {"down": 11}),
        ("*qkv_proj", {"qkv": 12}),
        ("layers.3.self_attn.k_proj", {"qkv.k_proj": 1}),
    ],
)
def test_excluded_modules(pattern, plain, save):
    found = types(save(FP8 | {"modules_to_not_convert": [pattern]}))
    unquantised = {layer: count for (layer, dtype), count in found.items() if dtype == "bf16"}
    assert unquantised == plain | {"lm_head": 1}


def test_a_fused_layer_of_two_types_is_split_without_losing_a_column(save):
    rows = model_rows(save(FP8 | {"ignored_layers": ["k_proj"]}), tp=2)
    assert [(row["layer"], row["n"]) for row in rows[:2]] == [
        ("qkv.q_proj+v_proj", 4096),
        ("qkv.k_proj", 2048),
    ]


def test_exclusions_use_each_architecture_s_own_names(save):
    mixtral = DENSE | {"model_type": "mixtral"}
    found = types(save(FP8 | {"ignore": ["re:.*block_sparse_moe.experts.*w2"]}, mixtral))
    assert {("expert_down", "bf16"), ("expert_gate_up", "fp8_e4m3")} <= set(found)
    with pytest.raises(InputError, match="only some experts"):
        model_rows(save(FP8 | {"ignore": ["model.layers.5.mlp.experts.17.down_proj"]}, MOE))


def test_groups_and_layers_of_their_own(save):
    section = groups(FLOAT8, FLOAT8)
    own = {"targets": ["re:.*mlp.*", "lm_head"], "weights": INT8, "input_activations": INT8}
    section["config_groups"]["group_1"] = own
    found = dict(types(save(section, MOE)).keys())
    assert [found[name] for name in ("q_b", "expert_down", "router", "lm_head")] == [
        *("fp8_e4m3", "int8", "bf16", "int8")
    ]
    attention = {"*self_attn*": {"weight": QUARK_FP8, "input_tensors": QUARK_FP8}}
    found = dict(types(save(quark(QUARK_FP4, QUARK_FP4, layer_quant_config=attention))).keys())
    assert (found["qkv"], found["down"]) == ("fp8_e4m3", "mxfp4")
    layers = {"model.layers.4.mlp.experts": {"quant_algo": "FP8"}}
    found = types(save({"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}, MOE))
    assert (found["expert_down", "fp8_e4m3"], found["expert_down", "bf16"]) == (1, 8)


def test_a_table_of_tensors_in_the_config_or_beside_it(save, tmp_path, caplog):
    found = dict(types(INPUTS / "modelslim_mixed.json").keys())
    assert (found["gate_up"], found["down"]) == ("int8", "bf16")
    config = json.loads((INPUTS / "modelslim_mixed.json").read_text())
    table = config.pop("quantization_config") | {"model.layers.0.mlp.down_proj.weight": "W8A8"}
    (tmp_path / "quant_model_description.json").write_text(json.dumps(table))
    found = types(save(FP8, config).parent)
    assert (found["down", "int8"], found["down", "bf16"]) == (1, 3)
    assert "the quantisation is that of" in caplog.text


def test_mindie_s_words_count_before_a_section_that_was_left_behind(save):
    rows = model_rows(save(FP8, MOE | {"quantize": "w8a8_dynamic", "mla_quantize": "w8a8"}))
    found = {row["layer"]: (row["dtype"], row.get("descale")) for row in rows}
    assert (found["q_b"], found["expert_down"]) == (("int8", "per_channel"), ("int8", "per_token"))


def test_dtype_replaces_a_scheme_whole_and_the_assumptions_say_so(cli):
    done = cli("sweep --dtype mxfp8 --launch queued --json --model", INPUTS / "fp8_blocks.json")
    used = {(row["dtype"], row["descale"], row["launch"], row["l2_state"]) for row in done.json}
    assert used == {("mxfp8", "none", "queued", "a_warm")}
    assert "mxfp8 in every layer" in done.err and "launch = queued, l2_state = a_warm" in done.err
    assert "fp8_e4m3" not in done.err and "per_block" not in done.err


@pytest.mark.parametrize("dtype", ["fp16", "int8", "hif8", "mxfp4"])
def test_a_type_given_to_sweep_is_as_one_given_to_model_rows(dtype):
    late = sweep(model_rows(INPUTS / "fp8_blocks.json"), dtype=dtype)
    early = sweep(model_rows(INPUTS / "fp8_blocks.json", dtype=dtype))
    assert {row.error for row in early} == {""}
    assert [row.time_us for row in late] == [row.time_us for row in early]
