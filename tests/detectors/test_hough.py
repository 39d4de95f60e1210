from dataclasses import replace

import numpy as np
import pytest
from scenes import mistakes, scene, scenes
from scipy import ndimage

from napari_activeloc import Box, Project
from napari_activeloc.boxes import as_edges, centres, edges_of, iou
from napari_activeloc.core.progress import silent
from napari_activeloc.crops.texture import texture_features
from napari_activeloc.detectors import Lesson
from napari_activeloc.detectors.common.cell_hog import (
    BLOCK,
    DIRECTIONS,
    block_length,
    block_orders,
    fill_cells,
)
from napari_activeloc.detectors.common.crops import box_blocks
from napari_activeloc.detectors.common.dihedral import (
    inverse_transform,
    transform_image,
    transform_image_edges,
)
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.orientation import allowed_transforms, anisotropy
from napari_activeloc.detectors.common.sources import source_of
from napari_activeloc.detectors.hough import HoughForest, HoughSettings
from napari_activeloc.detectors.hough.augmentation import rotate_examples
from napari_activeloc.detectors.hough.examples import CropExamples
from napari_activeloc.detectors.hough.splitting import entropy, grow_tree
from napari_activeloc.detectors.hough.tree import CHILD, Tree
from napari_activeloc.inference.tiling import Tiling

LENGTH = block_length(1)


def grow(tree, leaves, patches, votes, **settings):
    return grow_tree(tree, leaves, patches, votes, HoughSettings(**settings), np.random.default_rng(0))


def samples(count, seed=0):
    rng = np.random.default_rng(seed)
    votes = np.column_stack([rng.integers(-20, 20, (count, 2)), np.full((count, 2), 60)])
    return rng.integers(256, size=(count, LENGTH), dtype=np.uint8), (
        votes * (rng.random((count, 1)) < 0.5)
    ).astype(np.int8)


def test_entropy():
    assert entropy(1.0, 4.0) == pytest.approx(4 * 0.5623, abs=1e-3)


def test_the_three_stopping_rules():
    patches, votes = samples(1000)
    blank, none = Tree.blank(1, 10), np.empty(0, np.int32)
    assert grow(blank, none, patches, votes, max_depth=3)[0].depths.max() == 3
    leaves = grow(blank, none, patches, votes, min_patches_per_child=100, patches_per_leaf=2000)[1]
    assert 100 <= np.unique(leaves, return_counts=True)[1].min() < 500
    assert len(grow(blank, none, patches, 0 * votes)[0].tests) == 1  # nothing to gain


def test_leaves_keep_a_bounded_subset_and_split_later_under_the_same_tests():
    patches, votes = samples(3000)
    young, leaves = grow(
        Tree.blank(1, 10), np.empty(0, np.int32), patches[:500], votes[:500], patches_per_leaf=30
    )
    older, leaves = grow(young, leaves, patches, votes, patches_per_leaf=30)
    inner = young.tests[:, CHILD] > 0
    assert (older.tests[: len(inner)][inner] == young.tests[inner]).all()
    assert len(older.tests) > 2 * len(young.tests)
    assert np.bincount(leaves[leaves >= 0]).max() == 30


def test_reordered_features_equal_the_features_of_the_transformed_image():
    image = np.random.default_rng(0).integers(256, size=(26, 26, 1), dtype=np.uint8)

    def block(pixels):
        cells = np.empty((DIRECTIONS + 1, BLOCK, BLOCK), np.float32)
        fill_cells(pixels.copy(), np.array([1.0, 1, 25, 25]), cells)
        return cells.ravel()

    for transform, order in enumerate(block_orders(1)):
        assert block(image)[order] == pytest.approx(block(transform_image(image, transform)), abs=0.01)


@pytest.mark.parametrize("transform", range(8))
def test_boxes_follow_a_transformed_image_there_and_back(transform):
    image = np.zeros((5, 9))
    image[1:2, 2:5] = 1
    transformed = transform_image(image, transform)
    left, top, right, bottom = transform_image_edges(np.array([2, 1, 5, 2]), transform, (9, 5)).astype(int)
    assert transformed[top:bottom, left:right].ravel().tolist() == [1, 1, 1]
    assert np.array_equal(transform_image(transformed, inverse_transform(transform)), image)


def test_only_objects_that_are_not_upright_are_rotated():
    image, boxes = scene(0, count=12)
    edges, upright = np.array([box.edges for box in boxes]), image.copy()
    for box in boxes:
        upright[int(box.y_min) : int(box.centre[1]), int(box.x_min) : int(box.x_max)] //= 4
    landscape = np.maximum(image, 150 * (np.arange(len(image), dtype=np.uint8) % 32 < 3)[:, None]).astype(
        np.uint8
    )
    transforms = [
        allowed_transforms(
            box_blocks(each[..., None], edges), edges[:, 2:] - edges[:, :2], anisotropy(ground[..., None])
        )
        for each, ground in ((image, image), (upright, image), (image, landscape))
    ]
    assert [some.tolist() for some in transforms] == [list(range(8)), [0, 1], [0, 1]]


@pytest.mark.parametrize("parameters", [{"second_stage": False}, {"patch_fraction": 0.3, "trees": 3}])
def test_the_papers_settings_work(tmp_path, parameters):
    images, truth = scenes(5)
    with Project.create(tmp_path / "p", images, ordered=False, parameters=parameters) as project:
        for frame in range(4):
            project.commit(frame, truth[frame])
        assert mistakes(project.propose(4), truth[4]) <= 1


def test_objects_of_very_different_sizes(tmp_path):
    def mixed(seed):
        (small, little), (image, boxes) = (
            scene(seed, shape=(192, 96)),
            scene(seed + 50, count=2, shape=(64, 64)),
        )
        large = [Box(*(3 * np.array(box.edges) + [96, 0, 96, 0])) for box in boxes]
        return np.hstack([small, image.repeat(3, 0).repeat(3, 1)]), little + large

    images, truth = zip(*map(mixed, range(4)), strict=True)
    with Project.create(tmp_path / "p", np.stack(images), ordered=False) as project:
        for frame in range(3):
            project.commit(frame, truth[frame])
        assert mistakes(project.propose(3), truth[3]) == 0


def test_tiles_lose_and_double_nothing_at_their_seams(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_activeloc.inference.tiling.TILE", 170)
    images, truth = scenes(2, count=120, shape=(350, 500))
    assert len(Tiling(20).tiles((500, 350))) == 12
    with Project.create(tmp_path / "p", images, ordered=False) as project:
        project.commit(0, truth[0])
        assert mistakes(project.propose(1), truth[1]) == 0
        assert mistakes(project.boxes_at(1, *truth[1][0].centre)[:1], truth[1][:1]) == 0
        assert project.confidence(1).max() > 0.2


def test_a_rotated_example_keeps_its_neighbours_boxes_on_them():
    image = np.zeros((120, 120, 1), np.uint8)
    image[56:64, 76:84] = 255
    boxes = np.array([[48.0, 48, 72, 72], [76, 56, 84, 64]])
    examples = CropExamples.cut(LoadedLesson("", image, boxes, boxes[:0], boxes[:0], True), boxes[:1], True)
    rotated = rotate_examples(examples, np.array([0]), np.array([0.6]))
    y, x = ndimage.center_of_mass(rotated.pixels[0, ..., 0])
    assert (np.array([x, y]) - 29.5) / 24 == pytest.approx(centres(rotated.truth[0])[1], abs=0.01)
    assert y > 38
    assert examples.pixels[0, 30, 50] == 255


def lesson(key, seed, complete=True, marked=None, **options):
    """Every shape in the scene is boxed, rings too."""
    image, boxes = scene(seed, **options)
    none = as_edges([])
    return Lesson(key, lambda: image[..., None], edges_of(boxes[:marked]), none, none, complete)


def best_score_on(detector, wrong):
    found = detector.detect(wrong.image())
    return found.scores[(iou(found.edges, wrong.objects) > 0.5).any(1)].max(initial=0)


def test_a_withdrawn_lesson_leaves_nothing_and_its_objects_are_not_proposed():
    earlier = [lesson("a", 0), lesson("b", 1)]
    bright = lesson("dark", 2)
    dark = replace(bright, image=lambda: 255 - bright.image())
    mistaken = HoughForest(HoughSettings(), 0).learn([dark, *earlier], [], silent)
    withdrawn = mistaken.learn([lesson("dark", 2, complete=False, marked=0)], earlier, silent)
    for table in ("sizes", "pool", "examples"):
        assert source_of("dark") in mistaken.state()[f"{table}.sources"]
        assert set(withdrawn.state()[f"{table}.sources"]) == {source_of("a"), source_of("b")}
    assert best_score_on(mistaken, dark) > 0.5
    assert best_score_on(withdrawn, dark) < 0.1


def test_replacing_the_only_lesson_is_beginning_again():
    blank = HoughForest(HoughSettings(), 0)
    mistaken = blank.learn([lesson("a", 2, count=0, rings=4)], [], silent)
    corrected = mistaken.learn([lesson("a", 0)], [], silent).state()
    fresh = blank.learn([lesson("a", 0)], [], silent).state()
    assert all(np.array_equal(corrected[name], fresh[name]) for name in fresh)
    withdrawn = mistaken.learn([lesson("a", 2, complete=False, marked=0)], [], silent)
    assert not len(withdrawn.detect(lesson("a", 2, count=0, rings=4).image()))


def test_another_projects_keys_take_nothing_from_a_shared_model():
    detector = HoughForest(HoughSettings(), 0).learn([lesson("a", 0), lesson("b", 1)], [], silent)
    shared = HoughForest.restore(HoughSettings(), 0, detector.state(shareable=True))
    assert len(shared.learn([lesson("a", 5)], [], silent).state()["sizes"]) == 12


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_texture_does_not_change_with_a_quarter_turn(channels):
    image = np.random.default_rng(0).integers(256, size=(64, 64, channels), dtype=np.uint8)
    box = as_edges([8, 8, 56, 56])
    turned = texture_features(np.rot90(image).copy(), box)
    assert turned == pytest.approx(texture_features(image, box), abs=0.02)
    assert np.isfinite(texture_features(0 * image, box)).all()
