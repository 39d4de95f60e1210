"""What goes into an export, and what comes out of an export or an import."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from napari_activeloc.boxes import Box

Status = Literal["checked", "predicted", "draft"]
"""Of a frame: checked for every class; a model's boxes fill in the unchecked classes; or neither."""


@dataclass(frozen=True, slots=True)
class FrameBoxes:
    frame: int
    boxes: list[Box]
    checked: frozenset[str]
    """The classes for which the user has checked the frame."""
    predicted: frozenset[str] = frozenset()
    """The classes for which a model's boxes are included."""


@dataclass
class Exported:
    path: Path
    frames: int = 0
    boxes: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    """The name of each frame that the format could not hold, and the reason."""


@dataclass
class Imported:
    boxes: dict[int, list[Box]] = field(default_factory=dict)
    """By frame, with those that the file lists as empty."""
    classes: list[str] = field(default_factory=list)
    """In the file's order."""
    unmatched: list[str] = field(default_factory=list)
    """The images that the file names and that match no frame."""
    drafts: set[int] = field(default_factory=set)
    """Frames known to be unfinished or only predicted. They must not be taken as complete."""
    skipped: list[str] = field(default_factory=list)
    """Marks that make no box, such as lines and boxes outside their image, each with the reason."""
    format: str = ""


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    suffixes: tuple[str, ...]
    """Of the files that are read, the usual one first."""
    module: str
    writable: bool = False
    folder: bool = False
    """Whether an export is always a folder."""
    training: bool = False
    """Whether it has no way to mark a draft, so that an export holds complete frames only."""
    per_image: bool = False
    """Whether an export can also be a folder, with a file for each image, stack or video."""

    @property
    def suffix(self) -> str:
        """What the path of an export ends in."""
        return "" if self.folder else self.suffixes[0]


FORMATS = {
    entry.name: entry
    for entry in [
        Format("csv", "CSV table", (".csv", ".tsv", ".txt"), "csv_boxes", writable=True),
        Format("coco", "COCO", (".json",), "coco", writable=True, training=True),
        Format("voc", "Pascal VOC", (".xml",), "voc", writable=True, folder=True, training=True),
        Format("yolo", "YOLO", (".txt", ".yaml", ".yml"), "yolo", writable=True, folder=True, training=True),
        Format("mot", "MOT", (".txt", ".csv"), "mot", writable=True, training=True, per_image=True),
        Format("imagej", "ImageJ ROIs", (".zip", ".roi"), "imagej", writable=True, per_image=True),
        Format("geojson", "QuPath GeoJSON", (".geojson", ".json"), "geojson", writable=True, per_image=True),
        Format("cvat", "CVAT XML", (".xml",), "cvat"),
        Format("labelme", "LabelMe", (".json",), "labelme"),
        Format("cellcounter", "ImageJ Cell Counter", (".xml",), "cellcounter"),
        Format("napari", "napari Shapes or Points", (".csv",), "napari_layers"),
    ]
}
