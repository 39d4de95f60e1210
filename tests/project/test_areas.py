"""Areas to work in or to ignore."""

import csv
import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scenes import mistakes, scene, scenes

from napari_activeloc import ActiveLocError, Box, Project
from napari_activeloc.core.working_area import polygon_of, rectangles_within

IMAGES, TRUTH = scenes(4, count=30, shape=(160, 256))
RIGHT = (128, 0, 256, 160)
LEFT = (0, 0, 128, 160)


def on_the_left(boxes):
    return [box for box in boxes if box.centre[0] < 128]


@pytest.fixture
def movie(tmp_path):
    with Project.create(tmp_path / "p", IMAGES, detector="hough", ordered=False) as project:
        yield project


def test_an_ignored_area_holds_for_learning_proposals_counts_and_exports(movie, tmp_path):
    area = movie.areas.add(0, RIGHT, ignore=True, scope="all")
    movie.commit(0, on_the_left(TRUTH[0]))
    movie.add(0, Box(200, 20, 220, 40))
    assert mistakes(movie.propose(1), on_the_left(TRUTH[1])) == 0
    # The unboxed objects on the right were not taught as background.
    assert mistakes([box for box in movie.detect(IMAGES[1]) if box.score > 0.5], TRUTH[1]) <= 1

    movie.predict()
    counts = [row.count for row in movie.counts.table()]
    assert counts == pytest.approx([len(on_the_left(boxes)) for boxes in TRUTH], abs=1.5)
    movie.export(tmp_path / "all.csv", predictions=True)
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        assert max(float(row["x_min"]) for row in csv.DictReader(file)) < 128
    movie.export(tmp_path / "set.json", validation=0)
    pictures = json.loads((tmp_path / "set.json").read_text())["images"]
    assert [(each["width"], each["height"]) for each in pictures] == [(128, 160)]

    movie.areas.remove(area)
    assert Box(200, 20, 220, 40) in movie.boxes(0)
    assert mistakes(movie.predicted(1), TRUTH[1]) <= 1


def test_an_area_holds_for_its_frame_or_its_sequence_and_can_be_undone(tmp_path):
    with Project.create(tmp_path / "p", IMAGES, ordered=True) as project:
        triangle = project.areas.add(1, [(0, 0), (100, 0), (0, 100)])
        right = project.areas.add(2, RIGHT, ignore=True, scope="sequence")
        assert [project.areas.of(frame) for frame in (0, 1)] == [[right], [triangle, right]]
        assert project.areas.working(1).within((0, 0, 256, 160)).area == 5000
        project.undo()
        assert project.areas.of(0) == []
        project.redo()
    with Project.open(tmp_path / "p", IMAGES) as project:
        assert project.areas.of(3) == [right]


def test_what_was_never_looked_at_is_not_checked_once_its_area_goes(movie):
    movie.commit(0, TRUTH[0])
    area = movie.areas.add(0, RIGHT, ignore=True, scope="all")
    movie.commit(1, on_the_left(TRUTH[1]))
    movie.areas.remove(area)
    assert (movie.checked_frames(), movie.checked_regions(1)) == ([0], [LEFT])
    movie.undo()
    assert movie.checked_frames() == [0, 1]

    movie.areas.add(2, (0, 0, 60, 160))
    movie.commit(2, [], region=(0, 0, 100, 160))
    assert movie.state(2) == "checked"
    movie.areas.add(2, (80, 0, 120, 160))
    assert (movie.state(2), movie.checked_regions(2)) == ("draft", [(0, 0, 60, 160)])


def test_confirming_keeps_the_boxes_outside_the_area(movie):
    movie.add(0, outside := Box(200, 20, 220, 40))
    movie.areas.add(0, LEFT)
    movie.commit(0, [])
    assert movie.boxes(0) == [outside]


@pytest.mark.parametrize(
    "outline", [[(0, 0), (9, 9)], [(0, 0), (5, 5), (9, 9)], (300, 0, 400, 50), (0, 0, np.nan, 9), "left"]
)
def test_an_outline_that_encloses_nothing_is_refused(movie, outline):
    with pytest.raises(ActiveLocError, match="area"):
        movie.areas.add(0, outline)
    assert movie.last_change() is None


def test_checked_regions_go_out_as_tiles_and_come_back_checked(tmp_path):
    image, truth = scene(0, count=30, shape=(160, 256))
    with Project.create(tmp_path / "p", image) as project, Project.create(tmp_path / "q", image) as other:
        project.commit(0, on_the_left(truth), region=LEFT)
        assert project.export(tmp_path / "set.json", validation=0).frames == 1
        other.import_boxes(tmp_path / "set.json", "complete")
        assert (other.state(0), other.checked_regions(0)) == ("draft", [LEFT])
        assert len(other.boxes(0)) == len(on_the_left(truth))


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=3, max_size=7))
def test_rectangles_lie_within_their_shape_and_do_not_overlap(corners):
    shape = polygon_of(tuple(corners))
    rectangles = [shapely.box(*each) for each in rectangles_within(shape)]
    assert all(shape.covers(each) for each in rectangles)
    assert shapely.union_all(rectangles).area == pytest.approx(sum(each.area for each in rectangles))
