"""Specs: the bundled ones, users' own, and bad ones."""

import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmodel import InputError, Matmul, load_hardware, simulate
from perfmodel.machine import units
from perfmodel.machine.loader import chip_names, skus

PROBLEM = Matmul(m=300, n=500, k=700)


@pytest.mark.parametrize("name", [*chip_names(), *skus()])
def test_every_bundled_spec_runs_and_gives_its_sources(name):
    hw = load_hardware(name)
    assert simulate(PROBLEM, hw=hw).time_us > 0
    for key, entry in hw.entries.items():
        assert key == "unvalidated" or entry.source.startswith(
            ("documented", "measured", "fitted", "assumed")
        )
        if entry.source == "fitted":
            unit = units.split(entry.range[1])[1]
            low, high, value = (units.in_unit(text, unit) for text in (*entry.range, entry.value))
            assert low <= value <= high, key


def test_documented_peaks_and_names():
    assert [round(load_hardware().peak_tflops(t)) for t in ("fp16", "fp8", "mxfp4")] == [
        433,
        865,
        1730,
    ]
    assert load_hardware("ascend950pr_957B").cores.cube == 28
    assert load_hardware("Ascend910B4-1").l2.capacity == 168 * 2**20
    with pytest.raises(InputError, match="dtype = mxfp8: the cube of 910B2 has only"):
        simulate(PROBLEM.replace(dtype="mxfp8"), hw="910B2")


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("size", "2 KiB", 2048),
        ("size", "2kB", 2000),
        ("size", "1 mib", 2**20),
        ("bandwidth", "1.6e3 GB/s", 1.6e12),
        ("bandwidth", "1 TB/s", 1e12),
        ("clock", "1.65GHz", 1650),
        ("time", "500 ns", 0.5),
    ],
)
def test_units(kind, text, value):
    assert units.parse(kind, text) == pytest.approx(value)


def test_a_printed_spec_loads_as_the_same_chip(cli, tmp_path):
    (tmp_path / "copy.yaml").write_text(cli("hardware 950DT").out)
    assert load_hardware(tmp_path / "copy.yaml").digest == load_hardware("950DT").digest
    assert "910B4-1" in cli("hardware").out


def test_format_1_as_users_write_it(tmp_path):
    (tmp_path / "base.yaml").write_bytes(
        b"\xef\xbb\xbfformat: 1\r\nextends: 950pr\r\nL2:\r\n  Capacity: 64MiB\r\n"
    )
    (tmp_path / "mine.yaml").write_text(
        "extends: base.yaml\ncores.cube: 010\nhbm:\n  bandwidth: {value: 1e3 GB/s, source: "
        "measured}\n"
    )
    hw = load_hardware(tmp_path / "mine.yaml")
    assert (hw.l2.capacity, hw.cores.cube, hw.hbm.bandwidth, hw.buffers.l1) == (
        2**26,
        10,
        1e12,
        2**19,
    )


BOMB = "a: &a [x, x, x, x]\n" + "".join(
    f"{b}: &{b} [*{a}, *{a}, *{a}, *{a}]\n"
    for a, b in zip("abcdefghijk", "bcdefghijkl", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: 950PR\nl2: {capacty: 1 MiB}", "l2.capacty.*did you mean l2.capacity"),
        ("extends: 950PR\nl2: {capacity: 1 MiB}\nl2: {usable: 1}", "line 3: l2 is given twice"),
        ("extends: 950PR\nl2: {capacity: 1 MiB}\nl2.capacity: 2 MiB", "given twice"),
        ("extends: 950PR\ncores: {cube: 0}", "cores.cube = '0': must be greater than 0"),
        ("extends: 950PR\nl2: {capacity: 128}", "l2.capacity = '128': needs one of the units"),
        ("extends: 950PR\nl2: {capacity: 128 KB}", "KB is ambiguous"),
        ("extends: 950PR\nl2: {capacity: }", "l2.capacity"),
        ("extends: 950PR\nhbm: {bandwidth: '1,6 TB/s'}", "point for decimals"),
        ("extends: 950PR\ncube: {rate: {fp64: 1 MAC/cycle}}", "cube.rate.fp64"),
        ("cores: {cube: 4}", "cores.vector_per_cube is missing"),
        ("format: 2\nextends: 950PR", "reads format 1"),
        ("extends: bad.yaml", "cannot extend itself"),
        ("extends: 960", "neither a file nor"),
        ("a: " + "[" * 100000, "nest"),
        ("a: " + "[" * 50 + "]" * 50, "nested deeper"),
        ("a: &a {b: *a}", "aliases expand"),
        (BOMB, "aliases expand"),
        ("#" * 2**21, "larger than the limit"),
        ("", "a spec is a mapping"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_specs(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_hardware(tmp_path / "bad.yaml")


KEYS = st.sampled_from(
    [*load_hardware().entries, "l2", "cube.rate", "extends", "name", "value", "format"]
)
JUNK = st.text("0123456789.e-+ {}[]:,&*!|>'\"\nKiBcylesTvau/", max_size=14)


@given(lines=st.lists(st.tuples(KEYS, JUNK), max_size=4), raw=st.binary(max_size=8))
def test_fuzzed_specs_load_or_are_refused(tmp_path_factory, lines, raw):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    text = "extends: 950PR\n" + "".join(f"{key}: {value}\n" for key, value in lines)
    for data in (text.encode(), text.encode() + raw):
        path.write_bytes(data)
        try:
            assert simulate(Matmul(m=20, n=20, k=20), hw=load_hardware(path)).cycles > 0
        except InputError as error:
            assert str(error)


def test_a_stored_spec_of_format_1_opens_whole():
    path = Path(__file__).parent / "stored" / "spec_format_1.yaml"
    hw = load_hardware(path)
    assert (hw.cores.cube, hw.hbm.bandwidth, hw.buffers.l0c) == (32, 4e12, 256 * 1024)
    assert len(hw.entries) >= path.read_text().count("value:") > 90
    shapes = [(300, 500, 700), (16, 8192, 8192), (8192, 8192, 2048)]
    cycles = [simulate(Matmul(m=m, n=n, k=k), hw=hw).cycles for m, n, k in shapes]
    # The last is 80 cycles under the release that stored it, whose sharers all paid a whole miss.
    assert cycles == [10615, 78327, 1065932]


def test_a_chip_that_is_sent_to_a_worker_twice_arrives_as_one_object():
    chips = [load_hardware("950PR", {"l2.capacity": size}) for size in ("64 MiB", "32 MiB")]
    first, second = (pickle.loads(pickle.dumps(chips)) for _ in range(2))
    assert first[0] is second[0] and first[1] is second[1]
    assert [hw.digest for hw in first] == [hw.digest for hw in chips]
