"""The target: every entry as a kernel that can be searched, written down and read back."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family
from perfmodel.kernels.legality import check_fields
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.catlass import rules
from perfmodel.targets.catlass.catalogue import ENTRIES
from perfmodel.targets.catlass.entry import Entry
from perfmodel.targets.catlass.export import using_lines
from perfmodel.targets.catlass.square import TILER
from perfmodel.targets.catlass.stock import settle
from perfmodel.targets.cutting import CuttingKernel
from perfmodel.targets.target import LibraryKernel, Target, describe_choice
from perfmodel.tiler.complete import Tiled, complete
from perfmodel.tiler.shape import Choice

_SIGNS = re.compile(r"\bGemm::|\bGemmShape\b|\bL[01]TileShape\b|\bMmad[A-Z]\w+\s*<|\bCatlass::")
# With these, nothing is left for a stock example to fill in.
_DECLARED = {"base_m", "base_n", "base_k", "l1_k", "l1_buffers", "unit_flag", "swizzle_offset"}


def as_kernel(entry: Entry) -> LibraryKernel:
    scheduler = entry.scheduler
    derived = {"l2_bypass", *scheduler.cuts} | (entry.choices.keys() & {"unit_flag"})
    kind = partial(CuttingKernel, cut=scheduler.cut) if scheduler.cut else LibraryKernel
    return kind(
        name=entry.name,
        source=f"include/catlass/gemm/kernel/{entry.source}.hpp",
        write=partial(using_lines, entry),
        needs=rules.needs(entry),
        choices=partial(rules.choices, entry),
        limits=rules.limits(entry),
        rules=rules.rules(entry),
        settle=partial(settle, entry, entry.stocks[0]),
        left_to_library=frozenset(derived),
    )


KERNELS = {as_kernel(entry): entry for entry in ENTRIES}


def _examples(units: Family) -> Iterator[Choice]:
    for kernel, entry in KERNELS.items():
        if not kernel.unmet_need(units):
            fixed = {name: v[0] for name, v in kernel.choices(units).items() if len(v) == 1}
            yield from (settle(entry, stock, fixed, units) for stock in entry.stocks)


def _read(text: str, problem: Matmul, hw: Hardware) -> Choice | None:
    if not _SIGNS.search(text):
        return None
    from perfmodel.targets.catlass.reader import read_source  # its parser is slow to import

    reading = read_source(text, problem, hw)
    alone = replace(CATLASS, kernels=(as_kernel(reading.entry),))
    tiling = alone.complete(problem, reading.fields, hw).plan.tiling
    for note in reading.notes:
        logging.getLogger("perfmodel").warning(f"{reading.entry.kernel}: not modelled: {note}")
    # What the kernel derives is left open, to follow any field that the user changes, unless it is
    # all that tells this kernel from an earlier one.
    told_apart = CATLASS.complete(problem, reading.fields, hw).plan.tiling == tiling
    return reading.fields if told_apart else tiling.given()


class Catlass(Target):
    def complete(self, problem: Matmul, given: Choice, hw: Hardware) -> Tiled:
        """CATLASS has no tiler, so its stock examples complete a tiling. On a chip whose own
        library it is, the chip's default comes first, or at least that one's tile."""
        source = "given" if given.keys() >= _DECLARED else "completed"
        if hw.library.target == self.name:
            with suppress(InputError):
                default = complete(problem, given, hw, TILER)
                with suppress(InputError):
                    self.kernel_of(default.plan)
                    return Tiled(default.plan, source) if given else default
                tile = {name: default.plan.tiling[name] for name in ("base_m", "base_n")}
                plan = self._from_stock(problem, tile | given, hw)
                return Tiled(plan, source if given else "ours")
        return Tiled(self._from_stock(problem, given, hw), source if given else "stock")

    def _from_stock(self, problem: Matmul, given: Choice, hw: Hardware) -> Plan:
        """The stock example of the first kernel that can have the given fields."""
        units = family_of(problem, hw)
        tile = partial(complete, problem, hw=hw, tiler=TILER)
        check_fields(given, units)
        if given.get("fold_batch"):
            units = family_of(problem.folded(), hw)
        refusals: list[tuple[int, int, str]] = []
        for kernel in self.kernels_for(units):
            choices = kernel.choices(units)
            lacked = [
                name for name in choices if name in given and given[name] not in choices[name]
            ]
            reasons = [describe_choice(name, choices[name]) for name in lacked]
            try:
                if not lacked:
                    plan = kernel.conform(given, units, tile).plan
                    if not (reasons := kernel.broken_rules(plan)):
                        return plan
                why = f"{kernel.name} {', and '.join(reasons[:3])}"
            except InputError as error:
                why = f"in {kernel.name}, {error}"
            refusals.append((len(lacked), len(refusals), why))
        raise InputError(f"catlass cannot build this tiling: {min(refusals)[2]}")


CATLASS = Catlass("catlass", "catlass", tuple(KERNELS), lambda hw: TILER, _examples, _read)
