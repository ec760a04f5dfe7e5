"""What a first user types: other spellings work, and a mistake is refused before it costs."""

import pytest

from perfmodel import InputError, load_hardware, plot_roofline, plot_utilization, sweep

SHAPE = "-m 64 -n 64 -k 64"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"simulate {SHAPE} --trace a.png --timeline a.png", "two outputs"),
        ("dispatch --over m=1:4 -n 64 -k 64 -o a.png --plot ./a.png", "two outputs"),
        ("validate -o a.png --plot a.png", "two outputs"),
        ("cases c.csv -o a --save-data a", "two outputs"),
        ("cases c.csv --save-data c.csv", "must be a folder"),
        ("cases c.csv -o a.json", "the result is CSV"),
        ("validate -o a.xlsx", "the result is CSV"),
        (f"sweep {SHAPE} -o a.xlsx", "the result is CSV"),
        ("sweep c.csv -o old.csv --dtype fp17", "dtype = 'fp17': unknown type"),
        ("sweep c.csv -o old.csv --base-m 0", "base_m = '0': must be greater than 0"),
        ("sweep -m 1,2 -n 64 -k 64", "m = '1,2'"),
        (f"simulate {SHAPE} --hw Ascend950", "did you mean 950DT or 950PR?"),
        (f"simulate {SHAPE} --trace a.json --cores 7-3", "cores = '7-3'"),
        (f"compare {SHAPE} 950PR 950DT", "such as hw=950DT"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(cli, examples, tmp_path, line, message):
    files = {"c.csv": (examples / "mat_mul_cases.csv").read_text(), "old.csv": "a day's work"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert message in cli(line, status=2).err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_flag_may_be_spelt_as_its_field_and_a_target_as_its_form(cli):
    usual = cli(f"simulate {SHAPE} --base-m 32 --no-trans-b --target blaze --export vendor").out
    other = "simulate -M 64 -N 64 -K 64 --base_m 32 --no_trans_b --target vendor --export Blaze"
    assert cli(other).out == usual


def test_a_tune_that_cannot_be_exported_is_still_shown(cli):
    done = cli(f"tune {SHAPE} --objective fastest --target blaze --export catlass", status=2)
    assert "fastest tilings" in done.out and "cannot express it" in done.err


def test_utilization_takes_a_column_in_any_spelling(cli):
    cli("sweep --grid base_m=16,32 --grid hw=950PR,950DT -o s.csv", *SHAPE.split())
    assert cli("utilization s.csv -x Base-M --by hw -o u.svg --json").json == {"out": "u.svg"}
    assert "did you mean base_m?" in cli("utilization s.csv -x base_mm -o u.svg", status=2).err
    assert "time_us is taken for the measured time" in cli("validate s.csv").err


def test_tables_tell_their_rows_and_problems_apart(cli):
    assert "16,16,16,16" in cli("sweep --grid groups=4x16,2x32 -n 64 -k 64").out
    heads = cli(f"compare {SHAPE} default m=128").out.splitlines()[:2]
    assert [head.split(" n=")[0] for head in heads] == ["default: m=64", "2: m=128"]


def test_a_table_pasted_from_a_chat_or_typed_at_full_width_is_read(tmp_path):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "bf1690")
    text = f"```csv\nm,n,k,dtype\n{wide[4:]},64,64,{wide[:4]}\n```\n"
    (tmp_path / "t.csv").write_text(text, "utf-8")
    assert [(row.m, row.a_dtype, row.error) for row in sweep(tmp_path / "t.csv")] == [
        (90, "bf16", "")
    ]


def test_a_spec_s_syntax_error_names_its_line(tmp_path):
    (spec := tmp_path / "s.yaml").write_text("extends:\xa0950PR\ncores:\n\xa0 cube: 28", "utf-8")
    assert load_hardware(spec).cores.cube == 28
    for text, message in {
        "extends: 950PR\nl2:\n\tcapacity: 1 MiB": "line 3 .*indent with spaces",
        "extends:\n": "extends is empty",
    }.items():
        spec.write_text(text)
        with pytest.raises(InputError, match=message):
            load_hardware(spec)


def test_a_result_that_a_spreadsheet_reformatted_is_refused_by_the_plots():
    (row,) = sweep(m=64, n=64, k=64)
    with pytest.raises(InputError, match="mac_utilization = '4%': must be a plain number"):
        plot_utilization([row | {"mac_utilization": "4%"}], "m")
    with pytest.raises(InputError, match="time_us = '3 us'"):
        plot_roofline([row | {"time_us": "3 us"}])


def test_a_row_s_fault_names_its_line_once(cli, tmp_path):
    (tmp_path / "m.csv").write_text("m,n,k,duration_us\n64,64,64,3\nTotal,,,3\n")
    assert cli("validate m.csv", status=1).out.count("line 3") == 1
