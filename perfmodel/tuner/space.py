"""The tilings of one problem that are worth trying and that a target can build.

A tiling is a *shape* (the tile and how tiles are dealt), a *pipeline* (depths and buffer counts)
and a few *options* (order, output, bypass). Settings that can never help are left out, such as a
single L0 buffer where two fit. A field that the user gives replaces its every setting. The search
sees tilings only through this class.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.default import tile
from perfmodel.targets.target import Target
from perfmodel.tiler.complete import Tiled
from perfmodel.tiler.fit import fit
from perfmodel.tiler.shape import Choice, shape_of
from perfmodel.tuner import options
from perfmodel.tuner.columns import FULL_LOADS, Columns, select
from perfmodel.tuner.freedom import Freedom
from perfmodel.tuner.pipelines import PIPELINE, all_pipelines, pair_up
from perfmodel.tuner.shapes import all_shapes, without_lopsided

_SIZES = ("base_m", "base_n", "base_k", "l1_k", "l1_buffers")
_DEALING = ("cores_used", "split_k", "tail_m", "tail_n")
_SHAPE = ("base_m", "base_n", "l1_m", "l1_n", "full_load", *_DEALING)
# Options that are tied to a pipeline's depth. The others carry over to a shape's next pipeline.
_OF_ONE_PIPELINE = ("l1_k_a", "l1_k_b", "scale_l1_k", "l0c_buffers", *PIPELINE)
_USE_OF_L2 = ("base_m", "base_n", "swizzle_direction", "l2_bypass")
_FINEST_EXAMPLE, _MANY_WAVES = 4, 64


class Candidate(NamedTuple):
    """The fields that the search chose, for one of the target's kernels; the rest follow."""

    fields: Choice
    kernel: int | None = None  # None leaves it to the target's tiler
    others: int = 0  # a bit for each kernel that has its shape and pipeline

    def key(self) -> frozenset[tuple[str, Any]]:
        return frozenset((*self.fields.items(), ("kernel", self.kernel)))

    def changed(self, option: Candidate) -> Candidate:
        kernel = self.kernel if option.kernel is None else option.kernel
        return Candidate(self.fields | option.fields, kernel, self.others)


class Space:
    def __init__(
        self, problem: Matmul, given: Choice, hw: Hardware, target: Target, safe: bool = False
    ) -> None:
        self.problem, self.given, self.hw, self.target = problem, given, hw, target
        folded = problem.folded() if given.get("fold_batch") else problem
        self.shape = shape_of(folded, hw, given.get("cores_used"))
        self.units = units = self.shape.units
        self.freedom = freedom = Freedom(units, given, target.kernels_for(units))
        self.removed = freedom.removed
        self.shapes = all_shapes(freedom)
        if safe:
            self.shapes = without_lopsided(freedom, self.shapes)
        self.shapes["shape"] = np.arange(len(self.shapes["tiles"]))
        self.pipelines = all_pipelines(freedom)
        # Of one operand's L1 depth to the other's.
        self.deepest_ratio = 2 if any(k.own_depths(units) for k in freedom.kernels) else 1
        # A small problem's time turns on details that the estimate misses, and is quick to try.
        elements = problem.batch * (problem.m + problem.n) * problem.k
        self.small = problem.flops <= 1 << 29 and elements <= 1 << 21

    def pipeline_count(self, usual: bool) -> int:
        return max(len(self.pipelines[usual]["base_k"]), 1)

    def with_pipelines(self, shape_rows: np.ndarray, usual: bool) -> Columns:
        return pair_up(self.freedom, select(self.shapes, shape_rows), self.pipelines[usual])

    def seeds(self, default: Plan | None) -> Iterator[Candidate]:
        """Candidates outside the rows: the chip's own default where that bypasses L2 and the
        library's does not, the library's stock examples, and runs of batches."""
        if default and default.tiling.l2_bypass == "none":
            yield from self._bypassing()
        examples = list(self.target.examples(self.units))
        tiles = [self.units.tile_count(e["base_m"], e["base_n"]) for e in examples]
        # An example that was made for a few rows is hopeless on a large problem, and slow to run.
        most = max(_FINEST_EXAMPLE * min(tiles, default=0), _MANY_WAVES * self.freedom.cores)
        yield from (Candidate(e) for e, count in zip(examples, tiles, strict=True) if count <= most)
        yield from map(Candidate, options.iterbatch_candidates(self.freedom))

    def _bypassing(self) -> list[Candidate]:
        """The chip's own default, if it has one that bypasses L2."""
        try:
            usual = tile(self.problem, None, self.hw).plan.tiling
        except InputError:
            return []
        fields = {name: usual[name] for name in _USE_OF_L2}
        return [Candidate(fields)] if usual.l2_bypass != "none" else []

    def beside(self, default: Plan) -> Iterator[Candidate]:
        """What a user would try first: the default with one change to its pipeline. The library's
        tiler fills in the rest, with options that a row may never be tried with."""
        depth, step = default.tiling.l1_k, default.tiling.base_k
        depths = {round_up(depth // 2, step), depth - step, depth + step, 2 * depth}
        yield from (Candidate({"l1_k": k}) for k in sorted(depths - {depth}) if k > 0)
        yield from (Candidate({"l1_buffers": count}) for count in (3, 4))

    def shallower(self, plan: Plan) -> Candidate:
        """A tile with half its depth in L1. It starts sooner, which estimates are too rough for."""
        t = plan.tiling
        kept = {name: t[name] for name in ("base_m", "base_n", "l1_buffers")}
        return Candidate(kept | {"l1_k": round_up(t.l1_k // 2, self.units.k)})

    def candidate(self, rows: Columns, row: int, like: Candidate | None = None) -> Candidate:
        """One row with its usual options, or with those that suited another of its shape."""
        fields: Choice = {name: int(rows[name][row]) for name in (*_SHAPE, *PIPELINE)}
        fields["full_load"] = FULL_LOADS[fields["full_load"]]
        if rows["streamk"][row]:
            fields["scheduler"] = "streamk"
        kernels = int(rows["kernels"][row])
        if like and like.kernel is not None and kernels >> like.kernel & 1:
            carried = {k: v for k, v in like.fields.items() if k not in _OF_ONE_PIPELINE}
            return Candidate(carried | fields, like.kernel, kernels)
        return Candidate(fields, (kernels & -kernels).bit_length() - 1, kernels)

    def options(self, candidate: Candidate, plan: Plan) -> list[list[Candidate]]:
        """Groups of changes to a candidate. Any pick of one from each group makes sense."""
        kernels, own = self.freedom.kernels, candidate.kernel
        if own is None:
            own = kernels.index(self.target.kernel_of(plan))
        groups = options.option_groups(self.freedom, own, plan.tiling, {*_SHAPE, *PIPELINE})
        has = vars(plan.tiling).items()
        changes = [[Candidate(f) for f in group if not f.items() <= has] for group in groups]
        others = [k for k in range(len(kernels)) if candidate.others >> k & 1 and k != own]
        return [[Candidate({}, k) for k in others], *changes] if others else changes

    def plan(self, candidate: Candidate) -> Plan:
        """Raises InputError if the candidate is illegal, or its kernel cannot build it."""
        if candidate.kernel is None:
            return self.target.complete(self.problem, candidate.fields | self.given, self.hw).plan
        freedom, index = self.freedom, candidate.kernel
        kernel = freedom.kernels[index]
        fields = {
            name: value
            for name, value in candidate.fields.items()
            if name not in kernel.left_to_library and freedom.has(index, name, value)
        }
        if "scheduler" not in fields and self.given.get("grid_m", 1) == 1:
            orders = freedom.choices[index].get("scheduler", ("serpentine",))
            fields["scheduler"] = next((o for o in orders if o != "streamk"), "streamk")
        plan = kernel.conform(fields | self.given, self.units, self._fit).plan
        if broken := kernel.broken_rules(plan):
            raise Unbuildable(f"{kernel.name} {broken[0]}")
        return plan

    def _fit(self, fields: Choice) -> Tiled:
        return Tiled(fit(self.shape, {}, fields)[0], "tuned")

    def traits(self, c: Columns) -> np.ndarray:
        """What the estimate's errors may depend on, a row for each tiling."""
        sector = self.hw.l2.sector * 8 / self.units.a_type.bits
        columns = [
            *(np.log(c[name].astype(np.float32)) for name in (*_SIZES, *_DEALING)),
            *(c[name] % sector != 0 for name in ("base_m", "base_n", "l1_k")),
            c["l1_k"] % (4 * sector) != 0,
            c["full_load"] == 1,
            c["full_load"] == 2,
            c["split_k"] > 1,
            c["l0_buffers"] == 1,
            c["tiles"] > c["cores_used"],
            2 * c["base_m"] * c["base_n"] > self.units.l0c_elements,
        ]
        return np.stack(columns, axis=1, dtype=np.float32)


class Unbuildable(InputError):
    """A legal tiling that breaks a rule of its kernel."""
