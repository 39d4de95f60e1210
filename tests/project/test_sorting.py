"""Splitting a class, and sorting its objects through pages of crops."""

from dataclasses import replace

import pytest
from scenes import saved, scenes

from napari_activeloc import ActiveLocError, Box, Project

IMAGES, TRUTH = scenes(6, count=6, rings=3, label="disc")
CLASSES = {(frame, box.edges): box.label for frame, boxes in enumerate(TRUTH) for box in boxes}


@pytest.fixture
def boxed(tmp_path):
    with Project.create(tmp_path / "p", saved(tmp_path / "images", IMAGES), detector="hough") as project:
        for frame, boxes in enumerate(TRUTH):
            project.commit(frame, [replace(box, label="cell") for box in boxes])
        yield project


def sort_page(project, count=16):
    with project.grouped("sort a page"):
        for question in project.questions.unsorted(count):
            project.questions.sort(question, CLASSES[question.frame, question.box.edges])


def labels_of(project):
    rows = project.objects.table().itertuples()
    return {(row.frame, (row.x_min, row.y_min, row.x_max, row.y_max)): row.label for row in rows}


def test_one_page_sorts_the_rest_and_the_interval_closes_with_the_last(boxed):
    ids = boxed.objects.table().id.tolist()
    boxed.classes.split("cell", ["disc", "ring"])
    assert (boxed.classes.names, len(boxed.checked_frames())) == (["disc", "ring"], 6)
    assert boxed.counts.total("ring").high >= 18
    sort_page(boxed)
    assert (labels_of(boxed), boxed.objects.table().id.tolist()) == (CLASSES, ids)
    total = boxed.counts.total("ring")
    assert total.low < total.value == 18 < total.high
    share = boxed.counts.summary()[0].values["ring (%)"]
    assert share.low < share.value == pytest.approx(100 / 3)
    sort_page(boxed, 100)
    assert (boxed.questions.unsorted(5), tuple(boxed.counts.total("ring"))) == ([], (18, 18, 18))


def test_undo_takes_back_a_page_with_its_guesses_and_then_the_split(boxed):
    boxed.classes.split("cell", ["disc", "ring"])
    sort_page(boxed)
    assert labels_of(boxed) == CLASSES
    boxed.undo()
    assert set(labels_of(boxed).values()) == {"disc"}
    boxed.undo()
    assert set(labels_of(boxed).values()) == {"cell"}
    boxed.redo()
    boxed.redo()
    boxed.close()
    with Project.open(boxed.path, read_only=True) as again:
        assert labels_of(again) == CLASSES


def test_a_guessed_class_is_exported_only_as_a_prediction(boxed, tmp_path):
    boxed.classes.split("cell", ["disc", "ring"])
    sort_page(boxed)
    assert boxed.export(tmp_path / "own.csv").boxes == 16
    assert boxed.export(tmp_path / "all.csv", predictions=True).boxes == len(CLASSES)
    assert boxed.export(tmp_path / "set.json").frames == 0


def test_the_detectors_objects_keep_their_places_too(tmp_path):
    with Project.create(tmp_path / "p", saved(tmp_path / "images", IMAGES), detector="hough") as project:
        for frame in range(3):
            project.commit(frame, [replace(box, label="cell") for box in TRUTH[frame]])
        project.predict()
        before = set(labels_of(project))
        project.classes.split("cell", ["disc", "ring"])
        assert len(project.questions.unsorted(1000)) == len(before)
        assert set(labels_of(project)) >= before
        assert len(labels_of(project)) <= len(before) + 2


def test_a_gate_makes_a_class_of_some_objects(boxed):
    table = boxed.objects.table(measure=True)
    boxed.classes.gate("cell", "small", table.id[table.area_px < 250])
    assert boxed.counts.total("small").value == (table.area_px < 250).sum() > 0
    assert len(boxed.checked_frames()) == 6


@pytest.mark.parametrize(("names", "cause"), [(["one"], "at least two"), (["one", " "], "needs a name")])
def test_a_split_that_is_refused_changes_nothing(boxed, names, cause):
    with pytest.raises(ActiveLocError, match=cause):
        boxed.classes.split("cell", names)
    assert boxed.classes.names == ["cell"]


def test_an_unsure_prediction_survives_a_split(boxed):
    store = boxed._store
    with boxed.grouped("import"):
        predicted = Box(20, 1, 29, 9, "cell", 0.5, unsure=True, origin="predicted")
        store.annotations.add_boxes(store.frame_index.id(0), [predicted])
    boxed.classes.split("cell", ["disc", "ring"])
    assert [box.label for box in store.work(0).imported_predictions] == ["disc"]
