"""An export lands where the other tool shows that frame, and what the user changes there comes back."""

import json
from dataclasses import replace

import numpy as np
import pytest
import roifile
import tifffile

from napari_activeloc import Box, formats
from napari_activeloc.images import open_frames

CELL = Box(20, 10, 100, 40, "cell")


def edited_rois(path, **changes):
    (roi,) = roifile.roiread(path)
    path.unlink()
    roifile.roiwrite(path, [replace(roi, **changes)])
    return path


@pytest.mark.parametrize(
    ("stored", "sizes", "axes", "frame", "position"),
    [
        ("T", (6,), None, 4, (5, 0, 0, 5)),
        ("Z", (6,), "TYX", 4, (5, 0, 5, 0)),
        ("ZC", (6, 2), "TCYX", 4, (9, 0, 5, 0)),
        ("C", (6,), "TYX", 4, (5, 5, 0, 0)),
        ("TZ", (2, 3), None, 4, (5, 0, 2, 2)),
        ("TZ", (2, 3), "ZTYX", 4, (3, 0, 3, 1)),
    ],
)
def test_positions_are_along_the_files_own_axes(stack, write, stored, sizes, axes, frame, position):
    frames = stack(stored, *sizes, axes=axes)
    path = write(frames, "imagej", {frame: [CELL]}).path
    (roi,) = roifile.roiread(path)
    assert (roi.position, roi.c_position, roi.z_position, roi.t_position) == position
    for changes in ({}, {"position": 0}, {"props": ""}):
        found = formats.read(edited_rois(path, **changes), frames, label="cell")
        assert found.boxes == {frame: [CELL]}


def test_each_position_of_a_file_gets_its_own_set(tmp_path, write):
    with tifffile.TiffWriter(tmp_path / "run.ome.tif", ome=True) as file:
        for _ in range(2):
            file.write(np.zeros((5, 100, 200), np.uint8), metadata={"axes": "TYX"})
    frames = open_frames(tmp_path / "run.ome.tif")
    assert formats.wants_folder("imagej", frames)
    folder = write(frames, "imagej", {7: [CELL]}, "rois").path
    assert roifile.roiread(folder / "run.ome_p1.zip")[0].t_position == 3
    edited_rois(folder / "run.ome_p1.zip", t_position=4, position=0)
    with frames:
        assert formats.read(folder, frames).boxes == {7: [], 8: [CELL]}


@pytest.mark.parametrize("changes", [{"position": 4}, {"t_position": 4}, {"position": 4, "t_position": 0}])
def test_an_roi_moved_to_another_slice(stack, write, changes):
    frames = stack("T", 5)
    path = edited_rois(write(frames, "imagej", {1: [CELL]}).path, **changes)
    assert formats.read(path, frames).boxes == {1: [], 3: [CELL]}


def test_an_roi_moved_among_stills_after_a_file_was_added(stills, write):
    path = edited_rois(write(stills("b.png", "c.png", "d.png"), "imagej", {0: [CELL]}).path, position=3)
    assert formats.read(path, stills("a.png")).boxes == {1: [], 3: [CELL]}


@pytest.mark.parametrize(
    ("name", "label", "unsure"),
    [
        ("mitotic", "mitotic", False),
        ("0002-0025-0060-1 mitotic (unsure)", "mitotic", True),
        ("0002-0025-0060-1 cell", "cell", False),
        ("0002-0025-0060-1 cell-1", "cell", False),
        ("0002-0025-0060", "cell", True),
    ],
)
def test_a_renamed_roi(stack, write, name, label, unsure):
    frames = stack("T", 5)
    path = edited_rois(write(frames, "imagej", {1: [replace(CELL, unsure=True)]}).path, name=name)
    assert formats.read(path, frames).boxes == {1: [replace(CELL, label=label, unsure=unsure)]}


def test_qupath_objects_moved_reclassified_and_added(stack, write, tmp_path):
    stack("TZ", 3, 2, name="stacks/a.tif")
    stack("TZ", 3, 2, name="stacks/b.tif")
    frames = open_frames(tmp_path / "stacks")
    path = write(frames, "geojson", {7: [CELL]}, colours={"cell": "#ff8000"}).path
    (feature,) = json.loads(path.read_text())["features"]
    assert feature["properties"]["classification"] == {"name": "cell", "color": [255, 128, 0]}
    added = {"type": "Feature", "geometry": dict(feature["geometry"]), "properties": {}}
    feature["geometry"]["plane"] = {"c": -1, "z": 0, "t": 2}
    feature["properties"]["classification"]["name"] = "mitotic"
    path.write_text(json.dumps([feature, added]))
    expected = {7: [replace(CELL, label="object")], 10: [replace(CELL, label="mitotic")]}
    assert formats.read(path, frames).boxes == expected


@pytest.mark.parametrize(
    ("format", "before", "after"),
    [
        ("csv", "checked,1,1,", "checked,1,3,"),
        ("csv", "[t=1]", "[t=3]"),
        ("cellcounter", "<MarkerZ>2<", "<MarkerZ>4<"),
        ("napari", "\n0,1,", "\n0,3,"),
        ("mot", "2,1,21", "4,1,21"),
    ],
)
def test_a_row_moved_to_another_time(stack, write, format, before, after):
    frames = stack("T", 5)
    path = write(frames, format, {1: [CELL]}).path
    path.write_bytes(path.read_bytes().replace(before.encode(), after.encode()))
    found = formats.read(path, frames)
    assert {frame: boxes for frame, boxes in found.boxes.items() if boxes} == {3: [CELL]}


def test_markers_are_at_the_centres_and_napari_opens_the_points(stack, write):
    from napari_builtins.io import csv_to_layer_data

    frames = stack("TC", 5, 2)
    data, about, kind = csv_to_layer_data(str(write(frames, "napari", {3: [CELL]}).path))
    assert (kind, data.tolist()) == ("points", [[3, 0, 24.5, 59.5]])
    assert list(about["properties"]["label"]) == ["cell"]
    text = write(frames, "cellcounter", {3: [CELL]}).path.read_text()
    for part in (">stack.tif<", "<MarkerX>60<", "<MarkerY>25<", "<MarkerZ>7<"):
        assert part in text


def test_a_plain_run_of_pages_is_counted_in_slices_alone(tmp_path, write):
    pages = np.zeros((6, 100, 200), np.uint8)
    tifffile.imwrite(tmp_path / "pages.tif", pages, metadata=None, photometric="minisblack")
    with open_frames(tmp_path / "pages.tif") as frames:
        (roi,) = roifile.roiread(write(frames, "imagej", {4: [CELL]}).path)
    assert (roi.position, roi.z_position, roi.t_position) == (5, 0, 0)
