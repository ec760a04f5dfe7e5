"""Sweeps: files as people save them, grids, models, workers and resuming."""

import csv
import json

import pytest

from perfmodel import InputError, Matmul, compare, model_rows, simulate, sweep
from perfmodel.sweeps import sweep as sweep_module
from perfmodel.sweeps.sweep import Sweep

CLEAN = "name,m,n,k,dtype,trans_b,base_m\nqkv,128,512,256,bf16,true,64\nhead,7,1000,64,,,\n"
SAVED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "case and spaces": CLEAN.replace(
        "m,n,k,dtype,trans_b,base_m", "M, N ,K,DType,transB,Base M"
    ).replace("bf16,true", " BF16 , TRUE"),
    "title and empty rows": "My shapes,,\n\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "floats from pandas": CLEAN.replace("true,64", "1.0,64.0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def swept(cli, tmp_path, text, flags="", status=0):
    (tmp_path / "in.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    result = cli(f"sweep in.csv -o out.csv {flags}", status=status)
    return result.err if status == 2 else rows(tmp_path / "out.csv")


def test_a_row_for_each_row(cli, tmp_path):
    first, second, bad = swept(cli, tmp_path, CLEAN + "=1+1,8,8,0,,,\n", status=1)
    assert (first["name"], first["base_m"], first["error"], second["dtype"]) == (
        "qkv",
        "64",
        "",
        "fp16",
    )
    assert float(second["time_us"]) == simulate(Matmul(m=7, n=1000, k=64)).time_us
    assert (bad["name"], bad["time_us"], bad["error"]) == (
        "'=1+1",
        "",
        "k = '0': must be greater than 0",
    )


def test_a_result_sweeps_to_itself(cli, tmp_path):
    first = swept(cli, tmp_path, CLEAN)
    again = swept(cli, tmp_path, (tmp_path / "out.csv").read_text())
    assert [row | {"tiling_source": ""} for row in again] == [
        row | {"tiling_source": ""} for row in first
    ]


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(cli, tmp_path, text):
    assert swept(cli, tmp_path, text) == swept(cli, tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("utf-16"), 'save it as "CSV UTF-8"'),
        (CLEAN.replace("qkv", "矩阵").encode("gbk"), 'save it as "CSV UTF-8"'),
        (CLEAN.replace("base_m", "base_mm"), "base_mm looks like a misspelt base_m"),
        (CLEAN.replace("name", "M"), "are the same"),
        ("a,b\n1,2\n", "m (or groups), n and k"),
        ("m,n,k\n", "0 rows"),
    ],
)
def test_bad_files(cli, tmp_path, text, message):
    assert message in swept(cli, tmp_path, text, status=2)
    assert not (tmp_path / "out.csv").exists()


def test_nothing_of_the_user_s_is_lost(cli, tmp_path):
    (row,) = swept(cli, tmp_path, "m,n,k,time_us,transb_\n64,64,64,12.5,1\n")
    assert (row["input_time_us"], row["trans_b"]) == ("12.5", "true")
    assert "is the input" in cli("sweep in.csv -o ./in.csv", status=2).err


def test_a_grid_over_fields_and_the_spec(cli):
    results = cli(
        "sweep -n 8192 -k 8192 --grid m=16:64:x2 --grid hbm.bandwidth=1.6TB/s,3.2TB/s --json"
    ).json
    assert [row["m"] for row in results] == [16, 16, 32, 32, 64, 64]
    assert results[0]["time_us"] > 1.5 * results[1]["time_us"]
    assert "the limit" in cli("sweep -n 8 -k 8 --grid m=1:99999999", status=2).err
    assert "from 1 to 1000000" in cli("sweep -k 8 --grid m=1:9999 --grid n=1:9999", status=2).err
    assert "did you mean" in cli("sweep -m 8 -n 8 -k 8 --grid l2.capacty=1MiB", status=2).err


def test_results_do_not_depend_on_the_jobs_and_convert_to_pandas():
    one, two = (sweep(grid={"m": range(1, 300, 7)}, n=500, k=300, jobs=jobs) for jobs in (1, 2))
    assert one == two
    table = one.to_pandas()
    assert table["time_us"].tolist() == [row.time_us for row in one]
    assert [row.cycles for row in sweep(table[["m", "n", "k"]])] == [
        row.cycles for row in sweep([Matmul(m=m, n=500, k=300) for m in table.m])
    ]


def test_tuning_a_sweep():
    (row,) = sweep([{"m": 1000, "n": 3000, "k": 512}], tune=True)
    assert row.speedup == row.default_time_us / row.time_us >= 1


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        ({}, True),
        ({"values": {"hbm.bandwidth": "1 TB/s"}}, False),
        ({"k": 65}, False),
        ({"version": "next"}, False),
    ],
)
def test_resuming(tmp_path, monkeypatch, change, reused):
    options, output = {"grid": {"m": range(1, 201)}, "n": 64, "k": 64}, tmp_path / "out.csv"

    def interrupt(row):
        if row.m == 120:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Sweep(**options, out=output).run(interrupt, jobs=1)
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv.partial"]
    with open(tmp_path / "out.csv.partial", "a") as journal:
        journal.write('["cut sho')
    options |= change
    if options.pop("version", None):
        for module in ("sweep", "worker"):
            monkeypatch.setattr(f"perfmodel.sweeps.{module}.code_digest", lambda: "next")
    expected, ran, run_batch = sweep(**options, jobs=1), [], sweep_module.run_batch
    monkeypatch.setattr(
        sweep_module, "run_batch", lambda batch, *rest: ran.extend(batch) or run_batch(batch, *rest)
    )
    assert sweep(**options, out=output, jobs=1) == expected
    assert len(ran) == (75 if reused else 200)
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert len(rows(output)) == 200


def test_a_cluster_loses_a_worker_but_no_row(tmp_path):
    from distributed import LocalCluster

    spec = tmp_path / "mine.yaml"
    spec.write_text("extends: 950DT")
    options, got = {"grid": {"m": range(1, 1201)}, "n": 300, "k": 200, "hw": str(spec)}, []
    expected = sweep(**options, jobs=1)
    job = Sweep(**options)
    spec.unlink()  # the workers must not need it
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:

        def each(row):
            got.append(row)
            if len(got) == 500:
                cluster.workers[0].process.process._process.kill()

        job.run(each, cluster=cluster.scheduler_address)
    assert got == expected


LLAMA = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "torch_dtype": "bfloat16",
}
QWEN = LLAMA | {
    "num_hidden_layers": 94,
    "num_attention_heads": 64,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 1536,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
}
DEEPSEEK = LLAMA | {
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "num_hidden_layers": 61,
    "num_attention_heads": 128,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "first_k_dense_replace": 3,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]},
}


def layers(tmp_path, config, **options):
    (tmp_path / "config.json").write_text(json.dumps(config))
    results = sweep(model_rows(tmp_path / "config.json", 64, **options))
    assert {row.error for row in results} == {""}
    return {row.layer: row for row in results}


def test_a_dense_model(tmp_path):
    shapes = {name: (row.n, row.k) for name, row in layers(tmp_path, LLAMA, tp=2).items()}
    assert shapes == {
        "qkv": (3072, 4096),
        "attention_output": (4096, 2048),
        "gate_up": (14336, 4096),
        "down": (4096, 7168),
        "lm_head": (64128, 4096),
    }


def test_mixtures_of_experts(tmp_path):
    qwen = layers(tmp_path, {"text_config": QWEN}, ep=8, dp=1, routing="even")
    assert (qwen["qkv"].n, qwen["attention_output"].k, "gate_up" in qwen) == (9216, 8192, False)
    assert (qwen["expert_gate_up"].groups, qwen["expert_gate_up"].n) == ("16x4", 3072)
    deepseek = layers(tmp_path, DEEPSEEK, ep=32)
    assert [(deepseek[name].n, deepseek[name].k) for name in ("q_a_kv_a", "q_b", "kv_b")] == [
        (2112, 7168),
        (24576, 1536),
        (32768, 512),
    ]
    assert (deepseek["gate_up"]["count"], deepseek["expert_down"]["count"]) == (3, 58)
    assert (deepseek["q_b"].descale, deepseek["q_b"].trans_b, deepseek["lm_head"].dtype) == (
        "per_block",
        True,
        "bf16",
    )


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"hidden_size": 8}, {}, "num_hidden_layers is missing"),
        (LLAMA, {"tp": 3}, "tp = 3: must divide"),
        (LLAMA | {"vocab_size": "many"}, {}, "vocab_size = 'many'"),
        ([], {}, "JSON object"),
    ],
)
def test_bad_models(tmp_path, config, options, message):
    with pytest.raises(InputError, match=message):
        layers(tmp_path, config, **options)


def test_the_output_path_is_a_field_and_not_the_file_to_write(cli, tmp_path):
    cli("sweep --grid m=256 -n 256 -k 64 --output ub -o out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    with open(tmp_path / "out.csv", newline="") as file:
        assert [row["output"] for row in csv.DictReader(file)] == ["ub"]


def test_a_row_of_totals_is_not_taken_for_a_problem(tmp_path):
    (tmp_path / "in.csv").write_text("name,m,n,k\na,8,8,8\nb,16,8,8\nTotal,24,16,16\n")
    errors = [row.error for row in sweep(tmp_path / "in.csv")]
    assert errors[:2] == ["", ""]
    assert "line 4 looks like a spreadsheet's totals" in errors[2]


def test_a_result_swept_again_keeps_its_settings_and_takes_another_chip_s_cores(cli):
    shape, slow = "-m 2048 -n 2048 -k 2048 --cores-used 20", "--set hbm.bandwidth=0.2TB/s"
    cli(f"sweep {shape} {slow} -o slow.csv")
    report = cli(f"simulate {shape} {slow} --json").json
    assert report["spec_values"] == {"hbm.bandwidth": "0.2TB/s"}
    assert cli("sweep slow.csv --json").json[0]["time_us"] == report["time_us"]
    cli(f"sweep {shape} --grid cube_cores=32,24 -o plain.csv")
    for change in ("--hw Ascend950PR_9599", "--grid soc=Ascend950PR_9599"):
        again = cli(f"sweep plain.csv {change} --json")
        assert [(row["cube_cores"], row["freq_mhz"]) for row in again.json] == [
            (36, 1800),
            (24, 1800),
        ]
        assert "stay fixed" in again.err


def test_a_new_dtype_replaces_the_operands_types_and_keeps_a_stated_output_type(cli):
    row = {"m": 64, "n": 64, "k": 64, "a_dtype": "fp16", "b_dtype": "fp16", "c_dtype": "fp32"}
    (swept,) = sweep([row], dtype="bf16")
    (compared,) = compare(Matmul(**row), [{"dtype": "bf16"}]).reports
    for problem in (swept, compared.problem):
        assert (problem.a_dtype, problem.b_dtype, problem.c_dtype) == ("bf16", "bf16", "fp32")
