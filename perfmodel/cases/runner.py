"""Running a case file: data, values, hazards, the vendor's verdict and the time of each row."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from math import isfinite
from pathlib import Path
from typing import Any

from perfmodel.cases import binaries, data
from perfmodel.cases.case import Case
from perfmodel.cases.operators import open_case_file
from perfmodel.cases.rows import read_cases
from perfmodel.cases.rules import Verdict, judge
from perfmodel.cases.tilings import SCHEDULES, describe_schedule, schedule_named, tile_case
from perfmodel.errors import InputError
from perfmodel.files import PathLike
from perfmodel.functional.executor import check_memory
from perfmodel.hazards.check import find_hazards
from perfmodel.kernels.tensors import Arrays
from perfmodel.machine.loader import load_hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.problem.vocabulary import split_fields
from perfmodel.program.program import Program
from perfmodel.run.results import Record
from perfmodel.run.simulate import resolve_machine, time_plan
from perfmodel.run.values import compute

_OF_THE_REPORT = (
    *("time_us", "cycles", "tflops", "mac_utilization", "bound"),
    *("time_low_us", "time_high_us"),
)
COLUMNS = (
    *("casename", "status", "stage", "message", "accuracy", "metrics_json"),
    *(*_OF_THE_REPORT, "operator", "schedule"),
    *Tiling.model_fields,
)


class CaseFile:
    """A vendor case file. Iterating over it runs its rows and gives a result for each.

    `schedule` is one of the vendor's mat_mul examples or `default`; without it the file's name
    decides, then the case's. `fields` override the rows', and `values` the spec's.
    """

    def __init__(
        self,
        path: PathLike,
        schedule: str | None = None,
        save_data: PathLike | None = None,
        check_data: PathLike | None = None,
        values: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> None:
        table, self.operator = open_case_file(path)
        self.cases = list(read_cases(table, self.operator))
        if not self.cases:
            raise InputError(f"{path} has no cases")
        schedule = schedule and schedule.strip().lower().replace("-", "_")
        if schedule not in (None, "default", *SCHEDULES):
            raise InputError(f"schedule = {schedule!r}: must be default or {', '.join(SCHEDULES)}")
        if check_data and not Path(check_data).is_dir():
            raise InputError(f"check_data = {check_data}: there is no such folder")
        if save_data and Path(save_data).is_file():
            raise InputError(f"save_data = {save_data}: is a file, and must be a folder")
        if save_data and check_data:
            raise InputError("save_data and check_data cannot be used together")
        self.path, self.schedule, self.fields, self.values = Path(path), schedule, fields, values
        self.save_data, self.check_data = save_data, check_data
        _, _, machine = split_fields({"m": 1, "n": 1, "k": 1} | fields)
        resolve_machine(load_hardware(fields.get("soc"), values), machine)

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Record]:
        seen = set()
        for case in self.cases:
            result = Record(casename=case.name, status="ERROR", stage="config", message=case.error)
            result |= {"time_us": None, "operator": self.operator.name}
            try:
                if case.name in seen and (self.save_data or self.check_data):
                    raise InputError(f"casename = {case.name}: an earlier row has the same folder")
                if not case.error:
                    self._run(case, result)
            except (InputError, OSError) as error:
                result["message"] = f"line {case.line}: {error}"
            seen.add(case.name)
            yield result

    def _run(self, case: Case, result: Record) -> None:
        problem, own, state = split_fields(case.fields | self.fields)
        hw, machine = resolve_machine(load_hardware(state.get("soc"), self.values), state)
        schedule = self.schedule
        if schedule is None and self.operator.name == "mat_mul":
            schedule = schedule_named(self.path.stem, case.name)
        (plan, source), note = tile_case(problem, own, schedule, self.operator, hw)
        report = time_plan(problem, plan, machine, source)
        result |= {name: report[name] for name in _OF_THE_REPORT} | dict(report.tiling)
        result["schedule"] = schedule if schedule in SCHEDULES else describe_schedule(plan.tiling)
        if source in ("vendor", "ours"):
            result["schedule"] += " (default tiler)"

        verdicts = self._judge(case, problem, report.program, result)
        hazards = find_hazards(report.program)
        result |= _verdict_columns(verdicts, bool(hazards))
        faults = (*(verdict.message for verdict in verdicts), *map(str, hazards[:1]))
        result["message"] = "; ".join(filter(None, (*faults, note, case.storage.get("note"))))

    def _judge(
        self, case: Case, problem: Matmul, program: Program, result: Record
    ) -> list[Verdict]:
        """Our values against the reference; or with `check_data`, a card's against ours."""
        operator, hw, root = self.operator, program.hw, self.check_data or self.save_data
        result["stage"] = "gen_data"
        check_memory(program, copies=6)
        folder = binaries.case_folder(Path(root), case) if root else None
        from_card = folder if self.check_data else None
        if from_card:
            arrays = binaries.load_inputs(from_card, case, problem, hw)
        else:
            arrays = data.generate(operator.inputs, problem)
        result["stage"] = "kernel"
        ours = self._launch(lambda inputs: compute(problem, program, inputs), arrays)
        result["stage"] = "verify"
        if from_card:
            judged, expected = binaries.load_card_outputs(from_card, case, problem), ours
        else:
            judged = ours
            expected = self._launch(lambda inputs: data.reference(problem, inputs, hw), arrays)
            if folder:
                binaries.save(folder, case, problem, hw, arrays, expected, ours)
        names = ["output", *(f"output_{launch + 1}" for launch in range(1, len(ours)))]
        launches = zip(judged, expected, names, strict=True)
        verdicts = [judge(operator.rule, problem, *launch) for launch in launches]
        return verdicts + operator.checks(problem, judged[-1])

    def _launch(self, run: Callable[[Arrays], Arrays], arrays: Arrays) -> list[Arrays]:
        """The outputs after each launch."""
        outputs = [run(arrays)]
        while len(outputs) < self.operator.launches:
            outputs.append(run({**arrays, **outputs[-1]}))
        return outputs


def _metric(verdict: Verdict) -> dict[str, Any]:
    return {
        "name": verdict.name,
        "status": "pass" if verdict.passed else "fail",
        "max_abs_diff": verdict.max_abs_diff if isfinite(verdict.max_abs_diff) else None,
        "accuracy": f"{1 - verdict.bad_fraction:.2%}",
        "ratio_tol": f"{1 - verdict.allowed_fraction:.2%}",
    }


def _verdict_columns(verdicts: list[Verdict], has_hazards: bool) -> dict[str, str]:
    status = "pass" if all(verdict.passed for verdict in verdicts) and not has_hazards else "fail"
    worst = max(verdicts, key=lambda verdict: verdict.bad_fraction)
    metrics = json.dumps({"overall_status": status, "outputs": list(map(_metric, verdicts))})
    return {
        "status": status.upper(),
        "accuracy": _metric(worst)["accuracy"],
        "metrics_json": metrics,
    }
