"""From the first page to an export, by the forms and dialogs. They need napari's layers, but no canvas."""

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.utils.key_bindings import KeymapHandler
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QMessageBox, QPushButton
from scenes import scenes
from user import User

from napari_activeloc import Box
from napari_activeloc.ui.widgets.exchange import ExportDialog, ImportDialog, OptionDialog
from napari_activeloc.ui.widgets.key_help import KeyHelp
from napari_activeloc.ui.widgets.panel import Panel


class UserAtDock(User):
    def __init__(self):
        self.viewer = ViewerModel()
        self.panel = Panel(self.viewer)
        self.panel.show()
        self.panel.resize(395, 700)

    def press(self, name):
        handler = KeymapHandler()
        handler.keymap_providers = [self.viewer]
        handler.press_key(name)
        self.pause(20)


@pytest.fixture
def user(qapp):
    user = UserAtDock()
    yield user
    user.panel.shut_down()
    user.panel.close()
    user.viewer = None
    user.leave()


def type_into(field, text):
    field.text.selectAll()
    QTest.keyClicks(field.text, text)


def test_a_misread_plate_is_corrected_filled_and_exported(user, tmp_path):
    (folder := tmp_path / "plate").mkdir()
    for number, image in enumerate(scenes(6)[0]):
        Image.fromarray(image).save(folder / f"run-{2 + number // 3}-7-{number % 3}.png")
    Image.fromarray(image).save(folder / "run-2-7-0_masks.png")
    page = user.panel.start_page
    user.open(folder)
    assert "run-2-7-0_masks.png" in page.remarks.text()
    assert not page.picture.pixmap().isNull()
    for part, role in enumerate(["name", "row", "column", "time"]):
        user.choose(page.images.names[part], role)
        user.settle()
    assert page.understood.text() == "2 wells × 3 time points"
    user.wait(lambda: not page.images.names[0].visibleRegion().isEmpty())

    type_into(page.images.interval, "45 cells")
    user.take_next_step("Start")
    user.settle()
    assert (user.project, page.images.interval.problem.isVisible()) == (None, True)
    type_into(page.images.interval, "45 min")
    user.start()
    assert user.project.frames.info(1).time_s == 2700

    user.press("F1")
    sheet = QApplication.activePopupWidget()
    assert isinstance(sheet, KeyHelp)
    QTest.keyClick(sheet, Qt.Key.Key_Escape)
    assert QApplication.activePopupWidget() is None

    painted = np.zeros(user.view.adapter.image.data.shape, int)
    painted[..., 10:20, 30:45] = 7
    user.viewer.add_labels(painted)
    dialog = ImportDialog(user.panel, user.view)
    user.choose(dialog.treat_as, "complete")
    dialog.import_layer()
    user.settle()
    assert (user.project.boxes(4), len(user.project.checked_frames())) == ([Box(30, 10, 45, 20)], 6)

    (tmp_path / "points.csv").write_text("image,x,y\nrun-2-7-1.png,100,60\n")
    ImportDialog(user.panel, user.view).import_file(tmp_path / "points.csv")
    user.settle()
    question = user.panel.findChild(OptionDialog)
    question.field.setValue(12)
    user.push(question.go_on)
    user.settle()
    assert [box.width for box in user.project.boxes(1)] == [15, 12]

    dialog = ExportDialog(user.panel, user.controller)
    dialog.open()
    assert not dialog.training_options.isVisible()
    user.choose(dialog.format, "coco")
    user.choose(dialog.as_training_set, True)
    user.choose(dialog.pictures, "jpeg")
    dialog.export(tmp_path / "set")
    user.settle()
    assert len(list((tmp_path / "set").rglob("*.jpg"))) == 6
    report = user.panel.findChildren(QMessageBox)[-1]
    assert "validation" in report.text().lower()
    report.close()

    user.open_tab(user.panel.images)
    assert user.panel.images.form.interval.text.text() == "45 min"
    type_into(user.panel.images.form.pixel_size, "500 nm")
    QTest.keyClick(user.panel.images.form.pixel_size.text, Qt.Key.Key_Return)
    user.settle()
    assert user.project.frames.info(0).pixel_um == (0.5, 0.5)

    path = user.project.path
    user.push(user.panel.close_button)
    user.settle()
    user.push(page.recent.findChildren(QPushButton)[-1])
    user.wait(lambda: user.view)
    assert user.project.path == path
