"""Timing the matmuls in a file of HIVM text."""

from __future__ import annotations

import logging
from typing import Any

from perfmodel.errors import InputError
from perfmodel.files import MIB, PathLike, read_text
from perfmodel.formats.hivm import OF_A_COLLECTIVE, Described, describe
from perfmodel.formats.hivm_syntax import parse_module
from perfmodel.kernels.catalogue import family_of
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.vocabulary import split_fields
from perfmodel.run.report import Report
from perfmodel.run.results import Record
from perfmodel.run.simulate import resolve_machine, simulate

MAX_IR_BYTES = 64 * MIB
_RUN_OPTIONS = ("verify", "rtol", "atol", "seed")


def simulate_ir(
    path: PathLike,
    hw: Hardware | str | None = None,
    *,
    m: int | None = None,
    n: int | None = None,
    k: int | None = None,
    groups: Any = None,
    **options: Any,
) -> list[Report]:
    """A report for each matmul operation, whose `operation` says where it is and what of it is not
    modelled. `m`, `n` and `k` supply dynamic extents; `collective`, `ranks` and `comm_blocks` say
    what `comm_params` stands for. The other options are those of `simulate`."""
    sizes = Matmul(m=1 if m is None else m, n=1 if n is None else n, k=1 if k is None else k)
    supplied = {
        name: sizes[name] for name, x in zip("mnk", (m, n, k), strict=True) if x is not None
    }
    collective = {name: options.pop(name) for name in OF_A_COLLECTIVE if name in options}
    supplied |= collective
    chip, _ = resolve_machine(hw, {key: v for key, v in options.items() if key not in _RUN_OPTIONS})
    text = read_text(path, MAX_IR_BYTES)
    try:
        module = parse_module(text)
        if any(collective.values()) and not any(
            "comm_params" in op.clauses for op in module.matmuls
        ):
            raise InputError(f"{', '.join(collective)}: no operation has comm_params")
        described = [describe(op, module, supplied | {"groups": groups}) for op in module.matmuls]
        reports = [_simulate(item, chip, options) for item in described]
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    others = [f"line {line}: {name} is not modelled" for line, name in module.others]
    if not reports:
        known = "hivm.hir.matmul, mix_matmul or mix_group_matmul"
        raise InputError("; ".join([f"{path} has no {known} to time", *others[:5]]))
    notes = [
        f"line {r.operation.line}: not modelled: {note}"
        for r in reports
        if r.operation
        for note in r.operation.not_modelled
    ]
    for note in (*others, *notes):
        logging.getLogger("perfmodel").warning(note)
    return reports


def _simulate(item: Described, hw: Hardware, options: dict[str, Any]) -> Report:
    operation = item.operation
    try:
        problem, tiling, _ = split_fields(item.fields)
        # Where the links take C, they stand in for the vector cores of a mixed kernel.
        is_direct = operation.name == "matmul" or (problem.ranks > 1 and not item.hands_over)
        if is_direct and family_of(problem, hw).fixpipe_finishes:
            outputs = ["direct"] if tiling.epilogue_p_tiles else [None]
        else:  # tiles that do not fit UB go through GM
            outputs = ["ub", "gm"] if hw.paths.l0c_to_ub else ["gm"]
        for output in outputs:
            try:
                report = simulate(problem, tiling.replace(output=output), hw, **options)
                break
            except InputError:
                if output == outputs[-1]:
                    raise
    except InputError as error:
        raise InputError(f"line {operation.line}: {error}") from None
    report.operation = Record(
        name=f"hivm.hir.{operation.name}",
        function=operation.function,
        line=operation.line,
        not_modelled=item.not_modelled,
    )
    return report
