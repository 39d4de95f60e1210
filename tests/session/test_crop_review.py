"""Pages of crops."""

from dataclasses import replace

import pytest
from scenes import saved, scenes

from napari_activeloc import Box, Project
from napari_activeloc.learning.search.mistakes import Mistake

pytestmark = pytest.mark.usefixtures("offline")


def show(host, name):
    """Returns the review, whose pages are drawn as soon as they come."""
    review = host.controller.crop_review
    review.changed.connect(review.note_shown)
    host.controller.show_crops(name)
    host.settle()
    return review


def stored(project):
    return {(frame, box) for frame in range(2, 6) for box in project.boxes(frame)}


def test_a_page_is_stored_only_once_it_was_seen_and_is_one_step_of_undo(working):
    review = working.controller.crop_review
    working.controller.show_crops("likeliest")
    working.settle()
    page = list(review.cards)
    working.press("Enter")
    assert (review.cards, working.said[-1][:13]) == (page, "Not confirmed")

    review.note_shown()
    working.settle()
    for key in "YMYBN":
        working.press(key)
    assert not stored(working.project)
    working.press("Enter")
    assert stored(working.project) == {page[0][:2], (page[1].frame, replace(page[1].box, unsure=True))}
    assert sum(len(working.project.rejected(frame)) for frame in range(6)) == len(page) - 2
    assert not set(review.cards) & set(page)
    assert review.search_progress.finds == [1] * len(page)

    working.editor.undo()
    working.settle()
    assert (stored(working.project), [card.place for card in review.cards]) == (
        set(),
        [c.place for c in page],
    )
    assert [card.answer for card in review.cards[:3]] == ["yes", "maybe", "no"]


def test_one_at_a_time_a_key_answers_at_once_and_a_doubled_key_once(working):
    working.controller.configure(query="uncertain")
    review = show(working, "uncertain")
    (card,) = review.cards
    assert (working.state.frame, working.state.highlight) == card[:2]
    working.controller.press("Y")
    working.wait(lambda: review.cards)
    working.controller.press("Y")
    assert stored(working.project) == {card[:2]}
    working.controller.show_review(working.frames)
    assert working.project.settings.query == "costliest"


def test_one_key_finishes_an_image_with_its_object_or_as_empty(working):
    review = show(working, "likeliest")
    project = working.project
    first = review.cards[0]
    working.press("F")
    assert (project.state(first.frame), project.boxes(first.frame)) == ("checked", [first.box])
    frame = working.state.frame
    assert frame != first.frame
    working.press("0")
    assert (project.state(frame), project.boxes(frame)) == ("checked", [])


def test_before_the_first_object_the_keys_lead_through_the_images(host, tmp_path, folder, truth):
    host.open(Project.create(tmp_path / "p", folder, ordered=False, detector="hough"))
    review = show(host, "likeliest")
    host.press("0")
    host.press("Enter")
    assert (host.project.checked_frames(), host.state.frame) == ([0], 2)
    host.editor.replace(None, truth[2][0])
    host.settle()
    assert review.cards
    assert host.state.frame == 2


def test_predictions_are_kept_rejected_and_reclassified(working):
    project = working.project
    project.predict()
    project.classes.add("ring")
    review = show(working, "boxes")
    wrong, ring, *right = review.cards
    working.press("N")
    working.press("C")
    working.press("Enter")
    assert project.rejected(wrong.frame) == [Box(*wrong.box.edges)]
    assert stored(project) == {(ring.frame, replace(ring.box, label="ring")), *(card[:2] for card in right)}


def test_mistakes_change_only_where_a_mark_was_changed(working, monkeypatch, truth):
    project = working.project
    project.classes.add("ring")
    wrong, misnamed, named_right, doubted = project.boxes(0)
    missed = project.boxes(1)[0]
    project.remove(1, missed)
    mistakes = [
        Mistake(0, wrong, None, 5),
        Mistake(0, misnamed, replace(misnamed, label="ring"), 4),
        Mistake(1, None, missed, 3),
        Mistake(0, named_right, replace(named_right, label="ring"), 2),
        Mistake(0, doubted, None, 1),
    ]
    monkeypatch.setattr(project.questions, "mistakes", lambda _: mistakes)
    review = show(working, "mistakes")
    for key in ("N", "Y", "Y", "Enter"):
        working.press(key)
    assert set(project.boxes(0)) == {replace(misnamed, label="ring"), named_right, doubted}
    assert set(project.boxes(1)) == set(truth[1])
    assert not review.cards


def test_in_a_sequence_a_crop_comes_with_the_frames_before_and_after(host, tmp_path):
    images, truth = scenes(6)
    project = Project.create(tmp_path / "p", saved(tmp_path / "film", images), ordered=True, detector="hough")
    project.add(1, truth[1][0])
    host.open(project)
    assert [offset for offset, _ in show(host, "boxes").before_and_after] == [-1, 0, 1, 2]
