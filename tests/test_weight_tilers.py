"""The 950's tilers for quantised weights. The expected members are those that the vendor's tilers
write, in ops-nn at e5c3fa93."""

import re

import numpy as np
import pytest

from perfmodel import InputError, Matmul, Tiling, export, simulate, tune
from perfmodel.kernels.build import deal
from perfmodel.machine.loader import load_hardware
from perfmodel.targets.blaze.kernels import BLAZE

BY_CHANNEL = {"a_dtype": "fp16", "b_dtype": "int8", "antiquant": "per_channel", "trans_b": True}
BY_GROUP = {"a_dtype": "fp16", "b_dtype": "int4", "antiquant": "per_group"}


def tiled(problem, cores=32, **given):
    return BLAZE.complete(problem, given, load_hardware("950PR", {"cores.cube": cores}))


def members(problem, names, cores=32, **given):
    plan, source = tiled(problem, cores, **given)
    assert given or source == "vendor"
    text = BLAZE.kernel_of(plan).write(plan).replace("tiling key ", "key = ")
    found = dict(re.findall(r"(\w+) = (\d+)", text))
    return tuple(int(found[name]) for name in names.split())


def boxes(plan, core):
    """The row, height, column and width of a core's tiles, in order."""
    tasks = deal(plan)
    columns = np.broadcast_arrays(tasks.core, tasks.row, tasks.m, tasks.column, tasks.n)
    return [tuple(box) for owner, *box in np.transpose(columns).tolist() if owner == core]


@pytest.mark.parametrize(
    ("shape", "b_dtype", "group", "trans_b", "cores", "expected"),
    [
        ((1, 4096, 4096), "int4", 128, True, 32, (1, 32, 16, 128, 128, 32, 4, 1, 4, 64, 512)),
        ((32, 11008, 4096), "int4", 128, True, 32, (1, 29, 32, 128, 128, 32, 4, 1, 4, 64, 512)),
        ((80, 2176, 15360), "int4", 128, False, 32, (2, 16, 48, 48, 256, 5, 5, 2, 4, 64, 640)),
        ((1, 7424, 20352), "int4", 128, False, 32, (1, 29, 16, 64, 256, 10, 5, 2, 4, 64, 640)),
        ((4096, 8192, 8192), "int4", 128, True, 32, (2, 16, 256, 256, 64, 2, 4, 2, 4, 128, 256)),
        ((700, 2880, 2880), "int4", 32, True, 32, (2, 15, 128, 64, 128, 4, 8, 2, 4, 32, 1024)),
        ((2048, 4096, 4096), "int4", 128, False, 28, (7, 4, 128, 512, 32, 4, 4, 2, 4, 512, 64)),
        ((48, 11008, 4096), "int8", 64, True, 32, (2, 16, 32, 208, 64, 64, 4, 1, 4, 104, 256)),
        ((700, 14336, 4096), "int4", 96, True, 32, (2, 16, 352, 128, 32, 3, 18, 2, 4, 64, 576)),
        ((48, 512, 3584), "int4", 32, True, 32, (1, 32, 16, 16, 1024, 2, 4, 2, 1, 8, 3584)),
    ],
)
def test_the_tiler_for_groups(shape, b_dtype, group, trans_b, cores, expected):
    fields = BY_GROUP | dict(zip("mnk", shape, strict=True)) | {"b_dtype": b_dtype}
    problem = Matmul(**fields, group_size=group, trans_b=trans_b, antiquant_offset=True)
    names = "cubeNumBlocksM cubeNumBlocksN baseM baseN baseK stepKa stepKb"
    assert members(problem, f"{names} AL1Pingpong BL1Pingpong nBubSize kBubSize", cores) == expected


@pytest.mark.parametrize(
    ("m", "n", "b_dtype", "expected"),
    [
        (8, 11008, "int8", (352, 32, 0, 344, 32, 0, 0, 1024)),
        (8, 28700, "int8", (256, 64, 64, 192, 36, 193, 28, 1024)),
        (300, 12800, "int4", (288, 32, 32, 288, 16, 0, 0, 38400)),
    ],
)
def test_the_last_columns_are_shared_out(m, n, b_dtype, expected):
    problem = Matmul(m=m, n=n, k=4096, **BY_CHANNEL | {"b_dtype": b_dtype})
    tails = "firstTailBlockL1Size firstTailBlockCount secondTailBlockL1Size secondTailBlockCount"
    assert members(problem, f"baseN baseK mainBlockCount {tails} aPreloadSize") == expected


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((81, 80, 14624), (16, 32, 4096, 30, 1, 2, 1, 1)),
        ((4368, 512, 5640), (256, 256, 384, 32, 3, 3, 1, 1)),
        ((1100, 4200, 4096), (256, 256, 384, 32, 1, 1, 5, 9)),
    ],
)
def test_the_tiler_for_a8w4(shape, expected):
    fields = dict(zip("mnk", shape, strict=True)) | {"trans_b": True, "b_format": "NZ"}
    names = "baseM baseN tileShapeKL1 usedCoreNum mTailTile nTailTile"
    problem = Matmul(**fields, a_dtype="mxfp8", b_dtype="mxfp4")
    assert members(problem, f"{names} mBaseTailSplitCnt nBaseTailSplitCnt") == expected


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"m": 2, "n": 4096, "k": 1024, "antiquant": "per_tensor"}, 285421570),
        ({"m": 16, "n": 4096, "k": 1024, "antiquant": "per_channel", "trans_b": True}, 310452226),
        ({"m": 1, "n": 2560, "k": 8192, "b_format": "NZ"}, 34678579202),
        ({"m": 8, "n": 512, "k": 8192, "antiquant_offset": True}, 4345319426),
    ],
)
def test_the_key_is_that_of_the_vendor_s_unit_tests(fields, key):
    assert members(Matmul(**BY_GROUP | fields), "key") == (key,)


def test_one_group_over_all_of_k_goes_as_a_scale_for_each_channel():
    shape = {"m": 64, "n": 64, "k": 128, "trans_b": True}
    one_group, by_channel = (
        Matmul(**BY_GROUP | shape | {"antiquant": kind}) for kind in ("per_group", "per_channel")
    )
    assert members(one_group, "key groupSize baseN") == members(by_channel, "key groupSize baseN")
    assert "antiquantGroupSize = 0" in export(simulate(one_group), "vendor")


def test_a_core_s_rectangle_is_measured_out_before_its_tiles():
    problem = Matmul(m=100, n=400, k=256, trans_b=True, **BY_GROUP)
    plan, _ = tiled(problem, base_m=48, base_n=128, grid_m=2, cores_used=4)
    assert boxes(plan, 0) == [
        (0, 48, 0, 128),
        (48, 16, 0, 128),
        (0, 48, 128, 80),
        (48, 16, 128, 80),
    ]
    assert boxes(plan, 3) == [(64, 36, 208, 128), (64, 36, 336, 64)]


def test_tiles_of_unlike_widths_compute_the_right_values():
    problem = Matmul(m=21, n=333, k=600, **BY_CHANNEL)
    given = {"base_m": 16, "base_n": 48, "grid_m": 2, "cores_used": 4, "tail_split": True}
    plan, _ = tiled(problem, **given, full_load="a")
    widths = [(48, 48), (144, 48), (227, 35), (297, 36)]
    assert boxes(plan, 3) == [(11, 10, *columns) for columns in widths]
    assert simulate(problem, plan.tiling, verify=True).verify.passed


def test_the_prefetch_reads_a_once_more_and_hides_its_misses():
    m, n, k = 128, 8192, 8192
    cold, warm = (
        simulate(Matmul(m=m, n=n, k=k, **BY_CHANNEL), Tiling(l2_bypass="none"), l2_state=state)
        for state in ("cold", "a_warm")
    )
    assert cold.l2_bytes == pytest.approx(n * k + 2 * m * k * (32 + 1) + 2 * m * n, rel=0.005)
    assert cold.time_us < 1.06 * warm.time_us


@pytest.mark.parametrize(
    ("fields", "given", "reason"),
    [
        ({"trans_a": True}, {}, "takes no trans_a"),
        ({"b_format": "NZ", "antiquant": "per_tensor"}, {}, "per_tensor"),
        ({"m": 16}, {"base_m": 256, "base_n": 512}, "L0C to hold the tile"),
        ({"m": 16}, {"grid_m": 3}, "every row of its grid"),
        ({"trans_b": True, "group_size": 96}, {"base_k": 96, "l1_k": 288}, "pairs of groups"),
    ],
)
def test_what_the_library_cannot_build_is_refused(fields, given, reason):
    with pytest.raises(InputError, match=reason):
        tiled(Matmul(**BY_GROUP | {"m": 64, "n": 1024, "k": 1152} | fields), **given)


@pytest.mark.parametrize("fields", [BY_GROUP, {"a_dtype": "mxfp8", "b_dtype": "mxfp4"}])
def test_batches_that_share_their_weights_are_tuned_for_the_library(fields):
    problem = Matmul(m=4, n=512, k=512, batch=4, batch_b=1, trans_b=True, **fields)
    tuned = tune(problem, tiling=Tiling(base_m=16, base_k=128))
    assert (tuned.target, tuned.best.tiling.fold_batch) == ("blaze", True)
    assert "folded into m" in export(tuned.best, "vendor")


def test_a_given_depth_does_not_inherit_the_single_slot_of_a_step_that_spans_k():
    problem = Matmul(m=16, n=1024, k=1024, trans_b=True, **BY_GROUP)
    assert simulate(problem).tiling.l1_buffers == 1
    assert simulate(problem, Tiling(l1_k=256)).tiling.l1_buffers == 2
