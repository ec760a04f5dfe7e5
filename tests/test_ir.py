"""HIVM text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmodel import InputError, simulate_ir

PLAIN = "ins(%a, %b : tensor<64x32xf16>, tensor<32x48xf16>) outs(%c : tensor<64x48xf16>)"
SIZES = "(%s, %s, %s : i64, i64, i64)"


def ir(tmp_path, operation, before="", **options):
    text = (
        f"{before}func.func @f(%runtime: i64) "
        f"{{\n  %s = arith.constant 0x20 : i64\n  hivm.hir.{operation}\n  return\n}}"
    )
    (tmp_path / "in.mlir").write_text(text)
    return simulate_ir(tmp_path / "in.mlir", verify=True, **options)


def test_the_shared_layer(cli, shared):
    reports = cli("ir -m 5 --verify --json", shared / "hivm" / "layer.mlir").json
    shapes = [tuple(report["problem"][side] for side in "mnk") for report in reports]
    assert shapes == [(48, 80, 32), (384, 1536, 768), (384, 768, 1536), (5, 512, 256)]
    assert all(report["verify"]["passed"] for report in reports)
    names = ("l1_m", "l1_n", "l1_k", "base_k", "swizzle_offset", "swizzle_direction")
    assert [reports[1]["tiling"][name] for name in names] == [128, 256, 256, 64, 2, 1]
    assert "residual" in reports[2]["operation"]["not_modelled"][0]
    assert "line 53: m is dynamic" in cli("ir", shared / "hivm" / "layer.mlir", status=2).err


def test_the_examples_in_the_vendor_s_guide(shared):
    reports = simulate_ir(shared / "seeds" / "000_da3e5ca47a8867c3.txt", verify=True)
    assert [(r.problem.descale, r.verify.passed) for r in reports] == [
        ("none", True),
        ("per_channel", True),
        ("per_tensor", True),
    ]


def test_clauses_become_fields(examples):
    (report,) = simulate_ir(examples / "projection.mlir", verify=True)
    p, t = report.problem, report.tiling
    assert (p.m, p.n, p.k, p.trans_b, p.bias_dtype, p.c_dtype) == (
        768,
        1280,
        512,
        True,
        "fp32",
        "bf16",
    )
    assert (t.l1_k, t.base_k, t.scheduler, t.swizzle_offset, report.verify.passed) == (
        256,
        64,
        "swizzle",
        2,
        True,
    )


def test_an_l1_tile_larger_than_the_l0_tile_and_epilogue_tiles(tmp_path):
    before = (
        "func.func @act(%x: tensor<8xf16>) {\n %y = hivm.hir.vrelu ins(%x : tensor<8xf16>)\n}\n"
    )
    operation = (
        f'mix_matmul {{post_vector_func = "act"}} {PLAIN} block_sizes(%w, %w, %s : i64, i64, '
        f"i64) process_sizes{SIZES} epilogue_p_tiles = %p : i64"
    )
    (tmp_path / "in.mlir").write_text(
        f"{before}func.func @f() "
        f"{{ %s = arith.constant 32 : i64 %w = arith.constant 64 : i64 "
        f"%p = arith.constant 4 : i64 hivm.hir.{operation} }}"
    )
    (r,) = simulate_ir(tmp_path / "in.mlir", verify=True)
    assert (r.problem.epilogue, r.tiling.l1_m, r.tiling.base_m, r.tiling.epilogue_p_tiles) == (
        "relu",
        64,
        32,
        4,
    )
    assert (r.operation.not_modelled, r.verify.passed) == ([], True)


def test_groups_and_what_is_not_modelled(tmp_path, caplog):
    operation = (
        "mix_group_matmul ins(%w, %x, %t : memref<3x32x48xi8>, memref<?x32xi8>, "
        "memref<3xi64>) outs(%c : memref<?x48xi32>) comm_params = %p : memref<8xi64>"
    )
    (r,) = ir(tmp_path, operation, "hivm.hir.mmadL1 ins(%a)\n", m=20)
    assert (r.problem.group_sizes, r.problem.n, r.verify.passed) == ((7, 7, 6), 48, True)
    assert "fused communication" in caplog.text
    assert "line 1: hivm.hir.mmadL1 is not modelled" in caplog.text
    assert ir(tmp_path, operation, m=20, groups="0,5,15")[0].problem.group_sizes == (0, 5, 15)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("matmul " + PLAIN.replace("<64x32", "<2x64x32"), "line 3: A has rank 3"),
        ("matmul " + PLAIN.replace("<32x48", "<33x48"), "line 3: the operands disagree on k"),
        (f"matmul {PLAIN}\n block_sizes(%s, %s : i64, i64)", "line 4: block_sizes has 2 values"),
        (
            f"matmul {PLAIN} tiling_params = %t : memref<12xi64>\n block_sizes{SIZES}",
            "line 4: .* together with tiling_params",
        ),
        (f"matmul {PLAIN}\n\n bias = %v : tensor<47xf16>", "line 5: bias has 47 entries"),
        (
            f"matmul {PLAIN} descale = %d : tensor<48xf32> "
            "descale_mode = #hivm.descale_mode<DescalePerTensor>",
            "needs 1",
        ),
        (
            f"matmul {PLAIN} descale_mode = #hivm.descale_mode<DescalePerChannel>",
            "needs a descale operand",
        ),
        (
            f"matmul {PLAIN} swizzle_offset = %nowhere : i64",
            "%nowhere in swizzle_offset is not defined",
        ),
        (
            f"matmul {PLAIN} b_transpose\n a_transpose",
            "line 4: a_transpose is repeated or out of place",
        ),
        (f"matmul {PLAIN}\n b_transposed", "line 4: .* cannot go on with 'b_transposed'"),
        (f"matmul {PLAIN} workspace_ins(%w : memref<8xi8>)", "out of place"),
        ("matmul " + PLAIN.replace("f16", "f64"), "line 3: unknown type 'f64'"),
        ("mmadL1 ins(%a)", "no hivm.hir.matmul.*line 3: hivm.hir.mmadL1 is not modelled"),
    ],
)
def test_a_broken_constraint_names_its_line(tmp_path, operation, message):
    with pytest.raises(InputError, match=message):
        ir(tmp_path, operation)


PIECES = st.sampled_from(
    [
        "",
        "%s",
        "?",
        "0",
        "x",
        "<",
        ">",
        "(",
        ")",
        "{",
        "}",
        '"',
        ",",
        ":",
        "//",
        "\n",
        "->",
        "i8",
        "999999",
        "b_transpose",
        "hivm.hir.matmul",
        "func.func @g",
    ]
)


@given(
    edits=st.lists(
        st.tuples(st.integers(0, 800), st.integers(0, 12), PIECES | st.text(max_size=3)), max_size=4
    )
)
def test_fuzzed_text_runs_or_is_refused(tmp_path_factory, edits):
    from conftest import ROOT

    text = (ROOT / "docs" / "examples" / "projection.mlir").read_text()
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    path = tmp_path_factory.getbasetemp() / "fuzzed.mlir"
    path.write_text(text, errors="replace")
    try:
        assert simulate_ir(path, m=8, n=8, k=8)
    except InputError as error:
        assert "fuzzed.mlir" in str(error)
