"""Random problems for the vendor's library: every operator, and shapes that reach every kernel."""

import random
from typing import get_args

from perfmodel import Matmul
from perfmodel.problem.tiling import Scheduler

TYPES = [
    *({"dtype": name} for name in ("fp16", "bf16", "fp32", "hf32")),
    {"dtype": "bf16", "c_dtype": "fp32"},
    *({"dtype": "fp16", "epilogue": name} for name in ("relu", "gelu", "gelu_erf", "add", "mul")),
    *({"dtype": name} for name in ("int8", "fp8", "mxfp8", "mxfp4")),
    *(
        {"dtype": name, "descale": descale, "c_dtype": "bf16"}
        for name in ("int8", "fp8")
        for descale in ("per_tensor", "per_channel", "per_token", "per_block")
    ),
    {"dtype": "hif8", "descale": "per_block", "scale_block_m": 128},
    {"dtype": "mxfp8", "epilogue": "gelu", "c_dtype": "mxfp8", "b_format": "NZ"},
]


def draw_problem(rng: random.Random, largest: int = 4096) -> Matmul:
    """Most have a kernel in the library, and some do not."""

    def extent(most):
        size = int(2 ** rng.uniform(3, most.bit_length() - 1))
        return max(size - size % rng.choice([2, 2, 16, 128, 256]), rng.choice([2, 16, 64]))

    form = rng.choice(["plain"] * 3 + ["deep", "wide", "tall", "batch", "small batches", "groups"])
    most = {
        "deep": (256, 512, 8 * largest),
        "wide": (128, 8 * largest, 1024),
        "tall": (8 * largest, 512, 512),
        "batch": (512, 1024, 8192),
        "small batches": (64, 64, 128),
    }.get(form, (largest,) * 3)
    fields = dict(zip("mnk", map(extent, most), strict=True))
    fields |= {"trans_a": rng.random() < 0.2, "trans_b": rng.random() < 0.5}
    fields |= {"bias": rng.random() < 0.2, "b_format": rng.choice(["ND"] * 3 + ["NZ"])}
    if "batch" in form:
        fields["batch"] = rng.choice([2, 3, 8] if form == "batch" else [48, 128, 300])
        fields |= rng.choice([{}, {}, {"batch_a": 1}, {"batch_b": 1}])
    if form == "groups":
        axis = rng.choice("mmmk")
        del fields[axis]
        sizes = [rng.choice([0, 16, 16, 40, 128, 300]) for _ in range(rng.choice([0, 3, 15]))]
        fields |= {"groups": [*sizes, 64], "group_axis": axis, "trans_a": axis == "k"}
        fields |= {"trans_b": False, "bias": False, "b_format": "ND"} if axis == "k" else {}
    return Matmul(**fields | rng.choice(TYPES))


FIELDS = {
    **dict.fromkeys(("base_m", "base_n", "l1_m", "l1_n"), (16, 32, 64, 96, 128, 256)),
    **dict.fromkeys(("base_k", "segment_k"), (32, 64, 128, 256)),
    **dict.fromkeys(("l1_k", "l1_k_a", "l1_k_b", "scale_l1_k"), (64, 128, 256, 384, 1024)),
    **dict.fromkeys(("l0_buffers", "l0c_buffers", "ub_buffers", "epilogue_p_tiles"), (1, 2)),
    **dict.fromkeys(("tail_m", "tail_n", "even_m", "even_n", "split_k", "grid_m"), (1, 2, 3)),
    **dict.fromkeys(("l1_buffers", "iter_batch_l1", "iter_batch_l0"), (1, 2, 3, 4)),
    **dict.fromkeys(("unit_flag", "k_shuffle", "tail_split", "fold_batch"), (False, True)),
    "scheduler": (*get_args(Scheduler), "streamk"),
    "l1_layout": ("banked", "packed"),
    "swizzle_offset": (2, 4),
    "swizzle_direction": (0, 1),
    "dealing": ("round_robin", "contiguous", "launched"),
    "preload": ("none", "step", "tile", "serial"),
    "slicing": ("equal", "steps"),
    "full_load": ("none", "a", "b"),
    "output": ("direct", "ub", "gm"),
    "l2_bypass": ("none", "a", "b", "both"),
    "cores_used": (1, 7, 16, 32),
}


def draw_fields(rng: random.Random) -> dict:
    """A few of a tiling's fields, whether or not the library has them."""
    return {name: rng.choice(FIELDS[name]) for name in rng.sample(list(FIELDS), rng.randrange(4))}
