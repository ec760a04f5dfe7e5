"""Each toolkit's quantisation config, as a function from a module to its scheme.

Only the keys that describe weights and their inputs are read, and never the KV cache's.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from perfmodel.formats.models import schemes
from perfmodel.formats.models.config import Config, is_on, read_json, word
from perfmodel.formats.models.modules import Patterns
from perfmodel.formats.models.rules import (
    Rule,
    Section,
    block_size,
    everywhere,
    first_match,
    for_experts,
    scheme_under,
    section_of,
)
from perfmodel.formats.models.schemes import MXFP4, MXFP8, Operand, Scheme, scheme_named
from perfmodel.formats.models.toolkits import awq_or_gptq, by_groups, by_layer, per_tensor, quark

_EXCLUDING = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude", "exclude_modules")


class Quantisation(NamedTuple):
    scheme_of: Rule | None  # None if nothing is quantised
    file: Path | None  # where it is described, if not in the config


def read_quantisation(config: Config) -> Quantisation:
    section = section_of(config.keys, "quantization_config", "compression_config", "quantization")
    file = _file_beside(config, has_section=bool(section))
    if file:
        section = read_json(file)
    section = section_of(section, "quantization") or section  # as ModelOpt nests it
    rule = _rule(config, section)
    # DeepSeek V4 states its experts' type apart. A per-tensor table has the last word.
    experts = word(config.get("expert_dtype") or section.get("expert_dtype"))
    if experts == "fp4" and word(section.get("quant_method")) in ("fp8", "deepseek_v4_fp8"):
        rule = for_experts(Scheme(MXFP4, MXFP8), rule)
    elif experts == "fp4" and not rule:
        rule = for_experts(Scheme(MXFP4), None)
    if rule and section.get("quantized_layers"):
        rule = by_layer(section_of(section, "quantized_layers"), rule)
    return Quantisation(rule, file)


def _file_beside(config: Config, has_section: bool) -> Path | None:
    """ModelSlim may leave the section of the checkpoint that it started from, so its table wins."""
    if not config.path.name.endswith("config.json"):
        return None
    names = [f"quant_model_description_{word(config.get('quantize'))}.json"]
    names += ["quant_model_description.json"]
    if not has_section:
        names += ["hf_quant_config.json", "quantize_config.json", "quant_config.json"]
    stem = config.path.name.removesuffix("config.json")
    paths = (config.path.parent / f"{stem}{name}" for name in names)
    return next((path for path in paths if path.is_file()), None)


def _rule(config: Config, section: Section) -> Rule | None:
    if any(key.endswith(".weight") for key in section):
        return per_tensor(section)
    method = word(section.get("quant_method")).replace("-", "_")
    if config.keys.get("quantize"):  # as with its table, an older section may be left beside it
        rule = _by_one_word({**section, **config.keys}, "quantize")
    elif method == "quark" or "global_quant_config" in section:
        section = section_of(section, "quant_config") or section
        rule = quark(section)
    elif method in ("fp8", "deepseek_v4_fp8"):
        rule = everywhere(_fp8(section))
        if "quantized_layers" in section:  # the exclusions are those of ModelOpt's later pass
            return rule
    elif section.get("config_groups"):
        rule = by_groups(section)
    elif "quant_algo" in section:
        is_mixed = word(section["quant_algo"]) == "mixed_precision"
        rule = everywhere(None if is_mixed else scheme_under(section, "quant_algo"))
    elif method.startswith("awq") or (not method and "w_bit" in section):
        rule = awq_or_gptq(section, is_awq=True)
    elif method.startswith("gptq") or (not method and "desc_act" in section):
        rule = awq_or_gptq(section, is_awq=False)
    elif method == "mxfp4":
        weights, has_experts = Scheme(MXFP4), config.number("num_experts", 0)
        rule = for_experts(weights, None) if has_experts else everywhere(weights)
    elif method not in ("", "ascend", "compressed_tensors"):
        rule = everywhere(scheme_named(method))
    elif whole_model := _without_method(config, section, method):
        rule = whole_model
    else:
        return None
    exclusions = [Patterns(key, section[key]) for key in _EXCLUDING if section.get(key)]
    return lambda module: None if any(p.match(module) for p in exclusions) else rule(module)


def _by_one_word(keys: Section, key: str) -> Rule:
    """MindIE's scheme for a whole model, with perhaps others for experts and latent attention."""
    usual = everywhere(scheme_under(keys, key))
    if keys.get("mla_quantize"):
        attention = Patterns("mla_quantize", "self_attn")
        usual = first_match([(attention, scheme_under(keys, "mla_quantize"))], usual)
    return (
        for_experts(scheme_under(keys, "moe_quantize"), usual)
        if keys.get("moe_quantize")
        else usual
    )


def _without_method(config: Config, section: Section, method: str) -> Rule | None:
    if section.get("model_quant_type"):
        return _by_one_word(section, "model_quant_type")
    if bits := config.number("quantization_bit", 0):
        return everywhere(schemes.integer_weights(bits, 0, offset=False))
    stated = [key for key in section if is_on(section[key]) and "kv_" not in key]
    if not stated or method == "compressed_tensors":  # at most the KV cache is quantised
        return None
    return everywhere(schemes.unknown(f"quantization_config ({', '.join(stated)})"))


def _fp8(section: Section) -> Scheme:
    element = "fp8_e5m2" if "e5m2" in word(section.get("fmt")) else "fp8_e4m3"
    if size := section.get("weight_block_size"):
        return schemes.blocks_of(element, block_size("weight_block_size", size))
    return Scheme(Operand(element), Operand(element))
