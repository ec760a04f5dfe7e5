"""Loops survive in a program, and mean exactly what the same passes written out mean."""

import random

import numpy as np
import pytest

from perfmodel import Kernel, Matmul, Tiling, simulate
from perfmodel.hazards.check import find_hazards
from perfmodel.program import isa, walk
from perfmodel.program.listing import describe_instruction, listing
from perfmodel.program.scalars import Span, maximum, minimum
from perfmodel.timing.clock import time_program

CONDITIONS = (
    lambda x, n: x >= 0,
    lambda x, n: x == n,
    lambda x, n: x < n,
    lambda x, n: x > 3 * n,
    lambda x, n: x % (n % 5 + 1) == 0,
    lambda x, n: (x // 32) % 3 == 1,
    lambda x, n: x * x < 9 * n * n,
)
COLUMNS = (
    lambda x, n: x,
    lambda x, n: 3 * x + n,
    lambda x, n: x // 48,
    lambda x, n: x - x // 64 * 64,
    lambda x, n: x % 96 + x,
    lambda x, n: minimum(x, n),
    lambda x, n: maximum(x, n),
    lambda x, n: 9000 - x,
)


def written_out(body, total, size):
    return [Span(start, min(size, total - start)) for start in range(0, total, size)]


def random_kernel(seed, repeat):
    """Loads and vector work under random conditions, in a loop that may hold another."""
    rng = random.Random(seed)
    kernel = Kernel("950PR", cores=2)
    x = kernel.tensor("x", (64, 40000), "fp32")
    tile = kernel.buffer("tile", "ub", (8, 64), "fp32", slots=4)
    counter = kernel.counter(rng.randint(1, 4))
    statements = [
        (rng.choice(CONDITIONS), rng.choice(COLUMNS), 16 * rng.randint(0, 60), rng.random())
        for _ in range(rng.randint(1, 3))
    ]
    total, inner = rng.randint(100, 2400), rng.choice([1, 1, 2, 20])
    body = kernel.vector([0, 1, 2, 0])
    row = body.argument(np.array([0, 8, 16, 24]))
    for step in repeat(body, total // inner, 16):
        for part in repeat(body, inner, 1):
            position = step.offset + 16 * part.offset
            for condition, column, n, chance in statements:
                with body.when(condition(position, n)):
                    slot = body.advance(counter) if chance < 0.7 else 0
                    body.copy(tile.at(0, 0, slot), x.view(8, step.size, row, column(position, n)))
                    body.set_flag("mte2", "vector", slot)
                    body.wait_flag("mte2", "vector", slot)
                    body.vector(np.exp, tile[slot], tile[slot])
                    if chance < 0.5:  # this wait joins the copy that begins the next pass
                        body.set_flag("vector", "mte2")
                        body.wait_flag("vector", "mte2")
    return kernel.program()


def instructions_run(program):
    for call, routine in enumerate(program.call_routines):
        row, turn = program.routines[routine], 0
        while row < program.routines[routine + 1]:
            yield describe_instruction(program, row, call, turn)
            row, turn = walk.following(program.instructions, row, turn)


def test_a_loop_runs_and_takes_the_time_of_its_passes_written_out():
    with_loops = 0
    for seed in range(60):
        looped = random_kernel(seed, lambda body, total, size: body.repeat(total, size))
        plain = random_kernel(seed, written_out)
        with_loops += len(looped.instructions) < len(plain.instructions) / 2
        assert walk.runs(looped).sum() == looped.instruction_count == plain.instruction_count
        if seed % 3 == 0:
            assert list(instructions_run(looped)) == list(instructions_run(plain)), seed
        ours, theirs = time_program(looped), time_program(plain)
        assert (ours.end, ours.counters) == (theirs.end, theirs.counters), seed
        for name in ("busy", "work", "done", "scalar_busy"):
            assert (ours.cores[name] == theirs.cores[name]).all(), (seed, name)
    assert with_loops >= 15


@pytest.mark.parametrize(
    ("problem", "tiling"),
    [
        ({}, {}),
        ({"bias": True}, {"l1_buffers": 3}),
        ({"dtype": "mxfp8"}, {"scale_l1_k": 1024}),
        ({"dtype": "fp8", "descale": "per_block"}, {}),
        ({"trans_a": True}, {"split_k": 2}),
    ],
)
def test_a_program_does_not_grow_with_k(problem, tiling):
    tiling = Tiling(base_m=128, base_n=128, base_k=64, l1_k=256, **tiling)
    small, large = (
        simulate(Matmul(m=128, n=256, k=k, **problem), tiling).timing for k in (3 << 15, 3 << 19)
    )
    assert large.program.instruction_count > 15 * small.program.instruction_count
    assert len(large.program.instructions) == len(small.program.instructions)
    assert len(large.operations) == len(small.operations)


def test_values_hazards_and_the_listing_follow_a_loop():
    tiling = Tiling(base_m=32, base_n=32, base_k=32, l1_k=32)
    report = simulate(Matmul(m=32, n=64, k=1000), tiling, verify=True)
    assert report.program.instructions[:, isa.PASSES].max() > 10
    assert report.verify.passed
    text = "\n".join(listing(report.program))
    assert "for i in range(" in text and "64*i+" in text

    kernel = Kernel("950PR")
    x, body = kernel.tensor("x", (1, 990), "fp32", role="output"), kernel.vector(0)
    y = kernel.tensor("y", (1, 10), "fp32")
    tile = kernel.buffer("tile", "ub", (1, 10), "fp32")
    body.copy(tile.at(), y[:, :])
    body.set_flag("mte2", "mte3")
    body.wait_flag("mte2", "mte3")
    for step in body.repeat(1000, 10):
        body.copy(x.view(1, 10, 0, step.offset), tile.at())
    [hazard] = find_hazards(kernel.program())
    assert hazard.kind == "overflow" and "990:1000" in hazard.message
