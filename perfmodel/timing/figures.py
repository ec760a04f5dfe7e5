"""The spec's figures in the engine's units."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from perfmodel.machine import topology
from perfmodel.machine.spec import Hardware
from perfmodel.program import isa
from perfmodel.timing.records import TICKS, record

LEVEL_COUNT = len(isa.LEVELS)
L2_SETS = 8  # each stands for the real sets that are about as crowded as one another
PATH = record(
    f8="""per_byte per_plain_byte latency floor per_row unaligned
          per_window per_plain_window overlap""",
    i8="request to_fractals in_order",
)


class Figures(NamedTuple):
    """Constants, with times in ticks. No run changes them."""

    chip: np.ndarray  # one record, whose fields `figures` names
    paths: np.ndarray  # by source level × LEVEL_COUNT + destination level


@lru_cache(maxsize=256)
def figures(hw: Hardware) -> Figures:
    def per_byte(bandwidth: float) -> float:
        return TICKS / hw.per_cycle(bandwidth)

    hbm, lanes = hw.hbm.bandwidth * hw.hbm.efficiency, hw.vector.issue_width
    sets = L2_SETS if hw.l2.spread else 1
    reals = {
        "cube_latency": TICKS * hw.cube.latency,
        "cube_overhead": TICKS * hw.cube.overhead,
        "per_fixpipe_element": TICKS / hw.fixpipe.elements,
        "vector_call": TICKS * hw.vector.call_overhead,
        "per_ub_byte": TICKS / hw.vector.ub_rate,
        "per_cast": TICKS / (hw.vector.rate.cast * lanes),
        "per_narrow_cast": TICKS / (hw.vector.rate.narrow_cast * lanes),
        "bank_conflict": hw.l1.conflict_cost if hw.l1 else 0.0,
        "l2_read": per_byte(hw.l2.read_bandwidth),
        "l2_fill": per_byte(hw.l2.read_bandwidth) * hw.l2.fill_cost,
        "l2_write": per_byte(hw.l2.write_bandwidth),
        "atomic": 1 / hw.l2.atomic_efficiency,
        "hbm_read": per_byte(hbm),
        "hbm_write": per_byte(hbm * hw.hbm.write_efficiency),
        "hbm_core": TICKS / hw.hbm.core_rate,
        "partial_line": hw.hbm.partial_line_cost,
        "partial_burst": hw.hbm.partial_burst_cost,
        "hbm_unaligned": hw.hbm.unaligned_cost,
        "hbm_run": hw.hbm.run_cost,
        "aliasing": 1 / hw.l2.aliasing_efficiency,
    }
    integers = {
        "fractal_rows": hw.cube.fractal_rows,
        "fractal_row": hw.cube.fractal_row,
        "l1_bank": hw.l1.bank if hw.l1 else hw.buffers.l1,
        "aliasing_pitch": hw.l2.aliasing_pitch,
        "sector": hw.l2.sector,
        "l2_request": hw.l2.request or hw.l2.sector,
        "alignment": hw.l2.alignment,
        "line": hw.l2.line,
        "burst": hw.hbm.burst or hw.l2.sector,
        "phases": max(hw.l2.line, hw.l2.alignment) - 1,
        "l2_sets": sets,
        "hbm_latency": TICKS * hw.hbm.latency,
        "flag_ids": topology.IN_CORE.ids(hw),
        "flag_latency": TICKS * topology.IN_CORE.latency(hw),
        "signal_ids": topology.IN_CLUSTER.ids(hw),
        "signal_latency": TICKS * topology.IN_CLUSTER.latency(hw),
        "barrier_latency": TICKS * topology.ON_CHIP.latency(hw),
        "issue": TICKS * hw.scalar.issue,
        "call": TICKS * hw.scalar.call,
        "queue_depth": hw.scalar.queue_depth,
    }
    room = np.zeros(L2_SETS)  # in bits
    room[:sets] = 8 * hw.l2.capacity * hw.l2.usable * _shares(sets, hw.l2.spread)
    kind = record(("l2_room", "i8", (L2_SETS,)), f8=" ".join(reals), i8=" ".join(integers))
    return Figures(np.array([(*reals.values(), *integers.values(), room)], kind), _paths(hw))


def _shares(sets: int, spread: float) -> np.ndarray:
    return (1 + spread * np.linspace(-1, 1, sets)) / sets


def _paths(hw: Hardware) -> np.ndarray:
    paths = np.zeros(LEVEL_COUNT**2, PATH)
    for (source, destination), route in topology.ROUTES.items():
        if path := route.figures(hw):
            row = paths[source * LEVEL_COUNT + destination]
            row["per_byte"], row["latency"] = TICKS / path.rate, TICKS * path.latency
            row["per_plain_byte"] = TICKS / getattr(path, "plain_rate", path.rate)
            if isa.GM in (source, destination):
                row["floor"], row["per_row"] = TICKS * path.floor, TICKS * path.row_cost
                row["unaligned"] = 1 / path.unaligned_efficiency
                row["per_window"] = 1 / (path.in_flight or np.inf)
                row["per_plain_window"] = row["per_window"] / path.plain_efficiency
                row["overlap"], row["in_order"] = path.overlap, path.in_order
                row["request"] = path.request or hw.l2.sector
                row["to_fractals"] = destination == isa.L1
    return paths


def launch_us(
    hw: Hardware, launch: str, cores: Any, uses_vector_cores: Any, extras: tuple[str, ...] = ()
) -> Any:
    """The time of a task before its first instruction, and after its last. Takes arrays too."""
    costs = hw.launch
    set_up = getattr(costs, launch)
    if set_up is None:
        set_up = costs.lean
    idle = 1 - cores / hw.cores.cube
    # Beyond a lean launch, the cores fetch code and tiling data, and queue at the same addresses.
    saved, beyond_lean = costs.core_fetch * idle, max(set_up - costs.lean, 0)
    saved = saved - (saved - beyond_lean) * (saved > beyond_lean)
    set_up = set_up - costs.core_start * idle - saved
    set_up = set_up * (set_up > 0)
    if launch == "library":
        set_up = (
            set_up + costs.mixed * uses_vector_cores + sum(getattr(costs, key) for key in extras)
        )
    return costs.dispatch + set_up + costs.vector_cores * uses_vector_cores
