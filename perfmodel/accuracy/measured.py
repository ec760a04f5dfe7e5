"""Measurements made ready to predict: each with its chip and its program."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from perfmodel.accuracy.harness import fit_harnesses
from perfmodel.errors import InputError, expect
from perfmodel.files import PathLike
from perfmodel.formats.measurements import Measurement, published_files, read_measurements
from perfmodel.machine.loader import DEFAULT_SOC, load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.vocabulary import split_fields
from perfmodel.run.report import Report
from perfmodel.run.simulate import simulate
from perfmodel.timing.clock import time_program

# The library ran another kernel than the one that is predicted, so this kind is never fitted.
NOT_MODELLED = "weight-only, MSD"


@dataclass
class Measured:
    """A measurement and the report that predicts it."""

    measurement: Measurement
    report: Report
    harness_us: float = 0.0  # what its timer adds to a collective

    @property
    def generation(self) -> str:
        """The spec that this row's chip takes its cores from."""
        return self.report.hw.entries["cube.fractal_rows"].owner

    @property
    def kind(self) -> str:
        """Each kind of kernel has errors, and fitted values, of its own."""
        problem = self.report.problem
        if problem.collective != "none":
            return "collective"
        if self.report.notes:
            return NOT_MODELLED
        return "weight-only" if problem.converts_weights else "matmul"

    @property
    def tiling_known(self) -> bool:
        return "base_m" in self.measurement.fields

    @property
    def family(self) -> tuple[str, str, bool, str]:
        """Errors are averaged within each of these."""
        return self.generation, self.kind, self.tiling_known, self.measurement.family

    @property
    def predicted_us(self) -> float:
        """What this row's timer should show. Kernels start no faster than a host queues them."""
        interval = self.report.hw.launch.host_interval
        return max(self.report.time_us + self.harness_us, interval * self.measurement.from_host)

    def retimed(self, values: Mapping[str, Any]) -> Measured:
        """The same program on a chip with other speeds."""
        old = self.report
        timing = time_program(old.program, old.l2_state, old.launch, hw=old.hw.with_values(values))
        kernel = (old.problem.a_type.family, old.l2_state, old.launch, old.problem, old.tiling)
        return Measured(self.measurement, Report(timing, old.flops, *kernel), self.harness_us)


def predict_files(
    files: Iterable[PathLike],
    hw: Hardware | str | None = None,
    values: Mapping[str, Any] | None = None,
    **machine: Any,
) -> tuple[list[Measured], list[Measurement], dict[str, int]]:
    """The rows that ran, those that could not, and the counts of those skipped.

    `hw`, `values` and `machine` override what the rows say of the chip.
    """
    hw = machine.pop("soc", None) if hw is None else hw
    chip = cache(lambda soc: load_hardware(soc, values))
    if hw is not None:
        chip(hw)  # a bad spec is refused here, not row by row
    measured, failed, skipped = [], [], dict[str, int]()
    for path in list(files) or published_files():
        expect("a file", path, str | os.PathLike, "a path; give several as separate arguments")
        measurements, counts = read_measurements(path)
        _say_what_is_assumed(path, measurements, chip_is_given=hw is not None)
        skipped |= {reason: skipped.get(reason, 0) + count for reason, count in counts.items()}
        for row in measurements:
            try:
                if not row.error:
                    measured.append(
                        Measured(row, _predict(row, chip(hw or row.fields.get("soc")), machine))
                    )
            except InputError as error:
                row.error = str(error)
            if row.error:
                failed.append(row)
    if not measured:
        raise InputError(f"no row could be predicted; {failed[0].id}: {failed[0].error}")
    fit_harnesses(measured)
    return measured, failed, skipped


def _say_what_is_assumed(path: PathLike, rows: list[Measurement], chip_is_given: bool) -> None:
    notes = Counter[str]()
    for row in rows:
        if row.error:
            continue
        notes.update(row.assumed)
        if not chip_is_given and (row.soc_guessed_from or "soc" not in row.fields):
            reason = f"from {row.soc_guessed_from}" if row.soc_guessed_from else "the default"
            soc = row.fields.get("soc", DEFAULT_SOC)
            notes[f"no chip is named, so {soc} is assumed, {reason}; name yours with --hw"] += 1
    for note, count in notes.items():
        where = f"{Path(path).name}, {count} {'row' if count == 1 else 'rows'}"
        logging.getLogger("perfmodel").warning(f"{where}: {note}")


def _predict(row: Measurement, hw: Hardware, overrides: Mapping[str, Any]) -> Report:
    fields = dict(row.fields)
    if row.from_host and hw.launch.queued is not None:
        fields["launch"] = "queued"
    problem, tiling, machine = split_fields(fields)
    machine |= overrides
    report = simulate(problem, tiling, hw, **machine)
    # The library's tiler saw the whole chip, so its choice stands if it has the profile's blocks.
    # Those may outnumber the cores, which then take turns.
    cores = min(fields.get("blocks", 0), report.hw.cores.cube)
    if cores and cores != report.tiling.cores_used:
        row.fields = row.fields | {"cores_used": cores}
        report = simulate(problem, tiling.replace(cores_used=cores), hw, **machine)
    return report
