"""Choosing the detector, the query mode, the threshold and cost models, and advanced parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import ComboBox, Container, create_widget
from pydantic import BaseModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QWidget

from napari_activeloc.detectors import detector_class
from napari_activeloc.settings import AUTO, Settings, detector_choices, detectors_of
from napari_activeloc.ui.widgets.parts import NO_FOCUS, column, folded, paragraph, tooltip

_ABOUT_AUTO = (
    "The forest answers at once, while a network trains in the background. "
    "Whichever does better on your frames gives the proposals."
)
_QUERIES = {
    "costliest": "the hardest frame",
    "uncertain": "one box at a time (Yes/No)",
    "spaced": "evenly spread frames",
    "in-order": "each frame in order",
    "random": "random frames",
}
_THRESHOLDS = {"logistic": "automatic", "gamma": "automatic (Gamma fit)", "fixed": "fixed"}
_COSTS = {"study": "as for most people", "measured": "measure mine as I work", "equal": "all take as long"}
_ADVANCED = ("fixed_threshold", "pool", "batch")
_NO_BOUND = 10**9


class MethodForm(QWidget):
    """magicgui forms for `Settings`, and for the chosen detector's own parameters."""

    def __init__(self, change: Callable[..., object], current: Callable[[], Settings]) -> None:
        """`change` gets the changed settings as keywords. What it makes of them is read from `current`."""
        super().__init__()
        self._change = change
        self._current = current
        self._is_showing = False
        detectors = {
            name: "Automatic" if name == AUTO else detector_class(name).title for name in detector_choices()
        }
        self.detector = _combo_box("detector", "Detector", detectors, "Switching loses none of your work.")
        self.detector.changed.connect(self._choose_detector)
        self.about = paragraph()
        self.choices = _container(
            _combo_box("query", "Ask me about", _QUERIES, "Hard frames teach the detector the most."),
            _combo_box(
                "threshold",
                "Threshold",
                _THRESHOLDS,
                "Which candidates are shown. The automatic ones make correcting quickest.",
            ),
            _combo_box(
                "cost",
                "Time per correction",
                _COSTS,
                "How long you take to delete a box and to draw one. It sets the threshold and the time left.",
            ),
        )
        self.advanced = _container(*(_editor(current(), name) for name in _ADVANCED))
        for editor in (*self.choices, *self.advanced):
            _when_edited(editor, partial(self._set, editor.name))
        self.parameters = _container()
        self._parameters_of: type | None = None
        self._detector_row = _container(self.detector)
        advanced = folded("Advanced", self.advanced.native, self.parameters.native)
        self.setLayout(column(self._detector_row.native, self.about, self.choices.native, advanced))
        self.refresh()

    def refresh(self) -> None:
        settings = self._current()
        parameters = settings.detector_settings()
        self._is_showing = True
        if type(parameters) is not self._parameters_of:
            self._build_parameters(parameters)
        for editor in (self.detector, *self.choices, *self.advanced):
            editor.value = getattr(settings, editor.name)
        for editor in self.parameters:
            editor.value = getattr(parameters, editor.name)
        self._is_showing = False
        self.about.setText(_describe(settings))

    def _build_parameters(self, parameters: BaseModel) -> None:
        self._parameters_of = type(parameters)
        self.parameters.clear()
        for name, value in parameters:
            if isinstance(value, bool | int | float | str):
                editor = _editor(parameters, name)
                _when_edited(editor, partial(self._set_parameter, name))
                self.parameters.append(editor)

    def _set(self, name: str, value: Any) -> None:
        if not self._is_showing and value != getattr(self._current(), name):
            self._change(**{name: value})
            self.refresh()

    def _set_parameter(self, name: str, value: Any) -> None:
        settings = self._current()
        if not self._is_showing and value != getattr(settings.detector_settings(), name):
            self._change(parameters=settings.parameters.get(settings.detectors[0], {}) | {name: value})
            self.refresh()

    def _choose_detector(self, name: str) -> None:
        if reason := detector_class(detectors_of(name)[0]).unavailable():
            self.refresh()
            self.about.setText(reason)
        else:
            self._set("detector", name)


def _describe(settings: Settings) -> str:
    """What the chosen detector suits, and what it lacks or will download."""
    sentences = [_ABOUT_AUTO if settings.detector == AUTO else detector_class(settings.detector).suits]
    for name in settings.detectors:
        detector = detector_class(name)
        sentences.append(
            detector.unavailable() or detector.download_notice(settings.detector_settings(name)) or ""
        )
    return " ".join(filter(None, sentences))


def _container(*editors: Any) -> Container:
    container: Container = Container()
    container.extend(editors)  # this lines their labels up
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(4)
    return container


def _combo_box(name: str, label: str, titles: Mapping[str, str], explanation: str) -> ComboBox:
    choices = [(title, value) for value, title in titles.items()]
    editor = ComboBox(name=name, label=label, choices=choices, tooltip=tooltip(explanation))
    editor.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    editor.native.setMinimumContentsLength(6)
    _leave_keys_and_wheel(editor, NO_FOCUS)
    return editor


def _editor(model: BaseModel, name: str) -> Any:
    """The widget that magicgui chooses for a field, within the field's bounds."""
    field = type(model).model_fields[name]
    value = getattr(model, name)
    label = field.title or name.replace("_", " ").capitalize()
    if get_origin(field.annotation) is Literal:
        titles = {choice: str(choice) for choice in get_args(field.annotation)}
        return _combo_box(name, label, titles, field.description or "")
    options: dict[str, Any] = {"tooltip": tooltip(field.description or "")}
    is_number = type(value) in (int, float)
    if is_number:
        options["min"] = next((rule.ge for rule in field.metadata if hasattr(rule, "ge")), -_NO_BOUND)
        options["max"] = next((rule.le for rule in field.metadata if hasattr(rule, "le")), _NO_BOUND)
    editor: Any = create_widget(value, type(value), name, label=label, options=options)
    if isinstance(value, float):
        editor.native.setDecimals(2 if round(value, 2) == value else 6)
    if is_number:
        editor.native.setKeyboardTracking(False)  # each change may start a new fit
        editor.native.setMinimumWidth(60)
    _leave_keys_and_wheel(editor, NO_FOCUS if isinstance(value, bool) else Qt.FocusPolicy.ClickFocus)
    return editor


def _leave_keys_and_wheel(editor: Any, focus: Qt.FocusPolicy) -> None:
    """Keys are for the canvas, and scrolling the page must not change a setting."""
    editor.native.setFocusPolicy(focus)
    editor.native.wheelEvent = lambda event: event.ignore()


def _when_edited(editor: Any, report: Callable[[Any], object]) -> None:
    """Text is reported once the user has finished with it."""
    if editor.widget_type == "LineEdit":
        editor.native.editingFinished.connect(lambda: report(editor.value.strip()))
    else:
        editor.changed.connect(lambda value: report(value))
