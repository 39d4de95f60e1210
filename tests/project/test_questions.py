import pytest
from scenes import scenes

from napari_activeloc import ActiveLocError, Project


def test_the_most_uncertain_window_comes_first(trained):
    questions = trained.questions.ranked(100)
    distances = [question.distance for question in questions]
    assert distances == sorted(distances)
    assert len(questions) >= 16  # crowded images pool all their candidates
    assert trained.questions.next() == questions[0]
    assert trained.questions.ranked(1, most_uncertain=False)[0].distance == distances[-1]


def test_sparse_images_pool_only_their_best_window(tmp_path):
    images, truth = scenes(6, count=1)
    with Project.create(tmp_path / "p", images, ordered=False, detector="lsvm") as project:
        assert project.questions.next() is None
        project.commit(0, truth[0])
        questions = project.questions.ranked(100)
        assert sorted(question.frame for question in questions) == [1, 2, 3, 4, 5]
        assert all(question.box == project.detect(images[question.frame])[0] for question in questions)


@pytest.mark.parametrize(
    ("answer", "unsure", "rejected"), [("yes", [False], 0), ("maybe", [True], 0), ("no", [], 1)]
)
def test_an_answer_is_stored_undoable_and_leaves_a_draft(trained, answer, unsure, rejected):
    question = trained.questions.next()
    trained.questions.answer(question, answer)
    assert [box.unsure for box in trained.boxes(question.frame)] == unsure
    assert len(trained.rejected(question.frame)) == rejected
    assert trained.state(question.frame) == "draft"
    assert question not in trained.questions.ranked(100)
    trained.undo()
    assert trained.questions.next() == question


def test_maybe_teaches_nothing(trained):
    before = trained.detect(trained.image(5))
    trained.questions.answer(trained.questions.next(), "maybe")
    assert trained.detect(trained.image(5)) == before


def test_the_model_is_updated_after_a_batch(trained):
    trained.configure(batch=3)
    due = []
    for _ in range(4):
        trained.questions.answer(trained.questions.ranked(1, most_uncertain=False)[0], "maybe")
        due.append(trained.questions.update_due)
    assert due == [False, False, True, False]


def test_nothing_here_rejects_every_detection_but_never_the_users_boxes(trained, truth):
    question = trained.questions.next()
    others = trained.questions.others(question)
    trained.add(question.frame, truth[question.frame][0])
    with pytest.raises(ActiveLocError, match="boxes of yours"):
        trained.questions.nothing_here(question)
    trained.undo()
    trained.questions.nothing_here(question)
    assert len(trained.rejected(question.frame)) == 1 + len(others)
    assert all(other.frame != question.frame for other in trained.questions.ranked(100))
