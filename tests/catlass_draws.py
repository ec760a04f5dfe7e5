"""Seeded problems and tilings for each of CATLASS's kernels."""

from dataclasses import replace

from perfmodel import InputError, Matmul, load_hardware
from perfmodel.kernels.catalogue import family_of
from perfmodel.targets.catlass.kernels import CATLASS, KERNELS

CHIPS = {"AtlasA2": "910B2", "Ascend950": "950PR"}


def draw_problem_for(rng, kernel, largest=3000):
    """One that the kernel takes, with its chip."""
    entry = KERNELS[kernel]
    hw, output = load_hardware(CHIPS[entry.arch]), entry.output

    def extent():
        return rng.choice([rng.randint(1, largest), 64 * rng.randint(1, largest // 64)])

    for _ in range(500):
        fields = {name: extent() for name in "mnk"}
        fields |= {name: rng.random() < 0.3 for name in ("trans_a", "trans_b")}
        fields |= {"dtype": rng.choice(entry.inputs), "c_dtype": rng.choice(output.c_dtypes)}
        fields |= {"descale": rng.choice(output.descales), "bias": rng.choice(entry.bias)}
        fields |= {"epilogue": rng.choice(output.epilogues)}
        if entry.kernel == "SmallMatmul":
            fields |= {name: fields[name] % 400 + 1 for name in "mnk"}
        fields["b_format"] = rng.choice(["ND", "ND", "NZ"])
        if "groups" in entry.takes and rng.random() < 0.8:
            axis = entry.takes[-1]
            sizes = [rng.choice([0, extent() // 4]), extent() // 4, extent()]
            fields |= {"groups": sizes, "group_axis": axis, axis: None}
        elif "batches" in entry.takes or rng.random() < 0.1:
            fields |= {"batch": rng.choice([2, 5]), "batch_b": rng.choice([None, 1])}
        try:
            problem = Matmul(**fields)
            if not kernel.unmet_need(family_of(problem, hw)):
                return problem, hw
        except InputError:
            continue
    raise AssertionError(f"{kernel.name} takes no problem")


def draw_plan_for(rng, kernel, largest=3000):
    """A problem and a plan that the kernel can build."""
    alone = replace(CATLASS, kernels=(kernel,))
    for _ in range(300):
        problem, hw = draw_problem_for(rng, kernel, largest)
        units = family_of(problem, hw)
        depth = units.k * rng.choice([1, 2, 3, 4, 8])
        choices = {
            "base_m": range(16, 400, 16),
            "base_n": range(16, 400, 16),
            "base_k": [depth],
            "l1_k": [depth, 2 * depth, 5 * depth, largest // depth * depth + depth],
            "swizzle_offset": [1, 2, 5],
            "swizzle_direction": [0, 1],
            "unit_flag": [False, True],
            "cores_used": [3, 8, 20],
        } | kernel.choices(units)
        share = rng.choice([0.2, 0.6, 1])
        given = {name: rng.choice(v) for name, v in choices.items() if rng.random() < share}
        try:
            return problem, alone.complete(problem, given, hw).plan
        except InputError:
            continue
    raise AssertionError(f"{kernel.name} builds no tiling")
