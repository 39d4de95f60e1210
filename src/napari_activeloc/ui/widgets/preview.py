"""A look at a figure before it is saved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from PIL import Image
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QDialog, QLabel, QWidget

from napari_activeloc.core.progress import Progress
from napari_activeloc.session.scheduler import TaskGroup
from napari_activeloc.ui.widgets.parts import button, checkbox, column, pixmap, row

_SIZE = QSize(760, 500)


class PreviewDialog(QDialog):
    """`draw` works in the background. It and `save` get the names of the options that are ticked."""

    def __init__(
        self,
        parent: QWidget,
        tasks: TaskGroup,
        draw: Callable[[list[str], Progress], Image.Image],
        save: Callable[[list[str]], object],
        options: Mapping[str, str] = {},
    ) -> None:
        super().__init__(parent)
        self._draw = draw
        self._save = save
        self._runner = tasks.runner()
        self.setWindowTitle("Preview")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.picture = QLabel("Drawing…")
        self.picture.setFixedSize(_SIZE)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.options = {name: checkbox(title, lambda _: self._refresh()) for name, title in options.items()}
        for option in self.options.values():
            option.setChecked(True)
        self.save = button("Save…", self._accept)
        layout = column(self.picture, row(*self.options.values(), self.save, button("Close", self.reject)))
        layout.setContentsMargins(8, 8, 8, 8)
        self.setLayout(layout)
        self.finished.connect(lambda _: self._runner.cancel())
        self._runner.failed.connect(self._close, max_args=0)  # the panel says why
        self._refresh()

    @property
    def _ticked(self) -> list[str]:
        return [name for name, option in self.options.items() if option.isChecked()]

    def _refresh(self) -> None:
        self._runner.run(partial(self._draw, self._ticked), self._show, "Drawing")

    def _show(self, picture: Image.Image) -> None:
        fitting = (Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation)
        self.picture.setPixmap(pixmap(picture).scaled(_SIZE, *fitting))

    def _accept(self) -> None:
        ticked = self._ticked
        self.accept()
        self._save(ticked)

    def _close(self) -> None:
        self.reject()
