"""BatchMatMulV3's rule for many small matrices: several whole batches to each buffer."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.tiler.shape import Choice, Shape


def iterbatch(shape: Shape, in_l1: int | None = None) -> Choice | None:
    """The choice, or None where the vendor declines. `in_l1` forces the batches in L1."""
    problem, units, cores = shape.problem, shape.units, shape.cores
    m, n = round_up(shape.m, units.m), round_up(shape.n, units.n)
    k = round_up(shape.k, max(units.k, 16))
    a, b = shape.bytes(m * k), shape.bytes(k * n)
    in_l0 = min(shape.l0_half // max(a, b), units.l0c_elements // (2 * m * n))
    if not in_l1:
        if shape.nz or problem.batch_a != problem.batch_b or problem.batch <= cores:
            return None
        each = a + b + n * shape.bias_size + (m + n) * shape.scale_bytes(k)
        in_l1 = min(shape.l1 // 2 // each, ceil_div(problem.batch, cores))
        in_l1 = min(in_l1, 8) if a + b > 8192 else in_l1
        if in_l1 < 2:
            return None
        busiest = ceil_div(ceil_div(problem.batch, in_l1), cores) * in_l1
        if not in_l0 and problem.batch / cores < 0.8 * busiest:
            return None
    choice = {"iter_batch_l1": in_l1, "l1_m": m, "l1_n": n, "l1_k": k}
    if in_l0:
        choice |= {"iter_batch_l0": min(in_l0, in_l1), "base_m": m, "base_n": n, "base_k": k}
    else:
        choice |= {"base_m": min(m, 128), "base_n": min(n, 256)}
    row = shape.bytes(shape.n)
    if row > 256 and row % 256 and shape.hw.paths.l0c_to_ub:
        return choice | {"output": "ub"}
    return choice
