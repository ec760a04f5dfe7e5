"""Rewrite the golden files with what the model gives now: `python tests/golden/refresh.py`.

Each line of a file holds an input and its `result`. To add a case, add a line without a result.
"""

import json
from pathlib import Path

from perfmodel import Matmul, Tiling, simulate, tune

FOLDER = Path(__file__).parent


def timed(case):
    report = simulate(Matmul(**case["problem"]), Tiling(**case["tiling"]), **case["machine"])
    return {key: report[key] for key in ("cycles", "hbm_bytes", "l2_bytes", "instructions")}


def tuned(case):
    found = tune(Matmul(**case["problem"]), **case["options"])
    return {"default_cycles": found.default.cycles, "best_cycles": found.best.cycles}


def cases(name):
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]


def refresh(name, run):
    old = cases(name)
    new = [case | {"result": run(case)} for case in old]
    (FOLDER / f"{name}.jsonl").write_text("".join(json.dumps(case) + "\n" for case in new))
    changed = sum(before != after for before, after in zip(old, new, strict=True))
    print(f"{name}: {changed} of {len(new)} results changed")


if __name__ == "__main__":
    refresh("cycles", timed)
    refresh("gains", tuned)
