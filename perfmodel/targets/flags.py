"""The target `any`: whatever the simulator runs, written as the command line's flags."""

from __future__ import annotations

import re

from perfmodel.errors import InputError, suggestion
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.fields import as_flag
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.targets.blaze.cuts.choose import CUTTER
from perfmodel.targets.default import tiler_of
from perfmodel.targets.target import LibraryKernel, Target
from perfmodel.tiler.shape import Choice

_FLAG = re.compile(r"--(no-)?([\w-]+)(?:[ \t=]+(?!--)([\w.,]+))?")


def _write(plan: Plan) -> str:
    return " ".join(as_flag(name, value) for name, value in plan.tiling)


def _read(text: str, problem: Matmul, hw: Hardware) -> Choice | None:
    """The flags may follow a command's other output."""
    text = re.sub(r"#.*|\\\s*$", "", text, flags=re.M)
    start = re.search(r"^\s*(?=--[a-z])", text, re.M | re.I) or re.search("^Flags:", text, re.M)
    if not start:
        return None
    words = text[start.end() :]
    if stray := _FLAG.sub("", words).split():
        raise InputError(f"{stray[0]!r} is neither a flag nor its value")
    fields: Choice = {}
    for negated, flag, value in _FLAG.findall(words):
        name = flag.lower().replace("-", "_")
        if name not in Tiling.model_fields:
            raise InputError(
                f"--{flag} is no field of a tiling{suggestion(name, Tiling.model_fields)}"
            )
        fields[name] = value or not negated
    return Tiling(**fields).given()


_OWN_KERNEL = LibraryKernel(
    name="a kernel of your own",
    source="",
    write=_write,
    choices=lambda units: {"preload": ("none", "step", "tile"), "k_shuffle": (False, True)},
    settle=lambda fields, units: {"unit_flag": True},
    own_depths=lambda units: True,
    evens_edges=True,
    converts_weights=True,
)
ANY = Target(
    "any", "flags", (_OWN_KERNEL,), tiler_of, read=_read, fused=(_OWN_KERNEL,), cutter=CUTTER
)
