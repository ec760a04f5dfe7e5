"""Results that change only on purpose. `python tests/golden/refresh.py` renews them."""

import pytest
from golden.refresh import cases, timed, tuned


@pytest.mark.parametrize("case", cases("cycles"))
def test_cycles_and_bytes_are_as_recorded(case):
    assert timed(case) == case["result"]


@pytest.mark.parametrize("case", cases("gains"))
def test_the_tuner_gains_no_less_than_recorded(case):
    found, recorded = tuned(case), case["result"]
    assert found["default_cycles"] == recorded["default_cycles"]
    assert found["best_cycles"] <= recorded["best_cycles"]
