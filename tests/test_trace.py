"""Traces, held to the rules of Perfetto's and MindStudio Insight's importers."""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from perfmodel import Matmul, simulate, write_trace

KERNELS = {
    "fused": Matmul(m=512, n=768, k=512, bias=True, epilogue="gelu"),
    "streamk": Matmul(m=100, n=100, k=8192, bias=True),
}
WORK = ("COPY", "FILL", "MMAD", "FIXPIPE", "VECTOR", "issue")
PAIRS = {("SET_FLAG", "WAIT_FLAG"), ("SET_UNIT", "WAIT_UNIT"), ("SIGNAL", "WAIT_SIGNAL")}


def ns(microseconds):
    assert microseconds * 1000 == pytest.approx(round(microseconds * 1000), abs=1e-6)
    return round(microseconds * 1000)


@pytest.fixture(scope="module", params=KERNELS)
def traced(request, tmp_path_factory):
    report, path = simulate(KERNELS[request.param]), tmp_path_factory.mktemp("trace") / "t.json"
    write_trace(report, path)
    text = path.read_text()
    events, lanes = json.loads(text)["traceEvents"], defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        start = ns(event["ts"])
        lanes[event["pid"], event["tid"]].append((start, start + ns(event["dur"]), event["name"]))
    return report, text, events, lanes


def test_insight_reads_every_event(traced):
    _, text, events, _ = traced
    assert text.index('"profilingType": "op"') < text.index("[")
    assert {event["ph"] for event in events} == {"M", "X", "s", "t"}
    assert {"SIGNAL", "WAIT_SIGNAL", "SET_FLAG"} <= {event["name"] for event in events}
    assert "PIPE:MTE2,TRIGGERPIPE:MTE1,FLAGID:0," in text


def test_slices_are_whole_nanoseconds_and_never_overlap(traced):
    report, _, _, lanes = traced
    for lane in lanes.values():
        assert lane[0][0] >= int(report.launch_us * 1000) - 1
        assert all(start < end for start, end, _ in lane)
        assert all(before[1] <= after[0] for before, after in pairwise(lane))


def test_every_arrow_runs_from_a_set_to_its_wait(traced):
    _, _, events, lanes = traced

    def holder(point):
        lane, time = lanes[point["pid"], point["tid"]], ns(point["ts"])
        start, end, name = lane[bisect_right(lane, time, key=lambda held: held[0]) - 1]
        assert start <= time < end
        return start, name

    starts, ends = ({e["id"]: holder(e) for e in events if e["ph"] == phase} for phase in "st")
    assert starts.keys() == ends.keys()
    assert all(starts[id][0] < ends[id][0] for id in starts)
    joined = Counter((starts[id][1], ends[id][1]) for id in starts)
    assert joined.keys() <= PAIRS
    sets = Counter(event["name"] for event in events)
    assert joined["SET_FLAG", "WAIT_FLAG"] == sets["SET_FLAG"]
    assert {"MTE2ToMTE1", "CUBEToFIXP"} <= {event.get("cat") for event in events}


def test_a_lane_s_work_is_the_report_s_busy_time(traced):
    """Each slice may be rounded by a nanosecond, and each flag may take one."""
    report, _, _, lanes = traced
    names = {"mte2": "MTE2", "mte1": "MTE1", "cube": "CUBE", "fixpipe": "FIXP", "scalar": "SCALAR"}
    for core in report.cores:
        for pipe, tid in names.items():
            lane = lanes[f"core{core.core}.cubecore0", tid]
            drawn = sum(end - start for start, end, name in lane if name in WORK)
            assert drawn == pytest.approx(core.busy_us[pipe] * 1000, abs=len(lane))
        for pipe in ("vector", "mte3"):
            pair = [s for v in "01" for s in lanes[f"core{core.core}.veccore{v}", pipe.upper()]]
            drawn = sum(end - start for start, end, name in pair if name in WORK)
            assert drawn == pytest.approx(2 * core.busy_us[pipe] * 1000, abs=len(pair))
