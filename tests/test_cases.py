"""The vendor's case files, and their `.bin` files."""

import csv
import shutil

import numpy as np

from perfmodel import CaseFile

HEADER = "casename,m,k,n,bias,dtype,transA,transB,hf32,layoutA,layoutB\n"
MX = (
    "casename,m,k,n,bias,a_dtype,b_dtype,c_dtype,transA,transB,format,base_m,base_n,base_k,"
    "tile_k_l1,scale_k_l1,l1_buffers,db_l0c,a_full_load,kernel_variant\n"
    'packed,20,96,70,70,fp4_e2m1,fp4_e2m1,float32,false,false,"(ND,NZ)",32,64,64,64,64,2,1,false,batch\n'
    'large,256,64,256,0,fp8_e4m3,fp8_e5m2,float16,true,true,"(ND,ND)",256,256,64,64,64,2,2,false,batch\n'
)


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_every_vendor_case_passes(shared):
    files = sorted((shared / "cases").rglob("*.csv"))
    results = [result for file in files for result in CaseFile(file)]
    assert [(r.casename, r.message) for r in results if r.status != "PASS"] == []
    assert (len(files), len(results)) == (27, 323)
    assert sum("ran with one" in r.message for r in results) == 8


def test_an_operator_is_known_by_its_columns_whatever_its_file_is_called(shared, tmp_path):
    files = list((shared / "cases").glob("weight_quant*.csv"))
    assert len(files) == 2
    for file in files:
        assert CaseFile(shutil.copy(file, tmp_path / "cases.csv")).operator.name == file.stem


def test_the_small_vendor_cases_survive_their_bin_files(shared, tmp_path):
    slow = ("quant_batch_matmul_mx", "quant_matmul_activation")
    for file in (
        f for f in (shared / "cases").glob("*.csv") if not any(name in f.name for name in slow)
    ):
        folder = tmp_path / file.stem
        list(CaseFile(file, save_data=folder))
        for ours in folder.rglob("sim_out*.bin"):
            ours.rename(ours.with_name(ours.name.replace("sim", "npu")))
        assert {(r.status, r.get("accuracy")) for r in CaseFile(file, check_data=folder)} == {
            ("PASS", "100.00%")
        }, file


def test_the_schedule_comes_from_the_flag_then_the_names(cli, examples, tmp_path):
    def schedules(file, flags=""):
        return [row["schedule"] for row in cli(f"cases --json {flags}", file).json]

    file = examples / "mat_mul_cases.csv"
    assert schedules(file) == ["streamk", "basic", "a_fullload", "basic (default tiler)"]
    assert set(schedules(shutil.copy(file, tmp_path / "mat_mul_streamk.csv"))) == {"streamk"}
    assert set(schedules(tmp_path / "mat_mul_streamk.csv", "--schedule fixpipe")) == {"fixpipe"}


def test_a_bad_row_is_reported_and_the_rest_run(cli, tmp_path):
    good = ",32,32,32,0,float16,false,false,false,ND,ND\n"
    (tmp_path / "in.csv").write_text(
        f"{HEADER}=1+1{good}b{good.replace(',0,', ',7,')}"
        f"c{good.replace('float16', 'f64')}d{good[:-1]},x\ne{good}"
    )
    cli("cases in.csv -o out.csv", status=1)
    results = rows(tmp_path / "out.csv")
    assert [row["status"] for row in results] == ["PASS", "ERROR", "ERROR", "ERROR", "PASS"]
    assert results[0]["casename"] == "'=1+1"
    assert "line 3: bias = 7: must be 0 or n, 32" in results[1]["message"]
    assert float(results[4]["time_us"]) > 0
    assert "is the input" in cli("cases in.csv -o in.csv", status=2).err


def test_check_data_judges_a_card_s_output(cli, examples, tmp_path):
    file = examples / "mat_mul_cases.csv"
    cli("cases --save-data data", file)
    case = tmp_path / "data" / "deep_streamk"
    a, b, bias = (
        np.fromfile(case / "input" / f"{name}.bin", "<f2").astype("f")
        for name in ("input_a", "input_b", "bias")
    )
    card = (a.reshape(90, 6000) @ b.reshape(120, 6000).T + bias).astype("<f2")

    def status(output):
        output.tofile(case / "output" / "npu_out.bin")
        return cli("cases --check-data data --json", file, status=1).json[0]["status"]

    assert [status(card), status(card + 1), status(card[1:])] == ["PASS", "FAIL", "ERROR"]
    (case / "input" / "bias.bin").write_bytes(bytes(240))
    assert "a card's run" in cli("cases --save-data data --json", file, status=1).json[0]["message"]


def test_mx_files_are_packed_as_the_vendor_packs_them(tmp_path):
    (tmp_path / "mx.csv").write_text(MX)
    packed, large = CaseFile(tmp_path / "mx.csv", save_data=tmp_path)
    assert (packed.status, large.status, large.l0c_buffers) == ("PASS", "PASS", 1)

    def load(name):
        return np.fromfile(tmp_path / "packed" / "input" / f"{name}.bin", np.uint8)

    def fp4(data):
        codes = np.stack((data & 15, data >> 4), -1).ravel()
        return np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)

    a = (
        fp4(load("input_a")).reshape(20, 96)
        * 2.0 ** (load("scale_a").reshape(20, 4) - 127.0).repeat(32, 1)[:, :96]
    )
    b = fp4(load("input_b")).reshape(2, 96, 64).transpose(1, 0, 2).reshape(96, 128)[:, :70]
    b_scale = load("scale_b").reshape(2, 70, 2).transpose(0, 2, 1).reshape(4, 70)
    expected = a @ (b * 2.0 ** (b_scale - 127.0).repeat(32, 0)[:96]) + load("bias").view("<f4")
    assert (
        np.fromfile(tmp_path / "packed" / "output" / "sim_out.bin", "<f4") == expected.ravel()
    ).all()


def test_a_case_s_name_cannot_leave_the_folder(tmp_path):
    (tmp_path / "in.csv").write_text(f"{HEADER}../out,32,32,32,0,float16,false,false,false,ND,ND\n")
    (result,) = CaseFile(tmp_path / "in.csv", save_data=tmp_path / "data")
    assert result.status == "ERROR"
    assert not (tmp_path / "out").exists()
