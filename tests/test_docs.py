"""The manual's examples run, and print what the manual shows. So do the last release's."""

import re
import shlex
import sys
from pathlib import Path

import click
import pytest

import perfmodel
from perfmodel import Matmul, Tiling, load_hardware
from perfmodel.cli.main import perfmodel as cli_commands
from perfmodel.problem.vocabulary import FIELDS

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "stored" / "release_0_2" / "manual.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), RELEASED]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, cli, capsys, tmp_path, monkeypatch):
    (tmp_path / "docs").symlink_to((page.parent if page == RELEASED else ROOT) / "docs")
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    monkeypatch.delitem(sys.modules, "own_kernel", raising=False)  # each manual has its own
    monkeypatch.syspath_prepend(tmp_path)  # so that what an example adds to the path is undone
    names, printed, text = {}, None, page.read_text("utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "sh":
            lines = [shlex.split(line) for line in block.replace("\\\n", " ").splitlines()]
            printed = "".join(cli("", *line[1:]).out for line in lines if line[0] == "perfmodel")
        elif language == "python":
            exec(block, names)
            printed = capsys.readouterr().out
        elif language == "yaml":
            (tmp_path / "spec.yaml").write_text(block)
            assert load_hardware(tmp_path / "spec.yaml").cores.cube == 28
        elif language == "text" and printed:
            for line in block.splitlines():
                assert re.search(re.escape(line).replace("…", ".*"), printed), line
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), (target, anchor)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_command_s_own_flags_are_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES[:-1])
    for command in cli_commands.commands.values():
        for flag in command.params:
            if isinstance(flag, click.Option) and flag.name not in FIELDS:
                assert any(name in manual for name in flag.opts), (command.name, flag.name)


def test_every_public_name_is_in_the_manual():
    def mentioned(page):
        return set(re.findall(r"\w+", (ROOT / "docs" / page).read_text("utf-8")))

    assert {*Matmul.model_fields, *Tiling.model_fields} <= mentioned("fields.md")
    assert set(perfmodel.simulate(Matmul(m=1, n=1, k=1)).to_dict()) <= mentioned("fields.md")
    assert set(perfmodel.__all__) <= mentioned("python.md")
    keys = (key.split(".") for key in load_hardware().entries)
    assert {key[1] for key in keys if len(key) == 2 and key[0] in ("l2", "hbm")} <= mentioned(
        "spec.md"
    )
