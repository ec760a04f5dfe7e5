"""A plan as a function that holds one HIVM matmul operation."""

from __future__ import annotations

from perfmodel.formats.hivm import DESCALE_MODES, TILING_CLAUSES
from perfmodel.kernels.plan import Plan
from perfmodel.problem.matmul import Matmul

ELEMENTS = {
    "fp16": "f16",
    "bf16": "bf16",
    "fp32": "f32",
    "int8": "i8",
    "int32": "i32",
    "fp8_e4m3": "f8E4M3FN",
    "fp8_e5m2": "f8E5M2",
}


def function_text(operation: str, plan: Plan) -> str:
    t, problem = plan.tiling, plan.problem
    types = _operand_types(problem)
    numbers = sorted({t[name] for names in TILING_CLAUSES.values() for name in names})
    notes = [f"hivm.hir.{operation} for {problem.describe()}"]
    notes += ["The batches share B, so m counts the rows of all of them."] * t.fold_batch
    attribute = ""
    if problem.epilogue != "none":
        attribute = f' {{post_vector_func = "{problem.epilogue}"}}'
        notes.append("post_vector_func names your epilogue's function.")
    arguments = ", ".join(f"%{name}: {text}" for name, text in types.items())
    clauses = [*_problem_clauses(problem, types), *_tiling_clauses(plan)]
    return "\n".join(
        (
            *(f"// {note}" for note in notes),
            f"func.func @matmul({arguments}) -> {types['c']} {{",
            *(f"  %c{number}_i64 = arith.constant {number} : i64" for number in numbers),
            f"  %result = hivm.hir.{operation}{attribute}",
            *(f"    {clause}" for clause in clauses),
            f"    -> {types['c']}",
            f"  return %result : {types['c']}",
            "}",
        )
    )


def _tensor(dtype: str, *extents: int | str) -> str:
    return f"tensor<{'x'.join(map(str, extents))}x{ELEMENTS.get(dtype, dtype)}>"


def _operand_types(p: Matmul) -> dict[str, str]:
    experts = (p.weights,) if p.groups else ()
    types = {
        "a": _tensor(p.a_dtype, *((p.k, p.m) if p.trans_a else (p.m, p.k))),
        "b": _tensor(p.b_dtype, *experts, *((p.n, p.k) if p.trans_b else (p.k, p.n))),
    }
    # The verifier sizes a vector by B's stored columns, which are K if it is transposed.
    channels = "?" if p.trans_b else p.n
    if p.groups:
        types["tokens_per_expert"] = _tensor("i64", *experts)
    if p.function.operand:
        types["operand"] = _tensor(p.c_dtype, p.m, p.n)
    if p.bias:
        types["bias"] = _tensor(p.bias_dtype, channels)
    if p.descale != "none":
        types["descale"] = _tensor("fp32", 1 if p.descale == "per_tensor" else channels)
    return types | {"c": _tensor(p.c_dtype, p.m, p.n)}


def _problem_clauses(p: Matmul, types: dict[str, str]) -> list[str]:
    def listed(clause: str, *names: str) -> str:
        values = ", ".join(f"%{name}" for name in names)
        return f"{clause}({values} : {', '.join(types[name] for name in names)})"

    # The group operation's A is the weights, and its B the tokens.
    inputs = ("b", "a", "tokens_per_expert") if p.groups else ("a", "b")
    transposed = (p.trans_b, p.trans_a) if p.groups else (p.trans_a, p.trans_b)
    clauses = [listed("ins", *inputs)]
    if "operand" in types:
        clauses.append(listed("post_vector_func_ins", "operand"))
    clauses.append(listed("outs", "c"))
    clauses += [
        f"{name} = %{name} : {types[name]}" for name in ("bias", "descale") if name in types
    ]
    clauses += [f"{side}_transpose" for side, on in zip("ab", transposed, strict=True) if on]
    if p.descale != "none":
        mode = next(word for word, descale in DESCALE_MODES.items() if descale == p.descale)
        clauses.append(f"descale_mode = #hivm.descale_mode<{mode}>")
    return clauses


def _tiling_clauses(plan: Plan) -> list[str]:
    clauses = []
    for clause, names in TILING_CLAUSES.items():
        values = ", ".join(f"%c{plan.tiling[name]}_i64" for name in names)
        is_list = len(names) > 1
        clauses.append(
            f"{clause}({values} : i64, i64, i64)" if is_list else f"{clause} = {values} : i64"
        )
    return clauses
