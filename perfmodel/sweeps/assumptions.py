"""What a model's rows assume, in words. It is read off the rows, so it is what they use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from perfmodel.formats.models.config import is_on
from perfmodel.formats.models.layers import Degrees
from perfmodel.formats.models.model import Model
from perfmodel.sweeps.sums import EXPERT_SUM

Rows = Sequence[Mapping[str, Any]]


def assumptions(model: Model, rows: Rows) -> Iterator[str]:
    yield from _of_structure(model)
    yield from _of_types(model, [row for row in rows if row["layer"] != EXPERT_SUM])
    yield from _of_experts([row for row in rows if "groups" in row])
    layouts = {_layout(row) for row in rows if row["layer"] != EXPERT_SUM}
    yield (
        f"launch = {_values(rows, 'launch')}, l2_state = {_values(rows, 'l2_state')}, "
        f"and weights are stored {' or '.join(sorted(layouts))}"
    )
    if any(row["layer"] == "kv_b" for row in rows):
        yield "kv_b runs as in prefill; in decode it is usually absorbed into batched matmuls"
    if any(row["layer"] == "lm_head" and "head_tokens" not in row for row in rows):
        yield "the head runs on every token; for a prefill, give its prompts' count as head_tokens"
    sums = any(row.get("collectives") for row in rows)
    if sums:
        yield "an all-reduce is fused with each matmul whose K is divided"
    if any(row["layer"] == EXPERT_SUM for row in rows):
        yield f"{EXPERT_SUM} is the all-reduce of the routed experts' combined results"
    yield "left out: " + ", ".join(_left_out(model, sums))


def _layout(row: Mapping[str, Any]) -> str:
    order = "[N,K]" if is_on(row["trans_b"]) else "[K,N]"
    return f"{order} in NZ" if str(row.get("b_format")).upper().endswith("NZ") else order


def _values(rows: Rows, name: str) -> str:
    return " or ".join(dict.fromkeys(str(row[name]) for row in rows))


def _of_structure(model: Model) -> Iterator[str]:
    config = model.config
    stated, name = config.stated_type, config.architecture.name
    if stated != name:
        yield f"{str(stated)[:80] if stated else 'a config with no model_type'} is read as {name}"
    if config.defaulted:
        values = ", ".join(f"{key} = {value}" for key, value in config.defaulted.items())
        yield f"absent keys take transformers' defaults: {values}"
    if model.unread:
        yield f"these keys change nothing, although they seem to: {', '.join(model.unread)}"


def _of_types(model: Model, rows: Rows) -> Iterator[str]:
    if file := model.quantisation_file:
        yield f"the quantisation is that of {file}"
    layers: dict[str, dict[str, None]] = {}
    for row in rows:
        layers.setdefault(_types(row), {})[row["layer"]] = None
    everything = len({row["layer"] for row in rows})
    for types, names in layers.items():
        where = "every layer" if len(names) == everything else ", ".join(names)
        yield f"{types} in {where}"
    if not model.stated_dtype and any(model.dtype in types for types in layers):
        yield f"the model's own type is {model.dtype}, as the config names none"


def _types(row: Mapping[str, Any]) -> str:
    a, b = (row.get(name) or row["dtype"] for name in ("a_dtype", "b_dtype"))
    text = f"activations are {a} and weights {b}"
    if a == b:
        text = f"activations and weights are {a}"
    scales = [row[name] for name in ("descale", "antiquant") if row.get(name, "none") != "none"]
    return " ".join((text, *scales))


def _of_experts(rows: Rows) -> Iterator[str]:
    if not rows:
        return
    ways = {"random": "at random (seeded)", "even": "evenly"}
    how = " or ".join(dict.fromkeys(ways[row["routing"]] for row in rows))
    yield f"tokens fall on experts {how}, and the device gets its mean share of them"
    local = {Degrees(row["tp"], row["ep"], row["dp"]): len(row["groups"]) for row in rows}
    for degrees, experts in local.items():
        parts = degrees.expert_tp
        share = "whole" if parts == 1 else f"divided by {parts}"
        yield (
            f"with tp = {degrees.tp} and ep = {degrees.ep}, a device has {experts} experts, each "
            f"{share}, fed by the tokens of dp = {degrees.dp} attention replicas"
        )


def _left_out(model: Model, sums: bool) -> Iterator[str]:
    yield from ("attention's own products", "biases", "norms", "activations")
    yield from (
        ("the gather of the logits", "tokens' way to their experts") if sums else ("communication",)
    )
    if model.config.is_wrapped or model.config.has_vision:
        yield "all but the text model"
    if model.predicts_further_tokens:
        yield "the layers that predict further tokens (MTP)"
    if not model.has_head:
        yield "the task's own head"
