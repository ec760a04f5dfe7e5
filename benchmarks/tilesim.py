"""Time one fp16 prediction by TileSim (msopmodeling 1.0.9), and print each call's CPU seconds.

    python benchmarks/tilesim.py event|classic M N K

It has a process of its own because it changes the import path and writes a trace where it runs.
"""

import contextlib
import importlib
import importlib.metadata
import io
import logging
import sys
import tempfile
import time
from pathlib import Path

import yaml

CORES = 32
TILE = {"tm": 128, "tn": 256, "tk0": 64, "tk1": 256}


def spec_with_our_cores(root: Path) -> str:
    """Its spec of the 950, which has 28 cores, with as many as ours."""
    folder = root / "core" / "config" / "arc_config" / "davidV100"
    spec = yaml.safe_load((folder / "davidV100.yaml").read_text(encoding="utf-8"))
    spec |= {key: str(folder / v) for key, v in spec.items() if str(v).endswith(".csv")}
    spec["core_config"] |= {"cube_core_num": CORES, "vec_core_num": 2 * CORES}
    Path("davidV100.yaml").write_text(yaml.safe_dump(spec), encoding="utf-8")
    return str(Path("davidV100.yaml").resolve())


def seconds(mode: str, m: int, n: int, k: int) -> list[float]:
    root = Path(str(importlib.metadata.distribution("msopmodeling").locate_file("tilesim")))
    sys.path.append(str(root))
    logging.basicConfig(handlers=[logging.NullHandler()])
    logging.disable(logging.CRITICAL)
    event = importlib.import_module("api.operator_api.op_latency_predict")
    classic = importlib.import_module("api.operator_api.op_latency_predict_engineering")
    event.init()
    request = {"op_name": "MatMul", "accelerator": spec_with_our_cores(root), "core_num": CORES}
    request |= {"input_shapes": [[m, k], [k, n]], "output_shapes": [[m, n]]}
    request |= {"input_precision": ["FP16", "FP16"], "output_precision": ["FP16"]}
    if mode == "event":
        request |= {"backend_type": "eng", "extra_param": {"tuning_candidates": [TILE]}}
    else:
        request["tiling_config"] = [[["catlass", *TILE.values(), CORES, 1, 0]]]
    times = []
    for _ in range(1 if mode == "event" else 5):
        start = time.process_time()
        answer = (event if mode == "event" else classic).op_latency_predict(dict(request))
        times.append(time.process_time() - start)
        assert "error" not in (answer[0] if isinstance(answer, tuple) else answer), answer
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        with contextlib.redirect_stdout(io.StringIO()):
            result = seconds(sys.argv[1], *map(int, sys.argv[2:]))
        print(*result)
