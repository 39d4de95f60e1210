from dataclasses import replace

import numpy as np
import pytest
from scenes import scene, scenes

from napari_activeloc import ActiveLocError, Box, Project
from napari_activeloc.boxes import edges_of, iou
from napari_activeloc.detectors.pretrained import Pretrained


@pytest.fixture
def rare(tmp_path):
    """One disc among five rings in each image, and one example."""
    images, truth = scenes(14, count=1, rings=5)
    with Project.create(tmp_path / "rare", images, ordered=False, detector="hough") as project:
        project.add(0, truth[0][0])
        yield project, truth


def is_right(question, truth):
    objects = edges_of(box for box in truth[question.frame] if box.label == question.box.label)
    return (iou(edges_of([question.box]), objects) > 0.3).any()


def answer_page(project, truth, count, label=None):
    page = project.questions.likeliest(count, label)
    project.questions.answer_page((each, "yes" if is_right(each, truth) else "no") for each in page)
    return page


@pytest.mark.parametrize("with_network", [False, True])
def test_one_example_finds_the_others_each_once(request, rare, with_network):
    if not with_network:
        request.getfixturevalue("offline")
    elif Pretrained.unavailable():
        pytest.skip("needs the pretrained extra")
    project, truth = rare
    asked = [question for _ in range(4) for question in answer_page(project, truth, 5)]
    assert sorted(each.frame for each in asked if is_right(each, truth)) == list(range(1, 14))
    assert (project.questions.search.notice() is None) == with_network

    progress = project.questions.search.progress()
    assert (len(progress.finds), progress.finds[-1], progress.scanned) == (20, 13, 1)
    assert progress.hidden is None


def test_a_page_is_one_step_of_undo_and_then_comes_back(offline, rare):
    project, truth = rare
    page = answer_page(project, truth, 6)
    assert not set(page) & set(project.questions.likeliest(50))
    project.undo()
    assert project.questions.likeliest(6) == page
    assert project.questions.search.progress().finds == []


def test_answers_turn_the_search_from_look_alikes(offline, rare):
    project, truth = rare
    project.questions.likeliest(1)
    for frame in range(4):
        project.reject(frame, *(Box(*box.edges) for box in truth[frame][1:]))
    assert all(is_right(each, truth) for each in project.questions.likeliest(10, wait=False))


def test_each_class_gets_its_share_and_checked_frames_none(offline, tmp_path):
    images, truth = scenes(6, count=1, rings=5)
    with Project.create(tmp_path / "p", images, ordered=False, detector="hough") as project:
        assert project.questions.likeliest(6) == []
        project.commit(0, truth[0])
        page = project.questions.likeliest(6)
        assert sorted(each.box.label for each in page) == ["object"] * 3 + ["ring"] * 3
        assert all(is_right(each, truth) for each in page)
        project.commit(1, truth[1])
        rings = project.questions.likeliest(50, "ring", wait=False)
        assert {(each.frame, each.box.label) for each in rings} == {(n, "ring") for n in range(2, 6)}


def test_a_slide_is_searched_part_by_part(offline, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_activeloc.learning.search.class_search._FIRST_STEP", 1)
    monkeypatch.setattr("napari_activeloc.inference.preparation._WHOLE_PIXELS", 1000)
    image, boxes = scene(0, count=80, shape=(64, 8000))
    with Project.create(tmp_path / "p", image, detector="hough") as project:
        project.add(0, boxes[0])
        widths = []
        read = project.frames.read_plane
        monkeypatch.setattr(
            project.frames, "read_plane", lambda *a: (pixels := read(*a), widths.append(pixels.shape[1]))[0]
        )
        page = project.questions.likeliest(4)
        assert [is_right(each, [boxes]) for each in page] == [True] * 4
        search = project.questions.search
        assert search.progress().scanned == pytest.approx(1 / 7)
        while search.can_grow():
            search.grow()
        assert search.progress().scanned == 1
        assert 0 < max(widths) <= 2560


@pytest.mark.parametrize(("count", "shape", "expected"), [(1, (320, 320), True), (6, (96, 160), False)])
def test_checked_frames_tell_whether_objects_are_rare(tmp_path, count, shape, expected):
    images, truth = scenes(3, count=count, shape=shape)
    with Project.create(tmp_path / "p", images, ordered=False) as project:
        project.commit(0, truth[0])
        assert not project.questions.search.objects_are_rare()
        project.commit(1, truth[1])
        assert project.questions.search.objects_are_rare() == expected


def test_what_is_hidden_is_estimated_only_from_an_audit(offline, rare):
    project, truth = rare
    answer_page(project, truth, 4)
    project.audit.start(0)
    for _ in range(5):
        frame = project.audit.next_frame()
        project.commit(frame, truth[frame][:1])
    hidden = project.questions.search.progress().hidden
    assert hidden.low <= 14 - sum(len(project.boxes(frame)) for frame in range(14)) <= hidden.high < np.inf


def test_wrong_boxes_wrong_classes_and_missed_objects_head_the_mistakes(offline, tmp_path):
    images, truth = scenes(8, count=3, rings=3)
    dropped = truth[1].pop(0)
    truth[3][0] = replace(truth[3][0], label="ring")
    empty = truth[6].pop()
    images[6, int(empty.y_min) : int(empty.y_max), int(empty.x_min) : int(empty.x_max)] = 60
    with Project.create(tmp_path / "p", images, ordered=False, detector="hough") as project:
        project.commit(0, truth[0])
        with pytest.raises(ActiveLocError, match="at least two images"):
            project.questions.mistakes()
        for frame in range(1, 8):
            project.commit(frame, truth[frame] + [empty] * (frame == 6))
        missed, misnamed, wrong = sorted(project.questions.mistakes()[:3], key=lambda each: each.frame)
    assert (missed.frame, missed.box, missed.suggested.label) == (1, None, "object")
    assert missed.suggested.contains(*dropped.centre)
    assert (misnamed.box, misnamed.suggested.label) == (truth[3][0], "object")
    assert (wrong.box, wrong.suggested) == (empty, None)
