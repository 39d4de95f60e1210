"""Projects and model files that release 0.1.0 wrote, against what that release answered."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scenes import mistakes

from napari_activeloc import ActiveLocError, Box, Project
from napari_activeloc.detectors import detector_class

FIXTURES = Path(__file__).parent.parent / "fixtures" / "format-1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))
DETECTORS = {"hough": "hough", "two-stage": "hough", "lsvm": "lsvm", "pretrained": "pretrained"}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format 1")
    with tarfile.open(FIXTURES / "projects.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def old_file(unpacked, tmp_path):
    shutil.copytree(FIXTURES / "images", tmp_path / "images")

    def copy(name):
        if reason := detector_class(DETECTORS.get(Path(name).stem, "hough")).unavailable():
            pytest.skip(reason)
        return Path(shutil.copy(unpacked / name, tmp_path))

    return copy


def rows(boxes):
    def rounded(value):
        return round(value, 6) if isinstance(value, float) else value

    return [[rounded(each) for each in (*b.edges, b.label, b.score, b.unsure, b.origin)] for b in boxes]


def assert_same_work(project, expected):
    frames = range(len(project))
    assert [each._asdict() for each in project.classes] == expected["classes"]
    assert [rows(project.boxes(frame)) for frame in frames] == expected["boxes"]
    assert [rows(project.rejected(frame)) for frame in frames] == expected["rejected"]
    assert [project.state(frame) for frame in frames] == expected["states"]


def assert_same_detections(project, expected):
    found = project.detect(project.image(EXPECTED["detected_frame"]))
    strong = [row for row in expected if row[5] > 0.3]
    assert strong
    assert np.array([[*box.edges, box.score] for box in found[: len(strong)]]) == pytest.approx(
        np.array([[*row[:4], row[5]] for row in strong]), abs=0.02
    )


def format_of(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_work_notes_and_links_are_kept(old_file):
    expected = EXPECTED["hough.activeloc"]
    with Project.open(old_file("hough.activeloc")) as project:
        assert_same_work(project, expected)
        assert project.settings.model_dump(mode="json").items() >= expected["settings"].items()
        assert [region.tolist() for region in project.counts.regions] == expected["regions"]
        assert project.counts.index._asdict() == expected["index"]
        assert project.audit.result().audited == expected["audit"]["audited"]
        assert project.audit.next_frame() == expected["audit_next_frame"]
        table = project.counts.table()
        assert [(row.status, row.condition) for row in table] == [
            (row["status"], row["condition"]) for row in expected["counts"]
        ]
        assert [row.count for row in table] == pytest.approx(
            [row["count"] for row in expected["counts"]], abs=0.3
        )
        assert sorted(event[:3] for event in project.tracks.events()) == sorted(
            (event["label"], event["first_frame"], event["last_frame"]) for event in expected["events"]
        )
        for frame, predicted in enumerate(expected["predicted"]):
            assert mistakes(project.predicted(frame), [Box(*row[:4]) for row in predicted]) == 0
    assert format_of(project.path) == 3


def test_the_whole_history_can_be_redone_and_undone(old_file):
    expected = EXPECTED["hough.activeloc"]
    with Project.open(old_file("hough.activeloc")) as project:
        assert [change._asdict() for change in iter(project.redo, None)] == expected["redo"]
        assert_same_work(project, expected["after_redo"])
        for step in expected["undo"]:
            assert project.undo() == (step["description"], step["frames"])
            assert project.classes.names == step["classes_after"]
            assert [len(project.boxes(frame)) for frame in range(len(project))] == step["boxes_after"]
            assert project.checked_frames() == step["checked_after"]
        assert project.undo() is None


@pytest.mark.parametrize("name", [*DETECTORS, "started"])
def test_a_saved_model_is_used_as_it_is_and_goes_on_learning(old_file, name, monkeypatch):
    expected = EXPECTED[f"{name}.activeloc"]
    with Project.open(old_file(f"{name}.activeloc")) as project:
        with monkeypatch.context() as patch:
            patch.delattr("napari_activeloc.learning.lessons.StepFitter.fit")
            assert_same_detections(project, expected["detect"])
        truth = [[Box(*row[:5]) for row in boxes if row[4] == "disc"] for boxes in EXPECTED["truth"]]
        project.add(10, truth[10][0])
        assert mistakes([box for box in project.propose(11) if box.label == "disc"], truth[11]) == 0


@pytest.mark.parametrize("name", DETECTORS)
def test_a_model_file_detects_as_it_did(old_file, name, tmp_path):
    model = old_file(f"{name}.safetensors")
    with Project.create(tmp_path / "new", tmp_path / "images", start_from=model) as project:
        assert_same_detections(project, EXPECTED[model.name]["detect"])


def test_reading_leaves_the_file_as_it_is(old_file):
    path = old_file("hough.activeloc")
    content = path.read_bytes()
    with Project.open(path, read_only=True) as project:
        assert_same_work(project, EXPECTED["hough.activeloc"])
        assert project.predicted(11)
    assert path.read_bytes() == content


def test_a_migration_that_fails_leaves_the_file_as_it_is(old_file, monkeypatch):
    def full_disk(record):
        raise sqlite3.OperationalError("database or disk is full")

    path = old_file("hough.activeloc")
    content = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("napari_activeloc.store.migrations.format_1._step_record", full_disk)
        with pytest.raises(ActiveLocError, match="disk is full"):
            Project.open(path)
    assert path.read_bytes() == content
    with Project.open(path) as project:
        assert_same_work(project, EXPECTED["hough.activeloc"])
