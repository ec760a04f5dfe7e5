"""The way from HBM to L1, against closed forms and the vendor's copy benchmarks."""

import random

import pytest

from perfmodel import Kernel, Matmul, Tiling, load_hardware, simulate, simulate_kernel

HIT, MISS, WINDOW, REQUEST, RATE = 700, 1200, 64 * 1024, 256, 121
HW = load_hardware(
    "950PR",
    {
        **dict.fromkeys(("scalar.issue", "scalar.call", "paths.gm_to_l1.row_cost"), "0 cycles"),
        "paths.gm_to_l1.latency": f"{HIT} cycles",
        "paths.gm_to_l1.plain_efficiency": 1,
        "hbm.latency": f"{MISS - HIT} cycles",
        "hbm.core_rate": f"{RATE} B/cycle",
    },
)


def copies(hw, shape, boxes, cores=1, state="cold", together=False):
    """Load boxes (rows, bytes, row, column) of one matrix. Unless they go `together`, each core
    has a matrix of its own."""
    kernel = Kernel(hw, cores)
    source = kernel.tensor("x", (1 if together else cores, *shape), "int8")
    buffer = kernel.buffer("to", "l1", (128, 2048), "int8")
    for core in range(cores):
        body = kernel.cube([core])
        for box in boxes:
            body.copy(buffer.at(), source.view(*box, 0 if together else core))
    return simulate_kernel(kernel, state)


def cycles(report):
    return (report.time_us - report.launch_us) * report.hw.cores.clock


@pytest.mark.parametrize(("state", "latency"), [("warm", HIT), ("cold", MISS)])
@pytest.mark.parametrize(("width", "held"), [(128, REQUEST), (256, 256), (512, 512)])
def test_a_stream_takes_a_latency_for_each_window_of_requests(state, latency, width, held):
    def time(loads):
        boxes = [(128, width, 128 * load, 0) for load in range(loads)]
        return cycles(copies(HW, (8192, 1024), boxes, state=state))

    assert time(64) - time(32) == pytest.approx(32 * 128 * held / WINDOW * latency, abs=2)


@pytest.mark.parametrize(("layout", "share"), [("ND", 0.5), ("NZ", 1)])
def test_rows_that_become_fractals_keep_less_of_the_window_in_flight(layout, share):
    def time(loads):
        kernel = Kernel(HW.with_values({"paths.gm_to_l1.plain_efficiency": 0.5}))
        source = kernel.tensor("x", (8192, 512), "int8", layout)
        buffer, body = kernel.buffer("to", "l1", (128, 512), "int8"), kernel.cube()
        for load in range(loads):
            body.copy(buffer.at(), source.view(128, 512, 128 * load))
        return cycles(simulate_kernel(kernel, "warm"))

    assert time(64) - time(32) == pytest.approx(32 * HIT / share, abs=2)


@pytest.mark.parametrize(("in_order", "held"), [(True, MISS), (False, HIT)])
def test_hits_behind_a_miss_keep_their_places_as_long_if_the_window_is_in_order(in_order, held):
    hw = HW.with_values({"paths.gm_to_l1.in_order": in_order})

    def time(pairs):  # half a window that misses, then half a window that hits
        rows = [row for pair in range(pairs) for row in (64 * (pair + 1), 0)]
        return cycles(copies(hw, (8192, 1024), [(64, 512, row, 0) for row in rows]))

    assert time(64) - time(32) == pytest.approx(32 * (MISS + held) / 2, rel=1e-3)


@pytest.mark.parametrize(("state", "passes"), [("warm", 1), ("cold", 1.5)])
def test_a_miss_takes_l2_s_time_again_to_be_filled(state, passes):
    hw = HW.with_values({"l2.read_bandwidth": "0.66 TB/s", "l2.fill_cost": 0.5})  # 400 B a cycle

    def time(loads):
        boxes = [(128, 1024, 128 * load, 0) for load in range(loads)]
        return cycles(copies(hw, (4096, 1024), boxes, 16, state))

    assert time(16) - time(8) == pytest.approx(16 * 8 * 128 * 1024 * passes / 400, rel=0.01)


@pytest.mark.parametrize("order", [1, -1])
def test_loads_that_fit_one_window_share_one_latency(order):
    boxes = [(128, 128, 0, 0), (16, 1024, 128, 0)][::order]
    report = copies(HW, (256, 1024), boxes)
    assert cycles(report) == pytest.approx(MISS + 2 * 16384 / RATE, abs=2)


def test_cores_that_read_the_same_lines_all_wait_as_for_a_miss():
    boxes = [(128, 512, 128 * load, 0) for load in range(32)]
    alone, shared = (copies(HW, (4096, 1024), boxes, cores, together=True) for cores in (1, 4))
    assert shared.hbm_bytes == alone.hbm_bytes
    for core in shared.cores:
        assert core.busy_us.mte2 == pytest.approx(alone.pipes.mte2.busy_us, rel=0.05)


@pytest.mark.parametrize(
    ("soc", "mib", "least", "most"),
    [
        ("950PR", 60, 1, 1),
        ("950PR", 72, 0.85, 0.99),
        ("950PR", 128, 0.4, 0.6),
        ("950PR", 288, 0, 0.08),
        ("910B1", 72, 1, 1),
        ("910B1", 288, 0, 0),
    ],
)
def test_hits_fade_as_a_cyclic_read_outgrows_l2(soc, mib, least, most):
    boxes = [(128, 1024, 128 * load, 0) for load in range(8 * mib)]
    report = copies(load_hardware(soc), (1024 * mib, 1024), boxes, state="warm")
    assert least <= report.l2_hit_rate <= most


@pytest.mark.parametrize(
    ("soc", "width", "pitch", "tb_per_s"),
    [
        ("910B1", 2048, 24576, 1.49),
        ("910B1", 512, 24576, 1.41),
        ("910B1", 512, 24578, 0.71),
        ("950PR", 512, 24576, 1.61),
        ("950PR", 512, 24578, 1.49),
    ],
)
def test_all_cores_stream_rows_at_the_published_rates(soc, width, pitch, tb_per_s):
    hw = load_hardware(soc, {"hbm.efficiency": 1.0} if soc == "950PR" else {})
    boxes = [(64, width, row, at) for row in (0, 64) for at in range(0, 24576, width)]
    report = copies(hw, (128, pitch), boxes, hw.cores.cube)
    rate = hw.cores.cube * 128 * 24576 / (report.time_us - report.launch_us) / 1e6
    assert rate == pytest.approx(tb_per_s, rel=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_a_larger_window_is_never_slower_on_one_core(seed):
    rng = random.Random(seed)
    problem = Matmul(**{side: rng.randint(1, 900) for side in "mnk"}, trans_b=seed % 2)
    tiling = simulate(problem, Tiling(cores_used=1)).tiling
    times = [
        simulate(problem, tiling, HW.with_values({"paths.gm_to_l1.in_flight": size})).cycles
        for size in ("8 KiB", "64 KiB", "1 MiB")
    ]
    assert times[0] > times[1] >= times[2]


@pytest.mark.parametrize("overlap", [1, 0])
def test_hbm_stays_busy_while_every_core_loads_what_hits_if_loads_overlap(overlap):
    hw, steps = load_hardware("950PR", {"paths.gm_to_l1.overlap": overlap}), 32
    kernel = Kernel(hw, hw.cores.cube)
    hits = kernel.tensor("a", (64, 512), "int8")
    misses = kernel.tensor("b", (hw.cores.cube, 128 * steps, 512), "int8")
    buffer = kernel.buffer("to", "l1", (128, 512), "int8")
    for core in range(hw.cores.cube):
        body = kernel.cube([core])
        for step in range(steps):
            body.copy(buffer.at(), misses.view(128, 512, 128 * step, 0, core))
            body.copy(buffer.at(), hits.view(64, 512))
    report = simulate_kernel(kernel, "a_warm")
    streaming = report.hbm_bytes / hw.per_cycle(hw.hbm.bandwidth * hw.hbm.efficiency)
    idle = (1 - overlap) * steps * 64 * 512 / RATE
    assert cycles(report) == pytest.approx(streaming + idle, rel=0.03)


def test_a_core_that_comes_later_waits_only_for_what_is_left_of_a_miss():
    def wait(head_start):
        kernel = Kernel(HW, 2)
        hits, source = (kernel.tensor(name, (128, 512), "int8") for name in "ab")
        buffer = kernel.buffer("to", "l1", (128, 512), "int8")
        kernel.cube([0]).copy(buffer.at(), source.view(16, 512))
        follower = kernel.cube([1])
        follower.copy(buffer.at(), hits.view(head_start, 512))
        follower.copy(buffer.at(), source.view(16, 512))
        alone = (head_start + 16) * 512 / RATE + HIT
        return (simulate_kernel(kernel, "a_warm").cores[1].finish_us - start) * 1650 - alone

    start = simulate_kernel(Kernel(HW, 2)).launch_us
    assert wait(16) - wait(64) == pytest.approx(48 * 512 / RATE, abs=5)
    assert wait(16) == pytest.approx(MISS - HIT - 16 * 512 / RATE, abs=5)


@pytest.mark.parametrize("width", [128, 256])
def test_a_row_takes_a_whole_request_of_l2_s_time(width):
    hw = load_hardware("950PR", {"l2.read_bandwidth": "4 TB/s"})
    boxes = [(128, width, 128 * load, 0) for load in range(128)]
    report = copies(hw, (128 * 128, 1024), boxes, hw.cores.cube, "warm", together=True)
    rate = hw.cores.cube * 128 * 128 * width / cycles(report)
    assert rate == pytest.approx(hw.per_cycle(4e12) * width / REQUEST, rel=0.02)


def test_an_atomic_add_fetches_what_it_adds_to():
    problem = Matmul(m=1024, n=1024, k=256, dtype="mxfp8", c_dtype="fp32")
    plain, added = (simulate(problem.replace(accumulate=on)) for on in (False, True))
    assert added.hbm_bytes - plain.hbm_bytes == pytest.approx(1024 * 1024 * 4, rel=0.01)
