"""The pages beyond the main job."""

import pytest
from qtpy.QtWidgets import QFileDialog
from user import CONTROL, RIGHT

from napari_activeloc import Box


def click_crop(user, gallery, place, *button):
    user.push(gallery.viewport(), *button, at=gallery.visualItemRect(gallery.item(place)).center())
    user.settle()


@pytest.fixture
def save_as(monkeypatch, tmp_path):
    def save_as(name):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / name), ""))
        return tmp_path / name

    return save_as


def test_yes_no_maybe_and_nothing(working):
    user, project = working, working.project
    user.open_tab(user.panel.ask)
    asked = []
    for key in ("Y", "N", "M"):
        asked.append(question := user.desk.questions.asked.question)
        assert (user.session.frame, user.session.highlight) == question[:2]
        assert not user.panel.ask.window_view.pixmap().isNull()
        user.press(key)
        user.settle()
    yes, no, maybe = asked
    assert yes.box in project.boxes(yes.frame)
    assert Box(*no.box.edges) in project.rejected(no.frame)
    assert any(box.unsure and box.edges == maybe.box.edges for box in project.boxes(maybe.frame))
    assert project.checked_frames() == [0, 1]
    for _ in asked:
        user.press("Z", CONTROL)
    user.settle()
    frame = user.session.frame
    user.press("0")
    user.settle()
    assert (project.state(frame), project.boxes(frame)) == ("checked", [])
    user.choose(user.panel.ask.end, False)
    user.settle()
    surest = user.panel.ask._listed[0]
    click_crop(user, user.panel.ask.gallery, 0, RIGHT)
    assert Box(*surest.box.edges) in project.rejected(surest.frame)
    user.open_tab(user.panel.annotate)
    assert project.settings.query == "costliest"


def test_review_rejects_and_reclassifies(working):
    user, project, page = working, working.project, working.panel.review
    project.predict()
    project.classes.add("ring")
    first, second, third, *_ = project.review()
    user.open_tab(page)
    click_crop(user, page.gallery, 2)
    assert user.session.frame == third.frame
    click_crop(user, page.gallery, 0, RIGHT)
    user.choose(page.click_action, "ring")
    click_crop(user, page.gallery, 1)
    assert project.rejected(first.frame)[0].edges == first.box.edges
    assert [(box.edges, box.label) for box in project.boxes(second.frame)] == [(second.box.edges, "ring")]


def test_counts_regions_audit_and_report(working, save_as, tmp_path):
    user, page = working, working.panel.counts
    user.open_tab(page)
    assert "8 in 2 checked frames" in page.headline.text()
    user.push(page.audit)
    user.settle()
    for _ in range(4):
        assert user.session.frame == user.project.audit.next_frame()
        user.press("Return")
        user.settle()
    assert "object: 24 (24 to 24)" in page.audit_text.text()
    user.desk.overlays.draw_regions()
    user.press("R")
    user.drag(1, 1, 80, 95)
    user.settle()
    inside = sum(box.centre[0] < 80 for frame in range(6) for box in user.project.boxes(frame))
    assert f"{inside} in 6 checked frames" in page.headline.text()
    report = save_as("report.html")
    page._save("-report.html", page._write_report)
    user.settle()
    assert "1 drawn region" in report.read_text(encoding="utf-8")


def test_events_jump_split_and_show_tracks(working):
    user = working
    for frame in range(6):
        user.project.commit(frame, [Box(10 + frame, 10, 40 + frame, 40)] * (frame > 0))
    user.open_tab(user.panel.settings)
    user.panel.settings.images.ordered.click()
    user.settle()
    page = user.panel.events
    user.open_tab(page)
    page.show_tracks.click()
    user.settle()
    assert user.viewer.layers["Tracks"].data[0].tolist() == [1, 1, 24.5, 25.5]
    user.push(page.table.viewport(), at=page.table.visualItemRect(page.table.item(0, 0)).center())
    assert user.session.frame == 1
    user.session.go_to(3)
    user.push(page.split)
    user.settle()
    assert [[page.table.item(y, x).text() for x in (0, 1)] for y in range(2)] == [["1", "2"], ["3", "5"]]


def test_comparing_switching_and_picturing_detectors(working, monkeypatch):
    monkeypatch.setattr("napari_activeloc.detectors.pretrained.Pretrained.unavailable", lambda: "Run pip.")
    user, page = working, working.panel.settings
    user.press("Return")
    user.open_tab(page)
    user.choose(page.method.choices["detector"], "pretrained")
    assert (page.method.about.text(), user.project.settings.detector) == ("Run pip.", "hough")
    user.push(page.compare)
    user.settle()
    names = [page.comparison.item(y, 0).text() for y in range(3)]
    page.comparison.selectRow(names.index("lsvm"))
    user.push(page.switch)
    page._show_filters()
    user.settle()
    assert user.project.settings.detector == "lsvm"
    assert not page.filters.pixmap().isNull()


def test_every_page_fits_a_laptop(working):
    for place in range(working.panel.tabs.count()):
        page = working.panel.tabs.widget(place)
        assert page.widget().minimumSizeHint().width() <= working.panel.minimumWidth() - 20
    assert working.panel.minimumSizeHint().height() < 500
