"""From TilingData to the tiling that its kernel would run."""

from __future__ import annotations

import logging

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.errors import InputError
from perfmodel.formats.tables import fold
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze import expert_data, structs
from perfmodel.targets.blaze.dumps import MEMBERS, Dump, dumps_in
from perfmodel.targets.blaze.entries import kernel_for
from perfmodel.targets.blaze.float_data import BYPASSES
from perfmodel.targets.blaze.matching import check_problem, named_in, structs_for
from perfmodel.targets.blaze.operators import KeyParts, operator_of
from perfmodel.targets.blaze.quant_conditions import bypasses_b
from perfmodel.targets.blaze.structs import Values
from perfmodel.targets.blaze.values import MOST_SCALE_STEPS
from perfmodel.targets.blaze.weights.reading import on_grid
from perfmodel.tiler.shape import Choice
from perfmodel.tiler.usual import kept_pieces

_FIELDS = {
    "baseM": "base_m",
    "baseN": "base_n",
    "baseK": "base_k",
    "mL1": "l1_m",
    "nL1": "l1_n",
    "scaleKL1": "scale_l1_k",
    "l1BufferNum": "l1_buffers",
    "l0cDB": "l0c_buffers",
    "dbL0C": "l0c_buffers",  # a struct with both reads this one
    "ubDB": "ub_buffers",
    "mTailCnt": "tail_m",
    "nTailCnt": "tail_n",
    "mBaseTailSplitCnt": "even_m",
    "nBaseTailSplitCnt": "even_n",
    "iterBatchL1": "iter_batch_l1",
    "iterBatchL0": "iter_batch_l0",
    "usedCoreNum": "cores_used",
    "blockDim": "cores_used",
}
_DEPTHS = ("base_k", "l1_k", "l1_k_a", "l1_k_b", "scale_l1_k")
_EARLIER_SIZES = (72, 76, 88)  # of MatMulV3BasicTilingData, in bytes
_PADDING = 8  # a log may round a struct's size up to this
_UNMODELLED = (
    *("to_mul", "to_multi_mul", "merged", "k_equal_zero"),
    *("both_loaded", "b_loaded", "iterbatch_unbatched_c", "added_in_ub"),
)


def read(text: str, problem: Matmul, hw: Hardware) -> Choice | None:
    """Of a log's many dumps, the one for this problem."""
    found: list[Choice] = []
    refusals: list[InputError] = []
    for dump in {repr(dump): dump for dump in dumps_in(text)}.values():
        try:
            fields = tiling_of(_values(dump, text, problem), problem, hw)
            found += [fields] * (fields not in found)
        except InputError as error:
            refusals.append(error)
    if len(found) > 1:
        raise InputError(f"holds {len(found)} different tilings for this problem; keep one")
    if not found and len(refusals) > 1:
        raise InputError(f"none of its {len(refusals)} dumps will do; the first: {refusals[0]}")
    if not found and refusals:
        raise refusals[0]
    return found[0] if found else None


def _values(dump: Dump, text: str, problem: Matmul) -> Values:
    """Words are told apart by their count: an operator's structs all differ in size."""
    if not dump.data:
        return named_in(text, problem) | dump.values
    operator, data = operator_of(problem), dump.data
    _key_parts(dump.values, problem)
    known = structs_for(problem)
    if structs.MATMUL in known:
        data = _as_today(data, problem)
    struct = next((s for s in known if len(data) in (s.size, round_up(s.size, _PADDING))), None)
    if struct is None:
        sizes = ", ".join(f"{s.name} has {s.size}" for s in operator.structs)
        raise InputError(f"holds {len(data)} bytes of TilingData; for {operator.name}, {sizes}")
    members = (struct.unpack(data) | ({"batch": 1} if struct is structs.MATMUL else {})).items()
    return {MEMBERS[fold(n)]: value for n, value in members if fold(n) in MEMBERS} | dump.values


def _as_today(data: bytes, problem: Matmul) -> bytes:
    """MatMulV3BasicTilingData has grown at its end, and BatchMatMulV3's members follow it."""
    inner = len(data) - (structs.BATCH.size - structs.MATMUL.size)
    if len(data) in _EARLIER_SIZES:
        return data.ljust(structs.MATMUL.size, b"\0")
    if inner in _EARLIER_SIZES and int.from_bytes(data[inner:][:4], "little") == problem.batch:
        return _as_today(data[:inner], problem) + data[inner:]
    return data


def _key_parts(values: Values, problem: Matmul) -> KeyParts:
    key = operator_of(problem).unpack(values["key"]) if "key" in values else {}
    if unknown := next((part for part in key.values() if part in _UNMODELLED), None):
        raise InputError(f"tiling key {values['key']} is a kernel that is not modelled: {unknown}")
    return key


def tiling_of(values: Values, problem: Matmul, hw: Hardware) -> Choice:
    """`values` has members under the names in `MEMBERS`. What they leave out stays open."""
    folds = problem.foldable and values.get("m") == problem.m * problem.batch
    problem = problem.folded() if folds else problem
    key = _key_parts(values, problem)
    check_problem(values, key, problem)
    _warn_of_stand_in(values, key, problem)
    units = family_of(problem, hw)
    # The host leaves a member at 0 where its kernel does not read it.
    fields: Choice = {field: values[name] for name, field in _FIELDS.items() if values.get(name)}
    fields |= {"fold_batch": folds} | _depths(values) | _bypass(values)
    if problem.converts_weights and problem.groups:
        return _as_run(expert_data.read(values, key, fields, units), units, False)
    if problem.converts_weights and not problem.a_type.is_mx:
        return _as_run(on_grid(values, fields, problem), units, False)
    fields |= _kind(values, key, fields, units)
    _fit_to_problem(fields, units)
    return _as_run(fields, units, "depthB1" in values and "l1BufferNum" not in values)


def _warn_of_stand_in(values: Values, key: KeyParts, problem: Matmul) -> None:
    kernel, note = key.get("kernel", ""), ""
    if "ping_pong" in kernel:
        note = "the MX kernel that halves a tile between L0C buffers; it is timed as the plain one"
    elif kernel.startswith("mix") and problem.descale != "per_token" and not problem.accumulate:
        note = "a kernel whose vector cores apply the scale; it is timed as if FixPipe did"
    if note:
        logging.getLogger("perfmodel").warning(f"tiling key {values['key']} is {note}")


def _depths(values: Values) -> Choice:
    """A TCubeTiling gives L1's extents in steps of the L0 tile, and its buffers by their total."""
    fields: Choice = {}
    for axis in "MN":
        if values.get(f"step{axis}") and f"{axis.lower()}L1" not in values:
            fields[f"l1_{axis.lower()}"] = values[f"step{axis}"] * values.get(f"base{axis}", 0)
    for side in "ab":
        steps = values.get(f"stepK{side}", 0) * values.get("baseK", 0)
        fields[f"l1_k_{side}"] = values.get("kL1") or values.get(f"k{side.upper()}L1") or steps
    fields["scale_l1_k"] = fields["l1_k_a"] * (values.get("mxTypePara", 0) & MOST_SCALE_STEPS)
    if values.get("stepKb") and "l1BufferNum" not in values:
        fields["l1_buffers"] = values.get("depthB1", 0) // values["stepKb"]
    return {name: value for name, value in fields.items() if value}


def _bypass(values: Values) -> Choice:
    if values.get("weightMustHitL2") == 0 or values.get("weightNoL2Cache"):
        return {"l2_bypass": "b"}
    mode = values.get("l2CacheDisable", 0)
    if mode not in range(len(BYPASSES)):
        raise InputError(f"l2CacheDisable = {mode}: must be from 0 to {len(BYPASSES) - 1}")
    stated = not values.keys().isdisjoint(("weightMustHitL2", "weightNoL2Cache", "l2CacheDisable"))
    return {"l2_bypass": BYPASSES[mode]} if stated else {}


def _kind(values: Values, key: KeyParts, fields: Choice, units: Family) -> Choice:
    """The kernel that the key names. Without a key, the members tell as much as they can."""
    problem, kernel = units.problem, key.get("kernel", "")
    slice_k = values.get("skSingleCoreK") or values.get("singleCoreK") or problem.k
    streamk = "streamk" in str(key.get("model", kernel)) if key else slice_k < problem.k
    if streamk and slice_k < problem.k:
        return {"scheduler": "streamk", "split_k": _slices(slice_k, units), "full_load": "none"}
    if streamk:
        return {"scheduler": "streamk", "full_load": "none"}
    if key:
        full_load = key.get("full_load", "a" if kernel.endswith("full_load") else "none")
    else:
        wider = (s for s, axis in zip("ab", "mn", strict=True) if _over_base(fields, axis))
        full_load = next(wider, "none")
    if key.get("batches", "").startswith("iterbatch") and fields.get("iter_batch_l1", 1) == 1:
        raise InputError("iterBatchL1 = 1: iterbatch is modelled only with 2 batches or more")
    handed_over = {"output": "ub"} if key.get("vector_cores") else {}
    return {"full_load": "none" if fields.get("iter_batch_l1", 1) > 1 else full_load} | handed_over


def _over_base(fields: Choice, axis: str) -> bool:
    return fields.get(f"l1_{axis}", 0) > fields.get(f"base_{axis}", 1 << 31)


def _slices(slice_k: int, units: Family) -> int:
    """The count that gives slices of this K, which the tiler may have rounded up from any."""
    least = ceil_div(units.k_max, slice_k)
    counts = range(least, max(least, units.hw.cores.cube) + 1)
    return next((count for count in counts if units.slice_k(count, True) == slice_k), least)


def _fit_to_problem(fields: Choice, units: Family) -> None:
    """The library clips some extents to the problem's, and leaves others larger than it."""
    if fields.get("iter_batch_l1", 1) > 1:  # L1 holds whole matrices, whatever is written
        for name in ("l1_m", "l1_n", "l1_k_a", "l1_k_b"):
            fields.pop(name, None)
    for axis in "mn":
        if f"l1_{axis}" in fields and f"base_{axis}" in fields:
            fields[f"base_{axis}"] = min(fields[f"base_{axis}"], fields[f"l1_{axis}"])
    streamed = {"a": ("l1_k_b",), "b": ("l1_k_a",)}.get(fields["full_load"], ("l1_k_a", "l1_k_b"))
    if depths := [fields[name] for name in streamed if name in fields]:
        fields["l1_k"] = min(depths)
        fields |= dict.fromkeys({"l1_k_a", "l1_k_b"} - {*streamed}, depths[0])
    summed = units.slice_k(fields.get("split_k", 1), True)
    for name in _DEPTHS:
        if fields.get(name, 0) >= min(summed, units.k_max):
            fields[name] = round_up(fields[name], max(units.k, units.m))


def _as_run(fields: Choice, units: Family, counts_buffers: bool) -> Choice:
    """With the kernel's own values in place of the members that it does not read."""
    kind: Choice = {name: fields[name] for name in ("full_load", "output") if name in fields}
    found = kernel_for(units, fields, kind)
    if found is None:
        return fields
    kernel, choices = found
    read_anyway = ("base_k", "l1_buffers") if counts_buffers else ("base_k",)
    fixed = {name: values[0] for name, values in choices.items() if len(values) == 1}
    own = fields | fixed | {name: fields[name] for name in read_anyway if name in fields}
    if counts_buffers and "l1_k" in own and not kernel.own_depths(units):  # the lesser serves both
        own["l1_k_a"] = own["l1_k_b"] = own["l1_k"]
    if len(choices["output"]) > 1:
        own.setdefault("output", "direct")
    if {"base_m", "base_n"} <= own.keys():
        if units.a_type.bits > 8:
            own |= _kept_pieces(own, units)
        optional = choices["l2_bypass"] == ("none", "b") and not kernel.converts_weights
        if optional and not bypasses_b(own, units):
            own["l2_bypass"] = "none"
    settled = kernel.settle(own, units)
    return settled | own | {name: settled[name] for name in kernel.left_to_library & settled.keys()}


def _kept_pieces(fields: Choice, units: Family) -> Choice:
    pieces = {}
    for axis, extent in (("m", units.m_max), ("n", units.problem.n)):
        side = fields.get(f"l1_{axis}", fields[f"base_{axis}"])
        if f"tail_{axis}" in fields:
            pieces[f"tail_{axis}"] = kept_pieces(extent, side, fields[f"tail_{axis}"])
    return pieces
