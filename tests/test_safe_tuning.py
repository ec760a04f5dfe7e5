"""The tuner's advice holds when L2 or the chip is not as the model assumed."""

import json
from statistics import fmean

import pytest

from perfmodel import InputError, Matmul, Tiling, explain, load_hardware, simulate, sweep, tune
from perfmodel.machine import units
from perfmodel.problem.tiling import Machine
from perfmodel.tuner import safety
from perfmodel.tuner.safety import scenarios
from perfmodel.tuner.tune import Tuning

TYPES = [
    {"dtype": "bf16", "trans_b": True},
    {"dtype": "int8", "descale": "per_token", "c_dtype": "bf16", "b_format": "NZ"},
    {"dtype": "mxfp8", "trans_b": True},
]
# Projections of DeepSeek-V3, Llama 3 and Qwen3.
WEIGHTS = [(7168, 2048), (4096, 7168), (2112, 7168), (6144, 4096), (5120, 8192), (24576, 1536)]
ROWS = [1, 8, 32, 64, 100, 128, 192, 256, 384, 512]
DECODE = [
    Matmul(m=m, n=n, k=k, **types)
    for i, m in enumerate(ROWS)
    for j, types in enumerate(TYPES)
    for n, k in [WEIGHTS[(i + 2 * j) % len(WEIGHTS)]]
]


def with_hbm(factor):
    return load_hardware("950PR", {"hbm.bandwidth": f"{1.6 * factor} TB/s"})


def losses(problem, tiling, default):
    cases = [{"l2_state": "warm"}, {"hw": with_hbm(0.9)}, {"hw": with_hbm(1.1)}]
    return [
        simulate(problem, tiling, **case).time_us / simulate(problem, default, **case).time_us
        for case in cases
    ]


@pytest.fixture(scope="module")
def winners():
    return [tune(problem, top=2) for problem in DECODE]


def test_safe_winners_gain_four_percent_on_decode_shapes(winners):
    assert fmean(tuned.speedup for tuned in winners) >= 1.04


def test_no_tiling_shown_loses_with_a_warm_l2_or_another_hbm(winners):
    for problem, tuned in zip(DECODE, winners, strict=True):
        for report, speedups in zip(tuned.top, tuned.speedups, strict=True):
            warm, *others = losses(problem, report.tiling, tuned.default.tiling)
            assert max(warm, *others) <= 1.0301, problem
            assert speedups.warm == pytest.approx(1 / warm, abs=1e-3)
            assert speedups.cold == pytest.approx(tuned.default.time_us / report.time_us, abs=1e-3)


def test_cutting_m_lopsidedly_gains_nothing():
    problem = Matmul(m=128, n=4096, k=7168, dtype="bf16")
    for trans_b in (False, True):
        whole, lopsided = (
            simulate(problem.replace(trans_b=trans_b), Tiling(base_m=rows, base_n=128)).time_us
            for rows in (128, 96)
        )
        assert whole / lopsided < 1.03


def is_cut_evenly(report):
    rows, height = report.problem.m, report.tiling.base_m
    count = -(-rows // height)
    return count > 4 or (height - 16) * count < rows


def test_a_safe_winner_cuts_m_evenly(winners):
    int8 = {"dtype": "int8", "descale": "per_channel", "c_dtype": "fp16"}
    tempting = [
        Matmul(m=384, n=2880, k=4096, **int8),  # 256 + 128 rows gain with L2 cold, and lose warm
        Matmul(m=192, n=1536, k=7168, trans_b=True, **int8),
        Matmul(m=4, n=16032, k=4096, dtype="mxfp8"),  # 32 rows take as long as 16
    ]
    for tuned in (*winners, *(tune(problem, top=1) for problem in tempting)):
        assert tuned.best.tiling.base_m == tuned.default.tiling.base_m or is_cut_evenly(tuned.best)


def test_a_height_stays_if_it_is_given_or_the_library_builds_no_lower_one():
    problem = Matmul(m=33, n=24576, k=1536, dtype="int8")
    for tuned in (tune(problem, "910B2", top=1), tune(problem, base_m=64, top=1)):
        assert tuned.best.tiling.base_m == 64 and tuned.speedup > 1


def test_the_fastest_objective_and_a_stated_l2_keep_what_safety_leaves_out(winners):
    risks = []
    for safe in (tuned for tuned in winners if tuned.unsafe):
        problem = safe.best.problem
        fastest = tune(problem, objective="Fastest", top=1)
        assert (fastest.objective, fastest.unsafe) == ("fastest", 0)
        assert fastest.best.time_us <= 1.005 * safe.best.time_us
        risks.append(max(losses(problem, fastest.best.tiling, safe.default.tiling)))
    assert max(risks) > 1.03
    stated = scenarios(load_hardware(), Machine(l2_state="cold"))
    assert {case.l2_state for case in stated} == {"cold"}


@pytest.mark.parametrize("soc", ["950PR", "950DT", "910B3"])
def test_uncertain_values_move_both_ways_inside_their_ranges(soc):
    hw = load_hardware(soc)
    *_, slower, faster = (case.hw for case in scenarios(hw, Machine()))
    for chip in (slower, faster):
        for key, entry in chip.entries.items():
            if entry.range:
                value, unit = units.split(entry.value)
                low, high = (units.in_unit(end, unit) for end in entry.range)
                assert low - 1e-6 <= value <= high + 1e-6, key
    problem = Matmul(m=512, n=512, k=512)
    times = [simulate(problem, hw=chip).time_us for chip in (faster, hw, slower)]
    assert times[0] < times[1] < times[2]


def test_a_safe_tiling_does_not_count_on_a_cheaper_launch_for_fewer_cores():
    *_, slower, _ = scenarios(load_hardware(), Machine())
    assert slower.hw.launch.core_fetch == 0 < load_hardware().launch.core_fetch


def test_explain_suggests_only_safe_changes():
    suggested = 0
    for problem in DECODE[12:24]:
        report = simulate(problem)
        for suggestion in explain(report).suggestions:
            suggested += 1
            assert max(losses(problem, suggestion.tiling, report.tiling)) <= 1.0301
    assert suggested > 5


@pytest.mark.parametrize(
    ("soc", "fields"),
    [
        ("950PR", {"m": 192, "n": 2304, "k": 9216, "dtype": "mxfp8"}),
        ("950DT", {"m": 192, "n": 7168, "k": 8192, "dtype": "mxfp8", "trans_b": True}),
        ("950PR", {"m": 96, "n": 5120, "k": 2880, "dtype": "int8"}),
    ],
)
def test_no_single_change_that_explain_suggests_beats_the_winner(soc, fields):
    tuned = tune(Matmul(**fields), soc, top=1)
    suggestions = explain(simulate(Matmul(**fields), hw=soc, target="blaze")).suggestions
    assert all(tuned.best.time_us <= 1.005 * other.time_us for other in suggestions)


def test_a_library_s_winner_keeps_up_with_the_chip_s_default_where_that_bypasses_l2():
    head = Matmul(m=192, n=151936, k=2048, dtype="int8", trans_b=True)
    usual = simulate(head, hw="910B2")
    assert usual.tiling.l2_bypass == "b"
    assert tune(head, "910B2", target="catlass").best.time_us < 1.01 * usual.time_us


def test_with_a_target_explain_suggests_only_what_that_builds():
    report = simulate(Matmul(m=1000, n=3000, k=2048), Tiling(base_m=64), target="catlass")
    suggestions = explain(report).suggestions
    assert suggestions and all("catlass" in suggestion.targets for suggestion in suggestions)


def test_results_print_as_tables_and_are_json(winners):
    tuned = winners[-1]
    why = explain(tuned.default)
    assert "gain warm" in repr(tuned) and "critical path" in repr(why)
    assert "<pre" in why._repr_html_()
    assert json.loads(json.dumps(tuned.to_dict()))["best"]["cycles"] == tuned.best.cycles
    assert json.loads(json.dumps(why.to_dict()))["bound"] == tuned.default.bound


def test_an_objective_implies_tuning_in_a_sweep_and_is_checked():
    (row,) = sweep([{"m": 1000, "n": 3000, "k": 2048}], objective="fastest", jobs=1)
    assert row.speedup > 1
    with pytest.raises(InputError, match="objective = 'quick': must be one of safe, fastest"):
        sweep([{"m": 16, "n": 16, "k": 16}], objective="quick")


def test_a_gain_within_the_model_s_error_is_called_so(winners):
    for tuned in winners:
        inside = tuned.speedup > 1 and tuned.default.time_us <= tuned.best.time_high_us
        assert tuned.within_error == inside == ("within the model's error" in repr(tuned))
    assert any(tuned.within_error for tuned in winners)
    doubted = max((tuned for tuned in winners if tuned.within_error), key=lambda t: t.speedup)
    narrow = {"error.slower.cube": 0.01, "error.slower.rest": 0.01, "error.slower.fixed": "0.2 us"}
    assert not tune(doubted.best.problem, load_hardware("950PR", narrow), top=1).within_error


def test_a_large_kernel_s_checks_on_two_threads_find_what_one_finds(monkeypatch):
    problem, found = Matmul(m=1000, n=3000, k=2048), []
    monkeypatch.setattr(safety, "_WORTH_A_THREAD", 0)
    for cores in (1, 2):
        monkeypatch.setattr(safety, "usable_cores", lambda cores=cores: cores)
        found.append(tune(problem).to_dict())
    assert found[0] == found[1] and found[0]["speedup"] > 1.05


def test_a_trial_that_would_lose_to_the_default_is_not_checked():
    problem = Matmul(m=4096, n=4096, k=4096)
    tuning = Tuning(problem, {}, load_hardware(), Machine(), None, "safe")
    default = tuning.run()
    others = [trial for trial in tuning.trials.by_tiling.values() if trial is not default]
    assert default.plan is tuning.start.plan and any(t.ticks < default.ticks for t in others)
    assert all(trial.excess is None for trial in others)
