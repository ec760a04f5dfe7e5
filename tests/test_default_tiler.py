"""What perfmodel chooses where the vendor's rules are not published."""

import pytest

from perfmodel import Matmul, Tiling, load_hardware, simulate


def test_slices_of_k_are_aligned_where_that_leaves_them_nearly_even():
    def cube_times(k):
        tiling = Tiling(base_m=128, base_n=256, split_k=5)
        report = simulate(Matmul(m=128, n=256, k=k, dtype="int8", trans_b=True), tiling, "910B3")
        return [core.busy_us.cube for core in report.cores]

    long, short = cube_times(16384), cube_times(640)
    assert long[4] / long[0] == pytest.approx((16384 - 4 * 3584) / 3584, rel=0.02)
    assert short[4] == pytest.approx(short[0])


@pytest.mark.parametrize(
    ("m", "n", "k", "trans_b", "tile", "cores"),
    [
        (64, 64, 64, False, (64, 64), 1),
        (8192, 8192, 8192, True, (128, 256), 24),
        (32, 4096, 4096, False, (32, 256), 16),
        (32, 1000, 4096, True, (32, 48), 21),
    ],
)
def test_the_910_s_default_tile(m, n, k, trans_b, tile, cores):
    """The last two have the counts of cores that the vendor's profiles show."""
    t = simulate(Matmul(m=m, n=n, k=k, trans_b=trans_b), hw="910B2").tiling
    assert ((t.base_m, t.base_n), t.cores_used) == (tile, cores)


@pytest.mark.parametrize(("m", "n"), [(1, 1000), (16, 2880), (128, 1000)])
def test_rows_that_no_tile_can_align_are_shared_among_the_cores(m, n):
    problem = Matmul(m=m, n=n, k=7168)
    wide = simulate(problem, Tiling(base_m=max(m, 16), base_n=256), "910B1")
    assert simulate(problem, hw="910B1").time_us < 0.85 * wide.time_us


def test_the_default_tile_is_one_mmad_however_large_l0c_is():
    hw = load_hardware("910B2", {"buffers.l0c": "1 GiB"})
    t = simulate(Matmul(m=60000, n=60000, k=16, dtype="int8"), hw=hw).tiling
    assert 256 < max(t.base_m, t.base_n) <= hw.cube.max_extent


@pytest.mark.parametrize(
    ("hw", "problem", "given"),
    [
        ("950PR", {"b_dtype": "int4", "antiquant": "per_channel"}, {"dealing": "contiguous"}),
        ("950PR", {"m": 16, "n": 512, "k": 16384}, {"dealing": "contiguous"}),
        ("950PR", {"m": 16, "n": 32768, "k": 256}, {"preload": "tile"}),
        ("910B2", {"collective": "all_gather", "ranks": 4}, {"base_k": 256}),
        ("910B2", {"collective": "all_reduce", "ranks": 4}, {"l0c_buffers": 2}),
    ],
)
def test_the_tilers_own_choices_give_way_to_a_given_field(hw, problem, given):
    report = simulate(Matmul(**{"m": 2048, "n": 1024, "k": 256} | problem), Tiling(**given), hw)
    assert given.items() <= vars(report.tiling).items()
