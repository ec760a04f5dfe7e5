"""The target: every entry as a kernel that can be searched, written down and read back."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from perfmodel.errors import InputError
from perfmodel.kernels.family import Family
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.catlass import rules
from perfmodel.targets.catlass.catalogue import ENTRIES
from perfmodel.targets.catlass.entry import Entry
from perfmodel.targets.catlass.export import using_lines
from perfmodel.targets.catlass.square import TILER
from perfmodel.targets.catlass.stock import settle
from perfmodel.targets.cutting import CuttingKernel
from perfmodel.targets.target import LibraryKernel, Target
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
                plan = self.first_conforming(problem, tile | given, hw)
                return Tiled(plan, source if given else "ours")
        return Tiled(self.first_conforming(problem, given, hw), source if given else "stock")


CATLASS = Catlass("catlass", "catlass", tuple(KERNELS), lambda hw: TILER, _examples, _read)
