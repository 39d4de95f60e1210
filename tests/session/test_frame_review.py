"""Checking frames: what Enter confirms, where it leads, and when proposals may change."""

import threading
from dataclasses import replace

import pytest
from scenes import mistakes

from napari_activeloc import Box
from napari_activeloc.learning.model_manager import DetectorStatus
from napari_activeloc.project.frame_selector import EffortEstimate
from napari_activeloc.session.wording import describe_detector, describe_outlook

LATE = Box(1, 1, 9, 9, score=0.9)


def test_three_boxes_lead_through_the_whole_collection(host, project, truth):
    host.open(project)
    for box in truth[0][:3]:
        assert (host.state.proposals, "Drag a box" in host.dock.hint) == ([], True)
        host.editor.replace(None, box)
        host.settle()
    for _ in range(6):
        host.press("Enter")
    assert sum(mistakes(host.project.boxes(frame), truth[frame]) for frame in range(6)) == 0
    assert "Every frame is checked" in host.dock.hint


def test_a_second_enter_soon_after_confirms_nothing(working):
    working.controller.press("Enter")
    assert (working.state.frame != 5, len(working.state.proposals)) == (True, 4)
    working.now += 0.35
    working.controller.press("Enter")
    assert working.project.checked_frames() == [0, 1, 5]
    assert "Not confirmed" in working.said[-1]
    working.now += 0.35
    working.controller.press("Enter")
    assert len(working.project.checked_frames()) == 4


def test_enter_before_the_proposals_confirms_nothing(working):
    working.controller.show_review(working.controller.crop_review)
    working.controller.show_review(working.frames)
    working.now += 5
    working.frames.confirm()
    assert working.project.checked_frames() == [0, 1]


@pytest.mark.parametrize(
    ("change", "is_confirmed"),
    [
        (lambda boxes: [*boxes, LATE], False),
        (lambda boxes: boxes[1:], False),
        (lambda boxes: [LATE, *boxes[1:]], False),
        (lambda boxes: [replace(box, x_min=box.x_min + 1) for box in boxes], True),
    ],
)
def test_proposals_that_have_just_come_or_gone_must_be_seen_first(working, change, is_confirmed):
    working.state.offer(change(working.state.proposals))
    working.frames.confirm()
    assert (working.project.state(5) == "checked") == is_confirmed


def test_zoomed_in_enter_confirms_that_part_and_then_shows_the_rest(working):
    working.look_at(part := (80, 50, 160, 96))
    working.state.offer([*working.state.proposals, LATE])
    working.now += 5
    working.press("Enter")
    assert (working.project.checked_regions(5), working.state.visible) == ([part], (0, 0, 160, 96))
    assert all(box.centre[0] >= 80 and box.centre[1] >= 50 for box in working.project.boxes(5))
    working.press("Enter")
    assert (working.project.state(5), len(working.project.boxes(5))) == ("checked", 4)


def test_a_frame_that_is_a_speck_on_the_canvas_is_shown_before_it_is_confirmed(working):
    working.look_at((-5000, -5000, 5000, 5000))
    working.now += 5
    working.press("Enter")
    assert (working.project.state(5), working.state.viewport.canvas) == ("unseen", (0, 0, 160, 96))


def test_enter_confirms_nothing_from_another_page_or_in_mid_drag(working):
    working.controller.show_review(None)
    working.press("Enter")
    working.controller.show_review(working.frames)
    working.state.is_drawing = True
    working.press("Enter")
    assert working.project.checked_frames() == [0, 1]


def test_in_order_goes_on_from_the_frame_in_view(working):
    working.controller.configure(query="in-order")
    working.settle()
    working.state.set_frame(3)
    working.wait(lambda: working.state.has_proposals)
    working.now += 1
    visited = []
    for _ in range(3):
        working.press("Enter")
        visited.append(working.state.frame)
    assert visited == [4, 5, 2]


def test_proposals_come_once_and_stay_until_an_edit(host, project, truth):
    host.open(project)
    for box in truth[0]:
        host.editor.replace(None, box)
    host.settle()
    shown = []
    host.state.boxes_changed.connect(lambda: shown.append((host.state.frame, tuple(host.state.proposals))))
    for _ in range(3):
        host.press("Enter")
        threading.Thread(target=host.project.events.models.emit).start()
        host.project.retrain()
        host.settle()
    versions = {each for each in shown if each[1]}
    assert len(versions) == len({frame for frame, _ in versions}) == 3


def test_enter_shows_the_next_proposals_while_learning_is_held_up(working, monkeypatch):
    is_learning = threading.Event()
    may_finish = threading.Event()
    judge = working.project.judge

    def slow_judge(label, wait=True, progress=None):
        if wait:
            is_learning.set()
            may_finish.wait()
        return judge(label, wait, progress)

    monkeypatch.setattr(working.project, "judge", slow_judge)
    try:
        working.controller.press("Enter")
        working.wait(is_learning.is_set, time_passes=True)
        working.now += 1
        frame = working.state.frame
        working.controller.press("Enter")
        assert working.state.frame != frame
        assert (working.state.has_proposals, len(working.state.proposals)) == (True, 4)
    finally:
        may_finish.set()


def test_stored_predictions_show_at_once_on_every_frame_that_is_passed(working):
    working.controller.predict()
    working.settle()
    for frame in (2, 3, 4, 5):
        working.state.set_frame(frame)
        assert len(working.state.proposals) == 4


def test_the_dock_says_that_training_has_stopped_paying_only_when_the_detector_is_good(working, monkeypatch):
    for trend in ("improving", "stuck", "good"):
        monkeypatch.setattr("napari_activeloc.inference.threshold.ScoreCalibration.trend", trend)
        assert "stopped paying" not in working.dock.hint  # not before the next frame
        working.frames.arrived.emit()
        assert ("stopped paying" in working.dock.hint) == (trend == "good")
    pages = []
    working.controller.page_requested.connect(pages.append)
    working.controller.next_step.take()
    working.settle()
    assert (pages, working.project.predicted_frames()) == (["counts"], [2, 3, 4, 5])


def test_the_dock_leads_to_the_crops_when_objects_are_rare_and_the_detector_is_poor(
    offline, working, monkeypatch
):
    monkeypatch.setattr("napari_activeloc.project.search.Search.objects_are_rare", lambda *_: True)
    working.press("Enter")
    working.press("Enter")
    assert "Confirm" in working.controller.next_step.title
    monkeypatch.setattr("napari_activeloc.inference.threshold.ScoreCalibration.work_left", 0.8)
    working.press("Enter")
    working.controller.next_step.take()
    assert working.controller.review is working.controller.crop_review


def test_the_dock_says_when_the_detector_is_stuck():
    words = {
        trend: describe_outlook(EffortEstimate({}, 60, 60, trend)) for trend in ("improving", "good", "stuck")
    }
    assert [trend for trend in words if "not improving" in words[trend]] == ["stuck"]


def test_the_dock_says_what_the_detector_is_doing():
    status = DetectorStatus({"cell": ("hough", "pretrained")}, True, "Downloading 15 MB.")
    assert describe_detector(status, "cell") == (
        "It goes on learning from your frames while you work. Downloading 15 MB."
    )
    assert describe_detector(DetectorStatus({}, False, "Install torch."), "cell") == "Install torch."
