"""A family's `choices` and `equal_fields`, as legality and the tilers read them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from perfmodel.kernels.family import Family
from perfmodel.kernels.legality import refuse


def _spelt(value: Any) -> str:
    return str(value).lower()


def check_restrictions(family: Family, fields: Mapping[str, Any]) -> None:
    """Refuse the first of some fields that the family's kernels cannot have."""
    for name, values in family.allowed.items():
        if fields.get(name, values[0]) not in values:
            limit = f"must be {' or '.join(map(_spelt, values))} for {family.problem.describe()}"
            raise refuse(name, _spelt(fields[name]), limit)
    for group in family.equal_fields:
        names = [name for name in group if name in fields]
        for name in names[1:]:
            if fields[name] != fields[names[0]]:
                limit = f"must equal {names[0]}, {fields[names[0]]}"
                raise refuse(name, fields[name], f"{limit}, for {family.problem.describe()}")


def implied(family: Family, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given fields, with those that are left only one value."""
    fields = {name: values[0] for name, values in family.allowed.items() if len(values) == 1}
    for group in family.equal_fields:
        for name in given.keys() & group:
            fields |= dict.fromkeys(group, given[name])
    return fields | dict(given)


def restricted(family: Family, proposal: Mapping[str, Any]) -> dict[str, Any]:
    """A tiler's proposal, moved to values that the family has. Equal fields take their least."""
    fields = dict(proposal)
    for name, values in family.allowed.items():
        if fields.get(name) not in values:
            fields[name] = values[0]
    for group in family.equal_fields:
        if names := fields.keys() & group:
            fields |= dict.fromkeys(names, min(fields[name] for name in names))
    return fields
