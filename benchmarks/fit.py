"""Fit the bundled specs to the published timings, and measure how well a fit generalises.

It rewrites the fitted values and the margins in configs/. The matmuls set the values whose source
is `fitted`. Another kind of kernel builds on those, and sets the values marked `fitted: KIND`,
and the factor by which its range is wider. Collectives have only that factor.
"""

import argparse
import re
from itertools import chain

import numpy as np

from perfmodel.accuracy.fitting import Fit
from perfmodel.accuracy.margins import fit_factor, fit_margins
from perfmodel.accuracy.measured import Measured, predict_files
from perfmodel.accuracy.predictor import Predictor
from perfmodel.accuracy.validate import summarise
from perfmodel.files import bundled
from perfmodel.machine.loader import load_hardware

ROUNDS = 8


def rewrite(spec: str, key: str, value: str) -> None:
    """Replace one value in place, keeping the file's comments and layout."""
    path = bundled("configs") / f"{spec}.yaml"
    *sections, leaf = key.split(".")
    before = "".join(rf"^{'  ' * depth}{name}:\n.*?" for depth, name in enumerate(sections))
    pattern = rf"({before}^{'  ' * len(sections)}{leaf}: \{{value: )[^,]+"
    text, count = re.subn(pattern, rf"\g<1>{value}", path.read_text(), count=1, flags=re.M | re.S)
    assert count == 1, key
    path.write_text(text)


def leave_families_out(predictor: Predictor) -> list[list[Measured]]:
    """Each family, as a fit to all the others predicts it."""
    names = np.array([row.measurement.family for row in predictor.rows])
    families = []
    for name in dict.fromkeys(names):
        position = Fit(predictor, np.flatnonzero(names != name)).solve(2 * ROUNDS, explore=False)
        families.append(
            [predictor.predicted(position, row) for row in np.flatnonzero(names == name)]
        )
    return families


def margins_from(rows: list[Measured], chip: str) -> dict[str, str]:
    return (fit_margins if rows[0].kind == "matmul" else fit_factor)(rows, load_hardware(chip))


def with_others_margins(families: list[list[Measured]], chip: str) -> list[Measured]:
    """Each family's rows, with margins from the errors on the other families."""
    rows = []
    for family in families:
        others = [row for other in families if other is not family for row in other]
        margins = margins_from(others, chip)
        rows += [row.retimed(margins) for row in family]
    return rows


def show(title: str, rows: list[Measured]) -> None:
    print(f"\n{title}\n\n{summarise(rows)}", flush=True)


def main(chips: list[str], kind: str, writes: bool) -> None:
    published, failed, _ = predict_files([])
    assert not failed, failed
    published = [row for row in published if row.kind == kind]
    source = "fitted" if kind == "matmul" else f"fitted: {kind}"
    for chip in chips or dict.fromkeys(row.generation for row in published):
        rows = [row for row in published if row.generation == chip]
        predictor = Predictor(rows, from_start=True, source=source)
        position = Fit(predictor, predictor.everything).solve(ROUNDS)
        families = leave_families_out(predictor)
        if writes:
            for parameter, x in zip(predictor.parameters, position, strict=True):
                rewrite(parameter.owner, parameter.key, parameter.text(x))
            for key, value in margins_from(list(chain(*families)), chip).items():
                rewrite(chip, key, value)
        else:
            show(f"{chip}: the bundled specs", rows)
        show(f"{chip}: each family left out of the fit", with_others_margins(families, chip))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", nargs="*", help="950PR or 910B1: only rows with its kind of core")
    parser.add_argument("--kind", default="matmul", choices=("matmul", "weight-only", "collective"))
    parser.add_argument("--left-out", action="store_true", help="only print the errors")
    options = parser.parse_args()
    main(options.chips, options.kind, not options.left_out)
