"""The kernels that a CATLASS source declares, and the problem that each one's types describe."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.problem.dtypes import with_mx_scales
from perfmodel.targets.catlass import outputs, policies
from perfmodel.targets.catlass.cpp import Alias
from perfmodel.targets.catlass.cpp_expressions import Type, Value
from perfmodel.targets.catlass.entry import A2, ELEMENTS

_DTYPES = {element: name for name, element in reversed(ELEMENTS.items())}
_LAYOUTS = {  # whether it is transposed, and its format
    "RowMajor": (False, "ND"),
    "VectorLayout": (False, "ND"),
    "ColumnMajor": (True, "ND"),
    "zN": (False, "NZ"),
    "nZ": (True, "NZ"),
}
# For each epilogue policy: where BlockEpilogue has the result's type, and the descale it applies.
_EPILOGUES = {
    "EpilogueAtlasA2ElemWiseOneSource": (3, "none"),
    "EpilogueAtlasA2ElemWiseNoSource": (2, "none"),
    "EpilogueAtlasA2PerTokenDequant": (4, "per_token"),
    "EpilogueAtlasA2PerTokenDequantTla": (4, "per_token"),
    "EpilogueAscend950PerTokenDequantTla": (5, "per_token"),
    "EpilogueAscend950Fixpipe": (2, "none"),
    "BlockEpilogueDequant": (2, "per_token"),
    "BlockEpiloguePertile": (2, "per_block"),
}
# For each TileCopy of the TLA blocks: where it has C's layout and the switch for relu.
_COPIES = {
    "PackedTileCopyTla": (6, 8),
    "PaddingPackedTileCopyTla": (6, 99),
    "PackedTileCopyTlaToUB": (6, 9),
    "PackedMxTileCopyTla": (10, 12),
}
_FUNCTIONS = {
    node: name for table in (outputs.ELEMENTWISE, outputs.VISITORS) for name, node in table.items()
}
_NOTHING = Type("")


class Declared(NamedTuple):
    """One kernel. An excerpt may stop short of the kernel, or even of the block."""

    line: int
    kernel: Type
    block: Type
    scheduler: Type
    scope: Mapping[str, Value]

    @property
    def policy(self) -> Type:
        return as_type(self.block[0])

    @property
    def epilogue(self) -> Type:
        return _argument(self.kernel, "BlockEpilogue")

    @property
    def pads(self) -> bool:
        return _argument(self.kernel, "Padding") is not _NOTHING

    def parameters(self) -> dict[str, Any]:
        """Its policy's arguments by name. One that cannot be worked out is refused."""
        policy = policies.POLICIES[self.policy.name]
        values = dict(zip(policy.parameters, self.policy.arguments, strict=False))
        for name, value in values.items():
            if name != "arch":
                constant(value, f"argument {policy.parameters.index(name) + 1} of {policy.name}")
        own = {"l0c": policy.l0c, "arch": Type(A2)} | ({"l1_a": 1} if policy.holds_a else {})
        return policies.USUAL | own | values


def as_type(value: Value) -> Type:
    return value if isinstance(value, Type) else _NOTHING


def constant(value: Value, what: str) -> int:
    if not isinstance(value, int):
        found = f"{value.name}, which" if isinstance(value, Type) else "a value that"
        raise InputError(f"{what} is {found} the file does not make a constant")
    return value


def _argument(owner: Type, pattern: str) -> Type:
    found = (a for a in owner.arguments if isinstance(a, Type) and re.search(pattern, a.name))
    return next(found, _NOTHING)


def declared_kernels(aliases: list[Alias]) -> list[Declared]:
    found = []
    for alias in aliases:
        kernel = as_type(alias.value)
        if (block := _argument(kernel, "^Block(Mmad|Gem)")).arguments:
            scheduler = _argument(kernel, "Swizzle|Scheduler")
            found.append(Declared(alias.line, kernel, block, scheduler, alias.scope))
    return found or list(_excerpts(aliases))


def _excerpts(aliases: list[Alias]) -> Iterator[Declared]:
    """Without a kernel's alias: the block, or else the policy and the tile shapes by name."""

    def last(pattern: str, by_name: bool = False) -> Alias | None:
        words = ((a, a.name if by_name else as_type(a.value).name) for a in reversed(aliases))
        return next((alias for alias, word in words if re.search(pattern, word, re.I)), None)

    scheduler, block = last("BlockSwizzle|BlockScheduler"), last("^BlockMmad")
    parts = [last("^Mmad"), last("l1_?tile_?shape", True), last("l0_?tile_?shape", True)]
    order = as_type(scheduler.value if scheduler else None)
    if block and as_type(block.value).arguments:
        yield Declared(block.line, _NOTHING, as_type(block.value), order, block.scope)
    elif stated := [part for part in parts if part]:
        if len(stated) < len(parts):
            raise InputError(
                "declares no matmul: its lines must give L1TileShape, L0TileShape and a policy"
            )
        made = Type("", tuple(part.value for part in stated))
        yield Declared(stated[0].line, _NOTHING, made, order, stated[0].scope)


def stated_problem(declared: Declared) -> dict[str, Any]:
    """The problem's fields that a kernel's types settle."""
    block, parameters = declared.block, declared.parameters()
    a, b, c, bias = (_element(block[index]) for index in range(3, 7))
    fields: dict[str, Any] = {"a_dtype": a, "b_dtype": b, "c_dtype": c}
    for name in ("a_dtype", "b_dtype"):
        if declared.policy.name == policies.MX.name:
            fields[name] = with_mx_scales(fields[name])
        elif parameters["hf32"]:
            fields[name] = "hf32"
    if block.name:
        fields |= _layouts(block) | {"bias": bias is not None, "bias_dtype": bias}
        if len(block.arguments) > 6 and not bias and block[6] != Type("void"):
            fields["bias"] = None  # a type from another file
    if declared.kernel.name:
        fields |= _finishing(declared)
    else:  # an epilogue or a reduction may yet follow
        fields["c_dtype"] = None if c in ("fp32", "int32") else c
    return {name: value for name, value in fields.items() if value is not None}


def _element(value: Value) -> str | None:
    """Of an element, or of a GemmType or a tensor that holds it."""
    while isinstance(value, Type) and value.arguments:
        value = value[0]
    return _DTYPES.get(as_type(value).name)


def _layouts(block: Type) -> dict[str, Any]:
    copy = as_type(block[7])
    if block.name == "BlockMmad":
        a, b, c = (as_type(block[index])[1] for index in range(3, 6))
    elif copy.name in _COPIES:
        a, b, c = copy[2], copy[4], copy[_COPIES[copy.name][0]]
    else:
        a = b = c = Type("RowMajor") if len(block.arguments) < 8 else None
    for name, layout in (("A", a), ("C", c)):
        if _LAYOUTS.get(as_type(layout).name, (False, "ND"))[1] == "NZ":
            raise InputError(f"{name} is packed in fractals, which is modelled only for B")
    trans_b, b_format = _LAYOUTS.get(as_type(b).name, (None, None))
    trans_a, _ = _LAYOUTS.get(as_type(a).name, (None, None))
    return {"trans_a": trans_a, "trans_b": trans_b, "b_format": b_format}


def _finishing(declared: Declared) -> dict[str, Any]:
    """The result's type, the descale and the epilogue."""
    epilogue, copy = declared.epilogue, as_type(declared.block[7])
    relu = copy.name == "ReluTileCopy" or (copy.name in _COPIES and copy[_COPIES[copy.name][1]])
    fields: dict[str, Any] = {"descale": "none", "epilogue": "relu" if relu else "none"}
    if declared.policy.name == policies.DEQUANT.name:
        mode = as_type(copy[9]).name.lower()
        fields["descale"] = mode if mode in outputs.DESCALED.descales else None
    if (reducer := _argument(declared.kernel, "SplitkReduceAdd")).name:
        fields["c_dtype"] = _element(reducer[2])
    policy = as_type(epilogue[0]).name
    if policy in _EPILOGUES:
        place, fields["descale"] = _EPILOGUES[policy]
        fields["c_dtype"] = _element(epilogue[place])
    if policy == "BlockEpiloguePertile":
        fields |= {"bias": epilogue[4] != Type("void"), "bias_dtype": _element(epilogue[4])}
    elif policy == "BlockEpilogueDequant":  # its bias is chosen at run time, after the descale
        fields |= {"bias": False, "bias_dtype": None}
    elif "ElemWise" in policy:
        fields["epilogue"] = _FUNCTIONS.get(_argument(epilogue, "^TileElem").name)
    elif policy == "EpilogueVisitor":
        fields |= _visited(as_type(epilogue[3]))
    return fields


def _visited(tree: Type) -> dict[str, Any]:
    """What a tree of visitors stores, and the function that it computes if that is one of ours."""
    nodes, seen = [tree], {id(tree)}
    for node in nodes:
        fresh = {id(a): a for a in node.arguments if isinstance(a, Type) and id(a) not in seen}
        nodes += fresh.values()
        seen |= fresh.keys()
    steps = [as_type(node[0]).name for node in nodes if node.name == "VisitorCompute"]
    stores = [_element(node[0]) for node in nodes if node.name == "VisitorAuxStore"]
    known = len(steps) == 1 and all(node.name != "VisitorRowBroadcast" for node in nodes)
    function = _FUNCTIONS.get(steps[0]) if known else None
    return {"epilogue": function, "c_dtype": stores[0] if stores else None}
