"""Each pipe and each feature against a closed form from the spec."""

import pytest

from perfmodel import Matmul, Tiling, load_hardware, simulate

# No launch, latency or issue cost, so that rates alone decide.
ZERO = "0 cycles"
BARE = {
    **dict.fromkeys(("launch.dispatch", "launch.lean", "launch.vector_cores"), "0 us"),
    "paths.gm_to_l1.plain_efficiency": 1,
    **dict.fromkeys(("cube.latency", "cube.overhead", "hbm.latency", "flags.latency"), ZERO),
    **dict.fromkeys(("scalar.issue", "scalar.call", "vector.call_overhead"), ZERO),
    **dict.fromkeys(("flags.cross_core_latency", "paths.gm_to_l1.row_cost"), ZERO),
    **{f"paths.{path}.floor": ZERO for path in ("gm_to_l1", "l0c_to_gm", "ub_to_gm")},
    **{
        key: ZERO for key in load_hardware().entries if key.startswith("paths") and "latency" in key
    },
}
HW = load_hardware("950PR", BARE)
TILE = Tiling(base_m=256, base_n=256, base_k=64, l1_k=256, cores_used=1)


def cycles(report, pipe):
    return report.pipes[pipe].busy_us * report.hw.cores.clock


def warm(problem, tiling=TILE, hw=HW):
    return simulate(problem, tiling, hw, l2_state="warm")


def test_each_pipe_of_the_cube_core():
    r = warm(Matmul(m=256, n=256, k=1024), TILE.replace(unit_flag=False))
    assert cycles(r, "cube") == pytest.approx(256 * 256 * 1024 / 4096)
    assert cycles(r, "mte1") == pytest.approx(2 * 256 * 1024 * 2 / 256)
    assert cycles(r, "mte2") == pytest.approx(2 * 256 * 1024 * 2 / HW.paths.gm_to_l1.rate, rel=1e-4)
    assert cycles(r, "fixpipe") == pytest.approx(256 * 256 * 2 / HW.paths.l0c_to_gm.rate, rel=1e-4)


def test_vector_pipes_and_the_scalar_unit():
    hw = HW.with_values({"scalar.issue": "7 cycles"})
    plain = warm(Matmul(m=256, n=256, k=1024), hw=hw)
    assert cycles(plain, "scalar") == pytest.approx(7 * plain.instructions)
    r = warm(Matmul(m=256, n=256, k=1024, epilogue="gelu"))
    # Six simple operations and a cast at 64 a cycle, exp and divide at 16, on two ports.
    assert cycles(r, "vector") == pytest.approx(128 * 256 * (7 / 64 + 2 / 16) / 2)
    both = 256 * 256 * 2 / HW.paths.ub_to_gm.rate
    assert both / 2 <= cycles(r, "mte3") <= both


@pytest.mark.parametrize(
    ("dtype", "rate"),
    [("bf16", 4096), ("hf32", 2048), ("fp32", 256), ("int8", 8192), ("mxfp4", 16384)],
)
def test_the_cube_pads_to_fractals_and_runs_at_each_type_s_rate(dtype, rate):
    r = warm(Matmul(m=17, n=33, k=128, dtype=dtype), Tiling(base_m=32, base_n=48, unit_flag=False))
    assert cycles(r, "cube") == pytest.approx(32 * 48 * 128 / rate)


def test_a_single_buffer_shows_the_latency_that_two_hide():
    hw = HW.with_values(
        {"paths.gm_to_l1.latency": "500 cycles", "paths.gm_to_l1.in_flight": "1 MiB"}
    )
    load, move, mmad = 2 * 256 * 64 * 2 / hw.paths.gm_to_l1.rate, 256, 1024

    def step(**buffers):
        tiling = TILE.replace(l1_k=64, **buffers)
        long, short = (warm(Matmul(m=256, n=256, k=k), tiling, hw).cycles for k in (8192, 4096))
        return (long - short) / 64

    assert step(l1_buffers=1) == pytest.approx(load + 500 + move, abs=0.1)
    assert step(l1_buffers=2) == pytest.approx(mmad, abs=0.1)
    assert step(l1_buffers=2, l0_buffers=1) == pytest.approx(move + mmad, abs=0.1)


def test_the_unit_flag_hides_the_write_out():
    problem, write = Matmul(m=256, n=1024, k=1024), 256 * 256 * 2 / HW.paths.l0c_to_gm.rate
    on, off = (warm(problem, TILE.replace(unit_flag=flag)).cycles for flag in (True, False))
    assert off - on == pytest.approx(3 * write + 1024, abs=2)


def test_cores_share_hbm_and_l2():
    decode = simulate(Matmul(m=16, n=8192, k=8192, trans_b=True), Tiling(base_m=16, base_n=256), HW)
    rate = HW.hbm.bandwidth * HW.hbm.efficiency
    assert decode.bound == "hbm"
    assert decode.time_us == pytest.approx(8192 * 8192 * 2 / rate * 1e6, rel=0.03)
    slow = HW.with_values({"l2.read_bandwidth": "1 TB/s"})
    r = warm(Matmul(m=2048, n=2048, k=8192), TILE.replace(cores_used=32), slow)
    assert r.bound == "l2"
    assert r.time_us == pytest.approx(64 * 512 * 8192 * 2 / 1e6, rel=0.02)


def test_l2_capacity_write_back_and_bypass():
    problem, inputs = Matmul(m=2048, n=2048, k=2048), 2 * 2048 * 2048 * 2
    states = {
        state: simulate(problem, l2_state=state).hbm_bytes for state in ("cold", "a_warm", "warm")
    }
    assert states == {"cold": inputs, "a_warm": inputs // 2, "warm": 0}
    tiling = Tiling(base_m=256, base_n=256, l2_bypass="b")
    assert simulate(problem, tiling).hbm_bytes == inputs // 2 * (1 + 8)
    small = load_hardware("950PR", {"l2.capacity": "8 MiB", "l2.usable": 1})
    r = simulate(Matmul(m=4096, n=4096, k=64), hw=small)
    assert r.timing.counters["evicted_bits"] / 8 == pytest.approx((32 - 8) * 2**20, rel=0.05)


def test_unaligned_rows_of_c_are_slow_unless_they_go_through_ub():
    def time(n, output):
        return simulate(
            Matmul(m=2048, n=n, k=256, c_dtype="fp32"),
            Tiling(base_m=256, base_n=256, output=output),
        ).time_us

    assert time(2038, "direct") > 1.3 * time(2048, "direct")
    assert time(2038, "ub") < 1.1 * time(2048, "ub")


def test_mx_adds_its_scale_loads():
    tiling = TILE.replace(base_k=256, l1_k=512, scale_l1_k=4096, unit_flag=False)
    r = warm(Matmul(m=256, n=256, k=4096, dtype="mxfp4", trans_b=True), tiling)
    data, scales = 512 * 4096 / 2, 512 * 4096 / 32
    assert cycles(r, "cube") == pytest.approx(256 * 256 * 4096 / 16384)
    assert cycles(r, "mte1") == pytest.approx(data / 256 + scales / 32)
    assert cycles(r, "mte2") == pytest.approx((data + scales) / HW.paths.gm_to_l1.rate, rel=1e-4)


@pytest.mark.parametrize("side", "ab")
def test_a_full_load_reads_its_operand_once_for_each_core(side):
    m, n = (64, 8192) if side == "a" else (8192, 64)
    tiling = Tiling(base_m=64, base_n=64, full_load=side, cores_used=8)
    r = simulate(Matmul(m=m, n=n, k=512), tiling)
    assert r.l2_bytes == 2 * 512 * (8 * 64 + 8192) + 2 * m * n


def test_an_epilogue_hides_behind_the_cube_or_shows():
    def per_tile(k):
        tiling = Tiling(
            base_m=128, base_n=256, base_k=64, l0c_buffers=2, ub_buffers=2, cores_used=1
        )
        many, few = (
            warm(Matmul(m=128, n=n, k=k, epilogue="gelu"), tiling).cycles for n in (8192, 4096)
        )
        return (many - few) / 16

    assert per_tile(1024) == pytest.approx(128 * 256 * 1024 / 4096, abs=1)
    assert per_tile(64) == pytest.approx(64 * 256 * (7 / 64 + 2 / 16) / 2, abs=1)


def test_groups_cost_their_tiles():
    tiling = Tiling(base_m=64, base_n=128, cores_used=1, unit_flag=False)
    r = warm(Matmul(groups=[100, 0, 17, 64], n=128, k=256), tiling)
    assert cycles(r, "cube") == pytest.approx((64 + 48 + 32 + 64) * 128 * 256 / 4096)
    assert r.l2_bytes == 2 * (181 * 256 + 4 * 128 * 256 + 181 * 128)


def test_streamk_with_nothing_to_split_is_data_parallel():
    problem, tiling = Matmul(m=2048, n=1024, k=1024), TILE.replace(cores_used=32)
    streamk = simulate(problem, tiling.replace(scheduler="streamk"))
    assert (streamk.cycles, streamk.tiling.split_k) == (simulate(problem, tiling).cycles, 1)


def test_launch_costs():
    hw = load_hardware()
    problem, launch = Matmul(m=2048, n=1024, k=64), hw.launch
    assert simulate(problem).launch_us == pytest.approx(launch.dispatch + launch.lean)
    assert simulate(problem, launch="library").launch_us == pytest.approx(
        launch.dispatch + launch.library
    )
    assert simulate(problem, launch="first").launch_us == pytest.approx(
        launch.dispatch + launch.first
    )
    half = simulate(problem, Tiling(cores_used=16)).launch_us
    assert half == pytest.approx(launch.dispatch + launch.lean - launch.core_start / 2)


def test_a_library_s_launch_falls_to_a_lean_one_s_on_fewer_cores():
    values = {"launch.lean": "1 us", "launch.library": "2 us", "launch.core_fetch": "2 us"}
    hw, problem = load_hardware("950PR", values), Matmul(m=2048, n=1024, k=64)

    def beyond_lean(problem, cores):
        lean, library = (
            simulate(problem, Tiling(cores_used=cores), hw, launch=launch).launch_us
            for launch in ("lean", "library")
        )
        return library - lean

    extras = [beyond_lean(problem, cores) for cores in (32, 24, 16, 8)]
    assert extras == pytest.approx([1, 0.5, 0, 0], abs=1e-3)
    fused = problem.replace(epilogue="gelu")
    assert beyond_lean(fused, 32) == pytest.approx(1 + hw.launch.mixed, abs=1e-3)
