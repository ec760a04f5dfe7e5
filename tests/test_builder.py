"""Views, addresses, routes and hand-overs, in all three readers."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from building import Tile, busy_cycles, kinds, then

from perfmodel import (
    Channel,
    InputError,
    Kernel,
    Span,
    execute_kernel,
    load_hardware,
    simulate_kernel,
)
from perfmodel.problem.layouts import to_nz

RNG = np.random.default_rng(0)
A, B = RNG.integers(-4, 5, (2, 32, 32)).astype(np.float32)


def test_a_span_shares_a_routine_and_is_not_clipped():
    kernel = Kernel()
    x, tile = kernel.tensor("x", (100, 16), "fp16"), kernel.buffer("tile", "L1", (32, 16), "fp16")
    core = kernel.cube([0, 0, 0, 0])
    core.copy(tile[0], x[Span(core.argument([0, 32, 64, 96]), 32), :])
    assert len(kernel.program().instructions) == 1
    assert kinds(kernel) == {"overflow"}


def moving(kernel, source, to, shape, core=0):
    tile, body = kernel.buffer("tile", "UB", shape[-2:], "fp32", shape[0]), kernel.vector(core)
    body.copy(tile[:], source)
    then(body, "mte2", "mte3")
    body.copy(to, tile[:])
    return kernel


@pytest.mark.parametrize("layout", ["ND", "DN"])
def test_slices_with_steps(layout):
    kernel, x = Kernel(), RNG.random((4, 32, 32), np.float32)
    source = kernel.tensor("x", x.shape, "fp32", layout)
    to = kernel.tensor("y", x.shape, "fp32", layout, role="output")
    order = (0, 1, 2) if layout == "ND" else (0, 2, 1)
    read, written = np.s_[1::2, 2::3, :], np.s_[:2, 5:25:2, :]
    shape = tuple(x[read].shape[axis] for axis in order)
    boxes = [
        tensor[tuple(key[a] for a in order)] for tensor, key in ((source, read), (to, written))
    ]
    moving(kernel, *boxes, shape)
    expected = np.zeros_like(x)
    expected[written] = x[read]
    assert (execute_kernel(kernel, x=x, y=np.zeros_like(x))["y"] == expected).all()
    assert simulate_kernel(kernel).hbm_bytes == x[read].nbytes


def test_stepped_writes_race_only_where_they_meet():
    starts_and_steps = [(0, 2), (1, 2), (1, 3), (3, 1), (2, 4)]
    for one, other in itertools.combinations(starts_and_steps, 2):
        kernel = Kernel()
        x = kernel.tensor("x", (3, 32), "fp32")
        y = kernel.tensor("y", (16, 32), "fp32", role="output")
        rows = [range(start, start + 3 * step, step) for start, step in (one, other)]
        for core, own in enumerate(rows):
            moving(kernel, x[0], y[own.start : own.stop : own.step, :], (1, 3, 32), core)
        assert kinds(kernel) == ({"race"} if set(rows[0]) & set(rows[1]) else set())


def test_l2_keeps_the_rows_of_a_stepped_read_apart_from_the_rest():
    def fetched(*starts):
        kernel = Kernel()
        x, tile = kernel.tensor("x", (64, 256), "fp16"), kernel.buffer("t", "L1", (32, 256), "fp16")
        core = kernel.cube()
        for start in starts:
            core.copy(tile[0], x[start::2, :])
        return simulate_kernel(kernel).hbm_bytes

    assert (fetched(0, 0), fetched(0, 1)) == (32 * 512, 64 * 512)


def test_a_vector_function_interleaves():
    kernel = Kernel()
    x, y = kernel.tensor("x", (32, 32), "fp32"), kernel.tensor("y", (32, 32), "fp32", role="output")
    one, other = (kernel.buffer(name, "UB", (32, 32), "fp32") for name in ("one", "other"))
    body = kernel.vector(0)
    body.copy(one[0], x[0])
    then(body, "mte2", "vector")
    body.vector(lambda x: x, other[:, ::2], one[:, :16])
    body.vector(lambda x: x, other[:, 1::2], one[:, 16:])
    then(body, "vector", "mte3")
    body.copy(y[0], other[0])
    expected = np.stack((A[:, :16], A[:, 16:]), axis=2).reshape(32, 32)
    assert (execute_kernel(kernel, x=A)["y"] == expected).all()


def test_a_transposed_batch_has_the_values_and_the_time_of_its_rows_in_memory():
    def kernels(side):
        strided = Tile(side=side, shape=(3, side, side), strides=(side, 3 * side, 1))
        flat, dense = (
            Tile(side=side, shape=(side, 3 * side)),
            Tile(side=side, shape=(3, side, side)),
        )
        boxes = ((strided, strided.a[1]), (flat, flat.a[:, Span(side, side)]), (dense, dense.a[1]))
        return [tile.load(a=box).to_l0().multiply().store() for tile, box in boxes]

    stored = RNG.integers(-4, 5, (32, 3, 32)).astype(np.float16)  # [M, batch, K]
    assert (execute_kernel(kernels(32)[0], a=stored, b=B)["c"] == stored[:, 1] @ B).all()
    short, whole = ([simulate_kernel(kernel) for kernel in kernels(side)] for side in (32, 64))
    assert short[0].cycles > short[2].cycles
    # Only where rows are whole fills of L2: it keeps its books of shorter ones plane by plane.
    assert (whole[0].cycles, whole[0].hbm_bytes) == (whole[1].cycles, whole[1].hbm_bytes)


def test_an_output_with_strides_comes_back_as_it_is_stored():
    kernel, x = Kernel(), RNG.random((3, 8, 32), np.float32)
    y = kernel.tensor("y", x.shape, "fp32", role="output", strides=(32, 96, 1))
    moving(kernel, kernel.tensor("x", x.shape, "fp32")[:], y[:], x.shape)
    assert (execute_kernel(kernel, x=x)["y"] == x.swapaxes(0, 1)).all()


def reinterpreted(values, first, second):
    """Loads one buffer, and stores another at the same address. Each is (shape, type, layout)."""
    kernel = Kernel()
    body, boxes = kernel.vector(0), []
    for name, (shape, dtype, layout) in (("x", first), ("y", second)):
        tensor = kernel.tensor(name, shape, dtype, role="input" if name == "x" else "output")
        buffer = kernel.buffer(name, "UB", shape, dtype, layout=layout, address=64)
        boxes.append((buffer[0], tensor[0]))
    body.copy(*boxes[0])
    then(body, "mte2", "mte3")
    body.copy(*boxes[1][::-1])
    return execute_kernel(kernel, x=values)["y"]


def test_overlapping_buffers_share_their_bytes():
    halves = reinterpreted(A / 3, ((32, 32), "fp32", "ND"), ((32, 64), "uint16", "ND"))
    assert (halves == (A / 3).view(np.uint16)).all()
    assert (reinterpreted(A, ((32, 32), "fp16", "DN"), ((32, 32), "fp16", "ND")) == A.T).all()
    fractals = reinterpreted(A, ((32, 32), "fp16", "NZ"), ((64, 16), "fp16", "ND"))
    assert (fractals == to_nz(A, 16, 16).reshape(64, 16)).all()
    packed = reinterpreted(A, ((32, 32), "int4", "ND"), ((32, 16), "uint8", "ND"))
    codes = A.astype(int) & 15
    assert (packed == codes[:, ::2] | codes[:, 1::2] << 4).all()
    unpacked = reinterpreted(packed, ((32, 16), "uint8", "ND"), ((32, 32), "int4", "ND"))
    assert unpacked.dtype == ml_dtypes.int4
    assert (unpacked.astype(int) == A).all()


@pytest.mark.parametrize("name", ["l1_a", "l0a", "l0c"])
def test_a_matmul_runs_through_buffers_that_others_overlap(name):
    tile = Tile()
    tile.kernel.buffer("idle", name.removesuffix("_a"), (16, 16), "fp32", address=0)
    assert (execute_kernel(tile.load().to_l0().multiply().store(), a=A, b=B)["c"] == A @ B).all()


def test_a_write_to_one_buffer_spoils_another_that_overlaps_it():
    tile = Tile()
    spoiler = tile.kernel.buffer("spoiler", "L1", (32, 16), "fp16", address=1024)
    tile.core.copy(tile.l1_a[0], tile.a[0])
    tile.core.fill(spoiler[0])  # A's second strip of fractals
    kernel = tile.load(a=False).to_l0().multiply().store()
    assert (execute_kernel(kernel, a=A, b=B)["c"] == A[:, :16] @ B[:16]).all()


@pytest.mark.parametrize(
    ("address", "columns", "found"),
    [(0, np.s_[32:], set()), (0, np.s_[30:], {"race"}), (1024, np.s_[:], set())],
)
def test_overlapping_buffers_race_only_on_shared_bytes(address, columns, found):
    kernel = Kernel()
    words = kernel.buffer("words", "UB", (8, 32), "fp32")
    halves = kernel.buffer("halves", "UB", (8, 64), "fp16", address=address)
    body = kernel.vector(0)
    body.copy(words[:, :16], kernel.tensor("x", (8, 16), "fp32")[0])
    body.vector(lambda: 0, halves[:, columns])
    assert kinds(kernel) == found


def test_a_buffer_without_an_address_lies_above_the_others():
    kernel = Kernel()
    kernel.buffer("high", "L1", (16, 16), "fp16", address=4096)
    assert kernel.buffer("next", "L1", (16, 16), "fp16").address == 4096 + 512
    assert simulate_kernel(kernel).buffers.l1.used_bytes == 4096 + 1024


@pytest.mark.parametrize(("layout", "rate"), [("NZ", 128), ("ND", 32)])
def test_ub_to_l1_is_slower_where_it_converts_to_fractals(layout, rate):
    kernel = Kernel()
    ub = kernel.buffer("ub", "UB", (64, 128), "fp16", layout=layout)
    body = kernel.vector(0)
    body.vector(lambda: 1, ub[0])
    then(body, "vector", "mte3")
    body.copy(kernel.buffer("l1", "L1", (64, 128), "fp16")[0], ub[0])
    report = simulate_kernel(kernel)
    cycles = busy_cycles(report, "mte3")
    assert cycles == pytest.approx(64 * 128 * 2 / rate + report.hw.paths.ub_to_l1.latency)


def test_transposing_moves():
    tile = Tile()
    tile.core.copy(tile.l1_b[0], tile.b[0], transpose=True)
    tile.load(b=False)
    tile.core.copy(tile.l0a[0], tile.l1_a[0, :, :16], transpose=True)
    tile.core.copy(tile.l0b[0], tile.l1_b[0])
    then(tile.core, "mte1", "cube")
    kernel = tile.multiply(a=tile.l0a[0, :16, :]).store(tile.c[:, :16], transpose=True)
    assert (execute_kernel(kernel, a=A, b=B)["c"][:, :16] == (A[:, :16].T @ B.T).T).all()


@pytest.mark.parametrize("hw", ["950PR", "910B1"])
@pytest.mark.parametrize("slots", [1, 3])
def test_a_channel_hands_tiles_to_the_cube_and_back_through_gm(hw, slots):
    """The vector cores double each A, the cube multiplies, and they copy the product out."""
    kernel, count = Kernel(hw), 7
    a, b = kernel.tensor("a", (count, 32, 32), "fp16"), kernel.tensor("b", (32, 32), "fp16")
    c = kernel.tensor("c", (count, 32, 32), "fp16", role="output")
    there, back = (kernel.tensor(x, (slots, 32, 32), "fp16", role="workspace") for x in "xy")
    l1_a, l1_b, l0a, l0b = (
        kernel.buffer(level, level, (32, 32), "fp16") for level in ("L1", "L1", "L0A", "L0B")
    )
    l0c, ub = (
        kernel.buffer("c", "L0C", (32, 32), "fp32"),
        kernel.buffer("u", "UB", (16, 32), "fp16"),
    )
    feed, sink = Channel(kernel, "mte3", "mte2", slots), Channel(kernel, "fixpipe", "mte2", slots)
    cube, vector = kernel.cube(), kernel.vector()
    rows = Span(vector.argument([0, 16]), 16)
    for channel, body in itertools.product((feed, sink), (cube, vector)):
        channel.open(body)
    cube.copy(l1_b[0], b[0])
    for _ in cube.repeat(count, 1):
        cube.copy(l1_a[0], there[feed.receive(cube)])
        feed.release(cube)
        then(cube, "mte2", "mte1")
        cube.copy(l0a[0], l1_a[0])
        cube.copy(l0b[0], l1_b[0])
        then(cube, "mte1", "cube")
        cube.mmad(l0c[0], l0a[0], l0b[0], init=True)
        then(cube, "cube", "fixpipe")
        cube.fixpipe(back[sink.acquire(cube)], l0c[0])
        sink.publish(cube)
        then(cube, "fixpipe", "mte2")
    for step in vector.repeat(count, 1):
        vector.copy(ub[0], a[step, rows, :])
        then(vector, "mte2", "vector")
        vector.vector(lambda x: 2 * x, ub[0], ub[0])
        then(vector, "vector", "mte3")
        vector.copy(there[feed.acquire(vector), rows, :], ub[0])
        feed.publish(vector)
        then(vector, "mte3", "mte2")
        vector.copy(ub[0], back[sink.receive(vector), rows, :])
        sink.release(vector)
        then(vector, "mte2", "mte3")
        vector.copy(c[step, rows, :], ub[0])
        then(vector, "mte3", "mte2")
    for channel, body in itertools.product((feed, sink), (cube, vector)):
        channel.drain(body)
    values = RNG.integers(-4, 5, (count, 32, 32))
    assert (execute_kernel(kernel, a=values, b=B)["c"] == 2 * values @ B).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda k, x, ub, l1: k.vector().copy(l1[0], ub[0]), "910B1 has no copy from UB to L1"),
        (lambda k, x, ub, l1: k.vector().copy(ub[0], x[0], transpose=True), "no transposing copy"),
        (lambda k, x, ub, l1: k.cube().copy(l1[0], x[0], atomic=True), "no atomic copy"),
        (lambda k, x, ub, l1: x[:, ::2], "along its contiguous axis"),
        (lambda k, x, ub, l1: k.vector().copy(ub[:, ::2], x[:, :8]), "only a vector function"),
        (lambda k, x, ub, l1: l1[::2, :], "only its planes can have a step"),
        (lambda k, x, ub, l1: x[::0, :], "a positive int"),
        (lambda k, x, ub, l1: k.tensor("y", (8, 8), "fp16", strides=(4, 1)), "4 must be 8 or more"),
        (lambda k, x, ub, l1: k.tensor("y", (8, 8), "fp16", strides=(16, 2)), "its columns is 1"),
        (lambda k, x, ub, l1: k.buffer("y", "L0A", (8, 8), "fp16", address=32), "multiple of 512"),
        (lambda k, x, ub, l1: k.buffer("y", "L0A", (8, 8), "fp16", address=2**16), "has 65536"),
        (lambda k, x, ub, l1: Channel(k, "fixpipe", "vector", 16), "from 1 to 15"),
        (lambda k, x, ub, l1: Channel(k, "mte3", "mte1", 2).acquire(k.cube()), "of a vector core"),
        (lambda k, x, ub, l1: [Channel(k, "mte3", "mte1", 2) for _ in range(6)], "ids is 11"),
    ],
)
def test_mistakes_are_named(mistake, message):
    kernel = Kernel("910B1")
    buffers = [kernel.buffer(level, level, (16, 16), "fp16") for level in ("UB", "L1")]
    with pytest.raises(InputError, match=message):
        mistake(kernel, kernel.tensor("x", (16, 16), "fp16"), *buffers)


@pytest.mark.parametrize(("chip", "has_path"), [("950DT", True), ("910B2", False)])
def test_an_older_whole_spec_takes_later_keys_from_the_chip_that_it_resembles(
    chip, has_path, tmp_path
):
    from perfmodel.machine.schema import LATER_KEYS
    from perfmodel.machine.spec import dump

    entries = load_hardware(chip).entries
    older = {key: entry for key, entry in entries.items() if not key.startswith(LATER_KEYS)}
    (tmp_path / "mine.yaml").write_text(dump({}, older))
    hw = load_hardware(tmp_path / "mine.yaml")
    assert (hw.paths.ub_to_l1 is not None, hw.vector) == (has_path, load_hardware(chip).vector)


def test_short_indices_mean_what_they_do_in_numpy():
    kernel = Kernel("950PR")
    matrix, vector = kernel.tensor("m", (64, 32), "fp16"), kernel.tensor("v", (64,), "fp16")
    batch = kernel.tensor("b", (3, 64, 32), "fp16")
    one, two = (kernel.buffer(f"u{n}", "UB", (64, 32), "fp16", slots=n) for n in (1, 2))
    for short, full in (
        (matrix[16:48], matrix[0, 16:48, :]),
        (matrix[Span(16, 8)], matrix[0, 16:24, :]),
        (matrix[3, 8:16], matrix[0, 3, 8:16]),
        (vector[16:48], vector[0, 0, 16:48]),
        (batch[1:3], batch[1:3, :, :]),
        (batch[2, 16:48], batch[2, 16:48, :]),
        (one[0, :16], one[0, :16, :]),
        (two[1, :16], two[1, :16, :]),
        (two[:16, :8], two[0, :16, :8]),
    ):
        assert (short.at, short.extent) == (full.at, full.extent)
