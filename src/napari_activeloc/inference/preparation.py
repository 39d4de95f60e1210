"""From a frame's stored pixels to the image that a detector sees: channels, brightness and scale."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Annotated

import numpy as np
from cachetools import LRUCache
from PIL import Image
from pydantic import Field

from napari_activeloc.boxes import Edges, centres, sizes_of
from napari_activeloc.core.errors import ActiveLocError, ChannelMismatchError
from napari_activeloc.core.regions import Window, whole_pixels
from napari_activeloc.crops.embedder import Picture
from napari_activeloc.images import Frames
from napari_activeloc.images.intensity import Levels, bands, is_photograph, levels_of, normalised
from napari_activeloc.inference.brightness import (
    SAMPLES_KEPT,
    BrightnessSample,
    adjust_levels,
    sample_brightness,
)
from napari_activeloc.inference.depth_model import DepthModel

_WHOLE_PIXELS = 100_000_000
"""A larger frame, or any with a pyramid, is only ever read in parts."""
_PATCHES = 4
"""Such a frame's levels come from a grid of this many patches each way."""
_PATCH_SIDE = 256
_SAMPLED_SIDE = 2560
_SAMPLED_SIDE_OF_SLIDE = 768
"""Less, since a slide's pixels must be fetched and the first proposals wait for them."""
_SAME_PIXEL_SIZE = 1.1
"""Detectors bear a smaller difference in scale, so it is not worth resampling."""
_LARGEST_ZOOM = 8
"""Pixel sizes that differ more are taken for a wrong unit in a file, and are ignored."""
_ENOUGH_PIXELS = 48
"""A coarser level of a pyramid is read if objects are still this wide in it. A guess."""
_SAMPLED_PLANES = 32
_SAMPLED_VOXELS = 32_000_000
"""A stack's levels come from evenly spread planes, up to these limits."""
_PHOTOGRAPH_LEVELS = Levels(0, 255, 255, 255, 0)


@dataclass(frozen=True)
class Preparation:
    """How one model wants its images. Only `brightness` and `depth` change after the first lesson."""

    channels: Annotated[int, Field(ge=1, le=1000)]
    zoom: Annotated[float, Field(ge=1e-4, le=1)] = 1.0
    """The size at which it sees a frame that has pixels of `pixel_um`."""
    pixel_um: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    brightness: tuple[tuple[BrightnessSample, ...], ...] = ()
    """For each band."""
    depth: DepthModel | None = None
    """Once it has learned from a z stack."""
    true_colours: bool = False
    """Whether 8-bit colour is left as it is stored, for a model that has learned from such pictures."""


class FramePixels:
    """One frame's chosen channels, with what has been worked out about them. Any thread may use it."""

    def __init__(
        self,
        read: Callable[[int, Window | None, int], np.ndarray],
        size: tuple[int, int],
        chosen: Sequence[int] | None,
        pixel_um: float | None = None,
        downsamples: Sequence[float] = (1.0,),
        planes: int | None = None,
        z_step_um: float | None = None,
    ) -> None:
        """`read` takes a plane, a window or None for all, and a level of the pyramid.

        `size` is (width, height). `planes` is None unless the frame is a z stack.
        """
        self._read = read
        self._chosen = chosen
        self._downsamples = downsamples
        self.size = size
        self.pixel_um = pixel_um
        self.planes = planes
        self.z_step_um = z_step_um
        self._whole_images: LRUCache = LRUCache(2)
        self._measured_levels: tuple[Levels, ...] | None = None
        self._lock = threading.Lock()

    @classmethod
    def of_frame(cls, frames: Frames, frame: int, chosen: Sequence[int] | None) -> FramePixels:
        info = frames.info(frame)
        lacking = [channel for channel in info.absent_channels if chosen is None or channel in chosen]

        def read(plane: int, window: Window | None, level: int) -> np.ndarray:
            if lacking:  # black would pass for a field without objects
                raise ChannelMismatchError(
                    f"{frames.name(frame)} has no file for its channel {frames.channel_names[lacking[0]]}. "
                    "Add the file, or choose other channels in the settings."
                )
            return frames.read_plane(frame, plane, window, level)

        return cls(
            read,
            (info.width, info.height),
            chosen,
            float(np.sqrt(np.prod(info.pixel_um))) if info.pixel_um else None,
            frames.downsamples(frame),
            info.depth if frames.layout.z == "volume" else None,
            info.z_step_um,
        )

    @classmethod
    def of_array(cls, image: np.ndarray, chosen: Sequence[int] | None, is_stack: bool = False) -> FramePixels:
        stack = image if is_stack else image[None]
        if stack.ndim not in (3, 4) or not image.size or image.dtype.kind not in "biuf":
            axes = "z, y, x" if is_stack else "y, x"
            raise ActiveLocError(
                f"An image is a ({axes}) or ({axes}, channel) array of numbers, "
                f"not {image.shape} {image.dtype}."
            )

        def read(plane: int, window: Window | None, level: int) -> np.ndarray:
            return (
                stack[plane] if window is None else stack[plane, window[1] : window[3], window[0] : window[2]]
            )

        return cls(read, (stack.shape[2], stack.shape[1]), chosen, planes=len(stack) if is_stack else None)

    def first_preparation(self, objects: np.ndarray) -> Preparation:
        """For a model whose first objects are in this frame."""
        side = np.median(sizes_of(objects).min(1))
        downsample = max(each for each in self._downsamples if each == 1 or side / each >= _ENOUGH_PIXELS)
        return Preparation(self._stored((0, 0, 1, 1)).shape[2], 1 / downsample, self.pixel_um)

    def with_brightness_sample(
        self, preparation: Preparation, objects: np.ndarray, region: Edges | None
    ) -> Preparation:
        """The preparation after seeing these objects' bounds, which are in the region if there is one."""
        if region is None:
            x, y = centres(objects)[0]
            is_large = max(self.size) > _SAMPLED_SIDE
            side = _SAMPLED_SIDE_OF_SLIDE if self._is_slide else _SAMPLED_SIDE
            region = self._window_around(x, y, side) if is_large else (0, 0, *self.size)
        window = whole_pixels(region)
        parts = bands(self._sampled_planes(window))
        edges = objects[:, :4] - np.tile(window[:2], 2)
        if self.planes is not None:
            edges = self._in_sampled_planes(edges, objects[:, 4:], window[3] - window[1])
        before = preparation.brightness or ((),) * len(parts)
        if len(before) != len(parts) or not len(edges):
            return preparation
        samples = [sample_brightness(band, edges) for band in parts]
        after = [
            kept if sample is None or sample in kept else (*kept, sample)[-SAMPLES_KEPT:]
            for kept, sample in zip(before, samples, strict=True)
        ]
        return replace(preparation, brightness=tuple(after))

    def channel_mismatch(self, preparation: Preparation) -> str | None:
        """Why a model cannot be given this frame's channels, or None."""
        return _channel_mismatch(self._stored((0, 0, 1, 1)), preparation.channels)

    def zoom(self, preparation: Preparation) -> float:
        """The size of the prepared image, over that of the frame."""
        if self.pixel_um and preparation.pixel_um:
            ratio = self.pixel_um / preparation.pixel_um
            if _SAME_PIXEL_SIZE < max(ratio, 1 / ratio) <= _LARGEST_ZOOM:
                return preparation.zoom * ratio
        return preparation.zoom

    def prepared_size(self, preparation: Preparation) -> tuple[int, int]:
        zoom = self.zoom(preparation)
        return max(1, round(self.size[0] * zoom)), max(1, round(self.size[1] * zoom))

    def depth_model(self, preparation: Preparation | None) -> DepthModel:
        """In this stack's own planes."""
        return ((preparation and preparation.depth) or DepthModel()).at_step(self.z_step_um)

    def relative_plane(self, plane: int, window: Window) -> np.ndarray:
        """float32 (y, x, channel) of a window of the frame, with each band's range as its unit. Never cut."""
        parts = bands(self._stored(window, plane=plane))
        spans = [np.float32(levels.white - levels.black or 1) for levels in self._own_levels]
        relative = np.dstack([band / span for band, span in zip(parts, spans, strict=True)])
        return np.nan_to_num(relative.astype(np.float32), copy=False, posinf=0, neginf=0)

    def prepared(self, preparation: Preparation, window: Window, planes: range | None = None) -> np.ndarray:
        """uint8 (y, x, channel). The window is in the prepared image's own pixels.

        Of a stack it is the mean of `planes` or, without them, the maximum projection.
        """
        if planes is None and self.planes is not None:
            sampled = (self.prepared(preparation, window, range(n, n + 1)) for n in self._planes_to_sample)
            return reduce(np.maximum, sampled)
        planes = planes or range(1)
        zoom = self.zoom(preparation)
        levels = self._levels(preparation)
        if self.planes is not None or window != (0, 0, *self.prepared_size(preparation)):
            return self._prepare(window, zoom, levels, preparation.channels, planes)
        key = zoom, levels, preparation.channels, planes  # mostly the same for all classes
        with self._lock:
            if key not in self._whole_images:
                self._whole_images[key] = self._prepare(window, *key)
            return self._whole_images[key]

    def picture(self, preparation: Preparation, key: Hashable) -> Picture:
        """For cutting crops. Its brightness is its own, so that learning does not change their features."""
        plain = Preparation(
            preparation.channels,
            preparation.zoom,
            preparation.pixel_um,
            true_colours=preparation.true_colours,
        )
        read = partial(self.prepared, plain)
        return Picture(
            None if key is None else (key, plain), read, self.prepared_size(plain), self.zoom(plain)
        )

    def _prepare(
        self, window: Window, zoom: float, levels: tuple[Levels, ...], channels: int, planes: range
    ) -> np.ndarray:
        fine_enough = [n for n, each in enumerate(self._downsamples) if n == 0 or each * zoom < 1.01]
        x_min, y_min, x_max, y_max = np.round(np.array(window) / zoom).astype(int).tolist()
        width, height = self.size
        x_min = min(x_min, width - 1)
        y_min = min(y_min, height - 1)
        stored_window = x_min, y_min, min(max(x_max, x_min + 1), width), min(max(y_max, y_min + 1), height)
        stored = self._mean_of_planes(stored_window, fine_enough[-1], planes)
        image = _with_channels(stored, levels, channels)
        size = window[2] - window[0], window[3] - window[1]
        if image.shape[1::-1] == size:
            return image
        resized = [
            Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC)
            for plane in np.moveaxis(image, 2, 0)
        ]
        return np.dstack([np.asarray(plane) for plane in resized])

    def _levels(self, preparation: Preparation) -> tuple[Levels, ...]:
        if preparation.true_colours and is_photograph(self._stored((0, 0, 1, 1))):
            return (_PHOTOGRAPH_LEVELS,)
        if len(preparation.brightness) != len(self._own_levels):
            return self._own_levels
        return tuple(
            adjust_levels(own, preparation.brightness[n], lambda: bands(self._sample())[n])  # noqa: B023
            for n, own in enumerate(self._own_levels)
        )

    @property
    def _own_levels(self) -> tuple[Levels, ...]:
        # Not a `cached_property`: in Python 3.11 its one lock would keep frames from being read at once.
        if self._measured_levels is None:
            self._measured_levels = self._measure_levels()
        return self._measured_levels

    def _measure_levels(self) -> tuple[Levels, ...]:
        if self._is_slide and is_photograph(self._stored((0, 0, 1, 1))):
            return (_PHOTOGRAPH_LEVELS,)  # a scanner is calibrated, and patches may show nothing but glass
        return tuple(levels_of(band) for band in bands(self._sample()))

    @property
    def _is_slide(self) -> bool:
        return len(self._downsamples) > 1 or self.size[0] * self.size[1] > _WHOLE_PIXELS

    def _sample(self) -> np.ndarray:
        """The whole frame or, of a slide, patches from all over it."""
        return self._patches if self._is_slide else self._sampled_planes((0, 0, *self.size))

    @cached_property
    def _patches(self) -> np.ndarray:
        xs, ys = ((np.arange(_PATCHES) + 0.5) * side / _PATCHES for side in self.size)
        return np.vstack(
            [self._sampled_planes(self._window_around(x, y, _PATCH_SIDE)) for y in ys for x in xs]
        )

    def _sampled_planes(self, window: Window) -> np.ndarray:
        """The window or, of a stack, that window in several planes, one below the other."""
        parts = [self._stored(window, plane=plane) for plane in self._planes_to_sample]
        return parts[0] if len(parts) == 1 else np.vstack(parts)

    def _in_sampled_planes(self, edges: np.ndarray, z_extents: np.ndarray, height: int) -> np.ndarray:
        """Where boxes in a window of this height lie in the result of `_sampled_planes`."""
        edges = edges.clip(0, [np.inf, height] * 2)
        parts = []
        for number, plane in enumerate(self._planes_to_sample):
            spans = (z_extents[:, 0] < plane + 1) & (z_extents[:, 1] > plane)
            parts.append(edges[spans] + np.tile([0, number * height], 2))
        return np.vstack(parts)

    @property
    def _planes_to_sample(self) -> list[int]:
        planes = self.planes or 1
        area = min(self.size[0] * self.size[1], _SAMPLED_SIDE**2)
        count = min(planes, _SAMPLED_PLANES, _SAMPLED_VOXELS // area)
        return ((np.arange(count) + 0.5) * planes / count).astype(int).tolist()

    def _window_around(self, x: float, y: float, side: int) -> Window:
        sides = np.minimum(side, self.size)
        corner = np.clip(np.array([x, y]) - sides / 2, 0, self.size - sides).astype(int)
        return int(corner[0]), int(corner[1]), int(corner[0] + sides[0]), int(corner[1] + sides[1])

    def _mean_of_planes(self, window: Window, level: int, planes: range) -> np.ndarray:
        first = self._stored(window, level, planes[0])
        if len(planes) == 1:
            return first
        total = first.astype(float)
        for plane in planes[1:]:
            total += self._stored(window, level, plane)
        mean = total / len(planes)
        return mean.round().astype(np.uint8) if is_photograph(first) else mean

    def _stored(self, window: Window, level: int = 0, plane: int = 0) -> np.ndarray:
        image = self._read(plane, None if window == (0, 0, *self.size) else window, level)
        if self._chosen is not None and image.ndim == 3:
            if max(self._chosen) >= image.shape[2]:
                raise ActiveLocError(
                    f"Channel {max(self._chosen)} is chosen, but the image has 0 to {image.shape[2] - 1}."
                )
            image = image[..., list(self._chosen)]
        return image.reshape(*image.shape[:2], -1)


def _channel_mismatch(stored: np.ndarray, channels: int) -> str | None:
    """Grey and colour pictures can stand in for each other. A microscope's channels cannot."""
    if (
        stored.shape[2] == channels
        or (stored.shape[2], channels) == (1, 3)
        or (channels == 1 and is_photograph(stored))
    ):
        return None
    return (
        f"The model learned from images with {channels} channel(s), but this one has {stored.shape[2]}. "
        "Choose the channels that it should see in the settings."
    )


def _with_channels(stored: np.ndarray, levels: Sequence[Levels], channels: int) -> np.ndarray:
    if mismatch := _channel_mismatch(stored, channels):
        raise ChannelMismatchError(mismatch)
    image = normalised(stored, levels)
    if image.shape[2] > channels:
        return image.mean(2, keepdims=True).round().astype(np.uint8)
    return image if image.shape[2] == channels else image.repeat(channels, 2)
