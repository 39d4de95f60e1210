"""The detector `auto`: when the network trains, who proposes, and what happens without it."""

import threading
from dataclasses import replace

import pytest
from scenes import mistakes, scenes

from napari_activeloc import ActiveLocError, Project
from napari_activeloc.detectors import detector_class
from napari_activeloc.detectors.hough import HoughForest

IMAGES, TRUTH = scenes(7, count=5, shape=(64, 96))
HUNG_S = 300

needs_network = pytest.mark.skipif(bool(detector_class("pretrained").unavailable()), reason="it needs torch")


@pytest.fixture
def poor_forest(monkeypatch):
    """It finds only two objects in a frame."""
    detect = HoughForest.detect
    monkeypatch.setattr(HoughForest, "detect", lambda self, image: detect(self, image).take(slice(2)))


@pytest.fixture
def auto(tmp_path):
    with Project.create(tmp_path / "auto", IMAGES, ordered=False) as project:
        yield project


def check(project, frames):
    for frame in frames:
        project.commit(frame, TRUTH[frame])
        project.learn()


def train_for_ever(monkeypatch):
    """The event is set once the network trains."""
    training = threading.Event()

    def learn_for_ever(self, lessons, earlier, progress):
        while True:
            progress(0)
            training.set()
            threading.Event().wait(0.01)

    replace_learning(monkeypatch, learn_for_ever)
    return training


def replace_learning(monkeypatch, learn):
    monkeypatch.setattr(detector_class("pretrained"), "learn", learn)


@needs_network
def test_the_network_rests_while_the_forest_needs_no_help(auto, monkeypatch):
    replace_learning(monkeypatch, lambda *_: pytest.fail("the network was trained"))
    check(auto, range(5))
    assert auto.detector_status() == ({"object": ("hough",)}, False, None)


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_the_network_joins_once_it_does_better_and_travels_with_the_model(auto, tmp_path):
    check(auto, range(6))
    proposals = auto.propose(6)
    assert "pretrained" in auto.detector_status().proposing["object"]
    assert mistakes(proposals, TRUTH[6]) <= 1
    auto.predict()
    auto.export_model(model := tmp_path / "model.safetensors")
    auto.close()
    with Project.open(auto.path, IMAGES) as reopened:
        assert reopened.outdated_frames() == []
        assert reopened.propose(6) == proposals
    with Project.create(tmp_path / "started", IMAGES, ordered=False, start_from=model) as started:
        assert started.propose(6) == proposals


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_in_the_background_it_holds_up_neither_proposals_nor_closing(auto, monkeypatch):
    training = train_for_ever(monkeypatch)
    auto.learn_in_background()
    check(auto, range(3))
    assert training.wait(HUNG_S)
    check(auto, [3])
    assert len(auto.propose(6)) == 2
    assert auto.detector_status()[:2] == ({"object": ("hough",)}, True)
    auto.close()
    assert "activeloc-background" not in [thread.name for thread in threading.enumerate()]


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_stored_results_wait_for_the_background_without_hanging(auto, monkeypatch):
    training = threading.Event()

    def learn_slowly(self, lessons, earlier, progress):
        for _ in range(100):
            progress(0)
            training.set()
            threading.Event().wait(0.01)
        return self

    replace_learning(monkeypatch, learn_slowly)
    auto.learn_in_background()
    check(auto, range(3))
    assert training.wait(HUNG_S)
    auditing = threading.Thread(target=auto.audit.start, daemon=True)
    auditing.start()
    auditing.join(HUNG_S)
    assert not auditing.is_alive()
    assert (auto.predicted_frames(), auto.outdated_frames()) == ([3, 4, 5, 6], [])


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_without_a_connection_the_forest_goes_on_and_says_why(auto, monkeypatch):
    def fail(*_):
        raise ActiveLocError("The backbone cannot be downloaded.")

    replace_learning(monkeypatch, fail)
    check(auto, range(4))
    auto.predict()
    assert (len(auto.predicted(6)), auto.outdated_frames()) == (2, [])
    assert auto.detector_status().notice == "The backbone cannot be downloaded."


def test_without_torch_it_is_the_forest_and_says_what_would_help(auto, monkeypatch):
    monkeypatch.setattr(detector_class("pretrained"), "unavailable", lambda: "Install torch.")
    check(auto, [0])
    assert mistakes(auto.propose(6), TRUTH[6]) == 0
    assert auto.detector_status().notice == "Install torch."


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_only_two_classes_get_a_network(tmp_path, monkeypatch):
    learners = set()

    def learn(self, lessons, earlier, progress):
        learners.add(id(self))
        return self

    replace_learning(monkeypatch, learn)
    with Project.create(tmp_path / "many", IMAGES, ordered=False, classes=list("abc")) as project:
        for frame in range(4):
            project.commit(frame, [replace(box, label=label) for box in TRUTH[frame] for label in "abc"])
            project.learn()
    assert len(learners) == 2


@needs_network
@pytest.mark.parametrize("is_poor", [False, True])
def test_results_do_not_wait_for_the_network_if_they_are_good_or_the_user_says_so(
    auto, monkeypatch, request, is_poor
):
    if is_poor:
        request.getfixturevalue("poor_forest")
    training = train_for_ever(monkeypatch)
    monkeypatch.setattr("napari_activeloc.learning.class_trainer.network_may_help", lambda forest: True)
    auto.learn_in_background()
    check(auto, range(3))
    assert training.wait(HUNG_S)
    if is_poor:
        threading.Timer(0.5, auto.rest_network).start()
    total = auto.counts.total()
    assert (auto.outdated_frames(), auto.detector_status().training) == ([], False)
    auto.close()
    replace_learning(monkeypatch, lambda *_: pytest.fail("the network was trained"))
    with Project.open(auto.path, IMAGES) as reopened:
        assert reopened.counts.total() == total
