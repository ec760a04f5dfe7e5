"""Every family of kernels."""

from perfmodel.kernels.family import Family
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul


def family_of(problem: Matmul, hw: Hardware) -> Family:
    return Family(problem, hw)
