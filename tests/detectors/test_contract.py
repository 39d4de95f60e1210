"""What the loop relies on in every detector."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scenes import mistakes, scene

from napari_activeloc import Cancelled
from napari_activeloc.boxes import as_edges, centres, edges_of, holding, iou
from napari_activeloc.core.compute import THREADS_VARIABLE
from napari_activeloc.core.progress import silent
from napari_activeloc.detectors import Lesson, detector_class, detector_names

NONE = as_edges([])
SURE = 0.3
IMAGE, BOXES = scene(99)
IMAGE = IMAGE[..., None]


def lesson(seed, marked=None, unsure=NONE, rejected=NONE, extra=NONE, **options):
    image, boxes = scene(seed, **options)
    objects = np.vstack([edges_of(box for box in boxes if box.label == "object")[:marked], extra])
    return Lesson(str(seed), lambda: image[..., None], objects, unsure, rejected, complete=marked is None)


EARLIER = [lesson(0), lesson(1)]


def blank(name):
    kind = detector_class(name)
    return kind(kind.Settings(), 0)


@functools.cache
def learned(name):
    return blank(name).learn(EARLIER, [], silent)


@functools.cache
def learned_further(name):
    return learned(name).learn([lesson(2)], EARLIER, silent)


def sure(detector, image=IMAGE):
    return [box for box in detector.detect(image).boxes("object") if box.score > SURE]


def scores_at(detector, image, edges):
    """For each box, the score of the best detection on it, or 0."""
    found = detector.detect(image[..., None])
    return ((iou(edges, found.edges) > 0.5) * found.scores).max(1, initial=0)


def same(one, other):
    first, second = one.detect(IMAGE), other.detect(IMAGE)
    return np.array_equal(first.edges, second.edges) and np.array_equal(first.scores, second.scores)


def restored(detector, shareable=False):
    state = {name: array.copy() for name, array in detector.state(shareable).items()}
    return type(detector).restore(detector.Settings(), 0, state)


@pytest.fixture(params=detector_names())
def name(request):
    if reason := detector_class(request.param).unavailable():
        pytest.skip(reason)
    return request.param


def test_it_finds_the_objects_in_a_new_image(name):
    found = learned(name).detect(IMAGE)
    edges, scores = found.edges, found.scores
    assert mistakes(sure(learned(name)), BOXES) == 0
    assert (np.diff(scores) <= 0).all()
    assert ((scores > 0) & (scores < 1)).all()
    assert ((edges >= 0) & (edges <= [160, 96, 160, 96])).all()


def test_a_draft_does_not_teach_that_unmarked_objects_are_background(name):
    image, boxes = scene(5, count=12, shape=(160, 224))
    detector = blank(name).learn([lesson(5, marked=4, count=12, shape=(160, 224))], [], silent)
    assert mistakes(sure(detector, image[..., None]), boxes) <= 2


def test_unsure_boxes_are_not_background(name):
    image, boxes = scene(8, count=15)
    edges = edges_of(boxes)

    def mean_score_after(unsure):
        no_objects = replace(lesson(8, count=15, unsure=unsure), objects=NONE)
        return scores_at(learned(name).learn([no_objects], EARLIER, silent), image, edges).mean()

    as_unsure = mean_score_after(edges)
    assert as_unsure > 0.85 * scores_at(learned(name), image, edges).mean()
    assert as_unsure > mean_score_after(NONE) + 0.01


def test_a_wrong_box_is_no_longer_proposed_once_corrected(name):
    image, boxes = scene(7, count=2, rings=4)
    rings = edges_of(box for box in boxes if box.label == "ring")
    mistaken = learned(name).learn([lesson(7, count=2, rings=4, extra=rings)], EARLIER, silent)
    assert scores_at(mistaken, image, rings).min() > SURE
    corrected = mistaken.learn([lesson(7, count=2, rings=4)], EARLIER, silent)
    assert scores_at(corrected, image, rings).max() < SURE
    assert mistakes(sure(corrected), BOXES) == 0


def test_an_image_can_be_withdrawn(name):
    detector = learned(name).learn([lesson(1, marked=0)], EARLIER[:1], silent)
    assert mistakes(sure(detector), BOXES) == 0


def test_rejections_teach_and_leave_the_old_model_alone(name):
    image, boxes = scene(7, count=2, rings=4)
    rings, before = edges_of(box for box in boxes if box.label == "ring"), restored(learned(name))
    taught = learned(name).learn(
        [lesson(7, marked=0, rejected=rings, count=2, rings=4)], [lesson(0), lesson(1)], silent
    )

    def belief(detector):
        found = detector.detect(image[..., None])
        edges, scores = found.edges, found.scores
        return scores[(iou(edges, rings) > 0.5).any(1)].sum()

    assert belief(taught) <= min(belief(before), 0.8)
    assert same(before, learned(name))


def test_a_click_gives_the_box_of_the_object(name):
    x, y = BOXES[0].centre
    edges = learned(name).boxes_at(IMAGE, x + 2, y - 1).edges
    assert iou(edges[:1], edges_of(BOXES[:1])) > 0.5
    assert holding(edges, (x + 2, y - 1)).all()
    assert len(learned(name).boxes_at(np.full_like(IMAGE, 60), 3, 90).scores)


def test_the_confidence_map_peaks_on_an_object(name):
    values = learned(name).confidence(IMAGE)
    peak = (np.array(np.unravel_index(values.argmax(), values.shape)) + 0.5) / values.shape * IMAGE.shape[:2]
    assert values.dtype == np.float32
    assert 0 <= values.min() < values.max() <= 1
    assert np.hypot(*(centres(edges_of(BOXES)) - peak[::-1]).T).min() < 8


def test_threads_and_storage_make_no_difference(name, monkeypatch):
    straight = learned_further(name)
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    assert same(straight, restored(learned(name)).learn([lesson(2)], EARLIER, silent))


def test_a_shared_model_detects_alike_and_goes_on_learning(name):
    shared = restored(learned(name), shareable=True)
    assert same(shared, learned(name))
    assert mistakes(sure(shared.learn([lesson(3)], [], silent)), BOXES) == 0


def test_a_shared_model_keeps_no_record_of_an_example(name):
    """A table that gains rows with a lesson must have rows too short for a thumbnail or its features."""
    before = learned(name).state(shareable=True)
    for part, array in learned_further(name).state(shareable=True).items():
        old = before.get(part, array)
        if array.shape[1:] == old.shape[1:] and array.size > old.size:
            assert array[0].size < 8 * 8, part


def test_a_shared_model_holds_no_copy_of_pixels(name):
    """The noise along a row through an object marks it, in any number type, brightness and contrast."""
    image, boxes = scene(0)
    rows = np.array([image[y, x - 8 : x + 8] for x, y in centres(edges_of(boxes)).astype(int)], float)

    def standardised(runs):
        centred = runs - runs.mean(1, keepdims=True)
        return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30)

    for part, array in learned(name).state(shareable=True).items():
        if array.size >= 16:
            runs = sliding_window_view(array.astype(float).ravel(), 16)
            assert (standardised(runs) @ standardised(rows).T).max() < 0.9999, part


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (301, 5), (33, 47)])
def test_any_size_of_image_will_do(name, shape):
    image = np.random.default_rng(0).integers(256, size=(*shape, 1), dtype=np.uint8)
    edges = learned(name).detect(image).edges
    assert ((edges >= 0) & (edges <= shape[::-1] * 2)).all()
    assert holding(learned(name).boxes_at(image, 0.5, 0.5).edges, (0.5, 0.5)).all()
    assert learned(name).confidence(image).ndim == 2


def test_odd_boxes_do_not_stop_learning(name):
    odd = as_edges([[3, 3, 3.2, 3.2], [0, 94, 160, 95], [-30, -30, 5, 5], [150, 80, 400, 400]])
    detector = blank(name).learn([lesson(0, extra=odd), lesson(1), lesson(2), lesson(3, count=0)], [], silent)
    assert (iou(edges_of(BOXES), detector.detect(IMAGE).edges[:6]).max(1) > 0.5).all()


def test_learning_can_be_cancelled(name):
    def cancel(fraction):
        if fraction > 0.1:
            raise Cancelled

    with pytest.raises(Cancelled):
        blank(name).learn([lesson(0), lesson(1)], [], cancel)


def test_a_damaged_state_is_refused_or_harmless(name):
    state, rng, refused = learned(name).state(shareable=True), np.random.default_rng(0), 0
    for part, array in state.items():
        spoiled = array.copy()
        spoiled.reshape(-1)[rng.integers(array.size, size=3) if array.size else []] = np.array(
            -(2**30) - 77
        ).astype(array.dtype)
        for variant in (array[:-1], spoiled):
            try:
                detector = type(learned(name)).restore(learned(name).Settings(), 0, state | {part: variant})
            except (ValueError, KeyError):
                refused += 1
            else:
                assert np.isfinite(detector.detect(IMAGE).edges).all()
    assert refused >= len(state) / 2
