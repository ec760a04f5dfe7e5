"""Rows whose columns are the members of the vendor's TilingData. They are read together, as a dump
is: a member's meaning may depend on the others, and on the kernel that its problem goes to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from perfmodel.formats.columns import BY_FOLD, is_yes
from perfmodel.formats.tables import fold, is_blank
from perfmodel.kernels.catalogue import family_of
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling, with_changes
from perfmodel.targets.blaze.dumps import MEMBERS, collect, number
from perfmodel.targets.blaze.entries import is_served
from perfmodel.targets.blaze.kernels import BLAZE, cut_and_block
from perfmodel.targets.blaze.mc2 import CUT_MEMBERS
from perfmodel.targets.blaze.operators import OPERATORS, operator_of
from perfmodel.targets.blaze.quant_data import TYPE_NUMBERS
from perfmodel.targets.blaze.reading import tiling_of
from perfmodel.targets.blaze.structs import Values

# These are read as any table's are.
_OF_PROBLEM = ("m", "n", "k", "b", "batch", "batcha", "batchb", "groupsize", "isbias", "hasbias")
# The fields that members give, where a row does not.
_IMPLIED = {"batch": "batch", "batchA": "batch_a", "batchB": "batch_b"}
_OF_SYRK = {"alpha": "syrk_alpha", "beta": "syrk_beta"}
_OF_CUT = {fold(name): name for name in CUT_MEMBERS}
_TYPES = {str(number): name for name, number in TYPE_NUMBERS.items()}


def _all_members() -> set[str]:
    structs = (struct for operator in OPERATORS for struct in operator.structs)
    return {fold(member.name) for struct in structs for member in struct.members} | MEMBERS.keys()


def _repeats(names: list[str]) -> list[str]:
    """A struct and the one within it may both have a member, as hasBias and isBias."""
    first: dict[str, str] = {}
    members = [name for name in names if fold(name) in MEMBERS and fold(name) in BY_FOLD]
    return [n for n in members if first.setdefault(MEMBERS[fold(n)], fold(n)) != fold(n)]


class MemberColumns:
    """A table has TilingData if it has a tile, and a member that no field is named after."""

    def __init__(self, names: list[str]) -> None:
        members = [n for n in names if fold(n) in MEMBERS and fold(n) not in _OF_PROBLEM]
        if "baseblock" not in map(fold, members):  # in other tables, alpha and beta are a user's
            members = [name for name in members if fold(name) not in _OF_SYRK]
        folds = {*map(fold, members)}
        is_data = not folds.isdisjoint(("basem", "baseblock")) and not BY_FOLD.keys() >= folds
        # A sweep's results have the tiling that their TilingData came to.
        self.columns = members if is_data and "tiling_source" not in names else []
        # Not fields, nor misspelt ones. Some only follow from the others, or from the problem.
        known = _all_members() - BY_FOLD.keys() - {*_OF_PROBLEM} if is_data else set()
        known -= _OF_SYRK.keys() - folds
        self.own = [name for name in names if fold(name) in known]
        # RCSTiling's tailM is not the field tail_m.
        is_cut = is_data and "tilecnt" in map(fold, names)
        self._cut = [n for n in names if is_cut and fold(n) in _OF_CUT and n != "tail_m"]
        self.own += self._cut + (_repeats(names) if is_data else [])
        self._fields = {BY_FOLD.get(fold(name)) for name in self.columns}

    def split(
        self, cells: Mapping[str, Any], fields: dict[str, Any]
    ) -> tuple[dict[str, Any], Values | None]:
        """A row's fields less those that are members, and its members."""
        if not self.columns:
            return fields, None
        given = {name for name, cell in cells.items() if not is_blank(str(cell))}
        members = collect((c, cells[c]) for c in self.columns if c in given)
        members |= {_OF_CUT[fold(c)]: number(c, cells[c]) for c in self._cut if c in given}
        fields = {name: value for name, value in fields.items() if name not in self._fields}
        if str(fields.get("group_size")).removesuffix(".0") == "0":  # the scales have no groups
            del fields["group_size"]
        if "rankDim" in members:
            fields.setdefault("ranks", members["rankDim"])
        if bias_type := _TYPES.get(str(fields.get("bias_dtype")).removesuffix(".0")):
            biased = is_yes("isBias", str(fields.get("bias", 0)))
            fields["bias_dtype"] = bias_type if biased else None
        return fields, members


def kernel_of(
    members: Values, fields: dict[str, Any], changes: Tiling, hw: Hardware
) -> tuple[Matmul, Tiling, str | None]:
    """The problem, tiling and target of a row. Its own `fields` come before what the members say
    of the problem, so that a contradiction is refused."""
    fields = {name: value for name, value in fields.items() if name in Matmul.model_fields}
    implied: dict[str, Any] = {
        f: members[name] for name, f in _IMPLIED.items() if members.get(name)
    }
    if fields.get("syrk"):
        implied |= {field: members[name] for name, field in _OF_SYRK.items() if name in members}
    problem = Matmul(**implied | fields)
    if "key" in members:
        key = operator_of(problem).unpack(members["key"])
        implied |= {name: key[name] for name in ("trans_a", "trans_b") if name in key}
    if members.get("mmadParam") and problem.a_dtype == "fp32":  # as the vendor's tables write hf32
        fields = fields | dict.fromkeys(("dtype", "a_dtype", "b_dtype"), "hf32")
    problem = Matmul(**implied | fields)
    cut, block = cut_and_block(members, problem, hw)
    tiling = Tiling(**with_changes(tiling_of(members, block, hw) | cut, changes.given()))
    return problem, tiling, BLAZE.name if is_served(family_of(problem, hw)) else None
