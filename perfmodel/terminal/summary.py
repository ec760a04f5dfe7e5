"""A report on one screen."""

from __future__ import annotations

from statistics import fmean
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from perfmodel.terminal.console import size, time
from perfmodel.terminal.explanation import explanation_view
from perfmodel.terminal.resources import resource_bars

if TYPE_CHECKING:
    from perfmodel.run.report import Report
    from perfmodel.run.results import Record

_SOURCES = {
    "vendor": "the vendor's default",
    "ours": "perfmodel's default",
    "stock": "the library's stock tiling",
    "completed": "completed by the default tiler",
    "given": "as given",
    "tuned": "tuned",
}
_MUCH_WRITING_BACK = 0.001  # of the traffic through L2
_BOUNDS = {
    "cores": "too few cores have work",
    "latency": "latency: no resource is saturated, so the pipes do not overlap enough",
}


def describe_tiling(t: Any) -> str:
    depth = str(t.l1_k_a) if t.l1_k_a == t.l1_k_b else f"{t.l1_k_a}/{t.l1_k_b}"
    order = t.scheduler
    if order in ("swizzle", "serpentine", "per_batch", "streamk"):
        order += f" {t.swizzle_offset}" + " by columns" * t.swizzle_direction
    special = {
        "unit flag": t.unit_flag,
        f"grid_m {t.grid_m}": order == "block",
        f"split_k {t.split_k}": t.split_k > 1,
        f"slices of {t.slicing}": t.split_k > 1 and t.slicing != "equal",
        t.dealing: t.dealing != "round_robin",
        f"preload {t.preload}": t.preload != "none",
        "K shuffled": t.k_shuffle,
        f"segment_k {t.segment_k}": t.segment_k,
        f"tail {t.tail_m}×{t.tail_n}": t.tail_m * t.tail_n > 1,
        "last columns shared": t.tail_split and order == "block",
        f"even {t.even_m}×{t.even_n}": t.even_m * t.even_n > 1,
        f"full load {t.full_load.upper()}": t.full_load != "none",
        f"iterbatch {t.iter_batch_l1}/{t.iter_batch_l0}": t.iter_batch_l1 > 1,
        "batch folded": t.fold_batch,
        f"through {t.output.upper()}": t.output != "direct",
        f"bypass {t.l2_bypass}": t.l2_bypass != "none",
        f"blocks {t.comm_blocks}": t.comm_blocks != "none",
    }
    words = (
        f"L0 {t.base_m}×{t.base_n}×{t.base_k}",
        f"L1 {t.l1_m}×{t.l1_n}×{depth}",
        f"buffers {t.l1_buffers}/{t.l0_buffers}/{t.l0c_buffers}",
        order,
    )
    return ", ".join((*words, *(name for name, used in special.items() if used)))


def _lines(rows: dict[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column()
    for label, text in rows.items():
        grid.add_row(label, Text(text, style="bold" if label in ("time", "bound") else ""))
    return grid


def report_view(r: Report) -> Group:
    explanation = ("", explanation_view(r.explain)) if r.explain else ()
    return Group(_lines(_head(r)), resource_bars(r), "", _lines(_foot(r)), *explanation)


def _head(r: Report) -> dict[str, str]:
    chip = f"{r.hw.name}, {r.hw.cores.cube} cores at {r.hw.cores.clock:g} MHz"
    head = {}
    if r.operation:
        where = f" in @{r.operation.function}" * bool(r.operation.function)
        head["operation"] = f"{r.operation.name}{where}, line {r.operation.line}"
    if r.problem:
        head |= {"problem": r.problem.describe()}
        head |= {"tiling": f"{describe_tiling(r.tiling)} ({_SOURCES[r.tiling_source]})"}
    head["machine"] = f"{chip}, L2 {r.l2_state}, {r.launch} launch"
    head["time"] = (
        f"{time(r.time_us)}, {r.cycles:,} cycles, of which the launch is {time(r.launch_us)}"
    )
    head["range"] = f"{time(r.time_low_us)} to {time(r.time_high_us)} on a card, four times in five"
    if r.collective_us is not None:
        head["links"] = (
            f"the collective adds {time(r.exposed_us or 0)} to the matmul; alone it takes "
            f"{time(r.collective_us)}, and the two unfused {time(r.unfused_us or 0)}"
        )
    head["rate"] = (
        f"{r.tflops:.1f} TFLOPS, MAC utilization {r.mac_utilization:.1%}, "
        f"core utilization {r.core_utilization:.1%}"
    )
    share = r.pressure.get(r.bound)
    head["bound"] = _BOUNDS.get(r.bound) or f"{r.bound}, at work for {share:.0%} of the time"
    return head


def _foot(r: Report) -> dict[str, str]:
    finishes = [core.finish_us for core in r.cores]
    used = (
        f"{n.upper()} {b.used_bytes / 1024:.3g}/{b.capacity_bytes / 1024:.4g}"
        for n, b in r.buffers.items()
    )
    foot = {
        "memory": (
            f"HBM {r.hbm_gbps:,.0f} GB/s ({size(r.hbm_bytes)}), L2 {r.l2_gbps:,.0f} GB/s, "
            f"hit rate {r.l2_hit_rate:.1%}"
        ),
        "buffers": f"{', '.join(used)} KiB",
        "cores": (
            f"{len(finishes)} used; they finish from "
            f"{min(finishes):.2f} to {time(max(finishes))}, mean {fmean(finishes):.2f}"
        ),
    }
    if r.l2_state == "warm" and r.written_back_bytes > _MUCH_WRITING_BACK * r.l2_bytes:
        foot["warm L2"] = (
            f"with the last run's dirty lines, {size(r.written_back_bytes)} go back to HBM; "
            "a cold L2 can be faster"
        )
    if r.unvalidated:
        foot["note"] = f"no measurement on this chip has validated: {', '.join(r.unvalidated)}"
    if r.notes:
        foot["library"] = "; ".join(r.notes)
    if r.operation and r.operation.not_modelled:
        foot["left out"] = "; ".join(r.operation.not_modelled)
    if r.verify:
        foot["verify"] = describe_verdict(r.verify)
    return foot


def describe_verdict(verify: Record) -> str:
    worst = "not finite" if verify.max_abs_error is None else f"{verify.max_abs_error:.3g}"
    values = f"largest error {worst}, {verify.error_ratio:.2%} of the elements out of tolerance"
    return f"{'PASS' if verify.passed else 'FAIL'}: {values}; " + (
        "; ".join(verify.hazards[:3]) or "no hazards"
    )
