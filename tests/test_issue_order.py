"""Contiguous dealing, K split at L1 steps or into runs, preload and K-shuffle."""

import random

import numpy as np
import pytest
from draws import draw_problem, draw_tiling

from perfmodel import InputError, Matmul, Tiling, simulate
from perfmodel.machine.loader import load_hardware
from perfmodel.targets.default import tile

TILE = {"base_m": 32, "base_n": 32, "base_k": 32, "l1_k": 64}
MECHANISMS = [
    {"preload": "step"},
    {"preload": "tile"},
    {"k_shuffle": True},
    {"k_shuffle": True, "preload": "step", "full_load": "a"},
    {"k_shuffle": True, "preload": "tile"},
    {"dealing": "contiguous", "scheduler": "swizzle", "full_load": "a", "preload": "step"},
    {"dealing": "contiguous", "preload": "tile"},
    {"slicing": "steps", "scheduler": "swizzle", "split_k": 2, "preload": "step"},
    {"slicing": "steps", "scheduler": "streamk"},
    {"slicing": "runs", "scheduler": "streamk"},
    {"slicing": "runs", "scheduler": "streamk", "preload": "tile", "k_shuffle": True},
    {"preload": "serial"},
    {"dealing": "launched"},
]


def dealt(problem, **fields):
    plan = tile(problem, Tiling(**TILE | fields), load_hardware(None)).plan
    return plan.units.deal(plan)


@pytest.mark.parametrize("seed", range(195))
def test_values_equal_numpy_and_no_hazard_is_found(seed):
    rng, wanted = random.Random(seed), MECHANISMS[seed % len(MECHANISMS)]
    for _ in range(60):
        soc = rng.choice(["950PR", "910B2"])
        problem = draw_problem(rng, soc)
        depth = 64 if problem.a_type.bits <= 8 else 32
        tiling = draw_tiling(rng, problem).replace(base_k=depth, l1_k=depth * rng.choice([1, 2]))
        try:
            r = simulate(problem, tiling.replace(**wanted), soc, verify=True)
        except InputError:
            continue
        assert (r.verify.hazards, r.verify.error_ratio, r.verify.passed) == ([], 0, True)
        assert simulate(problem, Tiling(**r.tiling), soc).cycles == r.cycles
        return
    raise AssertionError("every tiling was refused")


def test_contiguous_dealing_gives_each_core_one_run():
    # Ten tiles on four cores: the first two cores take one more.
    fields = {"scheduler": "swizzle", "swizzle_offset": 1, "swizzle_direction": 0}
    tasks = dealt(Matmul(m=64, n=160, k=64), dealing="contiguous", cores_used=4, **fields)
    assert tasks.core.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 3, 3]
    assert (tasks.column // 32).tolist() == [0, 1, 2, 3, 4, 4, 3, 2, 1, 0]


def test_launched_tiles_take_as_long_as_each_alone():
    def work_us(tiles, dealing):
        tiling = Tiling(base_m=128, base_n=128, l1_k=128, cores_used=1, dealing=dealing)
        report = simulate(Matmul(m=128 * tiles, n=128, k=512), tiling, l2_state="warm")
        return report.time_us - report.launch_us

    assert work_us(8, "launched") == pytest.approx(8 * work_us(1, "round_robin"), rel=0.05)
    assert work_us(8, "launched") > 1.15 * work_us(8, "round_robin")


def test_serial_steps_take_the_sum_of_their_loads_and_mmads():
    def idle_us(preload):
        tiling = Tiling(base_m=128, base_n=128, base_k=64, l1_k=64, preload=preload)
        report = simulate(Matmul(m=128, n=128, k=8192), tiling)
        busy = sum(report.pipes[pipe].busy_us for pipe in ("mte2", "mte1", "cube"))
        return report.time_us - report.launch_us - busy

    assert idle_us("none") < 0 < idle_us("serial")


def test_a_swizzled_full_load_is_dealt_as_it_is_asked_to_be():
    problem = Matmul(m=96, n=320, k=256)
    fields = {"scheduler": "swizzle", "swizzle_offset": 3, "swizzle_direction": 0, "cores_used": 4}
    assert dealt(problem, full_load="a", dealing="round_robin", **fields).loads.all()
    assert dealt(problem, full_load="a", scheduler="swizzle", cores_used=3).loads.sum() == 3


def test_slices_of_whole_steps_are_dealt_first_slices_first():
    # Seven steps, the last of 16: the first slice takes one more.
    fields = {"scheduler": "swizzle", "slicing": "steps", "split_k": 3}
    tasks = dealt(Matmul(m=32, n=64, k=400), **fields)
    assert tasks.k.tolist() == [192, 192, 128, 128, 80, 80]
    assert tasks.k_start.tolist() == [0, 0, 192, 192, 320, 320]
    assert (tasks.core.tolist(), tasks.column.tolist()) == ([0, 1, 2, 3, 4, 5], [0, 32] * 3)


def test_a_run_crosses_into_the_next_tile():
    # Five tiles of 64 steps on 32 cores make runs of ten.
    tasks = dealt(Matmul(m=32, n=160, k=64 * 64), scheduler="streamk", slicing="runs")
    assert np.bincount(tasks.core, tasks.k).tolist() == [640] * 32
    sixth = tasks.take(np.flatnonzero(tasks.core == 6))
    assert (sixth.column.tolist(), sixth.k_start.tolist()) == ([0, 32], [60 * 64, 0])
    assert (sixth.k.tolist(), sixth.adds_bias.tolist()) == ([4 * 64, 6 * 64], [False, True])


def test_runs_share_a_last_wave_that_is_more_than_half_full():
    problem, fields = Matmul(m=1024, n=1280, k=16384), {"base_m": 256, "base_n": 256}
    whole = simulate(problem, Tiling(scheduler="swizzle", **fields), l2_state="warm")
    runs = simulate(problem, Tiling(scheduler="streamk", slicing="runs", **fields), l2_state="warm")
    assert runs.cycles / whole.cycles == pytest.approx(20 / 32, abs=0.1)


def test_a_shuffled_core_starts_at_its_own_step():
    tasks = dealt(Matmul(m=32, n=256, k=300), k_shuffle=True)
    assert (tasks.first_k // 64).tolist() == [0, 1, 2, 3, 4, 0, 1, 2]


def test_preload_gains_only_where_a_step_fills_a_queue_and_moves_the_same_bytes():
    def run(base_k, preload):
        tiling = Tiling(base_m=128, base_n=128, base_k=base_k, l1_k=512, preload=preload)
        return simulate(Matmul(m=2048, n=2048, k=1024), tiling, l2_state="warm")

    none, step, across = (run(16, preload) for preload in ("none", "step", "tile"))
    assert none.cycles > 1.05 * step.cycles > 1.05**2 * across.cycles
    assert none.l2_bytes == step.l2_bytes == across.l2_bytes
    assert run(128, "tile").cycles == pytest.approx(run(128, "none").cycles, rel=0.01)


@pytest.mark.parametrize(
    ("problem", "fields", "reason"),
    [
        ({}, {"slicing": "runs", "scheduler": "swizzle"}, "needs scheduler = streamk"),
        ({}, {"slicing": "runs", "scheduler": "streamk", "split_k": 3}, "makes it 8"),
        ({}, {"slicing": "steps", "split_k": 9}, "has 8 steps of 64"),
        ({}, {"slicing": "steps", "full_load": "a"}, "cannot go with full_load"),
        ({}, {"dealing": "contiguous", "split_k": 2}, "deal their own"),
        ({}, {"dealing": "launched", "full_load": "a"}, "a block is one tile"),
        ({"epilogue": "gelu"}, {"dealing": "launched"}, "cube cores alone"),
        ({}, {"preload": "tile", "full_load": "b"}, "another stripe"),
        ({}, {"k_shuffle": True, "l1_k_a": 128}, "one L1 depth"),
        ({"dtype": "mxfp8"}, {"k_shuffle": True, "base_k": 64}, "no scales along K"),
    ],
)
def test_refusals(problem, fields, reason):
    with pytest.raises(InputError, match=reason):
        simulate(Matmul(m=64, n=64, k=512, **problem), Tiling(**TILE | fields))
