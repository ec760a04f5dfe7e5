"""Seeded random problems and partial tilings that mix every feature."""

import random

from perfmodel import InputError, Matmul, Tiling
from perfmodel.problem.epilogues import EPILOGUES

WIDE = ["fp16", "bf16", "fp32", "hf32", "int8"]
NARROW = ["fp8_e4m3", "fp8_e5m2", "hif8", "mxfp8", "mxfp8_e5m2", "mxfp4", "mxfp4_e1m2"]
SCHEDULERS = ["row_major", "column_major", "swizzle", "serpentine", "block", "streamk"]
_FIXED_IN_SYRK = ("base_n", "scheduler", "tail_split")


def draw_problem(rng: random.Random, soc: str = "950PR", largest: int = 330) -> Matmul:
    def extent():
        return rng.choice(
            [rng.randint(1, 20), rng.randint(1, largest), 16 * rng.randint(1, largest // 16)]
        )

    def sometimes(chance, *values):
        return rng.choice(values) if rng.random() < chance else None

    is_950 = soc.startswith("950")
    dtype = rng.choice(WIDE + NARROW * is_950)
    fields = {"m": extent(), "n": extent(), "k": extent() * rng.choice([1, 1, 3]), "dtype": dtype}
    fields |= {name: rng.random() < 0.35 for name in ("trans_a", "trans_b", "bias")}
    fields["b_format"] = sometimes(0.25, "NZ")
    descales = ["per_tensor", "per_channel", "per_token"] + ["per_block"] * ("mx" not in dtype)
    fields["descale"] = sometimes(0.7 if dtype in ("int8", *NARROW[:3]) else 0.15, *descales)
    fields["scale_block_m"] = sometimes(0.3 * (fields["descale"] == "per_block"), 128)
    fields["epilogue"] = sometimes(0.4, *EPILOGUES)
    fields["round_first"] = sometimes(0.1, True)
    outputs = ["fp16", "bf16", "fp32", "int8"] + ["mxfp8", "mxfp4", "fp8_e4m3", "hif8"] * is_950
    fields["c_dtype"] = sometimes(0.3, *outputs)
    fields["mx_scale_rule"] = sometimes(0.5, "blas")
    fields["n"] += fields["n"] % 2 * ("glu" in (fields["epilogue"] or ""))
    kind = rng.random()
    if kind < 0.25:
        batch = rng.choice([2, 3, 7, 40, 70])
        small = {name: fields[name] % 48 + 2 for name in "mnk"} if batch > 7 else {}
        fields |= small | {
            "batch": batch,
            "batch_a": sometimes(0.2, 1),
            "batch_b": sometimes(0.3, 1),
        }
    elif kind < 0.45:
        axis = rng.choice("mmk")
        sizes = [rng.choice([0, extent(), extent() // 3]) for _ in range(rng.randint(1, 4))]
        fields |= {"groups": [*sizes, extent()], "group_axis": axis, axis: None}
    return Matmul(**fields)


def quantise_weights(rng: random.Random, problem: Matmul, soc: str = "950PR") -> Matmul:
    """The problem with weights that the vector cores convert, if its other fields allow that."""
    pairs = [(a, b) for a in ("fp16", "bf16") for b in ("int8", "int4")]
    pairs += [("fp16", "mxfp4"), ("bf16", "mxfp4"), *[("mxfp8", "mxfp4")] * 2] * ("950" in soc)
    a, b = rng.choice(pairs)
    fields = {"dtype": a, "a_dtype": a, "b_dtype": b}
    if b != "mxfp4":
        fields["antiquant"] = rng.choice(["per_tensor", "per_channel", "per_group", "per_group"])
        fields["group_size"] = rng.choice([32, 64, 96, 128, 256])
        fields["antiquant_offset"] = rng.random() < 0.5
    try:
        return problem.replace(**fields)
    except InputError:
        return problem


def other_operator(rng: random.Random, problem: Matmul, soc: str = "950PR") -> Matmul:
    """The problem as syrk, with transposed batches, or adding to C; often as two of these."""
    fields = {}
    if "950" in soc and problem.a_type.bits >= 16 and rng.random() < 0.6:
        kept = {name: problem[name] for name in ("m", "k", "batch", "trans_a")}
        factors = {"syrk_beta": rng.choice([0, 1, rng.uniform(-3, 3)])}
        factors["syrk_alpha"] = rng.choice([1, rng.uniform(-3, 3)])
        types = {"dtype": problem.a_dtype, "c_dtype": rng.choice([None, None, "bf16", "fp32"])}
        problem = Matmul(syrk=True, **kept | factors | types)
    elif problem.groups or rng.random() < 0.5:
        fields |= {"accumulate": True, "c_dtype": rng.choice([None, "fp32"])}
    if not problem.groups and (rng.random() < 0.3 or not (fields or problem.syrk)):
        fields["batch"] = problem.batch if problem.batch > 1 else rng.choice([1, 2, 3])
        fields["trans_batch_a"] = rng.random() < 0.7
        fields["trans_batch_c"] = rng.random() < 0.7 or not fields["trans_batch_a"]
    return problem.replace(**fields)


def _schedulers_for(problem: Matmul) -> list[str]:
    if problem.split_on == "m":
        return ["halved", "spread"]
    return ["per_batch"] * (problem.batch > 1)


def draw_tiling(rng: random.Random, problem: Matmul) -> Tiling:
    """Some fields, each legal alone; together they may still be refused."""
    unit_k = 64 if problem.a_type.is_mx else 256 // problem.a_type.bits
    unit_n = (32 if problem.c_type.is_mx else 16) * (1 + problem.function.gated)
    base_m, base_n = 16 * rng.choice([1, 2, 3, 4, 8]), unit_n * rng.choice([1, 2, 3, 4])
    base_k = unit_k * rng.choice([1, 2, 4])
    choices = {
        "base_m": [base_m],
        "base_n": [base_n],
        "base_k": [base_k],
        "l1_k": [base_k, 2 * base_k, 4 * base_k, base_k + unit_k],
        "l1_buffers": [1, 2, 3, 4],
        "l0_buffers": [1, 2],
        "l0c_buffers": [1, 2],
        "unit_flag": [True, False],
        "scheduler": SCHEDULERS + _schedulers_for(problem) * 2,
        "cores_used": [1, 2, 3, 5, 8, 20],
        "tail_split": [True, False],
    }
    rare = {
        "l1_m": [2 * base_m, base_m + 16],
        "l1_n": [2 * base_n],
        "l1_layout": ["packed", "banked"],
        "l1_k_a": [2 * base_k, 3 * base_k, 8 * base_k],
        "l1_k_b": [base_k, 4 * base_k],
        "scale_l1_k": [4 * base_k, 12 * base_k],
        "swizzle_offset": [1, 2, 3],
        "swizzle_direction": [0, 1],
        "full_load": ["a", "b"],
        "split_k": [2, 3],
        "output": ["ub", "gm"],
        "ub_buffers": [1, 2],
        "epilogue_p_tiles": [2, 3],
        "l2_bypass": ["a", "b", "both"],
        "segment_k": [2 * base_k] if problem.c_dtype in ("fp32", "int32") else [0],
        "iter_batch_l1": [2, 3] if problem.batch > 1 else [1],
        "iter_batch_l0": [1, 2] if problem.batch > 1 else [1],
        "fold_batch": [problem.foldable],
        **{name: [1, 2, 3] for name in ("grid_m", "even_m", "even_n")},
        **{name: [1, 1, 2] for name in ("tail_m", "tail_n")},
        "dealing": ["round_robin", "contiguous", "launched"],
        "slicing": ["equal", "equal", "steps", "runs"],
        "preload": ["none", "step", "tile", "serial"],
        "k_shuffle": [True, False],
    }
    if problem.syrk:  # its tiles are square, and dealt in one way
        choices = {name: choices[name] for name in choices if name not in _FIXED_IN_SYRK}
        choices |= {"preload": ["none", "step", "tile"], "k_shuffle": [True, False]}
        rare = {"ub_buffers": [2], "l2_bypass": ["a"]}
    share = rng.choice([0, 0.2, 0.6, 1])
    fields = {name: rng.choice(values) for name, values in choices.items() if rng.random() < share}
    fields |= {
        name: rng.choice(values) for name, values in rare.items() if rng.random() < share / 5
    }
    return Tiling(**fields)
