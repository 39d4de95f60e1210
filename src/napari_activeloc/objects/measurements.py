"""Each object's size, shape and intensities, from its outline and the raw pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_activeloc.core.masks import Mask
from napari_activeloc.crops.embedder import windows_around
from napari_activeloc.images import FrameInfo, Frames
from napari_activeloc.objects.outliner import read_channels

ON_BORDER = "on_border"
_INTENSITIES = ("mean", "total", "background", "net_mean", "net_total")
_CLEARANCE = 2
"""In pixels. Background keeps this far from every object, whose light spreads."""
_REACH = 0.3
_LEAST_REACH = 6
"""The background lies within this share of the object's size around it, or within so many pixels."""


def measured(frames: Frames, frame: int, masks: Sequence[Mask | None]) -> list[dict[str, float]]:
    """By column, for each of one frame's objects. One without an outline has none."""
    info = frames.info(frame)
    rows: list[dict[str, float]] = [{} for _ in masks]
    present = {place: mask for place, mask in enumerate(masks) if mask is not None}
    places = np.array(list(present), int)
    edges = np.reshape([mask.edges for mask in present.values()], (-1, 4))
    for members, window in windows_around((info.width, info.height), edges):
        image = read_channels(frames, frame, window)
        corner = (0, window[1], window[0])
        is_object = np.zeros(image.shape[:3], bool)
        is_near = (edges[:, 2:] > window[:2]).all(1) & (edges[:, :2] < window[2:]).all(1)
        for place in places[is_near].tolist():
            _solid(present[place]).paint(is_object, True, corner)
        is_background = ~ndimage.maximum_filter(is_object, (1, 2 * _CLEARANCE + 1, 2 * _CLEARANCE + 1))
        names = _channel_names(frames, image.shape[-1])
        for place in places[members].tolist():
            mask = _solid(present[place]).shifted(-window[0], -window[1])
            rows[place] = _shape(present[place], info) | _intensities(mask, image, is_background, names)
            for channel in info.absent_channels:  # they are read as black
                rows[place] |= {f"{each}_{names[channel]}": math.nan for each in _INTENSITIES}
    return rows


def measured_columns(frames: Frames) -> list[str]:
    """Those that the first frame's objects get."""
    dot = np.ones((1, 1, 1) if frames.layout.z == "volume" else (1, 1), bool)
    shape = _shape(Mask((0,) * dot.ndim, dot), frames.info(0))
    names = _channel_names(frames, frames.pixel_format(0).channels)
    return [each for each in shape if each != ON_BORDER] + [
        f"{a}_{name}" for name in names for a in _INTENSITIES
    ]


def depends_on_size(column: str) -> bool:
    """Whether it is wrong for an object that the border cuts."""
    return not column.startswith(("mean_", "net_mean_", "background_"))


def _channel_names(frames: Frames, count: int) -> list[str]:
    names = list(frames.channel_names)
    if count == 1:
        return ["intensity"]
    return names if len(set(names)) == len(names) == count else [f"channel {n + 1}" for n in range(count)]


def _solid(mask: Mask) -> Mask:
    return mask if len(mask.start) == 3 else Mask((0, *mask.start), mask.pixels[None])


def _shape(mask: Mask, info: FrameInfo) -> dict[str, float]:
    """In a z stack, all but the volume are as seen from above."""
    from skimage.measure import regionprops

    pixels = mask.flat.pixels.view(np.uint8)
    (region,) = regionprops(pixels)
    area = float(region.area)
    lengths = {
        "perimeter": region.perimeter,
        "length": region.axis_major_length,
        "width": region.axis_minor_length,
    }
    row = {"area_px": area} | {f"{name}_px": value for name, value in lengths.items()}
    row["eccentricity"] = region.eccentricity
    row["circularity"] = min(4 * math.pi * area / region.perimeter**2, 1) if region.perimeter else 1
    if info.pixel_um:
        x_um, y_um = info.pixel_um
        row["area_um2"] = area * x_um * y_um
        if math.isclose(x_um, y_um, rel_tol=0.01):
            row |= {f"{name}_um": value * x_um for name, value in lengths.items()}
    is_cut = min(mask.start[-2:]) <= 0 or mask.end[-1] >= info.width or mask.end[-2] >= info.height
    if len(mask.start) == 3:
        row["volume_px"] = float(mask.pixels.sum())
        if info.pixel_um and info.z_step_um:
            row["volume_um3"] = row["volume_px"] * math.prod(info.pixel_um) * info.z_step_um
        is_cut |= info.depth > 1 and (mask.start[0] <= 0 or mask.end[0] >= info.depth)
    return row | {ON_BORDER: is_cut}


def _intensities(
    mask: Mask, image: np.ndarray, is_background: np.ndarray, names: list[str]
) -> dict[str, float]:
    part, pixels = mask.within((0, 0, 0), image.shape[:3])
    values = image[part][pixels]
    reach = max(round(_REACH * max(pixels.shape[1:])), _LEAST_REACH)
    around = (part[0], *(slice(max(each.start - reach, 0), each.stop + reach) for each in part[1:]))
    outside = image[around][is_background[around]]
    background = np.median(outside, 0) if len(outside) else np.full(len(names), math.nan)
    total = values.sum(0, np.float64)
    mean = total / len(values)
    columns = mean, total, background, mean - background, total - background * len(values)
    return {
        f"{title}_{name}": float(column[channel])
        for channel, name in enumerate(names)
        for title, column in zip(_INTENSITIES, columns, strict=True)
    }
