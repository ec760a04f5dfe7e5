"""The tiling of a case: its own columns, else the vendor's example program's, else the default."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.cases.case import Fields, Operator
from perfmodel.errors import InputError
from perfmodel.formats.tables import fold
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.targets.default import tile
from perfmodel.tiler.complete import Tiled

_KIND = ("scheduler", "full_load", "output")
_UNSUITED = "the example's tile does not suit this shape; the default tiler chose"


def _halved(length: int, side: int) -> int:
    """The examples cut a partial last tile in two."""
    return 2 if length % side else 1


def _streamk(p: Matmul) -> Fields:
    sides = (128 if p.a_type.bits == 32 else 256, 256)
    m, n = (
        round_up(ceil_div(x, ceil_div(x, s)), 16) for x, s in zip((p.m, p.n), sides, strict=True)
    )
    k = 1 << (32768 * 8 // p.a_type.bits // max(m, n)).bit_length() - 1
    return {"scheduler": "streamk", "base_m": m, "base_n": n, "base_k": k, "l1_k": 2 * k}


def _basic(p: Matmul) -> Fields:
    m = 128 if p.a_type.bits == 32 else 256
    tail = {"tail_m": _halved(p.m, m), "tail_n": _halved(p.n, 256)}
    return {"scheduler": "serpentine", "base_m": m, "base_n": 256, "base_k": 64, "l1_k": 128} | tail


def _a_full_load(p: Matmul) -> Fields:
    sides = {"base_m": round_up(p.m, 16), "base_n": 128, "base_k": 32, "tail_n": _halved(p.n, 128)}
    return {"full_load": "a", "l1_k": 128, "l1_buffers": 4} | sides


def _b_full_load(p: Matmul, height: int = 128) -> Fields:
    sides = {"base_m": height, "base_n": round_up(p.n, 16), "base_k": 32}
    return {"full_load": "b", "l1_k": 64, "tail_m": _halved(p.m, height)} | sides


def _fixpipe(p: Matmul) -> Fields:
    return _b_full_load(p, 64) | {"full_load": "none", "output": "ub", "ub_buffers": 1}


# In the order in which names are searched for them.
SCHEDULES: dict[str, Callable[[Matmul], Fields]] = {
    "streamk": _streamk,
    "a_fullload": _a_full_load,
    "b_fullload": _b_full_load,
    "fixpipe": _fixpipe,
    "basic": _basic,
}


def schedule_named(*names: str) -> str | None:
    """The example program that the first telling name belongs to."""
    return next((s for name in names for s in SCHEDULES if fold(s) in fold(name)), None)


def _attempts(
    problem: Matmul, own: Fields, schedule: str | None, operator: Operator
) -> Iterator[tuple[Fields, str]]:
    if schedule in SCHEDULES:
        example = SCHEDULES[schedule](problem) | {"l0c_buffers": 1}
        yield example | own, ""
        untailed = {name: value for name, value in example.items() if not name.startswith("tail")}
        yield untailed | own, "the example's last-wave split does not suit this shape"
        kind = {name: example[name] for name in _KIND if name in example}
        yield kind | own, _UNSUITED
    else:
        example = operator.tiling(problem) if operator.tiling and not schedule else {}
        yield example | own, ""
        if own.get("l0c_buffers") == 2:
            yield example | own | {"l0c_buffers": 1}, "two L0C buffers do not fit; ran with one"
        if example:
            yield own, _UNSUITED


def tile_case(
    problem: Matmul, own: Tiling, schedule: str | None, operator: Operator, hw: Hardware
) -> tuple[Tiled, str]:
    """The tiling, and a note if it is not the one that was asked for."""
    refusal = None
    for fields, note in _attempts(problem, own.given(), schedule, operator):
        try:
            return tile(problem, Tiling(**fields), hw), note
        except InputError as error:
            refusal = error
    assert refusal
    raise refusal


def describe_schedule(t: Any) -> str:
    """What ran, in the vendor's words."""
    if t.iter_batch_l1 > 1:
        return "iterbatch"
    if t.scheduler == "streamk":
        return "streamk"
    return "basic" if t.full_load == "none" else f"{t.full_load}_fullload"
