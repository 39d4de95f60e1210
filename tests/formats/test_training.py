"""Sets that trainers load, with validation that means something."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from napari_activeloc import ActiveLocError, Box, Layout, formats
from napari_activeloc.cli import main
from napari_activeloc.formats.common import exporter
from napari_activeloc.formats.common.exporter import ExportFrame
from napari_activeloc.formats.common.validation import split_for_validation
from napari_activeloc.images import FrameInfo, open_frames

CELL = Box(2, 1, 10, 4, "cell")
RARE = Box(2, 5, 10, 9, "rare")


def movies(*shape):
    """Each frame's pixels hold its number."""
    pixels = np.arange(np.prod(shape), dtype=np.uint8).reshape(*shape, 1, 1) + np.zeros((12, 20), np.uint8)
    return open_frames(pixels, Layout(axes="PT"[-len(shape) :] + "YX"))


def frames_in(folder):
    return sorted(Image.open(file).getpixel((0, 0)) for file in folder.glob("*"))


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_validation_stands_apart_and_holds_each_class(write, format):
    boxes = {frame: [CELL] + [RARE] * (frame in (3, 40)) for frame in range(100)}
    result = write(movies(100), format, boxes, "set")
    train, val, gap = (frames_in(result.path / "images" / subset) for subset in ("train", "val", "gap"))
    assert sorted(train + val + gap) == list(range(100))
    assert min(abs(a - b) for a in train for b in val) > 5
    assert (len(val), 40 in val, 3 in train) == (20, True, True)
    assert formats.read(result.path, movies(100)).boxes == boxes


def test_whole_sequences_validate_where_they_fit_the_share(write):
    folder = write(movies(4, 10), "yolo", {frame: [CELL] for frame in range(40)}).path
    assert frames_in(folder / "images" / "val") == list(range(30, 40))
    assert frames_in(folder / "images" / "train") == list(range(30))


def test_too_few_frames_give_no_validation_and_say_so(write):
    result = write(movies(4), "yolo", {frame: [CELL] for frame in range(4)})
    assert "val" not in yaml.safe_load((result.path / "data.yaml").read_text())
    assert "no validation set" in result.notes[0]


@given(
    st.dictionaries(st.integers(0, 179), st.tuples(st.sets(st.sampled_from([CELL, RARE])), st.booleans())),
    st.sampled_from([0.1, 0.2, 0.5]),
)
def test_any_split_keeps_the_gap_and_leaves_training_every_class(work, share):
    items = []
    for frame, (boxes, is_checked) in sorted(work.items()):
        start = frame - frame % 60
        status = "checked" if is_checked else "predicted"
        sequence = range(start, start + 60)
        items.append(ExportFrame(frame, "", FrameInfo(20, 12), status, list(boxes), sequence, start, []))
    subsets, _ = split_for_validation(items, share)
    train, val = ([i for i, its in zip(items, subsets, strict=True) if its == s] for s in ("train", "val"))
    assert all(a.field != b.field or abs(a.frame - b.frame) > 5 for a in train for b in val)
    assert all(item.status == "checked" for item in val)
    assert {box for item in train for box in item.boxes} == {box for item in items for box in item.boxes}


def test_the_user_sets_the_share_the_step_and_the_pictures(write):
    boxes = {frame: [CELL] for frame in range(120)}
    folder = write(movies(120), "yolo", boxes, validation=0.5, step=10, pictures="jpeg").path
    assert frames_in(folder / "images" / "train") == list(range(0, 60, 10))
    assert frames_in(folder / "images" / "val") == list(range(60, 120, 10))
    assert {file.suffix for file in (folder / "images").rglob("*.*")} == {".jpg"}
    for format, options in [("yolo", {"validation": 1}), ("yolo", {"pictures": "gif"}), ("csv", {"step": 2})]:
        with pytest.raises(ActiveLocError):
            write(movies(120), format, boxes, **options)


def test_a_coco_file_of_a_movie_has_pictures_and_masks(write):
    path = write(movies(5), "coco", {3: [CELL]}).path
    coco = COCO(path)
    ((image,), (annotation,)) = coco.imgs.values(), coco.anns.values()
    assert Image.open(path.parent / image["file_name"]).getpixel((0, 0)) == 3
    assert coco.annToMask(annotation).sum() == 24
    assert formats.read(path, movies(5)).boxes == {3: [CELL]}


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_a_project_on_the_exported_pictures_takes_the_boxes_too(write, format):
    folder = write(movies(5), format, {3: [CELL]}, "set").path
    (picture,) = (file for file in folder.rglob("*") if file.suffix in (".jpg", ".png"))
    assert formats.read(folder, open_frames(picture.parent)).boxes == {0: [CELL]}


def test_voc_has_the_layout_of_the_challenge(write):
    folder = write(movies(5, 2), "voc", {frame: [CELL] for frame in range(10)}).path
    train, val = ((folder / "ImageSets/Main" / name).read_text().split() for name in ("train.txt", "val.txt"))
    assert (len(train), len(val)) == (8, 2)
    for stem in train + val:
        assert f"<filename>{stem}.jpg<" in (folder / "Annotations" / f"{stem}.xml").read_text()
        assert Image.open(folder / "JPEGImages" / f"{stem}.jpg").size == (20, 12)


class Slide:
    """100,000 pixels a side, of which only small parts may be read. A pixel holds its x."""

    shape = (100_000, 100_000)
    ndim = 2
    dtype = np.dtype(np.uint8)

    def __getitem__(self, index):
        rows, columns = (range(100_000)[axis] for axis in index)
        assert len(rows) * len(columns) < 10**7
        return np.tile(np.array(columns).astype(np.uint8), (len(rows), 1))


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_checked_regions_of_a_slide_become_tiles(tmp_path, format):
    frames = open_frames(Slide())
    regions = ((90_000, 500, 90_200, 600), (90_200, 500, 90_400, 600))
    on_the_seam = Box(90_190, 510, 90_220, 540, "cell")
    boxes = [Box(90_020, 510, 90_100, 540, "cell"), on_the_seam, Box(5, 5, 9, 9, "cell")]
    work = formats.FrameBoxes(0, boxes, frozenset(), regions=regions)
    result = formats.write(tmp_path / "set", format, frames, ["cell"], [work], pictures="png")
    assert (result.frames, result.boxes) == (2, 2)
    tile = Image.open(next(result.path.rglob("*_x90200_y500.png")))
    assert (tile.size, tile.getpixel((0, 0))) == ((200, 100), 90_200 % 256)
    found = formats.read(result.path, frames)
    assert found.boxes == {0: [boxes[0], replace(on_the_seam, x_min=90_200)]}
    assert (found.drafts, found.regions) == ({0}, {0: list(regions)})


def test_a_huge_checked_frame_is_cut_and_tiles_that_touch_are_not_split(write, monkeypatch):
    monkeypatch.setattr(exporter, "MAX_PICTURE_PIXELS", 1000)
    monkeypatch.setattr(exporter, "TILE_SIDE", 20)
    boxes = [Box(x + 5, 2, x + 15, 8, "cell") for x in range(0, 200, 20)]
    folder = write(open_frames(np.zeros((12, 200), np.uint8)), "yolo", {0: boxes}).path
    sizes = {subset.name: len(list(subset.iterdir())) for subset in (folder / "labels").iterdir()}
    assert sizes == {"train": 7, "gap": 1, "val": 2}


def test_the_command_takes_the_options_and_tells_the_split(project, truth, tmp_path):
    for frame, boxes in enumerate(truth):
        project.commit(frame, boxes)
    options = ["--format", "yolo", "--validation", "0.5", "--pictures", "JPEG"]
    result = CliRunner().invoke(main, ["export", str(project.path), str(tmp_path / "set"), *options])
    assert "3 pictures are for training, and 3 for validation." in result.output
    assert len(list((tmp_path / "set" / "images" / "val").glob("*.jpg"))) == 3
