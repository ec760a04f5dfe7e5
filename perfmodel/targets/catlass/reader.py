"""Reading a CATLASS source: the entry that it builds for a problem, and the fields that it sets."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family
from perfmodel.machine.spec import Hardware
from perfmodel.problem.fields import as_flag
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.targets.catlass import policies, rules, schedulers
from perfmodel.targets.catlass.catalogue import ENTRIES
from perfmodel.targets.catlass.cpp import read_aliases
from perfmodel.targets.catlass.cpp_expressions import Value
from perfmodel.targets.catlass.entry import Entry, arch_of
from perfmodel.targets.catlass.export import CORES, FOLDED
from perfmodel.targets.catlass.source import (
    Declared,
    as_type,
    constant,
    declared_kernels,
    stated_problem,
)
from perfmodel.tiler.shape import Choice

_PADDED_PITCH = 256  # elements: the examples that pad do so for any other multiple


class Reading(NamedTuple):
    entry: Entry
    fields: Choice
    notes: list[str]  # what of the kernel is timed as something near it


def read_source(text: str, problem: Matmul, hw: Hardware) -> Reading:
    if problem.foldable and FOLDED in text:  # even a kernel for batches then runs one matrix
        reading = read_source(text, problem.folded(), hw)
        return reading._replace(fields=reading.fields | {"fold_batch": True})
    folds = problem.foldable and "Batched" not in text
    declared = declared_kernels(read_aliases(text, _extents(problem, hw, folds)))
    if not declared:
        raise InputError("declares no CATLASS matmul that can run for this problem")
    units, readings, refusals = family_of(problem, hw), {}, []
    for kernel in [kernel for kernel in declared if not kernel.pads] or declared:
        try:
            reading = _read_kernel(kernel, units)
            readings[reading.entry.name, *reading.fields.items()] = kernel.line, reading
        except InputError as error:
            refusals.append(f"line {kernel.line}: {error}")
    if not readings:
        raise InputError(min(refusals, key=len))
    if len(readings) > 1:
        lines = ", ".join(str(line) for line, _ in list(readings.values())[:8])
        raise InputError(
            f"lines {lines} declare different kernels for this problem, and what chooses among "
            "them is not known from m, n and k; keep one"
        )
    return readings.popitem()[1][1]


def _extents(problem: Matmul, hw: Hardware, folds: bool) -> dict[str, int | None]:
    """The run-time variables, under the names that the examples give them."""
    count = len(problem.group_sizes) or problem.batch
    return {
        "m": problem.m * (problem.batch if folds else 1),
        "n": problem.n,
        "k": problem.k,
        **dict.fromkeys(("problemCount", "groupCount", "batchCount"), count),
        "aicCoreNum": hw.cores.cube,
        "taskNum": None,
        CORES: None,
    }


def _read_kernel(declared: Declared, units: Family) -> Reading:
    entries = _entries_named(declared)
    parameters, hw = declared.parameters(), units.hw
    arch = as_type(parameters["arch"]).name
    if arch != arch_of(hw):
        raise InputError(
            f"the kernel is for Arch::{arch}, and {hw.name} is Arch::{arch_of(hw)}; "
            "name its chip with --hw"
        )
    stated = stated_problem(declared)
    differing = [as_flag(name, v) for name, v in stated.items() if units.problem[name] != v]
    if differing:
        raise InputError(
            f"the kernel's types are for {' '.join(differing)}, "
            f"and the problem is {units.problem.describe()}"
        )
    entry = _entry_for(declared, [entry for entry in entries if entry.arch == arch], units)
    fields = _fields(declared, entry, parameters)
    if entry.takes in ("batches", "strided batches") and units.problem.foldable:
        fields["fold_batch"] = False
    notes = _notes(declared, parameters, fields, units)
    if declared.kernel.name and "epilogue" not in stated:
        notes.append(f"its epilogue's function: timed as {units.problem.epilogue}")
    return Reading(entry, Tiling(**fields).given(), notes)


def _entries_named(declared: Declared) -> list[Entry]:
    name = declared.kernel.name
    entries = [entry for entry in ENTRIES if name in ("", entry.kernel, *entry.alike)]
    if not entries:
        raise InputError(f"the kernel {name} is not modelled; docs/catlass.md lists those that are")
    if declared.policy.name not in policies.POLICIES:
        found = declared.policy.name or "of the block"
        raise InputError(f"the policy {found} is not one of {', '.join(policies.POLICIES)}")
    return entries


def _entry_for(declared: Declared, entries: list[Entry], units: Family) -> Entry:
    policy, order = policies.POLICIES[declared.policy.name], declared.scheduler.name
    entries = [entry for entry in entries if order in ("", entry.scheduler.name)]
    own = [entry for entry in entries if entry.policy is policy]
    entries = own or [replace(entry, policy=policy) for entry in entries if declared.kernel.name]
    if not entries:
        parts = filter(None, (declared.kernel.name, declared.policy.name, order))
        raise InputError(f"no modelled kernel for {units.hw.name} joins {' and '.join(parts)}")
    unmet = [[n for n, holds in rules.needs(e).items() if not holds(units)] for e in entries]
    entry, needs = min(zip(entries, unmet, strict=True), key=lambda pair: len(pair[1]))
    if needs:
        raise InputError(f"{entry.name} {needs[0]}, and the problem is {units.problem.describe()}")
    return entry


def _sides(shape: Value, name: str) -> list[int]:
    given = as_type(shape)
    if given.name not in ("GemmShape", "Shape") or len(given.arguments) != 3:
        raise InputError(f"{name} must be a GemmShape or a Shape of M, N and K, in this file")
    return [constant(side, f"a side of {name}") for side in given.arguments]


def _fields(declared: Declared, entry: Entry, parameters: dict[str, Any]) -> Choice:
    l1, l0 = _sides(declared.block[1], "L1TileShape"), _sides(declared.block[2], "L0TileShape")
    fields: Choice = dict(zip(("l1_m", "l1_n", "l1_k"), l1, strict=True))
    fields |= dict(zip(("base_m", "base_n", "base_k"), l0, strict=True))
    fields |= {"l1_buffers": min(_l1_stages(entry, parameters)), "l0c_buffers": parameters["l0c"]}
    fields["l0_buffers"] = min(parameters["l0_a"], parameters["l0_b"], 2)
    fields |= {name: bool(parameters[name]) for name in ("unit_flag", "k_shuffle")}
    fields |= {"preload": entry.policy.preload, "output": entry.output.way}
    fields["full_load"] = "a" if entry.policy.holds_a else "none"
    fields |= {"slicing": "equal", "dealing": "round_robin"} | entry.scheduler.fields
    if entry.policy is policies.MX:
        fields["scale_l1_k"] = parameters["scale_factor"] * l1[2]
    if declared.scheduler.name and entry.scheduler is not schedulers.ASWT:
        arguments = (*declared.scheduler.arguments, *(1, 0)[len(declared.scheduler.arguments) :])
        for name, value in zip(("swizzle_offset", "swizzle_direction"), arguments, strict=False):
            fields[name] = constant(value, f"the scheduler's {name}")
    stages = [value for value in declared.kernel.arguments if type(value) is int]
    epilogue_policy = as_type(declared.epilogue[0])
    if epilogue_policy.name == "EpilogueAscend950PerTokenDequantTla":
        stages = [constant(epilogue_policy[0], "the epilogue's count of stages")]
    if stages:
        fields["ub_buffers"] = min(stages[0], 2)
    if isinstance(cores := declared.scope.get(CORES), int):
        fields["cores_used"] = cores
    return fields


def _l1_stages(entry: Entry, parameters: dict[str, Any]) -> set[int]:
    if "l1" in entry.policy.parameters:
        return {parameters["l1"]}
    return {parameters[name] for name in ("l1_b", "l1_a")[: 1 + (not entry.policy.holds_a)]}


def _notes(
    declared: Declared, parameters: dict[str, Any], fields: Choice, units: Family
) -> list[str]:
    problem, held = units.problem, fields["full_load"] == "a"
    pitches = [problem.m if problem.trans_a else problem.k]
    pitches += [problem.k if problem.trans_b else problem.n] * (problem.b_format == "ND")
    may_pad = re.search("Padding|Optimized", declared.kernel.name)
    notes = {
        f"unequal L1 stages: timed with {fields['l1_buffers']} for both": (
            not held and parameters["l1_a"] != parameters["l1_b"]
        ),
        f"{parameters['l0_a']} stages in L0A and {parameters['l0_b']} in L0B: "
        f"timed with {fields['l0_buffers']} in each": (
            {parameters["l0_a"], parameters["l0_b"]} != {fields["l0_buffers"]}
        ),
        f"{parameters['steps_ahead']} preload stages: timed with one": parameters["steps_ahead"]
        > 1,
        "ENABLE_L1_RESIDENT, which may skip loads at this K": (
            parameters["resident"] and units.k_max <= fields["l1_buffers"] * fields["l1_k"]
        ),
        "the vector cores' padding of unaligned rows: timed without it": (
            may_pad and any(pitch % _PADDED_PITCH for pitch in pitches)
        ),
    }
    return [note for note, applies in notes.items() if applies]
