"""GroupedMatmul's tiler for weights that the vector cores convert:
`grouped_weight_quant_batch_matmul_tiling.cpp`. Only the columns of its tiles vary."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts.group_cuts import spread_widths
from perfmodel.targets.blaze.expert_data import SIDE, columns_as_fields, lists_columns
from perfmodel.targets.blaze.experts import tallest
from perfmodel.tiler.shape import Choice, Shape


def choose(shape: Shape) -> Choice:
    """The kernels settle the depths."""
    problem, n, cores = shape.problem, shape.n, shape.cores
    choice = {"base_m": tallest(problem)}
    if not lists_columns(problem):  # its kernel halves the tile if there is not one for each core
        return choice | {"scheduler": "halved", "base_n": SIDE if n >= SIDE * cores else SIDE // 2}
    columns = ceil_div(n, SIDE)
    if n <= SIDE // 2 * cores and len(problem.group_sizes) * columns >= cores:
        width = round_up(ceil_div(n, columns), shape.units.c0)  # the groups fill the cores
        return choice | {"scheduler": "row_major", "base_n": width}
    return choice | columns_as_fields(spread_widths(shape.units, SIDE, cores))
