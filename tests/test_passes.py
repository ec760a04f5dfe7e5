"""The table of a model's passes, and its plot."""

import csv
import json

import pytest

from perfmodel import InputError, plot_passes, sweep_model

GIB = 2**30


@pytest.fixture
def config(examples):
    return examples / "config.json"


def test_a_pass_is_the_sum_of_its_rows_at_each_point(config):
    grid = {"hw": ["950PR", "950DT", "950PR"], "EP": [1, 4], "l2_state": ["cold"]}
    passes = sweep_model(config, tokens=[8, 64, 8], grid=grid)
    assert len(passes) == len({(each.soc, each.ep, each.tokens) for each in passes}) == 8
    for each in passes:
        point = (each.soc, each.ep, each.tokens)
        rows = [row for row in passes.rows if (row.soc, row.ep, row.tokens) == point]
        times = {row.layer: row["count"] * row.time_us / 1e3 for row in rows}
        assert len(rows) == 8 and each.dp == each.ep
        assert each.time_ms == pytest.approx(sum(times.values()))
        for end in ("low", "high"):
            summed = sum(row["count"] * row[f"time_{end}_us"] for row in rows)
            assert each[f"time_{end}_ms"] == pytest.approx(summed / 1e3)
        assert f"{each.time_low_ms:.3f} to {each.time_high_ms:.3f}" in repr(passes)
        assert each.shares == pytest.approx({k: v / each.time_ms for k, v in times.items()})
    assert {(row.launch, row.l2_state) for row in passes.rows} == {("library", "cold")}
    assert list(passes.to_pandas()["lm_head_share"]) == [e.shares["lm_head"] for e in passes]

    ax = plot_passes(passes)
    ends = [bar.get_x() + bar.get_width() for bar in ax.containers[-1]]
    assert ends == pytest.approx([each.time_ms for each in passes])
    ranges = [segment[:, 0].tolist() for segment in ax.collections[0].get_segments()]
    assert ranges == [[each.time_low_ms, each.time_high_ms] for each in passes]


def test_weights_are_held_against_each_product_s_memory(tmp_path, caplog):
    llama = {"model_type": "llama", "num_hidden_layers": 80, "hidden_size": 8192}
    llama |= {"num_attention_heads": 64, "num_key_value_heads": 8, "intermediate_size": 28672}
    (tmp_path / "config.json").write_text(json.dumps(llama | {"vocab_size": 128256}))
    passes = sweep_model(tmp_path, tp=[1, 2], grid={"soc": ["Ascend950DT_9581", "910B2"]})
    matrices = 80 * 8192 * (10240 + 8192 + 3 * 28672) + 2 * 128256 * 8192
    assert [each.weights_gib for each in passes[:2]] == [2 * matrices / GIB, matrices / GIB]
    assert [(each.memory_gib, each.fits) for each in passes] == [
        *[(144, True)] * 2,
        *[(64, False)] * 2,
    ]
    assert "do not fit the memory of 910B2 with tp = 2, ep = 1: 65.7 GiB" in caplog.text
    assert sweep_model(tmp_path, "910B2", values={"hbm.capacity": "1 TiB"})[0].fits


def test_a_tied_head_is_timed_and_stored_once(tmp_path):
    def only(tied):
        gpt2 = {"model_type": "gpt2", "tie_word_embeddings": tied}
        (tmp_path / "config.json").write_text(json.dumps(gpt2))
        return sweep_model(tmp_path)[0]

    assert only(True).time_ms == only(False).time_ms
    assert only(False).weights_gib - only(True).weights_gib == 2 * 50257 * 768 / GIB


def test_a_prefill_s_head_runs_on_one_token_of_each_prompt(cli, config):
    done = cli("sweep --tokens 2,64 --head-tokens 4 --json --model", config)
    heights = {(row["layer"], row["tokens"]): row["m"] for row in done.json}
    assert [heights["lm_head", 2], heights["lm_head", 64], heights["qkv", 64]] == [2, 4, 64]
    assert "every token" not in done.err


def test_a_pass_with_a_failed_row_has_no_time(config):
    good, bad = sweep_model(config, quant_dtype="fp8", grid={"soc": ["950PR", "910B2"]})
    assert good.time_ms > 0 and bad.time_ms is None and bad.error.startswith("qkv: ")
    with pytest.raises(InputError, match="nothing to plot"):
        plot_passes(sweep_model(config, "910B2", dtype="fp8"))


def test_the_command_prints_writes_and_draws_the_table(cli, config, tmp_path):
    line = "sweep --tokens 1:8,4 --grid tp=1,2 --jobs 1 --passes passes.csv --plot passes.svg"
    done = cli(f"{line} --model", config)
    with open(tmp_path / "passes.csv", newline="") as file:
        passes = list(csv.DictReader(file))
    assert len(passes) == 16 and "share of pass" in done.out
    assert all(f"{float(each['time_ms']):.3f}" in done.out for each in passes)
    assert (tmp_path / "passes.svg").stat().st_size
    once, twice = (cli(f"sweep --tokens {t} --json --model", config) for t in ("16", "16,16"))
    assert (once.json, once.err) == (twice.json, twice.err)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--model c.json --passes c.json", "is the input"),
        ("--model c.json --passes a.csv -o a.csv", "two outputs"),
        ("--model c.json --plot a.txt", "must end in"),
        ("--model c.json --plot a.png --tokens 1:200", "the limit is 100"),
        ("--model c.json --tokens 1:20000", "the limit of 10000"),
        ("--model c.json --tp 2 --grid tp=1,2", "both as one value and as a grid"),
        ("--model c.json --tokens 1.5", "tokens = '1.5'"),
        ("-m 8 -n 8 -k 8 --dp 2", "--dp needs --model"),
    ],
)
def test_bad_flags(cli, config, tmp_path, line, message):
    (tmp_path / "c.json").write_text(config.read_text())
    assert message in cli(f"sweep {line}", status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["c.json"]
