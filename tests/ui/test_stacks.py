"""Z stacks in a real viewer."""

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_activeloc import Box, Layout, Project
from napari_activeloc.ui.stack_layers import BOXES_IN_3D


def stack_of_two():
    """Discs around (28, 28), in the planes 3 to 8 and 11 to 16."""
    stack = np.random.default_rng(0).normal(1000, 20, (20, 64, 64))
    disc = np.hypot(*(np.mgrid[:64, :64] - 27.5)) < 8
    stack[3:9, disc] += 900
    stack[11:17, disc] += 600
    return stack.astype(np.uint16)


@pytest.fixture
def movies(tmp_path):
    """Two positions with three time points each."""
    (tmp_path / "stacks").mkdir()
    for name in ("left", "right"):
        series = np.stack([stack_of_two()] * 3)
        tifffile.imwrite(tmp_path / "stacks" / f"{name}.tif", series, imagej=True, metadata={"axes": "TZYX"})
    return tmp_path / "stacks"


def open_project(user, images, z):
    path = images.with_suffix(".activeloc")
    Project.create(path, images, layout=Layout(z=z), detector="hough").close()
    user.open(path)
    user.wait(lambda: user.view)
    user.settle()


def on_canvas(user):
    return np.asarray(user.view.adapter.image._data_view)


def go_to_plane(user, plane):
    user.viewer.dims.set_current_step(user.viewer.dims.ndim - 3, plane)
    user.settle()


def test_an_object_is_marked_once_corrected_and_confirmed(user, movies):
    open_project(user, movies, "volume")
    assert user.viewer.dims.axis_labels == ("position", "time", "z", "y", "x")
    assert np.array_equal(on_canvas(user), stack_of_two().max(0))
    boxes = user.view.layers.boxes
    frame = user.state.frame

    go_to_plane(user, 4)
    assert np.array_equal(on_canvas(user), stack_of_two()[4])
    user.drag(20, 20, 36, 36)
    go_to_plane(user, 13)
    assert boxes.nshapes == 0
    user.click(28, 28)
    user.settle()
    lower, upper = user.project.boxes(frame)
    assert (lower.z_extent, upper.z_extent, boxes.nshapes) == ((3, 9), (11, 17), 1)

    for plane, key in ((17, "Period"), (18, "BracketRight")):
        go_to_plane(user, plane)
        user.press(key)
        user.settle()
        assert (user.project.boxes(frame)[1].z_extent, boxes.nshapes) == ((11, plane + 1), 1)

    ends = user.panel.annotate.stack_bar.ends
    handle = ends._handleRect(0).center()
    target = handle - QPoint(ends.width() // 20, 0)
    QTest.mousePress(ends, Qt.MouseButton.LeftButton, pos=handle)
    QTest.mouseMove(ends, target)
    QTest.mouseRelease(ends, Qt.MouseButton.LeftButton, pos=target)
    user.settle()
    assert (user.project.boxes(frame)[1].z_extent, user.state.stack.plane) == ((10, 19), 10)

    user.press("Q")
    user.settle()
    assert boxes.nshapes == 2
    user.viewer.dims.ndisplay = 3
    user.settle()
    corners = user.viewer.layers[BOXES_IN_3D].data[:, 0]
    assert (len(corners), corners[:, 0].min(), corners[:, 0].max()) == (24, 2.5, 18.5)
    user.viewer.dims.ndisplay = 2
    user.settle()
    assert BOXES_IN_3D not in user.viewer.layers

    go_to_plane(user, 1)
    user.confirm()
    user.settle()
    assert user.project.checked_frames() == [frame]

    # The next stack arrives in that plane, where none of its proposals shows.
    assert user.state.frame != frame
    assert (len(user.state.proposals), len(user.view.layers.proposals.shown)) == (2, 0)
    user.confirm()
    user.settle()
    assert (user.project.checked_frames(), len(user.view.layers.proposals.shown)) == ([frame], 2)
    user.confirm()
    user.settle()
    assert len(user.project.checked_frames()) == 2


def test_a_projection_is_what_the_canvas_shows(user, tmp_path):
    user.viewer.add_image(stack_of_two(), axis_labels=("z", "y", "x"))
    user.settle()
    user.opener.change_layout(axes="ZYX", z="max")
    user.opener.change_settings(detector="hough")
    user.start()
    assert np.array_equal(on_canvas(user), stack_of_two().max(0))


def test_side_views_follow_the_pointer_and_a_click_goes_to_a_plane(user, movies):
    user.open(movies)
    user.start()
    for z_min in (3, 11):
        user.project.add(0, Box(20, 20, 36, 36, z_min=z_min, z_max=z_min + 6))
    user.hover(28, 28)
    user.settle()
    views = user.controller.side_views
    for cut in views.cuts:
        is_bright = np.asarray(cut.picture.convert("L"))[:, 28 - cut.start] > 100
        assert np.flatnonzero(is_bright).tolist() == [*range(3, 9), *range(11, 17)]
        assert [mark.edges[1::2] for mark in views.marks(cut)] == [(3, 9), (11, 17)]
    user.hover(50, 5)
    user.settle()
    assert [views.marks(cut) for cut in views.cuts] == [[], []]
    pictures = user.panel.annotate.stack_bar.side_views
    user.push(pictures, at=QPoint(20, pictures.height() * 27 // 40))
    assert user.state.stack.plane == 13
