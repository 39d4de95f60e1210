"""What napari's layers say of images and marks. These need layers, but no window."""

import json

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Image, Labels, Shapes
from napari.layers._source import layer_source

from napari_activeloc import ActiveLocError, Box, Layout
from napari_activeloc.core.progress import silent
from napari_activeloc.images import open_frames
from napari_activeloc.ui import contributions
from napari_activeloc.ui.layer_marks import reader_of_layer
from napari_activeloc.ui.sources import images_of_layers

STATED = {"axis_labels": ("t", "y", "x"), "scale": (45, 650, 650), "units": ("min", "nm", "nm")}


@pytest.fixture
def viewer(monkeypatch):
    viewer = ViewerModel()
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    return viewer


def save(layer, path):
    contributions.write_boxes(str(path), *layer.as_layer_data_tuple()[:2])
    return json.loads(path.read_text())


@pytest.mark.parametrize("channels", [1, 2])
def test_a_layers_labels_and_units_count(channels):
    layers = [Image(np.zeros((5, 20, 30)), **STATED) for _ in range(channels)]
    frames = images_of_layers(layers, Layout(), silent).frames
    assert (len(frames), len(frames.channel_names)) == (5, channels)
    assert (*frames.info(1).pixel_um, frames.info(1).time_s) == pytest.approx((0.65, 0.65, 2700))


def test_they_count_for_a_layer_from_a_file_too(tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", np.ones((5, 20, 30), np.uint8))
    stated = {"axis_labels": ("z", "y", "x"), "scale": (2, 0.5, 0.5), "units": ["µm"] * 3}
    with layer_source(path=str(tmp_path / "s.tif"), reader_plugin="napari"):
        layer = Image(tifffile.imread(tmp_path / "s.tif"), **stated)
    frames = images_of_layers([layer], Layout(), silent).frames
    assert (frames.root, frames.layout.axes, frames.info(0).z_step_um) == (tmp_path / "s.tif", "ZYX", 2)


def test_shapes_are_saved_in_the_pixels_of_the_visible_image(viewer, tmp_path):
    viewer.add_image(np.zeros((100, 120)), scale=(0.5, 0.5), translate=(100, 200))
    viewer.add_image(np.zeros((7, 7)), visible=False)
    shapes = viewer.add_shapes([[[104.75, 209.75], [114.75, 229.75]]], shape_type="rectangle")
    written = save(shapes, tmp_path / "boxes.json")
    assert (written["images"][0]["width"], written["annotations"][0]["bbox"]) == (120, [20, 10, 40, 20])


def test_flat_shapes_over_a_stack_are_refused(viewer, tmp_path):
    viewer.add_image(np.zeros((5, 100, 120)))
    shapes = viewer.add_shapes([[[5, 5], [25, 25]]], shape_type="rectangle")
    with pytest.raises(ActiveLocError, match="fewer axes"):
        save(shapes, tmp_path / "boxes.json")
    assert not (tmp_path / "boxes.json").exists()


def test_flat_shapes_are_imported_where_the_slider_is():
    image = Image(np.zeros((5, 100, 120)))
    shapes = Shapes([[[4.5, 4.5], [24.5, 24.5]]], shape_type="rectangle")
    read = reader_of_layer(shapes, image, open_frames(image.data), None, sliders=(3, 0, 0))
    assert read(None, silent).boxes == {3: [Box(5, 5, 25, 25)]}


@pytest.mark.parametrize("scale", [(1, 1, 1), (1, 0.5, 0.5)])
def test_labels_go_pixel_for_pixel_and_moved_ones_are_refused(scale):
    image = Image(np.zeros((5, 40, 60)), scale=(1, 0.5, 0.5))
    frames = open_frames(image.data)
    pixels = np.zeros((5, 40, 60), int)
    pixels[2, 10:20, 30:45] = 7
    found = reader_of_layer(Labels(pixels, scale=scale), image, frames, "cell")(None, silent)
    assert found.boxes[2] == [Box(30, 10, 45, 20, "cell")]
    with pytest.raises(ActiveLocError, match="moved"):
        reader_of_layer(Labels(pixels, scale=scale, translate=(0, 9, 0)), image, frames, None)(None, silent)


@pytest.mark.parametrize(
    ("name", "text", "is_claimed"),
    [
        ("dataset.xml", '<?xml version="1.0"?><SpimData version="0.2"></SpimData>', False),
        ("zarr.json", '{"zarr_format": 3, "attributes": {"features": []}}', False),
        ("settings.json", '{"theme": "dark"}', False),
        ("a.xml", "<annotation></annotation>", True),
        ("cut_short.json", '{"annotations": [', True),
    ],
)
def test_only_annotations_are_claimed(tmp_path, name, text, is_claimed):
    (tmp_path / name).write_text(text)
    assert (contributions.boxes_reader(str(tmp_path / name)) is not None) == is_claimed
