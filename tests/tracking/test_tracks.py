"""Tracks in a project: numbers, edits, queries and files."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import mistakes, walking_discs

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.formats import Imported
from napari_activeloc.tracking.edits import UnlikelyJoinError


def walker(frame, lane, track=None, label="object"):
    return Box(50 + 4 * frame, 20 + 60 * lane, 70 + 4 * frame, 60 + 60 * lane, label, track=track)


def spans(project):
    return {each.number: (each.frames[0], each.frames[-1]) for each in project.tracks.view().tracks}


def lanes(project, frame):
    return {box.track: round((box.y_min - 20) / 60) for box in project.tracks.boxes(frame)}


@pytest.fixture
def keyed(blank):
    for frame in (0, 10, 20, 30, 40, 50, 59):
        blank.commit(frame, [walker(frame, 0, 7), walker(frame, 1, -3)])
    return blank


@pytest.fixture
def video(tmp_path):
    images, truth = walking_discs()
    with Project.create(tmp_path / "p", images, layout=Layout(axes="TYX"), detector="hough") as project:
        for frame in (0, 5, 10, 19):
            project.commit(frame, truth[frame])
        yield project, truth


def test_boxes_come_back_with_tracks_and_equal_to_those_that_went_in(blank):
    for frame in range(3):
        blank.commit(frame, [walker(frame, 0), walker(frame, 1)])
    assert blank.boxes(2) == [walker(2, 0), walker(2, 1)]
    assert [box.track for box in blank.boxes(2)] == [1, 2]
    blank.remove(2, blank.boxes(2)[0])
    blank.commit(2, [walker(2, 1, track=1)])
    assert blank.replace(2, walker(2, 1), walker(3, 1)).track == 1
    blank.add(2, replace(blank.boxes(2)[0], y_min=150, y_max=190))
    assert [box.track for box in blank.boxes(2)] == [1, 2001]


def test_unnumbered_tracks_cross_and_survive_a_gap(blank):
    for time in range(12):
        rightward = [Box(8 * time, 0, 8 * time + 20, 20)] * (time not in (3, 4))
        blank.commit(time, [*rightward, Box(100 - 8 * time, 4, 120 - 8 * time, 24)])
    assert len({(box.y_min, box.track) for time in range(12) for box in blank.boxes(time)}) == 2


def test_a_detected_video_keeps_its_numbers_and_fills_the_gap_behind_an_obstacle(video):
    project, truth = video
    assert sorted(box.track for box in project.propose(14)) == [11, 12, 13]
    project.predict()
    for frame, boxes in enumerate(truth):
        found = project.boxes(frame) + project.predicted(frame)
        assert len(found) == 3
        assert [mistakes([b for b in found if b.track == box.track], [box]) for box in boxes] == [0] * 3
    project.tracks.swap(13, 11, 12)
    for wait in (False, True):
        top = min(project.predicted(16, wait), key=lambda box: box.y_min)
        assert top.track == 12


def test_a_correction_moves_its_neighbours_at_once(keyed):
    keyed.add(15, replace(walker(15, 0, 7), y_min=30, y_max=70))
    assert 26 < next(box for box in keyed.tracks.boxes(16) if box.track == 7).y_min < 31


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda tracks: tracks.delete(5, 7), {-3: (0, 59)}),
        (lambda tracks: tracks.end(25, 7), {7: (0, 25), -3: (0, 59)}),
        (lambda tracks: tracks.cut(25, 7), {7: (0, 24), -3: (0, 59), 25001: (25, 59)}),
        (lambda tracks: tracks.hide(0, 14, 7), {7: (15, 59), -3: (0, 59)}),
    ],
)
def test_an_edit_is_stored_and_is_one_step_of_undo(keyed, edit, expected):
    edit(keyed.tracks)
    assert spans(keyed) == expected
    with Project.open(keyed.path, np.zeros((60, 200, 400), np.uint8), read_only=True) as reopened:
        assert spans(reopened) == expected
    keyed.undo()
    assert spans(keyed) == {7: (0, 59), -3: (0, 59)}


def test_swap_hide_class_and_accept(keyed):
    keyed.tracks.swap(25, 7, -3)
    assert [lanes(keyed, frame) for frame in (24, 25, 59)] == [{7: 0, -3: 1}, {7: 1, -3: 0}, {7: 1, -3: 0}]
    keyed.tracks.hide(33, 44, 7)
    assert [7 in lanes(keyed, frame) for frame in (32, 33, 40, 44, 45)] == [True, False, False, False, True]
    keyed.tracks.accept(0, -3)
    assert all(-3 in [box.track for box in keyed.boxes(frame)] for frame in range(60))
    keyed.classes.add("dog")
    keyed.tracks.set_class(0, 7, "dog")
    assert {(box.track, box.label) for box in keyed.tracks.boxes(5)} == {(7, "dog"), (-3, "object")}


def test_an_unlikely_join_asks_first(keyed):
    with pytest.raises(UnlikelyJoinError, match="moved"):  # noqa: PT012
        later = keyed.tracks.cut(25, -3)
        keyed.tracks.end(24, 7)
        keyed.tracks.merge(0, 7, later)
    assert keyed.tracks.merge(0, later, -3) == -3
    assert spans(keyed) == {7: (0, 24), -3: (0, 59)}
    keyed.undo()
    keyed.tracks.merge(0, 7, later, force=True)
    assert spans(keyed) == {7: (0, 59), -3: (0, 24)}
    with pytest.raises(ActiveLocError, match="both tracks in frame 0"):
        keyed.tracks.merge(0, 7, -3, force=True)
    with pytest.raises(ActiveLocError, match="no track 99"):
        keyed.tracks.delete(0, 99)


def test_a_watched_stretch_is_accepted_in_one_step(keyed):
    keyed.tracks.accept_frames(0, 20)
    assert keyed.checked_frames()[:22] == [*range(21), 30]
    assert sorted(box.track for box in keyed.boxes(13)) == [-3, 7]
    keyed.undo()
    assert keyed.state(13) == "unseen"


def test_queries_close_in_on_an_end_and_keep_to_the_chosen_frames(keyed):
    for frame in (40, 50, 59):
        keyed.remove(frame, walker(frame, 0))
    assert 33 <= keyed.next_frame() <= 37
    keyed.tracks.work_on(41, 49, 4)
    asked = []
    while (frame := keyed.next_frame()) is not None:
        keyed.commit(frame, [walker(frame, 1, -3)])
        asked.append(frame)
    assert sorted(asked) == [41, 45, 49]


@pytest.mark.parametrize("name", ["gt.txt", "boxes.csv", "boxes.json", "lineage.geff"])
def test_identities_survive_a_project(keyed, tmp_path, name):
    format = "mot" if name == "gt.txt" else None
    keyed.export(tmp_path / name, format, pictures="none")
    while keyed.undo():
        pass
    keyed.import_boxes(tmp_path / name, "complete", format=format)
    assert spans(keyed) == {7: (0, 59), -3: (0, 59)}


def test_a_threshold_set_by_hand_applies_to_imported_predictions(blank):
    boxes = {t: [replace(walker(t, 0), score=0.32), replace(walker(t, 1), score=0.9)] for t in range(3)}
    blank.import_boxes(Imported(boxes), "predictions")
    assert len(blank.tracks.events()) == 2
    blank.set_threshold(0.8)
    assert blank.predicted(1) == blank.propose(1) == boxes[1][1:]
    assert [(event.frames, event.status) for event in blank.tracks.events()] == [(3, "predicted")]
    blank.set_threshold(None)
    assert blank.predicted(1) == boxes[1]


def test_guessed_numbers_can_be_left_free_so_that_frames_checked_out_of_order_link_up(blank):
    for frame in (0, 56, 28, 14, 42, 7, 21, 35, 49):
        proposed = [walker(frame, lane, 1000 * frame + lane + 1) for lane in range(3)]
        blank.commit(frame, blank.tracks.without_guesses(frame, proposed))
    assert sorted(spans(blank)) == [1, 2, 3]


def test_one_object_with_a_made_up_number_in_each_frame_is_still_one_event(blank):
    for frame in range(4):
        blank.commit(frame, [walker(frame, 0, 1000 * frame + 1), walker(frame, 1, frame + 2)])
    assert sorted(event.frames for event in blank.tracks.events()) == [1, 1, 1, 1, 4]
