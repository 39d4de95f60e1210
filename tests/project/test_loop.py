"""Proposing, correcting and learning, through `Project`."""

import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from scenes import mistakes, saved, scene, scenes

from napari_activeloc import ActiveLocError, Box, Cancelled, Project
from napari_activeloc.core.costs import STUDY
from napari_activeloc.learning.effort import Effort
from napari_activeloc.simulate import compare_detectors, correct


@pytest.mark.parametrize(
    ("query", "threshold"),
    [
        ("costliest", "gamma"),
        ("uncertain", "logistic"),
        ("spaced", "fixed"),
        ("in-order", "logistic"),
        ("random", "gamma"),
    ],
)
def test_every_frame_is_asked_for_once_and_little_work_is_left(project, truth, query, threshold):
    project.configure(query=query, threshold=threshold)
    asked, wrong = [], []
    while (frame := project.next_frame()) is not None:
        asked.append(frame)
        wrong.append(sum(correct(project, frame, truth[frame])[:2]))
    assert sorted(asked) == list(range(6))
    assert wrong[0] == 4
    assert sum(wrong[1:]) <= 1
    assert {box.origin for box in project.boxes(asked[-1])} == {"accepted"}


def test_the_costliest_frame_comes_next(tmp_path):
    images, truth = scenes(6, count=2)
    images[4] = (scene(4, count=0, rings=12)[0] // 2 + scene(5, count=12)[0] // 2).astype(np.uint8)
    with Project.create(tmp_path / "p", images, ordered=False) as project:
        project.commit(0, truth[0])
        project.commit(1, truth[1])
        outlook = project.outlook()
        assert project.next_frame() == max(outlook.frame_seconds, key=outlook.frame_seconds.get) == 4
        assert outlook.seconds_left == pytest.approx(sum(outlook.frame_seconds.values()) + 4 * STUDY.look_s)


def test_one_box_and_one_empty_frame_are_enough(tmp_path):
    frames = [scene(0, count=0), scene(1, count=1), scene(2)]
    with Project.create(tmp_path / "p", np.stack([image for image, _ in frames]), ordered=False) as project:
        project.commit(0, [])
        assert project.propose(2) == []
        with pytest.raises(ActiveLocError, match="Draw a box"):
            project.detect(frames[2][0])
        project.commit(1, frames[1][1])
        assert mistakes(project.detect(frames[2][0])[:4], frames[2][1]) == 0


def test_three_boxes_bring_proposals_for_the_rest_of_their_frame(tmp_path):
    image, boxes = scene(0, count=20, shape=(192, 256))
    with Project.create(tmp_path / "p", image) as project:
        for box in boxes[:3]:
            project.add(0, box)
        assert mistakes(project.propose(0), boxes[3:]) <= 2
        assert project.state(0) == "draft"


def test_the_model_never_overrules_the_user(trained, truth):
    first, second, *rest = trained.propose(2)
    own = trained.replace(2, first, replace(first, x_min=first.x_min - 2))
    trained.reject(2, second)
    for _ in range(2):
        trained.predict(progress=lambda done: 0.5 < done < 0.7 and trained.add(5, truth[5][0]))
    assert trained.boxes(2) == [own]
    assert trained.boxes(5) == truth[5][:1]
    assert mistakes(trained.predicted(2), rest) == 0
    assert {box.origin for box in trained.predicted(2)} == {"predicted"}
    assert trained.checked_frames() == [0, 1]


def test_reopening_and_undoing_give_the_same_proposals(trained, truth):
    before = trained.propose(5)
    trained.commit(2, [Box(0, 0, 30, 12)])
    after = trained.propose(5)
    trained.close()
    with Project.open(trained.path) as project:
        assert project.propose(5) == after != before
        assert project.undo() == ("confirm a frame", [2])
        assert project.propose(5) == before
        project.redo()
        assert project.propose(5) == after


def test_switching_detector_loses_nothing(trained, truth):
    proposals = trained.propose(3)
    trained.configure(detector="lsvm", threshold="gamma")
    assert mistakes(trained.propose(3), truth[3]) == 0
    trained.configure(detector="hough", threshold="logistic")
    assert trained.propose(3) == proposals


def test_a_cancelled_run_leaves_a_working_project_and_resumes(trained, truth):
    def cancel(fraction):
        if fraction > 0.6:
            raise Cancelled

    with pytest.raises(Cancelled):
        trained.predict(cancel)
    assert 0 < len(trained.predicted_frames()) < 4
    trained.predict()
    assert trained.predicted_frames() == [2, 3, 4, 5]


def test_proposals_are_the_same_before_and_after_the_kernels_are_cached(trained, tmp_path):
    proposed = trained.propose(2)
    trained.close()
    script = "import sys, napari_activeloc as a; print(a.Project.open(sys.argv[1]).propose(2))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    for _ in range(2):
        printed = subprocess.check_output([sys.executable, "-c", script, trained.path], env=environment)
        assert printed.decode().strip() == str(proposed)


def test_edits_go_on_while_another_thread_learns(project, truth):
    project.commit(0, truth[0])
    learner = threading.Thread(target=project.learn)
    learner.start()
    project.undo()
    project.commit(1, truth[1])
    learner.join()
    assert mistakes(project.propose(2), truth[2]) == 0


def test_the_threshold_follows_the_hand_and_the_users_speed(trained, truth):
    usual = trained.judge().threshold
    trained.set_threshold(1.0)
    assert trained.propose(2) == []
    trained.set_threshold(None)
    trained.configure(cost="measured")
    assert trained.judge().threshold == usual
    for _ in range(10):
        trained.commit(1, truth[1], Effort(42, 0, 4))
    assert trained.judge().threshold < usual / 1.5


def test_one_unreadable_image_does_not_end_a_run(trained, folder):
    (folder / "003.png").write_bytes(b"")
    trained.predict()
    assert trained.predicted_frames() == [2, 4, 5]
    assert [name for name, _ in trained.images.unreadable()] == ["003.png"]
    assert trained.next_frame(skip=[2, 4, 5]) is None


def test_a_shared_model_holds_no_pixels_or_names_and_starts_another_project(trained, tmp_path, folder, truth):
    trained.export_model(model := tmp_path / "model.safetensors")
    data = model.read_bytes()
    assert b".png" not in data
    assert b"images" not in data
    assert len(data) < 2_000_000
    for source in (model, trained.path):
        with Project.create(tmp_path / f"from {source.name}", folder, start_from=source) as project:
            assert project.propose(4) == trained.propose(4)
            project.commit(2, truth[2])
            assert mistakes(project.propose(4), truth[4]) == 0


def test_detectors_are_compared_without_changing_the_project(trained, truth, monkeypatch):
    monkeypatch.setattr("napari_activeloc.detectors.pretrained.Pretrained.unavailable", lambda: "Install it.")
    with pytest.raises(ActiveLocError, match="at least 3"):
        compare_detectors(trained)
    trained.commit(2, truth[2])
    results = {result.detector: result for result in compare_detectors(trained)}
    assert results["hough"].work_left < 0.2
    assert results["lsvm"].work_left < 0.5
    assert results["pretrained"].problem == "Install it."
    assert trained.last_change().frames == [2]


@pytest.mark.parametrize(
    "call",
    [
        lambda p: p.propose(6),
        lambda p: p.image(-1),
        lambda p: p.commit(0, [(1, 2, 3, 4)]),
        lambda p: p.add(0, Box(500, 0, 510, 9)),
        lambda p: p.remove(0, Box(0, 0, 9, 9)),
        lambda p: p.configure(query="best"),
        lambda p: p.configure(detector="yolo"),
        lambda p: p.configure(parameters={"trees": 0}),
        lambda p: p.classes.add(" "),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(project, call):
    with pytest.raises(ActiveLocError):
        call(project)
    assert project.last_change() is None


DEGRADED = {
    "12 bits in 16": lambda images: images.astype(np.uint16) * 16,
    "offset": lambda images: images.astype(np.uint16) + 30_000,
    "hot pixels": lambda images: np.where(
        np.random.default_rng(0).random(images.shape) < 0.002, 65535, images.astype(np.uint16)
    ),
    "nan": lambda images: np.where(
        np.random.default_rng(0).random(images.shape) < 0.01, np.nan, images / 255
    ),
    "bleaching": lambda images: images * np.array([1, 0.5, 0.1])[:, None, None],
    "rgb": lambda images: np.stack([images, images // 2, 255 - images], -1),
    "two channels": lambda images: np.stack(
        [images * 0.001, np.random.default_rng(0).normal(900, 50, images.shape)], -1
    ),
}


@pytest.mark.parametrize("kind", DEGRADED)
def test_real_cameras_learn_as_well_as_clean_data(tmp_path, kind):
    images, truth = scenes(3)
    with Project.create(tmp_path / "p", DEGRADED[kind](images), ordered=False) as project:
        project.commit(0, truth[0])
        project.commit(1, truth[1])
        assert mistakes(project.propose(2), truth[2]) == 0


def test_grey_and_colour_images_of_mixed_sizes_learn_together(tmp_path):
    frames = [scene(0), scene(1, shape=(130, 100)), scene(2, shape=(70, 200))]
    images = [np.dstack([image] * 3) if n == 1 else image for n, (image, _) in enumerate(frames)]
    with Project.create(tmp_path / "p", saved(tmp_path / "mixed", images)) as project:
        project.commit(0, frames[0][1])
        project.commit(1, frames[1][1])
        assert mistakes(project.propose(2), frames[2][1]) == 0
