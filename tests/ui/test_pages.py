"""The pages beyond the main job."""

import pytest
from qtpy.QtWidgets import QFileDialog
from scenes import saved, scenes
from user import RIGHT

from napari_activeloc import Box


def click_crop(user, gallery, place, *button):
    user.push(gallery, *button, at=gallery.cell(place).center())
    user.settle()


@pytest.fixture
def save_as(monkeypatch, tmp_path):
    def save_as(name):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / name), ""))
        return tmp_path / name

    return save_as


def test_a_page_of_crops_is_answered_by_click_and_key(offline, working):
    user, project, page = working, working.project, working.panel.search
    review = user.controller.crop_review
    user.open_tab(page)
    first, second, third, *_ = review.cards
    user.pause(700)
    user.press("Y")
    click_crop(user, page.gallery, 2)
    click_crop(user, page.gallery, 1, RIGHT)
    assert (user.state.frame, user.state.highlight) == second[:2]
    user.press("Return")
    user.settle()
    stored = {(frame, box) for frame in range(2, 6) for box in project.boxes(frame)}
    assert stored == {first[:2], third[:2]}
    assert Box(*second.box.edges) in project.rejected(second.frame)
    assert page.curve.isVisible()


def test_the_pages_fill_the_panel_however_many_docks_were_opened_before(working):
    layout = working.panel.layout()
    assert not any(layout.itemAt(place).spacerItem() for place in range(layout.count()))
    assert working.panel.steps.height() > 0.7 * working.panel.height()


def test_counts_areas_audit_and_report(working, save_as, tmp_path):
    user, page = working, working.panel.counts
    user.open_tab(page)
    assert "object: 8 (8 or more)" in page.headline.text()
    user.project.predict()
    user.project.commit(0, user.project.boxes(0)[:3])
    user.project.predict()
    user.project.undo()
    user.settle()
    user.wait(lambda: "has learned more since" in user.panel.hint.text())
    user.take_next_step("Count the other frames")
    user.settle()
    assert user.project.outdated_frames() == []
    user.take_next_step("Check until")
    user.settle()
    for _ in range(4):
        assert user.state.frame == user.project.audit.next_frame()
        user.confirm()
        user.settle()
    assert "object: 24\nEvery frame was checked" in page.headline.text()
    user.project.counts.set_regions([[(0, 0), (80, 0), (80, 96), (0, 96)]])
    user.settle()
    inside = sum(box.centre[0] < 80 for frame in range(6) for box in user.project.boxes(frame))
    assert f"object: {inside}\n" in page.headline.text()
    report = save_as("report.html")
    user.push(page.save_report)
    user.settle()
    assert "areas to work in (1 drawn)" in report.read_text(encoding="utf-8")
    results = save_as("results")
    user.take_next_step("Save the results")
    user.settle()
    assert {"report.html", "frames.csv", "objects.csv"} <= {path.name for path in results.iterdir()}


def test_a_picture_and_another_experiment_from_the_export_page(working, save_as, tmp_path, monkeypatch):
    user, page = working, working.panel.export
    user.open_tab(page)
    picture = save_as("overlay.png")
    user.push(page.save_overlay)
    user.settle()
    with_boxes = page.preview.picture.pixmap().toImage()
    page.preview.options["boxes"].click()
    user.settle()
    assert page.preview.picture.pixmap().toImage() != with_boxes
    user.push(page.preview.save)
    user.settle()
    assert picture.stat().st_size > 1000
    others = saved(tmp_path / "others", scenes(3)[0])
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(others))
    user.project.areas.add(0, (0, 0, 80, 96), scope="all")
    user.push(page.count_others)
    start = user.panel.start_page
    user.wait(lambda: start.isVisible() and start.picture.isVisible())
    user.settle()
    assert (start.takes_areas.isChecked(), start.model.currentText()[:12]) == (True, "the model of")
    user.take_next_step("Start")
    user.wait(lambda: user.panel.view is not None)
    user.settle()
    assert (len(user.project), len(user.project.areas.of(0))) == (3, 1)
    assert user.project.propose(0)


def test_comparing_switching_and_picturing_detectors(working, monkeypatch):
    monkeypatch.setattr("napari_activeloc.detectors.pretrained.Pretrained.unavailable", lambda: "Run pip.")
    user, page = working, working.panel.settings
    user.confirm()
    user.open_tab(page)
    page.method.detector.value = "auto"
    page.method.detector.value = "pretrained"
    assert (page.method.about.text(), user.project.settings.detector) == ("Run pip.", "auto")
    user.wait(lambda: "Run pip." in user.panel.annotate.detector_status.words.text())
    page.method.advanced.pool.value = 7
    page.method.choices.query.value = "random"
    assert (user.project.settings.pool, user.project.settings.query) == (7, "random")
    user.push(page.compare)
    user.settle()
    names = [page.comparison.table.item(y, 0).text() for y in range(3)]
    page.comparison.table.selectRow(names.index("lsvm"))
    user.push(page.comparison.switch)
    user.settle()
    user.push(page.part_model.show_filters)
    user.settle()
    assert user.project.settings.detector == "lsvm"
    assert not page.part_model.filters.pixmap().isNull()


def test_every_page_fits_a_laptop(working):
    for page in working.panel.steps.pages:
        assert page.widget().minimumSizeHint().width() <= working.panel.minimumWidth() - 20
    assert working.panel.minimumSizeHint().height() < 500


def test_every_page_says_what_to_do_and_has_a_button_for_it(offline, working):
    for page in working.panel.steps.pages:
        working.open_tab(page)
        working.wait(working.panel.main_button.isEnabled)
        assert working.panel.steps.current is page
        assert working.panel.hint.text()


def test_the_picture_gets_most_of_a_small_screen_and_the_layers_come_back(working):
    window = working.panel.window()

    def share():
        working.pause(100)
        return window.centralWidget().width() / window.width()

    assert share() > 0.65
    working.push(working.panel.close_button)
    assert share() < 0.55


def test_contrast_is_at_hand_and_a_message_moves_nothing(working):
    panel = working.panel
    panel.contrast.popup.aboutToShow.emit()
    panel.contrast.sliders[0].setValue((20, 90))
    assert list(working.view.adapter.image.contrast_limits) == pytest.approx([20, 90])
    before = panel.steps.geometry()
    for words in ("One line.", "Two\nlines."):
        for post in (working.controller.messages.info, working.controller.messages.problem):
            post(words)
            working.pause(20)
            assert panel.steps.geometry() == before
    working.controller.predict()
    working.wait(lambda: panel.steps.geometry() != before or panel.dock.scheduler.is_idle)
    assert panel.steps.geometry() == before


def test_the_hint_has_room_for_three_whole_lines(working):
    hint = working.panel.hint
    hint.setText("One\ntwo\nthree")
    assert hint.heightForWidth(hint.width()) <= hint.height()
    assert hint.fontMetrics().size(0, hint.text()).height() <= hint.height()
