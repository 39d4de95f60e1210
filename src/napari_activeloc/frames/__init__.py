"""Lazy numbered images from folders, lists of files, TIFF stacks, videos and arrays."""

from napari_activeloc.frames.arrays import Channels
from napari_activeloc.frames.base import FrameInfo, FrameKey, Frames, PixelFormat
from napari_activeloc.frames.display import LazyStack, lazy_stack
from napari_activeloc.frames.layout import Layout
from napari_activeloc.frames.opening import open_frames, reopen_frames
from napari_activeloc.frames.saving import save_stack
from napari_activeloc.frames.scan import EXPORT_MARKER, IMAGE_SUFFIXES, VIDEO_SUFFIXES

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
