"""Yes, No and Maybe."""

import pytest

from napari_activeloc import Box


@pytest.fixture
def asking(working):
    working.controller.configure(query="spaced")
    working.controller.show_review(working.controller.question_review)
    working.settle()
    return working


def test_each_answer_is_stored_and_leads_to_the_next_question(asking):
    project = asking.project
    asked = []
    for key in ("Y", "N", "M"):
        question = asking.controller.question_review.shown.question
        assert (asking.state.frame, asking.state.highlight) == question[:2]
        asked.append(question)
        asking.press(key)
    yes, no, maybe = asked
    assert yes.box in project.boxes(yes.frame)
    assert Box(*no.box.edges) in project.rejected(no.frame)
    assert any(box.unsure and box.edges == maybe.box.edges for box in project.boxes(maybe.frame))
    assert project.checked_frames() == [0, 1]


def test_nothing_here_checks_the_image_as_empty(asking):
    frame = asking.state.frame
    asking.press("0")
    assert (asking.project.state(frame), asking.project.boxes(frame)) == ("checked", [])


def test_a_doubled_key_answers_one_question(asking):
    asking.controller.press("Y")
    asking.wait(lambda: asking.controller.question_review.shown)
    asking.controller.press("Y")
    assert sum(len(asking.project.boxes(frame)) for frame in range(2, 6)) == 1


def test_the_query_mode_and_the_active_review_follow_each_other(asking):
    controller = asking.controller
    assert asking.project.settings.query == "uncertain"
    controller.show_review(asking.frames)
    assert asking.project.settings.query == "spaced"
    controller.configure(query="uncertain")
    assert (controller.question_review.is_active, asking.frames.is_active) == (True, False)
