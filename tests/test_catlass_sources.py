"""Reading a user's CATLASS source."""

import pytest

from perfmodel import InputError, Matmul, read_tiling

PROBLEM = Matmul(m=512, n=2048, k=1024)
TYPES = "using T = Gemm::GemmType<half, layout::RowMajor>;\n"
EXCERPT = """
using L1TileShape = GemmShape<96, 256, 256>;
using L0TileShape = GemmShape<96, 256, 64>;
using DispatchPolicy = Gemm::MmadAtlasA2Pingpong<true>;
"""


def kernel(rows="96", policy="MmadAtlasA2Pingpong<true>", order="3, 0", name="BasicMatmul"):
    return f"""{TYPES}
    using B = Gemm::Block::BlockMmad<Gemm::{policy},
        GemmShape<{rows}, 256, 256>, GemmShape<{rows}, 256, 64>, T, T, T>;
    using K = Gemm::Kernel::{name}<B, void, Gemm::Block::GemmIdentityBlockSwizzle<{order}>>;
    """


@pytest.fixture
def read(tmp_path):
    def call(text, problem=PROBLEM, soc="910B2", encoding="utf-8"):
        (tmp_path / "mine.cpp").write_bytes(text.encode(encoding))
        return read_tiling(tmp_path / "mine.cpp", problem, soc)

    return call


@pytest.mark.parametrize(
    "text",
    [
        kernel(),
        EXCERPT,
        "#define ROWS (3 * 32)\n" + kernel("ROWS"),
        "static constexpr uint32_t a = 0x30, b = a << 1;" + kernel("b"),
        "struct Config { static constexpr int M = 96U; };" + kernel("Config::M"),
        f"/* {kernel(64)} */ // using L1TileShape = GemmShape<1, 1, 1>;\n{kernel()}",
        f"#if 0\n{kernel(64)}\n#elif !defined(OLD)\n{kernel()}\n#else\n{kernel(32)}\n#endif",
        f"void Run() {{ if (m > n) {{ {kernel(64)} }} else {{ {kernel()} }} }}",
        f"template <int M> void Go() {{ {kernel('M')} }} int main() {{ Go<96>(); }}",
        kernel("std::is_same_v<half, float> ? 64 : 96"),
    ],
)
def test_ways_of_writing_one_kernel(text, read):
    tiling = read(text)
    assert (tiling.base_m, tiling.l1_k, tiling.base_k, tiling.unit_flag) == (96, 256, 64, True)
    assert read("// 矩阵乘\n" + text.replace("\n", "\r\n"), encoding="utf-8-sig") == tiling
    assert read(("// mine\n" + text).replace("\n", "\r")) == tiling


def test_a_template_argument_that_is_left_out_has_the_library_s_default(read):
    tiling = read(kernel(policy="MmadAtlasA2Pingpong<>", order=""))
    assert (tiling.unit_flag, tiling.swizzle_offset, tiling.swizzle_direction) == (False, 1, 0)


def test_what_is_timed_as_something_near_it_is_named(read, caplog):
    policy = "MmadAtlasA2PreloadAsync<1, 2, 4, 2, 1, true, true>"
    groups = Matmul(groups="4x128", n=2048, k=1024)
    tiling = read(kernel(32, policy, name="GroupedMatmulSliceM"), groups)
    assert (tiling.preload, tiling.k_shuffle, tiling.l0_buffers) == ("tile", True, 2)
    assert "4 stages in L0A and 2 in L0B" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (kernel("ROWS"), "line 5: a side of L1TileShape is ROWS, which the file does not make"),
        (kernel(name="FP8Matmul"), "the kernel FP8Matmul is not modelled"),
        (kernel(policy="MmadMine<true>"), "the policy MmadMine is not one of"),
        (kernel(policy="MmadPingpong<Arch::Ascend950>"), "name its chip with --hw"),
        (kernel().replace("half", "bfloat16_t"), "types are for --a-dtype bf16"),
        (kernel(name="GroupedMatmulSliceM"), "takes groups"),
        (kernel(256), "L0C"),
        (f"if (flag) {{ {kernel()} }} else {{ {kernel(64)} }}", "lines 5, 10 declare different"),
        (EXCERPT.replace("using L0", "// "), "must give L1TileShape, L0TileShape and a policy"),
        ("Gemm:: " + "{" * 100, "nested past the limit"),
    ],
)
def test_a_source_that_cannot_be_timed_is_refused_with_the_cause(text, message, read):
    with pytest.raises(InputError, match=f"mine.cpp: .*{message}"):
        read(text)
