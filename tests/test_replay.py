"""A draft that is kept for a structure gives what writing the kernel afresh gives."""

import gc
import random
import weakref
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import pytest
from draws import draw_problem, draw_tiling, other_operator, quantise_weights

from perfmodel import InputError, Matmul, Tiling, load_hardware, simulate
from perfmodel.kernels import build
from perfmodel.program import isa
from perfmodel.program.program import link
from perfmodel.replay import Gap, Replay, kept, replayed, tree
from perfmodel.targets.default import tile


@pytest.fixture(autouse=True)
def no_drafts():
    build.DRAFTS.forget()


@pytest.fixture
def early_shortcuts(monkeypatch):
    monkeypatch.setattr(tree, "_WALKS_TO_A_SHORTCUT", 3)


def tables(program):
    """All but the rows of the bodies that the instructions came from."""
    names = "operands shifts routines call_routines call_origins core_calls storage_table"
    instructions = np.delete(program.instructions, isa.SOURCE, axis=1)
    return [instructions, *(getattr(program, name) for name in names.split())]


def declared(program):
    storages = [{k: v for k, v in vars(s).items() if k != "table"} for s in program.storages]
    return storages, program.buffer_bytes, program.core_count, [f.name for f in program.functions]


def neighbours(rng, problem, tiling):
    """Other extents and tiles with the same features, most of which share a structure."""
    yield problem, tiling
    for _ in range(4):
        axis = rng.choice([axis for axis in "mnk" if axis != problem.split_on])
        field = rng.choice(["base_m", "base_n", "base_k", "l1_k", "cores_used"])
        doubled = {field: 2 * tiling[field]} if tiling[field] and rng.random() < 0.5 else {}
        extent = rng.choice([1, 2, 64, problem[axis] + 2, 2 * problem[axis]])
        yield {**problem.given(), axis: extent}, tiling.replace(**doubled)


@pytest.mark.parametrize("soc", ["950PR", "910B1"])
def test_kept_and_fresh_drafts_give_the_same_program(soc, early_shortcuts):
    rng, hw, reused = random.Random(soc), load_hardware(soc), 0
    for number in range(60):
        drawn = draw_problem(rng, soc, largest=200)
        if number % 2:
            drawn = rng.choice([quantise_weights, other_operator])(rng, drawn, soc)
        for fields, tiling in neighbours(rng, drawn, draw_tiling(rng, drawn)):
            try:
                plan = tile(Matmul(**fields), tiling, hw).plan
                fresh = link(build.write(plan, build.deal(plan)))
            except InputError:
                continue
            paths = build.DRAFTS.paths
            program = build.build_program(plan)
            reused += build.DRAFTS.paths == paths and program.draft is not fresh.draft
            np.testing.assert_equal(tables(program), tables(fresh), f"{fields}, {tiling}")
            assert declared(program) == declared(fresh)
    assert reused > 40


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"dtype": "mxfp8", "c_dtype": "mxfp8"},
        {"dtype": "fp8", "descale": "per_block"},
        {"dtype": "int8", "descale": "per_token", "epilogue": "swiglu"},
        {"batch": 3, "trans_batch_a": True, "trans_batch_c": True, "accumulate": True},
    ],
)
@pytest.mark.parametrize("options", [{}, {"split_k": 2}, {"preload": "tile"}])
def test_one_draft_serves_other_extents_and_tiles(fields, options):
    def draft(m, k, base_m):
        tiling = Tiling(base_m=base_m, base_n=64, base_k=64, l1_k=128, tail_split=False, **options)
        return simulate(Matmul(m=m, n=2000, k=k, **fields), tiling).program.draft

    assert draft(1000, 1024, 64) is draft(1111, 2048, 96)


def test_one_draft_of_syrk_serves_other_extents_and_tiles():
    def draft(m, k, side):
        tiling = Tiling(base_m=side, base_k=64, l1_k=128, l0c_buffers=1)
        return simulate(Matmul(m=m, k=k, syrk=True), tiling).program.draft

    assert draft(1000, 1024, 64) is draft(1111, 2048, 96)


@pytest.mark.parametrize("collective", ["all_gather", "reduce_scatter", "all_reduce"])
def test_a_fused_collective_is_as_written_afresh(collective):
    for m, k in ((512, 256), (1024, 384), (768, 512)):
        problem = Matmul(m=m, n=512, k=k, collective=collective, ranks=4)
        plan = tile(problem, None, load_hardware()).plan
        program, fresh = build.build_program(plan), link(build.write(plan, build.deal(plan)))
        np.testing.assert_equal(tables(program), tables(fresh))
        np.testing.assert_equal(program.tables.rounds, fresh.tables.rounds)


def test_a_function_that_no_path_serves_twice_is_not_recorded_for_ever():
    replay = Replay(lambda x: [len(range(x))])
    assert [replay(x)[0] for x in range(500)] == [[x] for x in range(500)]
    assert replay.paths < 50


def test_no_input_outlives_its_call():
    plan = tile(Matmul(m=300, n=300, k=300), None, load_hardware()).plan
    build.build_program(plan)
    gone = weakref.ref(plan)
    del plan
    gc.collect()
    assert gone() is None


@lru_cache
def _cached_beside(x):
    return [x]


def _catches(box):
    try:
        return box.extra
    except AttributeError:
        return -1


@pytest.mark.parametrize(
    "function",
    [
        lambda box: box.x * 2 + box.y,
        lambda box: box.x if box.x > box.y else 7 - box.y,
        lambda box: min(box.x, box.y, 2),
        lambda box: sum(range(box.x)),
        lambda box: {0: 5, 1: 6}.get(box.x, box.y),
        lambda box: len(f"{box.x * 7}"),
        lambda box: int(box.x / 2),
        lambda box: box.y if box.maybe is None else box.maybe,
        lambda box: 1 if isinstance(box.column, int) else len(box.column),
        lambda box: int(np.sum(box.column)),
        lambda box: replayed(np.sum)(box.column + box.x),
        lambda box: sum(box.items),
        lambda box: box.items == (1, 1),
        lambda box: box.x in box.items,
        lambda box: sum(box.named.values()),
        lambda box: _cached_beside(box.x)[0] + box.y,
        _catches,
    ],
)
def test_whatever_a_function_does_it_is_replayed_rightly(function, early_shortcuts):
    rng, replay = random.Random(0), Replay(lambda box: [kept(function(box))])
    for _ in range(200):
        x, y, z = (rng.randrange(4) for _ in range(3))
        box = SimpleNamespace(x=x, y=y, maybe=z or None, column=np.arange(z) if x else y)
        box.items, box.named = (y,) * z, dict.fromkeys("abc"[:z], x)
        if z == 2:
            box.extra = x
        (written,), values = replay(box)
        assert (values[written.step] if type(written) is Gap else written) == function(box)
