"""Each toolkit's quantisation config, as a function from a module to its scheme.

Only the keys that describe weights and their inputs are read, and never the KV cache's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.formats.models import schemes
from perfmodel.formats.models.config import Config, is_on, read_json, whole_number, word
from perfmodel.formats.models.mlps import EXPERT
from perfmodel.formats.models.modules import EXPERT_NUMBER, Module, Patterns, bare
from perfmodel.formats.models.schemes import MXFP4, MXFP8, Operand, Scheme, scheme_named

Section = Mapping[str, Any]
Rule = Callable[[Module], Scheme | None]
_EXCLUDING = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude", "exclude_modules")
_UNQUANTISED = ("", "float16", "bfloat16", "float32")


class Quantisation(NamedTuple):
    scheme_of: Rule | None  # None if nothing is quantised
    file: Path | None  # where it is described, if not in the config


def read_quantisation(config: Config) -> Quantisation:
    section = _section(config.keys, "quantization_config", "compression_config", "quantization")
    file = _file_beside(config, has_section=bool(section))
    if file:
        section = read_json(file)
    section = _section(section, "quantization") or section  # as ModelOpt nests it
    rule = _rule(config, section)
    # DeepSeek V4 states its experts' type apart. A per-tensor table has the last word.
    experts = word(config.get("expert_dtype") or section.get("expert_dtype"))
    if experts == "fp4" and word(section.get("quant_method")) in ("fp8", "deepseek_v4_fp8"):
        rule = _for_experts(Scheme(MXFP4, MXFP8), rule)
    elif experts == "fp4" and not rule:
        rule = _for_experts(Scheme(MXFP4), None)
    if rule and section.get("quantized_layers"):
        rule = _by_layer(_section(section, "quantized_layers"), rule)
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


def _section(parent: Section, *keys: str) -> Section:
    for key in keys:
        if value := parent.get(key):
            if not isinstance(value, dict):
                raise InputError(f"{key} = {str(value)[:80]!r}: must be a JSON object")
            return value
    return {}


def _rule(config: Config, section: Section) -> Rule | None:
    if any(key.endswith(".weight") for key in section):
        return _per_tensor(section)
    method = word(section.get("quant_method")).replace("-", "_")
    if method == "quark" or "global_quant_config" in section:
        section = _section(section, "quant_config") or section
        rule = _quark(section)
    elif method in ("fp8", "deepseek_v4_fp8"):
        rule = _everywhere(_fp8(section))
        if "quantized_layers" in section:  # the exclusions are those of ModelOpt's later pass
            return rule
    elif section.get("config_groups"):
        rule = _groups(section)
    elif "quant_algo" in section:
        is_mixed = word(section["quant_algo"]) == "mixed_precision"
        rule = _everywhere(None if is_mixed else _named(section, "quant_algo"))
    elif method.startswith("awq") or (not method and "w_bit" in section):
        rule = _awq_or_gptq(section, is_awq=True)
    elif method.startswith("gptq") or (not method and "desc_act" in section):
        rule = _awq_or_gptq(section, is_awq=False)
    elif method == "mxfp4":
        weights, has_experts = Scheme(MXFP4), config.number("num_experts", 0)
        rule = _for_experts(weights, None) if has_experts else _everywhere(weights)
    elif method not in ("", "ascend", "compressed_tensors"):
        rule = _everywhere(scheme_named(method))
    elif whole_model := _by_one_word(config, section, method):
        rule = whole_model
    else:
        return None
    exclusions = [Patterns(key, section[key]) for key in _EXCLUDING if section.get(key)]
    return lambda module: None if any(p.match(module) for p in exclusions) else rule(module)


def _everywhere(scheme: Scheme | None) -> Rule:
    return lambda module: None if module.sensitive else scheme


def _for_experts(scheme: Scheme | None, otherwise: Rule | None) -> Rule:
    def rule(module: Module) -> Scheme | None:
        if module.is_expert:
            return scheme
        return otherwise(module) if otherwise else None

    return rule


def _named(section: Section, key: str) -> Scheme | None:
    return scheme_named(word(section.get(key)), _group_size(section))


def _group_size(section: Section) -> int:
    size = section.get("group_size") or section.get("q_group_size") or 0
    return max(whole_number("group_size", size, lowest=-1), 0)


def _sizes(key: str, value: Any) -> tuple[int, ...]:
    listed = value if isinstance(value, list) else str(value).split("x")
    return tuple(whole_number(key, size) for size in listed)


def _by_one_word(config: Config, section: Section, method: str) -> Rule | None:
    """MindIE's `quantize` and ChatGLM's `quantization_bit`, with no table of tensors."""
    keys = {**section, **config.keys}
    if key := next((key for key in ("quantize", "model_quant_type") if keys.get(key)), None):
        rule = _everywhere(_named(keys, key))
        if keys.get("moe_quantize"):
            return _for_experts(_named(keys, "moe_quantize"), rule)
        return rule
    if bits := config.number("quantization_bit", 0):
        return _everywhere(schemes.integer_weights(bits, 0, offset=False))
    stated = [key for key in section if is_on(section[key]) and "kv_" not in key]
    if not stated or method == "compressed_tensors":  # at most the KV cache is quantised
        return None
    return _everywhere(schemes.unknown(f"quantization_config ({', '.join(stated)})"))


def _fp8(section: Section) -> Scheme:
    element = "fp8_e5m2" if "e5m2" in word(section.get("fmt")) else "fp8_e4m3"
    if size := section.get("weight_block_size"):
        return schemes.blocks_of(element, _sizes("weight_block_size", size))
    return Scheme(Operand(element), Operand(element))


def _per_tensor(table: Section) -> Rule:
    """ModelSlim's table, which names each tensor's scheme."""
    names: dict[str, set[str]] = {}
    for key, name in table.items():
        if isinstance(name, str) and key.endswith((".weight", "_proj")):
            names.setdefault(EXPERT_NUMBER.sub(EXPERT, bare(key)), set()).add(word(name))
    group_size = _group_size(table)

    def rule(module: Module) -> Scheme | None:
        spellings = (*module.spellings, *module.fused_spellings)
        found = next((names[name] for name in spellings if name in names), set())
        if not found and module.sensitive:
            return None
        if len(found) != 1:
            what = " and ".join(sorted(found)).upper() or "no type"
            raise InputError(f"the table of tensors gives {module.full_name} {what}")
        return scheme_named(next(iter(found)), group_size)

    return rule


def _by_layer(layers: Section, otherwise: Rule) -> Rule:
    """ModelOpt's mixed precision, which names the modules that it quantised."""
    names: dict[Scheme | None, list[str]] = {}
    for name in layers:
        names.setdefault(_named(_section(layers, name), "quant_algo"), []).append(name)
    choices = [(Patterns("quantized_layers", names[scheme]), scheme) for scheme in names]
    return _first_match(choices, otherwise)


def _first_match(choices: list[tuple[Patterns, Scheme | None]], otherwise: Rule) -> Rule:
    def rule(module: Module) -> Scheme | None:
        for patterns, scheme in choices:
            if patterns.names_itself(module) if module.sensitive else patterns.match(module):
                return scheme
        return otherwise(module)

    return rule


def _groups(section: Section) -> Rule:
    """compressed-tensors' and ModelOpt's groups. A module's name counts before its class."""
    groups = _section(section, "config_groups")
    choices: list[tuple[Patterns, Scheme | None]] = []
    usual = None
    for name in groups:
        if isinstance(groups[name], list):  # a preset's name, with its targets
            targets, scheme = groups[name], schemes.unknown(name.upper())
            choices.append((Patterns("targets", targets), scheme))
            usual = usual or scheme
            continue
        group = _section(groups, name)
        weights = _grouped_operand(_section(group, "weights"))
        inputs = _grouped_operand(_section(group, "input_activations"))
        patterns = Patterns("targets", group.get("targets") or ["Linear"])
        choices.append((patterns, Scheme(weights, inputs) if weights else None))
        if "linear" in patterns.names:
            usual = usual or choices[-1][1]
    return _first_match(choices, _everywhere(usual))


def _grouped_operand(stated: Section) -> Operand | None:
    bits = whole_number("num_bits", stated.get("num_bits", 8))
    if not stated or bits >= 16:
        return None
    element = f"int{bits}"
    if word(stated.get("type")) == "float":
        element = "fp8_e4m3" if bits == 8 else f"fp{bits}"
    offset = not is_on(stated.get("symmetric", True))
    if block := stated.get("block_structure"):
        return Operand(element, "block", _sizes("block_structure", block), offset)
    if size := _group_size(stated):
        return Operand(element, "group", (size,), offset)
    scales = word(stated.get("strategy")) or "tensor"
    if scales not in ("tensor", "channel", "token"):
        raise InputError(f"strategy = {scales}: needs a group_size or a block_structure")
    return Operand(element, scales, (), offset)


def _quark(section: Section) -> Rule:
    def scheme(stated: Section) -> Scheme | None:
        weights, inputs = (_quark_operand(stated, key) for key in ("weight", "input_tensors"))
        return Scheme(weights, inputs) if weights else None

    layers = _section(section, "layer_quant_config")
    names: dict[Scheme | None, list[str]] = {}
    for name in layers:
        names.setdefault(scheme(_section(layers, name)), []).append(name)
    choices = [(Patterns("layer_quant_config", names[each]), each) for each in names]
    by_class = _section(_section(section, "layer_type_quant_config"), "linear")
    usual = scheme(by_class or _section(section, "global_quant_config"))
    return _first_match(choices, _everywhere(usual))


def _quark_operand(parent: Section, key: str) -> Operand | None:
    if isinstance(parent.get(key), list):
        return Operand("twice-quantised")
    stated = _section(parent, key)
    element = word(stated.get("mx_element_dtype") or stated.get("dtype"))
    if element in _UNQUANTISED:
        return None
    offset = element.startswith("uint") or stated.get("symmetric") is False
    element, scales = element.removeprefix("u"), word(stated.get("qscheme")).removeprefix("per_")
    if scales == "block":
        return Operand(element, scales, _sizes("block_size", stated.get("block_size")), offset)
    size = _group_size(stated) if scales == "group" else 0
    scales = "channel" if scales == "group" and not size else scales or "tensor"
    return Operand(element, scales, (size,) if size else (), offset)


def _awq_or_gptq(section: Section, is_awq: bool) -> Rule:
    def scheme(stated: Section) -> Scheme | None:
        bits = whole_number("bits", stated.get("bits") or stated.get("w_bit") or 4)
        offset = is_on(stated.get("zero_point", True)) if is_awq else stated.get("sym") is False
        size = _group_size({"group_size": stated.get("q_group_size") or 128, **stated})
        return schemes.integer_weights(bits, size, offset) if bits < 16 else None

    choices: list[tuple[Patterns, Scheme | None]] = []
    exceptions = _section(section, "dynamic")
    for text in exceptions:
        patterns = Patterns("dynamic", "re:" + text.removeprefix("-:").removeprefix("+:"))
        changed = {**section, **_section(exceptions, text)}
        choices.append((patterns, None if text.startswith("-:") else scheme(changed)))
    if is_on(section.get("lm_head")):
        choices.append((Patterns("lm_head", "lm_head"), scheme(section)))
    only = section.get("modules_in_block_to_quantize")
    if not only:
        return _first_match(choices, _everywhere(scheme(section)))
    if isinstance(only, list) and all(isinstance(names, list) for names in only):
        only = [name for names in only for name in names]
    choices.append((Patterns("modules_in_block_to_quantize", only), scheme(section)))
    return _first_match(choices, _everywhere(None))
