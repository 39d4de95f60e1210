"""What the user has said about one frame."""

from typing import NamedTuple

from napari_activeloc.boxes import Box


class FrameWork(NamedTuple):
    boxes: list[Box]
    """The user's."""
    imported_predictions: list[Box]
    rejected: list[Box]
    checked: frozenset[str]
    """The classes for which every object is boxed."""


NO_WORK = FrameWork([], [], [], frozenset())
