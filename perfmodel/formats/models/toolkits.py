"""The quantisation configs that can give each module a scheme of its own, as rules."""

from __future__ import annotations

import re

from perfmodel.errors import InputError
from perfmodel.formats.models import schemes
from perfmodel.formats.models.config import is_on, whole_number, word
from perfmodel.formats.models.mlps import EXPERT
from perfmodel.formats.models.modules import EXPERT_NUMBER, Module, Patterns, bare
from perfmodel.formats.models.rules import (
    Rule,
    Section,
    block_size,
    everywhere,
    first_match,
    group_size_of,
    scheme_under,
    section_of,
)
from perfmodel.formats.models.schemes import Operand, Scheme, scheme_named

_UNQUANTISED = ("", "float16", "bfloat16", "float32")
_OTHER_CLASS = re.compile(r"(?!Linear$|\w*Embedding$)[A-Z]\w*")


def per_tensor(table: Section) -> Rule:
    """ModelSlim's table, which names each tensor's scheme."""
    names: dict[str, set[str]] = {}
    for key, name in table.items():
        if isinstance(name, str) and key.endswith((".weight", "_proj")):
            names.setdefault(EXPERT_NUMBER.sub(EXPERT, bare(key)), set()).add(word(name))
    group_size = group_size_of(table)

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


def by_layer(layers: Section, otherwise: Rule) -> Rule:
    """ModelOpt's mixed precision, which names the modules that it quantised."""
    names: dict[Scheme | None, list[str]] = {}
    for name in layers:
        names.setdefault(scheme_under(section_of(layers, name), "quant_algo"), []).append(name)
    choices = [(Patterns("quantized_layers", names[scheme]), scheme) for scheme in names]
    return first_match(choices, otherwise)


def by_groups(section: Section) -> Rule:
    """compressed-tensors' and ModelOpt's groups. A module's name counts before its class."""
    groups = section_of(section, "config_groups")
    choices: list[tuple[Patterns, Scheme | None]] = []
    usual = None
    for name in groups:
        if isinstance(groups[name], list):  # a preset's name, with its targets
            targets, scheme = groups[name], schemes.unknown(name.upper())
            choices.append((Patterns("targets", targets), scheme))
            usual = usual or scheme
            continue
        group = section_of(groups, name)
        weights = _grouped_operand(section_of(group, "weights"))
        inputs = _grouped_operand(section_of(group, "input_activations"))
        targets = group.get("targets") or ["Linear"]
        patterns = Patterns("targets", targets)
        if weights and (classes := [name for name in targets if _OTHER_CLASS.fullmatch(name)]):
            raise InputError(f"targets has the class {classes[0]}, whose modules are not known")
        choices.append((patterns, Scheme(weights, inputs) if weights else None))
        if "linear" in patterns.names:
            usual = usual or choices[-1][1]
    return first_match(choices, everywhere(usual))


def _grouped_operand(stated: Section) -> Operand | None:
    bits = whole_number("num_bits", stated.get("num_bits", 8))
    if not stated or bits >= 16:
        return None
    element = f"int{bits}"
    if word(stated.get("type")) == "float":
        element = "fp8_e4m3" if bits == 8 else f"fp{bits}"
    offset = not is_on(stated.get("symmetric", True))
    if block := stated.get("block_structure"):
        return Operand(element, "block", block_size("block_structure", block), offset)
    if size := group_size_of(stated):
        return Operand(element, "group", (size,), offset)
    scales = word(stated.get("strategy")) or "tensor"
    if scales not in ("tensor", "channel", "token"):
        raise InputError(f"strategy = {scales}: needs a group_size or a block_structure")
    return Operand(element, scales, (), offset)


def quark(section: Section) -> Rule:
    def scheme(stated: Section) -> Scheme | None:
        weights, inputs = (_quark_operand(stated, key) for key in ("weight", "input_tensors"))
        return Scheme(weights, inputs) if weights else None

    layers = section_of(section, "layer_quant_config")
    names: dict[Scheme | None, list[str]] = {}
    for name in layers:
        names.setdefault(scheme(section_of(layers, name)), []).append(name)
    choices = [(Patterns("layer_quant_config", names[each]), each) for each in names]
    by_class = section_of(section_of(section, "layer_type_quant_config"), "linear")
    usual = scheme(by_class or section_of(section, "global_quant_config"))
    return first_match(choices, everywhere(usual))


def _quark_operand(parent: Section, key: str) -> Operand | None:
    if isinstance(parent.get(key), list):
        return Operand("twice-quantised")
    stated = section_of(parent, key)
    element = word(stated.get("mx_element_dtype") or stated.get("dtype"))
    if element in _UNQUANTISED:
        return None
    offset = element.startswith("uint") or stated.get("symmetric") is False
    element, scales = element.removeprefix("u"), word(stated.get("qscheme")).removeprefix("per_")
    if scales == "block":
        return Operand(element, scales, block_size("block_size", stated.get("block_size")), offset)
    size = group_size_of(stated) if scales == "group" else 0
    scales = "channel" if scales == "group" and not size else scales or "tensor"
    return Operand(element, scales, (size,) if size else (), offset)


def awq_or_gptq(section: Section, is_awq: bool) -> Rule:
    def scheme(stated: Section) -> Scheme | None:
        bits = whole_number("bits", stated.get("bits") or stated.get("w_bit") or 4)
        offset = is_on(stated.get("zero_point", True)) if is_awq else stated.get("sym") is False
        size = group_size_of({"group_size": stated.get("q_group_size") or 128, **stated})
        return schemes.integer_weights(bits, size, offset) if bits < 16 else None

    choices: list[tuple[Patterns, Scheme | None]] = []
    exceptions = section_of(section, "dynamic")
    for text in exceptions:
        patterns = Patterns("dynamic", "re:" + text.removeprefix("-:").removeprefix("+:"))
        changed = {**section, **section_of(exceptions, text)}
        choices.append((patterns, None if text.startswith("-:") else scheme(changed)))
    if is_on(section.get("lm_head")):
        choices.append((Patterns("lm_head", "lm_head"), scheme(section)))
    only = section.get("modules_in_block_to_quantize")
    if not only:
        return first_match(choices, everywhere(scheme(section)))
    if isinstance(only, list) and all(isinstance(names, list) for names in only):
        only = [name for names in only for name in names]
    choices.append((Patterns("modules_in_block_to_quantize", only), scheme(section)))
    return first_match(choices, everywhere(None))
