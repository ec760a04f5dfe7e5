"""Problems and tilings as values."""

import copy
import pickle

import pytest

from perfmodel import Matmul, Tiling


def test_fields_cannot_change():
    problem = Matmul(m=1, n=2, k=3)
    for name in ("m", "a_type", "other"):
        with pytest.raises(AttributeError, match="use replace"):
            setattr(problem, name, 4)
    problem.given()["m"] = 4
    assert problem.given() == {"m": 1, "n": 2, "k": 3}


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_knows_which_fields_were_given(again):
    problem, tiling = Matmul(m=1, n=2, k=3, dtype="w8a8"), Tiling(base_m=16, base_n=None)
    assert again(problem) == problem and again(problem).a_type.name == "int8"
    assert again(problem).given() == {"m": 1, "n": 2, "k": 3, "dtype": "int8"}
    assert again(tiling).given() == {"base_m": 16}


def test_fields_print_and_list_all_their_values():
    tiling = Tiling(base_n=32)
    assert str(tiling).startswith("base_m=None base_n=32 ") and repr(tiling) == "Tiling(base_n=32)"
    assert dict(tiling) == dict(iter(tiling)) == dict.fromkeys(Tiling.model_fields) | {"base_n": 32}


def test_a_subclass_adds_fields():
    class Labelled(Matmul):
        label: str = "none"

    problem = Labelled(m="1", n=2, k=3, label="head")
    assert (problem.m, problem.label, problem.replace(label=None).label) == (1, "head", "none")
    assert "label" not in Matmul.model_fields
