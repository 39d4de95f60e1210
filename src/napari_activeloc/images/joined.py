"""The several images of one file, such as its positions or scenes, as one source."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.layout import UNKNOWN
from napari_activeloc.images.source import Header, Index, PixelSource, SourceMetadata, StagePosition

_COMMON_AXES = "TZCYXS"
"""The order that images with unlike axes are brought to. S stands for channels that come after x."""


class JoinedImages(PixelSource):
    """Several images get a first axis that picks one. They may differ in size, length and axes.

    The images' own axes may hold `UNKNOWN`. With `are_pages`, the first axis is unknown too, not position.
    """

    def __init__(
        self, images: Sequence[PixelSource], positions: Sequence[StagePosition] = (), are_pages: bool = False
    ) -> None:
        if len({image.header.axes for image in images}) > 1:
            images = _align(images)
        self._images = images
        self._positions = positions
        self.dtype = np.result_type(*{image.dtype for image in images})
        self.reads_regions = any(image.reads_regions for image in images)
        axes, shape, _ = images[0].header
        if len(images) > 1:
            longest = map(max, zip(*(image.header.shape for image in images), strict=True))
            sizes = zip(axes, shape, longest, strict=True)
            shape = (len(images), *(first if axis in "CYX" else most for axis, first, most in sizes))
            axes = (UNKNOWN if are_pages or "P" in axes else "P") + axes
        self.header = Header.complete(axes, shape)

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        if len(self._images) > 1 and isinstance(index[0], slice):
            return np.stack([image.read(index[1:], level) for image in self._images[index[0]]])
        image, within = self._pick(index)
        return image.read(within, level)

    def header_at(self, index: Index) -> Header:
        image, within = self._pick(index)
        shape = image.header_at(within).shape
        return self.header._replace(shape=self.header.shape[: -len(shape)] + shape)

    def reduced_sizes(self, index: Index) -> list[tuple[int, int]]:
        image, within = self._pick(index)
        return image.reduced_sizes(within)

    def metadata(self, index: Index) -> SourceMetadata:
        image, within = self._pick(index)
        return image.metadata(within)

    def positions(self) -> list[StagePosition]:
        positions = list(self._positions) if len(self._positions) == self.header.size("P") else []
        shapes = [image.header.shape for image in self._images]
        if len(set(shapes)) == 1 or self.header.axes[0] != "P":
            return positions
        positions = positions or [StagePosition()] * len(shapes)
        return [
            position._replace(shape=(len(shapes), *shape))
            for position, shape in zip(positions, shapes, strict=True)
        ]

    def _pick(self, index: Index) -> tuple[PixelSource, Index]:
        """The image that an index points to, and the index within it."""
        if len(self._images) == 1:
            return self._images[0], index
        return self._images[0 if isinstance(index[0], slice) else index[0]], index[1:]


class _AlignedImage(PixelSource):
    """An image with its axes in another order, and with a length of 1 along those that it lacks."""

    def __init__(self, image: PixelSource, own_axes: str, axes: str) -> None:
        self._image = image
        self._slots = [axes.index(axis) for axis in own_axes]
        sizes = dict(zip(own_axes, image.header.shape, strict=True))
        self.header = Header(axes.replace("S", "C"), tuple(sizes.get(axis, 1) for axis in axes))
        self.dtype = image.dtype
        self.reads_regions = image.reads_regions

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        kept = tuple(at if isinstance(at, slice) else slice(at, at + 1) for at in index)
        pixels = self._image.read(self._own(kept), level).transpose(np.argsort(self._slots))
        pixels = np.expand_dims(pixels, [slot for slot in range(len(index)) if slot not in self._slots])
        return pixels.squeeze(tuple(slot for slot, at in enumerate(index) if not isinstance(at, slice)))

    def reduced_sizes(self, index: Index) -> list[tuple[int, int]]:
        return self._image.reduced_sizes(self._own(index))

    def metadata(self, index: Index) -> SourceMetadata:
        return self._image.metadata(self._own(index))

    def _own(self, index: Index) -> Index:
        return tuple(index[slot] for slot in self._slots)


def _align(images: Sequence[PixelSource]) -> list[PixelSource]:
    own_axes = [Header.complete(*image.header[:2]).axes.replace("XC", "XS") for image in images]
    if any(len(set(axes) & set(_COMMON_AXES)) < len(axes) for axes in own_axes):
        raise unlike_images_error()
    used = set("".join(own_axes))
    axes = "".join(axis for axis in _COMMON_AXES if axis in used)
    return [_AlignedImage(image, own, axes) for image, own in zip(images, own_axes, strict=True)]


def unlike_images_error() -> ActiveLocError:
    return ActiveLocError("It holds several images with different axes. Save each as its own file.")
