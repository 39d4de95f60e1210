"""What goes into an export, what comes out of an export or an import, and the list of formats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import shapely

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import ActiveLocError

FrameStatus = Literal["checked", "predicted", "draft"]
"""Checked for every class; a model's boxes fill in the unchecked classes; or neither."""
PictureFormat = Literal["auto", "png", "jpeg", "none"]
Mothers = Mapping[Any, int]
"""The mother's track by the daughter's. Tracks are numbered within their sequence, so where there are
several, a key is (the first frame of the sequence, the daughter's track)."""


@dataclass(frozen=True, slots=True)
class FrameBoxes:
    """One frame's boxes, as given to an export."""

    frame: int
    boxes: list[Box]
    checked: frozenset[str]
    """The classes for which the user has checked the whole frame."""
    predicted: frozenset[str] = frozenset()
    """The classes for which a model's boxes are included."""
    regions: Sequence[Edges] = ()
    """The parts that are checked for every class, where the whole frame is not."""
    crop: Sequence[Edges] | None = None
    """The only parts that a picture may show, where objects elsewhere are left unboxed."""


@dataclass(frozen=True)
class TrainingOptions:
    """How a set of pictures for training is put together."""

    validation: float = 0.2
    """The share of the checked frames to validate on."""
    step: int = 1
    """The least distance between two exported frames of one sequence."""
    pictures: PictureFormat = "auto"
    """With "auto", plain JPEG and PNG files are copied, and other frames are saved as trainers expect."""

    def __post_init__(self) -> None:
        if not 0 <= self.validation < 1:
            raise ActiveLocError(f"The validation share must be from 0 to below 1, not {self.validation}.")
        if self.step < 1 or self.step % 1:
            raise ActiveLocError(f"The frame step must be a whole number from 1, not {self.step}.")
        if self.pictures not in get_args(PictureFormat):
            choices = ", ".join(get_args(PictureFormat))
            raise ActiveLocError(f"Pictures must be one of {choices}, not {self.pictures!r}.")


@dataclass
class Exported:
    """What an export wrote."""

    path: Path
    frames: int = 0
    """Each tile counts as one."""
    boxes: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    """The name of each frame that the format could not hold, and the reason."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, such as how a training set was split."""


@dataclass
class Imported:
    """What a file says of the frames."""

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
    regions: dict[int, list[Edges]] = field(default_factory=dict)
    """Of frames among `drafts`: the parts in which the file does have all the objects."""
    mothers: dict[tuple[int, int], int] = field(default_factory=dict)
    """The mother's track by (the first frame of the sequence, the daughter's track)."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user about what had to be inferred."""
    areas: list[tuple[int, tuple[tuple[float, float], ...], bool]] = field(default_factory=list)
    """Regions that say where to look: the frame, the outline, and whether it is to be ignored, as a hole is.
    """


class NamedShape(NamedTuple):
    """A part of a frame that is no object, such as a hotspot."""

    frame: int
    name: str
    shape: shapely.Geometry


@dataclass(frozen=True)
class Format:
    """A kind of annotation file, and what an export of it can hold."""

    name: str
    title: str
    suffixes: tuple[str, ...]
    """Of the files that are read."""
    module: str
    writable: bool = False
    suffix: str = ""
    """What the path of an export ends in. Nothing, for a plain folder."""
    folder: bool = False
    """Whether an export is always a folder."""
    training: bool = False
    """Whether it has no way to mark a draft, so that an export holds complete frames only."""
    pictures: bool = False
    """Whether an export is a set of pictures, which takes `TrainingOptions` and holds regions as tiles."""
    outlines: bool = False
    """Whether an export can hold the objects' outlines."""
    file_for_each: Literal["stack", "sequence"] | None = None
    """What gets a file of its own, when the export's path is a folder."""


_TABLES = (".csv", ".tsv", ".txt")
_TRAINING_SET: dict[str, Any] = {"writable": True, "training": True, "pictures": True}

# Where two formats share a suffix, a path with that suffix stands for the earlier.
FORMATS = {
    entry.name: entry
    for entry in [
        Format("csv", "CSV table", _TABLES, "csv_boxes", True, ".csv"),
        Format("coco", "COCO", (".json",), "coco", suffix=".json", outlines=True, **_TRAINING_SET),
        Format("voc", "Pascal VOC", (".xml",), "voc", folder=True, **_TRAINING_SET),
        Format(
            "yolo", "YOLO", (".txt", ".yaml", ".yml"), "yolo", folder=True, outlines=True, **_TRAINING_SET
        ),
        Format("mot", "MOT", (".txt", ".csv"), "mot", True, ".txt", training=True, file_for_each="sequence"),
        Format(
            "imagej",
            "ImageJ ROIs",
            (".zip", ".roi"),
            "imagej",
            True,
            ".zip",
            outlines=True,
            file_for_each="stack",
        ),
        Format(
            "geojson",
            "QuPath GeoJSON",
            (".geojson", ".json"),
            "geojson",
            True,
            ".geojson",
            outlines=True,
            file_for_each="stack",
        ),
        Format("cvat", "CVAT XML", (".xml",), "cvat", True, ".xml", file_for_each="sequence"),
        Format(
            "cellcounter",
            "ImageJ Cell Counter",
            (".xml",),
            "cellcounter",
            True,
            ".xml",
            file_for_each="stack",
        ),
        Format("napari", "napari Points", (".csv",), "napari_layers", True, ".csv"),
        Format("geff", "GEFF lineage", (), "geff", True, ".geff", folder=True),
        Format("ctc", "Cell Tracking Challenge", (), "ctc", True, folder=True, training=True, outlines=True),
        Format("labelme", "LabelMe", (".json",), "labelme"),
        Format("slide-marks", "ImageScope, ASAP or NDP.view", (".xml", ".ndpa"), "slide_marks"),
        Format(
            "labels",
            "Label images",
            (".tif", ".tiff", ".png"),
            "label_images",
            folder=True,
            outlines=True,
            **_TRAINING_SET,
        ),
        Format("trackmate", "TrackMate", (*_TABLES, ".xml"), "trackmate"),
    ]
}
