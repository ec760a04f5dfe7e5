"""Where buffers lie in L1, and what it costs to read a bank that is being written."""

import random
from itertools import pairwise

import numpy as np
import pytest

from perfmodel import InputError, Kernel, Matmul, Tiling, load_hardware, simulate, simulate_kernel
from perfmodel.program import isa
from perfmodel.program.addresses import nibbles, overlap_groups

KIB, COST = 1024, 0.25
LATENCIES = {f"paths.l1_to_{to}.latency": "0 cycles" for to in ("l0a", "l0b")}
HW = load_hardware("950PR", {"l1.conflict_cost": COST, **LATENCIES})
PROBLEM = Matmul(m=256, n=256, k=1536)


def slowdown(run):
    clear = HW.with_values({"l1.conflict_cost": 0})
    with_conflicts, without = (run(hw).pipes.mte1.busy_us for hw in (HW, clear))
    return with_conflicts / without


@pytest.mark.parametrize(
    ("layout", "slots", "l1_k", "share"),
    [
        ("banked", 2, 256, 0),
        ("banked", 4, 128, 1 / 3),  # one of the three other slots is in its bank
        ("packed", 2, 256, 1 / 2),  # A fills one bank, and B the other
        ("packed", 2, 128, 1),
        ("packed", 1, 256, 0),  # nothing is written while the one slot is read
    ],
)
def test_a_read_is_slowed_by_the_share_of_the_writes_in_its_bank(layout, slots, l1_k, share):
    tiling = Tiling(base_m=256, base_n=256, l1_k=l1_k, l1_buffers=slots, l1_layout=layout)
    found = slowdown(lambda hw: simulate(PROBLEM, tiling, hw))
    assert found == pytest.approx(1 + COST * share, rel=1e-4)


@pytest.mark.parametrize(("address", "share"), [(0, 1), (224 * KIB, 0), ((0, 256 * KIB), 0)])
def test_a_user_s_kernel_conflicts_by_its_addresses(address, share):
    def run(hw):
        kernel = Kernel(hw)
        l1 = kernel.buffer("l1", "L1", (128, 128), "fp16", 2, address=address)
        l0, body = kernel.buffer("l0", "L0A", (128, 128), "fp16"), kernel.cube()
        body.copy(l1[0], kernel.tensor("x", (128, 128), "fp16")[0])
        body.set_flag("mte2", "mte1", 0)
        body.wait_flag("mte2", "mte1", 0)
        body.copy(l0[0], l1[0])
        return simulate_kernel(kernel)

    assert slowdown(run) == pytest.approx(1 + COST * share)


def test_each_library_places_its_buffers_as_its_source_does():
    for target, layout in (("blaze", "banked"), ("catlass", "packed")):
        assert simulate(PROBLEM, target=target).tiling.l1_layout == layout
    with pytest.raises(InputError, match="takes l1_layout = packed"):
        simulate(PROBLEM, Tiling(l1_layout="banked"), target="catlass")


def test_on_a_910_a_tiling_that_names_no_layout_is_one_that_catlass_has():
    problem = Matmul(m=1024, n=1024, k=8192)
    own = simulate(problem, Tiling(scheduler="streamk"), "910B2", target="catlass").tiling
    assert simulate(problem, own.replace(l1_layout=None), "910B2").tiling == own


@pytest.mark.parametrize("seed", range(20))
def test_banked_buffers_stay_inside_l1_and_apart(seed):
    rng = random.Random(seed)
    fields = rng.choice([{"bias": True}, {"dtype": "mxfp8"}, {"batch": 256}, {"dtype": "int8"}])
    problem = Matmul(**{side: 64 * rng.randint(1, 2) for side in "mnk"}, **fields)
    options = rng.choice([{"full_load": "a"}, {}]) if problem.batch == 1 else {"iter_batch_l1": 2}
    tiling = Tiling(l1_layout="banked", l1_buffers=rng.randint(1, 4), **options)
    storages = simulate(problem, tiling).program.storages
    ranges = sorted(
        r for s in storages if s.level == isa.L1 for r in s.byte_ranges() if r[0] < r[1]
    )
    assert ranges[0][0] == 0 and ranges[-1][1] <= 512 * KIB
    assert all(low[1] <= high[0] for low, high in pairwise(ranges))
    assert (overlap_groups(storages) == -1).all()


@pytest.mark.parametrize(("address", "overlaps"), [(1024, False), (512, True), (4096, True)])
def test_the_later_slots_lie_at_the_second_address(address, overlaps):
    kernel = Kernel(HW)
    split = kernel.buffer("split", "L1", (16, 16), "fp16", 3, address=(0, 4096))
    kernel.buffer("other", "L1", (16, 16), "fp16", address=address)
    first = nibbles(split, HW, [np.arange(3), np.arange(1), np.arange(1)])[:, 0, 0, 0] // 2
    assert first.tolist() == [0, 512, 4096]
    assert overlap_groups(kernel.storages).tolist() == ([0, 0] if overlaps else [-1, -1])


@pytest.mark.parametrize(
    ("slots", "address", "message"),
    [
        (1, (0, 4096), "it has one slot"),
        (4, (0, 512), "its earlier slots end at 1024"),
        (2, (0, 512 * KIB), "L1 needs 524800 bytes"),
        (2, (0, 4097), "a multiple of"),
    ],
)
def test_a_bad_pair_of_addresses_is_refused(slots, address, message):
    with pytest.raises(InputError, match=message):
        Kernel(HW).buffer("x", "L1", (16, 16), "fp16", slots, address=address)
