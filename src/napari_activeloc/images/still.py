"""PNG, JPEG and other single pictures, upright and without alpha."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.source import RGB, Header, Index, Source

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "JPEG2000", "PPM", "AVIF")
_DEEP_GREY = {"I;16": "uint16", "I;16B": "uint16", "I;16L": "uint16", "I": "int32", "F": "float32"}
# EXIF orientation: (mirror left to right, then this many quarter turns anticlockwise)
_UPRIGHT = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}


class Still(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        with _opened(path) as picture:
            # A PNG's own `getexif` decodes the whole picture, to look behind it.
            orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)
            self._mirror, self._quarter_turns = _UPRIGHT.get(orientation, (False, 0))
            size = picture.size if self._quarter_turns % 2 else picture.size[::-1]
            stored = str(picture.tile[0].args) if picture.format == "PNG" else ""
            # Pillow would drop the low byte of these.
            self._deep_png = stored in ("RGB;16B", "RGBA;16B", "LA;16B")
            self._grey = _is_grey(picture) or stored == "LA;16B"
            self.dtype = np.dtype("uint16" if self._deep_png else _DEEP_GREY.get(picture.mode, "uint8"))
        self.header = Header("YX", size) if self._grey else Header("YXC", (*size, 3))

    @property
    def channel_names(self) -> tuple[str, ...]:
        return RGB

    def read(self, index: Index) -> np.ndarray:
        pixels = self._decode()
        return np.rot90(pixels[:, ::-1] if self._mirror else pixels, self._quarter_turns)[index]

    def digest(self, index: Index) -> str:
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _decode(self) -> np.ndarray:
        if self._deep_png:
            pixels = imagecodecs.png_decode(self._path.read_bytes())
            return pixels[..., 0] if self._grey else pixels[..., :3]
        with _opened(self._path) as picture:
            picture.info.pop("transparency", None)
            mode = "L" if self._grey else "RGB"
            return np.asarray(picture if picture.mode in (mode, *_DEEP_GREY) else picture.convert(mode))


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """`Image.open` without its process-wide size limit, which is below a large microscope frame."""
    Image.init()
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(0)
        for name in filter(Image.OPEN.__contains__, _FORMATS):
            reader, accepts = Image.OPEN[name]
            if accepts and accepts(start) is True:
                yield reader(file, str(path))
                return
    raise ActiveLocError(
        "It is not an image or video in a known format. Convert it to OME-TIFF or PNG, "
        "or open it with a napari reader plugin and use that layer."
    )


def _is_grey(picture: Image.Image) -> bool:
    if picture.mode == "P" and picture.format == "PNG" and picture.palette:
        colours = picture.palette.palette
        return colours[0::3] == colours[1::3] == colours[2::3]
    return picture.mode in ("1", "L", "LA", *_DEEP_GREY)
