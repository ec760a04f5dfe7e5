"""The targets by name. A new one is a package beside this file, and a word in `TARGETS`."""

from __future__ import annotations

from contextlib import suppress

from perfmodel.errors import InputError
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.targets.blaze.kernels import BLAZE
from perfmodel.targets.catlass.kernels import CATLASS
from perfmodel.targets.flags import ANY
from perfmodel.targets.hivm.kernels import HIVM
from perfmodel.targets.target import Target

TARGETS = {target.name: target for target in (BLAZE, CATLASS, HIVM, ANY)}
FORMS = {target.form: target for target in TARGETS.values()}
_BY_EITHER = TARGETS | FORMS


def target_named(name: str | None, hw: Hardware) -> Target:
    """Without a name, the chip's own library."""
    target = _BY_EITHER.get(hw.library.target if name is None else str(name).strip().lower())
    if target is None:
        raise InputError(f"target = {name!r}: must be one of {', '.join(TARGETS)}")
    return target


def target_for(name: str | None, family: Family) -> Target:
    """A named target must have a kernel for the problem. Without a name it is the chip's own
    library, or `any` if that has none."""
    target = target_named(name, family.hw)
    if name is None and all(
        kernel.unmet_need(family) for kernel in target.worth_asking(family.problem)
    ):
        return ANY
    target.kernels_for(family)
    return target


def libraries_that_build(plan: Plan) -> list[str]:
    names = []
    for target in (target for target in TARGETS.values() if target is not ANY):
        with suppress(InputError):
            target.kernel_of(plan)
            names.append(target.name)
    return names


def target_of_form(form: str) -> Target:
    target = _BY_EITHER.get(str(form).strip().lower())
    if target is None:
        raise InputError(f"export = {form!r}: must be one of {', '.join(FORMS)}")
    return target
