"""Slides that are spread over several files, through OpenSlide: MRXS, DICOM and Hamamatsu's VMS."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.source import RGB, Header, Index, PixelSource, SourceMetadata
from napari_activeloc.images.units import pixel_size

SUFFIXES = (".mrxs", ".dcm", ".vms")
UNREADABLE_SLIDES = {".isyntax": "Philips iSyntax", ".vsi": "Olympus VSI", ".kfb": "KFBio", ".sdpc": "Sqray"}
"""Some of these hold a preview that another reader would take for the slide."""


class OpenSlideFile(PixelSource):
    """The scanned part of the glass. Coordinates count from its corner, as QuPath's do."""

    reads_regions = True
    dtype = np.dtype(np.uint8)

    def __init__(self, path: Path) -> None:
        import openslide

        try:
            self._slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            advice = " Keep it beside its folder of the same name." if path.suffix.lower() == ".mrxs" else ""
            raise ActiveLocError(
                f"It is no whole {path.suffix[1:].upper()} slide ({error}).{advice}"
            ) from error
        properties = self._slide.properties
        whole = dict(zip(("x", "y", "width", "height"), (0, 0, *self._slide.dimensions), strict=True))
        *self._corner, width, height = (
            int(properties.get(f"openslide.bounds-{name}", each)) for name, each in whole.items()
        )
        self.header = Header("YXC", (height, width, 3))
        self._background = "#" + properties.get("openslide.background-color", "ffffff")
        self._pixel_um = pixel_size(
            properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y"), "um"
        )

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        sizes = [self.header.shape[:2], *self.reduced_sizes(index)][level]
        spans = [
            range(size)[at if isinstance(at, slice) else slice(at, at + 1)]
            for at, size in zip(index, sizes, strict=False)
        ]
        rows, columns = spans
        downsample = self._slide.level_downsamples[level]
        corner = (
            round(self._corner[0] + columns.start * downsample),
            round(self._corner[1] + rows.start * downsample),
        )
        region = self._slide.read_region(
            corner, level, (columns.stop - columns.start, rows.stop - rows.start)
        )
        picture = Image.new("RGB", region.size, self._background)  # what was not scanned is transparent
        picture.paste(region, mask=region)
        steps = tuple(
            slice(None, None, span.step) if isinstance(at, slice) else 0
            for at, span in zip(index, spans, strict=False)
        )
        return np.asarray(picture)[(*steps, index[2])]

    def reduced_sizes(self, index: Index) -> list[tuple[int, int]]:
        height, width, _ = self.header.shape
        return [
            (max(int(height / each), 1), max(int(width / each), 1))
            for each in self._slide.level_downsamples[1:]
        ]

    def metadata(self, index: Index) -> SourceMetadata:
        return SourceMetadata(self._pixel_um, channel_names=RGB)

    def close(self) -> None:
        self._slide.close()
