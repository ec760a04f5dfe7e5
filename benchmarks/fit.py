"""Refit the bundled specs to the published timings, or measure how well a fit generalises.

python benchmarks/fit.py            rewrites the fitted values in configs/
python benchmarks/fit.py --left-out prints the errors with each family left out of the fit in turn
"""

import re
import sys
from pathlib import Path

import numpy as np

from perfmodel.accuracy.calibrate import calibrate
from perfmodel.accuracy.fitting import Fit
from perfmodel.accuracy.measured import predict_files
from perfmodel.accuracy.predictor import Predictor
from perfmodel.accuracy.validate import summarise
from perfmodel.files import bundled
from perfmodel.formats.measurements import published_files

ROUNDS = 6


def rewrite(spec: str, key: str, value: str) -> None:
    """Replace one value in place, keeping the file's comments and layout."""
    path = bundled("configs") / f"{spec}.yaml"
    *sections, leaf = key.split(".")
    before = "".join(rf"^{'  ' * depth}{name}:\n.*?" for depth, name in enumerate(sections))
    pattern = rf"({before}^{'  ' * len(sections)}{leaf}: \{{value: )[^,]+"
    text, count = re.subn(pattern, rf"\g<1>{value}", path.read_text(), count=1, flags=re.M | re.S)
    assert count == 1, key
    path.write_text(text)


def refit(path: Path) -> None:
    result = calibrate(path, rounds=ROUNDS, from_start=True)
    for value in result.parameters:
        rewrite(value.spec, value.key, value.after)
    print(f"{path.name}: {result.error_before:.1%} before the fit, {result.error_after:.1%} after")


def leave_families_out(path: Path) -> None:
    rows, _, _ = predict_files([path])
    predictor = Predictor(rows, from_start=True)
    Fit(predictor, predictor.everything).solve(ROUNDS)  # measures the slopes that folds share
    families, reports = np.array([row.measurement.family for row in rows]), {}
    for family in dict.fromkeys(families):
        fold = Fit(predictor, np.flatnonzero(families != family))
        position = fold.solve(2 * ROUNDS, explore=False)
        for row in np.flatnonzero(families == family):
            reports[row] = predictor.report(position, row)
    print(summarise(rows, [reports[row] for row in range(len(rows))]))


if __name__ == "__main__":
    for file in published_files():
        (leave_families_out if "--left-out" in sys.argv else refit)(file)
