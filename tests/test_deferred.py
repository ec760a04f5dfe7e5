"""Work that the executor puts off gives the same values as work that it does at once."""

import random

import numpy as np
import pytest
from building import then

from perfmodel import Kernel, Matmul, Span, Tiling, execute, execute_kernel
from perfmodel.functional.core import Cluster
from perfmodel.program import isa

SIDE, STORES = 64, 6


def scrambled(seed, role):
    """Loads, fills and MMADs of boxes that overlap in every way. Only tensors whose `role` is
    input are taken to be constant."""
    rng, kernel = random.Random(seed), Kernel()
    tensors = [kernel.tensor(name, (2, SIDE, SIDE), "fp16", role=role) for name in "ab"]
    out = kernel.tensor("out", (STORES, 32, 32), "fp32", role="output")
    l1 = [kernel.buffer(f"l1_{name}", "L1", (SIDE, SIDE), "fp16", 2) for name in "ab"]
    l0 = [kernel.buffer(level, level, (32, 32), "fp16", 2) for level in ("L0A", "L0B")]
    l0c, core = kernel.buffer("l0c", "L0C", (32, 32), "fp32", 2), kernel.cube()

    def box(storage):
        spans = [Span(rng.choice([0, 0, 16, 20]), rng.choice([8, 32, 44])) for _ in range(2)]
        return storage[rng.randrange(2), *spans]

    for side in range(2):
        for slot in range(2):
            core.copy(l1[side][slot], tensors[side][slot])
    for store in range(STORES):
        for _ in range(rng.choice([0, 1, 7])):
            side = rng.randrange(2)
            if rng.random() < 0.1:
                core.fill(box(l1[side]))
            else:
                core.copy(box(l1[side]), box(tensors[side]))
        then(core, "mte2", "mte1")
        a, b, c, k = rng.randrange(2), rng.randrange(2), rng.randrange(2), 0
        for step in range(4):
            if rng.random() < 0.2:
                a, c, k = rng.randrange(2), rng.randrange(2), rng.choice([0, k])
            core.copy(l0[0][step % 2], l1[0][a, Span(rng.choice([0] * 7 + [16]), 32), Span(k, 16)])
            core.copy(l0[1][step % 2], l1[1][b, Span(k, rng.choice([16] * 7 + [8])), :32])
            then(core, "mte1", "cube")
            for sums in [c] if store or step else range(2):
                init = store + step == 0 or rng.random() < 0.2
                core.mmad(l0c[sums], l0[0][step % 2, :, :16], l0[1][step % 2, :16, :], init)
            then(core, "cube", "mte1")
            k += 16
        then(core, "cube", "fixpipe")
        core.fixpipe(out[store], l0c[rng.randrange(2)])
        then(core, "fixpipe", "mte2")
    return kernel


@pytest.mark.parametrize("seed", range(60))
def test_any_order_of_loads_and_mmads(seed):
    a, b = np.random.default_rng(seed).integers(-4, 5, (2, 2, SIDE, SIDE))
    late, at_once = (
        execute_kernel(scrambled(seed, role), check=False, a=a, b=b)["out"]
        for role in ("input", "output")
    )
    np.testing.assert_array_equal(late, at_once)


def test_a_ragged_matmul_is_one_product_and_one_store_for_each_tile(monkeypatch):
    ops, run = [], Cluster.run
    monkeypatch.setattr(Cluster, "run", lambda *given: (ops.append(given[1].op), run(*given)))
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 300, 300))
    tiling = Tiling(base_m=128, base_n=128, base_k=32, l1_k=128, cores_used=2, tail_split=False)
    c = execute(Matmul(m=300, n=300, k=300, c_dtype="fp32"), tiling, a=a, b=b)
    assert (c == a @ b).all()
    assert ops == [isa.MMAD, isa.FIX] * 9
