"""Lazy numbered images from folders, plates, stacks, slides, videos and arrays.

`opening` turns what the user gives into sources (`files`, `arrays`), each read by a `PixelSource`.
`names` and `grouping` find the files that belong together, `numbering` counts their frames, and
`source_frames` serves them as `Frames`.
"""

from napari_activeloc.images.arrays import Channels
from napari_activeloc.images.base import (
    FrameInfo,
    FrameKey,
    FramePlace,
    Frames,
    GridIndex,
    PassedOver,
    PixelFormat,
)
from napari_activeloc.images.description import describe, describe_missing_channels, describe_passed_over
from napari_activeloc.images.display import LazyStack, display_stack
from napari_activeloc.images.folder_listing import EXPORT_MARKER, IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_zarr
from napari_activeloc.images.layers import layout_of_layer
from napari_activeloc.images.layout import NAME_ROLES, Layout
from napari_activeloc.images.names import NamePart
from napari_activeloc.images.opening import open_frames, reopen_frames
from napari_activeloc.images.plates import PlateWell, parse_well
from napari_activeloc.images.sampling import thumbnail
from napari_activeloc.images.saving import save_stack
from napari_activeloc.images.units import format_interval, format_length, parse_interval, parse_length

__all__ = [
    "EXPORT_MARKER",
    "IMAGE_SUFFIXES",
    "NAME_ROLES",
    "VIDEO_SUFFIXES",
    "Channels",
    "FrameInfo",
    "FrameKey",
    "FramePlace",
    "Frames",
    "GridIndex",
    "Layout",
    "LazyStack",
    "NamePart",
    "PassedOver",
    "PixelFormat",
    "PlateWell",
    "describe",
    "describe_missing_channels",
    "describe_passed_over",
    "display_stack",
    "format_interval",
    "format_length",
    "is_zarr",
    "layout_of_layer",
    "open_frames",
    "parse_interval",
    "parse_length",
    "parse_well",
    "reopen_frames",
    "save_stack",
    "thumbnail",
]
