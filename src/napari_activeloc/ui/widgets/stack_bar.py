"""The controls for a z stack: its projection, its side views, and the ends of one box."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget
from superqt import QRangeSlider

from napari_activeloc.boxes import planes_spanned
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.widgets.parts import NO_FOCUS, Lines, checkbox, column, tooltip
from napari_activeloc.ui.widgets.side_views import SideViewPictures


class StackBar(QWidget):
    """It is hidden unless the frame is a z stack."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__()
        self._editor = controller.editor
        self._stack = controller.state.stack
        controller.tasks.post(self._refresh)
        self.projection = checkbox(
            "All planes at once (Q)",
            self._stack.project,
            "The brightest of all planes, with every box. Move the z slider to see one plane.",
        )
        self.side_views = SideViewPictures(controller.side_views)
        self.words = Lines(1)
        self.ends = QRangeSlider(Qt.Orientation.Horizontal)
        self.ends.setFocusPolicy(NO_FOCUS)
        self.ends.setBarMovesAllHandles(False)
        self.ends.setToolTip(
            tooltip("Drag an end to where the object ends. The keys [ and ] set them to the plane in view.")
        )
        self._shown_ends = (0, 1)
        self.ends.sliderMoved.connect(self._show_moved_end)
        self.ends.sliderReleased.connect(self._store_ends)
        self.setLayout(column(self.projection, self.side_views, self.words, self.ends))
        for signal in (self._stack.changed, controller.state.frame_changed):
            signal.connect(self._refresh)
        self.hide()  # shown without a parent, it would be a window

    def _refresh(self) -> None:
        stack = self._stack
        self.setHidden(stack.planes is None or stack.planes == 1)
        self.projection.setChecked(stack.is_projected)
        z_extent = stack.chosen and stack.chosen.z_extent
        self.ends.setEnabled(z_extent is not None)
        if self.ends.isSliderDown():
            return
        planes = planes_spanned(*z_extent) if z_extent else range(stack.planes or 1)
        self._shown_ends = planes.start, planes.stop
        self.ends.setRange(0, stack.planes or 1)
        self.ends.setValue(self._shown_ends)
        self.words.setText(_describe(planes) if z_extent else "Click a box to correct where it ends.")

    def _show_moved_end(self) -> None:
        """The handles stand on the edges of planes, so that a box can be one plane deep."""
        start, stop = map(round, self.ends.sliderPosition())
        has_start_moved = start != self._shown_ends[0]
        self._shown_ends = start, stop
        self._stack.go_to_plane(start if has_start_moved else stop - 1)
        self.words.setText(_describe(range(start, stop)))

    def _store_ends(self) -> None:
        start, stop = self._shown_ends
        self._editor.set_ends(start, stop - 1)
        self._refresh()


def _describe(planes: range) -> str:
    return f"The thick box spans the planes {planes.start} to {planes.stop - 1}."
