"""What the clauses of `hivm.hir.matmul` can ask for."""

from __future__ import annotations

from typing import Any

from perfmodel.errors import InputError
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.problem.tiling import Tiling
from perfmodel.targets.default import tile, tiler_of
from perfmodel.targets.target import Choices, LibraryKernel, Target

CLAUSES = (
    *("l1_m", "l1_n", "l1_k", "base_m", "base_n", "base_k"),
    *("swizzle_offset", "swizzle_direction", "epilogue_p_tiles"),
)


def _only_clauses(t: Any, plan: Plan) -> bool:
    clauses = Tiling(**{name: t[name] for name in CLAUSES}, fold_batch=False)
    try:
        return tile(plan.problem, clauses, plan.hw).plan.tiling == t.replace(fold_batch=False)
    except InputError:
        return False


def _choices(units: Family) -> Choices:
    return {
        "scheduler": ("swizzle",),
        "split_k": (1,),
        "tail_split": (False,),
        "full_load": ("none",),
        "iter_batch_l1": (1,),
        "l1_buffers": (2,),
        "l0_buffers": (2,),
    }


def _clauses(plan: Plan) -> str:
    t = plan.tiling
    lists = {
        "block_sizes": (t.l1_m, t.l1_n, t.l1_k),
        "process_sizes": (t.base_m, t.base_n, t.base_k),
    }
    singles = {
        name: t[name] for name in ("swizzle_offset", "swizzle_direction", "epilogue_p_tiles")
    }
    numbers = sorted({*lists["block_sizes"], *lists["process_sizes"], *singles.values()})
    lines = [f"%c{number}_i64 = arith.constant {number} : i64" for number in numbers]
    lines.append("// the last clauses of hivm.hir.matmul:")
    for name, sides in lists.items():
        lines.append(f"{name}({', '.join(f'%c{side}_i64' for side in sides)} : i64, i64, i64)")
    return "\n".join(lines + [f"{name} = %c{value}_i64 : i64" for name, value in singles.items()])


MATMUL = LibraryKernel(
    name="hivm.hir.matmul",
    source="bishengir/include/bishengir/Dialect/HIVM/IR/HIVMMacroOps.td",
    choices=_choices,
    rules={"sets only block and process sizes, swizzle and epilogue tiles": _only_clauses},
    left_to_library=frozenset(Tiling.model_fields) - {*CLAUSES, "scheduler", "fold_batch"},
    write=_clauses,
)
HIVM = Target("hivm", "hivm", (MATMUL,), tiler_of)
