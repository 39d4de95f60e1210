"""What every reader fills: marks by the place that the file names, matched to frames at the end."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from napari_activeloc.boxes import DEFAULT_LABEL, Box
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.matching import Matcher, Place
from napari_activeloc.formats.common.records import Imported
from napari_activeloc.images.base import Frames

Edges = tuple[float, float, float, float]


def enclosing(points: Iterable[Sequence[Any]]) -> Edges:
    """The upright box around (x, y) points."""
    pairs = [
        (files.finite(point[0], "a vertex's x"), files.finite(point[1], "a vertex's y")) for point in points
    ]
    if not pairs:
        raise ValueError("a shape has no vertices")
    xs, ys = zip(*pairs, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def around(x: float, y: float, width: float, height: float) -> Edges:
    return from_corner(x - width / 2, y - height / 2, width, height)


def from_corner(left: float, top: float, width: float, height: float) -> Edges:
    """Rounded, so that 0.1 + 0.2 ends at 0.3."""
    return round(left, 6), round(top, 6), round(left + width, 6), round(top + height, 6)


def own_name(path: Path) -> Place:
    """For a file that names no image: `a/cells_RoiSet.zip` may be meant for `cells.tif`."""
    stem = path.stem
    for ending in ("_roiset", "-roiset", " roiset", "_rois", "-rois"):
        stem = stem[: -len(ending)] if stem.lower().endswith(ending) else stem
    return Place((path.parent / stem).as_posix(), hint=True)


def image_of(path: Path, named: str) -> Place:
    """For a file about one image. Its own name comes first: the one inside goes stale on renaming."""
    inside = PureWindowsPath(named)  # It splits at either slash.
    if inside.stem != path.stem:
        return Place((path.parent / path.stem).as_posix(), otherwise=named)
    return Place((path.parent / inside.name).as_posix(), otherwise=named)


@dataclass(slots=True)
class Marks:
    """What a file says of one place."""

    boxes: list[Box] = field(default_factory=list)
    unfinished: bool = False
    size: tuple[float, float] | None = None
    """Of the image that the boxes were drawn on."""
    fractions: bool = False
    """Whether the boxes are in fractions of the image's width and height."""


class Import:
    def __init__(
        self,
        frames: Frames,
        point_size: float | None = None,
        label: str | None = None,
        known_classes: Sequence[str] = (DEFAULT_LABEL,),
        encoding: str | None = None,
    ) -> None:
        if point_size is not None and not 0 < point_size < math.inf:
            raise ActiveLocError(f"The size of the box around a point must be above 0, not {point_size}.")
        self.frames = frames
        self.encoding = encoding
        self.progress: Progress = silent
        """For the file being read."""
        self.cache: dict[Path, Any] = {}
        """For what a reader learns once about a folder."""
        self._point_size = point_size
        self._label, self.known_classes = (label or "").strip(), known_classes
        self._numbered: set[str] = set()
        self._marks: dict[Place, Marks] = {}
        self._classes: dict[str, str] = {}
        self._skipped: list[str] = []
        self._boxes = self._points_without_size = 0

    def add_class(self, label: object) -> str:
        """Returns the one string that all boxes of the class share."""
        if isinstance(label, list | dict):
            raise ValueError(f"a class is {label!r:.60}, not a name")
        name = "" if label is None else str(label)
        if name not in self._classes:
            tidy = unicodedata.normalize("NFC", name).strip() or self._label or self.known_classes[0]
            self._classes[name] = tidy.encode(errors="replace").decode()
        return self._classes[name]

    def numbered_class(self, name: str) -> str:
        """For a class that the file only numbers. It takes the user's label if it is the only class."""
        self._numbered.add(name)
        return name

    def add_frame(self, place: Place, status: object = None, size: tuple[Any, Any] = (None, None)) -> Marks:
        """Lists a frame, which may stay empty. `status` is what an export of ours said of it."""
        marks = self._marks.get(place) or self._marks.setdefault(place, Marks())
        if status and str(status).strip().lower() != "checked":
            marks.unfinished = True
        if size[0] and size[1]:
            width, height = (files.finite(side, "an image's size") for side in size)
            marks.size = (width, height) if width > 0 and height > 0 else None
        return marks

    def add_box(
        self,
        place: Place,
        edges: Edges,
        label: object = None,
        score: float | None = None,
        unsure: bool = False,
        predicted: bool = False,
    ) -> None:
        marks = self._marks.get(place) or self.add_frame(place)
        x_min, y_min, x_max, y_max = edges
        if not math.isfinite(x_min + y_min + x_max + y_max):
            raise ValueError(f"a box on {place} has an edge that is not a number")
        if x_max < x_min or y_max < y_min:
            raise ValueError(f"a box on {place} ends before it starts: {edges}")
        if x_max == x_min or y_max == y_min:
            self.skip(place, f"the box {edges} has no area")
            return
        self._boxes += 1
        if self._boxes > files.MAX_BOXES:
            raise ValueError(f"it has more boxes than the limit of {files.MAX_BOXES:,}")
        name = self.add_class(label)
        marks.boxes.append(Box(*edges, name, score, unsure, origin="predicted" if predicted else "imported"))
        marks.unfinished |= predicted

    def add_point(self, place: Place, x: float, y: float, label: object = None, unsure: bool = False) -> None:
        if self._point_size is None:
            self._points_without_size += 1
            self.skip(place, f"the point ({x:g}, {y:g}) needs a box size", is_object=bool(label))
        else:
            self.add_box(place, around(x, y, self._point_size, self._point_size), label, unsure=unsure)

    def skip(self, place: Place, reason: str, is_object: bool = False) -> None:
        """A frame that loses the mark of an object is no longer complete."""
        self._skipped.append(f"{place}: {reason}")
        if is_object:
            self.add_frame(place, "draft")

    def finish(self, source: object, progress: Progress = silent) -> Imported:
        if self._points_without_size and not self._boxes:
            raise ActiveLocError(
                f"{source} holds points. Give a point size: the side of their boxes in pixels."
            )
        result = Imported(classes=list(dict.fromkeys(self._classes.values())), skipped=self._skipped)
        if self._label and len(result.classes) == 1 and self._numbered:
            result.classes = [self._label]
            for marks in self._marks.values():
                marks.boxes = [replace(box, label=self._label) for box in marks.boxes]
        matches = Matcher(self.frames).match(self._marks)
        for done, (place, marks) in enumerate(self._marks.items()):
            progress(done / len(self._marks))
            if place in matches:
                self._place(result, place, marks, matches[place])
            else:
                result.unmatched.append(str(place))
        result.boxes = dict(sorted(result.boxes.items()))
        return result

    def _place(self, result: Imported, place: Place, marks: Marks, frame: int) -> None:
        try:
            width, height = self.frames.info(frame)[:2]
        except UnreadableImageError:
            result.unmatched.append(f"{place} (the image cannot be read)")
            return
        if marks.size and marks.size != (width, height):
            drawn_on = "{:g}×{:g}".format(*marks.size)
            result.unmatched.append(
                f"{place} (marked at {drawn_on} pixels, but the image is {width}×{height})"
            )
            return
        kept = result.boxes.setdefault(frame, [])
        boxes, marks.boxes = marks.boxes, []
        for box in boxes:
            if inside := fitted(box, width, height, marks.fractions):
                kept.append(inside)
            else:
                self.skip(place, f"the box {box.edges} is outside the image")
        # Boxes that all miss the image are in other units, and do not show that the frame is empty.
        if marks.unfinished or (boxes and not kept):
            result.drafts.add(frame)


def fitted(box: Box, width: float, height: float, fractions: bool = False) -> Box | None:
    """The part of the box that is inside an image, if any."""
    x_min, y_min, x_max, y_max = box.edges
    if fractions:
        x_min, x_max = round(x_min * width, 3), round(x_max * width, 3)
        y_min, y_max = round(y_min * height, 3), round(y_max * height, 3)
    elif x_min >= 0 and y_min >= 0 and x_max <= width and y_max <= height:
        return box
    x_min, y_min, x_max, y_max = max(x_min, 0), max(y_min, 0), min(x_max, width), min(y_max, height)
    if x_max <= x_min or y_max <= y_min:
        return None
    return replace(box, x_min=x_min, y_min=y_min, x_max=x_max, y_max=y_max)
