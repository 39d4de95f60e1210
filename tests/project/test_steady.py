"""Proposals stay as they are while the user corrects, and slips leave no trace."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import mistakes, scenes, walking_discs

from napari_activeloc import Box, Project

IMAGES, TRUTH = scenes(8, count=6)
NOTHING_THERE = Box(0, 0, 8, 8)


@pytest.fixture
def stills(tmp_path):
    with Project.create(tmp_path / "p", IMAGES, ordered=False, detector="hough") as project:
        yield project


def teach(project, frames):
    for frame in frames:
        project.commit(frame, TRUTH[frame])
        project.learn()


def test_proposals_that_are_left_standing_stay_through_corrections_undo_and_reopening(stills):
    teach(stills, [0])
    stills.commit(1, TRUTH[1])
    first, second, *others = stills.propose(2, wait=False)  # from the model that has not learned frame 1
    stills.reject(2, first)
    stills.replace(2, second, replace(second, x_max=second.x_max + 2))
    stills.add(2, NOTHING_THERE)
    stills.learn()
    stills.predict()
    assert stills.propose(2) == stills.predicted(2) == others
    stills.undo()
    stills.undo()
    stills.close()
    with Project.open(stills.path, IMAGES) as reopened:
        assert reopened.propose(2) == [second, *others]


def test_in_a_video_a_drawn_box_moves_no_other(tmp_path):
    images, truth = walking_discs()
    with Project.create(tmp_path / "p", images, ordered=True, detector="hough") as project:
        for frame in (0, 5, 10):
            project.commit(frame, truth[frame])
        project.predict()
        first, *others = project.propose(7)
        project.replace(7, first, replace(first, x_min=first.x_min - 3))
        project.add(7, NOTHING_THERE)
        assert project.propose(7) == others
        assert len({box.track for box in project.tracks.boxes(7)}) == 4


def test_in_the_first_frame_more_boxes_add_proposals_and_take_none_away(stills):
    for box in TRUTH[0][:3]:
        stills.add(0, box)
    before = stills.propose(0)
    for box in TRUTH[0][3:]:
        stills.add(0, box)
        assert set(stills.unanswered(0, before)) <= set(stills.propose(0))


def test_rejecting_all_proposals_teaches_nothing(stills):
    teach(stills, [0])
    before = stills.propose(7)
    for frame in (1, 2, 3):
        with stills.grouped("reject all"):
            for box in stills.propose(frame):
                stills.reject(frame, box)
        assert stills.propose(frame) == []
    stills.questions.update()
    assert stills.propose(7) == before


@pytest.mark.parametrize("slip", [[], [*TRUTH[5], NOTHING_THERE]], ids=["confirmed empty", "a stray box"])
def test_a_corrected_slip_leaves_no_trace(stills, tmp_path, slip):
    teach(stills, range(5))
    stills.commit(5, slip)
    stills.learn()
    stills.commit(5, TRUTH[5])
    with Project.create(tmp_path / "tidy", IMAGES, ordered=False, detector="hough") as tidy:
        teach(tidy, range(6))
        assert stills.propose(7) == tidy.propose(7)


def test_drafts_reach_the_detector_once_they_add_up(stills):
    teach(stills, [0])
    stills.predict()
    for frame in (1, 2):
        for box in TRUTH[frame]:
            stills.add(frame, box)
        assert stills.outdated_frames() == []
    stills.add(3, TRUTH[3][0])
    assert stills.outdated_frames() == list(range(1, 8))
    assert mistakes(stills.predicted(7), TRUTH[7]) == 0


def test_answers_in_many_frames_keep_what_the_checked_frames_showed(tmp_path):
    images, truth = scenes(40)
    with Project.create(tmp_path / "p", images, ordered=False, detector="hough") as project:
        for frame in range(3):
            project.commit(frame, truth[frame])
        held_out = len(project.judge().outcomes)
        for frame in range(3, 40):
            project.add(frame, truth[frame][0])
        assert len(project.judge().outcomes) == held_out == 2


def test_an_object_keeps_its_id_when_it_is_found_again_accepted_and_moved(stills):
    teach(stills, [0])
    stills.predict()
    ids = sorted(stills.objects.table([7]).id)
    teach(stills, [1])
    assert sorted(stills.objects.table([7]).id) == ids
    first, *others = stills.propose(7)
    stills.commit(7, [stills.replace(7, first, replace(first, y_min=first.y_min + 1)), *others])
    table = stills.objects.table([7])
    assert (sorted(table.id), sorted(table.origin)) == (ids, ["accepted"] * 5 + ["drawn"])
    assert stills.add(6, first).id not in ids


def test_reading_without_waiting_neither_learns_nor_scans_nor_writes(stills, monkeypatch, tmp_path):
    teach(stills, [0])
    stills.predict()
    stills.commit(1, TRUTH[1])
    stills.close()
    monkeypatch.delattr("napari_activeloc.learning.lessons.StepFitter.fit")
    monkeypatch.delattr("napari_activeloc.inference.predictor.Predictor.find")
    with Project.open(stills.path, IMAGES) as project:
        content = stills.path.read_bytes()
        results = project.counts.results(wait=False)
        assert {row.status for row in results.table[2:]} == {"outdated"}
        assert len(project.objects.table(wait=False)) == results.totals["object"].value == 48
        assert len(project.review(wait=False)) == len(project.tracks.events(wait=False)) == 48
        assert len(project.predicted(5, wait=False)) == len(project.centres(5)) == 6
        assert stills.path.read_bytes() == content


def test_the_table_of_objects_names_files_and_conditions_and_is_saved(trained, tmp_path):
    trained.counts.wells.set_conditions({"001.png": "=drug"})
    trained.add(1, replace(NOTHING_THERE, unsure=True))
    trained.predict()
    table = trained.objects.table()
    columns = "frame id label origin probability track x_min y_min x_max y_max file well condition"
    assert list(table.columns) == columns.split()
    assert table.groupby("file").size().to_dict() == {f"{frame:03}.png": 4 for frame in range(6)}
    assert np.array_equal(table.probability == 1, table.origin == "drawn")
    trained.objects.export(tmp_path / "objects.csv")
    assert (tmp_path / "objects.csv").read_text(encoding="utf-8-sig").count("001.png,'=drug") == 4
