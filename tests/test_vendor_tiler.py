"""The default tiler against the expectations in the vendor's unit tests (ops-nn e5c3fa93)."""

import pytest

from perfmodel import Matmul, Tiling, load_hardware, simulate
from perfmodel.targets.default import tile

# m n k | type, layout and extras | kernel | cores | base m n k | l1_k | slice K | tail | slots
PLAIN = """
248 39 10448 | fp32 NT nz | sk | 32 | 256 48 32 | 128 | 328 | 1 1 | 2 1 1
4096 128 8192 | fp16 NT | sk | 32 | 256 128 64 | 256 | 4096 | 1 1 | 2 1 1
4 1280 8192 | fp16 NT | sk | 32 | 16 256 64 | 256 | 1366 | 1 1 | 2 1 1
224 192 3952 | fp16 TT | sk | 32 | 224 192 64 | 256 | 124 | 1 1 | 2 1 1
523 246 10866 | fp16 NN | sk | 32 | 176 256 64 | 256 | 1087 | 1 1 | 2 1 1
821 32 5120 | fp16 TN | sk | 32 | 208 32 64 | 128 | 640 | 1 1 | 2 1 1
32 64 8192 | fp32 NN | sk | 32 | 32 64 128 | 256 | 256 | 1 1 | 2 1 1
1024 1024 8192 | fp16 NT bias | sk | 32 | 256 256 64 | 128 | 4096 | 1 1 | 2 1 1
4096 1280 8192 | fp16 NT nz | sk | 32 | 256 256 64 | 256 | 4096 | 1 1 | 2 1 1
4096 1280 8192 | fp16 NT | sk | 32 | 256 256 64 | 256 | 4096 | 1 1 | 2 1 1
1024 2304 8192 | fp16 NN | sk | 32 | 256 256 64 | 256 | 1024 | 1 1 | 2 1 1
4 32000 8192 | fp16 NT | a | 32 | 16 336 32 | 128 | 0 | 1 1 | 2 2 2
1 135021 9398 | fp16 NN bias | a | 32 | 16 384 32 | 64 | 0 | 1 1 | 4 2 2
8 229678 351 | fp16 TT bias32 | a | 32 | 16 480 32 | 128 | 0 | 1 1 | 4 2 2
1024 2048 8192 | fp32 NT | segments | 32 | 256 256 32 | 128 | 0 | 1 1 | 2 1 1
1024 2048 8192 | fp32 NN | segments | 32 | 256 256 32 | 128 | 0 | 1 1 | 2 1 1
1024 2303 8192 | fp32 NN | segments | 32 | 256 256 32 | 128 | 0 | 4 2 | 2 1 1
160 128 2080000 | fp32 NN | segments | 20 | 32 32 256 | 1024 | 0 | 1 1 | 2 2 2
1024 4090 128 | fp16 NT | ub | 32 | 256 256 64 | 128 | 0 | 1 1 | 2 1 1
10256 720 32 | fp32 NN | ub | 32 | 224 256 32 | 32 | 0 | 3 1 | 2 1 2
1188 2524 64 | fp32 NN | ub | 32 | 208 256 32 | 64 | 0 | 1 1 | 2 1 2
11665 47 89 | fp16 TN nz | basic | 31 | 384 48 32 | 128 | 0 | 1 1 | 2 2 2
32 8400 16 | fp16 TT nz | basic | 31 | 32 272 16 | 64 | 0 | 1 1 | 2 2 2
8906 2 15083 | fp16 TN nz | basic | 28 | 320 16 48 | 192 | 0 | 1 1 | 2 2 2
4 1280 8192 | fp16 NT unpaired | basic | 27 | 16 48 256 | 1024 | 0 | 1 1 | 2 2 2
48 3306 953 | fp16 NT | basic | 30 | 48 112 128 | 512 | 0 | 1 1 | 2 2 2
190 2130 16 | fp16 NT | basic | 27 | 64 256 16 | 64 | 0 | 1 1 | 2 2 2
304 3152 112 | fp16 NT | basic | 32 | 160 208 64 | 256 | 0 | 1 1 | 2 1 2
560 80 953 | fp16 NT | basic | 27 | 64 32 256 | 1024 | 0 | 1 1 | 2 2 2
640 480 32 | fp16 TN | basic | 20 | 128 128 32 | 128 | 0 | 1 1 | 2 2 2
512 16 1024 | fp32 NT | basic | 32 | 16 16 512 | 2048 | 0 | 1 1 | 2 2 2
560 20 300 | fp32 TN | basic | 24 | 48 16 160 | 640 | 0 | 1 1 | 2 2 2
944 80 48 | fp16 NT | basic | 30 | 32 80 48 | 192 | 0 | 1 1 | 2 2 2
1022 25 1024 | fp32 TN | basic | 32 | 32 32 256 | 1024 | 0 | 1 1 | 2 2 2
4096 4096 4096 | fp16 NN | basic | 32 | 256 256 64 | 256 | 0 | 1 1 | 2 1 1
65536 128 512 | fp16 NN | b | 32 | 256 128 32 | 128 | 0 | 1 1 | 4 2 2
320 32 32 | hf32 NN batch100 | basic | 32 | 160 32 32 | 32 | 0 | 1 1 | 4 2 2
11 2687 29 | hf32 TN batch230 | a | 32 | 16 128 32 | 32 | 0 | 1 1 | 4 2 2
4096 1280 8192 | fp16 NT bias add | ub | 32 | 256 224 64 | 256 | 0 | 1 1 | 2 1 1
4096 128 8192 | fp16 NT bias add | sk | 32 | 256 128 64 | 256 | 4096 | 1 1 | 2 1 1
4096 1280 8192 | fp16 NT gelu | ub | 32 | 256 224 64 | 256 | 0 | 1 1 | 2 1 1
2048 8 64 | fp16 NT gelu | ub | 2 | 1024 16 16 | 64 | 0 | 1 1 | 2 2 1
"""

# m n k | type, layout and extras | descale, C | kernel | cores | base | L1 K of A, B and scales
# | tail | L1 and L0C slots
QUANTISED = """
4 1024 8192 | hif8 NT nz bias | per_channel fp16 | basic | 32 | 16 32 1024 | 6144 3072 | 1 1 | 2 2
128 1 256 | int8 NN | per_tensor bf16 | basic | 8 | 128 32 128 | 256 256 | 8 1 | 4 2
224 8360 64 | fp8 NN bias | per_channel fp16 | a | 32 | 224 256 64 | 64 64 | 1 16 | 4 1
4096 3584 8192 | int8 NT | per_tensor fp16 | basic | 32 | 256 256 128 | 512 512 | 1 1 | 2 1
129 178 328 | fp8 TT bias batch28 | per_token bf16 | ub | 30 | 160 192 128 | 384 384 | 5 6 | 2 2
209 480 2840 | int8 NN bias | per_token fp16 | ub | 28 | 32 128 256 | 3072 768 | 1 1 | 2 2
256 4992 6656 | int8 NT | per_token fp16 | ub | 32 | 256 160 128 | 384 768 | 1 1 | 2 1
431 14336 512 | int8 NT | per_token fp16 | a | 32 | 224 256 128 | 512 256 | 1 2 | 2 1
798 9032 9728 | int8 TN bias | per_token bf16 | ub | 32 | 256 256 128 | 384 384 | 1 2 | 2 1
1789 1056 2784 | int8 TT bias | per_token bf16 | ub | 32 | 256 256 128 | 384 384 | 3 3 | 2 1
4 128 128 | fp8 NN nz batch2 | per_block fp16 | ub | 2 | 16 128 128 | 128 128 | 1 1 | 4 2
131 3769 31 | fp8 NT | per_block bf16 | ub | 32 | 128 128 128 | 128 128 | 1 1 | 4 2
256 128 256 | fp8 TN square | per_block bf16 | ub | 2 | 128 128 128 | 256 256 | 1 1 | 4 2
1406 5 88 | fp8 NT square | per_block bf16 | ub | 22 | 128 128 128 | 128 128 | 2 1 | 4 2
1406 5 88 | fp8 NT | per_block bf16 | ub | 30 | 48 16 128 | 128 128 | 1 1 | 4 2
88 9120 1600 | mxfp8 NT bias | none bf16 | a | 32 | 96 256 128 | 256 256 1792 | 1 8 | 4 2
254 640 64 | mxfp8 TT bias | none fp32 | basic | 28 | 128 48 64 | 64 64 64 | 1 1 | 4 2
332 5320 496 | mxfp8 TN | none fp32 | basic | 32 | 128 256 128 | 512 512 512 | 1 1 | 2 2
10240 2624 1024 | mxfp8 NT | none bf16 | basic | 32 | 256 256 128 | 256 256 1024 | 1 1 | 2 1
1 5120 14336 | mxfp4 NT | none fp32 | basic | 32 | 16 160 256 | 1024 1024 14336 | 1 1 | 4 2
404 13824 1024 | mxfp4 NT | none fp32 | a | 32 | 208 256 256 | 512 512 1024 | 1 2 | 4 1
4096 2048 7104 | mxfp4 NT | none fp32 | basic | 32 | 256 256 256 | 512 512 7168 | 1 1 | 2 1
5344 1976 1260 | mxfp4 NT bias | none bf16 | basic | 32 | 256 256 256 | 512 512 1536 | 2 2 | 3 1
256 256 8192 | mxfp8 NN | none fp16 | sk | 32 | 256 256 128 | 256 256 256 | 1 1 | 2 1
4096 7168 2048 | fp8 NT | per_block bf16 | ub | 32 | 256 128 128 | 512 512 | 1 1 | 2 2
64 2112 7168 | fp8 NT | per_block bf16 | ub | 17 | 64 128 128 | 512 512 | 1 1 | 4 2
128 24576 1536 | fp8 NT | per_block bf16 | ub | 32 | 128 256 128 | 512 512 | 1 1 | 2 2
"""
EXTRAS = {
    "nz": {"b_format": "NZ"},
    "bias": {"bias": True},
    "bias32": {"bias": True, "bias_dtype": "fp32"},
    "batch2": {"batch": 2},
    "batch28": {"batch": 28, "batch_b": 1},
    "batch100": {"batch": 100},
    "batch230": {"batch": 230, "batch_a": 1},
    "square": {"scale_block_m": 128},
    "unpaired": {},
    "add": {"epilogue": "add"},
    "gelu": {"epilogue": "gelu"},
}


def numbers(cell):
    return tuple(map(int, cell.split()))


def default(shape, inputs, **fields):
    dtype, layout, *extras = inputs.split()
    for extra in extras:
        fields |= EXTRAS[extra]
    m, n, k = numbers(shape)
    transposes = {"trans_a": layout[0] == "T", "trans_b": layout[1] == "T"}
    hw = load_hardware("950PR", {"cores.vector_per_cube": 1} if "unpaired" in extras else None)
    plan, source = tile(Matmul(m=m, n=n, k=k, dtype=dtype, **transposes, **fields), None, hw)
    assert source == "vendor"
    return plan, plan.tiling


def kernel_of(t):
    if t.scheduler == "streamk" or t.segment_k:
        return "segments" if t.segment_k else "sk"
    return t.full_load if t.full_load != "none" else "basic" if t.output == "direct" else "ub"


@pytest.mark.parametrize("row", PLAIN.strip().splitlines())
def test_matmul_v3(row):
    shape, inputs, kernel, *expected = row.split(" | ")
    plan, t = default(shape, inputs)
    assert kernel_of(t) == kernel
    assert (t.l1_m, t.l1_n) == (t.base_m, t.base_n)
    assert [
        (t.cores_used,),
        (t.base_m, t.base_n, t.base_k),
        (t.l1_k,),
        (plan.slice_k * (kernel == "sk"),),
        (t.tail_m, t.tail_n),
        (t.l1_buffers, t.l0c_buffers, t.ub_buffers),
    ] == list(map(numbers, expected))


@pytest.mark.parametrize("row", QUANTISED.strip().splitlines())
def test_quant_batch_matmul_v3(row):
    shape, inputs, result, kernel, *expected = row.split(" | ")
    descale, c_dtype = result.split()
    plan, t = default(shape, inputs, descale=descale, c_dtype=c_dtype)
    assert kernel_of(t) == kernel
    assert kernel != "sk" or plan.slice_k == 256
    assert [
        (t.cores_used,),
        (t.base_m, t.base_n, t.base_k),
        (t.l1_k_a, t.l1_k_b, t.scale_l1_k)[: 2 + plan.units.mx],
        (t.tail_m, t.tail_n),
        (t.l1_buffers, t.l0c_buffers),
    ] == list(map(numbers, expected))


@pytest.mark.parametrize("descale", ["per_channel", "per_token"])
def test_naming_all_the_cores_keeps_the_cut_of_the_last_wave(descale):
    problem = Matmul(m=512, n=5000, k=512, dtype="int8", descale=descale)
    default = simulate(problem).tiling
    assert default.tail_m * default.tail_n > 1
    assert simulate(problem, Tiling(cores_used=32)).tiling == default
