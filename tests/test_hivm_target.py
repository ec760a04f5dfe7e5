"""The target `hivm`: its defaults, its exports, and reading them back."""

import random
from contextlib import suppress

import pytest
from draws import draw_problem, draw_tiling

from perfmodel import InputError, Matmul, Tiling, export, read_tiling, simulate, simulate_ir
from perfmodel.targets.hivm.kernels import CLAUSES

SIZES = {"m": 512, "n": 2048, "k": 1024}


@pytest.mark.parametrize("soc", ["950PR", "910B2"])
def test_an_export_reads_back_to_the_same_cycles(soc, tmp_path):
    rng, path, reports = random.Random(0), tmp_path / "tuned.mlir", []
    while len(reports) < 25:
        problem = draw_problem(rng, soc)
        given = {k: v for k, v in draw_tiling(rng, problem).given().items() if k in CLAUSES}
        with suppress(InputError):
            reports.append((problem, simulate(problem, Tiling(**given), soc, target="hivm")))
    for problem, report in reports:
        path.write_text(export(report, "hivm"))
        assert simulate(problem, path, soc).cycles == report.cycles
        if problem.epilogue == "none":
            assert simulate_ir(path, soc, groups=problem.groups)[0].cycles == report.cycles


def test_the_default_is_the_compiler_s():
    def clauses(**fields):
        tiling = simulate(Matmul(**SIZES | fields), hw="910B2", target="hivm").tiling
        return [tiling[name] for name in CLAUSES]

    assert clauses() == [128, 256, 256, 128, 256, 64, 3, 1, 1]
    assert clauses(trans_b=True)[:2] == [256, 128]
    assert clauses(m=4096, epilogue="gelu")[-2:] == [0, 4]


@pytest.mark.parametrize(
    ("fields", "part"),
    [
        ({"bias": True}, "bias = %bias : tensor<2048xf16>"),
        # The verifier would compare a static length with K.
        ({"bias": True, "trans_b": True}, "bias = %bias : tensor<?xf16>"),
        ({"dtype": "int8", "descale": "per_tensor"}, "<DescalePerTensor>"),
        ({"epilogue": "add"}, "post_vector_func_ins(%operand : tensor<512x2048xf16>)"),
        ({"groups": "4x128"}, "tensor<4x1024x2048xf16>, tensor<512x1024xf16>, tensor<4xi64>"),
        ({"batch": 2, "batch_b": 1}, "outs(%c : tensor<1024x2048xf16>)"),
    ],
)
def test_an_export_holds_the_whole_problem(fields, part):
    assert part in export(simulate(Matmul(**SIZES | fields), target="hivm"), "hivm")


@pytest.mark.parametrize(
    ("fields", "tiling", "reason"),
    [
        ({"batch": 2}, {}, "only if they fold"),
        ({"dtype": "mxfp8"}, {}, "takes the types"),
        ({"b_format": "NZ"}, {}, "B in ND"),
        ({"dtype": "int8", "descale": "per_token"}, {}, "per tensor or per channel"),
        ({"groups": "4x128", "bias": True}, {}, "no bias or descale"),
        ({"syrk": True, "n": 512}, {}, "plain matmul"),
        ({}, {"split_k": 2}, "split_k = 1"),
        ({}, {"cores_used": 3}, "sets only block and process sizes"),
    ],
)
def test_what_the_operations_cannot_say_is_refused(fields, tiling, reason):
    with pytest.raises(InputError, match=reason):
        simulate(Matmul(**SIZES | fields), Tiling(**tiling), target="hivm")


def test_the_operation_for_the_problem_is_picked_from_a_file(tmp_path):
    path, problems = tmp_path / "both.mlir", [Matmul(**SIZES), Matmul(**SIZES, trans_a=True)]
    reports = [
        simulate(problem, Tiling(base_m=rows), target="hivm")
        for problem, rows in zip(problems, (64, 96), strict=True)
    ]
    path.write_text("\n".join(export(report, "hivm") for report in reports))
    assert [read_tiling(path, problem).base_m for problem in problems] == [64, 96]
    with pytest.raises(InputError, match="the operation is for --m 512, and the problem is m=8"):
        read_tiling(path, Matmul(**SIZES | {"m": 8}))


def test_clauses_are_read_without_their_operation(tmp_path):
    (tmp_path / "t.mlir").write_text(
        "%a = arith.constant 96 : i64\n%b = arith.constant 64 : i64\n"
        "block_sizes(%a, %b, %b : i64, i64, i64)\nprocess_sizes(%a, %b, %b : i64, i64, i64)"
    )
    tiling = read_tiling(tmp_path / "t.mlir", Matmul(**SIZES, dtype="bf16"))
    assert (tiling.base_m, tiling.base_n, tiling.l1_k) == (96, 64, 64)
