"""One launch of an operator as a profile records it, and the extents that its tensors imply."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

from perfmodel.arithmetic import split_evenly
from perfmodel.errors import NotModelled

Fields = dict[str, Any]
_SQUARE = "a square operand is taken as not transposed"
_UNFIT = "shapes that do not multiply as they are recorded"


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # in capitals, without `DT_`
    format: str

    @property
    def size(self) -> int:
        """0 for an absent input, which keeps its place with an empty shape or the shape 0."""
        return prod(self.shape) if self.shape else 0

    @property
    def packed(self) -> bool:
        return "NZ" in self.format

    def matrix(self) -> tuple[int, tuple[int, int]]:
        """Its batches, and its rows and columns as stored. NZ shows them padded to fractals."""
        if self.packed and len(self.shape) >= 4:
            *batch, column_blocks, row_blocks, rows, columns = self.shape
            return prod(batch), (row_blocks * rows, column_blocks * columns)
        *batch, rows, columns = (1, *self.shape)
        return prod(batch), (rows, columns)

    def holds(self, sides: tuple[int, int]) -> bool:
        fractal = self.shape[-2:] if self.packed and len(self.shape) >= 4 else (1, 1)
        padding = (stored - side for stored, side in zip(self.matrix()[1], sides, strict=True))
        return all(0 <= extra < limit for extra, limit in zip(padding, fractal, strict=True))


class Call(NamedTuple):
    """One launch of an operator."""

    a: Tensor
    b: Tensor
    c: Tensor
    others: list[Tensor]  # the inputs after A and B


def orientation(call: Call, assumed: list[str], ways_of_a: tuple[bool, ...]) -> Fields:
    """A profile has no transposes: M and N are C's, and each operand must fit one way round."""
    a, b, (m, n) = call.a, call.b, call.c.matrix()[1]
    fits = []
    for trans_a in ways_of_a:
        k = a.matrix()[1][0 if trans_a else 1]
        for trans_b in (False, True):
            if a.holds((k, m) if trans_a else (m, k)) and b.holds((n, k) if trans_b else (k, n)):
                fits.append({"m": m, "n": n, "k": k, "trans_a": trans_a, "trans_b": trans_b})
    if not fits:
        raise NotModelled(_UNFIT)
    if len(fits) > 1:
        assumed.append(_SQUARE)
    return fits[0]


def batched(call: Call, assumed: list[str]) -> Fields:
    fields, batch = orientation(call, assumed, (False, True)), call.c.matrix()[0]
    if batch > 1:  # an operand that is broadcast along only some axes is read for each batch
        fields["batch"] = batch
        fields["batch_a"] = 1 if call.a.matrix()[0] == 1 else batch
        fields["batch_b"] = 1 if call.b.matrix()[0] == 1 else batch
    return fields


def grouped(call: Call, assumed: list[str], axis: str = "") -> Fields:
    """Groups along M have a B each, and groups along K have a C each."""
    weights, results = call.b.matrix()[0], call.c.matrix()[0]
    if call.a.matrix()[0] > 1 or (weights > 1 and results > 1):
        raise NotModelled("groups in separate tensors")
    axis = axis or ("k" if results > 1 else "m")
    fields = orientation(call, assumed, (axis == "k",))  # A's rows are what the groups split
    assumed.append("a profile does not record the groups' sizes, so they are taken as even")
    return fields | {"groups": split_evenly(fields[axis], weights * results), "group_axis": axis}


def added_to(call: Call, assumed: list[str]) -> Fields:
    """A weight's gradient: A is stored [k, m]."""
    return orientation(call, assumed, (True,)) | {"accumulate": True}


def groups_added_to(call: Call, assumed: list[str]) -> Fields:
    return grouped(call, assumed, "k") | {"accumulate": True}


def syrk(call: Call, assumed: list[str]) -> Fields:
    """Its second input is the old C, and its B is A."""
    fields = batched(call._replace(b=call.a), assumed)
    if fields["m"] != fields["n"] or call.a.matrix()[0] != call.c.matrix()[0]:
        raise NotModelled(_UNFIT)
    assumed.append("a profile does not record syrk's alpha and beta, so they are taken as 1")
    return fields | {"syrk": True, "trans_b": not fields["trans_a"]}


def transposed_batches(call: Call, assumed: list[str]) -> Fields:
    """A is [m, batch, k] or [batch, m, k]. C is [m, batch, n], whose last two axes may be one."""
    batch, sides = call.b.matrix()[0], call.a.shape[:-1]
    if len(sides) != 2 or batch not in sides or call.c.size % prod(sides):
        raise NotModelled(_UNFIT)
    interleaved, m, n = sides[1] == batch, prod(sides) // batch, call.c.size // prod(sides)
    if m == batch > 1:
        assumed.append("where m equals the batch, A is taken as [m, batch, k]")
    if call.c.shape[0] != m:
        assumed.append("a C that is split by batches is timed as one [m, batch, n]")
    a, c = call.a._replace(shape=(m, call.a.shape[-1])), call.c._replace(shape=(m, n))
    fields = orientation(call._replace(a=a, c=c), assumed, (False,))
    return fields | {"batch": batch, "trans_batch_a": interleaved, "trans_batch_c": True}
