"""After any edits, undo, merges, settings and reopening, a result is current or says that it is not."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from scenes import mistakes, scenes

from napari_activeloc import Box, Project
from napari_activeloc.learning.lessons import StepFitter

IMAGES, TRUTH = scenes(4, count=2, rings=2, shape=(64, 96))
QUICK = {"detector": "hough", "parameters": {"trees": 2, "second_stage": False}}
frames = st.integers(0, 3)


class DerivedResults(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.path = Path(self.scratch.name) / "p"
        self.project = Project.create(self.path, IMAGES, ordered=False, **QUICK)
        self.project.commit(0, TRUTH[0])
        self.project.predict()

    def teardown(self):
        self.project.close()
        self.scratch.cleanup()

    @rule(frame=frames, count=st.integers(0, 4))
    def commit(self, frame, count):
        self.project.commit(frame, TRUTH[frame][:count])

    @rule(frame=frames, how=st.sampled_from(["add", "reject"]))
    def answer(self, frame, how):
        getattr(self.project, how)(frame, TRUTH[frame][0])

    @rule(how=st.sampled_from(["undo", "undo", "redo", "learn"]))
    def call(self, how):
        getattr(self.project, how)()

    @precondition(lambda self: len(self.project.classes) > 1)
    @rule()
    def merge(self):
        self.project.classes.merge(*self.project.classes.names[::-1][:2])

    @rule(change=st.sampled_from([{"seed": 1}, {"seed": 0}, {"threshold": "gamma"}, {"cost": "equal"}]))
    def configure(self, change):
        self.project.configure(**change)

    @rule(ordered=st.booleans())
    def set_order(self, ordered):
        self.project.images.set_layout(ordered=ordered)

    @rule()
    def reopen(self):
        self.project.close()
        self.project = Project.open(self.path, IMAGES)

    @rule()
    def read_results(self):
        project = self.project
        outdated = project.outdated_frames()
        served = {frame: project.predicted(frame, wait=False) for frame in project.predicted_frames()}
        table = project.counts.table(wait=False)
        assert {row.frame for row in table if row.status == "outdated"} == set(outdated)

        for frame, boxes in served.items():
            current = project.propose(frame)
            assert frame in outdated or boxes == current
            assert project.predicted(frame) == current
        assert project.outdated_frames() == []
        for before, now in zip(table, project.counts.table(), strict=True):
            assert before == now or before.status == "outdated"
        boxed = {box.label for frame in range(4) for box in project.boxes(frame)}
        assert (set(project.models().models) if project.has_model() else set()) == boxed


TestDerivedResults = DerivedResults.TestCase
TestDerivedResults.settings = settings(max_examples=12, stateful_step_count=20)


def predicted_counts(project, **options):
    return [row.count for row in project.counts.table(**options) if row.status != "checked"]


def test_counts_follow_a_class_merge(tmp_path):
    with Project.create(tmp_path / "p", IMAGES, ordered=False) as project:
        for frame in range(3):
            project.commit(frame, TRUTH[frame])
        project.predict()
        project.classes.merge("ring", "object")
        assert project.counts.table(wait=False)[3].status == "outdated"
        assert predicted_counts(project) == [pytest.approx(4, abs=0.5)]


def test_a_new_class_inherits_nothing_from_an_undone_one(trained, tmp_path):
    trained.add(2, Box(0, 0, 20, 20, "ring"))
    trained.predict()
    trained.undo()
    trained.classes.add("dead")
    trained.export(tmp_path / "out.csv", predictions=True)
    assert "dead" not in (tmp_path / "out.csv").read_text()
    assert not any(row.count for row in trained.counts.table() if row.label == "dead")


def test_a_class_that_was_looked_for_and_never_met_counts_zero(tmp_path, folder, truth):
    with Project.create(tmp_path / "p", folder, classes=["object", "dead"]) as project:
        project.commit(0, truth[0])
        project.predict()
        assert {(row.count, row.status) for row in project.counts.table()[3::2]} == {(0, "predicted")}


def test_predictions_are_current_again_after_an_undo_and_outdated_by_a_time_series(trained, truth):
    trained.predict()
    trained.commit(2, truth[2])
    trained.learn()
    assert trained.outdated_frames() == [3, 4, 5]
    trained.undo()
    trained.learn()
    assert trained.outdated_frames() == []
    trained.images.set_layout(ordered=not trained.frames.layout.ordered)
    assert trained.outdated_frames() == [2, 3, 4, 5]


def test_correcting_an_old_box_is_one_step_however_often_and_after_reopening(tmp_path, monkeypatch):
    images, truth = scenes(8, shape=(64, 96))
    with Project.create(tmp_path / "p", images, ordered=False, **QUICK) as project:
        for frame in range(7):
            project.commit(frame, truth[frame])
            project.learn()
    steps, fit = [], StepFitter.fit
    monkeypatch.setattr(
        StepFitter, "fit", lambda self, *given: steps.append(len(given[2])) or fit(self, *given)
    )
    with Project.open(tmp_path / "p", images) as project:
        for frame in (0, 0, 6):
            box = project.boxes(frame)[0]
            project.replace(frame, box, replace(box, x_max=box.x_max + 1))
            assert mistakes(project.propose(7), truth[7]) == 0
    assert steps == [1, 1, 1]


def test_a_complete_import_replaces_what_was_moved_or_deleted(project, tmp_path):
    unsure = Box(0, 50, 20, 70, unsure=True)
    project.commit(
        0, [Box(5, 5, 25, 25), Box(35, 5, 55, 25), Box(65, 5, 85, 25), Box(0, 0, 9, 9, "ring"), unsure]
    )
    kept = project.boxes(0)[0].id
    (table := tmp_path / "fixed.csv").write_text(
        "image,label,x_min,y_min,x_max,y_max\n000.png,object,5,5,25,25\n000.png,object,36,5,56,25"
    )
    project.import_boxes(table, "complete")
    assert project.boxes(0) == [Box(5, 5, 25, 25), Box(0, 0, 9, 9, "ring"), unsure, Box(36, 5, 56, 25)]
    assert project.boxes(0)[0].id == kept


def test_in_order_goes_on_from_the_frame_just_checked(project):
    project.configure(query="in-order")
    project.commit(3, [])
    assert [project.next_frame(), project.next_frame(after=0), project.next_frame([5], after=4)] == [4, 1, 0]


def test_tracks_and_z_extents_are_stored(project):
    box = Box(0, 0, 9, 9, track=-(2**40), z_min=1, z_max=4.5)
    project.add(0, box)
    project.close()
    with Project.open(project.path) as reopened:
        assert reopened.boxes(0) == [box]
        assert reopened.boxes(0)[0].track == box.track
