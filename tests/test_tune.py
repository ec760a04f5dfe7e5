"""The tuner, its bound, and the export of its result."""

import random
import re

import numpy as np
import pytest
from draws import draw_problem, draw_tiling, other_operator
from weight_draws import draw_weights

from perfmodel import InputError, Matmul, Tiling, export, load_hardware, simulate, simulate_ir, tune
from perfmodel.kernels.catalogue import family_of
from perfmodel.problem.tiling import Machine
from perfmodel.targets.blaze.entries import is_served
from perfmodel.targets.blaze.kernels import BLAZE
from perfmodel.targets.flags import ANY
from perfmodel.targets.registry import target_for
from perfmodel.tuner import choice
from perfmodel.tuner.bound import Bounds
from perfmodel.tuner.space import Candidate, Space
from perfmodel.tuner.trials import Trials


@pytest.mark.parametrize("seed", range(120))
def test_the_bound_is_below_the_simulated_time(seed):
    rng = random.Random(seed)
    soc, machine = (
        rng.choice(["950PR", "950DT", "910B1"]),
        Machine(l2_state=rng.choice(["cold", "warm", "a_warm"])),
    )
    problem = draw_problem(rng, soc, rng.choice([100, 330, 2000]))
    problem = other_operator(rng, problem, soc) if seed % 3 == 1 else problem
    check_bounds(rng, Space(problem, {"fold_batch": False}, load_hardware(soc), ANY), machine)


@pytest.mark.parametrize("seed", range(24))
def test_the_bound_allows_for_tiles_that_shrink_to_a_grid(seed):
    rng, hw = random.Random(seed), load_hardware("950DT")
    while not is_served(family_of(problem := draw_weights(rng, 4096), hw)):
        pass
    machine = Machine(l2_state=rng.choice(["cold", "warm"]))
    check_bounds(rng, Space(problem, {"fold_batch": False}, hw, BLAZE), machine)


def check_bounds(rng, space, machine):
    trials, by_shape = (
        Trials(space, machine, np.inf, None),
        Bounds(space, machine, space.shapes).lower_bound(),
    )
    rows = space.with_pipelines(np.array(rng.choices(range(len(by_shape)), k=10)), usual=True)
    bounds = Bounds(space, machine, rows).lower_bound()
    for row in rng.choices(range(len(bounds)), k=10):
        if trial := trials.attempt(candidate := space.candidate(rows, row)):
            for group in space.options(candidate, trial.plan):
                candidate = candidate.changed(rng.choice([Candidate({}), *group]))
            assert (
                max(bounds[row], by_shape[rows["shape"][row]])
                <= (trials.attempt(candidate) or trial).ticks
            )
    assert trials.best


@pytest.mark.parametrize("seed", range(32))
def test_small_problems_against_exhaustive_search(seed):
    rng = random.Random(seed)
    problem = draw_problem(rng, largest=96)
    while target_for(None, family_of(problem, load_hardware())) is ANY:  # too wide to exhaust
        problem = draw_problem(rng, largest=96)
    tuned, everything = (tune(problem, objective="fastest", exhaustive=e) for e in (False, True))
    assert everything.gap <= 0.001
    assert tuned.best.time_us <= min(1.005 * everything.best.time_us, tuned.default.time_us)
    assert simulate(problem, tuned.best.tiling, verify=True).verify.passed


@pytest.mark.parametrize("seed", range(32))
def test_small_problems_against_random_search(seed):
    rng = random.Random(seed)
    problem = draw_problem(rng, largest=96)
    best = tune(problem, target="any", objective="fastest", top=1).best.time_us
    for _ in range(150):
        try:
            other = simulate(problem, draw_tiling(rng, problem))
        except InputError:
            continue
        assert best <= 1.005 * other.time_us, other.tiling


@pytest.mark.parametrize("soc", ["950PR", "910B2"])
@pytest.mark.parametrize("seed", range(8))
def test_no_result_is_slower_than_the_default(seed, soc):
    problem = draw_problem(random.Random(seed), soc, largest=4000)
    tuned = tune(problem, soc)
    default = simulate(problem, hw=soc, target=tuned.target)
    assert tuned.best.time_us <= tuned.default.time_us == default.time_us
    assert simulate(problem, Tiling(**tuned.flags), soc).cycles == tuned.best.cycles


def test_given_fields_stay_fixed(cli):
    tuned = cli("tune -m 1000 -n 3000 -k 512 --base-m 96 --l1-buffers 4 --top 3 --json").json
    assert [(r["tiling"]["base_m"], r["tiling"]["l1_buffers"]) for r in tuned["top"]] == [
        (96, 4)
    ] * 3
    assert tuned["candidates"] >= tuned["simulated"] > 3
    assert tuned["best"] == tuned["top"][0]
    assert "No untried one" in cli("tune -m 64 -n 64 -k 64").out


def test_a_field_that_the_target_cannot_build_is_explained():
    with pytest.raises(InputError, match=r"\d+ removed by: .* takes l1_buffers = 2 or 4 or 1"):
        tune(Matmul(m=4096, n=4096, k=4096), tiling=Tiling(l1_buffers=3))


def assignments(text):
    return {name: int(value) for name, value in re.findall(r"(\w+) = (\d+);", text)}


def test_vendor_export():
    text = export(simulate(Matmul(m=4096, n=128, k=8192, trans_b=True)), "vendor")
    assert "tiling key 4162" in text
    fields = assignments(text)
    assert len(fields) == 26
    assert [fields[name] for name in ("baseM", "baseN", "baseK", "kL1", "skSingleCoreK")] == [
        256,
        128,
        64,
        256,
        4096,
    ]
    fields = assignments(
        export(simulate(Matmul(m=1, n=5120, k=14336, dtype="mxfp4", trans_b=True)), "vendor")
    )
    assert [fields[name] for name in ("kAL1", "scaleKL1", "nBufferNum", "x1QuantMode")] == [
        1024,
        14336,
        4,
        8,
    ]


def test_catlass_export():
    tiling = Tiling(base_m=128, base_n=256, base_k=64, l1_k=256, l0c_buffers=1, scheduler="swizzle")
    text = export(simulate(Matmul(m=2048, n=1024, k=1024), tiling, "910B2"), "catlass")
    for part in (
        "GemmShape<128, 256, 256>",
        "GemmShape<128, 256, 64>",
        "MmadAtlasA2Pingpong<true>",
        "Swizzle<3, 0>",
    ):
        assert part in text
    with pytest.raises(InputError, match="one L0C buffer for the unit flag"):
        export(simulate(Matmul(m=2048, n=1024, k=1024), tiling.replace(l0c_buffers=2)), "catlass")


def test_hivm_and_flags_exports_read_back(cli, tmp_path):
    best = tune(Matmul(m=1000, n=3000, k=512), target="hivm").best
    (tmp_path / "tuned.mlir").write_text(export(best, "hivm"))
    assert simulate_ir(tmp_path / "tuned.mlir")[0].tiling == best.tiling
    assert (
        cli(f"simulate -m 1000 -n 3000 -k 512 --json {export(best, 'flags')}").json["cycles"]
        == best.cycles
    )
    assert "cannot express" in cli("simulate -m 100 -n 100 -k 8192 --export hivm", status=2).err


@pytest.mark.parametrize("step", ["winner", "runners_up", "fewest_fields"])
def test_ctrl_c_after_the_search_keeps_its_best(step, monkeypatch):
    problem, real = Matmul(m=32, n=6144, k=4096), getattr(choice, step)
    whole = tune(problem, top=1)

    def interrupt_once(*arguments):
        monkeypatch.setattr(choice, step, real)
        raise KeyboardInterrupt

    monkeypatch.setattr(choice, step, interrupt_once)
    tuned = tune(problem)
    assert tuned.partial and tuned.interrupted and "partial" in repr(tuned).lower()
    assert tuned.best.cycles <= whole.best.cycles < tuned.default.cycles
