"""What a family states once, and those who read it."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from draws import draw_problem, draw_tiling

from perfmodel import InputError, Matmul, execute, export, load_hardware, simulate, tune
from perfmodel.kernels import catalogue, family
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.parts.tasks import Tasks
from perfmodel.kernels.plan import footprint
from perfmodel.targets import plain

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


def test_the_manual_s_new_family_needs_nothing_else(monkeypatch):
    class WithSquared(Matmul):
        squared: bool = False

    families, unset = [*family.FAMILIES], plain._other_fields() | {"squared": False}
    for module in (family, catalogue):
        monkeypatch.setattr(module, "FAMILIES", families)
    monkeypatch.setattr(plain, "_other_fields", lambda: unset)
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")
    exec(re.search(r"## Add a family.*?```py\n(.*?)```", page, re.S)[1], {})

    problem = WithSquared(m=400, n=400, k=400, squared=True)
    a = np.random.default_rng(0).integers(-1, 2, (400, 400))
    assert (execute(problem, a=a) == a @ a).all()
    assert simulate(problem, verify=True, split_k=2).verify.passed
    tuned = tune(problem, budget=0.2)
    assert (tuned.target, tuned.gap >= 0) == ("any", True)
    with pytest.raises(InputError, match="full_load = b: must be none or a"):
        simulate(problem, full_load="b")
    with pytest.raises(InputError, match="lacks the operator"):
        export(tuned.best, "vendor")
