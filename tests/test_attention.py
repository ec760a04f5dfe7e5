"""The manual's flash attention, against float64 and against the vendor's published timings."""

import csv
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from perfmodel import Ring, Span, check_kernel, execute_kernel, simulate_kernel
from perfmodel.formats.measurements import published_files
from perfmodel.timing.clock import time_program

TIMINGS = Path(__file__).parents[1] / "benchmarks" / "silicon" / "attention" / "falite.csv"
ROW_OF_DEPTH = {1: "falite-causal-v03", 3: "falite-causal-v10", 4: "falite-causal-v11"}


def rows_of(path):
    return {row["id"]: row for row in csv.DictReader(path.read_text("utf-8").splitlines())}


@pytest.fixture
def attention(examples):
    assert len((examples / "attention.py").read_text("utf-8").splitlines()) < 150
    return runpy.run_path(str(examples / "attention.py"))["attention_kernel"]


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5])
def test_values_meet_the_vendor_s_rule_with_no_hazard(attention, depth):
    length = 7 * 128
    arrays = np.random.default_rng(depth).normal(size=(3, length, 128)).astype(ml_dtypes.bfloat16)
    q, k, v = arrays.astype(np.float64)
    scores = np.where(np.tri(length, dtype=bool), q @ k.T / np.sqrt(128), -np.inf)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    reference = weights @ v / weights.sum(axis=1, keepdims=True)
    found = execute_kernel(attention(length, depth, cores=2), q=q, k=k, v=v)["o"]
    assert (abs(found.astype(np.float64) - reference) <= 0.004 * (1 + abs(reference))).all()


def test_depths_rank_as_on_the_card_and_depth_4_is_within_a_tenth_of_it(attention):
    rows, measured, predicted = rows_of(TIMINGS), {}, {}
    for depth, id in ROW_OF_DEPTH.items():
        measured[depth] = float(rows[id]["duration_us"])
        predicted[depth] = time_program(attention(int(rows[id]["q_len"]), depth).program()).time_us
    assert predicted[1] > predicted[3] > predicted[4]
    assert measured[1] > measured[3] > measured[4]
    assert predicted[4] == pytest.approx(measured[4], rel=0.1)


def serial_cube_task(core, x, tasks, depth):
    """FALite v03 overlaps less than single slots force: a block starts only after the update of
    the last, and V is loaded only once P is in L0."""
    blocks, top = core.argument(tasks + 1), core.argument(tasks * 128)
    p_is_read = Ring(core.kernel, "mte1", "mte2", 1)

    def load(ring, buffer, tensor, first):
        core.copy(buffer[ring.acquire(core)], tensor[Span(first, 128), :])
        ring.publish(core)

    def multiply(to):
        x.l0_ring.publish(core)
        core.mmad(x.l0c[x.l0c_ring.acquire(core)], x.l0a[0], x.l0b[0], init=True)
        x.l0_ring.release(core)
        x.l0c_ring.publish(core)
        core.fixpipe(to[0], x.l0c[0], second=to[0])
        x.l0c_ring.release(core)

    load(x.q_ring, x.l1_q, x.q, top)
    for key in core.repeat(blocks * 128, 128):
        core.wait_signal("mte1", x.increments.free)
        load(x.k_ring, x.l1_k, x.k, key.offset)
        core.copy(x.l0a[x.l0_ring.acquire(core)], x.l1_k[0])
        x.k_ring.release(core)
        core.copy(x.l0b[0], x.l1_q[0], transpose=True)
        x.scores.acquire(core)
        multiply(x.s)
        x.scores.publish(core)
        core.copy(x.l0a[x.l0_ring.acquire(core)], x.l1_p[x.weights.receive(core)], transpose=True)
        x.weights.release(core)
        p_is_read.publish(core)
        load(x.v_ring, x.l1_v, x.v, key.offset)
        core.copy(x.l0b[0], x.l1_v[0])
        x.v_ring.release(core)
        multiply(x.increment)
        x.increments.publish(core)
    x.q_ring.release(core)


def test_a_serial_block_takes_as_long_as_on_the_card(attention, monkeypatch):
    """Every latency of a block lies end to end here, so this tests their sum."""
    monkeypatch.setitem(attention.__globals__, "cube_task", serial_cube_task)
    assert check_kernel(attention(512, 1, cores=2)) == []
    row = rows_of(TIMINGS)["falite-causal-v03"]
    report = simulate_kernel(attention(int(row["q_len"]), 1))
    # v03's vector code is not fused. The vendor's simulator gives 1031 + 516 cycles for a block.
    blocks = np.arange(1, int(row["q_len"]) // 128 + 1)
    slower = (1031 + 516) / 1650 - report.pipes.vector.busy_us * 32 / blocks.sum()
    unfused = report.time_us + slower * blocks[31::32].sum()
    assert unfused == pytest.approx(float(row["duration_us"]), rel=0.1)


def test_nothing_is_fitted_to_the_timings():
    assert not any("falite" in path.read_text("utf-8") for path in published_files())


def test_the_kept_timings_are_the_published_ones(shared):
    assert rows_of(TIMINGS).items() <= rows_of(shared / "silicon" / "attention.csv").items()
