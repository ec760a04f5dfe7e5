"""Compiled code that is called directly takes its arguments' types on trust."""

import random
from contextlib import suppress

import numba
import numpy as np
import pytest
from draws import draw_problem, draw_tiling, other_operator, quantise_weights

from perfmodel import InputError, Kernel, Matmul, explain, simulate, simulate_kernel
from perfmodel.program import program
from perfmodel.timing import clock


def test_every_kernel_passes_the_same_types(monkeypatch):
    seen = {}

    def noting(name, function):
        def call(*arguments):
            seen[name].add(tuple(map(numba.typeof, arguments)))
            assert len(seen[name]) == 1, name
            return function(*arguments)

        seen[name] = set()
        return call

    for module in (program, clock):
        for name, value in list(vars(module).items()):
            if name.startswith("_") and hasattr(getattr(value, "__wrapped__", None), "overloads"):
                monkeypatch.setattr(module, name, noting(name, value))

    rng = random.Random(0)
    for _ in range(60):
        soc, state = rng.choice(["950PR", "910B1"]), rng.choice(["cold", "warm", "a_warm"])
        problem = draw_problem(rng, soc, largest=200)
        if other := rng.choice([None, quantise_weights, other_operator]):
            problem = other(rng, problem, soc)
        with suppress(InputError):
            simulate(problem, draw_tiling(rng, problem), soc, l2_state=state)
    explain(simulate(Matmul(m=1, n=1, k=1)))
    for collective in ("all_gather", "all_reduce"):
        explain(simulate(Matmul(m=1024, n=512, k=256, collective=collective, ranks=4)))
    assert len(seen) >= 5 and all(seen.values())


def test_a_kernel_s_cores_become_a_plain_integer():
    def cycles(cores):
        kernel = Kernel(cores=cores)
        a, l1 = kernel.tensor("a", (64, 64), "fp16"), kernel.buffer("l1", "L1", (64, 64), "fp16")
        kernel.cube().copy(l1[0], a[:, :])
        assert type(kernel.cores) is int
        return simulate_kernel(kernel).cycles

    assert cycles(2) == cycles(4 / 2) == cycles(np.uint8(2))
    with pytest.raises(InputError, match=r"cores = 2\.5: must be a whole number"):
        Kernel(cores=2.5)
