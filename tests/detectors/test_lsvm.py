import itertools
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scenes import mistakes, scene
from scipy.special import expit
from sklearn.svm import LinearSVC

from napari_activeloc.boxes import as_edges, edges_of, intersection, overlaps_any
from napari_activeloc.core.compute import THREADS_VARIABLE
from napari_activeloc.core.progress import silent
from napari_activeloc.detectors import Lesson
from napari_activeloc.detectors.lsvm import LatentSVM, LatentSVMSettings, hog, matching
from napari_activeloc.detectors.lsvm.geometry import PART_SIDE, ComponentGeometry
from napari_activeloc.detectors.lsvm.hypotheses import Hypotheses, place_parts
from napari_activeloc.detectors.lsvm.mixture import LOG_ODDS_PER_MARGIN
from napari_activeloc.detectors.lsvm.platt import LabelledScores, platt_scaling
from napari_activeloc.detectors.lsvm.pyramid import build_pyramid
from napari_activeloc.detectors.lsvm.svm import ExampleCache, LinearSvm, Regulariser
from napari_activeloc.detectors.lsvm.whitening import CellStatistics, WindowWhitener

NONE = as_edges([])


def lesson(seed, **options):
    image, boxes = scene(seed, **options)
    return Lesson(str(seed), lambda: image[..., None], edges_of(boxes), NONE, NONE, complete=True)


def answers(seed, count):
    """A Yes and a No in an image with more objects, which stay unmarked."""
    image, boxes = scene(seed, count=3, rings=3)
    yes = edges_of(box for box in boxes if box.label == "object")[:1]
    no = edges_of(box for box in boxes if box.label == "ring")[:count]
    return Lesson(str(seed), lambda: image[..., None], yes, NONE, no, complete=False)


def learn(lessons):
    return LatentSVM(LatentSVMSettings(), 0).learn(lessons, [], silent)


MANY_LESSONS = [lesson(seed, count=8) for seed in range(3)]


@pytest.fixture(scope="module")
def many():
    """A latent SVM with parts, which has taken over from the few-shot model of a draft."""
    draft = replace(MANY_LESSONS[0], complete=False)
    return learn([draft]).learn(MANY_LESSONS, [], silent)


@pytest.fixture(scope="module")
def few_shot():
    return learn([lesson(seed, count=1) for seed in range(4)])


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9))
def test_the_distance_transform_equals_brute_force(seed, rows, columns):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, columns)).astype(np.float32)
    costs = np.r_[rng.uniform(0.01, 0.5, 2), rng.normal(0, 0.3, 2)].astype(np.float32)
    best, from_rows, from_columns = matching.distance_transform(values, costs)
    for y, x in np.ndindex(values.shape):
        dy, dx = np.indices(values.shape) - np.array([y, x])[:, None, None]
        totals = values - np.tensordot(costs, [dy**2, dx**2, dy, dx], 1)
        assert best[y, x] == pytest.approx(totals.max(), abs=1e-4)
        assert totals[from_rows[y, x], from_columns[x, from_rows[y, x]]] == pytest.approx(
            totals.max(), abs=1e-4
        )


@pytest.mark.parametrize("mirrored", [False, True])
def test_scoring_with_parts_equals_brute_force(mirrored):
    pyramid, rng = build_pyramid(noise(136, 168, 3), [0]), np.random.default_rng(1)
    coarse, fine = (level.astype(float) for level in pyramid.level(0))
    geometry = ComponentGeometry((3, 4), coarse.shape[2], 0, np.array([[1, 0], [3, 5]]))
    weights = rng.normal(0, 2e-4, geometry.size).astype(np.float32)
    geometry.filters(weights).deformation[:] = [0.3, 0.2, 0.05, -0.1]
    bias, root, parts, costs = geometry.filters(geometry.mirror(weights) if mirrored else weights)

    def score(top, left):
        total = bias[0] + (root * coarse[top : top + 5, left : left + 6]).sum()
        for part, (y, x), cost in zip(
            parts, geometry.anchors_for(mirrored) + np.array([2 * top, 2 * left]), costs, strict=True
        ):
            total += max(
                (part * fine[y + dy : y + dy + PART_SIDE, x + dx : x + dx + PART_SIDE]).sum()
                - cost @ [dy**2, dx**2, dy, dx]
                for dy, dx in itertools.product(range(-7, 8), repeat=2)
            )
        return total

    found = place_parts(geometry, weights, pyramid, Hypotheses.of_roots(0, mirrored, np.array([[0, 6, 7]])))
    features = geometry.features(pyramid, found.positions, mirrored, found.displacements)
    assert found.scores[0] == pytest.approx(max(score(y, x) for y in (5, 6, 7) for x in (6, 7, 8)), abs=1e-3)
    assert features[0] @ weights == pytest.approx(found.scores[0], abs=1e-3)


def test_root_responses_equal_brute_force():
    pyramid = build_pyramid(noise(80, 120, 1), [0])
    cells = pyramid.level(0)[0].astype(float)
    filters = np.random.default_rng(0).normal(size=(1, 3, 4, cells.shape[2])).astype(np.float32)
    responses = matching.root_responses(pyramid.coarse, pyramid.grids, 0, filters)[0]
    for y, x in np.ndindex(8, 12):
        assert responses[y + 1, x + 2] == pytest.approx(
            (filters[0] * cells[y : y + 3, x : x + 4]).sum(), abs=0.05
        )


def test_the_solver_agrees_with_liblinear():
    rng = np.random.default_rng(0)
    rows = rng.integers(-9, 10, (200, 12)).astype(np.int8)
    labels = np.sign(rows @ rng.normal(size=12) + rng.normal(0, 8, 200))
    examples = ExampleCache.of(rows, 1, 1, np.arange(200))._replace(labels=labels)
    zeros = np.zeros(12, np.float32)
    regulariser = Regulariser(np.ones(12, np.float32), np.full(12, -1e30, np.float32))
    ours = LinearSvm(zeros, zeros, examples).solve(examples, regulariser, (0.004, 0.002), tolerance=1e-4)
    theirs = LinearSVC(
        C=0.002, loss="hinge", fit_intercept=False, class_weight={1: 2, -1: 1}, tol=1e-8, max_iter=10**6
    )
    assert ours.weights == pytest.approx(theirs.fit(rows, labels).coef_[0], abs=1e-3)


def test_hog_sees_an_edge_in_its_orientation_and_mirrors_exactly():
    image = np.zeros((64, 80, 1), np.uint8)
    image[:, 36:] = 200
    cell = build_pyramid(image, [0]).level(0)[0][4, 4]
    assert (cell[: hog.SIGNED_BINS].argmax(), cell[hog.SIGNED_BINS : hog.ENERGY].argmax()) == (0, 0)
    cells, mirrored = (
        build_pyramid(view, [0]).level(0)[0].astype(int)
        for view in (noise(64, 80, 1), noise(64, 80, 1)[:, ::-1])
    )
    assert np.abs(cells[:, ::-1, hog.mirror_order(cells.shape[2])] - mirrored)[..., : hog.OUTSIDE].max() <= 2


def test_the_autocovariance_equals_brute_force():
    pyramid = build_pyramid(noise(80, 120, 1), [0])
    statistics = CellStatistics.measure([pyramid], max_side=5)
    cells = pyramid.level(0)[0] / hog.UNIT
    both_ways = np.stack([cells, cells[:, ::-1, hog.mirror_order(cells.shape[2])]])
    reduced = (both_ways - both_ways.mean((0, 1, 2))) @ statistics.basis
    two_down_three_left = np.einsum("nyxa,nyxb->ab", reduced[:, :-2, 3:], reduced[:, 2:, :-3]) / (2 * 10 * 15)
    assert statistics.autocovariance[2, -3] == pytest.approx(two_down_three_left, abs=1e-6)


def test_a_whitened_filter_knows_how_the_background_scores():
    pyramid = build_pyramid(skimage.data.gravel()[..., None], [0])
    whitener = WindowWhitener(CellStatistics.measure([pyramid], max_side=4), (3, 4))
    cells = pyramid.level(0)[0]
    windows = sliding_window_view(cells, (3, 4, cells.shape[2])).reshape(-1, 3, 4, cells.shape[2])
    whitened = whitener.whiten(windows)
    weights, bias, spread = whitener.to_filter(whitened[500])
    scores = np.tensordot(windows, weights, 3) + bias
    assert scores == pytest.approx(whitened @ whitened[500], abs=0.01)
    assert abs(scores.mean()) < 0.1 * spread
    assert scores.std() == pytest.approx(spread, rel=0.1)


def test_platt_scaling_recovers_the_true_odds():
    rng = np.random.default_rng(0)
    scores = rng.uniform(2, 9, 3000)
    right = rng.random(3000) < expit(1.5 * (scores - 5.5))
    slope, offset = platt_scaling([LabelledScores(scores[right], scores[~right], complete=True)], 10)
    assert LOG_ODDS_PER_MARGIN * slope == pytest.approx(1.5, abs=0.15)
    assert -offset / slope == pytest.approx(5.5, abs=0.15)


def test_drawn_boxes_alone_do_not_make_every_detection_seem_right():
    drawn = LabelledScores(np.full(8, 4.0), np.empty(0), complete=False)
    assert platt_scaling([drawn], 10) == platt_scaling([], 10)


def test_answers_alone_teach_a_look_alike_from_the_object():
    def proposals(detector):
        return [box for box in detector.detect(image[..., None]).boxes("object") if box.score > 0.5]

    image, boxes = scene(99, count=4, rings=4)
    objects = [box for box in boxes if box.label == "object"]
    assert mistakes(proposals(learn([answers(seed, 0) for seed in range(12)])), objects) > 0
    assert mistakes(proposals(learn([answers(seed, 1) for seed in range(12)])), objects) == 0


def test_parts_come_with_enough_examples_and_can_be_shown(many):
    image, (box, *_) = scene(99)
    few = learn(MANY_LESSONS[:1])
    assert not len(few.parts_of(image[..., None], np.array(box.edges)))
    parts = many.parts_of(image[..., None], np.array(box.edges))
    assert len(parts) > 1
    assert (intersection(parts, edges_of([box])) > 0).all()
    assert many.filter_picture().shape[1] > 2 * few.filter_picture().shape[1] - 50


def test_a_few_shot_model_is_the_same_with_one_thread_and_after_sharing(few_shot, monkeypatch):
    image, boxes = scene(99)
    found = few_shot.detect(image[..., None])
    assert mistakes(found.take(found.scores > 0.3).boxes("object"), boxes) == 0
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    state = learn([lesson(seed, count=1) for seed in range(4)]).state(shareable=True)
    shared = LatentSVM.restore(LatentSVMSettings(), 0, state)
    again = shared.detect(image[..., None])
    assert np.array_equal(again.edges, found.edges)
    assert np.array_equal(again.scores, found.scores)
    later = shared.learn([lesson(7)], [], silent).detect(image[..., None])
    assert mistakes(later.take(later.scores > 0.3).boxes("object"), boxes) == 0


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (33, 47)])
def test_a_few_shot_model_takes_any_image_and_any_box(few_shot, shape):
    image = np.zeros((*shape, 1), np.uint8)
    boxes = as_edges([[0, 0, 0.2, 0.2], [-30, -30, 400, 5]])
    odd = Lesson("odd", lambda: image, boxes, NONE, boxes[:1], complete=False)
    for detector in few_shot, learn([odd]):
        found = detector.detect(image)
        assert ((found.edges >= 0) & (found.edges <= shape[::-1] * 2)).all()
        assert ((found.scores > 0) & (found.scores < 1)).all()
        assert len(detector.boxes_at(image, 0.5, 0.5))


@pytest.mark.parametrize("shareable", [False, True])
def test_a_state_of_version_1_detects_as_it_did(many, shareable):
    old = many.state(shareable)
    del old["scale_stride"], old["vote_temperature"]
    restored = LatentSVM.restore(LatentSVMSettings(), 0, LatentSVM.upgrade_state(old, 1))
    image = lesson(99).image()
    assert np.array_equal(restored.detect(image).scores, many.detect(image).scores)


@pytest.mark.parametrize("complete", [True, False], ids=["corrected", "withdrawn"])
def test_the_latent_svm_unlearns_a_replaced_lesson(many, complete):
    def stripes():
        image = np.full((96, 160, 1), 60, np.uint8)
        for left, top, right, bottom in edges:
            image[top:bottom, left:right:4] = 200
        return image

    def stripes_score(detector):
        found = detector.detect(stripes())
        return found.scores[overlaps_any(found.edges, mistaken.objects)].max(initial=0)

    edges = [(x, y, x + 20, y + 20) for x in (10, 50, 90, 130) for y in (15, 60)]
    mistaken = Lesson("stripes", stripes, as_edges(edges), NONE, NONE, complete=True)
    before = many.learn([mistaken], MANY_LESSONS, silent)
    replacement = replace(mistaken, objects=NONE, complete=complete)
    after = before.learn([replacement], MANY_LESSONS, silent)
    never_mistaken = many.learn([replacement], MANY_LESSONS, silent)
    assert stripes_score(before) > stripes_score(never_mistaken) + 0.2
    assert stripes_score(after) < stripes_score(never_mistaken) + 0.05


def test_nothing_is_found_once_every_object_is_withdrawn():
    only = lesson(0)
    emptied = learn([only]).learn([replace(only, objects=NONE, complete=False)], [], silent)
    assert not len(emptied.detect(only.image()))
