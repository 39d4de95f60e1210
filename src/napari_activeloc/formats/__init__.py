"""Annotations in and out of other tools' files. It knows frames and boxes, and nothing of projects.

Each format's module has `read(path, importer)`, and `write(path, exporter, items)` if it can be written.
"""

from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.files import OptionNeededError
from napari_activeloc.formats.common.marks import STRAY_CLICK
from napari_activeloc.formats.common.names import safe_name
from napari_activeloc.formats.common.records import (
    FORMATS,
    Exported,
    Format,
    FrameBoxes,
    Imported,
    PictureFormat,
    TrainingOptions,
)
from napari_activeloc.formats.common.tables import TextTable, read_table, write_table
from napari_activeloc.formats.detection import is_other_document
from napari_activeloc.formats.exchange import format_for, read, wants_folder, write
from napari_activeloc.formats.label_images import from_labels
from napari_activeloc.formats.napari_layers import enclosing_shape, from_points, from_shapes

__all__ = [
    "FORMATS",
    "STRAY_CLICK",
    "Exported",
    "Format",
    "FrameBoxes",
    "Imported",
    "OptionNeededError",
    "PictureFormat",
    "TextTable",
    "TrainingOptions",
    "atomic_file",
    "enclosing_shape",
    "format_for",
    "from_labels",
    "from_points",
    "from_shapes",
    "is_other_document",
    "read",
    "read_table",
    "safe_name",
    "wants_folder",
    "write",
    "write_table",
]
