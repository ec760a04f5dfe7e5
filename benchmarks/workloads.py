"""Problems and files of two sizes, drawn from a seed. Files are written to the current folder."""

import csv
import json
import random
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import perfmodel
from perfmodel import Matmul
from perfmodel.files import bundled

# Projections of Llama 3, Qwen3 and DeepSeek-V3, as (n, k).
WEIGHTS = [
    *((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (10240, 5120), (5120, 8192)),
    *((2112, 7168), (24576, 1536), (7168, 2048), (4096, 7168)),
]
TYPES = [
    {"dtype": "bf16", "trans_b": True},
    {"dtype": "int8", "descale": "per_token", "c_dtype": "bf16", "b_format": "NZ"},
    {"dtype": "mxfp8", "trans_b": True},
]


def write_csv(name: str, header: str, rows: Iterable[Iterable[object]]) -> str:
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return name


def mixed_shapes(name: str, rng: random.Random, count: int, largest: int) -> str:
    sides, types = (largest // 2, largest, largest), ["fp16", "bf16", "int8", "mxfp8"]
    rows = ([*(rng.randint(1, side) for side in sides), rng.choice(types)] for _ in range(count))
    return write_csv(name, "m n k dtype", rows)


class Workload:
    """What one feature runs on. Each feature has its own, so its inputs do not depend on others."""

    def __init__(self, seed: int, large: bool) -> None:
        self.rng, self.large = random.Random(seed), large

    def pick(self, small: Any, large: Any) -> Any:
        return large if self.large else small

    def shape(self, most: int = 8192, unit: int = 1) -> dict:
        """Small sides are up to 512, and large ones from half of `most` up."""
        low, high = self.pick((unit, 512), (most // 2, most))
        return {side: self.rng.randint(low // unit, high // unit) * unit for side in "mnk"}

    def experts(self) -> dict:
        rows = [round(self.rng.expovariate(1 / 128)) + 1 for _ in range(self.pick(8, 256))]
        return self.shape(unit=128) | {"m": None, "groups": ",".join(map(str, rows))}

    def shapes(self, small: int, large: int) -> str:
        return mixed_shapes("shapes.csv", self.rng, self.pick(small, large), self.pick(512, 8192))

    @cached_property
    def results(self) -> tuple[list, str]:
        """A sweep's, and their file."""
        shapes = mixed_shapes("shapes.csv", self.rng, self.pick(20, 2000), 1024)
        return perfmodel.sweep(shapes, out="results.csv"), "results.csv"

    def model(self) -> str:
        """A small dense model, or a large one with experts."""
        heads = self.rng.choice(self.pick((8, 16), (64, 128)))
        config = {
            "model_type": self.pick("qwen3", "qwen3_moe"),
            "num_hidden_layers": self.rng.randint(*self.pick((12, 28), (60, 94))),
            "hidden_size": 64 * heads,
            "intermediate_size": 192 * heads,
            "num_attention_heads": heads,
            "num_key_value_heads": 8,
            "vocab_size": self.rng.randint(100_000, 160_000),
        }
        experts = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 1536}
        Path("config.json").write_text(json.dumps(config | self.pick({}, experts)))
        return "config.json"

    def cases(self) -> str:
        rows = ([f"case_{n}", *self.shape(1536).values(), "float16"] for n in range(4))
        return write_csv("cases.csv", "casename m n k dtype", rows)

    def hivm(self) -> str:
        problems = (Matmul(**self.shape()) for _ in range(self.pick(1, 100)))
        texts = (perfmodel.export(perfmodel.simulate(p, target="hivm"), "hivm") for p in problems)
        functions = (text.replace("@matmul", f"@matmul_{n}") for n, text in enumerate(texts))
        Path("module.mlir").write_text("\n".join(functions), "utf-8")
        return "module.mlir"

    def timings(self, small: int, large: int) -> str:
        """Some of those that were published for the 910."""
        header, *rows = (bundled("benchmarks/silicon") / "ascend910.csv").read_text().splitlines()
        some = self.rng.sample(rows, self.pick(small, large))
        Path("timings.csv").write_text("\n".join([header, *some]))
        return "timings.csv"

    def _made_up(self) -> Iterable[tuple[int, int, int, float]]:
        """Shapes, each with a time that only has to be plausible."""
        for _ in range(self.pick(10, 500)):
            m, n, k = self.shape(4096, 16).values()
            yield m, n, k, round(5 + m * n * k / 1e8, 2)

    def profile(self) -> str:
        rows = (
            [
                "mm",
                "MatMulV3",
                time,
                f'"{m},{k};{k},{n}"',
                "FLOAT16;FLOAT16",
                f'"{m},{n}"',
                "FLOAT16",
            ]
            for m, n, k, time in self._made_up()
        )
        names = "Input_Shapes Input_Data_Types Output_Shapes Output_Data_Types"
        return write_csv("kernel_details.csv", f"Name Type Duration(us) {names}", rows)

    def tuner_results(self) -> str:
        kernel = f"catlass_gemm_00_basic_matmul{'_fp16xRowMajor' * 3}_128x256x256_128x256x64"
        rows = (
            [number, time, "Gemm", f"{kernel}_swizzle3x0", m, n, k]
            for number, (m, n, k, time) in enumerate(self._made_up(), 1)
        )
        return write_csv("tuner.csv", "case_id task_duration(us) operation description m n k", rows)
