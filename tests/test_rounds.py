"""The link pipe in users' own kernels: its times, its values and its hazards."""

import numpy as np
import pytest

from perfmodel import (
    InputError,
    Kernel,
    check_kernel,
    execute_kernel,
    load_hardware,
    simulate_kernel,
)

ROWS, COLUMNS = 512, 1024
SHARE = ROWS * COLUMNS * 2


def one_round(kind, ranks, hw="950PR", rows=ROWS, columns=COLUMNS, dtype="fp16"):
    kernel = Kernel(hw)
    sent = ranks if kind in ("reduce_scatter", "all_to_all") else 1
    received = ranks if kind in ("all_gather", "all_to_all") else 1
    x = kernel.tensor("x", (sent * rows, columns), dtype)
    y = kernel.tensor("y", (received * rows, columns), dtype, role="output")
    getattr(kernel.link(ranks), kind)(y[:rows, :], x[:rows, :])
    return kernel


@pytest.mark.parametrize("kind", ["all_gather", "reduce_scatter", "all_to_all", "all_reduce"])
@pytest.mark.parametrize(("soc", "ranks"), [("950PR", 2), ("950DT", 8), ("910B2", 4)])
def test_a_round_on_a_mesh_takes_its_fixed_cost_and_one_share(kind, soc, ranks):
    links = load_hardware(soc).links
    engine, rate = getattr(links, links.mesh.engine), links.mesh.rate * links.mesh.efficiency
    phases, share = (2, SHARE / ranks) if kind == "all_reduce" else (1, SHARE)
    report = simulate_kernel(one_round(kind, ranks, soc))
    expected = phases * (engine.round + 1e6 * share / rate)
    assert report.time_us - report.launch_us == pytest.approx(expected, abs=0.002)
    assert report.bound == "link"


@pytest.mark.parametrize("soc", ["950PR", "910_93"])
def test_a_switch_shares_its_ports_among_the_peers(soc):
    links, alone = load_hardware(soc).links, simulate_kernel(Kernel(soc)).launch_us
    rate = links.switch.ports * links.switch.rate * links.switch.efficiency
    expected = links.ai_cpu.kernel + links.ai_cpu.round + 1e6 * 15 * SHARE / rate
    report = simulate_kernel(one_round("all_gather", 16, soc))
    assert report.time_us - alone == pytest.approx(expected, abs=0.002)


def test_a_round_is_no_faster_than_hbm():
    hw = load_hardware("950PR", {"hbm.bandwidth": "20 GB/s"})
    report = simulate_kernel(one_round("all_to_all", 4, hw))
    in_hbm = 1e6 * 4 * SHARE / (20e9 * hw.hbm.efficiency)
    assert report.hbm_bytes == 4 * SHARE
    assert report.time_us - report.launch_us == pytest.approx(
        hw.links.ccu.round + in_hbm, rel=0.002
    )
    assert report.bound == "hbm"


def doubled_gather(commits=True, waits=True, wait_first=False):
    """Core 0 doubles x into a workspace, the ranks gather that, and core 1 copies it out."""
    kernel = Kernel("950PR", cores=2)
    x = kernel.tensor("x", (4, 16), "fp32")
    own = kernel.tensor("own", (4, 16), "fp32", role="workspace")
    every = kernel.tensor("every", (12, 16), "fp32", role="workspace")
    y = kernel.tensor("y", (12, 16), "fp32", role="output")
    ub = kernel.buffer("ub", "ub", (12, 16), "fp32")
    round = kernel.link(3).all_gather(every[:4, :], own[:, :])
    sender, reader = kernel.vector(0), kernel.vector(2)
    if wait_first:
        sender.wait_round("mte2", round)
    sender.copy(ub[0], x[:, :])
    for step, (source, destination) in enumerate((("mte2", "vector"), ("vector", "mte3"))):
        sender.set_flag(source, destination)
        sender.wait_flag(source, destination)
        if step == 0:
            sender.vector(lambda v: 2 * v, ub[:4, :], ub[:4, :])
    sender.copy(own[:, :], ub[0])
    if commits:
        sender.commit("mte3", round)
    if waits:
        reader.wait_round("mte2", round)
    reader.copy(ub[0], every[:, :])
    reader.set_flag("mte2", "mte3")
    reader.wait_flag("mte2", "mte3")
    reader.copy(y[:, :], ub[0])
    return kernel


def test_a_kernel_runs_on_every_rank():
    x = np.random.default_rng(0).standard_normal((3, 4, 16), np.float32)
    y = execute_kernel(doubled_gather(), x=x)["y"]
    assert (y == 2 * x.reshape(12, 16)).all() and y.shape == (3, 12, 16)
    assert np.isnan(execute_kernel(doubled_gather(waits=False), check=False, x=x)["y"]).all()
    with pytest.raises(InputError, match=r"x has the shape \(4, 16\).*3 ranks"):
        execute_kernel(doubled_gather(), x=x[0])


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ({"waits": False}, "race", "on every in GM"),
        ({"commits": False}, "race", "on own in GM"),
        ({"wait_first": True}, "deadlock", "a commit of round 0 is never reached"),
    ],
)
def test_the_checker_covers_rounds(fault, kind, words):
    assert check_kernel(doubled_gather()) == []
    hazard = check_kernel(doubled_gather(**fault))[0]
    assert hazard.kind == kind and words in hazard.message
    assert kind == "deadlock" or "LINK `round 0: all_gather" in hazard.message
    assert "test_rounds.py:" in hazard.message


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_what_each_kind_of_round_moves(ranks):
    x = np.random.default_rng(ranks).integers(-9, 9, (ranks, ranks, 2, 5), np.int32)
    expected = {
        "all_gather": (x[:, 0], np.broadcast_to(x[:, 0], x.shape)),
        "all_reduce": (x[:, 0], np.broadcast_to(x[:, 0].sum(0), (ranks, 2, 5))),
        "reduce_scatter": (x, x.sum(0)),
        "all_to_all": (x, x.swapaxes(0, 1)),
    }
    for kind, (given, wanted) in expected.items():
        kernel = one_round(kind, ranks, rows=2, columns=5, dtype="int32")
        result = execute_kernel(kernel, x=given.reshape(ranks, -1, 5))["y"]
        assert np.array_equal(result, wanted.reshape(ranks, -1, 5)), kind


def test_bad_rounds_are_refused():
    kernel = Kernel("910B1")
    x, y = kernel.tensor("x", (8, 8), "fp16"), kernel.tensor("y", (8, 8), "int8", role="output")
    with pytest.raises(InputError, match="ranks = 16: the links of 910B1 join at most 8"):
        kernel.link(16)
    link = kernel.link(4)
    for message, call in {
        "reaches outside": lambda: link.all_gather(x[:4, :], x[:4, :]),
        "would overlap": lambda: link.all_gather(x[:2, :], x[:2, :], stride=1),
        "same extents and type": lambda: link.all_reduce(y[:, :], x[:, :]),
        "the links sum": lambda: link.all_reduce(y[:, :], y[:, :]),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    kernel.cube().wait_round("mte2", 0)
    with pytest.raises(InputError, match="round = 0: the kernel queues 0"):
        kernel.program()
