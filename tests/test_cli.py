"""The command line's contract: keys, exit statuses and messages."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from perfmodel import Matmul, compiled, simulate
from perfmodel.files import whole_file
from perfmodel.problem.fields import as_flag

KEYS = """problem tiling cycles time_us tflops mac_utilization core_utilization hbm_bytes hbm_gbps
l2_gbps l2_hit_rate bound pipes cores instructions explain verify"""


def test_the_report_has_every_key_and_its_fields_give_it_again(cli):
    report = cli(
        "simulate -m 300 -n 500 -k 700 --dtype int8 "
        "--descale per_token --bias --verify --explain --json"
    ).json
    assert set(KEYS.split()) <= report.keys()
    assert list(report["pipes"]) == ["mte2", "mte1", "cube", "fixpipe", "vector", "mte3", "scalar"]
    assert report["verify"]["passed"]
    assert report["tflops"] == pytest.approx(2 * 300 * 500 * 700 / report["time_us"] / 1e6)
    flags = [as_flag(*item) for item in (report["problem"] | report["tiling"]).items()]
    again = cli(f"simulate --json {' '.join(flags)}").json
    assert [again[key] for key in KEYS.split()[:-2]] == [report[key] for key in KEYS.split()[:-2]]


def test_the_terminal_report_fits_one_screen(cli):
    lines = cli("simulate -m 100 -n 100 -k 8192 --bias --verify").out.splitlines()
    assert len(lines) <= 24
    assert any("validated: streamk" in line for line in lines)


def test_listing(cli):
    out = cli("simulate -m 32 -n 32 -k 64 --epilogue gelu --unit-flag --listing").out
    for text in (
        "wait_flag MTE1->MTE2, id 0",
        "mmad l0c[",
        "set_unit CUBE->FIXPIPE",
        "signal to vector core 1",
        "<- gelu(",
    ):
        assert text in out


def test_a_failed_verification_is_status_1(cli):
    assert not cli("simulate -m 64 -n 64 -k 64 --verify --rtol 0 --atol 0 --json", status=1).json[
        "verify"
    ]["passed"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cores-used 33", "cores_used = 33: 950PR has 32"),
        ("--dtype fp17", "unknown type 'fp17'"),
        ("--base-m 512 --base-n 512", "L0C needs 1048576 bytes, has 262144"),
        ("--l1-buffers 5", "l1_buffers = '5': must be less than or equal to 4"),
        ("--a-dtype int8 --b-dtype fp16", "a_dtype = int8, b_dtype = fp16"),
        ("--epilogue gelu --output direct", "need the vector cores"),
        ("--hw 910B2 --output ub", "no path from L0C to UB"),
        ("--scheduler zigzag", "scheduler = 'zigzag'"),
        ("--groups 5,6", "must be the sum of groups, 11"),
        ("--groups 99999999x1", "limit of 65536"),
        ("--batch 4 --batch-a 3", "batch_a = 3"),
        ("--batch 1000000000", "the limit is"),
        ("-m 1000000 -n 1000000 -k 1000000", "the limit is"),
        ("-m 131072 -n 131072 -k 16000000 --base-m 256 --base-n 256", "limit"),
        ("-k -5", "k = '-5': must be greater than 0"),
        ("--hw nowhere.yaml", "neither a file nor"),
        ("--set l2.capacity", "must be KEY=VALUE"),
        ("--set hbm.bandwidth=1MB/s -m 16384 -n 16384", ""),
        ("--trace missing/t.json", "no folder"),
        ("--timeline t.bmp", "must end in"),
        ("--freq-mhz nan", "freq_mhz"),
    ],
)
def test_refusals(cli, flags, message):
    if not message:  # a very slow chip is still timed
        assert cli(f"simulate -m 1024 -n 1024 -k 1024 --json {flags}").json["bound"] == "hbm"
        return
    result = cli(f"simulate -m 1024 -n 1024 -k 1024 {flags}", status=2)
    assert message in result.err
    assert result.out == ""


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("DT_FLOAT16", "fp16"),
        ("half", "fp16"),
        (np.float32, "fp32"),
        (np.dtype(ml_dtypes.bfloat16), "bf16"),
        ("float8_e4m3_t", "fp8_e4m3"),
        ("f8E5M2", "fp8_e5m2"),
        ("hifp8", "hif8"),
        ("float4_e2m1x2_t", "mxfp4"),
        ("i8", "int8"),
    ],
)
def test_spellings(spelling, name):
    assert Matmul(m=1, n=np.int64(1), k=1, dtype=spelling).a_dtype == name


def test_usual_output_types():
    usual = {"bf16": "bf16", "hf32": "fp32", "mxfp4": "bf16", "hif8": "bf16", "int8": "int32"}
    assert {dtype: Matmul(m=1, n=1, k=1, dtype=dtype).c_dtype for dtype in usual} == usual
    assert Matmul(groups="128x32", n=1, k=1, dtype="int8", descale="per_tensor").c_dtype == "fp16"
    assert Matmul(groups="128x32", n=1, k=1).m == 4096


def test_help_does_not_load_numba():
    code = (
        "import sys; from perfmodel.cli.main import run; run(['simulate', '--help']); "
        "print('numba' in sys.modules)"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert "--base-m" in out
    assert out.endswith("False\n")


def test_an_output_appears_whole_or_not_at_all(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "out.csv") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old"}


def test_the_compiled_cache_is_named_after_all_compiled_sources():
    simulate(Matmul(m=1, n=1, k=1))
    root, digested = compiled.Path(compiled.__file__).parent, set(compiled.compiled_sources())
    users = {
        path
        for path in root.rglob("*.py")
        if "from perfmodel.compiled import" in path.read_text("utf-8")
    }
    assert users <= digested
    assert all(compiled._source_digest() in f.__qualname__ for f in compiled._entry_points)


def test_compiling_works_with_nowhere_to_cache(monkeypatch):
    monkeypatch.setattr(
        "numba.core.caching._CacheLocator.ensure_cache_path",
        lambda self: os.makedirs(os.devnull + "/x"),
    )
    monkeypatch.setattr(compiled, "_entry_points", [])
    assert compiled.compiled(lambda x: x + 1)(1) == 2


def test_reports_show_in_a_notebook():
    html = simulate(Matmul(m=64, n=64, k=64))._repr_html_()
    assert html.startswith("<pre")
    assert "TFLOPS" in html


@pytest.mark.parametrize(
    "flags", ["--tail-m 2", "--tail-m 2 --tail-n 2", "--scheduler streamk --split-k 4"]
)
def test_an_open_tile_is_chosen_to_suit_the_last_wave_s_pieces(cli, flags):
    assert cli(f"simulate -m 300 -n 256 -k 1024 {flags} --verify --json").json["verify"]["passed"]


def test_the_cores_of_a_trace_are_not_taken_for_the_cores_launched(cli):
    assert "--cores-used" in cli("simulate -m 8 -n 8 -k 8 --cores 8", status=2).err
