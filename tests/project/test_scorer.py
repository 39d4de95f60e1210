"""Where objects are rare among look-alikes, their crops decide."""

import numpy as np
import pytest
from scenes import mistakes

from napari_activeloc import Box, Project
from napari_activeloc.core.compute import THREADS_VARIABLE
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.report import write_report


def tissue(seed, ragged=1, smooth=40):
    """An image and its objects: dark blobs with a finely ragged outline, among smooth ones."""
    rng = np.random.default_rng(seed)
    image = rng.normal(190, 5, (448, 448))
    ys, xs = np.mgrid[-24:24, -24:24] + 0.5
    objects = []
    for n, place in enumerate(rng.permutation(49)[: ragged + smooth]):
        left, top = 64 * np.array(divmod(place, 7)) + rng.integers(16, size=2)
        spikes = 0.14 * (n < ragged) * np.sin(15 * np.arctan2(ys, xs) + rng.uniform(0, 7))
        outside = np.hypot(xs, ys) - rng.uniform(8, 12) * (1 + spikes)
        image[top : top + 48, left : left + 48] -= rng.uniform(70, 150) * (0.5 - outside).clip(0, 1)
        objects.append([left + 2, top + 2, left + 46, top + 46])
    return image.clip(0, 255).astype(np.uint8), [Box(*edges) for edges in objects[:ragged]]


MIXES = [(3, 40), (0, 45), (0, 0), (45, 0)]
FIELDS = [tissue(seed) for seed in range(6)] + [tissue(9, *mix) for mix in MIXES]
IMAGES = np.stack([image for image, _ in FIELDS])
TRUTH = [boxes for _, boxes in FIELDS]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    path = tmp_path_factory.mktemp("rare") / "p"
    with Project.create(path, IMAGES, ordered=False, detector="hough") as project:
        for frame in range(6):
            project.commit(frame, TRUTH[frame])
        project.learn()
    return path.read_bytes()


@pytest.fixture
def rare(taught, tmp_path):
    (tmp_path / "p").write_bytes(taught)
    with Project.open(tmp_path / "p", IMAGES) as project:
        yield project


def test_rare_objects_are_told_from_look_alikes_however_many_an_image_has(rare):
    assert rare.models().models["object"].scorer is not None
    for frame in range(6, 10):
        assert mistakes(rare.propose(frame), TRUTH[frame]) <= 0.15 * len(TRUTH[frame])


def test_the_pictured_mistakes_are_those_that_are_counted(rare):
    validation = rare.counts.validate()["object"]
    kinds = [each.kind for each in validation.examples]
    assert (kinds.count("wrong"), kinds.count("missed")) == (validation.wrong, validation.missed)
    assert validation.right


def test_the_methods_say_that_single_objects_were_reviewed(rare, tmp_path):
    rare.add(6, TRUTH[6][0])
    rare.reject(7, Box(10, 10, 54, 54))
    rare.predict()
    write_report(rare, tmp_path / "report.html")
    assert "1 marked by eye and 1 rejected" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_plentiful_objects_get_no_scorer(trained):
    assert trained.models().models["object"].scorer is None


def test_an_answer_changes_the_scores_at_once_without_another_scan(rare, monkeypatch):
    rare.predict()
    before = rare.predicted(6)
    rare.reject(7, Box(10, 10, 54, 54))
    assert rare.outdated_frames() == [6, 7, 8, 9]
    find = Predictor.find

    def only_in_the_answered_frame(self, ensemble, frame, *more):
        assert frame == 7
        return find(self, ensemble, frame, *more)

    monkeypatch.setattr(Predictor, "find", only_in_the_answered_frame)
    after = rare.predicted(6)
    assert {box.id for box in after} == {box.id for box in before}
    assert {box.score for box in after}.isdisjoint(box.score for box in before)


def test_the_scorer_is_the_same_on_one_core_and_travels_with_the_model(rare, tmp_path, monkeypatch):
    found = rare.detect(IMAGES[6])
    rare.export_model(model := tmp_path / "model.safetensors")
    rare.close()
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    with Project.open(rare.path, IMAGES) as reopened:
        assert reopened.detect(IMAGES[6]) == found
    with Project.create(tmp_path / "started", IMAGES, ordered=False, start_from=model) as started:
        assert started.detect(IMAGES[6]) == found
