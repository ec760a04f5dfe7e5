"""The sums that tensor parallelism needs, put with the matmuls that they follow."""

from __future__ import annotations

from typing import Any

from perfmodel.formats.models.layers import Degrees
from perfmodel.formats.models.model import Model, Projection
from perfmodel.problem.matmul import Matmul

Row = dict[str, Any]
EXPERT_SUM = "expert_sum"


def with_sums(
    model: Model, projections: list[Projection], rows: list[Row], degrees: Degrees
) -> list[Row]:
    """A pass's rows, one for each projection, with an all-reduce after each that divides K.

    Routed experts' results are summed once they are combined, and along with the shared experts'
    if the block has any. Otherwise a row stands for that: the combination, as a thin matmul.
    """
    shares_sum = degrees.expert_tp == degrees.tp and any(
        p.layer.name == "shared_down" for p in projections
    )
    summed = []
    for projection, row in zip(projections, rows, strict=True):
        ranks = degrees.expert_tp if projection.layer.experts else degrees.tp
        collective = {"collective": "all_reduce", "ranks": ranks}
        if row["tp_axis"] != "k" or ranks == 1:
            summed.append(row)
        elif not projection.layer.experts:
            summed.append(row | collective)
        else:
            summed += [row] if shares_sum else [row, _combination(model, row) | collective]
    return summed


def _combination(model: Model, row: Row) -> Row:
    kept = {name: row[name] for name in row if name not in Matmul.model_fields}
    shape = {
        "m": row["tokens"] * row["dp"],
        "n": row["n"],
        "k": model.config.number("num_experts_per_tok"),
    }
    return (
        kept | shape | {"layer": EXPERT_SUM, "dtype": model.result_dtype, "trans_b": row["trans_b"]}
    )
