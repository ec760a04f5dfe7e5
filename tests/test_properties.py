"""What must hold for every problem and tiling, over seeded draws from all features together."""

import random
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from draws import draw_problem, draw_tiling, other_operator, quantise_weights

from perfmodel import InputError, Matmul, Tiling, explain, load_hardware, simulate
from perfmodel.hazards.check import find_hazards
from perfmodel.problem.tiling import Scheduler
from perfmodel.program import isa
from perfmodel.targets.default import tile
from perfmodel.timing.clock import time_program
from perfmodel.timing.records import NEVER

HW = load_hardware("950PR")


def drawn(seed, largest=330, **options):
    """The report of the first tiling drawn that is not refused."""
    rng = random.Random(seed)
    soc = rng.choice(["950PR", "950PR", "950DT", "910B2"])
    problem = draw_problem(rng, soc, largest)
    if seed % 4 == 3:
        problem = quantise_weights(rng, problem, soc)
    if seed % 3 == 1:
        problem = other_operator(rng, problem, soc)
    for _ in range(20):
        tiling = draw_tiling(rng, problem)
        try:
            return simulate(problem, tiling, soc, **options)
        except InputError:
            assert tiling.given(), "the default tiler must suit every problem"
    raise AssertionError("twenty tilings in a row were refused")


@pytest.mark.parametrize("seed", range(400))
def test_values_equal_numpy_and_no_hazard_is_found(seed):
    verify = drawn(seed, verify=True).verify
    assert (verify.hazards, verify.error_ratio, verify.passed) == ([], 0, True)


@pytest.mark.parametrize("seed", range(1000, 1300))
def test_timing_laws(seed):
    r = drawn(seed, largest=2000)
    p, hw = r.problem, r.hw
    assert all(r.tiling[name] == value for name, value in r.given.given().items())
    assert simulate(Matmul(**p), Tiling(**r.tiling), hw).cycles == r.cycles

    weights = sum(map(bool, p.group_sizes)) if p.split_on == "m" else p.batch_b
    weights *= not p.syrk
    compulsory = (p.batch_a * p.m * p.a_type.bits + weights * p.n * p.b_type.bits) * p.k / 8
    untouched = p.group_sizes.count(0) if p.accumulate and p.split_on == "k" else 0
    c_bytes = (p.planes[2] - untouched) * p.m * p.c_columns * p.c_type.bits / 8
    assert r.hbm_bytes >= compulsory + c_bytes * p.reads_c
    assert r.l2_bytes >= compulsory + c_bytes
    assert r.time_us - r.launch_us >= p.flops / r.peak_tflops / 1e6
    assert r.time_us - r.launch_us >= r.hbm_bytes / hw.hbm.bandwidth * 1e6
    shares = (r.mac_utilization, r.core_utilization, r.l2_hit_rate)
    assert all(0 <= share <= 1 for share in shares)
    assert all(pipe.busy_us <= r.time_us for pipe in r.pipes.values())


@pytest.mark.parametrize("seed", range(2000, 2100))
def test_recording_changes_nothing_and_the_critical_path_is_whole(seed):
    r = drawn(seed, largest=700)
    recorded = time_program(r.program, record=(0, NEVER))
    assert recorded.end == r.timing.end
    assert recorded.events["busy"].sum() == r.timing.cores["busy"].sum()
    path = explain(r).critical_path
    assert min(path.values()) >= 0
    assert sum(path.values()) == pytest.approx(1, abs=1e-9)


def test_every_field_and_scheduler_is_drawn():
    rng = random.Random(0)
    tilings = [draw_tiling(rng, draw_problem(rng)).given() for _ in range(1000)]
    assert set().union(*tilings) == set(Tiling.model_fields) - {"comm_blocks"}
    assert {tiling.get("scheduler") for tiling in tilings} == {None, *get_args(Scheduler)}


@pytest.mark.parametrize("seed", range(3000, 3300))
def test_the_tiler_s_own_cuts_give_way_to_a_given_way_of_dealing(seed):
    rng = random.Random(seed)
    problem = draw_problem(rng, largest=3000)
    problem = quantise_weights(rng, problem) if seed % 3 == 0 else problem
    ways = [{"slicing": "steps"}] * (problem.split_on != "k")
    ways += [{"scheduler": name} for name in ("halved", "spread") if problem.split_on == "m"]
    for way in ways:
        assert way.items() <= dict(tile(problem, Tiling(**way), HW).plan.tiling).items()


def test_bytes_are_conserved():
    m, n, k = 1000, 1500, 700
    r = simulate(Matmul(m=m, n=n, k=k), Tiling(base_m=128, base_n=256, tail_split=False))
    assert r.hbm_bytes == 2 * (m + n) * k
    assert r.l2_bytes == 2 * (m * k * 6 + n * k * 8 + m * n)


@pytest.mark.parametrize(
    ("problem", "tiling"),
    [
        ({"bias": True}, {"unit_flag": True}),
        ({}, {"unit_flag": False, "l1_buffers": 3, "l0_buffers": 1, "l0c_buffers": 2}),
        ({"dtype": "mxfp8", "epilogue": "gelu"}, {"full_load": "a", "scale_l1_k": 128}),
        ({"epilogue": "add"}, {"split_k": 2}),
        ({"dtype": "int8", "descale": "per_channel"}, {"output": "gm"}),
        ({"dtype": "fp8", "descale": "per_block"}, {}),
        ({"b_dtype": "int4", "antiquant": "per_group", "trans_b": True}, {"l1_k_b": 128}),
        ({"a_dtype": "mxfp8", "b_dtype": "mxfp4"}, {}),
    ],
)
def test_removing_any_one_wait_is_caught(problem, tiling):
    tiling = Tiling(base_m=32, base_n=32, base_k=64, l1_k=64, cores_used=2, **tiling)
    program = simulate(Matmul(m=64, n=128, k=256, **problem), tiling).program
    assert find_hazards(program) == []
    waits = np.flatnonzero(program.instructions[:, isa.OP] >= isa.WAIT_FLAG)
    assert len(waits) > 20
    for row in waits:
        routines = program.routines - (program.routines > row)
        broken = replace(
            program,
            instructions=np.delete(program.instructions, row, axis=0),
            routines=routines,
            instruction_count=int(np.diff(routines)[program.call_routines].sum()),
        )
        assert find_hazards(broken), f"removing instruction {row} went unseen"
