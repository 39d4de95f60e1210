"""Annotations in and out of other tools' files. It knows frames and boxes, and nothing of projects.

Each format's module has `read(path, found)`, and `write(path, export, pages)` if it can be written.
"""

from napari_activeloc.formats.atomic import atomic_file
from napari_activeloc.formats.exchange import format_for, is_export, read, wants_folder, write
from napari_activeloc.formats.napari_layers import from_points, from_shapes
from napari_activeloc.formats.records import FORMATS, Exported, Format, FrameBoxes, Imported

__all__ = [
    "FORMATS",
    "Exported",
    "Format",
    "FrameBoxes",
    "Imported",
    "atomic_file",
    "format_for",
    "from_points",
    "from_shapes",
    "is_export",
    "read",
    "wants_folder",
    "write",
]
