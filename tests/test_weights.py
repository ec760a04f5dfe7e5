"""Matmuls whose weights the vector cores convert: values, traffic, tilings and refusals."""

import ml_dtypes
import numpy as np
import pytest

from perfmodel import InputError, Matmul, Tiling, execute, explain, quantize_mx, simulate, tune
from perfmodel.kernels.catalogue import family_of
from perfmodel.machine.loader import load_hardware

BF16 = ml_dtypes.bfloat16
W8 = {"a_dtype": "fp16", "b_dtype": "int8", "antiquant": "per_channel"}
W4 = {"a_dtype": "fp16", "b_dtype": "int4", "antiquant": "per_group"}
MX4 = {"a_dtype": "bf16", "b_dtype": "mxfp4"}
A8W4 = {"a_dtype": "mxfp8", "b_dtype": "mxfp4", "trans_b": True}


def close(c, expected):
    np.testing.assert_allclose(c.astype(float), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("soc", ["950PR", "910B2"])
@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize(
    ("b_dtype", "antiquant", "shape"),
    [("int8", "per_tensor", (1,)), ("int8", "per_channel", (72,)), ("int4", "per_group", (4, 72))],
)
def test_a_weight_is_its_integer_plus_the_offset_times_the_scale(
    soc, trans_b, b_dtype, antiquant, shape
):
    rng, (m, n, k) = np.random.default_rng(0), (20, 72, 328)  # the last group is short
    a, b = rng.normal(size=(m, k)).astype(np.float16), rng.integers(-8, 8, (k, n), np.int8)
    scale, offset = rng.uniform(0.5, 2, (2, *shape)).astype(np.float16)
    problem = Matmul(
        m=m, n=n, k=k, a_dtype="fp16", b_dtype=b_dtype, c_dtype="fp32", trans_b=trans_b,
        antiquant=antiquant, group_size=96, antiquant_offset=True,
    )  # fmt: skip
    stored = (b.T if trans_b else b).astype(ml_dtypes.int4 if b_dtype == "int4" else np.int8)
    c = execute(problem, hw=soc, a=a, b=stored, antiquant_scale=scale, antiquant_offset=offset)
    if antiquant == "per_group":
        scale, offset = scale[np.arange(k) // 96], offset[np.arange(k) // 96]
    close(c, a.astype(float) @ ((b.astype(np.float16) + offset) * scale).astype(float))


def test_bf16_weights_are_rounded_twice_on_the_950_and_once_on_the_910b():
    fields = W8 | {"a_dtype": "bf16", "c_dtype": "fp32", "antiquant_offset": True}
    rng, problem = np.random.default_rng(1), Matmul(m=32, n=32, k=32, **fields)
    b = rng.integers(-128, 128, (32, 32), np.int8)
    scale, offset = rng.uniform(0.5, 2, (2, 32)).astype(BF16)
    arrays = {"a": np.eye(32), "b": b, "antiquant_scale": scale, "antiquant_offset": offset}
    total = b + offset.astype(np.float32)
    once, twice = ((x * scale.astype(np.float32)).astype(BF16) for x in (total, total.astype(BF16)))
    assert (once != twice).any()
    assert (execute(problem, hw="950PR", **arrays) == twice).all()
    assert (execute(problem, hw="910B2", **arrays) == once).all()


@pytest.mark.parametrize("soc", ["950PR", "910B2"])
def test_each_expert_has_its_own_weights_and_scales(soc):
    rng, groups = np.random.default_rng(2), [5, 0, 40]
    a, b = rng.normal(size=(45, 256)).astype(np.float16), rng.integers(-8, 8, (3, 256, 48), np.int8)
    scale = rng.uniform(0.5, 2, (3, 2, 48)).astype(np.float16)
    problem = Matmul(groups=groups, n=48, k=256, c_dtype="fp32", **W4)
    weights = (b.astype(np.float16) * scale.repeat(128, axis=1)).astype(float)
    expected = np.vstack([a[:5] @ weights[0], a[5:] @ weights[2]])
    close(execute(problem, hw=soc, a=a, b=b, antiquant_scale=scale), expected)


def _mx(rng, shape, dtype):
    """Elements and scales along the last axis, and the values that they stand for."""
    elements, scales = quantize_mx(
        rng.normal(size=shape) * 2.0 ** rng.integers(-3, 4, shape), dtype
    )
    spread = scales.astype(float).repeat(32, axis=-1)[..., : shape[-1]]
    return elements, scales, elements.astype(float) * spread


def test_mx_weights_go_with_16_bit_and_with_mx_activations():
    rng, shape = np.random.default_rng(3), {"m": 24, "n": 40, "k": 224, "c_dtype": "fp32"}
    (a, a_scale, left), (b, b_scale, right) = (
        _mx(rng, (24, 224), "mxfp8"),
        _mx(rng, (40, 224), "mxfp4"),
    )
    c = execute(Matmul(**shape, **A8W4), a=a, b=b, a_scale=a_scale, b_scale=b_scale)
    close(c, left @ right.T)
    c = execute(Matmul(**shape, **MX4, trans_b=True), a=left.astype(BF16), b=b, b_scale=b_scale)
    close(c, left @ right.T)


@pytest.mark.parametrize(
    ("fields", "bytes_each"),
    [(W8, 1), (W4, 0.5 + 2 / 128), (MX4, 0.5 + 1 / 32), (A8W4, 0.5 + 1 / 32)],
)
def test_decode_reads_the_packed_weights_once(fields, bytes_each):
    report = simulate(Matmul(m=1, n=4096, k=4096, **fields), l2_state="cold")
    assert report.hbm_bytes == pytest.approx(4096 * 4096 * bytes_each, rel=0.01)


@pytest.mark.parametrize(
    ("shape", "tiling"),
    [
        ({"m": 26, "n": 144}, {"even_n": 3, "grid_m": 3, "cores_used": 3}),
        ({"groups": [9, 0, 40], "n": 330}, {"scheduler": "spread", "grid_m": 2, "cores_used": 4}),
    ],
)
def test_on_the_910b_no_tile_lies_in_two_strips(shape, tiling):
    problem = Matmul(k=64, **shape, **W8)
    verify = simulate(problem, Tiling(base_n=64, **tiling), "910B2", verify=True).verify
    assert (verify.passed, verify.hazards) == (True, [])


def test_on_the_910b_each_nz_matrix_starts_a_fractal_of_the_workspace():
    problem = Matmul(m=16, n=25, k=64, batch=3, b_format="NZ", **W8)
    report = simulate(problem, Tiling(base_n=32), "910B2", verify=True)
    (workspace,) = (s for s in report.program.storages if s.name == "converted")
    assert (workspace.shape, report.verify.passed) == ((1, 64, 3 * 32), True)


def test_the_910b_sends_converted_weights_through_l2():
    report = simulate(Matmul(m=1, n=4096, k=2048, **W8), hw="910B2", l2_state="cold")
    assert report.l2_bytes == pytest.approx(4096 * 2048 * (1 + 2 + 2), rel=0.01)


def test_the_vendor_s_tiler_leaves_cores_idle_only_for_weights_stored_k_by_n():
    problems = [Matmul(m=8, n=2048, k=4096, trans_b=turned, **W8) for turned in (False, True)]
    assert [simulate(problem).tiling.cores_used for problem in problems] == [8, 32]


def test_a_report_says_where_the_library_would_run_msd():
    def report(m, soc):
        return simulate(Matmul(m=m, n=1024, k=1024, **W8), hw=soc)

    assert "MSD" in report(64, "910B2").to_dict()["notes"][0]
    assert "MSD" in str(report(64, "910B2"))
    assert report(65, "910B2").notes == report(64, "950PR").notes == []


@pytest.mark.parametrize(
    ("fields", "soc", "target"),
    [(W4, "950PR", "blaze"), (A8W4, "950PR", "blaze"), (W8, "910B2", "any")],
)
def test_a_tuned_kernel_is_no_slower_and_computes_the_same(fields, soc, target):
    problem = Matmul(m=16, n=2048, k=1024, **fields)
    tuned = tune(problem, soc, tiling=Tiling(base_m=16, base_k=64, split_k=1, l1_buffers=2))
    assert (tuned.target, tuned.speedup >= 1) == (target, True)
    assert simulate(problem, tuned.best.tiling, soc, verify=True).verify.passed


@pytest.mark.parametrize(("fields", "soc"), [(W4, "950PR"), (A8W4, "950PR"), (W8, "910B2")])
def test_one_draft_serves_other_extents(fields, soc):
    tiling = Tiling(base_m=64, base_n=64, base_k=64, l1_k=256, tail_split=False)
    first, second = (
        simulate(Matmul(m=m, n=2048, k=k, **fields), tiling, soc).program.draft
        for m, k in ((1000, 1024), (1111, 2048))
    )
    assert first is second


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (W4 | {"group_size": 48}, "group_size = 48: must be a multiple of 32"),
        (
            {"a_dtype": "int8", "b_dtype": "int4"},
            "a_dtype = int8, b_dtype = int4: .* the pairs are",
        ),
        ({"a_dtype": "fp16", "b_dtype": "int8"}, "needs antiquant = per_tensor, per_channel or"),
        ({"dtype": "fp16", "antiquant": "per_channel"}, "antiquant = per_channel: needs fp16 or"),
        (MX4 | {"soc": "910B2"}, "b_dtype = mxfp4: 910B2 converts only int8 and int4"),
        (A8W4 | {"soc": "910B2"}, "mxfp8.*910B2"),
    ],
)
def test_a_problem_that_cannot_run_is_refused(fields, message):
    fields = dict(fields)
    soc = fields.pop("soc", "950PR")
    with pytest.raises(InputError, match=message):
        simulate(Matmul(m=16, n=64, k=256, **fields), hw=soc)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"antiquant_scale": np.ones((64, 2))}, r"antiquant_scale.*\(64, 2\).*\(2, 64\)"),
        ({"b": np.full((256, 64), 8, np.int8)}, r"b.* 8.*-8.* 7"),
        ({"antiquant_offset": np.ones((2, 64))}, "antiquant_offset"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(change, message):
    arrays = {"a": np.ones((16, 256)), "b": np.ones((256, 64), np.int8)}
    arrays |= {"antiquant_scale": np.ones((2, 64))} | change
    with pytest.raises(InputError, match=message):
        execute(Matmul(m=16, n=64, k=256, **W4), **arrays)


def test_the_barrier_behind_a_strip_is_no_reduction():
    problem = Matmul(m=1, n=1024, k=1024, b_dtype="int8", antiquant="per_channel")
    assert explain(simulate(problem, hw="910B2")).critical_path.reduction == 0


@pytest.mark.parametrize(
    ("b_dtype", "group_size", "cycles"),
    [("int4", 128, 3), ("int4", 64, 5), ("int4", 32, 3), ("int8", 64, 6), ("int8", 256, 2.5)],
)
def test_the_vector_loop_for_groups_has_the_vendor_s_instructions(b_dtype, group_size, cycles):
    """For 128 weights, two to a cycle: a cast that counts twice, a sum, a product, and the
    factors' loads. int8 takes a whole register for each group."""
    fields = W4 | {"b_dtype": b_dtype, "group_size": group_size, "antiquant_offset": True}
    problem, hw = Matmul(m=1, n=64, k=1024, trans_b=True, **fields), load_hardware("950PR")
    assert 128 * family_of(problem, hw).least_work().per_weight == pytest.approx(cycles)
