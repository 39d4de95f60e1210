"""The sheet of all keys and clicks."""

from __future__ import annotations

import html
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

HELP_KEY = "F1"

_EDITING = {
    "Drawing and correcting": {
        "Drag": "draw a box",
        "Click": "add a missed object, or keep a proposal",
        "Right click or drag": "reject a box, or all proposals in the area",
        "Enter": "confirm, and go on",
        "X": "reject all proposals",
        "S, then drag": "move or resize a box",
        "R": "go back to drawing",
        "Delete": "remove the selected boxes",
        "1 to 9": "choose a class",
        "C": "give the box under the pointer that class",
        "M": "mark it as unsure",
        "T, U": "in a movie, type its number, or mark it as occluded",
    },
    "Everywhere": {
        "Ctrl+Z, Ctrl+Shift+Z": "undo, redo",
        "O": "show outlines in place of boxes, or boxes again",
        "Hold V": "hide all boxes",
        "Wheel": "zoom",
        "Space and drag": "pan",
        HELP_KEY: "show this sheet. Any key or click closes it.",
    },
}
_REVIEWING = {
    "Pages of crops": {
        "Y, N, M": "yes, no, maybe",
        "B": "go back one crop",
        "C": "it is right, but of the next class",
        "F": "finish its image",
        "0": "there is nothing in its image",
        "Enter": "confirm the page",
    },
    "Z stacks": {
        "Q": "show all planes at once, or one",
        "[ ] or , .": "let the thick box begin, or end, in this plane",
    },
    "Tracks": {
        "G": "go to the next doubtful stretch",
        "Y, N": "accept or delete the track",
        "C": "give it the chosen class",
        "K, Q": "split it here, or end it here",
        "J, W": "join or swap the last two clicked",
        "H": "hide it: press at each end of the stretch",
        "Enter": "accept the frames that you have watched",
    },
    "Events": {
        "G": "go to the next one",
        "Y, N": "accept or reject it",
        "[ ] or , .": "let it start or end here",
    },
}
_COLUMNS = (_EDITING, _REVIEWING)


class KeyHelp(QLabel):
    """It lies over the middle of the window, and takes the keyboard so that no key edits behind it."""

    def __init__(self, window: QWidget | None) -> None:
        super().__init__(window, Qt.WindowType.Popup)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setMargin(14)
        columns = "".join(f"<td style='padding: 0 10px'>{_as_table(each)}</td>" for each in _COLUMNS)
        self.setText(f"<table><tr>{columns}</tr></table>")
        self.resize(self.sizeHint())
        if window is not None:
            self.move(window.geometry().center() - self.rect().center())

    def keyPressEvent(self, event: Any) -> None:
        if not event.isAutoRepeat():
            self.close()

    def mousePressEvent(self, event: Any) -> None:
        self.setAttribute(Qt.WidgetAttribute.WA_NoMouseReplay)  # the click would add a box
        self.close()


def _as_table(sections: dict[str, dict[str, str]]) -> str:
    rows = []
    for title, keys in sections.items():
        rows.append(f"<tr><th colspan=2 align=left style='padding-top: 6px'>{title}</th></tr>")
        for key, meaning in keys.items():
            rows.append(f"<tr><td style='padding-right: 16px'>{key}</td><td>{html.escape(meaning)}</td></tr>")
    return f"<table>{''.join(rows)}</table>"
