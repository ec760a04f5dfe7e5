"""The vendor's library as a target: what its kernels can run, and what their exports say."""

import random
import re
from contextlib import suppress

import pytest
from vendor_draws import draw_fields, draw_problem

from perfmodel import InputError, Matmul, Tiling, export, load_hardware, simulate, tune
from perfmodel.kernels.catalogue import family_of
from perfmodel.targets.blaze.entries import FUSED, GROUPED, KERNELS, QUANTISED, UNFUSED
from perfmodel.targets.blaze.kernels import BLAZE
from perfmodel.targets.default import tile

HW = load_hardware("950PR")
INT8 = {"dtype": "int8", "c_dtype": "bf16"}
MX = {"dtype": "mxfp8", "trans_b": True}
# MatMulV3's keys for the Blaze kernels, less the transposes (mat_mul_tiling_key.h, ops-nn e5c3fa93)
LISTED = {2, 65538, 131074, 24578, 4098, 28674, 2101250, 2125826, 1048578, 2097154}
LISTED |= {1179650, 2228226}
RARE = [
    {"dtype": "fp32", "m": 2048, "k": 2048},
    {"dtype": "fp32", "batch": 4, "k": 2048},
    {"dtype": "fp32", "batch": 4, "batch_a": 1},
    {"epilogue": "relu"},
    {"dtype": "mxfp8"},
    {"descale": "per_tensor"} | INT8,
    {"m": 65536, "n": 128, "k": 512},
    {"m": None, "groups": "4x128", "dtype": "fp8", "descale": "per_block"},
    {"m": 1024, "n": 4090, "k": 128},
    {"k": None, "groups": "4x128", "group_axis": "k", "trans_a": True}
    | {"dtype": "fp8", "descale": "per_tensor"},
]


def plan_of(problem, **fields):
    return BLAZE.complete(problem, fields, HW).plan


def written(plan):
    text = BLAZE.kernel_of(plan).write(plan)
    struct, key = re.match(r"// (\w+), tiling key (\d+), block dim", text).groups()
    values = {name: int(value) for name, value in re.findall(r"(\w+) = (-?\d+);", text)}
    return struct, int(key), values


def read_back(plan, problem):
    text = BLAZE.kernel_of(plan).write(plan)
    return plan_of(problem, **Tiling(**BLAZE.read(text, problem, HW)).given())


def accepted_plans():
    """Random ones, and then those of the kernels that few problems reach."""
    for seed in range(1500):
        rng = random.Random(seed)
        with suppress(InputError):
            problem = draw_problem(rng, largest=2048)
            yield problem, plan_of(problem, **draw_fields(rng))
    for fields in RARE:
        problem = Matmul(**{"m": 256, "n": 256, "k": 16384} | fields)
        yield problem, plan_of(problem)


def test_whatever_the_library_accepts_reads_back_to_the_same_cycles():
    """So no field that changes the time is missing from an export, or ignored by its kernel."""
    kernels = set()
    for problem, plan in accepted_plans():
        kernels.add(BLAZE.kernel_of(plan))
        back, (struct, key, _) = read_back(plan, problem), written(plan)
        assert written(back)[:2] == (struct, key), problem
        if back.tiling != plan.tiling:
            assert simulate(problem, back.tiling).cycles == simulate(problem, plan.tiling).cycles
        if struct == "MatMulV3BasicTilingData" and problem.epilogue == "none":
            assert key & ~0xF0 in LISTED, problem
    assert not [k.name for k in (*FUSED, *UNFUSED, *QUANTISED, *GROUPED) if k not in kernels]


@pytest.mark.parametrize("seed", range(4))
def test_a_tune_s_winners_read_back(seed):
    rng = random.Random(seed)
    while True:
        with suppress(InputError):
            problem = draw_problem(rng, largest=512)
            plan_of(problem)
            break
    for report in tune(problem, objective="fastest").top:
        back = read_back(plan_of(problem, **report.tiling.given()), problem)
        assert simulate(problem, back.tiling).cycles == report.cycles


def test_the_default_tiling_is_one_that_its_kernel_runs():
    for seed in range(400):
        try:
            problem = draw_problem(random.Random(seed))
            BLAZE.kernels_for(family_of(problem, HW))
        except InputError:
            continue
        assert tile(problem, None, HW).plan.tiling == plan_of(problem).tiling, seed


def test_every_entry_names_its_source():
    assert all(re.match(r"ops-\w+/.+\.(h|cpp)$", kernel.source) for kernel in KERNELS)


@pytest.mark.parametrize(
    ("problem", "struct", "key", "members"),
    [
        (
            {"batch": 3},
            "BatchMatMulV3BasicTilingData",
            2,
            {"batchDimAll": 3, "mTailCnt": 1, "nTailCnt": 1},
        ),
        (
            {"m": 16, "n": 16, "k": 64, "batch": 256},
            "BatchMatMulV3IterBatchBasicTilingData",
            257,
            {"b": 256, "iterBatchL1": 8},
        ),
        (
            {"m": None, "groups": "32x16"},
            "GMMNoQuantTilingData",
            0,
            {"groupNum": 32, "groupType": 0, "M": 512},
        ),
        (
            {"m": None, "groups": "32x16"} | MX,
            "GMMQuantBasicApiTilingData",
            1,
            {"groupNum": 32, "aQuantMode": 8},
        ),
        (
            {"batch": 4} | MX,
            "QuantBatchMatmulV3BasicAPITilingData",
            131076,
            {"batchA": 4, "batchB4": 4, "batchC": 4, "groupSizeK": 32},
        ),
        (
            {"descale": "per_token"} | INT8,
            "QuantBatchMatmulV3TilingDataParams",
            512,
            {"isPertoken": 1, "dbL0A": 2, "Ka": 1024},
        ),
        (
            {"m": 256, "n": 256, "k": 8192, "descale": "per_tensor"} | INT8,
            "QuantBatchMatmulV3StreamKBasicAPITilingData",
            133904,
            {"singleCoreK": 256, "x2QuantMode": 1},
        ),
    ],
)
def test_each_problem_has_its_kernel_s_struct_and_key(problem, struct, key, members):
    found = written(plan_of(Matmul(**dict.fromkeys("mnk", 1024) | problem)))
    assert found[:2] == (struct, key)
    assert members.items() <= found[2].items()


@pytest.mark.parametrize(
    ("problem", "fields", "message"),
    [
        ({"batch": 3}, {"base_m": 256, "base_n": 256, "tail_m": 2}, "takes tail_.* = (1|false)"),
        ({"descale": "per_token", "b_format": "NZ"} | INT8, {"base_n": 144}, "multiple of 32"),
        (INT8, {"base_n": 144}, "whole fractals"),
        ({}, {"preload": "step"}, "takes preload = none"),
        ({}, {"dealing": "contiguous"}, "takes dealing = round_robin"),
        ({}, {"swizzle_offset": 8, "scheduler": "serpentine"}, "takes swizzle_offset = 4"),
        ({}, {"scheduler": "streamk", "output": "ub"}, "cannot build"),
        ({}, {"full_load": "a", "output": "ub", "k": 128}, "cannot build"),
        ({}, {"even_m": 2}, "does not even out"),
        ({"epilogue": "swiglu"}, {}, "fuses only"),
        ({"soc": "910B3"}, {}, "only on the 950; for this chip use the target catlass"),
    ],
)
def test_what_no_kernel_can_run_is_refused(problem, fields, message):
    problem, fields = dict(problem), dict(fields)
    soc, shape = problem.pop("soc", None), {"m": 1024, "n": 1024, "k": fields.pop("k", 1024)}
    with pytest.raises(InputError, match=message):
        simulate(Matmul(**shape | problem), Tiling(**fields), soc, target="blaze")


def test_a_910_is_tuned_for_catlass_and_has_no_vendor_export():
    tuned = tune(Matmul(m=64, n=7168, k=256), "910B3", top=1, objective="fastest")
    assert tuned.target == "catlass" and "AtlasA2" in export(tuned.best, "catlass")
    with pytest.raises(InputError, match="use the target catlass"):
        export(tuned.best, "vendor")


def test_the_vendor_s_cliff_is_kept():
    """Its StreamK must fill every core, and slices of 256 bytes make only 22 of K = 32832."""
    before, after = (plan_of(Matmul(m=128, n=16, k=k, dtype="mxfp4")) for k in (32768, 32832))
    assert (before.tiling.split_k, after.tiling.split_k) == (32, 1)


@pytest.mark.parametrize(
    ("problem", "fields"),
    [
        ({"m": 150, "n": 170} | MX, {"even_m": 3, "even_n": 2, "tail_n": 2, "cores_used": 7}),
        ({"groups": [70, 0, 130], "n": 100} | MX, {"even_m": 9}),
        ({"m": 150, "n": 320, "epilogue": "swiglu"}, {"even_m": 2, "even_n": 4}),
        (
            {"m": 130, "n": 100, "batch": 3},
            {"scheduler": "per_batch", "cores_used": 4, "tail_m": 2},
        ),
        ({"m": 60, "n": 200, "dtype": "fp8", "descale": "per_block"}, {"tail_m": 2, "tail_n": 3}),
    ],
)
def test_evened_edges_and_batches_dealt_apart_compute_the_product(problem, fields):
    tiling = Tiling(base_m=64, base_n=64, **fields)
    assert simulate(Matmul(k=256, **problem), tiling, verify=True).verify.passed


def test_evened_tiles_and_batches_are_dealt_as_the_vendor_s_schedulers_do():
    plan = plan_of(Matmul(m=1100, n=256, k=256, **MX), base_m=256, base_n=256, even_m=4)
    tasks = plan.units.deal(plan)
    assert list(zip(tasks.row, tasks.m, strict=True)) == [
        *((0, 256), (256, 224), (480, 224), (704, 224), (928, 172))
    ]
    assert written(plan)[2].items() >= {"mBaseTailSplitCnt": 4, "mTailMain": 224}.items()
    problem = Matmul(m=384, n=128, k=256, batch=2, descale="per_token", **INT8)
    plan = plan_of(problem, base_m=128, base_n=128, cores_used=2)
    assert list(plan.units.deal(plan).core) == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"epilogue": "gelu", "bias": True}, "takes no bias"),
        ({"epilogue": "relu", "batch": 8, "batch_a": 1}, "needs an A and a B for each batch"),
    ],
)
def test_what_fused_matmul_refuses_is_not_exported(fields, reason):
    report = simulate(Matmul(m=64, n=64, k=64, **fields))
    assert report.tiling_source == "ours"
    with pytest.raises(InputError, match=reason):
        export(report, "vendor")
