import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from perfmodel.cli.main import run

ROOT = Path(__file__).parents[1]
settings.register_profile("quick", max_examples=150, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def shared():
    """Other people's files, which are not part of the project."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the vendor's files are not beside the checkout")
    return folder


@pytest.fixture
def examples():
    return ROOT / "docs" / "examples"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def call(line, *arguments, status=0):
        capsys.readouterr()
        code = run([*line.split(), *map(str, arguments)])
        out, err = capsys.readouterr()
        assert code == status, err + out
        document = json.loads(out) if "--json" in line and status != 2 else None
        return SimpleNamespace(out=out, err=err, json=document)

    return call
