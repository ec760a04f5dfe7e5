"""The public builder, and the hazard checker through it."""

import runpy

import numpy as np
import pytest

from perfmodel import (
    HazardError,
    InputError,
    Kernel,
    Ring,
    check_kernel,
    execute_kernel,
    explain,
    simulate_kernel,
)


def kinds(kernel):
    return {hazard.kind for hazard in check_kernel(kernel)}


def scale_rows(barrier=True, function=lambda x: np.tanh(x) * 2):
    """Each vector core transforms its rows; after a barrier it copies out another core's."""
    kernel = Kernel(cores=2)
    x = kernel.tensor("x", (64, 128), "fp32")
    middle = kernel.tensor("middle", (64, 128), "fp32", role="workspace")
    y = kernel.tensor("y", (64, 128), "fp32", role="output")
    tile = kernel.buffer("tile", "UB", (16, 128), "fp32", slots=2)
    body = kernel.vector(range(4))
    own, other = body.argument(np.arange(4) * 16), body.argument(np.arange(4)[::-1] * 16)

    def then(first, second):
        body.set_flag(first, second)
        body.wait_flag(first, second)

    body.copy(tile[0], x.view(16, 128, row=own))
    then("mte2", "vector")
    body.vector(function, tile[0], tile[0])
    then("vector", "mte3")
    body.copy(middle.view(16, 128, row=own), tile[0])
    then("mte3", "mte2")
    if barrier:
        body.barrier("mte2")
    body.copy(tile[1], middle.view(16, 128, row=other))
    then("mte2", "mte3")
    body.copy(y.view(16, 128, row=other), tile[1])
    return kernel


def test_a_vector_kernel_gets_values_time_and_an_explanation():
    x = np.random.default_rng(0).normal(size=(64, 128)).astype(np.float32)
    np.testing.assert_allclose(execute_kernel(scale_rows(), x=x)["y"], np.tanh(x) * 2, rtol=1e-6)
    report = simulate_kernel(scale_rows())
    assert report.l2_bytes == 4 * x.nbytes
    assert sum(explain(report).critical_path.values()) == pytest.approx(1)
    assert "vector" in repr(report)


def test_a_missing_barrier_is_a_race_in_global_memory():
    (hazard, *_) = check_kernel(scale_rows(barrier=False))
    assert hazard.kind == "race"
    assert "on middle in GM" in hazard.message


def test_a_race_that_the_timing_wins_is_still_a_race():
    kernel = Kernel()
    a, l1 = kernel.tensor("a", (16, 16), "fp16"), kernel.buffer("l1", "L1", (16, 16), "fp16")
    l0, big = (
        kernel.buffer("l0", "L0A", (16, 16), "fp16"),
        kernel.buffer("big", "L1", (256, 64), "fp16"),
    )
    filler, core = kernel.buffer("filler", "L0B", (256, 64), "fp16"), kernel.cube(0)
    core.fill(big[0])
    core.set_flag("mte2", "mte1")
    core.wait_flag("mte2", "mte1")
    core.copy(l1[0], a[0])
    for _ in core.repeat(1000, 1):
        core.copy(filler[0], big[0])
    core.copy(l0[0], l1[0])
    assert kinds(kernel) == {"race"}


@pytest.mark.parametrize(
    ("steps", "kind", "words"),
    [
        (["set", "set", "wait", "wait"], "flag", "set while still set"),
        (["set"], "flag", "left set"),
        (["wait"], "deadlock", "no set is left"),
    ],
)
def test_misused_flags(steps, kind, words):
    kernel = Kernel()
    core = kernel.cube(0)
    for step in steps:
        getattr(core, f"{step}_flag")("mte2", "mte1", 3)
    (hazard,) = check_kernel(kernel)
    assert hazard.kind == kind
    assert words in hazard.message


def test_a_cycle_of_waits_names_both_sides():
    kernel = Kernel()
    core = kernel.cube(0)
    core.wait_flag("cube", "mte1")
    core.set_flag("mte1", "cube")
    core.wait_flag("mte1", "cube")
    core.set_flag("cube", "mte1")
    assert all(hazard.message.count("test_kernels.py:") == 2 for hazard in check_kernel(kernel))
    assert kinds(kernel) == {"deadlock"}


def test_a_wait_may_come_before_its_set_unless_the_queue_fills():
    def kernel_with(copies):
        kernel = Kernel()
        l1, l0 = (
            kernel.buffer("l1", "L1", (16, 16), "fp16"),
            kernel.buffer("l0", "L0A", (16, 16), "fp16"),
        )
        core = kernel.cube(0)
        core.fill(l1[0])
        core.wait_flag("mte2", "mte1")
        for _ in range(copies):
            core.copy(l0[0], l1[0])
        core.set_flag("mte2", "mte1")
        return kernel

    assert simulate_kernel(kernel_with(20)).pipes.mte1.busy_us > 0
    assert "past MTE1's full queue of 32" in check_kernel(kernel_with(40))[0].message
    with pytest.raises(HazardError, match="full queue of 32"):
        simulate_kernel(kernel_with(40))


def test_overflows():
    kernel = Kernel()
    a, l1 = kernel.tensor("a", (32, 32), "fp16"), kernel.buffer("l1", "L1", (16, 16), "fp16")
    kernel.cube(0).copy(l1[0], a[0])
    assert "lies outside l1" in check_kernel(kernel)[0].message
    with pytest.raises(InputError, match="L0A needs 131072 bytes, has 65536"):
        kernel.buffer("big", "L0A", (256, 128), "fp16", slots=2)
    kernel.cube(0).set_flag("mte2", "mte1", 8)
    assert "ids are from 0 to 7" in check_kernel(kernel)[0].message


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda k, a, ub: k.cube().copy(ub[0], a[0]),
            "cube core of 910B1 has no copy from GM to UB",
        ),
        (
            lambda k, a, ub: k.cube().fixpipe(ub[0], k.buffer("c", "L0C", (16, 16), "fp32")[0]),
            "no fixpipe from L0C to UB",
        ),
        (lambda k, a, ub: k.vector().set_flag("cube", "mte2"), "a vector core has"),
        (lambda k, a, ub: k.vector().vector(np.sin, ub[0], ub[0]), "sin: the vector unit"),
        (lambda k, a, ub: bool(k.cube().argument([1]) > 0), "use `with body.when"),
        (lambda k, a, ub: (k.cube(5), k.program()), "core 5"),
        (lambda k, a, ub: Ring(k, "mte2", "mte1", 9), "flags.ids is 8"),
    ],
)
def test_mistakes_are_named(mistake, message):
    kernel = Kernel("910B1")
    with pytest.raises(InputError, match=message):
        mistake(
            kernel,
            kernel.tensor("a", (16, 16), "fp32"),
            kernel.buffer("ub", "UB", (16, 16), "fp32"),
        )


def test_an_empty_kernel_costs_its_launch():
    report = simulate_kernel(Kernel())
    assert report.time_us == pytest.approx(report.launch_us, abs=1e-3)
    assert report.to_dict()["bound"] == "launch"


def test_a_python_loop_s_hazard_is_reported_once(examples):
    kernel = runpy.run_path(str(examples / "own_kernel.py"))["matmul_kernel"](2, forget="wait")
    assert [hazard.kind for hazard in check_kernel(kernel)].count("race") == 2  # of A, and of B


def test_a_whole_tensor_is_not_a_box():
    kernel = Kernel()
    a, l1 = kernel.tensor("a", (32, 32), "fp16"), kernel.buffer("l1", "L1", (32, 32), "fp16")
    with pytest.raises(InputError, match=r"such as a\[:, :\]"):
        kernel.cube().copy(l1[0], a)
