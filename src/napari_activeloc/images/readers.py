"""Choosing the reader for a file, and saying why one cannot be read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError, Cancelled, UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images import open_slide
from napari_activeloc.images.folder_listing import VENDOR_SUFFIXES, VIDEO_SUFFIXES, is_zarr
from napari_activeloc.images.source import PixelSource
from napari_activeloc.images.still import StillImage
from napari_activeloc.images.tiff import SIGNATURES, Tiff
from napari_activeloc.images.vendors import open_vendor_file
from napari_activeloc.images.video import Video
from napari_activeloc.images.video_index import VideoIndex, index_video


class Readers(NamedTuple):
    """The reader of each kind of file."""

    tiff: type[Tiff] = Tiff
    video: type[Video] = Video
    still: type[StillImage] = StillImage
    stitches_tiles: bool = True

    def open(
        self, path: Path, index: VideoIndex | None, progress: Progress
    ) -> tuple[PixelSource, VideoIndex | None]:
        """The file's reader and, for a video, its index. A known `index` saves reading through the video."""
        if not path.is_file():
            if not is_zarr(path):
                raise ActiveLocError("It is not a file.")
            from napari_activeloc.images.ome_zarr import open_zarr  # zarr is slow to import

            return open_zarr(path), None
        with path.open("rb") as file:
            start = file.read(4)
        if not start:
            raise ActiveLocError("The file is empty.")
        if kind := open_slide.UNREADABLE_SLIDES.get(path.suffix.lower()):
            raise ActiveLocError(f"{kind} slides cannot be read. Export it as a pyramidal TIFF or OME-TIFF.")
        if path.suffix.lower() in open_slide.SUFFIXES:
            return open_slide.OpenSlideFile(path), None
        if start in SIGNATURES:
            return self.tiff(path), None
        if path.suffix.lower() in VENDOR_SUFFIXES:
            return open_vendor_file(path, self.stitches_tiles), None
        if path.suffix.lower() in VIDEO_SUFFIXES:
            index = index or index_video(path, progress)
            return self.video(path, index), index
        return self.still(path), None


@contextmanager
def explaining_errors(path: str) -> Iterator[None]:
    """Turn whatever goes wrong into an `UnreadableImageError` that names the file and the cause."""
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:  # decoders raise nearly anything on a damaged file
        if isinstance(error, FileNotFoundError):
            cause = "The file is missing."
        elif isinstance(error, ActiveLocError):
            cause = str(error)
        elif isinstance(error, MemoryError):
            cause = "There is not enough memory."
        elif isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}."
        else:
            cause = f"It is damaged or cut short ({error})."
        raise UnreadableImageError(f"Cannot read {printable(path)}. {cause}") from error


def printable(name: str) -> str:
    """Bytes of a file name that are not text are spelled out, so that it can be stored and shown."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
