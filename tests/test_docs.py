"""The docs build without a warning, and their examples run."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from scenes import mistakes

from napari_activeloc import Project
from napari_activeloc.cli import main
from napari_activeloc.detectors import ENTRY_POINTS

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs").glob("*.md"))
ONLY_PARSED = ("annotate", "collect", "street")
"""These need a person, the internet or the reader's own video."""


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def test_the_site_builds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or blocks(page, "console")],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, trained, truth, tmp_path, monkeypatch):
    """In a folder with `images`, their `truth.csv`, and `cells.activeloc` with two frames checked."""
    with Project.create(tmp_path / "all", tmp_path / "images") as labelled:
        for frame, boxes in enumerate(truth):
            labelled.commit(frame, boxes)
        labelled.export(tmp_path / "truth.csv")
    trained.learn()
    trained.close()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "street.mp4").touch()
    (tmp_path / "street.mp4.activeloc").touch()
    exec("\n".join(blocks(page, "python")), {})
    for line in "".join(blocks(page, "console")).splitlines():
        _, name, *arguments = shlex.split(line)
        if any(word in line for word in ONLY_PARSED):
            main.get_command(click.Context(main), name).make_context(name, arguments)
        else:
            result = CliRunner().invoke(main, [name, *arguments], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}: {result.output}"


def test_the_example_detector_joins_through_its_entry_point(trained, truth, tmp_path, monkeypatch):
    (tmp_path / "my_package.py").write_text(*blocks(ROOT / "docs" / "own-detector.md", "python"))
    (about := tmp_path / "my_package-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[{ENTRY_POINTS}]\ntemplate = my_package:Template\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "template" in entry_points(group=ENTRY_POINTS).names
    trained.configure(detector="template")
    proposals = trained.propose(2)
    assert mistakes(proposals, truth[2]) == 0
    trained.close()
    with Project.open(trained.path) as project:
        assert project.propose(2) == proposals
