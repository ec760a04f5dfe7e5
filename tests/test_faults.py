"""Faults that users reported against similar tools, each tried in kind here."""

import runpy
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import perfmodel
from perfmodel import HazardError, InputError, Kernel, Matmul, Ring, Tiling, execute, simulate, tune

RNG = np.random.default_rng(1)


def test_a_k_tail_leaves_no_dirty_padding():
    r = simulate(
        Matmul(m=64, n=128, k=200),
        Tiling(base_m=64, base_n=128, base_k=128, l1_k=256, l1_buffers=1),
        verify=True,
    )
    assert r.verify.passed
    assert r.buffers.l1.used_bytes == (64 + 128) * 208 * 2


@pytest.mark.parametrize(
    ("tiling", "message"),
    [
        ({"base_k": 24}, "base_k = 24"),
        ({"base_m": 100, "base_n": 77, "base_k": 13}, "base_m = 100"),
    ],
)
def test_an_illegal_tile_is_refused(tiling, message):
    with pytest.raises(InputError, match=f"{message}: must be a multiple of 16"):
        simulate(Matmul(m=1024, n=1024, k=48), Tiling(**tiling))


@pytest.mark.parametrize("dtype", ["fp16", "int8"])
def test_streamk_adds_the_bias_once(dtype):
    bias, scaled = np.arange(1, 257), dtype == "int8"
    problem = Matmul(
        m=256, n=256, k=8192, dtype=dtype, bias=True, descale="per_channel" if scaled else None
    )
    tiling, descale = Tiling(scheduler="streamk"), 2.0 ** -(bias % 3) if scaled else None
    assert simulate(problem, tiling).tiling.split_k == 32
    c = execute(
        problem, tiling, a=np.zeros((256, 8192)), b=np.ones((8192, 256)), bias=bias, descale=descale
    )
    assert (c == (bias * descale if scaled else bias)).all()


def test_empty_work():
    assert simulate(Matmul(groups=[0, 17, 0, 128], n=64, k=64), verify=True).verify.passed
    with pytest.raises(InputError, match="k = 0: must be greater than 0"):
        Matmul(m=16, n=16, k=0)


def test_a_tile_larger_than_l0b_is_refused():
    with pytest.raises(InputError, match="L0B needs 131072 bytes, has 65536"):
        simulate(Matmul(m=64, n=512, k=128), Tiling(base_m=64, base_n=512, base_k=128))


def test_capacity_counts_the_buffers():
    problem, tiling = Matmul(m=1024, n=1024, k=1024), Tiling(l1_m=256, l1_n=256, l1_k=256)
    assert simulate(problem, tiling.replace(l1_buffers=2)).buffers.l1.used_bytes == 512 * 1024
    with pytest.raises(InputError, match=r"L1 needs 786432 bytes, has 524288.*l1_buffers = 3"):
        simulate(problem, tiling.replace(l1_buffers=3))
    problem = Matmul(m=128, n=36864, k=7168)
    for report in tune(problem, top=10).top:
        assert simulate(problem, report.tiling).cycles == report.cycles


def double_buffered(remove=None):
    """128×128×256 in steps of 64, less one MTE1-to-MTE2 set or wait of the second step."""
    kernel = Kernel()
    a, b = kernel.tensor("a", (128, 256), "fp16"), kernel.tensor("b", (256, 128), "fp16")
    c = kernel.tensor("c", (128, 128), "fp16", role="output")
    l1_a, l0_a = (
        kernel.buffer(f"{level}_a", level, (128, 64), "fp16", 2) for level in ("l1", "l0a")
    )
    l1_b, l0_b = (
        kernel.buffer(f"{level}_b", level, (64, 128), "fp16", 2) for level in ("l1", "l0b")
    )
    l0_c, core = kernel.buffer("l0_c", "l0c", (128, 128), "fp32"), kernel.cube(0)
    l1, l0 = Ring(kernel, "mte2", "mte1", 2), Ring(kernel, "mte1", "cube", 2)
    l1.open(core), l0.open(core)
    for step in range(4):
        slot = core.advance(l1.counter) if (remove, step) == ("wait", 3) else l1.acquire(core)
        core.copy(l1_a[slot], a[:, 64 * step : 64 * step + 64])
        core.copy(l1_b[slot], b[64 * step : 64 * step + 64, :])
        l1.publish(core)
        half = l0.acquire(core)
        core.copy(l0_a[half], l1_a[slot])
        core.copy(l0_b[half], l1_b[slot])
        if (remove, step) != ("set", 1):
            l1.release(core)
        l0.publish(core)
        core.mmad(l0_c[0], l0_a[half], l0_b[half], init=step == 0)
        l0.release(core)
    core.set_flag("cube", "fixpipe"), core.wait_flag("cube", "fixpipe")
    core.fixpipe(c[0], l0_c[0])
    l1.drain(core), l0.drain(core)
    return kernel


def test_unbalanced_flags():
    assert perfmodel.check_kernel(double_buffered()) == []
    with pytest.raises(
        HazardError,
        match=(
            r"deadlock: core0.cubecore0 MTE2 `wait_flag MTE1->MTE2, "
            r"id 1` at .*test_faults.py:\d+"
        ),
    ):
        perfmodel.simulate_kernel(double_buffered("set"))
    with pytest.raises(
        HazardError,
        match=r"race: on l1_a in L1.*MTE2 .*test_faults.py:\d+ and .*MTE1 .*test_faults.py:\d+",
    ):
        perfmodel.simulate_kernel(double_buffered("wait"))


def test_a_race_shows_in_the_values(examples):
    build = runpy.run_path(examples / "own_kernel.py")["matmul_kernel"]
    a, b = RNG.uniform(-1, 1, (128, 1024)), RNG.uniform(-1, 1, (1024, 128))
    right, wrong = (
        perfmodel.execute_kernel(build(2, forget), check=False, a=a, b=b)["c"]
        for forget in ("", "wait")
    )
    np.testing.assert_allclose(right, a @ b, atol=0.05)
    assert np.abs(wrong - a @ b).max() > 1


def test_no_setting_is_ignored(cli):
    line = "simulate -m 16 -n 8192 -k 8192 --json"
    assert (
        1.85
        < cli(f"{line} --set hbm.bandwidth=0.8TB/s").json["time_us"] / cli(line).json["time_us"]
        <= 2
    )
    assert "did you mean hbm.bandwidth?" in cli(f"{line} --set hbm.bandwith=0.8TB/s", status=2).err


def test_any_number_of_cores_works(cli):
    a, b = RNG.integers(-3, 4, (2, 512, 512)).astype(np.float16)
    for cores in (1, 7, 36, 128):
        hw = perfmodel.load_hardware("950PR", {"cores.cube": cores})
        assert (
            execute(Matmul(m=512, n=512, k=512), hw=hw, a=a, b=b) == a.astype("f") @ b.astype("f")
        ).all()
    for key in ("cores.cube", "hbm.bandwidth"):
        assert f"{key} = " in cli(f"simulate -m 8 -n 8 -k 8 --set {key}=0", status=2).err


def test_an_empty_space_says_why(cli):
    assert (
        "4096 removed by: the tile fits L0C"
        in cli("tune -m 1024 -n 1024 -k 1024 --set buffers.l0c=512B", status=2).err
    )


def test_a_search_ends_with_its_budget():
    tuned = tune(Matmul(m=16384, n=16384, k=16384), budget=0.5, top=1)
    assert tuned.partial
    assert tuned.best.time_us <= tuned.default.time_us


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_prints_the_best_so_far():
    simulate(Matmul(m=1, n=1, k=1))  # so that the child does not compile
    line = "-m perfmodel tune -m 16384 -n 16384 -k 16384 --budget 100 --json"
    child = subprocess.Popen(
        [sys.executable, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    time.sleep(5)
    child.send_signal(signal.SIGINT)
    out, err = child.communicate(timeout=30)
    assert (child.returncode, '"partial": true' in out, "Traceback" in err) == (130, True, False)
