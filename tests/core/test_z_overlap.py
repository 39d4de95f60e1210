"""Overlap, matching and suppression of boxes with z extents."""

import numpy as np
import pytest

from napari_activeloc.boxes import Box, Detections, bounds_of, iou, match, stack_bounds

LOWER = Box(0, 0, 10, 10, z_min=0, z_max=6)
UPPER = Box(0, 0, 10, 10, z_min=6, z_max=12)
FLAT = Box(0, 0, 10, 10)


def test_boxes_above_one_another_are_two():
    found = Detections.of_bounds(bounds_of([LOWER, UPPER, LOWER]), np.array([0.9, 0.8, 0.7]))
    assert [box.z_extent for box in found.suppressed(0.5).boxes("cell")] == [(0, 6), (6, 12)]
    assert match(bounds_of([UPPER, LOWER]), bounds_of([LOWER, UPPER])).tolist() == [1, 0]


def test_a_limit_asks_the_same_of_each_side_in_a_stack_as_in_a_plane():
    inner = bounds_of([Box(0, 0, 7, 7, z_min=0, z_max=4.2)])
    outer = bounds_of([LOWER])
    assert iou(inner, outer) == pytest.approx(iou(inner[:, :4], outer[:, :4]))


def test_a_box_without_an_extent_is_compared_from_above():
    assert iou(bounds_of([FLAT, LOWER]), bounds_of([UPPER])).tolist() == [[1], [0]]
    assert iou(stack_bounds([bounds_of([FLAT]), bounds_of([LOWER])]), bounds_of([FLAT])).tolist() == [
        [1],
        [1],
    ]


def test_an_empty_part_leaves_the_extents():
    joined = Detections.concatenate([Detections.none(), Detections.certain(bounds_of([UPPER]))])
    assert joined.z_extents.tolist() == [[6, 12]]


@pytest.mark.parametrize(("extent", "planes"), [((2, 5), [2, 3, 4]), ((1.7, 4.2), [2, 3]), ((3.1, 3.3), [3])])
def test_a_box_shows_in_the_planes_that_it_spans(extent, planes):
    box = Box(0, 0, 1, 1, z_min=extent[0], z_max=extent[1])
    assert [plane for plane in range(8) if box.spans(plane)] == planes
