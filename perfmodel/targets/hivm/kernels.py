"""HIVM's three matmul operations. Their clauses set the tiles, the swizzle and the epilogue's
tiles; the rest of a tiling is the compiler's, and is taken to be the default tiler's."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from perfmodel.errors import InputError
from perfmodel.formats.hivm import DESCALE_MODES, TILING_CLAUSES
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.targets.default import tile, tiler_of
from perfmodel.targets.hivm.export import ELEMENTS, function_text
from perfmodel.targets.plain import has_row_groups, is_plain
from perfmodel.targets.target import Choices, LibraryKernel, Purpose, Target
from perfmodel.tiler.complete import Tiled
from perfmodel.tiler.shape import Choice

CLAUSES = tuple(name for names in TILING_CLAUSES.values() for name in names)
_SIGNS = re.compile(r"hivm\.hir\.|\b(?:block|process)_sizes\s*\(\s*%")
_ONLY_CLAUSES = "sets only block and process sizes, swizzle and epilogue tiles"
# The compiler's SingleCubeSchedule. Its depths are for 16 bits; in bytes they suit other types too.
_SHORT_SIDE, _LONG_SIDE, _BLOCK_BYTES, _PROCESS_BYTES = 128, 256, 512, 128
_BAND, _EPILOGUE_TILES = 3, 4


def _is_mixed(problem: Matmul) -> bool:
    """Whether the operation hands its tiles to the vector cores."""
    return bool(problem.groups) or problem.epilogue != "none"


def _plan_of(problem: Matmul, clauses: Choice, hw: Hardware) -> Plan:
    """Tiles that do not fit UB reach the vector cores through GM."""
    fields = Tiling(**clauses, scheduler="swizzle", fold_batch=False)
    if _is_mixed(problem) and hw.paths.l0c_to_ub:
        with suppress(InputError):
            return tile(problem, fields.replace(output="ub"), hw).plan
    way = "gm" if _is_mixed(problem) else "direct"
    return tile(problem, fields.replace(output=way), hw).plan


def _only_clauses(t: Any, plan: Plan) -> bool:
    try:
        own = _plan_of(plan.problem, {name: t[name] for name in CLAUSES}, plan.hw)
    except InputError:
        return False
    return bool(own.tiling == t.replace(fold_batch=False))


def _settle(fields: Choice, units: Family) -> Choice:
    clauses = {name: fields[name] for name in CLAUSES if name in fields}
    own = _plan_of(units.problem, clauses, units.hw).tiling.given()
    return {name: value for name, value in own.items() if name != "fold_batch"}


def _choices(units: Family) -> Choices:
    mixed = _is_mixed(units.problem)
    return {
        "scheduler": ("swizzle",),
        "split_k": (1,),
        "tail_split": (False,),
        "full_load": ("none",),
        "iter_batch_l1": (1,),
        "l1_buffers": (2,),
        "l0_buffers": (2,),
        "output": ("ub", "gm") if mixed else ("direct",),
        "epilogue_p_tiles": (1, 2, 3, 4, 6, 8) if mixed else (1,),
    }


def _operation(name: str, needs: dict[str, Callable[[Family], bool]]) -> LibraryKernel:
    types = f"takes the types {', '.join(ELEMENTS)}"
    return LibraryKernel(
        name=f"hivm.hir.{name}",
        source="bishengir/include/bishengir/Dialect/HIVM/IR/HIVMMacroOps.td",
        write=partial(function_text, name),
        needs={
            "is a plain matmul": lambda u: is_plain(u.problem),
            **needs,
            types: lambda u: {u.problem[f"{x}_dtype"] for x in "abc"} <= ELEMENTS.keys(),
            "takes B in ND": lambda u: u.problem.b_format == "ND",
            "takes batches only if they fold into one matrix": lambda u: (
                u.problem.batch == 1 or u.problem.foldable
            ),
            "descales per tensor or per channel": lambda u: (
                u.problem.descale in DESCALE_MODES.values()
            ),
            "writes all n columns, so takes no gated epilogue": lambda u: (
                not u.problem.function.gated
            ),
            "writes only what FixPipe can finish": lambda u: (
                _is_mixed(u.problem) or u.fixpipe_finishes
            ),
        },
        choices=_choices,
        rules={
            "takes batches only if they are folded": lambda t, plan: plan.problem.batch == 1,
            _ONLY_CLAUSES: _only_clauses,
        },
        settle=_settle,
        left_to_library=frozenset(Tiling.model_fields) - {*CLAUSES, "scheduler", "fold_batch"},
    )


KERNELS = (
    _operation(
        "matmul",
        {
            Purpose("is for one matrix without an epilogue"): lambda u: not _is_mixed(u.problem),
        },
    ),
    _operation(
        "mix_matmul",
        {
            Purpose("is for one matrix with an epilogue"): lambda u: (
                u.problem.epilogue != "none" and not u.problem.groups
            )
        },
    ),
    _operation(
        "mix_group_matmul",
        {
            Purpose("is for groups"): lambda u: bool(u.problem.groups),
            "takes groups of rows, one for each weight": lambda u: has_row_groups(u.problem),
            "has no bias or descale for each group": lambda u: (
                not u.problem.bias and u.problem.descale == "none"
            ),
        },
    ),
)


def _compilers_clauses(units: Family) -> Choice:
    p, bits = units.problem, units.a_type.bits
    tall = p.trans_b and not p.trans_a and p.n > p.m > _LONG_SIDE
    m, n = (_LONG_SIDE, _SHORT_SIDE) if tall else (_SHORT_SIDE, _LONG_SIDE)
    return {
        **dict.fromkeys(("base_m", "l1_m"), m),
        **dict.fromkeys(("base_n", "l1_n"), n),
        "base_k": _PROCESS_BYTES * 8 // bits,
        "l1_k": _BLOCK_BYTES * 8 // bits,
        "swizzle_offset": _BAND,
        "swizzle_direction": int(p.n > p.m),
        "epilogue_p_tiles": _EPILOGUE_TILES if _is_mixed(p) else 1,
    }


class Hivm(Target):
    def complete(self, problem: Matmul, given: Choice, hw: Hardware) -> Tiled:
        """Open clauses are the compiler's defaults, or fitted if those do not suit the rest."""
        folds = problem.foldable and given.get("fold_batch", True)
        units = family_of(problem.folded() if folds else problem, hw)
        (kernel,) = self.kernels_for(units)
        usual = _compilers_clauses(units)
        for axis in "mn":  # a side that is given holds for L1 and L0 alike
            if side := given.get(f"base_{axis}") or given.get(f"l1_{axis}"):
                usual |= {f"base_{axis}": side, f"l1_{axis}": side}
        fitted = {name: usual[name] for name in usual if not name.endswith(("_k", "_tiles"))}

        def completed(clauses: Choice) -> Tiled:
            own: Choice = _settle(clauses | given, units) | {"fold_batch": folds}
            plan = tile(problem, Tiling(**own | given), hw).plan
            if broken := kernel.broken_rules(plan):
                raise InputError(f"hivm cannot build this tiling: {kernel.name} {broken[0]}")
            return Tiled(plan, "completed" if given else "stock")

        for clauses in (usual, fitted):
            with suppress(InputError):
                return completed(clauses)
        return completed({})


def _read(text: str, problem: Matmul, hw: Hardware) -> Choice | None:
    if not _SIGNS.search(text):
        return None
    from perfmodel.targets.hivm.reader import read_clauses  # its parser is slow to import

    return read_clauses(text, problem)


HIVM = Hivm("hivm", "hivm", KERNELS, tiler_of, read=_read)
