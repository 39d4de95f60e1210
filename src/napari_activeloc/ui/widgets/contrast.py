"""The image's contrast and channels, within reach while napari's own panels are hidden."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QMenu, QPushButton, QWidget, QWidgetAction
from superqt import QDoubleRangeSlider

from napari_activeloc.ui.widgets.parts import NO_FOCUS, checkbox, column, holder, paragraph, tooltip

_WIDTH = 320
_MOST_CHANNELS = 12
_LONGEST_NAME = 40


class ContrastButton(QPushButton):
    """Opens a slider for each channel, and a tick that shows it. They change only what is on screen."""

    def __init__(self, layers: Callable[[], Sequence[Image]]) -> None:
        super().__init__("Contrast")
        self._layers = layers
        self.sliders: list[QDoubleRangeSlider] = []
        self.ticks: list[QCheckBox] = []
        self.setFocusPolicy(NO_FOCUS)
        self.setToolTip(tooltip("Set the contrast, and choose the channels to see."))
        self.popup = QMenu(self)
        self.popup.aboutToShow.connect(self._fill)
        self.setMenu(self.popup)

    def _fill(self) -> None:
        layers = self._layers()[:_MOST_CHANNELS]
        self.sliders = [_slider(layer) for layer in layers]
        self.ticks = [_tick(layer) for layer in layers] if len(layers) > 1 else []
        titles: list[QWidget] = [*self.ticks] or [paragraph("From black to white")]
        layout = column(*(each for pair in zip(titles, self.sliders, strict=False) for each in pair))
        layout.setContentsMargins(8, 8, 8, 8)
        content = holder(layout)
        content.setFixedWidth(_WIDTH)
        self.popup.clear()
        action = QWidgetAction(self.popup)
        action.setDefaultWidget(content)
        self.popup.addAction(action)


def _tick(layer: Image) -> QCheckBox:
    title = f"{layer.name[-_LONGEST_NAME:]} ({layer.colormap.name})".replace("&", "&&")
    tick = checkbox(title, partial(setattr, layer, "visible"))
    tick.setChecked(layer.visible)
    return tick


def _slider(layer: Image) -> QDoubleRangeSlider:
    """It reaches a little beyond the present limits. A 16-bit range would leave them a hair apart."""
    low, high = layer.contrast_limits
    span = high - low
    slider = QDoubleRangeSlider(Qt.Orientation.Horizontal)
    slider.setRange(max(low - span / 2, min(low, 0)), high + span)
    slider.setValue((low, high))
    slider.valueChanged.connect(partial(_set_limits, layer))
    return slider


def _set_limits(layer: Image, limits: tuple[float, float]) -> None:
    if limits[0] < limits[1]:
        layer.contrast_limits = limits
