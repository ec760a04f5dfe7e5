"""HIVM's matmul operations as fields, with the IR's own constraints."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from perfmodel.arithmetic import split_evenly
from perfmodel.errors import InputError
from perfmodel.problem.dtypes import dtype_named
from perfmodel.problem.matmul import MAX_GROUPS

if TYPE_CHECKING:  # its parser is slow to import, and an export needs only the tables below
    from perfmodel.formats.hivm_syntax import Module, Operation

TILING_CLAUSES = {
    "block_sizes": ("l1_m", "l1_n", "l1_k"),
    "process_sizes": ("base_m", "base_n", "base_k"),
    "swizzle_offset": ("swizzle_offset",),
    "swizzle_direction": ("swizzle_direction",),
    "epilogue_p_tiles": ("epilogue_p_tiles",),
}
OF_A_COLLECTIVE = ("collective", "ranks", "comm_blocks")
_MIXED_CLAUSES = {
    "matmul": (),
    "mix_matmul": ("post_vector_func_ins", "workspace_ins", "comm_params"),
    "mix_group_matmul": (
        "post_vector_func_ins",
        "post_vector_func_outs",
        "workspace_ins",
        "comm_params",
    ),
}
DESCALE_MODES = {
    "DescaleNull": "none",
    "DescalePerChannel": "per_channel",
    "DescalePerTensor": "per_tensor",
}
# An epilogue function in the same file, by its one arithmetic operation.
_EPILOGUES: dict[tuple[str, ...], str] = {("vrelu",): "relu", ("vadd",): "add", ("vmul",): "mul"}
_SHAPED = re.compile(r"(?:tensor|memref)\s*<\s*((?:(?:\d{1,12}|\?)\s*x\s*)*)([A-Za-z]\w*)\s*[,>]")


class Shaped(NamedTuple):
    extents: tuple[int | None, ...]
    element: str


@dataclass
class Described:
    """One operation's fields, and what of it is left out of them."""

    operation: Operation
    fields: dict[str, Any] = field(default_factory=dict)
    not_modelled: list[str] = field(default_factory=list)
    hands_over: bool = False  # it names a function for the vector cores

    def fail(self, clause: str, message: str) -> InputError:
        clauses = self.operation.clauses
        return InputError(
            f"line {clauses[clause].line if clause in clauses else self.operation.line}: {message}"
        )

    def shaped(self, clause: str, index: int, rank: int, name: str) -> Shaped:
        text = self.operation.clauses[clause].types[index]
        match = _SHAPED.match(text)
        if not match:
            raise self.fail(clause, f"{name} is {text[:60]}; it must be a ranked tensor or memref")
        extents = tuple(None if x == "?" else int(x) for x in re.findall(r"\d+|\?", match[1]))
        if len(extents) != rank:
            raise self.fail(clause, f"{name} has rank {len(extents)}; it must have rank {rank}")
        return Shaped(extents, match[2])

    def dtype(self, clause: str, shaped: Shaped) -> str:
        try:
            return dtype_named(shaped.element).name
        except InputError as error:
            raise self.fail(clause, str(error)) from None


def describe(operation: Operation, module: Module, supplied: dict[str, Any]) -> Described:
    """`supplied` has m, n, k, groups and the collective, for what the text leaves open."""
    d, clauses = Described(operation), operation.clauses
    grouped = operation.name == "mix_group_matmul"
    for name, count in (("ins", 2 + grouped), ("outs", 1)):
        if name not in clauses or len(clauses[name].values) != count:
            raise d.fail(name, f"hivm.hir.{operation.name} needs {name} with {count} operands")
    for name in _MIXED_CLAUSES["mix_group_matmul"]:
        if name in clauses and name not in _MIXED_CLAUSES[operation.name]:
            raise d.fail(name, f"hivm.hir.{operation.name} has no clause {name}")
    _shapes(d, grouped, supplied)
    _bias_and_descale(d)
    _tiling(d)
    _collective(d, supplied)
    _epilogue(d, module)
    return d


def _shapes(d: Described, grouped: bool, supplied: dict[str, Any]) -> None:
    flags = d.operation.clauses
    a, b = d.shaped("ins", 0, 2 + grouped, "A"), d.shaped("ins", 1, 2, "B")
    c = d.shaped("outs", 0, 2, "the output")
    trans_a, trans_b = "a_transpose" in flags, "b_transpose" in flags
    if grouped:  # its A is the weights and its B the tokens
        a, b, trans_a, trans_b = b, a, trans_b, trans_a
    m_a, k_a = a.extents[::-1] if trans_a else a.extents
    k_b, n_b = b.extents[-2:][::-1] if trans_b else b.extents[-2:]
    if grouped and k_a and k_b and k_a != k_b and k_a == n_b:  # the weights' order is not fixed
        k_b, n_b, trans_b = n_b, k_b, not trans_b
    for name, clause, extents in (
        ("k", "ins", (k_a, k_b)),
        ("m", "outs", (m_a, c.extents[0])),
        ("n", "outs", (n_b, c.extents[1])),
    ):
        static = {extent for extent in extents if extent is not None}
        if len(static) > 1:
            raise d.fail(clause, f"the operands disagree on {name}: {extents[0]} and {extents[1]}")
        if not static and supplied.get(name) is None:
            raise d.fail(clause, f"{name} is dynamic; supply it with -{name}")
        d.fields[name] = static.pop() if static else supplied[name]
    d.fields |= {"a_dtype": d.dtype("ins", a), "b_dtype": d.dtype("ins", b)}
    d.fields |= {"c_dtype": d.dtype("outs", c), "trans_a": trans_a, "trans_b": trans_b}
    if grouped:
        _groups(d, b.extents[0], supplied.get("groups"))


def _groups(d: Described, experts: int | None, supplied: Any) -> None:
    listed = d.shaped("ins", 2, 1, "tokens_per_expert").extents[0]
    if None not in (experts, listed) and experts != listed:
        raise d.fail("ins", f"tokens_per_expert has {listed} entries for {experts} experts")
    experts, m = experts or listed, d.fields["m"]
    constant = d.operation.constants.get(d.operation.clauses["ins"].values[2]) or ""
    counts = [int(count) for count in re.findall(r"\d{1,12}", constant)]
    if supplied:
        d.fields["groups"] = supplied
    elif not experts or experts > MAX_GROUPS:
        raise d.fail("ins", f"the experts must be a number up to {MAX_GROUPS}; supply --groups")
    elif len(counts) == experts and m in (sum(counts), counts[-1]):
        d.fields |= {"groups": counts, "group_list": "sizes" if sum(counts) == m else "ends"}
    else:
        d.fields["groups"] = split_evenly(m, experts)
        d.not_modelled.append("the tokens of each expert: split evenly, unless --groups gives them")


def _bias_and_descale(d: Described) -> None:
    clauses, n = d.operation.clauses, d.fields["n"]
    # The IR's verifier counts channels along B's second extent even when B is transposed.
    channels = (n, d.fields["k"] if d.fields["trans_b"] else n)
    if "bias" in clauses:
        bias = d.shaped("bias", 0, 1, "bias")
        if bias.extents[0] not in (None, *channels):
            raise d.fail("bias", f"bias has {bias.extents[0]} entries; it must have n, {n}")
        d.fields |= {"bias": True, "bias_dtype": d.dtype("bias", bias)}
    mode = None
    if "descale_mode" in clauses:
        word = re.findall(r"\w+", clauses["descale_mode"].types[0])[-1]
        if word not in DESCALE_MODES:
            raise d.fail(
                "descale_mode", f"descale_mode = {word}: must be {', '.join(DESCALE_MODES)}"
            )
        mode = DESCALE_MODES[word]
    if "descale" not in clauses:
        if mode not in (None, "none"):
            raise d.fail("descale_mode", f"descale_mode = {word} needs a descale operand")
    elif mode == "none":
        d.not_modelled.append("the descale operand, since its mode is DescaleNull")
    else:
        length = d.shaped("descale", 0, 1, "descale").extents[0]
        mode = mode or ("per_tensor" if length == 1 else "per_channel")
        if length not in (None, *((1,) if mode == "per_tensor" else channels)):
            wanted = "1" if mode == "per_tensor" else f"one for each channel, {n}"
            raise d.fail("descale", f"descale has {length} entries; {mode} needs {wanted}")
        d.fields["descale"] = mode


def _tiling(d: Described) -> None:
    operation = d.operation
    for name, fields in TILING_CLAUSES.items():
        if name not in operation.clauses:
            continue
        values = operation.clauses[name].values
        if "tiling_params" in operation.clauses:
            raise d.fail(name, f"{name} cannot be given together with tiling_params")
        if len(values) != len(fields):
            raise d.fail(
                name, f"{name} has {len(values)} values; it must have exactly {len(fields)}"
            )
        for target, value in zip(fields, values, strict=True):
            if value not in operation.constants:
                raise d.fail(name, f"{value} in {name} is not defined earlier in the function")
            constant = operation.constants[value]
            if constant is None:
                d.not_modelled.append(
                    f"{target}, as {value} is not a constant: the default tiler chose"
                )
            elif re.fullmatch(r"-?\d{1,18}|0x[0-9a-fA-F]{1,15}", constant):
                d.fields[target] = int(constant, 16 if "x" in constant else 10)
            else:
                raise d.fail(name, f"{value} in {name} is {constant[:40]}; it must be an integer")
    if "tiling_params" in operation.clauses:
        d.not_modelled.append("tiling_params, which come at run time: the default tiler chose")
    if "swizzle_offset" in d.fields or "swizzle_direction" in d.fields:
        d.fields["scheduler"] = "swizzle"


def _collective(d: Described, supplied: dict[str, Any]) -> None:
    """`comm_params` is opaque, so what it stands for has to be supplied."""
    if "comm_params" not in d.operation.clauses:
        return
    if stated := {
        name: supplied[name] for name in OF_A_COLLECTIVE if supplied.get(name) is not None
    }:
        d.fields |= stated
    elif d.operation.name == "mix_matmul":
        d.not_modelled.append("the fused communication, unless --collective and --ranks name it")
    else:
        d.not_modelled.append("the fused communication")


def _epilogue(d: Described, module: Module) -> None:
    operation = d.operation
    named = re.search(r'post_vector_func\s*=\s*[@"]*([\w$.\-]+)', operation.attributes)
    inputs = operation.clauses.get("post_vector_func_ins")
    if not named and not inputs:
        return
    name, d.hands_over = named[1] if named else "(unnamed)", True
    moves = ("load", "store", "copy", "vcast")
    steps = tuple(step for step in module.functions.get(name, ()) if step not in moves)
    epilogue = _EPILOGUES.get(steps)
    if epilogue and len(inputs.values if inputs else ()) == (epilogue != "relu"):
        d.fields["epilogue"] = epilogue
    else:
        why = "is not one of relu, add and mul" if steps else "is not defined in this file"
        d.not_modelled.append(
            f"the epilogue function {name}, which {why}: only its hand-over is timed"
        )
