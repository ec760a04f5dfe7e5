"""What a family states once, and those who read it."""

import random

import numpy as np
import pytest
from draws import draw_problem, draw_tiling

from perfmodel import InputError, Matmul, load_hardware, simulate, tune
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.parts.tasks import Tasks
from perfmodel.kernels.plan import footprint

FIELDS = """base_m base_n base_k l1_m l1_n l1_k l1_k_a l1_k_b scale_l1_k l1_buffers l0_buffers
    l0c_buffers full_load iter_batch_l1 iter_batch_l0""".split()  # noqa: SIM905


@pytest.mark.parametrize("seed", range(20))
def test_the_footprint_of_arrays_of_tilings_is_what_their_kernels_allocate(seed):
    rng, reports = random.Random(seed), []
    problem = draw_problem(rng)
    while len(reports) < 4:
        tiling = draw_tiling(rng, problem).replace(split_k=1, fold_batch=False, output=None)
        try:
            reports.append(simulate(problem, tiling))
        except InputError:
            continue
    columns = {name: np.array([r.tiling[name] for r in reports]) for name in FIELDS}
    used = footprint(family_of(problem, load_hardware()), **columns)
    for memory in ("l1", "l0c"):
        assert used[memory].tolist() == [r.buffers[memory].used_bytes for r in reports]


def test_the_bound_prices_the_epilogue():
    assert tune(Matmul(m=2048, n=4096, k=128, epilogue="gelu_erf"), target="any").gap < 0.25


def test_a_misspelt_column_of_tasks_is_an_error():
    with pytest.raises(AttributeError):
        _ = Tasks().colum
