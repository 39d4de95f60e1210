"""The main job in a real viewer, by mouse and keys."""

import random

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPoint
from scenes import mistakes, scenes
from user import CONTROL, RIGHT

from napari_activeloc import Box, Project
from napari_activeloc.boxes import edges_of
from napari_activeloc.ui.stage import from_napari
from napari_activeloc.ui.widgets.exchange import ExportDialog


def drawn(layer):
    """The edges of a layer's shapes."""
    return sorted((*from_napari(shape).min(0), *from_napari(shape).max(0)) for shape in layer.data)


def assert_layers_show_the_session(user):
    for layer, boxes in (
        (user.desk.layers.boxes, user.session.boxes),
        (user.desk.layers.proposals, user.session.proposals),
    ):
        assert np.reshape(drawn(layer), (-1, 4)) == pytest.approx(
            edges_of(sorted(boxes or [], key=lambda b: b.edges)), abs=0.03
        )


def test_from_an_image_to_an_export(user, tmp_path):
    images, truth = scenes(3, count=6)
    user.viewer.add_image(images)
    user.start()
    assert "Drag a box" in user.panel.hint.text()
    for box in truth[user.session.frame][:3]:
        user.drag(*box.edges)
    for checked in range(3):
        user.settle()
        assert_layers_show_the_session(user)
        assert len(user.project.checked_frames()) == checked
        user.press("Return")
    user.settle()
    assert sum(mistakes(user.project.boxes(frame), truth[frame]) for frame in range(3)) == 0
    assert "Every frame is checked" in user.panel.hint.text()
    ExportDialog(user.panel, user.session).export(tmp_path / "boxes.csv")
    user.settle()
    assert len((tmp_path / "boxes.csv").read_text().splitlines()) == 1 + 18
    user.panel.close_project()
    user.start()
    assert user.project.checked_frames() == [0, 1, 2]


def test_clicks_reject_add_cycle_and_keep(working, truth):
    user, (first, second, *_) = working, truth[5]
    user.click(*first.centre, RIGHT)
    user.settle()
    assert (len(user.project.rejected(5)), len(user.session.proposals)) == (1, 3)
    user.press("Z", CONTROL)
    user.session.configure(threshold="fixed", fixed_threshold=1)
    user.settle()
    user.click(*first.centre)
    user.settle()
    (best,) = user.project.boxes(5)
    assert mistakes([best], [first]) == 0
    user.click(*first.centre)
    (following,) = user.project.boxes(5)
    assert following != best
    user.session.configure(threshold="logistic")
    user.settle()
    user.click(*second.centre)
    assert mistakes(user.project.boxes(5)[1:], [second]) == 0
    user.settle()
    assert_layers_show_the_session(user)


def test_a_start_from_a_model_keeps_its_proposals_after_the_first_click(user, trained, folder, tmp_path):
    Project.create(path := tmp_path / "new", folder, start_from=trained.path).close()
    user.panel.start_page.open(path)
    user.settle()
    user.click(*user.session.proposals[0].centre)
    user.settle()
    assert (len(user.session.boxes), len(user.session.proposals)) == (1, 3)


def test_a_right_click_takes_the_smallest_box(working, truth):
    working.drag(2, 2, 158, 94)
    working.click(*truth[5][0].centre, RIGHT)
    assert [round(box.width) for box in working.project.boxes(5)] == [156]
    assert mistakes(working.project.rejected(5), truth[5][:1]) == 0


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
    user.session.go_to(4)
    user.pause(50)
    user.press("V", CONTROL)
    user.settle()
    assert [box.edges for box in user.project.boxes(4)] == [moved.edges]
    assert_layers_show_the_session(user)


def test_an_ellipse_becomes_its_box_and_panning_adds_nothing(working):
    user = working
    user.press("E")
    user.drag(4, 6, 34, 26)
    assert user.project.boxes(5)[0].edges == pytest.approx((4, 6, 34, 26), abs=0.7)
    assert user.desk.layers.boxes.shape_type == ["rectangle"]
    user.press("Z")
    centre = user.viewer.scene.camera.center
    user.drag(60, 50, 90, 70)
    user.settle()
    assert user.viewer.scene.camera.center != centre
    assert len(user.project.boxes(5)) == 1


def test_enter_confirms_one_frame_and_only_after_its_proposals(working):
    user = working
    user.key("Return")
    for _ in range(3):
        user.settle()
        user.key("Return", repeat=True)
    user.key("Return", kind=QEvent.Type.KeyRelease)
    assert user.project.checked_frames() == [0, 1, 5]
    upcoming = user.desk.frames._upcoming.frame
    user.session.go_to(next(frame for frame in (2, 3, 4) if frame not in (user.session.frame, upcoming)))
    user.key("Return")
    assert user.project.checked_frames() == [0, 1, 5]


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
    assert (working.project.checked_frames(), len(working.session.proposals)) == ([0, 1], 4)


def test_a_key_changes_a_class_and_each_proposal_keeps_its_own(working, truth):
    user = working
    user.project.classes.add("ring")
    user.session.refresh()
    user.settle()
    for count in (3, 1, 0, 5):
        offered = [Box(20 * n, 1, 20 * n + 9, 9, ["object", "ring"][n % 2], n / 10) for n in range(count)]
        user.session.offer(offered)
        user.desk.layers.proposals.selected_data = set(range(count))
        assert set(user.desk.layers.selected()) == set(offered)
        user.desk.layers.proposals.selected_data = set()
    user.hover(4, 5)
    user.press("2")
    user.press("M")
    assert user.project.boxes(5) == [Box(0, 1, 9, 9, "ring", 0, unsure=True)]


def test_the_charts_the_map_and_detecting_in_the_rest(working):
    user, page = working, working.panel.annotate
    assert "to check the rest" in page.time_left.text()
    user.push(page.scores, at=QPoint(page.scores.width() - 1, 50))
    user.settle()
    assert (user.session.proposals, page.automatic.isChecked()) == ([], False)
    page.automatic.click()
    page.confidence.click()
    user.push(page.costs, at=QPoint(round(page.costs.width() * 3.5 / 6), 50))
    user.settle()
    assert (user.session.frame, len(user.session.proposals)) == (3, 4)
    heat = user.viewer.layers["Confidence"]
    peak = heat.data_to_world(np.unravel_index(heat.data.argmax(), heat.data.shape))
    assert any(box.contains(*peak[::-1]) for box in user.session.proposals)
    user.push(page.detect)
    user.settle()
    assert (user.project.predicted_frames(), user.project.checked_frames()) == ([2, 3, 4, 5], [0, 1])


@pytest.mark.parametrize("ending", ["boxes", "image", "dock", "viewer"])
def test_leaving_in_mid_work_is_safe(working, truth, ending):
    user, path = working, working.project.path
    user.drag(*truth[5][0].edges)
    user.push(user.panel.annotate.detect)
    if ending == "dock":
        user.viewer.window.remove_dock_widget(user.panel)
    elif ending == "viewer":
        user.leave()
    else:
        user.viewer.layers.remove(user.desk.layers.boxes if ending == "boxes" else user.desk.stage.image)
    user.pause(100)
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
        lambda: user.session.configure(detector=rng.choice(["hough", "lsvm"])),
        lambda: user.session.configure(query=rng.choice(["uncertain", "costliest", "costliest"])),
        lambda: user.pause(400),
    ]
    for _ in range(120):
        rng.choice(actions)()
        assert user.session.boxes == user.project.boxes(user.session.frame)
    user.settle()
    assert_layers_show_the_session(user)
    assert "went wrong" not in user.panel.message.text()
