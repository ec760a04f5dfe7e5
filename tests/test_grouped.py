"""GroupedMatmul and the in-place adds: their tilers, keys and kernels for quantised experts.

Expected tilings and keys are from the unit tests and headers of hicann/ops-transformer and ops-nn,
or are worked out from their tilers' source.
"""

import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from vendor_draws import draw_fields

from perfmodel import InputError, Matmul, Tiling, export, load_hardware, simulate, sweep, tune
from perfmodel.kernels.parts import dealing
from perfmodel.sweeps.models import model_rows
from perfmodel.targets.blaze import structs
from perfmodel.targets.blaze.experts import EXPERTS
from perfmodel.targets.blaze.kernels import BLAZE
from perfmodel.targets.default import tile

HW = load_hardware("950PR")
MODELS = Path(__file__).parent / "inputs" / "models"
W8 = {"a_dtype": "bf16", "b_dtype": "int8", "antiquant": "per_channel"}
AWQ = {"a_dtype": "fp16", "b_dtype": "int4", "antiquant": "per_group", "antiquant_offset": True}
FP4 = {"a_dtype": "bf16", "b_dtype": "mxfp4", "b_format": "NZ"}
A8W4 = FP4 | {"a_dtype": "mxfp8", "c_dtype": "bf16", "bias_dtype": "bf16", "trans_b": True}
NK, NZ, ON_K = {"trans_b": True}, {"b_format": "NZ"}, {"group_axis": "k", "trans_a": True}
ADD = ON_K | {"accumulate": True}


def grouped(m, n, k, groups, **fields):
    total = k if fields.get("group_axis") == "k" else m
    sizes = [total - groups + 1] + [1] * (groups - 1)
    return Matmul(m=m, n=n, k=k, groups=sizes, **fields)


def default(problem):
    """The key and members of the default tiling, which must count as the vendor's."""
    plan, source = tile(problem, None, HW)
    assert source == "vendor"
    text = BLAZE.kernel_of(plan).write(plan)
    values = {name: int(value) for name, value in re.findall(r"(\w+) = (-?\d+);", text)}
    key, cores = re.search(r"tiling key (\d+), block dim (\d+)", text).groups()
    return values | {"key": int(key), "cores": int(cores)}


def members(problem, names):
    values = default(problem)
    return " ".join(str(values[name]) for name in names.split())


@pytest.mark.parametrize(
    ("shape", "fields", "expected"),
    [
        ((256, 512, 1024, 2), {}, "32 256 256 64 4 1 1"),
        ((256, 512, 1024, 2), {"bias": True}, "32 256 256 64 3 1 1"),
        ((32, 32, 1024, 4), {}, "32 256 256 64 4 1 1"),
        ((1024, 512, 1024, 2), ON_K, "32 128 256 64 4 1 1"),
        ((256, 512, 1024, 1), {}, "32 64 64 256 4 1 1"),
        ((1777, 1333, 1555, 1), {}, "32 256 256 64 4 3 1"),
        ((7, 1333, 1555, 1), {}, "28 16 48 336 4 1 1"),
        ((1777, 3, 1555, 1), {}, "28 64 16 256 4 1 1"),
    ],
)
def test_floats_have_the_tiling_of_the_vendor_s_tests(shape, fields, expected):
    names = "cores baseM baseN baseK stepKb mTailCnt nTailCnt"
    assert members(grouped(*shape, **fields), names) == expected


@pytest.mark.parametrize(
    ("shape", "fields", "expected"),
    [
        ((256, 512, 1024, 2), {}, "0 256 256 128 256 256 1024 3"),
        ((128, 768, 1024, 2), NK, "1 128 256 128 512 256 1024 3"),
        ((16, 6751, 7177, 2), NK, "1 16 256 128 4096 512 4096 2"),
        ((6751, 16, 7177, 2), NK, "1 256 16 128 512 4096 4096 2"),
        ((1050, 7595, 6209, 2), NZ, "0 256 256 128 512 256 4096 2"),
        ((64, 384, 2048, 4), NK, "1 64 256 128 1024 256 2048 3"),
        ((128, 768, 1024, 2), ON_K, "4 128 256 128 512 256 1024 2"),
        ((128, 768, 1024, 2), NK | {"dtype": "mxfp4"}, "1 128 256 256 1024 512 1024 3"),
        ((64, 128, 256, 2), NZ | {"dtype": "mxfp4"}, "0 64 128 256 256 256 256 3"),
    ],
)
def test_mx_has_the_tiling_of_the_vendor_s_tests(shape, fields, expected):
    names = "key baseM baseN baseK kAL1 kBL1 scaleKAL1 l1BufferStage"
    assert members(grouped(*shape, **{"dtype": "mxfp8"} | fields), names) == expected


@pytest.mark.parametrize(
    ("groups", "fields", "expected"),
    [
        (8, {"dtype": "int8", "descale": "per_token"}, "16 256 256 4 4"),
        (8, {"dtype": "int8", "descale": "per_channel"}, "0 256 256 2 2"),  # L1 holds the scales
        (8, {"dtype": "fp8", "descale": "per_block"}, "32 256 128 4 4"),
        (8, ADD | {"dtype": "hif8", "descale": "per_channel"}, "20 256 256 4 4"),
        (8, ADD | {"dtype": "mxfp8"}, "4 256 256 2 2"),
        (64, ADD | {"dtype": "mxfp8"}, "4 256 256 1 1"),  # it counts scales for every group
    ],
)
def test_other_quantised_groups_fill_l1(groups, fields, expected):
    problem = grouped(4096, 4096, 8192, groups, **fields)
    assert members(problem, "key baseM baseN stepKa stepKb") == expected


def test_the_in_place_adds_follow_their_tilers():
    per_tensor = {"dtype": "hif8", "descale": "per_tensor"}
    problem = grouped(96, 4096, 8192, 4, **ADD, **per_tensor)
    assert members(problem, "key baseM baseN baseK kAL1 kBL1") == "4 96 256 128 1024 256"
    mx = {"dtype": "mxfp8"}
    for side, types, cores in ((128, mx, 16), (1024, mx, 32), (128, per_tensor, 16)):
        alone = Matmul(m=side, n=side, k=512, trans_a=True, accumulate=True, **types)
        assert default(alone)["cores"] == cores


@pytest.mark.parametrize(
    ("batch", "fields", "expected"),
    [(4, {}, "16 128 128 256"), (2, NK, "16 64 256 512"), (2, {}, "256 256 64 256")],
)
def test_one_shape_of_transposed_batches_is_spread_over_the_cores(batch, fields, expected):
    problem = Matmul(m=1, n=1024, k=4096, batch=batch, trans_batch_c=True, **fields)
    assert members(problem, "baseM baseN baseK kL1") == expected


BLOCKS = " ".join(f"{x}BlockSize {x}BlockCount" for x in ("main", "firstTail", "secondTail"))


@pytest.mark.parametrize(
    ("n", "groups", "fields", "expected"),
    [
        (8192, 8, W8 | NK, "256 32 0 0 0 0"),
        (7168, 8, W8 | NK, "256 0 224 32 0 0"),
        (5770, 8, W8 | NK, "256 0 180 22 181 10"),
        (5760, 8, FP4, "256 0 176 24 192 8"),
        (5760, 8, A8W4, "256 0 160 12 192 20"),
        (18432, 8, FP4, "256 32 160 64 0 0"),
        (2880, 8, FP4, "256 0 240 12 0 0"),  # the groups fill the cores
        (2880, 2, FP4, "256 0 128 18 144 4"),
    ],
)
def test_experts_columns_are_the_vendor_s_blocks(n, groups, fields, expected, tmp_path):
    problem = grouped(24, n, 128, groups, **fields)
    assert members(problem, BLOCKS) == expected
    report = simulate(problem)
    (tmp_path / "t.txt").write_text(export(report, "vendor"))
    assert simulate(problem, tmp_path / "t.txt").tiling == report.tiling


@pytest.mark.parametrize(
    ("fields", "key"),
    [(A8W4, 74530817), (FP4, 0x4304001), (W8 | NK, 0x4312000), (W8, 0x6302000), (AWQ, 0x6603020)],
)
def test_experts_keys(fields, key):
    assert (
        members(grouped(64, 256, 256, 2, **fields), "key baseM baseN baseK") == f"{key} 256 256 64"
    )


def test_experts_with_one_group_over_all_of_k_pass_a_scale_for_each_channel():
    problem = Matmul(groups="4x8", n=512, k=128, b_dtype="int4", antiquant="per_group")
    assert "pass the scales as [experts, n]" in export(simulate(problem), "vendor")


def test_the_basic_kernel_halves_narrow_weights_and_cuts_groups_in_two_or_four():
    problem = Matmul(groups=[0, 100, 301, 600, 1100], n=200, k=256, **AWQ)
    tasks = dealing.tiles(tile(problem, None, HW).plan)
    assert tasks.m[::2].tolist() == [100, 151, 150, *[150] * 4, *[256] * 4, 76]
    assert tasks.n[:2].tolist() == [128, 72]
    assert tasks.core.tolist() == list(range(24))


@pytest.mark.parametrize(
    ("fields", "tiling"),
    [
        (AWQ | NK | {"bias": True}, {"scheduler": "halved", "base_m": 16, "base_n": 128}),
        (W8 | NK, {"scheduler": "spread", "base_m": 32, "base_n": 48, "even_m": 3}),
        (A8W4, {"cores_used": 32}),
        ({"epilogue": "swiglu"}, {"scheduler": "spread", "base_m": 32, "base_n": 64}),
        ({"dtype": "mxfp4", "c_dtype": "mxfp4"}, {"scheduler": "spread", "base_n": 64}),
    ],
)
def test_unequal_tiles_compute_the_product(fields, tiling):
    problem = Matmul(groups=[5, 0, 41, 70], n=448, k=384, **fields)
    assert simulate(problem, Tiling(**{"cores_used": 3} | tiling), verify=True).verify.passed


def test_whatever_the_experts_kernels_accept_reads_back():
    kernels = set()
    for seed in range(400):
        rng = random.Random(seed)
        sizes = [rng.choice([0, 3, 16, 130, 300, 700]) for _ in range(rng.randrange(6))]
        types = rng.choice([W8, W8 | NK, AWQ, AWQ | NK, FP4, A8W4]) | {"bias": rng.random() < 0.3}
        problem = Matmul(groups=[*sizes, 9], n=64 * rng.randrange(1, 150), k=512, **types)
        plan = None
        with suppress(InputError):
            plan = BLAZE.complete(problem, draw_fields(rng), HW).plan
        if plan:
            kernels.add(kernel := BLAZE.kernel_of(plan))
            fields = BLAZE.read(kernel.write(plan), problem, HW)
            back = BLAZE.complete(problem, fields, HW).plan
            assert kernel.write(back) == kernel.write(plan), seed
            if back.tiling != plan.tiling:
                assert (
                    simulate(problem, back.tiling).cycles == simulate(problem, plan.tiling).cycles
                )
    assert kernels == set(EXPERTS)


@pytest.mark.parametrize("fields", [AWQ, W8 | NK, A8W4])
def test_experts_are_tuned_for_the_library_and_read_from_its_log(fields, tmp_path):
    problem = Matmul(groups=[3, 0, 9], n=1024, k=1024, **fields)
    found = tune(problem, objective="fastest")
    assert found.target == "blaze" and found.best.cycles < found.default.cycles
    text = export(found.best, "vendor")
    values = dict(re.findall(r"([\w\[\]]+) = (-?\d+);", text))
    data = np.zeros(structs.EXPERTS.size, np.uint8)
    for member, start in structs.EXPERTS.offsets():
        word = np.array([int(values.get(member.name, 0))], member.code).view(np.uint8)
        data[start : start + len(word)] = word
    key, words = re.search(r"key (\d+)", text)[1], ",".join(map(str, data.view(np.int32)))
    log = f"tilingKey: {key}, tiling data size: {len(data)}, content: {words},"
    (tmp_path / "log.txt").write_text(log)
    assert len(data) == 1792
    assert simulate(problem, tmp_path / "log.txt").cycles == found.best.cycles


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (A8W4 | {"b_format": "ND"}, "takes weights in NZ with trans_b"),
        (FP4 | NK, "fp4 in NZ without trans_b"),
        (W8 | NZ, "integer weights in ND"),
        (W8 | {"antiquant": "per_group"}, "for int4 whole groups"),
        ({"dtype": "mxfp8", "bias": True}, "has a bias only for int8 and fp4"),
        ({"dtype": "fp8", "descale": "per_token", "bias": True}, "has a bias only for int8"),
        ({"dtype": "hif8", "descale": "per_channel"} | NZ, "takes NZ weights in int8"),
        ({"dtype": "mxfp4"} | ON_K, "fp4 only in groups along M"),
    ],
)
def test_what_the_operator_refuses_is_timed_but_not_exported(fields, reason):
    report = simulate(grouped(64, 256, 256, 2, **fields))
    assert report.tiling_source == "ours"
    with pytest.raises(InputError, match=reason):
        export(report, "vendor")


def test_groups_on_k_have_a_key_only_for_a_float32_scale():
    problem = grouped(64, 64, 256, 2, dtype="fp8", descale="per_tensor", **ON_K)
    assert "// pass the scale as float32\n" in export(simulate(problem), "vendor")


@pytest.mark.parametrize("b_format", ["ND", "NZ"])
def test_a_kernel_that_would_add_the_bias_after_the_scales_is_not_exported(b_format):
    fields = {"m": 64, "n": 256, "k": 256, "descale": "per_token", "bias": True}
    assert "isBias = 1;" in export(simulate(Matmul(**fields, dtype="int8")), "vendor")
    with pytest.raises(InputError, match="adds the bias of fp8 or hif8 after the scales"):
        export(simulate(Matmul(**fields, dtype="fp8", b_format=b_format)), "vendor")


@pytest.mark.parametrize(
    ("config", "fields"),
    [
        ("mxfp4_experts_only", {}),
        ("moe_num_experts", {"quant_dtype": "int4"}),
        ("moe_num_experts", {"a_dtype": "mxfp8", "b_dtype": "mxfp4"}),
    ],
)
def test_a_model_s_quantised_experts_run_the_vendor_s_kernels(config, fields):
    rows = [row for row in model_rows(MODELS / f"{config}.json", 4, **fields) if "groups" in row]
    assert [result.tiling_source for result in sweep(rows)] == ["vendor"] * 2


def test_schedulers_that_size_their_tiles_name_what_they_cannot_go_with():
    with pytest.raises(InputError, match="scheduler = spread: needs groups of rows"):
        simulate(Matmul(m=64, n=64, k=64), scheduler="spread")
    with pytest.raises(InputError, match=r"scheduler = halved: .* a split K"):
        simulate(Matmul(groups="2x64", n=64, k=512), scheduler="halved", split_k=2)


def test_tiles_that_are_evened_to_one_height_are_listed_once():
    problem = Matmul(groups=[3, 300], n=2880, k=512, a_dtype="bf16", b_dtype="mxfp4", b_format="NZ")
    tilings = [report.tiling for report in tune(problem).top]
    assert len({(t.even_m, t.base_n) for t in tilings}) == len(tilings) > 1
