"""Every family of kernels. Importing a family's file enters it."""

import perfmodel.kernels.mx
import perfmodel.kernels.mx_a8w4
import perfmodel.kernels.per_block
import perfmodel.kernels.plain
import perfmodel.kernels.syrk
import perfmodel.kernels.weight_only  # noqa: F401
from perfmodel.kernels.collectives.operators import fused_type
from perfmodel.kernels.family import FAMILIES, Family
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul


def family_type(problem: Matmul) -> type[Family]:
    """The most special family that takes a problem. Each is entered after the one it extends."""
    for family in reversed(FAMILIES):
        if family.takes(problem):
            return family if problem.ranks == 1 else fused_type(problem.collective, family)
    raise AssertionError("the plain family takes every problem")


def family_of(problem: Matmul, hw: Hardware) -> Family:
    return family_type(problem)(problem, hw)
