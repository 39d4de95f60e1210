"""Images from napari's layers, and the plugin's samples, readers and writer."""

import json
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import tifffile
from npe2 import PluginManifest
from PIL import Image
from qtpy.QtCore import Qt
from scenes import saved, scene, scenes

from napari_activeloc import Box, Project
from napari_activeloc.ui.widgets.exchange import ImportDialog

PLUGIN = "napari-activeloc"


def test_the_manifest_is_valid_and_the_sample_starts(user):
    PluginManifest.from_distribution(PLUGIN).validate_imports()
    (layer,) = user.viewer.open_sample(PLUGIN, "synthetic")
    user.start()
    assert "synthetic" in layer.name
    assert len(user.project) == 40


def test_split_multiscale_dask_channels_are_one_image(user):
    stack = da.from_array(np.stack([scenes(3)[0]] * 2, 1))
    user.viewer.add_image([stack, stack[..., ::2, ::2]], channel_axis=1, multiscale=True)
    user.wait(lambda: user.opener.chosen)
    user.panel.start_page.images.channels[0].click()
    user.start()
    assert (user.project.image(2).shape, user.project.settings.channels) == ((96, 160, 2), (1,))


def test_axes_are_shown_and_can_be_changed(user):
    user.viewer.add_image(scenes(3)[0])
    page = user.panel.start_page
    user.wait(lambda: user.opener.chosen)
    assert page.images.axes[0].value == "T"
    user.choose(page.images.axes[0], "C")
    user.start()
    assert (len(user.project), user.project.image(0).shape, user.state.frame) == (1, (96, 160, 3), 0)


def test_a_hyperstack_from_naparis_reader_keeps_its_calibration(user, tmp_path):
    stack = scenes(6)[0].reshape(3, 2, 96, 160)
    tifffile.imwrite(
        path := tmp_path / "s.tif", stack, imagej=True, metadata={"axes": "TZYX", "finterval": 60}
    )
    user.viewer.open(path, plugin="napari")
    user.wait(lambda: user.opener.chosen)
    user.choose(user.panel.start_page.images.z_mode, "planes")
    user.start()
    user.viewer.dims.current_step = (2, 1, 0, 0)
    user.pause(50)
    assert (user.state.frame, user.project.frames.info(5).time_s, user.project.frames.root) == (
        5,
        120,
        path,
    )


def test_a_folder_from_naparis_reader_goes_by_its_files(user, folder):
    user.viewer.open(folder, plugin="napari")
    user.start()
    assert user.project.name(2) == "002.png"
    assert [layer.name for layer in user.viewer.layers] == [
        "images",
        "Proposals",
        "Outlines of your boxes",
        "Your boxes",
    ]


def test_images_of_mixed_sizes_each_fill_the_view(user, tmp_path):
    (folder := tmp_path / "mixed").mkdir()
    for n, side in enumerate((50, 400)):
        Image.new("L", (side, side), 90).save(folder / f"{n}.png")
    user.panel.start_page.open(folder)
    user.start()
    corners = []
    for frame, side in enumerate((50, 400)):
        user.state.go_to(frame)
        user.settle()
        corner = user.on_screen(side, side)
        corners.append((corner.x(), corner.y()))
    assert corners[0] == pytest.approx(corners[1], abs=2)


def test_a_project_opens_from_the_file_menu_and_its_layer_saves_all_frames(user, trained, tmp_path):
    trained.close()
    user.viewer.add_image(np.zeros((9, 9)))
    user.viewer.open(trained.path, plugin=PLUGIN)
    user.wait(lambda: user.view)
    user.settle()
    user.state.go_to(0)
    user.view.layers.boxes.save(str(tmp_path / "all.json"), plugin=PLUGIN)
    assert len(json.loads((tmp_path / "all.json").read_text())["annotations"]) == 8


def test_boxes_open_as_shapes_and_shapes_save_as_boxes(user, trained, folder, truth, tmp_path):
    trained.export(tmp_path / "in.json")
    user.viewer.open(folder, plugin="napari")
    (shapes,) = user.viewer.open(tmp_path / "in.json", plugin=PLUGIN)
    assert shapes.data[4][0].tolist() == [1, truth[1][0].y_min - 0.5, truth[1][0].x_min - 0.5]
    shapes.save(str(tmp_path / "out.geojson"), plugin=PLUGIN)
    with Project.create(tmp_path / "other", folder) as other:
        assert other.import_boxes(tmp_path / "out.geojson").boxes == {0: truth[0], 1: truth[1]}


def test_a_points_layer_is_imported(working):
    working.viewer.add_points([[3, 10, 20]], scale=(1, 2, 2))
    dialog = ImportDialog(working.panel, working.view)
    dialog.point_size.setValue(9)
    dialog.import_layer()
    working.settle()
    assert working.project.boxes(3) == [Box(36, 16, 45, 25)]


def test_a_shorter_folder_replaces_the_one_before_and_each_frame_is_readable(working, tmp_path):
    user = working
    bright = scenes(2)[0].astype(np.uint16) * 200
    user.push(user.panel.close_button)
    user.open(saved(tmp_path / "short", [bright[0] // 100, bright[1]]))
    user.start()
    assert [layer.name for layer in user.viewer.layers] == [
        "short",
        "Proposals",
        "Outlines of your boxes",
        "Your boxes",
    ]
    assert user.state.frame is not None
    layer = user.view.adapter.image
    for frame, top in ((0, 400), (1, 40_000)):
        user.state.go_to(frame)
        assert layer.contrast_limits[1] == pytest.approx(top, rel=0.1)
    layer.contrast_limits = (1000, 2000)
    user.state.go_to(0)
    assert list(layer.contrast_limits) == [1000, 2000]


def test_a_script_that_closes_the_viewer_while_kernels_compile_exits_cleanly(qapp):
    script = """
import napari
from napari_activeloc.ui.launch import panel_of
viewer = napari.Viewer()
assert panel_of(viewer).compiling.busy
viewer.close()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr


def test_the_job_decides_the_pages_and_a_calibrated_image_has_a_scale_bar(user, tmp_path):
    image, truth = scene(0)
    tifffile.imwrite(tmp_path / "a.tif", image, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    user.open(tmp_path / "a.tif")
    start = user.panel.start_page
    assert start.job.value == "counting"
    user.choose(start.job, "training")
    user.start()
    assert [page.name for page in user.panel.steps.pages if page.step == "Finish"] == ["export"]
    assert (user.viewer.canvas.overlays["scale_bar"].visible, user.view.adapter.image.scale[-1]) == (
        True,
        0.5,
    )
    user.drag(*truth[0].edges)
    user.settle()
    assert user.project.boxes(0)[0].edges == pytest.approx(truth[0].edges, abs=1)
    user.press("Z", Qt.KeyboardModifier.MetaModifier)
    user.settle()
    assert user.project.boxes(0) == []
    user.open_tab(user.panel.settings)
    user.choose(user.panel.settings.job, "counting")
    user.settle()
    assert user.panel.counts in user.panel.steps.pages
