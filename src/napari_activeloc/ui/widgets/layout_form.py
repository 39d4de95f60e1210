"""How images are cut into frames: names, axes, z, order, channels and calibration."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QLayout, QLineEdit, QWidget

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import (
    NAME_ROLES,
    Frames,
    NamePart,
    format_interval,
    format_length,
    parse_interval,
    parse_length,
)
from napari_activeloc.ui.conventions import WRONG
from napari_activeloc.ui.widgets.parts import (
    Choice,
    checkbox,
    column,
    folded,
    form,
    holder,
    paragraph,
    tooltip,
)

_AXIS_MEANINGS = {"T": "time", "Z": "z (depth)", "C": "channels", "P": "positions or wells"}
_Z_MODES = {"volume": "as whole stacks", "max": "projected (maximum)", "planes": "one by one"}
_MOST_CHANNELS_LISTED = 32
_LONGEST_EXAMPLES = 24
"""In characters. More would push the choices out of the dock."""


class QuantityField(QWidget):
    """A number that is typed with its unit. Left empty, it stands for what the files say."""

    def __init__(
        self, parse: Callable[[str], float | None], example: str, change: Callable[[float | None], object]
    ) -> None:
        super().__init__()
        self._parse = parse
        self._change = change
        self.text = QLineEdit()
        self.text.setPlaceholderText(f"from the file, or type {example}")
        self.text.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.text.setToolTip(tooltip("For counts per mm², and for sizes and times in tables."))
        self.text.editingFinished.connect(self.apply)
        self.problem = paragraph()
        self.problem.setStyleSheet(f"border-left: 3px solid {WRONG}; padding-left: 4px")
        self.problem.hide()
        self.setLayout(column(self.text, self.problem))

    def show_text(self, text: str) -> None:
        """Unless the user is typing, or has a mistake to mend."""
        if not self.text.isModified():
            self.text.setText(text)

    def clear(self) -> None:
        self.text.setText("")
        self.problem.hide()

    def apply(self) -> bool:
        """Report what was typed. False if it cannot be read."""
        if not self.text.isModified():
            return True
        try:
            value = self._parse(self.text.text())
        except ActiveLocError as error:
            self.problem.setText(str(error))
            self.problem.show()
            return False
        self.problem.hide()
        self.text.setModified(False)
        self._change(value)
        return True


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
        self.axes: dict[int, Choice] = {}
        self.names: list[Choice] = []
        self.channels: list[QCheckBox] = []
        self.pixel_size = QuantityField(parse_length, "0.65 µm", partial(self._set, "pixel_um"))
        self.z_step = QuantityField(parse_length, "2 µm", partial(self._set, "z_step_um"))
        self.interval = QuantityField(parse_interval, "45 min", partial(self._set, "interval_s"))
        self._quantities = (self.pixel_size, self.z_step, self.interval)
        self._calibration = form(
            {"Pixel size": self.pixel_size, "Z step": self.z_step, "Frame interval": self.interval}
        )
        self.video_question = paragraph(
            "A video only knows how fast it plays. If it is a time-lapse, what was the real frame interval?"
        )
        # The choices are built anew for each reading of the images. The text fields stay, and keep the focus.
        self._choices = QWidget()
        self._column = column(self._choices, self._calibration, self.video_question)
        self.setLayout(self._column)

    def show_frames(self, frames: Frames, chosen_channels: tuple[int, ...] | None) -> None:
        items: list[QWidget | QLayout] = []
        self.names = [Choice(NAME_ROLES, lambda _: self._on_names()) for _ in frames.name_parts]
        if self.names:
            items.append(self._name_form(frames))
        items.append(form(self._axis_fields(frames)))
        if frames.shape is None:
            self.ordered = checkbox(
                "The images are a time series",
                partial(self._set, "ordered"),
                "Neighbouring frames then help the detector, and objects can be linked over time.",
            )
            self.ordered.setChecked(bool(frames.layout.ordered) or frames.grid_shape.time > 1)
            items.append(self.ordered)
        names = frames.channel_names[:_MOST_CHANNELS_LISTED]
        self.channels = [checkbox(name.replace("&", "&&"), lambda _: self._on_channels()) for name in names]
        for channel, box in enumerate(self.channels):
            box.setChecked(chosen_channels is None or channel in chosen_channels)
        if len(self.channels) > 1:
            items.append(folded("Channels that the detector learns from", *self.channels))
        self._choices.hide()
        self._choices.deleteLater()
        self._choices = holder(column(*items))
        self._column.insertWidget(0, self._choices)
        self._choices.show()
        self._show_calibration(frames)

    def apply_typing(self) -> bool:
        """A button takes no focus, so pressing one does not end an entry. False if one cannot be read."""
        return all(field.apply() for field in self._quantities if not field.isHidden())

    def clear_typing(self) -> None:
        for field in self._quantities:
            field.clear()

    def _name_form(self, frames: Frames) -> QWidget:
        rows = form({})
        for part, choice in zip(frames.name_parts, self.names, strict=True):
            choice.choose(part.role)
            examples = paragraph(_examples_of(part))
            examples.setWordWrap(False)
            examples.setSizePolicy(choice.sizePolicy())
            rows.addRow(examples, choice)
        fold = folded("What the parts of the file names mean", rows)
        if frames.layout.names is not None:
            fold.expand(animate=False)
        return fold

    def _axis_fields(self, frames: Frames) -> dict[str, QWidget]:
        letters = frames.layout.axes or ""
        fields: dict[str, QWidget] = {}
        self.axes = {}
        for axis, letter in enumerate(letters):
            if letter not in "YX":
                self.axes[axis] = Choice(_AXIS_MEANINGS, partial(self._set_axis, letters, axis))
                self.axes[axis].choose(letter)
                steps = f"The {frames.shape[axis]:,} steps" if frames.shape else "The steps"
                is_alone = len(letters) == len("YX") + 1
                title = "The pictures in a stack" if is_alone else f"{steps} of slider {len(self.axes)}"
                fields[f"{title} are"] = self.axes[axis]
        if frames.grid_shape.z > 1 or frames.layout.z != "planes":
            self.z_mode = Choice(_Z_MODES, partial(self._set, "z"))
            self.z_mode.choose(frames.layout.z)
            fields["Take z planes"] = self.z_mode
        return fields

    def _show_calibration(self, frames: Frames) -> None:
        layout = frames.layout
        self.pixel_size.show_text(format_length(layout.pixel_um))
        self.z_step.show_text(format_length(layout.z_step_um))
        self.interval.show_text(format_interval(layout.interval_s))
        self._show_row(self.z_step, frames.grid_shape.z > 1)
        self._show_row(self.interval, frames.grid_shape.time > 1 or bool(layout.ordered))
        self.video_question.setVisible(frames.uses_playback_time)

    def _show_row(self, field: QWidget, is_shown: bool) -> None:
        for widget in (field, self._calibration.labelForField(field)):
            if widget is not None:
                widget.setVisible(is_shown)

    def _set(self, name: str, value: Any) -> None:
        self._change_layout(**{name: value})

    def _set_axis(self, letters: str, axis: int, meaning: str) -> None:
        """An axis that had the new meaning takes the old one."""
        swapped = letters if meaning == "C" else letters.replace(meaning, letters[axis])
        self._change_layout(axes=swapped[:axis] + meaning + swapped[axis + 1 :])

    def _on_names(self) -> None:
        self._change_layout(names=tuple(choice.value for choice in self.names))

    def _on_channels(self) -> None:
        chosen = tuple(channel for channel, box in enumerate(self.channels) if box.isChecked())
        if not chosen:
            for box in self.channels:
                box.setChecked(True)
        self._change_channels(chosen if 0 < len(chosen) < len(self.channels) else None)


def _examples_of(part: NamePart) -> str:
    text = ", ".join(part.examples)
    is_all = part.distinct <= len(part.examples) and len(text) <= _LONGEST_EXAMPLES
    return text if is_all else text[:_LONGEST_EXAMPLES] + "…"
