"""A frame that does not fit the screen: only what is in view is drawn, searched and confirmed."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from scenes import mistakes, scene

from napari_activeloc import Layout, Project
from napari_activeloc.core.regions import boxes_centred_in

SIZE = (2400, 384)
IMAGE, TRUTH = scene(0, count=300, shape=SIZE[::-1])
VIEW = (100, 50, 400, 300)


@pytest.fixture
def field(host, tmp_path):
    """With three boxes drawn in a corner."""
    tifffile.imwrite(tmp_path / "field.tif", IMAGE)
    layout = Layout(pixel_um=10)
    host.open(Project.create(tmp_path / "p", tmp_path / "field.tif", detector="hough", layout=layout, pool=2))
    host.look_at(VIEW)
    for box in boxes_centred_in(TRUTH, VIEW, SIZE)[:3]:
        host.editor.replace(None, box)
    host.settle()
    return host


def test_enter_confirms_what_is_in_view_and_leads_to_the_next_region(field):
    assert len(field.state.proposals) < 40
    field.press("Enter")
    assert field.project.checked_regions(0) == [VIEW]
    assert mistakes(field.project.boxes(0), boxes_centred_in(TRUTH, VIEW, SIZE)) <= 1
    second = field.state.visible
    assert second[0] >= VIEW[2]
    assert (
        mistakes(boxes_centred_in(field.state.proposals, second, SIZE), boxes_centred_in(TRUTH, second, SIZE))
        <= 1
    )

    field.look_at(moved := (second[0] + 300, 0, second[2] + 300, 384))
    field.controller.press("Enter")
    assert ("Not confirmed" in field.said[-1], len(field.project.checked_regions(0))) == (True, 1)
    field.settle()
    field.press("Enter")
    assert field.project.checked_regions(0) == [VIEW, moved]
    field.editor.undo()
    assert field.state.visible == moved


def test_from_afar_objects_are_points_and_nothing_is_confirmed(field):
    field.controller.predict()
    field.settle()
    field.look_at((0, 0, *SIZE))
    field.settle()
    assert (field.state.boxes, field.state.proposals, "Zoom in" in field.dock.hint) == ([], [], True)
    objects = field.controller.object_map.objects
    assert len(objects.points) == pytest.approx(len(TRUTH), rel=0.05)
    assert len(objects.points_in(VIEW)) == pytest.approx(len(boxes_centred_in(TRUTH, VIEW, SIZE)), abs=4)
    assert np.argmax(objects.density.shape) == 1
    field.press("Enter")
    assert (field.project.checked_regions(0), field.state.is_zoomed_out) == ([], False)

    field.controller.hotspot_check.find(2)
    field.settle()
    hotspot = field.controller.hotspot_check.hotspot
    assert field.state.viewport.canvas == hotspot.region
    assert f"{hotspot.count} objects in the densest 2 mm²" in field.controller.hint


def test_clicks_alone_mark_the_first_objects_and_bring_proposals(host, project, truth):
    host.open(project)
    for box in truth[0][:3]:
        host.controller.clicks.left_click(*box.centre)
        host.settle()
    found = [replace(box, score=None) for box in host.state.boxes + host.state.proposals]
    assert (len(host.state.boxes), mistakes(found, truth[0])) == (3, 0)
