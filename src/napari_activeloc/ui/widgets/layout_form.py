"""How images are cut into frames: axes, z, order, channels and calibration."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDoubleSpinBox, QWidget

from napari_activeloc.images import Frames
from napari_activeloc.ui.widgets.parts import Choice, check, column, folded, form, holder, made, text, tip

_MEANINGS = {"T": "time", "Z": "z (depth)", "C": "channels", "P": "positions or wells"}
_MOST_CHANNELS_LISTED = 32


class LayoutForm(QWidget):
    def __init__(
        self,
        change_layout: Callable[..., object],
        change_channels: Callable[[tuple[int, ...] | None], object],
    ) -> None:
        super().__init__()
        self._change_layout, self._change_channels = change_layout, change_channels
        self._content = QWidget()
        self.setLayout(column(self._content))
        self.axes: dict[int, Choice] = {}

    def show_frames(
        self, frames: Frames, channel_names: tuple[str, ...], chosen: tuple[int, ...] | None
    ) -> None:
        layout, fields = frames.layout, dict[str, QWidget]()
        letters, self.axes = layout.axes or "", {}
        for place, letter in enumerate(letters):
            if letter not in "YX":
                self.axes[place] = choice = Choice(
                    _MEANINGS,
                    partial(self._set_axis, letters, place),
                )
                choice.choose(letter)
                fields[
                    f"Axis {place + 1}" + (f" ({frames.shape[place]} long) is" if frames.shape else " is")
                ] = choice
        if "Z" in letters:
            fields["Z planes"] = z = Choice(
                {"planes": "one by one", "max": "projected (maximum)"},
                lambda value: self._change_layout(z=value),
            )
            z.choose(layout.z)
        items: list = [form(fields)]
        if frames.shape is None:
            self.ordered = check(
                "The images are a time series",
                lambda on: self._change_layout(ordered=on or None),
                "Neighbouring frames then help the detector, and objects can be linked over time.",
            )
            self.ordered.setChecked(bool(layout.ordered))
            items.append(self.ordered)
        self.channels = [
            check(name.replace("&", "&&"), lambda _: self._on_channels())
            for name in channel_names[:_MOST_CHANNELS_LISTED]
        ]
        for number, box in enumerate(self.channels):
            box.setChecked(chosen is None or number in chosen)
        pixel = layout.pixel_um[0] if isinstance(layout.pixel_um, tuple) else layout.pixel_um
        calibration = form(
            {
                "Pixel size": self._number("pixel_um", pixel, " µm"),
                "Frame interval": self._number("interval_s", layout.interval_s, " s"),
            }
        )
        teaching = [text("The detector learns from:"), *self.channels] if len(self.channels) > 1 else []
        items.append(
            folded("Channels and calibration" if teaching else "Calibration", *teaching, calibration)
        )
        self._content.hide()
        self._content.deleteLater()
        self._content = holder(column(*items))
        if (own := self.layout()) is not None:
            own.addWidget(self._content)

    def _set_axis(self, letters: str, place: int, new: str) -> None:
        """An axis that had the new meaning takes the old one."""
        swapped = letters if new == "C" else letters.replace(new, letters[place])
        self._change_layout(axes=swapped[:place] + new + swapped[place + 1 :])

    def _on_channels(self) -> None:
        chosen = tuple(number for number, box in enumerate(self.channels) if box.isChecked())
        if not chosen:
            for box in self.channels:
                box.setChecked(True)
        self._change_channels(chosen if 0 < len(chosen) < len(self.channels) else None)

    def _number(self, name: str, value: float | None, unit: str) -> QDoubleSpinBox:
        box = made(
            QDoubleSpinBox,
            decimals=4,
            maximum=1e6,
            suffix=unit,
            specialValueText="from the file",
            focusPolicy=Qt.FocusPolicy.ClickFocus,
        )
        box.setValue(value or 0)
        box.setToolTip(tip("For counts per mm², and for sizes and times in tables."))
        box.editingFinished.connect(
            lambda: box.value() != (value or 0) and self._change_layout(**{name: box.value() or None})
        )
        return box
