import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_activeloc import ActiveLocError, Box, formats
from napari_activeloc.images import open_frames

TOUCHING = [Box(20, 10, 50, 40), Box(50, 10, 100, 30)]
APART = [Box(20, 10, 50, 40), Box(150, 60, 160, 100)]


def painted(boxes, numbers, dtype=np.uint16):
    labels = np.zeros((100, 200), dtype)
    for box, number in zip(boxes, numbers, strict=True):
        left, top, right, bottom = map(int, box.edges)
        labels[top:bottom, left:right] = number
    return labels


@pytest.mark.parametrize(
    "name", ["pictures/b_cp_masks.png", "masks/b.tif", "masks/b_labels.png", "masks/Mask_B.tif"]
)
def test_masks_find_their_image_alone_or_in_a_folder(stills, tmp_path, name):
    frames = stills("a.png", "b.png")
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    Image.fromarray(painted(TOUCHING, [300, 301])).save(path)
    path.with_name("b_cp_outlines.txt").write_text("1,10,50,10,50,40,20,40\n")
    assert formats.read(path, frames).boxes == formats.read(path.parent, frames).boxes == {1: TOUCHING}


@pytest.mark.parametrize("mode", ["1", "P", "RGB"])
def test_binary_palette_and_colour_masks(stills, tmp_path, mode):
    Image.fromarray(painted(APART, [255, 255], np.uint8)).convert(mode).save(tmp_path / "Labels.png")
    assert formats.read(tmp_path / "Labels.png", stills("a.png")).boxes == {0: APART}


def test_a_number_is_one_object_unless_its_pieces_lie_far_apart(stills):
    halves = [Box(60, 60, 70, 80), Box(72, 60, 80, 80)]
    found = formats.from_labels(painted(APART + halves, [1, 1, 2, 2]), stills("a.png"))
    assert found.boxes == {0: [*APART, Box(60, 60, 80, 80)]}
    assert "several places" in found.notes[0]


@pytest.mark.parametrize(
    ("z", "expected"),
    [
        ("planes", {0: [], 1: APART[:1], 2: APART[:1], 3: [], 4: APART[:1]}),
        ("volume", {0: [Box(20, 10, 50, 40, z_min=1, z_max=3), Box(20, 10, 50, 40, z_min=4, z_max=5)]}),
    ],
)
@pytest.mark.parametrize("numbers", [(0, 1, 1, 0, 2), (0, 255, 255, 0, 255)])
def test_labels_through_a_z_stack(stack, tmp_path, z, expected, numbers):
    tifffile.imwrite(tmp_path / "stack_masks.tif", np.stack([painted(APART[:1], [n]) for n in numbers]))
    assert formats.read(tmp_path / "stack_masks.tif", stack("Z", 5, z=z)).boxes == expected


def test_a_photograph_or_another_size_makes_no_boxes(stills, tmp_path):
    frames = stills("a.png")
    with pytest.raises(ActiveLocError, match="looks like a picture"):
        formats.from_labels(np.random.default_rng(0).integers(0, 255, (100, 200)), frames)
    Image.fromarray(painted(APART, [1, 2])[::2, ::2]).save(tmp_path / "a_masks.png")
    found = formats.read(tmp_path / "a_masks.png", frames)
    assert not found.boxes
    assert "100×50" in found.unmatched[0]


@given(st.dictionaries(st.integers(0, 19), st.tuples(st.integers(1, 10), st.integers(1, 100)), min_size=2))
def test_each_number_gives_its_own_extent(sizes):
    boxes = [Box(10 * column, 0, 10 * column + width, height) for column, (width, height) in sizes.items()]
    labels = painted(boxes, range(1, len(boxes) + 1))
    assert set(formats.from_labels(labels, open_frames(labels)).boxes[0]) == set(boxes)
