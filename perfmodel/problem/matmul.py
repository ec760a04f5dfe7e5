"""The problem: what is computed, whatever the tiling."""

from __future__ import annotations

import dataclasses
import re
from functools import lru_cache
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from perfmodel.problem.collectives import Collective, check_collective
from perfmodel.problem.dtypes import DTYPES, PROBLEM_DTYPES, DType, dtype_named
from perfmodel.problem.epilogues import EPILOGUES, Epilogue, epilogue_name
from perfmodel.problem.fields import MAX_EXTENT, AnyCase, Fields, Real, Size, Switch, field
from perfmodel.problem.operators import check_operator, resolve_syrk
from perfmodel.problem.weights import check_operands

MAX_GROUPS = 65536
_SWITCHES = ("trans_a", "trans_b", "trans_batch_a", "trans_batch_c", "bias", "accumulate")


def _type_name(spelling: Any) -> str:
    name = dtype_named(spelling).name
    if name not in PROBLEM_DTYPES:
        raise ValueError(f"is a type of scales; the types are {' '.join(PROBLEM_DTYPES)}")
    return name


def _format_name(value: Any) -> str:
    return re.sub("^(FRACTAL|FORMAT)_", "", str(value).strip().upper())


def group_numbers(text: str) -> list[int]:
    """`128,0,37`, in which `128x32` stands for 128 entries of 32."""
    numbers: list[int] = []
    for part in re.split(
        r"\s*[,;]\s*|\s+", re.sub(r"\s*[x×]\s*", "x", text.lower().strip("[]() "))
    ):
        match = re.fullmatch(r"(?:(\d{1,10})x)?(\d{1,10})(?:\.0)?", part)
        if not match:
            raise ValueError("must be whole numbers such as 128,0,37, or 128x32 for 128 of 32")
        if len(numbers) + int(match[1] or 1) > MAX_GROUPS:
            raise ValueError(f"has more than the limit of {MAX_GROUPS} entries")
        numbers += [int(match[2])] * int(match[1] or 1)
    return numbers


def list_text(value: Any) -> str | None:
    """Whole numbers, however they are given, in the one way in which they are shown."""
    if isinstance(value, str) and value.strip().lower() in ("", "none"):
        return None
    listed = hasattr(value, "__iter__") and not isinstance(value, str)
    return runs_text(group_numbers(",".join(map(str, value)) if listed else str(value)))


def runs_text(numbers: list[int]) -> str:
    runs = [(len(list(run)), number) for number, run in groupby(numbers)]
    return ",".join(
        f"{count}x{number}" if count > 4 else ",".join([str(number)] * count)
        for count, number in runs
    )


@lru_cache(maxsize=64)
def _decode_groups(groups: str, kind: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Each group's size, and the index of its weights."""
    numbers = group_numbers(groups)
    if kind == "pairs":
        if len(numbers) % 2 or max(numbers[::2]) >= MAX_GROUPS:
            raise ValueError(f"groups = {groups}: must be pairs of a weight's index and a size")
        return tuple(numbers[1::2]), tuple(numbers[::2])
    if kind == "ends":
        numbers = [end - start for start, end in pairwise([0, *numbers])]
        if min(numbers) < 0:
            raise ValueError(f"groups = {groups}: cumulative ends must not decrease")
    return tuple(numbers), tuple(range(len(numbers)))


TypeName = Annotated[str, BeforeValidator(_type_name)]
Descale = Literal["none", "per_tensor", "per_channel", "per_token", "per_block"]
Antiquant = Literal["none", "per_tensor", "per_channel", "per_group"]


class Matmul(Fields):
    """C[m,n] = epilogue(descale · (A[m,k] · B[k,n] + bias))."""

    m: Size = field("rows of C")
    n: Size = field("columns of B")
    k: Size = field("the summed extent")
    batch: Size = field("matrices in C")
    batch_a: Size = field("matrices in A: batch, or 1 if all batches share it")
    batch_b: Size = field("matrices in B: batch, or 1 if all batches share it")
    groups: Annotated[str | None, BeforeValidator(list_text)] = field(
        "rows of each group, such as 128,0,37, or 128x32 for 128 groups of 32"
    )
    group_axis: Annotated[Literal["m", "k"], AnyCase] = field("the axis that groups split", "m")
    group_list: Annotated[Literal["sizes", "ends", "pairs"], AnyCase] = field(
        "what groups lists: sizes, cumulative ends, or pairs of weight index and size", "sizes"
    )
    dtype: TypeName = field(f"sets the types below [default: fp16]: {' '.join(PROBLEM_DTYPES)}")
    a_dtype: TypeName = field("type of A")
    b_dtype: TypeName = field("type of B")
    c_dtype: TypeName = field("type of C; an MX type requantises the result")
    trans_a: Switch = field("A is stored [k,m]", False)
    trans_b: Switch = field("B is stored [n,k]", False)
    trans_batch_a: Switch = field("A's batch is its middle axis: A is stored [m,batch,k]", False)
    trans_batch_c: Switch = field("C's batch is its middle axis: C is stored [m,batch,n]", False)
    b_format: Annotated[Literal["ND", "NZ"], BeforeValidator(_format_name)] = field(
        "NZ: B is packed in fractals", "ND"
    )
    bias: Switch = field("add a vector of n", False)
    bias_dtype: TypeName = field("type of the bias")
    descale: Annotated[Descale, AnyCase] = field("the factors that scale the sum", "none")
    scale_block_m: Size = field("rows of A under one per_block scale: 1 or 128", 1)
    antiquant: Annotated[Antiquant, AnyCase] = field(
        "the scales of int8 or int4 weights, which become (b + offset) · scale in A's type", "none"
    )
    group_size: Size = field("rows of K under one per_group scale, a multiple of 32", 128)
    antiquant_offset: Switch = field("an offset is added to the weights", False)
    epilogue: Annotated[str, BeforeValidator(epilogue_name)] = field(" ".join(EPILOGUES), "none")
    round_first: Switch = field("round the sum to c_dtype before the epilogue", False)
    swish_beta: Real = field("beta of swish", 1.0)
    clamp_limit: Real = field("limit of swiglu_clamped", 7.0, gt=0)
    glu_alpha: Real = field("alpha of swiglu_clamped", 1.702)
    glu_bias: Real = field("bias of swiglu_clamped's gate", 1.0)
    mx_scale_rule: Annotated[Literal["ocp", "blas"], AnyCase] = field(
        "how an MX output's scale is chosen", "ocp"
    )
    accumulate: Switch = field("the result is added to C in place", False)
    syrk: Switch = field("B is A transposed: C = syrk_alpha · A · Aᵀ + syrk_beta · C", False)
    syrk_alpha: Real = field("factor of syrk's product", 1.0)
    syrk_beta: Real = field("factor of syrk's old C, which is not read if this is 0", 1.0)
    collective: Annotated[Collective, AnyCase] = field(
        "communication fused with the matmul; m, n and k are those of one rank's matmul", "none"
    )
    ranks: Size = field("chips in the collective", 1)

    # Not fields, but what their names stand for. A prediction reads them many times.
    __slots__ = ("a_type", "b_type", "converts_weights", "function")
    if TYPE_CHECKING:
        a_type: DType = dataclasses.field(init=False)
        b_type: DType = dataclasses.field(init=False)
        function: Epilogue = dataclasses.field(init=False)
        # Whether the vector cores must turn B into a type that the cube multiplies with A.
        converts_weights: bool = dataclasses.field(init=False)

    @classmethod
    def trusted(cls, values: dict[str, Any], given: dict[str, Any] | None = None) -> Self:
        problem = super().trusted(values, given)
        problem._look_up()
        return problem

    def _resolve(self) -> None:
        if self.syrk:
            resolve_syrk(self.__dict__)
        self._resolve_shape(self.__dict__)
        self._resolve_types(self.__dict__)
        check_operator(self.__dict__)
        if self.scale_block_m not in (1, 128):
            raise ValueError(f"scale_block_m = {self.scale_block_m}: must be 1 or 128")
        if self.function.gated and self.n % 2:
            raise ValueError(f"n = {self.n}: must be even, since {self.epilogue} halves it")
        check_collective(self)

    def _resolve_shape(self, values: dict[str, Any]) -> None:
        if self.groups:
            axis, total = self.group_axis, sum(self.group_sizes)
            if not 0 < total <= MAX_EXTENT:
                raise ValueError(f"groups sum to {total}: must be from 1 to {MAX_EXTENT}")
            if values[axis] not in (None, total):
                raise ValueError(f"{axis} = {values[axis]}: must be the sum of groups, {total}")
            if axis == "k" and self.group_list == "pairs":
                raise ValueError("group_list = pairs: needs group_axis = m")
            values[axis] = total
        if missing := [name for name in "mnk" if values[name] is None]:
            raise ValueError(f"{', '.join(missing)}: missing; m, n and k are required")
        values["batch"] = batch = self.batch or max(self.batch_a or 1, self.batch_b or 1)
        for name in ("batch_a", "batch_b"):
            values[name] = values[name] or batch
            if values[name] not in (1, batch):
                raise ValueError(f"{name} = {values[name]}: must be 1 or batch, {batch}")
        if self.groups and batch > 1:
            raise ValueError(f"batch = {batch}: must be 1 with groups; list more groups instead")

    def _resolve_types(self, values: dict[str, Any]) -> None:
        of_b = self.b_dtype if self.antiquant == "none" and self.b_dtype != "int4" else None
        values["dtype"] = dtype = self.dtype or self.a_dtype or of_b or "fp16"
        values["a_dtype"], values["b_dtype"] = self.a_dtype or dtype, self.b_dtype or dtype
        self._look_up()
        a = self.a_type
        check_operands(self)
        if self.c_dtype == "int4":
            raise ValueError("c_dtype = int4: int4 is only a type of weights")
        wide = "fp32" if a.name == "hf32" else a.name
        if a.name == "int8":
            usual = "int32" if self.descale == "none" and self.function.exact else "fp16"
        else:
            usual = wide if a.bits >= 16 else "bf16"
        if self.accumulate and usual != "int32":
            usual = "fp32"
        values["c_dtype"] = "fp32" if self.c_dtype == "hf32" else self.c_dtype or usual
        # A per-block bias is added after the scaled sum, so it is a float.
        in_sum = "fp32" if self.descale == "per_block" else a.accumulator
        values["bias_dtype"] = self.bias_dtype or (wide if a.bits >= 16 else in_sum)
        allowed = ("int32",) if in_sum == "int32" else ("fp16", "bf16", "fp32")
        if self.bias_dtype not in allowed:
            raise ValueError(f"bias_dtype = {self.bias_dtype}: must be {' or '.join(allowed)}")
        if a.is_mx and self.descale == "per_block":
            raise ValueError(f"descale = per_block: {a.name} has block scales of its own")

    def _look_up(self) -> None:
        a, b, keep = DTYPES[self.a_dtype], DTYPES[self.b_dtype], object.__setattr__
        keep(self, "a_type", a)
        keep(self, "b_type", b)
        keep(self, "function", EPILOGUES[self.epilogue])
        keep(self, "converts_weights", a.family != b.family)

    @property
    def c_type(self) -> DType:
        return DTYPES[self.c_dtype]

    @property
    def group_sizes(self) -> tuple[int, ...]:
        return _decode_groups(self.groups, self.group_list)[0] if self.groups else ()

    @property
    def group_weights(self) -> tuple[int, ...]:
        """Which of B's matrices each group uses."""
        return _decode_groups(self.groups, self.group_list)[1] if self.groups else ()

    @property
    def split_on(self) -> str:
        """The axis that groups split, or nothing."""
        return self.group_axis if self.groups else ""

    @property
    def weights(self) -> int:
        """How many biases and descales there are: one for each group, or one in all."""
        return max(self.group_weights) + 1 if self.groups else 1

    @property
    def planes(self) -> tuple[int, int, int]:
        """The matrices in A, B and C."""
        if self.groups:
            return (1, self.weights, 1) if self.group_axis == "m" else (1, 1, self.weights)
        return self.batch_a, self.batch_b, self.batch

    @property
    def c_columns(self) -> int:
        return self.n // 2 if self.function.gated else self.n

    @property
    def flops(self) -> int:
        """Those of syrk are one triangle's, as BLAS counts them."""
        return self.batch * self.m * (self.n + 1 if self.syrk else 2 * self.n) * self.k

    @property
    def reads_c(self) -> bool:
        """Whether the result depends on what C held before."""
        return self.accumulate or (self.syrk and self.syrk_beta != 0)

    @property
    def fixpipe_descale(self) -> bool:
        """Whether the descale has FixPipe's form and precision. For each channel, the vendor's
        in-place add takes plain float32, which only the vector cores can read."""
        by_channel = self.descale == "per_channel" and not self.accumulate
        return by_channel or self.descale == "per_tensor"

    @property
    def foldable(self) -> bool:
        """Whether the batches lie in memory as one taller matrix that has one B."""
        transposed = self.trans_a or self.trans_batch_a or self.trans_batch_c
        return self.batch_a > 1 and self.batch_b == 1 and not transposed

    def folded(self) -> Matmul:
        return self.replace(m=self.m * self.batch, batch=1, batch_a=1, batch_b=1)

    def alone(self, **changes: Any) -> Matmul:
        """One rank's matmul without its collective."""
        return self.replace(collective=None, ranks=None, **changes)

    def describe(self) -> str:
        """One line for reports."""
        words = [f"m={self.m} k={self.k}" if self.syrk else f"m={self.m} n={self.n} k={self.k}"]
        inputs = self.a_dtype if self.a_dtype == self.b_dtype else f"{self.a_dtype}·{self.b_dtype}"
        words.append(f"{inputs} → {self.c_dtype}")
        if self.antiquant != "none":
            size = f" of {self.group_size}" * (self.antiquant == "per_group")
            words.append(
                f"antiquant {self.antiquant}{size}{' with offset' * self.antiquant_offset}"
            )
        words += [f"batch {self.batch}"] * (self.batch > 1)
        words += [f"{len(self.group_sizes)} groups on {self.group_axis}"] * bool(self.groups)
        words += [f"syrk, alpha {self.syrk_alpha:g}, beta {self.syrk_beta:g}"] * self.syrk
        words += [w for w in _SWITCHES if self[w] and not (self.syrk and w == "trans_b")]
        words += [
            w for w in (self.b_format, self.descale, self.epilogue) if w not in ("ND", "none")
        ]
        words += [f"{self.collective} on {self.ranks} ranks"] * (self.ranks > 1)
        return ", ".join(words)
