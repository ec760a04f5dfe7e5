"""The tiling clauses of the operation in HIVM text that computes a problem."""

from __future__ import annotations

import logging
import re

from perfmodel.errors import InputError
from perfmodel.formats.hivm import Described, describe
from perfmodel.formats.hivm_syntax import Module, Operation, parse_module
from perfmodel.problem.fields import as_flag
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.tiler.shape import Choice

_FIRST_CLAUSE = re.compile(r"^(?=[ \t]*(?:block|process)_sizes\b)", re.M)
_ANY = "tensor<?x?xf16>"
_HEADING = f"hivm.hir.matmul ins(%a, %b : {_ANY}, {_ANY}) outs(%c : {_ANY}) "
_ABSENT = {"bias": False, "descale": "none", "groups": None}  # what an operation leaves unsaid


def read_clauses(text: str, problem: Matmul) -> Choice:
    """Clauses may also stand alone, after their constants."""
    problem = problem.folded() if problem.foldable else problem
    module = parse_module(text)
    if alone := not module.matmuls:
        module = parse_module(_FIRST_CLAUSE.sub(_HEADING, text, count=1))
    if not module.matmuls:
        raise InputError("has no hivm.hir.matmul, mix_matmul or mix_group_matmul")
    readings, refusals = {}, []
    for operation in module.matmuls:
        try:
            described = _described(operation, module, problem, alone)
        except InputError as error:
            refusals.append(str(error))
            continue
        fields = {name: v for name, v in described.fields.items() if name in Tiling.model_fields}
        readings[frozenset(fields.items())] = described
    if not readings:
        raise InputError(min(refusals, key=len))
    if len(readings) > 1:
        lines = ", ".join(str(item.operation.line) for item in list(readings.values())[:8])
        raise InputError(f"lines {lines} give this problem different tilings; keep one")
    clauses, described = readings.popitem()
    for note in described.not_modelled:
        if not note.startswith("the epilogue"):  # the problem gives it
            logging.getLogger("perfmodel").warning(f"not modelled: {note}")
    return dict(clauses)


def _described(operation: Operation, module: Module, problem: Matmul, alone: bool) -> Described:
    supplied = {name: problem[name] for name in ("m", "n", "k", "groups")}
    described = describe(operation, module, supplied)
    if alone:
        return described
    stated = _ABSENT | described.fields
    differing = [
        as_flag(name, value)
        for name, value in stated.items()
        if name in Matmul.model_fields and "group" not in name and problem[name] != value
    ]
    differing += ["groups"] * (bool(stated["groups"]) and not problem.groups)
    differing += ["one matrix"] * (bool(problem.groups) and not stated["groups"])
    fused = (
        "post_vector_func" in operation.attributes or "post_vector_func_ins" in operation.clauses
    )
    if "epilogue" not in stated and fused != (problem.epilogue != "none"):
        differing.append("an epilogue" if fused else "no epilogue")
    if differing:
        raise InputError(
            f"line {operation.line}: the operation is for {' '.join(differing)}, "
            f"and the problem is {problem.describe()}"
        )
    return described
