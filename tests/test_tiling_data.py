"""Reading the vendor's TilingData: dumps in files, and a sweep's columns."""

import json
import re

import pytest

from perfmodel import InputError, Matmul, Tiling, export, simulate, sweep

DEEP = Matmul(m=16, n=512, k=8192, dtype="bf16", trans_b=True)


def members(text):
    return {name: int(value) for name, value in re.findall(r"(\w+) = (\d+);", text)}


def row_of(report):
    """A table's row with all that an export has."""
    text, problem = export(report, "vendor"), report.problem
    fields = {name: problem[name] for name in ("m", "n", "k", "batch", "a_dtype", "b_dtype")}
    fields |= {name: problem[name] for name in ("c_dtype", "descale", "trans_b")}
    return fields | members(text) | {"tilingKey": int(re.search(r"key (\d+)", text)[1])}


KERNELS = [
    (DEEP, {}),
    (Matmul(m=1000, n=3000, k=512), {"base_m": 128, "l0c_buffers": 1, "l2_bypass": "b"}),
    (Matmul(m=65536, n=128, k=512), {}),
    (Matmul(m=512, n=512, k=512, dtype="hf32"), {}),
    (Matmul(m=16, n=16, k=64, batch=256), {}),
    (Matmul(m=1100, n=5120, k=2048, dtype="mxfp8", trans_b=True), {}),
    (Matmul(m=431, n=14336, k=512, dtype="int8", descale="per_token", trans_b=True), {}),
]


@pytest.mark.parametrize(("problem", "fields"), KERNELS)
def test_a_sweep_reads_tiling_data_whole(problem, fields):
    report = simulate(problem, Tiling(**fields), target="blaze")
    row = {name: v for name, v in row_of(report).items() if name not in ("M", "N", "b", "Ka")}
    (result,) = sweep([row])
    assert (result.error, result.cycles) == ("", report.cycles)


SMALL = {"m": 256, "n": 512, "k": 512}
W8, W4 = (
    {"b_dtype": "int8", "antiquant": "per_channel"},
    {"b_dtype": "int4", "antiquant": "per_group"},
)
SYRK, SUM = {"n": 256, "syrk": True}, {"collective": "all_reduce", "ranks": 4}


@pytest.mark.parametrize(
    ("stated", "implied", "tiling"),
    [
        (W8, {}, {}),
        (W4, {"group_size": 64}, {}),
        (SYRK, {"syrk_beta": 0}, {"base_m": 64}),
        ({"groups": "100,156"}, {}, {}),
        ({"batch": 4}, {"batch_a": 1}, {}),
        ({"collective": "all_reduce"}, {"ranks": 4}, {"comm_blocks": "96,96,64", "base_n": 128}),
    ],
)
def test_a_sweep_reads_every_operator_s_members(stated, implied, tiling, caplog):
    report = simulate(Matmul(**SMALL | stated | implied), target="blaze", **tiling)
    text = export(report, "vendor")
    own = {n: v for n, v in re.findall(r"(\w+) = ([\d.]+)f?;", text) if n.lower() not in SMALL}
    (row,) = sweep([SMALL | stated | own | {"tilingKey": re.search(r"key (\d+)", text)[1]}])
    assert (row.error, row.cycles, caplog.text) == ("", report.cycles, "")


@pytest.mark.parametrize(
    ("written", "read", "message"),
    [
        ({}, {"batch": 4}, "batch = 1"),
        ({}, W4, "goes to WeightQuantBatchMatmulV2"),
        ({"batch": 4, "batch_a": 1}, {"batch": 4}, "batchA = 1"),
        ({"dtype": "mxfp8"}, {"dtype": "int8"}, "scales = mx"),
        ({"dtype": "int8", "descale": "per_token"}, {"dtype": "int8"}, "scales = per_token"),
        (W8 | {"antiquant_offset": True}, W8, "offset = true"),
        (W4 | {"group_size": 64}, W4, "groupSize = 64"),
        (SYRK | {"syrk_beta": 0}, SYRK, "beta = 0"),
        (SUM, SUM | {"collective": "reduce_scatter"}, "for all_reduce"),
    ],
)
def test_an_export_is_refused_for_another_problem(written, read, message, tmp_path):
    report = simulate(Matmul(**SMALL | written), target="blaze", base_m=128)
    (path := tmp_path / "export.txt").write_text(export(report, "vendor"), "utf-8")
    assert simulate(report.problem, path).cycles == report.cycles
    with pytest.raises(InputError, match=message):
        simulate(Matmul(**SMALL | read), path)


def test_a_table_without_keys_gives_streamk_and_its_results_run_again(cli, tmp_path):
    report = simulate(DEEP)
    assert report.tiling.scheduler == "streamk"
    row = {name: value for name, value in row_of(report).items() if name != "tilingKey"}
    bad = row | {"l2CacheDisable": 7}
    lines = [row, row.values(), bad.values()]
    (tmp_path / "t.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    first, second = sweep(tmp_path / "t.csv", out=tmp_path / "r.csv")
    assert (first.cycles, first.split_k) == (report.cycles, report.tiling.split_k)
    assert "l2CacheDisable = 7" in second.error
    assert sweep(tmp_path / "r.csv")[0].cycles == report.cycles
    (changed, _) = sweep(tmp_path / "t.csv", l1_buffers=1)
    assert (changed.l1_buffers, changed.split_k) == (1, report.tiling.split_k)


def test_a_row_s_key_gives_its_layout_and_must_not_contradict_it():
    row = row_of(simulate(DEEP))
    assert sweep([row | {"trans_b": None}])[0].trans_b
    assert "TilingData is for trans_b = true" in sweep([row | {"trans_b": False}])[0].error


# DEEP's kernel as the library logs it: each member a word, but for four bytes in the 18th.
WORDS = [32, 16, 512, 8192, 16, 256, 256, 16, 256, 64, 512, 1, 1, 1, 1, 0, 0, 0x01010200, 0]
WORDS += [16, 1, 8192, 0]
LISTED = ",".join(map(str, WORDS))
PAIRS = {"usedCoreNum": "32", "baseM": "16", "baseN": "256", "baseK": "64", "kL1": "256"}
PAIRS |= {"skSingleCoreK": "512", "l1BufferNum": "2"}


@pytest.mark.parametrize(
    "text",
    [
        "tiling key 4162\n" + " ".join(map(str, WORDS)),
        "tiling key 4162\n" + " ".join(map(str, [*WORDS, 0])),  # padded to 8 bytes
        " ".join(map(str, WORDS[:19])),  # as an earlier release has it
        f"[INFO] OP(1): tilingKey: 4162, tiling data size: 92, content:{LISTED},\n[INFO] done\n",
        "".join(f"tilingData.set_{name}({value}U);\n" for name, value in PAIRS.items()),
        "".join(f"  {name}: {value}\r\n" for name, value in PAIRS.items()),
        "// a dump\r" + "".join(f"{name} = {value};\r" for name, value in PAIRS.items()),
        "note;" + ";".join(PAIRS) + ";l0cDB\nmy kernel;" + ";".join(PAIRS.values()) + ";\n",
        json.dumps({name: int(value) for name, value in PAIRS.items()}),
        ",".join(PAIRS) + "\n" + ",".join(PAIRS.values()),
    ],
)
def test_a_dump_in_any_layout_is_its_kernel(text, tmp_path):
    (tmp_path / "dump.txt").write_text(text)
    report = simulate(DEEP, tmp_path / "dump.txt")
    assert (report.tiling.split_k, report.cycles) == (16, simulate(DEEP).cycles)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTED.replace("512,8192", "640,8192"), "is for n = 640, and the problem has n = 512"),
        (f"tiling key 4098\n{LISTED}", "is for trans_b = false"),
        ("tiling key 12353\n1 2 3", "not modelled: to_mul"),
        (f"tiling key 15\n{LISTED}", "not one of MatMulV3's"),
        (LISTED + ",0,0,0,0,0,0", "holds 116 bytes"),
        (f"tilingKey: 4162, tiling data size: 92, content:{LISTED[:20]}", "cut short"),
        ("baseM,baseN,skSingleCoreK\n16,256,2.000", "skSingleCoreK = 2.000: must be a whole"),
        ("baseM,baseN\n16,about 256", "baseN = about 256: must be a whole"),
        ("baseM = 16; baseM = 32;", "as 16 and as 32"),
        ("baseM = 16; baseN = wide;", "baseN = wide: must be a whole number"),
    ],
)
def test_a_dump_that_will_not_do_is_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "dump.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        simulate(DEEP, tmp_path / "dump.txt")
