"""Annotations in and out of other tools' files. It knows frames and boxes, and nothing of projects.

Each format's module has `read(path, found)`, and `write(path, export, pages)` if it can be written.
"""

from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporting import safe_name
from napari_activeloc.formats.common.files import OptionNeededError
from napari_activeloc.formats.common.records import FORMATS, Exported, Format, FrameBoxes, Imported
from napari_activeloc.formats.common.tables import Table, read_table, write_table
from napari_activeloc.formats.exchange import format_for, is_export, read, wants_folder, write
from napari_activeloc.formats.napari_layers import STRAY_CLICK, enclosing_shape, from_points, from_shapes

__all__ = [
    "FORMATS",
    "STRAY_CLICK",
    "Exported",
    "Format",
    "FrameBoxes",
    "Imported",
    "OptionNeededError",
    "Table",
    "atomic_file",
    "enclosing_shape",
    "format_for",
    "from_points",
    "from_shapes",
    "is_export",
    "read",
    "read_table",
    "safe_name",
    "wants_folder",
    "write",
    "write_table",
]
