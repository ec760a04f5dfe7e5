"""Tilings or chips side by side on one problem."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from perfmodel.errors import InputError, expect
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.problem.vocabulary import overridden, split_fields
from perfmodel.run.results import Record, Viewable
from perfmodel.run.simulate import simulate
from perfmodel.sweeps.rows import field_named, is_spec_key

Variant = Tiling | Hardware | str | Mapping[str, Any]


class Comparison(Viewable, Record):
    """`names` and `reports` of the variants, and each one's `differences` from the others."""

    view = "comparison.comparison_view"


def _stated(variant: Variant) -> dict[str, Any]:
    if isinstance(variant, Hardware | str):
        return {"soc": variant}
    expect("variant", variant, Tiling | Mapping, "a Tiling, a chip or a dict of fields")
    return variant.given() if isinstance(variant, Tiling) else dict(variant)


def _key(name: str) -> str:
    return name.lower() if name.lower() in ("tiling", "target") else field_named(name)


def compare(
    problem: Matmul,
    variants: Iterable[Variant],
    hw: Hardware | str | None = None,
    *,
    cumulative: bool = False,
    values: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Comparison:
    """Each variant is a tiling, a chip, or a dict of any fields and spec keys with an optional
    `name`, `target` and `tiling`, which is a file's path. `fields` hold for all. With
    `cumulative`, each variant builds on the one before."""
    expect("problem", problem, Matmul, "a Matmul")
    if isinstance(variants, Tiling | Hardware | Mapping | str):
        raise InputError("variants: must be a list, with an item for each variant")
    common = problem.given() | fields | ({"soc": hw} if hw is not None else {})
    names, reports, settings = [], [], []
    for number, variant in enumerate(variants, 1):
        stated = _stated(variant)
        names.append(str(stated.pop("name", number)))
        try:
            own = overridden(common, {_key(name): value for name, value in stated.items()})
            spec = {name: value for name, value in own.items() if is_spec_key(name)}
            chip = load_hardware(own.get("soc"), {**(values or {}), **spec})
            changed, tiling, machine = split_fields(own)
            file = Path(own["tiling"]) if own.get("tiling") else None
            machine |= tiling.given() | {"target": own.get("target")}
            reports.append(report := simulate(changed, file, chip, **machine))
        except InputError as error:
            raise InputError(f"variant {names[-1]}: {error}") from None
        settings.append(
            dict(report.problem) | dict(report.tiling) | report.machine | {"soc": chip.name} | spec
        )
        common = own if cumulative else common
    if not reports:
        raise InputError("compare needs at least one variant")
    keys = {key: None for setting in settings for key in setting}
    differing = [key for key in keys if len({str(setting.get(key)) for setting in settings}) > 1]
    differences = [
        Record(
            (key, setting.get(key, getattr(report.hw.entries.get(key), "value", None)))
            for key in differing
        )
        for setting, report in zip(settings, reports, strict=True)
    ]
    return Comparison(names=names, reports=reports, differences=differences)
