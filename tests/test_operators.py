"""syrk, transposed batches and the in-place add."""

import json

import numpy as np
import pytest

from perfmodel import CaseFile, InputError, Matmul, Tiling, execute, load_hardware, simulate, tune
from perfmodel.formats.calls import Tensor
from perfmodel.formats.operators import describe
from perfmodel.kernels.build import deal
from perfmodel.targets.default import tile
from perfmodel.targets.export import export

TRANSPOSED = {"batch": 16, "trans_batch_a": True, "trans_batch_c": True}
GRADIENT = {"m": 320, "n": 512, "trans_a": True, "accumulate": True}
GROUPS = GRADIENT | {"groups": "512,0,700", "group_axis": "k"}


def integers(*shape, seed=0):
    """Small enough that every sum is exact."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)


@pytest.mark.parametrize("trans_a", [False, True])
def test_syrk_updates_both_triangles_of_a_c_that_is_not_symmetric(trans_a):
    a, c = integers(3, 70, 50), integers(3, 70, 70, seed=1)
    problem = Matmul(m=70, k=50, batch=3, syrk=True, syrk_alpha=2, syrk_beta=-0.5, trans_a=trans_a)
    stored = a.swapaxes(1, 2) if trans_a else a
    result = execute(problem, Tiling(base_m=32, cores_used=4), a=stored, c=c)
    assert (result == 2 * a @ a.swapaxes(1, 2) - c / 2).all()


def test_syrk_reads_c_only_if_beta_is_not_zero():
    m, k, tiling = 640, 256, Tiling(base_m=128)
    for beta, passes_over_c in ((1, 2), (0, 1)):
        r = simulate(Matmul(m=m, k=k, syrk=True, syrk_beta=beta), tiling)
        # 5 tiles on the diagonal load one block of rows, and the 10 above it two.
        assert r.l2_bytes == 2 * (25 * 128 * k + passes_over_c * m * m)
        assert r.hbm_bytes == 2 * (m * k + (passes_over_c - 1) * m * m)
        assert r.flops == k * m * (m + 1)
    a = integers(40, 24)
    assert (execute(Matmul(m=40, k=24, syrk=True, syrk_beta=0), a=a) == a @ a.T).all()


def test_syrk_s_tiles_go_in_the_vendor_s_order():
    problem = Matmul(m=48, k=16, batch=2, syrk=True)
    tasks = deal(tile(problem, Tiling(base_m=16, cores_used=4), load_hardware()).plan)
    first = [(0, 0), (0, 1), (0, 2), (1, 2), (1, 1), (2, 2)]
    assert (
        list(zip(tasks.row // 16, tasks.column // 16, strict=True)) == first + first[1:] + first[:1]
    )
    assert tasks.core.tolist() == [0, 1, 2, 3] * 3


@pytest.mark.parametrize(("m", "side"), [(512, 80), (1024, 160)])
def test_syrk_s_default_tile_is_the_one_in_the_vendor_s_tests(m, side):
    r = simulate(Matmul(m=m, k=4096, syrk=True), cube_cores=32)
    assert (r.tiling.base_m, r.tiling.base_n, r.tiling_source) == (side, side, "vendor")


@pytest.mark.parametrize("trans_a", [False, True])
def test_transposed_batches_take_and_give_arrays_as_they_are_stored(trans_a):
    a, b, operand = integers(20, 3, 70), integers(3, 70, 40, seed=1), integers(20, 3, 40, seed=2)
    scales = np.exp2(integers(20, 3, 3, seed=3))
    fields = TRANSPOSED | {"batch": 3, "trans_a": trans_a, "dtype": "mxfp8", "c_dtype": "fp32"}
    turned = (lambda x: x.swapaxes(0, 2)) if trans_a else (lambda x: x)
    arrays = {"a": turned(a), "a_scale": turned(scales), "b": b, "b_scale": np.ones((3, 3, 40))}
    result = execute(Matmul(m=20, n=40, k=70, epilogue="add", **fields), operand=operand, **arrays)
    scaled = a * scales.repeat(32, axis=2)[..., :70]
    assert (result == np.einsum("mbk,bkn->mbn", scaled, b) + operand).all()
    assert result.flags.c_contiguous


def test_transposed_batches_have_the_strides_of_their_arrays():
    program = simulate(Matmul(m=20, n=48, k=64, **TRANSPOSED)).program
    strides = {tensor.name: tensor.strides for tensor in program.storages if tensor.role}
    assert strides == {"a": (64, 16 * 64, 1), "b": (64 * 48, 48, 1), "c": (48, 16 * 48, 1)}


@pytest.mark.parametrize(
    "tiling", [{}, {"split_k": 2}, {"output": "gm"}], ids=["usual", "split", "through GM"]
)
def test_the_in_place_add_keeps_all_of_a_factor_and_leaves_empty_groups_alone(tiling):
    a, b, c = integers(194, 33), integers(194, 48, seed=1), integers(3, 33, 48, seed=2)
    c[1], descale = -0.0, 1 + np.arange(3 * 48).reshape(3, 48) / 2**16
    fields = GROUPS | {"m": 33, "n": 48, "groups": "64,0,130", "descale": "per_channel"}
    before = c.copy()
    result = execute(
        Matmul(dtype="hif8", **fields), Tiling(**tiling), a=a, b=b, c=c, descale=descale
    )
    sums = np.stack([a[part].T @ b[part] for part in (np.s_[:64], np.s_[:0], np.s_[64:])])
    assert (result == before + sums * descale[:, None]).all()
    assert np.signbit(result[1]).all()
    assert (c == before).all()


def test_an_empty_group_still_adds_its_bias():
    a, b, c, bias = integers(8, 4), integers(8, 6), integers(2, 4, 6), integers(2, 6, seed=1)
    problem = Matmul(**GROUPS | {"m": 4, "n": 6, "groups": "8,0", "bias": True})
    assert (execute(problem, a=a, b=b, c=c, bias=bias)[1] == c[1] + bias[1]).all()


def test_the_in_place_add_fetches_the_c_of_each_group_that_has_work():
    r = simulate(Matmul(**GROUPS), Tiling(base_m=64, base_n=128, tail_split=False))
    assert r.hbm_bytes == 2 * (320 + 512) * 1212 + 2 * 4 * 320 * 512


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"syrk": True, "n": 32}, "n = 32: must be m, 64"),
        ({"syrk": True, "bias": True}, "bias = true: syrk is"),
        ({"syrk": True, "dtype": "int8"}, "a_dtype = int8: syrk takes fp16, bf16, fp32 or hf32"),
        ({"syrk": True, "batch": 4, "batch_a": 1}, "batch_a = 1: must be batch, 4"),
        ({"syrk": True, "syrk_alpha": 1e39}, "syrk_alpha = 1e+39: must fit float32"),
        ({"syrk": True, "base_m": 32, "base_n": 48}, "base_n = 48: must equal base_m, 32"),
        ({"syrk": True, "split_k": 2}, "split_k = 2: must be 1 for m=64"),
        ({"syrk": True, "soc": "910B2"}, "syrk = true: needs a path from L0C"),
        ({"syrk_beta": 2}, "syrk_beta = 2.0: needs syrk"),
        ({"accumulate": True, "c_dtype": "bf16"}, "c_dtype = bf16: accumulate adds to an fp32"),
        ({"trans_batch_c": True, "groups": "32,32"}, "trans_batch_c = true: needs batches"),
        ({"trans_batch_a": True, "batch": 2, "batch_b": 1, "fold_batch": True}, "fold_batch = "),
    ],
)
def test_bad_input_names_the_field_its_value_and_the_limit(fields, message):
    own = {name: value for name, value in fields.items() if name in Matmul.model_fields}
    with pytest.raises(InputError) as refusal:
        problem = Matmul(**{"m": 64, "n": 64, "k": 64} | own)
        simulate(problem, **{name: fields[name] for name in fields.keys() - own})
    assert message in str(refusal.value)


def test_a_missing_or_misshapen_array_is_named():
    with pytest.raises(InputError, match=r"c is missing.*\(8, 8\)"):
        execute(Matmul(m=8, k=4, syrk=True), a=integers(8, 4))
    with pytest.raises(InputError, match=r"a has the shape \(16, 8, 4\); it must be \(8, 16, 4\)"):
        execute(Matmul(m=8, n=2, k=4, **TRANSPOSED), a=integers(16, 8, 4), b=integers(16, 4, 2))


@pytest.mark.parametrize(
    ("fields", "operator", "key"),
    [
        ({"m": 700, "k": 300, "syrk": True, "trans_a": True}, "GemmSyrk", 16),
        ({"m": 32, "n": 128, "k": 512} | TRANSPOSED, "TransposeBatchMatMul", 0x2001),
        (
            {"m": 32, "n": 64, "k": 2048, "dtype": "mxfp8", "trans_b": True} | TRANSPOSED,
            "TransposeQuantBatchMatMul",
            0x411,
        ),
        (GRADIENT | {"k": 1024, "dtype": "mxfp8"}, "QuantBatchMatmulInplaceAdd", 1),
        (GROUPS | {"dtype": "mxfp4"}, "QuantGroupedMatmulInplaceAdd", 4),
        (GROUPS | {"dtype": "hif8", "descale": "per_tensor"}, "QuantGroupedMatmulInplaceAdd", 4),
        (GROUPS | {"dtype": "hif8", "descale": "per_channel"}, "QuantGroupedMatmulInplaceAdd", 20),
    ],
)
def test_each_is_tuned_and_exported_for_its_own_operator(fields, operator, key, tmp_path):
    problem = Matmul(**fields)
    default, best = simulate(problem, target="blaze"), tune(problem, objective="fastest").best
    assert best.time_us <= default.time_us
    assert f"tiling key {key}, block dim" in export(default, "vendor")
    (tmp_path / "tiling.txt").write_text(text := export(best, "vendor"))
    assert f"// for {operator}\n" in text
    assert simulate(problem, tmp_path / "tiling.txt").cycles == best.cycles
    for form in ("catlass", "hivm"):
        with pytest.raises(InputError, match="has no kernel for"):
            export(best, form)


@pytest.mark.parametrize(
    "fields", [{"syrk": True, "dtype": "fp32"}, {"trans_batch_a": True}, {"accumulate": True}]
)
def test_what_the_library_lacks_is_not_exported_as_a_plain_matmul(fields):
    problem = Matmul(m=64, n=64, k=64, batch=2, **fields)
    with pytest.raises(InputError, match="blaze has no kernel for"):
        export(simulate(problem), "vendor")
    assert tune(problem, budget=0.01).target == "any"


def test_a_report_says_that_no_timing_covers_them():
    assert "syrk" in simulate(Matmul(m=64, k=64, syrk=True)).unvalidated
    both = Matmul(m=64, n=64, k=64, accumulate=True, **TRANSPOSED)
    assert {"trans_batch", "accumulate"} <= set(simulate(both, hw="910B2").unvalidated)


def tensors(text):
    pairs = (part.split(":") for part in text.split())
    return [Tensor(tuple(map(int, filter(None, s.split(",")))), dtype, "ND") for s, dtype in pairs]


@pytest.mark.parametrize(
    ("name", "inputs", "output", "fields"),
    [
        (
            "GemmSyrk",
            "2,96,40:BF16 2,40,40:BF16",
            "2,40,40:BF16",
            {"m": 40, "k": 96, "batch": 2, "dtype": "bf16", "syrk": True, "trans_a": True},
        ),
        (
            "TransposeBatchMatMul",
            "16,32,512:BF16 16,512,128:BF16",
            "32,16,128:BF16",
            TRANSPOSED | {"m": 32, "n": 128, "k": 512, "dtype": "bf16", "trans_batch_a": False},
        ),
        (
            "TransposeBatchMatMul",
            "32,16,512:FLOAT16 16,512,128:FLOAT16 2048:UINT64",
            "32,1,2048:INT8",
            TRANSPOSED | {"m": 32, "n": 128, "k": 512, "c_dtype": "int8", "descale": "per_channel"},
        ),
        (
            "TransposeQuantBatchMatMul",
            "32,16,512:FLOAT8_E4M3FN 16,512,128:FLOAT8_E4M3FN :DT_UNDEFINED 32:FLOAT 128:FLOAT",
            "32,16,128:BF16",
            TRANSPOSED | {"m": 32, "n": 128, "k": 512, "dtype": "fp8", "descale": "per_token"},
        ),
        (
            "TransposeQuantBatchMatMul",
            "32,16,512:FLOAT8_E4M3FN 16,64,512:FLOAT8_E4M3FN 32,16,8,2:FLOAT8_E8M0 "
            "16,64,8,2:FLOAT8_E8M0",
            "32,16,64:BF16",
            TRANSPOSED | {"m": 32, "n": 64, "k": 512, "dtype": "mxfp8", "trans_b": True},
        ),
        (
            "QuantBatchMatmulInplaceAdd",
            "64,320:HIFLOAT8 64,512:HIFLOAT8 1:FLOAT 320,512:FLOAT 1:FLOAT",
            "320,512:FLOAT",
            GRADIENT | {"k": 64, "dtype": "hif8", "descale": "per_tensor"},
        ),
        (
            "QuantGroupedMatmulInplaceAdd",
            "90,320:HIFLOAT8 90,512:HIFLOAT8 3,512:FLOAT 3:INT64 3,320,512:FLOAT 3,1:FLOAT",
            "3,320,512:FLOAT",
            GROUPS | {"groups": "3x30", "dtype": "hif8", "descale": "per_channel"},
        ),
        (
            "GroupedMatmulAdd",
            "90,320:BF16 90,512:BF16 1:INT64 1,320,512:FLOAT",
            "1,320,512:FLOAT",
            GROUPS | {"groups": "90", "dtype": "bf16"},
        ),
    ],
)
def test_a_profile_s_row_is_read_as_its_operator(name, inputs, output, fields):
    assert Matmul(**describe(name, tensors(inputs), tensors(output))[0]) == Matmul(**fields)


def run_cases(folder, text, **options):
    (folder / "cases.csv").write_text(text)
    return list(CaseFile(folder / "cases.csv", **options))


def test_a_card_s_syrk_must_be_symmetric(tmp_path):
    text = "casename,m,k,batch,alpha,beta,dtype,trans\nx,40,900,1,1.5,0.5,float16,true\n"
    (result,) = run_cases(tmp_path, text, save_data=tmp_path)
    assert (result.status, result.base_m) == ("PASS", 48)
    a, c = (np.fromfile(tmp_path / f"x/input/input_{x}.bin", "<f2").astype("f") for x in "ac")
    card = (1.5 * a.reshape(900, 40).T @ a.reshape(900, 40) + c.reshape(40, 40) / 2).astype("<f2")

    def statuses():
        card.tofile(tmp_path / "x/output/npu_out.bin")
        (result,) = run_cases(tmp_path, text, check_data=tmp_path)
        return {out["name"]: out["status"] for out in json.loads(result.metrics_json)["outputs"]}

    assert statuses() == {"output": "pass", "symmetry": "pass"}
    card[0, 1] += 0.25
    assert statuses() == {"output": "pass", "symmetry": "fail"}


def test_the_in_place_add_s_files_hold_two_launches(tmp_path):
    header = "caseName,scenario,m,n,k,groupNum,groupListType,groupLengths\n"
    rows = "x,hif8_tc,5,24,70,3,0,6;0;64\ny,mxfp8,5,24,70,2,1,6;0;64\nz,mxfp8,5,24,70,1,1,seventy\n"
    rows += "w,,5,24,70,1,1,70\n"
    good, miscounted, mistyped, untyped = run_cases(tmp_path, header + rows, save_data=tmp_path)
    assert good.status == "PASS"
    assert "line 3: groupNum = 2: groupLengths has 3 entries" in miscounted.message
    assert "line 4: groupLengths = 'seventy'" in mistyped.message
    assert "line 5: scenario is missing" in untyped.message

    def load(name, dtype="<f4"):
        return np.fromfile(tmp_path / f"x/output/{name}.bin", dtype)

    values = np.zeros(256)
    values[[0x08, 0x18, 0x88, 0x98]] = 1, 0.5, -1, -0.5
    a, b = values[load("a", "u1")].reshape(70, 5), values[load("b", "u1")].reshape(70, 24)
    assert load("group_list", "<i8").tolist() == [6, 6, 70]
    sums = np.stack([a[part].T @ b[part] for part in (np.s_[:6], np.s_[:0], np.s_[6:])])
    added = (sums * load("scale2").reshape(3, 1, 24) * load("scale1").reshape(3, 1, 1)).ravel()
    for launch in (1, 2):
        assert (load(f"sim_out_{launch}") == load("y_ref") + launch * added).all()


def test_transposed_cases_files_have_the_batch_in_the_middle(tmp_path):
    text = "casename,m,k,n,batch,dtype,trans_batch_a,hf32\nx,5,24,7,3,float32,true,false\n"
    assert run_cases(tmp_path, text, save_data=tmp_path)[0].status == "PASS"
    a, b = (np.fromfile(tmp_path / f"x/input/input_{x}.bin", "<f4") for x in "ab")
    expected = np.einsum("mbk,bkn->mbn", a.reshape(5, 3, 24), b.reshape(3, 24, 7))
    ours = np.fromfile(tmp_path / "x/output/sim_out.bin", "<f4")
    assert ours == pytest.approx(expected.ravel(), rel=1e-5)
