"""How images are cut into frames: axes, z, order, channels and calibration."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QLayout, QWidget

from napari_activeloc.images import Frames, Layout
from napari_activeloc.ui.widgets.parts import (
    Choice,
    checkbox,
    column,
    folded,
    form,
    holder,
    paragraph,
    tooltip,
    with_properties,
)

_AXIS_MEANINGS = {"T": "time", "Z": "z (depth)", "C": "channels", "P": "positions or wells"}
_Z_MODES = {"planes": "one by one", "max": "projected (maximum)"}
_MOST_CHANNELS_LISTED = 32


class LayoutForm(QWidget):
    """Shows how the images were understood, and reports the user's corrections."""

    def __init__(
        self,
        change_layout: Callable[..., object],
        change_channels: Callable[[tuple[int, ...] | None], object],
    ) -> None:
        """`change_layout` gets the changed fields of `Layout` as keywords."""
        super().__init__()
        self._change_layout = change_layout
        self._change_channels = change_channels
        self._content = QWidget()
        self._column = column(self._content)
        self.setLayout(self._column)
        self.axes: dict[int, Choice] = {}
        self.channels: list[QCheckBox] = []

    def show_frames(self, frames: Frames, chosen_channels: tuple[int, ...] | None) -> None:
        items: list[QWidget | QLayout] = [form(self._axis_fields(frames))]
        if frames.shape is None:
            self.ordered = checkbox(
                "The images are a time series",
                lambda on: self._change_layout(ordered=on or None),
                "Neighbouring frames then help the detector, and objects can be linked over time.",
            )
            self.ordered.setChecked(bool(frames.layout.ordered))
            items.append(self.ordered)
        names = frames.channel_names[:_MOST_CHANNELS_LISTED]
        self.channels = [checkbox(name.replace("&", "&&"), lambda _: self._on_channels()) for name in names]
        for channel, box in enumerate(self.channels):
            box.setChecked(chosen_channels is None or channel in chosen_channels)
        calibration = self._calibration_form(frames.layout)
        if len(self.channels) > 1:
            title = paragraph("The detector learns from:")
            items.append(folded("Channels and calibration", title, *self.channels, calibration))
        else:
            items.append(folded("Calibration", calibration))
        self._content.hide()
        self._content.deleteLater()
        self._content = holder(column(*items))
        self._column.addWidget(self._content)

    def _axis_fields(self, frames: Frames) -> dict[str, QWidget]:
        letters = frames.layout.axes or ""
        fields: dict[str, QWidget] = {}
        self.axes = {}
        for axis, letter in enumerate(letters):
            if letter not in "YX":
                self.axes[axis] = Choice(_AXIS_MEANINGS, partial(self._set_axis, letters, axis))
                self.axes[axis].choose(letter)
                length = f" ({frames.shape[axis]} long)" if frames.shape else ""
                fields[f"Axis {axis + 1}{length} is"] = self.axes[axis]
        if "Z" in letters:
            self.z_mode = Choice(_Z_MODES, lambda value: self._change_layout(z=value))
            self.z_mode.choose(frames.layout.z)
            fields["Z planes"] = self.z_mode
        return fields

    def _calibration_form(self, layout: Layout) -> QLayout:
        pixel_um = layout.pixel_um[0] if isinstance(layout.pixel_um, tuple) else layout.pixel_um
        pixel_size = self._number_field("pixel_um", pixel_um or 0, " µm")
        interval = self._number_field("interval_s", layout.interval_s or 0, " s")
        return form({"Pixel size": pixel_size, "Frame interval": interval})

    def _set_axis(self, letters: str, axis: int, meaning: str) -> None:
        """An axis that had the new meaning takes the old one."""
        swapped = letters if meaning == "C" else letters.replace(meaning, letters[axis])
        self._change_layout(axes=swapped[:axis] + meaning + swapped[axis + 1 :])

    def _on_channels(self) -> None:
        chosen = tuple(channel for channel, box in enumerate(self.channels) if box.isChecked())
        if not chosen:
            for box in self.channels:
                box.setChecked(True)
        self._change_channels(chosen if 0 < len(chosen) < len(self.channels) else None)

    def _number_field(self, name: str, value: float, unit: str) -> QDoubleSpinBox:
        """0 stands for what the file says."""
        field = with_properties(
            QDoubleSpinBox, decimals=4, maximum=1e6, suffix=unit, specialValueText="from the file"
        )
        field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        field.setToolTip(tooltip("For counts per mm², and for sizes and times in tables."))
        field.setValue(value)
        shown = field.value()  # rounded to the field's decimals

        def report() -> None:
            if field.value() != shown:
                self._change_layout(**{name: field.value() or None})

        field.editingFinished.connect(report)
        return field
