"""What every reader fills: marks by the frame that the file names, matched to real frames at the end."""

from __future__ import annotations

import math
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import shapely

from napari_activeloc.boxes import DEFAULT_LABEL, Edges
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.marks import Mark
from napari_activeloc.formats.common.matching import FrameMatcher, FrameRef
from napari_activeloc.formats.common.placement import FrameMarks, Placement
from napari_activeloc.formats.common.records import Imported
from napari_activeloc.formats.common.stacks import Located
from napari_activeloc.formats.common.units import LengthUnit, parse_unit
from napari_activeloc.images import Frames

_MOST_CORNERS = 5000
_SMALLEST_REGION_UM = 150
EVERY_CLASS = object()
"""The label of a mark that holds for all classes, such as an area to ignore."""

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))


class Importer:
    """Collects the marks of one import, which may span many files. `read` explains the options."""

    def __init__(
        self,
        frames: Frames,
        point_size: float | None = None,
        label: str | None = None,
        known_classes: Sequence[str] = (DEFAULT_LABEL,),
        encoding: str | None = None,
        unit: str | None = None,
    ) -> None:
        if point_size is not None and not 0 < point_size < math.inf:
            raise ActiveLocError(f"The size of the box around a point must be above 0, not {point_size}.")
        self.unit = None if unit is None else parse_unit(unit)
        if unit is not None and self.unit is None:
            raise files.OptionNeededError(f"The unit must be pixels, nm, µm or mm, not {unit!r}.", "unit")
        self.frames = frames
        self.point_size = point_size
        self.label = (label or "").strip()
        self.known_classes = known_classes
        self.encoding = encoding
        self.progress: Progress = silent
        """For the file being read."""
        self.is_folder = False
        self.cache: dict[Hashable, Any] = {}
        """For what a reader learns once about a folder."""
        self._known_spellings = {_tidy(name): name for name in known_classes}
        self._classes: dict[str, str] = {}
        self._has_numbered_class = False
        self._marks: dict[FrameRef, FrameMarks] = defaultdict(FrameMarks)
        self._areas: list[tuple[FrameRef, tuple, bool]] = []
        self._result = Imported()
        self._mark_count = 0
        self._has_unsized_points = False

    @cached_property
    def matcher(self) -> FrameMatcher:
        return FrameMatcher(self.frames)

    def add_class(self, label: object) -> str:
        """Returns the one string that all boxes of the class share."""
        if isinstance(label, list | dict):
            raise ValueError(f"a class is {label!r:.60}, not a name")
        spelling = "" if label is None else str(label)
        if spelling not in self._classes:
            name = _tidy(spelling) or self.label or self.known_classes[0]
            is_known = spelling in self.known_classes
            self._classes[spelling] = spelling if is_known else self._known_spellings.get(name, name)
        return self._classes[spelling]

    def numbered_class(self, name: str) -> str:
        """For a class that the file only numbers. It takes the user's label if it is the only class."""
        self._has_numbered_class = True
        return name

    def add_frame(
        self, ref: FrameRef, status: object = None, size: tuple[Any, Any] = (None, None)
    ) -> FrameMarks:
        """Lists a frame, which may stay empty. `status` is what an export of ours said of it."""
        listed = self._marks[ref]
        if status and str(status).strip().lower() != "checked":
            listed.unfinished = True
        if all(size):
            width, height = (files.finite(side, "an image's size") for side in size)
            listed.size = (width, height) if width > 0 and height > 0 else None
        return listed

    def add(self, ref: FrameRef, mark: Mark) -> None:
        x_min, y_min, x_max, y_max = mark.edges
        z_min, z_max = mark.z_extent or (0, 0)
        if not math.isfinite(x_min + y_min + x_max + y_max + z_min + z_max):
            raise ValueError(f"a box on {ref} has an edge that is not a number")
        if x_max < x_min or y_max < y_min or z_max < z_min:
            raise ValueError(f"a box on {ref} ends before it starts: {mark.edges}")
        if mark.is_point and self.point_size is None:
            self._has_unsized_points = True
            self.skip(ref, f"the point ({x_min:g}, {y_min:g}) needs a box size", is_object=bool(mark.label))
            return
        listed = self._marks[ref]
        if not mark.is_point and (x_max == x_min or y_max == y_min):
            self.skip(ref, f"the box {mark.edges} has no area")
            return
        self._mark_count += 1
        files.check_box_count("The import", self._mark_count)
        if mark.label is not EVERY_CLASS:
            mark.label = self.add_class(mark.label)
        listed.marks.append(mark)
        listed.unfinished |= mark.predicted

    def add_area(self, ref: FrameRef, outline: Sequence[Sequence[float]], is_ignored: bool = False) -> None:
        """A region, as (x, y) corners. A very fine outline is simplified."""
        ring = shapely.LineString([corner[:2] for corner in outline])
        tolerance = 0.5
        while len(ring.coords) > _MOST_CORNERS:
            ring = ring.simplify(tolerance)
            tolerance *= 2
        self.add_frame(ref)
        self._areas.append((ref, tuple(ring.coords), is_ignored))
        self.note("Outlines of regions became areas to work in, and their holes became ignored areas.")

    def is_region(self, edges: Edges) -> bool:
        """Whether an outline is far larger than any cell."""
        try:
            pixel_um = self.frames.info(0).pixel_um
        except UnreadableImageError:
            return False
        return (
            pixel_um is not None
            and min(edges[2] - edges[0], edges[3] - edges[1]) * pixel_um[0] > _SMALLEST_REGION_UM
        )

    def skip(self, ref: FrameRef, reason: str, is_object: bool = False) -> None:
        """A frame that loses the mark of an object is no longer complete."""
        self._result.skipped.append(f"{ref}: {reason}")
        if is_object:
            self._marks[ref].unfinished = True

    def note(self, sentence: str) -> None:
        if sentence not in self._result.notes:
            self._result.notes.append(sentence)

    def ask_unit(self, path: Path, reason: str) -> LengthUnit:
        """The user's answer, for a file that does not give its unit."""
        if self.unit is None:
            raise files.OptionNeededError(f"{path} {reason}. Give its unit: pixels, µm, nm or mm.", "unit")
        return self.unit

    def is_calibrated(self) -> bool:
        """Whether a program that measures these images would give lengths in other units than pixels."""
        try:
            return self.frames.info(0).pixel_um not in (None, (1, 1))
        except UnreadableImageError:
            return False

    def exported_frame(self, name: str, region: Any, picture: FrameRef, folder: Path) -> FrameRef:
        """For a picture that we exported: its frame, unless the project is on the pictures in `folder`."""
        root = self.frames.root
        if not name or (root is not None and root.resolve().is_relative_to(folder.resolve())):
            return picture
        if not region:
            return FrameRef(name, fallback=picture.image)
        x_min, y_min, x_max, y_max = (files.finite(edge, "a tile's edge") for edge in region)
        return FrameRef(name, region=(x_min, y_min, x_max, y_max))

    def finish(self, source: object, progress: Progress = silent) -> Imported:
        if self._has_unsized_points and not self._mark_count:
            raise files.OptionNeededError(
                f"{source} holds points. Give a point size: the side of their boxes in pixels.", "point_size"
            )
        result = self._result
        self._settle_classes()
        matches = self.matcher.match(self._marks)
        placement = Placement(self.frames, self.matcher.stacks, self.point_size, result)
        for done, (ref, listed) in enumerate(self._marks.items()):
            progress(done / len(self._marks))
            problem = placement.place(ref, listed, matches[ref]) if ref in matches else ""
            if problem is not None and not listed.optional:
                result.unmatched.append(f"{ref} ({problem})" if problem else str(ref))
        placement.finish()
        for ref, outline, is_ignored in self._areas:
            if isinstance(place := matches.get(ref), Located):
                result.areas.append((place.frame, outline, is_ignored))
        if result.unmatched and not result.boxes:
            result.classes = []  # The file is about other images, and so are its classes.
        return result

    def _settle_classes(self) -> None:
        """Gives the user's label to a lone numbered class, and each class its copy of the marks for all."""
        classes = list(dict.fromkeys(self._classes.values()))
        takes_label = bool(self.label) and self._has_numbered_class and len(classes) == 1
        if takes_label:
            classes = [self.label]
        for listed in self._marks.values():
            if takes_label:
                for mark in listed.marks:
                    mark.label = self.label
            elif any(mark.label is EVERY_CLASS for mark in listed.marks):
                classes = classes or [self.add_class(None)]
                listed.marks = [
                    mark.as_class(name)
                    for mark in listed.marks
                    for name in (classes if mark.label is EVERY_CLASS else [mark.label])
                ]
        self._result.classes = classes


def _tidy(name: str) -> str:
    """Names that look alike are alike: accents are composed, and any kind of space is a plain one."""
    name = unicodedata.normalize("NFC", name).translate(_INVISIBLE)
    return " ".join(name.split()).encode(errors="replace").decode()
