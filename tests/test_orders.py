"""Tile orders and splits against the worked examples of the vendor's schedulers."""

import numpy as np
import pytest

from perfmodel import Matmul, Tiling, load_hardware
from perfmodel.kernels.parts.orders import locate
from perfmodel.targets.default import tile


def order(rows, columns, **fields):
    tiles = locate(
        np.arange(rows * columns),
        rows,
        columns,
        Tiling(**{"swizzle_direction": 0, "slicing": "equal"} | fields),
    )
    return " ".join(f"{i}{j}" for i, j in zip(*tiles, strict=True))


def dealt(problem, tiling):
    plan = tile(problem, tiling, load_hardware()).plan
    return plan.units.deal(plan)


def tasks_of(core, problem, tiling, *names):
    tasks = dealt(problem, tiling)
    own = np.flatnonzero(tasks.core == core)
    return [
        tuple(np.broadcast_to(getattr(tasks, name), len(tasks))[i] for name in names) for i in own
    ]


@pytest.mark.parametrize(
    ("grid", "fields", "expected"),
    [
        (
            (9, 2),
            {"scheduler": "serpentine", "swizzle_offset": 4},
            "00 10 20 30 01 11 21 31 41 51 61 71 81 40 50 60 70 80",
        ),
        (
            (4, 3),
            {"scheduler": "swizzle", "swizzle_offset": 3},
            "00 10 20 01 11 21 02 12 22 32 31 30",
        ),
        (
            (3, 4),
            {"scheduler": "swizzle", "swizzle_offset": 3, "swizzle_direction": 1},
            "00 01 02 10 11 12 20 21 22 23 13 03",
        ),
        ((2, 2), {"scheduler": "row_major"}, "00 01 10 11"),
        ((2, 2), {"scheduler": "column_major"}, "00 10 01 11"),
    ],
)
def test_order(grid, fields, expected):
    assert order(*grid, **fields) == expected


def test_last_wave_split():
    tiling = Tiling(base_m=256, base_n=256, tail_m=4, tail_n=2)
    last = tasks_of(13, Matmul(m=1024, n=2303, k=64), tiling, "row", "m", "column", "n")[-1]
    assert last == (320, 64, 2176, 127)


def test_a_streamk_slice_runs_before_the_last_whole_tile():
    tasks = tasks_of(9, Matmul(m=1024, n=2304, k=8192), None, "row", "column", "k_start", "k")
    assert tasks == [(256, 2048, 1024, 1024), (256, 512, 0, 8192)]


def test_block_gives_each_core_a_rectangle():
    tiling = Tiling(base_m=64, base_n=64, scheduler="block", grid_m=2, cores_used=4)
    assert tasks_of(3, Matmul(m=256, n=128, k=64), tiling, "row", "column") == [
        (128, 64),
        (192, 64),
    ]


def test_each_group_starts_where_the_last_ended():
    problem, tiling = (
        Matmul(groups=[48, 0, 96], n=16, k=16),
        Tiling(base_m=16, base_n=16, cores_used=4, tail_split=False),
    )
    assert dealt(problem, tiling).core.tolist() == [
        0,
        1,
        2,
        3,
        0,
        1,
        2,
        3,
        0,
    ]
