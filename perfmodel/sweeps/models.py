"""A model's matmuls as the rows of a sweep, and what was assumed to get them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from perfmodel.errors import InputError
from perfmodel.files import PathLike
from perfmodel.formats.models.config import whole_number, word
from perfmodel.formats.models.layers import Degrees
from perfmodel.formats.models.model import Model, Projection, Retyping, usual_types
from perfmodel.formats.models.routing import ROUTINGS, expert_rows
from perfmodel.formats.tables import fold
from perfmodel.problem.dtypes import MX_BLOCK, dtype_named
from perfmodel.problem.fields import Switch
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Machine
from perfmodel.problem.vocabulary import overridden
from perfmodel.sweeps.assumptions import assumptions
from perfmodel.sweeps.rows import field_named
from perfmodel.sweeps.sums import with_sums
from perfmodel.targets.blaze.experts import layout_for

MAX_PASSES = 10_000
OWN = ("tokens", "tp", "ep", "dp", "routing", "quant_dtype", "collectives", "head_tokens")
# Inside a model, kernels come from the operator library, and each reads what the last one wrote.
_DEFAULTS = {"tokens": 1, "tp": 1, "ep": 1, "routing": "random"}
_IN_EVERY_ROW = {"trans_b": True, "launch": "library", "l2_state": "a_warm"}
_SHAPE = ("m", "n", "k", "batch", "batch_a", "batch_b", "groups", "group_axis", "group_list")
_OPERANDS = ("a_dtype", "b_dtype")
_LAYOUT = ("trans_b", "b_format")
_OF_SCHEME = ("descale", "c_dtype", "antiquant", "antiquant_offset", "group_size")
_SETTLED = {*OWN, *Matmul.model_fields, "launch", "l2_state"}


class Pass(NamedTuple):
    """One forward pass on one device."""

    settings: dict[str, Any]
    rows: list[dict[str, Any]]
    weight_bytes: int


class ModelRows(list[dict[str, Any]]):
    """The rows of a model's passes, as a source for a sweep."""

    own_columns = ("layer", "count", "tp_axis", *OWN)

    def __init__(self, model: Model, passes: list[Pass], varied: list[str]) -> None:
        super().__init__(row for each in passes for row in each.rows)
        self.model, self.passes, self.varied = model, passes, varied
        self._replaced: set[str] = set()

    def overridden(self, fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """A row's fields with a sweep's. A new type takes the place of the old one's scales too."""
        for name in sorted(changes.keys() & _SETTLED - self._replaced):
            self._replaced.add(name)
            _assume(f"the sweep's own {name} holds in every layer, in place of the above")
        if "dtype" in changes:
            types = usual_types(changes["dtype"], self.model.result_dtype)
            fields = {name: fields[name] for name in fields if name not in _OF_SCHEME} | types
        return overridden(fields, changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def model_rows(
    config: PathLike,
    tokens: Iterable[int] | int = 1,
    tp: Iterable[int] | int = 1,
    ep: Iterable[int] | int = 1,
    dp: Iterable[int] | int | None = None,
    *,
    model_type: str | None = None,
    **fields: Any,
) -> ModelRows:
    """One device's matmuls of a Hugging Face model, with its degrees of parallelism.

    `fields` are `routing`, `quant_dtype`, `collectives`, `head_tokens`, `launch`, `l2_state` and
    those of a `Matmul` but its shape. A list, for any of them, gives the rows of each value.
    """
    fields |= {"tokens": tokens, "tp": tp, "ep": ep, "dp": dp}
    axes = take_axes({}, fields)
    if fields:
        raise InputError(f"{', '.join(fields)}: not a model's own; give it to sweep")
    return rows_over(config, model_type, axes)


def take_axes(grid: dict[str, Any], fields: dict[str, Any]) -> dict[str, list[Any]]:
    """Moves what decides a model's rows out of a sweep's grid and fields, as lists of values."""
    own = {fold(name): name for name in OWN}
    axes: dict[str, list[Any]] = {}
    for source in (grid, fields):
        for key in list(source):
            name = own.get(fold(key)) or field_named(key)
            if name not in _SETTLED or (values := source.pop(key)) is None:
                continue
            if name in axes:
                raise InputError(f"{name}: given both as one value and as a grid")
            if name in ("collective", "ranks"):
                raise InputError(
                    f"{name}: the model sets each layer's; give collectives and tp instead"
                )
            if name in _SHAPE:
                raise InputError(f"{name}: the model sets the shapes; give tokens instead")
            axes[name] = _distinct(name, values)
    for key, values in grid.items():
        if isinstance(values, list | tuple):
            grid[key] = list({str(value): value for value in values}.values())
    return axes


def _distinct(name: str, values: Any) -> list[Any]:
    """In one spelling, and each once: a repeated value would be a pass summed twice."""
    listed = [values] if isinstance(values, str) or not hasattr(values, "__iter__") else values
    distinct: dict[Any, None] = {}
    for value in listed:
        distinct[_checked(name, value)] = None
        if len(distinct) > MAX_PASSES:
            raise InputError(f"{name} has more values than the limit of {MAX_PASSES}")
    if not distinct:
        raise InputError(f"{name} has no values")
    return list(distinct)


def _checked(name: str, value: Any) -> Any:
    if name in ("tokens", "head_tokens", *Degrees._fields):
        return whole_number(name, value)
    if name == "routing":
        if word(value) not in ROUTINGS:
            raise InputError(f"routing = {value!r}: must be {' or '.join(ROUTINGS)}")
        return word(value)
    if name == "collectives":
        return _switch(name, value)
    if name in Machine.model_fields:
        return Machine(**{name: value})[name]
    return dtype_named(value).name if name.endswith("dtype") else value


def _switch(name: str, value: Any) -> bool:
    try:
        return bool(TypeAdapter(Switch).validate_python(value))
    except ValueError:
        raise InputError(f"{name} = {value!r}: must be true or false") from None


def rows_over(config: PathLike, model_type: str | None, axes: dict[str, list[Any]]) -> ModelRows:
    """A pass for each point of the axes. It logs what was assumed."""
    if (count := prod(map(len, axes.values()))) > MAX_PASSES:
        raise InputError(f"the sweep has {count} passes of the model; the limit is {MAX_PASSES}")
    if "dtype" in axes and "quant_dtype" in axes:
        raise InputError("dtype replaces every layer's type, so quant_dtype cannot go with it")
    model = Model(config, model_type)
    varied = [name for name, values in axes.items() if len(values) > 1]
    rows = ModelRows(model, list(_passes(model, axes)), varied)
    for assumption in assumptions(model, rows):
        _assume(assumption)
    return rows


def _assume(text: str) -> None:
    logging.getLogger("perfmodel").warning(f"assumed: {text}")


def _passes(model: Model, axes: dict[str, list[Any]]) -> Iterator[Pass]:
    others = {name: values for name, values in axes.items() if name != "tokens"}
    for point in product(*others.values()):
        settings: dict[str, Any] = _DEFAULTS | dict(zip(others, point, strict=True))
        settings.setdefault("dp", max(settings["ep"] // settings["tp"], 1))
        degrees = Degrees(*(settings[name] for name in Degrees._fields))
        projections = model.projections(degrees, Retyping(*map(settings.get, Retyping._fields)))
        for tokens in axes.get("tokens", [settings["tokens"]]):
            now = settings | {"tokens": tokens}
            rows = list(_rows(model, projections, now))
            weights = model.embedding_bytes(degrees) + sum(map(_weight_bytes, rows))
            if now.get("collectives"):
                rows = with_sums(model, projections, rows, degrees)
            yield Pass(now, rows, weights)


def _rows(
    model: Model, projections: list[Projection], settings: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    tokens = settings["tokens"]
    stated = {name: value for name, value in settings.items() if name not in (*OWN, "dtype")}
    groups: list[int] = []
    for layer, name, times, n, types in projections:
        row: dict[str, Any] = {"layer": name, "count": times}
        row |= {key: settings[key] for key in OWN if key in settings}
        row |= {"tp_axis": layer.tp_axis, "m": tokens, "n": n, "k": layer.k}
        if name == "lm_head":
            row["m"] = min(tokens, settings.get("head_tokens", tokens))
        if layer.batch > 1:
            row["batch"] = layer.batch
        if layer.experts:
            groups = groups or expert_rows(
                tokens * settings["dp"],
                model.config.number("num_experts_per_tok"),
                settings["ep"],
                layer.experts,
                settings["routing"],
            )
            row |= {"m": sum(groups), "groups": groups}
        row |= _IN_EVERY_ROW | dict(types) | stated
        if "dtype" in row and not stated.keys().isdisjoint(_OPERANDS):
            dtype = row.pop("dtype")
            row |= {name: row.get(name, dtype) for name in _OPERANDS}
        if layer.experts and "b_dtype" in row and stated.keys().isdisjoint(_LAYOUT):
            row |= layout_for(*(dtype_named(row[name]) for name in _OPERANDS))
        yield row


def _weight_bytes(row: Mapping[str, Any]) -> int:
    dtype = dtype_named(row.get("b_dtype") or row["dtype"])
    matrices = row["count"] * len(row.get("groups", [0])) * row.get("batch", 1)
    elements = matrices * row["n"] * row["k"]
    scales = 0  # other schemes' scales are a thousandth of the weights, or less
    if dtype.is_mx:
        scales = elements // MX_BLOCK
    elif row.get("antiquant") == "per_group" and "group_size" in row:
        vectors = 2 if row.get("antiquant_offset") else 1
        scale_bytes = dtype_named(row["a_dtype"]).bits // 8
        scales = elements // whole_number("group_size", row["group_size"]) * vectors * scale_bytes
    return elements * dtype.bits // 8 + scales
