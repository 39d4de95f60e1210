"""The page of tracks and events, with a real viewer."""

import pytest
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QInputDialog
from scenes import saved, walking_discs
from user import CONTROL

from napari_activeloc import Project
from napari_activeloc.ui.widgets.timeline import ROW_HEIGHT


@pytest.fixture
def detected(tmp_path):
    """The path of a movie's project, with one checked frame and predictions in the rest."""
    images, truth = walking_discs()
    folder = saved(tmp_path / "images", images)
    with Project.create(tmp_path / "p", folder, ordered=True, detector="hough") as project:
        project.commit(0, truth[0])
        project.predict()
    return project.path


def test_tracks_and_events_by_mouse_and_keys(user, tmp_path, monkeypatch):
    images, truth = walking_discs()
    folder = saved(tmp_path / "images", images)
    with Project.create(tmp_path / "p", folder, ordered=True, detector="hough") as project:
        for frame in (0, 5, 10, 19):
            project.commit(frame, truth[frame])
    user.open(project.path)
    page = user.panel.tracks
    user.open_tab(page)
    user.take_next_step("Detect in the remaining")
    user.settle()

    rows = page.timeline.rows
    user.push(rows, at=QPoint(int(rows.x_of(7.5)), ROW_HEIGHT + 4))
    user.settle()
    assert (user.state.frame, user.controller.track_review.selected) == (7, 12)
    assert sorted(user.viewer.layers["Numbers"].text.values) == ["11", "12", "13"]
    assert len({each.colour for each in user.view.layers.proposals.shown}) == 3
    user.click(*truth[7][2].centre)
    user.settle()
    user.press("K")
    user.settle()
    assert [each.number for each in rows.tracks] == [11, 12, 13, 7001]

    events = user.panel.events
    user.open_tab(events)
    events.as_list.click()
    events.show_tracks.click()
    assert len(user.viewer.layers["Tracks"].data) == 60
    user.push(events.table.viewport(), at=events.table.visualItemRect(events.table.item(3, 0)).center())
    user.settle()
    user.push(events.filmstrip, at=events.filmstrip.place(0).center())
    user.settle()
    assert user.state.frame == 6
    user.state.go_to(16)
    user.press("BracketRight")
    user.settle()
    assert (events.table.item(3, 0).text()[:3], events.table.item(3, 2).text()) == ("E7-", "10 frames")
    monkeypatch.setattr("napari_activeloc.ui.widgets.page.file_to_save", lambda *_: tmp_path / "plot.png")
    user.push(events.save_plot)
    user.wait(lambda: not events.preview.picture.pixmap().isNull())
    user.push(events.preview.save)
    user.settle()
    assert (tmp_path / "plot.png").stat().st_size > 1000


def test_a_page_of_events_is_unticked_and_confirmed_and_a_box_gets_its_number(user, detected, monkeypatch):
    user.open(detected)
    page, review = user.panel.events, user.controller.event_review
    user.open_tab(page)
    user.wait(lambda: review.gallery.rows)
    user.pause(700)
    asked = review.gallery.page.events
    user.push(page.rows, at=page.rows.place(0, 1).center())
    user.press("Enter")
    user.settle()
    assert {event.id for event in review.events} >= {event.id for event in asked[1:]}
    assert asked[0].id not in {event.id for event in review.events}
    assert sum(len(user.project.boxes(frame)) for frame in range(1, 20)) <= 6 * (len(asked) - 1)
    user.press("Z", CONTROL)
    user.settle()
    assert (review.gallery.page.events, review.gallery.wrong) == (asked, {asked[0].id})

    user.open_tab(user.panel.annotate)
    user.state.go_to(0)
    user.settle()
    monkeypatch.setattr(QInputDialog, "getInt", lambda *_: (7, True))
    user.press("T")
    assert 7 in {box.track for box in user.project.boxes(0)}


def test_a_review_of_events_is_reopened_and_a_stray_click_is_named(user, detected):
    with Project.open(detected) as project:
        page = project.event_pages.next(project.tracks.events(), 1)
        project.event_pages.answer(page, [], [[page.events[0].last_frame]])
    user.open(project.path)
    assert user.panel.steps.current is user.panel.events
    user.wait(lambda: user.controller.event_review.events)
    box = user.project.boxes(user.state.frame)[0]
    user.click(box.x_max + 2, box.y_max + 2)
    user.settle()
    assert "added a box" in user.panel.message.text()
    user.open_tab(user.panel.annotate)
    user.take_next_step("Back to the events")
    assert user.panel.steps.current is user.panel.events


def test_the_events_lead_to_more_frames_and_then_to_detecting_again(user, detected):
    _, truth = walking_discs()
    user.open(detected)
    user.open_tab(user.panel.events)
    user.take_next_step("Check more frames")
    assert user.panel.steps.current is user.panel.annotate
    for frame in (3, 6, 9, 12, 15, 19):
        user.project.commit(frame, truth[frame])
    user.open_tab(user.panel.events)
    user.take_next_step("Detect again")
    user.settle()
    assert not user.project.outdated_frames()
    assert "Detect again" not in user.panel.main_button.text()


def test_closing_a_project_whose_boxes_show_numbers_leaves_the_canvas_working(user, tmp_path):
    images, truth = walking_discs()
    with Project.create(
        tmp_path / "p", saved(tmp_path / "i", images), ordered=True, detector="hough"
    ) as project:
        project.commit(0, truth[0])
    for _ in range(2):
        user.open(project.path)
        user.open_tab(user.panel.tracks)
        assert "Numbers" in user.viewer.layers
        user.viewer.layers.remove(user.view.adapter.image)
        user.pause(50)
        assert user.viewer.screenshot().any()
