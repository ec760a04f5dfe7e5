"""`execute` against formulas written out here, with random data and distinct scales."""

import math
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from perfmodel import InputError, Matmul, Tiling, execute, quantize_mx, simulate
from perfmodel.functional import core
from perfmodel.functional.memory import Fractals
from perfmodel.problem.dtypes import DTYPES
from perfmodel.problem.layouts import to_nz
from perfmodel.problem.rounding import code_values, narrow, widen

RNG = np.random.default_rng(0)


def floats(*shape, dtype=np.float16):
    return RNG.uniform(-1, 1, shape).astype(dtype)


def ints(*shape):
    return RNG.integers(-128, 128, shape, np.int8)


def wide(x):
    return np.asarray(x).astype(np.float64)


def truncated(scale):
    return (np.asarray(scale, np.float32).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize("b_format", ["ND", "NZ"])
def test_layouts(trans_a, trans_b, b_format):
    a, b, bias = floats(70, 131), floats(131, 45), floats(45)
    problem = Matmul(
        m=70, n=45, k=131, trans_a=trans_a, trans_b=trans_b, b_format=b_format, bias=True
    )
    c = execute(
        problem,
        Tiling(base_m=32, base_n=32, base_k=48),
        a=a.T if trans_a else a,
        b=b.T if trans_b else b,
        bias=bias,
    )
    assert c.dtype == np.float16
    np.testing.assert_allclose(c, wide(a) @ wide(b) + wide(bias), rtol=5e-4, atol=1e-5)


def test_fractal_offsets():
    marked = np.zeros((20, 40))
    marked[17, 35] = 1
    assert (to_nz(marked, 16, 16).argmax(), to_nz(marked.T, 16, 16).argmax()) == (1299, 1329)


@pytest.mark.parametrize(("soc", "expected"), [("950PR", 1 + 2**-10), ("910B1", 1 + 2**-11)])
def test_hf32_rounds_ties_away(soc, expected):
    c = execute(
        Matmul(m=1, n=1, k=1, dtype="hf32"),
        hw=soc,
        a=np.float32([[1 + 2**-11]]),
        b=np.float32([[1]]),
    )
    assert c == np.float32(expected)


@pytest.mark.parametrize("tiling", [Tiling(base_m=16, base_n=16, base_k=2048), Tiling(split_k=3)])
def test_int8_is_exact_beyond_float32(tiling):
    a, b = np.full((16, 4097), -127, np.int8), np.full((4097, 16), 127, np.int8)
    bias = np.arange(16, dtype=np.int32) + 2**24 + 1
    c = execute(Matmul(m=16, n=16, k=4097, dtype="int8", bias=True), tiling, a=a, b=b, bias=bias)
    assert c.dtype == np.int32
    assert (c == a.astype(int) @ b.astype(int) + bias).all()


@pytest.mark.parametrize(
    "tiling", [None, Tiling(output="ub"), Tiling(output="gm"), Tiling(scheduler="streamk")]
)
def test_fixpipe_truncates_its_descale_whatever_the_tiling(tiling):
    a, b, scale = ints(40, 300), ints(300, 50), RNG.uniform(1e-4, 1e-3, 50).astype(np.float32)
    c = execute(
        Matmul(m=40, n=50, k=300, dtype="int8", descale="per_channel"),
        tiling,
        a=a,
        b=b,
        descale=scale,
    )
    assert (
        c == ((a.astype(int) @ b).astype(np.float32) * truncated(scale)).astype(np.float16)
    ).all()


def test_per_token():
    a, b, rows, columns = (
        ints(40, 64),
        ints(64, 50),
        floats(40, dtype="f"),
        floats(50, dtype="f") / 100,
    )
    c = execute(
        Matmul(m=40, n=50, k=64, dtype="int8", descale="per_token"),
        a=a,
        b=b,
        descale=columns,
        token_scale=rows,
    )
    assert (
        c == ((a.astype(int) @ b).astype(np.float32) * rows[:, None] * columns).astype(np.float16)
    ).all()


def test_per_block():
    a, b = (
        floats(33, 300, dtype=ml_dtypes.float8_e4m3fn),
        floats(300, 200, dtype=ml_dtypes.float8_e4m3fn),
    )
    a_scale, b_scale = floats(33, 3, dtype="f"), floats(3, 2, dtype="f")
    problem = Matmul(m=33, n=200, k=300, dtype="fp8_e4m3", descale="per_block", c_dtype="fp32")
    c = execute(problem, Tiling(base_n=96), a=a, b=b, a_scale=a_scale, b_scale=b_scale)
    scaled_b = wide(b) * np.kron(b_scale, np.ones((128, 128)))[:300, :200]
    np.testing.assert_allclose(c, (wide(a) * a_scale.repeat(128, 1)[:, :300]) @ scaled_b, atol=2e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("mxfp8", 1e-2), ("mxfp4", 5e-2)])
@pytest.mark.parametrize(("k", "n"), [(128, 16384), (75, 40)])
def test_mx(dtype, tolerance, k, n):
    """The first shape is that of the vendor's Blaze template."""
    (a, a_scale), (b, b_scale) = (
        quantize_mx(RNG.normal(size=(rows, k)) * RNG.uniform(0.1, 9, (rows, 1)), dtype)
        for rows in (16, n)
    )
    assert (a_scale.dtype, a_scale.shape) == (ml_dtypes.float8_e8m0fnu, (16, math.ceil(k / 32)))
    tiling = Tiling(base_m=128, base_n=128, base_k=128)
    c = execute(
        Matmul(m=16, n=n, k=k, dtype=dtype, trans_b=True),
        tiling,
        a=a,
        b=b,
        a_scale=a_scale,
        b_scale=b_scale,
    )
    a, b = (wide(x) * wide(scale).repeat(32, 1)[:, :k] for x, scale in ((a, a_scale), (b, b_scale)))
    np.testing.assert_allclose(wide(c), a @ b.T, rtol=min(tolerance, 2**-8), atol=1e-3)


def test_mx_scales():
    block = np.zeros((4, 32))
    block[:3, 0] = 448, 460, 0.3
    (ocp, ocp_scales), (_, blas_scales) = (
        quantize_mx(block, rule=rule) for rule in ("ocp", "blas")
    )
    assert ocp_scales.view(np.uint8).ravel().tolist() == [127, 127, 117, 0]
    assert blas_scales.view(np.uint8).ravel().tolist() == [127, 128, 117, 0]
    assert wide(ocp)[:, 0].tolist() == [448, 448, 320, 0]


def test_an_mx_output_is_the_quantised_bf16_result():
    arrays = {"a": floats(20, 64), "b": floats(64, 70)}
    problem = Matmul(m=20, n=70, k=64, epilogue="silu", c_dtype="bf16")
    results = execute(problem.replace(c_dtype="mxfp4"), Tiling(base_n=32), **arrays)
    for ours, expected in zip(
        results, quantize_mx(execute(problem, **arrays), "mxfp4"), strict=True
    ):
        assert (wide(ours) == wide(expected)).all()


def sigmoid(x):
    return 0.5 + np.tanh(x / 2) / 2


EPILOGUES = {
    "relu": lambda x, _: np.maximum(x, 0),
    "gelu": lambda x, _: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "gelu_erf": lambda x, _: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "sigmoid": lambda x, _: sigmoid(x),
    "silu": lambda x, _: x * sigmoid(x),
    "swish": lambda x, _: x * sigmoid(0.5 * x),
    "swiglu": lambda x, _: x[:, :45] * sigmoid(x[:, :45]) * x[:, 45:],
    "swiglu_clamped": lambda x, _: (
        (a := np.minimum(x[:, :45], 2)) * sigmoid(1.702 * a) * (x[:, 45:].clip(-2, 2) + 1)
    ),
    "add": np.add,
    "mul": np.multiply,
}


@pytest.mark.parametrize("soc", ["950PR", "910B3"])
@pytest.mark.parametrize("name", EPILOGUES)
def test_epilogues(name, soc):
    a, b, other = floats(37, 80), floats(80, 90), floats(37, 90, dtype="f")
    problem = Matmul(m=37, n=90, k=80, epilogue=name, c_dtype="fp32", swish_beta=0.5, clamp_limit=2)
    c = execute(
        problem,
        Tiling(base_m=16, base_n=64),
        soc,
        a=a,
        b=b,
        operand=other if name in ("add", "mul") else None,
    )
    np.testing.assert_allclose(c, EPILOGUES[name](wide(a) @ wide(b), other), rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("shared_operand", ["", "a", "b"])
@pytest.mark.parametrize(
    "tiling", [None, Tiling(iter_batch_l1=4, iter_batch_l0=2), Tiling(base_m=16)]
)
def test_batches(shared_operand, tiling):
    a, b = (
        floats(*[9] * (shared_operand != "a"), 20, 30),
        floats(*[9] * (shared_operand != "b"), 30, 25),
    )
    sharing = {f"batch_{shared_operand}": 1} if shared_operand else {}
    c = execute(Matmul(m=20, n=25, k=30, batch=9, c_dtype="fp32", **sharing), tiling, a=a, b=b)
    np.testing.assert_allclose(c, wide(a) @ wide(b), atol=1e-5)


@pytest.mark.parametrize(
    ("groups", "kind", "weights"),
    [
        ("16,0,24", "sizes", (0, 2)),
        ("16;16;40", "ends", (0, 2)),
        ("2,16,0,24,1,0", "pairs", (2, 0)),
    ],
)
def test_group_lists(groups, kind, weights):
    a, b, bias = floats(40, 30), floats(3, 30, 25), floats(3, 25)
    problem = Matmul(groups=groups, group_list=kind, n=25, k=30, bias=True, c_dtype="fp32")
    expected = [
        wide(part) @ wide(b[w]) + bias[w] for part, w in zip((a[:16], a[16:]), weights, strict=True)
    ]
    np.testing.assert_allclose(
        execute(problem, a=a, b=b, bias=bias), np.vstack(expected), atol=1e-5
    )


def test_groups_on_k_give_zeros_for_an_empty_group():
    a, b = floats(20, 50), floats(50, 25)
    c = execute(
        Matmul(m=20, n=25, groups=[19, 0, 31], group_axis="k", c_dtype="fp32"),
        Tiling(cores_used=1),
        a=a,
        b=b,
    )
    np.testing.assert_allclose(
        c, [wide(a[:, s]) @ wide(b[s]) for s in (slice(19), slice(0), slice(19, 50))], atol=1e-5
    )


def test_hifloat8():
    hif8 = DTYPES["hif8"]
    values = code_values(hif8)
    assert values[[0x08, 0x18, 0x6E, 0x01, 0x6F]].tolist() == [1, 0.5, 32768, 2**-22, np.inf]
    finite = values[np.isfinite(values)]
    assert len(set(finite)) == 253
    assert (narrow(finite, hif8) == finite).all()
    assert narrow(np.float32([1.0625, -1.0625]), hif8).tolist() == [1.125, -1.125]
    codes = RNG.integers(8, 30, (2, 16, 16), np.uint8)
    c = execute(Matmul(m=16, n=16, k=16, dtype="hif8", c_dtype="fp32"), a=codes[0], b=codes[1])
    np.testing.assert_allclose(c, wide(values[codes[0]]) @ values[codes[1]])


def test_widening_by_table_equals_the_cast():
    values = floats(300, 200).T
    assert (widen(values) == values.astype(np.float32)).all()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"b": None}, "b is missing"),
        ({"b": np.ones((4, 3))}, r"b has the shape \(4, 3\); it must be \(3, 4\)"),
        ({"bias": np.ones(4)}, "bias is given"),
        ({"a": np.full((2, 3), 1e6)}, "fp16 cannot hold"),
    ],
)
def test_bad_arrays_are_refused(arrays, message):
    with pytest.raises(InputError, match=message):
        execute(Matmul(m=2, n=4, k=3), **{"a": np.ones((2, 3)), "b": np.ones((3, 4))} | arrays)


def test_a_run_that_cannot_fit_in_memory_is_refused_before_it_starts():
    with pytest.raises(InputError, match="GiB of memory"):
        execute(Matmul(m=2**18, n=2**18, k=16, batch=1), Tiling(base_m=256, base_n=256))


def test_verify_notices_one_lost_product(monkeypatch):
    mmad = core.Cluster._mmad

    def faulty(self, instruction, operands):
        mmad(self, instruction, operands)
        self.read(operands[0])[0, 0, 0] += 0.1 * instruction.value

    handlers = [faulty if handler is mmad else handler for handler in core.Cluster.HANDLERS]
    monkeypatch.setattr(core.Cluster, "HANDLERS", handlers)
    verify = simulate(Matmul(m=16, n=16, k=2048), verify=True).verify
    assert (verify.passed, verify.error_ratio) == (False, 1 / 256)


def test_threads_that_write_parts_of_one_fractal_row_lose_nothing():
    memory, rows = Fractals(np.zeros((1, 1, 4096, 16), np.float32), False), 4096

    def write(column):
        box = (0, 0, column, 1, rows, 4)
        for value in range(1, 60):
            memory.write(box, value)
            assert (memory.read(box) == value).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(0, 16, 4)))
