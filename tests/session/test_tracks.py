"""Watching and editing tracks, and reviewing events."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile

from napari_activeloc import Box, Layout, Project
from napari_activeloc.formats import Imported


def walker(frame, lane, track=None):
    return Box(20 + 3 * frame, 10 + 50 * lane, 40 + 3 * frame, 40 + 50 * lane, track=track)


@pytest.fixture
def movie(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (21, 160, 120), np.uint8)
    tifffile.imwrite(tmp_path / "movie.tif", pixels, photometric="minisblack")
    layout = Layout(axes="TYX", interval_s=300)
    return Project.create(tmp_path / "p", tmp_path / "movie.tif", layout=layout, detector="hough")


def begin(host, project, review):
    """Without the review of frames, which would train a detector."""
    project.close()
    host.dock.opener.open(project.path)
    host.wait(lambda: host.dock.controller)
    host.controller.show_review(getattr(host.controller, review))
    host.settle()
    return host.controller.review


@pytest.fixture
def tracks(host, movie):
    for frame in (0, 10, 20):
        movie.commit(frame, [walker(frame, 0, 1), walker(frame, 2, 2)])
    return begin(host, movie, "track_review")


def test_playback_has_boxes_at_once_and_only_watched_frames_are_accepted(host, tracks):
    host.go_to(15)
    host.press("Enter")
    assert "Not accepted" in host.said[-1]
    for frame in range(2, 7):
        host.state.set_frame(frame)
        assert sorted(box.track for box in host.state.proposals) == [1, 2]
    host.look_at((0, 0, 50, 50))
    host.state.set_frame(7)
    host.press("Enter")
    assert host.project.checked_frames() == [0, 2, 3, 4, 5, 6, 10, 20]


def test_a_click_selects_and_an_unlikely_join_takes_a_second_press(host, tracks):
    def click(lane):
        host.controller.clicks.left_click(*walker(host.state.frame, lane).centre)
        host.settle()

    host.go_to(5)
    click(0)
    assert (tracks.selected, host.state.boxes, len(tracks.stills)) == (1, [], 10)
    host.press("Q")
    host.go_to(6)
    click(2)
    host.press("K")
    tracks.select(1)
    click(2)
    host.press("J")
    assert "press J again" in host.said[-1]
    assert len(tracks.view.tracks) == 3
    host.press("J")
    assert {each.number: each.frames[-1] for each in tracks.view.tracks} == {1: 20, 2: 5}
    host.go_to(12)
    host.press("H")
    host.go_to(14)
    host.press("H")
    assert host.state.proposals == []


def test_events_are_sorted_accepted_rejected_and_moved(host, movie):
    spans = {0: range(2, 6), 1: range(8, 9), 2: range(12, 14)}
    boxes = {
        frame: [
            replace(walker(0, lane), label="mitotic", score=0.9) for lane in spans if frame in spans[lane]
        ]
        for frame in range(21)
    }
    movie.import_boxes(Imported(boxes, ["mitotic"]), "predictions")
    review = begin(host, movie, "event_review")
    review.sort_by("duration")
    assert [event.duration for event in review.events] == ["under 10 min", "5 to 15 min", "15 to 25 min"]
    host.press("G")
    assert [still.frame for still in review.stills] == [7, 8, 9, 10]
    assert review.marked_box == boxes[8][0]
    host.press("N")
    assert (host.state.frame, len(host.project.rejected(8))) == (12, 1)
    host.press("Y")
    host.go_to(3)
    host.press("[")
    assert [(event[1:3], event.is_predicted) for event in review.events] == [
        ((12, 13), False),
        ((3, 5), False),
    ]
