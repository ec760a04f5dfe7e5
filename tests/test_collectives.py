"""Matmuls fused with a collective: values on every rank, hazards, times and refusals."""

import random

import ml_dtypes
import numpy as np
import pytest
from draws import draw_tiling

from perfmodel import InputError, Matmul, Tiling, execute, explain, load_hardware, simulate
from perfmodel.hazards.check import find_hazards
from perfmodel.kernels.build import DRAFTS
from perfmodel.problem.collectives import cut_rows
from perfmodel.program import isa

OPERATORS = ["all_gather", "reduce_scatter", "all_reduce", "all_to_all_in", "all_to_all_out"]
TYPES = [
    {"dtype": "fp16"},
    {"dtype": "bf16", "epilogue": "add"},
    {"dtype": "hf32"},
    {"dtype": "int8"},
    {"dtype": "int8", "descale": "per_channel"},
    {"dtype": "int8", "descale": "per_token", "c_dtype": "bf16"},
    {"dtype": "int8", "descale": "per_block"},
    {"a_dtype": "fp16", "b_dtype": "int8", "antiquant": "per_channel"},
]
NARROW_TYPES = [
    {"dtype": "fp8_e4m3", "descale": "per_tensor"},
    {"dtype": "hif8", "descale": "per_block", "c_dtype": "fp32"},
    {"dtype": "mxfp8"},
    {"dtype": "mxfp4"},
]


def in_numpy(collective, a, b, bias):
    """Each C is rounded before it is sent. Sums are in float32, rank after rank."""
    ranks, dtype = len(a), a.dtype
    a, b, bias = (x.astype(np.float32) for x in (a, b, bias))
    if collective == "all_gather":
        a = np.stack([np.vstack(a)] * ranks)
    if collective == "all_to_all_in":
        a = np.stack([np.hstack(part) for part in np.split(a, ranks, axis=1)])
    c = (a @ b + bias[:, None]).astype(dtype)
    if collective == "all_to_all_out":
        return np.stack(np.split(np.vstack(c), ranks, axis=1))
    total = sum(c.astype(np.float32)).astype(dtype)
    sums = {"all_reduce": [total] * ranks, "reduce_scatter": np.array_split(total, ranks)}
    return np.stack(sums.get(collective, c))


def draw_blocks(rng, problem):
    rows = cut_rows(problem)
    ends = sorted({rows, *(rng.randint(1, rows) for _ in range(rng.randint(0, 3)))})
    return np.diff([0, *ends]).tolist()


@pytest.mark.parametrize("ranks", [2, 4, 8])
@pytest.mark.parametrize("collective", OPERATORS)
def test_values_equal_numpy_bit_for_bit(collective, ranks):
    """Whole numbers keep each product exact, and are large enough for every rounding to show."""
    rng, numbers = random.Random(f"{collective}{ranks}"), np.random.default_rng(ranks)
    for soc, dtype in (("950PR", ml_dtypes.bfloat16), ("910B2", np.float16)):
        m, n, k = (ranks * rng.randint(1, 12) for _ in range(3))
        problem = Matmul(
            m=m, n=n, k=k, dtype=np.dtype(dtype).name, bias=True, collective=collective, ranks=ranks
        )
        held = {"all_gather": (m // ranks, k), "all_to_all_in": (m * ranks, k // ranks)}
        shapes = held.get(collective, (m, k)), (k, n), (n,)
        a, b, bias = (numbers.integers(-25, 26, (ranks, *s)).astype(dtype) for s in shapes)
        tiling = Tiling(comm_blocks=draw_blocks(rng, problem), base_m=16, base_n=32, cores_used=3)
        c = execute(problem, tiling, soc, a=a, b=b, bias=bias)
        assert c.dtype == dtype and np.array_equal(c, in_numpy(collective, a, b, bias))


def draw_fused(seed):
    rng = random.Random(seed)
    soc, ranks = rng.choice(["950PR", "950PR", "910B1"]), rng.choice([2, 2, 3, 4, 4, 8])
    types, collective = rng.choice(TYPES + NARROW_TYPES * (soc == "950PR")), OPERATORS[seed % 5]
    unit = 128 if types.get("descale") == "per_block" else 32 if "mx" in str(types) else 1
    shape = {"m": rng.randint(1, 90), "n": rng.randint(1, 90), "k": rng.randint(1, 300)}
    axis = {"all_reduce": rng.choice("mn"), "all_to_all_in": "k", "all_to_all_out": "n"}.get(
        collective, "m"
    )
    shape[axis] = ranks * (rng.randint(1, 40) if axis != "k" or unit == 1 else unit)
    switches = {name: rng.random() < 0.4 for name in ("trans_b", "bias")}
    problem = Matmul(**shape, **types, **switches, collective=collective, ranks=ranks)
    blocks = draw_blocks(rng, problem) if rng.random() < 0.8 else None
    tiling = draw_tiling(rng, problem)
    return problem, tiling.replace(comm_blocks=blocks, cores_used=rng.choice([1, 2, 3, 5])), soc


@pytest.mark.parametrize("seed", range(40))
def test_any_type_and_tiling_verifies(seed):
    problem, tiling, soc = draw_fused(seed)
    try:
        report = simulate(problem, tiling, soc, verify=True)
    except InputError:
        report = simulate(problem, Tiling(comm_blocks=tiling.comm_blocks), soc, verify=True)
    assert report.verify.passed, report.verify
    again = simulate(problem, report.tiling, soc)
    assert (again.cycles, again.tiling_source) == (report.cycles, "given")


@pytest.mark.parametrize("collective", ["all_gather", "all_to_all_in"])
def test_an_mx_result_and_a_gate_follow_a_collective(collective):
    types = {"dtype": "mxfp8", "c_dtype": "mxfp8", "epilogue": "swiglu"}
    problem = Matmul(m=48, n=128, k=192, **types, collective=collective, ranks=2)
    assert simulate(problem, cores_used=2, verify=True).verify.passed


@pytest.mark.parametrize("collective", OPERATORS)
def test_weights_converted_through_gm_serve_every_block(collective):
    types = {"a_dtype": "fp16", "b_dtype": "int8", "antiquant": "per_channel"}
    problem = Matmul(m=64, n=256, k=64, **types, collective=collective, ranks=2)
    tiling = Tiling(base_m=16, base_n=32, cores_used=2, comm_blocks=f"2x{cut_rows(problem) // 2}")
    assert simulate(problem, tiling, "910B1", verify=True).verify.passed


@pytest.mark.parametrize(
    ("collective", "ranks", "op"),
    [
        ("all_gather", 2, isa.WAIT_ROUND),
        ("all_to_all_in", 2, isa.WAIT_ROUND),
        ("reduce_scatter", 4, isa.WAIT_ROUND),
        ("reduce_scatter", 2, isa.COMMIT),
        ("all_reduce", 4, isa.COMMIT),
    ],
)
def test_a_missing_wait_or_commit_is_a_race(collective, ranks, op):
    problem = Matmul(m=128, n=64, k=64, collective=collective, ranks=ranks)
    blocks = f"2x{cut_rows(problem) // 2}"
    program = simulate(problem, comm_blocks=blocks, cores_used=2).program
    assert find_hazards(program) == []
    table = program.instructions
    last = table[table[:, isa.OP] == op, isa.VALUE].max()
    chosen = (table[:, isa.OP] == op) & (table[:, isa.VALUE] == last)
    # The first round has ended by then, and the last has commits enough.
    table[chosen, isa.OP], table[chosen, isa.VALUE] = isa.WAIT_ROUND, 0
    hazard = find_hazards(program)[0]
    assert hazard.kind == "race" and f"LINK `round {last}" in hazard.message


def link_us(hw, share_bytes, rounds=1):
    mesh = hw.links.mesh
    return rounds * hw.links.ccu.round + 1e6 * share_bytes / (mesh.rate * mesh.efficiency)


def test_a_gather_hides_whole_behind_the_own_shard():
    hw, tile = load_hardware("950PR"), {"base_m": 256, "base_n": 256}
    problem = Matmul(m=4096, n=16384, k=512, collective="all_gather", ranks=2)
    report, alone = (
        simulate(problem, comm_blocks="2x1024", **tile),
        simulate(problem.alone(), **tile),
    )
    assert report.collective_us - report.launch_us == pytest.approx(link_us(hw, 2048 * 1024), abs=2)
    assert report.unfused_us == pytest.approx(report.collective_us + alone.time_us)
    assert report.time_us == pytest.approx(alone.time_us, rel=0.01)
    assert report.exposed_us < 0.05 * report.collective_us and report.bound == "cube"
    assert explain(report).critical_path.link == 0


def test_one_block_exposes_the_whole_collective():
    hw = load_hardware("950PR")
    problem = Matmul(m=2048, n=2048, k=512, collective="all_reduce", ranks=2)
    report = simulate(problem, comm_blocks=2048, base_m=256, base_n=256)
    on_links = 2 * link_us(hw, 2048 * 2048)
    barrier = hw.flags.barrier_latency / hw.cores.clock
    assert report.exposed_us == pytest.approx(on_links + barrier, abs=0.1)
    found = explain(report)
    assert report.bound == "link" and sum(found.critical_path.values()) == pytest.approx(1)
    assert found.critical_path.link * report.time_us == pytest.approx(on_links, abs=0.01)
    assert found.if_twice_as_fast.link == pytest.approx(report.time_us - on_links / 2, abs=0.01)


def test_slow_links_leave_only_the_first_block_in_front():
    hw, tile = load_hardware("950PR"), {"base_m": 256, "base_n": 256}
    problem = Matmul(m=4096, n=8192, k=256, collective="reduce_scatter", ranks=2)
    report = simulate(problem, comm_blocks="4x512", **tile)
    first = (
        simulate(problem.alone(m=1024), **tile).time_us + hw.flags.barrier_latency / hw.cores.clock
    )
    assert report.time_us == pytest.approx(first + link_us(hw, 2048 * 8192 * 2, 4), rel=0.005)


@pytest.mark.parametrize("collective", OPERATORS)
def test_one_draft_serves_other_shapes(collective):
    def paths_after(m, n):
        problem = Matmul(m=m, n=n, k=4096, collective=collective, ranks=4)
        simulate(
            problem,
            comm_blocks=f"2x{cut_rows(problem) // 2}",
            base_m=128,
            base_n=256,
            tail_split=False,
        )
        return DRAFTS.paths

    DRAFTS.forget()
    assert paths_after(2048, 4096) == paths_after(4096, 8192) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ranks": 128}, "ranks = 128: the links of 950PR join at most 64"),
        ({"ranks": 16, "soc": "910B3"}, "ranks = 16: the links of 910B3 join at most 8"),
        ({"ranks": 1}, "ranks = 1: must be 2 or more"),
        ({"ranks": 3}, "m = 1024: must be a multiple of ranks, 3"),
        ({"ranks": 3, "collective": "all_to_all_in"}, "k = 512: must be a multiple of ranks, 3"),
        ({"comm_blocks": "100,100"}, "comm_blocks = 100,100: must add up to .* 256, not 200"),
        ({"comm_blocks": "256,0"}, "each block has 1 row or more"),
        ({"comm_blocks": "1024x1", "collective": "all_reduce"}, "the limit is 256"),
        ({"comm_blocks": "4x256", "collective": None, "ranks": None}, "needs a collective"),
        ({"groups": "2x512"}, "groups = 512,512: a grouped matmul with all_gather"),
        ({"epilogue": "gelu", "collective": "all_reduce"}, "epilogue = gelu: must be none or add"),
        ({"split_k": 2}, "split_k = 2: must be 1"),
    ],
)
def test_bad_input_names_the_field_and_the_limit(fields, message):
    fields = {"m": 1024, "n": 512, "k": 512, "collective": "all_gather", "ranks": 4} | fields
    problem = {name: fields.pop(name) for name in list(fields) if name in Matmul.model_fields}
    with pytest.raises(InputError, match=message):
        simulate(Matmul(**problem), **fields)


def test_values_that_cannot_fit_are_refused_before_they_start():
    problem = Matmul(m=65536, n=65536, k=256, collective="all_reduce", ranks=64)
    with pytest.raises(InputError, match=r"values of 64 ranks needs \d+.\d GiB"):
        execute(problem, a=np.zeros(1), b=np.zeros(1))


def test_a_wrong_array_is_named_with_its_axis_of_ranks():
    problem = Matmul(m=8, n=4, k=16, collective="all_gather", ranks=2)
    a, b = np.ones((2, 8, 16)), np.ones((2, 16, 4))
    with pytest.raises(InputError, match=r"a has the shape \(2, 8, 16\); it must be \(2, 4, 16\)"):
        execute(problem, a=a, b=b)
    with pytest.raises(InputError, match=r"b is missing.* \(2, 16, 4\)"):
        execute(problem, a=a[:, :4])
    with pytest.raises(InputError, match="a is not an array"):
        execute(problem, a=[a[0], a[1, :4]], b=b)
