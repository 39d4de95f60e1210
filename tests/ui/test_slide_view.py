"""A slide in a real viewer."""

import numpy as np
import tifffile
from qtpy.QtCore import QEvent, QPoint
from scenes import mistakes, scene
from user import LEFT

from napari_activeloc import Project
from napari_activeloc.boxes import as_edges
from napari_activeloc.core.regions import boxes_centred_in, covered_share
from napari_activeloc.ui.region_layers import AREAS, CHECKED_PARTS, DOTS

SIZE = (2560, 512)
IMAGE, TRUTH = scene(0, count=300, shape=SIZE[::-1])


def test_a_slide_is_checked_a_screenful_at_a_time(user, tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.tif") as tiff:
        tiff.write(IMAGE, tile=(128, 128), subifds=1)
        tiff.write(IMAGE[::4, ::4], tile=(128, 128), subfiletype=1)
    Project.create(tmp_path / "p", tmp_path / "slide.tif", detector="hough", query="spaced").close()
    user.open(tmp_path / "p")
    assert user.view.adapter.image.multiscale
    user.view.adapter.fit(corner := (100, 100, 400, 400))
    user.settle()
    for box in boxes_centred_in(TRUTH, corner, SIZE)[:3]:
        user.click(*box.centre)
        user.settle()
    visible = user.state.visible
    assert len(user.view.layers.proposals.shown) < 50
    user.confirm()
    user.settle()
    assert user.project.checked_regions(0) == [visible]
    assert mistakes(user.project.boxes(0), boxes_centred_in(TRUTH, visible, SIZE)) <= 1
    # A wide canvas also shows a little to each side of the next region.
    assert covered_share(user.state.visible, as_edges(visible)) < 0.2
    assert user.view.overlays.shown(CHECKED_PARTS).nshapes == 1

    user.push(user.panel.annotate.regions.overview, at=QPoint(12, 12))
    user.settle()
    assert np.allclose(user.viewer.scene.camera.center[-2:], 256, atol=1)
    user.push(user.panel.annotate.more.toggleButton())
    user.pause(100)
    user.push(user.panel.annotate.dots, at=QPoint(6, user.panel.annotate.dots.height() // 2))
    user.settle()
    assert user.view.layers.boxes.nshapes == 0
    assert len(user.view.overlays.shown(DOTS).data) == len(user.state.boxes + user.state.proposals)

    user.view.adapter.fit((0, 0, *SIZE))
    user.settle()
    assert len(user.view.overlays.shown(DOTS).data) == len(user.project.objects.table())


def test_an_area_to_ignore_is_drawn_with_clicks_and_can_be_undone(working):
    user = working
    user.view.regions.draw_area(True, "frame")
    for corner in [(-4, -4), (81, -4), (81, 99), (-4, 99)]:
        user.hover(*corner)
        user.click(*corner)
    user.mouse(QEvent.Type.MouseButtonDblClick, user.on_screen(-4, 99), LEFT, LEFT)
    user.mouse(QEvent.Type.MouseButtonRelease, user.on_screen(-4, 99), LEFT)
    user.settle()
    assert ([area.ignored for area in user.project.areas.of(5)], user.project.boxes(5)) == ([True], [])
    assert all(box.centre[0] > 80 for box in user.state.proposals)
    assert (len(user.state.proposals) < 4, user.view.gestures.obstacle) == (True, "")
    user.controller.editor.undo()
    user.settle()
    assert (len(user.state.proposals), user.view.overlays.shown(AREAS).nshapes) == (4, 0)
