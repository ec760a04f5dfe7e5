"""No input is overwritten, and damage or a lost process costs no more than it must."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

from perfmodel import InputError, Matmul, calibrate, load_hardware, simulate, sweep, write_trace
from perfmodel.compile_cache import Cache
from perfmodel.errors import RunError
from perfmodel.sweeps import executors
from perfmodel.sweeps.sweep import Sweep

GRID = {"grid": {"m": range(1, 41)}, "n": 64, "k": 64}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and /dev/full")


@pytest.fixture
def inputs(tmp_path, examples):
    """A spec that extends another, and files that use it. None may change."""
    texts = {
        "base.yaml": "extends: 950PR\n",
        "card.yaml": "extends: base.yaml\n",
        "m.csv": "m,n,k,duration_us\n64,64,64,3\n",
        "named.csv": f"m,n,k,soc,duration_us\n64,64,64,{tmp_path / 'card.yaml'},3\n",
        "cases.csv": (examples / "mat_mul_cases.csv").read_text(),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.png").symlink_to("base.yaml")
    yield tmp_path
    assert {name: (tmp_path / name).read_text() for name in texts} == texts


@pytest.mark.parametrize(
    "line",
    [
        "validate m.csv --hw card.yaml -o card.yaml",
        "validate m.csv --hw card.yaml -o base.yaml",
        "validate named.csv -o base.yaml",
        "validate m.csv --hw card.yaml --plot link.png",
        "calibrate m.csv --hw card.yaml -o base.yaml",
        "calibrate named.csv -o base.yaml",
        "cases cases.csv --hw card.yaml -o base.yaml",
        "sweep m.csv --hw card.yaml -o base.yaml",
        "sweep named.csv -o base.yaml",
        "sweep m.csv --grid soc=950DT,card.yaml -o card.yaml",
        "simulate -m 8 -n 8 -k 8 --hw card.yaml --trace base.yaml",
        "simulate -m 8 -n 8 -k 8 --hw card.yaml --timeline link.png",
    ],
)
def test_no_command_replaces_an_input(cli, inputs, line):
    assert "is the input" in cli(line, status=2).err


def test_nor_does_python(inputs):
    card, base = load_hardware(inputs / "card.yaml"), inputs / "base.yaml"
    for call in (
        lambda: sweep(inputs / "m.csv", card, out=base),
        lambda: sweep(inputs / "named.csv", out=base),
        lambda: calibrate(inputs / "m.csv", hw=card, out=base),
        lambda: write_trace(simulate(Matmul(m=8, n=8, k=8), hw=card), base),
    ):
        with pytest.raises(InputError, match="is the input"):
            call()


def test_an_error_on_left_out_rows_needs_enough_of_them(tmp_path):
    rows = [f"{16 * size},256,256,{3 + size / 9}" for size in range(1, 11)]
    (tmp_path / "m.csv").write_text("\n".join(["m,n,k,duration_us", *rows]))
    result = calibrate(tmp_path / "m.csv", rounds=1)
    assert (result.rows_left_out, result.left_out_error) == (0, None)


def answer():
    return 42


def flip_a_bit(data):
    return data[:900] + bytes([data[900] ^ 1]) + data[901:]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda _: b""),
        ("nbi", lambda d: d[:40]),
        ("nbc", lambda _: b""),
        ("nbc", flip_a_bit),
    ],
)
def test_a_damaged_compile_cache_is_rebuilt(suffix, damage, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def compiles():
        dispatcher = numba.njit(answer)
        dispatcher._cache = Cache(answer)
        assert dispatcher() == 42
        return bool(dispatcher.stats.cache_misses)

    assert [compiles(), compiles()] == [True, False]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_damaged_journal_loses_only_its_damaged_rows(tmp_path, caplog):
    def interrupt(row):
        if row.m == 30:
            raise KeyboardInterrupt

    output, journal = tmp_path / "out.csv", tmp_path / "out.csv.partial"
    with pytest.raises(KeyboardInterrupt):
        Sweep(**GRID, out=output).run(interrupt, jobs=1)
    lines = journal.read_bytes().splitlines()
    lines[0], lines[5], lines[9] = b"\0\xff", lines[5][:99], lines[9].replace(b" 64,", b" 65,")
    del lines[20]
    journal.write_bytes(b"\n".join(lines))
    assert sweep(**GRID, out=output) == sweep(**GRID)
    assert "resuming after 26 of 40 rows" in caplog.text


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@on_linux
def test_workers_end_with_their_parent_and_a_resume_leaves_no_draft(tmp_path):
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def die(row):
        sender.send([worker.pid for worker in multiprocessing.active_children()])
        os.kill(os.getpid(), signal.SIGKILL)

    job = Sweep(**GRID, out=tmp_path / "out.csv")
    expected = sweep(**GRID)
    parent = multiprocessing.get_context("fork").Process(target=job.run, args=(die, 2))
    parent.start()
    assert receiver.poll(60)
    workers = receiver.recv()
    assert (len(workers), eventually(lambda: not any(map(running, workers)))) == (2, True)
    parent.join()
    assert any(path.name.startswith(".out") for path in tmp_path.iterdir())
    assert sweep(**GRID, out=tmp_path / "out.csv") == expected
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


@on_linux
def test_a_lost_worker_gives_one_line(cli, monkeypatch):
    monkeypatch.setattr("perfmodel.sweeps.worker._run", lambda *_: os._exit(9))
    (line,) = cli("sweep --grid m=1:9 -n 8 -k 8 --jobs 2 -o out.csv", status=1).err.splitlines()
    assert line.startswith("perfmodel: a worker process was lost")


@on_linux
@pytest.mark.parametrize(("redirection", "cause"), [(">&-", "closed"), (">/dev/full", "No space")])
def test_an_output_that_cannot_be_written_gives_one_line(redirection, cause):
    line = f'"$0" -m perfmodel hardware 950PR {redirection}'
    done = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, "standard output" in message, cause in message) == (1, True, True)


def test_a_cluster_without_workers_says_so_and_a_lost_scheduler_is_named(monkeypatch, caplog):
    import dask
    from distributed import LocalCluster

    monkeypatch.setattr(executors, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 2)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster,
    ):

        def lose_the_scheduler_too(note):
            if "waiting for a worker" in note.getMessage():
                cluster.sync(cluster.scheduler.close)
            return True

        def each(row):
            if row.m == 1:
                cluster.sync(cluster.workers[0].close)

        monkeypatch.setattr(caplog.handler, "filters", [lose_the_scheduler_too])
        with pytest.raises(RunError, match=r"the Dask scheduler at .* was lost"):
            Sweep(grid={"m": range(1, 200)}, n=8, k=8).run(each, cluster=cluster.scheduler_address)
    assert caplog.text.count("waiting for a worker") == 1
