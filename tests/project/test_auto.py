"""The detector `auto`: when the network trains, who proposes, and what happens without it."""

import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from scenes import mistakes, scenes

from napari_activeloc import ActiveLocError, Project
from napari_activeloc.detectors import detector_class
from napari_activeloc.detectors.hough import HoughForest
from napari_activeloc.inference.model_file import say_forest_goes_on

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
def test_an_audit_starts_while_the_network_trains(auto, monkeypatch):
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
def test_all_classes_get_the_one_network(tmp_path, monkeypatch):
    learners = set()

    def learn(self, lessons, earlier, progress):
        learners.add((id(self), frozenset(lesson.kind for lesson in lessons)))
        return self

    replace_learning(monkeypatch, learn)
    with Project.create(tmp_path / "many", IMAGES, ordered=False, classes=list("abc")) as project:
        for frame in range(4):
            project.commit(frame, [replace(box, label=label) for box in TRUTH[frame] for label in "abc"])
            project.learn()
    assert [len(kinds) for _, kinds in learners] == [3]


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_results_never_wait_for_the_network_and_say_which_detector_gave_them(auto, monkeypatch, tmp_path):
    training = train_for_ever(monkeypatch)
    auto.learn_in_background()
    check(auto, range(3))
    assert training.wait(HUNG_S)
    total = auto.counts.total()
    auto.export_model(tmp_path / "model.safetensors")
    assert (auto.outdated_frames(), auto.counts.results().detectors) == ([], ("hough",))
    auto.close()
    replace_learning(monkeypatch, lambda *_: pytest.fail("the network was trained"))
    with Project.open(auto.path, IMAGES) as reopened:
        assert reopened.counts.total() == total


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_predictions_stay_until_they_are_renewed_with_a_better_model(auto):
    for frame in range(6):
        auto.commit(frame, TRUTH[frame])
    auto.rest_network()
    auto.predict()
    assert (auto.counts.table()[6].objects, auto.has_better_model()) == (2, False)
    auto.counts.set_index([], [])  # any edit lets the network go on
    auto.learn()
    assert (auto.counts.table()[6].objects, len(auto.propose(6)), auto.has_better_model()) == (2, 2, True)
    auto.predict()
    assert (auto.counts.table()[6].objects > 2, auto.has_better_model()) == (True, False)
    assert "pretrained" in auto.counts.results().detectors


@needs_network
@pytest.mark.usefixtures("poor_forest")
def test_the_forest_never_learns_at_the_lowest_priority(auto, monkeypatch):
    threads = set()
    learn = HoughForest.learn
    monkeypatch.setattr(
        HoughForest, "learn", lambda *given: threads.add(threading.current_thread().name) or learn(*given)
    )
    training = train_for_ever(monkeypatch)
    auto.learn_in_background()
    check(auto, range(4))
    assert training.wait(HUNG_S)
    assert threads == {threading.current_thread().name}


@needs_network
def test_a_model_of_the_network_alone_goes_on_with_its_forest_elsewhere(tmp_path, request, caplog):
    options = {"ordered": False, "detector": "pretrained", "parameters": {"effort": 0.1}}
    with Project.create(tmp_path / "p", IMAGES, **options) as project:
        check(project, range(2))
        project.export_model(model := tmp_path / "model.safetensors")
    request.getfixturevalue("offline")
    say_forest_goes_on.cache_clear()
    with Project.create(tmp_path / "started", IMAGES, ordered=False, start_from=model) as started:
        assert mistakes(started.propose(6), TRUTH[6]) == 0
    with Project.open(tmp_path / "p", IMAGES) as reopened:
        assert mistakes(reopened.propose(6), TRUTH[6]) == 0
        assert reopened.detector_status().notice == "Cannot download the backbone."
    assert caplog.text.count("The forest goes on alone") == 1


@needs_network
def test_the_forest_goes_on_when_torch_is_installed_but_will_not_load(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("raise OSError('a library failed to start')")
    script = f"""
import sys; sys.path[:0] = [{str(tmp_path)!r}, {str(Path(__file__).parents[1])!r}]
from scenes import scenes
from napari_activeloc import Project
images, truth = scenes(3)
with Project.create({str(tmp_path / "p")!r}, images, ordered=False, detector="pretrained") as project:
    project.commit(0, truth[0])
    print(len(project.propose(1)), len(project.propose(2)), project.detector_status().notice)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("4 4 The network cannot run, because torch does not load")
    assert done.stderr.count("The forest goes on alone") == 1


@needs_network
def test_a_borrowed_forest_keeps_its_held_out_frames_beside_a_young_network(tmp_path, poor_forest):
    with Project.create(tmp_path / "first", IMAGES, ordered=False, detector="hough") as first:
        check(first, [0])
        first.export_model(tmp_path / "model.safetensors")
    with Project.create(
        tmp_path / "p", IMAGES, ordered=False, start_from=tmp_path / "model.safetensors"
    ) as project:
        project.configure(detector="auto")
        for frame in (1, 2):
            project.commit(frame, TRUTH[frame])
        assert len(project.judge().outcomes) == 2
        assert project._model_manager._class_trainers()[1][1].second.trainer.steps
