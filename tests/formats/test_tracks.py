"""Identities, lineages and z extents, out and in again."""

import random
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_activeloc import ActiveLocError, Box, Layout, formats
from napari_activeloc.formats.common.tracks import tracks_from_links
from napari_activeloc.images import open_frames

pytestmark = pytest.mark.usefixtures("tracks_compared")

WRITABLE = [
    name for name, entry in formats.FORMATS.items() if entry.writable and name not in ("labels", "ctc")
]  # masks only
CELL = Box(20, 10, 100, 40, "cell")


def tracked(*tracks):
    return [Box(10 * n, 10, 10 * n + 8, 40, "cell", track=track) for n, track in enumerate(tracks)]


def as_sets(boxes):
    return {frame: set(some) for frame, some in boxes.items() if some}


@pytest.mark.parametrize("format", [name for name in WRITABLE if name != "yolo"])
@settings(max_examples=3)
@given(
    st.dictionaries(
        st.integers(0, 40),
        st.lists(st.sampled_from([None, 0, 1, 7, -3, 2**62 + 1]), min_size=1, max_size=4, unique=True),
        min_size=1,
        max_size=4,
    )
)
def test_identities_survive_a_round_trip(write, format, tracks):
    frames = open_frames(np.zeros((41, 50, 90), np.uint8), Layout(axes="TYX"))
    boxes = {frame: tracked(*numbers) for frame, numbers in tracks.items()}
    assert as_sets(formats.read(write(frames, format, boxes).path, frames).boxes) == as_sets(boxes)


@pytest.mark.parametrize("format", [name for name in WRITABLE if name not in ("yolo", "mot")])
def test_depths_survive_a_round_trip(stack, write, format):
    frames = stack("TZ", 2, 9, z="volume")
    boxes = {1: [replace(CELL, z_min=0, z_max=3), replace(CELL, z_min=4.5, z_max=9)]}
    assert formats.read(write(frames, format, boxes).path, frames).boxes == boxes


def test_a_box_with_a_depth_shows_in_each_plane_that_it_spans(stack, read):
    found = read(stack("Z", 4), "a.csv", "label,x_min,y_min,z_min,x_max,y_max,z_max\ncell,20,10,1,100,40,3")
    assert found.boxes == {0: [], 1: [CELL], 2: [CELL], 3: []}


@pytest.mark.parametrize("format", ["csv", "geff"])
def test_lineages_survive_a_round_trip(stack, write, format):
    frames = stack("T", 4)
    boxes = {0: tracked(1, 9), 1: tracked(1), 2: tracked(2, 3), 3: tracked(2, 3, 9)}
    found = formats.read(write(frames, format, boxes, mothers={2: 1, 3: 1}).path, frames)
    assert (found.boxes, found.mothers) == (boxes, {(0, 2): 1, (0, 3): 1})


def test_two_movies_share_no_number_in_one_file_and_keep_theirs_in_a_folder(stack, write, tmp_path):
    stack("T", 3, name="movies/a.tif")
    stack("T", 3, name="movies/b.tif")
    frames = open_frames(tmp_path / "movies")
    boxes = {0: tracked(5), 2: tracked(5), 4: tracked(5), 5: tracked(5)}
    assert [line.split(",")[1] for line in write(frames, "mot", boxes).path.read_text().split()] == list(
        "5511"
    )
    for format in ("mot", "cvat"):
        assert formats.wants_folder(format, frames)
        assert formats.read(write(frames, format, boxes, format).path, frames).boxes == boxes
    assert (tmp_path / "mot" / "b.txt").read_text().startswith("2,5,")


def test_a_cvat_track_ends_where_the_object_is_not_boxed(stack, write):
    path = write(stack("T", 5), "cvat", {0: tracked(5), 1: tracked(5), 4: tracked(5)}).path
    boxes = ElementTree.parse(path).iterfind("track[@id='5']/box")
    assert [box.get("frame") + box.get("outside") for box in boxes] == ["00", "10", "21", "40"]


def test_a_number_given_twice_in_a_frame_is_kept_once(stack, read):
    found = read(stack("T", 2), "gt.txt", "1,5,1,1,9,9\n1,5,21,1,9,9\n1,-1,41,1,9,9\n1,-1,61,1,9,9")
    assert [box.track for box in found.boxes[0]] == [5, None, None, None]
    assert found.notes[0].startswith("1 box(es)")


def test_another_programs_geff_has_only_positions_and_edges(stack, tmp_path):
    group = zarr.open_group(tmp_path / "movie.zarr" / "tracks.geff", mode="w")
    group.create_array("nodes/ids", data=np.array([30, 10, 20]))
    group.create_array("edges/ids", data=np.array([[10, 20], [10, 30]]))
    for name, values in {"time": [1, 0, 1], "y": [9.75] * 3, "x": [29.75, 19.75, 9.75], "r": [2] * 3}.items():
        group.create_array(f"nodes/props/{name}/values", data=np.array(values))
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    group.attrs["geff"] = {"axes": [{"name": "time", "type": "time"}, *axes], "sphere": "r"}
    found = formats.read(tmp_path / "movie.zarr", stack("T", 2))
    assert found.boxes[0] == [Box(36, 16, 44, 24, track=1)]
    assert found.mothers == {(0, 2): 1, (0, 3): 1}


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_a_track_is_an_unbranched_chain(links):
    tracks, mothers = tracks_from_links(range(10), links, {})
    linked = {tuple(sorted(link)) for link in links}
    for track in set(tracks.values()):
        nodes = [node for node in tracks if tracks[node] == track]
        assert set(pairwise(nodes)) <= linked
    assert all(mother < daughter for daughter, mother in mothers.items())


@pytest.mark.parametrize("format", ["cellcounter", "cvat", "geff", "geojson", "mot", "napari", "voc"])
def test_a_damaged_export_imports_or_is_refused_cleanly(stack, write, format):
    frames = stack("TZ", 2, 9, z="volume")
    path = write(frames, format, {1: [replace(CELL, track=3, z_min=1, z_max=3)]}).path
    parts = sorted(file for file in [path, *path.rglob("*")] if file.is_file() and file.suffix != ".jpg")
    rng = random.Random(0)
    accepted = 0
    for _ in range(20 if format == "geff" else 100):
        part = rng.choice(parts)
        sound = part.read_bytes()
        at = rng.randrange(len(sound) + 1)
        part.write_bytes(
            sound[:at] + rng.choice([b"", b"9e99", b"-", b"[]", b"null", b'"']) + sound[at + 1 :]
        )
        with suppress(ActiveLocError):
            accepted += bool(formats.read(path, frames).boxes)
        part.write_bytes(sound)
    assert accepted
