"""Kernels that are wrong in ways that no missing flag explains, and right ones that look alike."""

import numpy as np
import pytest
from building import Tile, kinds, then, through_ub

from perfmodel import (
    HazardError,
    InputError,
    Kernel,
    Span,
    check_kernel,
    execute_kernel,
    simulate_kernel,
)

A, B, C = np.random.default_rng(0).integers(-4, 5, (3, 32, 32)).astype(np.float32)


def only_hazard(kernel, kind):
    (hazard,) = check_kernel(kernel)
    assert hazard.kind == kind
    with pytest.raises(HazardError):
        simulate_kernel(kernel)
    return hazard.message


def test_the_tile_is_right_when_nothing_is_left_out():
    assert (execute_kernel(Tile().load().to_l0().multiply().store(), a=A, b=B)["c"] == A @ B).all()


def test_a_that_is_never_loaded():
    kernel = Tile().load(a=False).to_l0().multiply().store()
    assert "nothing wrote l1_a[0, 0:32, 0:32]" in only_hazard(kernel, "unwritten")


def test_a_first_mmad_without_init():
    kernel = Tile().load().to_l0().multiply(init=False).store()
    assert "needs `init`" in only_hazard(kernel, "unwritten")


def test_half_of_k_that_is_never_loaded():
    tile = Tile()
    kernel = tile.load(b=tile.b[:24, :]).to_l0().multiply().store()
    assert "element [24, 0] of l0b" in only_hazard(kernel, "unwritten")


def test_unwritten_rows_are_harmless_until_they_are_stored():
    def storing(rows):
        tile = Tile()
        return tile.load(a=tile.a[:20, :]).to_l0().multiply().store(tile.c[:rows, :])

    assert (execute_kernel(storing(20), a=A, b=B)["c"][:20] == A[:20] @ B).all()
    assert "element [20, 0] of l0c" in only_hazard(storing(21), "unwritten")


def test_a_copy_into_l1_writes_the_rest_of_its_fractal_rows():
    tile = Tile()
    kernel = tile.load(a=tile.a[:, :20]).to_l0().multiply().store()
    assert (execute_kernel(kernel, a=A, b=B)["c"] == A[:, :20] @ B[:20]).all()


@pytest.mark.parametrize(("axis", "found"), [(1, set()), (0, {"unwritten"})])
def test_a_reduction_spreads_unwritten_bytes_along_its_axis(axis, found):
    kernel = Kernel()
    x, y = kernel.tensor("x", (8, 64), "fp32"), kernel.tensor("y", (8, 64), "fp32", role="output")
    tile, body = kernel.buffer("tile", "UB", (16, 64), "fp32"), kernel.vector(0)
    body.copy(tile[0], x[0])
    then(body, "mte2", "vector")
    body.vector(lambda x: x - x.max(axis, keepdims=True), tile[0], tile[0])
    then(body, "vector", "mte3")
    body.copy(y[0], tile[0])
    assert kinds(kernel) == found


def test_each_core_has_its_own_buffers():
    tile = Tile(cores=2)
    with tile.core.when(tile.core.argument([1, 0])):
        tile.core.copy(tile.l1_a[0], tile.a[0])
    assert "core1" in only_hazard(tile.load(a=False).to_l0().kernel, "unwritten")


@pytest.mark.parametrize(("dtype", "sums"), [("fp16", "int32"), ("int8", "fp32")])
def test_an_accumulator_of_the_wrong_type(dtype, sums):
    with pytest.raises(InputError, match=f"an mmad of {dtype} sums in .*, not in l0c: {sums}"):
        Tile(dtype, sums).multiply()


@pytest.mark.parametrize(
    ("source", "to"),
    [
        (("GM", "fp16"), ("L1", "bf16")),
        (("GM", "int8"), ("L1", "fp8")),
        (("L1", "fp16"), ("L0A", "fp32")),
        (("L1", "fp16"), ("L0B", "bf16")),
        (("L1", "fp16"), ("bias_table", "int32")),
        (("GM", "int32"), ("UB", "fp32")),
        (("UB", "fp32"), ("L1", "fp16")),
    ],
)
def test_a_copy_that_converts(source, to):
    kernel = Kernel()
    boxes = [
        kernel.tensor("x", (16, 32), t) if at == "GM" else kernel.buffer(at, at, (16, 32), t)
        for at, t in (to, source)
    ]
    body = kernel.vector() if "UB" in (source[0], to[0]) else kernel.cube()
    with pytest.raises(InputError, match="a copy cannot convert"):
        body.copy(boxes[0][0], boxes[1][0])


def test_operands_that_differ_in_k():
    for k_of_a, k_of_b in ((16, 32), (32, 16)):
        tile = Tile().load().to_l0()
        depth = tile.core.argument([k_of_b])
        kernel = tile.multiply(a=tile.l0a[0, :, :k_of_a], b=tile.l0b[0, :depth, :]).store()
        assert "a and b differ in K" in only_hazard(kernel, "shape")


@pytest.mark.parametrize("operand", ["c", "a", "b"])
@pytest.mark.parametrize("corner", [(8, 0), (0, 8)])
def test_a_misaligned_offset_in_l0(operand, corner):
    tile = Tile().load().to_l0()
    buffers = {"c": tile.l0c, "a": tile.l0a, "b": tile.l0b}
    boxes = {name: buffer[0, :16, :16] for name, buffer in buffers.items()}
    boxes[operand] = buffers[operand][0, Span(corner[0], 16), Span(corner[1], 16)]
    assert "starts at a fractal, of 16 rows" in only_hazard(tile.multiply(**boxes).kernel, "shape")


@pytest.mark.parametrize("value", [2**32, -(2**32), 2**31, np.uint64(2**63)])
def test_an_argument_that_overflows(value):
    with pytest.raises(InputError, match=f"an argument is {value}; the limit is ±2147483647"):
        Kernel().cube().argument(np.array([value]))


@pytest.mark.parametrize("where", ["offset", "slot", "id"])
def test_arithmetic_that_overflows_does_not_wrap_round_to_zero(where):
    tile = Tile()
    huge = tile.core.argument([2**16]) * 2**16
    if where == "id":
        tile.core.set_flag("mte2", "mte1", huge)
    else:
        source = tile.a[Span(huge if where == "offset" else 0, 32), :]
        tile.core.copy(tile.l1_a[huge if where == "slot" else 0], source)
    only_hazard(tile.kernel, "overflow")


def test_a_full_queue_is_a_deadlock_exactly_where_the_simulator_finds_one():
    from perfmodel.timing.clock import time_program

    def behind_a_wait(copies):
        tile = Tile().load()
        tile.core.wait_flag("mte2", "mte1", 1)
        for _ in range(copies):
            tile.core.copy(tile.l0a[0], tile.l1_a[0])
        tile.core.set_flag("mte2", "mte1", 1)
        return tile.kernel

    assert check_kernel(behind_a_wait(31)) == []
    assert time_program(behind_a_wait(31).program()).time_us > 0
    assert "past MTE1's full queue of 32" in only_hazard(behind_a_wait(32), "deadlock")
    with pytest.raises(HazardError):
        time_program(behind_a_wait(32).program())


@pytest.mark.parametrize("signals", [True, False])
def test_a_vector_core_s_write_to_l1_needs_a_signal(signals):
    tile = Tile()
    vector = tile.kernel.vector()
    half, rows = tile.kernel.buffer("half", "UB", (16, 32), "fp16"), vector.argument([0, 16])
    vector.copy(half[0], tile.a[Span(rows, 16), :])
    then(vector, "mte2", "mte3")
    vector.copy(tile.l1_a[0, Span(rows, 16), :], half[0])
    if signals:
        vector.signal("mte3")
        tile.core.wait_signal("mte1")
    kernel = tile.load(a=False).to_l0().multiply().store()
    if signals:
        assert (execute_kernel(kernel, a=A, b=B)["c"] == A @ B).all()
    else:
        assert "on l1_a in L1" in only_hazard(kernel, "race")


def test_atomic_adds_by_several_cores_start_from_the_output_s_values():
    kernel = Tile(cores=3).load().to_l0().multiply().store(atomic=True)
    start = C.copy()
    assert (execute_kernel(kernel, a=A, b=B, c=start)["c"] == C + 3 * A @ B).all()
    assert (start == C).all()
    with pytest.raises(InputError, match="c is missing: the kernel adds to it"):
        execute_kernel(kernel, a=A, b=B)


def test_vector_cores_add_atomically_too():
    kernel = Kernel(cores=2)
    x, y = kernel.tensor("x", (32, 32), "fp32"), kernel.tensor("y", (32, 32), "fp32", role="output")
    tile, body = kernel.buffer("tile", "UB", (32, 32), "fp32"), kernel.vector()
    body.copy(tile[0], x[0])
    then(body, "mte2", "mte3")
    body.copy(y[0], tile[0], atomic=True)
    assert (execute_kernel(kernel, x=A, y=C)["y"] == C + 4 * A).all()


@pytest.mark.parametrize("other", ["write", "read"])
def test_an_atomic_add_still_races_with_a_plain_access(other):
    tile = Tile(cores=2).load().to_l0().multiply()
    kernel = tile.store(atomic=True if other == "read" else tile.core.argument([0, 1]))
    if other == "read":
        kernel.vector(0).copy(kernel.buffer("copy", "UB", (32, 32), "fp32")[0], tile.c[0])
    assert kinds(kernel) == {"race"}


def test_order_passes_from_one_kind_s_barrier_to_the_other_s():
    def kernel_with(skipped):
        tile = Tile(cores=2).load().to_l0().multiply()
        with tile.core.when(tile.core.argument([1, 0])):
            kernel = tile.store()
        vector, copy = kernel.vector(), kernel.buffer("copy", "UB", (32, 32), "fp32")
        if skipped != "signal":
            tile.core.signal("fixpipe")
            vector.wait_signal("mte2")
        if skipped != "barrier":
            vector.barrier("mte2")
        vector.copy(copy[0], tile.c[0])
        return kernel

    assert [kinds(kernel_with(x)) for x in ("", "signal", "barrier")] == [set(), {"race"}, {"race"}]


def test_a_signal_counts_only_so_far():
    def sending(count):
        kernel = Kernel()
        cube, vector = kernel.cube(), kernel.vector()
        for _ in range(count):
            cube.signal("fixpipe")
            vector.wait_signal("vector")
        return kernel

    assert (kinds(sending(15)), kinds(sending(16))) == (set(), {"flag"})


def test_shapes_that_do_not_fit_together():
    kernel = through_ub(np.add, [((8, 64), "fp32"), ((4, 64), "fp32")], [((8, 64), "fp32")])
    assert "do not broadcast" in only_hazard(kernel, "shape")
    tile = Tile().load().to_l0().multiply()
    half = tile.kernel.buffer("half", "UB", (8, 32), "fp32")
    assert "share out" in only_hazard(tile.store(half[0], second=half[0]), "shape")


def test_cores_that_begin_alike_keep_their_own_marks():
    tile = Tile(cores=3)
    tile.core.copy(tile.l1_b[0], tile.b[0])
    tile.core.barrier("mte2")
    with tile.core.when(tile.core.argument([1, 1, 0])):
        tile.core.copy(tile.l1_a[0], tile.a[0])
    then(tile.core, "mte2", "mte1")
    assert "core2" in only_hazard(tile.to_l0().kernel, "unwritten")
