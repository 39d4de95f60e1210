import numpy as np
import pytest
from scenes import mistakes, scene, scenes
from scipy import ndimage

from napari_activeloc import Box, Project
from napari_activeloc.boxes import centres
from napari_activeloc.detectors.common.cell_hog import (
    BLOCK,
    DIRECTIONS,
    block_length,
    block_orders,
    fill_cells,
)
from napari_activeloc.detectors.common.crops import box_blocks
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.orientation import allowed_transforms, anisotropy
from napari_activeloc.detectors.hough import HoughSettings
from napari_activeloc.detectors.hough.examples import Examples
from napari_activeloc.detectors.hough.tree import CHILD, Tree, entropy, grown
from napari_activeloc.inference.tiling import Tiling

LENGTH = block_length(1)


def grow(tree, leaves, patches, votes, **settings):
    return grown(tree, leaves, patches, votes, HoughSettings(**settings), np.random.default_rng(0))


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


def test_turned_features_equal_the_features_of_the_turned_image():
    image = np.random.default_rng(0).integers(256, size=(26, 26, 1), dtype=np.uint8)

    def block(pixels):
        cells = np.empty((DIRECTIONS + 1, BLOCK, BLOCK), np.float32)
        fill_cells(pixels.copy(), np.array([1.0, 1, 25, 25]), cells)
        return cells.ravel()

    for turn, turned in ((1, image[:, ::-1]), (2, image[::-1]), (4, image.swapaxes(0, 1))):
        assert block(image)[block_orders(1)[turn]] == pytest.approx(block(turned), abs=0.01)


def test_only_objects_with_no_up_are_rotated():
    image, boxes = scene(0, count=12)
    edges, upright = np.array([box.edges for box in boxes]), image.copy()
    for box in boxes:
        upright[int(box.y_min) : int(box.centre[1]), int(box.x_min) : int(box.x_max)] //= 4
    landscape = np.maximum(image, 150 * (np.arange(len(image), dtype=np.uint8) % 32 < 3)[:, None]).astype(
        np.uint8
    )
    turns = [
        allowed_transforms(
            box_blocks(each[..., None], edges), edges[:, 2:] - edges[:, :2], anisotropy(ground[..., None])
        )
        for each, ground in ((image, image), (upright, image), (image, landscape))
    ]
    assert [some.tolist() for some in turns] == [list(range(8)), [0, 1], [0, 1]]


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
    assert len(Tiling(20).tiles(500, 350)) == 9
    with Project.create(tmp_path / "p", images, ordered=False) as project:
        project.commit(0, truth[0])
        assert mistakes(project.propose(1), truth[1]) == 0
        assert mistakes(project.boxes_at(1, *truth[1][0].centre)[:1], truth[1][:1]) == 0
        assert project.confidence(1).max() > 0.2


def test_a_rotated_example_keeps_its_neighbours_boxes_on_them():
    image = np.zeros((120, 120, 1), np.uint8)
    image[56:64, 76:84] = 255
    boxes = np.array([[48.0, 48, 72, 72], [76, 56, 84, 64]])
    examples = Examples.of(LoadedLesson(image, boxes, boxes[:0], boxes[:0], True), boxes[:1], True)
    spun = examples.spun(np.array([0]), np.array([0.6]))
    y, x = ndimage.center_of_mass(spun.pixels[0, ..., 0])
    assert (np.array([x, y]) - 29.5) / 24 == pytest.approx(centres(spun.truth[0])[1], abs=0.01)
    assert y > 38
    assert examples.pixels[0, 30, 50] == 255
