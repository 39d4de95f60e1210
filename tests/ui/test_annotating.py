"""The main job in a real viewer, by mouse and keys."""

import gc
import random

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPoint, Qt, QThreadPool
from qtpy.QtTest import QTest
from scenes import mistakes, scenes
from user import CONTROL, LEFT, RIGHT

from napari_activeloc import Box, Project
from napari_activeloc.boxes import edges_of
from napari_activeloc.session.closing import wait_until_closed
from napari_activeloc.ui.conventions import from_napari
from napari_activeloc.ui.widgets.exchange import ExportDialog

AS_FOUND = (gc.get_freeze_count(), QThreadPool.globalInstance().maxThreadCount())


def drawn(layer):
    """The edges of a layer's shapes."""
    return sorted((*from_napari(shape).min(0), *from_napari(shape).max(0)) for shape in layer.data)


def assert_layers_show_the_state(user):
    layers = user.view.layers
    for outlines, boxes in ((layers.outlines, user.state.boxes), (layers.proposals, user.state.proposals)):
        assert [styled.box for styled in outlines.shown] == boxes
        starts = from_napari(outlines.layer.data[:, 0]) - outlines.layer.edge_width / 2  # lines lie outside
        assert all(np.abs(starts - box.edges[2:]).max(1).min() < 0.03 for box in boxes)
        assert outlines.layer.edge_color.any() == bool(boxes)
    own = edges_of(sorted(user.state.boxes, key=lambda box: box.edges))
    assert np.reshape(drawn(layers.boxes), (-1, 4)) == pytest.approx(own, abs=0.03)


def test_from_an_image_to_an_export(user, tmp_path):
    images, truth = scenes(3, count=6)
    user.viewer.add_image(images)
    user.start()
    assert "Drag a box" in user.panel.hint.text()
    for box in truth[user.state.frame][:3]:
        user.drag(*box.edges)
    for checked in range(3):
        user.settle()
        assert_layers_show_the_state(user)
        assert len(user.project.checked_frames()) == checked
        user.confirm()
    user.settle()
    assert sum(mistakes(user.project.boxes(frame), truth[frame]) for frame in range(3)) == 0
    assert "Every frame is checked" in user.panel.hint.text()
    user.take_next_step("Go to the results")
    user.open_tab(user.panel.export)
    user.take_next_step("Export the boxes")
    user.panel.findChild(ExportDialog).export(tmp_path / "boxes.csv")
    user.settle()
    assert len((tmp_path / "boxes.csv").read_text().splitlines()) == 1 + 18
    user.push(user.panel.close_button)
    user.start()
    assert user.project.checked_frames() == [0, 1, 2]


def test_clicks_keep_and_reject_and_a_right_drag_or_a_key_rejects_many(working):
    user = working
    first, second, third, _ = user.state.proposals
    user.click(*first.centre)
    user.click(*second.centre, RIGHT)
    user.drag(third.x_min - 2, third.y_min - 2, third.x_max + 2, third.y_max + 2, RIGHT)
    assert (user.project.boxes(5), len(user.project.rejected(5))) == ([first], 2)
    user.press("X")
    user.settle()
    assert (user.project.boxes(5), len(user.project.rejected(5)), user.state.proposals) == ([first], 3, [])
    assert_layers_show_the_state(user)


def test_a_selected_proposal_is_resized_by_its_corner_and_the_dock_leads_back_to_drawing(working):
    user = working
    box = user.state.proposals[0]
    user.press("S")
    user.click(*box.centre)
    user.drag(box.x_max, box.y_max, box.x_max + 4, box.y_max + 3)
    user.settle()
    (resized,) = user.project.boxes(5)
    assert resized.edges == pytest.approx((box.x_min, box.y_min, box.x_max + 4, box.y_max + 3), abs=0.7)
    assert len(user.state.proposals) == 3
    user.press("P")
    user.wait(lambda: "clicks add no boxes" in user.panel.tool_notice.text())
    user.push(user.panel.back_to_drawing)
    user.wait(lambda: not user.panel.tool_notice.isVisible())
    assert user.view.layers.boxes.mode == "add_rectangle"


def test_only_an_enter_meant_for_the_frame_confirms_it(working):
    user = working
    user.wait(lambda: user.state.seen.is_seen)
    user.viewer.window._qt_window.activateWindow()
    number = user.viewer.window._qt_viewer.dims.slider_widgets[0].curslice_label
    number.setFocus()
    user.wait(number.hasFocus)
    number.setText("3")
    QTest.keyClick(number, Qt.Key.Key_Return)
    user.settle()
    assert user.state.frame == 3
    user.open_tab(user.panel.counts)
    user.confirm()
    user.open_tab(user.panel.annotate)
    user.view.layers.proposals.layer.visible = False
    user.press("Return")
    assert (user.project.checked_frames(), user.view.layers.proposals.layer.visible) == ([0, 1], True)
    user.wait(lambda: user.state.seen.is_seen)
    user.key("Return")
    user.wait(lambda: user.state.frame != 3 and user.state.seen.is_seen)
    user.key("Return", repeat=True)
    user.key("Return", kind=QEvent.Type.KeyRelease)
    assert user.project.checked_frames() == [0, 1, 3]


def test_after_panning_the_next_frame_arrives_in_view(working):
    user = working
    user.view.adapter.centre_on(150, 90)
    user.viewer.scene.camera.zoom *= 2
    for _ in ("the part in view", "the rest"):
        user.settle()
        user.confirm()
    x_min, y_min, x_max, y_max = user.view.adapter.visible_area()
    assert user.state.frame != 5
    assert (x_min <= 0, y_min <= 0, x_max >= 160, y_max >= 96) == (True,) * 4
    corner = user.on_screen(x_min, y_min)
    assert (corner.x(), corner.y()) == pytest.approx((0, 0), abs=2)


def test_deleted_box_layers_come_back_during_and_between_projects(working):
    user = working
    for layer in user.view.layers.all:
        user.viewer.layers.remove(layer)
        user.settle()
        user.viewer.screenshot(flash=False)
        assert (layer in user.viewer.layers, "is back" in user.panel.message.text()) == (True, True)
    user.drag(4, 6, 34, 26)
    assert len(user.project.boxes(5)) == 1
    path = user.project.path
    for name in ("Proposals", "Your boxes"):
        user.push(user.panel.close_button)
        user.viewer.layers.remove(name)
        user.open(path)
        user.viewer.screenshot(flash=False)
        assert_layers_show_the_state(user)


def test_a_digit_chooses_the_class_and_only_c_gives_it_to_the_box_under_the_pointer(working):
    user = working
    user.project.classes.add("ring")
    user.settle()
    user.state.offer([Box(0, 1, 9, 9, "object", 0), Box(20, 1, 29, 9, "ring", 0.1)])
    user.hover(4, 5)
    user.press("2")
    assert (user.project.boxes(5), user.state.label) == ([], "ring")
    user.press("C")
    user.press("M")
    assert user.project.boxes(5) == [Box(0, 1, 9, 9, "ring", 0, unsure=True)]


def test_classes_are_told_apart_by_their_edges_and_can_be_hidden(working):
    user = working
    user.project.classes.add("ring")
    ring = user.project.classes["ring"]
    user.settle()
    user.state.offer([Box(0, 1, 9, 9, "object", 0.99), Box(20, 1, 29, 9, "ring", 0.3)])
    proposals = user.view.layers.proposals
    assert [(each.colour == ring.colour, each.is_doubtful) for each in proposals.shown] == [
        (False, False),
        (True, True),
    ]
    user.key("V")
    assert not proposals.layer.visible
    user.key("V", kind=QEvent.Type.KeyRelease)
    assert proposals.layer.visible

    rows = user.panel.annotate.classes.rows
    user.push(rows.viewport(), at=rows.visualItemRect(rows.item(1)).topLeft() + QPoint(10, 8))
    assert ([each.box.label for each in proposals.shown], user.state.label) == (["object"], "object")
    user.pause(700)
    user.press("Return")
    assert (user.project.state(5), len(proposals.shown)) == ("unseen", 2)


def test_edges_keep_their_width_on_screen(working):
    user = working

    def screen_width():
        user.settle()
        return user.view.layers.proposals.layer.edge_width * user.view.adapter.magnification()

    before = screen_width()
    user.viewer.scene.camera.zoom /= 5
    assert screen_width() == pytest.approx(before)


def test_in_a_crowd_the_clicked_box_can_be_moved(working):
    user = working
    crowd = [Box(x, y, x + 8, y + 6) for x in range(0, 160, 10) for y in range(0, 96, 8)]
    user.project.commit(5, crowd)
    user.press("S")
    user.click(54, 43)
    user.drag(54, 43, 55.5, 44)
    user.settle()
    (moved,) = set(user.project.boxes(5)) - set(crowd)
    assert moved.edges == pytest.approx((51.5, 41, 59.5, 47), abs=0.5)
    assert (len(user.project.boxes(5)), len(user.view.layers.outlines.shown)) == (192, 192)


def test_boxes_are_moved_deleted_pasted_and_brought_back(working):
    user = working
    user.drag(4, 6, 34, 26)
    user.press("S")
    user.drag(15, 15, 25, 20)
    (moved,) = user.project.boxes(5)
    assert moved.edges == pytest.approx((14, 11, 44, 31), abs=0.7)
    user.press("3")
    assert user.project.boxes(5) == []
    user.press("Z", CONTROL)
    assert user.project.boxes(5) == [moved]
    user.click(20, 20)
    user.press("C", CONTROL)
    user.state.go_to(4)
    user.pause(50)
    user.press("V", CONTROL)
    user.settle()
    assert [box.edges for box in user.project.boxes(4)] == [moved.edges]
    assert_layers_show_the_state(user)


def test_a_quick_drag_ends_where_the_button_is_released(working):
    user = working
    start, middle, end = (user.on_screen(*point) for point in [(4, 6), (20, 16), (34, 26)])
    user.mouse(QEvent.Type.MouseButtonPress, start, LEFT, LEFT)
    user.mouse(QEvent.Type.MouseMove, middle, held=LEFT)
    user.pause(50)
    user.mouse(QEvent.Type.MouseButtonRelease, end, LEFT)
    user.settle()
    assert [box.edges for box in user.project.boxes(5)] == [pytest.approx((4, 6, 34, 26), abs=0.7)]


def test_an_ellipse_becomes_its_box_and_panning_adds_nothing(working):
    user = working
    user.press("E")
    user.drag(4, 6, 34, 26)
    assert user.project.boxes(5)[0].edges == pytest.approx((4, 6, 34, 26), abs=0.7)
    assert user.view.layers.boxes.shape_type == ["rectangle"]
    user.press("Z")
    centre = user.viewer.scene.camera.center
    user.drag(60, 50, 90, 70)
    user.settle()
    assert user.viewer.scene.camera.center != centre
    assert len(user.project.boxes(5)) == 1


@pytest.mark.parametrize("transposed", [False, True])
def test_a_layers_transform_does_not_move_the_boxes(user, transposed):
    user.viewer.add_image(scenes(2, shape=(64, 96))[0], scale=(3, 0.5, 0.25), translate=(0, 10, 20))
    user.start()
    if transposed:
        user.viewer.dims.transpose()
        user.viewer.reset_view()
    user.viewer.dims.set_point(0, 3)
    user.pause(50)
    user.drag(20, 10, 60, 40)
    assert user.project.boxes(1)[0].edges == pytest.approx((20, 10, 60, 40), abs=0.7)


def test_rolled_axes_and_3d_pause(working):
    for change in (lambda: working.viewer.dims.roll(), lambda: setattr(working.viewer.dims, "ndisplay", 3)):
        change()
        working.settle()
        working.press("Return")
        assert "Paused" in working.panel.hint.text()
        working.viewer.dims.update({"order": (0, 1, 2), "ndisplay": 2})
    working.settle()
    assert (working.project.checked_frames(), len(working.state.proposals)) == ([0, 1], 4)


def test_the_charts_the_map_and_detecting_in_the_rest(working):
    user, page = working, working.panel.annotate
    assert "to check the rest" in page.time_left.text()
    user.push(page.more.toggleButton())
    user.pause(100)
    user.push(page.scores, at=QPoint(page.scores.width() - 1, 50))
    user.settle()
    assert (user.state.proposals, page.automatic.isChecked()) == ([], False)
    page.automatic.click()
    page.confidence.click()
    user.push(page.costs, at=QPoint(round(page.costs.width() * 3.5 / 6), 50))
    user.settle()
    assert (user.state.frame, len(user.state.proposals)) == (3, 4)
    heat = user.viewer.layers["Confidence"]
    peak = heat.data_to_world(np.unravel_index(heat.data.argmax(), heat.data.shape))
    assert any(box.contains(*peak[::-1]) for box in user.state.proposals)
    user.push(page.detect)
    user.settle()
    assert (user.project.predicted_frames(), user.project.checked_frames()) == ([2, 3, 4, 5], [0, 1])


@pytest.mark.parametrize("ending", ["image", "dock", "viewer"])
def test_leaving_in_mid_work_is_safe(working, truth, ending):
    user, path = working, working.project.path
    user.drag(*truth[5][0].edges)
    user.push(user.panel.annotate.detect)
    if ending == "dock":
        user.viewer.window.remove_dock_widget(user.panel)
    elif ending == "viewer":
        user.leave()
    else:
        user.viewer.layers.remove(user.view.adapter.image)
        assert "its image was removed" in user.panel.message.text()
    user.pause(100)
    wait_until_closed(path)
    assert (gc.get_freeze_count(), QThreadPool.globalInstance().maxThreadCount()) == AS_FOUND
    with Project.open(path) as project:
        assert mistakes(project.boxes(5), truth[5][:1]) == 0


def test_random_gestures_and_switches_leave_every_box_right(working):
    user, rng = working, random.Random(0)

    def point():
        return rng.uniform(3, 157), rng.uniform(3, 93)

    actions = [
        *[
            lambda: user.drag(*point(), *point()),
            lambda: user.click(*point()),
            lambda: user.click(*point(), RIGHT),
        ]
        * 3,
        lambda: user.press(
            rng.choice(["Return", "Return", "S", "R", "R", "E", "A", "3", "M", "Left", "Right", "Escape"])
        ),
        lambda: user.press(rng.choice(["Z", "Y", "C", "V"]), CONTROL),
        lambda: user.press("Return"),
        lambda: user.controller.configure(detector=rng.choice(["hough", "lsvm"])),
        lambda: user.controller.configure(query=rng.choice(["uncertain", "costliest", "costliest"])),
        lambda: user.pause(400),
        lambda: user.drag(*point(), *point(), RIGHT),
        lambda: user.press(rng.choice(["X", "C"])),
    ]
    for _ in range(100):
        rng.choice(actions)()
        assert user.state.boxes == user.project.boxes(user.state.frame)
    user.settle()
    assert_layers_show_the_state(user)
    assert "went wrong" not in user.panel.message.text()
