"""Frames that are scanned and stored by tile. The tiles are small here, so that a small picture has many."""

import csv
import json

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import mistakes, scene

from napari_activeloc import ActiveLocError, Box, Cancelled, Layout, Project
from napari_activeloc.batch import detect_all, predict_with_workers
from napari_activeloc.core.regions import boxes_centred_in
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.measure.densest import densest_corner

SPECIMEN, TRUTH = scene(0, count=150, shape=(512, 512))
GLASS = np.random.default_rng(0).normal(60, 1, (512, 768)).astype(np.uint8)
IMAGE = np.hstack([SPECIMEN, GLASS])
SIZE = (1280, 512)
TAUGHT = (0, 0, 200, 200)


@pytest.fixture
def detected(monkeypatch):
    """The cores of the tiles that a detector has looked at."""
    monkeypatch.setattr("napari_activeloc.inference.predictor._SLIDE_PIXELS", 500_000)
    monkeypatch.setattr("napari_activeloc.inference.tiling.TILE", 512)
    cores = []
    detect_tile = Tiling.detect_tile

    def noting(tiling, detector, read, tile):
        cores.append(tile.core)
        return detect_tile(tiling, detector, read, tile)

    monkeypatch.setattr(Tiling, "detect_tile", noting)
    return cores


@pytest.fixture
def slide(tmp_path, detected):
    with tifffile.TiffWriter(tmp_path / "slide.tif") as tiff:
        tiff.write(IMAGE, tile=(128, 128), subifds=1)
        tiff.write(IMAGE[::2, ::2], tile=(128, 128), subfiletype=1)
    layout = Layout(pixel_um=10)
    with Project.create(tmp_path / "p", tmp_path / "slide.tif", detector="hough", layout=layout) as project:
        project.commit(0, boxes_centred_in(TRUTH, TAUGHT, SIZE), region=TAUGHT)
        yield project


def test_a_scan_starts_in_view_skips_glass_and_resumes(slide, detected):
    def stop_after_two(fraction):
        if len(detected) == 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        slide.predict(stop_after_two, first=(0, (300, 300, 400, 400)))
    assert detected[0] == (256, 256, 512, 512)
    assert slide.outdated_frames() == [0]
    assert slide.predicted(0, wait=False, region=(300, 300, 400, 400))
    path = slide.path
    slide.close()

    with Project.open(path) as project:
        project.predict()
        assert len(detected) == len(set(detected)) == 6  # of ten: the margins of two reach the specimen
        assert project.outdated_frames() == []
        predicted = project.predicted(0)
        assert mistakes(predicted + project.boxes(0), TRUTH) == 0
        region = (190, 100, 300, 270)
        assert set(project.predicted(0, region=region)) == set(boxes_centred_in(predicted, region, SIZE))
        assert project.counts.table()[0].count == pytest.approx(len(TRUTH), rel=0.1)
        assert len(project.centres(0)) == len(TRUTH)

        project.set_threshold(0.999)
        assert len(project.predicted(0)) < len(predicted)
        assert len(detected) == 6


def test_a_scan_keeps_to_the_working_area_and_follows_it(slide, detected):
    area = slide.areas.add(0, (0, 0, 250, 250))
    slide.predict()
    assert detected == [(0, 0, 256, 256)]
    slide.areas.remove(area)
    assert mistakes(slide.predicted(0) + slide.boxes(0), TRUTH) == 0


def test_workers_and_batch_runs_find_the_same_as_one_process(slide, tmp_path):
    slide.export_model(tmp_path / "model")
    with Project.create(tmp_path / "q", tmp_path / "slide.tif", start_from=tmp_path / "model") as other:
        predict_with_workers(other, 2)
        from_workers = other.predicted(0, wait=False)
    with Project.create(tmp_path / "r", tmp_path / "slide.tif", start_from=tmp_path / "model") as other:
        other.predict()
        assert other.predicted(0) == from_workers
    assert detect_all(tmp_path / "model", tmp_path / "slide.tif", tmp_path / "boxes.csv") == []
    with (tmp_path / "boxes.csv").open(encoding="utf-8-sig") as file:
        lefts = [float(row["x_min"]) for row in csv.DictReader(file)]
    assert lefts == pytest.approx([box.x_min for box in from_workers], abs=0.01)
    assert mistakes(from_workers, TRUTH) == 0


def test_the_densest_area_is_counted_and_exported_where_it_lies(slide, tmp_path):
    with pytest.raises(ActiveLocError, match="Detect them first"):
        slide.hotspot(0)
    slide.predict()
    hotspot = slide.hotspot(0)
    x_min, y_min, x_max, y_max = hotspot.region
    assert (x_max - x_min) * (y_max - y_min) * 1e-4 == pytest.approx(2)
    found = slide.predicted(0) + slide.boxes(0)
    assert hotspot.count == len(boxes_centred_in(found, hotspot.region, SIZE)) > len(TRUTH) * 2 / 26
    assert not hotspot.checked
    whole = slide.hotspot(0, area_mm2=100)
    assert (whole.count, whole.area_mm2) == (len(found), pytest.approx(SIZE[0] * SIZE[1] * 1e-4, abs=1e-3))

    slide.export(tmp_path / "cells.geojson", predictions=True)
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    rings = [np.array(feature["geometry"]["coordinates"][0]) for feature in features]
    assert mistakes([Box(*ring.min(0), *ring.max(0)) for ring in rings], TRUTH) == 0


class Endless:
    """The specimen, repeated over 100,000 × 100,000 pixels. It counts those that are read."""

    shape = (100_000, 100_000)
    dtype = SPECIMEN.dtype
    pixels_read = 0

    def __getitem__(self, index):
        rows, columns = (np.arange(*part.indices(100_000)) % 512 for part in index)
        self.pixels_read += len(rows) * len(columns)
        return SPECIMEN[np.ix_(rows, columns)]


def test_nothing_reads_a_whole_slide(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_activeloc.inference.tiling.TILE", 512)
    monkeypatch.setattr("napari_activeloc.project.frame_selector._REGIONS_FOR_ESTIMATE", 2)
    image = Endless()
    with Project.create(tmp_path / "p", image, detector="hough", pool=2) as project:
        assert project.boxes_at(0, *TRUTH[0].centre)
        for region in (TAUGHT, (200, 0, 400, 200)):
            project.commit(0, boxes_centred_in(TRUTH, region, SIZE), region=region)
        frame, region = project.next_region()
        assert len(project.propose(frame, region=region)) > 50
        assert project.boxes_at(0, 90_000, 90_000)
        assert project.confidence(0, region=region).max() > 0.2
        assert project.outlook().looking_s > 10_000
        project.configure(query="uncertain")
        assert project.next_region() is not None
        for everywhere in (project.propose, project.confidence):
            with pytest.raises(ActiveLocError, match="too large to search at once"):
                everywhere(0)
    assert image.pixels_read < 30_000_000


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=30))
def test_no_rectangle_holds_more_points_than_the_densest(points):
    points = np.array(points, float)
    sides = np.array([4.0, 3.0])

    def count(corner):
        return ((points >= corner) & (points < corner + sides)).all(1).sum()

    assert count(densest_corner(points, sides)) == max(map(count, np.indices((13, 13)).reshape(2, -1).T))
