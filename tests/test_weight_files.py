"""Quantised weights in files: exports, profiles, models' configs and published timings."""

import json
import random

import pytest
from weight_draws import draw_weights

from perfmodel import InputError, Matmul, export, simulate, sweep_model, validate
from perfmodel.accuracy.measured import predict_files, published_files
from perfmodel.kernels.catalogue import family_of
from perfmodel.targets.blaze.entries import is_served

W8 = {"a_dtype": "fp16", "b_dtype": "int8", "antiquant": "per_channel"}


def test_the_library_builds_its_own_tilings_and_they_are_read_back(tmp_path):
    path, structs = tmp_path / "tiling.txt", set()
    for seed in range(60):
        report = simulate(problem := draw_weights(random.Random(seed), 2048))
        if is_served(family_of(problem, report.hw)):
            path.write_text(text := export(report, "vendor"))
            assert simulate(problem, path).tiling == report.tiling, seed
            structs.add(text.split()[1])
    assert len(structs) == 3


@pytest.mark.parametrize(
    ("form", "fields", "reason"),
    [
        ("catlass", {}, "one type"),
        ("hivm", {}, "one type"),
        ("vendor", {"batch": 2}, "batch"),
    ],
)
def test_an_export_that_no_kernel_builds_is_refused(form, fields, reason):
    with pytest.raises(InputError, match=reason):
        export(simulate(Matmul(m=64, n=256, k=256, **W8, **fields)), form)


V2, GROUPED = "WeightQuantBatchMatmulV2", "GroupedMatmul"
PROFILES = [
    (V2, "8,512;512,256;256", "FLOAT16;INT8;FLOAT16", "8,256", {"antiquant": "per_channel"}),
    (
        V2, "8,512;512,256;1;1;;;256", "FLOAT16;INT8;FLOAT16;FLOAT16;UINT64;FLOAT;FLOAT16", "8,256",
        {"antiquant": "per_tensor", "antiquant_offset": True, "bias": True},
    ),
    (  # eight weights to a word
        V2, "8,512;512,32;4,256;4,256", "FLOAT16;INT32;FLOAT16;FLOAT16", "8,256",
        {"b_dtype": "int4", "n": 256, "group_size": 128, "antiquant_offset": True},
    ),
    (  # only the scales tell which way round a square B lies
        V2, "8,512;512,512;512,8", "FLOAT16;INT4;FLOAT16", "8,512",
        {"trans_b": True, "antiquant": "per_group", "group_size": 64},
    ),
    (V2, "8,512;256,512;256,16", "FLOAT16;FLOAT4_E2M1;FLOAT8_E8M0", "8,256", {"b_dtype": "mxfp4"}),
    (
        "QuantBatchMatmulV4", "8,512;256,512;8,8,2;256,8,2",
        "FLOAT8_E4M3FN;FLOAT4_E2M1;FLOAT8_E8M0;FLOAT8_E8M0", "8,256",
        {"a_dtype": "mxfp8", "b_dtype": "mxfp4", "trans_b": True},
    ),
    (
        GROUPED, "64,512;4,512,256;4,256;4", "FLOAT16;INT8;FLOAT16;INT64", "64,256",
        {"antiquant": "per_channel", "m": 64, "group_sizes": (16,) * 4},
    ),
]  # fmt: skip


def write_profile(tmp_path, operator, shapes, types, result, blocks=8):
    path, formats = tmp_path / "op_summary.csv", ";".join(["ND"] * (shapes.count(";") + 1))
    path.write_text(
        "Name,Type,Duration(us),Block Num,Input Shapes,Input Data Types,Input Formats,"
        "Output Shapes,Output Data Types,Output Formats\n"
        f'x,{operator},20,{blocks},"{shapes}",{types},{formats},"{result}",FLOAT16,ND\n'
    )
    return path


@pytest.mark.parametrize(("operator", "shapes", "types", "result", "expected"), PROFILES)
def test_a_profile_s_row_is_read(tmp_path, operator, shapes, types, result, expected):
    (row,) = predict_files([write_profile(tmp_path, operator, shapes, types, result)], "950PR")[0]
    assert {name: getattr(row.report.problem, name) for name in expected} == expected


CUT_UP = ("QuantBatchMatmulV3", "512,512;512,5000;5000", "INT8;INT8;UINT64", "512,5000")


def test_a_profile_with_the_default_s_blocks_has_the_default_s_tiling(tmp_path):
    default = simulate(Matmul(m=512, n=5000, k=512, dtype="int8", descale="per_channel")).tiling
    (row,) = predict_files([write_profile(tmp_path, *CUT_UP, default.cores_used)], "950PR")[0]
    assert row.report.tiling == default


def test_a_profile_s_blocks_are_kept_in_the_rows_that_validate_writes(tmp_path, cli):
    path, rows = write_profile(tmp_path, *CUT_UP, blocks=5), tmp_path / "rows.csv"
    cli("validate", path, "-o", rows)
    (first,), (again,) = (predict_files([each], "950PR")[0] for each in (path, rows))
    assert first.report.tiling.cores_used == 5
    assert again.report.cycles == first.report.cycles


@pytest.mark.parametrize(
    ("scheme", "stored"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 64}, ("int4", "per_group", 64, True)),
        (
            {"quant_method": "gptq", "bits": 8, "group_size": -1},
            ("int8", "per_channel", 128, False),
        ),
    ],
)
def test_a_checkpoint_is_timed_as_it_is_stored(tmp_path, scheme, stored):
    path = tmp_path / "model.json"
    sizes = {"hidden_size": 512, "intermediate_size": 1024, "vocab_size": 1024}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "torch_dtype": "float16"}
    path.write_text(json.dumps(sizes | {"model_type": "llama", "quantization_config": scheme}))
    rows = sweep_model(path, tokens=[8], jobs=1).rows
    down = next(row for row in rows if row.layer == "down")
    assert (down.b_dtype, down.antiquant, down.group_size, down.antiquant_offset) == stored
    assert not any(row.error for row in rows)


def test_the_published_timings_are_met_and_msd_s_stand_apart():
    found = validate(*[path for path in published_files() if path.name == "weight-only.csv"])
    groups = {(group.generation, group.kind): group for group in found.groups}
    assert {key: group.count for key, group in groups.items()} == {
        ("950PR", "weight-only"): 23,
        ("910B1", "weight-only"): 15,
        ("910B1", "weight-only, MSD"): 9,
    }
    assert groups["950PR", "weight-only"].mean_error < 0.12
    assert groups["910B1", "weight-only"].mean_error < 0.2
