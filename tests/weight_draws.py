"""Random problems with quantised weights. Most have a kernel in the vendor's library."""

from perfmodel import Matmul


def draw_weights(rng, largest=8192):
    def extent(most, least):
        size = int(2 ** rng.uniform(0, most.bit_length() - 1))
        return max(size - size % rng.choice([least, 64, 256]), least)

    fields = {"m": extent(largest // 2, 1), "n": extent(largest, 8), "k": extent(largest, 32)}
    fields |= {"a_dtype": rng.choice(["fp16", "bf16"]), "trans_b": rng.random() < 0.5}
    fields |= {"bias": rng.random() < 0.3, "b_format": rng.choice(["ND"] * 3 + ["NZ"])}
    kind = rng.choice(["per_tensor", "per_channel", "per_channel", "per_group", "mx", "a8w4"])
    if kind == "a8w4":
        fields |= {"a_dtype": "mxfp8", "trans_b": True}
    if kind in ("mx", "a8w4"):
        return Matmul(**fields, b_dtype="mxfp4")
    fields |= {"group_size": rng.choice([32, 64, 128, 256])} if kind == "per_group" else {}
    fields |= {"b_dtype": rng.choice(["int8", "int4"]), "antiquant_offset": rng.random() < 0.5}
    return Matmul(**fields, antiquant=kind)
