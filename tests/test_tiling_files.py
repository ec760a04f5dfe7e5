"""`--tiling FILE` for flags and JSON, and `--target`. Each library's form has tests of its own."""

import json

import pytest

from perfmodel import InputError, Matmul, Tiling, compare, export, read_tiling, simulate

PROBLEM, FLAGS = Matmul(m=1000, n=3000, k=512), "-m 1000 -n 3000 -k 512"
TILING = Tiling(base_m=96, base_n=128, l1_buffers=3, scheduler="block")


def test_every_way_of_saving_a_tiling_reads_back(cli, tmp_path):
    report = simulate(PROBLEM, TILING)
    given = "--base-m 96 --base-n 128 --l1-buffers 3 --scheduler block"
    texts = [
        export(report, "flags"),
        cli(f"simulate {FLAGS} {given} --export flags").out,
        "# mine\r\n--BASE_M=96 --base-n 128 \\\r\n  --l1-buffers 3\r\n\r\n--scheduler Block\r\n",
        json.dumps(report.to_dict()),
        json.dumps({"best": report.to_dict()}),
        json.dumps(TILING.given()),
    ]
    for text in texts:
        (tmp_path / "saved").write_bytes(text.encode("utf-8-sig"))
        assert read_tiling(tmp_path / "saved", PROBLEM) == report.tiling
        assert cli(f"simulate {FLAGS} --tiling saved --json").json["cycles"] == report.cycles


@pytest.mark.parametrize("form", ["vendor", "catlass", "hivm", "flags"])
@pytest.mark.parametrize("command", ["simulate --explain --base-m 32 --target {}", "tune"])
def test_a_command_s_whole_output_reads_back(cli, tmp_path, command, form):
    shape = "-m 64 -n 64 -k 256 --epilogue relu"
    line = f"{command.format(form)} {shape} --export {form}"
    result = cli(f"{line} --json").json
    (tmp_path / "saved.txt").write_bytes(cli(line).out.replace("\n", "\r\n").encode())
    read = cli(f"simulate {shape} --tiling saved.txt --json").json
    assert read["tiling"] == result.get("best", result)["tiling"]


def test_flags_change_what_was_read_and_followers_follow(cli, tmp_path):
    (tmp_path / "t.txt").write_text(export(simulate(PROBLEM, TILING), "flags"))
    read = cli(f"simulate {FLAGS} --tiling t.txt --base-m 64 --json").json["tiling"]
    assert [read[name] for name in ("base_m", "l1_m", "l1_buffers")] == [64, 64, 3]
    assert "cannot build" in cli(f"simulate {FLAGS} --tiling t.txt --target blaze", status=2).err
    assert "is the input" in cli(f"simulate {FLAGS} --tiling t.txt --trace t.txt", status=2).err


def test_compare_takes_files_and_targets(cli, tmp_path):
    (tmp_path / "a.txt").write_text("--base-m 96 --base-n 128")
    (tmp_path / "b.txt").write_text("--base-m 64 --base-n 128")

    def heights(arguments):
        reports = cli(f"compare {FLAGS} --json {arguments}").json["reports"]
        return [report["tiling"]["base_m"] for report in reports]

    default = simulate(PROBLEM).tiling.base_m
    assert heights("--tiling a.txt") == [96, default]
    assert heights("--tiling a.txt --tiling b.txt") == [96, 64]
    assert heights("--tiling a.txt default l1_buffers=4") == [96, 96]
    assert heights("default tiling=b.txt") == [default, 64]
    (stock,) = compare(PROBLEM, [{"target": "catlass"}]).reports
    assert stock.tiling == simulate(PROBLEM, target="CATLASS").tiling
    assert export(stock, "catlass")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no tiling"),
        ('{"m": 5}', "holds no tiling"),
        ('{"base_m": 64,}', "is not valid JSON: .*line 1"),
        ("--base-n 128 --basem 64", "--basem is no field of a tiling; did you mean base_m"),
        ("--base-m 64 128", "'128' is neither a flag nor its value"),
        ("--base-m 100", "base_m = 100: must be a multiple of 16"),
        ('{"ranges": 3}', "not those of a dispatch table"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(text, message, tmp_path):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(InputError, match=f"bad.txt: .*{message}"):
        simulate(PROBLEM, tmp_path / "bad.txt")


def test_a_tiling_s_file_that_is_missing_is_named_as_one():
    with pytest.raises(InputError, match=r"cannot read kernel\.cpp"):
        simulate(Matmul(m=64, n=64, k=64), "kernel.cpp")
