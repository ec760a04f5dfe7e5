"""A target is a list of a library's kernels. Each states once what it can run; refusals, the
tuner's space and exports all read that. Conditions are named, so that a refusal can give one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family
from perfmodel.kernels.legality import check_fields
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.fused import Cutter, block_plan, complete_fused
from perfmodel.tiler.complete import Tiled, Tiler, complete
from perfmodel.tiler.shape import Choice

Choices = dict[str, tuple[Any, ...]]


class Purpose(str):
    """The name of a need that tells a kernel from its siblings. A refusal gives the reasons of a
    kernel whose purposes the problem meets."""


@dataclass(frozen=True, eq=False)
class LibraryKernel:
    """One kernel. The name of each condition completes a sentence that begins with `name`."""

    name: str
    source: str  # its file in the library's repository
    write: Callable[[Plan], str]  # the export
    # Of the problem and the chip.
    needs: Mapping[str, Callable[[Family], bool]] = field(default_factory=dict)
    # The values that fields may have, the usual one first. A field that is not listed is free.
    choices: Callable[[Family], Choices] = lambda units: {}
    # Of a tiling's tile, dealing, depths and buffer counts. The tuner passes arrays for these, to
    # prune its space, so they are written with & and |.
    limits: Mapping[str, Callable[[Any, Family], Any]] = field(default_factory=dict)
    # Of a complete tiling and its plan.
    rules: Mapping[str, Callable[[Any, Plan], bool]] = field(default_factory=dict)
    # Of a fused family, whose rows are cut into blocks.
    cuts: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)
    # Its own values for open fields, where they follow from the others.
    settle: Callable[[Choice, Family], Choice] = lambda fields, units: {}
    own_depths: Callable[[Family], bool] = lambda units: False  # l1_k_a may differ from l1_k_b
    evens_edges: bool = False  # even_m and even_n may be over 1
    converts_weights: bool = False  # its vector cores can turn B into A's type
    left_to_library: frozenset[str] = frozenset()  # fields that its user has no way to set

    def unmet_need(self, units: Family) -> str | None:
        if units.problem.converts_weights and not self.converts_weights:
            return "multiplies only operands of one type"
        return next((need for need, holds in self.needs.items() if not holds(units)), None)

    def takes(self, units: Family) -> bool:
        for holds in self._needs_by_use:
            if not holds(units):
                return False
        return self.converts_weights or not units.problem.converts_weights

    @cached_property
    def _needs_by_use(self) -> list[Callable[[Family], bool]]:
        """Every prediction asks, so those that tell it from its siblings come first."""
        return [self.needs[n] for n in sorted(self.needs, key=lambda n: not isinstance(n, Purpose))]

    def distance(self, units: Family) -> tuple[int, int]:
        """How far it is from taking a problem."""
        unmet = [need for need, holds in self.needs.items() if not holds(units)]
        return sum(isinstance(need, Purpose) for need in unmet), len(unmet)

    def broken_rules(self, plan: Plan) -> list[str]:
        """All that stands between a plan and this kernel, given that its needs are met."""
        return list(self._broken_fields(plan)) or [
            name for name, holds in self.rules.items() if not holds(plan.tiling, plan)
        ]

    def runs(self, plan: Plan) -> bool:
        if not self.takes(plan.units) or next(self._broken_fields(plan), None):
            return False
        return all(holds(plan.tiling, plan) for holds in self.rules.values())

    def _broken_fields(self, plan: Plan) -> Iterator[str]:
        t, units = plan.tiling, plan.units
        yield from _refused_values(self.choices(units), vars(t))
        if t.l1_k_a != t.l1_k_b and not self.own_depths(units):
            yield "has one L1 depth for A and B"
        if t.even_m * t.even_n > 1 and not self.evens_edges:
            yield "does not even out its last tiles: even_m = even_n = 1"
        for name, holds in self.limits.items():
            if not holds(t, units):
                yield name
        for name, cuts in self.cuts.items():
            if not cuts(units):
                yield name

    def conform(self, given: Choice, units: Family, tile: Callable[[Choice], Tiled]) -> Tiled:
        """Complete `given` with `tile`, steering the open fields to values that this kernel has."""
        choices = self.choices(units)
        fixed = {name: values[0] for name, values in choices.items() if len(values) == 1}
        stated = fixed | self.settle(fixed | given, units) | given
        tiled = tile(stated)
        chosen = vars(tiled.plan.tiling)
        strays = {
            name: values[0]
            for name, values in choices.items()
            if chosen[name] not in values and name not in stated
        }
        for name, value in self.settle(chosen | strays, units).items():  # with the tile known
            if chosen[name] != value and name not in stated:
                strays[name] = value
        return tile(stated | strays) if strays else tiled


def _with_less_depth(
    kernel: LibraryKernel, given: Choice, plan: Plan, tile: Callable[[Choice], Tiled]
) -> Plan | None:
    """A tiler fills L1 by a tile's real extents, and a kernel may lay it out less tightly."""
    units, depth = plan.units, plan.tiling.l1_k
    while given.keys().isdisjoint(("l1_k", "l1_k_a", "l1_k_b")) and depth > units.k:
        depth = round_up(depth // 2, units.k)
        try:
            plan = kernel.conform(given | {"l1_k": depth}, units, tile).plan
        except InputError:
            break
        if not kernel.broken_rules(plan):
            return plan
    return None


def describe_choice(name: str, values: tuple[Any, ...]) -> str:
    return f"takes {name} = {' or '.join(str(value).lower() for value in values)}"


def _refused_values(choices: Choices, fields: Choice) -> Iterator[str]:
    for name, values in choices.items():
        if name in fields and fields[name] not in values:
            yield describe_choice(name, values)


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    form: str  # of its export
    kernels: tuple[LibraryKernel, ...]  # in the order in which the library prefers them
    tiler: Callable[[Hardware], Tiler]
    # Its stock examples' fields, which the tuner tries first.
    examples: Callable[[Family], Iterable[Choice]] = lambda units: ()
    # The fields in a text of its form, or None for another form. It refuses a text that is for
    # another problem or chip. `complete` then gives the tiling that the text describes.
    read: Callable[[str, Matmul, Hardware], Choice | None] = lambda text, problem, hw: None
    # The kernels that are worth asking about a problem, where that is not all of them.
    shortlist: Callable[[Matmul], tuple[LibraryKernel, ...]] | None = None
    # Its operators with a collective. Each runs one of the `kernels` on block after block.
    fused: tuple[LibraryKernel, ...] = ()
    cutter: Cutter | None = None

    def worth_asking(self, problem: Matmul) -> tuple[LibraryKernel, ...]:
        if problem.ranks > 1:
            return self.fused
        return self.shortlist(problem) if self.shortlist else self.kernels

    def can_cut(self, units: Family) -> bool:
        return any(all(holds(units) for holds in kernel.cuts.values()) for kernel in self.fused)

    def kernels_for(self, units: Family) -> list[LibraryKernel]:
        """Those that take the problem on this chip. It is refused if none does."""
        kernels = self.worth_asking(units.problem)
        if units.problem.ranks > 1 and not kernels:
            raise InputError(
                f"{self.name} has no form for a matmul fused with {units.problem.collective}. "
                "Try another target; any is for a kernel of your own"
            )
        if serving := [kernel for kernel in kernels if kernel.takes(units)]:
            return serving
        nearest = min(kernels, key=lambda kernel: kernel.distance(units), default=None)
        why = f"{nearest.name} {nearest.unmet_need(units)}" if nearest else "it lacks the operator"
        raise InputError(
            f"{self.name} has no kernel for {units.problem.describe()} on {units.hw.name}: "
            f"{why}. Try another target; any is for a kernel of your own"
        )

    def kernel_of(self, plan: Plan) -> LibraryKernel:
        """The kernel that runs a plan. It is refused, with the nearest one's reasons, if none."""
        for kernel in self.worth_asking(plan.units.problem):
            if kernel.runs(plan):
                if plan.problem.ranks > 1:
                    self.kernel_of(block_plan(plan))
                return kernel
        raise self._refusal({k: k.broken_rules(plan) for k in self.kernels_for(plan.units)})

    def complete(self, problem: Matmul, given: Choice, hw: Hardware) -> Tiled:
        """The tiling that the library would run: its tiler's, or else the first kernel's that
        can have the given fields."""
        if problem.ranks > 1:
            self.kernels_for(family_of(problem, hw))
            assert self.cutter
            tiled = complete_fused(problem, given, hw, self.cutter, self.complete)
            self.kernel_of(tiled.plan)
            return tiled
        with suppress(InputError):
            tiled = complete(problem, given, hw, self.tiler(hw))
            self.kernel_of(tiled.plan)
            return tiled
        return Tiled(self.first_conforming(problem, given, hw), "completed" if given else "ours")

    def first_conforming(self, problem: Matmul, given: Choice, hw: Hardware) -> Plan:
        """The plan of the first kernel that can have the given fields."""
        tile = partial(complete, problem, hw=hw, tiler=self.tiler(hw))
        units = family_of(problem, hw)
        check_fields(given, units)
        if given.get("fold_batch"):
            units = family_of(problem.folded(), hw)
        lacking, breaking, errors = {}, {}, []
        for kernel in self.kernels_for(units):
            if refused := list(_refused_values(kernel.choices(units), given)):
                lacking[kernel] = refused
                continue
            try:
                plan = kernel.conform(given, units, tile).plan
            except InputError as error:
                errors.append(error)
                continue
            if not (broken := kernel.broken_rules(plan)):
                return plan
            if shallower := _with_less_depth(kernel, given, plan, tile):
                return shallower
            breaking[kernel] = broken
        raise errors[0] if errors and not breaking else self._refusal(breaking or lacking)

    def _refusal(self, reasons: dict[LibraryKernel, list[str]]) -> InputError:
        nearest = min(reasons, key=lambda kernel: len(reasons[kernel]))
        why = ", and ".join(reasons[nearest][:3])
        return InputError(f"{self.name} cannot build this tiling: {nearest.name} {why}")
