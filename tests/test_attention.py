"""The manual's flash attention, against float64 and against the vendor's published timings."""

import csv
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from perfmodel import execute_kernel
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


def test_nothing_is_fitted_to_the_timings():
    assert not any("falite" in path.read_text("utf-8") for path in published_files())


def test_the_kept_timings_are_the_published_ones(shared):
    assert rows_of(TIMINGS).items() <= rows_of(shared / "silicon" / "attention.csv").items()
