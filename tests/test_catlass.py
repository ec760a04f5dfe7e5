"""CATLASS's kernels: their rules as its headers state them, and their exports."""

import random
import re

import pytest
from catlass_draws import CHIPS, draw_plan_for

from perfmodel import InputError, Matmul, Tiling, export, load_hardware, read_tiling, simulate, tune
from perfmodel.targets import plain
from perfmodel.targets.catlass.kernels import CATLASS, KERNELS

A2, ASCEND950 = CHIPS.values()
SQUARE = {"m": 1024, "n": 1024, "k": 1024}
PER_BLOCK = {"dtype": "fp8", "descale": "per_block", "c_dtype": "bf16", "trans_b": True}
PER_TOKEN = {"dtype": "int8", "descale": "per_token"}


def plan_of(soc, problem, tiling):
    return CATLASS.complete(Matmul(**SQUARE | problem), tiling, load_hardware(soc)).plan


def text_of(soc, problem, tiling):
    plan = plan_of(soc, problem, tiling)
    return re.sub(r"\n +", " ", CATLASS.kernel_of(plan).write(plan))


@pytest.mark.parametrize("index", range(len(KERNELS)))
def test_every_kernel_reads_back_to_the_tiling_that_was_written(index, tmp_path):
    kernel, rng = list(KERNELS)[index], random.Random(index)
    for _ in range(3):
        problem, plan = draw_plan_for(rng, kernel)
        text = kernel.write(plan)
        (tmp_path / "kernel.cpp").write_text(text)
        assert read_tiling(tmp_path / "kernel.cpp", problem, plan.hw).given() == plan.tiling.given()
        assert f"Arch::{KERNELS[kernel].arch};" in text and kernel.source[8:] in text
        # No alias is used before it is declared.
        code = re.sub("//.*", "", text)
        for name in re.findall(r"^(?:using|constexpr \w+) (\w+) =", code, re.M):
            assert re.search(rf"(?<!::)\b{name}\b(?: =)?", code)[0].endswith("="), name


@pytest.mark.parametrize(
    ("soc", "fields"),
    [
        ("910B3", {"m": 64, "n": 7168, "k": 256}),
        (ASCEND950, {"m": 128, "n": 4096, "k": 2048, **PER_BLOCK}),
        (ASCEND950, {"m": 16, "n": 512, "k": 8192}),
        (ASCEND950, {"m": 128, "n": 7168, "k": 2048, "dtype": "bf16", "trans_b": True}),
        (ASCEND950, {"m": 32, "n": 16384, "k": 1024, "dtype": "mxfp8", "trans_b": True}),
    ],
)
def test_a_winner_reads_back_to_the_same_cycles(soc, fields, tmp_path):
    problem = Matmul(**fields)
    tuned = tune(problem, soc, target="catlass", top=1)
    (tmp_path / "best.cpp").write_text(export(tuned.best, "catlass"))
    assert simulate(problem, tmp_path / "best.cpp", soc).cycles == tuned.best.cycles
    assert tuned.best.cycles <= simulate(problem, hw=soc, target="catlass").cycles


def test_the_search_starts_from_the_stock_example():
    problem = Matmul(m=2048, n=7168, k=2048, dtype="mxfp8", c_dtype="fp32", trans_b=True)
    stock = simulate(problem, target="catlass")
    sizes = ("base_m", "base_n", "base_k", "l1_k", "scale_l1_k", "swizzle_offset")
    assert [stock.tiling[name] for name in sizes] == [256, 256, 128, 256, 4096, 3]  # example 53
    assert "the library's stock tiling" in str(stock)
    assert tune(problem, target="catlass", top=1).best.cycles <= stock.cycles


@pytest.mark.parametrize(
    ("soc", "problem", "tiling", "parts"),
    [
        (A2, {}, {"full_load": "a"}, ["MmadAtlasA2FullLoadA<", "Kernel::MatmulFullLoadA<"]),
        (A2, {"bias": True}, {}, ["MmadAtlasA2PingpongBias<", "BiasType", "Kernel::MatmulBias<"]),
        (A2, {"dtype": "int8"}, {}, ["MmadAtlasA2Pingpong<false>"]),
        (A2, {}, {"k_shuffle": True}, ["MmadAtlasA2Preload<true, true>"]),
        (
            A2,
            {},
            {"l1_buffers": 3},
            ["Shape<Int<", "MmadPingpong<ArchTag, true, false, 1, false, 3, 3"],
        ),
        (A2, {"m": None, "groups": "32x16"}, {}, ["Kernel::GroupedMatmulSliceM<"]),
        (A2, {"batch": 3}, {}, ["Kernel::BatchedMatmul<"]),
        (A2, PER_TOKEN, {}, ["MatrixShape<32, 256>", "tile_broadcast_one_blk.hpp"]),
        (A2, PER_TOKEN | {"c_dtype": "fp32"}, {}, ["MatrixShape<16, 256>"]),
        (ASCEND950, PER_TOKEN, {}, ["struct MatmulShape {", "block_scheduler_aswt.hpp"]),
        (ASCEND950, PER_BLOCK, {}, ["MmadPingpongPertile<ArchTag, false>", "SchedulerAswt<"]),
        (ASCEND950, {"dtype": "hf32"}, {}, ["MmadPingpong<ArchTag, true, true,"]),
        (ASCEND950, {"epilogue": "relu"}, {}, ["ElementBias, true>"]),
        (ASCEND950, {"b_format": "NZ", "trans_b": True}, {}, ["LayoutTagB = layout::nZ"]),
        (ASCEND950, {"dtype": "mxfp8", "batch": 3}, {}, ["Kernel::MxBatchedMatmulTla<"]),
        (ASCEND950, {"batch": 3, "batch_b": 1}, {}, ["m counts the rows of all"]),
        (ASCEND950, {}, {"split_k": 2}, ["Block::SplitkGemm", "MultiCoreSplitkMatmulTla<"]),
        (ASCEND950, {}, {"scheduler": "streamk"}, ["Block::StreamkGemm", "StreamkMatmulTla<"]),
        (ASCEND950, {}, {"full_load": "a"}, ["SwizzleL1FullLoad<", "MmadAscend950FullLoadA<"]),
        (ASCEND950, {}, {"full_load": "a", "dealing": "round_robin"}, ["BlockSwizzle<3, 0>"]),
    ],
)
def test_an_export_names_the_kernel_that_does_the_job(soc, problem, tiling, parts):
    text = text_of(soc, problem, tiling)
    assert [part for part in parts if part not in text] == [], text


TILE = {"base_m": 128, "base_n": 128}
FOUR_TILES = {"m": 256, "n": 256, "k": 8192}


@pytest.mark.parametrize(
    ("soc", "problem", "tiling", "derived"),
    [
        # An operand of which each tile is read once goes past L2, in the TLA kernels only.
        (ASCEND950, {"m": 128}, TILE, {"l2_bypass": "b"}),
        (ASCEND950, {"m": 128, "n": 100}, TILE, {"l2_bypass": "both"}),
        (ASCEND950, {"m": 129}, TILE, {"l2_bypass": "none"}),
        (A2, {"m": 128}, TILE, {"l2_bypass": "none", "preload": "step"}),
        # GetSplitkFactor: the cores over the tiles, or 2, and at most the L1 steps.
        (ASCEND950, FOUR_TILES, TILE | {"slicing": "steps"}, {"split_k": 8}),
        (ASCEND950, {}, TILE | {"slicing": "steps"}, {"split_k": 2}),
        (ASCEND950, FOUR_TILES | {"k": 700}, TILE | {"slicing": "steps"}, {"split_k": 3}),
        (ASCEND950, FOUR_TILES, TILE | {"split_k": 4}, {"cores_used": 19}),
        (ASCEND950, {}, {"full_load": "a"}, {"dealing": "contiguous"}),
        (ASCEND950, PER_BLOCK, {}, {"base_k": 128, "l1_k": 128, "l1_buffers": 2}),
        # The last wave's 8 tiles share 32 cores.
        (ASCEND950, PER_BLOCK | {"m": 1280}, {}, {"tail_m": 2, "tail_n": 2}),
    ],
)
def test_what_a_kernel_decides_for_itself(soc, problem, tiling, derived):
    completed = plan_of(soc, problem, tiling).tiling
    assert {name: completed[name] for name in derived} == derived


@pytest.mark.parametrize(
    ("soc", "problem", "tiling", "reason"),
    [
        (ASCEND950, {}, {"base_m": 128, "l1_m": 256}, "same tile in L1 as in L0"),
        (ASCEND950, {}, TILE | {"unit_flag": True, "l0c_buffers": 2}, "one L0C buffer"),
        (ASCEND950, {}, {"l1_k_a": 128, "l1_k_b": 256}, "one L1 depth"),
        (ASCEND950, {}, {"full_load": "b"}, "full_load = none"),
        (ASCEND950, {}, {"l2_bypass": "a"}, "past L2 exactly when"),
        (ASCEND950, {}, {"scheduler": "block"}, "scheduler = swizzle"),
        (ASCEND950, {}, {"split_k": 2, "slicing": "equal"}, "split_k = 1"),
        (
            ASCEND950,
            {"bias": True},
            {"l1_buffers": 4, "full_load": "none"},
            "l1_buffers = 2 or 1 or 3",
        ),
        (ASCEND950, {"epilogue": "relu"}, {"split_k": 2}, "split_k = 1"),
        # Buffers are sized for the tile as it is written, however small the problem.
        (ASCEND950, {"m": 16}, {"base_m": 512, "base_k": 64}, "fit L0A"),
        (ASCEND950, {"m": 16}, {"base_m": 256, "l1_k": 1024, "base_n": 16}, "fit L1"),
        (ASCEND950, PER_BLOCK, {"l1_k": 256}, "l1_k = 128"),
        (ASCEND950, PER_BLOCK, {"l1_buffers": 4}, "l1_buffers = 2"),
        (ASCEND950, {"dtype": "mxfp8"}, {"full_load": "a"}, "full_load = none"),
        (A2, {"dtype": "int8"}, {"unit_flag": True}, "unit_flag = false"),
        (A2, {"dtype": "int8"}, {"base_m": 48}, "whole 32 bytes"),
        (A2, {"k": 2048}, TILE | {"full_load": "a", "l1_k": 64}, "half of L1|L1 needs"),
        (A2, {"bias": True}, {"l1_buffers": 3}, "l1_buffers = 2"),
        (A2, {"bias": True, "dtype": "hf32"}, {}, "has no kernel"),
        (A2, PER_TOKEN | {"bias": True}, {}, "bias = false"),
        (A2, {"dtype": "bf16", "bias": True}, {}, "no bias in bf16"),
        (ASCEND950, {"dtype": "hif8"}, {}, "takes a_dtype = "),
        (ASCEND950, {"epilogue": "swiglu"}, {}, "takes epilogue = "),
        (ASCEND950, PER_BLOCK | {"batch": 2}, {}, "has no kernel"),
        (ASCEND950, {"syrk": True}, {}, "plain matmul"),
        (ASCEND950, {"accumulate": True}, {}, "plain matmul"),
        (ASCEND950, {"collective": "all_reduce", "ranks": 2}, {}, "fused with all_reduce"),
        (A2, {"b_dtype": "int8", "dtype": "fp16", "antiquant": "per_tensor"}, {}, "of one type"),
        (ASCEND950, {"a_dtype": "mxfp8", "b_dtype": "mxfp4"}, {}, "of one type"),
        (ASCEND950, {"batch": 2, "trans_batch_a": True}, {}, "plain matmul"),
    ],
)
def test_what_no_kernel_can_build_is_refused(soc, problem, tiling, reason):
    with pytest.raises(InputError, match=reason):
        plan_of(soc, problem, tiling)


def test_a_field_that_the_kernels_do_not_know_is_refused(monkeypatch):
    problem = Matmul(**SQUARE, trans_a=True)
    report = simulate(problem, Tiling(**TILE), target="catlass")
    monkeypatch.setattr(plain, "_other_fields", lambda: {"trans_a": False})
    for form in ("catlass", "hivm"):
        with pytest.raises(InputError, match="plain matmul"):
            export(report, form)


def test_the_manual_lists_every_kernel(examples):
    listed = set(re.findall(r"`(\w+)`", (examples.parent / "catlass.md").read_text("utf-8")))
    assert {entry.kernel for entry in KERNELS.values()} <= listed


@pytest.mark.parametrize("soc", [A2, ASCEND950])
@pytest.mark.parametrize("bypass", [{}, {"l2_bypass": "none"}])
def test_folded_batches_read_back_whichever_kernel_runs_them(soc, bypass, tmp_path):
    problem = Matmul(m=3264, n=64, k=3992, dtype="bf16", batch=2, batch_b=1)
    report = simulate(
        problem, Tiling(fold_batch=True, output="direct", **bypass), soc, target="catlass"
    )
    text = export(report, "catlass")
    assert ("BatchedMatmul" in text) == (soc == ASCEND950 and bool(bypass))
    (tmp_path / "kernel.cpp").write_text(text, "utf-8")
    assert simulate(problem, tmp_path / "kernel.cpp", soc).tiling == report.tiling
