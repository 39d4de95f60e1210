"""Checking a frame region by region."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import mistakes, scene

from napari_activeloc import ActiveLocError, Box, Project
from napari_activeloc.boxes import as_edges
from napari_activeloc.core.regions import covered_share
from napari_activeloc.settings import QueryMode

IMAGE, TRUTH = scene(0, count=60, shape=(256, 384))
QUARTERS = [(0, 0, 180, 110), (180, 0, 384, 110), (0, 110, 180, 256), (180, 110, 384, 256)]


def centred_in(region, boxes=TRUTH):
    return [b for b in boxes if region[0] <= b.centre[0] < region[2] and region[1] <= b.centre[1] < region[3]]


@pytest.fixture
def field(tmp_path):
    with Project.create(tmp_path / "p", IMAGE, detector="hough") as project:
        yield project


def test_only_the_region_is_checked_and_teaches_background(field):
    field.commit(0, centred_in(QUARTERS[0]), region=QUARTERS[0])
    assert (field.state(0), field.checked_regions(0)) == ("draft", [QUARTERS[0]])
    assert field.propose(0, region=QUARTERS[0]) == []
    assert mistakes(field.propose(0), [box for box in TRUTH if box not in field.boxes(0)]) <= 1
    assert np.array_equal(field.image(0, region=QUARTERS[3]), IMAGE[110:, 180:])


def test_regions_lose_and_double_nothing_and_together_check_the_frame(field):
    field.commit(0, centred_in(QUARTERS[0]), region=QUARTERS[0])
    for region in QUARTERS[1:]:
        assert field.state(0) == "draft"
        field.commit(0, field.propose(0, region=region), region=region)
    assert field.state(0) == "checked"
    assert mistakes(field.boxes(0), TRUTH) == 0
    field.undo()
    assert field.checked_regions(0) == QUARTERS[:3]


def test_a_region_replaces_only_its_own_boxes(field):
    field.add(0, outside := Box(300, 200, 320, 220))
    field.add(0, Box(10, 10, 30, 30))
    field.commit(0, [on_the_border := Box(-15, 0, 5, 20)], region=(-50, -50, 100, 100))
    assert field.boxes(0) == [outside, on_the_border]
    with pytest.raises(ActiveLocError, match="not centred in the region"):
        field.commit(0, [outside], region=QUARTERS[0])
    for bad in [(500, 0, 600, 50), (0, 0, 10), (0, 0, np.nan, 10)]:
        with pytest.raises(ActiveLocError, match="region"):
            field.commit(0, [], region=bad)


def test_merged_classes_keep_what_was_checked_for_both(field):
    field.commit(0, [Box(0, 0, 9, 9)], region=(0, 0, 100, 100))
    field.commit(0, [Box(60, 0, 69, 9, "ring")], region=(50, 0, 200, 50))
    assert field.checked_regions(0) == [(50, 0, 100, 50), (50, 0, 200, 50)]
    field.classes.merge("ring", "object")
    assert covered_share((0, 0, 200, 100), as_edges(field.checked_regions(0))) == 150 * 50 / 20_000


@pytest.fixture
def wide(tmp_path, monkeypatch):
    """A field that is cut into regions of 128 × 96 pixels."""
    monkeypatch.setattr("napari_activeloc.learning.region_grid.region_size", lambda _: (128, 96))
    monkeypatch.setattr("napari_activeloc.learning.region_grid._CANVAS_WIDTH", 128)
    monkeypatch.setattr("napari_activeloc.learning.region_grid._CAMERA_SIDE", 128)
    with Project.create(tmp_path / "p", IMAGE, detector="hough", pool=3) as project:
        yield project


def test_a_small_frame_is_one_region(field):
    assert field.next_region() == (0, (0, 0, 384, 256))
    assert field.next_region(skip=[field.next_region()]) is None


@pytest.mark.parametrize("query", get_args(QueryMode))
def test_every_query_mode_leads_through_a_large_frame_once(wide, query):
    wide.configure(query=query)
    wide.commit(0, centred_in((0, 0, 200, 200)), region=(0, 0, 200, 200))
    wide.areas.add(0, (0, 200, 250, 256), ignore=True)
    regions = []
    while (upcoming := wide.next_region()) is not None:
        frame, region = upcoming
        assert upcoming != wide.next_region(skip=[upcoming], wait=False)
        regions.append(region)
        wide.commit(frame, centred_in(region), region=region)
    assert wide.state(0) == "checked"
    in_order = [(200, 0, 256, 96), (256, 0, 384, 96), (200, 96, 256, 192), (256, 96, 384, 192)]
    in_order += [(200, 192, 256, 256), (256, 192, 384, 256)]
    assert sorted(regions) == sorted(in_order)


def test_the_time_left_falls_with_each_region(wide):
    look_s = wide.outlook().looking_s
    frame, region = wide.next_region()
    wide.commit(frame, centred_in(region), region=region)
    assert wide.outlook().looking_s == pytest.approx(look_s * 8 / 9)
    assert wide.outlook().correction_s > 0


def test_the_very_first_click_finds_the_size_of_its_object(field):
    for box in TRUTH[:5]:
        x, y = box.centre
        assert mistakes(field.boxes_at(0, x + 2, y - 1)[:1], [box]) == 0
    assert field.boxes_at(0, -5, 10) == []


@given(st.lists(st.tuples(*[st.integers(-2, 8)] * 2, *[st.integers(1, 8)] * 2), max_size=5))
def test_the_covered_share_is_that_of_the_pixels(corners_and_sizes):
    regions = [(x, y, x + width, y + height) for x, y, width, height in corners_and_sizes]
    pixels = np.zeros((10, 10), bool)
    for x_min, y_min, x_max, y_max in np.clip(as_edges(regions), 0, 10).astype(int):
        pixels[y_min:y_max, x_min:x_max] = True
    assert covered_share((0, 0, 10, 10), as_edges(regions)) == pytest.approx(pixels.mean())
