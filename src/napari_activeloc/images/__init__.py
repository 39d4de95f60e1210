"""Lazy numbered images from folders, lists of files, TIFF stacks, videos and arrays."""

from napari_activeloc.images.arrays import Channels
from napari_activeloc.images.base import FrameInfo, FrameKey, Frames, PixelFormat
from napari_activeloc.images.display import LazyStack, lazy_stack
from napari_activeloc.images.layout import Layout
from napari_activeloc.images.opening import open_frames, reopen_frames
from napari_activeloc.images.saving import save_stack
from napari_activeloc.images.scan import EXPORT_MARKER, IMAGE_SUFFIXES, VIDEO_SUFFIXES

__all__ = [
    "EXPORT_MARKER",
    "IMAGE_SUFFIXES",
    "VIDEO_SUFFIXES",
    "Channels",
    "FrameInfo",
    "FrameKey",
    "Frames",
    "Layout",
    "LazyStack",
    "PixelFormat",
    "lazy_stack",
    "open_frames",
    "reopen_frames",
    "save_stack",
]
