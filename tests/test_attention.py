"""The manual's flash attention, against float64 and against the vendor's published timings."""

import runpy

import ml_dtypes
import numpy as np
import pytest

from perfmodel import execute_kernel, simulate_kernel
from perfmodel.timing.clock import time_program

# falite_v11 on a 950PR, at a length of 131072: hicann/cann-samples, flash_attn_lite_story.
MEASURED_US = 10618.9


@pytest.fixture
def attention(examples):
    assert len((examples / "attention.py").read_text("utf-8").splitlines()) < 150
    return runpy.run_path(str(examples / "attention.py"))["attention_kernel"]


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_values_meet_the_vendor_s_rule_with_no_hazard(attention, depth):
    length = 7 * 128
    arrays = np.random.default_rng(depth).normal(size=(3, length, 128)).astype(ml_dtypes.bfloat16)
    q, k, v = arrays.astype(np.float64)
    scores = np.where(np.tri(length, dtype=bool), q @ k.T / np.sqrt(128), -np.inf)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    reference = weights @ v / weights.sum(axis=1, keepdims=True)
    found = execute_kernel(attention(length, depth, cores=2), q=q, k=k, v=v)["o"]
    assert (abs(found.astype(np.float64) - reference) <= 0.004 * (1 + abs(reference))).all()


def test_depth_4_is_within_a_tenth_of_the_card(attention):
    assert time_program(attention(131072).program()).time_us == pytest.approx(MEASURED_US, rel=0.1)


def test_depths_rank_as_on_the_card(attention):
    single, three, four = (simulate_kernel(attention(4096, d, cores=2)).time_us for d in (1, 3, 4))
    assert single > 2 * three
    assert three > four
