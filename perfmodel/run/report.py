"""What a simulation found. Its attributes are the keys of its JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from perfmodel.lazy import lazy
from perfmodel.machine.links import wiring
from perfmodel.machine.schema import Margin
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.program import isa
from perfmodel.program.storage import capacity
from perfmodel.run.results import Record, Viewable, machine_fields, plain, spec_values
from perfmodel.targets.default import library_notes
from perfmodel.timing.clock import Timing
from perfmodel.timing.records import TICKS
from perfmodel.timing.totals import FINISH, HELD, SCALAR, WORKING, Totals, totals_of

FORMAT = 1
PIPES = (*isa.PIPES, "scalar")
SCALARS = (
    *("cycles", "time_us", "tflops", "mac_utilization", "core_utilization"),
    *("hbm_bytes", "hbm_gbps", "l2_gbps", "l2_hit_rate", "bound", "instructions"),
    *("flops", "l2_bytes", "launch_us", "peak_tflops", "hbm_peak_gbps", "l2_peak_gbps"),
    *("tiling_source", "time_low_us", "time_high_us"),
)
OF_A_COLLECTIVE = ("collective_us", "unfused_us", "exposed_us")  # None without one
_BREAKDOWNS = (
    *("written_back_bytes", "pipes", "pressure", "waiting", "buffers", "cores"),
    *("unvalidated", "notes"),
)
_SATURATED = 0.6  # a resource busy for less of the time than this does not bind


class Report(Viewable):
    """One kernel's time, and where it went. All else is worked out when first read."""

    view = "summary.report_view"

    def __init__(
        self,
        timing: Timing,
        flops: int,
        family: str,
        l2_state: str,
        launch: str,
        problem: Matmul | None = None,
        tiling: Tiling | None = None,
        tiling_source: str = "kernel",
    ) -> None:
        self.timing, self.program, self.hw = timing, timing.program, timing.hw
        self.l2_state, self.launch = l2_state, launch
        self.problem: Any = problem
        self.tiling: Any = tiling
        self.tiling_source = tiling_source
        self.given: Tiling | None = None  # the fields that the user chose
        self.target: str | None = None  # the library that completed them, if one was named
        self.operation: Record | None = None  # where in an IR file it came from
        self.verify: Record | None = None
        self.explain: Record | None = None
        self.flops, self._family = flops, family
        self.cycles = -(-timing.end // TICKS)
        self.time_us = self.cycles / self.hw.cores.clock

    @property
    def launch_us(self) -> float:
        return self.timing.microseconds(self.timing.launch)

    @property
    def instructions(self) -> int:
        return self.program.instruction_count

    @property
    def tflops(self) -> float:
        return self.flops / self.time_us / 1e6

    @lazy
    def peak_tflops(self) -> float:
        return self.hw.peak_tflops(self._family)

    @property
    def mac_utilization(self) -> float:
        return self.tflops / self.peak_tflops

    @lazy
    def _counters(self) -> dict[str, int]:
        counters: Any = self.timing.counters
        return dict(zip(counters.dtype.names, counters.item(), strict=True))

    @property
    def hbm_bytes(self) -> int:
        return (self._counters["missed_bits"] + self._counters["evicted_bits"] + 7) // 8

    @property
    def l2_bytes(self) -> int:
        return (self._counters["read_bits"] + self._counters["written_bits"] + 7) // 8

    @property
    def written_back_bytes(self) -> int:
        return self._counters["evicted_bits"] // 8

    @property
    def l2_hit_rate(self) -> float:
        read, missed = self._counters["read_bits"], self._counters["missed_bits"]
        return max(1 - missed / read, 0.0) if read else 0.0

    @property
    def hbm_gbps(self) -> float:
        return self.hbm_bytes / self.time_us / 1e3

    @property
    def l2_gbps(self) -> float:
        return self.l2_bytes / self.time_us / 1e3

    @property
    def hbm_peak_gbps(self) -> float:
        return self.hw.hbm.bandwidth / 1e9

    @property
    def l2_peak_gbps(self) -> float:
        return self.hw.l2.read_bandwidth / 1e9

    @lazy
    def _totals(self) -> Totals:
        return totals_of(self.timing.cores, self.program.cube_cores, self.timing.launch)

    @property
    def core_utilization(self) -> float:
        sums = self._totals.sums
        held = self.timing.microseconds(sums[HELD]) - sums[WORKING] * self.hw.launch.dispatch
        return held / (self.hw.cores.cube * self.time_us)

    def pipe_times(self) -> tuple[list[float], list[float]]:
        """The `busy_us` and the `ratio` of each of `PIPES`."""
        sums, mean = self._totals.sums, self.timing.microseconds(1) / self.program.cube_cores
        core_time = max(sums[FINISH] * mean - self.hw.launch.dispatch, 1e-9)
        busy = [ticks * mean for ticks in sums[: SCALAR + 1]]
        return busy, [time / core_time if time < core_time else 1.0 for time in busy]

    @lazy
    def pipes(self) -> Record:
        rows = zip(PIPES, *self.pipe_times(), strict=True)
        return Record((name, Record(busy_us=busy, ratio=ratio)) for name, busy, ratio in rows)

    @lazy
    def cores(self) -> list[Record]:
        rows = (self._totals.by_cube_core * self.timing.microseconds(1)).tolist()
        return [
            Record(core=core, finish_us=row[FINISH], busy_us=Record(zip(PIPES, row, strict=False)))
            for core, row in enumerate(rows)
        ]

    @lazy
    def buffers(self) -> Record:
        return Record(
            (isa.LEVELS[level], Record(used_bytes=used, capacity_bytes=capacity(level, self.hw)))
            for level, used in enumerate(self.program.buffer_bytes)
            if used
        )

    @lazy
    def pressure(self) -> Record:
        """The share of the kernel's time for which each resource works, on its busiest core."""
        timing, counters = self.timing, self._counters
        ticks = dict(zip(PIPES, self._totals.most_work, strict=True), hbm=counters["hbm_busy"])
        ticks["l2"] = max(counters["l2_read_busy"], counters["l2_write_busy"])
        ticks["launch"] = timing.launch
        if len(timing.rounds):
            ticks["link"] = int((timing.rounds["fixed"] + timing.rounds["wire"]).sum())
        return Record({name: busy / timing.end for name, busy in ticks.items()})

    @lazy
    def waiting(self) -> Record:
        """The share of the time for which each pipe is in an instruction, but not at work, on the
        core where it works most."""
        cores = self.timing.cores
        busiest = cores["work"].argmax(axis=0), range(len(isa.PIPES))
        ticks = np.maximum(cores["busy"][busiest] - cores["work"][busiest], 0)
        return Record(zip(isa.PIPES, (ticks / self.timing.end).tolist(), strict=True))

    @lazy
    def bound(self) -> str:
        pressure = self.pressure
        name = max(pressure, key=pressure.__getitem__)
        if name == "launch" or (name == "link" and pressure.link >= _SATURATED):
            return name
        # A core's own port looks busy while it waits for the memory that all cores share.
        shared = "hbm" if pressure["hbm"] >= pressure["l2"] else "l2"
        if name in ("mte2", "mte3", "fixpipe") and pressure[shared] > 0.9 * pressure[name]:
            name = shared
        if name not in ("hbm", "l2") and 0 < self._totals.sums[WORKING] <= self.hw.cores.cube / 2:
            return "cores"
        running = 1 - pressure["launch"]
        return name if pressure[name] >= _SATURATED * running else "latency"

    @lazy
    def unvalidated(self) -> list[str]:
        """The features of this kernel that no measurement of this chip has tested."""
        p, t = self.problem, self.tiling
        used = {"warm": self.l2_state == "warm"}
        if p and t:
            used |= dict.fromkeys((p.a_type.family, p.descale, p.epilogue.split("_")[0]), True)
            used["streamk"] = t.scheduler == "streamk" and t.split_k > 1
            used |= {
                "full_load": t.full_load != "none" and not p.converts_weights,
                "nz": p.b_format == "NZ",
            }
            used |= {"l2_bypass": t.l2_bypass != "none", "iterbatch": t.iter_batch_l1 > 1}
            used |= {"trans_a": p.trans_a, "batch": p.batch > 1, "groups": bool(p.groups)}
            used |= {"syrk": p.syrk, "accumulate": p.accumulate}
            used["trans_batch"] = p.trans_batch_a or p.trans_batch_c
            used["mx_weight_only"] = p.b_type.is_mx and not p.a_type.is_mx
            used["quantised_collective"] = p.ranks > 1 and p.b_type.bits < 16
        if self.program.ranks > 1:
            used[wiring(self.hw, self.program.ranks).topology] = True
            used["vector_sums"] = any(s.name == "rank_sums" for s in self.program.draft.declared)
        return [name for name in self.hw.unvalidated if used.get(name)]

    @property
    def notes(self) -> list[str]:
        """Where the chip's library would not run this kind of kernel."""
        return library_notes(self.problem, self.hw) if self.problem else []

    @lazy
    def exposure(self) -> tuple[float, float, float]:
        """What each of a margin's values multiplies: the time for which the busiest cube works,
        which the model knows well; the rest of the time; and 1. All are larger for the kinds of
        kernel that it knows less well, and with features that nothing has validated."""
        cube = self.timing.microseconds(self._totals.most_work[isa.CUBE])
        error = self.hw.error
        scale = error.unvalidated if self.unvalidated else 1.0
        if self.program.ranks > 1:
            scale *= error.collective
        elif self.problem and self.problem.converts_weights:
            scale *= error.weight_only
        return scale * cube, scale * (self.time_us - cube), scale

    def _margin_us(self, margin: Margin) -> float:
        cube, rest, once = self.exposure
        return margin.cube * cube + margin.rest * rest + margin.fixed * once

    @property
    def time_low_us(self) -> float:
        """A card should be faster than this one time in ten. None beats the roofline."""
        roof = max(self.mac_utilization, self.hbm_gbps / self.hbm_peak_gbps)
        at_peak = min(self.time_us * roof + self.hw.launch.dispatch, self.time_us)
        return max(self.time_us - self._margin_us(self.hw.error.faster), at_peak)

    @property
    def time_high_us(self) -> float:
        """A card should be slower than this one time in ten."""
        return self.time_us + self._margin_us(self.hw.error.slower)

    @lazy
    def _unfused(self) -> tuple[float, float] | None:
        """The times of the collective and of the matmul, each as a kernel of its own."""
        if not self.problem or self.problem.ranks == 1:
            return None
        from perfmodel.run.unfused import times_apart

        return times_apart(self.problem, self.given, self.hw, self.l2_state, self.launch)

    @property
    def collective_us(self) -> float | None:
        return self._unfused and self._unfused[0]

    @property
    def unfused_us(self) -> float | None:
        return self._unfused and sum(self._unfused)

    @property
    def exposed_us(self) -> float | None:
        return self._unfused and max(self.time_us - self._unfused[1], 0.0)

    @property
    def machine(self) -> Record:
        return machine_fields(self.hw, self.l2_state, self.launch)

    @property
    def spec_values(self) -> Record:
        return spec_values(self.hw)

    def keys(self) -> Iterator[str]:
        yield from ("problem", "tiling", "machine", "spec_values", *SCALARS)
        yield from OF_A_COLLECTIVE if self.problem and self.problem.ranks > 1 else ()
        yield from _BREAKDOWNS
        yield from (name for name in ("operation", "verify", "explain") if getattr(self, name))

    def __getitem__(self, key: str) -> Any:
        if key not in self.keys():
            raise KeyError(key)
        return getattr(self, key)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT} | {key: plain(getattr(self, key)) for key in self.keys()}
