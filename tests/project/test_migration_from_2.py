"""Projects and a model file of format 2, against what the release that wrote them answered."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from scenes import mistakes

from napari_activeloc import Box, Project
from napari_activeloc.boxes import edges_of
from napari_activeloc.core.working_area import WorkingArea
from napari_activeloc.detectors import detector_class
from napari_activeloc.learning.lessons import StepFitter

ARCHIVE = Path(__file__).parent.parent / "fixtures" / "format-2" / "projects.tar.xz"
NAMES = ["plate", "movie", "stacks", "network"]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format 2")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def old(unpacked, tmp_path):
    return Path(shutil.copytree(unpacked, tmp_path / "copy"))


def expected_of(folder, name):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))[name]


def as_json(value):
    return json.loads(json.dumps(value))


def assert_same_work(project, expected):
    frames = range(len(project))
    assert project.classes.names == expected["classes"]
    assert as_json([[(*b.bounds, b.label) for b in project.boxes(f)] for f in frames]) == expected["boxes"]
    assert as_json([[box.bounds for box in project.rejected(f)] for f in frames]) == expected["rejected"]
    assert [project.state(frame) for frame in frames] == expected["states"]
    assert as_json([project.checked_regions(frame) for frame in frames]) == expected["checked_regions"]


def predicted_before(project, expected, frame):
    """Counting regions hid no proposal then, and as areas they do."""
    boxes = [Box(**box) for box in expected["predicted"][frame]]
    is_inside = project.areas.working(frame).holds(edges_of(boxes))
    return [box for box, inside in zip(boxes, is_inside, strict=True) if inside]


@pytest.mark.parametrize("name", NAMES)
def test_the_work_and_its_whole_history_are_kept(old, name):
    expected = expected_of(old, name)
    with Project.open(old / f"{name}.activeloc") as project:
        assert_same_work(project, expected["work"])
        for frame, boxes in enumerate(expected["boxes"]):
            assert [(b.id, b.track, b.origin) for b in project.boxes(frame)] == [
                (box["id"], box["track"], box["origin"]) for box in boxes
            ]
        list(iter(project.redo, None))
        for description, work in expected["undo"]:
            assert project.undo().description == description
            assert_same_work(project, work)
        assert project.undo() is None


def test_counting_regions_narrow_the_areas_as_they_did_in_every_state(old):
    expected = expected_of(old, "plate")
    points = np.tile(np.random.default_rng(0).uniform(0, [96, 72], (500, 2)), 2)

    def counted_before(regions):
        return WorkingArea(tuple(tuple(map(tuple, each)) for each in regions)).holds(points)

    with Project.open(old / "plate.activeloc") as project:
        for frame in (0, 3):
            outlines = [
                (tuple(map(tuple, outline)), ignored) for outline, ignored, _ in expected["areas"][frame]
            ]
            area = WorkingArea(
                *(tuple(each for each, ignored in outlines if ignored == kind) for kind in (0, 1))
            )
            wanted = area.holds(points) & counted_before(expected["work"]["regions"])
            assert np.array_equal(project.areas.working(frame).holds(points), wanted)
        list(iter(project.redo, None))
        for _, work in expected["undo"][:-1]:
            project.undo()
            wanted = counted_before(work["regions"]) & (points[:, 1] < 64)
            assert np.array_equal(project.areas.working(0).holds(points), wanted)


def test_the_audit_the_conditions_and_the_counts_are_kept(old):
    expected = expected_of(old, "plate")
    with Project.open(old / "plate.activeloc") as project:
        assert [project.audit.result().audited, project.audit.next_frame()] == expected["audit"]
        table = project.counts.table()
        assert [[row.status, row.condition] for row in table] == [row[:2] for row in expected["counts"]]
        for row, (*_, count) in zip(table, expected["counts"], strict=True):
            assert row.count == count if row.status == "checked" else row.low <= count <= row.high
        assert project.counts.results().index.value == pytest.approx(expected["index"][0], abs=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_predictions_are_there_at_once_and_the_saved_models_renew_them(old, name, monkeypatch):
    expected = expected_of(old, name)
    fit = StepFitter.fit

    def only_the_draft_in_hand(self, model, taught, batch, progress):
        assert not any(each.complete for each in batch)
        return fit(self, model, taught, batch, progress)

    monkeypatch.setattr(StepFitter, "fit", only_the_draft_in_hand)
    with Project.open(old / f"{name}.activeloc") as project:
        for wait in (False, True):
            for frame in range(len(project)):
                assert (
                    mistakes(project.predicted(frame, wait), predicted_before(project, expected, frame)) == 0
                )
        if name == "movie":
            assert as_json([event[:3] for event in project.tracks.events()]) == expected["events"]


@pytest.mark.parametrize("has_network", [True, False])
def test_a_model_file_with_a_network_detects_with_it_or_with_its_forest(old, has_network, request):
    if not has_network:
        request.getfixturevalue("offline")
    elif reason := detector_class("pretrained").unavailable():
        pytest.skip(reason)
    with Project.create(old / "new", old / "rare", start_from=old / "network.safetensors") as project:
        assert mistakes(project.propose(4), predicted_before(project, expected_of(old, "network"), 4)) == 0
        assert ("pretrained" in project.detector_status().proposing["object"]) == has_network
