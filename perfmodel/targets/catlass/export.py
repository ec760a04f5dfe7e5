"""A tiling as CATLASS's types."""

from __future__ import annotations

from perfmodel.kernels.plan import Plan


def using_lines(plan: Plan) -> str:
    t, p, units = plan.tiling, plan.problem, plan.units
    on_950 = plan.hw.paths.l0c_to_ub is not None

    def shape(*sides: int) -> str:
        if on_950:
            return f"Shape<{', '.join(f'Int<{side}>' for side in sides)}>"
        return f"GemmShape<{', '.join(map(str, sides))}>"

    unit_flag, stages = str(t.unit_flag).lower(), (t.l1_buffers, t.l0_buffers, t.l0c_buffers)
    third = t.scale_l1_k // t.l1_k if units.mx else str(p.a_dtype == "hf32").lower()
    a_stages = 1 if t.full_load == "a" else t.l1_buffers
    arguments = f"ArchTag, {unit_flag}, {third}, {t.l0c_buffers}, false, {a_stages}"
    plain = "MmadAscend950FullLoadA" if t.full_load == "a" else "MmadPingpong"
    arguments += f", {t.l1_buffers}, {t.l0_buffers}, {t.l0_buffers}"
    policy = f"{'MmadMx' if units.mx else plain}<{arguments}>"
    if units.per_block:
        policy = f"MmadPingpongPertile<ArchTag, {unit_flag}>"
    elif not on_950 and stages == (2, 2, 1) and p.a_dtype != "hf32":
        policy = f"MmadAtlasA2Pingpong<{unit_flag}>"
    order = "GemmIdentityBlockSwizzle" + "L1FullLoad" * (t.full_load == "a")
    launch = [f"launch on {t.cores_used} cube cores"]
    launch += [f"split-K factor {t.split_k}"] * (t.split_k > 1)
    launch += [f"output through {t.output.upper()}"] * (t.output != "direct")
    launch += [f"L2 bypass: {t.l2_bypass}"] * (t.l2_bypass != "none")
    return "\n".join(
        (
            f"using ArchTag = Arch::{'Ascend950' if on_950 else 'AtlasA2'};",
            f"using L1TileShape = {shape(t.l1_m, t.l1_n, t.l1_k)};",
            f"using L0TileShape = {shape(t.base_m, t.base_n, t.base_k)};",
            f"using DispatchPolicy = Gemm::{policy};",
            f"using BlockScheduler = Gemm::Block::{order}<{t.swizzle_offset}, "
            f"{t.swizzle_direction}>;",
            f"// {'; '.join(launch)}",
        )
    )
