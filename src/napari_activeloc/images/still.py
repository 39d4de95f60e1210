"""PNG, JPEG and other single pictures, upright and without alpha."""

from __future__ import annotations

import hashlib
import math
import mmap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.source import RGB, Header, Index, PixelSource, SourceMetadata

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


class StillImage(PixelSource):
    """A picture that Pillow knows. An animated PNG or WebP has a time axis."""

    animated_formats: tuple[str, ...] = ("PNG", "WEBP")
    deep_formats: tuple[str, ...] = ("PNG", "JPEG2000", "PPM")

    def __init__(self, path: Path) -> None:
        self._path = path
        self._animation: ImageFile.ImageFile | None = None
        self._open_files = ExitStack()
        with _open_picture(path) as picture:
            # A PNG's own `getexif` decodes the whole picture, to look behind it.
            orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)
            self._is_mirrored, self._quarter_turns = _UPRIGHT.get(orientation, (False, 0))
            size = picture.size if self._quarter_turns % 2 else picture.size[::-1]
            self._is_grey = _is_grey(picture)
            self._deep_decoder = _deep_decoder(picture, path) if picture.format in self.deep_formats else None
            self.dtype = np.dtype("uint16" if self._deep_decoder else _DEEP_GREY.get(picture.mode, "uint8"))
            count = getattr(picture, "n_frames", 1) if picture.format in self.animated_formats else 1
        axes, shape = ("YX", size) if self._is_grey else ("YXC", (*size, 3))
        self.header = Header(axes, shape) if count == 1 else Header("T" + axes, (count, *shape))

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        if self.header.axes[0] != "T":
            return self._upright(self._decode())[index]
        if isinstance(index[0], slice):
            return np.stack([self.read((t, *index[1:])) for t in range(self.header.shape[0])[index[0]]])
        # Each picture builds on the last, so the file stays open, and going back starts it again.
        if self._animation is None or index[0] < self._animation.tell():
            self._open_files.close()
            self._animation = self._open_files.enter_context(_open_picture(self._path))
        self._animation.seek(index[0])
        return self._upright(self._pixels_of(self._animation.copy()))[index[1:]]

    def metadata(self, index: Index) -> SourceMetadata:
        return SourceMetadata(channel_names=RGB)

    def digest(self, index: Index) -> str | None:
        if self.header.axes[0] == "T":
            return None
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def close(self) -> None:
        self._open_files.close()
        self._animation = None

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.rot90(pixels[:, ::-1] if self._is_mirrored else pixels, self._quarter_turns)

    def _decode(self) -> np.ndarray:
        if self._deep_decoder:
            pixels = self._deep_decoder(self._path.read_bytes())
            return pixels[..., 0] if self._is_grey else pixels[..., :3]
        with _open_picture(self._path) as picture:
            return self._pixels_of(picture)

    def _pixels_of(self, picture: Image.Image) -> np.ndarray:
        picture.info.pop("transparency", None)
        mode = "L" if self._is_grey else "RGB"
        return np.asarray(picture if picture.mode in (mode, *_DEEP_GREY) else picture.convert(mode))


def _deep_decoder(picture: ImageFile.ImageFile, path: Path) -> Callable[[bytes], np.ndarray] | None:
    """A decoder for colour of more than 8 bits, whose low byte Pillow would drop."""
    if picture.format == "PNG" and _png_mode(picture) in ("RGB;16B", "RGBA;16B", "LA;16B"):
        return imagecodecs.png_decode
    if picture.format == "JPEG2000" and picture.mode in ("RGB", "RGBA") and _jpeg2000_bits(path) > 8:
        return imagecodecs.jpeg2k_decode
    if picture.format == "PPM" and picture.mode == "RGB":
        decoder, _, offset, arguments = picture.tile[0]
        if decoder == "ppm" and isinstance(arguments, tuple) and arguments[-1] > 255:
            shape = (picture.height, picture.width, 3)
            return lambda data: np.frombuffer(data, ">u2", math.prod(shape), offset).reshape(shape)
    return None


def _png_mode(picture: ImageFile.ImageFile) -> str:
    return str(picture.tile[0].args) if picture.format == "PNG" else ""


def _jpeg2000_bits(path: Path) -> int:
    """Of the first component, from the size marker that starts the codestream."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(b"\xff\x4f\xff\x51")
        return (data[start + 42] & 0x7F) + 1 if start >= 0 else 8


@contextmanager
def _open_picture(path: Path) -> Iterator[ImageFile.ImageFile]:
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


def _is_grey(picture: ImageFile.ImageFile) -> bool:
    if picture.mode == "P" and picture.format == "PNG" and picture.palette:
        colours = picture.palette.palette
        return colours[0::3] == colours[1::3] == colours[2::3]
    return picture.mode in ("1", "L", "LA", *_DEEP_GREY) or _png_mode(picture) == "LA;16B"
