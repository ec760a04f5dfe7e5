"""Vector functions: their values against numpy, and their cycles against closed forms."""

import numpy as np
import pytest
from building import busy_cycles, through_ub

from perfmodel import InputError, execute_kernel, load_hardware, simulate_kernel

ROWS, COLUMNS = 16, 128
SIZE = ROWS * COLUMNS
TILE, ROW, COLUMN = (((r, c), "fp32") for r, c in ((ROWS, COLUMNS), (1, COLUMNS), (ROWS, 1)))
RNG = np.random.default_rng(0)
# UB's ports never limit this chip, and a call costs it nothing, so the arithmetic is all there is.
BARE = {"vector.ub_rate": "1e6 B/cycle", "vector.call_overhead": "0 cycles"}
SIMPLE, EXP, REDUCTION, BROADCAST = 1 / 128, 1 / 32, 1 / 64, 1 / 2


def cycles(function, sources, results, **values):
    hw = load_hardware("950PR", BARE | values)
    report = simulate_kernel(through_ub(function, sources, results, hw))
    return busy_cycles(report, "vector")


def softmax(x):
    p = np.exp(x - x.max(axis=1, keepdims=True))
    return p / np.sum(p, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("function", "sources", "results", "expected"),
    [
        (lambda x: x.max(axis=1), [TILE], [COLUMN], SIZE * REDUCTION),
        (lambda x: np.max(x, axis=0), [TILE], [ROW], SIZE * SIMPLE),
        (lambda x: x.sum(axis=-1, keepdims=True), [TILE], [COLUMN], SIZE * REDUCTION),
        (lambda x: np.add.reduce(x), [TILE], [ROW], SIZE * SIMPLE),
        (lambda x: x.min(), [TILE], [((1, 1), "fp32")], SIZE * SIMPLE + COLUMNS * REDUCTION),
        (lambda x, y: x * np.exp(y), [TILE, ROW], [TILE], SIZE * SIMPLE + COLUMNS * EXP),
        (lambda x, y: x * y, [TILE, COLUMN], [TILE], SIZE * SIMPLE + ROWS * BROADCAST),
        (lambda x, y: np.where(x > y, x, 0.5), [TILE, TILE], [TILE], 2 * SIZE * SIMPLE),
        (lambda x: x * ((x > 0) & ~(x >= 1)), [TILE], [TILE], 3.5 * SIZE * SIMPLE),
        (lambda x: np.clip(x, -1, 1) ** 2, [TILE], [TILE], 3 * SIZE * SIMPLE),
        (lambda x: np.rint(x) - np.floor(x), [TILE], [TILE], 3 * SIZE * SIMPLE),
        (
            lambda x: x - x.max(axis=1)[:, None],
            [TILE],
            [TILE],
            SIZE * (REDUCTION + SIMPLE) + ROWS * BROADCAST,
        ),
        (lambda x, y: (y, x), [TILE, TILE], [TILE, TILE], 0),
        (np.tanh, [TILE], [TILE], SIZE * (5 * SIMPLE + 2 * EXP)),
        (
            softmax,
            [TILE],
            [TILE],
            SIZE * (2 * REDUCTION + SIMPLE + 2 * EXP) + 2 * ROWS * BROADCAST,
        ),
    ],
)
def test_values_and_cycles(function, sources, results, expected):
    inputs = [RNG.normal(size=shape).astype(np.float32) for shape, _ in sources]
    named = {f"x{index}": values for index, values in enumerate(inputs)}
    found = execute_kernel(through_ub(function, sources, results), **named)
    wanted = function(*inputs) if len(results) > 1 else [function(*inputs)]
    for ours, theirs in zip(found.values(), wanted, strict=True):
        np.testing.assert_allclose(ours, np.reshape(theirs, ours.shape), rtol=1e-6)
    assert cycles(function, sources, results) == pytest.approx(expected, abs=0.05)


def test_the_costs_of_tanh_and_erf_come_from_the_spec():
    from scipy.special import erf

    for function in (np.tanh, erf):
        key = f"vector.{function.__name__}"
        found = cycles(function, [TILE], [TILE], **{f"{key}.simple": 7, f"{key}.transcendental": 3})
        assert found == pytest.approx(SIZE * (7 * SIMPLE + 3 * EXP), abs=0.05)


def test_shifts_and_masks_work_in_the_sources_own_type():
    def nibbles(x):
        return (x << 4) >> 4, (x >> 4) & 7

    sides, x = [((ROWS, COLUMNS), "int8")], RNG.integers(-128, 128, (ROWS, COLUMNS), np.int8)
    low, high = execute_kernel(through_ub(nibbles, sides, 2 * sides), x0=x).values()
    assert (low == (x.astype(int) % 16 ^ 8) - 8).all()
    assert (high == x.astype(int) // 16 % 8).all()
    assert cycles(nibbles, sides, 2 * sides) == pytest.approx(4 * SIZE * SIMPLE / 4, abs=0.05)


def test_a_float_s_bits_are_reached_through_a_view():
    def exponent(x):
        return (x.view(np.int32) >> 23) & 0xFF

    x = RNG.normal(size=TILE[0]).astype(np.float32)
    found = execute_kernel(through_ub(exponent, [TILE], [(TILE[0], "int32")]), x0=x)["y0"]
    assert (found == np.frexp(x)[1] + 126).all()


def test_int4_is_dequantised_from_packed_bytes_and_saturates():
    weights, scales = RNG.integers(-8, 8, TILE[0]), RNG.random(ROW[0], np.float32)
    kernel = through_ub(np.multiply, [(TILE[0], "int4"), ROW], [(TILE[0], "fp16")])
    expected = (weights.astype(np.float32) * scales).astype(np.float16)
    assert (execute_kernel(kernel, x0=weights, x1=scales)["y0"] == expected).all()
    assert simulate_kernel(kernel).hbm_bytes == SIZE // 2 + scales.nbytes
    with pytest.raises(InputError, match="x0 holds 8, which int4 cannot hold"):
        execute_kernel(kernel, x0=np.full(TILE[0], 8), x1=scales)
    kernel = through_ub(lambda x: 1.5 * x, [TILE], [(TILE[0], "int4")])
    found = execute_kernel(kernel, x0=weights)["y0"].astype(int)
    assert (found == np.rint(1.5 * weights).clip(-8, 7)).all()


def add_in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.cumsum(), r"\.cumsum: the vector unit has only"),
        (lambda x: x.T, r"\.T: the vector unit"),
        (lambda x: x.reshape(-1), r"\.reshape: the vector unit"),
        (lambda x: np.sort(x), "sort: the vector unit"),
        (lambda x: x @ x, "matmul: the vector unit"),
        (lambda x: x**3, "power: the vector unit"),
        (lambda x: np.add.accumulate(x), r"add\.accumulate"),
        (lambda x: x[0], "slice its buffers"),
        (lambda x: x if x > 0 else -x, r"choose with np\.where"),
        (lambda x: np.asarray(x), "astype"),
        (lambda x: float(x), "astype"),
        (lambda x: x >> 1, "takes integers"),
        (lambda x: x.view(np.int8), "keep its width"),
        (lambda x: x.max(axis=2), "axes 0 and 1"),
        (lambda x: x.max(axis=1)[1:], "slice its buffers"),
        (lambda x: x.sum(axis=1, dtype=np.float16), "takes axis and keepdims, not dtype"),
        (lambda x, y: x, "missing 1 required"),
        (lambda x: (x, x), "2 values for 1 destinations"),
        (lambda x: None, "0 values for 1 destinations"),
        (add_in_place, r"not `x \+= y`"),
    ],
)
def test_what_a_function_cannot_do_gets_a_message(function, message):
    with pytest.raises(InputError, match=message):
        through_ub(function, [TILE], [TILE])
