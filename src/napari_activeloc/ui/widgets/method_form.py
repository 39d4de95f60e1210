"""Choosing the detector, the query mode, the threshold and cost models, and advanced parameters."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic.fields import FieldInfo
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDoubleSpinBox, QLineEdit, QWidget

from napari_activeloc.detectors import detector_class, detector_names
from napari_activeloc.settings import AUTO, Settings, detectors_of
from napari_activeloc.ui.widgets.parts import Choice, check, column, folded, form, holder, made, text, tip

_CHOICES = {
    "query": (
        "Ask me about",
        "Hard frames teach the detector the most.",
        {
            "costliest": "the hardest frame",
            "uncertain": "one box at a time (Yes/No)",
            "spaced": "evenly spread frames",
            "in-order": "each frame in order",
            "random": "random frames",
        },
    ),
    "threshold": (
        "Threshold",
        "Which candidates are shown. The automatic ones make correcting quickest.",
        {"logistic": "automatic", "gamma": "automatic (Gamma fit)", "fixed": "fixed"},
    ),
    "cost": (
        "My speed",
        "How long you take to delete a box and to draw one. It sets the threshold and the time left.",
        {"study": "typical", "measured": "measure it as I work", "equal": "deleting = drawing"},
    ),
}
_ADVANCED = ("fixed_threshold", "pool", "batch")


class MethodForm(QWidget):
    def __init__(self, change: Callable[..., object]) -> None:
        """`change` gets the changed settings as keywords."""
        super().__init__()
        self._change, self._settings = change, Settings()
        titles = {AUTO: "Automatic"} | {name: detector_class(name).title for name in detector_names()}
        self.choices = {
            "detector": Choice(titles, self._choose_detector, "Switching loses none of your work.")
        }
        fields: dict[str, QWidget] = {}
        for name, (title, explanation, options) in _CHOICES.items():
            fields[title] = self.choices[name] = Choice(options, partial(self._set, name), explanation)
        self.about = text()
        self._advanced, self._fields = column(), QWidget()
        self._advanced.addWidget(self._fields)
        self.setLayout(
            column(
                form({"Detector": self.choices["detector"]}),
                self.about,
                form(fields),
                folded("Advanced", self._advanced),
            )
        )
        self._built_for: object = None
        self.show_settings(self._settings)

    def show_settings(self, settings: Settings) -> None:
        self._settings = settings
        for name, choice in self.choices.items():
            choice.choose(getattr(settings, name))
        kind, parameters = detector_class(settings.detectors[0]), settings.detector_settings()
        self.about.setText(
            " ".join(filter(None, [kind.suits, kind.unavailable() or kind.download_notice(parameters)]))
        )
        if (shown := (parameters, [getattr(settings, name) for name in _ADVANCED])) == self._built_for:
            return
        self._built_for, editors = shown, {}
        for name in _ADVANCED:
            field = Settings.model_fields[name]
            editors[field.title or name] = _editor(field, getattr(settings, name), partial(self._set, name))
        for name, field in type(parameters).model_fields.items():
            if isinstance(value := getattr(parameters, name), bool | int | float | str):
                editors[field.title or name] = _editor(field, value, partial(self._set_parameter, name))
        self._fields.hide()
        self._fields.deleteLater()
        self._fields = holder(form(editors))
        self._advanced.addWidget(self._fields)

    def _set(self, name: str, value: Any) -> None:
        self._change(**{name: value})

    def _set_parameter(self, name: str, value: Any) -> None:
        self._change(
            parameters=self._settings.parameters.get(self._settings.detectors[0], {}) | {name: value}
        )

    def _choose_detector(self, name: str) -> None:
        if reason := detector_class(detectors_of(name)[0]).unavailable():
            self.show_settings(self._settings)
            self.about.setText(reason)
        else:
            self._change(detector=name)


def _editor(field: FieldInfo, value: Any, changed: Callable[[Any], object]) -> QWidget:
    """It reports a value only when the user has finished with it: each change may start a new fit."""
    editor: Any
    if isinstance(value, bool):
        editor = check("", changed)
        editor.setChecked(value)
    elif isinstance(value, str):
        editor = QLineEdit(value)
        editor.editingFinished.connect(
            lambda: editor.text().strip() != value and changed(editor.text().strip())
        )
    else:
        bounds = {
            name: getattr(rule, name)
            for rule in field.metadata
            for name in ("ge", "le")
            if hasattr(rule, name)
        }
        editor = made(
            QDoubleSpinBox, decimals=0 if isinstance(value, int) else 2, focusPolicy=Qt.FocusPolicy.ClickFocus
        )
        editor.setRange(bounds.get("ge", -1e9), bounds.get("le", 1e9))
        editor.setSingleStep(1 if isinstance(value, int) else 0.05)
        editor.setValue(value)
        editor.wheelEvent = lambda event: event.ignore()
        editor.editingFinished.connect(
            lambda: editor.value() != value and changed(type(value)(editor.value()))
        )
    editor.setToolTip(tip(field.description or ""))
    return editor
